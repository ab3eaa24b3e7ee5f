"""Choosing among the precisions on offer. An offer maps each to what a user must know of it, if anything."""

import logging
from collections.abc import Mapping

from zoo.base.errors import ZooError

log = logging.getLogger(__name__)

Offer = Mapping[str, str]


def granted(wanted: str, offered: Offer, who: str, verb: str, elsewhere: str = "") -> str:
    """Raises ZooError, with the alternatives, rather than replace it."""
    if wanted not in offered:
        raise ZooError(f"{who} cannot {verb} in {wanted}. Choose {' or '.join(offered)}.{elsewhere}")
    if offered[wanted]:
        log.warning("%s in %s: %s.", who, wanted, offered[wanted])
    return wanted


def resolved(wanted: str, offered: Offer) -> str:
    """`auto` is the fastest that needs no calibration."""
    return wanted if wanted != "auto" else "bfloat16" if offered.get("bfloat16") == "" else "float32"
