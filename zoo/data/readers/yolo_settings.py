"""What states a YOLO data set's splits and class names: data.yaml, Darknet's .data file, or plain lists."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import field, frozen

from zoo.base import schema
from zoo.base.errors import ZooError, abridge, nearest
from zoo.base.notes import Notes, note
from zoo.data.labels import numbered
from zoo.data.listing import Folder
from zoo.data.readers.image_paths import locate, locate_tail
from zoo.data.split_names import SPLITS, WHOLE, split_in
from zoo.files.text import peek, read_labels, read_text, read_yaml

EXTENSIONS = (".yaml", ".yml", ".data")
_YAML_KEYS = ("train", "val", "test", "names", "nc", "path", "kpt_shape", "flip_idx", "download", "kpt_names")
_DARKNETS_OWN_NAMES = ("coco.names", "voc.names", "openimages.names", "9k.names")  # which lie in its data/ folder

Names = tuple[str, ...]  # of the classes; empty where no file gives them


@frozen
class Settings:
    """`places` are the folders or lists of each split. They are empty unless all but the test's exist."""

    file: Path | None = None
    places: dict[str, list[Path]] = field(factory=dict)
    names: Names = ()
    has_poses: bool = False


def find_settings(folders: Iterable[Folder]) -> Settings:
    """Those of the first folder that has any."""
    for folder in folders:
        yaml_files = [Path(folder.join(name)) for name in folder.files_ending(".yaml", ".yml")]
        for pattern in ("names", r"(?im)^train *: *\S"):
            if files := [file for file in yaml_files if re.search(pattern, read_text(file))]:
                return _pick_yaml(files)
        data_files = [Path(folder.join(name)) for name in folder.files_ending(".data")]
        darknets = [read_settings(file) for file in data_files if re.search(r"(?im)^\s*classes\s*=", peek(file))]
        usable = [settings for settings in darknets if settings.places] or darknets
        if len(usable) > 1:
            raise ZooError(f"{abridge(settings.file for settings in usable)} each describe a data set. Name one.")
        if usable:
            return usable[0]
    return Settings()


def _pick_yaml(files: list[Path]) -> Settings:
    """Copies of a tool's own files, such as coco.yaml, often lie beside the data set's."""
    candidates = []
    for file in files:
        with Notes().collecting(), suppress(ZooError):
            candidates.append(_read_yaml(file))
    candidates = [settings for settings in candidates if settings.names] or candidates
    if len({settings.names for settings in candidates}) > 1:
        candidates = [settings for settings in candidates if settings.places] or candidates
        usual = [settings for settings in candidates if settings.file and settings.file.stem in ("data", "dataset")]
        candidates = usual or candidates
        if len({settings.names for settings in candidates}) > 1:
            raise ZooError(f"{abridge(settings.file for settings in candidates)} name other classes. Give one as data.")
        note(f"the classes are those of {candidates[0].file}, and not of the other YAML files beside it.")
    chosen = candidates[0].file if candidates else None
    return _read_yaml(chosen or files[0])  # again, for its notes or its error


def read_settings(file: Path) -> Settings:
    return _read_darknet(file) if file.suffix.lower() == ".data" else _read_yaml(file)


def _read_darknet(file: Path) -> Settings:
    values = {}
    for line in read_text(file).splitlines():
        setting, _, _ = line.partition(" #")
        key, equals, value = setting.partition("=")
        if equals and not key.strip().startswith(("#", ";")):
            values[key.strip().lower()] = value.strip()

    def find(key: str) -> Path | None:
        """Its paths start where Darknet ran: at the file's folder, or above it."""
        places = [locate_tail(folder, values[key]) for folder in (file.parent, file.absolute().parent.parent)]
        return next((Path(place) for place in places if os.path.isfile(place)), None)

    names_file = find("names") if values.get("names") else None
    names = tuple(read_labels(names_file)) if names_file else ()
    if names and values.get("classes", str(len(names))) != str(len(names)):
        raise ZooError(f"{file} has {values['classes']:.20} classes, and {names_file} {len(names)}. Make them agree.")
    places = {}
    for key, split in SPLITS.items():
        if values.get(key) and (place := find(key)):
            places[split] = [place]
        elif values.get(key):
            note(f"{file}: {values[key]:.200} does not exist, so it gives no {split} split.")
    return Settings(file, places if "train" in places else {}, names)


