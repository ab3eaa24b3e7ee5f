"""The gallery of a model's worst answers for whole pictures, each with its Grad-CAM."""

import logging
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from attrs import frozen

from zoo.backends import lookup as backends
from zoo.base.arrays import Array
from zoo.base.errors import reason
from zoo.base.progress import progress
from zoo.data.preprocessing import preprocess
from zoo.evaluation.recorders import Pass
from zoo.evaluation.report import pictures
from zoo.evaluation.report.grad_cam import GradCam, Layer
from zoo.evaluation.report.page import Section
from zoo.inference.scoring import Scored

log = logging.getLogger(__name__)

MOST_MISTAKES = 24
_SIDE = 288  # of a picture, in pixels


@frozen(eq=False)
class Mistake:
    example: Scored
    facts: dict[str, str]  # by title, such as "Truth"
    subject: str  # the class or output that Grad-CAM explains
    direction: Array  # its score, as a weight for each of the model's outputs


@frozen(eq=False)
class _Card:
    name: str
    mistake: Mistake
    picture: pictures.Embedded
    heat: pictures.Embedded | None
    is_cold: bool  # whether nothing in the picture raises the score


def one_hot(index: int, width: int) -> Array:
    return np.eye(1, width, index, np.float32).ravel()


def gallery(title: str, scoring: Pass, mistakes: Sequence[Mistake], num_wrong: int, order: str) -> Section:
    """`order` says what makes a mistake one of the worst."""
    heats: list[Array] = []
    layer, excuse = None, ""
    if not scoring.model.spec.num_classes:
        excuse = "the model gives embeddings, and each answer is the vote of a picture's nearest neighbours"
    elif not scoring.model.weights:
        excuse = "an export runs in its own runtime, which gives no gradients"
    elif mistakes:
        try:
            layer, heats = _explain(scoring, mistakes)
        except Exception as error:  # a framework raises many kinds for a gradient that it lacks; the scores are kept
            excuse = reason(error)
            log.warning("the report has no Grad-CAM: %s.", excuse)
    names = pictures.name_pictures(scoring.dataset, (mistake.example.number for mistake in mistakes))
    cards = []
    for index, (name, mistake) in enumerate(zip(names, mistakes, strict=True)):
        example = mistake.example
        image = pictures.thumbnail(scoring.dataset[example.number].picture, scoring.model.spec.in_channels, _SIDE)
        heat = pictures.embed(pictures.with_heat(image, heats[index], layer.covered, example.frame)) if layer else None
        cards.append(_Card(name, mistake, pictures.embed(image), heat, bool(layer and not heats[index].any())))
    values = {"cards": cards, "num_wrong": num_wrong, "order": order, "layer": layer, "excuse": excuse}
    return Section(title, "mistakes.jinja", values)


def _explain(scoring: Pass, mistakes: Sequence[Mistake]) -> tuple[Layer, list[Array]]:
    """An engine that needs no framework may have scored the model. Then any that is installed will do."""
    spec = scoring.model.spec
    backend = backends.load(scoring.backend or next(iter(backends.installed()), None))
    with closing(GradCam(backend, spec, scoring.model.weights)) as grad_cam:
        heats = [
            grad_cam.heat(preprocess(scoring.dataset[mistake.example.number].picture, spec), mistake.direction)
            for mistake in progress(mistakes, "Grad-CAM", len(mistakes))
        ]
        return grad_cam.layer, heats
