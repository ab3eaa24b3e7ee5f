"""`zoo.export`."""

import json
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from zoo.backends import lookup as backends
from zoo.backends.eager import without_tf32
from zoo.backends.export_format import EXPORT_KINDS, Artifact, ExportFormat
from zoo.backends.precision import CALIBRATED, check_precision_name, require_precision
from zoo.backends.protocol import Runner
from zoo.backends.referee import pick_referee
from zoo.base import schema
from zoo.base.errors import CheckFailed, ZooError, unknown
from zoo.exporting import staging
from zoo.exporting.check import Test, compare_boxes, compare_export, prepare_test
from zoo.exporting.raw_pixels import taking_pixels
from zoo.files.paths import PathLike, as_path, scratch
from zoo.graph import ops
from zoo.graph.optimize import for_inference
from zoo.graph.spec import at_one_size, keeps_aspect
from zoo.loading import export_notes
from zoo.loading.defaults import warn_of_default_preprocessing
from zoo.loading.parity import check_import
from zoo.loading.reference import File, ModelArgument, backend_of, parse_model
from zoo.loading.request import given
from zoo.loading.resolve import load_to_run
from zoo.loading.statement import LabelsArgument, OutputsArgument, PreprocessingArgument
from zoo.quantization.calibration import Pictures, check_calibration_is_used, read_samples
from zoo.quantization.quantize import quantize, use_stored
from zoo.tasks import lookup as tasks
from zoo.tasks.results import Selection

log = logging.getLogger(__name__)

_HINTS = {CALIBRATED: "For int8, choose the format onnx or litert."}


@frozen
class Export:
    """What `export` wrote.

    Attributes:
        model: The model's name.
        format: The export's format.
        precision: Its precision.
        target: Its path.
        notes: The path of the JSON file with its labels and preprocessing.
        difference: The largest relative one between the reloaded export and the model.
        compared_with: The backend that ran the model for that.
        agreement: In int8, the share of the held-out calibration pictures that keep float32's answer. None where no
            picture was held out, or the model gives no answers.
    """

    model: str
    format: str
    precision: str
    target: str
    notes: str
    difference: float
    compared_with: str
    agreement: float | None = None


