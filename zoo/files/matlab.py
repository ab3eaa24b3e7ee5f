"""MATLAB files. SciPy's reader can crash on a damaged one, so it runs in a process of its own."""

import pickle
import struct
import subprocess
import zlib
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from zoo.base.errors import ZooError
from zoo.base.interpreter import python_command
from zoo.files import untrusted

MAGIC = b"MATLAB "
_HEADER_BYTES = 128
_COMPRESSED = 15  # the type of a data element that is a zlib stream
_BLOCK = 2**14
_READER = """
import pickle, sys, scipy.io
with open(sys.argv[1], "rb") as file:
    content = scipy.io.loadmat(file, struct_as_record=False, variable_names=sys.argv[2:])
pickle.dump(content, sys.stdout.buffer)
"""


def load(path: Path, *variables: str) -> dict[str, Any]:
    """Raises ValueError for a damaged file."""
    with path.open("rb") as file:
        if file.read(10) == MAGIC + b"7.3":
            raise ZooError(f"{path} is in MATLAB's version 7.3 format. Save it again with -v7.")
    for unpacked in accumulate(_inflated_sizes(path)):
        untrusted.check_expansion(path, unpacked)
    command = [*python_command(_READER), str(path), *variables]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        traceback = done.stderr.decode(errors="replace").splitlines()
        raise ValueError(traceback[-1] if traceback else "its reader crashed")
    content: dict[str, Any] = pickle.loads(done.stdout)  # our reader's own pickle, of arrays and structs
    return content


def _inflated_sizes(path: Path) -> Iterator[int]:
    """The sizes that the compressed variables unpack to, a block at a time."""
    with path.open("rb") as file:
        big_endian = file.read(_HEADER_BYTES).endswith(b"MI")
        tag = struct.Struct(">II" if big_endian else "<II")
        while len(header := file.read(tag.size)) == tag.size:
            kind, size = tag.unpack(header)
            end = file.tell() + size
            stream = zlib.decompressobj()
            while kind == _COMPRESSED and not stream.eof and (block := file.read(min(_BLOCK, end - file.tell()))):
                yield len(stream.decompress(block))
            file.seek(end)
