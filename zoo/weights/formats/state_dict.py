"""Finding the weights in what a training script pickled: a state dict, perhaps beside an optimizer and a score."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from attrs import evolve

from zoo.base.arrays import Weights
from zoo.base.errors import ZooError, abridge
from zoo.files import untrusted
from zoo.files.unpickler import Opaque, Tensor, code_error, find_stand_ins
from zoo.weights.checkpoint import MOVING_AVERAGE, NOT_A_WEIGHT, Checkpoint
from zoo.weights.formats.torch_module import is_module, module_state_dict
from zoo.weights.matching.order import is_deliberate

log = logging.getLogger(__name__)

Entries = dict[object, object]

_PLAIN = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "params", "weights")
_AVERAGED = ("state_dict_ema", "model_ema", "ema_state_dict", "params_ema", "ema")
_TENSOR_PARTS = re.compile(r"torch\.(_utils\.|_tensor\.|.*Storage$)")  # what PyTorch makes any kind of tensor from
_SETTINGS = ("argparse.", "collections.")  # whose classes may hold an array, but never a weight
_LONGEST_KEY = 200


def unpack(content: object, empty: Checkpoint, path: Path) -> Checkpoint:
    """`empty` with the tensors of `content`. A list's are named by their place."""
    if isinstance(content, list | tuple):
        content = {str(index): item for index, item in enumerate(content)}
    entries = _entries(content)
    key = _find_state_dict(entries, empty.origin)
    state_dict = entries if key is None else _entries(entries[key])
    tensors = _read_arrays(state_dict)
    # Many tensors of a pickle can be views of the same few bytes.
    untrusted.check_expansion(path, sum(array.nbytes for array in tensors.values()))

    others = {name: value for name, value in state_dict.items() if name not in tensors}
    _refuse_unread_weights(others.values(), empty.origin)
    if not tensors:
        raise _no_weights_error(content, empty.origin)
    if key is not None:
        others |= {name: value for name, value in entries.items() if name != key}
    average_keys = [name for name in _AVERAGED if _holds_tensors(entries.get(name))]
    averaged = _read_arrays(_entries(entries[average_keys[0]])) if average_keys else {}
    unused_averages = [name for name in average_keys if name != key]
    others = {name: value for name, value in others.items() if name not in unused_averages}
    left_out = _explain_others(others, empty.origin) | dict.fromkeys(unused_averages, MOVING_AVERAGE)
    return evolve(empty, tensors=tensors, ordered=is_deliberate(list(tensors)), averaged=averaged, left_out=left_out)


def _entries(holder: object) -> Entries:
    """Those of a dict, of a dict of some library's own class, or of a whole module's state dict."""
    if isinstance(holder, Opaque):
        return module_state_dict(holder) if is_module(holder) else holder.items
    return holder if isinstance(holder, dict) else {}


def _holds_tensors(holder: object) -> bool:
    if is_module(holder):
        return True
    return any(tensor.is_numeric for tensor in _find_tensors(_entries(holder)).values())


def _find_state_dict(entries: Entries, origin: str) -> object | None:
    """A usual key; or else None, if the entries are the weights themselves; or else the key of the only state dict."""
    holders = [key for key, value in entries.items() if _holds_tensors(value)]
    usual_keys = [key for key in holders if key in _PLAIN]
    if not usual_keys and (_holds_tensors(entries) or not holders):
        return None
    keys = usual_keys or holders
    keys = [key for key in keys if isinstance(entries[key], dict)] or keys  # a plain dict goes before an object
    if len(keys) > 1:
        raise ZooError(f"{origin} holds several state dicts ({abridge(keys)}). Save one model's state_dict() alone.")
    return keys[0]


def _find_tensors(entries: Entries) -> dict[str, Tensor]:
    tensors = {}
    for name, value in entries.items():
        if isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str):
            value = value[1]  # Paddle's (internal name, array)
        if isinstance(name, str) and isinstance(value, Tensor):
            tensors[name] = value
    return tensors


def _read_arrays(entries: Entries) -> Weights:
    return {name: tensor.array() for name, tensor in _find_tensors(entries).items()}


def _refuse_unread_weights(values: Iterable[object], origin: str) -> None:
    """An object among the weights may be one of them, such as a quantized tensor, and must not be left out."""
    seen: set[int] = set()
    for value in values:
        if not isinstance(value, Opaque) or value.name.startswith(_SETTINGS):
            continue
        if any(isinstance(part, Tensor) or _TENSOR_PARTS.match(part.name) for part in find_stand_ins(value, seen)):
            raise ZooError(
                f"{origin} keeps weights in a form that we do not read, {value.name!r}. Nothing was run. "
                "Save the state_dict() of a model with plain tensors of floats."
            )


def _no_weights_error(content: object, origin: str) -> ZooError:
    if classes := _name_classes(content, set()):
        return code_error(origin, classes[0])
    return ZooError(f"{origin} holds no arrays in a dict or list. Save a model's state_dict().")


def _explain_others(others: Entries, origin: str) -> dict[str, str]:
    """Why each is left out. Those that hold objects get a warning too."""
    reasons = {}
    with_objects = []
    seen: set[int] = set()
    for key, value in others.items():
        if not isinstance(key, str):
            continue
        name = key[:_LONGEST_KEY]
        reasons[name] = NOT_A_WEIGHT
        if classes := abridge(_name_classes(value, seen), 3):
            reasons[name] = f"{NOT_A_WEIGHT}; not loaded: {classes}"
            with_objects.append(f"{name} ({classes})")
    if with_objects:
        log.warning("%s: left out %s. No Python object is loaded or run.", origin, abridge(with_objects))
    return reasons


def _name_classes(value: object, seen: set[int]) -> list[str]:
    return list(dict.fromkeys(part.name for part in find_stand_ins(value, seen) if isinstance(part, Opaque)))
