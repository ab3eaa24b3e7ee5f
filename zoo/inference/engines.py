"""Choosing what runs a model, and in which precision."""

import importlib.util
from typing import cast

from zoo.backends import lookup as backends
from zoo.backends.precision import CALIBRATED, check_precision_name, is_left_open, pick_precision
from zoo.backends.protocol import Runtime
from zoo.base.errors import unknown

NATIVE = "native"
OPENVINO = "openvino"
EXPORTED = "exported"  # an export's own runtime
ENGINES = (NATIVE, OPENVINO, EXPORTED)

_OTHER_ENGINE = {(NATIVE, CALIBRATED): OPENVINO, (OPENVINO, "float16"): NATIVE}  # where a precision can be had


def pick_engine(engine: str | None, precision: str) -> str:
    """The one that was asked for, or else the one that has this precision."""
    if engine is None:
        return OPENVINO if precision == CALIBRATED else NATIVE
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    return engine


def would_run_int8(engine: str | None, precision: str, calibrate: object) -> bool:
    """Whether a file that holds int8 is to run in it. If not, it opens as float weights."""
    if calibrate is not None:
        return False
    if precision == CALIBRATED:
        return True
    return is_left_open(precision) and engine != NATIVE and importlib.util.find_spec("openvino") is not None


def load_runtime(engine: str, backend: str | None) -> Runtime:
    if engine == NATIVE:
        return backends.load(backend)
    if backend is not None:
        backends.check_name(backend)
    return cast(Runtime, backends.import_optional("zoo.onnx.runtime", "openvino", "the openvino engine"))


def pick_engine_precision(runtime: Runtime, engine: str, wanted: str) -> str:
    check_precision_name(wanted)
    other = _OTHER_ENGINE.get((engine, wanted))
    return pick_precision(runtime, "predict", wanted, f"For {wanted}, give --engine {other}." if other else "")
