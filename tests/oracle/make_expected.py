"""Write expected.npz and the sample files from torchvision and timm.

Run it from the repository's root, in an environment of its own that has torch, torchvision and timm:

    python -m tests.oracle.make_expected
"""

from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
from PIL import Image

from tests.oracle import noise

TORCHVISION = {"alexnet_owt": "alexnet"} | {
    f"vgg{depth}{norm}": f"vgg{depth}{norm}" for depth in (11, 13, 16, 19) for norm in ("", "_bn")
}
TIMM = ["resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "darknet53"]
HERE = Path(__file__).parent
KEPT = 200  # logits an image


def run(model, size):
    shapes = {name: value.shape for name, value in model.state_dict().items() if value.ndim}
    model.load_state_dict({name: torch.from_numpy(value) for name, value in noise.weights(shapes).items()})
    with torch.no_grad():
        return model.eval()(torch.from_numpy(noise.images(size)))


def save_samples():
    """Small files as torch.save writes them, with what training scripts put in."""
    base = torch.from_numpy(noise.uniform("sample", (4, 6), -1, 1))
    state = OrderedDict(
        plain=base, turned=base.t(), part=base[1:3, ::2], half=base.half(), brain=base.bfloat16(),
        parameter=torch.nn.Parameter(base + 1), count=torch.tensor(7),
    )  # fmt: skip
    content = {
        "epoch": 3,
        "args": Namespace(lr=0.1, out=Path("run"), dtype=torch.float16),
        "scheduler": {"milestones": Counter([30, 60]), "seen": defaultdict(list, a=[1]), "ids": {1}},
        "best": np.float64(0.5),
        "state_dict": state,
        "state_dict_ema": {"plain": base * 2},
        "optimizer": {"state": {0: {"momentum_buffer": base * 3}}},
    }
    torch.save(content, HERE / "sample_zip.pth")
    torch.save(content, HERE / "sample_legacy.pth", _use_new_zipfile_serialization=False)


def main():
    expected = {}
    for ours, theirs in TORCHVISION.items():
        expected[ours] = run(torchvision.models.get_model(theirs), 224)[:, :KEPT]
    for name in TIMM:
        expected[name] = run(timm.create_model(name), 224)[:, :KEPT]
    expected["timm vgg11"] = run(timm.create_model("vgg11"), 224)[:, :KEPT]
    save_samples()
    expected["resnet18 embedding"] = run(timm.create_model("resnet18", num_classes=0), 64)
    for index, output in enumerate(run(timm.create_model("resnet18", features_only=True), 64)):
        expected[f"resnet18 feature {index}"] = output[:, :2]
    for channels in (1, 2, 5):
        kernel = torch.from_numpy(noise.uniform("stem", (4, 3, 3, 3), -1, 1))
        expected[f"stem {channels}"] = timm.models.adapt_input_conv(channels, kernel)
    for height, width in [(50, 37), (37, 50), (9, 11)]:
        picture = Image.fromarray(noise.uniform("picture", (height, width, 3), 0, 255).astype(np.uint8))
        for size in [(16, 16), (16, 24)]:
            transform = timm.data.create_transform((3, *size), interpolation="bicubic", crop_pct=0.9)
            expected[f"crop {height} {width} {size[0]} {size[1]}"] = transform(picture)
    np.savez_compressed(HERE / "expected.npz", **{key: value.numpy() for key, value in expected.items()})


if __name__ == "__main__":
    main()
