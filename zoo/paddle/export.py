"""Writing Paddle's inference programs, and running them."""

from pathlib import Path

from zoo.backend import Artifact, Format, Runner
from zoo.paddle.runtime import open_program, write_program


def _open(path: Path, artifact: Artifact) -> Runner:
    return open_program(path, artifact.spec, "float32")


FORMATS = {"paddle": Format(write_program, _open, "NCHW", {"float32": ""})}
