"""Finding a graph's heads and feature maps from its structure alone, so that imported models have them too."""

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.mask_ending import find_mask_ending

# An embedding often ends in one of these, so they follow a head only where the outputs are known to be scores.
_NORMS = ops.BatchNorm | ops.LayerNorm | ops.GroupNorm | ops.PReLU
_WIDTH_STEP = 128  # a trunk's last width is a multiple of this, and a number of classes seldom is
_LINKS = ("softmax", "sigmoid")


def find_heads(graph: Graph, gives_scores: bool = False) -> tuple[str, ...]:
    """The conv or dense layers that set the width of each output; none unless every output has them.

    An output has one head, or is the sum of several. With `gives_scores`, the caller knows that it is no embedding.
    """
    ending = find_mask_ending(graph)
    if ending and ending.gives != "levels" and ending.logits != graph.outputs[0]:
        return find_heads(graph.ending_at([ending.logits]), gives_scores or ending.gives != "logits")
    heads: list[str] = []
    for output in graph.outputs:
        own, tail = _trace_back(graph, output)
        if not own or any(graph.types[head].channels != graph.types[output].channels for head in own):
            return ()
        if len(own) > 1 and not (len(graph.outputs) == 1 and _is_sum_of_heads(graph, own, tail)):
            return ()
        if not (gives_scores or any(map(_is_link, tail))) and _ends_like_features(graph, own[0], tail):
            return ()
        heads += own
    return tuple(heads)


def _trace_back(graph: Graph, output: str) -> tuple[list[str], list[Node]]:
    """The last layers with a kernel, and the nodes from there to the output. Neither, if a path has no such layer."""
    wanted = {output}
    layers, tail = [], []
    for node in reversed(graph.nodes):
        if node.name not in wanted:
            continue
        if graph.has_kernel(node.name):
            layers.append(node.name)
            continue
        learns_more = (
            node.name in graph.layers and not isinstance(node.op, _NORMS | ops.Scale) and not _is_constant(node)
        )
        joins_otherwise = len(node.operands) > 1 and not isinstance(node.op, ops.Elementwise)
        if learns_more or joins_otherwise or INPUT in node.operands:
            return [], []
        tail.append(node)
        wanted.update(node.operands)
    return layers[::-1], tail[::-1]


def _is_constant(node: Node) -> bool:
    return isinstance(node.op, ops.Table) and not node.op.learnt


def _is_link(node: Node) -> bool:
    return isinstance(node.op, ops.Softmax) or (isinstance(node.op, ops.Activation) and node.op.function in _LINKS)


def _is_sum_of_heads(graph: Graph, layers: list[str], tail: list[Node]) -> bool:
    """Unlike a residual block, whose skip feeds its branch too, or whose sum passes an activation."""
    names = {node.name for node in tail}
    feeds_others = any(reader.name not in names for name in (*layers, *names) for reader in graph.readers[name])
    bends = any(isinstance(node.op, ops.Activation | ops.Multiply) and not _is_link(node) for node in tail)
    return not (feeds_others or bends)


def _ends_like_features(graph: Graph, layer: str, tail: list[Node]) -> bool:
    """Whether a norm or a gate follows the layer, or an activation as in a trunk whose norms were folded."""
    if any(isinstance(node.op, _NORMS | ops.Multiply) for node in tail):
        return True
    functions = {node.op.function for node in tail if isinstance(node.op, ops.Activation)}
    op = graph[layer].op
    if not functions or not isinstance(op, ops.Conv) or graph.types[layer].is_one_place:
        return False
    is_pooled = any(isinstance(node.op, ops.GlobalPool) for node in tail)
    is_like_squeezenet = op.kernel == (1, 1) and functions <= {"relu", "leaky_relu"} and op.filters % _WIDTH_STEP != 0
    return is_pooled and not is_like_squeezenet


def find_features(graph: Graph) -> tuple[str, ...]:
    """At each stride, the last map before the heads through which all of the computation passes.

    There are none where that is only the patches of a transformer, whose tokens are plain tensors.
    """
    position = {node.name: index for index, node in enumerate(graph.nodes)}

    def last_use(name: str) -> int:
        return max((position[reader.name] for reader in graph.readers[name]), default=0)

    by_stride: dict[float, str] = {}
    earlier_values_end = last_use(INPUT)  # the last node that reads any value made so far
    past_first_layer = False
    for index, node in enumerate(graph.nodes):
        if node.name in graph.heads:
            break
        past_first_layer = past_first_layer or node.name in graph.layers
        is_bypassed = earlier_values_end > index
        if past_first_layer and not is_bypassed and node.name in graph.strides and not isinstance(node.op, ops.Pad):
            by_stride[graph.strides[node.name]] = node.name
        earlier_values_end = max(earlier_values_end, last_use(node.name))
    features = tuple(by_stride[stride] for stride in sorted(by_stride))
    return () if _are_only_patches(graph, features) else features


def feature_levels(graph: Graph) -> tuple[str, ...]:
    """The values that `out_indices` numbers, as timm does: the features, or for a transformer the end of each block."""
    if len(graph.features) != 1 or graph.types[graph.features[0]].kind != "tokens":
        return graph.features
    trunk = graph.ancestors(graph.features)
    attentions = [node for node in graph.nodes if node.name in trunk and isinstance(node.op, ops.Attention)]
    return *(_block_input(graph, node) for node in attentions[1:]), *graph.features


def _block_input(graph: Graph, attention: Node) -> str:
    """Where the attention's branch leaves the residual stream."""
    name = attention.inputs[0]
    while name != INPUT and len(graph.readers[name]) == 1:
        name = graph[name].inputs[0]
    return name


def _are_only_patches(graph: Graph, features: tuple[str, ...]) -> bool:
    before = graph.ancestors(features)
    on_tensors = [name for name in graph.layers if name not in before and graph.types[name].kind == "tensor"]
    return sum(map(graph.macs, on_tensors)) > sum(graph.macs(name) for name in before - {INPUT})
