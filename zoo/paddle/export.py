"""Paddle's inference programs as a format of export."""

import warnings
from pathlib import Path

from zoo.backends.export_format import Artifact, ExportFormat
from zoo.backends.protocol import Runner
from zoo.paddle.programs import open_program, write_program
from zoo.paddle.runtime import precisions


def _write_program(path: Path, artifact: Artifact) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Tensor do not have 'place'", UserWarning)  # from inside `paddle.where`
        write_program(path, artifact)


def _open_program(path: Path, artifact: Artifact) -> Runner:
    return open_program(path, artifact.spec, artifact.precision)


_AT_RUN_TIME = "the program stays float32 and is checked in bfloat16, which `enable_onednn_bfloat16()` switches on"
_PRECISIONS = {"float32": ""}
if "bfloat16" in precisions("predict"):
    _PRECISIONS["bfloat16"] = _AT_RUN_TIME
FORMATS = {"paddle": ExportFormat(_write_program, _open_program, "NCHW", _PRECISIONS)}
