"""Fetching weight files into a cache, checked against their SHA-256."""

import errno
import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from zoo.base.errors import ZooError, reason
from zoo.base.progress import bar
from zoo.files.paths import atomic

HUB_PREFIX = "hf:"
_HUB_ADDRESS = re.compile(r"hf:(?P<repo>[\w.-]+/[\w.-]+)(/(?P<file>[^@]+))?(@(?P<revision>.+))?")

log = logging.getLogger(__name__)


class Truncated(ZooError):
    """A transfer ended early, so another try may work."""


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
        return _verified(source, sha256, lambda again: _from_hub(source, revision, again, cached_only))
    return _verified(source, sha256, lambda again: _from_url(source, again))


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("ZOO_CACHE") or f"{home}/twinzoo").expanduser()


def _verified(source: str, sha256: str | None, get: Callable[[bool], Path]) -> Path:
    for again in (False, True):
        try:
            path = get(again)
            if sha256 is None or _sha256(path).startswith(sha256):
                return path
            fault = f"{path} does not have the SHA-256 that the catalog lists"
        except Truncated as error:
            fault = str(error)
        if not again:
            log.warning("%s. Fetching it again.", fault)
    raise ZooError(f"{source} arrived damaged twice: {fault}. Check your network and proxy, and try again.")


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _from_url(url: str, again: bool) -> Path:
    path = cache_folder() / f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{url.rpartition('/')[2]}"
    if again or not os.path.isfile(path):
        log.info("fetching %s.", url)
        with (
            atomic(path, "Set ZOO_CACHE to a writable folder with enough room.") as partial,
            partial.open("wb") as file,
        ):
            file.writelines(_blocks(url))
    return path


def _blocks(url: str) -> Iterator[bytes]:
    import http.client
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            name = url.rpartition("/")[2]
            with bar(name, response.length, unit="B", unit_scale=True) as shown:
                while block := response.read(2**18):
                    shown.update(len(block))
                    yield block
            if response.length:  # what is still owed
                raise http.client.IncompleteRead(b"")
    except (http.client.IncompleteRead, ConnectionResetError) as error:
        raise Truncated(f"the download of {url} was cut short") from error
    except (OSError, http.client.HTTPException) as error:
        remedy = "Check your network, or download the file elsewhere and give its path."
        raise ZooError(f"cannot fetch {url}: {reason(error)}. {remedy}") from error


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
            raise Truncated(f"the download of {source} was cut short") from error
        cause, remedy = reason(error), "Check your network, and that the cache (HF_HOME) is writable and has room."
        if isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EACCES, errno.ENOSPC, errno.EDQUOT):
            remedy = f"The cache is {constants.HF_HUB_CACHE}. Set HF_HOME to a writable folder with enough room."
    raise ZooError(f"cannot fetch {source}: {cause}. {remedy}")
