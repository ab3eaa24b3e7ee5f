"""The files under a folder, listed once for all the readers."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from zoo.base.errors import ZooError, reason
from zoo.data.image_names import extensions, is_image_name
from zoo.data.split_names import split_in
from zoo.files.run_folders import is_run_folder

# Where systems and network drives keep thumbnails, metadata and deleted files.
_SYSTEM_FOLDERS = {
    "__macosx", "@eadir", "@__thumb", "@recycle", "#recycle", "$recycle.bin", "#snapshot", "system volume information",
    "lost+found",
}  # fmt: skip


class _Content(NamedTuple):
    files: list[str]
    subfolders: list["Folder"]
    system_folders: list[str]
    links_upwards: list[str]


class Folder:
    """A folder's files and subfolders in name order, listed on first use.

    Hidden ones are left out. So are the system's folders, links to a parent folder, and the folders of training runs,
    whose plots are no examples.
    """

    def __init__(self, path: str | Path, parent: "Folder | None" = None, real_path: str | None = None) -> None:
        self.path = str(path)
        self.name = os.path.basename(os.path.abspath(path))
        self.parent = parent
        self.parts: tuple[str, ...] = (*parent.parts, self.name) if parent else ()  # from the top folder on
        self.real_path = real_path or os.path.realpath(path)
        self._prefix = "" if self.path == "." else os.path.join(self.path, "")

    def join(self, name: str) -> str:
        return self._prefix + name

    @property
    def files(self) -> list[str]:
        return self._content.files

    @property
    def subfolders(self) -> list["Folder"]:
        return self._content.subfolders

    @cached_property
    def images(self) -> list[str]:
        return list(filter(is_image_name, self.files))

    def files_ending(self, *suffixes: str) -> list[str]:
        """In any letter case."""
        if len(self.images) == len(self.files):
            return []
        return [name for name in self.files if name.lower().endswith(suffixes)]

    def child(self, name: str) -> "Folder | None":
        """The subfolder of this name, or else of this name in another letter case."""
        matches = [folder for folder in self.subfolders if folder.name.lower() == name.lower()]
        return min(matches, key=lambda folder: folder.name != name, default=None)

    def lineage(self) -> Iterator["Folder"]:
        """This folder, then each above it, up to the top folder."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def walk(self) -> Iterator["Folder"]:
        """This folder and all under it, each before its subfolders. One that links lead to twice comes once a split."""
        seen = {self._identity}
        pending = [self]
        while pending:
            folder = pending.pop()
            yield folder
            new = []
            for child in sorted(folder.subfolders, key=lambda child: os.path.basename(child.real_path) != child.name):
                if child._identity not in seen:  # so a folder goes before a link to it
                    seen.add(child._identity)
                    new.append(child)
            pending += sorted(new, key=lambda child: child.name, reverse=True)

    @cached_property
    def _identity(self) -> tuple[str, str]:
        return self.real_path, split_in(self.parts)

    def image_paths(self) -> Iterator[str]:
        """Of all the images under it."""
        return (folder._prefix + name for folder in self.walk() for name in folder.images)

    def has_images(self) -> bool:
        return any(folder.images for folder in self.walk())

    def count_system_images(self) -> dict[str, int]:
        """The images in each of the system's folders in this one."""
        counts = {}
        for name in self._content.system_folders:
            files = (file for _, _, files in os.walk(self.join(name)) for file in files)
            counts[name] = len([file for file in files if file.lower().endswith(extensions())])
        return counts

    @property
    def links_upwards(self) -> list[str]:
        return self._content.links_upwards

    @cached_property
    def _content(self) -> _Content:
        try:
            with os.scandir(self.path) as listing:
                entries = [entry for entry in listing if not entry.name.startswith(".")]
        except OSError as error:
            raise ZooError(f"cannot list {self.path}: {reason(error)}. Check the folder's permissions.") from error
        folders = {entry.name: entry for entry in entries if _is_folder(entry)}
        files = sorted(entry.name for entry in entries if entry.name not in folders)
        content = _Content(files, [], [], [])
        for name, entry in sorted(folders.items()):
            real_path = os.path.realpath(entry) if entry.is_symlink() else os.path.join(self.real_path, name)
            if name.lower() in _SYSTEM_FOLDERS:
                content.system_folders.append(name)
            elif entry.is_symlink() and self._lies_in(real_path):
                content.links_upwards.append(name)
            elif not is_run_folder(Path(entry)):
                content.subfolders.append(Folder(self.join(name), self, real_path))
        return content

    def _lies_in(self, real_path: str) -> bool:
        return any(Path(folder.real_path).is_relative_to(real_path) for folder in self.lineage())


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads in a circle
        return False
