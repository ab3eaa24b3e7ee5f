"""Which of a model's tensors a recipe trains, at what rate, and with what weight decay."""

from collections.abc import Collection

from attrs import frozen

from zoo.base.errors import ZooError
from zoo.base.tensor_ops import NamedVariable
from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.optimization.decay import check_patterns, decay_rates, matches
from zoo.training.recipe import Recipe
from zoo.training.settings import ScheduleSettings


@frozen
class TrainedTensors:
    frozen_layers: frozenset[str]
    decay: dict[str, float]  # for each tensor that learns, in the graph's order
    rate_factors: dict[str, float]  # for the same, on the schedule's rate


def select_tensors(recipe: Recipe, graph: Graph, added_layers: Collection[str] = ()) -> TrainedTensors:
    """Raises ZooError for a pattern that matches nothing, and where nothing would learn."""
    check_patterns(list(recipe.freeze), list(graph.layers), "freeze")
    named = [name for name in graph.layers if any(matches(name, pattern) for pattern in recipe.freeze)]
    if recipe.freeze_trunk:
        of_head = set(graph.head_params)
        named += [name for name in graph.layers if of_head.isdisjoint(graph.tensors(name).values())]
    if recipe.freeze_norms:
        named += [name for name in graph.layers if isinstance(graph[name].op, ops.BatchNorm)]
    frozen_owners = {graph[name].owner for name in named}
    frozen_layers = {name for name in graph.layers if graph[name].owner in frozen_owners}
    if len(frozen_layers) == len(graph.layers):
        raise ZooError("freeze covers every layer, so nothing would learn. Leave the head out of it.")
    variables = [
        NamedVariable(
            graph.tensor(layer, role),
            variable=None,
            trainable=param.trainable and layer not in frozen_layers,
            kernel=param.is_kernel,
        )
        for layer, params in graph.layers.items()
        for role, param in params.items()
    ]
    rates = decay_rates(recipe.optimizer.weight_decay, variables)
    decay = {variable.name: rate for variable, rate in zip(variables, rates, strict=True) if variable.trainable}
    shares = _share_rates(recipe.schedule, graph, list(decay), added_layers)
    if recipe.optimizer.backbone_rate != 1:
        for name in shares.keys() & _backbone_params(graph):
            shares[name] *= recipe.optimizer.backbone_rate
    head_params, head_rate = graph.head_params, recipe.optimizer.head_rate
    factors = {name: share * head_rate if name in head_params else share for name, share in shares.items()}
    return TrainedTensors(frozenset(frozen_layers), decay, factors)


def _backbone_params(graph: Graph) -> set[str]:
    """Those of the layers up to the last feature map."""
    if not graph.features:
        raise ZooError(
            "backbone_rate is for the layers up to the last feature map, and we find none in this model. Set it to 1, "
            "or give learning_rate by pattern."
        )
    return {name for layer in graph.ancestors(graph.features) for name in graph.tensors(layer).values()}


def _share_rates(
    schedule: ScheduleSettings, graph: Graph, tensors: list[str], added_layers: Collection[str]
) -> dict[str, float]:
    """Each tensor's share of the highest rate. A norm that training added goes by the name of its conv."""
    rates = schedule.learning_rate
    if not isinstance(rates, dict):
        return dict.fromkeys(tensors, 1.0)
    check_patterns(list(rates), list(graph.params), "learning_rate")
    known_as = {
        tensor: f"{graph[layer].inputs[0]}.{role}"
        for layer in added_layers
        if layer in graph.layers
        for role, tensor in graph.tensors(layer).items()
    }
    deciding = {}  # by tensor, the last pattern that matches
    for tensor in tensors:
        name = known_as.get(tensor, tensor)
        deciding[tensor] = next((pattern for pattern in reversed(rates) if matches(name, pattern)), "")
        if not deciding[tensor]:
            raise ZooError(
                f"learning_rate has no pattern for {name}. Begin it with a rate for '*', or freeze that layer."
            )
    for pattern in rates:
        if pattern != "*" and pattern not in deciding.values():
            raise ZooError(
                f"learning_rate: {pattern!r} sets no rate, since its layers are frozen or a later pattern matches "
                "them. Put the general patterns first."
            )
    return {tensor: rates[pattern] / schedule.highest_rate for tensor, pattern in deciding.items()}
