"""The work that `bench` times, on made-up pictures. What a job opens is closed with the ExitStack that it is given."""

import itertools
import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen
from PIL import Image

from zoo.backends.precision import CALIBRATED, pick_precision
from zoo.backends.protocol import Backend, Trainer
from zoo.base.arrays import Array, DataFormat, in_layout
from zoo.files.paths import scratch
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.inference import engines
from zoo.inference.predictor import Predictor
from zoo.loading.reference import Loaded
from zoo.tasks import lookup as tasks
from zoo.tasks.task import Task
from zoo.training.batches import Batch, stack_targets
from zoo.training.learner import Learner
from zoo.training.recipe import from_flat
from zoo.training.state import Progress, State
from zoo.training.trained_tensors import select_tensors

log = logging.getLogger(__name__)

_PHOTO_HEIGHT, _PHOTO_WIDTH = 375, 500  # the most common size in ImageNet
_CALIBRATION_PHOTOS = 5
_STEP_RECIPE = {
    "model": "",
    "data": "",
    "optimizer": "sgd",
    "weight_decay": 5e-4,
    "decay": "loss",
    "average": 0.9,
    "head_rate": 1,
}
_RATE = 1e-9  # so that the numbers stay finite however long it runs

Step = Callable[[], object]  # does the work of one batch


@frozen
class Job:
    """What is timed, and how it came to run."""

    step: Step
    model: str
    precision: str
    data_format: DataFormat


def _make_images(spec: ModelSpec, batch_size: int, layout: DataFormat) -> Array:
    shape = batch_size, *in_layout(layout, *spec.graph.input_shape)
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def make_inference_job(predictor: Predictor, mode: str, batch_size: int, stack: ExitStack) -> Job:
    spec = predictor.spec
    if mode == "predict":
        step = _answering_step(predictor, _make_photos(spec, batch_size, stack))
    elif predictor.engine == engines.EXPORTED:  # which may take raw pixels
        shape = batch_size, *spec.input_size, spec.in_channels
        pictures = list(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
        step = partial(predictor.run, np.ascontiguousarray(predictor.preprocess(pictures)))
    else:
        step = partial(predictor.run, _make_images(spec, batch_size, predictor.data_format))
    return Job(step, spec.name, predictor.precision, predictor.data_format)


def make_stand_in_calibration(loaded: Loaded, precision: str, stack: ExitStack) -> list[Any] | None:
    if precision != CALIBRATED or loaded.int8:
        return None
    log.warning(
        "int8 is calibrated on noise here, which may leave other layers in float32 than your images would. For the "
        "true speed, time a file from `zoo convert --dtype int8`."
    )
    return _make_photos(loaded.spec, _CALIBRATION_PHOTOS, stack)


def make_training_job(
    backend: Backend, loaded: Loaded, batch_size: int, layout: DataFormat, precision: str, mode: str, stack: ExitStack
) -> Job:
    precision = pick_precision(backend, "train", precision)
    tasks.check_trainable(loaded.spec)
    task = tasks.of(loaded.spec)
    targets = stack_targets([task.sample_targets()] * batch_size)
    batch = Batch(_make_images(loaded.spec, batch_size, layout), targets, dropout_seed=1)
    built = BuiltSpec(task.training_spec(), layout)
    trainer = backend.Trainer(built, loaded.weights, task.loss(task.SETTINGS(), layout), (), precision, True)
    stack.enter_context(closing(trainer))
    if mode == "forward-backward":
        return Job(partial(_fetch_gradients, trainer, batch), loaded.spec.name, precision, layout)
    learner = _make_learner(backend, trainer, task, loaded, batch_size)
    steps = itertools.count()
    return Job(lambda: learner.step([batch], _RATE, next(steps)), loaded.spec.name, precision, layout)


def _fetch_gradients(trainer: Trainer, batch: Batch) -> list[Array]:
    """Fetched, so that a device which works ahead has finished."""
    loss, gradients = trainer.gradients(batch.images, batch.targets, batch.dropout_seed)
    return [trainer.xp.numpy(tensor) for tensor in (loss, *gradients.values())]


def _make_learner(backend: Backend, trainer: Trainer, task: Task, loaded: Loaded, batch_size: int) -> Learner:
    recipe = from_flat(_STEP_RECIPE | {"task": task.NAME})
    state = State(loaded.spec, Progress(recipe, data=0, examples_a_step=batch_size, skipped={}), loaded.weights)
    return Learner(trainer, backend.WorkerGroup(), state, select_tensors(recipe, loaded.spec.graph))


def _make_photos(spec: ModelSpec, number: int, stack: ExitStack) -> list[Any]:
    """JPEG files of about a photo's weight; arrays for a model whose channels no file has."""
    rng = np.random.default_rng(0)
    if spec.in_channels not in (1, 3):
        return list(rng.integers(0, 256, (number, _PHOTO_HEIGHT, _PHOTO_WIDTH, spec.in_channels), np.uint8))
    folder = stack.enter_context(scratch())
    for index in range(number):
        coarse = Image.fromarray(rng.integers(0, 256, (_PHOTO_HEIGHT // 4, _PHOTO_WIDTH // 4, 3), np.uint8))
        coarse.resize((_PHOTO_WIDTH, _PHOTO_HEIGHT), Image.Resampling.BICUBIC).save(folder / f"{index}.jpg", quality=90)
    return sorted(folder.iterdir())


def _answering_step(predictor: Predictor, photos: list[Any]) -> Step:
    results = predictor.stream(itertools.cycle(photos))
    return lambda: list(itertools.islice(results, len(photos)))
