"""COCO JSON: a file, or a folder with such files in annotations/, in the folders of splits, or at its top."""

import itertools
import json
import logging
from functools import partial
from pathlib import Path
from typing import Any

from zoo.base import limits
from zoo.base.errors import ZooError, abridge
from zoo.data import boxes
from zoo.data.boxes import Annotation, Box
from zoo.data.dataset import Dataset
from zoo.data.images import subfolders
from zoo.data.readers.csv_rows import locate
from zoo.data.splits import WHOLE, Found, split_in
from zoo.files import untrusted
from zoo.files.text import read_text

log = logging.getLogger(__name__)

_SNIFF = 2**16
_NOT_BOXES = ("captions_", "person_keypoints_", "image_info_", "panoptic_", "stuff_")


def read(path: Path) -> Found:
    if path.is_file():
        return {WHOLE: partial(_dataset, path)} if path.suffix.lower() == ".json" else {}
    splits: dict[str, list[Path]] = {}
    for folder in (path, *subfolders(path)):
        for file in filter(_is_coco, sorted(folder.iterdir())):
            splits.setdefault(split_in(file.relative_to(path).parts[::-1]), []).append(file)
    if "train" in splits and WHOLE in splits:  # likely the file that the others were split from
        log.warning("%s names no split, so it is left out.", abridge(splits.pop(WHOLE)))
    for files in splits.values():
        if len(files) > 1:
            raise ZooError(f"{path} has several COCO files for one split: {abridge(files)}. Name one, or keep one.")
    return {split: partial(_dataset, file) for split, (file,) in splits.items()}


def _is_coco(file: Path) -> bool:
    if file.suffix.lower() != ".json" or file.name.startswith((".", *_NOT_BOXES)) or not file.is_file():
        return False
    with file.open("rb") as stream:
        start = stream.read(_SNIFF).replace(b"\0", b"")
    keys = b'"images"', b'"annotations"', *[b'"categories"'] * (file.stat().st_size > _SNIFF)
    return any(key in start for key in keys)


def _dataset(file: Path) -> Dataset:
    with untrusted.reading(file, "COCO JSON with images, annotations and categories"):
        content = json.loads(read_text(file, limits.COCO_BYTES))
        images, categories = (_by_id(content[key], key, file) for key in ("images", "categories"))
        if not images:
            raise ZooError(f"{file} lists no images. Check the path.")
        names = {key: str(categories[key]["name"]).strip() for key in sorted(categories, key=lambda id: id.zfill(20))}
        if blank := [key for key, name in names.items() if not name or categories[key]["name"] is None]:
            raise ZooError(f"{file}: the category {blank[0]:.40} has no name. Give it one.")
        found: dict[str, list[Box]] = {key: [] for key in images}
        for each in content["annotations"]:
            for key, known in (("image_id", images), ("category_id", names)):
                if _id(each[key]) not in known:
                    raise ZooError(f"{file}: an annotation has the unknown {key} {each[key]!r:.40}. Correct it.")
            try:
                x, y, width, height = map(float, each["bbox"])
            except (TypeError, ValueError):
                raise ZooError(f"{file}: the bbox {each['bbox']!r:.60} is not four numbers. Correct it.") from None
            kind = boxes.CROWD if int(each.get("iscrowd") or 0) else boxes.PLAIN
            found[_id(each["image_id"])].append(
                Box((x, y, x + width, y + height), names[_id(each["category_id"])], kind)
            )
        paths = _paths(file, [each["file_name"] for each in images.values()])
        annotations = [
            Annotation(f"{file}, {path.name}", path, found[key], _size(each))
            for (key, each), path in zip(images.items(), paths, strict=True)
        ]
        used = {box.label for each in found.values() for box in each}
        groups = {
            each.get("supercategory") for each in categories.values() if each.get("supercategory") != each["name"]
        }  # Roboflow lists one as a class
    return boxes.dataset(
        str(file),
        annotations,
        len(annotations),
        [name for name in names.values() if name in used or name not in groups],
    )


def _id(value: object) -> str:
    return str(value).removesuffix(".0")


def _by_id(items: list[dict[str, Any]], kind: str, file: Path) -> dict[str, dict[str, Any]]:
    found = {_id(each["id"]): each for each in items}
    if len(found) < len(items):
        raise ZooError(f"{file}: two of its {kind} have one id. Give each its own.")
    return found


def _size(image: dict[str, Any]) -> tuple[float, float] | None:
    width, height = (float(image.get(side) or 0) for side in ("width", "height"))
    return (width, height) if min(width, height) > 1 else None


def _paths(file: Path, names: list[str]) -> list[Path]:
    """The file does not say where its images are, so the usual places are tried, those of its own split first."""
    root, split = file.absolute().parent, split_in([file.name, file.absolute().parent.name])
    near = [place for top in (root, root.parent) for place in (top, *subfolders(top))]
    near += [
        place
        for each in near
        if each.name == "images" or split_in([each.name]) == split != WHOLE
        for place in subfolders(each)
    ]
    own = [place for place in near if split_in(place.parts[:-3:-1]) == split != WHOLE]
    bare = [name.replace("\\", "/").rpartition("/")[2] for name in names]
    for places, spellings in itertools.product(filter(None, (own, near)), (names, bare)):
        sample = spellings[:: max(1, len(names) // 20)]
        hits = [sum(Path(locate(place, name)).is_file() for name in sample) for place in places]
        if max(hits):
            return [Path(locate(places[hits.index(max(hits))], name)) for name in spellings]
    raise ZooError(f"cannot find the images of {file}, such as {names[0]!r:.80}. Put them beside it, or in images/.")
