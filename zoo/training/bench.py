"""`zoo.bench`."""

import itertools
import logging
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen
from PIL import Image

from zoo.backends import lookup as backends
from zoo.backends.precision import CALIBRATED, DEFAULT_PRECISION, pick_precision
from zoo.backends.protocol import Backend, Trainer
from zoo.base import process
from zoo.base.arrays import Array, DataFormat, in_layout
from zoo.base.errors import ZooError, unknown
from zoo.base.progress import bar
from zoo.base.schema import count
from zoo.files.paths import scratch
from zoo.graph.adapt import every_layer
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.inference import engines
from zoo.inference.exported import check_export_options
from zoo.inference.predictor import Predictor
from zoo.loading.reference import Loaded, ModelArgument, backend_of, parse_model
from zoo.loading.resolve import load_to_run
from zoo.tasks import lookup as tasks
from zoo.tasks.task import Task
from zoo.training.batches import Batch, stack_targets
from zoo.training.learner import Learner
from zoo.training.recipe import from_flat
from zoo.training.state import Progress, State
from zoo.training.trained_tensors import select_tensors

log = logging.getLogger(__name__)

MODES = ("forward", "forward-backward", "train", "predict")
BURN_IN = 10

_TRAINING_MODES = ("forward-backward", "train")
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
class Timing:
    """What `bench` measured. Times are for one batch.

    Attributes:
        model: The model's name.
        mode: What was timed.
        backend: The backend, or the engine if it is not the native one.
        precision: The precision in use.
        data_format: The layout in use.
        batch_size: The pictures in a batch.
        num_batches: The batches that were counted.
        mean_ms: Their mean time.
        std_ms: Its standard deviation.
        median_ms: Their median time.
        images_per_second: From the mean.
        peak_memory_mb: The whole process's; None where the system does not tell.
    """

    model: str
    mode: str
    backend: str
    precision: str
    data_format: str
    batch_size: int
    num_batches: int
    mean_ms: float
    std_ms: float
    median_ms: float
    images_per_second: float
    peak_memory_mb: float | None


@frozen
class _Job:
    """What is timed, and how it came to run."""

    step: Step
    model: str
    precision: str
    data_format: DataFormat


def bench(
    model: ModelArgument,
    /,
    backend: str | None = None,
    *,
    mode: str = "forward",
    batch_size: int = 8,
    num_batches: int = 20,
    data_format: str | None = None,
    precision: str = DEFAULT_PRECISION,
    engine: str | None = None,
    log_device_placement: bool = False,
    **options: Any,
) -> Timing:
    """Time a model on random input, after ten batches that are not counted.

    Args:
        model: A plain name gets random weights. `name.tag`, a file or a built model keeps its own.
        backend: "tf" or "paddle". The default is a built model's own, or the only one installed.
        mode: "forward" (`Predictor.run`), "forward-backward" (the gradients), "train" (a whole step with weight decay,
            momentum and a weight average) or "predict" (from JPEG files to answers).
        batch_size: The pictures in a batch.
        num_batches: The batches to count.
        data_format: "NHWC" or "NCHW". The default is the backend's habit.
        precision: As for `Predictor`; or for the modes that train, as in a recipe.
        engine: As for `Predictor`.
        log_device_placement: Whether to log the device of each layer.
        **options: Those of `build` and `load` that shape the model.

    Returns:
        The Timing.

    Raises:
        ZooError: For an unknown mode, or a precision or engine that the mode cannot use.

    Example:
        >>> zoo.bench("resnet_cifar20", backend="paddle", num_batches=5).images_per_second > 0
        True
    """
    batch_size = count(batch_size, "batch_size")
    num_batches = count(num_batches, "num_batches")
    if mode not in MODES:
        raise unknown("mode", mode, MODES)
    trains = mode in _TRAINING_MODES
    needs_native = trains or log_device_placement
    wanted_engine = engines.pick_engine(engine, "float32" if trains else precision)
    if wanted_engine != engines.NATIVE and needs_native:
        raise ZooError(f"only the native engine trains or places layers, not {wanted_engine}. Leave out engine.")
    reference = parse_model(model)
    backend = backend or backend_of(reference)

    with ExitStack() as stack:
        if engine == engines.EXPORTED:
            check_export_options(options)
            arguments: dict[str, Any] = {"data_format": data_format, **options}
        else:
            keeps_int8 = not needs_native and engines.would_run_int8(engine, precision, None)
            model = loaded = load_to_run(reference, "random", options, keeps_int8=keeps_int8)
            precision = CALIBRATED if loaded.int8 else precision
            engine = engines.pick_engine(engine, "float32" if trains else precision)
            layout = backends.pick_data_format(data_format, engines.load_runtime(engine, backend).DATA_FORMAT)
            if engine == engines.NATIVE:
                backends.announce_device(backend)
            if log_device_placement:
                _log_placement(backends.load(backend), loaded, layout)
            calibrate = None if trains else _stand_in_calibration(loaded, precision, stack)
            arguments = {"data_format": layout, "backend": backend, "calibrate": calibrate}
        process.reset_peak_memory()
        if trains:
            job = _training_job(backends.load(backend), loaded, batch_size, layout, precision, mode, stack)
        else:
            predictor = Predictor(model, precision=precision, engine=engine, batch_size=batch_size, **arguments)
            job = _inference_job(predictor, mode, batch_size, stack)
        times = _time_ms(job.step, BURN_IN + num_batches, mode)[BURN_IN:]
    return Timing(
        model=job.model,
        mode=mode,
        backend=backends.choose(backend) if engine == engines.NATIVE else engine,
        precision=job.precision,
        data_format=job.data_format,
        batch_size=batch_size,
        num_batches=num_batches,
        mean_ms=statistics.fmean(times),
        std_ms=statistics.pstdev(times),
        median_ms=statistics.median(times),
        images_per_second=1000 * batch_size / statistics.fmean(times),
        peak_memory_mb=process.peak_memory_mb(),
    )


