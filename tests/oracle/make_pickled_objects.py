"""Writes checkpoints that hold Python objects, by PyTorch and Lightning themselves, into tests/oracle/objects/.

Run it in an environment of its own: pip install torch pytorch-lightning omegaconf numpy
"""

import argparse
import datetime
import enum
import functools
import tempfile
from pathlib import Path

import numpy as np
import pytorch_lightning as lightning
import torch
from omegaconf import OmegaConf
from torch import nn

FOLDER = Path(__file__).with_name("objects")


class Mode(enum.Enum):
    FINE_TUNE = 1


class Settings(dict):
    pass


class Head(nn.Linear):
    pass  # the legacy format stores a class's source


class Classifier(lightning.LightningModule):
    def __init__(self, **settings):
        super().__init__()
        self.save_hyperparameters()
        self.stem = nn.Sequential(nn.Conv2d(3, 2, 3, bias=False), nn.BatchNorm2d(2), nn.Flatten())
        self.head = Head(2, 4)
        self.register_buffer("mean", torch.ones(3), persistent=False)

    def training_step(self, batch):
        loss = self.head(self.stem(batch)).square().mean()
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters())
        return [optimizer], [torch.optim.lr_scheduler.MultiStepLR(optimizer, [1])]


def main():
    torch.manual_seed(0)
    FOLDER.mkdir(exist_ok=True)
    model = Classifier(
        arguments=argparse.Namespace(rate=0.1),
        config=OmegaConf.create({"data": {"sizes": [1, 2]}, "again": "${data}"}),
        root=Path("data"),
        mode=Mode.FINE_TUNE,
        classes=np.array(["cat", "dog"]),
        started=datetime.datetime(2024, 1, 1),
        criterion=nn.CrossEntropyLoss(torch.ones(4)),
        optimizer=functools.partial(torch.optim.SGD, lr=0.1),
        spectrum=torch.ones(2, dtype=torch.complex64),
        tags={"a"},
    )
    with tempfile.TemporaryDirectory() as logs:
        callbacks = [lightning.callbacks.EarlyStopping("loss"), lightning.callbacks.ModelCheckpoint(logs, None, "loss")]
        trainer = lightning.Trainer(max_epochs=1, callbacks=callbacks, logger=False, accelerator="cpu")
        trainer.fit(model, torch.utils.data.DataLoader(torch.randn(4, 3, 3, 3), 4))
        trainer.save_checkpoint(FOLDER / "lightning.ckpt")

    whole = nn.ModuleDict({"stem": model.stem, "head": model.head})
    whole.register_buffer("mean", torch.ones(3), persistent=False)
    whole.head.weight.note = "an attribute changes how a parameter is pickled"
    np.savez(FOLDER / "expected.npz", **whole.state_dict())
    torch.save(whole, FOLDER / "module.pt")
    torch.save(whole.head, FOLDER / "legacy_module.pt", _use_new_zipfile_serialization=False)
    torch.save(Settings(model=whole, mode=Mode.FINE_TUNE), FOLDER / "module_in_dict.pt", pickle_protocol=4)
    torch.save({"weight": torch.eye(2).to_sparse(), "bias": torch.ones(2)}, FOLDER / "sparse.pt")
    quantized = torch.quantize_per_tensor(torch.eye(2), 0.1, 0, torch.qint8)
    torch.save({"state_dict": {"weight": quantized, "bias": torch.ones(2)}}, FOLDER / "quantized.pt")


if __name__ == "__main__":
    main()
