"""Write paddleclas.npz: the tensors' names and shapes in PaddleClas's own models, and what those models give.

Run it from the repository's root, where Paddle is installed, with the unpacked wheel of paddleclas 2.6.0:

    python -m tests.oracle.make_paddleclas FOLDER/paddleclas
"""

import importlib
import json
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import Mock

import numpy as np

from tests.oracle import noise

PATH = Path(__file__).with_name("paddleclas.npz")
MODELS = {
    "PPLCNet_x0_25": "pp_lcnet",
    "PPLCNet_x0_35": "pp_lcnet",
    "PPLCNet_x1_0": "pp_lcnet",
    "PPHGNetV2_B0": "pp_hgnet_v2",
    "PPHGNetV2_B4": "pp_hgnet_v2",
}
SIZE = 70  # which gives maps of even and of odd sides


def state_dict(shapes):
    """Lively weights under Paddle's names. Affine blocks shift downwards, so that zeros as padding would win a pool."""
    state = {}
    for name, shape in shapes.items():
        [state[name]] = noise.weights({name.replace("_variance", "running_var"): shape}).values()
        if name.endswith("lab.bias"):
            state[name] -= np.float32(0.3)
        if name.endswith("dw_conv.bn.weight"):  # or PP-LCNet forgets its input
            state[name] *= np.float32(1.3)
    return state


def open_module(root, name):
    """Without the packages' own __init__ files, which import all of the toolkit's dependencies."""
    for package in ("ppcls", "ppcls.arch", "ppcls.arch.backbone", "ppcls.arch.backbone.legendary_models"):
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(root.joinpath(*package.split(".")))]
    sys.modules["ppcls.utils"] = sys.modules["ppcls.utils.save_load"] = Mock()
    return importlib.import_module(f"ppcls.arch.backbone.legendary_models.{name}")


def main():
    import paddle

    recorded = {}
    for name, module in MODELS.items():
        model = getattr(open_module(Path(sys.argv[1]), module), name)(class_num=10)
        shapes = {key: list(tensor.shape) for key, tensor in model.state_dict().items()}
        assert model.set_state_dict(state_dict(shapes)) == ([], [])
        model.eval()
        recorded[name] = model(paddle.to_tensor(noise.images(SIZE))).numpy()
        recorded[f"{name} shapes"] = np.bytes_(json.dumps(shapes))
    np.savez_compressed(PATH, **recorded)


if __name__ == "__main__":
    main()
