"""What an export holds, and what a format must offer."""

from collections.abc import Callable
from pathlib import Path

from attrs import field, frozen

from zoo.backends.final_boxes import BoxChoice
from zoo.backends.protocol import Offer, Runner
from zoo.base.arrays import AXES_INTO, DataFormat, Weights, in_layout
from zoo.base.tensor_ops import Arithmetic, FreeShape, Postprocess, Tensor
from zoo.graph.int8 import Rounding
from zoo.graph.spec import ModelSpec
from zoo.graph.values import ValueType

PIXELS = "uint8"


@frozen(eq=False)
class Artifact:
    """A model as it is to be exported. `data_format` is the layout of its input, and of the maps among its outputs."""

    spec: ModelSpec
    weights: Weights
    data_format: DataFormat
    precision: str = "float32"
    postprocess: Postprocess | None = None
    free_size: bool = True  # where the model allows it
    metadata: dict[str, str] = field(factory=dict)  # for a format that can hold text
    box_choice: BoxChoice | None = None  # among what `postprocess` gives. A format makes it with `choose_boxes`
    rounding: Rounding | None = None  # in int8, where some of the weights are codes
    input_dtype: str = "float32"  # or PIXELS, which a format casts to float32 before `wrap_model`

    @property
    def size(self) -> tuple[int, int] | None:
        """The input's height and width, unless they are free."""
        if self.free_size and self.postprocess is None and not self.spec.graph.fixed_size:
            return None
        return self.spec.input_size

    @property
    def input_shape(self) -> FreeShape:
        height, width = self.size or (None, None)
        return in_layout(self.data_format, self.spec.in_channels, height, width)

    @property
    def outputs(self) -> dict[str, FreeShape]:
        """The shape of each output, by name."""
        if self.box_choice:
            return dict(self.box_choice.outputs)
        if self.postprocess:
            return dict(self.postprocess.outputs)
        return dict(zip(self.spec.output_names, map(self._shape_of, self.spec.graph.output_types), strict=True))

    def wrap_model(
        self, xp: Arithmetic, model: Callable[[Tensor], list[Tensor]], model_format: DataFormat, x: Tensor
    ) -> list[Tensor]:
        """The export's outputs before any choice of boxes, from a model that computes in the layout `model_format`."""
        if model_format != self.data_format:
            x = xp.transpose(x, AXES_INTO[model_format])
        outputs = model(x)
        output_format = "NHWC" if self.postprocess else self.data_format
        if model_format != output_format:
            outputs = [
                xp.transpose(output, AXES_INTO[output_format]) if value.kind == "map" else output
                for output, value in zip(outputs, self.spec.graph.output_types, strict=True)
            ]
        return self.postprocess.compute(xp, outputs) if self.postprocess else outputs

    def _shape_of(self, value: ValueType) -> FreeShape:
        if value.kind != "map":
            return value.shape_in(self.data_format)
        height, width = value.shape[1:] if self.size else (None, None)
        return in_layout(self.data_format, value.channels, height, width)


@frozen
class ExportKind:
    """What is known of a format before its package is imported."""

    package: str  # of ours, whose `export` module has the format
    suffix: str | None  # None for a folder


EXPORT_KINDS = {
    "savedmodel": ExportKind("tf", None),
    "keras": ExportKind("tf", ".keras"),
    "litert": ExportKind("tf", ".tflite"),
    "paddle": ExportKind("paddle", None),
    "onnx": ExportKind("onnx", ".onnx"),
}


@frozen
class ExportFormat:
    """The `export` module of a package lists its own, in FORMATS."""

    write: Callable[[Path, Artifact], None]
    open: Callable[[Path, Artifact], Runner]
    data_format: DataFormat  # its habit
    precisions: Offer
    trainable: bool = False  # if not, it gets the graph that is optimized for inference
    free_size: bool = True
    has_nms: bool = True
