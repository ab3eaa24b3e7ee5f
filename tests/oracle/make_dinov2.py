"""Write dinov2.npz and dinov2.json.gz: what tiny DINOv2 models of transformers and timm give, at several sizes.

Run it from the repository's root, in the environment of make_expected.py:

    python -m tests.oracle.make_dinov2
"""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from safetensors.numpy import load_file, save_file

from tests.oracle import dinov2, noise
from tests.oracle.make_libraries import outline, shapes_of

CONFIG = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "mlp_ratio": 2, "image_size": 70}
PROCESSOR = {"size": {"shortest_edge": 64}, "crop_size": {"height": 56, "width": 56}}
TIMM = {"embed_dim": 24, "depth": 2, "num_heads": 3}


def from_transformers(class_name, outputs):
    cls = getattr(transformers, class_name)
    with tempfile.TemporaryDirectory() as folder:
        cls(cls.config_class(**CONFIG, num_labels=5)).save_pretrained(folder)
        transformers.BitImageProcessorPil(**PROCESSOR).save_pretrained(folder)
        shapes = shapes_of(load_file(Path(folder, "model.safetensors")))
        save_file(dinov2.weights(shapes), Path(folder, "model.safetensors"))
        model = cls.from_pretrained(folder).eval()
        processor = transformers.BitImageProcessorPil.from_pretrained(folder)
        record = {file.name: json.loads(file.read_text()) for file in Path(folder).glob("*.json")}
    inputs = {str(size): torch.from_numpy(dinov2.images(size)) for size in dinov2.SIZES}
    inputs["pictures"] = processor(noise.pictures(), return_tensors="pt")["pixel_values"]
    for name, batch in inputs.items():
        output = model(batch, output_hidden_states=True)
        outputs[f"{class_name} {name}"] = (output.logits if "logits" in output else output.pooler_output).numpy()
        if class_name == "Dinov2Model" and name == "(42, 112)":
            outputs["last block"] = output.hidden_states[-1].numpy()
    live_shapes = shapes_of(model.state_dict())
    model.load_state_dict({name: torch.from_numpy(array) for name, array in dinov2.weights(live_shapes).items()})
    output = model(inputs["(42, 112)"])
    outputs[f"{class_name} live"] = (output.logits if "logits" in output else output.pooler_output).numpy()
    return record | {"shapes": shapes, "live shapes": live_shapes}


def from_timm(learnt_size, sizes, outputs, **options):
    model = timm.create_model("vit_small_patch14_dinov2", img_size=learnt_size, dynamic_img_size=True, **options)
    shapes = shapes_of(model.state_dict())
    model.load_state_dict({name: torch.from_numpy(array) for name, array in dinov2.weights(shapes).items()})
    for size in sizes:
        outputs[f"timm {learnt_size} {size}"] = model.eval()(torch.from_numpy(dinov2.images(size))).numpy()
    with tempfile.TemporaryDirectory() as folder:
        timm.models._hub.save_config_for_hf(model, Path(folder, "config.json"))
        return {"shapes": shapes, "config.json": json.loads(Path(folder, "config.json").read_text())}


def main():
    outputs = {}
    classes = ("Dinov2Model", "Dinov2ForImageClassification", "Dinov2WithRegistersModel")
    records = {name: from_transformers(name, {} if "Registers" in name else outputs) for name in classes}
    records["timm"] = from_timm((70, 70), dinov2.SIZES[:4], outputs, **TIMM)
    records["timm oblong"] = from_timm((42, 112), [(42, 112)], outputs, **TIMM)
    records["timm whole"] = from_timm((518, 518), [(56, 56)], outputs)
    names = [f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")]
    records["outlines"] = {name: outline(name) for name in names}
    np.savez_compressed(dinov2.HERE / "dinov2.npz", **outputs)
    (dinov2.HERE / "dinov2.json.gz").write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))


if __name__ == "__main__":
    with torch.no_grad():
        main()
