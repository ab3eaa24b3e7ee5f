"""The Predictor: from pictures to answers, on each framework's tuned path."""

import logging
import os
from collections.abc import Iterable, Iterator

import numpy as np
from attrs import evolve, frozen
from PIL import Image

from zoo.backends import lookup as backends
from zoo.base.arrays import Array, in_layout, relayout
from zoo.base.errors import ZooError
from zoo.base.schema import count, structure
from zoo.data.images import Picture, UnreadableImage, expand_folders
from zoo.data.prefetch import batched, prefetched, spread
from zoo.data.preprocessing import Frame, framed, preprocess
from zoo.files.paths import PathLike
from zoo.graph.adapt import with_size
from zoo.graph.optimize import for_inference
from zoo.inference import engines
from zoo.loading import snapshot
from zoo.tasks import lookup as tasks
from zoo.tasks.protocol import Prediction, Selection

log = logging.getLogger(__name__)

MOST_TO_CALIBRATE = 128


@frozen
class Result:
    """The answer for one picture. `image` is its path, if it came from a file."""

    image: str | None
    predictions: tuple[Prediction, ...]
    error: str | None = None


class Predictor:
    """Runs a snapshot of a built model, or the pretrained model of a name, `name.tag` or saved file.

    A built model brings its own backend and data_format; either can be overridden. `precision` is float32, bfloat16,
    float16, int8 or auto. `engine` is native or openvino, which needs no backend. int8 takes openvino, and pictures
    to `calibrate` on. Raises ZooError for a name without pretrained weights, or a precision that cannot be had.
    """

    def __init__(
        self,
        model: PathLike | backends.Model,
        *,
        backend: str | None = None,
        data_format: str | None = None,
        precision: str = "float32",
        engine: str | None = None,
        calibrate: Picture | Iterable[Picture] | None = None,
        input_size: int | tuple[int, int] | None = None,
        batch_size: int = 8,
    ) -> None:
        self._batch_size, engine = count(batch_size, "batch_size"), engines.chosen(engine, precision)
        if snapshot.is_live(model):
            data_format = data_format or backends.identify(model)[1].data_format
            backend = backend or backends.owner_name(model)
        elif engine == engines.NATIVE:
            backend = backends.choose(backend)
        found, runtime = snapshot.take(model, input_size), engines.runtime(engine, backend)
        self.spec = spec = found.spec
        self.precision = engines.precision(precision, runtime, engine)
        self.data_format = backends.data_format(runtime, data_format)
        self._engine_format = runtime.DATA_FORMAT
        self._sizes = {spec.input_size}
        graph, weights = for_inference(spec.graph, found.weights)
        self._runner = runtime.compile(evolve(spec, graph=graph), weights, self.precision, self._calibration(calibrate))

    def run(self, batch: Array) -> Array | list[Array]:
        """The raw outputs for a preprocessed batch. Input and maps are in `data_format`."""
        batch = np.asarray(batch)
        self._check(batch)
        outputs = self._runner(relayout(batch.astype(np.float32, copy=False), self.data_format, self._engine_format))
        outputs = [relayout(output, self._engine_format, self.data_format) for output in outputs]
        return outputs if self.spec.returns_list else outputs[0]

    def preprocess(self, images: Picture | Iterable[Picture]) -> Array:
        """The batch that `run` takes for these pictures."""
        inputs = [preprocess(picture, self.spec) for picture in _pictures(images)]
        if not inputs:
            raise ZooError("there are no images to preprocess. Give at least one.")
        return relayout(np.stack(inputs), "NHWC", self.data_format)

    def predict(
        self,
        images: Picture | Iterable[Picture],
        *,
        top_k: int | None = None,
        score_threshold: float | None = None,
        nms_threshold: float | None = None,
        average: bool = False,
        skip_unreadable: bool = False,
    ) -> list[Result]:
        """One result for each path, Pillow image or uint8 HWC array. A folder stands for the pictures under it.

        A classifier gives its `top_k` (5) classes. A detector gives up to `top_k` (100) boxes from `score_threshold`
        (0.25) up, less those that overlap a better one of their class by more than `nms_threshold` (0.45). A regressor
        gives its outputs in order; with `average`, the pictures are one clip, and the one result is their mean.

        An unreadable picture raises ZooError; with `skip_unreadable`, its result holds the message as `error`.
        """
        tasks.check_options(self.spec, {"average": average})
        results = self.stream(
            images,
            top_k=top_k,
            score_threshold=score_threshold,
            nms_threshold=nms_threshold,
            skip_unreadable=skip_unreadable,
        )
        return [mean_of(results, _path(images))] if average else list(results)

    def stream(
        self,
        images: Picture | Iterable[Picture],
        *,
        top_k: int | None = None,
        score_threshold: float | None = None,
        nms_threshold: float | None = None,
        skip_unreadable: bool = False,
    ) -> Iterator[Result]:
        """As `predict`, but yields each result when it is ready, so memory stays flat."""
        given = {"top_k": top_k, "score_threshold": score_threshold, "nms_threshold": nms_threshold}
        tasks.check_options(self.spec, given)
        task, keep = tasks.of(self.spec), structure(given, Selection, "predict")

        def read(picture: Picture) -> tuple[str | None, tuple[Array, Frame] | str]:
            found = self._framed_or_fault(picture)
            if isinstance(found, UnreadableImage) and not skip_unreadable:
                raise found
            return _path(picture), found if isinstance(found, tuple) else str(found)

        for batch in batched(prefetched(read, _pictures(images), 2 * self._batch_size), self._batch_size):
            inputs = [value[0] for _, value in batch if not isinstance(value, str)]
            outputs = zip(*self._outputs(np.stack(inputs)), strict=True) if inputs else iter(())
            for path, value in batch:
                if isinstance(value, str):
                    yield Result(path, (), value)
                else:
                    yield Result(path, task.decode(self.spec, list(next(outputs)), value[1], keep))

    def _outputs(self, batch: Array) -> list[Array]:
        """Channels last, in and out."""
        outputs = self._runner(relayout(batch, "NHWC", self._engine_format))
        if not all(np.isfinite(output).all() for output in outputs):
            remedy = (
                "Choose float32 or bfloat16" if self.precision == "float16" else "Check its weights and preprocessing"
            )
            raise ZooError(f"the outputs of {self.spec.name} are not finite in {self.precision}. {remedy}.")
        return [relayout(output, self._engine_format, "NHWC") for output in outputs]

    def _calibration(self, pictures: Picture | Iterable[Picture] | None) -> list[Array]:
        """Batches of one, spread evenly over the pictures, which a folder has sorted by class."""
        if pictures is None and self.precision == engines.CALIBRATED:
            raise ZooError(f"{engines.CALIBRATED} must be calibrated. Give --calibrate a folder of typical images.")
        engines.check_calibrated(pictures, [self.precision])
        every = [] if pictures is None else list(_pictures(pictures))
        if pictures is not None and not every:
            raise ZooError("there are no images to calibrate on. Give some.")
        found = list(prefetched(self._framed_or_fault, spread(every, MOST_TO_CALIBRATE), 8))
        faults = [each for each in found if isinstance(each, UnreadableImage)]
        if faults and len(faults) == len(found):
            raise faults[0]
        for fault in faults:
            log.warning("left out of the calibration: %s", fault)
        if found:
            log.info("quantizing on %d images. A large model takes minutes.", len(found) - len(faults))
        inputs = (each[0][None] for each in found if isinstance(each, tuple))
        return [np.ascontiguousarray(relayout(each, "NHWC", self._engine_format)) for each in inputs]

    def _framed_or_fault(self, picture: Picture) -> tuple[Array, Frame] | UnreadableImage:
        try:
            return framed(picture, self.spec)
        except UnreadableImage as error:
            return error

    def _check(self, batch: Array) -> None:
        shape = relayout(batch, self.data_format, "NCHW").shape
        fits = batch.ndim == 4 and batch.size and shape[1] == self.spec.in_channels and batch.dtype.kind == "f"
        if not fits or (self.spec.graph.fixed_size and shape[2:] != self.spec.input_size):
            wanted = ", ".join(map(str, in_layout(self.data_format, *self.spec.graph.input_shape)))
            raise ZooError(
                f"run takes a preprocessed float batch in {self.data_format}, such as (N, {wanted}), "
                f"not {batch.dtype} {batch.shape}. For pictures, use predict or preprocess."
            )
        if (size := (shape[2], shape[3])) not in self._sizes:
            self._sizes.add(with_size(self.spec, size).input_size)


def mean_of(frames: Iterable[Result], name: str | None) -> Result:
    """The mean of a clip's results. Unreadable frames are left out."""
    mean, count = list[Prediction](), 0
    for count, frame in enumerate((each for each in frames if not each.error), 1):
        pairs = zip(mean or frame.predictions, frame.predictions, strict=True)
        mean = [evolve(old, score=old.score + (new.score - old.score) / count) for old, new in pairs]
    return Result(name, tuple(mean), None if count else f"{name or 'the clip'} has no readable frame. Give some.")


def _path(picture: object) -> str | None:
    return os.fspath(picture) if isinstance(picture, str | os.PathLike) else None


def _pictures(images: Picture | Iterable[Picture]) -> Iterator[Picture]:
    if isinstance(images, str | os.PathLike | Image.Image) or not isinstance(images, Iterable):
        return expand_folders([images])
    return expand_folders([images] if isinstance(images, np.ndarray) and images.ndim < 4 else images)
