"""Writing Paddle's inference programs, and running them."""

from pathlib import Path

from zoo.backends.export_format import Artifact, ExportFormat
from zoo.backends.protocol import Runner
from zoo.paddle.runtime import open_program, precisions, write_program


def _open_program(path: Path, artifact: Artifact) -> Runner:
    return open_program(path, artifact.spec, artifact.precision)


_AT_RUN_TIME = "the program stays float32 and is checked in bfloat16, which `enable_onednn_bfloat16()` switches on"
_PRECISIONS = {"float32": ""}
if "bfloat16" in precisions("predict"):
    _PRECISIONS["bfloat16"] = _AT_RUN_TIME
FORMATS = {"paddle": ExportFormat(write_program, _open_program, "NCHW", _PRECISIONS)}
