"""Write features.npz: what timm gives with `out_indices` and with `output_stride`.

Run it from the repository's root, in an environment of its own that has torch and timm:

    python -m tests.oracle.make_features
"""

from pathlib import Path

import numpy as np

from tests.oracle import noise

PATH = Path(__file__).with_name("features.npz")
SIZE = 70  # which gives maps of even and of odd sides
VIT, VIT_SIZE = "vit_tiny_patch16_224", 64
DILATED = [
    (name, output_stride)
    for name in (
        "resnet18", "resnet18d", "resnet50d", "seresnext50_32x4d", "mobilenetv2_100", "mobilenetv3_small_100",
        "mobilenetv3_large_100", "lcnet_035", "efficientnet_b0", "tf_efficientnetv2_b0",
    )
    for output_stride in (8, 16)
]  # fmt: skip
CHOSEN = [
    ("resnet18", (1, 3)), ("resnet18", 2), ("resnet18", (-1, 0, 2)), ("mobilenetv3_small_100", (0, -2)),
    ("hgnetv2_b0", (1, 2)), ("densenet121", (0, 3)), ("convnext_tiny", (0, 2)),
    (VIT, (2, 5, -1)), (VIT, 2),
]  # fmt: skip


def size_of(name):
    return VIT_SIZE if name == VIT else SIZE


def sample(outputs):
    """Of each map, a corner of two channels. It is the corner where padding differs most among libraries."""
    return [np.asarray(output)[:, :2, -4:, -4:] for output in outputs]


def run(name, **options):
    """A sample of the maps, and each map's channels, stride and side."""
    import timm
    import torch

    size = size_of(name)
    sizing = {"img_size": size} if name == VIT else {}
    classifier = timm.create_model(name, **sizing)  # whose tensors have the names that the weights follow from
    shapes = {key: value.shape for key, value in classifier.state_dict().items() if value.ndim}
    classifier.load_state_dict({key: torch.from_numpy(value) for key, value in noise.weights(shapes).items()})
    trunk = timm.create_model(name, features_only=True, **sizing, **options).eval()
    for ours, theirs in zip(trunk.state_dict().values(), classifier.state_dict().values(), strict=False):
        ours.copy_(theirs)
    with torch.no_grad():
        maps = trunk(torch.from_numpy(noise.images(size)))
    levels = sorted(trunk.feature_info.get_dicts(), key=lambda level: level["index"])
    outline = [(level["num_chs"], level["reduction"], each.shape[-1]) for level, each in zip(levels, maps, strict=True)]
    samples = np.concatenate([each.ravel() for each in sample(maps)])
    return {"maps": samples, "outline": np.array(outline)}


def main():
    recorded = {}
    for option, cases in [("output_stride", DILATED), ("out_indices", CHOSEN)]:
        for name, value in cases:
            results = run(name, **{option: value})
            recorded |= {f"{name} {option}={value} {key}": array for key, array in results.items()}
    np.savez_compressed(PATH, **recorded)


if __name__ == "__main__":
    main()
