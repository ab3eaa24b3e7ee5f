"""`zoo.bench`."""

import itertools
import logging
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen
from PIL import Image

from zoo.backends import lookup as backends
from zoo.base import process
from zoo.base.arrays import Array, DataFormat, in_layout
from zoo.base.errors import ZooError, unknown
from zoo.base.progress import bar
from zoo.base.schema import count
from zoo.files.paths import PathLike
from zoo.graph.adapt import every_layer
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.inference import engines
from zoo.inference.predictor import Predictor
from zoo.loading import snapshot
from zoo.loading.resolve import Assembly
from zoo.tasks import lookup as tasks
from zoo.training.learner import Learner
from zoo.training.loop import precision_for
from zoo.training.recipe import Recipe
from zoo.training.state import Progress, State

log = logging.getLogger(__name__)

MODES = ("forward", "forward-backward", "train", "predict")
BURN_IN = 10
_PHOTO = (375, 500)  # the most common size in ImageNet
_STEP = Recipe(model="", data="", optimizer="sgd", weight_decay=5e-4, decay="loss", average=0.9, head_rate=1)
_RATE = 1e-9  # so that the numbers stay finite however long it runs

Step = Callable[[], object]


@frozen
class Timing:
    """Times are for one batch. `peak_memory_mb` is the whole process's, and None where the system does not tell."""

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


def bench(
    model: PathLike | backends.Model,
    /,
    backend: str | None = None,
    *,
    mode: str = "forward",
    batch_size: int = 8,
    num_batches: int = 20,
    data_format: str | None = None,
    precision: str = "float32",
    engine: str | None = None,
    log_device_placement: bool = False,
    **options: Any,
) -> Timing:
    """Time `num_batches` after ten that are not counted. A plain name gets random weights, and `options` shape it.

    `mode` is forward (`Predictor.run`), forward-backward (the gradients), train (a whole step with weight decay,
    momentum and a weight average) or predict (from JPEG files to answers). Raises ZooError for a bad argument.
    """
    batch_size, num_batches = count(batch_size, "batch_size"), count(num_batches, "num_batches")
    if mode not in MODES:
        raise unknown("mode", mode, MODES)
    learns = mode in MODES[1:3]
    engine = engines.chosen(engine, "float32" if learns else precision)
    if engine != engines.NATIVE and (learns or log_device_placement):
        raise ZooError(f"only the native engine trains or places layers, not {engine}. Leave out engine.")
    found = snapshot.or_lively(model, options)
    if backend is None and snapshot.is_live(model):
        backend = backends.owner_name(model)
    title = backends.choose(backend) if engine == engines.NATIVE else engine
    layout = backends.data_format(engines.runtime(engine, backend), data_format)
    if log_device_placement:
        _log_placement(backends.load(backend), found, layout)
    process.reset_peak_memory()
    shape = batch_size, *in_layout(layout, *found.spec.graph.input_shape)
    batch = np.random.default_rng(0).standard_normal(shape, np.float32)
    with ExitStack() as stack:
        if learns:
            precision = precision_for(backends.load(backend), precision)
            step = _learning(backends.load(backend), found, batch, layout, precision, mode == "train", stack)
        else:
            files = (
                _photos(found.spec, batch_size, stack) if mode == "predict" or precision == engines.CALIBRATED else []
            )
            how: dict[str, Any] = {"precision": precision, "engine": engine, "batch_size": batch_size}
            calibrate = files if precision == engines.CALIBRATED else None
            predictor = Predictor(found, backend=backend, data_format=layout, calibrate=calibrate, **how)
            precision, step = (
                predictor.precision,
                _answering(predictor, files) if mode == "predict" else lambda: predictor.run(batch),
            )
        times = list(_times(step, num_batches, mode))[BURN_IN:]
    mean = statistics.fmean(times)
    figures = (
        mean,
        statistics.pstdev(times),
        statistics.median(times),
        1000 * batch_size / mean,
        process.peak_memory_mb(),
    )
    return Timing(found.spec.name, mode, title, precision, layout, batch_size, num_batches, *figures)


def _times(step: Step, num_batches: int, mode: str) -> Iterator[float]:
    with bar(mode, BURN_IN + num_batches, unit="batch") as shown:
        for _ in range(BURN_IN + num_batches):
            start = time.perf_counter()
            step()
            yield (time.perf_counter() - start) * 1000
            shown.update()


def _learning(
    backend: backends.Backend,
    found: Assembly,
    batch: Array,
    layout: DataFormat,
    precision: str,
    whole: bool,
    stack: ExitStack,
) -> Step:
    task = tasks.of(found.spec)
    spec, loss = task.objective(BuiltSpec(found.spec, layout), 0.0, _STEP.ignore_threshold)
    targets = np.stack([task.sample_target(found.spec)] * len(batch))
    engine = stack.enter_context(
        closing(backend.Trainer(BuiltSpec(spec, layout), found.weights, loss, (), precision, True))
    )
    if not whole:

        def differentiate() -> object:
            value, gradients = engine.gradients(batch, targets, 1)
            return [engine.xp.numpy(each) for each in (value, *gradients.values())]

        return differentiate
    learner = Learner(
        engine, backend.WorkerGroup(), State(found.spec, Progress(_STEP, 0, len(batch), {}), found.weights)
    )
    steps = itertools.count()
    return lambda: learner.step([(batch, targets, 1)], _RATE, next(steps))


def _photos(spec: ModelSpec, number: int, stack: ExitStack) -> list[Any]:
    """JPEG files of about a photo's weight; arrays for a model whose channels no file has."""
    rng, folder = np.random.default_rng(0), Path(stack.enter_context(tempfile.TemporaryDirectory()))
    if spec.in_channels not in (1, 3):
        return list(rng.integers(0, 256, (number, *_PHOTO, spec.in_channels), np.uint8))
    for index in range(number):
        coarse = Image.fromarray(rng.integers(0, 256, (_PHOTO[0] // 4, _PHOTO[1] // 4, 3), np.uint8))
        coarse.resize(_PHOTO[::-1], Image.Resampling.BICUBIC).save(folder / f"{index}.jpg", quality=90)
    return sorted(folder.iterdir())


def _answering(predictor: Predictor, files: list[Any]) -> Step:
    results = predictor.stream(itertools.cycle(files))
    return lambda: list(itertools.islice(results, len(files)))


def _log_placement(backend: backends.Backend, found: Assembly, layout: DataFormat) -> None:
    traced = every_layer(found.spec)
    batch = np.zeros((2, *in_layout(layout, *traced.graph.input_shape)), np.float32)
    devices = backend.devices(backend.build(BuiltSpec(traced, layout), found.weights), batch)
    for layer, device in zip(traced.graph.outputs, devices, strict=True):
        log.info("%s: %s", layer, device)
