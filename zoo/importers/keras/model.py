"""A Functional or Sequential Keras model of stock layers, as a ModelSpec with weights."""

from collections.abc import Iterator, Mapping

from attrs import evolve, frozen

from zoo.base.errors import ZooError
from zoo.files.untrusted import reading
from zoo.graph import ops
from zoo.graph.graph import INPUT
from zoo.graph.spec import ModelSpec
from zoo.importers.keras import config, operations, shown
from zoo.importers.keras.call import Context
from zoo.importers.keras.config import CONTAINERS, MODELS, LayerJson
from zoo.importers.keras.losses import stored_loss
from zoo.importers.keras.walk import REMEDY, Walk, find_converter
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.foreign import make_spec
from zoo.importers.tracing.naming import name_outputs
from zoo.importers.tracing.picture import Picture, infer_picture, with_axes
from zoo.importers.tracing.tensor import Operand, Tensor
from zoo.importers.tracing.trace import Tensors, Traced, trace_graph
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.foreign import AS_IT_IS, Lifting
from zoo.weights.mapping import left_out_rows

_LAMBDA_HINT = (
    "A Lambda holds code, which is never run. In its place write a stock layer, such as Rescaling(1 / 255), or the "
    "same arithmetic on the tensor itself, and copy the weights with set_weights."
)
_INPUT_SHAPE_KEYS = ("batch_shape", "batch_input_shape", "build_input_shape")
# The layers whose numbers may follow from the input's size, though their ops would take another.
_READ_SIZE = {
    "Resizing", "CenterCrop", "PReLU", "Resize", "GetItem", "Split", "TFOpLambda", "SlicingOpLambda",
    "TensorFlowOpLayer",
}  # fmt: skip
_MOST_LISTED = 100


@frozen(eq=False)
class Imported:
    spec: ModelSpec
    traced: Traced
    picture: Picture


def import_model(checkpoint: Checkpoint, model: LayerJson, how: Lifting = AS_IT_IS) -> Imported:
    """Raises ZooError naming every layer that is not supported. Nothing in the config is ever run."""
    origin = checkpoint.origin
    with reading(origin, "a Keras model"):
        if model["class_name"] not in MODELS:
            raise ZooError(f"{origin} is a subclassed model, joined by code. Name a model with --model.")
        cut = [layer_paths(model)[name] for name in how.outputs]
        if not cut:
            _check_supported(model, origin)
        picture = _find_picture(model, origin)
        legacy = config.is_legacy(model)
        walks: list[Walk] = []

        def trace(image: Operand) -> Tensors:
            walks.append(Walk(origin, checkpoint.tensors, Context(picture.axes != "NCHW", legacy, {INPUT}), cut))
            return _trace(walks[-1], model, image, cut)

        reads_size = any(layer["class_name"] in _READ_SIZE for layer in config.walk(model))
        traced = trace_graph(trace, picture, picture.size(how.input_size), rules=(), reads_size=reads_size)
        keys = how.outputs or config.output_keys(model)
        graph = evolve(traced.graph, output_names=() if len(cut) == 1 else name_outputs(keys))
        name = str(config.options(model).get("name", "model"))
        spec = make_spec(graph, name, loss=None if cut else stored_loss(model))
    rows = traced.rows + walks[0].context.rows + left_out_rows(checkpoint.left_out)
    return Imported(spec, evolve(traced, rows=rows), picture)


def layer_paths(model: LayerJson) -> dict[str, tuple[str, ...]]:
    """By the names at which the model can be cut: `layer`, or `nested/layer`."""
    return {"/".join(path): path for path in _paths(model)}


def _paths(model: LayerJson) -> Iterator[tuple[str, ...]]:
    for layer in config.layers(model) if model["class_name"] in CONTAINERS else ():
        if layer["class_name"] != "InputLayer":
            yield (config.name(layer),)
            yield from ((config.name(layer), *path) for path in _paths(layer))


def _trace(walk: Walk, model: LayerJson, image: Operand, cut: list[tuple[str, ...]]) -> Tensors:
    ends = walk.run(model, image)
    if cut:
        outputs = {shown.layer("/".join(path)): x for path, x in zip(cut, ends, strict=True)}
    else:
        outputs = {shown.output(place): ends[place] for place in config.output_places(model, len(ends))}
    # Keras names its operations anew in loading, so only its layers can be asked for.
    names = [config.name(layer) for layer in config.layers(model) if not config.is_operation(layer)]
    called_once = {shown.layer(name): calls[0] for name in names if len(calls := walk.results.get((name,), [])) == 1}
    inner = {name: x for name, x in called_once.items() if isinstance(x, Tensor)}
    return Tensors(outputs, _logits(inner | outputs) | inner)


def _logits(tensors: Mapping[str, Operand]) -> dict[str, Tensor]:
    logits = {}
    for name, x in tensors.items():
        maker = current().maker(x.value) if isinstance(x, Tensor) else None
        if isinstance(x, Tensor) and maker and maker.op in (ops.Activation("softmax"), ops.Activation("sigmoid")):
            logits[shown.logits(name)] = evolve(x, value=evolve(x.value, name=maker.inputs[0]))
    return logits


def _check_supported(model: LayerJson, origin: str) -> None:
    unknown: dict[str, list[str]] = {}
    for layer in config.walk(model):
        is_structure = layer["class_name"] in (*CONTAINERS, "InputLayer") and config.is_stock(layer)
        if not is_structure and find_converter(layer) is None:
            unknown.setdefault(operations.tensorflow_name(layer) or layer["class_name"], []).append(config.name(layer))
    if unknown:
        listed = [
            f"{names[0]:.100} ({kind:.60}" + (f", {len(names)} times)" if len(names) > 1 else ")")
            for kind, names in list(unknown.items())[:_MOST_LISTED]
        ]
        remedy = _LAMBDA_HINT if "Lambda" in unknown else REMEDY
        raise ZooError(f"{origin} has layers that cannot be converted: {', '.join(listed)}. {remedy}")


def _find_picture(model: LayerJson, origin: str) -> Picture:
    """The first layer that has a data format decides, unless the model moves its axes itself."""
    layers = list(config.walk(model))
    shapes = (config.options(layer).get(key) for layer in layers for key in _INPUT_SHAPE_KEYS)
    stated: list[int | None] = next(filter(None, shapes), [])
    shape = [None, *stated[1:]]  # the trace is that of one example, whatever the batch
    if len(shape) == 3:
        return with_axes("NHW", shape)
    formats = (config.options(layer).get("data_format") for layer in layers if "2D" in layer["class_name"])
    channels_last = next(filter(None, formats), "channels_last") == "channels_last"
    if len(shape) == 4 and any(layer["class_name"] in ("Permute", "Transpose") for layer in layers):
        channels_last = infer_picture(shape, origin).axes == "NHWC"
    if len(shape) != 4 or not shape[-1 if channels_last else 1]:
        raise ZooError(f"{origin} takes an input of shape {tuple(stated)}. Only models of one image convert.")
    return with_axes("NHWC" if channels_last else "NCHW", shape)
