"""The one unpickler. No name in a pickle is ever imported or called: each has an inert stand-in here."""

import math
import pickle
import re
import struct
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.files.untrusted import Bounded

_MAX_TUPLE_DEPTH = 32  # hashing a deep tuple overflows the interpreter's stack
_KEPT_ARGUMENTS = 16  # a pickle can pass one long tuple to any number of calls


class Tensor:
    """An array that a pickle describes."""

    @property
    def is_numeric(self) -> bool:
        return True

    def array(self) -> Array:
        raise NotImplementedError


class _Dtype:
    def __init__(self, code: object, *_: object) -> None:
        if not isinstance(code, str):
            raise ValueError("an array has no type")
        self.code = code
        self.dtype = np.dtype(code) if re.fullmatch(r"[biuf]\d", code) else None  # None for text and objects

    def restore(self, state: Any) -> None:
        _version, byte_order = state[:2]
        if self.dtype is not None:
            self.dtype = self.dtype.newbyteorder(">" if byte_order == ">" else "<")


class _NumpyArray(Tensor):
    def __init__(self, *_: object) -> None:
        self._array: Array | None = None
        self._fault = "an array has no data"

    def restore(self, state: Any) -> None:
        shape, dtype, fortran, data = state[-4:]
        if dtype.dtype is None:
            self._fault = f"it holds an array of {dtype.code!r:.20}, which are not numbers"
            return
        data = data.encode("latin1") if isinstance(data, str) else data  # from Python 2
        if len(data) != math.prod(map(int, shape)) * dtype.dtype.itemsize:
            raise ValueError(f"an array of shape {shape!r:.60} has {len(data)} bytes")
        self._array = np.frombuffer(data, dtype.dtype).reshape(shape, order="F" if fortran else "C")

    @property
    def is_numeric(self) -> bool:
        return self._array is not None

    def array(self) -> Array:
        if self._array is None:
            raise ValueError(self._fault)
        return self._array


class _Ordered(dict[Any, Any]):
    def restore(self, state: object) -> None:
        """PyTorch hangs version numbers on a state dict."""


class Opaque:
    """Stands for a class or function that we do not know, and for whatever the pickle would make with it.

    It only keeps what it is given: the arguments, the state, and the items of a dict, a list or a set.
    """

    __slots__ = ("arguments", "items", "name", "state")

    def __init__(self, name: str, arguments: Iterable[object] = ()) -> None:
        self.name = name
        self.arguments = list(arguments)
        self.items: dict[object, object] = {}
        self.state: object = None

    def __call__(self, *arguments: object) -> "Opaque":
        return Opaque(self.name, arguments[:_KEPT_ARGUMENTS])

    def __setitem__(self, key: object, value: object) -> None:
        self.items[key] = value

    def append(self, item: object) -> None:
        self.arguments.append(item)

    add = append

    def restore(self, state: object) -> None:
        self.state = state


def find_stand_ins(value: object, seen: set[int]) -> list[Opaque | Tensor]:
    """Those within `value`, outermost first. `seen` has the ids of what was searched already, and gains the rest."""
    stand_ins: list[Opaque | Tensor] = []
    queue = [value]
    for item in queue:
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, Opaque | Tensor):
            stand_ins.append(item)
        if isinstance(item, Opaque):
            queue += [item.arguments, item.items, item.state]
        elif isinstance(item, dict):
            queue += [*item, *item.values()]
        elif isinstance(item, list | tuple | set | frozenset):
            queue += item
    return stand_ins


def code_error(origin: str, name: str) -> ZooError:
    return ZooError(
        f"{origin} is a pickle that names {name!r:.100}, and loading it would run code. "
        "Nothing was run. Save the arrays alone, such as a model's state_dict()."
    )


def _drop_scalar(*_: object) -> None:
    """A NumPy scalar is a score or a step, never a weight."""


def _from_buffer(data: bytes, dtype: _Dtype, shape: object, order: str, *axes: object) -> _NumpyArray:
    if order not in ("C", "F"):
        raise ValueError("an array has permuted axes")
    array = _NumpyArray()
    array.restore((shape, dtype, order == "F", data))
    return array


