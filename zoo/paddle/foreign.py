"""The weights of a live Paddle layer that is not ours."""

import paddle

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.weights.checkpoint import PADDLE, Checkpoint


def read_live(model: paddle.nn.Layer | paddle.Model) -> Checkpoint:
    layer = model.network if isinstance(model, paddle.Model) else model
    origin = f"the Paddle layer {type(layer).__name__}"
    state = layer.state_dict() if isinstance(layer, paddle.nn.Layer) else {}
    if not state:
        raise ZooError(f"{origin} has no weights. Give a paddle.nn.Layer with parameters.")
    tensors = {name: _to_array(tensor) for name, tensor in state.items()}
    return Checkpoint(origin, "Paddle", tensors, PADDLE, ordered=True)


def _to_array(tensor: paddle.Tensor) -> Array:
    if tensor.dtype == paddle.bfloat16:  # whose bits `numpy()` would give as uint16
        tensor = tensor.astype("float32")
    return tensor.numpy()
