"""MatConvNet's `.mat` files, such as vgg-face.mat: the convs of the trunk, and the mean colour."""

from pathlib import Path
from typing import Any

import numpy as np

from zoo.base.arrays import Weights
from zoo.files import matlab
from zoo.graph.spec import Preprocessing
from zoo.weights.checkpoint import TENSORFLOW, Checkpoint
from zoo.weights.formats.file_format import FileFormat


def read(path: Path) -> Checkpoint:
    content = matlab.load(path, "net", "layers", "meta", "normalization")
    net = vars(_only(content["net"])) if "net" in content else content
    tensors: Weights = {}
    left_out = {}
    for layer in map(_only, net["layers"].ravel()):
        name = str(layer.name[0])
        if layer.type[0] != "conv":
            continue
        if name.startswith("fc"):
            left_out[name] = "not part of the trunk"
        else:
            kernel, bias = layer.weights.ravel() if hasattr(layer, "weights") else (layer.filters, layer.biases)
            tensors[f"{name}/kernel"] = np.asarray(kernel, np.float32)  # [H, W, in, out]
            tensors[f"{name}/bias"] = np.float32(bias).ravel()  # [out]
    return Checkpoint(
        str(path),
        "MatConvNet",
        tensors,
        TENSORFLOW,
        ordered=True,
        left_out=left_out,
        trunk_only=True,
        preprocessing=_read_preprocessing(net),
    )


def _read_preprocessing(net: dict[str, Any]) -> Preprocessing | None:
    meta = vars(_only(net["meta"])) if "meta" in net else net
    if "normalization" not in meta:
        return None
    pixels = np.reshape(_only(meta["normalization"]).averageImage, (-1, 3))  # [H * W, 3], or one colour
    mean = tuple(pixels.mean(axis=0, dtype=np.float64).tolist())
    return Preprocessing("stretch", 1.0, scale=1.0, mean=mean, std=(1.0,))


def _only(value: Any) -> Any:
    """MATLAB wraps a single struct in a 1x1 array."""
    return value.item() if isinstance(value, np.ndarray) else value


FORMAT = FileFormat(
    "MatConvNet", "a MatConvNet file", (".mat",), lambda probe: probe.start.startswith(matlab.MAGIC), read
)
