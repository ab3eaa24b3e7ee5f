"""Choosing what runs a model, and in which precision."""

from collections.abc import Collection
from typing import cast

from zoo.backends import lookup as backends
from zoo.backends.lookup import Runtime
from zoo.backends.precision import Offer, granted, resolved
from zoo.base.errors import ZooError, unknown

NATIVE, OPENVINO = ENGINES = ("native", "openvino")
PRECISIONS = ("float32", "bfloat16", "float16", "int8", "auto")
CALIBRATED = "int8"


def chosen(engine: str | None, precision: str) -> str:
    return engine if engine is not None else OPENVINO if precision == CALIBRATED else NATIVE


def runtime(engine: str, backend: str | None) -> Runtime:
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if engine == NATIVE:
        return backends.load(backend)
    if backend is not None:
        backends.check_name(backend)
    return cast(Runtime, backends.optional("zoo.onnx.runtime", "openvino", "the openvino engine"))


def settle(wanted: str, offered: Offer, where: str, elsewhere: str = "") -> str:
    if wanted not in PRECISIONS:
        raise unknown("precision", wanted, PRECISIONS)
    return granted(resolved(wanted, offered), offered, where, "compute", elsewhere)


def check_calibrated(pictures: object, precisions: Collection[str]) -> None:
    if pictures is not None and CALIBRATED not in precisions:
        raise ZooError(f"only {CALIBRATED} is calibrated. Ask for that precision, or leave out calibrate.")


def precision(wanted: str, runner: Runtime, engine: str) -> str:
    hints = {
        (NATIVE, CALIBRATED): f" For {CALIBRATED}, give --engine {OPENVINO}.",
        (OPENVINO, "float16"): f" For float16, give --engine {NATIVE}.",
    }
    return settle(
        wanted, runner.inference_precisions(), f"{runner.TITLE} on this machine", hints.get((engine, str(wanted)), "")
    )
