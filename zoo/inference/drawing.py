"""`zoo.draw`."""

from collections.abc import Sequence

from PIL import Image

from zoo.data.images import Picture
from zoo.data.preprocessing import load
from zoo.inference.result import Result
from zoo.tasks.drawing import draw_detections
from zoo.tasks.results import Prediction
from zoo.tasks.segmentation.overlay import draw_mask


def draw(picture: Picture, predictions: Result | Sequence[Prediction]) -> Image.Image:
    """Draw a detector's boxes, each with its label and score and the best on top, or a segmenter's mask with a legend.

    Args:
        picture: A path, a Pillow image or a uint8 array (height, width, channels).
        predictions: The picture's result, from `Predictor.predict`. For a detector, also some of its predictions.

    Returns:
        An upright RGB copy of the picture.

    Raises:
        ZooError: If the picture cannot be read.

    Example:
        >>> picture = np.zeros((96, 128, 3), np.uint8)
        >>> detector = zoo.Predictor(zoo.build("yolov3_tiny", backend="paddle", input_size=64))
        >>> zoo.draw(picture, detector.predict(picture)[0]).size
        (128, 96)
    """
    image = load(picture, 3)[0]
    if not isinstance(predictions, Result):
        return draw_detections(image, predictions)
    if predictions.mask is None:
        return draw_detections(image, predictions.predictions)
    return draw_mask(image, predictions.mask, predictions.predictions)
