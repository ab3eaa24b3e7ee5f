"""`zoo.convert`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from zoo import registry
from zoo.base import schema
from zoo.base.errors import ZooError
from zoo.conversion.annotation import warn_if_scaled_twice, with_labels, with_preprocessing, with_task_of
from zoo.conversion.bare import bare_layers
from zoo.conversion.parity import check_parity
from zoo.files.paths import PathLike, as_path, atomic
from zoo.graph import compare
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.loading import diagnose, formats
from zoo.loading.reference import (
    Loaded,
    Named,
    WeightsArgument,
    parse_model,
    parse_model_or_weights,
    published_weights,
)
from zoo.loading.request import Options, Request, make_request
from zoo.loading.resolve import assemble
from zoo.loading.sources import read
from zoo.tasks import lookup as tasks
from zoo.weights.checkpoint import Checkpoint, stored_as
from zoo.weights.foreign import try_lift
from zoo.weights.formats.file_format import LayerWriter, ModelWriter
from zoo.weights.mapping import Row
from zoo.weights.matching.grouping import layers_of_model
from zoo.weights.matching.overrides import NO_OVERRIDES, Overrides

log = logging.getLogger(__name__)


@frozen
class Conversion:
    """What `convert` did.

    Attributes:
        source: The source, as messages name it.
        source_format: The format that it was read as.
        target: The path of the result.
        target_format: The format of the result.
        model: The model's name; None where layers were converted without one.
        written: False after a dry run.
        difference: The largest relative one between a whole Keras model and the result, where they were compared.
        mapping: For each tensor, its `source` and `target` names, its `shape` and a `note`.
    """

    source: str
    source_format: str
    target: str
    target_format: str
    model: str | None
    written: bool
    difference: float | None
    mapping: tuple[Row, ...] = field(repr=False)


@frozen(eq=False)
class _Output:
    """What is to be written, and where each of its tensors came from."""

    write: Callable[[Path], None]
    rows: list[Row]


def convert(
    source: WeightsArgument,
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
    task: str | None = None,
    labels: PathLike | Sequence[str] | None = None,
    preprocessing: Preprocessing | Mapping[str, Any] | None = None,
    dtype: str | None = None,
    dry_run: bool = False,
    **options: Any,
) -> Conversion:
    """Write a source's weights in another format.

    Args:
        source: A file, a name, `name.tag`, `hf:owner/repo`, a dict of arrays or a native model.
        target: The file to write. It ends in .safetensors, .keras, .pdparams, .tar, .tar.gz, .weights or .npz.
        model: The name or file of the model that the weights are for. A source that holds its model needs none.
        param_name_map: From a tensor's name, or its last part, to a role or a tensor of the model; None leaves it out.
        layer_name_map: From a layer of the source to one of the model; None leaves it out.
        layer_type_map: From a layer of the source to "conv", "depthwise", "dense" or "batch_norm".
        order: The source's layers in the order of their making.
        layout: The source's `conv`, `dense` and `flatten` orders, where the format does not tell them.
        ema: Whether to take the source's moving averages in place of its weights.
        task: "classification" or "regression", in place of what the model's last activation, width and loss tell.
        labels: The class names, or a file with one a line.
        preprocessing: A Preprocessing, or a mapping of those of its fields that are to change.
        dtype: That of the weights in a .safetensors file: "float32", "float16" or "bfloat16".
        dry_run: Whether to do all but write.
        **options: Those of `build` that shape the model.

    Returns:
        The Conversion, which says what went where.

    Raises:
        ZooError: If the tensors cannot be matched safely, or a whole Keras model and its result differ. An existing
            target then stays as it was.

    Example:
        >>> zoo.convert("resnet_cifar32.cifar10", "resnet.pdparams").target_format
        'Paddle'
    """
    path = as_path(target, "the target")
    target_format, writer = formats.find_writer(path)
    holds_model = isinstance(writer, ModelWriter) and writer.holds_model
    if (labels is not None or preprocessing) and not holds_model:
        raise ZooError(f"{path} cannot hold labels or preprocessing. Leave them out, or write .safetensors or .keras.")
    if task is not None and not holds_model:
        raise ZooError(f"{path} cannot hold a task. Leave it out, or write .safetensors or .keras.")
    if task is not None:
        tasks.named(task)  # so that a misspelt one waits for no download
    if dtype is not None and not (isinstance(writer, ModelWriter) and writer.holds_dtype):
        raise ZooError(f"only a .safetensors file takes a dtype, not {path}. Write that, or use `zoo export`.")
    dry_run = schema.structure(dry_run, bool, "dry_run")
    overrides = _check_overrides(
        param_name_map=param_name_map,
        layer_name_map=layer_name_map,
        layer_type_map=layer_type_map,
        order=order,
        layout=layout,
    )
    request = _make_request(source, model, options, overrides, schema.structure(ema, bool, "ema"))
    contents = read(request)
    checkpoint = contents.weights
    assert checkpoint is not None

    model_name, difference = None, None
    if isinstance(writer, LayerWriter) and _needs_no_model(request, checkpoint):
        diagnose.warn_if_not_finite(checkpoint.tensors, checkpoint.origin)
        layers, rows = bare_layers(checkpoint, overrides, target_format, writer)
        output = _Output(lambda file: writer.write(file, layers), rows)
    else:
        if request.weights == "own" and overrides != NO_OVERRIDES:
            raise ZooError("a map pairs the source with a model. Name one with --model, or leave out the map.")
        loaded = assemble(request, contents)
        spec = loaded.spec
        if holds_model:
            spec = tasks.settle(with_task_of(spec, try_lift(checkpoint.foreign)), task)
        spec = with_preprocessing(with_labels(spec, labels), preprocessing)
        if preprocessing:
            warn_if_scaled_twice(spec)
        model_name = spec.name
        difference = check_parity(checkpoint, evolve(loaded, spec=spec))
        if holds_model:
            diagnose.warn_if_unscaled(checkpoint, spec)
        else:
            _warn_of_lost_fields(path, spec)
        output = _output_of_model(writer, Loaded(spec, stored_as(loaded.weights, dtype), loaded.rows))

    if not dry_run:
        with atomic(path) as partial:
            output.write(partial)
    return Conversion(
        source=checkpoint.origin,
        source_format=checkpoint.format,
        target=str(path),
        target_format=target_format,
        model=model_name,
        written=not dry_run,
        difference=difference,
        mapping=tuple(output.rows),
    )


def _check_overrides(**arguments: object) -> Overrides:
    given = {name: value for name, value in arguments.items() if value is not None}
    return schema.structure(given, Overrides, "the map")


def _make_request(source: object, model: object, options: Options, overrides: Overrides, ema: bool) -> Request:
    model_ref = None if model is None else parse_model(model)
    weights = parse_model_or_weights(source, model_ref.entry.catalog_name if isinstance(model_ref, Named) else None)
    if isinstance(weights, Named):  # a name stands for its published weights, and for the model unless one is given
        model_ref = model_ref or Named(weights.entry)
        weights = published_weights(weights)
    if model_ref is None:
        return make_request(weights, "own", options, overrides=overrides, ema=ema)
    return make_request(model_ref, weights, options, overrides=overrides, ema=ema)


def _needs_no_model(request: Request, checkpoint: Checkpoint) -> bool:
    """A source's own model is used where it has one, unless the user maps its layers by hand."""
    if request.weights != "own" or request.options:
        return False
    return request.overrides != NO_OVERRIDES or not (checkpoint.spec or checkpoint.foreign)


def _output_of_model(writer: ModelWriter | LayerWriter, loaded: Loaded) -> _Output:
    if isinstance(writer, ModelWriter):
        return _Output(lambda file: writer.write(file, loaded.spec, loaded.weights), loaded.rows)
    canonical = layers_of_model(loaded.spec.graph, loaded.weights)
    layers = writer.rename_in_order(canonical)
    names: dict[str | None, str] = {
        old.tensor(role): writer.tensor_name(new, role)
        for old, new in zip(canonical, layers, strict=True)
        for role in old.tensors
    }
    rows = [evolve(row, target=names.get(row.target)) for row in loaded.rows]
    return _Output(lambda file: writer.write(file, layers), rows)


def _warn_of_lost_fields(path: Path, spec: ModelSpec) -> None:
    """Names and shapes would let these weights into the usual model of that name, which computes something else."""
    if not registry.own_name(spec.name):
        return
    if difference := compare.difference(spec.graph, registry.find(spec.name).describe().graph):
        log.warning(
            "%s holds weights alone, and they are not for the usual %s (%s). Give the same cfg fields when you "
            "load it, or keep a .safetensors file, which holds the model too.",
            path,
            spec.name,
            difference,
        )
