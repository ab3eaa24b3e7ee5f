"""`zoo.evaluate`."""

from collections.abc import Iterable
from contextlib import closing

from attrs import evolve

from zoo.backends.precision import DEFAULT_PRECISION
from zoo.base.schema import structure
from zoo.data.given import DataArgument
from zoo.data.images import Picture
from zoo.data.options import MAX_BAD_RECORDS
from zoo.evaluation.evaluator import Evaluator, Settings
from zoo.evaluation.recorders import ConfusionPicture, Recorder
from zoo.evaluation.report.report import Report
from zoo.evaluation.result import Evaluation
from zoo.files.paths import PathLike, as_path
from zoo.loading.reference import ModelArgument
from zoo.loading.request import given
from zoo.loading.statement import LabelsArgument, OutputsArgument, PreprocessingArgument


def evaluate(
    model: ModelArgument,
    /,
    data: DataArgument,
    *,
    backend: str | None = None,
    split: str | None = None,
    precision: str = DEFAULT_PRECISION,
    engine: str | None = None,
    calibrate: Picture | Iterable[Picture] | None = None,
    batch_size: int = 32,
    input_size: int | tuple[int, int] | None = None,
    task: str | None = None,
    outputs: OutputsArgument = None,
    preprocessing: PreprocessingArgument = None,
    labels: LabelsArgument = None,
    score_threshold: float | None = None,
    nms_threshold: float | None = None,
    reader: str | None = None,
    boxes: str | None = None,
    ignore: int | None = None,
    max_bad_records: int = MAX_BAD_RECORDS,
    confusion: PathLike | None = None,
    report: PathLike | None = None,
) -> Evaluation:
    """Score a model on labelled data. One that gives embeddings is scored by its nearest neighbours in the train split.

    Args:
        model: A name that has pretrained weights, `name.tag`, or anything that `load` opens.
        data: As for `train`: a path, a sequence of (picture, target), or a mapping of splits.
        backend: "tf" or "paddle". The default is a built model's own, or the only one installed.
        split: The default is test, or else val, or else all that there is.
        precision: As for `Predictor`.
        engine: As for `Predictor`.
        calibrate: Typical pictures for int8. The default is the train split, unless the file holds int8.
        batch_size: The pictures that run at a time.
        input_size: The side, or the (height, width), in place of the model's own.
        task: As for `load`.
        outputs: As for `load`.
        preprocessing: As for `load`.
        labels: As for `load`.
        score_threshold: The least score of a box, by default 0.001; or of a multi-label model's label, by default 0.5.
        nms_threshold: The most that a box may overlap a better one of its class. The default is 0.45.
        reader: As for `inspect_data`.
        boxes: As for `inspect_data`.
        ignore: The value in masks that marks pixels without a class. The default is the one that the model was
            trained to ignore.
        max_bad_records: The unreadable pictures, and the damaged TFRecords, that may be skipped in a split.
        confusion: A picture file to draw a classifier's or a segmenter's confusion matrix into.
        report: A folder to write `index.html` into: one page with the scores and the worst mistakes.

    Returns:
        The Evaluation.

    Raises:
        ZooError: For too many unreadable pictures, a class that the model lacks, or outputs that are no answers.

    Example:
        >>> model = zoo.build("resnet_cifar20", backend="paddle", num_classes=3)
        >>> zoo.evaluate(model, "photos").metric
        'top1'
    """
    arguments = {
        "backend": backend,
        "splits": [] if split is None else [split],
        "precisions": [precision],
        "engine": engine,
        "calibrate": calibrate,
        "batch_size": batch_size,
        "options": given(input_size=input_size, task=task, outputs=outputs, preprocessing=preprocessing, labels=labels),
        "keep": {"score_threshold": score_threshold, "nms_threshold": nms_threshold},
        "reading": {"reader": reader, "boxes": boxes, "ignore": ignore, "max_bad_records": max_bad_records},
    }
    settings = structure(arguments, Settings, "evaluate")
    evaluator = Evaluator([data], evolve(settings, precisions=(precision,)))  # which may be the marked default
    recorders: list[Recorder] = []
    if confusion is not None:
        recorders.append(ConfusionPicture(as_path(confusion, "confusion")))
    if report is not None:
        recorders.append(Report(as_path(report, "report")))
    with closing(evaluator.evaluations(model, recorders)) as evaluations:
        return next(evaluations)
