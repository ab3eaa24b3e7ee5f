"""Fine-tuning with albumentations, a focal loss and early stopping.

python examples/own_training.py PHOTOS RUN [MODEL]
"""

import logging
import sys

import albumentations as A
import paddle
import paddle.nn.functional as F

import zoo

photos, run_folder, model = [*sys.argv[1:], "resnet18"][:3]
logging.basicConfig(level=logging.INFO, format="%(message)s")

size = zoo.describe(model).input_size
augment = A.Compose([A.RandomResizedCrop(size, scale=(0.4, 1)), A.HorizontalFlip(), A.RandomBrightnessContrast()])


def focal_loss(logits: paddle.Tensor, targets: paddle.Tensor, gamma: float = 2) -> paddle.Tensor:
    """Both are (batch, classes). Examples that the model gets right already count less."""
    log_p = F.log_softmax(logits)
    return -(targets * (1 - log_p.exp()) ** gamma * log_p).sum(1).mean()


def report(event) -> None:
    print(f"epoch {event.epoch:g}: loss {event.loss:.3f}, F1 {event.scores['macro_f1']:.1%}")


run = zoo.train(
    model,
    pretrained=True,
    data=photos,
    out=run_folder,
    backend="paddle",
    transform=augment,
    loss=focal_loss,
    callbacks=[report],
    epochs=20,
    metric="macro_f1",
    patience=3,
)
print(f"{run.best} has F1 {run.best_score:.1%}")
