"""How much boxes overlap, for NumPy's arrays and either backend's tensors."""

from zoo.base.tensor_ops import Extrema, Tensor

Extent = tuple[Tensor, Tensor]  # where boxes start and end along one axis
Boxes = tuple[Extent, Extent]  # across, and down

_LEAST_AREA = 1e-30


def extents(low: Tensor, high: Tensor) -> Boxes:
    """From the top left and the bottom right corners, each (..., 2)."""
    return (low[..., 0], high[..., 0]), (low[..., 1], high[..., 1])


def iou(xp: Extrema, first: Boxes, second: Boxes) -> Tensor:
    """The intersection over the union; 0 for two boxes without area. The boxes' shapes are broadcast."""
    intersection = _intersection(xp, first, second)
    return intersection / xp.maximum(_area(first) + _area(second) - intersection, _LEAST_AREA)


def generalized_iou(xp: Extrema, first: Boxes, second: Boxes) -> Tensor:
    """The IoU, less the share of the box around both that neither covers (Rezatofighi et al., 2019)."""
    across, down = (
        xp.maximum(end, other_end) - xp.minimum(start, other_start)
        for (start, end), (other_start, other_end) in zip(first, second, strict=True)
    )
    union = _area(first) + _area(second) - _intersection(xp, first, second)
    return iou(xp, first, second) - 1 + union / xp.maximum(across * down, _LEAST_AREA)


def share_inside(xp: Extrema, first: Boxes, second: Boxes) -> Tensor:
    """How much of the first lies in the second."""
    return _intersection(xp, first, second) / xp.maximum(_area(first), _LEAST_AREA)


def _intersection(xp: Extrema, first: Boxes, second: Boxes) -> Tensor:
    across, down = (
        xp.maximum(xp.minimum(end, other_end) - xp.maximum(start, other_start), 0.0)
        for (start, end), (other_start, other_end) in zip(first, second, strict=True)
    )
    return across * down


def _area(boxes: Boxes) -> Tensor:
    (left, right), (top, bottom) = boxes
    return (right - left) * (bottom - top)
