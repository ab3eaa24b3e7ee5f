"""Pipelines of albumentations, which are known by their attributes, so that the library need not be installed."""

import functools
import inspect
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from zoo.base.errors import ZooError

_BOX_PARAMS = 'bbox_params=A.BboxParams("pascal_voc", label_fields=["labels"])'


def find_pipelines(transform: Callable[..., Any]) -> list[Any]:
    """The transform itself, or else the pipelines that it names directly: as variables, defaults or attributes."""
    if _is_pipeline(transform):
        return [transform]
    return [each for each in _named_by(transform) if _is_pipeline(each)]


def seed_pipelines(pipelines: list[Any], seed: int) -> None:
    """`set_random_seed` would start each step on the same stream, so that two flips of p=0.5 always came together."""
    generator, python_generator = np.random.default_rng(seed), random.Random(seed)
    for pipeline in pipelines:
        pipeline.set_random_state(generator, python_generator)


def check_pipelines(transform: Callable[..., Any], has_boxes: bool) -> None:
    """A pipeline that is set up for other boxes than ours would mostly run, and put them in wrong places."""
    if _is_pipeline(transform):
        _check_box_params(_box_params(transform), has_boxes)
        return
    # A function around a pipeline may convert the boxes, or keep them from one that only changes colours.
    moving = [each for each in find_pipelines(transform) if "bboxes" in getattr(each, "available_keys", ())]
    if has_boxes and moving and not any(map(_box_params, moving)):
        raise ZooError(
            f"transform uses an albumentations pipeline that moves pixels and has no bbox_params. Give its A.Compose "
            f"{_BOX_PARAMS}."
        )


def _check_box_params(params: Any, has_boxes: bool) -> None:
    if not has_boxes:
        if params is not None:
            raise ZooError("transform has bbox_params, and this task has no boxes. Leave them out.")
        return
    if params is None:
        raise ZooError(f"transform has no bbox_params, and this task has boxes. Use A.Compose([...], {_BOX_PARAMS}).")
    if params.format != "pascal_voc":
        raise ZooError(
            f"transform takes boxes in the format {params.format!r}, and gets them as pixel corners, whatever the "
            f"data's files hold. Give it {_BOX_PARAMS}."
        )
    if list(params.label_fields or ()) != ["labels"]:
        raise ZooError(
            f"transform has label_fields={params.label_fields!r}, and gets the classes of its boxes as `labels`. "
            f"Give it {_BOX_PARAMS}."
        )


def _box_params(pipeline: Any) -> Any:
    processor = getattr(pipeline, "processors", {}).get("bboxes")
    return processor.params if processor else None


def _is_pipeline(candidate: object) -> bool:
    return hasattr(type(candidate), "set_random_state") and callable(candidate)


def _named_by(transform: Callable[..., Any]) -> list[object]:
    if isinstance(transform, functools.partial):
        return [transform.func, *transform.args, *transform.keywords.values(), *_named_by(transform.func)]
    if inspect.ismethod(transform):
        return [*getattr(transform.__self__, "__dict__", {}).values(), *_named_by(transform.__func__)]
    if not inspect.isfunction(transform):
        call = transform.__call__  # type: ignore[operator]
        return _named_by(call) if inspect.ismethod(call) else []
    named = [*(transform.__defaults__ or ()), *(transform.__kwdefaults__ or {}).values()]
    with suppress(ValueError):  # it uses a variable that has no value yet
        variables = inspect.getclosurevars(transform)
        named += [*variables.nonlocals.values(), *variables.globals.values()]
    return named
