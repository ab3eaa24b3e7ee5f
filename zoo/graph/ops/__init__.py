"""The ops. Each knows its output, its parameters, its cost and its stride, and nothing of any framework.

Class and field names are stored in model files. A new op sets `SINCE_VERSION`, and a new field is made with
`versions.added_field`, so that a file without either keeps its old format version.
"""

from zoo.base.schema import tag_subclasses
from zoo.graph.ops.base import Bare, Op, Pair, ShapeError
from zoo.graph.ops.channels import (
    LRN,
    Affine,
    BatchNorm,
    Dense,
    GroupNorm,
    L2Normalize,
    LayerNorm,
    PReLU,
    Scale,
    Shuffle,
)
from zoo.graph.ops.elementwise import (
    Activation,
    Add,
    Binary,
    Clip,
    Dropout,
    Elementwise,
    Function,
    Math,
    MathFunction,
    Multiply,
    PairFunction,
    Power,
    Rescale,
)
from zoo.graph.ops.general import MatMul, Reduce, Softmax, Table
from zoo.graph.ops.maps import (
    NO_PADDING,
    AvgPool,
    Conv,
    ConvTranspose,
    GlobalPool,
    MaxPool,
    Pad,
    Padding,
    Resample,
    Sides,
    Upsample,
    Window,
)
from zoo.graph.ops.shapes import Concat, Expand, Flatten, Reshape, Slice, Take, ToMap, ToTensor, Transpose
from zoo.graph.ops.tokens import Attention, ClassToken, FirstToken, Grid, Position

__all__ = [
    "LRN",
    "NO_PADDING",
    "Activation",
    "Add",
    "Affine",
    "Attention",
    "AvgPool",
    "Bare",
    "BatchNorm",
    "Binary",
    "ClassToken",
    "Clip",
    "Concat",
    "Conv",
    "ConvTranspose",
    "Dense",
    "Dropout",
    "Elementwise",
    "Expand",
    "FirstToken",
    "Flatten",
    "Function",
    "GlobalPool",
    "Grid",
    "GroupNorm",
    "L2Normalize",
    "LayerNorm",
    "MatMul",
    "Math",
    "MathFunction",
    "MaxPool",
    "Multiply",
    "Op",
    "PReLU",
    "Pad",
    "Padding",
    "Pair",
    "PairFunction",
    "Position",
    "Power",
    "Reduce",
    "Resample",
    "Rescale",
    "Reshape",
    "Scale",
    "ShapeError",
    "Shuffle",
    "Sides",
    "Slice",
    "Softmax",
    "Table",
    "Take",
    "ToMap",
    "ToTensor",
    "Transpose",
    "Upsample",
    "Window",
]  # fmt: skip

tag_subclasses(Op, "type", abstract=(Window, Elementwise, Bare))
