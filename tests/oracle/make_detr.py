"""Write detr.json.gz and detr.npz: what transformers' DETR saves and gives, its match, and its loss with gradients.

Run it from the repository's root, in an environment of its own that has torch, timm and transformers 5:

    python -m tests.oracle.make_detr
"""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.numpy import load_file
from transformers.image_transforms import corners_to_center_format, get_size_with_aspect_ratio
from transformers.loss.loss_for_object_detection import ForObjectDetectionLoss, HungarianMatcher

from tests.oracle import detr, noise

SMALL = {
    "d_model": 16, "encoder_layers": 1, "decoder_layers": 3, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24,
    "encoder_attention_heads": 2, "decoder_attention_heads": 2, "num_queries": 7,
    "id2label": {0: "N/A", 1: "cat", 2: "dog"},
}  # fmt: skip
RESNET = {"model_type": "resnet", "embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 2]}
OWN = {"backbone_config": RESNET | {"out_features": ["stage2"]}}
KEPT = {"shortest_edge": 48, "longest_edge": 70}
MODELS = {
    "own resnet": (OWN, KEPT),
    "auxiliary": (OWN | {"auxiliary_loss": True, "id2label": {0: "cat"}}, {"height": 40, "width": 56}),
    "timm dilated": ({"backbone": "resnet18", "dilation": True}, KEPT),
}


def run_model(case, records, arrays):
    fields, size = MODELS[case]
    model = transformers.DetrForObjectDetection(transformers.DetrConfig(**SMALL | fields)).eval()
    processor = transformers.DetrImageProcessorPil(size=size)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.save_pretrained(folder)
        processor.save_pretrained(folder)
        record = {file.name: json.loads(file.read_text()) for file in folder.glob("*.json")}
        record["shapes"] = {key: array.shape for key, array in load_file(folder / "model.safetensors").items()}
        weights = detr.save_folder(folder, record)
        model = transformers.DetrForObjectDetection.from_pretrained(folder).eval()
    saved_as = {array.tobytes(): key for key, array in weights.items()}
    record["state_dict"] = {key: saved_as[tensor.numpy().tobytes()] for key, tensor in model.state_dict().items()}
    records[case] = record
    with torch.no_grad():
        results = [model(**processor(picture, return_tensors="pt")) for picture in noise.pictures()]
        arrays[f"{case} logits"] = np.concatenate([result.logits for result in results])
        arrays[f"{case} boxes"] = np.concatenate([result.pred_boxes for result in results])
        sizes = [picture.size[::-1] for picture in noise.pictures()]
        found = [
            processor.post_process_object_detection(result, 0, [size])[0]
            for result, size in zip(results, sizes, strict=True)
        ]
        for key in ("scores", "labels", "boxes"):
            arrays[f"{case} found {key}"] = np.stack([each[key] for each in found])
        if case == "auxiliary":
            labels = [{"class_labels": torch.tensor([0]), "boxes": torch.tensor([[0.5, 0.4, 0.6, 0.4]])}]
            arrays["auxiliary loss"] = model(**processor(noise.pictures()[0], return_tensors="pt"), labels=labels).loss


def run_loss(case, arrays):
    logits, boxes, targets = detr.loss_inputs(case)
    logits, boxes = (torch.tensor(each, requires_grad=True) for each in (logits, boxes))
    labels = [
        {
            "class_labels": torch.tensor(targets["labels"][index, :count]).long(),
            "boxes": corners_to_center_format(torch.tensor(targets["boxes"][index, :count])),
        }
        for index, count in enumerate(detr.BOX_COUNTS[case])
    ]
    config = transformers.DetrConfig(num_labels=detr.CLASSES, decoder_layers=len(logits), auxiliary_loss=True)
    loss, terms, _ = ForObjectDetectionLoss(logits[-1], labels, "cpu", boxes[-1], config, logits, boxes)
    loss.backward()
    sums = [sum(value for key, value in terms.items() if name in key).item() for name in ("_ce", "_bbox", "_giou")]
    arrays[f"{case} terms"] = np.multiply(sums, [1, config.bbox_loss_coefficient, config.giou_loss_coefficient])
    arrays[f"{case} loss"] = loss.item()
    arrays[f"{case} logits gradient"], arrays[f"{case} boxes gradient"] = logits.grad, boxes.grad
    matcher = HungarianMatcher(config.class_cost, config.bbox_cost, config.giou_cost)
    for index, pairs in enumerate(matcher({"logits": logits[-1], "pred_boxes": boxes[-1]}, labels)):
        arrays[f"{case} match {index}"] = np.stack(pairs)


def main():
    records, arrays = {}, {}
    for case in MODELS:
        run_model(case, records, arrays)
    for case in detr.BOX_COUNTS:
        run_loss(case, arrays)
    arrays["input sizes"] = [get_size_with_aspect_ratio(size[::-1], 800, 1333) for size in detr.picture_sizes()]
    detr.RECORDS.write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))
    np.savez_compressed(detr.ARRAYS, **{key: np.asarray(value) for key, value in arrays.items()})


if __name__ == "__main__":
    main()
