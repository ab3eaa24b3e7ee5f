"""Which of a model's tensors a recipe trains, and with what weight decay."""

from attrs import frozen

from zoo.base.errors import ZooError
from zoo.base.tensor_ops import NamedVariable
from zoo.graph.graph import Graph
from zoo.optimization.decay import check_patterns, decay_rates, matches
from zoo.training.recipe import Recipe


@frozen
class TrainedTensors:
    frozen_layers: frozenset[str]
    decay: dict[str, float]  # for each tensor that learns, in the graph's order


def select_tensors(recipe: Recipe, graph: Graph) -> TrainedTensors:
    """Raises ZooError for a pattern that matches nothing, and where nothing would learn."""
    check_patterns(list(recipe.freeze), list(graph.layers), "freeze")
    named = [name for name in graph.layers if any(matches(name, pattern) for pattern in recipe.freeze)]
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
    return TrainedTensors(frozenset(frozen_layers), decay)
