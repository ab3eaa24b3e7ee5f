"""The part of onnx.proto that we read. Other fields pass unread, and are kept when a message is written again."""

from functools import cache
from typing import Any

from zoo.files.protobuf import Field, make_message_class

_MESSAGES = {
    "Model": {
        "graph": Field(7, "Graph"),
        "opset_import": Field(8, "Opset", repeated=True),
        "metadata_props": Field(14, "Entry", repeated=True),
        "functions": Field(25, "Function", repeated=True),
    },
    "Opset": {"domain": Field(1, "string"), "version": Field(2, "int64")},
    "Entry": {"key": Field(1, "string"), "value": Field(2, "string")},
    "Graph": {
        "node": Field(1, "Node", repeated=True),
        "initializer": Field(5, "Tensor", repeated=True),
        "input": Field(11, "ValueInfo", repeated=True),
        "output": Field(12, "ValueInfo", repeated=True),
        "value_info": Field(13, "bytes", repeated=True),
        "sparse_initializer": Field(15, "bytes", repeated=True),
    },
    "Function": {
        "name": Field(1, "string"),
        "input": Field(4, "string", repeated=True),
        "output": Field(5, "string", repeated=True),
        "node": Field(7, "Node", repeated=True),
        "domain": Field(10, "string"),
        "attribute_proto": Field(11, "Attribute", repeated=True),
        "overload": Field(13, "string"),
    },
    "Node": {
        "input": Field(1, "string", repeated=True),
        "output": Field(2, "string", repeated=True),
        "name": Field(3, "string"),
        "op_type": Field(4, "string"),
        "attribute": Field(5, "Attribute", repeated=True),
        "domain": Field(7, "string"),
        "overload": Field(8, "string"),
    },
    "Attribute": {
        "name": Field(1, "string"),
        "f": Field(2, "float"),
        "i": Field(3, "int64"),
        "s": Field(4, "bytes"),
        "t": Field(5, "Tensor"),
        "g": Field(6, "Graph"),
        "floats": Field(7, "float", repeated=True),
        "ints": Field(8, "int64", repeated=True),
        "strings": Field(9, "bytes", repeated=True),
        "type": Field(20, "int32"),
        "ref_attr_name": Field(21, "string"),
    },
    "Tensor": {
        "dims": Field(1, "int64", repeated=True),
        "data_type": Field(2, "int32"),
        "float_data": Field(4, "float", repeated=True),
        "int32_data": Field(5, "int32", repeated=True),
        "int64_data": Field(7, "int64", repeated=True),
        "name": Field(8, "string"),
        "raw_data": Field(9, "bytes"),
        "double_data": Field(10, "double", repeated=True),
        "uint64_data": Field(11, "uint64", repeated=True),
        "external_data": Field(13, "Entry", repeated=True),
        "data_location": Field(14, "int32"),
    },
    "ValueInfo": {"name": Field(1, "string"), "type": Field(2, "Type")},
    "Type": {"tensor_type": Field(1, "TensorType")},
    "TensorType": {"elem_type": Field(1, "int32"), "shape": Field(2, "Shape")},
    "Shape": {"dim": Field(1, "Dimension", repeated=True)},
    "Dimension": {"dim_value": Field(1, "int64")},
}


@cache
def model_class() -> Any:
    return make_message_class("Model", _MESSAGES)
