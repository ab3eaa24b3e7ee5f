"""The JSON in which Keras 2 and Keras 3 describe a model, read as plain data."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from zoo.graph.spec import BuiltSpec
from zoo.importers.keras import carrier

LayerJson = dict[str, Any]  # a layer or a model: its class_name, its config and, in a Functional model, its calls

MODELS = ("Functional", "Model", "Sequential")
CONTAINERS = (*MODELS, "Pipeline")
_PACKAGES = ("keras", "tf_keras", "tensorflow")
_OBJECT_SUFFIXES = ("_initializer", "_regularizer", "_constraint", "dtype")
# Keras 2 wrote `groups` for these, and Keras 3 refuses it.
_WITHOUT_GROUPS = (
    "DepthwiseConv1D", "DepthwiseConv2D", "SeparableConv1D", "SeparableConv2D", "Conv1DTranspose", "Conv2DTranspose",
)  # fmt: skip


class Reference(NamedTuple):
    """A tensor of a Functional model."""

    layer: str
    call: int  # which call of that layer
    output: int  # which output of that call


def layers(model: LayerJson) -> list[LayerJson]:
    config = model["config"]
    return list(config if isinstance(config, list) else config.get("layers", ()))


def name(layer: LayerJson) -> str:
    return str(layer.get("name") or layer["config"]["name"])


def is_stock(layer: LayerJson) -> bool:
    """A user's class may have the name of one of Keras's."""
    module = layer.get("module") or "keras"
    return module.partition(".")[0] in _PACKAGES and layer.get("registered_name") in (None, layer["class_name"])


def is_operation(layer: LayerJson) -> bool:
    """Such as `x + y`, which Keras 3 lists among the layers. In an .h5 file it has no module, and no `trainable`."""
    if "module" not in layer and layer["class_name"] not in CONTAINERS:
        is_of_keras_3 = any(isinstance(call, dict) and "args" in call for call in layer.get("inbound_nodes", ()))
        return is_of_keras_3 and "trainable" not in layer["config"]
    return str(layer.get("module")).startswith("keras.src.ops")


def plain(value: Any) -> Any:
    """A value less the wrapping that Keras gives to tuples and arrays."""
    if isinstance(value, dict) and value.get("class_name") in ("__tuple__", "__numpy__", "__tensor__"):
        return plain(value["items"] if "items" in value else value["config"]["value"])
    return [plain(item) for item in value] if isinstance(value, list) else value


def references(value: Any) -> Iterator[Reference]:
    """The tensors in a call's arguments, or in a model's inputs or outputs."""
    value = plain(value)
    if isinstance(value, dict) and value.get("class_name") == "__keras_tensor__":
        value = value["config"]["keras_history"]
    if _is_tensor(value):
        yield Reference(*value[:3])
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


def in_keras_order(value: Any) -> Any:
    """The value with each dict sorted by its keys, which is the order in which Keras counts the tensors in it."""
    if isinstance(value, dict):
        return {key: in_keras_order(value[key]) for key in sorted(value)}
    return [in_keras_order(item) for item in value] if isinstance(value, list) else value


def output_keys(model: LayerJson) -> list[str]:
    """The keys of a model that returns a dict of tensors, in its author's order; empty for any other model."""
    outputs = plain(model["config"].get("output_layers")) if isinstance(model["config"], dict) else None
    if isinstance(outputs, dict) and all(len(list(references(value))) == 1 for value in outputs.values()):
        return list(outputs)
    return []


def output_places(model: LayerJson, count: int) -> list[int]:
    """For each of `count` outputs in the order of the model's author, its place in Keras's order."""
    if model["class_name"] == "Sequential":
        return list(range(count))
    outputs = model["config"]["output_layers"]
    counted = list(references(in_keras_order(outputs)))
    return [counted.index(reference) for reference in references(outputs)]


def arguments(call: Any) -> tuple[list[Any], dict[str, Any]]:
    """A call's positional and keyword arguments, with a Reference for each tensor of the model."""
    if isinstance(call, dict) and "args" in call:
        return _decode(call["args"]), _decode(call["kwargs"])
    # Keras 2 gives only the first argument, and lists the keyword arguments after each tensor in that.
    tensors = [call] if _is_tensor(call) else list(call.values() if isinstance(call, dict) else call)
    keywords: Any = next((tensor[3] for tensor in tensors if _is_tensor(tensor) and len(tensor) > 3), {})
    first = _decode(call)
    return [first[0] if isinstance(first, list) and len(first) == 1 else first], _decode(keywords)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, list) and len(value) >= 3 and isinstance(value[0], str) and isinstance(value[1], int)


