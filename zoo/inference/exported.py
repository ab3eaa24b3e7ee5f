"""An export, running in its own runtime: the engine `exported`."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve

from zoo.backends import lookup as backends
from zoo.backends.export_format import PIXELS, Artifact
from zoo.backends.final_boxes import NO_SCORE
from zoo.backends.forks import ForkGuard
from zoo.backends.precision import is_left_open, require_precision
from zoo.base.arrays import Array, DataFormat, in_layout, relayout
from zoo.base.errors import ZooError, prefixed, reason
from zoo.base.schema import structure
from zoo.graph.adapt import Variation, with_size
from zoo.graph.builder import pair
from zoo.graph.spec import ModelSpec
from zoo.inference import engines
from zoo.inference.compiled import ReadyModel
from zoo.loading import export_notes, outline
from zoo.loading.reference import File, Ref
from zoo.loading.request import given
from zoo.loading.statement import split_statement
from zoo.tasks.results import Selection

log = logging.getLogger(__name__)

_OPTIONS = ("input_size", "preprocessing", "labels")  # those that leave the file as it is

_has_opened = threading.Event()
_forks = ForkGuard("the runtime of an export", _has_opened.is_set)


def check_export_options(options: Mapping[str, Any]) -> None:
    if others := [name for name in options if name not in _OPTIONS]:
        raise ZooError(f"an export runs as it is, so {others[0]} cannot be set. Leave it out, or export with it.")


class ExportedModel(ReadyModel):
    """Its spec is an outline, which has none of the model's layers."""

    def __init__(self, reference: Ref, precision: str, calibrate: object, options: Mapping[str, Any]) -> None:
        if not isinstance(reference, File):
            raise ZooError(f"the engine exported runs a file or folder from `zoo export`, not {reference}. Export it.")
        check_export_options({**options, **given(calibrate=calibrate)})
        statement, sizing = split_statement(options)
        self._path, self._notes = export_notes.read_export(reference.path)
        notes = self._notes
        if not is_left_open(precision) and precision != notes.precision:
            raise ZooError(f"{self._path} was exported in {notes.precision}, not {precision}. Leave out precision.")
        size = self._pick_size(structure(sizing, Variation, str(reference)))
        self.input_dtype = notes.input_dtype
        self._busy = threading.Lock()
        self._open(size)
        spec = self._draw_outline(notes.input_size)
        if size != notes.input_size:
            with_size(spec, size)  # refuses one that a detector's strides do not divide, where they would be misread
            spec = self._draw_outline(size)
        super().__init__(statement.apply(spec, {}, 0), engines.EXPORTED, notes.precision, notes.data_format)

    def _pick_size(self, variation: Variation) -> tuple[int, int]:
        size = pair(variation.input_size) if variation.input_size else self._notes.input_size
        if size != self._notes.input_size and not self._notes.has_free_size:
            height, width = self._notes.input_size
            raise ZooError(f"{self._path} takes only inputs of {height}x{width}. Export it with the other input size.")
        return size

    def _open(self, size: tuple[int, int]) -> None:
        notes = self._notes
        _forks.check()
        export_format = backends.export_format(notes.format)
        offer = dict.fromkeys(export_format.precisions, "")  # what a user must know was said when it was written
        require_precision(notes.precision, offer, f"the {notes.format} runtime on this machine", "compute")
        with self._blaming_the_file():
            sketch = outline.sketch_outputs(notes, size)
            _has_opened.set()
            artifact = Artifact(sketch, {}, notes.data_format, notes.precision, input_dtype=notes.input_dtype)
            self._runner = _forks.protect(export_format.open(Path(os.path.abspath(self._path)), artifact))

    def _draw_outline(self, size: tuple[int, int]) -> ModelSpec:
        """From a trial run at this size."""
        notes = self._notes
        blank = np.zeros((1, *in_layout(notes.data_format, notes.in_channels, *size)), np.float32)
        shapes = [output.shape[1:] for output in self._run_file(blank)]
        with prefixed(f"the notes of {self._path} do not fit it"):
            notes.check_shapes(shapes)
            return outline.draw_outline(notes, size, shapes)

    def as_input(self, batch: Array) -> Array:
        if self.input_dtype != PIXELS:
            return batch
        pixels = np.nan_to_num(batch).clip(0, 255).astype(PIXELS)
        if not np.array_equal(pixels, batch):
            raise ZooError(f"{self._path} takes raw pixels, whole numbers from 0 to 255. Do not scale them.")
        return pixels

    def _run_file(self, batch: Array) -> list[Array]:
        batch = np.ascontiguousarray(self.as_input(batch))
        with self._busy, self._blaming_the_file():
            return self._runner(batch)

    @contextmanager
    def _blaming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (ZooError, MemoryError):
            raise
        except Exception as error:  # each runtime has kinds of its own
            raise ZooError(
                f"the {self._notes.format} runtime cannot run {self._path}: {reason(error)}. Check that the file is "
                "whole and that its JSON is its own, or export it again."
            ) from error

    def run(self, batch: Array, data_format: DataFormat) -> list[Array]:
        outputs = self._run_file(relayout(batch, data_format, self.data_format))
        return outputs if self._notes.nms else self.spec.graph.relayout_outputs(outputs, self.data_format, data_format)

    def _run_for_task(self, batch: Array) -> list[Array]:
        outputs = self.run(batch, "NHWC")
        if not self._notes.nms:
            return outputs
        boxes, scores, classes, _ = outputs
        is_its_class = classes[..., None] == np.arange(self.spec.num_classes)
        return [boxes, np.where(is_its_class, scores[..., None], np.float32(NO_SCORE))]

    def complete(self, keep: Selection) -> Selection:
        """A file that chooses its boxes has set the threshold and their count already."""
        nms = self._notes.nms
        if nms is None:
            return keep
        if keep.nms_threshold is not None:
            raise ZooError(f"{self._path} has its own NMS. Leave out nms_threshold, or give that to `zoo export`.")
        rows, _ = self.spec.graph.output_types[0].shape
        if keep.top_k and keep.top_k > rows:
            log.warning("%s gives no more than %d boxes for a picture.", self._path, rows)
        if keep.score_threshold is None:
            return evolve(keep, score_threshold=nms.score_threshold)
        if keep.score_threshold < nms.score_threshold:
            log.warning("%s gives no box with a score under %g.", self._path, nms.score_threshold)
        return keep
