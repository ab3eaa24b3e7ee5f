"""Writing Paddle's inference programs, and running them."""

from pathlib import Path

from zoo.backends.export_format import Artifact, Format, Runner
from zoo.paddle.runtime import inference_precisions, open_program, write_program


def _open(path: Path, artifact: Artifact) -> Runner:
    return open_program(path, artifact.precision)


_AT_RUN_TIME = "the program stays float32 and is checked in bfloat16, which `enable_onednn_bfloat16()` switches on"
_PRECISIONS = {"float32": ""} | ({"bfloat16": _AT_RUN_TIME} if "bfloat16" in inference_precisions() else {})
FORMATS = {"paddle": Format(write_program, _open, "NCHW", _PRECISIONS)}
