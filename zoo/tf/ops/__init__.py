"""Each op as Keras layers. The layer that has a node's weights, or else gives its value, takes the node's name.

The files match those of `zoo.graph.ops`, and importing one registers its ops with `lower`.
In shapes, N is the batch, C the channels, H and W a map's size, and L the number of tokens.
"""

from zoo.tf.ops import channels, elementwise, general, maps, shapes, tokens, winograd  # noqa: F401
from zoo.tf.ops.site import Site, Tensor, lower

__all__ = ["Site", "Tensor", "lower"]
