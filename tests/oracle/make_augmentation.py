"""Write augmentation.npz: what torchvision's RandAugment ops and timm's CutMix give.

Run it from the repository's root, in the environment of make_expected.py:

    python -m tests.oracle.make_augmentation
"""

from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from timm.data.mixup import cutmix_bbox_and_lam
from torchvision.transforms import InterpolationMode, RandAugment
from torchvision.transforms.autoaugment import _apply_op


def rand_augment():
    coarse = np.random.RandomState(0).randint(30, 220, (5, 6, 3), np.uint8)
    picture = Image.fromarray(coarse).resize((30, 22), Image.Resampling.BICUBIC)
    # At 20, a shear puts pixels' centres exactly on the picture's edge, where rounding decides whether they show.
    arrays = {"picture": np.asarray(picture), "magnitudes": np.array([9, 19, 30]), "signs": np.array([1, -1])}
    for name, (values, is_signed) in RandAugment()._augmentation_space(31, (22, 30)).items():
        results = []
        for magnitude in arrays["magnitudes"]:
            value = float(values[magnitude]) if values.ndim else 0.0
            for sign in arrays["signs"] if is_signed else (1, 1):
                results.append(_apply_op(picture, name, sign * value, InterpolationMode.BILINEAR, [128] * 3))
        arrays[f"op.{name}"] = np.stack(results)
    return arrays


def cutmix():
    """Rows of the share and the centre's x and y, and then the box's top, bottom, left and right, and the new share."""
    rng, rows = np.random.RandomState(0), []
    for _ in range(40):
        share, x, y = rng.random_sample(), rng.randint(30), rng.randint(22)
        with mock.patch("numpy.random.randint", side_effect=[y, x]):
            box, corrected = cutmix_bbox_and_lam((22, 30), share)
        rows.append([share, x, y, *box, corrected])
    return np.array(rows)


if __name__ == "__main__":
    np.savez_compressed(Path(__file__).with_name("augmentation.npz"), cutmix=cutmix(), **rand_augment())
