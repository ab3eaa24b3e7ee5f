"""The layers that hold other layers: stages, which can be called, hooked and replaced, and mere holders."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import paddle
from paddle import Tensor, nn

from zoo.base.arrays import DataFormat
from zoo.base.errors import ZooError, abridge
from zoo.paddle.nesting import Path
from zoo.paddle.plans import Plan, Step
from zoo.weights.matching.own_names import RENAMED


class Scope(nn.Layer):
    """The layers whose dotted names share a beginning. It iterates over its children in the order that they run."""

    def __init__(self, name: str) -> None:
        nn.Layer.__init__(self)
        self._title = name

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[nn.Layer]:
        return iter(self._sub_layers.values())

    def __getitem__(self, index: int | str | slice) -> nn.Layer:
        if not isinstance(index, slice):
            return self._sub_layers[self._key(index)]
        if not self._can_slice():
            raise ZooError(
                f"{self._title} cannot be sliced, as its layers are not one numbered chain. Take them one by one, from "
                f"{abridge(self._sub_layers)}."
            )
        return nn.Sequential(*list(self)[index])

    def __setitem__(self, index: int | str, layer: nn.Layer) -> None:
        setattr(self, self._key(index), layer)

    def __delitem__(self, index: int | str) -> None:
        delattr(self, self._key(index))

    def _key(self, index: int | str) -> str:
        """Where numbers are skipped, an index means the number in `state_dict`, and not the place."""
        keys = list(self._sub_layers)
        if not isinstance(index, str):
            index = operator.index(index)
            if self._counts_by_place() or index < 0:
                if not -len(keys) <= index < len(keys):
                    raise IndexError(f"{self._title} has {len(keys)} layers, so none at {index}.")
                return keys[index]
        if str(index) not in keys:
            error = KeyError if isinstance(index, str) else IndexError
            raise error(f"{self._title} has no layer {index}. It has {abridge(keys, 20)}.")
        return str(index)

    def _counts_by_place(self) -> bool:
        return _numbers_are_places(list(self._sub_layers))

    def _can_slice(self) -> bool:
        return False


class Holder(Scope, nn.LayerList):
    """A scope that has no call of its own. It is a LayerList so that `paddle.summary` puts no hook on it."""

    def __init__(self, name: str, obstacle: str) -> None:
        super().__init__(name)
        self._obstacle = obstacle

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ZooError(
            f"{self._title} only holds layers, and cannot be called, hooked, extended or replaced: {self._obstacle}. "
            f"Use its sublayers: {abridge(self._sub_layers)}."
        )

    forward = append = insert = extend = _refuse
    register_forward_pre_hook = register_forward_post_hook = register_forward_hook = _refuse


class Stage(Scope):
    """A stage or a block. It takes the values that it reads, and gives those that others read: one, or a list."""

    def __init__(self, plan: Plan, data_format: DataFormat) -> None:
        super().__init__(plan.name)
        self._plan = plan
        self._layout = data_format

    def forward(self, x: Tensor, *others: Tensor) -> Tensor | list[Tensor]:
        outputs = run_plan(self, self._plan, [x, *others], self._layout)
        return outputs[0] if len(outputs) == 1 else outputs

    def follows(self, plan: Plan) -> bool:
        """Whether a call runs this plan."""
        return self._plan is plan or self._plan == plan

    def _can_slice(self) -> bool:
        return self._plan.is_line and self._counts_by_place()


class Sequential(Stage, nn.Sequential):
    """A numbered chain, such as a ResNet's `layer3`. Layers can be added to it and deleted from it."""

    def __init__(self, plan: Plan, data_format: DataFormat) -> None:
        super().__init__(plan, data_format)
        self._planned = [step.path[0] for step in plan.steps]

    def forward(self, x: Tensor) -> Tensor:
        if self.follows(self._plan):
            return run_plan(self, self._plan, [x], self._layout)[0]
        for layer in self._sub_layers.values():
            x = layer(x)
        return x

    def follows(self, plan: Plan) -> bool:
        return list(self._sub_layers) == self._planned and super().follows(plan)

    def append(self, layer: nn.Layer) -> "Sequential":
        """Paddle's own would overwrite the last layer once another is deleted."""
        number = len(self)
        while str(number) in self._sub_layers:
            number += 1
        self.add_sublayer(str(number), layer)
        return self

    def insert(self, index: int, layer: nn.Layer) -> "Sequential":
        """Paddle's own needs every child to have a number."""
        layers = list(self)
        layers.insert(index, layer)
        self._sub_layers.clear()
        return self.extend(layers)

    def _counts_by_place(self) -> bool:
        return _numbers_are_places(self._planned) or super()._counts_by_place()


