"""The TFRecord container, and the byte strings of the `tf.train.Example` in a record. Neither needs TensorFlow.

A record is its length (8 bytes), the masked CRC-32C of that (4), its data, and the masked CRC-32C of the data (4).
"""

import os
import re
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import IO, Any

import google_crc32c
from attrs import frozen

from zoo.base import limits
from zoo.files import protobuf

_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
_BLOCK = 2**20
_NO_EXAMPLE = "it is not a tf.train.Example"
# A length of 1 byte to 256 MB, and a checksum that is not zero. Matches may overlap.
_LIKELY_HEADER = re.compile(rb"(?=(?!\0{4})...[\0-\x0f]\0{4}(?!\0{4})....)", re.S)


@frozen
class Damage:
    cause: str
    size: int  # in bytes; it may span several records


def is_container(path: Path) -> bool:
    with path.open("rb") as file:
        return _length(file.read(_HEADER.size)) is not None


def scan(path: Path) -> Iterator[tuple[int, bytes | Damage]]:
    """Each record's offset and data, one at a time. After a damaged length it goes on at the next sound one."""
    with path.open("rb") as file:
        end = os.fstat(file.fileno()).st_size
        offset = 0
        while offset < end:
            record = read(file, offset)
            yield offset, record
            offset += record.size if isinstance(record, Damage) else framed_size(record)


def framed_size(data: bytes) -> int:
    return _HEADER.size + len(data) + _FOOTER.size


def read(file: IO[bytes], offset: int) -> bytes | Damage:
    file.seek(offset)
    length = _length(file.read(_HEADER.size))
    if length is None:
        return Damage("its length is damaged", _next_header(file, offset + 1) - offset)
    if length > limits.TFRECORD_BYTES:
        cause = f"it is over the limit of {limits.TFRECORD_BYTES >> 20} MB for a record"
        return Damage(cause, _HEADER.size + length + _FOOTER.size)
    data = file.read(length)
    footer = file.read(_FOOTER.size)
    if len(footer) == _FOOTER.size and _FOOTER.unpack(footer)[0] == _checksum(data):
        return data
    cause = "its checksum is wrong" if len(footer) == _FOOTER.size else "it is cut short"
    return Damage(cause, _next_header(file, offset + 1) - offset)  # its length may be wrong too, if bytes were lost


def byte_features(example: bytes) -> dict[str, bytes]:
    """The features that hold one byte string. Raises ValueError if this is no Example."""
    try:
        message = protobuf.parse(_example_class(), example)
    except ValueError:
        raise ValueError(_NO_EXAMPLE) from None
    # At the levels that we read, every field of an Example has a length.
    if protobuf.has_unknown_numbers(message):
        raise ValueError(_NO_EXAMPLE)
    features = {}
    for entry in message.features.feature:
        strings = entry.value.bytes_list.value
        if len(strings) == 1:
            features[entry.key.decode()] = strings[0]
    return features


@cache
def _example_class() -> Any:
    """`tf.train.Example`, less its lists of floats and of integers."""
    messages = {
        "Example": {"features": protobuf.Field(1, "Features")},
        "Features": {"feature": protobuf.Field(1, "FeatureEntry", repeated=True)},  # a map, as it is stored
        "FeatureEntry": {"key": protobuf.Field(1, "bytes"), "value": protobuf.Field(2, "Feature")},
        "Feature": {"bytes_list": protobuf.Field(1, "BytesList")},
        "BytesList": {"value": protobuf.Field(1, "bytes", repeated=True)},
    }
    return protobuf.make_message_class("Example", messages)


def _checksum(data: bytes) -> int:
    """TensorFlow's masked CRC-32C: rotated right by 15 bits, plus a constant."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _length(header: bytes) -> int | None:
    if len(header) < _HEADER.size:
        return None
    length, checksum = _HEADER.unpack(header)
    return length if checksum == _checksum(header[:8]) else None


def _next_header(file: IO[bytes], start: int) -> int:
    """Or else the end of the file."""
    while True:
        file.seek(start)
        block = file.read(_BLOCK + _HEADER.size)
        for match in _LIKELY_HEADER.finditer(block):
            if _length(block[match.start() : match.start() + _HEADER.size]) is not None:
                return start + match.start()
        if len(block) <= _BLOCK:
            return start + len(block)
        start += _BLOCK
