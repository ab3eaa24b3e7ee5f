"""A Functional or Sequential Keras model of stock layers, as a ModelSpec with weights."""

from collections.abc import Iterator
from typing import Any

from attrs import evolve

from zoo.base.arrays import Array
from zoo.base.errors import ZooError, abridge
from zoo.files.untrusted import reading
from zoo.graph.builder import Builder
from zoo.graph.spec import UNSCALED, ModelSpec
from zoo.graph.task_records import Classification, Embedding, FeatureMaps
from zoo.importers.keras import config as keras_config
from zoo.importers.keras.config import MODELS, Entry, Reference
from zoo.importers.keras.layers import LAYERS, OPERATIONS, Call, Target, Tensor, Unsupported, with_constant
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.foreign import Lifted
from zoo.weights.mapping import left_out_rows

DEFAULT_SIZE = 224  # for a model whose height and width are free
_REMEDY = "Rebuild the model without it, or move its weights alone into a registered model with --model."
_CONTAINERS = (*MODELS, "Pipeline")


def import_model(checkpoint: Checkpoint, model: Entry) -> Lifted:
    """Raises ZooError naming every layer that is not supported. Nothing in the config is ever run."""
    with reading(checkpoint.origin, "a Keras model"):
        if model["class_name"] not in MODELS:
            raise ZooError(f"{checkpoint.origin} is a subclassed model, joined by code. Name a model with --model.")
        entries = list(_walk(model))
        if strangers := [each for each in entries if not _is_supported(each)]:
            listed = abridge(f"{keras_config.name(each)} ({each['class_name']})" for each in strangers)
            raise ZooError(f"{checkpoint.origin} has layers that cannot be converted: {listed}. {_REMEDY}")
        importer = _Importer(checkpoint, model, entries)
        outputs = importer.model(model, [Tensor(importer.target.builder.input)], [])
        if any(output.order is not None for output in outputs):
            raise ZooError(
                f"{checkpoint.origin} returns a flattened map, whose order we would change. End it before the Flatten."
            )
        if unused := [name for variables in importer.variables.values() for name, _ in variables]:
            raise ValueError(f"no layer takes {abridge(unused)}")
        graph = importer.target.builder.finish(*(output.value for output in outputs))
        name = str(model["config"].get("name", "model")) if isinstance(model["config"], dict) else "model"
    scores = len(outputs) == 1 and graph.heads and graph.output_types[0].is_one_place
    task = Classification() if scores else Embedding() if len(outputs) == 1 else FeatureMaps()
    spec = ModelSpec(graph if scores else evolve(graph, heads=()), task, UNSCALED, name=name)
    rows = importer.target.rows + left_out_rows(checkpoint.left_out)
    return Lifted(spec, {key: importer.target.weights[key] for key in graph.params}, rows)


def is_channels_last(model: Entry) -> bool:
    formats = [_options(each).get("data_format") for each in _walk(model) if each["class_name"] in _SPATIAL]
    return next(filter(None, formats), "channels_last") == "channels_last"


_SPATIAL = [kind for kind in LAYERS if kind.endswith("2D")]


def _options(entry: Entry) -> Entry:
    config = entry["config"]
    return {key: keras_config.plain(value) for key, value in config.items()} if isinstance(config, dict) else {}


def _walk(model: Entry) -> Iterator[Entry]:
    yield model
    if model["class_name"] in _CONTAINERS:
        for entry in keras_config.layers(model):
            yield from _walk(entry)


def _is_supported(entry: Entry) -> bool:
    kind = entry["class_name"]
    known = kind in (OPERATIONS if keras_config.is_operation(entry) else (*LAYERS, *_CONTAINERS, "InputLayer"))
    return known and keras_config.is_stock(entry)


