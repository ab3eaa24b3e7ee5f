"""Each op as ONNX nodes, in NCHW.

The files match those of `zoo.graph.ops`, and importing one registers its ops with `lower`.
In shapes, N is the batch, C the channels, H and W a map's size, and L the number of tokens.
"""

from zoo.onnx.ops import channels, elementwise, general, maps, shapes, tokens, winograd  # noqa: F401
from zoo.onnx.ops.site import Site, lower

__all__ = ["Site", "lower"]
