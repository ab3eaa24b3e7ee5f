"""A data set that is still in its zip archive. It is unpacked once, into the cache."""

import hashlib
import logging
import re
import shutil
import stat
import zipfile
from pathlib import Path, PureWindowsPath

from zoo.base import limits
from zoo.base.errors import ZooError, reason
from zoo.base.notes import note
from zoo.base.progress import progress
from zoo.data.listing import Folder
from zoo.data.split_names import split_named
from zoo.files import untrusted
from zoo.files.cache import cache_folder
from zoo.files.paths import scratch
from zoo.files.text import decode

log = logging.getLogger(__name__)

_ENCRYPTED, _NAME_IS_UTF8 = 0x1, 0x800  # of a member's flags
_ZIP64_END = re.compile(rb"PK\x06\x06.{28}(.{8}).{16}PK\x06\x07", re.S)  # with the count of all members
_END_BYTES = 2**10
_DOCUMENT = re.compile(r"^(readme|licen[cs]e)|\.(md|pdf|docx?|rtf|html?)$", re.I)

Members = dict[tuple[str, ...], zipfile.ZipInfo]  # by the parts of each one's path


def unpack(path: Path) -> Path:
    """The folder with the archive's files. The folder that people zip around a data set is passed through."""
    _check_count(path, _declared_files(path))  # listing them would take gigabytes
    with untrusted.reading(path, "a zip archive"), zipfile.ZipFile(path) as archive:
        members = _check_members(path, archive.infolist())
        target = cache_folder() / "data" / _name_by_content(members)
        if not target.is_dir():
            _extract(path, archive, members, target)
    top = Folder(target)
    has_only_documents = all(map(_DOCUMENT.search, top.files))
    if len(top.subfolders) == 1 and has_only_documents and not split_named(top.subfolders[0].name):
        return Path(top.subfolders[0].path)
    return target


def _declared_files(path: Path) -> int:
    """0 unless it ends as an archive of more than 65,535 files does."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _END_BYTES))
        match = _ZIP64_END.search(file.read())
    return int.from_bytes(match[1], "little") if match else 0


def _check_count(path: Path, files: int) -> None:
    if files > limits.ARCHIVE_FILES:
        raise ZooError(f"{path} has more than the limit of {limits.ARCHIVE_FILES:,} files. Unpack it yourself.")


def _check_members(path: Path, infos: list[zipfile.ZipInfo]) -> Members:
    _check_count(path, len(infos))
    most_bytes = limits.expansion(path.stat().st_size)
    if sum(info.file_size for info in infos) > most_bytes:
        raise ZooError(f"{path} unpacks to more than its limit of {most_bytes >> 20} MB. If it is sound, unpack it.")
    members: Members = {}
    for info in infos:
        place = PureWindowsPath(_member_name(info, path))  # which takes both kinds of slash
        if place.anchor or ".." in place.parts or any(PureWindowsPath(part).drive for part in place.parts):
            raise ZooError(f"{path} has {info.filename!r:.80}, which lies outside its own folder. Zip the data again.")
        if info.flag_bits & _ENCRYPTED:
            raise ZooError(f"{path} has a password. Unpack it yourself, and give the folder.")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ZooError(f"{path} is compressed by a method other than deflate. Unpack it, and give the folder.")
        if stat.S_ISLNK(info.external_attr >> 16):
            note(f"{path}: the link {info.filename!r:.80} is left out.", "links are left out")
        elif not info.filename.endswith(("/", "\\")) and members.setdefault(place.parts, info) is not info:
            raise ZooError(f"{path} has {info.filename!r:.80} twice. Zip the data again.")
    return members


def _member_name(info: zipfile.ZipInfo, path: Path) -> str:
    """Python reads a name without the UTF-8 flag as code page 437, but macOS and Linux write UTF-8 there."""
    if info.flag_bits & _NAME_IS_UTF8 or info.filename.isascii():
        return info.filename
    return decode(info.filename.encode("cp437"), f"a file's name in {path}", legacy="cp437")


def _name_by_content(members: Members) -> str:
    """So a changed archive is unpacked again, and a moved one is not."""
    listing = [(parts, info.CRC, info.file_size) for parts, info in members.items()]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()[:20]


def _extract(path: Path, archive: zipfile.ZipFile, members: Members, target: Path) -> None:
    remedy = "Set ZOO_CACHE to a writable folder with enough room, or unpack it yourself."
    needed = sum(info.file_size for info in members.values())
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if needed > shutil.disk_usage(target.parent).free:
            raise ZooError(f"{path} unpacks to {needed >> 20} MB, and {target.parent} has less room. {remedy}")
        log.info("unpacking %s into %s.", path, target)
        with scratch(target.parent) as partial:
            top = partial / "data"
            top.mkdir()
            for parts, info in progress(members.items(), "unpacking", len(members)):
                file = top.joinpath(*parts)
                file.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(info) as member, file.open("wb") as copy:
                    shutil.copyfileobj(member, copy)  # zipfile stops at the size that the member declares
            top.rename(target)
    except OSError as error:
        if not target.is_dir():  # or else another worker was faster
            raise ZooError(f"cannot unpack {path} into {target.parent}: {reason(error)}. {remedy}") from error
