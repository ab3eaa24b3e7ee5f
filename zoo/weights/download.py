"""Fetching weight files into a cache, checked against their SHA-256."""

import errno
import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from zoo.base.errors import ZooError, reason
from zoo.files.cache import cache_folder
from zoo.files.paths import atomic

HUB_PREFIX = "hf:"
_HUB_ADDRESS = re.compile(r"hf:(?P<repo>[\w.-]+/[\w.-]+)(/(?P<file>[^@]+))?(@(?P<revision>.+))?")
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08]")  # every format of weights has one among its first bytes
_TEXT_TYPE = re.compile(r"^text/|json$|xml$")
_SNIFFED_BYTES = 1024

log = logging.getLogger(__name__)


class Damaged(ZooError):
    """What arrived is not the file, and another try may work."""


class Absent(ZooError):
    """The repository has no such file."""


def names_file(address: str) -> bool:
    """Whether a hub address names one file, and not a whole repository."""
    return _parsed(address)["file"] is not None


def file_address(repository: str, file: str) -> str:
    """The address of a file in a repository, at the same revision."""
    end = _parsed(repository).end("repo")
    return f"{repository[:end]}/{file}{repository[end:]}"


def _parsed(address: str) -> re.Match[str]:
    if not (parts := _HUB_ADDRESS.fullmatch(address)):
        raise ZooError(f"{address!r} is not a hub address. Write hf:owner/repo, or hf:owner/repo/file@revision.")
    return parts


def fetch(source: str, revision: str | None = None, sha256: str | None = None, cached_only: bool = False) -> Path:
    """The cached file of a URL or `hf:owner/repo[/file][@revision]`. A cut or altered file is fetched again, once."""
    if source.startswith(HUB_PREFIX):
        return _try_twice(
            source, lambda again: _check_hub_file(_from_hub(source, revision, again, cached_only), sha256)
        )
    return find_cached(source, sha256) or _try_twice(source, lambda _: _from_url(source, sha256))


def find_cached(url: str, sha256: str | None) -> Path | None:
    """The URL's file, if the cache has it and it is sound."""
    path = _cache_path(url)
    with suppress(OSError):
        if not _find_fault(path, sha256):
            return path
    return None


def _cache_path(url: str) -> Path:
    return cache_folder() / f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{url.rpartition('/')[2]}"


def _try_twice(source: str, get: Callable[[bool], Path]) -> Path:
    """`get` is told whether this is the second try."""
    try:
        return get(False)
    except Damaged as error:
        log.warning("%s arrived damaged: %s. Fetching it again.", source, error)
    try:
        return get(True)
    except Damaged as error:
        remedy = "Check your network and proxy, or download the file elsewhere and give its path."
        raise ZooError(f"{source} arrived damaged twice: {error}. {remedy}") from None


def _find_fault(path: Path, sha256: str | None, content_type: str = "") -> str | None:
    """Why the file is not the one that was asked for."""
    if sha256 and _sha256(path).startswith(sha256):
        return None
    if _is_error_page(path, content_type):
        return "it is a web page or a server's message, not weights"
    if not path.stat().st_size:
        return "it is empty"
    return "it does not have the SHA-256 that the catalog lists" if sha256 else None


def _is_error_page(path: Path, content_type: str = "") -> bool:
    """Proxies, login portals and sites that have moved their files send one with the status of success."""
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    is_text = not _CONTROL_BYTE.search(start)
    return is_text and bool(_MARKUP.match(start) or _TEXT_TYPE.search(content_type))


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _from_url(url: str, sha256: str | None) -> Path:
    from zoo.weights.resuming import copy_url  # its HTTP client would slow every command's start

    path = _cache_path(url)
    log.info("fetching %s.", url)
    with atomic(path, "Set ZOO_CACHE to a writable folder with enough room.") as partial:
        with partial.open("wb") as file:
            content_type = copy_url(url, file)
        if fault := _find_fault(partial, sha256, content_type):
            raise Damaged(fault)
    return path


def _check_hub_file(path: Path, sha256: str | None) -> Path:
    """The hub's client has cached the file already, so a page is taken out again: the link, and its blob."""
    fault = _find_fault(path, sha256)
    if not fault:
        return path
    if _is_error_page(path):
        with suppress(OSError):
            path.resolve().unlink()
            path.unlink()
    raise Damaged(fault)


def _from_hub(source: str, revision: str | None, again: bool, cached_only: bool) -> Path:
    from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

    address = _parsed(source)
    repo = address["repo"]
    file = address["file"] or "model.safetensors"
    try:
        revision = address["revision"] or revision
        cached_only = cached_only or constants.HF_HUB_OFFLINE
        if not (cached_only or try_to_load_from_cache(repo, file, revision=revision)):
            log.info("fetching %s of %s from the hub. With no network, this fails in half a minute.", file, repo)
        return Path(hf_hub_download(repo, file, revision=revision, force_download=again, local_files_only=cached_only))
    except errors.LocalEntryNotFoundError as error:
        served = f"the hub did not serve it ({reason(error.__cause__ or error)})"
        cause = f"it is not cached, and {'HF_HUB_OFFLINE is set' if constants.HF_HUB_OFFLINE else served}"
        remedy = "Check the name, your network and HF_HUB_OFFLINE, or download the file elsewhere and give its path."
    except errors.EntryNotFoundError:
        raise Absent(f"cannot fetch {source}: the repository has no {file}. Name the file: hf:{repo}/FILE.") from None
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError) as error:
        cause, remedy = reason(error), "Check the address; a private or gated repository needs HF_TOKEN."
    except Exception as error:  # the hub client lets through the errors of its HTTP library, which it has changed twice
        if any(sign in repr(error) for sign in ("Consistency check failed", "ProtocolError", "IncompleteRead")):
            raise Damaged("it was cut short") from error
        cause, remedy = reason(error), "Check your network, and that the cache (HF_HOME) is writable and has room."
        if isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EACCES, errno.ENOSPC, errno.EDQUOT):
            remedy = f"The cache is {constants.HF_HUB_CACHE}. Set HF_HOME to a writable folder with enough room."
    raise ZooError(f"cannot fetch {source}: {cause}. {remedy}")
