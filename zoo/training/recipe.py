"""The recipe: all that decides a run."""

import os
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import yaml
from attrs import field, fields_dict, frozen

from zoo import registry
from zoo.base import schema
from zoo.base.errors import ZooError, unknown
from zoo.base.schema import within
from zoo.data.augmentation import Augmentation
from zoo.files.paths import PathLike
from zoo.files.text import read_yaml
from zoo.graph.adapt import Variation, with_classes
from zoo.graph.spec import Embedding, ModelSpec, check_version
from zoo.loading import reference as references
from zoo.loading import resolve as assembly
from zoo.optimization.schedules import Curve, decayed
from zoo.optimization.updates import Rule
from zoo.tasks import lookup as tasks
from zoo.tasks.protocol import MAX_BAD_RECORDS, TaskModule

VERSION = 1
IGNORE_THRESHOLD = 0.7
Steps = int | float  # a number below 1 is that share of the run


@frozen(kw_only=True)
class Recipe:
    """The defaults are those for fine-tuning a classifier. docs/training.md explains each field."""

    version: int = VERSION
    model: str
    pretrained: bool = False
    weights: str | None = None
    cfg: dict[str, Any] = field(factory=dict)
    task: Literal["classification", "detection", "regression"] = "classification"
    preset: str | None = None
    freeze: tuple[str, ...] = ()

    data: str
    val_fraction: float = field(default=0.15, validator=within(0, 0.9))
    skip_bad_images: bool = False
    max_bad_records: int = field(default=MAX_BAD_RECORDS, validator=within(0))
    crop: Literal["resized", "shift", "none"] = "resized"
    min_area: float = 0.35
    max_shift: int = 4
    flip: bool = True
    color_jitter: float = 0.0
    scales: tuple[float, ...] = field(default=(), validator=within(0.1, 4))
    mixup: float = field(default=0.0, validator=within(0))
    mixup_off_steps: Steps = field(default=0, validator=within(0))

    epochs: int = field(default=6, validator=within(1))
    min_steps: int = field(default=0, validator=within(0))
    max_steps: int | None = field(default=None, validator=within(1))
    target_accuracy: float | None = field(default=None, validator=within(0, 1))
    validate_every: int = field(default=1, validator=within(1))
    batch_size: int = field(default=32, validator=within(1))
    accumulate: int = field(default=1, validator=within(1))
    seed: int = field(default=0, validator=within(0, 2**32 - 1))

    optimizer: Literal["sgd", "adam", "adamw"] = "adamw"
    learning_rate: float = field(default=1e-3, validator=within(0))
    head_rate: float = field(default=10.0, validator=within(0))
    momentum: float = 0.9
    nesterov: bool = False
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    weight_decay: float | dict[str, float] = 0.01
    decay: Literal["loss", "l2", "decoupled"] | None = None
    head_penalty: float = field(default=0.0, validator=within(0))
    clip_norm: float | None = None
    label_smoothing: float = field(default=0.1, validator=within(0, 1))
    ignore_threshold: float = field(default=IGNORE_THRESHOLD, validator=within(0, 1))
    average: float | None = field(default=None, validator=within(0, 1))

    schedule: Literal["constant", "piecewise", "cosine"] = "cosine"
    boundaries: tuple[Steps, ...] = ()
    values: tuple[float, ...] = ()
    gamma: float = field(default=0.1, validator=within(0))
    warmup_steps: int | None = None

    mode: Literal["graph", "eager"] = "graph"
    precision: Literal["float32", "bfloat16", "float64", "auto"] = "float32"
    checkpoint_minutes: float = field(default=5.0, validator=within(0))

    def __attrs_post_init__(self) -> None:
        if (self.schedule == "piecewise") != bool(self.boundaries) or (self.values and not self.boundaries):
            raise ZooError("`schedule: piecewise` and boundaries go together, and values need both.")
        if self.optimizer == "adamw" and self.decay not in (None, "decoupled"):
            raise ZooError(f"adamw's decay is decoupled. For `decay: {self.decay}`, choose `optimizer: adam`.")
        if any(steps >= 1 and steps % 1 for steps in (*self.boundaries, self.mixup_off_steps)):
            raise ZooError("boundaries and mixup_off_steps are whole steps, or shares of the run below 1.")
        if any(first < 1 <= second for first, second in pairwise(self.boundaries)):
            raise ZooError("boundaries has whole steps after a share of the run. Write all in one way.")
        self.rule(), self.curve(2**50), self.augmentation()  # each checks its own fields

    @property
    def task_module(self) -> TaskModule:
        return tasks.named(self.task)

    def rule(self) -> Rule:
        decoupled, kind = self.optimizer == "adamw" or self.decay == "decoupled", self.optimizer == "sgd"
        return Rule(
            "sgd" if kind else "adam",
            self.momentum,
            self.nesterov and kind,
            self.betas,
            self.epsilon,
            decoupled,
            self.clip_norm,
        )

    def curve(self, steps: int) -> Curve:
        boundaries = [0]
        for each in self.boundaries:  # in a short run, shares must not fall on one step
            boundaries.append(max(round(each * steps), boundaries[-1] + 1) if 0 < each < 1 else int(each))
        values = self.values or tuple(decayed(self.learning_rate, self.gamma, boundaries[1:]))
        end = steps if self.schedule == "cosine" else None
        return Curve(values, tuple(boundaries[1:]), end, warmup_steps=self.warmup_steps or 0)

    def mixes(self, step: int, steps: int) -> bool:
        off = self.mixup_off_steps
        return bool(self.mixup) and step < steps - (round(off * steps) if off < 1 else off)

    def augmentation(self) -> Augmentation:
        return Augmentation(self.crop, self.min_area, self.max_shift, self.flip, self.color_jitter)

    def as_yaml(self) -> str:
        return yaml.safe_dump(
            _lists(schema.unstructure(self)), sort_keys=False, allow_unicode=True, default_flow_style=None
        )


