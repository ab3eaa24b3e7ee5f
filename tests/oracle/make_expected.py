"""Write expected.npz and the sample files from torchvision and timm.

Run it from the repository's root, in an environment of its own that has torch, torchvision, timm and transformers:

    python -m tests.oracle.make_expected PHOTOS
"""

import sys
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
import transformers
from PIL import Image

from tests.oracle import noise

TORCHVISION = {"alexnet_owt": "alexnet"} | {
    f"vgg{depth}{norm}": f"vgg{depth}{norm}" for depth in (11, 13, 16, 19) for norm in ("", "_bn")
}
TIMM = """
    resnet18 resnet34 resnet50 resnet101 resnet152 darknet53 resnet18d resnet34d resnet50d resnet101d resnext50_32x4d
    resnext101_32x8d wide_resnet50_2 wide_resnet101_2 seresnet50 seresnext50_32x4d mobilenetv2_100 mobilenetv3_small_100
    mobilenetv3_large_100 efficientnet_b0 efficientnet_b1 efficientnet_b2 efficientnet_b3 efficientnet_b4 densenet121
    densenet169 densenet201 convnext_tiny convnext_small convnext_base vit_tiny_patch16_224 vit_small_patch16_224
    vit_base_patch16_224 lcnet_035 lcnet_050 lcnet_075 lcnet_100 lcnet_150 hgnetv2_b0 hgnetv2_b1 hgnetv2_b2 hgnetv2_b3
    hgnetv2_b4 hgnetv2_b5 hgnetv2_b6
"""
FEATURES = """
    resnet18d mobilenetv3_small_100 efficientnet_b0 densenet121 convnext_tiny vit_tiny_patch16_224 lcnet_035 hgnetv2_b0
"""
EMBEDDINGS = "resnet18 lcnet_035 hgnetv2_b0"
VIT = "google/vit-base-patch16-224"
HERE = Path(__file__).parent
KEPT = 200  # logits an image


def run(model, size):
    shapes = {name: value.shape for name, value in model.state_dict().items() if value.ndim}
    model.load_state_dict({name: torch.from_numpy(value) for name, value in noise.weights(shapes).items()})
    with torch.no_grad():
        return model.eval()(torch.from_numpy(noise.images(size)))


def outline(model):
    shapes = {name: value.shape for name, value in model.state_dict().items() if value.ndim}
    return torch.tensor([sum(tensor.numel() for tensor in model.parameters()), noise.checksum(shapes)])


def features(name):
    """The first channels of timm's last map at each stride, under the whole model's tensor names."""
    classifier = timm.create_model(name)
    run(classifier, 224)  # which gives it its weights
    options = {"out_indices": [-1]} if name.startswith("vit") else {}
    trunk = timm.create_model(name, features_only=True, **options).eval()
    for ours, theirs in zip(trunk.state_dict().values(), classifier.state_dict().values(), strict=False):
        ours.copy_(theirs)
    with torch.no_grad():
        return [output[:1, :2, :7, :7] for output in trunk(torch.from_numpy(noise.images(224)))]


def vit_logits(photos):
    """transformers' own, from the files on."""
    processor = transformers.ViTImageProcessorPil.from_pretrained(VIT)
    model = transformers.ViTForImageClassification.from_pretrained(VIT).eval()
    pictures = [Image.open(file) for file in sorted(photos.glob("*.jpg"))]
    with torch.no_grad():
        return model(**processor(pictures, return_tensors="pt")).logits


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
    for name in TIMM.split():
        expected[name] = run(model := timm.create_model(name), 224)[:, :KEPT]
        expected[f"{name} outline"] = outline(model)
    for name in FEATURES.split():
        expected |= {f"{name} map {index}": output for index, output in enumerate(features(name))}
    expected["google vit"] = vit_logits(Path(sys.argv[1]))
    for grid in [(3, 7), (9, 9)]:
        tokens = torch.from_numpy(noise.uniform("positions", (1, 26, 4), -1, 1))
        expected[f"positions {grid[0]} {grid[1]}"] = timm.layers.resample_abs_pos_embed(tokens, grid)
    expected["timm vgg11"] = run(timm.create_model("vgg11"), 224)[:, :KEPT]
    save_samples()
    for name in EMBEDDINGS.split():
        expected[f"{name} embedding"] = run(timm.create_model(name, num_classes=0), 64)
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