def _decode(value: Any) -> Any:
    value = plain(value)
    if _is_tensor(value):
        return plain(value[2]) if value[0] == "_CONSTANT_VALUE" else Reference(*value[:3])
    if isinstance(value, list):
        return list(map(_decode, value))
    if not isinstance(value, dict):
        return value
    if value.get("class_name") == "__keras_tensor__":
        return Reference(*value["config"]["keras_history"])
    if value.get("class_name") == "__ellipsis__":
        return ...
    bounds = value["config"] if value.get("class_name") == "__slice__" else value
    if bounds.keys() == {"start", "stop", "step"}:
        return slice(bounds["start"], bounds["stop"], bounds["step"])
    return {key: _decode(value[key]) for key in sorted(value)}


def leaves(value: Any) -> list[Any]:
    """All that lies in nested lists and dicts."""
    if isinstance(value, list | dict):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)]
    return [value]


def walk(model: LayerJson) -> Iterator[LayerJson]:
    """The model and its layers, with those of nested models."""
    yield model
    if model["class_name"] in CONTAINERS:
        for layer in layers(model):
            yield from walk(layer)


def is_legacy(model: LayerJson) -> bool:
    """Whether Keras 2 wrote it."""
    return not any("batch_shape" in options(layer) for layer in walk(model))


def options(layer: LayerJson) -> dict[str, Any]:
    return {key: plain(value) for key, value in layer["config"].items()} if isinstance(layer["config"], dict) else {}


def activation(value: Any) -> Any:
    """A layer's activation as a name, if it is one of TensorFlow's functions; otherwise as it is."""
    if isinstance(value, dict) and value.get("class_name") == "function" and isinstance(value["config"], str):
        return value["config"] if str(value.get("module")).partition(".")[0] in _PACKAGES else value
    return value


def carried(model: LayerJson) -> BuiltSpec | None:
    """What a model of ours carries, unless it was changed after we built it."""
    by_name = {name(layer): layer for layer in layers(model) if not is_operation(layer)}
    if carrier.NAME not in by_name or "output_layers" not in model["config"]:
        return None
    outputs = [reference.layer for reference in references(model["config"]["output_layers"])]
    blank_layer = layers(by_name[carrier.NAME])[-1]
    return carrier.decode(name(blank_layer), by_name, outputs)


def inert(model: LayerJson) -> LayerJson:
    """A model that the importer has accepted, less every nested object, such as initializers and the compile settings.

    Keras can load the result without looking up any class but those of the layers. It computes in float32.
    """
    copy: LayerJson = {key: model[key] for key in ("module", "class_name", "registered_name", "name") if key in model}
    copy |= {key: _only_tensors(model[key]) for key in ("inbound_nodes", "build_config") if key in model}
    if isinstance(model["config"], list):
        return copy | {"config": {"name": "sequential", "layers": [inert(layer) for layer in model["config"]]}}
    return copy | {"config": _inert_options(model)}


def _inert_options(model: LayerJson) -> dict[str, Any]:
    config = {key: plain(value) for key, value in model["config"].items() if key != "layers"}
    config = {key: value for key, value in config.items() if _is_data(value) and not key.endswith(_OBJECT_SUFFIXES)}
    if fused := activation(model["config"].get("activation")):
        config["activation"] = fused if isinstance(fused, str) else inert(fused)
    for key in {"input_layers", "output_layers"} & model["config"].keys():
        config[key] = [list(reference) for reference in references(in_keras_order(model["config"][key]))]
    if model["class_name"] in _WITHOUT_GROUPS:
        config.pop("groups", None)
    if is_operation(model) and isinstance(model["config"].get("dtype"), str):
        config["dtype"] = model["config"]["dtype"]
    if "layers" in model["config"]:
        config["layers"] = [inert(layer) for layer in layers(model)]
    if not is_operation(model) and model["class_name"] not in CONTAINERS:
        config["dtype"] = "float32"
    return config


def _is_data(value: Any) -> bool:
    return all(map(_is_data, value)) if isinstance(value, list) else not isinstance(value, dict)


def _only_tensors(value: Any) -> Any:
    if isinstance(value, dict) and value.get("class_name") in ("__numpy__", "__tensor__"):
        return {"class_name": "__numpy__", "config": {"value": _only_tensors(plain(value)), "dtype": "float32"}}
    value = value if isinstance(value, list) else plain(value)
    if isinstance(value, list):
        return [_only_tensors(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("class_name") == "__keras_tensor__":
        tensor = {
            "shape": _only_tensors(value["config"]["shape"]),
            "dtype": "float32",
            "keras_history": list(next(references(value))),
        }
        return {"class_name": "__keras_tensor__", "config": tensor}
    if value.get("class_name") in ("__slice__", "__ellipsis__"):
        return {"class_name": value["class_name"], "config": _only_tensors(value["config"])}
    if "class_name" in value:
        return None
    return {key: _only_tensors(item) for key, item in value.items()}
