"""Writing a folder that is ready for the hub: the model file and its card. The folder's other files are not touched."""

import logging
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from zoo.base.arrays import Weights
from zoo.base.errors import ZooError
from zoo.files.paths import atomic
from zoo.graph.int8 import Int8Model
from zoo.graph.spec import ModelSpec
from zoo.loading import model_card
from zoo.loading.reference import Ref
from zoo.loading.repository import MODEL_FILE, WEIGHT_FILES
from zoo.weights.formats import safetensors
from zoo.weights.formats.file_format import Probe

log = logging.getLogger(__name__)

_CARD = "README.md"


def check_folder(folder: Path) -> None:
    """Refuse a folder whose weights we would destroy or hide. Only an earlier model file of ours is replaced."""
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise ZooError(f"{folder} exists, and is not a folder. Choose another name.")
    for name in WEIGHT_FILES:
        file = folder / name
        if os.path.lexists(file) and not (name == MODEL_FILE and _is_replaceable(file)):
            raise ZooError(f"{file} is another library's, or is damaged. Move it, or choose another folder.")


def _is_replaceable(file: Path) -> bool:
    """Beside a pointer of Git LFS, a config tells of another library."""
    if Probe(file).is_lfs_pointer:
        return not os.path.exists(file.with_name("config.json"))
    return safetensors.is_model_file(file)


def write_folder(folder: Path, spec: ModelSpec, weights: Weights, source: Ref, int8: Int8Model | None = None) -> None:
    """`source` is where the weights came from. Both files are written in full before either takes its place."""
    card = folder / _CARD
    keeps_card = _is_users_card(card)
    is_new = not os.path.exists(folder)
    try:
        with ExitStack() as staged:
            if not keeps_card:
                text = model_card.render(spec, int8.weights if int8 else weights, source)
                staged.enter_context(atomic(card)).write_bytes(text)
            safetensors.write(staged.enter_context(atomic(folder / MODEL_FILE)), spec, weights, int8=int8)
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise
    if keeps_card:
        log.warning(
            "%s is your own or was edited, so it stays as it is. Check that it fits this model, or for a new model "
            "card, remove it and save again.",
            card,
        )


def _is_users_card(card: Path) -> bool:
    if not os.path.lexists(card):
        return False
    try:
        content = card.read_bytes()
    except OSError:
        return True
    return bool(content.strip()) and not model_card.is_unedited(content)
