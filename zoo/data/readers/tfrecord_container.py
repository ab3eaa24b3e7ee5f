"""The TFRecord container, and the byte strings of the `tf.train.Example` in a record. Neither needs TensorFlow.

A record is its length (8 bytes), the masked CRC-32C of that (4), its data, and the masked CRC-32C of the data (4).
"""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import google_crc32c
from attrs import frozen

from zoo.base import limits

_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
_BLOCK = 2**20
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
        offset, end = 0, os.fstat(file.fileno()).st_size
        while offset < end:
            found = read(file, offset)
            yield offset, found
            offset += found.size if isinstance(found, Damage) else framed_size(found)


def framed_size(data: bytes) -> int:
    return _HEADER.size + len(data) + _FOOTER.size


def read(file: IO[bytes], offset: int) -> bytes | Damage:
    file.seek(offset)
    length = _length(file.read(_HEADER.size))
    if length is None:
        return Damage("its length is damaged", _next_header(file, offset + 1) - offset)
    data, footer = file.read(length), file.read(_FOOTER.size)
    if len(footer) == _FOOTER.size and _FOOTER.unpack(footer)[0] == _checksum(data):
        return data
    cause = "its checksum is wrong" if len(footer) == _FOOTER.size else "it is cut short"
    return Damage(cause, _next_header(file, offset + 1) - offset)  # its length may be wrong too, if bytes were lost


def byte_features(example: bytes) -> dict[str, bytes]:
    """The features that hold one byte string. Raises ValueError if this is no Example."""
    found = {}
    for entry in (entry for features in _fields(example, 1) for entry in _fields(features, 1)):
        values = [value for feature in _fields(entry, 2) for kind in _fields(feature, 1) for value in _fields(kind, 1)]
        if len(values) == 1:
            found[b"".join(_fields(entry, 1)).decode()] = values[0]
    return found


def _checksum(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _length(header: bytes) -> int | None:
    if len(header) < _HEADER.size:
        return None
    length, checksum = _HEADER.unpack(header)
    return length if checksum == _checksum(header[:8]) and length <= limits.TFRECORD_BYTES else None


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


def _fields(message: bytes, number: int) -> Iterator[bytes]:
    """The fields of this number in a protocol buffer. At the levels that we read, every field has a length."""
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        size, position = _varint(message, position)
        if tag & 7 != 2 or position + size > len(message):
            raise ValueError("it is not a tf.train.Example")
        if tag >> 3 == number:
            yield message[position : position + size]
        position += size


def _varint(message: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise ValueError("it is not a tf.train.Example")
