"""`zoo.convert`."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from zoo import registry
from zoo.base import schema
from zoo.base.errors import ZooError
from zoo.conversion import parity, targets
from zoo.conversion.bare import bare_layers, tensor_name
from zoo.files.paths import PathLike, as_path, atomic
from zoo.files.text import read_labels
from zoo.graph import compare
from zoo.graph.adapt import split_options
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.importers.keras import model as keras_model
from zoo.loading import reference as references
from zoo.loading import resolve as assembly
from zoo.loading import sources
from zoo.loading.resolve import Assembly
from zoo.weights import catalog
from zoo.weights.checkpoint import Checkpoint, stored_as
from zoo.weights.formats import paddle_v2
from zoo.weights.matching import grouping as layers
from zoo.weights.matching.match import Row
from zoo.weights.matching.overrides import NO_OVERRIDES, Overrides

log = logging.getLogger(__name__)


@frozen
class Conversion:
    """`difference` is the largest relative one between a whole Keras model and the result, where they were compared."""

    source: str
    source_format: str
    target: str
    target_format: str
    model: str | None
    written: bool
    difference: float | None
    mapping: tuple[Row, ...] = field(repr=False)


def convert(
    source: sources.Source,
    target: PathLike,
    /,
    model: PathLike | None = None,
    *,
    param_name_map: Mapping[str, str | None] | None = None,
    layer_name_map: Mapping[str, str | None] | None = None,
    layer_type_map: Mapping[str, str] | None = None,
    order: Sequence[str] | None = None,
    layout: Mapping[str, str] | None = None,
    ema: bool = False,
    labels: PathLike | Sequence[str] | None = None,
    preprocessing: Preprocessing | Mapping[str, Any] | None = None,
    dtype: str | None = None,
    dry_run: bool = False,
    **options: Any,
) -> Conversion:
    """Write the source's weights in the format that the target's extension names, and return what went where.

    `source` is a file, `name.tag`, `hf:owner/repo`, a dict or a live model. `model` is the name or saved file of
    the model that the weights are for, and `options` are those of `build` that shape it. Raises ZooError if they
    cannot be matched safely, or if a whole Keras model and its result differ. An existing target then stays as it was.
    """
    path = as_path(target, "the target")
    writer = targets.for_path(path)
    given = {"param_name_map": param_name_map, "layer_name_map": layer_name_map, "layer_type_map": layer_type_map}
    given_too = {"order": order, "layout": layout}
    maps = schema.structure(
        {key: value for key, value in {**given, **given_too}.items() if value is not None}, Overrides, "the map"
    )
    if (labels is not None or preprocessing) and not writer.holds_model:
        raise ZooError(f"{path} cannot hold labels or preprocessing. Leave them out, or write .safetensors or .keras.")
    if dtype is not None and not writer.holds_dtype:
        raise ZooError(f"only a .safetensors file takes a dtype, not {path}. Write that, or use `zoo export`.")
    named = registry.own_name(model) or (str(model) if registry.is_description(model) else None)
    is_tag = isinstance(source, str) and source in catalog.releases(named or "")
    if isinstance(source, str) and source and not is_tag and not references.is_file(source):
        entry, tag = references.split_name(source)
        checkpoint, model = sources.open_release(entry, tag), model or entry.name
    else:
        checkpoint = sources.open_source(source, named)
    checkpoint = sources.averaged(checkpoint) if schema.structure(ema, bool, "ema") else checkpoint
    describes_itself = checkpoint.spec is not None or checkpoint.keras_config is not None
    result, gap = None, None
    if model is None and writer.from_layers and not options and (maps != NO_OVERRIDES or not describes_itself):
        bare, rows = bare_layers(checkpoint, maps, writer.format)
    else:
        result = _assemble(checkpoint, model, options, maps)
        result = evolve(result, spec=_annotated(result.spec, labels, preprocessing))
        gap = _prove(source, checkpoint, result)
        result = evolve(result, weights=stored_as(result.weights, dtype))
        if writer.holds_model:
            assembly.warn_if_unscaled(checkpoint, result.spec)
        else:
            _warn_of_lost_fields(path, result.spec)
        bare, rows = _named_for(writer, result)
    if not schema.structure(dry_run, bool, "dry_run"):
        _write(path, writer, result, bare)
    name = result.spec.name if result else None
    return Conversion(
        checkpoint.origin, checkpoint.format, str(path), writer.format, name, not dry_run, gap, tuple(rows)
    )


def _assemble(checkpoint: Checkpoint, model: PathLike | None, options: dict[str, Any], maps: Overrides) -> Assembly:
    if model is None:
        if maps != NO_OVERRIDES:
            raise ZooError("a map pairs the source with a model. Name one with --model, or leave out the map.")
        return assembly.from_file(checkpoint, options)
    if references.is_file(model):
        spec, whole = assembly.describe(model, options), assembly.describe(model, {})
        return assembly.into(checkpoint, spec, whole, split_options(options, str(model))[0], maps=maps)
    entry, tag = references.split_name(model)
    if tag is not None:  # the source is taken for a file of that release
        checkpoint = sources.as_release(checkpoint, entry.name, tag)
    return assembly.from_name(entry, checkpoint, options, maps=maps)


def _prove(source: object, checkpoint: Checkpoint, result: Assembly) -> float | None:
    """Compare with the original, where the source is a whole Keras model that is not ours."""
    if checkpoint.spec is not None or (imported := keras_model.try_import(checkpoint)) is None:
        return None
    original = imported[0]
    if (original.graph.input_shape, original.num_classes) != (result.spec.graph.input_shape, result.spec.num_classes):
        log.warning("the result was not compared with %s, since it has another input or head.", checkpoint.origin)
        return None
    return parity.compare(source, checkpoint, result)


def _annotated(
    spec: ModelSpec, labels: PathLike | Sequence[str] | None, preprocessing: Preprocessing | Mapping[str, Any] | None
) -> ModelSpec:
    if labels is not None:
        names = read_labels(labels) if isinstance(labels, str | os.PathLike) else labels
        spec = evolve(spec, labels=schema.structure(names, tuple[str, ...], "labels"), label_ids=())
    if isinstance(preprocessing, Mapping):
        fields = schema.unstructure(spec.preprocessing) | dict(preprocessing)
        told = schema.structure(fields, Preprocessing, "preprocessing")
        if (
            "scale" not in preprocessing
            and "mean" in preprocessing
            and any(told.mean)
            and (max(told.mean) <= 1) != (told.scale < 1)
        ):
            raise ZooError(
                f"a mean of {told.mean} does not suit pixels scaled by {told.scale:g}. Give --scale too: 1 or 1/255."
            )
        preprocessing = told
    return (
        spec
        if preprocessing is None
        else evolve(spec, preprocessing=schema.structure(preprocessing, Preprocessing, "preprocessing"))
    )


def _named_for(writer: targets.Target, result: Assembly) -> tuple[list[layers.Layer], list[Row]]:
    found = layers.of_model(result.spec.graph, result.weights)
    named = paddle_v2.numbered(found) if writer.format == paddle_v2.FORMAT else found
    names = {
        old.tensor(role): tensor_name(writer.format, new, role)
        for old, new in zip(found, named, strict=True)
        for role in old.tensors
    }
    return named, [evolve(row, target=names.get(row.target or "")) for row in result.rows]


def _warn_of_lost_fields(path: Path, spec: ModelSpec) -> None:
    """Names and shapes would let these weights into the usual model of that name, which computes something else."""
    if registry.own_name(spec.name):
        usual = registry.find(spec.name).describe()
        if difference := compare.difference(spec.graph, usual.graph):
            log.warning(
                "%s holds weights alone, and they are not for the usual %s (%s). Give the same cfg fields when you "
                "load it, or keep a .safetensors file, which holds the model too.",
                path,
                spec.name,
                difference,
            )


def _write(path: Path, writer: targets.Target, result: Assembly | None, bare: list[layers.Layer]) -> None:
    with atomic(path) as partial:
        if writer.from_layers:
            writer.from_layers(partial, bare)
        elif writer.from_model and result:
            writer.from_model(partial, result.spec, result.weights)
