"""The JSON in which Keras 2 and Keras 3 describe a model, read as plain data."""

from collections.abc import Iterator
from typing import Any

from zoo.graph.spec import BuiltSpec
from zoo.importers.keras import carrier as keras_carrier

Entry = dict[str, Any]  # a layer or a model: its class_name, its config and, in a Functional model, its calls
Reference = tuple[str, int, int]  # a layer, which call of it, and which output of that call

MODELS = ("Functional", "Model", "Sequential")
_PACKAGES = ("keras", "tf_keras", "tensorflow")


def layers(model: Entry) -> list[Entry]:
    config = model["config"]
    return list(config if isinstance(config, list) else config.get("layers", ()))


def name(entry: Entry) -> str:
    return str(entry.get("name") or entry["config"]["name"])


def is_stock(entry: Entry) -> bool:
    """A user's class may have the name of one of Keras's."""
    module = entry.get("module") or "keras"
    return module.partition(".")[0] in _PACKAGES and entry.get("registered_name") in (None, entry["class_name"])


def is_operation(entry: Entry) -> bool:
    """Such as `x + y`, which Keras 3 lists among the layers."""
    return str(entry.get("module")).startswith("keras.src.ops")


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
    if isinstance(value, list) and len(value) >= 3 and isinstance(value[0], str) and isinstance(value[1], int):
        yield value[0], value[1], value[2]
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


def constants(call: Any) -> list[Any]:
    """A call's arguments, with None in place of each tensor of the model."""
    if not isinstance(call, dict):  # Keras 2 lists only tensors
        return [None] * len(call)
    arguments = [*call["args"], *(value for key, value in call["kwargs"].items() if key not in ("training", "mask"))]
    flat = [item for each in arguments for item in (plain(each) if _lists_tensors(each) else [each])]
    return [None if any(references(item)) else plain(item) for item in flat]


def _lists_tensors(value: Any) -> bool:
    return isinstance(plain(value), list) and any(references(value))


def forces_training(call: Any) -> bool:
    options = [call["kwargs"]] if isinstance(call, dict) else [each[3] for each in call if len(each) > 3]
    return any(each.get("training") for each in options)


def activation(value: Any) -> Any:
    """A layer's activation as a name, if it is one of TensorFlow's functions; otherwise as it is."""
    if isinstance(value, dict) and value.get("class_name") == "function" and isinstance(value["config"], str):
        return value["config"] if str(value.get("module")).partition(".")[0] in _PACKAGES else value
    return value


def carried(model: Entry) -> BuiltSpec | None:
    """What a model of ours carries, unless it was changed after we built it."""
    entries = {name(entry): entry for entry in layers(model) if not is_operation(entry)}
    if keras_carrier.NAME not in entries or "output_layers" not in model["config"]:
        return None
    outputs = [reference[0] for reference in references(model["config"]["output_layers"])]
    return keras_carrier.decode(name(layers(entries[keras_carrier.NAME])[-1]), entries, outputs)


def inert(model: Entry) -> Entry:
    """A model that the importer has accepted, less every nested object, such as initializers and the compile settings.

    Keras can load the result without looking up any class but those of the layers. It computes in float32.
    """
    entry: Entry = {key: model[key] for key in ("module", "class_name", "registered_name", "name") if key in model}
    entry |= {key: _only_tensors(model[key]) for key in ("inbound_nodes", "build_config") if key in model}
    if isinstance(model["config"], list):
        return entry | {"config": [inert(layer) for layer in model["config"]]}
    config = {key: plain(value) for key, value in model["config"].items() if key != "layers"}
    config = {key: value for key, value in config.items() if _is_data(value) and not key.endswith(_OBJECTS)}
    if fused := activation(model["config"].get("activation")):
        config["activation"] = fused if isinstance(fused, str) else inert(fused)
    for key in {"input_layers", "output_layers"} & model["config"].keys():
        config[key] = [list(reference) for reference in references(model["config"][key])]
    if model["class_name"] == "DepthwiseConv2D":
        config.pop("groups", None)  # Keras 2 wrote it, and Keras 3 refuses it
    if "layers" in model["config"]:
        config["layers"] = [inert(layer) for layer in layers(model)]
    if not is_operation(model) and model["class_name"] not in (*MODELS, "Pipeline"):
        config["dtype"] = "float32"
    return entry | {"config": config}


_OBJECTS = ("_initializer", "_regularizer", "_constraint", "dtype")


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
        tensor = {"shape": _only_tensors(value["config"]["shape"]), "dtype": "float32"}
        return {"class_name": "__keras_tensor__", "config": tensor | {"keras_history": list(next(references(value)))}}
    return None if "class_name" in value else {key: _only_tensors(item) for key, item in value.items()}