def stated(source: PathLike | Mapping[str, Any] | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """What the user gave: a recipe or a model's name, with the overrides on top, and paths made absolute."""
    fields, folder = {}, Path()
    if isinstance(source, Mapping):
        fields = dict(source)
    elif source is not None and str(source).lower().endswith((".yaml", ".yml")):
        fields, folder = schema.structure(read_yaml(source), dict[str, Any], str(source)), Path(source).parent
        if registry.FAMILY in fields:
            fields, folder = {"model": source}, Path()
    elif source is not None:
        fields = {"model": source}
    fields, overrides = _anchored(fields, folder), _anchored(dict(overrides), Path())
    check_version((fields | overrides).get("version", VERSION), f"the recipe {source or ''}".strip(), VERSION)
    cfg = {
        key: value
        for each in (fields, overrides)
        for key, value in schema.structure(each.get("cfg") or {}, dict[str, Any], "cfg").items()
    }
    fields |= overrides
    cfg |= {key: fields.pop(key) for key in list(fields) if key not in fields_dict(Recipe)}
    return fields | ({"cfg": _lists(cfg)} if cfg else {})


def complete(fields: dict[str, Any]) -> Recipe:
    """The recipe with the defaults that suit its model."""
    for key, flag in (("model", "a model or a recipe"), ("data", "--data")):
        if fields.get(key) is None:
            raise ZooError(f"the recipe has no {key}. Give {flag}.")
    model = schema.structure(fields["model"], str, "model")
    from_file = references.is_file(model)
    entry, tag = (None, None) if from_file else references.split_name(model)
    if entry is None or entry.module:
        known = [*fields_dict(Recipe), *fields_dict(Variation), *(entry.fields() if entry else ())]
        for key in fields.get("cfg", {}).keys() - set(known):
            remedy = " For a field of the model, give the model's name, and the file as weights." * from_file
            raise ZooError(f"the recipe: {unknown('field', key, known)}{remedy}")
    spec = assembly.describe(model, {} if from_file else fields.get("cfg", {}))
    if isinstance(spec.task, Embedding):  # it gets a head for the data
        spec = with_classes(spec, 2)
    task = tasks.for_training(spec, schema.structure(fields["data"], str, "data"), fields.get("task")).NAME
    trained = bool(from_file or tag or fields.get("pretrained") or fields.get("weights"))
    preset, defaults = _preset(fields.get("preset"), spec, task, trained)
    fields = fields | {"task": task, "preset": preset}
    if "epochs" in fields:
        defaults = defaults | {"min_steps": 0}
    if fields.get("schedule", "piecewise") != "piecewise":
        defaults = defaults | {"boundaries": []}
    if fields.get("boundaries"):
        defaults = defaults | {"schedule": "piecewise"}
    if fields.get("optimizer", defaults.get("optimizer", "adamw")) != defaults.get("optimizer", "adamw"):
        usual, own = _FOR_OPTIMIZER[defaults.get("optimizer", "adamw")], _FOR_OPTIMIZER.get(str(fields["optimizer"]))
        gentler = min(1, defaults.get("learning_rate", 1) / usual["learning_rate"]) if trained else 1
        defaults = defaults | (own | {"learning_rate": own["learning_rate"] * gentler} if own else {})
    return schema.structure(defaults | fields, Recipe, "the recipe")


def _preset(asked: object, spec: ModelSpec, task: str, trained: bool) -> tuple[str, dict[str, Any]]:
    table = read_yaml(Path(__file__).with_name("recipes.yaml"))
    fitting = {name: each for name, each in table.items() if each["task"] == task}
    if asked is not None and str(asked) not in fitting:
        raise unknown(f"preset for {task}", asked, fitting)
    traits = [spec.name, *(type(node.op).__name__ for node in spec.graph.nodes), "*"]
    key = "from_weights" if trained else "from_scratch"
    own = [name for trait in traits for name in fitting if trait in fitting[name].get(key, ())]
    name = str(asked or (own or list(fitting))[0])
    return name, fitting[name]["fields"]


# The rate and decay of one optimizer would ruin a run with another.
_FOR_OPTIMIZER: dict[str, dict[str, Any]] = {
    "sgd": {"learning_rate": 0.01, "weight_decay": 1e-4},
    "adam": {"learning_rate": 1e-3, "weight_decay": 0.0, "nesterov": False},
    "adamw": {"learning_rate": 1e-3, "weight_decay": 0.01, "nesterov": False, "decay": None},
}


def _anchored(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    if isinstance(fields.get("cfg"), dict):
        fields["cfg"] = _anchored(dict(fields["cfg"]), folder)
    for key in ("data", "model", "weights", "backbone"):
        value = fields.get(key)
        if isinstance(value, str | os.PathLike) and not registry.own_name(value):
            path = os.path.abspath(folder / os.path.expanduser(value))
            fields[key] = (
                path if key == "data" or os.path.exists(path) or os.path.exists(f"{path}.index") else os.fspath(value)
            )
    return fields


def _lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _lists(item) for key, item in value.items()}
    return [_lists(item) for item in value] if isinstance(value, list | tuple) else value
