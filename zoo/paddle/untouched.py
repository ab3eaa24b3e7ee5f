"""Running a user's layer, and leaving it and the process as they were."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import paddle
from paddle import nn
from paddle.jit.dy2static.program_translator import ProgramTranslator

from zoo.paddle.model import inference_mode


@contextmanager
def untouched(layer: nn.Layer) -> Iterator[None]:
    """In eval mode, and with any `to_static` of the user's switched off. Hooks that are added inside go again."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(paddle.set_rng_state, paddle.get_rng_state())
        undo.callback(paddle.jit.enable_to_static, ProgramTranslator().enable_to_static)
        paddle.jit.enable_to_static(False)
        for tensor in (*layer.parameters(), *layer.buffers()):
            if tensor.stop_gradient and tensor._is_initialized():  # statistics and counters, which a run may change
                undo.callback(_restore_numbers, tensor, tensor.numpy())
        sublayers = layer.sublayers(include_self=True)
        for sublayer in sublayers:
            undo.enter_context(_attributes_kept(sublayer))
        undo.enter_context(inference_mode(layer))
        for sublayer in sublayers:
            if is_loaded_program(sublayer):  # whose mode its parent's `eval` does not reach
                sublayer.eval()
        yield


def is_loaded_program(layer: nn.Layer) -> bool:
    """Whether it came from `paddle.jit.load`."""
    return "_program_holder_dict" in vars(layer)


@contextmanager
def _attributes_kept(layer: nn.Layer) -> Iterator[None]:
    """With the members of its lists and dicts, among which are its parameters, buffers, sublayers and hooks."""
    attributes = vars(layer)
    containers = [attributes, *(value for value in attributes.values() if isinstance(value, dict | list))]
    copies = [list(each.items()) if isinstance(each, dict) else list(each) for each in containers]
    try:
        yield
    finally:
        for container, members in zip(containers, copies, strict=True):
            if isinstance(container, list):
                container[:] = members
            elif [(key, id(value)) for key, value in container.items()] != [(key, id(value)) for key, value in members]:
                container.clear()
                container.update(dict(members))


def _restore_numbers(tensor: paddle.Tensor, numbers: np.ndarray) -> None:
    if tensor.numpy().tobytes() != numbers.tobytes():
        tensor.set_value(numbers)
