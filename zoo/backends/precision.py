"""Choosing among the precisions that a runtime or an export format offers."""

import logging

from zoo.backends.protocol import Offer, Runtime, Use
from zoo.base.errors import ZooError, unknown

log = logging.getLogger(__name__)

PRECISIONS = ("float32", "bfloat16", "float16", "int8", "auto")
CALIBRATED = "int8"  # the one that needs typical pictures

_VERBS = {"build": "build a model", "train": "train", "predict": "compute"}


def check_precision_name(wanted: object) -> None:
    if wanted not in PRECISIONS:
        raise unknown("precision", wanted, PRECISIONS)


def pick_precision(runtime: Runtime, use: Use, wanted: str, hint: str = "") -> str:
    """The precision that was asked for. `auto` is the fastest that needs no calibration and has no catch."""
    offer = runtime.precisions(use)
    if wanted == "auto" and use != "build":
        wanted = "bfloat16" if offer.get("bfloat16") == "" else "float32"
    require_precision(wanted, offer, f"{runtime.TITLE} on this machine", _VERBS[use], hint)
    return wanted


def require_precision(wanted: str, offer: Offer, who: str, verb: str, hint: str = "") -> None:
    """Raise ZooError, with the alternatives, rather than replace it. Log what a user must know of it."""
    if wanted not in offer:
        raise ZooError(f"{who} cannot {verb} in {wanted}. Choose {' or '.join(offer)}. {hint}".rstrip())
    if offer[wanted]:
        log.warning("%s in %s: %s.", who, wanted, offer[wanted])
