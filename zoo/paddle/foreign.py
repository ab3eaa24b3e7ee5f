"""A live Paddle layer that is not ours: its weights, and the whole model, which is traced only when it is asked for."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import paddle
from attrs import evolve, field, frozen
from paddle import nn

from zoo.base.arrays import Array
from zoo.base.errors import CheckFailed, ZooError, abridge, prefixed, reason
from zoo.graph import agreement
from zoo.graph.evidence import infer_task_from_graph
from zoo.graph.graph import INPUT
from zoo.graph.spec import BuiltSpec
from zoo.importers.paddle.model import CONVERTERS
from zoo.importers.tracing import naming
from zoo.importers.tracing.constants import source_name
from zoo.importers.tracing.foreign import make_spec
from zoo.importers.tracing.original import TracedOriginal
from zoo.importers.tracing.picture import Axes, Picture, infer_picture
from zoo.importers.tracing.program import Call, Interpreter
from zoo.importers.tracing.tensor import Operand, Tensor, in_place
from zoo.importers.tracing.trace import Tensors, trace_graph
from zoo.paddle.model import build
from zoo.paddle.recording import DROPOUT, count_random_steps, record, run_eagerly, to_array
from zoo.paddle.runtime import run
from zoo.paddle.untouched import is_loaded_program
from zoo.weights.checkpoint import PADDLE, Checkpoint
from zoo.weights.foreign import AS_IT_IS, FLOAT32_TOLERANCE, CannotRun, Lifted, Lifting

_CHANNEL_COUNTS = (3, 1, 4, 2, *range(5, 17))  # likeliest first
_ROLES = ("weight", "bias", "scale", "_weight", "_mean", "_variance")  # of the tensors of Paddle's own layers
_GROSS_DIFFERENCE = 0.01  # as a share of the largest output; far more than rounding gives
_INNER = "sublayer "  # before a sublayer's name, which may be an output's too


def read_live(model: nn.Layer | paddle.Model) -> Checkpoint:
    layer = model.network if isinstance(model, paddle.Model) else model
    origin = f"the Paddle layer {type(layer).__name__}"
    state = layer.state_dict() if isinstance(layer, nn.Layer) else {}
    if not state:
        raise ZooError(f"{origin} has no weights. Give a paddle.nn.Layer with parameters.")
    tensors = {name: to_array(tensor) for name, tensor in state.items()}
    return Checkpoint(origin, "Paddle", tensors, PADDLE, ordered=True, foreign=LiveLayer(layer, origin))


@frozen(eq=False)
class LiveLayer:
    """A `zoo.weights.foreign.ForeignModel`. It can be cut at any sublayer, by its dotted name."""

    layer: nn.Layer
    origin: str
    _lifted: dict[Lifting, Lifted] = field(factory=dict, init=False)

    def has_value(self, name: str) -> bool:
        return name in dict(self.layer.named_sublayers())

    def lift(self, how: Lifting = AS_IT_IS) -> Lifted:
        if how not in self._lifted:
            with prefixed(self.origin):
                self._lifted[how] = self._lift(how)
        return self._lifted[how]

    def _lift(self, how: Lifting) -> Lifted:
        picture = _find_picture(self.layer, how.input_size)
        size = picture.size(how.input_size)
        traced = trace_graph(partial(self._trace, how.outputs), picture, size)
        spec = make_spec(traced.graph, type(self.layer).__name__, infer_task_from_graph(traced.graph))
        original = TracedOriginal(picture, traced.sources, partial(self._run, how.outputs), FLOAT32_TOLERANCE)
        notes = _note_lost_randomness(self.layer, _zeros(picture, size).shape)
        lifted = Lifted(spec, traced.weights, traced.rows, original, ("preprocessing",), notes)
        _check_trace(lifted)
        return lifted

    def _trace(self, cut: Sequence[str], image: Operand) -> Tensors:
        """It is recorded anew at each size, since its Python code may compute with the picture's shape."""
        recording = record(self.layer, image.shape)
        if missing := [name for name in cut if name not in recording.sublayers]:
            raise ZooError(
                f"its sublayer {missing[0]} is never called, or gives no single tensor. Name another output."
            )
        ends = {name: recording.sublayers[name] for name in cut} or recording.outputs
        program = recording.program
        makers = {key: name for name, key in reversed(recording.sublayers.items())}  # the innermost ends first
        interpreter = Interpreter(program, CONVERTERS | {DROPOUT: _dropout}, partial(_label, makers))
        values = interpreter.run(program.steps_for(ends.values()), {INPUT: image})
        outputs = {name: x for name, key in ends.items() if not isinstance(x := values[key], list)}
        shown = {_INNER + name: values.get(key) for name, key in recording.sublayers.items()}
        return Tensors(outputs, {name: value for name, value in shown.items() if isinstance(value, Tensor)})

    def _run(self, cut: Sequence[str], batch: Array, names: Sequence[str]) -> list[Array]:
        try:
            outputs, inner = run_eagerly(self.layer, batch, [name.removeprefix(_INNER) for name in names])
        except Exception as error:  # of the user's code
            raise CannotRun(f"its forward fails on a batch of {len(batch)}: {reason(error)}") from error
        found = (inner if cut else outputs) | {_INNER + name: array for name, array in inner.items()}
        return [found[name] for name in names]


