"""Finding the weights in what a training script pickled: a state dict, perhaps beside an optimizer and a score."""

from pathlib import Path

from attrs import evolve

from zoo.base.arrays import Weights
from zoo.base.errors import ZooError, abridge
from zoo.files import untrusted
from zoo.files.unpickler import Tensor
from zoo.weights.checkpoint import MOVING_AVERAGE, NOT_A_WEIGHT, Checkpoint
from zoo.weights.matching.order import is_deliberate

_PLAIN = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "params", "weights")
_AVERAGED = ("state_dict_ema", "model_ema", "ema_state_dict", "params_ema", "ema")


def unpack(content: object, empty: Checkpoint, path: Path) -> Checkpoint:
    """`empty` with the tensors of `content`. A list's are named by their place."""
    if isinstance(content, list | tuple):
        content = {str(index): item for index, item in enumerate(content)}
    if not isinstance(content, dict):
        raise ZooError(f"{empty.origin} holds no dict or list of arrays. Save a model's state_dict().")
    state_dicts = {}
    for key, value in content.items():
        if isinstance(value, dict) and (tensors := _tensors(value)):
            state_dicts[key] = tensors
    tensors, used_keys = _choose_weights(content, state_dicts, empty.origin)
    average_keys = [key for key in _AVERAGED if key in state_dicts]
    averaged = state_dicts[average_keys[0]] if average_keys else {}
    # Many tensors of a pickle can be views of the same few bytes.
    untrusted.check_expansion(path, sum(array.nbytes for array in tensors.values()))
    left_out = {key[:200]: NOT_A_WEIGHT for key in content if key not in used_keys and isinstance(key, str)}
    left_out |= {key: MOVING_AVERAGE for key in average_keys if key not in used_keys}
    return evolve(empty, tensors=tensors, ordered=is_deliberate(list(tensors)), averaged=averaged, left_out=left_out)


def _choose_weights(
    content: dict[object, object], state_dicts: dict[object, Weights], origin: str
) -> tuple[Weights, set[object]]:
    """The state dict under a usual key, or else `content` itself, or else its only one; and the keys that it uses."""
    usual_keys: list[object] = [key for key in _PLAIN if key in state_dicts]
    if not usual_keys and (tensors := _tensors(content)):
        return tensors, set(tensors)
    keys = usual_keys or list(state_dicts)
    if len(keys) != 1:
        held = f"several state dicts ({abridge(keys)})" if keys else "no arrays"
        raise ZooError(f"{origin} holds {held}. Save one model's state_dict() alone.")
    return state_dicts[keys[0]], set(keys)


def _tensors(content: dict[object, object]) -> Weights:
    tensors = {}
    for name, value in content.items():
        if isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str):
            value = value[1]  # Paddle's (internal name, array)
        if isinstance(name, str) and isinstance(value, Tensor):
            tensors[name] = value.array()
    return tensors