def make_stage(plan: Plan, data_format: DataFormat) -> Stage:
    is_numbered = any(step.path[0].isdigit() for step in plan.steps)
    is_chain = plan.is_line and len(plan.outputs) == 1 and plan.outputs == plan.steps[-1].outputs
    return Sequential(plan, data_format) if is_numbered and is_chain else Stage(plan, data_format)


def _numbers_are_places(keys: Sequence[str]) -> bool:
    return all(key == str(place) for place, key in enumerate(keys) if key.isdigit())


def run_plan(owner: nn.Layer, plan: Plan, inputs: Sequence[Tensor], data_format: DataFormat) -> list[Tensor]:
    """The outputs of a model or a stage. Each value is dropped after its last use."""
    _check_inputs(plan, inputs, data_format)
    calls = _list_calls(owner, plan)
    last_readers = {name: step for _, step in calls for name in step.inputs}
    values = dict(zip(plan.inputs, inputs, strict=True))
    for name in plan.batch_values:
        values[name] = inputs[0]
    for layer, step in calls:
        _call(layer, step, values)
        for name in step.inputs:
            if last_readers[name] is step and name not in plan.outputs:
                values.pop(name, None)
    return [values[name] for name in plan.outputs]


def _check_inputs(plan: Plan, inputs: Sequence[Tensor], data_format: DataFormat) -> None:
    if len(inputs) != len(plan.inputs):
        raise ZooError(f"{plan.name} takes one tensor for each of {abridge(plan.inputs)}, and got {len(inputs)}.")
    for x, expected in zip(inputs, plan.sizes, strict=True):
        if expected is None:
            continue
        size = tuple(x.shape[2:] if data_format == "NCHW" else x.shape[1:3])
        if size != expected and min(size) > 0:  # a traced axis that is free has length -1
            raise ZooError(f"{plan.name} takes images of size {expected}, not {size}. Load it with that input_size.")


def _list_calls(owner: nn.Layer, plan: Plan) -> list[tuple[nn.Layer, Step]]:
    """A call holds its input until it returns. So where nobody could tell, a stage's steps stand in for the stage."""
    for path in plan.holders:
        if not isinstance(_find(owner, plan, path), Holder):
            raise ZooError(
                f"{'.'.join(path)} of {plan.name} was replaced, but it only holds layers and is never called. Put it "
                "back, and replace its sublayers."
            )
    calls = []
    for step in plan.steps:
        layer = _find(owner, plan, step.path)
        if isinstance(step.work, Plan) and _is_plain(layer, step.work):
            calls.extend(_list_calls(layer, step.work))
        else:
            calls.append((layer, step))
    return calls


def _is_plain(layer: nn.Layer, plan: Plan) -> bool:
    """Whether calling it would do no more than run this plan. `to_static` gives a layer a `forward` of its own."""
    if type(layer) not in (Stage, Sequential) or "forward" in layer.__dict__:
        return False
    return not has_hooks(layer) and layer.follows(plan)


def has_hooks(layer: nn.Layer) -> bool:
    return len(layer._forward_pre_hooks) > 0 or len(layer._forward_post_hooks) > 0


def _call(layer: nn.Layer, step: Step, values: dict[str, Tensor]) -> None:
    result = layer(*[values[name] for name in step.inputs])
    if len(step.outputs) == 1:
        values[step.outputs[0]] = result
        return
    if not isinstance(result, (list, tuple)) or len(result) != len(step.outputs):
        raise ZooError(
            f"{step.work.name} must give a list of {len(step.outputs)} tensors, for {abridge(step.outputs)}. Return "
            "one from its hook, or from the layer that replaces it."
        )
    for name, output in zip(step.outputs, result, strict=True):
        values[name] = output


def _find(owner: nn.Layer, plan: Plan, path: Path) -> nn.Layer:
    layer = find_sublayer(owner, path)
    if layer is None:
        raise ZooError(f"{plan.name} has lost its layer {'.'.join(path)}. To skip a layer, set it to nn.Identity().")
    return layer


def find_sublayer(layer: nn.Layer, path: Sequence[str]) -> nn.Layer | None:
    """Looked up at each call, so that a layer that the user has replaced is the one that runs."""
    for part in path:
        children = layer._sub_layers
        layer = children.get(part if part in children else part + RENAMED)
        if layer is None:
            return None
    return layer


# It branches on no tensor, so `to_static` has nothing to rewrite in it, and tracing it as it is is quicker.
paddle.jit.not_to_static(run_plan)
