"""How much boxes overlap, for NumPy's arrays and either backend's tensors."""

from zoo.base.tensor_ops import Extrema, Tensor

Extent = tuple[Tensor, Tensor]  # where boxes start and end along one axis
Boxes = tuple[Extent, Extent]  # across, and down


def extents(low: Tensor, high: Tensor) -> Boxes:
    """From the top left and the bottom right corners, each (..., 2)."""
    return (low[..., 0], high[..., 0]), (low[..., 1], high[..., 1])


def iou(xp: Extrema, first: Boxes, second: Boxes) -> Tensor:
    """The intersection over the union; 0 for two boxes without area. The boxes' shapes are broadcast."""
    across, down = (
        xp.maximum(xp.minimum(end, other_end) - xp.maximum(start, other_start), 0.0)
        for (start, end), (other_start, other_end) in zip(first, second, strict=True)
    )
    intersection = across * down
    return intersection / xp.maximum(_area(first) + _area(second) - intersection, 1e-30)


def _area(boxes: Boxes) -> Tensor:
    (left, right), (top, bottom) = boxes
    return (right - left) * (bottom - top)
