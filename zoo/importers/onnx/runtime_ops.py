"""Ops outside the standard that ONNX Runtime runs: those of early converters, and those that its optimizer writes."""

import numpy as np

from zoo.importers.onnx import arithmetic_ops, layer_ops, shape_ops
from zoo.importers.tracing import arithmetic as calc
from zoo.importers.tracing import reductions, shapes
from zoo.importers.tracing.constants import Unsupported
from zoo.importers.tracing.program import Call, Converter
from zoo.importers.tracing.tensor import Operand

_QUICK_GELU_SLOPE = 1.702


def _scale_image(call: Call) -> Operand:
    bias = np.array(call.get("bias", [0.0]), np.float32)
    return calc.add(calc.rescale(call.x, call.get("scale", 1.0)), bias.reshape(-1, 1, 1))


def _crop(call: Call) -> Operand:
    x = call.x
    left, top, right, bottom = call.get("border")
    height, width = call.get("scale", None) or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    return shapes.slice_along(shapes.slice_along(x, 2, top, top + height), 3, left, left + width)


def _plus(x: Operand, addend: Operand | None) -> Operand:
    return x if addend is None else calc.add(x, addend)


def _fused_activation(call: Call, x: Operand, parameters: list[float]) -> Operand:
    match call.get("activation", ""), parameters:
        case "", []:
            return x
        case name, [] if name in arithmetic_ops.ACTIVATIONS:
            return calc.activate(x, arithmetic_ops.ACTIVATIONS[name])
        case "LeakyRelu", [slope]:
            return calc.leaky_relu(x, slope)
        case "Clip", [low, high]:
            return calc.clip(x, low, high)
        case "HardSigmoid", [slope, offset]:
            return calc.hard_sigmoid(x, slope, offset)
    raise Unsupported(f"has the activation {call.get('activation', '')!r:.60} with {parameters[:3]}")


def _fused_conv(call: Call) -> Operand:
    y = _plus(layer_ops.conv(call), call.optional(3))
    return _fused_activation(call, y, call.get("activation_params", []))


def _fused_gemm(call: Call) -> Operand:
    parameters = [call.get(name) for name in ("activation_alpha", "activation_beta") if name in call.step.attributes]
    return _fused_activation(call, arithmetic_ops.gemm(call), parameters)


def _fused_matmul(call: Call) -> Operand:
    call.choose("transBatchA", 0)
    call.choose("transBatchB", 0)
    return calc.rescale(reductions.matmul(*arithmetic_ops.factors(call)), call.get("alpha", 1.0))


CONVERTERS: dict[str, Converter] = {
    "ImageScaler": _scale_image,
    "Affine": lambda call: calc.rescale(call.x, call.get("alpha", 1.0), call.get("beta", 0.0)),
    "Scale": lambda call: calc.rescale(call.x, call.get("scale", 1.0)),
    "ScaledTanh": lambda call: calc.activate_scaled(call.x, "tanh", call.get("beta"), call.get("alpha")),
    "ParametricSoftplus": lambda call: calc.activate_scaled(call.x, "softplus", call.get("beta"), call.get("alpha")),
    "Crop": _crop,
    "DynamicSlice": shape_ops.CONVERTERS["Slice"],
    "com.microsoft.Gelu": lambda call: calc.activate(call.x, "gelu"),
    "com.microsoft.BiasGelu": lambda call: calc.activate(calc.add(call.x, call.input(1)), "gelu"),
    "com.microsoft.FastGelu": lambda call: calc.gelu(_plus(call.x, call.optional(1)), by_tanh=True),
    "com.microsoft.QuickGelu": lambda call: calc.swish(call.x, call.get("alpha", _QUICK_GELU_SLOPE)),
    "com.microsoft.FusedConv": _fused_conv,
    "com.microsoft.FusedGemm": _fused_gemm,
    "com.microsoft.FusedMatMul": _fused_matmul,
}
