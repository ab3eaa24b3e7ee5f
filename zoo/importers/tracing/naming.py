"""Readable and stable names for imported layers."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph

_LONGEST = 120
_WORDS = {"PReLU": "prelu", "LRN": "lrn", "MatMul": "matmul", "L2Normalize": "l2_normalize"}
# How exporters end the name of a layer's tensor.
_ROLES = "weights?|kernel|gamma|beta|bias|scale|offset|slope|alpha|_?mean|_?variance|[wWbB]"
_ROLE = re.compile(rf"([._/]({_ROLES})(_\d+|_deepcopy)*)+(/\w+)?(:\d+)?$")
_COUNTED = "val|const|constant|parameter|initializer|tmp|arg|onnx|auto|weights?|bias|w|b|"
_MADE_UP = re.compile(rf"^({_COUNTED})[\W\d_]*$|::|^(p2o|helper)\.|const_fold|__\d+", re.IGNORECASE)


def safe_name(name: str) -> str:
    """One part of a dotted name."""
    return re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_")[:_LONGEST] or "layer"


def claim_name(wanted: str, taken: set[str]) -> str:
    """That name, with a count after it if it is taken. From now on it is."""
    name = wanted
    count = 0
    while name in taken:
        count += 1
        name = f"{wanted}_{count}"
    taken.add(name)
    return name


def name_outputs(source_names: Iterable[str]) -> tuple[str, ...]:
    taken = {INPUT}
    return tuple(claim_name(safe_name(name), taken) for name in source_names)


def label_of_tensor(name: str) -> str:
    """The layer that a tensor's name tells, such as layer1.0.conv1. Empty where the exporter made the name up."""
    return "" if _MADE_UP.search(name) else dotted(_ROLE.sub("", name))


def label_of_scope(name: str) -> str:
    """The layer that an op's path tells: /layer1/layer1.0/conv1/Conv gives layer1.0.conv1."""
    scopes = [scope for scope in name.split("/")[:-1] if scope]
    followers = [*scopes[1:], ""]
    unrepeated = [scope for scope, after in zip(scopes, followers, strict=False) if not after.startswith(f"{scope}.")]
    return dotted(".".join(unrepeated))


def dotted(path: str) -> str:
    parts = [safe_name(part) for part in re.split(r"[./]", path) if part]
    while len(".".join(parts)) > _LONGEST:
        parts.pop(0)
    return ".".join(parts)


def name_nodes(graph: Graph, labels: Mapping[str, str]) -> dict[str, str]:
    """A name for each id. Of the nodes with one label, a layer with weights gets it, or else the last one.

    A label that others lie under, such as a block's, stays a scope. The nodes that are left go by their op and a count.
    """
    scopes = {label[:place] for label in set(labels.values()) for place, mark in enumerate(label) if mark == "."}
    holders = {labels[node.name]: node.name for node in graph.nodes if labels[node.name] not in scopes}
    holders |= {labels[name]: name for name in reversed(graph.layers)}
    holders.pop("", None)
    # A Bare op's tensor has the layer's name, so no layer is called what another's tensor is.
    taken = {INPUT} | {f"{label}.{role}" for label, name in holders.items() for role in graph.layers.get(name, ())}
    names = {name: claim_name(label, taken) for label, name in holders.items()}
    counts = Counter[str]()
    for node in graph.nodes:
        if node.name in names:
            continue
        label = labels[node.name]
        separator = "." if label in scopes else "_"
        wanted = f"{label}{separator}{_word(node.op)}" if label else _word(node.op)
        counts[wanted] += 1
        needs_count = counts[wanted] > 1 or not label
        names[node.name] = claim_name(f"{wanted}_{counts[wanted]}" if needs_count else wanted, taken)
    return {INPUT: INPUT, **names}


def _word(op: ops.Op) -> str:
    if isinstance(op, ops.Activation | ops.Math | ops.Binary | ops.Reduce):
        return op.function
    kind = type(op).__name__
    return _WORDS.get(kind) or re.sub(r"(?<=.)(?=[A-Z])", "_", kind).lower()
