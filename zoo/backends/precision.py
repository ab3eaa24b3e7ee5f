"""Choosing among the precisions that a runtime or an export format offers."""

import logging

from zoo.backends.protocol import Offer, Runtime, Use
from zoo.base.errors import ZooError, unknown
from zoo.base.schema import structure

log = logging.getLogger(__name__)

PRECISIONS = ("float32", "bfloat16", "float16", "int8", "auto")
CALIBRATED = "int8"  # the one that needs typical pictures
POLICY = "policy"  # the dtype of a built model that follows its framework's global policy


class _Unstated(str):
    """A default that can be told from the same word when the user gives it."""


DEFAULT_DTYPE: str = _Unstated("float32")
DEFAULT_PRECISION: str = _Unstated("float32")  # unless the model's file was made for another

_NO_POLICY = "It has no global policy: mixed precision is a context around the calls of a float32 model."
_VERBS = {"build": "build a model", "train": "train", "predict": "compute"}


def check_precision_name(wanted: object) -> None:
    if wanted not in PRECISIONS:
        raise unknown("precision", wanted, PRECISIONS)


def is_left_open(wanted: str) -> bool:
    """Whether the user takes the precision that a file was made for."""
    return isinstance(wanted, _Unstated) or wanted == "auto"


def pick_precision(runtime: Runtime, use: Use, wanted: str, hint: str = "") -> str:
    """The precision that was asked for. `auto` is the fastest that needs no calibration and has no catch."""
    offer = runtime.precisions(use)
    wanted = str(wanted)  # a default is stated from here on
    if wanted == "auto" and use != "build":
        wanted = "bfloat16" if offer.get("bfloat16") == "" else "float32"
    require_precision(wanted, offer, f"{runtime.TITLE} on this machine", _VERBS[use], hint)
    return wanted


def pick_dtype(runtime: Runtime, wanted: object) -> str:
    """The dtype of a model that the user builds. A note on float32 is only for those who did not ask for it."""
    dtype = str(structure(wanted, str, "dtype"))
    offer = runtime.precisions("build")
    if dtype not in offer or dtype not in ("float32", POLICY):
        return pick_precision(runtime, "build", dtype, _NO_POLICY if dtype == POLICY else "")
    if (dtype == POLICY or isinstance(wanted, _Unstated)) and (note := offer[dtype]):
        log.warning("%s.", note)
    return dtype


def require_precision(wanted: str, offer: Offer, who: str, verb: str, hint: str = "") -> None:
    """Raise ZooError, with the alternatives, rather than replace it. Log what a user must know of it."""
    if wanted not in offer:
        raise ZooError(f"{who} cannot {verb} in {wanted}. Choose {' or '.join(offer)}. {hint}".rstrip())
    if offer[wanted]:
        log.warning("%s in %s: %s.", who, wanted, offer[wanted])
