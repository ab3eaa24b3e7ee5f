"""Other people's ONNX models, against ONNX Runtime on photos."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import zoo
from tests.importers.gradients import first_layer_gradient
from tests.support import outputs, with_exhaustive
from zoo.base.arrays import difference

# What each multiplies its pixels by. The detector that ends in NMS has a test of its own.
SCALES = {
    "deeplabv3_mnv2": 1 / 255, "fastestdet": 1 / 255, "mnist_cntk": 1, "ocr_cls": 1 / 255,
    "pplcnet_orientation": 1 / 255, "prisma_unet": 1 / 255, "sinet_portrait": 1 / 255, "squeezenet_fp16": 1,
    "ultraface_slim320_raw": 1 / 255, "yolox_nano": 1,
}  # fmt: skip
NAMES = with_exhaustive(SCALES, quick=["mnist_cntk", "ocr_cls"])


def photos(data, spec, scale):
    """Three, in NCHW."""
    mode = "L" if spec.in_channels == 1 else "RGB"
    pictures = [Image.open(path).convert(mode) for path in sorted((data / "photos").glob("*.jpg"))[:3]]
    pixels = np.stack([np.atleast_3d(picture.resize(spec.input_size[::-1])) for picture in pictures])
    return (pixels.transpose(0, 3, 1, 2) * scale).astype(np.float32)


def onnx_runtime(path, batch):
    """Each output, with maps in NCHW."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options)
    [image] = session.get_inputs()
    is_nhwc = image.shape[-1] == 3
    batch = batch.transpose(0, 2, 3, 1) if is_nhwc else batch
    dtype = np.float16 if "float16" in image.type else np.float32
    by_example = [session.run(None, {image.name: example[None].astype(dtype)}) for example in batch]
    results = [np.concatenate(arrays).astype(np.float32) for arrays in zip(*by_example, strict=True)]
    return [result.transpose(0, 3, 1, 2) for result in results] if is_nhwc else results


@pytest.mark.parametrize("name", NAMES)
def test_a_real_model_equals_onnx_runtime_and_can_learn(data, name, backend, layout):
    [path] = (data / "models/onnx" / name).glob("*.onnx")
    model = zoo.load(path, backend, data_format=layout)
    batch = photos(data, zoo.describe(model), SCALES[name])
    expected = onnx_runtime(path, batch)
    for count in (1, 3):
        gap = max(map(difference, outputs(model, batch[:count]), [output[:count] for output in expected]))
        assert gap <= (0.02 if "fp16" in name else 1e-4)
    gradient = first_layer_gradient(model, batch[:2])
    assert np.isfinite(gradient).all() and gradient.any()


TORCH_EXPORTS = sorted(Path(os.environ.get("ZOO_TORCH_EXPORTS", "/nonexistent")).glob("*.onnx"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("path", TORCH_EXPORTS, ids=lambda path: path.stem)
def test_an_export_of_torchvision_or_timm_converts(path, tmp_path, caplog):
    """ZOO_TORCH_EXPORTS names the folder that tests/oracle/export_torch.py wrote."""
    result = zoo.convert(path, tmp_path / "model.safetensors", preprocessing=zoo.Preprocessing(), dry_run=True)
    if path.name.startswith("levit"):  # on random weights, rounding moves ONNX Runtime's own output by 3e-3
        assert result.difference <= 1e-4 or "rounding alone" in caplog.text
    else:
        assert result.difference <= 1e-4
