"""Arithmetic on each number, with NumPy's broadcasting. A Tensor of truth values or whole numbers holds floats."""

import math

import numpy as np
from attrs import evolve

from zoo.base.arrays import Array
from zoo.graph import ops, pointwise
from zoo.importers.tracing.constants import Stored, Unsupported, check_size, is_learnt, is_parameter
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.shapes import broadcast_to, with_rank
from zoo.importers.tracing.tensor import Operand, Tensor, frame_for, in_place

Term = Operand | float

_OPEN_BOUND = 1e38  # exporters write float32's largest number for no bound
_LONGEST_FORMULA = 6  # in nodes


def apply(op: ops.Op, x: Operand) -> Operand:
    """An op of one input that treats each number alike."""
    return in_place(x, op) if isinstance(x, Tensor) else pointwise.compute(op, x)


def activate(x: Operand, function: ops.Function) -> Operand:
    return apply(ops.Activation(function), x)


def compute(x: Operand, function: ops.MathFunction) -> Operand:
    return apply(ops.Math(function), x)


def rescale(x: Operand, scale: float = 1.0, offset: float = 0.0) -> Operand:
    if not math.isfinite(scale + offset):
        raise Unsupported("computes with a constant that is not finite")
    if (scale, offset) == (1, 0):
        return x
    return apply(ops.Rescale((float(scale),), (float(offset),)), x)


def negate(x: Operand) -> Operand:
    return rescale(x, -1.0) if isinstance(x, Tensor) else np.asanyarray(-x)


def ceil(x: Operand) -> Operand:
    return negate(compute(negate(x), "floor"))


def sign(x: Operand) -> Operand:
    if not isinstance(x, Tensor):
        return np.asarray(np.sign(x))
    return subtract(greater(x, 0.0), greater(0.0, x))


def clip(x: Operand, low: float | None, high: float | None) -> Operand:
    low = None if low is None or low < -_OPEN_BOUND else float(low)
    high = None if high is None or high > _OPEN_BOUND else float(high)
    if low is None and high is None:
        return x
    if low is not None and high is not None:
        low = min(low, high)
    clipped = apply(ops.Clip(low, high), x)
    return clipped if isinstance(x, Tensor) or isinstance(clipped, Tensor) else clipped.astype(x.dtype)


def leaky_relu(x: Operand, slope: float) -> Operand:
    if slope < 0:
        return add(activate(x, "relu"), rescale(clip(x, None, 0), slope))
    return apply(ops.Activation("leaky_relu", float(slope)), x) if slope else activate(x, "relu")


def elu(x: Operand, alpha: float) -> Operand:
    if alpha == 1:
        return activate(x, "elu")
    return add(activate(x, "relu"), rescale(activate(clip(x, None, 0), "elu"), alpha))


def selu(x: Operand, alpha: float, scale: float) -> Operand:
    if np.allclose([alpha, scale], [pointwise.SELU_ALPHA, pointwise.SELU_SCALE], 1e-6):
        return activate(x, "selu")
    return rescale(elu(x, alpha), scale)


def activate_scaled(x: Operand, function: ops.Function, inner: float, outer: float) -> Operand:
    """outer * function(inner * x)."""
    return rescale(activate(rescale(x, inner), function), outer)


def celu(x: Operand, alpha: float) -> Operand:
    if alpha <= 0:
        raise Unsupported(f"has an alpha of {alpha}")
    return activate_scaled(x, "elu", 1 / alpha, alpha)


def swish(x: Operand, slope: float) -> Operand:
    return activate(x, "silu") if slope == 1 else multiply(x, activate(rescale(x, slope), "sigmoid"))


def hard_sigmoid(x: Operand, slope: float, offset: float) -> Operand:
    return clip(rescale(x, slope, offset), 0, 1)


def gelu(x: Operand, by_tanh: bool) -> Operand:
    if not by_tanh:
        return activate(x, "gelu")
    inner = multiply(x, rescale(multiply(x, x), 0.044715, 1.0))
    return multiply(x, activate(rescale(inner, 2 * math.sqrt(2 / math.pi)), "sigmoid"))  # (1 + tanh(u)) / 2


def dropout(x: Operand, rate: float, whole: bool = False) -> Operand:
    return in_place(x, ops.Dropout(float(rate), whole)) if rate and isinstance(x, Tensor) else x


