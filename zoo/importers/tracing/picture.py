"""How a source takes its picture."""

from collections.abc import Sequence
from typing import Literal

from attrs import frozen

from zoo.base.errors import ZooError
from zoo.importers.tracing.draft import Draft
from zoo.importers.tracing.shapes import squeeze, transpose
from zoo.importers.tracing.tensor import Operand, from_map

Axes = Literal["NCHW", "NHWC", "NHW", "CHW", "HWC"]

DEFAULT_SIZE = 224  # for a model whose height and width are free
# For one that cannot take the default: a size that halves eight times, and then lines of text. The lower line comes
# first, since a net for it may take the higher one too and drop its last rows.
_OTHER_SIZES = ((256, 256), (32, 320), (48, 320))
_USUAL_CHANNELS = (3, 1, 4, 2)  # likeliest first


@frozen
class Picture:
    """The axes of the source's input, and their lengths. None stands for a free one."""

    axes: Axes
    batch: int | None
    channels: int
    height: int | None
    width: int | None

    @property
    def is_size_free(self) -> bool:
        return self.height is None or self.width is None

    @property
    def usual_sizes(self) -> list[tuple[int, int]]:
        """Those to try where none is stated, in their order."""
        return list(dict.fromkeys(map(self.size, (None, *_OTHER_SIZES))))

    def size(self, wanted: tuple[int, int] | None) -> tuple[int, int]:
        """What the source fixes counts before what is wanted."""
        height, width = wanted or (DEFAULT_SIZE, DEFAULT_SIZE)
        return self.height or height, self.width or width

    def as_input(self, draft: Draft) -> Operand:
        """The draft's input as the source takes it."""
        return self.arrange(from_map(draft.input, "NCHW", 0 if draft.batch > 1 else None))

    def arrange(self, batch: Operand) -> Operand:
        """A batch in NCHW as the source takes it."""
        kept = squeeze(batch, [axis for axis, letter in enumerate("NCHW") if letter not in self.axes])
        letters = [letter for letter in "NCHW" if letter in self.axes]
        return transpose(kept, map(letters.index, self.axes))


def with_axes(axes: Axes, shape: Sequence[int | None]) -> Picture:
    lengths = dict(zip(axes, shape, strict=True))
    return Picture(axes, lengths.get("N", 1), lengths.get("C", 1) or 3, lengths["H"], lengths["W"])


def infer_picture(shape: Sequence[int | None], origin: str) -> Picture:
    """From the shape alone. The channels are the axis that has a usual number of them, or else the odd one out."""
    if len(shape) not in (3, 4):
        raise ZooError(
            f"{origin} takes an input of shape {tuple(shape)}, which is no picture. Only models of one image convert."
        )
    first, last = shape[-3], shape[-1]
    if len(shape) == 3:
        if first == 3 or last in (1, 3):
            return with_axes("CHW" if first == 3 else "HWC", shape)
        return with_axes("NHW", shape)

    def unlikeliness(length: int | None) -> tuple[int, bool, float]:
        rank = _USUAL_CHANNELS.index(length) if length in _USUAL_CHANNELS else len(_USUAL_CHANNELS)
        is_side_of_square = length == shape[-2]
        return rank, is_side_of_square, length or float("inf")

    return with_axes("NHWC" if unlikeliness(last) < unlikeliness(first) else "NCHW", shape)
