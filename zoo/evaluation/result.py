"""What `zoo.evaluate` returns."""

from collections import Counter

from attrs import field, frozen


@frozen(kw_only=True)
class Evaluation:
    """A model's scores on one split. Scores but `mae` are fractions, and None where they do not belong to the task.

    Attributes:
        top1: A classifier's accuracy.
        top5: The same for its best five classes; None for five classes or fewer.
        map: A detector's COCO mean average precision, or a multi-label classifier's mean over its labels.
        map50: A detector's at an overlap of 0.5.
        macro_precision: The mean of `per_class_precision`.
        macro_recall: The mean of `per_class_recall`.
        macro_f1: The mean of `per_class_f1`.
        micro_f1: A multi-label classifier's F1 over all its labels together.
        mean_accuracy: 1 less a regressor's mean absolute error.
        mae: A regressor's mean absolute error, in the targets' units.
        miou: A segmenter's mean intersection over union, of the classes that are true or predicted somewhere.
        pixel_accuracy: The share of the pixels that it gets right. Neither counts the ignored ones.
        per_class: The accuracy, the average precision, or the intersection over union of each class.
        per_class_50: Each class's average precision at an overlap of 0.5.
        per_class_precision: For each class, the share of its predictions that are right; 0 if it has none. A
            classifier's classes are those that are true or predicted, and a multi-label classifier's are all.
        per_class_recall: The share of its pictures or pixels that are found; 0 if it has none.
        per_class_f1: The harmonic mean of those two.
        per_output: `mean_accuracy` for each of a regressor's outputs.
        confusion: The pictures, or a segmenter's pixels, of each pair of true and predicted class.
        model: The model, as it was given.
        data: The data set.
        split: Its split.
        count: The pictures that were scored.
        skipped_images: The pictures that could not be read, which `count` and the scores leave out.
        metric: The name of the chief score.
        precision: The precision that the model ran in.
        engine: The engine that ran it.
        agreement: The share of pictures that get float32's answer. Only where another precision was asked for.
        size_mb: Likewise, the size of the weights, counted from their number.
        images_per_second: Likewise, the speed of the model alone.
    """

    top1: float | None = None
    top5: float | None = None
    map: float | None = None
    map50: float | None = None
    macro_precision: float | None = None
    macro_recall: float | None = None
    macro_f1: float | None = None
    micro_f1: float | None = None
    mean_accuracy: float | None = None
    mae: float | None = None
    miou: float | None = None
    pixel_accuracy: float | None = None
    per_class: dict[str, float] | None = field(default=None, repr=False)
    per_class_50: dict[str, float] | None = field(default=None, repr=False)
    per_class_precision: dict[str, float] | None = field(default=None, repr=False)
    per_class_recall: dict[str, float] | None = field(default=None, repr=False)
    per_class_f1: dict[str, float] | None = field(default=None, repr=False)
    per_output: dict[str, float] | None = field(default=None, repr=False)
    confusion: Counter[tuple[str, str]] | None = field(default=None, repr=False)
    model: str
    data: str
    split: str
    count: int
    skipped_images: tuple[str, ...] = ()
    metric: str
    precision: str
    engine: str
    agreement: float | None = None
    size_mb: float | None = None
    images_per_second: float | None = None
    # All of the task's scores by name, whether or not they have an attribute above.
    overall: dict[str, float] = field(repr=False)
    itemized: dict[str, dict[str, float]] = field(repr=False)

    @property
    def costs(self) -> dict[str, float]:
        costs = {"agreement": self.agreement, "size_mb": self.size_mb, "images_per_second": self.images_per_second}
        return {name: value for name, value in costs.items() if value is not None}