def export(
    model: ModelArgument,
    target: PathLike,
    /,
    format: str | None = None,
    *,
    backend: str | None = None,
    precision: str = "float32",
    calibrate: Pictures | None = None,
    raw_pixels: bool = False,
    data_format: str | None = None,
    input_size: int | tuple[int, int] | None = None,
    task: str | None = None,
    outputs: OutputsArgument = None,
    preprocessing: PreprocessingArgument = None,
    labels: LabelsArgument = None,
    decode: bool = False,
    nms: bool = False,
    top_k: int | None = None,
    score_threshold: float | None = None,
    nms_threshold: float | None = None,
) -> Export:
    """Write a model for use without twinzoo, with a free batch size. It is reloaded, and compared with the model.

    Args:
        model: A name that has pretrained weights, `name.tag`, or anything that `load` opens. An imported model is
            first compared with its original.
        target: The file or folder to write.
        format: "savedmodel", "keras", "litert", "paddle" or "onnx". The default follows the target's extension.
        backend: The one that runs the model for the comparison. The default is the format's own.
        precision: "float32", "float16", "bfloat16" or "int8", where the format has it.
        calibrate: Typical pictures, or a folder of them, for int8. A model file in int8 needs none.
        raw_pixels: Whether the file takes uint8 RGB pictures of the input's size, and orders and scales them itself.
        data_format: The layout of the input, and of any maps. The default is the format's habit.
        input_size: The side, or the (height, width), in place of the model's own.
        task: As for `load`.
        outputs: As for `load`.
        preprocessing: As for `load`.
        labels: As for `load`.
        decode: For a detector, whether to give boxes and scores in place of raw maps.
        nms: For a detector, whether to give its final `boxes`, `scores` and `classes`, best first and padded to
            `top_k`, and their `count`. Any format but "keras" can.
        top_k: With `nms`, the most boxes for a picture. The default is 100.
        score_threshold: With `nms`, the least score of a box. The default is that of `Predictor.predict`.
        nms_threshold: With `nms`, the most that two boxes overlap. Likewise.

    Returns:
        The Export.

    Raises:
        ZooError: If the format cannot hold the model, or the two differ. An existing target then stays as it was.

    Example:
        >>> zoo.export("resnet_cifar32", "model.onnx").difference < 1e-4
        True
    """
    path = as_path(target, "the target")
    name = _pick_format(path, format)
    kind = EXPORT_KINDS[name]
    is_folder = kind.suffix is None
    staging.check_free(path, is_folder)
    reference = parse_model(model)
    if isinstance(reference, File) and os.path.realpath(reference.path) == os.path.realpath(path):
        raise ZooError(f"{path} is the model itself. Choose another target.")
    if precision == "auto":
        raise ZooError("an export may run on any machine, so its precision cannot be auto. Name one.")
    check_precision_name(precision)
    check_calibration_is_used(calibrate, [precision])
    raw_pixels = schema.structure(raw_pixels, bool, "raw_pixels")
    selection = given(top_k=top_k, score_threshold=score_threshold, nms_threshold=nms_threshold)
    keep = _parse_selection(nms, selection)
    export_format = backends.export_format(name)
    if keep and not export_format.has_nms:
        others = ", ".join(other for other in EXPORT_KINDS if other != name)
        raise ZooError(f"a {name} file has no op for NMS. Give --decode, or choose another format: {others}.")
    require_precision(precision, export_format.precisions, f"{name} export", "compute", _HINTS.get(precision, ""))
    layout = backends.pick_data_format(data_format, export_format.data_format)
    referee = pick_referee(backend, kind.package if kind.package in backends.FRAMEWORKS else backend_of(reference))

    options = given(input_size=input_size, task=task, outputs=outputs, preprocessing=preprocessing, labels=labels)
    loaded = load_to_run(reference, options=options, keeps_int8=precision == CALIBRATED and calibrate is None)
    check_import(loaded, str(reference), [referee])
    spec = loaded.spec
    warn_of_default_preprocessing(spec)
    artifact = Artifact(spec, loaded.weights, layout, precision, free_size=export_format.free_size)
    if schema.structure(decode, bool, "decode") or keep:
        served = tasks.of(spec)
        served.check_options({"decode": decode, "nms": nms, **selection})
        box_choice = served.box_choice(keep) if keep else None
        artifact = evolve(artifact, postprocess=served.postprocess(), box_choice=box_choice)
    if artifact.size and keeps_aspect(spec):
        log.warning(
            "this export has one size, so stretch pictures to %dx%d. For another, give --input-size.", *artifact.size
        )
        spec = at_one_size(spec)
        artifact = evolve(artifact, spec=spec)
    int8, samples = None, []
    if precision == CALIBRATED:
        samples = [] if loaded.int8 else read_samples(spec, calibrate)
        int8 = use_stored(spec, loaded.int8) if loaded.int8 else quantize(spec, loaded.weights, samples)
        artifact = evolve(artifact, spec=evolve(spec, graph=int8.graph), weights=int8.weights, rounding=int8.rounding)
    elif not export_format.trainable:
        graph, weights = for_inference(spec.graph, loaded.weights)
        artifact = evolve(artifact, spec=evolve(spec, graph=graph), weights=weights)
    elif any(isinstance(node.op, ops.LRN) for node in spec.graph.nodes):
        log.warning("%s holds our LRN layer, so `import zoo.tf` must come before loading it.", path)
    if raw_pixels:
        artifact = taking_pixels(artifact)

    notes = export_notes.describe_export(artifact, name)
    artifact = evolve(artifact, metadata={export_notes.METADATA_KEY: json.dumps(notes)})
    with staging.staged(path, is_folder, notes) as staged:
        log.info("writing %s as %s.", spec.name, name)
        export_format.write(staged, artifact)
        log.info("reloading it, to compare it with the model.")
        with without_tf32([kind.package]):
            test = prepare_test(artifact, loaded, referee, int8, [sample.pixels for sample in samples])
            gap, is_right = _compare(export_format, staged, artifact, test)
        if not is_right:
            raise CheckFailed(
                f"the {name} export of {spec.name} differs from the model by {gap:.1e} of its largest output, so "
                f"{path} was not written. Choose another {'format' if precision == 'float32' else 'precision'}."
            )
    notes_path = export_notes.notes_path(path, is_folder)
    return Export(
        spec.name, name, precision, str(path), str(notes_path), gap, referee, int8.agreement if int8 else None
    )


def _parse_selection(nms: object, selection: dict[str, Any]) -> Selection | None:
    """Which boxes the file is to keep, if it is to choose any."""
    if schema.structure(nms, bool, "nms"):
        return schema.structure(selection, Selection, "export")
    if selection:
        raise ZooError(f"in an export, {next(iter(selection))} does nothing without nms. Add --nms, or leave it out.")
    return None


def _compare(export_format: ExportFormat, path: Path, artifact: Artifact, test: Test) -> tuple[float, bool]:
    exported = export_format.open(path, artifact)
    if artifact.box_choice is None:
        return compare_export(exported, artifact, test)
    with scratch() as folder:

        def export_trial(trial: Artifact) -> Runner:
            log.info("writing a trial copy, to have boxes to compare.")
            place = Path(tempfile.mkdtemp(dir=folder), path.name)
            export_format.write(place, trial)
            return export_format.open(place, trial)

        return compare_boxes(exported, artifact, test, export_trial)


def _pick_format(path: Path, wanted: str | None) -> str:
    by_suffix = {kind.suffix: name for name, kind in EXPORT_KINDS.items()}
    name = by_suffix.get(path.suffix) if wanted is None else wanted
    if name is None:
        raise ZooError(f"cannot tell the format from the name {path}. Give --format: {', '.join(EXPORT_KINDS)}.")
    if not isinstance(name, str) or name not in EXPORT_KINDS:
        raise unknown("format", name, EXPORT_KINDS)
    if (suffix := EXPORT_KINDS[name].suffix) and path.suffix != suffix:
        raise ZooError(f"the name of a {name} file ends in {suffix}, and {path} does not. Rename the target.")
    return name
