"""What no real input comes near. Past these, a file or option is refused before it costs time or memory."""

from zoo.base.errors import ZooError

IMAGE_PIXELS = 2**27
TEXT_BYTES = 2**22
YAML_BYTES, YAML_DEPTH, YAML_VALUES, YAML_WORD = 2**20, 64, 10**6, 2**13
NUMBERS = 2**31  # of a model's weights together, and of one layer's output for one image
LAYERS = 10_000
WINDOW = 4096  # a kernel's side, a stride, a dilation or an upsampling factor
_EXPANSION, _ALWAYS_ALLOWED = 50, 2**28  # trained weights hardly compress


class TooLarge(ZooError):
    """A model is past a limit. Whoever knows its name or file puts that before the message."""


def expansion(size: int) -> int:
    """The most bytes that a file of this size may unpack to."""
    return max(_ALWAYS_ALLOWED, _EXPANSION * size)


def check_layers(count: int) -> None:
    if count > LAYERS:
        raise TooLarge(f"the model has more than the limit of {LAYERS:,} layers. Make it shallower.")


def check_numbers(count: int, what: str) -> None:
    if count > NUMBERS:
        raise TooLarge(
            f"{what} would hold more than the limit of {NUMBERS:,} numbers. Choose a smaller model or input."
        )
