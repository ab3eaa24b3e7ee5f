"""Settings of the whole process. None outlasts a call unless the user, or the command line, asks for it."""

import ctypes
import logging
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

log = logging.getLogger(__name__)

_AVX512 = {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"}
_MKL_AVX2, _MKL_AVX512 = "5", "7"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h
_KEEPING = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1}
# glibc raises its thresholds by itself, as far as these, but not after any call of mallopt.
_USUAL = {_M_MMAP_MAX: 2**16, _M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26}


def cpu_count() -> int:
    """The cores that this process may use, within a container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, max(1, quota // period))
    return count


def cpu_traits() -> set[str]:
    """The first processor's vendor and instruction sets, as Linux lists them. Empty on other systems."""
    with suppress(OSError):
        first_processor, _, _ = Path("/proc/cpuinfo").read_text().partition("\n\n")
        return set(first_processor.split())
    return set()


def cpu_has_bfloat16() -> bool:
    return bool({"avx512_bf16", "amx_bf16"} & cpu_traits())


def allows_winograd() -> bool:
    return os.environ.get("ZOO_WINOGRAD", "").lower() not in ("0", "false", "no", "off")


def reset_peak_memory() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # 5 resets the peak, and nothing else


def release_free_memory() -> None:
    """glibc keeps what one thread has freed, although the threads of an engine cannot use it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def peak_memory_mb() -> float | None:
    """Since the last reset. Only Linux tells."""
    with suppress(OSError, IndexError):
        _, _, after_title = Path("/proc/self/status").read_text().partition("VmHWM:")
        kilobytes = int(after_title.split()[0])
        return kilobytes / 1024
    return None


def tune_cpu(*, onednn: bool = False) -> None:
    """Switch on the frameworks' fast CPU paths, where the environment does not say otherwise. Call it first of all.

    Paddle otherwise takes one thread (OMP_NUM_THREADS), and its MKL a slow path on AMD (MKL_DEBUG_CPU_TYPE).
    It sets environment variables, which a framework reads when it is imported. So it warns if one is imported already.

    Args:
        onednn: Whether to switch on oneDNN (TF_ENABLE_ONEDNN_OPTS), which TensorFlow leaves off on CPUs with AVX2
            but no AVX-512. It suits training and the Predictor. A Keras model called on a batch of one image then
            becomes very slow.

    Example:
        >>> import zoo  # which loads no framework yet
        >>> zoo.tune_cpu(onednn=True)  # doctest: +SKIP
        >>> model = zoo.build("resnet18", backend="tf")  # doctest: +SKIP
    """
    if loaded := [name for name in ("paddle", "tensorflow") if name in sys.modules]:
        log.warning("tune_cpu() comes too late for %s. Call it before the import.", " and ".join(loaded))
    os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count()))
    traits = cpu_traits()
    if onednn and "avx2" in traits:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if {"AuthenticAMD", "avx2"} <= traits:
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", _MKL_AVX512 if traits >= _AVX512 else _MKL_AVX2)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Have glibc keep what is freed until the block ends, unless the environment tunes it.

    It otherwise gets each large tensor afresh from the operating system, with a fault for every page.
    """
    is_tuned = any(name in os.environ for name in ("GLIBC_TUNABLES", "MALLOC_MMAP_MAX_", "MALLOC_TRIM_THRESHOLD_"))
    if is_tuned or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for option, value in _KEEPING.items():
        libc.mallopt(option, value)
    try:
        yield
    finally:
        for option, value in _USUAL.items():
            libc.mallopt(option, value)
        libc.malloc_trim(0)


@contextmanager
def muffled(quietly: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Hold back all that is written to standard error, by native code too.

    It is shown if the block fails, unless with `quietly`, an error that explains itself.
    """
    sys.stderr.flush()
    with tempfile.TemporaryFile() as held, open(os.dup(2), "wb") as terminal:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except quietly:
            raise
        except Exception:
            held.seek(0)
            terminal.write(held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(terminal.fileno(), 2)
