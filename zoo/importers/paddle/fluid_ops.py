"""The ops of Fluid and Paddle 2 in PIR's words, so that one table of converters serves both."""

from collections.abc import Mapping
from typing import Any

from attrs import frozen


@frozen
class Translation:
    """`inputs` and `outputs` are the slots, in PIR's order. A slot that ends in * is a list.

    Of the inputs A|B, the first that has a tensor counts. Lower-case ones are attributes that may name tensors.
    """

    type: str
    inputs: str = "X"
    outputs: str = "Out"
    renamed: Mapping[str, str] = {}


_LAYOUT = {"data_layout": "data_format"}
_REDUCTION = {"dim": "axis", "keep_dim": "keepdim"}
_RESIZED = "X OutSize SizeTensor* Scale"
_BOUNDS = "StartsTensor|StartsTensorList* EndsTensor|EndsTensorList*"
_STEPS = "StartsTensorList* EndsTensorList* StepsTensorList*"
_SHAPE = "ShapeTensor|ShapeTensorList*"
_ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "max": "maximum", "min": "minimum",
    "pow": "elementwise_pow", "mod": "remainder", "floordiv": "floor_divide",
}  # fmt: skip
_OF_TWO = (
    "equal", "not_equal", "greater_than", "greater_equal", "less_than", "less_equal", "logical_and", "logical_or",
    "bmm", "mul",
)  # fmt: skip

