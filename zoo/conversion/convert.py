"""`zoo.convert`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from zoo import registry
from zoo.backends.precision import CALIBRATED
from zoo.backends.referee import every_referee
from zoo.base import schema
from zoo.base.errors import ZooError
from zoo.conversion.bare import bare_layers
from zoo.files.paths import PathLike, as_path, atomic, names_folder
from zoo.graph import compare
from zoo.graph.adapt import with_record
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Classification, Regression
from zoo.loading import diagnose, formats, sharing
from zoo.loading.defaults import warn_of_default_preprocessing
from zoo.loading.parity import Parity, check_import, check_transfer
from zoo.loading.reference import (
    Live,
    Loaded,
    Named,
    Source,
    WeightsArgument,
    parse_model,
    parse_model_or_weights,
    published_weights,
)
from zoo.loading.repository import MODEL_FILE
from zoo.loading.request import Options, Request, given, make_request
from zoo.loading.resolve import assemble
from zoo.loading.sources import Contents, read
from zoo.loading.statement import LabelsArgument, OutputsArgument, PreprocessingArgument
from zoo.quantization.calibration import Pictures, check_calibration_is_used
from zoo.quantization.quantize import obtain_int8
from zoo.tasks import lookup as tasks
from zoo.weights.checkpoint import stored_as
from zoo.weights.foreign import Lifted, Lifting, try_lift
from zoo.weights.formats import safetensors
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
        difference: The largest relative one between a whole foreign model and the result, where they were compared.
        mapping: For each tensor, its `source` and `target` names, its `shape` and a `note`.
        unchecked: Why a whole foreign model was not compared with the result, if it was not.
        agreement: In int8, the share of the held-out calibration pictures that keep float32's answer. None where no
            picture was held out, or the model gives no answers.
        float_layers: In int8, the convs and dense layers that stay in float32.
    """

    source: str
    source_format: str
    target: str
    target_format: str
    model: str | None
    written: bool
    difference: float | None
    mapping: tuple[Row, ...] = field(repr=False)
    unchecked: str | None = None
    agreement: float | None = None
    float_layers: tuple[str, ...] | None = field(default=None, repr=False)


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
    outputs: OutputsArgument = None,
    preprocessing: PreprocessingArgument = None,
    labels: LabelsArgument = None,
    dtype: str | None = None,
    calibrate: Pictures | None = None,
    dry_run: bool = False,
    **options: Any,
) -> Conversion:
    """Write a source's weights in another format. A whole foreign model is first compared with its original.

    Args:
        source: A file, a name, `name.tag`, `hf:owner/repo`, a dict of arrays or a native model.
        target: The file to write. It ends in .safetensors, .keras, .pdparams, .tar, .tar.gz, .weights or .npz. Or a
            folder, as for `save`.
        model: The name or file of the model that the weights are for. A source that holds its model needs none.
        param_name_map: From a tensor's name, or its last part, to a role or a tensor of the model; None leaves it out.
        layer_name_map: From a layer of the source to one of the model; None leaves it out.
        layer_type_map: From a layer of the source to "conv", "depthwise", "dense" or "batch_norm".
        order: The source's layers in the order of their making.
        layout: The source's `conv`, `dense` and `flatten` orders, where the format does not tell them.
        ema: Whether to take the source's moving averages in place of its weights.
        task: As for `load`.
        outputs: As for `load`.
        preprocessing: As for `load`.
        labels: As for `load`.
        dtype: That of the weights in a .safetensors file: "float32", "float16", "bfloat16" or "int8".
        calibrate: Typical pictures, or a folder of them, for int8.
        dry_run: Whether to do all but write.
        **options: Those of `build` that shape the model.

    Returns:
        The Conversion, which says what went where.

    Raises:
        ZooError: If the tensors cannot be matched safely, or a whole foreign model and its result differ. An existing
            target then stays as it was.

    Example:
        >>> zoo.convert("resnet_cifar32.cifar10", "resnet.pdparams").target_format
        'Paddle'
    """
    path = as_path(target, "the target")
    is_folder = names_folder(target)
    if is_folder:
        sharing.check_folder(path)
    target_format, writer = formats.find_writer(path / MODEL_FILE if is_folder else path)
    holds_model = isinstance(writer, ModelWriter) and writer.holds_model
    if (labels is not None or preprocessing) and not holds_model:
        raise ZooError(f"{path} cannot hold labels or preprocessing. Leave them out, or write .safetensors or .keras.")
    if task is not None and not holds_model:
        raise ZooError(f"{path} cannot hold a task. Leave it out, or write .safetensors or .keras.")
    if dtype is not None and not (isinstance(writer, ModelWriter) and writer.holds_dtype):
        raise ZooError(f"only a .safetensors file takes a dtype, not {path}. Write that, or use `zoo export`.")
    check_calibration_is_used(calibrate, [dtype])
    dry_run = schema.structure(dry_run, bool, "dry_run")
    overrides = _check_overrides(
        param_name_map=param_name_map,
        layer_name_map=layer_name_map,
        layer_type_map=layer_type_map,
        order=order,
        layout=layout,
    )
    options |= given(task=task, outputs=outputs, preprocessing=preprocessing, labels=labels)
    request = _make_request(source, model, options, overrides, schema.structure(ema, bool, "ema"))
    can_be_int8 = isinstance(writer, ModelWriter) and writer.holds_dtype and dtype in (None, CALIBRATED)
    request = evolve(request, keeps_int8=can_be_int8 and calibrate is None)
    contents = read(request)
    checkpoint = contents.weights
    assert checkpoint is not None

    model_name, parity, int8 = None, Parity(), None
    loaded = _find_model(request, contents, takes_bare_layers=isinstance(writer, LayerWriter))
    if loaded is None:
        assert isinstance(writer, LayerWriter)
        diagnose.warn_if_not_finite(checkpoint.tensors, checkpoint.origin)
        layers, rows = bare_layers(checkpoint, overrides, target_format, writer)
        output = _Output(_atomically(lambda file: writer.write(file, layers)), rows)
    else:
        # A model that the user names may have taken the weights of a whole foreign one.
        donor = None if loaded.lifted else try_lift(checkpoint.foreign, Lifting(loaded.spec.input_size))
        spec = loaded.spec
        if holds_model:
            spec = tasks.settle(_with_task_of(spec, donor), loaded.weights, request.statement.task)
        model_name = spec.name
        if donor:
            parity = check_transfer(evolve(loaded, spec=spec), donor, checkpoint.origin, every_referee())
        else:
            parity = check_import(loaded, checkpoint.origin, every_referee())
        if holds_model:
            warn_of_default_preprocessing(spec)
        else:
            _warn_of_lost_fields(path, spec)
        if dtype == CALIBRATED or loaded.int8:
            int8 = obtain_int8(spec, loaded.weights, loaded.int8, calibrate)
        stored = Loaded(spec, stored_as(loaded.weights, "float32" if int8 else dtype), loaded.rows, int8=int8)
        output = _output_of_folder(stored, request) if is_folder else _output_of_model(writer, stored)

    if not dry_run:
        output.write(path)
    return Conversion(
        source=checkpoint.origin,
        source_format=checkpoint.format,
        target=str(path),
        target_format=target_format,
        model=model_name,
        written=not dry_run,
        difference=parity.difference,
        unchecked=parity.unchecked,
        mapping=tuple(output.rows),
        agreement=int8.agreement if int8 else None,
        float_layers=int8.float_layers if int8 else None,
    )


