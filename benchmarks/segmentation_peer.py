"""The peer of `zoo train unet_resnet18`: a plain torch loop over segmentation-models-pytorch's U-Net, on CamVid.

It trains for a given time from timm's resnet18.a1_in1k, and prints the test mIoU at the pictures' own size.
Run it in an environment with torch and segmentation-models-pytorch:

    python benchmarks/segmentation_peer.py CAMVID_FOLDER --minutes 30
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch
from PIL import Image

CLASSES, IGNORE = 11, 11
CROP, BATCH, RATE = 256, 8, 1e-3
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def read_split(root: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The normalized pictures [N, 3, H, W] and the masks [N, H, W]."""
    files = sorted((root / split).glob("*.jpg"))
    pictures = torch.from_numpy(np.stack([Image.open(file).convert("RGB") for file in files]))
    masks = torch.from_numpy(np.stack([Image.open(root / f"{split}annot" / f"{file.stem}.png") for file in files]))
    return ((pictures / 255 - MEAN) / STD).permute(0, 3, 1, 2), masks.long()


def draw_batch(pictures: torch.Tensor, masks: torch.Tensor, rng: np.random.Generator) -> list[torch.Tensor]:
    """Random crops, half of them flipped."""
    crops = []
    for index in rng.choice(len(pictures), BATCH, replace=False):
        top, left = (rng.integers(side - CROP + 1) for side in masks.shape[1:])
        pair = [each[index, ..., top : top + CROP, left : left + CROP] for each in (pictures, masks)]
        crops.append([each.flip(-1) for each in pair] if rng.random() < 0.5 else pair)
    return [torch.stack(column) for column in zip(*crops, strict=True)]


def train(model: torch.nn.Module, pictures: torch.Tensor, masks: torch.Tensor, seconds: float) -> int:
    """AdamW on cross-entropy and Dice, with a warm-up and a cosine over the time given. Returns the number of steps."""
    optimizer = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0.01)
    dice = smp.losses.DiceLoss("multiclass", ignore_index=IGNORE)
    rng = np.random.default_rng(0)
    start, steps = time.monotonic(), 0
    while (done := (time.monotonic() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = RATE * min(done / 0.05, (1 + math.cos(math.pi * done)) / 2)
        inputs, targets = draw_batch(pictures, masks, rng)
        logits = model(inputs.contiguous(memory_format=torch.channels_last))
        loss = torch.nn.functional.cross_entropy(logits, targets, ignore_index=IGNORE) + dice(logits, targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        steps += 1
    return steps


@torch.no_grad()
def measure_iou(model: torch.nn.Module, pictures: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """Each class's IoU over all pixels of the split."""
    model.eval()
    counts = torch.zeros(CLASSES * CLASSES)
    for picture, mask in zip(pictures, masks, strict=True):
        height, width = mask.shape
        padded = torch.nn.functional.pad(picture[None], (0, -width % 32, 0, -height % 32), mode="reflect")
        found = model(padded)[0, :, :height, :width].argmax(0)
        counts += torch.bincount((mask * CLASSES + found)[mask != IGNORE], minlength=CLASSES * CLASSES)
    confusion = counts.reshape(CLASSES, CLASSES)
    return confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model = smp.Unet("tu-resnet18.a1_in1k", classes=CLASSES).to(memory_format=torch.channels_last)
    steps = train(model, *read_split(arguments.camvid, "train"), seconds=60 * arguments.minutes)
    iou = measure_iou(model, *read_split(arguments.camvid, "test"))
    print(f"{steps} steps, test mIoU {iou.mean():.4f}, each class {iou.numpy().round(3)}")


if __name__ == "__main__":
    main()
