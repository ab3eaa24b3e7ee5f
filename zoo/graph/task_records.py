"""What a model file stores of its task. The task's behaviour is the class in `zoo.tasks` that names the record.

Class and field names are stored in model files.
"""

from typing import ClassVar

from attrs import field, frozen

from zoo.base import limits
from zoo.base.errors import ZooError
from zoo.base.schema import not_empty, tag_subclasses, within
from zoo.base.versions import added_field
from zoo.graph import mask_ending
from zoo.graph.graph import Graph
from zoo.graph.ops import Concat
from zoo.graph.values import plain_type

# The labels of five outputs that their data leaves untitled: the personality traits, in the order of DAN's records.
BIG_FIVE = ("extraversion", "neuroticism", "agreeableness", "conscientiousness", "openness")


@frozen
class TaskRecord:
    """What the outputs mean, as far as the shape of the model depends on it."""

    HAS_HEAD: ClassVar[bool] = True
    RETURNS_LIST: ClassVar[bool] = False  # even where there is one output
    NEEDS_WHOLE_PICTURE: ClassVar[bool] = False
    TAKES_MIXED_SIZES: ClassVar[bool] = False  # whether nothing that reads the outputs needs the input's size

    def head_width(self, index: int, num_classes: int) -> int:
        """The width of head number `index`."""
        return num_classes

    def num_classes(self, first_output_width: int) -> int:
        return first_output_width

    def count_classes(self, graph: Graph) -> int:
        return self.num_classes(graph.output_types[0].channels)

    def check_graph(self, graph: Graph, model: str) -> None:
        """Raise ZooError if the record's own fields contradict the graph."""

    def size_step(self, graph: Graph) -> int:
        """The input's height and width are multiples of this."""
        return 1


@frozen
class Guessable(TaskRecord):
    """Outputs of which the graph alone cannot always tell what they mean.

    Where an importer had to guess, `doubt` gives its evidence, as words that follow the model's name.
    """

    TAKEN_AS: ClassVar[str]
    TO_SETTLE: ClassVar[str]  # how the user ends the doubt

    doubt: str = added_field(version=2, default="")


@frozen
class PictureScores(Guessable):
    """One row of numbers for the whole picture."""

    TO_SETTLE: ClassVar[str] = "To choose, give --task classification, --task multi_label or --task regression"


@frozen
class Classification(PictureScores):
    """One score a class: logits, unless the graph ends in a softmax or a sigmoid."""

    TAKEN_AS: ClassVar[str] = "a classifier"


@frozen
class BinaryClassification(PictureScores):
    """One score for two classes: the second's logit, or its probability if the graph ends in a sigmoid."""

    SINCE_VERSION: ClassVar[int] = 2
    TAKEN_AS: ClassVar[str] = "a classifier whose output is the logit of the second of two classes"

    def head_width(self, index: int, num_classes: int) -> int:
        return 1

    def num_classes(self, first_output_width: int) -> int:
        return 2

    def check_graph(self, graph: Graph, model: str) -> None:
        if graph.output_types[0].channels != 1:
            raise ZooError(f"{model} must end in one number, for its two classes.")


@frozen
class MultiLabel(PictureScores):
    """One score a class, each apart from the others: logits, unless the graph ends in a sigmoid."""

    SINCE_VERSION: ClassVar[int] = 2
    TAKEN_AS: ClassVar[str] = "a classifier with a logit of its own for each class"


@frozen
class Regression(PictureScores):
    """One number for each label."""

    TAKEN_AS: ClassVar[str] = "a regressor"


@frozen
class Suppression:
    """How a detector chooses among its candidates. The defaults are ours, and an imported one has its original's."""

    most_iou: float = field(default=0.45, validator=within(0, 1))
    least_score: float = 0.0  # it raises the usual threshold for answers, and leaves that for scoring
    best_class_only: bool = False  # or else a box may come once for each class
    across_classes: bool = False  # whether a box also suppresses those of other classes
    counts_end_pixel: bool = False  # whether a box is x2 - x1 + 1 of the picture's pixels wide, as in Pascal VOC
    stops_at_last_pixel: bool = False  # whether x2 and y2 were clipped to one less than the picture's size