def _check_overrides(**arguments: object) -> Overrides:
    return schema.structure(given(**arguments), Overrides, "the map")


def _make_request(source: object, model: object, options: Options, overrides: Overrides, ema: bool) -> Request:
    model_ref = None if model is None else parse_model(model)
    weights = parse_model_or_weights(source, model_ref.entry.catalog_name if isinstance(model_ref, Named) else None)
    if isinstance(weights, Named):  # a name stands for its published weights, and for the model unless one is given
        model_ref = model_ref or Named(weights.entry)
        weights = published_weights(weights)
    if model_ref is None:
        return make_request(weights, "own", options, overrides=overrides, ema=ema)
    return make_request(model_ref, weights, options, overrides=overrides, ema=ema)


def _find_model(request: Request, contents: Contents, takes_bare_layers: bool) -> Loaded | None:
    """A source's own model is used where it has one, unless the user maps its layers by hand."""
    checkpoint = contents.weights
    assert checkpoint is not None
    is_mapped = request.overrides != NO_OVERRIDES
    needs_model = not takes_bare_layers or request.weights != "own" or request.options or request.statement.outputs
    if not needs_model and (is_mapped or not (checkpoint.spec or checkpoint.foreign)):
        return None
    if request.weights == "own" and is_mapped:
        raise ZooError("a map pairs the source with a model. Name one with --model, or leave out the map.")
    try:
        return assemble(request, contents)
    except ZooError as error:
        if needs_model or not (isinstance(request.model, Live) and checkpoint.foreign):
            raise
        log.info("the layers are converted without their model: %s", error)
        return None


def _with_task_of(spec: ModelSpec, donor: Lifted | None) -> ModelSpec:
    """A named classifier that took all of a foreign model's weights, with the meaning that its outputs had there."""
    if donor is None or not isinstance(spec.task, Classification):
        return spec
    theirs = donor.spec
    if not theirs.task.HAS_HEAD or theirs.graph.output_types[0].channels != spec.num_classes:
        return spec
    if isinstance(theirs.task, Regression) and theirs.graph.last_activation() != spec.graph.last_activation():
        log.warning("%s lacks the last activation of %s, so its outputs differ by that.", spec.name, theirs.name)
    return with_record(spec, theirs.task)


def _atomically(write: Callable[[Path], None]) -> Callable[[Path], None]:
    def write_whole(path: Path) -> None:
        with atomic(path) as unfinished:
            write(unfinished)

    return write_whole


def _output_of_folder(loaded: Loaded, request: Request) -> _Output:
    source = request.weights if isinstance(request.weights, Source) else request.model
    return _Output(
        lambda folder: sharing.write_folder(folder, loaded.spec, loaded.weights, source, loaded.int8), loaded.rows
    )


def _output_of_model(writer: ModelWriter | LayerWriter, loaded: Loaded) -> _Output:
    if loaded.int8:
        write = partial(safetensors.write, spec=loaded.spec, weights=loaded.weights, int8=loaded.int8)
        return _Output(_atomically(write), loaded.rows)
    if isinstance(writer, ModelWriter):
        return _Output(_atomically(lambda file: writer.write(file, loaded.spec, loaded.weights)), loaded.rows)
    canonical = layers_of_model(loaded.spec.graph, loaded.weights)
    layers = writer.rename_in_order(canonical)
    names: dict[str | None, str] = {
        old.tensor(role): writer.tensor_name(new, role)
        for old, new in zip(canonical, layers, strict=True)
        for role in old.tensors
    }
    rows = [evolve(row, target=names.get(row.target)) for row in loaded.rows]
    return _Output(_atomically(lambda file: writer.write(file, layers)), rows)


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
