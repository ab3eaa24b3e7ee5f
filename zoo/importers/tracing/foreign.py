"""A Program as a `zoo.weights.foreign.ForeignModel`. All that follows the reading is the same for ONNX and Paddle."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
from attrs import evolve, field, frozen

from zoo.base.arrays import Array
from zoo.base.errors import ZooError, abridge, prefixed
from zoo.graph.adapt import with_record
from zoo.graph.evidence import StoredLoss, infer_task, infer_task_from_graph
from zoo.graph.graph import Graph
from zoo.graph.spec import UNSCALED, Default, ModelSpec, Preprocessing
from zoo.graph.task_records import FeatureMaps, PictureScores, TaskRecord
from zoo.importers.tracing.original import TracedOriginal
from zoo.importers.tracing.picture import Picture, infer_picture
from zoo.importers.tracing.program import Converter, Interpreter, Item, Program, Refusal, Step, TooCostly
from zoo.importers.tracing.tensor import Operand, Tensor
from zoo.importers.tracing.trace import Tensors, Traced, trace_graph
from zoo.weights.foreign import AS_IT_IS, FLOAT32_TOLERANCE, Lifted, Lifting

# From the inputs by name, and the names of tensors, to those tensors in the source's own runtime. Raises CannotRun.
RunProgram = Callable[[Mapping[str, Array], Sequence[str]], list[Array]]

# The inputs beside the picture with which detectors scale their boxes. These values keep boxes in the input's pixels.
_SIDE_INPUTS: dict[str, Callable[[int, int], tuple[float, ...]]] = {
    "im_shape": lambda height, width: (height, width),
    "im_size": lambda height, width: (height, width),
    "image_shape": lambda height, width: (height, width),
    "im_info": lambda height, width: (height, width, 1),
    "scale_factor": lambda height, width: (1, 1),
}


@frozen(eq=False)
class Ending:
    """Where the trace ends. `finish` makes the outputs, by name, from the source's tensors that it `needs`."""

    needs: tuple[str, ...]
    finish: Callable[[list[Operand]], dict[str, Operand]] | None = None
    task: TaskRecord | None = None
    notes: tuple[str, ...] = ()

    def outputs(self, needed: list[Operand]) -> dict[str, Operand]:
        return self.finish(needed) if self.finish else dict(zip(self.needs, needed, strict=True))


@frozen
class Description:
    """What a file, or another beside it, says of the model besides its ops."""

    input_size: tuple[int, int] | None = None  # counts where the program leaves it free
    preprocessing: Preprocessing | None = None
    labels: tuple[str, ...] = ()
    task: TaskRecord | None = None
    notes: tuple[str, ...] = ()


