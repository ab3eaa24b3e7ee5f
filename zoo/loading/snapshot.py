"""A copy of any model's spec and weights, in float32."""

import os
from collections.abc import Mapping
from typing import Any

from zoo.backends import lookup as backends
from zoo.base.arrays import in_float32
from zoo.base.errors import ZooError
from zoo.base.schema import structure
from zoo.files.paths import PathLike
from zoo.graph.adapt import Variation
from zoo.graph.initializers import lively_weights
from zoo.loading import reference as references
from zoo.loading import resolve as assembly
from zoo.loading.resolve import Assembly


def is_live(model: object) -> bool:
    return not isinstance(model, str | os.PathLike | Assembly)


def take(model: PathLike | backends.Model, input_size: object = None) -> Assembly:
    """A name takes its pretrained weights."""
    if is_live(model):
        backend, built = backends.identify(model)
        found = Assembly(built.spec, backend.get_weights(model, built.spec.graph), [])
    else:
        found = model if isinstance(model, Assembly) else assembly.pretrained(model, {})
    spec = structure({"input_size": input_size}, Variation, found.spec.name).apply(found.spec)
    if spec.graph.params != found.spec.graph.params:
        raise ZooError(f"the weights of {spec.name} fix its input at {found.spec.input_size}. Leave out input_size.")
    return Assembly(spec, in_float32(found.weights), [])


def or_lively(model: PathLike | backends.Model, options: Mapping[str, Any], seed: int = 0) -> Assembly:
    """The same, but a plain name takes random weights and statistics. `options` shape a name or a file."""
    if is_live(model):
        if options:
            raise ZooError("a built model is taken as it is. Leave out the options, or give its name.")
        return take(model)
    if references.is_file(model) or references.split_name(model)[1]:
        return take(assembly.pretrained(model, options))
    spec = assembly.describe(model, options)
    return Assembly(spec, lively_weights(spec.graph, seed), [])
