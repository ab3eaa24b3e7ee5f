"""A model compiled for inference on an engine. The Predictor and scoring both run one."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NoReturn

import numpy as np
from attrs import evolve

from zoo.base.arrays import Array, DataFormat, relayout
from zoo.base.errors import ZooError
from zoo.data.images import Picture
from zoo.graph.optimize import for_inference
from zoo.inference import engines
from zoo.inference.calibration import calibration_inputs
from zoo.loading.reference import Loaded

_MOST_OUTPUT_NUMBERS = 2**25  # of a batch


class CompiledModel:
    def __init__(
        self,
        loaded: Loaded,
        backend: str | None,
        engine: str = engines.NATIVE,
        precision: str = "float32",
        calibrate: Picture | Iterable[Picture] | None = None,
    ) -> None:
        runtime = engines.load_runtime(engine, backend)
        self.spec = loaded.spec
        self.engine = engine
        self.precision = engines.pick_engine_precision(runtime, engine, precision)
        self.data_format = runtime.DATA_FORMAT  # the layout that costs no transpose
        calibration = [
            np.ascontiguousarray(relayout(x[None], "NHWC", self.data_format))
            for x in calibration_inputs(self.spec, self.precision, calibrate)
        ]
        graph, weights = for_inference(self.spec.graph, loaded.weights)
        self._runner = runtime.compile(evolve(self.spec, graph=graph), weights, self.precision, calibration)

    def __reduce__(self) -> NoReturn:
        raise ZooError(
            f"a Predictor of {self.spec.name} cannot be pickled, since its engine holds native state. Send the model's "
            "name or file to the other process, and make the Predictor there; zoo.save writes a built model."
        )

    def __deepcopy__(self, memo: object) -> "CompiledModel":
        return self  # it never changes

    def limit_batch(self, batch_size: int) -> int:
        """The pictures to run at a time. A score for each class at each pixel would soon fill the memory."""
        numbers = sum(math.prod(output.shape) for output in self.spec.graph.output_types)
        return max(1, min(batch_size, _MOST_OUTPUT_NUMBERS // numbers))

    def run(self, batch: Array, data_format: DataFormat) -> list[Array]:
        """The outputs for a float32 batch. It and the maps among them are in `data_format`."""
        outputs = self._runner(relayout(batch, data_format, self.data_format))
        return self.spec.graph.relayout_outputs(outputs, self.data_format, data_format)

    def run_for_task(self, inputs: Iterable[Array]) -> list[Array]:
        """The same with channels last, as tasks take them. No answer is made of outputs that are not finite.

        The inputs may differ in size. Neighbours of one size run together.
        """
        runs = [self.run(np.stack(list(alike)), "NHWC") for _, alike in itertools.groupby(inputs, np.shape)]
        if all(np.isfinite(output).all() for outputs in runs for output in outputs):
            return runs[0] if len(runs) == 1 else [_join_batches(parts) for parts in zip(*runs, strict=True)]
        remedy = "Choose float32 or bfloat16" if self.precision == "float16" else "Check its weights and preprocessing"
        raise ZooError(f"the outputs of {self.spec.name} are not finite in {self.precision}. {remedy}.")


def _join_batches(batches: Sequence[Array]) -> Array:
    """Maps of unlike sizes become an array of arrays."""
    if len({batch.shape[1:] for batch in batches}) == 1:
        return np.concatenate(batches)
    return np.fromiter(itertools.chain.from_iterable(batches), object)
