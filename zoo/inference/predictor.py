"""The Predictor: from pictures to answers, on each framework's tuned path."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from zoo.backends import lookup as backends
from zoo.backends.precision import CALIBRATED, DEFAULT_PRECISION
from zoo.base.arrays import Array, in_layout, relayout
from zoo.base.errors import ZooError
from zoo.base.schema import count, structure
from zoo.data.images import Picture, iterate_pictures
from zoo.data.preprocessing import preprocess, stack_inputs
from zoo.graph.adapt import with_size
from zoo.graph.spec import ModelSpec
from zoo.inference import engines, tiles
from zoo.inference.answering import answer_in_tiles, answer_whole, path_of
from zoo.inference.compiled import CompiledModel, ReadyModel
from zoo.inference.exported import ExportedModel
from zoo.inference.result import Result, mean_of
from zoo.loading.defaults import warn_of_default_labels, warn_of_default_preprocessing
from zoo.loading.reference import File, Live, Loaded, ModelArgument, Ref, parse_model
from zoo.loading.request import Options, given
from zoo.loading.resolve import load_to_run
from zoo.loading.statement import LabelsArgument, OutputsArgument, PreprocessingArgument
from zoo.tasks import lookup as tasks
from zoo.tasks.results import Selection


class Predictor:
    """Runs a model for inference, from pictures to answers.

    Threads may share one: they take turns at the model, and at the threads that decode pictures. Processes may not:
    it cannot be pickled, or used after a fork.

    Args:
        model: A name that has pretrained weights, `name.tag`, or anything that `load` opens. A built model is
            copied, so later training does not change the answers.
        backend: "tf" or "paddle". The default is a built model's own, or the only one installed.
        data_format: The layout for `run` and `preprocess`. The default is a built model's own, or the engine's.
        precision: "float32", "bfloat16", "float16", "int8", or "auto" for the fastest that needs no calibration. The
            default is float32, but for an export or a file in int8 it is the file's own.
        engine: "native"; "openvino", which needs no backend; or "exported", which runs what `export` wrote in its own
            runtime. The default is native, and openvino for int8.
        calibrate: Typical pictures, or a folder of them, for int8. A file in int8 needs none.
        input_size: The side, or the (height, width), that pictures are resized to, in place of the model's own.
        task: As for `load`.
        outputs: As for `load`.
        preprocessing: As for `load`.
        labels: As for `load`.
        batch_size: The pictures that run at a time.

    Attributes:
        spec: The model's ModelSpec. An export's has its input, outputs and task, and stand-ins for its layers.
        engine: The engine in use.
        precision: The precision in use.
        data_format: The layout in use.

    Raises:
        ZooError: For a name without pretrained weights, or a precision that this machine or engine lacks.

    Example:
        >>> predictor = zoo.Predictor("resnet_cifar32", backend="paddle")
        >>> (result,) = predictor.predict(np.zeros((48, 64, 3), np.uint8), top_k=3)
        >>> len(result.predictions)
        3
    """

    _RUNS_ONCE = False

    def __init__(
        self,
        model: ModelArgument,
        *,
        backend: str | None = None,
        data_format: str | None = None,
        precision: str = DEFAULT_PRECISION,
        engine: str | None = None,
        calibrate: Picture | Iterable[Picture] | None = None,
        input_size: int | tuple[int, int] | None = None,
        task: str | None = None,
        outputs: OutputsArgument = None,
        preprocessing: PreprocessingArgument = None,
        labels: LabelsArgument = None,
        batch_size: int = 8,
    ) -> None:
        batch_size = count(batch_size, "batch_size")
        engines.pick_engine(engine, precision)  # a misspelt one waits for nothing
        reference = parse_model(model)
        if isinstance(reference, Live):
            if built := reference.built:
                data_format = data_format or built.data_format
            backend = backend or reference.backend
        backends.pick_data_format(data_format, "NHWC")
        options = given(input_size=input_size, task=task, outputs=outputs, preprocessing=preprocessing, labels=labels)
        self._model = _make_ready(
            reference, options, backend, engine, precision, calibrate, batch_size, self._RUNS_ONCE
        )
        self._model.start()
        self._batch_size = self._model.limit_batch(batch_size)
        self.spec = self._model.spec
        self.engine = self._model.engine
        self.precision = self._model.precision
        self.data_format = backends.pick_data_format(data_format, self._model.data_format)
        self._checked_sizes = {self.spec.input_size}
        self._pending_warnings = {warn_of_default_preprocessing, warn_of_default_labels}

    def run(self, batch: Array) -> Array | list[Array]:
        """Compute the raw outputs for a preprocessed batch.

        Args:
            batch: Floats in `data_format`, as from `preprocess`. Height and width are free where the model's are.
                An export for raw pixels takes uint8 too.

        Returns:
            One float32 array, or a list for a model with several outputs or feature maps. Maps are in `data_format`.

        Raises:
            ZooError: If the batch has another type or shape.

        Example:
            >>> zoo.Predictor("resnet_cifar32", backend="paddle").run(np.zeros((2, 3, 32, 32), "float32")).shape
            (2, 10)
        """
        batch = np.asarray(batch)
        self._check_batch(batch)
        outputs = self._model.run(batch.astype(np.float32, copy=False), self.data_format)
        return outputs if self.spec.returns_list else outputs[0]

    def preprocess(self, images: Picture | Iterable[Picture]) -> Array:
        """Make the batch that `run` takes.

        Args:
            images: As for `predict`.

        Returns:
            A float32 batch in `data_format`; or uint8, for an export that takes raw pixels.

        Raises:
            ZooError: If there is no picture, one cannot be read, or the model gives them inputs of different sizes.

        Example:
            >>> zoo.Predictor("resnet_cifar32", backend="paddle").preprocess(np.zeros((48, 64, 3), np.uint8)).shape
            (1, 3, 32, 32)
        """
        self._warn_once(warn_of_default_preprocessing)
        inputs = [preprocess(picture, self.spec) for picture in iterate_pictures(images)]
        if not inputs:
            raise ZooError("there are no images to preprocess. Give at least one.")
        return relayout(self._model.as_input(stack_inputs(inputs, self.spec)), "NHWC", self.data_format)

    def predict(
        self,
        images: Picture | Iterable[Picture],
        *,
        top_k: int | None = None,
        score_threshold: float | None = None,
        nms_threshold: float | None = None,
        average: bool = False,
        tile: int | None = None,
        skip_unreadable: bool = False,
    ) -> list[Result]:
        """Answer for each picture: with classes, labels or boxes, best first; a regressor's outputs; or a mask.

        Args:
            images: Paths, the bytes of picture files, open binary files, Pillow images or uint8 RGB arrays (height,
                width, channels), or just one. A folder stands for the pictures under it. A file is read from where it
                stands, and left open.
            top_k: The most answers for a picture. The default is 5 classes, or 100 boxes, with a warning if a
                picture has more.
            score_threshold: The least score of a box, by default 0.25; or of a multi-label model's label, by default
                0.5. A picture may have none.
            nms_threshold: The most that a box may overlap a better one of its class. The default is 0.45.
            average: For a regressor, whether the pictures are one clip, so that the one result is their mean.
            tile: For a segmenter, the side in pixels of the overlapping tiles in which it sees each picture. The
                default is the whole picture at once, resized to the input.
            skip_unreadable: Whether an unreadable picture gets a result with an `error`, in place of raising it.

        Returns:
            A Result for each picture, in order.

        Raises:
            ZooError: For an unreadable picture, an option of another task, or a model whose outputs are no answers.

        Example:
            >>> results = zoo.Predictor("resnet_cifar32", backend="paddle").predict([np.zeros((32, 32, 3), np.uint8)])
            >>> results[0].predictions[0].label in zoo.describe("resnet_cifar32.cifar10").labels
            True
        """
        tasks.of(self.spec).check_options({"average": average})
        results = self.stream(
            images,
            top_k=top_k,
            score_threshold=score_threshold,
            nms_threshold=nms_threshold,
            tile=tile,
            skip_unreadable=skip_unreadable,
        )
        return [mean_of(results, path_of(images))] if average else list(results)

    def stream(
        self,
        images: Picture | Iterable[Picture],
        *,
        top_k: int | None = None,
        score_threshold: float | None = None,
        nms_threshold: float | None = None,
        tile: int | None = None,
        skip_unreadable: bool = False,
    ) -> Iterator[Result]:
        """Answer as `predict` does, but yield each result when it is ready, so that memory stays flat.

        Args:
            images: As for `predict`. They are drawn as they are needed, so they may never end.
            top_k: As for `predict`.
            score_threshold: As for `predict`.
            nms_threshold: As for `predict`.
            tile: As for `predict`.
            skip_unreadable: As for `predict`.

        Yields:
            A Result for each picture, in order.

        Raises:
            ZooError: As `predict` does.

        Example:
            >>> frames = (np.full((32, 32, 3), grey, np.uint8) for grey in range(20))
            >>> sum(1 for result in zoo.Predictor("resnet_cifar32", backend="paddle").stream(frames))
            20
        """
        options = {"top_k": top_k, "score_threshold": score_threshold, "nms_threshold": nms_threshold}
        task = tasks.of(self.spec)
        keep = self._model.complete(structure(options, Selection, "predict"))
        task.check_options(options | {"tile": tile})
        self._warn_once(warn_of_default_preprocessing)
        self._warn_once(warn_of_default_labels)
        pictures = iterate_pictures(images)
        if tile is None:
            yield from answer_whole(self._model, pictures, task, keep, self._batch_size, skip_unreadable)
        else:
            yield from answer_in_tiles(self._model, pictures, tiles.check_side(tile), self._batch_size, skip_unreadable)

    def _warn_once(self, warn: Callable[[ModelSpec], None]) -> None:
        if warn in self._pending_warnings:
            self._pending_warnings.discard(warn)
            warn(self.spec)

    def _check_batch(self, batch: Array) -> None:
        if batch.ndim != 4 or not batch.size or (batch.dtype.kind != "f" and batch.dtype != self._model.input_dtype):
            raise self._batch_error(batch)
        _, channels, height, width = relayout(batch, self.data_format, "NCHW").shape
        size = height, width
        if channels != self.spec.in_channels:
            raise self._batch_error(batch)
        if size in self._checked_sizes:
            return
        is_sized = any(node.sized for node in self.spec.graph.nodes)  # with_size has the cause of that
        if self.spec.graph.fixed_size and not is_sized:
            raise self._batch_error(batch)
        self._checked_sizes.add(with_size(self.spec, size).input_size)

    def _batch_error(self, batch: Array) -> ZooError:
        wanted = ", ".join(map(str, in_layout(self.data_format, *self.spec.graph.input_shape)))
        return ZooError(
            f"run takes a preprocessed float batch in {self.data_format}, such as (N, {wanted}), "
            f"not {batch.dtype} {batch.shape}. For pictures, use predict or preprocess."
        )


class OneTimePredictor(Predictor):
    """For a command that has a picture or two."""

    _RUNS_ONCE = True


def _make_ready(
    reference: Ref,
    options: Options,
    backend: str | None,
    engine: str | None,
    precision: str,
    calibrate: Picture | Iterable[Picture] | None,
    batch_size: int,
    runs_once: bool,
) -> ReadyModel:
    if engine == engines.EXPORTED:
        return ExportedModel(reference, precision, calibrate, options)
    if engines.pick_engine(engine, precision) == engines.NATIVE and not isinstance(reference, Live | File | Loaded):
        backend = backends.choose(backend)  # before any download. A file may hold int8, which needs none
    loaded = load_to_run(reference, options=options, keeps_int8=engines.would_run_int8(engine, precision, calibrate))
    precision = CALIBRATED if loaded.int8 else precision
    engine = engines.pick_engine(engine, precision)
    return CompiledModel(loaded, backend, engine, precision, calibrate, batch_size, runs_once)
