"""The programs of Fluid and Paddle 2: a ProgramDesc, in a .pdmodel or __model__ file.

Ops run in their order, and may assign a variable again. Its last value keeps the name, and earlier ones are NAME@1,
NAME@2 and so on.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from zoo.files import protobuf
from zoo.importers.paddle import schema
from zoo.importers.paddle.dialect import PACK, UNPACK, settle_attributes
from zoo.importers.paddle.fluid_ops import ANNOTATIONS, NEUTRAL, TRANSLATIONS, Translation
from zoo.importers.paddle.tensors import Declared
from zoo.importers.tracing.naming import claim_name
from zoo.importers.tracing.program import Step, check_step_count

Slots = dict[str, list[str]]

# The field that holds each type of attribute.
_FIELDS = {
    0: "i", 1: "f", 2: "s", 3: "ints", 4: "floats", 5: "strings", 6: "b", 7: "bools", 9: "l", 11: "longs",
    12: "float64s", 15: "float64", 16: "scalar", 17: "scalars",
}  # fmt: skip
_SCALAR_FIELDS = {1: "b", 2: "i", 3: "r"}
_VARIABLE, _VARIABLES = 13, 14  # the types of attributes that name tensors
_RUNNING_STATISTICS = ("MeanOut", "VarianceOut")  # which a batch norm leaves as they are, in inference
_ONEDNN_SWITCHES = ("use_mkldnn", "use_onednn")


class FluidDialect:
    suffix = ".pdmodel"

    def __init__(self, data: bytes) -> None:
        self.steps: list[Step] = []
        self.inputs: dict[str, Declared] = {}
        self._message = protobuf.parse(schema.message_class("Program"), data)
        if not self._message.blocks or not self._message.blocks[0].ops:
            raise ValueError("it has no ops")
        block = self._message.blocks[0]
        check_step_count(len(block.ops))
        self._variables = {variable.name: variable for variable in block.vars}
        self.stored = _declare_stored(block.vars)
        self._taken = set(self._variables)
        self._names = {name: name for name in self.stored}  # of what each variable holds by now
        self._origins: dict[str, str] = {}  # the variable behind each name
        self._sources: dict[Step, tuple[Any, Slots, Slots]] = {}
        self._writes_left = Counter(name for op in block.ops for names in _written(op).values() for name in names)
        self._versions = Counter[str]()
        columns = []
        for op in block.ops:
            if op.type == "feed":
                [name] = _written(op)["Out"]
                self._names[name] = self._origins[name] = name
                self.inputs[name] = self._declaration(name)
            elif op.type == "fetch":
                columns.append((int(_attributes(op)["col"]), self._name_of(_read(op)["X"][0])))
            else:
                self._read_op(op)
        self.outputs = [name for _, name in sorted(columns)]

    def _name_of(self, variable: str) -> str:
        """One that nothing has assigned yet keeps its name, so that a cycle shows as one."""
        return self._names.get(variable, variable)

    def _declaration(self, name: str) -> Declared:
        return _declare(self._variables[self._origins[name]])

    def _assign(self, variable: str) -> str:
        self._writes_left[variable] -= 1
        self._versions[variable] += 1
        is_last = not self._writes_left[variable] and variable not in self.stored and variable not in self.inputs
        name = variable if is_last else claim_name(f"{variable}@{self._versions[variable]}", self._taken)
        self._names[variable] = name
        self._origins[name] = variable
        return name

    def _read_op(self, op: Any) -> None:
        translation = TRANSLATIONS.get(op.type) or Translation(str(op.type))
        read = {slot: list(map(self._name_of, names)) for slot, names in _read(op).items()}
        written = {slot: list(map(self._assign, names)) for slot, names in _written(op).items()}
        attributes = {translation.renamed.get(key, key): value for key, value in _attributes(op).items()}
        unread, unwritten = dict(read), dict(written)
        inputs = [self._take_input(choices, unread) for choices in translation.inputs.split()]
        outputs = [self._take_output(slot, unwritten) for slot in translation.outputs.split()]
        attributes |= {f"the input {slot}": True for slot in unread}  # so that the op is refused
        attributes = settle_attributes(translation.type, attributes, lambda: self._declaration(outputs[0]).dtype)
        inputs += _joined(unread.values())
        outputs += _joined(unwritten.values())
        step = Step("", translation.type, tuple(inputs), tuple(outputs), attributes)
        self.steps.append(step)
        self._sources[step] = (op, read, written)
        if translation.outputs.endswith("*") and outputs[0]:
            self.steps.append(Step("", UNPACK, (outputs[0],), tuple(written[translation.outputs[:-1]])))

    def _take_input(self, choices: str, slots: Slots) -> str:
        present = [(slot, slots.pop(slot.rstrip("*"))) for slot in choices.split("|") if slot.rstrip("*") in slots]
        if not present:
            return ""
        slot, names = present[0]
        if len(names) == 1 and not slot.endswith("*"):
            return names[0]
        self.steps.append(Step("", PACK, tuple(names), (self._name_list(names),)))
        return self.steps[-1].outputs[0]

    def _take_output(self, slot: str, slots: Slots) -> str:
        names = slots.pop(slot.rstrip("*"), [])
        if names and slot.endswith("*"):
            return self._name_list(names)
        slots[slot] = names[1:]
        return names[0] if names else ""

    def _name_list(self, names: Sequence[str]) -> str:
        return claim_name(f"{names[0]}@list{len(self.steps)}", self._taken)

    def cut(self, steps: Sequence[Step], inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
        message = schema.message_class("Program")()
        message.CopyFrom(self._message)
        del message.blocks[1:]
        block = message.blocks[0]
        del block.ops[:], block.vars[:]
        feed, fetch = (claim_name(name, {*self._origins, *self.stored}) for name in ("feed", "fetch"))
        block.vars.add(name=feed, type={"type": schema.FEED_LIST}, persistable=True)
        block.vars.add(name=fetch, type={"type": schema.FETCH_LIST}, persistable=True)
        block.vars.extend(self._variables[name] for name in self.stored)
        used = list(inputs)
        for column, name in enumerate(inputs):
            _add_port(block, "feed", feed, name, column)
        for op, read, written in (self._sources[step] for step in steps if step in self._sources):
            block.ops.append(op)
            _rewire(block.ops[-1], read, written)
            used += _joined(written.values())
        for column, name in enumerate(outputs):
            _add_port(block, "fetch", name, fetch, column)
        for name in used:
            block.vars.add(name=name, type=self._variables[self._origins[name]].type)
        return bytes(message.SerializeToString())


def _declare(variable: Any, is_parameter: bool | None = None) -> Declared:
    tensor = variable.type.dense_tensor.tensor
    dtype = schema.NUMBER_TYPES.get(tensor.data_type, f"type {tensor.data_type}")
    return Declared(str(variable.name), tuple(tensor.dims), dtype, is_parameter)


def _declare_stored(variables: Iterable[Any]) -> dict[str, Declared]:
    """Older programs do not mark their parameters."""
    kept = [variable for variable in variables if variable.persistable and variable.type.type == schema.DENSE_TENSOR]
    has_marks = any(variable.is_parameter for variable in kept)
    return {variable.name: _declare(variable, variable.is_parameter if has_marks else None) for variable in kept}


def _arguments(slot: Any) -> list[str]:
    return list(map(str, slot.arguments))  # protobuf gives bytes for a name that is not UTF-8


def _read(op: Any) -> Slots:
    slots = {slot.parameter: _arguments(slot) for slot in op.inputs if slot.arguments}
    for attribute in op.attrs:
        if attribute.type in (_VARIABLE, _VARIABLES):
            slots[attribute.name] = list(attribute.vars_name) or [attribute.var_name]
    return slots


def _written(op: Any) -> Slots:
    return {slot.parameter: _arguments(slot) for slot in op.outputs if slot.parameter not in _RUNNING_STATISTICS}


def _joined(lists: Iterable[list[str]]) -> list[str]:
    return [name for names in lists for name in names]


def _attributes(op: Any) -> dict[str, Any]:
    """Without those that only annotate, do nothing, or name tensors. None for a type that no op of ours takes."""
    attributes = {}
    for attribute in op.attrs:
        if attribute.name in ANNOTATIONS or attribute.type in (_VARIABLE, _VARIABLES):
            continue
        value = _plain(getattr(attribute, _FIELDS[attribute.type])) if attribute.type in _FIELDS else None
        if attribute.name.endswith("dtype") and isinstance(value, int):
            value = schema.NUMBER_TYPES.get(value, "Undefined" if value < 0 else value)
        if attribute.name not in NEUTRAL or value != NEUTRAL[attribute.name]:
            attributes[str(attribute.name)] = value
    return attributes


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, int | float):
        return value
    if isinstance(value, Sequence):
        return [_plain(item) for item in value]
    return getattr(value, _SCALAR_FIELDS[value.type]) if value.type in _SCALAR_FIELDS else None


def _rewire(op: Any, read: Slots, written: Slots) -> None:
    """Give it our names, and Paddle's plain kernel."""
    if op.type == "sync_batch_norm":  # which has no kernel for a CPU, and is a batch norm in inference
        op.type = "batch_norm"
    for slots, names in ((op.inputs, read), (op.outputs, written)):
        for slot in slots:
            slot.arguments[:] = names.get(slot.parameter, list(slot.arguments))
    for attribute in op.attrs:
        if attribute.type == _VARIABLE:
            attribute.var_name = read[attribute.name][0]
        elif attribute.type == _VARIABLES:
            attribute.vars_name[:] = read[attribute.name]
        elif attribute.name in _ONEDNN_SWITCHES:
            attribute.b = False


def _add_port(block: Any, kind: str, source: str, target: str, column: int) -> None:
    block.ops.add(
        type=kind,
        inputs=[{"parameter": "X", "arguments": [source]}],
        outputs=[{"parameter": "Out", "arguments": [target]}],
        attrs=[{"name": "col", "type": 0, "i": column}],
    )
