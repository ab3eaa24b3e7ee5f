"""From a name or a file, and options, to a ModelSpec with weights that fit it. No framework is involved."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from attrs import evolve, field, fields_dict, frozen

from zoo import registry
from zoo.base.arrays import Weights
from zoo.base.errors import Misfit, ZooError
from zoo.entry import Entry
from zoo.files.paths import PathLike
from zoo.graph import compare, ops
from zoo.graph.adapt import Variation, split_options
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.importers.keras import model as keras_model
from zoo.loading import sources
from zoo.loading.reference import is_file, names_weights, split_name
from zoo.weights import catalog, fitting
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.matching import by_name as namings
from zoo.weights.matching.match import Match, Row, match
from zoo.weights.matching.overrides import NO_OVERRIDES, Overrides

Options = Mapping[str, Any]

log = logging.getLogger(__name__)


@frozen(eq=False)
class Assembly:
    spec: ModelSpec
    weights: Weights = field(repr=False)
    rows: list[Row] = field(repr=False)  # where each tensor came from


def describe(model: PathLike, options: Options) -> ModelSpec:
    if is_file(model):
        return from_file(sources.open_source(model), options).spec
    entry, tag = split_name(model)
    asked = _variation(options, entry.name)
    options = _with_backbone_described(entry, options)
    if tag is None:
        return entry.describe(**options)
    release = catalog.releases(entry.name)[tag]
    spec = _inherit(entry.describe(**{**release.cfg, **options}), release.annotate(entry.describe(**release.cfg)))
    return asked.with_resize(spec)


def pretrained(model: PathLike, options: Options) -> Assembly:
    """A file's model, or a named model with its tag's weights or else its default ones."""
    if is_file(model):
        return opened(model, options)
    entry, tag = split_name(model)
    describe(model, options)  # a wrong option should not wait for a download
    return from_name(entry, sources.open_release(entry, tag), options)


def _with_backbone_described(entry: Entry, options: Options) -> Options:
    """The registry knows names, but not files and tags."""
    key = entry.backbone_field or ""
    backbone = {**entry.row, **options}.get(key)
    return {**options, key: describe(backbone, {})} if names_weights(backbone) else options


def opened(source: sources.Source, options: Options, seed: int = 0) -> Assembly:
    """The model that a source holds, for use."""
    checkpoint = sources.open_source(source)
    found = from_file(checkpoint, options, seed)
    warn_if_unscaled(checkpoint, found.spec)
    return found


def from_name(
    entry: Entry, checkpoint: Checkpoint, options: Options, seed: int = 0, maps: Overrides = NO_OVERRIDES
) -> Assembly:
    """The named model with the checkpoint's weights. Fields that the source fixes give way to the user's."""
    options = _with_backbone_described(entry, {**entry.stated, **options})
    try:
        return _from_name(entry, checkpoint, options, seed, maps)
    except Misfit:
        for key, graphs in entry.alternatives(options):
            fitting_values = []
            for value in graphs:
                with suppress(ZooError):
                    _from_name(entry, checkpoint, {**options, key: value}, seed, maps)
                    fitting_values.append(value)
            if fitting_values:
                raise _choice(checkpoint, entry, key, fitting_values) from None
        raise


def _choice(checkpoint: Checkpoint, entry: Entry, key: str, values: list[str]) -> ZooError:
    if len(values) == 1:
        return ZooError(f"{checkpoint.origin} fits {entry.name} only with another {key}. Pass {key}={values[0]}.")
    return ZooError(
        f"{checkpoint.origin} fits {entry.name} with {key} either {' or '.join(values)}, which compute different "
        f"things, and does not say which it was trained with. Pass {key}, as with --set {key}={values[0]}."
    )


def _from_name(entry: Entry, checkpoint: Checkpoint, options: Options, seed: int, maps: Overrides) -> Assembly:
    asked, naming = _variation(options, entry.name), checkpoint.naming
    fixed = entry.own_fields(naming.cfg if naming else {})
    if checkpoint.spec is not None:
        fixed["input_size"] = checkpoint.spec.input_size
    options = {**fixed, **entry.own_fields(checkpoint.cfg), **options}
    spec = entry.describe(**options)
    uncut = {"features_only": False, "num_classes": None, "input_size": None}
    whole = spec if spec.num_classes else entry.describe(**options | uncut)
    found = match(checkpoint, spec, whole, maps)
    unvouched = not (found.by_name or checkpoint.spec or checkpoint.trunk_only)
    if unvouched and (undecided := entry.undecided(options)):
        raise _choice(checkpoint, entry, *undecided)
    result = _fit(checkpoint, found, spec, whole, asked, seed)
    if spec.num_classes and options.keys() & {*fields_dict(type(spec.task))}:  # the user's anchors beat the source's
        result = evolve(result, spec=evolve(result.spec, task=spec.task))
    if checkpoint.spec is None and checkpoint.path and entry.module and not _preprocessing(checkpoint):
        log.info(
            "%s does not say how its input is prepared, so it gets the usual way of %s.", checkpoint.origin, spec.name
        )
    return result


def from_file(checkpoint: Checkpoint, options: Options, seed: int = 0) -> Assembly:
    """The model that the checkpoint itself describes: ours, or a whole Keras model."""
    asked, origin = _variation(options, checkpoint.origin), checkpoint.origin
    if fields := split_options(options, origin)[1]:
        raise ZooError(f"{origin} holds a finished model, so {next(iter(fields))!r} cannot be set. Leave it out.")
    if checkpoint.spec is not None:
        return into(checkpoint, asked.apply(checkpoint.spec), checkpoint.spec, asked, seed)
    if checkpoint.keras_config is None:
        raise ZooError(
            f"{origin} holds weights but no model. Use zoo.build(NAME, weights=...) or `zoo convert --model NAME`."
        )
    whole, found = keras_model.import_model(checkpoint)
    return _fit(checkpoint, found, asked.apply(whole), whole, asked, seed)


def into(
    checkpoint: Checkpoint,
    spec: ModelSpec,
    whole: ModelSpec,
    asked: Variation | None,
    seed: int = 0,
    maps: Overrides = NO_OVERRIDES,
) -> Assembly:
    """The checkpoint's weights for a model that is already described. `whole` is `spec` before any head was cut off.

    Without `asked`, no tensor may be new.
    """
    if (naming := checkpoint.naming) and checkpoint.spec is None and naming.like:
        _check_fields(checkpoint.origin, naming, spec)
    return _fit(checkpoint, match(checkpoint, spec, whole, maps), spec, whole, asked, seed)


def _check_fields(origin: str, naming: namings.Naming, spec: ModelSpec) -> None:
    """A built model cannot take on the fields that a naming implies, so it must have them already."""
    entry = registry.find(registry.own_name(spec.name) or naming.like)
    if fixed := entry.own_fields(naming.cfg):
        implied, usual = entry.describe(**fixed).graph, entry.describe().graph
        changed = [node for node in implied.nodes if node.name in usual.shapes and usual[node.name].op != node.op]
        if any(node.name in spec.graph.shapes and spec.graph[node.name].op == usual[node.name].op for node in changed):
            wanted = ", ".join(f"{key}={value!r}" for key, value in fixed.items())
            raise ZooError(f"{origin} is {naming.title}, which needs {wanted}. Build the model with that.")


def _fit(
    checkpoint: Checkpoint, found: Match, spec: ModelSpec, whole: ModelSpec, asked: Variation | None, seed: int
) -> Assembly:
    source = checkpoint.spec
    weights = fitting.fit(
        found, checkpoint.origin, spec, whole.graph, asked, seed, source.graph.grids if source else {}
    )
    if difference := _difference(checkpoint, found, spec):
        raise Misfit(
            f"{checkpoint.origin} is for another architecture than this {spec.name}: {difference}. Give the cfg "
            "fields that it was trained with, such as epsilon or same_padding, or open it whole with zoo.load."
        )
    if source is not None:
        if spec.num_classes == source.num_classes != 0 and type(spec.task) is not type(source.task):
            raise ZooError(f"{checkpoint.origin} was trained for another task than {spec.name}. Open it with zoo.load.")
        spec = _inherit(spec, source)
    elif (preprocessing := _preprocessing(checkpoint)) and not found.imported:
        spec = evolve(spec, preprocessing=preprocessing.for_channels(spec.in_channels))
    if source is None and not found.by_name and not registry.is_darknet_cfg(spec.name):
        log.warning(
            "%s was matched by shapes and order. Those cannot show all of an architecture, so compare the outputs "
            "with the original's.",
            checkpoint.origin,
        )
    same = {name for name, array in weights.items() if array is found.weights.get(name)}
    rows = [
        row if row.target in same or not row.target else evolve(row, target=None, note="replaced or cut off")
        for row in found.rows
    ]
    rows += [Row(None, name, array.shape, "new or adapted") for name, array in weights.items() if name not in same]
    return Assembly(asked.with_resize(spec) if asked else spec, weights, rows)


def _preprocessing(checkpoint: Checkpoint) -> Preprocessing | None:
    return checkpoint.preprocessing or (checkpoint.naming.preprocessing if checkpoint.naming else None)


def _difference(checkpoint: Checkpoint, found: Match, spec: ModelSpec) -> str | None:
    """What the source's own description of its model has that `spec` does not."""
    if checkpoint.spec is not None:
        return compare.difference(checkpoint.spec.graph, spec.graph)
    if found.imported or (imported := keras_model.try_import(checkpoint)) is None:
        return None
    original, as_imported = imported
    theirs, ours = (
        {row.source: row.target for row in each.rows if row.source and row.target} for each in (as_imported, found)
    )
    layers = [(theirs[key].rpartition(".")[0], ours[key].rpartition(".")[0]) for key in ours if key in theirs]
    pairs = {there: here for there, here in layers if there in original.graph.layers and here in spec.graph.layers}
    return compare.paired_difference(original.graph, spec.graph, pairs)


def warn_if_unscaled(checkpoint: Checkpoint, spec: ModelSpec) -> None:
    scales_itself = isinstance(spec.graph.nodes[0].op, ops.Rescale)
    if checkpoint.spec is None and spec.preprocessing == keras_model.UNSCALED and not scales_itself:
        log.warning(
            "%s does not say how its input is prepared, so pixels will pass unscaled, as RGB from 0 to 255. "
            "To change that, give `zoo convert` --scale, --mean and --std.",
            checkpoint.origin,
        )


def _inherit(spec: ModelSpec, source: ModelSpec) -> ModelSpec:
    """Preprocessing goes with the weights, and labels go with the head."""
    spec = evolve(spec, preprocessing=source.preprocessing.for_channels(spec.in_channels))
    if spec.num_classes != source.num_classes or not spec.num_classes:
        return spec
    return evolve(spec, task=source.task, labels=source.labels, label_ids=source.label_ids)


def _variation(options: Options, model: str) -> Variation:
    asked = split_options(options, model)[0]
    if asked.features_only and asked.num_classes:
        raise ZooError("features_only leaves no head, so num_classes would do nothing. Pass only one of them.")
    return asked
