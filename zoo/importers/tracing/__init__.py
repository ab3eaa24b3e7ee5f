"""From another tool's ops to a Graph. A reader calls these functions as the model would, and they write the Graph.

They take a Tensor, which follows from the picture, or a NumPy array, which is a constant. Constants fold at once, so
shape arithmetic leaves no trace. Shapes and axes are the source's own, with its batch axis.

The trace is that of one example, and the Graph runs it for each example of a batch. That frees the batch axis, whatever
the source folded it into.
"""