# Any other op reads X and gives Out, under its own name.
TRANSLATIONS = {
    **{f"elementwise_{old}": Translation(new, "X Y") for old, new in _ARITHMETIC.items()},
    **{kind: Translation(kind, "X Y") for kind in _OF_TWO},
    **{
        f"reduce_{kind}": Translation(kind, "X dim*", renamed=_REDUCTION)
        for kind in ("mean", "sum", "max", "min", "amax", "amin", "prod")
    },
    **{f"arg_{kind}": Translation(f"arg{kind}", "X axis") for kind in ("max", "min")},
    **{kind: Translation(kind, "Input Filter", "Output") for kind in ("conv2d", "depthwise_conv2d")},
    **{
        kind: Translation(kind, "Input Filter output_size*", "Output")
        for kind in ("conv2d_transpose", "depthwise_conv2d_transpose")
    },
    **{
        kind: Translation(kind, "X Mean Variance Scale Bias", "Y", _LAYOUT)
        for kind in ("batch_norm", "sync_batch_norm")
    },
    **{kind: Translation(kind, "X Scale Bias", "Y", _LAYOUT) for kind in ("layer_norm", "group_norm", "instance_norm")},
    **{
        f"{method}_interp{old}": Translation(f"{method}_interp{new}", _RESIZED, renamed=_LAYOUT)
        for method in ("nearest", "bilinear", "bicubic")
        for old, new in (("", "_v1"), ("_v2", ""))
    },
    "affine_channel": Translation("affine_channel", "X Scale Bias"),
    **{
        kind: Translation(kind, renamed={"ksize": "kernel_size"})
        for kind in ("pool2d", "pool3d", "max_pool2d_with_index")
    },
    "dropout": Translation(
        "dropout", "X Seed dropout_prob", renamed={"dropout_prob": "p", "dropout_implementation": "mode"}
    ),
    "prelu": Translation("prelu", "X Alpha"),
    "hard_sigmoid": Translation("hardsigmoid"),
    "hard_swish": Translation("hardswish"),
    "brelu": Translation("hardtanh"),
    "hard_shrink": Translation("hardshrink"),
    "leaky_relu": Translation("leaky_relu", renamed={"alpha": "negative_slope"}),
    "mish": Translation("mish", renamed={"threshold": "lambda"}),
    "scale": Translation("scale", "X ScaleTensor"),
    "clip": Translation("clip", "X Min Max"),
    "pow": Translation("pow", "X FactorTensor", renamed={"factor": "y"}),
    "cast": Translation("cast", renamed={"out_dtype": "dtype"}),
    "sum": Translation("add_n", "X*"),
    "mean": Translation("mean_all"),
    "where": Translation("where", "Condition X Y"),
    "matmul": Translation("matmul", "X Y", renamed={"transpose_X": "transpose_x", "transpose_Y": "transpose_y"}),
    "matmul_v2": Translation("matmul", "X Y", renamed={"trans_x": "transpose_x", "trans_y": "transpose_y"}),
    "fc": Translation("fc", "Input W Bias"),
    "einsum": Translation("einsum", "Operands*"),
    "shape": Translation("shape", "Input"),
    "size": Translation("numel", "Input"),
    **{kind: Translation("reshape", "X ShapeTensor*|Shape") for kind in ("reshape", "reshape2")},
    **{kind: Translation("transpose", renamed={"axis": "perm"}) for kind in ("transpose", "transpose2")},
    **{kind: Translation("squeeze", "X axes*", renamed={"axes": "axis"}) for kind in ("squeeze", "squeeze2")},
    **{
        kind: Translation("unsqueeze", "X AxesTensorList*|AxesTensor", renamed={"axes": "axis"})
        for kind in ("unsqueeze", "unsqueeze2")
    },
    **{kind: Translation("flatten2") for kind in ("flatten", "flatten2")},
    "flatten_contiguous_range": Translation("flatten"),
    "concat": Translation("concat", "X* AxisTensor"),
    "stack": Translation("stack", "X*", "Y"),
    "split": Translation("split", "X SectionsTensorList* AxisTensor", "Out*"),
    "unstack": Translation("unstack", "X", "Y*"),
    "unbind": Translation("unbind", "X", "Out*"),
    "meshgrid": Translation("meshgrid", "X*", "Out*"),
    "slice": Translation("slice", f"Input {_BOUNDS}"),
    "strided_slice": Translation("strided_slice", f"Input {_BOUNDS} StridesTensor|StridesTensorList*"),
    "set_value": Translation("set_value_with_tensor", f"Input ValueTensor {_STEPS}"),
    "gather": Translation("gather", "X Index Axis"),
    "gather_nd": Translation("gather_nd", "X Index"),
    "index_select": Translation("index_select", "X Index", renamed={"dim": "axis"}),
    "expand": Translation("tile", "X ExpandTimes|expand_times_tensor*", renamed={"expand_times": "repeat_times"}),
    "tile": Translation("tile", "X RepeatTimes|repeat_times_tensor*"),
    "expand_v2": Translation("expand", "X Shape|expand_shapes_tensor*"),
    "expand_as": Translation("tile_as", "X target_tensor"),
    "expand_as_v2": Translation("expand_as", "X Y|target_tensor"),
    "roll": Translation("roll", "X ShiftsTensor"),
    "repeat_interleave": Translation("repeat_interleave", renamed={"Repeats": "repeats", "dim": "axis"}),
    "pad": Translation("pad", "X pad_value"),
    "pad2d": Translation("pad2d", "X Paddings"),
    "pad3d": Translation("pad3d", "X Paddings", renamed={"value": "pad_value"}),
    "unfold": Translation("unfold", "X", "Y"),
    "fill_constant": Translation("full_with_tensor", f"ValueTensor {_SHAPE}"),
    "fill_any_like": Translation("full_like"),
    "fill_constant_batch_size_like": Translation("full_batch_size_like", "Input"),
    "assign_value": Translation("assign_value", ""),
    "range": Translation("arange", "Start End Step"),
    "linspace": Translation("linspace", "Start Stop Num"),
    "yolo_box": Translation("yolo_box", "X ImgSize", "Boxes Scores"),
    "prior_box": Translation("prior_box", "Input Image", "Boxes Variances"),
    "density_prior_box": Translation("density_prior_box", "Input Image", "Boxes Variances"),
    "box_coder": Translation("box_coder", "PriorBox PriorBoxVar TargetBox", "OutputBox"),
    "multiclass_nms": Translation("multiclass_nms", "BBoxes Scores"),
    "multiclass_nms2": Translation("multiclass_nms2", "BBoxes Scores", "Out Index"),
    "multiclass_nms3": Translation("multiclass_nms3", "BBoxes Scores RoisNum", "Out Index NmsRoisNum"),
    "matrix_nms": Translation("matrix_nms", "BBoxes Scores", "Out Index RoisNum"),
}

# They say where an op came from, or which library should run it.
ANNOTATIONS = {
    "op_role", "op_role_var", "op_namescope", "op_callstack", "op_device", "with_quant_attr", "use_cudnn",
    "use_mkldnn", "use_onednn", "mkldnn_data_type", "onednn_data_type", "use_quantizer", "use_addto", "force_cpu",
    "exhaustive_search", "workspace_size_MB", "force_fp32_output", "place_type", "inplace", "x_data_format",
    "y_data_format", "name", "in_dtype",
}  # fmt: skip
# Paddle's passes set them when they fuse or quantize ops. At these values they do nothing.
NEUTRAL: dict[str, Any] = {
    **dict.fromkeys(("Scale_in", "Scale_in_eltwise", "Scale_out", "Scale_x", "Scale_y"), 1.0),
    **dict.fromkeys(("fuse_relu", "fuse_brelu", "fuse_with_relu", "fuse_residual_connection"), False),
    **{f"fused_{change}_{slot}": [] for change in ("reshape", "transpose") for slot in ("X", "Y", "Out")},
    "fuse_relu_before_depthwise_conv": False,
    "Scale_weights": [1.0],
    "fuse_activation": "",
    "fuse_alpha": 0.0,
    "fuse_beta": 0.0,
    "fuse_brelu_threshold": 6.0,
    "head_number": 1,
}
