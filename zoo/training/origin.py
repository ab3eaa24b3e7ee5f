"""The model that a new run starts from. The recipe needs its spec before the data can say how many classes it gets."""

from functools import cached_property
from typing import Any

from attrs import define

from zoo import registry
from zoo.base import schema
from zoo.graph.normalizing import has_batch_norm
from zoo.graph.spec import ModelSpec
from zoo.loading.reference import Live, Loaded, Named, Ref, backend_of, parse_model
from zoo.loading.request import make_request, starting_request
from zoo.loading.resolve import assemble, describe_model, resolve
from zoo.loading.sources import Contents, read
from zoo.training.recipe import Recipe


@define(slots=False)
class Origin:
    """Reads a file or a live model once, for both. `argument` is the recipe's `model` as the user gave it."""

    argument: object

    @cached_property
    def model(self) -> Ref:
        is_plain_data = isinstance(self.argument, bool | int | float | list | dict)
        return parse_model(schema.structure(self.argument, str, "model") if is_plain_data else self.argument)

    @property
    def name(self) -> str:
        """For the stored recipe, which cannot hold a live model."""
        return f"a live {type(self.argument).__name__}" if isinstance(self.model, Live) else str(self.argument)

    @property
    def backend(self) -> str | None:
        """That of a live model."""
        return None if isinstance(self.argument, str | None) else backend_of(self.model)

    @property
    def is_named(self) -> bool:
        return isinstance(self.model, Named)

    def has_usual_size(self, recipe: Recipe) -> bool:
        """Whether the model has its family's input size, and none that the user or their weights chose."""
        return isinstance(self.model, Named) and "input_size" not in self.model.entry.user_fields and not recipe.weights

    def is_foreign(self, spec: ModelSpec) -> bool:
        """A file of one of our models trains as its name does, unless an export has folded its batch norms."""
        if self.is_named:
            return False
        if not registry.own_name(spec.name):
            return True
        return has_batch_norm(registry.find(spec.name).describe().graph) and not has_batch_norm(spec.graph)

    @cached_property
    def _contents(self) -> Contents:
        return read(make_request(self.model, "own"))

    def describe(self, cfg: dict[str, Any]) -> ModelSpec:
        """A file's spec has only the fields without which it may not open, or may have other outputs."""
        if self.is_named:  # the labels are for the head that the data gives it
            return describe_model(self.model, {key: value for key, value in cfg.items() if key != "labels"})
        options: dict[str, Any] = {key: cfg[key] for key in ("input_size", "outputs") if key in cfg}
        return assemble(make_request(self.model, "none", options), self._contents).spec

    def load(self, recipe: Recipe, num_classes: int) -> Loaded:
        options = recipe.cfg | {"num_classes": num_classes}
        request = starting_request(self.model, recipe.weights, recipe.pretrained, options, recipe.seed)
        if self.is_named:
            return resolve(request)
        loaded = assemble(request, self._contents)
        del self._contents  # or the run would hold the source's tensors to its end
        return loaded
