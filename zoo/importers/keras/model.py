"""A Functional or Sequential Keras model of stock layers, as a ModelSpec with weights."""

from collections.abc import Iterator
from typing import Any

from attrs import evolve

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError, abridge
from zoo.files.untrusted import reading
from zoo.graph.adapt import with_record
from zoo.graph.builder import Builder
from zoo.graph.evidence import infer_task
from zoo.graph.graph import INPUT, Graph
from zoo.graph.spec import UNSCALED, ModelSpec
from zoo.graph.task_records import FeatureMaps
from zoo.importers.keras import config
from zoo.importers.keras.config import MODELS, LayerJson, Reference
from zoo.importers.keras.layers import (
    LAYERS,
    OPERATIONS,
    Call,
    Draft,
    Tensor,
    Unsupported,
    claim_name,
    safe_name,
    with_constant,
)
from zoo.importers.keras.losses import stored_loss
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.mapping import Row, left_out_rows

DEFAULT_SIZE = 224  # for a model whose height and width are free
_REMEDY = "Rebuild the model without it, or move its weights alone into a registered model with --model."
_HINTS = {
    "Resizing": "In place of a Resizing, give the model an input of that size: pictures are resized to it.",
    "TFOpLambda": "A TFOpLambda from `preprocess_input` can be replaced by `zoo convert` --scale, --mean and --std.",
}
_CONTAINERS = (*MODELS, "Pipeline")
_SPATIAL = [kind for kind in LAYERS if kind.endswith("2D")]
_DIFFER_IN_TRAINING = (*MODELS, "BatchNormalization", "Dropout", "SpatialDropout2D")
_INPUT_SHAPE_KEYS = ("batch_shape", "batch_input_shape", "build_input_shape")


def import_model(checkpoint: Checkpoint, model: LayerJson) -> tuple[ModelSpec, Weights, list[Row]]:
    """Raises ZooError naming every layer that is not supported. Nothing in the config is ever run."""
    with reading(checkpoint.origin, "a Keras model"):
        _check_supported(model, checkpoint.origin)
        importer = _Importer(checkpoint, model)
        graph = importer.build_graph(model)
        name = str(model["config"].get("name", "model")) if isinstance(model["config"], dict) else "model"
        task = infer_task(graph, stored_loss(model))
    if not task.HAS_HEAD:
        graph = evolve(graph, heads=())
    spec = with_record(ModelSpec(graph, FeatureMaps(), UNSCALED, name=name), task)
    weights = {key: importer.draft.weights[key] for key in graph.params}
    return spec, weights, importer.draft.rows + left_out_rows(checkpoint.left_out)


def is_channels_last(model: LayerJson) -> bool:
    """The first layer that has a data format decides."""
    formats = [_options(layer).get("data_format") for layer in _walk(model) if layer["class_name"] in _SPATIAL]
    return next(filter(None, formats), "channels_last") == "channels_last"


def has_free_size(model: LayerJson) -> bool:
    return None in _find_input_shape(model)[1:]


def _name_outputs(model: LayerJson) -> tuple[str, ...]:
    """The keys of a dict of outputs, made safe and unique."""
    taken = {INPUT}
    return tuple(claim_name(safe_name(key), taken) for key in config.output_keys(model))


def _options(layer: LayerJson) -> dict[str, Any]:
    if not isinstance(layer["config"], dict):
        return {}
    return {key: config.plain(value) for key, value in layer["config"].items()}


def _walk(model: LayerJson) -> Iterator[LayerJson]:
    yield model
    if model["class_name"] in _CONTAINERS:
        for layer in config.layers(model):
            yield from _walk(layer)


def _check_supported(model: LayerJson, origin: str) -> None:
    if model["class_name"] not in MODELS:
        raise ZooError(f"{origin} is a subclassed model, joined by code. Name a model with --model.")
    if unsupported := [layer for layer in _walk(model) if not _is_supported(layer)]:
        listed = abridge(f"{config.name(layer)} ({layer['class_name']})" for layer in unsupported)
        kinds = {layer["class_name"] for layer in unsupported}
        hints = [hint for kind, hint in _HINTS.items() if kind in kinds]
        raise ZooError(" ".join([f"{origin} has layers that cannot be converted: {listed}.", _REMEDY, *hints]))


