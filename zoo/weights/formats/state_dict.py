"""Finding the weights in what a training script pickled: a state dict, perhaps beside an optimizer and a score."""

from pathlib import Path

from attrs import evolve

from zoo.base.arrays import Weights
from zoo.base.errors import ZooError, abridge
from zoo.files import untrusted
from zoo.files.unpickler import Tensor
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.matching.order import is_deliberate

_PLAIN = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "params", "weights")
_AVERAGED = ("state_dict_ema", "model_ema", "ema_state_dict", "params_ema", "ema")


def unpack(content: object, empty: Checkpoint, path: Path) -> Checkpoint:
    """`empty` with the tensors of `content`. A list's are named by their place."""
    if isinstance(content, list | tuple):
        content = {str(index): item for index, item in enumerate(content)}
    if not isinstance(content, dict):
        raise ZooError(f"{empty.origin} holds no dict or list of arrays. Save a model's state_dict().")
    groups = {
        key: tensors for key, value in content.items() if isinstance(value, dict) and (tensors := _tensors(value))
    }
    averaged = next((groups[key] for key in _AVERAGED if key in groups), {})
    named = [key for key in _PLAIN if key in groups]
    if not named and (tensors := _tensors(content)):
        used = set(tensors)
    elif len(choices := named or list(groups)) == 1:
        tensors, used = groups[choices[0]], {choices[0]}
    else:
        found = f"several state dicts ({abridge(choices)})" if choices else "no arrays"
        raise ZooError(f"{empty.origin} holds {found}. Save one model's state_dict() alone.")
    # Many tensors of a pickle can be views of the same few bytes.
    untrusted.check_expansion(path, sum(array.nbytes for array in tensors.values()))
    left_out = {str(key)[:200]: "not a weight" for key in content if key not in used and isinstance(key, str)}
    left_out |= {key: "a moving average" for key in _AVERAGED if key in groups and key not in used}
    return evolve(empty, tensors=tensors, ordered=is_deliberate(list(tensors)), averaged=averaged, left_out=left_out)


def _tensors(content: dict[object, object]) -> Weights:
    found = {}
    for name, value in content.items():
        if isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str):
            value = value[1]  # Paddle's (internal name, array)
        if isinstance(name, str) and isinstance(value, Tensor):
            found[name] = value.array()
    return found
