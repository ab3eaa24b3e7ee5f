"""The page of the command line, from its commands' own help."""

import inspect
from collections.abc import Iterator

import click

from scripts.reference.markdown import format_prose, format_table
from zoo.cli.main import cli

_OUTPUT = """\
`zoo COMMAND --help` gives the same text as this page. With `--json`, a command prints one JSON document to stdout.
Notes and progress always go to stderr."""


def list_blocks() -> Iterator[str]:
    yield "# Commands"
    yield format_prose(inspect.cleandoc(cli.help or "").partition("\n\n")[2])
    yield _OUTPUT
    for name, command in cli.commands.items():
        context = click.Context(command, info_name=name)
        yield f"## zoo {name}"
        yield f"```text\nzoo {name} {' '.join(command.collect_usage_pieces(context))}\n```"
        yield format_prose(inspect.cleandoc(command.help or ""))
        options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
        yield format_table(("Option", "Meaning"), (_format_option(option, context) for option in options))


def _format_option(option: click.Option, context: click.Context) -> tuple[str, str]:
    usage, meaning = option.get_help_record(context) or ("", "")
    if "|" not in usage:
        return f"`{usage}`", format_prose(meaning)
    flags, _, choices = usage.rpartition(" ")  # GitHub and MkDocs disagree on a bar in a table's code
    listed = " or ".join(f"`{choice}`" for choice in choices.strip("[]").split("|"))
    return f"`{flags}`", f"{listed}. {format_prose(meaning)}"