@frozen
class Detection(TaskRecord):
    """YOLO maps. Each output has its anchors, as (width, height) in input pixels.

    An anchor's channels are x, y, width, height, objectness and one a class. A box's centre ranges over `reach` cells.
    That is Darknet's scale_x_y, with one number an output; empty means 1. A box's size is its anchor's times
    exp(t), or with `squares_sizes`, which is Darknet's new_coords, times (2 * sigmoid(t)) ** 2.
    """

    RETURNS_LIST: ClassVar[bool] = True
    NEEDS_WHOLE_PICTURE: ClassVar[bool] = True
    SUPPRESSION: ClassVar[Suppression] = Suppression()
    BOX_CHANNELS: ClassVar[int] = 5  # those of an anchor that come before its classes

    anchors: tuple[tuple[tuple[float, float], ...], ...] = field(validator=not_empty)
    reach: tuple[float, ...] = field(default=(), validator=within(1, 4))
    squares_sizes: bool = added_field(version=2, default=False)

    def __attrs_post_init__(self) -> None:
        if not all(self.anchors) or min(min(anchor) for group in self.anchors for anchor in group) <= 0:
            raise ZooError("each output needs at least one anchor, and each anchor a width and height above 0.")
        if len(self.reach) not in (0, len(self.anchors)):
            raise ZooError("reach needs one number for each output.")

    def head_width(self, index: int, num_classes: int) -> int:
        return len(self.anchors[index]) * (self.BOX_CHANNELS + num_classes)

    def num_classes(self, first_output_width: int) -> int:
        return first_output_width // len(self.anchors[0]) - self.BOX_CHANNELS

    def check_graph(self, graph: Graph, model: str) -> None:
        if not len(self.anchors) == len(graph.heads) == len(graph.outputs):
            raise ZooError(f"{model} needs one group of anchors for each of its {len(graph.heads)} heads.")
        num_classes = max(self.num_classes(graph.output_types[0].channels), 1)
        for index, name in enumerate(graph.outputs):
            width = self.head_width(index, num_classes)
            if name not in graph.strides or graph.types[name].channels != width:
                raise ZooError(f"{name} of {model} must be a map of {width} channels, for its anchors and classes.")

    def size_step(self, graph: Graph) -> int:
        return _coarsest_stride(graph)


@frozen
class AnchorFreeDetection(TaskRecord):
    """YOLOX maps. Each output joins three convs: a cell's box, its objectness, and its classes, which are the head.

    A box is its centre's offset from the cell's top left, and the logarithms of its width and height, all in cells.
    """

    SINCE_VERSION: ClassVar[int] = 2
    RETURNS_LIST: ClassVar[bool] = True
    NEEDS_WHOLE_PICTURE: ClassVar[bool] = True
    SUPPRESSION: ClassVar[Suppression] = Suppression(best_class_only=True)

    def num_classes(self, first_output_width: int) -> int:
        return first_output_width - Detection.BOX_CHANNELS

    def check_graph(self, graph: Graph, model: str) -> None:
        widths = [4, 1, self.num_classes(graph.output_types[0].channels)]
        for name in graph.outputs:
            parts = [graph.types[part].channels for part in graph[name].inputs if "bias" in graph.layers.get(part, ())]
            if name not in graph.strides or graph[name].op != Concat() or parts != widths:
                raise ZooError(f"{name} of {model} must join the maps of a box, its objectness and its classes.")

    def size_step(self, graph: Graph) -> int:
        return _coarsest_stride(graph)


def _coarsest_stride(graph: Graph) -> int:
    return max(1, round(max(graph.strides[name] for name in graph.outputs)))