@frozen(eq=False)
class ProgramModel:
    """`find_ending` may cut the program short, as before a detector's NMS. It gets the model and the input size."""

    origin: str
    name: str
    program: Program
    converters: Mapping[str, Converter]
    run_program: RunProgram
    description: Description = Description()
    tolerance: float = FLOAT32_TOLERANCE
    find_ending: Callable[["ProgramModel", tuple[int, int]], Ending | None] = lambda model, size: None
    _lifted: dict[Lifting, Lifted] = field(factory=dict, init=False)

    def has_value(self, name: str) -> bool:
        return self._find_tensor(name) is not None

    def _find_tensor(self, name: str) -> str | None:
        """An op's name stands for its first output."""
        steps = [step for step in self.program.steps if step.outputs]
        if name and any(name in step.outputs for step in steps):
            return name
        return next((step.outputs[0] for step in steps if name and step.name == name), None)

    def lift(self, how: Lifting = AS_IT_IS) -> Lifted:
        if how not in self._lifted:
            picture = self.picture
            with prefixed(self.origin):
                self._lifted[how] = self._lift(how, picture)
        return self._lifted[how]

    @cached_property
    def picture_name(self) -> str:
        read = {name for step in self.program.steps for name in step.inputs}
        names = [name for name in self.program.inputs if name in read and name not in _SIDE_INPUTS]
        if len(names) != 1:
            inputs = f"the inputs {abridge(names)}" if names else "no picture"
            raise ZooError(f"{self.origin} takes {inputs}. Only models of one image convert.")
        return names[0]

    @property
    def picture(self) -> Picture:
        return infer_picture(self.program.inputs[self.picture_name], self.origin)

    def side_inputs(self, size: tuple[int, int], batch: int) -> dict[str, Array]:
        inputs = {}
        for name, shape in self.program.inputs.items():
            if name in _SIDE_INPUTS:
                numbers = _SIDE_INPUTS["im_info" if name == "im_shape" and shape[-1:] == (3,) else name](*size)
                row = np.array(numbers, np.float32)
                inputs[name] = row if len(shape) == 1 else np.tile(row, (batch, 1))
        return inputs

    def evaluate(self, steps: Sequence[Step], image: Operand, size: tuple[int, int]) -> dict[str, Item]:
        """Trace these steps into the current draft, and give every value by its name."""
        inputs = {self.picture_name: image, **self.side_inputs(size, self.picture.batch or 1)}
        return Interpreter(self.program, self.converters).run(steps, inputs)

    def _lift(self, how: Lifting, picture: Picture) -> Lifted:
        wanted_size = how.input_size or self.description.input_size
        defaults: tuple[Default, ...] = ("input_size",) if picture.is_size_free and not wanted_size else ()
        if defaults:
            ending, traced = self._trace_at_usual_size(how, picture)
        else:
            ending, traced = self._trace_at(how, picture, picture.size(wanted_size))
        size = traced.graph.input_shape[1:]
        described = self.description if not how.outputs else evolve(self.description, labels=(), task=None)
        described = _fitted(described, traced.graph, picture)
        task = ending.task or described.task or infer_task_from_graph(traced.graph)
        spec, notes = _describe(make_spec(traced.graph, self.name, task), described)
        is_left_out = spec.preprocessing == UNSCALED and described.preprocessing != UNSCALED
        if described.preprocessing is None or is_left_out:
            defaults += ("preprocessing",)
        if ending.finish:
            picture = evolve(picture, batch=picture.batch or 1)  # which is what `finish` was written for
        original = TracedOriginal(picture, traced.sources, partial(self._run_source, ending, size), self.tolerance)
        all_notes = (*ending.notes, *described.notes, *notes)
        return Lifted(spec, traced.weights, traced.rows, original, defaults, all_notes, described.labels)

    def _trace_at(self, how: Lifting, picture: Picture, size: tuple[int, int]) -> tuple[Ending, Traced]:
        ending = self._choose_ending(how, size)
        trace = partial(self._trace, self.program.steps_for(ending.needs), ending, picture)
        return ending, trace_graph(trace, picture, size)

    def _trace_at_usual_size(self, how: Lifting, picture: Picture) -> tuple[Ending, Traced]:
        """Many sources declare a free size, and yet take only some."""
        refusals: dict[str, Refusal] = {}
        for height, width in picture.usual_sizes:
            try:
                ending, traced = self._trace_at(how, picture, (height, width))
            except Refusal as error:
                refusals[f"{height}x{width}"] = error
                if isinstance(error, TooCostly):
                    break
                continue
            if not refusals:
                return ending, traced
            note = (
                f"{self.name} leaves its input's size free, but cannot take {', '.join(refusals)}. So it is taken at "
                f"{height}x{width}. If it was trained at another size, give input_size (--input-size)."
            )
            return evolve(ending, notes=(*ending.notes, note)), traced
        raise Refusal(
            f"{next(iter(refusals.values()))} It leaves the input's size free, and we tried {', '.join(refusals)}. If "
            "it needs another, give input_size (--input-size)."
        )

    def _choose_ending(self, how: Lifting, size: tuple[int, int]) -> Ending:
        if how.outputs:
            return Ending(tuple(self._find_tensor(name) or name for name in how.outputs))
        if not self.program.outputs:
            raise ZooError("it has no output. Export it again.")
        return self.find_ending(self, size) or Ending(self.program.outputs)

    def _trace(self, steps: Sequence[Step], ending: Ending, picture: Picture, image: Operand) -> Tensors:
        height, width = (image.shape[picture.axes.index(letter)] for letter in "HW")
        values = self.evaluate(steps, image, (height, width))
        needed = []
        for name in ending.needs:
            value = values.get(name)
            if value is None or isinstance(value, list) or not value.size:
                raise ZooError(
                    f"its output {name!r:.100} is no tensor that we compute. Name others as its outputs (--outputs)."
                )
            needed.append(value)
        outputs = ending.outputs(needed)
        inner = {name: x for name, x in values.items() if isinstance(x, Tensor) and name not in outputs}
        return Tensors(outputs, inner)

    def _run_source(self, ending: Ending, size: tuple[int, int], batch: Array, names: Sequence[str]) -> list[Array]:
        count = len(batch) if "N" in self.picture.axes else 1
        inputs = {self.picture_name: batch, **self.side_inputs(size, count)}
        finished: dict[str, Operand] = {}
        if ending.finish:
            finished = ending.outputs(list(self.run_program(inputs, ending.needs)))
        others = list(dict.fromkeys(name for name in names if name not in finished))
        found = finished | (dict(zip(others, self.run_program(inputs, others), strict=True)) if others else {})
        return [np.asarray(found[name]) for name in names]


def make_spec(graph: Graph, name: str, task: TaskRecord | None = None, loss: StoredLoss | None = None) -> ModelSpec:
    """With the task that the graph and the loss tell, unless one is given."""
    task = task or infer_task(graph, loss)
    if not task.HAS_HEAD:
        graph = evolve(graph, heads=())
    return with_record(ModelSpec(graph, FeatureMaps(), UNSCALED, name=name), task)


def _fitted(description: Description, graph: Graph, picture: Picture) -> Description:
    """The program counts before a size or a task that contradicts it, with a note."""
    notes = list(description.notes)
    if (stated := description.input_size) and (fixed := picture.size(stated)) != stated:
        notes.append(f"it takes only {fixed[0]}x{fixed[1]}, and not the {stated[0]}x{stated[1]} that came with it.")
    task = description.task
    if isinstance(task, PictureScores) and [output.is_one_place for output in graph.output_types] != [True]:
        notes.append(f"it is described as {task.TAKEN_AS}, but does not end in one row of scores.")
        task = None
    return evolve(description, task=task, notes=tuple(notes))


def _describe(spec: ModelSpec, description: Description) -> tuple[ModelSpec, list[str]]:
    """What does not fit the model is left out, with a note."""
    notes = []
    changes = {"preprocessing": description.preprocessing, "labels": description.labels if spec.task.HAS_HEAD else ()}
    for key, value in changes.items():
        try:
            spec = evolve(spec, **{key: value}) if value else spec  # type: ignore[arg-type]
        except ZooError as error:
            notes.append(f"the {key} that came with it cannot be taken: {error}")
    return spec, notes
