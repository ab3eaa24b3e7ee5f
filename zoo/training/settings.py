"""The parts of a recipe that concern the data, the optimizer and the schedule. Each field has its usual default."""

from itertools import pairwise
from typing import Literal

from attrs import field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.base.versions import added_field
from zoo.data.options import MAX_BAD_RECORDS, ReadOptions
from zoo.optimization.schedules import Curve, decayed
from zoo.optimization.updates import Rule


@frozen(kw_only=True)
class DataSettings:
    """The data set, and how it is read.

    Attributes:
        data: A folder, a file of labels or a zip archive. From Python, it may also be a sequence, and is then not
            stored.
        reader: The layout to read, where the data has several.
        boxes: How to read boxes, where two ways fit.
        ignore: The value in masks that marks pixels without a class, as 255 does.
        reduce_jpegs: Whether large JPEG files are decoded at a reduced size. Unless it is given, a new run does so if
            it has any.
        val_fraction: The share of the training pictures that is held out, where the data has no val split.
        skip_bad_images: Whether to train without the pictures that cannot be read before the first step.
        max_bad_records: The damaged TFRecords that a split may skip, and the pictures that may fail after the first
            step.
    """

    data: str | None  # None where the user gave an object
    reader: str | None = added_field(version=2, default=None)
    boxes: str | None = added_field(version=2, default=None)
    ignore: int | None = added_field(version=2, default=None, validator=within(0, 2**16 - 1))
    reduce_jpegs: bool | None = added_field(version=2, default=None)  # a run that began with None decodes in full
    val_fraction: float = field(default=0.15, validator=within(0, 0.9))
    skip_bad_images: bool = False
    max_bad_records: int = field(default=MAX_BAD_RECORDS, validator=within(0))

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(
            reader=self.reader, boxes=self.boxes, ignore=self.ignore, max_bad_records=self.max_bad_records
        )


@frozen(kw_only=True)
class OptimizerSettings:
    """How gradients change the weights.

    Attributes:
        optimizer: Another one brings its own defaults: `sgd` a rate of 0.01 and a decay of 0.0001, and `adam` no decay.
        head_rate: A factor on the head's learning rate.
        backbone_rate: A factor on the learning rate of the layers up to the last feature map.
        momentum: SGD's momentum.
        nesterov: Whether SGD's momentum is Nesterov's.
        betas: The decays of Adam's two moments.
        epsilon: Adam's epsilon.
        weight_decay: A number for every kernel, or a mapping from patterns of layers to numbers.
        decay: Where the weight decay is applied: in the `loss`, as `l2` in the gradient, or `decoupled`. The default is
            `decoupled` for AdamW, and else `l2`.
        head_penalty: A further decay of the head's kernel, in the loss.
        clip_norm: The most that the norm of all gradients together may be.
        average: The decay of a moving average of the weights, which is then what is validated and saved.
    """

    optimizer: Literal["sgd", "adam", "adamw"] = "adamw"
    head_rate: float = field(default=10.0, validator=within(0))
    backbone_rate: float = added_field(version=2, default=1.0, validator=within(0))
    momentum: float = field(default=0.9, validator=within(0, 1))
    nesterov: bool = False
    betas: tuple[float, float] = field(default=(0.9, 0.999), validator=within(0, 0.999999))
    epsilon: float = field(default=1e-8, validator=within(0))
    weight_decay: float | dict[str, float] = 0.01
    decay: Literal["loss", "l2", "decoupled"] | None = None
    head_penalty: float = field(default=0.0, validator=within(0))
    clip_norm: float | None = field(default=None, validator=within(1e-12))
    average: float | None = field(default=None, validator=within(0, 1))

    def __attrs_post_init__(self) -> None:
        if self.optimizer == "adamw" and self.decay not in (None, "decoupled"):
            raise ZooError(f"adamw's decay is decoupled. For `decay: {self.decay}`, choose `optimizer: adam`.")
        if self.optimizer == "sgd" and self.nesterov and not self.momentum:
            raise ZooError("nesterov needs SGD with a momentum.")

    @property
    def rule(self) -> Rule:
        decoupled = self.optimizer == "adamw" or self.decay == "decoupled"
        if self.optimizer == "sgd":
            return Rule("sgd", self.momentum, self.nesterov, decoupled=decoupled, clip_norm=self.clip_norm)
        return Rule("adam", betas=self.betas, epsilon=self.epsilon, decoupled=decoupled, clip_norm=self.clip_norm)


@frozen(kw_only=True)
class ScheduleSettings:
    """The learning rate over the run.

    Attributes:
        learning_rate: The rate after the warm-up: a number, or a mapping from patterns of layers to rates.
        schedule: How the rate falls. `piecewise` needs `boundaries`.
        boundaries: The steps at which a piecewise rate changes. A number below 1 is that share of the run.
        values: The rate before the first boundary and after each, in place of `learning_rate` and `gamma`.
        gamma: The factor on the rate at each boundary.
        warmup_steps: The steps over which the rate first rises. The default is a tenth of the run, up to 1,000.
    """

    learning_rate: float | dict[str, float] = field(default=1e-3, validator=within(0))
    schedule: Literal["constant", "piecewise", "cosine"] = "cosine"
    boundaries: tuple[int | float, ...] = field(default=(), validator=within(0))
    values: tuple[float, ...] = field(default=(), validator=within(0))
    gamma: float = field(default=0.1, validator=within(0))
    warmup_steps: int | None = field(default=None, validator=within(0))

    def __attrs_post_init__(self) -> None:
        if (self.schedule == "piecewise") != bool(self.boundaries) or (self.values and not self.boundaries):
            raise ZooError("`schedule: piecewise` and boundaries go together, and values need both.")
        if any(boundary >= 1 and boundary % 1 for boundary in self.boundaries):
            raise ZooError("boundaries are whole steps, or shares of the run below 1.")
        if any(first < 1 <= second for first, second in pairwise(self.boundaries)):
            raise ZooError("boundaries has whole steps after a share of the run. Write all in one way.")
        if isinstance(self.learning_rate, dict):
            self._check_rates_by_pattern(self.learning_rate)
        self.check_for(steps=2**50)

    def _check_rates_by_pattern(self, rates: dict[str, float]) -> None:
        if not rates or min(rates.values()) < 0 or not max(rates.values()):
            raise ZooError("learning_rate must map patterns of layers to rates of at least 0, with one above 0.")
        if self.values:
            raise ZooError("values gives all layers the same rates. With a learning_rate by pattern, give gamma.")

    @property
    def SINCE_VERSION(self) -> int:
        return 2 if isinstance(self.learning_rate, dict) else 1

    @property
    def highest_rate(self) -> float:
        """The one that the curve follows. Any other is a constant share of it."""
        return max(self.learning_rate.values()) if isinstance(self.learning_rate, dict) else self.learning_rate

    def check_for(self, steps: int) -> None:
        """Raise ZooError if the fields make no curve for a run of this length."""
        self.curve(steps)

    def curve(self, steps: int) -> Curve:
        """For a run of this many steps."""
        boundaries: list[int] = []
        for boundary in self.boundaries:
            if 0 < boundary < 1:
                earliest = boundaries[-1] + 1 if boundaries else 1  # in a short run, shares must not fall on one step
                boundaries.append(max(round(boundary * steps), earliest))
            else:
                boundaries.append(int(boundary))
        return Curve(
            values=self.values or tuple(decayed(self.highest_rate, self.gamma, boundaries)),
            boundaries=tuple(boundaries),
            cosine_steps=steps if self.schedule == "cosine" else None,
            warmup_steps=self.warmup_steps or 0,
        )
