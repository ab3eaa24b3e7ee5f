"""Text and YAML files, as editors save them."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from zoo.base import limits
from zoo.base.errors import ZooError, reason
from zoo.base.notes import note
from zoo.files.paths import PathLike, existing_file

PEEK_BYTES = 2**16
_LEGACY = "windows-1252"
_NOT_ASCII = bytes(range(128, 256))
_CONTROL_CHARACTER = re.compile(r"[\x01-\x08\x0e-\x19]")
_NUMBERED_LABEL = re.compile(r"(\d+)(?::\s*|[\s,]+)(.+)")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 1e-3 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


class _UntaggedLoader(_Loader):
    """Reads a value that Python dumped with a tag, such as !!python/tuple, as the plain data under the tag."""

    def construct_untagged(self, tag: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        if isinstance(node, yaml.SequenceNode):
            return self.construct_sequence(node, deep=True)
        return self.construct_scalar(node)


_UntaggedLoader.add_multi_constructor("tag:yaml.org,2002:python/", _UntaggedLoader.construct_untagged)


def read_text(path: PathLike, limit: int = limits.TEXT_BYTES) -> str:
    """With every line end a newline, and without DOS's mark for the end of a file."""
    text = decode(bytes(_read_bytes(path, limit)), str(path))
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def decode(data: bytes, origin: str, legacy: str = _LEGACY) -> str:
    """By its byte-order mark or XML declaration, or else as UTF-8, or else as `legacy`, with a note."""
    from bs4.dammit import EncodingDetector, UnicodeDammit

    if not data:  # UnicodeDammit would warn that it replaced characters
        return ""
    declared = EncodingDetector.find_declared_encoding(data) or "utf-8"
    if declared.startswith("utf"):  # some writers declare UTF-16 and write UTF-8
        declared = "utf-8"
    decoded = UnicodeDammit(data, user_encodings=[declared, "utf-8", legacy, "latin-1"])
    text = decoded.unicode_markup or ""
    encoding = decoded.original_encoding or declared
    is_guess = not (encoding.startswith("utf") or encoding == declared)
    if "\0" in text or (is_guess and _CONTROL_CHARACTER.search(text)):
        raise ZooError(f"{origin} is not text. Save it as UTF-8.")
    if is_guess:
        note(
            f"{origin} is not UTF-8, and is read as {encoding}. If its names look wrong, save it as UTF-8.",
            "files are not UTF-8",
        )
    return text


def peek(path: PathLike) -> str:
    """A file's start, which tells its format. It need not be text. Empty if it cannot be read."""
    from bs4.dammit import UnicodeDammit

    try:
        with open(path, "rb") as file:
            start = file.read(PEEK_BYTES)
    except OSError:
        return ""
    if len(start) == PEEK_BYTES:
        start = start.rstrip(_NOT_ASCII)  # which may be half a character
    decoded = UnicodeDammit(start or b"\0", user_encodings=["utf-8", _LEGACY, "latin-1"])
    return (decoded.unicode_markup or "").replace("\0", "").replace("\r", "\n")


def contains(path: PathLike, pattern: re.Pattern[bytes]) -> bool:
    """Whether a short ASCII pattern is anywhere in a file, which is read piece by piece. False if it cannot be read."""
    tail = b""
    with suppress(OSError), open(path, "rb") as file:
        while block := file.read(2**20):
            text = tail + block.replace(b"\0", b"")
            if pattern.search(text):
                return True
            tail = text[-(2**10) :]
    return False


def _read_bytes(path: PathLike, limit: int) -> bytearray:
    data = bytearray()
    with existing_file(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size  # 0 for a pipe, so what is read is counted too
        while size <= limit and (block := file.read(2**20)):
            data += block
            size = max(size, len(data))
    if size > limit:
        raise ZooError(f"{path} is over the limit of {limit >> 20} MB for this kind of text file. Check the path.")
    return data


def parse_yaml(text: str, where: str, drops_python_tags: bool = False) -> Any:
    try:
        _check_size(text)
        return yaml.load(text, _UntaggedLoader if drops_python_tags else _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ZooError(f"{where}{line}: {error.problem}. Correct the YAML.") from None
    except Exception as error:  # a value that does not suit its tag raises whatever its constructor does
        raise ZooError(f"{where}: {reason(error)}. Correct the YAML.") from None


def _check_size(text: str) -> None:
    """From the events alone: libyaml overflows the stack on deep nesting, and aliases multiply what we walk."""
    # Each open collection's anchor, with `values` and `deepest` as they were before it.
    open_collections: list[tuple[str | None, int, int]] = []
    anchors: dict[str | None, tuple[int, int]] = {}  # the values and the depth that each stands for
    values = 0
    deepest = 0  # the deepest level yet inside the innermost open collection, counted from the top
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values, deepest))
            anchors[event.anchor] = (limits.YAML_VALUES, 0)  # an alias inside itself never ends
            values += 1
            deepest = len(open_collections)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, deepest_before = open_collections.pop()
            anchors[anchor] = (values - values_before, deepest - len(open_collections))
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.NodeEvent):  # a scalar or an alias
            if isinstance(event, yaml.ScalarEvent):
                anchors[event.anchor] = (1 + len(event.value) // 16, 0)  # a long text counts as several
            count, depth = anchors.get(event.anchor, (1, 0))
            values += count
            deepest = max(deepest, len(open_collections) + depth)
        _check_limit(deepest, limits.YAML_DEPTH, "levels of nesting")
        _check_limit(values, limits.YAML_VALUES, "values, with its aliases expanded")
        if isinstance(event, yaml.ScalarEvent):
            _check_limit(len(event.value), limits.YAML_WORD, "characters in one value")


def _check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise ValueError(f"it passes the limit of {limit:,} {unit}")


def read_yaml(path: PathLike, drops_python_tags: bool = False) -> Any:
    return parse_yaml(read_text(path, limits.YAML_BYTES), str(path), drops_python_tags)


def read_packaged_yaml(path: Path) -> Any:
    """A file of ours, whose encoding is known."""
    return parse_yaml(path.read_text("utf-8"), str(path))


def read_labels(path: PathLike) -> list[str]:
    """One name a line. Blank lines may end the file; elsewhere one would shift every class after it."""
    labels = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if "" in labels:
        raise ZooError(f"{path}, line {labels.index('') + 1} is blank. Give one class name a line.")
    # Teachable Machine and PaddleClas put each class's number before its name.
    matches = filter(None, map(_NUMBERED_LABEL.fullmatch, labels))
    by_number = {match[1]: match[2] for match in matches}
    numbers = list(map(str, range(len(labels))))
    return [by_number[number] for number in numbers] if by_number.keys() == set(numbers) else labels
