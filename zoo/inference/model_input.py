"""What a model takes as its input, however the user names the model. `zoo.backends.pipelines` asks."""

from zoo.base.arrays import DataFormat
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.inference.predictor import Predictor
from zoo.loading.defaults import warn_of_default_preprocessing
from zoo.loading.reference import Live, Named, Ref, parse_model
from zoo.loading.resolve import describe_model
from zoo.weights import catalog


def describe_input(model: object, habit: DataFormat) -> BuiltSpec:
    """The spec that a Predictor of this model has, and the model's own layout or else `habit`."""
    built = _describe(model, habit)
    warn_of_default_preprocessing(built.spec)
    return built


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
