"""Write segmentation.npz: torchvision's segmenters, PyTorch's cross-entropy and segmentation-models-pytorch's Dice.

Run it from the repository's root, in an environment of its own that has those: python -m tests.oracle.make_segmentation
"""

import json
from pathlib import Path

import numpy as np
import torch
import torchvision
from segmentation_models_pytorch.losses import DiceLoss

from tests.oracle import noise, segmentation


def run_model(name):
    options = {"aux_loss": True} if name.startswith("deeplab") else {}  # as in the published files
    model = torchvision.models.get_model(name, weights_backbone=None, **options).eval()
    shapes = {key: tensor.shape for key, tensor in model.state_dict().items() if tensor.is_floating_point()}

    def run(gain):
        weights = noise.steady_weights(shapes, gain)
        model.load_state_dict({key: torch.from_numpy(array) for key, array in weights.items()}, strict=False)
        with torch.no_grad():
            return segmentation.sample(model(torch.from_numpy(segmentation.images()))["out"].numpy())

    gain, logits = noise.find_gain(run)
    count = sum(tensor.numel() for key, tensor in model.named_parameters() if not key.startswith("aux_"))
    return {"logits": logits, "outline": json.dumps({"shapes": shapes, "gain": gain, "parameters": count}).encode()}


def run_loss(**options):
    logits, masks = map(torch.from_numpy, segmentation.logits_and_masks())
    logits.requires_grad_()
    cross_entropy = torch.nn.functional.cross_entropy(logits, masks.long(), ignore_index=255, **options)
    dice = DiceLoss("multiclass", ignore_index=255)(logits, masks.long())
    (cross_entropy + dice).backward()
    return {"terms": np.array([cross_entropy.item(), dice.item()]), "gradient": logits.grad.numpy()}


cases = {name: run_model(name) for name in segmentation.MODELS}
cases["plain"] = run_loss()
cases["weighted"] = run_loss(weight=torch.tensor(segmentation.CLASS_WEIGHTS), label_smoothing=0.1)
arrays = {f"{name} {key}": value for name, case in cases.items() for key, value in case.items()}
np.savez_compressed(Path(__file__).with_name("segmentation.npz"), **arrays)