def power(base: Term, exponent: Term) -> Operand:
    x, y = _as_operand(base), _as_operand(exponent)
    if not isinstance(x, Tensor) and not isinstance(y, Tensor):
        check_size(np.broadcast_shapes(x.shape, y.shape))
        return np.asanyarray(x.astype(np.float64) ** y).astype(x.dtype)
    if not isinstance(y, Tensor) and (y == y.flat[0]).all():
        raised = x if y.flat[0] == 1 else apply(ops.Power(float(y.flat[0])), x)
        return broadcast_to(raised, y.shape)
    if not isinstance(x, Tensor) and (x > 0).all():
        return compute(multiply(y, np.log(x)), "exp")
    raise Unsupported("raises to a power that is not one constant")


def add(left: Term, right: Term) -> Operand:
    return _join(ops.Add(), *_tensor_first(left, right))


def multiply(left: Term, right: Term) -> Operand:
    return _join(ops.Multiply(), *_tensor_first(left, right))


def subtract(left: Term, right: Term) -> Operand:
    x, y = _as_operand(left), _as_operand(right)
    if isinstance(x, Tensor) == isinstance(y, Tensor):
        return _join(ops.Binary("subtract"), x, y)
    return add(x, rescale(y, -1.0))


def divide(left: Term, right: Term) -> Operand:
    x, y = _as_operand(left), _as_operand(right)
    if isinstance(x, Tensor) and not isinstance(y, Tensor) and y.all() and not is_parameter(y):
        return multiply(x, np.asarray(1 / y.astype(np.float64)))
    return _join(ops.Binary("divide"), x, y)


