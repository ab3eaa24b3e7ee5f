"""Tracing the layers of a Functional or Sequential model, in the order of their calls."""

from collections.abc import Collection, Iterator
from typing import Any

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError, abridge, reason
from zoo.importers.keras import config, operations
from zoo.importers.keras.call import Call, Context, Converter
from zoo.importers.keras.config import CONTAINERS, MODELS, LayerJson, Reference
from zoo.importers.keras.layers import APPLICATION_LAYERS, LAYERS
from zoo.importers.tracing.constants import Unsupported, stored
from zoo.importers.tracing.tensor import Operand

REMEDY = "Rebuild the model without it, or move its weights alone into a registered model with --model."
_DIFFER_IN_TRAINING = (*MODELS, "BatchNormalization", "StochasticDepth", "MultiHeadAttention", "Attention")


def find_converter(layer: LayerJson) -> Converter | None:
    kind = layer["class_name"]
    if not config.is_stock(layer):
        return None
    if name := operations.tensorflow_name(layer):
        return operations.find_tensorflow_converter(name)
    if config.is_operation(layer):
        return operations.OPERATIONS.get(kind)
    return (APPLICATION_LAYERS if ".applications." in str(layer.get("module")) else LAYERS).get(kind)


class _Reached(Exception):
    """All the layers at which the model is cut have been traced."""


class _Schedule:
    """The calls of a Functional model's layers: those still to be made, and the outputs of those that were."""

    def __init__(self, model: LayerJson, inputs: dict[str, Operand], legacy: bool) -> None:
        layers = [layer for layer in config.layers(model) if layer["class_name"] != "InputLayer"]
        self.pending = {config.name(layer): list(map(config.arguments, layer["inbound_nodes"])) for layer in layers}
        self.layers = layers
        self._outputs = {name: [[tensor]] for name, tensor in inputs.items()}  # by layer, call and output
        # Whether a nested model's own graph counts as its call 0 differs between versions of Keras. Keras 3 counts
        # that of a Functional model among the outputs alone.
        nested = {config.name(layer): layer for layer in layers if layer["class_name"] in MODELS}
        counted = {name for name, layer in nested.items() if layer["class_name"] == "Functional" and not legacy}
        ends = config.references(config.in_keras_order(model["config"]["output_layers"]))
        self.ends = [end._replace(call=max(end.call - 1, 0)) if end.layer in counted else end for end in ends]
        read = [*self.ends, *(leaf for calls in self.pending.values() for call in calls for leaf in _references(call))]
        self._called_once = {name for name in nested if len(self.pending[name]) == 1}
        self._first_call = {name: min((x.call for x in read if x.layer == name), default=0) for name in nested}

    def count_pending(self) -> int:
        return sum(map(len, self.pending.values()))

    def record(self, layer: str, outputs: list[Operand]) -> None:
        self._outputs.setdefault(layer, []).append(outputs)

    def is_made(self, reference: Reference) -> bool:
        return 0 <= self._call_of(reference) < len(self._outputs.get(reference.layer, ()))

    def resolve(self, value: Any) -> Any:
        """With a tensor in place of each Reference."""
        if isinstance(value, Reference):
            return self._outputs[value.layer][self._call_of(value)][value.output]
        if isinstance(value, dict):
            return {key: self.resolve(item) for key, item in value.items()}
        return list(map(self.resolve, value)) if isinstance(value, list) else value

    def _call_of(self, reference: Reference) -> int:
        return 0 if reference.layer in self._called_once else reference.call - self._first_call.get(reference.layer, 0)


def _references(call: tuple[list[Any], dict[str, Any]]) -> Iterator[Reference]:
    return (leaf for leaf in config.leaves(list(call)) if isinstance(leaf, Reference))


