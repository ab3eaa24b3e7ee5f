"""The inputs that PyTorch and the tests of segmentation both get."""

import numpy as np

from tests.oracle import noise

MODELS = ("lraspp_mobilenet_v3_large", "deeplabv3_resnet50", "deeplabv3_mobilenet_v3_large", "deeplabv3_resnet101")
CLASS_WEIGHTS = (0.5, 2.0, 1.0, 3.0)


def images():
    """No stride divides their sides, and they are wide enough for the widest atrous conv to see more than padding."""
    return noise.uniform("images", (2, 3, 37, 613), -1, 1) * np.float32([0.5, 2]).reshape(2, 1, 1, 1)


def sample(logits):
    return logits[:, ::7, ::6, ::17]


def logits_and_masks():
    """NCHW. A fifth of the pixels are ignored, and the last class is in no mask."""
    masks = np.floor(noise.uniform("masks", (2, 5, 7), 0, 3))
    masks[noise.uniform("ignored", masks.shape, 0, 1) < 0.2] = 255
    return noise.uniform("logits", (2, 4, 5, 7), -3, 3), masks.astype(np.float32)
