"""The Python objects that a user hands to a run. No file can hold them, so its recipe only names them."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from attrs import frozen

from zoo.base import schema
from zoo.base.errors import ZooError
from zoo.data.given import GivenData, is_path
from zoo.loading.statement import check_labels
from zoo.training.callbacks import Callback
from zoo.training.user_loss import check_loss

log = logging.getLogger(__name__)

CODE_KEYS = ("transform", "loss", "callbacks")
_SHAPE_THE_STEPS = ("data", "transform", "loss")


@frozen(eq=False)
class UserObjects:
    data: GivenData | None = None
    transform: Callable[..., Any] | None = None
    loss: Callable[[Any, Any], Any] | None = None
    callbacks: tuple[Callback, ...] = ()

    @property
    def names(self) -> dict[str, str]:
        """For the recipe's field `objects`: what each one that was given is called."""
        names = {
            "data": self.data.title if self.data else "",
            "transform": _name_object(self.transform) if self.transform is not None else "",
            "loss": _name_object(self.loss) if self.loss is not None else "",
            "callbacks": ", ".join(map(_name_object, self.callbacks)),
        }
        return {key: name for key, name in names.items() if name}

    @property
    def needed_again(self) -> list[str]:
        return [key for key in _SHAPE_THE_STEPS if key in self.names]


NO_OBJECTS = UserObjects()


def split_objects(user_fields: dict[str, Any]) -> tuple[UserObjects, dict[str, Any]]:
    """The objects among a user's fields, and the fields that are plain data."""
    fields = dict(user_fields)
    transform, loss, callbacks = (fields.pop(key, None) for key in CODE_KEYS)
    if callbacks is None:
        callbacks = ()
    elif callable(callbacks) or isinstance(callbacks, str) or not isinstance(callbacks, Iterable):
        callbacks = (callbacks,)
    callbacks = tuple(callbacks)
    if loss is not None:
        _check_callable(loss, "loss", "loss(outputs, targets)")
        check_loss(loss)
    for callback in callbacks:
        _check_callable(callback, "callbacks", "callback(event)")
    data = None
    if fields.get("data") is not None and not is_path(fields["data"]):
        labels = fields.get("cfg", {}).get("labels")
        data = GivenData(fields["data"], None if labels is None else check_labels(labels))
        fields["data"] = None
    return UserObjects(data, transform, loss, callbacks), fields


def check_given_again(recorded: object, objects: UserObjects, user_fields: Mapping[str, Any]) -> None:
    """`recorded` is the field `objects` of a run that is to be resumed or repeated."""
    before = schema.structure(recorded or {}, dict[str, str], "objects")
    now = objects.names
    given = {*now, "data"} if user_fields.get("data") else set(now)  # files may hold the same examples
    if missing := [key for key in _SHAPE_THE_STEPS if key in before and key not in given]:
        listed = " and ".join(f"{key} ({before[key]})" for key in missing)
        arguments = ", ".join(f"{key}=..." for key in missing)
        raise ZooError(
            f"this run was given your own {listed}, which no file holds, so it needs the same again. "
            f"Call zoo.train from Python, with {arguments}."
        )
    if "callbacks" in before and "callbacks" not in now:
        log.warning(
            "this run had the callbacks %s, and goes on without them. To keep them, give them again.",
            before["callbacks"],
        )
    for key in ("transform", "loss"):
        if key in before and before[key] != now[key]:
            log.warning(
                "this run's %s was %s, and is now %s. Its steps change if they differ.", key, before[key], now[key]
            )


def check_none_added(recorded: Mapping[str, str] | None, objects: UserObjects) -> None:
    for key in ("transform", "loss"):
        if key in objects.names and key not in (recorded or {}):
            raise ZooError(
                f"this run began without a {key} of your own, and cannot go on with one. Leave out {key}, or "
                "start a new run from its last.safetensors."
            )


def _check_callable(value: object, key: str, form: str) -> None:
    if not callable(value) or isinstance(value, type):
        raise ZooError(f"{key} takes a Python function, called as {form}, and not {value!r:.80}. Give zoo.train one.")


def _name_object(value: object) -> str:
    return str(getattr(value, "__name__", type(value).__name__))
