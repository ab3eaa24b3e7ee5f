"""The graphics cards, as Paddle sees them. Nothing here takes a card's memory."""

import paddle


def count_cards() -> int:
    return int(paddle.device.cuda.device_count())


def on_gpu() -> bool:
    return bool(paddle.device.get_device().startswith("gpu"))


def name_device() -> str:
    kind, _, number = paddle.device.get_device().partition(":")
    if kind == "gpu":
        return f"GPU {number}, {paddle.device.cuda.get_device_name(int(number))}"
    return f"{kind.upper()} {number}".rstrip()
