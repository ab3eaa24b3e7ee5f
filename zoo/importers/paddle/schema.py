"""The part of Paddle's framework.proto that we read. Other fields are kept when a message is written again."""

from functools import cache
from typing import Any

from zoo.files.protobuf import Field, make_message_class

# The values of VarType.Type: those of numbers, and those of variables.
NUMBER_TYPES = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64", 20: "uint8", 21: "int8",
    22: "bfloat16",
}  # fmt: skip
DENSE_TENSOR, FEED_LIST, FETCH_LIST = 7, 9, 10

_MESSAGES = {
    "Program": {"blocks": Field(1, "Block", repeated=True)},
    "Block": {"vars": Field(3, "Variable", repeated=True), "ops": Field(4, "Op", repeated=True)},
    "Op": {
        "inputs": Field(1, "Slot", repeated=True),
        "outputs": Field(2, "Slot", repeated=True),
        "type": Field(3, "string"),
        "attrs": Field(4, "Attribute", repeated=True),
    },
    "Slot": {"parameter": Field(1, "string"), "arguments": Field(2, "string", repeated=True)},
    "Attribute": {
        "name": Field(1, "string"),
        "type": Field(2, "int32"),
        "i": Field(3, "int32"),
        "f": Field(4, "float"),
        "s": Field(5, "bytes"),
        "ints": Field(6, "int32", repeated=True),
        "floats": Field(7, "float", repeated=True),
        "strings": Field(8, "bytes", repeated=True),
        "b": Field(10, "bool"),
        "bools": Field(11, "bool", repeated=True),
        "l": Field(13, "int64"),
        "longs": Field(15, "int64", repeated=True),
        "float64s": Field(16, "double", repeated=True),
        "var_name": Field(17, "string"),
        "vars_name": Field(18, "string", repeated=True),
        "float64": Field(19, "double"),
        "scalar": Field(20, "Scalar"),
        "scalars": Field(21, "Scalar", repeated=True),
    },
    "Scalar": {"type": Field(1, "int32"), "b": Field(2, "bool"), "i": Field(3, "int64"), "r": Field(4, "double")},
    "Variable": {
        "name": Field(1, "string"),
        "type": Field(2, "VariableType"),
        "persistable": Field(3, "bool"),
        "is_parameter": Field(5, "bool"),
    },
    "VariableType": {"type": Field(1, "int32"), "dense_tensor": Field(3, "DenseTensor")},
    "DenseTensor": {"tensor": Field(1, "Tensor")},
    "Tensor": {"data_type": Field(1, "int32"), "dims": Field(2, "int64", repeated=True)},
}


@cache
def message_class(name: str) -> Any:
    return make_message_class(name, _MESSAGES)