class Walk:
    """One trace. A `path` is the names of the nested models around a layer, and then the layer's."""

    def __init__(self, origin: str, tensors: Weights, context: Context, cut: Collection[tuple[str, ...]]) -> None:
        self.context = context
        self.results: dict[tuple[str, ...], list[Operand]] = {}  # by path: the first output of each call
        self._origin = origin
        self._cut = cut
        self._unused = dict.fromkeys(tensors)
        self._variables: dict[str, dict[str, Array]] = {}  # by each scope that they lie in, and their names below it
        for name, array in tensors.items():
            variable = stored(array, name, learnt=True)
            for place in (place for place, mark in enumerate(name) if mark == "/"):
                self._variables.setdefault(name[:place], {})[name[place + 1 :]] = variable

    def run(self, model: LayerJson, image: Operand) -> list[Operand]:
        """The model's outputs in Keras's order, or those of the layers at which it is cut."""
        try:
            outputs = self._add_model(model, [image], path=[])
        except _Reached:
            return [self.results[path][0] for path in self._cut]
        if self._unused:
            raise ValueError(f"no layer takes {abridge(self._unused)}")
        return outputs

    def _add_model(self, model: LayerJson, inputs: list[Operand], path: list[str]) -> list[Operand]:
        if model["class_name"] not in ("Sequential", "Pipeline"):
            return self._add_functional(model, inputs, path)
        for layer in config.layers(model):
            if layer["class_name"] != "InputLayer":
                inputs = self._add_layer(layer, [inputs[0] if len(inputs) == 1 else inputs], {}, path)
        return inputs

    def _add_functional(self, model: LayerJson, inputs: list[Operand], path: list[str]) -> list[Operand]:
        input_layers = config.in_keras_order(model["config"]["input_layers"])
        input_names = [reference.layer for reference in config.references(input_layers)]
        if len(input_names) != len(inputs):
            raise ZooError(f"{self._origin} takes {len(input_names)} inputs. Only models of one image convert.")
        schedule = _Schedule(model, dict(zip(input_names, inputs, strict=True)), self.context.legacy)
        # A layer that is called twice may wait for one that is listed after it.
        while waiting := schedule.count_pending():
            for layer in schedule.layers:
                self._add_ready_calls(layer, schedule, path)
            if schedule.count_pending() == waiting:
                stuck = [name for name, calls in schedule.pending.items() if calls]
                raise ValueError(f"the input of {abridge(stuck)} comes from nowhere")
        if not schedule.ends or not all(map(schedule.is_made, schedule.ends)):
            raise ValueError("its output comes from nowhere")
        return list(map(schedule.resolve, schedule.ends))

    def _add_ready_calls(self, layer: LayerJson, schedule: _Schedule, path: list[str]) -> None:
        name = config.name(layer)
        calls = schedule.pending[name]
        while calls and all(map(schedule.is_made, _references(calls[0]))):
            arguments, keywords = map(schedule.resolve, calls.pop(0))
            schedule.record(name, self._add_layer(layer, arguments, keywords, path))

    def _add_layer(
        self, layer: LayerJson, arguments: list[Any], keywords: dict[str, Any], outer_path: list[str]
    ) -> list[Operand]:
        path = [*outer_path, config.name(layer)]
        kind = layer["class_name"]
        subject = f"{self._origin}: layer {'/'.join(path):.200}"
        if keywords.get("training") and (kind in _DIFFER_IN_TRAINING or "Dropout" in kind):
            raise ZooError(f"{subject} is called with training=True. {REMEDY}")
        if kind in CONTAINERS:
            outputs = self._add_model(layer, config.leaves(arguments or keywords["inputs"]), path)
        else:
            variables = self._claim_variables(path, has_sublayers=kind == "MultiHeadAttention")
            call = Call(self.context, path, arguments, config.options(layer) | keywords, variables)
            outputs = _convert(layer, call, f"{subject} ({kind:.60})")
        self.results.setdefault(tuple(path), []).append(outputs[0])
        if self._cut and all(end in self.results for end in self._cut):
            raise _Reached
        return outputs

    def _claim_variables(self, path: list[str], has_sublayers: bool) -> dict[str, Array]:
        scope = self._find_scope(path)
        variables = self._variables.get(scope, {})
        if not has_sublayers:  # in Keras 2, a layer conv1/bn may stand beside a layer conv1
            variables = {name: array for name, array in variables.items() if "/" not in name}
        for name in variables:
            self._unused.pop(f"{scope}/{name}", None)
        return dict(variables)

    def _find_scope(self, path: list[str]) -> str:
        exact = "/".join(path)
        if exact in self._variables or len(path) == 1:
            return exact
        # An .h5 file names a nested layer's weights by scopes that vary.
        start, end = f"{path[0]}/", f"/{path[-1]}"
        similar = [scope for scope in self._variables if scope.startswith(start) and scope.endswith(end)]
        return similar[0] if len(similar) == 1 else exact


def _convert(layer: LayerJson, call: Call, subject: str) -> list[Operand]:
    try:
        if (convert := find_converter(layer)) is None:
            raise Unsupported("is not supported")
        call.begin()
        result = convert(call)
        call.check_all_read()
    except Unsupported as error:
        raise ZooError(f"{subject} {error}. {REMEDY}") from None
    except ZooError as error:
        raise ZooError(f"{subject} cannot be converted: {error} {REMEDY}") from None
    except (ValueError, TypeError, IndexError) as error:
        raise ZooError(f"{subject} does not fit its inputs or its weights: {reason(error)}. {REMEDY}") from error
    return result if isinstance(result, list) else [result]
