"""The one way from a Request to a model with weights: read, describe, match, fit."""

import logging

from attrs import evolve

from zoo.backends import lookup as backends
from zoo.base.arrays import Weights, in_float32
from zoo.base.errors import Misfit, ZooError
from zoo.graph.adapt import Variation, cut_at
from zoo.graph.initializers import initial_weights, lively_weights
from zoo.graph.spec import ModelSpec
from zoo.loading import diagnose, export_notes
from zoo.loading.defaults import warn_of_default_preprocessing
from zoo.loading.design import Design, annotate, describe
from zoo.loading.lifting import lift
from zoo.loading.reference import File, Live, Loaded, Named, Ref
from zoo.loading.request import Options, Request, Start, make_request
from zoo.loading.sources import Contents, read
from zoo.loading.stored_int8 import with_int8_of
from zoo.weights import fitting
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.mapping import Row
from zoo.weights.matching.match import Match, match

log = logging.getLogger(__name__)


def resolve(request: Request) -> Loaded:
    return assemble(request, read(request))


def describe_model(model: Ref, options: Options) -> ModelSpec:
    """The spec alone. A tag's weights are not fetched, but a file is read and must be sound."""
    if isinstance(model, Live) and not options and (built := model.built):
        return built.spec
    return resolve(make_request(model, "none", options)).spec


def load_as_it_is(
    model: Ref, weights: Start = "own", options: Options | None = None, seed: int = 0, keeps_int8: bool = False
) -> Loaded:
    """A model with its own weights, in their own type. `weights` are those of a plain name."""
    if isinstance(model, Loaded) and not options:
        return model
    if isinstance(model, Live) and not options and (built := model.built):
        return Loaded(built.spec, backends.load(model.backend).get_weights(model.model, built.spec.graph))
    return resolve(evolve(make_request(model, weights, options, seed=seed), keeps_int8=keeps_int8))


def load_to_run(
    model: Ref, weights: Start = "own", options: Options | None = None, seed: int = 0, keeps_int8: bool = False
) -> Loaded:
    """The same in float32, for the jobs that only run it."""
    if isinstance(model, File):
        export_notes.check_can_be_imported(model.path)
    loaded = load_as_it_is(model, weights, options, seed, keeps_int8)
    if isinstance(model, Live):
        diagnose.warn_if_not_finite(loaded.weights, f"this {loaded.spec.name}")
    return evolve(loaded, weights=in_float32(loaded.weights))


def assemble(request: Request, contents: Contents) -> Loaded:
    """All that follows the reading."""
    if contents.model and contents.model.foreign:
        return _assemble_foreign(request, contents, contents.model)
    backbone = assemble(request.backbone, contents.backbone) if request.backbone and contents.backbone else None
    backbone_spec = backbone.spec if backbone else None
    if contents.weights is None:
        return _as_stated(request, contents, _without_checkpoint(request, contents, backbone))
    try:
        loaded = _with_checkpoint(request, contents, backbone_spec)
    except Misfit:
        if isinstance(request.model, Named):
            _suggest_fitting_field(request, request.model, contents, backbone_spec)
        raise
    if request.weights == "none":
        return _as_stated(request, contents, loaded)
    diagnose.check_finite(loaded.weights, loaded.rows, contents.weights.origin)
    return with_int8_of(contents.weights, request, _as_stated(request, contents, loaded))


def _assemble_foreign(request: Request, contents: Contents, checkpoint: Checkpoint) -> Loaded:
    lifted, request = lift(checkpoint, request)
    if request.weights != "none":
        for note in lifted.notes:
            log.warning("%s: %s", checkpoint.origin, note)
    model = evolve(checkpoint, spec=lifted.spec, foreign=None)
    if contents.weights is not checkpoint:
        return assemble(request, evolve(contents, model=model))
    # The model was made from these very tensors, so there is nothing to match or to doubt.
    contents = Contents(model, model)
    design = describe(request, contents, None)
    weights = _fit(Match(lifted.weights, lifted.rows), model, design, request.seed)
    rows = _final_rows(lifted.weights, lifted.rows, weights)
    if request.weights != "none":
        diagnose.check_finite(weights, rows, model.origin)
    return _as_stated(request, contents, Loaded(design.spec, weights, rows, lifted))


def _as_stated(request: Request, contents: Contents, loaded: Loaded) -> Loaded:
    """A name is cut last, since its options say which model it is. Any other model was cut before it was varied."""
    statement, spec = request.statement, loaded.spec
    if statement.outputs and isinstance(request.model, Named):
        spec = cut_at(spec, statement.outputs)
        loaded = _less_unused_weights(loaded, spec)
    source = contents.weights.spec if contents.weights else None
    spec = statement.apply(spec, loaded.weights, source.num_classes if source else 0)
    waiting_labels = loaded.lifted.labels if loaded.lifted and statement.task and not spec.labels else ()
    if waiting_labels and len(waiting_labels) == spec.num_classes and not request.options.get("num_classes"):
        spec = evolve(spec, labels=waiting_labels)
    return evolve(_less_unused_weights(loaded, spec), spec=spec)  # a task may cut the head off