def divide_whole(x: Operand, y: Operand) -> Operand:
    """Of whole numbers, towards zero."""
    if not isinstance(x, Tensor) and not isinstance(y, Tensor):
        check_size(np.broadcast_shapes(x.shape, y.shape))
        return np.asarray((x - np.fmod(x, y)) // y)
    # Half a unit further from zero, or a product with the reciprocal could fall just short.
    return truncate(divide(add(x, rescale(sign(x), 0.5)), y))


def maximum(left: Term, right: Term) -> Operand:
    x, y = _tensor_first(left, right)
    bound = _only_number(x, y)
    return _join(ops.Binary("maximum"), x, y) if bound is None else with_rank(clip(x, bound, None), y.ndim)


def minimum(left: Term, right: Term) -> Operand:
    x, y = _tensor_first(left, right)
    bound = _only_number(x, y)
    return _join(ops.Binary("minimum"), x, y) if bound is None else with_rank(clip(x, None, bound), y.ndim)


def greater(left: Term, right: Term) -> Operand:
    return _join(ops.Binary("greater"), _as_operand(left), _as_operand(right))


def logical_not(x: Operand) -> Operand:
    return rescale(x, -1.0, 1.0) if isinstance(x, Tensor) else np.asanyarray(np.logical_not(x))


def less(left: Term, right: Term) -> Operand:
    return greater(right, left)


def greater_equal(left: Term, right: Term) -> Operand:
    return logical_not(less(left, right))


def less_equal(left: Term, right: Term) -> Operand:
    return logical_not(greater(left, right))


def not_equal(left: Term, right: Term) -> Operand:
    return maximum(greater(left, right), less(left, right))


def equal(left: Term, right: Term) -> Operand:
    return logical_not(not_equal(left, right))


def where(condition: Operand, chosen: Term, other: Term) -> Operand:
    """For a Tensor it blends the two, so neither may be NaN where it is not chosen."""
    x, y = _as_operand(chosen), _as_operand(other)
    shape = np.broadcast_shapes(condition.shape, x.shape, y.shape)
    if not isinstance(condition, Tensor):
        if condition.all() or not condition.any():
            return broadcast_to(x if condition.all() else y, shape)
        if not isinstance(x, Tensor) and not isinstance(y, Tensor):
            check_size(shape)
            return np.where(condition, x, y)
    return add(multiply(condition, _finite(x)), multiply(logical_not(condition), _finite(y)))


def _finite(x: Operand) -> Operand:
    """A model chooses between two formulas where one of them would overflow, and 0 times infinity is NaN."""
    if not isinstance(x, Tensor):
        return np.asanyarray(np.clip(x, -_OPEN_BOUND, _OPEN_BOUND))
    return clip(x, -_OPEN_BOUND, _OPEN_BOUND) if _may_overflow(x.value.name, _LONGEST_FORMULA) else x


def _may_overflow(name: str, depth: int) -> bool:
    node = current().nodes.get(name)
    if node is None or not depth or not pointwise.is_pointwise(node.op):
        return False
    if isinstance(node.op, ops.Power) or getattr(node.op, "function", None) in ("exp", "log", "divide"):
        return True
    return any(_may_overflow(source, depth - 1) for source in node.inputs)


def truncate(x: Operand) -> Operand:
    """Towards zero, as a cast to whole numbers does."""
    if not isinstance(x, Tensor):
        return np.asanyarray(np.trunc(x))
    maker = current().maker(x.value)
    if maker and getattr(maker.op, "function", None) in ("argmax", "greater", "floor", "round"):
        return x
    return subtract(compute(clip(x, 0, None), "floor"), compute(clip(rescale(x, -1.0), 0, None), "floor"))


def cast(x: Operand, dtype: np.dtype[np.generic]) -> Operand:
    """All real numbers are float32, though a constant is rounded to the type."""
    if not isinstance(x, Tensor):
        converted = x.astype(dtype, copy=False)
        return converted if dtype.kind in "iub" else converted.astype(np.float32, copy=False)
    if dtype.kind == "b":
        return greater(compute(x, "abs"), 0.0)
    return truncate(x) if dtype.kind in "iu" else x


def _as_operand(term: Term) -> Operand:
    return term if isinstance(term, Tensor | np.ndarray) else np.asarray(term, np.float32)


def _tensor_first(left: Term, right: Term) -> tuple[Operand, Operand]:
    x, y = _as_operand(left), _as_operand(right)
    return (y, x) if isinstance(y, Tensor) and not isinstance(x, Tensor) else (x, y)


def _only_number(x: Operand, y: Operand) -> float | None:
    """The one fixed number that `y` is, if it meets a Tensor and does not enlarge it."""
    if not isinstance(x, Tensor) or isinstance(y, Tensor) or is_parameter(y):
        return None
    may_be_weights = isinstance(y, Stored) and y.size > 1 and y.learnt is None
    if may_be_weights or math.prod(np.broadcast_shapes(x.shape, y.shape)) != x.size or (y != y.flat[0]).any():
        return None
    return float(y.flat[0])


def _join(op: ops.Elementwise, x: Operand, y: Operand) -> Operand:
    try:
        shape = np.broadcast_shapes(x.shape, y.shape)
    except ValueError:
        raise Unsupported(f"cannot join the shapes {x.shape} and {y.shape}") from None
    if not isinstance(x, Tensor) and not isinstance(y, Tensor):
        if math.prod(shape) > max(x.size, y.size):
            check_size(shape)
        return pointwise.compute(op, x, y)
    x, y = with_rank(x, len(shape) or 1), with_rank(y, len(shape) or 1)
    joined = _join_without_rearranging(op, x, y) or _join_in_frame(op, x, y)
    return joined if shape else evolve(joined, shape=())


def _join_without_rearranging(op: ops.Elementwise, x: Operand, y: Operand) -> Tensor | None:
    if not isinstance(x, Tensor):
        return None
    if isinstance(y, Tensor):
        alike = [(z.view, z.shape, z.batch_axis, z.value.kind, z.value.shape) for z in (x, y)]
        return evolve(x, value=current().add(op, x.value, y.value)) if alike[0] == alike[1] else None
    number = _only_number(x, y)
    if number is None or isinstance(op, ops.Binary):
        return None
    rescaled = rescale(x, offset=number) if isinstance(op, ops.Add) else rescale(x, number)
    assert isinstance(rescaled, Tensor)
    return rescaled


def _join_in_frame(op: ops.Elementwise, x: Operand, y: Operand) -> Tensor:
    draft = current()
    frame = frame_for([x, y])
    if isinstance(x, Tensor) and not isinstance(y, Tensor) and not isinstance(op, ops.Binary):
        value = frame.enter(x)
        constant = frame.arrange(y)
        is_by_channel = constant.size == constant.shape[value.channel_axis] == value.channels
        is_fixed = draft.is_picture(value) or not is_learnt(y)
        if is_by_channel and is_fixed and not is_parameter(y) and value.kind != "tensor":
            return frame.leave(draft.add(_rescaling(op, constant), value))
    return frame.leave(draft.add(op, *frame.enter_all([x, y])))


def _rescaling(op: ops.Elementwise, constant: Array) -> ops.Rescale:
    if not np.isfinite(constant).all():
        raise Unsupported("computes with a constant that is not finite")
    numbers = tuple(map(float, constant.ravel().tolist()))
    return ops.Rescale((1.0,), numbers) if isinstance(op, ops.Add) else ops.Rescale(numbers)
