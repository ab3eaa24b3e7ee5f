"""Choosing what runs a model, and in which precision."""

import logging
from collections.abc import Mapping
from typing import cast

from zoo import backend as backends
from zoo.backend import Runtime
from zoo.errors import ZooError, unknown

log = logging.getLogger(__name__)

NATIVE, OPENVINO = ENGINES = ("native", "openvino")
PRECISIONS = ("float32", "bfloat16", "float16", "int8", "auto")
CALIBRATED = "int8"


def runtime(engine: str, backend: str | None) -> Runtime:
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if engine == NATIVE:
        return backends.load(backend)
    if backend is not None:
        backends.check_name(backend)
    return cast(Runtime, backends.optional("zoo.onnx.runtime", "openvino", "the openvino engine"))


def settle(wanted: str, offered: Mapping[str, str], where: str, elsewhere: str = "") -> str:
    """`offered` maps each precision to what a user must know of it, if anything."""
    if wanted not in PRECISIONS:
        raise unknown("precision", wanted, PRECISIONS)
    if wanted == "auto":
        return "bfloat16" if offered.get("bfloat16") == "" else "float32"
    if wanted not in offered:
        raise ZooError(f"{where} cannot compute in {wanted}. Choose {' or '.join(offered)}.{elsewhere}")
    if offered[wanted]:
        log.warning("%s in %s: %s.", where, wanted, offered[wanted])
    return wanted


def precision(wanted: str, runner: Runtime, engine: str) -> str:
    hints = {
        (NATIVE, CALIBRATED): f" For {CALIBRATED}, give --engine {OPENVINO}.",
        (OPENVINO, "float16"): f" For float16, give --engine {NATIVE}.",
    }
    return settle(
        wanted, runner.inference_precisions(), f"{runner.TITLE} on this machine", hints.get((engine, str(wanted)), "")
    )
