"""Paddle's inference programs as a file format."""

from pathlib import Path

from attrs import evolve

from zoo.files import untrusted
from zoo.files.paths import existing_file
from zoo.importers.paddle import folders, toolkits
from zoo.importers.paddle.dialect import Dialect, in_stream_order
from zoo.importers.paddle.model import make_model, parse
from zoo.importers.paddle.tensors import read_stream
from zoo.weights.checkpoint import PADDLE, Checkpoint
from zoo.weights.formats.file_format import FileFormat

_DESCRIPTION = "a Paddle inference program"
_USUAL_STEMS = ("model", "inference", "__model__")


def _read(path: Path) -> Checkpoint:
    program = folders.find_program(path)
    with untrusted.reading(program, _DESCRIPTION):
        dialect = parse(existing_file(program).read_bytes())
    params = folders.find_params(program, path)
    name = program.absolute().parent.name if program.stem in _USUAL_STEMS else program.stem
    with untrusted.reading(params or program, f"the weights of {program.name}"):
        data = existing_file(params).read_bytes() if params else _join_tensor_files(program, dialect)
        model = make_model(str(path), name or program.stem, dialect, data)
    model = evolve(model, description=toolkits.describe(program.parent))
    return Checkpoint(str(path), "Paddle program", model.program.weights, PADDLE, foreign=model)


def _join_tensor_files(program: Path, dialect: Dialect) -> bytes:
    """Fluid's one file a tensor, as the one stream of later versions."""
    parts = []
    files = {tensor: folders.find_tensor_file(program, tensor.name) for tensor in in_stream_order(dialect.stored)}
    if len({path.resolve() for path in files.values()}) < len(files):
        raise ValueError("two of its tensors have one file")
    for tensor, path in files.items():
        parts.append(existing_file(path).read_bytes())
        with untrusted.reading(path, f"a tensor of {program.name}"):
            read_stream(parts[-1], [tensor])
    return b"".join(parts)


FORMAT = FileFormat(
    "Paddle program",
    _DESCRIPTION,
    (".pdmodel", ".pdiparams"),
    lambda probe: folders.belongs_to_program(probe.path),
    _read,
)
