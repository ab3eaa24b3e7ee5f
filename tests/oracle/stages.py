"""The models whose stages are compared with timm's, and what is kept of a tensor."""

import numpy as np

SIZE = 64
CLASS = 3
# By timm's name: timm's options, ours, and the layer for Grad-CAM.
MODELS = {
    "resnet18d": ({}, {}, "layer4"),
    "seresnet50": ({"layers": (2, 1, 1, 1)}, {"stages": (2, 1, 1, 1)}, "layer3.0"),
    "mobilenetv2_100": ({}, {}, "blocks.4"),
    "mobilenetv3_small_100": ({}, {}, "blocks"),
    "efficientnet_b0": ({}, {}, "blocks.4.2"),
    "densenet121": ({"growth_rate": 8, "block_config": (2, 3, 2)}, {"growth": 8, "stages": (2, 3, 2)}, "features"),
    "convnext_tiny": (
        {"depths": (1, 1, 2, 1), "dims": (8, 16, 32, 64)},
        {"stages": (1, 1, 2, 1), "width": 8},
        "stages.2",
    ),
    "vit_tiny_patch16_224": ({"depth": 3, "embed_dim": 24, "img_size": SIZE}, {"depth": 3, "width": 24}, "blocks.1"),
    "darknet53": ({}, {"slope": 0.01}, "stages.3"),
}


def digest(array):
    """Its largest size, and 15 of its numbers."""
    flat = array.ravel()
    return np.float32([np.abs(flat).max(), *flat[np.linspace(0, flat.size - 1, 15).astype(int)]])


def grad_cam(features, gradient):
    """Of maps in NCHW, or of tokens. It is left signed, so that no ReLU hides a difference."""
    if features.ndim == 3:
        return (features * gradient.mean(1, keepdims=True)).sum(2)
    return (features * gradient.mean((2, 3), keepdims=True)).sum(1)