def _is_supported(layer: LayerJson) -> bool:
    known = OPERATIONS if config.is_operation(layer) else (*LAYERS, *_CONTAINERS, "InputLayer")
    return layer["class_name"] in known and config.is_stock(layer)


def _find_input_shape(model: LayerJson) -> list[int]:
    """With the batch axis; empty if no layer gives it."""
    for options in map(_options, _walk(model)):
        for key in _INPUT_SHAPE_KEYS:
            if options.get(key):
                return list(options[key])
    return []


def _start_draft(model: LayerJson, origin: str) -> Draft:
    channels_last = is_channels_last(model)
    shape = _find_input_shape(model)
    channel_axis = -1 if channels_last else 1
    if len(shape) == 3:
        raise ZooError(
            f"{origin} takes an input of shape {tuple(shape)}, which has no axis for channels. If that is a grey "
            f"picture, rebuild the model with keras.Input({(*shape[1:], 1)}) and copy the weights with set_weights."
        )
    if len(shape) != 4 or not shape[channel_axis]:
        raise ZooError(f"{origin} takes an input of shape {tuple(shape)}. Only models of one image convert.")
    if channels_last:
        _, height, width, channels = shape
    else:
        _, channels, height, width = shape
    return Draft(Builder((height or DEFAULT_SIZE, width or DEFAULT_SIZE), channels), channels_last)


class _Schedule:
    """The calls of a Functional model's layers: those still to be made, and the outputs of those that were."""

    def __init__(self, layers: list[LayerJson], inputs: dict[str, Tensor]) -> None:
        self.pending = {config.name(layer): list(layer["inbound_nodes"]) for layer in layers}
        self._outputs = {name: [[tensor]] for name, tensor in inputs.items()}  # by layer, call and output
        self._nested_models = {config.name(layer) for layer in layers if layer["class_name"] in MODELS}

    def count_pending(self) -> int:
        return sum(map(len, self.pending.values()))

    def record(self, layer: str, outputs: list[Tensor]) -> None:
        self._outputs.setdefault(layer, []).append(outputs)

    def find_tensors(self, arguments: Any) -> list[Tensor] | None:
        """Those that `arguments` refer to; None if one of them is not made yet."""
        tensors = [self._find(reference) for reference in config.references(arguments)]
        return list(filter(None, tensors)) if all(tensors) else None

    def _find(self, reference: Reference) -> Tensor | None:
        layer, call, output = reference
        calls_made = self._outputs.get(layer, [])
        # Whether a nested model's own graph counts as its call 0 differs between versions of Keras.
        if layer in self._nested_models and len(calls_made) + len(self.pending[layer]) == 1:
            call = 0
        return calls_made[call][output] if call < len(calls_made) else None


