"""A state dict as `torch.save` writes it, without PyTorch. tests/test_docs.py compares it with sample_zip.pth."""

import pickle
import struct
import zipfile

import numpy as np

STORAGE_TYPES = {"float32": "FloatStorage", "int64": "LongStorage"}


def save(state_dict, path):
    """A zip of one pickle, in which each tensor refers to a member that holds its numbers."""
    items = [_text(name) + _tensor(array, str(key)) for key, (name, array) in enumerate(state_dict.items())]
    content = _call("collections", "OrderedDict") + pickle.MARK + b"".join(items) + pickle.SETITEMS
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{path.stem}/data.pkl", pickle.PROTO + b"\x02" + content + pickle.STOP)
        archive.writestr(f"{path.stem}/byteorder", "little")
        for key, array in enumerate(state_dict.values()):
            archive.writestr(f"{path.stem}/data/{key}", array.tobytes())
        archive.writestr(f"{path.stem}/version", "3\n")


def _tensor(array, key):
    storage_type = _global("torch", STORAGE_TYPES[array.dtype.name])
    storage = _tuple(_text("storage"), storage_type, _text(key), _text("cpu"), _int(array.size)) + pickle.BINPERSID
    offset = _int(0)
    shape = _tuple(*map(_int, array.shape))
    strides = _tuple(*(_int(np.prod(array.shape[axis + 1 :], dtype=int)) for axis in range(array.ndim)))
    requires_grad = pickle.NEWFALSE
    hooks = _call("collections", "OrderedDict")
    return _call("torch._utils", "_rebuild_tensor_v2", storage, offset, shape, strides, requires_grad, hooks)


def _call(module, name, *arguments):
    return _global(module, name) + _tuple(*arguments) + pickle.REDUCE


def _global(module, name):
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _tuple(*items):
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _text(value):
    encoded = value.encode()
    return pickle.BINUNICODE + struct.pack("<I", len(encoded)) + encoded


def _int(value):
    return pickle.BININT + struct.pack("<i", value)
