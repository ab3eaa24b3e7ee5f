"""Text and YAML files, as editors save them."""

import codecs
import os
import re
from typing import Any

import yaml

from zoo.base import limits
from zoo.base.errors import ZooError, reason
from zoo.files.paths import PathLike, existing_file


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


def read_text(path: PathLike, limit: int = limits.TEXT_BYTES, encoding: str | None = None) -> str:
    """UTF-16 with a byte-order mark, or else `encoding`, UTF-8 or Windows-1252; with every line end a newline."""
    data = _read_bytes(path, limit)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    else:
        encodings = [encoding or "utf-8-sig", "utf-8-sig", "cp1252"]
    for candidate in encodings:
        try:
            text = data.decode(candidate)
        except (UnicodeError, LookupError):
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise ZooError(f"{path} is not text. Save it as UTF-8.")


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


def parse_yaml(text: str, where: str) -> Any:
    try:
        _check_size(text)
        return yaml.load(text, _Loader)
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


def read_yaml(path: PathLike) -> Any:
    return parse_yaml(read_text(path, limits.YAML_BYTES), str(path))


def read_labels(path: PathLike) -> list[str]:
    """One name a line. Blank lines may end the file; elsewhere one would shift every class after it."""
    labels = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if "" in labels:
        raise ZooError(f"{path}, line {labels.index('') + 1} is blank. Give one class name a line.")
    return labels