class _Importer:
    """A `path` is the names of the nested models around a layer, and then the layer's."""

    def __init__(self, checkpoint: Checkpoint, model: LayerJson) -> None:
        self.draft = _start_draft(model, checkpoint.origin)
        self._origin = checkpoint.origin
        self._legacy = not any("batch_shape" in _options(layer) for layer in _walk(model))
        self._variables: dict[str, list[tuple[str, Array]]] = {}  # by scope; a call removes those that it takes
        for name, array in checkpoint.tensors.items():
            scope = name.rpartition("/")[0]
            self._variables.setdefault(scope, []).append((name, array))
        self._used_scopes: set[str] = set()

    def build_graph(self, model: LayerJson) -> Graph:
        outputs = self._add_model(model, [Tensor(self.draft.builder.input)], path=[])
        if any(output.order is not None for output in outputs):
            raise ZooError(
                f"{self._origin} returns a flattened map, whose order we would change. End it before the Flatten."
            )
        if unused := [name for variables in self._variables.values() for name, _ in variables]:
            raise ValueError(f"no layer takes {abridge(unused)}")
        values = [outputs[place].value for place in config.output_places(model, len(outputs))]
        return evolve(self.draft.builder.finish(*values), output_names=_name_outputs(model))

    def _add_model(self, model: LayerJson, inputs: list[Tensor], path: list[str]) -> list[Tensor]:
        layers = [layer for layer in config.layers(model) if layer["class_name"] != "InputLayer"]
        if model["class_name"] not in ("Sequential", "Pipeline"):
            return self._add_functional(model, layers, inputs, path)
        tensors = inputs
        for layer in layers:
            tensors = self._add_layer(layer, tensors, [], path)
        return tensors

    def _add_functional(
        self, model: LayerJson, layers: list[LayerJson], inputs: list[Tensor], path: list[str]
    ) -> list[Tensor]:
        input_layers = config.in_keras_order(model["config"]["input_layers"])
        input_names = [reference.layer for reference in config.references(input_layers)]
        if len(input_names) != len(inputs):
            raise ZooError(f"{self._origin} takes {len(input_names)} inputs. Only models of one image convert.")
        schedule = _Schedule(layers, dict(zip(input_names, inputs, strict=True)))
        # A layer that is called twice may wait for one that is listed after it.
        while waiting := schedule.count_pending():
            for layer in layers:
                self._add_ready_calls(layer, schedule, path)
            if schedule.count_pending() == waiting:
                stuck = [name for name, calls in schedule.pending.items() if calls]
                raise ValueError(f"the input of {abridge(stuck)} comes from nowhere")
        outputs = schedule.find_tensors(config.in_keras_order(model["config"]["output_layers"]))
        if not outputs:
            raise ValueError("its output comes from nowhere")
        return outputs

    def _add_ready_calls(self, layer: LayerJson, schedule: _Schedule, path: list[str]) -> None:
        name = config.name(layer)
        calls = schedule.pending[name]
        if layer["class_name"] in MODELS:  # which may take its inputs as a dict
            calls[:] = config.in_keras_order(calls)
        while calls and (inputs := schedule.find_tensors(calls[0])) is not None:
            arguments = calls.pop(0)
            schedule.record(name, self._add_layer(layer, inputs, arguments, path))

    def _add_layer(self, layer: LayerJson, inputs: list[Tensor], arguments: Any, outer_path: list[str]) -> list[Tensor]:
        path = [*outer_path, config.name(layer)]
        kind = layer["class_name"]
        subject = f"{self._origin}: layer {'/'.join(path):.200}"
        if kind in _DIFFER_IN_TRAINING and config.forces_training(arguments):
            raise ZooError(f"{subject} is called with training=True. {_REMEDY}")
        if kind in _CONTAINERS:
            return self._add_model(layer, inputs, path)
        try:
            return [self._add_ops(layer, inputs, arguments, path)]
        except Unsupported as error:
            raise ZooError(f"{subject} ({kind}) {error}. {_REMEDY}") from None
        except ZooError as error:
            raise ZooError(f"{subject} ({kind}) cannot be converted: {error} {_REMEDY}") from None

    def _add_ops(self, layer: LayerJson, inputs: list[Tensor], arguments: Any, path: list[str]) -> Tensor:
        kind = layer["class_name"]
        options = _options(layer)
        channels_last = options.get("data_format") != "channels_first"
        if kind in _SPATIAL and channels_last != self.draft.channels_last:
            raise Unsupported("has another data_format than the layers before it")
        constants = config.constants(arguments)
        call = Call(self.draft, path, options, inputs, constants, self._claim_variables(path), self._legacy)
        if any(constant is not None for constant in constants):
            return with_constant(call, kind)
        converters = OPERATIONS if config.is_operation(layer) else LAYERS
        return converters[kind](call)

    def _claim_variables(self, path: list[str]) -> list[tuple[str, Array]]:
        scope = self._find_scope(path)
        if scope not in self._variables:
            return []
        if scope in self._used_scopes:
            raise Unsupported("shares its weights between two calls")
        self._used_scopes.add(scope)
        return self._variables[scope]

    def _find_scope(self, path: list[str]) -> str:
        exact = "/".join(path)
        if exact in self._variables or len(path) == 1:
            return exact
        # An .h5 file names a nested layer's weights by scopes that vary.
        start, end = f"{path[0]}/", f"/{path[-1]}"
        similar = [scope for scope in self._variables if scope.startswith(start) and scope.endswith(end)]
        return similar[0] if len(similar) == 1 else exact
