"""A source as a loose list of its own ops, and tracing that list. ONNX and Paddle differ only in their converters."""

import graphlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from attrs import define, field, frozen

from zoo.base import limits
from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError, abridge, reason
from zoo.graph import ops
from zoo.importers.tracing import naming
from zoo.importers.tracing.constants import Unsupported, check_rank, source_name
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.tensor import Operand, Tensor

Item = Operand | list[Operand]  # what a name stands for: a tensor, or a sequence of them
REQUIRED: Any = object()

_CUT_EARLIER = "To take the model up to there, name earlier tensors as its outputs (--outputs)."
_READS_A_NUMBER = 4  # how many numbers the steps may read, for each that they may make
_BOXED_SIZE = 10  # a number in a field of an op is a Python object, and takes the room of this many


class Unreadable:
    """Stands for an attribute of a type that the reader does not know. A converter that asks for it refuses."""


@frozen(eq=False)
class Step:
    """One op of the source. An input or output that is left out has the name "".

    `attributes` leaves out what only annotates.
    """

    name: str
    type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(factory=dict)

    def __str__(self) -> str:
        return f"{self.name or abridge(self.outputs, 1)!s:.100} ({self.type:.60})"


@frozen(eq=False)
class Program:
    """Each name is given once: as an input, a constant, or the output of a step. Steps may come in any order."""

    steps: Sequence[Step]
    inputs: Mapping[str, tuple[int | None, ...]]  # with their shapes; None for a free axis
    outputs: tuple[str, ...]
    constants: Mapping[str, Array]
    version: int = 0  # of the source's ops, for the converters

    @property
    def weights(self) -> Weights:
        """The constants that hold real numbers, for a user who wants the tensors alone."""
        return {name: np.asarray(x) for name, x in self.constants.items() if x.dtype.kind == "f" and x.ndim}

    def makers(self) -> dict[str, Step]:
        makers: dict[str, Step] = {}
        for step in self.steps:
            for name in filter(None, step.outputs):
                if makers.setdefault(name, step) is not step or name in self.inputs or name in self.constants:
                    raise ZooError(f"two of its ops give {name!r:.100}. Export it again.")
        return makers

    def steps_for(self, names: Iterable[str]) -> list[Step]:
        """Those that these tensors need, in an order that can run: the source's own, if that can."""
        makers = self.makers()
        needed: dict[Step, list[Step]] = {}
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name and name not in self.inputs and name not in self.constants:
                if name not in makers:
                    raise ZooError(f"it reads {name!r:.100}, which nothing in it gives. Export it again.")
                if (step := makers[name]) not in needed:
                    needed[step] = [makers[source] for source in step.inputs if source in makers]
                    waiting += step.inputs
        place = {step: index for index, step in enumerate(self.steps)}
        if all(place[earlier] < place[step] for step, sources in needed.items() for earlier in sources):
            return sorted(needed, key=place.__getitem__)
        try:
            return list(graphlib.TopologicalSorter(needed).static_order())
        except graphlib.CycleError as error:
            raise ZooError(f"its ops form a cycle, through {abridge(error.args[1], 3)}. Export it again.") from None


@define
class Call:
    """A step with its inputs. A converter must ask for every attribute, or the step is refused."""

    step: Step
    items: list[Item | None]
    interpreter: "Interpreter"
    unread: set[str]

    @property
    def version(self) -> int:
        return self.interpreter.program.version

    @property
    def x(self) -> Operand:
        return self.input(0)

    @property
    def operands(self) -> list[Operand]:
        """All its inputs, with the members of sequences in their place."""
        return _flatten(self.items)

    def slot(self, place: int) -> list[Operand]:
        """All that stands at an input's position."""
        return _flatten(self.items[place : place + 1])

    def optional(self, place: int) -> Operand | None:
        operands = self.slot(place)
        if len(operands) > 1:
            raise Unsupported(f"has {len(operands)} tensors as its input {place}")
        return operands[0] if operands else None

    def input(self, place: int) -> Operand:
        if (x := self.optional(place)) is None:
            raise Unsupported(f"lacks its input {place}")
        return x

    def constant(self, place: int, default: Any = REQUIRED) -> Any:
        """An input that must not depend on the picture, as an array."""
        x = self.input(place) if default is REQUIRED else self.optional(place)
        if isinstance(x, Tensor):
            raise Unsupported(f"has an input ({place}) that depends on the picture, where we need a constant")
        return default if x is None else x

    def integers(self, place: int, default: Any = REQUIRED) -> Any:
        """A constant input as a list of whole numbers."""
        array = self.constant(place, default)
        if array is default:
            return default
        limits.check_layers(array.size)
        return [int(number) for number in array.ravel().tolist()]

    def get(self, attribute: str, default: Any = REQUIRED) -> Any:
        self.unread.discard(attribute)
        if default is REQUIRED and attribute not in self.step.attributes:
            raise Unsupported(f"lacks the attribute {attribute}")
        value = self.step.attributes.get(attribute, default)
        if isinstance(value, Unreadable):
            raise Unsupported(f"has the attribute {attribute} in a type that we do not read")
        return value

    def choose(self, attribute: str, *allowed: Any) -> Any:
        """An attribute that must be one of these. The first is its default."""
        return check_choice(attribute, self.get(attribute, allowed[0]), allowed)

    def ignore(self, *attributes: str) -> None:
        """Those that cannot change what it computes in inference."""
        self.unread.difference_update(attributes)


def check_choice(key: str, value: Any, allowed: Sequence[Any]) -> Any:
    if value not in allowed:
        raise Unsupported(f"has {key}={value!r:.60}, and we take only {abridge(map(repr, allowed), 10)}")
    return value


def _flatten(items: Iterable[Item | None]) -> list[Operand]:
    return [x for item in items if item is not None for x in (item if isinstance(item, list) else [item])]