def _check_trace(lifted: Lifted) -> None:
    """Python can do what no trace shows, so even a load compares the two. The exact check comes before a write."""
    graph = lifted.spec.graph
    batch = np.random.default_rng(0).normal(size=(2, *graph.input_shape)).astype(np.float32)
    expected = lifted.original.run(batch, graph.outputs)
    actual = run(build(BuiltSpec(lifted.spec, "NCHW"), lifted.weights), batch)
    stepped = agreement.stepped_layers(graph)
    for name, layer, ours, theirs in zip(lifted.spec.output_names, graph.outputs, actual, expected, strict=True):
        gap = agreement.layer_difference(ours.reshape(theirs.shape), theirs, layer in stepped, _GROSS_DIFFERENCE)
        if np.isfinite(theirs).all() and not gap <= _GROSS_DIFFERENCE:
            raise CheckFailed(
                f"its trace differs from the layer itself: {name} is off by {gap:.1e} of its largest value. Assign "
                "the result of each in-place op (x = x.clip_(0, 1)), and keep each example apart from the others and "
                "from the batch's size."
            )


def _find_picture(layer: nn.Layer, size: tuple[int, int] | None) -> Picture:
    """The first layout and number of channels that the layer can run on."""
    declared = _declared_picture(layer)
    if size is None and (declared is None or declared.is_size_free):
        raise ZooError("it must be traced at one size. Give input_size, as in zoo.load(layer, input_size=224).")
    failures = []
    for picture in [declared] if declared else _likely_pictures(layer):
        zeros = _zeros(picture, picture.size(size))
        try:
            run_eagerly(layer, zeros)
            return picture
        except ZooError:
            raise
        except Exception as error:  # of the user's code
            failures.append((zeros.shape, error))
    shape, cause = failures[0]
    raise ZooError(
        f"its forward fails on a picture of shape {shape}: {reason(cause)}. Give the input_size that it was made for."
    ) from cause


def _zeros(picture: Picture, size: tuple[int, int]) -> Array:
    return np.ascontiguousarray(picture.arrange(np.zeros((picture.batch or 1, picture.channels, *size), np.float32)))


def _declared_picture(layer: nn.Layer) -> Picture | None:
    """Only a loaded program declares one. Raises ZooError if the layer needs more than a picture."""
    if is_loaded_program(layer):
        shapes = {each.name: each.shape for each in layer._input_spec()}
        _check_one_input(list(shapes))
        [shape] = shapes.values()
        return infer_picture([length if length > 0 else None for length in shape], "it")
    parameters = inspect.signature(getattr(layer.forward, "dygraph_function", layer.forward)).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    _check_one_input([each.name for each in named if each.default is each.empty and each.name != "self"])
    return None


def _check_one_input(names: list[str]) -> None:
    if len(names) > 1:
        raise ZooError(
            f"its forward needs {abridge(names)}, and only models of one image convert. Wrap it in a layer that takes "
            "the image alone."
        )


def _likely_pictures(layer: nn.Layer) -> Iterator[Picture]:
    """Its first conv is the best evidence, though the layer may rearrange the picture before that."""
    conv = next((each for each in layer.sublayers(include_self=True) if isinstance(each, nn.Conv2D)), None)
    layouts: list[Axes] = ["NHWC", "NCHW"] if conv and conv._data_format == "NHWC" else ["NCHW", "NHWC"]
    for channels in dict.fromkeys([conv._in_channels if conv else 3, *_CHANNEL_COUNTS]):
        for axes in layouts:
            yield Picture(axes, None, channels, None, None)


def _note_lost_randomness(layer: nn.Layer, shape: Sequence[int]) -> tuple[str, ...]:
    with suppress(ZooError):  # in training, it may need its labels
        in_training, kept = (count_random_steps(record(layer, shape, mode).program) for mode in (True, False))
        if in_training > kept:
            return (
                f"in training it draws random numbers in {in_training} places, and {kept} of them are kept as dropout. "
                "To keep the others, use nn.Dropout, nn.Dropout2D, or a layer called DropPath with a drop_prob.",
            )
    return ()


def _label(makers: Mapping[str, str], call: Call) -> str:
    """As the user's `state_dict` names the layer, or else the sublayer that `makers` has for the step's output."""
    names = [source_name(x) for x in call.operands if not isinstance(x, Tensor)]
    tensor = next(filter(None, names), "")
    owner, _, role = tensor.rpartition(".")
    if role in _ROLES and owner:
        label = owner
    elif role[:2] in ("w_", "b_"):  # Paddle's own names, as a loaded program has them
        label = naming.label_of_tensor(tensor)
    else:
        label = tensor or makers.get(call.step.outputs[0], "")
    return naming.dotted(label)


def _dropout(call: Call) -> Operand:
    op, x = call.get("op"), call.x
    if not isinstance(x, Tensor):
        return x
    return in_place(x, op if x.value.kind == "map" else evolve(op, by_channel=False))