def _read_yaml(file: Path) -> Settings:
    content = schema.structure(read_yaml(file), dict[str, Any], str(file))
    settings = {key.lower(): value for key, value in content.items()}
    for key in settings:
        if key not in (*_YAML_KEYS, *SPLITS) and (meant := nearest(key, set(_YAML_KEYS) - settings.keys(), 0.7)):
            note(f"{file}: the key {key!r:.40} is unknown, and is not read. Did you mean {meant[0]!r}?")
    return Settings(file, _find_places(file, settings), _parse_names(file, settings), "kpt_shape" in settings)


def _find_places(file: Path, settings: dict[str, Any]) -> dict[str, list[Path]]:
    """Such files often hold the paths of another machine."""
    roots = [file.parent / str(settings.get("path") or ""), file.parent]
    places: dict[str, list[Path]] = {}
    for key, split in SPLITS.items():
        value = settings.get(key) or []
        entries = value if isinstance(value, list) else [value]
        for entry in map(str, entries):
            if place := _find_entry(entry, roots):
                places.setdefault(split, []).append(place)
            elif split != "test":
                note(f"{file}: {entry:.200} does not exist, so the folders give the splits.")
                return {}
    return places


def _find_entry(entry: str, roots: list[Path]) -> Path | None:
    for spelling in (entry.removeprefix("../"), entry):  # Roboflow writes ../train for a folder beside the file
        for root in roots:
            place = locate(root, spelling)
            if os.path.exists(place):
                return Path(place)
    # Of another machine's path, the longest end that is here. One folder alone, such as images/, could be any split's.
    parts = entry.replace("\\", "/").strip("/").split("/")
    ends = [parts[start:] for start in range(1, len(parts)) if start < len(parts) - 1 or split_in(parts[-1:]) != WHOLE]
    return next(filter(os.path.exists, (roots[-1].joinpath(*end) for end in ends)), None)


def _parse_names(file: Path, settings: dict[str, Any]) -> Names:
    names = settings.get("names") or []
    if isinstance(names, dict):
        by_number = {str(key): value for key, value in names.items()}
        names = [by_number.get(number) for number in numbered(len(names))]
    if not isinstance(names, list) or not all(type(name) in (str, int) for name in names):
        raise ZooError(f"{file}: names must list the classes from 0 up, as text. Quote any such as no, on or 1.5.")
    if names and "nc" in settings and str(settings["nc"]) != str(len(names)):
        raise ZooError(f"{file} has nc {settings['nc']!r:.20} and {len(names)} names. Make them agree.")
    return tuple(map(str, names))


def find_names(folders: Iterable[Folder]) -> Names:
    """From the first folder that has a list of them."""
    for folder in folders:
        for ending in ("classes.txt", ".names", "_darknet.labels", "labels.txt", "label_list.txt"):
            files = [name for name in folder.files_ending(ending) if ending == ".names" or name.lower() == ending]
            if files:
                return _pick_names(folder, files)
    return ()


def _pick_names(folder: Folder, files: list[str]) -> Names:
    users_own = [name for name in files if name.lower() not in _DARKNETS_OWN_NAMES] or files
    lists = {tuple(read_labels(folder.join(name))) for name in users_own}
    if len(lists) > 1:
        raise ZooError(f"{folder.path} has several lists of class names: {abridge(users_own)}. Keep one.")
    if spare := [name for name in files if name not in users_own]:
        note(f"{folder.path}: the classes are those of {users_own[0]}, and not of {abridge(spare)}.")
    return lists.pop()
