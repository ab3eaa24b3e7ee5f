"""The page of the Python API, from signatures and docstrings."""

import inspect
import textwrap
from collections.abc import Iterator

import attrs
from docstring_parser import google

import zoo
from scripts.reference import public
from scripts.reference.markdown import format_prose, format_table
from zoo.training.callbacks import Event

_INTRODUCTION = """\
The names on this page are public, and [keep working](../compatibility.md) in later releases. `help(zoo.NAME)` gives the
same text, with the types. Whatever your input can cause raises `zoo.ZooError`, and notes go to the logger `zoo`."""
_WIDTH = 96


def list_blocks() -> Iterator[str]:
    exports = public.find_exports()
    yield "# Python API"
    yield _INTRODUCTION
    of_zoo = {title: value for title, value in sorted(exports.items()) if title.count(".") == 1}
    functions = {title: value for title, value in of_zoo.items() if not inspect.isclass(value)}
    classes = {title: value for title, value in of_zoo.items() if inspect.isclass(value)}
    yield format_table(("Name", "Purpose"), (_format_summary(*entry) for entry in (functions | classes).items()))
    for heading, entries in (("Functions", functions), ("Classes", classes)):
        yield f"## {heading}"
        for title, value in entries.items():
            yield from _describe_export(title, value)
    yield "## Results"
    yield "The functions above give these objects. You read their attributes, and never make one."
    for record in sorted((*public.RECORDS, Event), key=lambda record: record.__name__):
        yield f"### {record.__name__}"
        yield from _describe(record)
    yield "## Parts for your own loop"
    yield "`zoo.tf` and `zoo.paddle` have the same names. A part that is used alike on both is listed once."
    for name in zoo.tf.__all__:
        titles = f"zoo.tf.{name}", f"zoo.paddle.{name}"
        of_tf, of_paddle = ("\n\n".join(_describe_export(title, exports[title])) for title in titles)
        if of_tf.replace("zoo.tf.", "zoo.paddle.") == of_paddle.replace("zoo.tf.", "zoo.paddle."):
            yield of_tf.replace(f"### {titles[0]}", f"### {' and '.join(titles)}")
        else:
            yield from (of_tf, of_paddle)


def _format_summary(title: str, value: object) -> tuple[str, str]:
    first_line = public.read_docstring(value).splitlines()[0]
    return f"[`{title}`](#{title.replace('.', '').lower()})", format_prose(first_line.split(". ")[0].rstrip("."))


def _describe_export(title: str, value: object) -> Iterator[str]:
    yield f"### {title}"
    if public.list_parameters(title, value):
        yield _format_signature(title, title, value)
    yield from _describe(value)
    members = public.find_members(title, value)
    if properties := {name: member for name, member in members.items() if isinstance(member, property)}:
        rows = [(f"`{name.rpartition('.')[2]}`", public.read_docstring(each)) for name, each in properties.items()]
        yield format_table(("Property", "Meaning"), rows)
    for name, member in members.items():
        if callable(member):
            short_name = ".".join(name.split(".")[-2:])
            yield f"#### {short_name}"
            yield _format_signature(short_name, name, member)
            yield from _describe(member)


def _format_signature(shown_name: str, title: str, value: object) -> str:
    parameters = [_without_type(parameter) for parameter in public.list_parameters(title, value)]
    call = textwrap.fill(f"{shown_name}{inspect.Signature(parameters)}", _WIDTH, subsequent_indent="    ")
    return f"```python\n{call}\n```"


class _RecordDefault(str):
    def __repr__(self) -> str:
        return f"{self}()"


def _without_type(parameter: inspect.Parameter) -> inspect.Parameter:
    kind = type(parameter.default)
    default = _RecordDefault(kind.__name__) if attrs.has(kind) else parameter.default
    return parameter.replace(annotation=parameter.empty, default=default)


def _describe(value: object) -> Iterator[str]:
    text, _, example = public.read_docstring(value).partition("Example:\n")
    parsed = google.parse(text)
    yield format_prose((parsed.description or "").strip())
    for kind, title in (("param", "Argument"), ("attribute", "Attribute")):
        if entries := [entry for entry in parsed.params if entry.args[0] == kind]:
            rows = [(f"`{entry.arg_name}`", format_prose(entry.description or "")) for entry in entries]
            yield format_table((title, "Meaning"), rows)
    if returned := text.partition("Returns:\n")[2].partition("\n\n")[0]:  # the parser takes a colon for a type's end
        yield f"**Returns:** {format_prose(' '.join(returned.split()))}"
    for raised in parsed.raises:
        yield f"**Raises `{raised.type_name}`:** {format_prose(raised.description or '')}"
    if example:
        yield f"```pycon\n{textwrap.dedent(example).replace('  # doctest: +SKIP', '')}\n```"