def _less_unused_weights(loaded: Loaded, spec: ModelSpec) -> Loaded:
    weights = {name: array for name, array in loaded.weights.items() if name in spec.graph.params}
    if len(weights) == len(loaded.weights):
        return loaded
    return evolve(loaded, weights=weights, rows=_final_rows(loaded.weights, loaded.rows, weights))


def _with_checkpoint(request: Request, contents: Contents, backbone: ModelSpec | None) -> Loaded:
    checkpoint = contents.weights
    assert checkpoint is not None
    design = describe(request, contents, backbone)
    matched = _match_tensors(request, checkpoint, design)
    weights = _fit(matched, checkpoint, design, request.seed)
    entry = request.model.entry if isinstance(request.model, Named) else None
    others = diagnose.interchangeable_specs(entry, design.fields) if entry else ()
    diagnose.check_architecture(checkpoint, matched, design.spec, others)
    diagnose.check_computes_as_named(checkpoint, design.spec)
    diagnose.warn_if_matched_by_shape(checkpoint, matched, design.spec)
    if entry:
        diagnose.note_usual_preprocessing(checkpoint, entry)
        if not request.statement.preprocessing:
            diagnose.warn_of_input_scale(checkpoint, weights, design.spec)
    return Loaded(annotate(design, checkpoint), weights, _final_rows(matched.weights, matched.rows, weights))


def _match_tensors(request: Request, checkpoint: Checkpoint, design: Design) -> Match:
    if not isinstance(request.model, Named):
        diagnose.check_implied_fields(checkpoint, design.spec)
    matched = match(checkpoint, design.spec, design.full_spec, request.overrides)
    matched_by_shape = not (matched.by_name or checkpoint.spec or checkpoint.trunk_only)
    if matched_by_shape and isinstance(request.model, Named):
        diagnose.check_decided(request.model.entry, design.fields, checkpoint.origin)
    return matched


def _fit(matched: Match, checkpoint: Checkpoint, design: Design, seed: int) -> Weights:
    grids = checkpoint.spec.graph.grids if checkpoint.spec else {}
    return fitting.fit(matched, checkpoint.origin, design.spec, design.full_spec.graph, design.variation, seed, grids)


def _final_rows(matched: Weights, rows: list[Row], fitted: Weights) -> list[Row]:
    """The rows of the matching, corrected for what the fitting then replaced, cut off or added."""
    kept = {name for name, array in fitted.items() if array is matched.get(name)}
    corrected = [
        row if row.target is None or row.target in kept else evolve(row, target=None, note="replaced or cut off")
        for row in rows
    ]
    added = [Row(None, name, array.shape, "new or adapted") for name, array in fitted.items() if name not in kept]
    return corrected + added


def _suggest_fitting_field(request: Request, model: Named, contents: Contents, backbone: ModelSpec | None) -> None:
    def fits(key: str, value: str) -> bool:
        try:
            _with_checkpoint(evolve(request, options={**request.options, key: value}), contents, backbone)
        except ZooError:
            return False
        return True

    assert contents.weights is not None
    diagnose.suggest_fitting_field(model.entry, request.user_options(backbone), contents.weights.origin, fits)


def _without_checkpoint(request: Request, contents: Contents, backbone: Loaded | None) -> Loaded:
    design = describe(request, contents, backbone.spec if backbone else None)
    spec = design.spec
    if request.weights == "none":
        return Loaded(annotate(design, contents.model) if contents.model else spec, {})
    if request.weights == "random":
        return Loaded(spec, lively_weights(spec.graph, request.seed))
    backbone_checkpoint = contents.backbone.weights if contents.backbone else None
    if backbone is None or backbone_checkpoint is None:
        return Loaded(spec, initial_weights(spec.graph, request.seed))
    warn_of_default_preprocessing(backbone.spec)
    assert isinstance(request.model, Named)
    scope = f"{request.model.entry.backbone_field}."
    return Loaded(spec, _fit_backbone(spec, backbone, scope, backbone_checkpoint.origin, request.seed))


def _fit_backbone(spec: ModelSpec, backbone: Loaded, scope: str, origin: str, seed: int) -> Weights:
    """The backbone's weights under their scope, and initial ones for all that stands on it."""
    scoped = {scope + name: array for name, array in backbone.weights.items() if scope + name in spec.graph.params}
    grids = {scope + name: grid for name, grid in backbone.spec.graph.grids.items()}
    variation = Variation(in_channels=spec.in_channels, input_size=spec.input_size)
    return fitting.fit(Match(scoped, [], backbone_only=True), origin, spec, spec.graph, variation, seed, grids)
