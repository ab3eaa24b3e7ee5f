"""What an export holds, and what a format must offer."""

from collections.abc import Callable, Mapping
from pathlib import Path

from attrs import frozen

from zoo.base.arrays import Array, DataFormat, Weights, in_layout
from zoo.base.tensor_ops import Arithmetic, Postprocess, Tensor
from zoo.graph.spec import ModelSpec

Runner = Callable[[Array], list[Array]]


@frozen(eq=False)
class Artifact:
    spec: ModelSpec
    weights: Weights
    data_format: DataFormat
    precision: str = "float32"
    postprocess: Postprocess | None = None
    free_size: bool = True  # where the model allows it

    @property
    def size(self) -> tuple[int, int] | None:
        """The input's height and width, unless they are free."""
        return None if self.free_size and not (self.postprocess or self.spec.graph.fixed_size) else self.spec.input_size

    def wrap_model(
        self, xp: Arithmetic, model: Callable[[Tensor], list[Tensor]], inner: DataFormat, x: Tensor
    ) -> list[Tensor]:
        """The export's outputs, from a model that computes in the layout `inner`."""
        axes, graph = {"NCHW": [0, 3, 1, 2], "NHWC": [0, 2, 3, 1]}, self.spec.graph
        outer: DataFormat = "NHWC" if self.postprocess else self.data_format
        outputs = model(x if inner == self.data_format else xp.transpose(x, axes[inner]))
        outputs = [
            xp.transpose(each, axes[outer]) if inner != outer and len(graph.shapes[name]) == 3 else each
            for name, each in zip(graph.outputs, outputs, strict=True)
        ]
        return self.postprocess.compute(xp, outputs) if self.postprocess else outputs

    @property
    def outputs(self) -> Mapping[str, tuple[int | None, ...]]:
        """Names, and shapes less the batch."""
        if self.postprocess:
            return self.postprocess.outputs
        shapes = [self.spec.graph.shapes[name] for name in self.spec.graph.outputs]
        names = [f"output_{index}" for index in range(len(shapes))] if self.spec.returns_list else ["output"]
        return {
            name: in_layout(self.data_format, shape[0], *shape[1:] if self.size else (None, None))
            if len(shape) == 3
            else shape[::-1]
            for name, shape in zip(names, shapes, strict=True)
        }


@frozen
class Format:
    """An export format. The `export` module of a package has its own, in FORMATS."""

    write: Callable[[Path, Artifact], None]
    open: Callable[[Path, Artifact], Runner]
    DATA_FORMAT: DataFormat
    precisions: dict[str, str]  # each with what a user must know of it, if anything
    trainable: bool = False  # if not, it gets the graph that is optimized for inference
    free_size: bool = True
