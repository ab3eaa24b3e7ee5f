"""Paddle 3's programs: PIR, written as JSON.

An op has its type under "#", its inputs under "I", its outputs under "O" and its attributes under "A". Values have
numbers and no names, so we name each after the op that gives it: conv2d_0, conv2d_1.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from zoo.importers.paddle.dialect import settle_attributes
from zoo.importers.paddle.tensors import Declared
from zoo.importers.tracing.naming import claim_name
from zoo.importers.tracing.program import Step, check_step_count

Json = dict[str, Any]

_DIALECTS = {"0": "builtin.", "1": "", "pd_op": "", "2": "cf."}
_NO_VALUE = 0
_BUFFER = re.compile(r"generated_tensor_|eager_tmp_|_generated_var_")  # which PIR marks as a parameter too
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])")
_NOT_FINITE = {"NaN": float("nan"), "INF": float("inf"), "-INF": float("-inf")}
_NUMBER_TYPES = {
    "bool": "bool", "i8": "int8", "ui8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64", "f16": "float16",
    "bf16": "bfloat16", "f32": "float32", "f64": "float64",
}  # fmt: skip
_ANNOTATIONS = {"struct_name", "place", "stop_gradient", "persistable", "op_callstack", "op_role", "op_namescope"}
# An op whose name ends in "_" overwrites its first input. These differ.
_OVERWRITTEN: dict[str, int | None] = {"assign_out_": 1, "batch_norm_": None, "sync_batch_norm_": None}


def is_pir(start: bytes) -> bool:
    return re.match(rb'\s*\{.*"magic"\s*:\s*"pir"', start, re.DOTALL) is not None


class PirDialect:
    suffix = ".json"

    def __init__(self, data: bytes) -> None:
        self.steps: list[Step] = []
        self.inputs: dict[str, Declared] = {}
        self.stored: dict[str, Declared] = {}
        self._data = data
        self._places: dict[Step | str, int] = {}  # of the op behind each step and input
        self._stored_places: list[int] = []
        self._values: dict[str, Json] = {}  # by name
        self._names: dict[int, str] = {}  # by number: the name of what the value holds by now
        self._counts = Counter[str]()
        ops = _top_block(json.loads(data))["ops"]
        check_step_count(len(ops))
        self._taken: set[str] = set()
        self._fetched = {op["I"][0]["%"]: _attributes(op)["name"] for op in ops if _type(op) == "fetch"}
        sources = {place for place, op in enumerate(ops) if _type(op) in ("p", "builtin.parameter", "data", "feed")}
        for place in sorted(sources):
            self._read_source(ops[place], place)
        columns = []
        for place, op in enumerate(ops):
            if _type(op) == "fetch":
                columns.append((int(_attributes(op)["col"]), self._name_of(op["I"][0])))
            elif place not in sources:
                self._read_op(op, place)
        self.outputs = [name for _, name in sorted(columns)]

    def _read_source(self, op: Json, place: int) -> None:
        if _type(op) == "p":  # a parameter, in short
            value, (_, is_parameter, _, name) = op["O"], op["A"]
            is_stored, is_parameter = True, bool(is_parameter) and not _BUFFER.match(name)
        else:
            [value], attributes = op["O"], _attributes(op)
            is_stored = "parameter_name" in attributes or any(_attributes(op, "OA").get("persistable", ()))
            name = attributes.get("parameter_name") or attributes["name"]
            is_parameter = None if "parameter_name" in attributes else False
        declared = Declared(str(name), tuple(map(int, value["TT"]["D"][1])), _number_type(value), is_parameter)
        if is_stored:
            self.stored[declared.name] = declared
            self._stored_places.append(place)
        else:
            self.inputs[declared.name] = declared
            self._places[declared.name] = place
        self._taken.add(declared.name)
        self._define(value, declared.name)

    def _read_op(self, op: Json, place: int) -> None:
        kind = _type(op).removesuffix("_")
        inputs = tuple(map(self._name_of, op["I"]))
        name = f"{kind.removeprefix('builtin.')}_{self._counts[kind]}"
        self._counts[kind] += 1
        outputs = []
        for index, value in enumerate(op["O"]):
            wanted = self._fetched.get(value["%"]) or (f"{name}.{index}" if index else name)
            outputs.append(claim_name(str(wanted), self._taken) if value["%"] != _NO_VALUE else "")
            self._define(value, outputs[-1])
        if (overwritten := _overwritten(op)) is not None:
            self._names[overwritten] = outputs[0]
        for number in map(_overwritten, _inner_ops(op)):
            if number is not None and number in self._names:  # what a branch overwrites is one more of its outputs
                outputs.append(claim_name(name, self._taken))
                self._names[number] = outputs[-1]
        stated = _attributes(op)
        attributes = {key: value for key, value in stated.items() if key not in _ANNOTATIONS}
        attributes = settle_attributes(kind, attributes, lambda: _number_type(op["O"][0]))
        step = Step(_scope(str(stated.get("struct_name", ""))) + name, kind, inputs, tuple(outputs), attributes)
        self.steps.append(step)
        self._places[step] = place

    def _define(self, value: Json, name: str) -> None:
        if value["%"] != _NO_VALUE:
            if value["%"] in self._names:
                raise ValueError(f"two of its ops give the value {value['%']!s:.20}")
            self._names[value["%"]] = name
            self._values[name] = value

    def _name_of(self, operand: Json) -> str:
        number = operand["%"]
        if number != _NO_VALUE and number not in self._names:
            raise ValueError(f"an op reads the value {number!s:.20} before any op gives it, as in a cycle")
        return self._names.get(number, "")

    def cut(self, steps: Sequence[Step], inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
        document = json.loads(self._data)
        block = _top_block(document)
        kept: list[Step | str] = [*inputs, *steps]
        places = {*self._stored_places, *(self._places[key] for key in kept)}
        unused = max(value["%"] for value in self._values.values()) + 1
        fetches = [_fetch(self._values[name], column, unused + column) for column, name in enumerate(outputs)]
        block["ops"] = [*(block["ops"][place] for place in sorted(places)), *fetches]
        for op in block["ops"]:
            if _type(op) == "sync_batch_norm_":  # which has no kernel for a CPU, and is a batch norm in inference
                op["#"] = "1.batch_norm"
        return json.dumps(document).encode()


def _top_block(document: Json) -> Json:
    if document["base_code"]["magic"] != "pir":
        raise ValueError("it does not say that it is PIR")
    block: Json = document["program"]["regions"][0]["blocks"][0]
    return block


def _type(op: Json) -> str:
    dialect, dot, name = str(op["#"]).partition(".")
    return _DIALECTS.get(dialect, dialect + dot) + name


def _scope(classes: str) -> str:
    """/Sequential_4/SEModule/Conv2D/ gives sequential_4/se_module/conv2d/."""
    return _WORD_START.sub("_", classes.lstrip("/").replace("ReLU", "Relu")).lower()


def _overwritten(op: Json) -> int | None:
    """The number of the value that it changes in place."""
    place = _OVERWRITTEN.get(_type(op), 0) if _type(op).endswith("_") else None
    return None if place is None else int(op["I"][place]["%"])


def _inner_ops(op: Json) -> Iterator[Json]:
    """Those in the branches of an `if`, or the body of a loop."""
    for region in op.get("regions", ()):
        for block in region["blocks"]:
            for inner in block["ops"]:
                yield inner
                yield from _inner_ops(inner)


def _number_type(value: Json) -> str:
    name = str(value["TT"]["D"][0]["#"]).rpartition(".t_")[2]
    return _NUMBER_TYPES.get(name, name)


def _attributes(op: Json, key: str = "A") -> dict[str, Any]:
    return {str(attribute["N"]): _attribute(attribute["AT"]) for attribute in op.get(key, ())}


def _attribute(typed: Json) -> Any:
    if "VD" in typed:
        return _NOT_FINITE[typed["VD"]]
    kind, data = str(typed["#"]).rpartition(".")[2], typed.get("D")
    if kind == "a_array":
        return [_attribute(item) for item in typed["D"]]
    if data == "Undefined(ALL_DTYPE)":  # as later versions spell a type that is left open
        return "Undefined"
    return typed["D"][1] if kind == "a_scalar" else data  # a scalar has its type first


def _fetch(value: Json, column: int, number: int) -> Json:
    def flag(name: str, state: bool) -> Json:
        return {"N": name, "AT": {"#": "0.a_array", "D": [{"#": "0.a_bool", "D": state}]}}

    name = {"N": "name", "AT": {"#": "0.a_str", "D": f"fetch_{column}"}}
    return {
        "#": "1.fetch",
        "A": [name, {"N": "col", "AT": {"#": "0.a_i32", "D": column}}],
        "I": [{"%": value["%"]}],
        "O": [{"%": number, "TT": value["TT"]}],
        "OA": [flag("persistable", True), flag("stop_gradient", False)],
    }
