"""Write libraries.npz and libraries.json.gz: how transformers, timm and torchvision save models, and what those give.

Run it from the repository's root, in the environment of make_expected.py:

    python -m tests.oracle.make_libraries PHOTOS

The weights are not kept: the tests make them again, from each tensor's name and shape.
"""

import gzip
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
import transformers
import yaml
from PIL import Image
from safetensors.numpy import load_file, save_file

from tests.oracle import noise

HERE = Path(__file__).parent
CLASSES = 10
LABELS = {"id2label": dict(enumerate("abcdefghijkl"))}  # enough that their numbers sort otherwise as text
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 24, 40], "depths": [1, 2, 1]}
VIT = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 37, "patch_size": 8}
CONVNEXT = {"hidden_sizes": [8, 12, 20], "depths": [1, 2, 1], "num_stages": 3}
EFFICIENTNET = {"width_coefficient": 0.25, "depth_coefficient": 0.6, "hidden_dim": 320}
CROP = {"size": {"shortest_edge": 73}, "crop_size": {"height": 64, "width": 64}}
# The model's class and config, and its processor's class and config.
TRANSFORMERS = {
    "resnet": ("ResNetForImageClassification", RESNET | LABELS, "ConvNext", {"size": {"shortest_edge": 56}}),
    "resnet strided 1x1": (
        "ResNetForImageClassification",
        RESNET | {"downsample_in_bottleneck": True},
        "ConvNext",
        {"size": {"shortest_edge": 384}, "image_mean": [0.4, 0.5, 0.6]},
    ),
    "resnet basic bare": ("ResNetModel", RESNET | {"layer_type": "basic"}, "MobileNetV2", CROP),
    "resnet regressor": (
        "ResNetForImageClassification",
        RESNET | {"num_labels": 3, "problem_type": "regression"},
        "ViT",
        {"size": 48, "do_normalize": False},
    ),
    "vit": (
        "ViTForImageClassification",
        VIT | LABELS | {"image_size": [32, 48], "layer_norm_eps": 1e-3},
        "ViT",
        {"size": {"height": 32, "width": 48}, "resample": 3},
    ),
    "vit bare": ("ViTModel", VIT | {"image_size": 32, "qkv_bias": False}, "ViT", {"size": 32}),
    "convnext": (
        "ConvNextForImageClassification",
        CONVNEXT | LABELS | {"layer_norm_eps": 1e-3},
        "ConvNext",
        {"size": {"shortest_edge": 61}, "crop_pct": 0.9},
    ),
    "mobilenet_v2": ("MobileNetV2ForImageClassification", LABELS | {"depth_multiplier": 0.25}, "MobileNetV2", CROP),
    "mobilenet_v2 evenly padded": (
        "MobileNetV2ForImageClassification",
        {"depth_multiplier": 0.35, "tf_padding": False, "finegrained_output": False, "hidden_act": "hardswish"},
        "MobileNetV2",
        CROP,
    ),
    "efficientnet": (
        "EfficientNetForImageClassification",
        EFFICIENTNET | LABELS | {"depthwise_padding": [3]},
        "EfficientNet",
        {"size": 60, "resample": 0, "rescale_offset": True, "rescale_factor": 1 / 127.5, "image_mean": [0.1, 0, 0.2]},
    ),
}
TORCHVISION = """
    mobilenet_v2 mobilenet_v3_small mobilenet_v3_large convnext_tiny densenet121 efficientnet_b0 efficientnet_b5
    efficientnet_v2_s
"""
MOST_PARAMETERS = 32e6  # a larger variant of timm's is not run


def shapes_of(tensors):
    return {name: list(value.shape) for name, value in tensors.items() if value.ndim}


def run(model, size, gain):
    weights = noise.steady_weights(shapes_of(model.state_dict()), gain)
    model.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()}, strict=False)
    return model.eval()(torch.from_numpy(noise.images(size))).numpy()


def from_transformers(model_class, config, processor_name, processor_config, gain):
    """Its files, and its outputs from the pictures on, after a round trip through them."""
    cls = getattr(transformers, model_class)
    processor_class = getattr(transformers, f"{processor_name}ImageProcessorPil")
    with tempfile.TemporaryDirectory() as folder:
        cls(cls.config_class(**config)).save_pretrained(folder)
        processor_class(**processor_config).save_pretrained(folder)
        stored = load_file(Path(folder, "model.safetensors"))
        save_file(stored | noise.steady_weights(shapes_of(stored), gain), Path(folder, "model.safetensors"))
        model = cls.from_pretrained(folder).eval()
        output = model(**processor_class.from_pretrained(folder)(noise.pictures(), return_tensors="pt"))
        record = {file.name: json.loads(file.read_text()) for file in Path(folder).glob("*.json")}
    record |= {"shapes": shapes_of(stored), "live shapes": shapes_of(model.state_dict())}
    if model_class == "ViTModel":
        return record, output.last_hidden_state[:, 0].numpy()
    return record, (output.logits if "logits" in output else output.pooler_output.flatten(1)).numpy()


def microsoft_logits(photos):
    processor = transformers.AutoImageProcessor.from_pretrained("microsoft/resnet-50", backend="pil")
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    pictures = [Image.open(file) for file in sorted(photos.glob("*.jpg"))]
    return model(**processor(pictures, return_tensors="pt")).logits.numpy()


def timm_variants():
    for table in sorted((HERE.parents[1] / "zoo/models").glob("*.yaml")):
        if table.stem == "dinov2":  # which make_dinov2.py records
            continue
        yield from (name for name, row in yaml.safe_load(table.read_text()).items() if "like" in row)


def outline(name):
    """What can be told of a variant without running it."""
    with torch.device("meta"):
        model = timm.create_model(name, num_classes=CLASSES)
    modules = list(model.modules())
    return {
        "checksum": noise.checksum(shapes_of(model.state_dict())),
        "parameters": sum(tensor.numel() for tensor in model.parameters()),
        "input_size": model.pretrained_cfg["input_size"][1],
        "epsilons": sorted({module.eps for module in modules if hasattr(module, "eps")}),
        "heads": sorted({module.num_heads for module in modules if hasattr(module, "num_heads")}),
        "same_padding": any(isinstance(module, timm.layers.Conv2dSame) for module in modules),
    }


def main():
    records, outputs = {}, {"microsoft/resnet-50": microsoft_logits(Path(sys.argv[1]))}
    for name, case in TRANSFORMERS.items():
        gain, _ = noise.find_gain(lambda gain, case=case: from_transformers(*case, gain)[1])
        record, outputs[f"transformers {name}"] = from_transformers(*case, gain)
        records[f"transformers {name}"] = record | {"gain": gain}
    for name in TORCHVISION.split():
        model = torchvision.models.get_model(name, num_classes=CLASSES)
        gain, outputs[f"torchvision {name}"] = noise.find_gain(partial(run, model, 64))
        records[f"torchvision {name}"] = {"shapes": shapes_of(model.state_dict()), "gain": gain}
    for name in timm_variants():
        record = records[f"timm {name}"] = {"outline": outline(name)}
        if record["outline"]["parameters"] < MOST_PARAMETERS:
            model = timm.create_model(name, num_classes=CLASSES)
            record["gain"], outputs[f"timm {name}"] = noise.find_gain(partial(run, model, 70))
    np.savez_compressed(HERE / "libraries.npz", **outputs)
    (HERE / "libraries.json.gz").write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))


if __name__ == "__main__":
    with torch.no_grad():
        main()
