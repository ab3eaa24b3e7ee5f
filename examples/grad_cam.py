"""Grad-CAM (Selvaraju et al., 2017) by a hook on a stage of a Paddle model, as a heat map over the photo.

python examples/grad_cam.py photo.jpg heat.png [--model resnet18] [--layer layer4]
"""

import argparse
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from PIL import Image, ImageOps

import zoo


def grad_cam(model: nn.Layer, layer: nn.Layer, batch: paddle.Tensor) -> tuple[int, np.ndarray]:
    """The top class of one picture, and how much each place of the layer's map speaks for it, from 0 to 1."""
    maps = []
    hook = layer.register_forward_post_hook(lambda _layer, _inputs, output: maps.append(output))
    logits = model(batch)
    hook.remove()

    top_class = int(logits[0].argmax())
    [gradient] = paddle.grad(logits[0, top_class], maps)  # (1, C, H, W)
    channel_weights = gradient.mean([2, 3], keepdim=True)
    heat = nn.functional.relu((channel_weights * maps[0]).sum(1))[0].numpy()
    return top_class, heat / max(heat.max(), 1e-12)


def overlay(photo: Image.Image, heat: np.ndarray) -> Image.Image:
    grey = Image.fromarray(np.uint8(255 * heat)).resize(photo.size, Image.Resampling.BICUBIC)
    return Image.blend(photo, ImageOps.colorize(grey, black="navy", mid="yellow", white="red"), 0.5)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("photo")
parser.add_argument("out")
parser.add_argument("--model", default="resnet18", help="a name with published weights, or a model file")
parser.add_argument("--layer", default="layer4", help="a stage or a block that gives a map")
arguments = parser.parse_args()

# The whole photo is stretched to the input, so that the heat map lies true over it.
if Path(arguments.model).is_file():
    model = zoo.load(arguments.model, "paddle", preprocessing={"resize": "stretch"})
else:
    model = zoo.build(arguments.model, "paddle", pretrained=True, resize="stretch")
model.eval()
labels = zoo.describe(model).labels

photo = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB")
batch = paddle.to_tensor(zoo.paddle.preprocess(model)([photo]))

top_class, heat = grad_cam(model, model.get_sublayer(arguments.layer), batch)
overlay(photo, heat).save(arguments.out)
print(f"{labels[top_class] if labels else top_class}: wrote {arguments.out}")
