"""The weights of a live Paddle layer that is not ours."""

import paddle

from zoo.base.errors import ZooError
from zoo.weights.checkpoint import PADDLE, Checkpoint


def read_live(model: paddle.nn.Layer | paddle.Model) -> Checkpoint:
    layer = model.network if isinstance(model, paddle.Model) else model
    origin = f"the Paddle layer {type(layer).__name__}"
    if not isinstance(layer, paddle.nn.Layer) or not (state := layer.state_dict()):
        raise ZooError(f"{origin} has no weights. Give a paddle.nn.Layer with parameters.")
    tensors = {
        name: (tensor.astype("float32") if tensor.dtype == paddle.bfloat16 else tensor).numpy()
        for name, tensor in state.items()
    }
    return Checkpoint(origin, "Paddle", tensors, PADDLE, ordered=True)
