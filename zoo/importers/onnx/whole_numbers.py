"""Which Tensors hold whole numbers. The Graph keeps them as floats, but ONNX divides and averages them its own way."""

from attrs import evolve

from zoo.importers.onnx.tensors import element_type
from zoo.importers.tracing.program import Call, Converter, Item
from zoo.importers.tracing.tensor import Operand, Tensor

_TYPED_BY_SECOND_INPUT = ("Where", "CastLike")


def is_whole(x: Operand) -> bool:
    return x.is_whole if isinstance(x, Tensor) else x.dtype.kind in "iu"


def _gives_whole(call: Call) -> bool:
    kind = call.step.type
    if kind == "Cast":
        return element_type(call.get("to")).kind in "iu"
    typed_by = call.slot(1 if kind in _TYPED_BY_SECOND_INPUT else 0)
    return kind in ("ArgMax", "ArgMin") or any(map(is_whole, typed_by))


def _marked(item: Item, whole: bool) -> Item:
    if isinstance(item, list):
        return [evolve(x, is_whole=whole) if isinstance(x, Tensor) else x for x in item]
    return evolve(item, is_whole=whole) if isinstance(item, Tensor) else item


def marking(converter: Converter) -> Converter:
    """The converter, with each Tensor that it gives marked by ONNX's rules of types."""

    def convert(call: Call) -> Item | tuple[Item, ...]:
        result = converter(call)
        if call.step.type == "If":  # its branch has marked them
            return result
        whole = _gives_whole(call)
        return tuple(_marked(item, whole) for item in result) if isinstance(result, tuple) else _marked(result, whole)

    return convert
