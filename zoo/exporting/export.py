"""`zoo.export`."""

import logging
import os
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from zoo.backends import lookup as backends
from zoo.backends.export_format import Artifact, Format, Runner
from zoo.base import schema
from zoo.base.arrays import PARITY, difference, in_layout, relayout
from zoo.base.errors import CheckFailed, ZooError, unknown
from zoo.base.tensor_ops import NUMPY
from zoo.data.preprocessing import normalize
from zoo.exporting import staging
from zoo.files.paths import PathLike, as_path, scratch
from zoo.graph import ops
from zoo.graph.optimize import for_inference
from zoo.graph.spec import BuiltSpec
from zoo.inference import engines
from zoo.loading import snapshot
from zoo.loading.resolve import Assembly
from zoo.tasks import lookup as tasks

log = logging.getLogger(__name__)

NOTES_VERSION = 1
TOLERANCES = {"float32": PARITY, "float16": 2e-2, "bfloat16": 1.5e-1}  # those of 16 bits catch only a broken model


@frozen
class _Kind:
    package: str  # of ours, whose `export` module has the format
    suffix: str | None  # None for a folder


_KINDS = {
    "savedmodel": _Kind("tf", None),
    "keras": _Kind("tf", ".keras"),
    "litert": _Kind("tf", ".tflite"),
    "paddle": _Kind("paddle", None),
    "onnx": _Kind("onnx", ".onnx"),
}


@frozen
class Export:
    """`notes` is the JSON file with the labels and preprocessing. `difference` is the largest relative one."""

    model: str
    format: str
    precision: str
    target: str
    notes: str
    difference: float
    compared_with: str


def export(
    model: PathLike | backends.Model,
    target: PathLike,
    /,
    format: str | None = None,
    *,
    backend: str | None = None,
    precision: str = "float32",
    data_format: str | None = None,
    input_size: int | tuple[int, int] | None = None,
    decode: bool = False,
) -> Export:
    """Write a name, saved file or built model as savedmodel, keras, litert, paddle or onnx, with a free batch size.

    `format` may be left out if the target's extension tells it. With `decode`, a detector gives boxes and scores.
    The export is reloaded and compared with the model on `backend`. Raises ZooError if they differ or the format
    cannot hold the model; an existing target then stays as it was.
    """
    path = as_path(target, "the target")
    name = _format_name(path, format)
    kind, folder = _KINDS[name], _KINDS[name].suffix is None
    staging.check_free(path, folder)
    if isinstance(model, str | os.PathLike) and os.path.realpath(as_path(model)) == os.path.realpath(path):
        raise ZooError(f"{path} is the model itself. Choose another target.")
    if precision == "auto":
        raise ZooError("an export may run on any machine, so its precision cannot be auto. Name one.")
    writer = backends.export_formats(kind.package)[name]
    precision = engines.settle(precision, writer.precisions, f"{name} export")
    found = snapshot.take(model, input_size)
    spec, layout = found.spec, backends.data_format(writer, data_format)
    ending = tasks.ending(spec) if schema.structure(decode, bool, "decode") else None
    artifact = Artifact(spec, found.weights, layout, precision, ending, writer.free_size)
    if not writer.trainable:
        graph, weights = for_inference(spec.graph, found.weights)
        artifact = evolve(artifact, spec=evolve(spec, graph=graph), weights=weights)
    elif any(isinstance(node.op, ops.LRN) for node in spec.graph.nodes):
        log.warning("%s holds our LRN layer, so `import zoo.tf` must come before loading it.", path)
    referee = _referee(backend, kind.package)
    with staging.staged(path, folder, _notes(artifact, name)) as made:
        log.info("writing %s as %s.", spec.name, name)
        writer.write(made, artifact)
        log.info("reloading it, to compare it with the model.")
        gap = _difference(writer, made, artifact, _reference(found, referee))
        if not gap <= TOLERANCES[precision]:
            raise CheckFailed(
                f"the {name} export of {spec.name} differs from the model by {gap:.1e} of its largest output, so "
                f"{path} was not written. Choose another {'format' if precision == 'float32' else 'precision'}."
            )
    return Export(spec.name, name, precision, str(path), str(staging.notes_path(path, folder)), gap, referee)


def _format_name(path: Path, given: str | None) -> str:
    by_suffix = {kind.suffix: name for name, kind in _KINDS.items()}
    name = by_suffix.get(path.suffix) if given is None else given
    if name is None:
        raise ZooError(f"cannot tell the format from the name {path}. Give --format: {', '.join(_KINDS)}.")
    if not isinstance(name, str) or name not in _KINDS:
        raise unknown("format", name, _KINDS)
    if (suffix := _KINDS[name].suffix) and path.suffix != suffix:
        raise ZooError(f"the name of a {name} file ends in {suffix}, and {path} does not. Rename the target.")
    return name


def _referee(backend: str | None, package: str) -> str:
    """The backend that runs the model itself. With no framework, ONNX Runtime runs its unoptimized graph."""
    present = backends.installed()
    return backends.choose(backend) if backend else package if package in present else next(reversed(present), "onnx")


def _reference(found: Assembly, referee: str) -> Runner:
    """Channels last, in and out."""
    if referee not in backends.FRAMEWORKS:
        plain, artifact = backends.export_formats(referee)[referee], Artifact(found.spec, found.weights, "NHWC")
        with scratch() as folder:
            plain.write(Path(folder, "plain.onnx"), artifact)
            return plain.open(Path(folder, "plain.onnx"), artifact)
    backend = backends.load(referee)
    native = backend.build(BuiltSpec(found.spec, "NHWC"), found.weights)
    return lambda batch: backend.run(native, batch)


def _difference(writer: Format, made: Path, artifact: Artifact, reference: Runner) -> float:
    """On two batch sizes, of pictures with structure at every scale."""
    spec, layout = artifact.spec, artifact.data_format
    height, width = spec.input_size
    rng, rows, columns = np.random.default_rng(0), np.arange(height)[:, None], np.arange(width)
    noise = rng.uniform(0, 255, (3, height, width, spec.in_channels))
    pixels = np.mean([noise[:, rows // cell, columns // cell] for cell in (1, 4, 32)], 0)
    batch = normalize(pixels, spec.preprocessing)
    batch = relayout(batch, "NHWC", layout)
    expected, run = artifact.wrap_model(NUMPY, reference, "NHWC", batch), writer.open(made, artifact)
    parts = [run(np.ascontiguousarray(part)) for part in (batch[:2], batch[2:])]
    return max(map(difference, map(np.concatenate, zip(*parts, strict=True)), expected))


def _notes(artifact: Artifact, name: str) -> dict[str, object]:
    spec = artifact.spec
    last = spec.graph[spec.graph.outputs[0]].op
    return {
        "version": NOTES_VERSION,
        "model": spec.name,
        "format": name,
        "precision": artifact.precision,
        "data_format": artifact.data_format,
        "input_size": spec.input_size,
        "input": [None, *in_layout(artifact.data_format, spec.in_channels, *artifact.size or (None, None))],
        "outputs": {key: [None, *shape] for key, shape in artifact.outputs.items()},
        "preprocessing": schema.unstructure(spec.preprocessing),
        "task": schema.unstructure(spec)["task"],
        "last_activation": last.function if isinstance(last, ops.Activation) else None,
        "labels": spec.labels,
        "label_ids": spec.label_ids,
    }
