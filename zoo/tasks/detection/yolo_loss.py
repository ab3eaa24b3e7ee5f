"""The loss of a YOLO for a user's own loop."""

from zoo.base.errors import ZooError
from zoo.base.schema import structure
from zoo.base.tensor_ops import Tensor, TensorOps
from zoo.graph.spec import BuiltSpec
from zoo.graph.task_records import AnchorFreeDetection, Detection
from zoo.tasks.detection.box_coder import DetectionSettings
from zoo.tasks.detection.task import DetectionTask


class YoloLoss:
    """The loss that `zoo.train` gives a YOLO: YOLOv3's for one with anchors, and for YOLOX its own, with SimOTA.

    Args:
        model: A YOLO detector from `zoo.build` or `zoo.load`.
        ignore_threshold: With anchors, a prediction that overlaps a box by more than this is no background.
        smoothing: With anchors, the class targets are 1 - smoothing and smoothing. At most 0.5.

    Raises:
        ZooError: If the model is no such detector, or a number is out of range.

    Example:
        >>> model = zoo.build("yolov3_tiny", backend="tf", num_classes=3, input_size=64)
        >>> images = np.zeros((1, 64, 64, 3), "float32")
        >>> loss = zoo.tf.YoloLoss(model)(model(images), boxes=[[[8.0, 8.0, 40.0, 32.0]]], labels=[[2.0]])
    """

    def __init__(self, xp: TensorOps, built: BuiltSpec, ignore_threshold: float, smoothing: float) -> None:
        if not isinstance(built.spec.task, Detection | AnchorFreeDetection):
            raise ZooError(f"{built.spec.name} is not a detector of the YOLO kind, so it has no YOLO loss.")
        fields = {"ignore_threshold": ignore_threshold, "label_smoothing": smoothing}
        settings = structure(fields, DetectionSettings, "the YOLO loss")
        task = DetectionTask(built.spec)
        task.check_settings(settings)
        self._xp = xp
        self._loss = task.loss(settings, built.data_format)

    def __call__(self, outputs: list[Tensor], boxes: Tensor, labels: Tensor, scores: Tensor | None = None) -> Tensor:
        """Compute the loss of a batch.

        Args:
            outputs: The model's list of maps, at any input size.
            boxes: (batch, count, 4): x1, y1, x2, y2 in the input's pixels. Rows without area are padding.
            labels: (batch, count): each box's class.
            scores: (batch, count): each box's weight, as in mixup. With 0 a box is neither object nor background.

        Returns:
            A scalar tensor.

        Raises:
            ZooError: If the shapes do not fit.
        """
        xp = self._xp
        like = xp.tensor(outputs[0])
        boxes, labels = xp.tensor(boxes, like), xp.tensor(labels, like)
        scores = labels * 0 + 1 if scores is None else xp.tensor(scores, like)
        shape = list(labels.shape)
        if len(shape) != 2 or list(boxes.shape) != [*shape, 4] or list(scores.shape) != shape:
            raise ZooError(
                "the YOLO loss takes boxes of (batch, count, 4), and labels and scores of (batch, count), not "
                f"{tuple(boxes.shape)}, {tuple(labels.shape)} and {tuple(scores.shape)}."
            )
        if boxes.shape[1] == 0:
            labels = scores = xp.stop_gradient(like[:, :1, 0, 0] * 0)  # one row of padding
            boxes = xp.concat([labels[:, :, None]] * 4, 2)
        return self._loss.total(xp, outputs, {"boxes": boxes, "labels": labels, "scores": scores})