# It gives the first output, or a tuple with as many of the first ones as it can. A list is one output: a sequence.
Converter = Callable[[Call], Item | tuple[Item, ...]]


def unary(function: Callable[..., Operand], *arguments: object) -> Converter:
    """For an op that has one input and no attribute."""
    return lambda call: function(call.x, *arguments)


def check_step_count(count: int) -> None:
    if count > limits.IMPORTED_STEPS:
        raise limits.TooLarge(f"it has more than the limit of {limits.IMPORTED_STEPS:,} ops.")


def _usual_label(call: Call) -> str:
    """The name of its first weights tells the layer best, and else the step's own path."""
    weights = [x for x in call.operands if not isinstance(x, Tensor) and x.dtype == np.float32 and x.size > 4]
    from_weights = naming.label_of_tensor(source_name(weights[0]) or "") if weights else ""
    return from_weights or naming.label_of_scope(call.step.name)


class Interpreter:
    """Runs the steps of a program through their converters. Errors continue "FILE: ".

    The nodes of a step are named after its `label`.
    """

    def __init__(
        self, program: Program, converters: Mapping[str, Converter], label: Callable[[Call], str] = _usual_label
    ) -> None:
        self.program = program
        self.converters = converters
        self._label = label
        stored_numbers = sum(array.size for array in program.constants.values())
        self._numbers_left = limits.FOLDING_WORK + 8 * stored_numbers
        self._reads_left = _READS_A_NUMBER * self._numbers_left
        self._counted_weights: set[tuple[int, int]] = set()

    def check_known(self, steps: Sequence[Step]) -> None:
        unknown = Counter(step.type for step in steps if step.type not in self.converters)
        if unknown:
            first = next(step for step in steps if step.type in unknown)
            listed = ", ".join(
                f"{kind:.60}" + (f" ({count} times)" if count > 1 else "") for kind, count in unknown.most_common(100)
            )
            inputs = abridge((name for name in first.inputs if name and name not in self.program.constants), 3)
            raise ZooError(
                f"it has ops that we cannot convert: {listed}. The first reads {inputs:.300}. {_CUT_EARLIER}"
            )

    def run(self, steps: Sequence[Step], given: Mapping[str, Item]) -> dict[str, Item]:
        """Every value by its name. A step whose outputs are all `given` is left out."""
        self.check_known(steps)
        values: dict[str, Item] = {**self.program.constants, **given}
        for step in steps:
            if not all(name in given for name in step.outputs):
                values.update(self._run_step(step, values))
        return values

    def _run_step(self, step: Step, values: Mapping[str, Item]) -> dict[str, Item]:
        if missing := [name for name in step.inputs if name and name not in values]:
            raise ZooError(f"{step} reads {missing[0]!r:.100}, an output that we do not compute. {_CUT_EARLIER}")
        call = Call(step, [values[name] if name else None for name in step.inputs], self, set(step.attributes))
        current().begin(self._label(call))
        nodes_before = len(current().nodes)
        try:
            check_rank(max((x.ndim for x in call.operands), default=0))
            self._count_reads(call)
            result = self.converters[step.type](call)
            if call.unread:
                raise Unsupported(f"has attributes that we do not understand: {abridge(sorted(call.unread))}")
            items = result if isinstance(result, tuple) else (result,)
            self._count_constants(items, nodes_before)
        except Unsupported as error:
            raise Refusal(f"{step} {error}.") from None
        except Refusal:
            raise
        except limits.TooLarge as error:
            raise TooCostly(f"{step} cannot be converted: {error}") from None
        except ZooError as error:
            raise Refusal(f"{step} cannot be converted: {error}") from None
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            shapes = abridge(x.shape for x in call.operands)
            raise Refusal(f"{step} does not fit its inputs, of shapes {shapes}: {reason(error)}.") from error
        return {name: item for name, item in zip(step.outputs, items, strict=False) if name}

    def _count_reads(self, call: Call) -> None:
        self._reads_left -= sum(1 if isinstance(x, Tensor) else x.size for x in call.operands)
        if self._reads_left < 0:
            most = _READS_A_NUMBER * limits.FOLDING_WORK
            raise limits.TooLarge(f"the constants read so far pass the limit of {most:,} numbers.")

    def _count_weights(self, array: Array) -> int:
        """Layers that share a tensor hold it once, unless each will need its own copy."""
        memory = (array.ctypes.data, array.size)
        is_shared = memory in self._counted_weights and array.flags.c_contiguous and array.dtype == np.float32
        self._counted_weights.add(memory)
        return 0 if is_shared else array.size

    def _count_constants(self, items: Iterable[Item], nodes_before: int) -> None:
        """Those that a step gives, and those that it has put into the Graph."""
        draft, operands = current(), _flatten(items)
        limits.check_layers(len(operands))
        self._numbers_left -= sum(x.size for x in operands if not isinstance(x, Tensor))
        for node in islice(reversed(draft.nodes.values()), len(draft.nodes) - nodes_before):
            if isinstance(node.op, ops.Take):
                self._numbers_left -= _BOXED_SIZE * len(node.op.indices)
            if isinstance(node.op, ops.Rescale):
                self._numbers_left -= _BOXED_SIZE * (len(node.op.scale) + len(node.op.offset))
            if (weight := draft.weights.get(node.tensor("weight"))) is not None:
                self._numbers_left -= self._count_weights(weight)
        if self._numbers_left < 0:
            raise limits.TooLarge(f"the constants computed so far pass the limit of {limits.FOLDING_WORK:,} numbers.")


class Refusal(ZooError):
    """One step cannot be converted, at least at this input size."""


class TooCostly(Refusal):
    """A step passes a limit, so a try at another size would spend as much again."""
