"""The names under which the importer asks Keras for a tensor, in the parity check."""


def output(place: int) -> str:
    """`place` counts in Keras's order."""
    return f"output {place}"


def layer(name: str) -> str:
    """The first output of a layer of the outermost model."""
    return f"layer {name}"


def logits(tensor: str) -> str:
    """What the softmax or sigmoid read that gave one of those."""
    return f"logits of {tensor}"
