"""Which files make up a program, from its folder or any one of them."""

import os
import re
from pathlib import Path

from zoo.base.errors import ZooError, abridge
from zoo.importers.paddle.pir import is_pir
from zoo.weights.formats.file_format import Probe

_PARAMS_SUFFIXES = (".pdiparams", ".pdiparams.info")
_FLUID_PARAMS = ("__params__", "params", "__params__.pdiparams")
_TOOLKIT_YAML = re.compile(r"(infer|deploy)\w*\.ya?ml", re.IGNORECASE)  # any other may describe a model of ours
_TENSOR_START = bytes(16)  # two versions, and the count of sequence levels
_BLOCK_TAG = b"\x0a"


def is_program(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    if path.suffix.lower() == ".json":
        return is_pir(Probe(path).start)
    if path.name == "model":  # PaddleOCR's first releases
        return Probe(path).start.startswith(_BLOCK_TAG) and os.path.isfile(path.with_name("params"))
    return path.suffix.lower() == ".pdmodel" or path.name == "__model__"


def list_programs(folder: Path) -> list[Path]:
    """A program that was saved in both dialects counts once, as PIR."""
    try:
        names = [name for name in os.listdir(folder) if name.lower().endswith((".json", "model", "model__"))]
    except OSError:
        return []
    programs = [folder / name for name in sorted(names) if is_program(folder / name)]
    return [path for path in programs if path.suffix != ".pdmodel" or path.with_suffix(".json") not in programs]


def belongs_to_program(path: Path) -> bool:
    """Whether it is a program, its folder, its tensors or the YAML beside it."""
    if os.path.isdir(path):
        return bool(list_programs(path))
    if not os.path.isfile(path):
        return False
    if is_program(path) or path.name.lower().endswith(_PARAMS_SUFFIXES):
        return True
    return is_toolkit_yaml(path) or (Probe(path).start.startswith(_TENSOR_START) and bool(list_programs(path.parent)))


def is_toolkit_yaml(path: Path) -> bool:
    return bool(_TOOLKIT_YAML.fullmatch(path.name) and os.path.isfile(path) and list_programs(path.parent))


def find_program(path: Path) -> Path:
    if is_program(path) or path.suffix.lower() == ".pdmodel":
        return path
    folder = path if os.path.isdir(path) else path.parent
    programs = list_programs(folder)
    if path.name.lower().endswith(_PARAMS_SUFFIXES):
        stem = path.name[: path.name.lower().rindex(".pdiparams")]
        programs = [program for program in programs if program.stem == stem] or programs
    if not programs:
        raise ZooError(
            f"{path} holds tensors without names, and their program is not beside it. Put its .json or .pdmodel file "
            "in that folder."
        )
    if len(programs) > 1:
        raise ZooError(f"{folder} holds several Paddle programs: {abridge(p.name for p in programs)}. Name one.")
    return programs[0]


def find_params(program: Path, given: Path) -> Path | None:
    """The one file with all its tensors. None where each has a file of its own."""
    if given.suffix.lower() == ".pdiparams":
        return given
    candidates = [program.with_suffix(".pdiparams"), *map(program.with_name, _FLUID_PARAMS)]
    others = sorted(program.parent.glob("*.pdiparams"))
    if len(others) == len(list_programs(program.parent)) == 1:
        candidates += others
    return next(filter(os.path.isfile, candidates), None)


def find_tensor_file(program: Path, name: str) -> Path:
    folder = program.parent
    if "\0" in name or Path(name).is_absolute() or not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise ZooError(f"{program} has the tensor {name!r:.100}, whose file lies outside its folder. Export it again.")
    if os.path.isfile(folder / name):
        return folder / name
    if os.path.isfile(program.with_suffix(".pdparams")):
        raise ZooError(f"{program} was saved for training. Export the model with paddle.jit.save or its toolkit.")
    expected = program.with_suffix(".pdiparams").name if program.suffix else "__params__"
    raise ZooError(
        f"{program} lacks its weights: there is no {expected}, and no file {name!r:.100}. Put them beside it."
    )
