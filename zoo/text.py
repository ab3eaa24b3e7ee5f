"""Text and YAML files, as editors save them."""

import codecs
import re
from typing import Any

import yaml

from zoo.errors import ZooError, reason
from zoo.files import PathLike, existing_file

MAX_TEXT_BYTES = 4 * 2**20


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


def read_text(path: PathLike, limit: int = MAX_TEXT_BYTES, encoding: str | None = None) -> str:
    """UTF-16 with a byte-order mark, or else `encoding`, UTF-8 or Windows-1252; with every line end a newline."""
    with existing_file(path).open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise ZooError(f"{path} is over {limit >> 20} MB, too large for this kind of text file. Check the path.")
    encodings = (
        ["utf-16"]
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        else [encoding or "utf-8-sig", "utf-8-sig", "cp1252"]
    )
    for each in encodings:
        try:
            text = data.decode(each)
        except (UnicodeError, LookupError):
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise ZooError(f"{path} is not text. Save it as UTF-8.")


def parse_yaml(text: str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ZooError(f"{where}{line}: {error.problem}. Correct the YAML.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ZooError(f"{where}: {reason(error)}. Correct the YAML.") from None


def read_yaml(path: PathLike) -> Any:
    return parse_yaml(read_text(path), str(path))


def read_labels(path: PathLike) -> list[str]:
    """One name a line. Blank lines may end the file; elsewhere one would shift every class after it."""
    labels = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if "" in labels:
        raise ZooError(f"{path}, line {labels.index('') + 1} is blank. Give one class name a line.")
    return labels
