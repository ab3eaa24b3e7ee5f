"""What the user asked for: a model, its weights and its options. A Request is checked when it is made."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import field, frozen

from zoo import registry
from zoo.base.errors import ZooError
from zoo.graph.adapt import Variation, split_options
from zoo.graph.spec import ModelSpec
from zoo.loading.reference import Live, Named, Ref, Source, parse_model, parse_weights, published_weights
from zoo.loading.statement import Statement, split_statement
from zoo.weights import catalog
from zoo.weights.matching.overrides import NO_OVERRIDES, Overrides

Options = Mapping[str, Any]  # a family's fields, and the options that every model takes: a Variation and a Statement

# "own" are those that the model's file holds. "initial" are where training starts, and "random" keep every layer
# alive, for checks and timing. With "none", only the spec is wanted.
Start = Literal["own", "initial", "random", "none"]


@frozen(eq=False)
class Request:
    """Make one with `make_request`, which settles what "own" means for a name and nests the backbone's request."""

    model: Ref
    weights: Source | Start
    options: Options = field(factory=dict)
    seed: int = 0
    overrides: Overrides = NO_OVERRIDES
    ema: bool = False  # whether to take the moving averages of the weights
    backbone: "Request | None" = None
    statement: Statement = field(factory=Statement)
    keeps_int8: bool = False  # whether the job would compute in int8, if the file holds that

    def __attrs_post_init__(self) -> None:
        variation, fields = split_options(self.options, str(self.model))
        if variation.features_only and variation.num_classes:
            raise ZooError("features_only leaves no head, so num_classes would do nothing. Pass only one of them.")
        if not isinstance(self.model, Named):
            variation.check_complete()
            if fields:
                key = next(iter(fields))
                raise ZooError(f"{self.model} holds a finished model, so {key!r} cannot be set. Leave it out.")
        elif self.weights != "none":
            self._check_by_describing()

    def _check_by_describing(self) -> ModelSpec | None:
        """So that no wrong field waits for a download or a framework. A backbone in a file has to be read first."""
        if not isinstance(self.model, Named):
            return None
        backbone = self.backbone._check_by_describing() if self.backbone else None
        if self.backbone and backbone is None:
            return None
        return self.model.entry.describe(**self.user_options(backbone))

    def user_options(self, backbone: ModelSpec | None = None) -> dict[str, Any]:
        """What the user said in a YAML file or to `register`, and then in this call; with the backbone described."""
        if not isinstance(self.model, Named):
            return dict(self.options)
        entry = self.model.entry
        described = {entry.backbone_field: backbone} if entry.backbone_field and backbone else {}
        return {**entry.user_fields, **self.options, **described}

    @property
    def variation(self) -> Variation | None:
        """What may differ from the weights. None for a built model that takes other weights, where nothing may."""
        if isinstance(self.model, Live) and isinstance(self.weights, Source):
            return None
        return split_options(self.user_options(), str(self.model))[0]


def make_request(
    model: Ref,
    weights: Source | Start,
    options: Options | None = None,
    *,
    seed: int = 0,
    overrides: Overrides = NO_OVERRIDES,
    ema: bool = False,
    pretrained_backbone: bool = False,
) -> Request:
    """A name's own weights are its tag's, or else its default ones. A tag or a file brings its own in any case."""
    statement, options = split_statement(options or {}, model.entry.parameters if isinstance(model, Named) else ())
    if not isinstance(model, Named):
        weights = "own" if weights in ("initial", "random") else weights
        return Request(model, weights, options, seed, overrides, ema, statement=statement)
    if weights == "own" or (model.tag and weights in ("initial", "random")):
        weights = published_weights(model)
    backbone = _backbone_request(model, options, weights == "initial", pretrained_backbone)
    return Request(model, weights, options, seed, overrides, ema, backbone, statement)


def given(**options: Any) -> dict[str, Any]:
    """Of a job's arguments, those that the user gave."""
    return {key: value for key, value in options.items() if value is not None}


def starting_request(model: Ref, weights: object, pretrained: bool, options: Options, seed: int) -> Request:
    """What the arguments of `build`, or those of a recipe, ask a model to start from.

    Where no whole weights are published for a model on its backbone, `pretrained` takes the backbone's.
    """
    if weights is not None:
        if not isinstance(model, Named):
            raise ZooError(f"{model} holds its weights already. Leave out weights, or give a model's name.")
        if model.tag:
            raise ZooError(f"{model} names its weights already. Leave out weights, or the tag.")
        return make_request(model, parse_weights(weights, model.entry.catalog_name), options, seed=seed)
    if pretrained and not (isinstance(model, Named) and _lacks_whole_weights(model, options)):
        return make_request(model, "own", options, seed=seed)
    return make_request(model, "initial", options, seed=seed, pretrained_backbone=pretrained)


def _lacks_whole_weights(model: Named, options: Options) -> bool:
    entry, key = model.entry, model.entry.backbone_field
    if key is None:
        return False
    has_usual_backbone = key not in entry.user_fields and options.get(key, entry.row.get(key)) == entry.row.get(key)
    return not (has_usual_backbone and catalog.releases(entry.catalog_name))


def _backbone_request(model: Named, options: Options, needs_weights: bool, pretrained: bool) -> Request | None:
    """A backbone given as a file or with a tag brings its weights, unless the whole model has its own."""
    value = {**model.entry.row, **options}.get(model.entry.backbone_field or "")
    if value is None or isinstance(value, ModelSpec):
        return None
    argument, fields = registry.split_backbone(value)
    backbone = parse_model(argument)
    if isinstance(backbone, Named):
        registry.check_is_backbone(backbone.entry)
        fields = model.entry.defaults_for(backbone.entry) | fields
    has_weights = pretrained or not isinstance(backbone, Named) or backbone.tag is not None
    return make_request(backbone, "own" if needs_weights and has_weights else "none", fields)
