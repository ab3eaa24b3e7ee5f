"""The files of a folder that no reader took: the system's, and label files."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from zoo.base.errors import abridge
from zoo.base.notes import note
from zoo.data.evidence import Source
from zoo.data.image_names import mentions_images, stem_of
from zoo.files.text import peek

_LABEL_EXTENSIONS = (".xml", ".json", ".jsonl", ".txt", ".csv", ".tsv")
_NOT_LABELS = re.compile("readme|licen[cs]e|submission|sha\\d*sum|md5sum", re.I)
_MOST_TO_OPEN = 100


def note_system_files(source: Source) -> None:
    if source.is_file:
        return
    counts = Counter[str]()
    links: list[str] = []
    for folder in source.folder.walk():
        counts.update(folder.count_system_images())
        links += map(folder.join, folder.links_upwards)
    if counts.total():
        note(f"{source.path}: left out {counts.total()} thumbnails and system files, in {abridge(+counts)}.")
    if links:
        note(f"{source.path}: left out {len(links)} links to a parent folder: {abridge(links, 3)}.")


def note_unread(source: Source, layout: str, explained: Iterable[str]) -> None:
    if unread := _find_label_files(source, explained):
        note(
            f"{source.path} is read as {layout}, which leaves {len(unread)} label files unread: {abridge(unread, 3)}. "
            "If they hold your labels, give their file or folder as the data, or choose with --reader."
        )


def describe_unread(source: Source) -> str:
    """What to add to the refusal of a source that no reader knows."""
    if unread := _find_label_files(source, ()):
        return f" It has {abridge(unread, 3)}, which may be the labels of another task."
    if not source.is_file and (archives := source.folder.files_ending(".zip")):
        return f" If the data is in {abridge(archives, 3)}, name the archive."
    return ""


def _find_label_files(source: Source, explained: Iterable[str]) -> list[str]:
    """The files that bear an image's name or name images, less those explained. From the source's folder on."""
    if source.is_file:
        return []
    folders = list(source.folder.walk())
    known = set(explained)
    files = [folder.join(name) for folder in folders for name in folder.files_ending(*_LABEL_EXTENSIONS)]
    files = [file for file in files if file not in known]
    if not files:
        return []
    known = set(map(os.path.abspath, known))  # some readers spell a path in full
    files = [file for file in files if os.path.abspath(file) not in known]
    stems = {stem_of(name) for folder in folders for name in folder.images}
    namesakes = {file for file in files if stem_of(os.path.basename(file)) in stems}
    others = (file for file in files if file not in namesakes and not _NOT_LABELS.search(os.path.basename(file)))
    tables = {file for file in islice(others, _MOST_TO_OPEN) if mentions_images(peek(file))}
    return [os.path.relpath(file, source.path) for file in files if file in namesakes or file in tables]
