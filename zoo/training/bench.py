"""`zoo.bench`."""

import logging
import statistics
import time
from contextlib import ExitStack
from typing import Any

import numpy as np
from attrs import frozen

from zoo.backends import lookup as backends
from zoo.backends.precision import CALIBRATED, DEFAULT_PRECISION
from zoo.backends.protocol import Backend
from zoo.base import process
from zoo.base.arrays import DataFormat, in_layout
from zoo.base.errors import ZooError, unknown
from zoo.base.progress import bar
from zoo.base.schema import count
from zoo.graph.adapt import every_layer
from zoo.graph.spec import BuiltSpec
from zoo.inference import engines
from zoo.inference.exported import check_export_options
from zoo.inference.predictor import Predictor
from zoo.loading.reference import Loaded, ModelArgument, backend_of, parse_model
from zoo.loading.resolve import load_to_run
from zoo.training.workloads import Step, make_inference_job, make_stand_in_calibration, make_training_job

log = logging.getLogger(__name__)

MODES = ("forward", "forward-backward", "train", "predict")
BURN_IN = 10

_TRAINING_MODES = ("forward-backward", "train")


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
            calibrate = None if trains else make_stand_in_calibration(loaded, precision, stack)
            arguments = {"data_format": layout, "backend": backend, "calibrate": calibrate}
        process.reset_peak_memory()
        if trains:
            job = make_training_job(backends.load(backend), loaded, batch_size, layout, precision, mode, stack)
        else:
            predictor = Predictor(model, precision=precision, engine=engine, batch_size=batch_size, **arguments)
            job = make_inference_job(predictor, mode, batch_size, stack)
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


def _log_placement(backend: Backend, loaded: Loaded, layout: DataFormat) -> None:
    spec = every_layer(loaded.spec)
    batch = np.zeros((2, *in_layout(layout, *spec.graph.input_shape)), np.float32)
    devices = backend.devices(backend.build(BuiltSpec(spec, layout), loaded.weights), batch)
    for layer, device in zip(spec.graph.outputs, devices, strict=True):
        log.info("%s: %s", layer, device)