def _time_ms(step: Step, times: int, title: str) -> list[float]:
    milliseconds = []
    with bar(title, times, unit="batch") as shown:
        for _ in range(times):
            start = time.perf_counter()
            step()
            milliseconds.append((time.perf_counter() - start) * 1000)
            shown.update()
    return milliseconds


def _make_images(spec: ModelSpec, batch_size: int, layout: DataFormat) -> Array:
    shape = batch_size, *in_layout(layout, *spec.graph.input_shape)
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _inference_job(predictor: Predictor, mode: str, batch_size: int, stack: ExitStack) -> _Job:
    spec = predictor.spec
    if mode == "predict":
        step = _answering_step(predictor, _make_photos(spec, batch_size, stack))
    elif predictor.engine == engines.EXPORTED:  # which may take raw pixels
        shape = batch_size, *spec.input_size, spec.in_channels
        pictures = list(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
        step = partial(predictor.run, np.ascontiguousarray(predictor.preprocess(pictures)))
    else:
        step = partial(predictor.run, _make_images(spec, batch_size, predictor.data_format))
    return _Job(step, spec.name, predictor.precision, predictor.data_format)


def _stand_in_calibration(loaded: Loaded, precision: str, stack: ExitStack) -> list[Any] | None:
    if precision != CALIBRATED or loaded.int8:
        return None
    log.warning(
        "int8 is calibrated on noise here, which may leave other layers in float32 than your images would. For the "
        "true speed, time a file from `zoo convert --dtype int8`."
    )
    return _make_photos(loaded.spec, _CALIBRATION_PHOTOS, stack)


def _training_job(
    backend: Backend, loaded: Loaded, batch_size: int, layout: DataFormat, precision: str, mode: str, stack: ExitStack
) -> _Job:
    precision = pick_precision(backend, "train", precision)
    step = _training_step(
        backend, loaded, _make_images(loaded.spec, batch_size, layout), layout, precision, mode, stack
    )
    return _Job(step, loaded.spec.name, precision, layout)


def _training_step(
    backend: Backend, loaded: Loaded, images: Array, layout: DataFormat, precision: str, mode: str, stack: ExitStack
) -> Step:
    tasks.check_trainable(loaded.spec)
    task = tasks.of(loaded.spec)
    batch = Batch(images, stack_targets([task.sample_targets()] * len(images)), dropout_seed=1)
    built = BuiltSpec(task.training_spec(), layout)
    trainer = backend.Trainer(built, loaded.weights, task.loss(task.SETTINGS(), layout), (), precision, True)
    stack.enter_context(closing(trainer))
    if mode == "forward-backward":
        return lambda: _fetch_gradients(trainer, batch)
    learner = _make_learner(backend, trainer, task, loaded, len(images))
    steps = itertools.count()
    return lambda: learner.step([batch], _RATE, next(steps))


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


def _log_placement(backend: Backend, loaded: Loaded, layout: DataFormat) -> None:
    spec = every_layer(loaded.spec)
    batch = np.zeros((2, *in_layout(layout, *spec.graph.input_shape)), np.float32)
    devices = backend.devices(backend.build(BuiltSpec(spec, layout), loaded.weights), batch)
    for layer, device in zip(spec.graph.outputs, devices, strict=True):
        log.info("%s: %s", layer, device)
