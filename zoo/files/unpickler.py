"""The one unpickler. No name in a pickle is ever imported or called: each allowed one has an inert stand-in here."""

import math
import pickle
import re
import struct
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.files.untrusted import Bounded

_MAX_TUPLE_DEPTH = 32  # hashing a deep tuple overflows the interpreter's stack


class Tensor:
    """An array that a pickle describes."""

    def array(self) -> Array:
        raise NotImplementedError


class _Dtype:
    def __init__(self, code: object, *_: object) -> None:
        if not isinstance(code, str) or not re.fullmatch(r"[biuf]\d", code):
            raise ValueError(f"it holds an array of {code!r:.20}, which are not numbers")
        self.dtype = np.dtype(code)

    def restore(self, state: Any) -> None:
        _version, byte_order = state[:2]
        self.dtype = self.dtype.newbyteorder(">" if byte_order == ">" else "<")


class _NumpyArray(Tensor):
    def __init__(self, *_: object) -> None:
        self._array: Array | None = None

    def restore(self, state: Any) -> None:
        shape, dtype, fortran, data = state[-4:]
        data = data.encode("latin1") if isinstance(data, str) else data  # from Python 2
        if len(data) != math.prod(map(int, shape)) * dtype.dtype.itemsize:
            raise ValueError(f"an array of shape {shape!r:.60} has {len(data)} bytes")
        self._array = np.frombuffer(data, dtype.dtype).reshape(shape, order="F" if fortran else "C")

    def array(self) -> Array:
        if self._array is None:
            raise ValueError("an array has no data")
        return self._array


class _Ordered(dict[Any, Any]):
    def restore(self, state: object) -> None:
        """PyTorch hangs version numbers on a state dict."""


class Ignored:
    """Stands for what training scripts store beside the weights, such as their arguments."""

    def __init__(self, *_: object) -> None:
        pass

    def restore(self, state: object) -> None:
        pass

    def __setitem__(self, key: object, value: object) -> None:
        pass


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
    "numpy.core.multiarray.scalar": Ignored,
    "numpy._core.multiarray.scalar": Ignored,
    **dict.fromkeys(["argparse.Namespace", "collections.Counter", "collections.defaultdict"], Ignored),
    **dict.fromkeys(["pathlib.PosixPath", "pathlib.WindowsPath", "builtins.set", "__builtin__.set"], Ignored),
    **dict.fromkeys(["pathlib._local.PosixPath", "pathlib._local.WindowsPath"], Ignored),
    **dict.fromkeys(["builtins.dict", "builtins.list", "__builtin__.dict", "__builtin__.list"]),  # a defaultdict's
    "_codecs.encode": _latin1,
    "builtins.tuple": list,  # Paddle wraps a nested tensor as tuple((name, array))
    "__builtin__.tuple": list,
}


# The pure-Python unpickler, because the C one sizes its memo and its buffers by what the file declares.
class _Unpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    read: Callable[[int], bytes]

    def __init__(self, stream: Bounded, origin: str, allowed: Mapping[str, object]) -> None:
        super().__init__(stream, encoding="latin1")
        self._origin = origin
        self._allowed = allowed
        self._depths: dict[int, int] = {}  # of every tuple, by its id
        self._tuples: list[object] = []  # kept alive, so that no id is used again

    def find_class(self, module: str, name: str) -> Any:
        if (full := f"{module}.{name}") not in self._allowed:
            raise ZooError(
                f"{self._origin} is a pickle that names {full!r:.100}, and loading it would run code. "
                "Nothing was run. Save the arrays alone, such as a model's state_dict()."
            )
        return self._allowed[full]

    def _build(self) -> None:
        state = self.stack.pop()
        if not isinstance(self.stack[-1], _Dtype | _NumpyArray | _Ordered | Ignored):
            raise ValueError("it sets the state of something that has none")
        self.stack[-1].restore(state)

    def _bytearray(self) -> None:
        (size,) = struct.unpack("<Q", self.read(8))
        self.stack.append(self.read(size))

    def _refuse(self) -> None:
        raise ValueError("it uses pickle's extension registry")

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


def load(
    stream: Bounded,
    origin: str,
    also: Mapping[str, object] | None = None,
    persistent_load: Callable[[Any], object] | None = None,
) -> Any:
    """The next pickle of the stream. `also` adds stand-ins by exact name."""
    unpickler = _Unpickler(stream, origin, {**_ALLOWED, **(also or {})})
    if persistent_load is not None:
        unpickler.persistent_load = persistent_load  # type: ignore[method-assign, assignment]
    return unpickler.load()
