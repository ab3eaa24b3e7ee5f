"""A model compiled for inference on an engine. The Predictor and scoring both run one."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn, cast

import numpy as np
from attrs import evolve

from zoo.backends.precision import CALIBRATED
from zoo.backends.protocol import Int8Runtime, Runner
from zoo.base.arrays import Array, DataFormat, relayout
from zoo.base.errors import ZooError
from zoo.base.process import release_free_memory
from zoo.graph.optimize import for_inference
from zoo.graph.spec import ModelSpec
from zoo.inference import engines
from zoo.inference.winograd import compile_tiled
from zoo.loading.reference import Loaded
from zoo.quantization.calibration import Pictures, check_calibration_is_used
from zoo.quantization.quantize import obtain_int8
from zoo.tasks.results import Selection

_MOST_OUTPUT_NUMBERS = 2**25  # of a batch


class ReadyModel(ABC):
    """A model on its engine. `data_format` is the layout that costs no transpose."""

    input_dtype = "float32"
    weight_bytes: int | None = None
    _is_tiled = False

    def __init__(self, spec: ModelSpec, engine: str, precision: str, data_format: DataFormat) -> None:
        self.spec = spec
        self.engine = engine
        self.precision = precision
        self.data_format = data_format

    def __reduce__(self) -> NoReturn:
        raise ZooError(
            f"a Predictor of {self.spec.name} cannot be pickled, since its engine holds native state. Send the model's "
            "name or file to the other process, and make the Predictor there; zoo.save writes a built model."
        )

    def __deepcopy__(self, memo: object) -> "ReadyModel":
        return self  # it never changes

    def start(self) -> None:  # noqa: B027
        """Do now what the first batch would. It is not done on creation, when the caller still holds the weights."""

    def limit_batch(self, batch_size: int) -> int:
        """The pictures to run at a time. A score for each class at each pixel would soon fill the memory."""
        numbers = sum(math.prod(output.shape) for output in self.spec.graph.output_types)
        return max(1, min(batch_size, _MOST_OUTPUT_NUMBERS // numbers))

    def as_input(self, batch: Array) -> Array:
        """A preprocessed batch in the type that the engine takes."""
        return batch

    def complete(self, keep: Selection) -> Selection:
        """The user's choice of answers, with any part of it that the model makes itself."""
        return keep

    @abstractmethod
    def run(self, batch: Array, data_format: DataFormat) -> list[Array]:
        """The outputs for a float32 batch. It and the maps among them are in `data_format`."""

    def _run_for_task(self, batch: Array) -> list[Array]:
        return self.run(batch, "NHWC")

    def run_for_task(self, inputs: Sequence[Array] | Array, usual_count: int = 0) -> list[Array]:
        """The same with channels last, as tasks take them. No answer is made of outputs that are not finite.

        The inputs may differ in size. Neighbours of one size run together. `usual_count` is that of the job's earlier
        batches: a tiled model fills a shorter one up, which costs less than being compiled again for it.
        """
        if self._is_tiled and len(inputs) < usual_count:
            filled = [*inputs, *[inputs[-1]] * (usual_count - len(inputs))]
            return [output[: len(inputs)] for output in self.run_for_task(filled)]
        runs = [self._run_for_task(np.stack(list(alike))) for _, alike in itertools.groupby(inputs, np.shape)]
        if all(np.isfinite(output).all() for outputs in runs for output in outputs):
            return runs[0] if len(runs) == 1 else [_join_batches(parts) for parts in zip(*runs, strict=True)]
        remedy = "Choose float32 or bfloat16" if self.precision == "float16" else "Check its weights and preprocessing"
        raise ZooError(f"the outputs of {self.spec.name} are not finite in {self.precision}. {remedy}.")


class CompiledModel(ReadyModel):
    """With a `batch_size`, its convs are tiled where that pays for batches up to this size.

    One that runs only `once` is prepared as little as can be.
    """

    def __init__(
        self,
        loaded: Loaded,
        backend: str | None,
        engine: str = engines.NATIVE,
        precision: str = "float32",
        calibrate: Pictures | None = None,
        batch_size: int | None = None,
        once: bool = False,
    ) -> None:
        runtime = engines.load_runtime(engine, backend)
        precision = engines.pick_engine_precision(runtime, engine, precision)
        check_calibration_is_used(calibrate, [precision])
        super().__init__(loaded.spec, engine, precision, runtime.DATA_FORMAT)
        self._runner: Runner | None = None
        self._compile: Callable[[], Runner]
        if precision == CALIBRATED:
            int8 = obtain_int8(self.spec, loaded.weights, loaded.int8, calibrate)
            self.weight_bytes = int8.num_bytes
            compile_int8 = cast(Int8Runtime, runtime).compile_int8
            self._compile = partial(compile_int8, evolve(self.spec, graph=int8.graph), int8.weights, int8.rounding)
        else:
            numbers = sum(param.size for param in self.spec.graph.params.values())
            self.weight_bytes = numbers * (4 if precision == "float32" else 2)
            graph, weights = for_inference(self.spec.graph, loaded.weights)
            spec = evolve(self.spec, graph=graph)
            tiled = None
            if batch_size and precision == "float32" and not once:
                tiled = compile_tiled(runtime, spec, weights, batch_size)
            self._is_tiled = tiled is not None
            self._compile = (lambda: tiled) if tiled else partial(runtime.compile, spec, weights, precision, once)

    def start(self) -> None:
        if self._runner is None:
            self._runner = self._compile()
            del self._compile  # and with it the weights, which the engine has now
            release_free_memory()

    def run(self, batch: Array, data_format: DataFormat) -> list[Array]:
        self.start()
        assert self._runner is not None
        outputs = self._runner(relayout(batch, data_format, self.data_format))
        return self.spec.graph.relayout_outputs(outputs, self.data_format, data_format)


def _join_batches(batches: Sequence[Array]) -> Array:
    """Maps of unlike sizes become an array of arrays."""
    if len({batch.shape[1:] for batch in batches}) == 1:
        return np.concatenate(batches)
    return np.fromiter(itertools.chain.from_iterable(batches), object)