def _latin1(text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise ValueError("it holds text in an unexpected encoding")
    return text.encode("latin1")


_ALLOWED: dict[str, object] = {
    "collections.OrderedDict": _Ordered,
    "numpy.ndarray": None,
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": _NumpyArray,
    "numpy._core.multiarray._reconstruct": _NumpyArray,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "numpy._core.numeric._frombuffer": _from_buffer,
    "numpy.core.multiarray.scalar": _drop_scalar,
    "numpy._core.multiarray.scalar": _drop_scalar,
    "_codecs.encode": _latin1,
    "builtins.tuple": list,  # Paddle wraps a nested tensor as tuple((name, array))
    "__builtin__.tuple": list,
}


# The pure-Python unpickler, because the C one sizes its memo and its buffers by what the file declares.
class _Unpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    read: Callable[[int], bytes]

    def __init__(self, stream: Bounded, allowed: Mapping[str, object], unknown: Callable[[str], Opaque]) -> None:
        super().__init__(stream, encoding="latin1")
        self._allowed = allowed
        self._unknown = unknown
        self._depths: dict[int, int] = {}  # of every tuple, by its id
        self._tuples: list[object] = []  # kept alive, so that no id is used again

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module:.100}.{name:.100}"
        return self._allowed[full_name] if full_name in self._allowed else self._unknown(full_name)

    def _new_object(self) -> None:
        arguments = self.stack.pop()
        self.stack[-1] = self.stack[-1](*arguments)

    def _new_object_with_keywords(self) -> None:
        self.stack.pop()
        self._new_object()

    def _build(self) -> None:
        state = self.stack.pop()
        if not isinstance(self.stack[-1], _Dtype | _NumpyArray | _Ordered | Opaque):
            raise ValueError("it sets the state of something that has none")
        self.stack[-1].restore(state)

    def _bytearray(self) -> None:
        (size,) = struct.unpack("<Q", self.read(8))
        self.stack.append(self.read(size))

    def _refuse(self) -> None:
        raise ValueError("it uses pickle's extension registry")

    dispatch[pickle.NEWOBJ[0]] = _new_object
    dispatch[pickle.NEWOBJ_EX[0]] = _new_object_with_keywords
    dispatch[pickle.BUILD[0]] = _build
    dispatch[pickle.BYTEARRAY8[0]] = _bytearray
    dispatch.update(dict.fromkeys(pickle.EXT1 + pickle.EXT2 + pickle.EXT4, _refuse))


def _limit_depth(make_tuple: Callable[[Any], None]) -> Callable[[_Unpickler], None]:
    def load(self: _Unpickler) -> None:
        make_tuple(self)
        made = self.stack[-1]
        depth = 1 + max((self._depths.get(id(item), 0) for item in made), default=0)
        if depth > _MAX_TUPLE_DEPTH:
            raise ValueError("it nests tuples too deeply")
        self._depths[id(made)] = depth
        self._tuples.append(made)

    return load


for _opcode in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3:
    _Unpickler.dispatch[_opcode] = _limit_depth(_Unpickler.dispatch[_opcode])


def load(stream: Bounded, origin: str) -> Any:
    """The next pickle of the stream, which may hold only plain data and arrays."""

    def refuse(name: str) -> Opaque:
        raise code_error(origin, name)

    return _Unpickler(stream, _ALLOWED, refuse).load()


def load_with_objects(
    stream: Bounded, also: Mapping[str, object] | None = None, persistent_load: Callable[[Any], object] | None = None
) -> Any:
    """The next pickle of the stream, with an Opaque for every other object. `also` adds stand-ins by exact name."""
    unpickler = _Unpickler(stream, {**_ALLOWED, **(also or {})}, Opaque)
    if persistent_load is not None:
        unpickler.persistent_load = persistent_load  # type: ignore[method-assign, assignment]
    return unpickler.load()
