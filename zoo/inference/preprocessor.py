"""A model's preprocessing for the user's own input pipeline: what `zoo.tf.preprocess` and its twin share."""

import logging

import numpy as np
from attrs import define, field

from zoo.base.arrays import Array, DataFormat, in_layout, relayout
from zoo.base.errors import ZooError
from zoo.base.tensor_ops import FreeShape
from zoo.data.images import Picture
from zoo.data.preprocessing import preprocess, stack_inputs
from zoo.graph.spec import BuiltSpec, ModelSpec, keeps_aspect
from zoo.inference.predictor import Predictor
from zoo.loading.defaults import warn_of_default_preprocessing
from zoo.loading.reference import Live, Named, Ref, parse_model
from zoo.loading.resolve import describe_model
from zoo.weights import catalog

log = logging.getLogger(__name__)

# Normalising by ImageNet's, CIFAR's or MNIST's statistics gives no number above 3.
_DARKEST_PEAK = 4
# A bicubic or Lanczos resize rings beyond black and white, by less than this share of the contrast.
_MOST_OVERSHOOT = 1 / 3
_GIVE_PIXELS = "Give pixels from 0 to 255: preprocess does the scaling and normalising, so it comes last."


@define(eq=False)
class Preprocessor:
    """From pictures to a model's inputs, in NumPy. It holds no model, so it can be pickled and forked."""

    built: BuiltSpec = field(repr=lambda built: built.spec.name)
    _notes: set[str] = field(factory=set, init=False, repr=False)  # those given already

    @property
    def input_shape(self) -> FreeShape:
        spec = self.built.spec
        height, width = (None, None) if keeps_aspect(spec) else spec.input_size
        return in_layout(self.built.data_format, spec.in_channels, height, width)

    def __call__(self, pictures: Picture | list[Picture]) -> Array:
        """One input for one picture. A batch for a list, or for an array of (batch, height, width, channels)."""
        if isinstance(pictures, list) or (isinstance(pictures, np.ndarray) and pictures.ndim == 4):
            return self._make_batch(list(pictures))
        return np.asarray(self._make_batch([pictures])[0])

    def note_unmoved_targets(self) -> None:
        """For a caller that passes a picture's targets through."""
        spec = self.built.spec
        if spec.task.NEEDS_WHOLE_PICTURE:
            self._note(
                f"preprocess fits a picture to {spec.name} by {spec.preprocessing.resize}, and passes its targets "
                "on as they are. Move boxes and masks to match."
            )

    def _make_batch(self, pictures: list[Picture]) -> Array:
        spec = self.built.spec
        inputs = [preprocess(self._as_bytes(each) if isinstance(each, np.ndarray) else each, spec) for each in pictures]
        batch = stack_inputs(inputs, spec) if inputs else np.empty((0, *spec.input_size, spec.in_channels), np.float32)
        return np.ascontiguousarray(relayout(batch, "NHWC", self.built.data_format))

    def _as_bytes(self, pixels: Array) -> Array:
        """Pixels from 0 to 255 as uint8. The frameworks' loaders, resizes and augmentations give them as floats."""
        if pixels.ndim not in (2, 3) or not pixels.size:
            raise ZooError(
                f"a picture has the shape (height, width, channels) or (height, width), not {pixels.shape}. "
                "Give one picture, or a batch of (batch, height, width, channels)."
            )
        if pixels.dtype == np.uint8:
            return pixels
        if pixels.dtype.kind not in "if":
            raise ZooError(f"a picture cannot be {pixels.dtype}. Give uint8, or floats from 0 to 255.")
        self._check_range(pixels)
        return np.rint(pixels).clip(0, 255).astype(np.uint8)

    def _check_range(self, pixels: Array) -> None:
        low, high = float(pixels.min()), float(pixels.max())
        found = f"this {pixels.dtype} picture runs from {low:.3g} to {high:.3g}"
        if not -high * _MOST_OVERSHOOT <= low <= high <= 255 * (1 + _MOST_OVERSHOOT):  # also true of NaN
            raise ZooError(f"{found}. {_GIVE_PIXELS} Clip them after an augmentation that leaves that range.")
        if high >= _DARKEST_PEAK or pixels.dtype.kind == "i":
            return
        if (pixels % 1).any():
            raise ZooError(f"{found}, so it looks scaled already. {_GIVE_PIXELS} If it is that dark, cast it to uint8.")
        if high == 1:
            self._note(f"a float picture has no value above 1, and is taken as nearly black. {_GIVE_PIXELS}")

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.add(text)
            log.warning("%s", text)


def make_preprocessor(model: object, habit: DataFormat) -> Preprocessor:
    """With the spec that a Predictor of this model has, and the model's own layout or else `habit`."""
    built = _describe(model, habit)
    warn_of_default_preprocessing(built.spec)
    return Preprocessor(built)


def _describe(model: object, habit: DataFormat) -> BuiltSpec:
    if isinstance(model, Predictor):
        return BuiltSpec(model.spec, model.data_format)
    if isinstance(model, ModelSpec):
        return BuiltSpec(model, habit)
    reference = parse_model(model)
    if isinstance(reference, Live) and (built := reference.built):
        return built
    return BuiltSpec(describe_model(_with_default_tag(reference), {}), habit)


def _with_default_tag(model: Ref) -> Ref:
    """To a Predictor, a plain name means its default weights, which bring a preprocessing of their own."""
    if not isinstance(model, Named) or model.tag:
        return model
    return Named(model.entry, next(iter(catalog.releases(model.entry.name)), None))
