"""The config.json that timm saves beside a checkpoint, as options, preprocessing and labels."""

import json
import logging
from pathlib import Path
from typing import Any, Literal

from attrs import evolve, fields_dict, frozen

from zoo.base import limits
from zoo.base.errors import ZooError, abridge
from zoo.base.schema import structure
from zoo.files.text import read_text
from zoo.files.untrusted import reading
from zoo.graph.spec import IMAGENET_MEAN, IMAGENET_STD, Default, ModelSpec, Preprocessing, Resize
from zoo.weights import catalog

log = logging.getLogger(__name__)

NAME = "config.json"
_RESIZES: dict[str, Resize] = {"center": "crop", "squash": "stretch", "border": "letterbox"}
_ARGUMENTS = {
    "in_chans": "in_channels",
    "img_size": "input_size",
    "num_classes": "num_classes",
    "output_stride": "output_stride",
}
_STATED_BY = {"input_size": {"input_size"}, "preprocessing": {"mean", "std"}}
_ONLY_IN_TRAINING = ("drop_rate", "drop_path_rate", "drop_block_rate", "bn_momentum", "zero_init_last", "weight_init")
_ONLY_AT_OTHER_SIZES = ("dynamic_img_size",)


@frozen
class Config:
    architecture: str
    num_classes: int = 1000
    input_size: tuple[int, int, int] = (3, 224, 224)
    crop_pct: float = 0.875
    crop_mode: Literal["center", "squash", "border"] = "center"
    interpolation: Literal["nearest", "bilinear", "bicubic"] = "bicubic"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    global_pool: str | None = None
    model_args: dict[str, Any] | None = None
    label_names: tuple[str, ...] | dict[str, str] = ()
    label_descriptions: dict[str, str] | None = None
    defaults: tuple[Default, ...] = ()  # ours: what the file leaves out

    def options(self) -> dict[str, Any]:
        """Those of `build`. Raises ZooError if the model was made with arguments that we cannot follow."""
        given = {key: value for key, value in (self.model_args or {}).items() if value is not None}
        if strangers := given.keys() - {*_ARGUMENTS, *_ONLY_IN_TRAINING, *_ONLY_AT_OTHER_SIZES, "global_pool"}:
            raise ZooError(f"its {self.architecture} has model_args that we lack: {abridge(sorted(strangers))}.")
        pool = given.get("global_pool", self.global_pool)
        our_pool = "token" if self.architecture.startswith("vit") else "avg"
        if pool not in (None, our_pool):
            raise ZooError(f"its {self.architecture} has the global_pool {pool!r:.60}, which ours has not.")
        channels, *size = self.input_size
        options = {"num_classes": self.num_classes, "in_channels": channels, "input_size": tuple(size)}
        return options | {ours: given[theirs] for theirs, ours in _ARGUMENTS.items() if theirs in given}

    def preprocessing(self) -> Preprocessing:
        fraction = min(self.crop_pct, 1.0)
        if self.crop_mode == "border" or (self.crop_mode == "squash" and fraction < 1) or self.crop_pct > 1:
            log.warning("timm's %s at %g is only approached by our resize.", self.crop_mode, self.crop_pct)
        return Preprocessing(_RESIZES[self.crop_mode], fraction, self.interpolation, mean=self.mean, std=self.std)

    def annotate(self, spec: ModelSpec) -> ModelSpec:
        """As in timm, a head of 1,000 classes without names is ImageNet's."""
        spec = evolve(spec, preprocessing=self.preprocessing().for_channels(spec.in_channels))
        names = self.label_names
        if not names or not spec.num_classes:
            return catalog.labelled(spec, "imagenet") if spec.num_classes == 1000 else spec
        if isinstance(names, dict):  # which may have gaps
            names = tuple(names.get(str(index), str(index)) for index in range(spec.num_classes))
        if not self.label_descriptions:
            return evolve(spec, labels=names, label_ids=())
        labels = tuple(self.label_descriptions.get(name, name) for name in names)
        return evolve(spec, labels=labels, label_ids=names)


def read(path: Path, origin: str) -> Config | None:
    """None if it is another library's."""
    with reading(f"the {NAME} of {origin}", "JSON"):
        data = json.loads(read_text(path, limits.TIMM_CONFIG_BYTES))
    if not isinstance(data, dict) or "architecture" not in data:
        return None
    # Older files are flat, and call the names `labels`.
    inner = structure(data.get("pretrained_cfg") or {}, dict[str, Any], f"the {NAME} of {origin}: pretrained_cfg")
    outer = {key: value for key, value in data.items() if value is not None}
    flat = {"label_names": data.get("labels")} | inner | outer
    if isinstance(flat["label_names"], list):
        flat["label_names"] = [str(label) if isinstance(label, int) else label for label in flat["label_names"]]
    known = {key: value for key, value in flat.items() if key in fields_dict(Config) and value is not None}
    known["defaults"] = [subject for subject, keys in _STATED_BY.items() if not known.keys() >= keys]
    return structure(known, Config, f"the {NAME} of {origin}")