@frozen
class QueryDetection(TaskRecord):
    """DETR's two outputs, each with a row a query: logits, of which the last is for no object, and a box.

    A box is its centre, width and height, as fractions of the input. `decoder_outputs` are the values of the decoder's
    layers. The outputs are computed from the last alone, and in training from each of the others too.
    """

    SINCE_VERSION: ClassVar[int] = 2
    RETURNS_LIST: ClassVar[bool] = True
    NEEDS_WHOLE_PICTURE: ClassVar[bool] = True
    TAKES_MIXED_SIZES: ClassVar[bool] = True
    SUPPRESSION: ClassVar[Suppression] = Suppression(most_iou=1.0, best_class_only=True)

    decoder_outputs: tuple[str, ...] = ()

    def head_width(self, index: int, num_classes: int) -> int:
        return num_classes + 1 if index == 0 else 4

    def num_classes(self, first_output_width: int) -> int:
        return first_output_width - 1

    def check_graph(self, graph: Graph, model: str) -> None:
        logits, *others = graph.output_types
        if len(logits.shape) != 2 or logits.channels < 2 or others != [logits.with_channels(4)]:
            raise ZooError(f"{model} must end in logits of (queries, classes + 1) and boxes of (queries, 4).")


@frozen
class DecodedDetection(TaskRecord):
    """A detector whose own layers decode its boxes, so that it has two plain outputs.

    Boxes are (candidates, 4): x1, y1, x2, y2 in the input's pixels. Scores are (candidates, classes). A `background`
    class keeps its index and its label, and is never an answer.
    """

    SINCE_VERSION: ClassVar[int] = 2
    RETURNS_LIST: ClassVar[bool] = True
    NEEDS_WHOLE_PICTURE: ClassVar[bool] = True

    classes: int = field(validator=within(1))
    suppression: Suppression = Suppression()
    background: int | None = field(default=None, validator=within(0))

    def num_classes(self, first_output_width: int) -> int:
        return self.classes

    def check_graph(self, graph: Graph, model: str) -> None:
        count = graph.output_types[0].shape[0]
        if list(graph.output_types) != [plain_type((count, 4)), plain_type((count, self.classes))]:
            raise ZooError(f"{model} must end in boxes of (candidates, 4) and scores of (candidates, {self.classes}).")
        if self.background is not None and self.background >= self.classes:
            raise ZooError(f"the background of {model} must be one of its {self.classes} classes.")


@frozen
class Segmentation(Guessable):
    """A score for each class at each place of the picture, or what `zoo.graph.mask_ending` finds made of those.

    One channel is the second of two classes. `ignore` is the value in its training masks that stood for no class.
    """

    SINCE_VERSION: ClassVar[int] = 2
    NEEDS_WHOLE_PICTURE: ClassVar[bool] = True
    TAKES_MIXED_SIZES: ClassVar[bool] = True
    TAKEN_AS: ClassVar[str] = "a segmenter"
    TO_SETTLE: ClassVar[str] = (
        "If it is none, take its raw outputs from Predictor.run. If it is, give --task segmentation"
    )

    ignore: int | None = field(default=None, validator=within(0, 2**16 - 1))

    def count_classes(self, graph: Graph) -> int:
        ending = mask_ending.find_mask_ending(graph)
        assert ending is not None
        return mask_ending.count_classes(graph, ending)

    def check_graph(self, graph: Graph, model: str) -> None:
        ending = mask_ending.find_mask_ending(graph)
        if ending is None:
            raise ZooError(
                f"{model} does not end in one map of scores, or in a softmax, a sigmoid or an argmax of one, so it "
                "gives no mask. Cut it at such a map with --outputs, at a layer that `zoo show` lists."
            )
        if not mask_ending.covers_input(graph, ending):
            raise ZooError(
                f"the convs of {model} do not pad, so its map leaves out the picture's margins and gives no mask of "
                "all of it. Take its raw outputs from Predictor.run."
            )
        if (count := mask_ending.count_classes(graph, ending)) > limits.MASK_CLASSES:
            raise ZooError(f"{model} has {count} classes, and a mask holds at most {limits.MASK_CLASSES}. Merge some.")


@frozen
class Embedding(TaskRecord):
    """One output that no head has turned into answers."""

    HAS_HEAD: ClassVar[bool] = False
    TAKES_MIXED_SIZES: ClassVar[bool] = True


@frozen
class FeatureMaps(TaskRecord):
    """A list of outputs that no head has turned into answers."""

    HAS_HEAD: ClassVar[bool] = False
    RETURNS_LIST: ClassVar[bool] = True
    TAKES_MIXED_SIZES: ClassVar[bool] = True


tag_subclasses(TaskRecord, "type", abstract=(Guessable, PictureScores))
