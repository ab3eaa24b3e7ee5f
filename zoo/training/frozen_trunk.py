"""Training behind a frozen trunk on pictures that never change, where each embedding is computed once.

That happens when a step or a validation first needs it. So a run can be stopped at any step, and takes the same
examples, stand-ins and dropout as it would through the whole model. The embeddings last as long as the process.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from attrs import evolve, field, frozen

from zoo.base.arrays import Weights, in_float32, relayout
from zoo.data.dataset import Dataset
from zoo.data.images import UnreadableImage
from zoo.data.prefetch import batched, spread
from zoo.graph.graph import Graph
from zoo.graph.spec import ModelSpec
from zoo.graph.split import find_fixed_embedding, starting_at
from zoo.graph.task_records import Embedding
from zoo.inference.compiled import CompiledModel
from zoo.inference.embeddings import Embeddings
from zoo.inference.scoring import Input, Outputs, read_input, run_over
from zoo.inference.skipping import SkippedPictures
from zoo.loading.reference import Loaded
from zoo.training.batches import Batch, StepReader, stack_targets
from zoo.training.preparation import Plan

_PICTURES_AT_ONCE = 8  # as in the Predictor
_EMBEDDINGS_AT_ONCE = 1024
_PICTURES_TO_READ_TWICE = 64


def find_frozen_trunk(plan: Plan, backend: str, precision: str) -> "FrozenTrunk | None":
    """None unless a picture's embedding is the same in every step. No engine computes it in float64."""
    recipe, objects = plan.state.progress.recipe, plan.objects
    if precision == "float64" or objects.transform is not None or not recipe.augmentation.is_idle:
        return None
    embedding = find_fixed_embedding(plan.task.training_spec().graph, plan.tensors.frozen_layers)
    if embedding is None or (objects.data is not None and _augments_by_itself(plan.train, plan.state.spec)):
        return None
    return FrozenTrunk(plan, embedding, backend, precision)


def _augments_by_itself(train: Dataset, spec: ModelSpec) -> bool:
    """A user's sequence may give another picture or target each time."""
    for number in spread(range(len(train)), _PICTURES_TO_READ_TWICE):
        with suppress(UnreadableImage):  # it is named when a step meets it
            first, second = (read_input(train, number, spec) for _ in range(2))
            if not (np.array_equal(first.image, second.image) and np.array_equal(first.target, second.target)):
                return True
    return False


class FrozenTrunk:
    """The layers up to `embedding`, with what they gave so far. Validation is in float32, whatever the steps are in."""

    def __init__(self, plan: Plan, embedding: str, backend: str, precision: str) -> None:
        spec = plan.state.spec
        self._state = plan.state
        self._embedding = embedding
        self._backend = backend
        self._precision = precision
        self._spec = ModelSpec(spec.graph.ending_at([embedding]), Embedding(), spec.preprocessing, name=spec.name)
        self._compiled: dict[str, CompiledModel] = {}  # by precision
        self._of_val: Embeddings | None = None
        self.of_train = Embeddings(self._spec, plan.train)

    def head_of(self, spec: ModelSpec) -> ModelSpec:
        """The rest of the run's model, which takes an embedding as a 1x1 picture."""
        graph = starting_at(spec.graph, self._embedding)
        return evolve(spec, graph=graph, preprocessing=spec.preprocessing.for_channels(graph.input_shape[0]))

    def embed(self, inputs: list[Input]) -> None:
        """Compute those of these training examples that are not known."""
        unknown = {item.number: item for item in inputs if not self.of_train.is_known[item.number]}
        for part in batched(unknown.values(), _PICTURES_AT_ONCE):
            outputs = self._trunk(self._precision).run_for_task([item.image for item in part])
            self.of_train.add([Outputs.of(part, outputs)])

    def run_over(self, val: Dataset, skipped: SkippedPictures) -> Iterator[Outputs]:
        """What the model gives for the validation data, with its present weights."""
        if self._of_val is None:
            embeddings = Embeddings(self._spec, val)
            embeddings.add(run_over(self._trunk("float32"), val, _PICTURES_AT_ONCE, skipped))
            self._of_val = embeddings
        spec = self.head_of(self._state.spec)
        head = CompiledModel(Loaded(spec, _weights_of(spec.graph, self._state.final_weights)), self._backend)
        for batch in self._of_val.batches(_EMBEDDINGS_AT_ONCE):
            yield evolve(batch, outputs=head.run_for_task(batch.outputs[0][:, None, None]))

    def _trunk(self, precision: str) -> CompiledModel:
        if precision not in self._compiled:
            loaded = Loaded(self._spec, _weights_of(self._spec.graph, self._state.weights))
            self._compiled[precision] = CompiledModel(loaded, self._backend, precision=precision)
        return self._compiled[precision]


def _weights_of(graph: Graph, weights: Weights) -> Weights:
    return in_float32({name: weights[name] for name in graph.params})


@frozen(eq=False)
class _Picked:
    """A batch before its embeddings are looked up."""

    numbers: list[int]
    new_inputs: list[Input]  # of those whose embedding was not known when the step was read
    dropout_seed: int


@frozen(eq=False)
class EmbeddedBatches(StepReader[_Picked]):
    """Its batches hold embeddings, as 1x1 pictures."""

    trunk: FrozenTrunk = field(kw_only=True)

    def read_batches(self, step: int, skipped: frozenset[int], faults: dict[int, str]) -> list[_Picked]:
        draws = self.draw(step)
        batches = []
        for places in self.own_places():
            examples = [self.first_readable(draws, step, place, skipped, faults, self._read) for place in places]
            numbers = [number for number, _ in examples]
            new_inputs = [item for _, item in examples if item]
            batches.append(_Picked(numbers, new_inputs, int(draws.dropout_seeds[places.start])))
        return batches

    def _read(self, number: int) -> tuple[int, Input | None]:
        is_known = self.trunk.of_train.is_known[number]
        return number, None if is_known else read_input(self.dataset, number, self.task.spec)

    def complete(self, read: _Picked) -> Batch:
        self.trunk.embed(read.new_inputs)
        known = self.trunk.of_train.recall(read.numbers)
        pairs = zip(known.targets, known.frames, strict=True)
        targets = [self.task.encode_target(target, frame, self.task.spec.input_size) for target, frame in pairs]
        embeddings = relayout(known.outputs[0][:, None, None], "NHWC", self.data_format)
        return Batch(np.ascontiguousarray(embeddings), stack_targets(targets), read.dropout_seed)