class _Importer:
    def __init__(self, checkpoint: Checkpoint, model: Entry, entries: list[Entry]) -> None:
        self.origin, channels_last = checkpoint.origin, is_channels_last(model)
        self.legacy = not any("batch_shape" in _options(entry) for entry in entries)
        self.variables: dict[str, list[tuple[str, Array]]] = {}
        for name, array in checkpoint.tensors.items():
            self.variables.setdefault(name.rpartition("/")[0], []).append((name, array))
        self.used: set[str] = set()
        keys = ("batch_shape", "batch_input_shape", "build_input_shape")
        shape: list[int] = next(filter(None, (_options(entry).get(key) for entry in entries for key in keys)), [])
        if len(shape) != 4 or not shape[3 if channels_last else 1]:
            raise ZooError(f"{self.origin} takes an input of shape {tuple(shape)}. Only models of one image convert.")
        channels, height, width = (shape[3], *shape[1:3]) if channels_last else shape[1:]
        self.target = Target(Builder((height or DEFAULT_SIZE, width or DEFAULT_SIZE), channels), channels_last)

    def model(self, model: Entry, inputs: list[Tensor], path: list[str]) -> list[Tensor]:
        entries = [entry for entry in keras_config.layers(model) if entry["class_name"] != "InputLayer"]
        if model["class_name"] in ("Sequential", "Pipeline"):
            for entry in entries:
                inputs = self._layer(entry, inputs, [], path)
            return inputs
        starts = list(keras_config.references(model["config"]["input_layers"]))
        if len(starts) != len(inputs):
            raise ZooError(f"{self.origin} takes {len(starts)} inputs. Only models of one image convert.")
        results = {start[0]: [[tensor]] for start, tensor in zip(starts, inputs, strict=True)}
        nested = {keras_config.name(entry) for entry in entries if entry["class_name"] in MODELS}
        calls = {keras_config.name(entry): list(entry["inbound_nodes"]) for entry in entries}

        def find(reference: Reference) -> Tensor | None:
            name, call, output = reference
            done = results.get(name, [])
            # Whether a nested model's own graph counts as its call 0 differs between versions of Keras.
            if name in nested and len(done) + len(calls[name]) == 1:
                call = 0
            return done[call][output] if call < len(done) else None

        # A layer that is called twice may wait for one that is listed after it.
        while any(calls.values()):
            waiting = sum(map(len, calls.values()))
            for entry in entries:
                pending = calls[keras_config.name(entry)]
                while pending and all(found := [find(each) for each in keras_config.references(pending[0])]):
                    outputs = self._layer(entry, list(filter(None, found)), pending.pop(0), path)
                    results.setdefault(keras_config.name(entry), []).append(outputs)
            if waiting == sum(map(len, calls.values())):
                raise ValueError(f"the input of {abridge(name for name in calls if calls[name])} comes from nowhere")
        outputs_found = [find(reference) for reference in keras_config.references(model["config"]["output_layers"])]
        if not outputs_found or not all(outputs_found):
            raise ValueError("its output comes from nowhere")
        return list(filter(None, outputs_found))

    def _layer(self, entry: Entry, inputs: list[Tensor], arguments: Any, path: list[str]) -> list[Tensor]:
        path, kind = [*path, keras_config.name(entry)], entry["class_name"]
        if kind in (*MODELS, "BatchNormalization", "Dropout", "SpatialDropout2D") and keras_config.forces_training(
            arguments
        ):
            raise ZooError(f"{self.origin}: layer {'/'.join(path)[:200]} is called with training=True. {_REMEDY}")
        if kind in _CONTAINERS:
            return self.model(entry, inputs, path)
        config = _options(entry)
        try:
            if kind in _SPATIAL and (config.get("data_format") == "channels_first") == self.target.channels_last:
                raise Unsupported("has another data_format than the layers before it")
            constants = keras_config.constants(arguments)
            call = Call(self.target, path, config, inputs, constants, self._variables(path), self.legacy)
            if any(each is not None for each in constants):
                return [with_constant(call, kind)]
            return [(OPERATIONS if keras_config.is_operation(entry) else LAYERS)[kind](call)]
        except ZooError as error:
            problem = f"{error}." if isinstance(error, Unsupported) else f"cannot be converted: {error}"
            raise ZooError(f"{self.origin}: layer {'/'.join(path)[:200]} ({kind}) {problem} {_REMEDY}") from None

    def _variables(self, path: list[str]) -> list[tuple[str, Array]]:
        key = "/".join(path)
        if key not in self.variables and len(path) > 1:
            # An .h5 file names a nested layer's weights by scopes that vary.
            near = [name for name in self.variables if name.startswith(f"{path[0]}/") and name.endswith(f"/{path[-1]}")]
            key = near[0] if len(near) == 1 else key
        if key in self.used:
            raise Unsupported("shares its weights between two calls")
        if key in self.variables:
            self.used.add(key)
        return self.variables.get(key, [])
