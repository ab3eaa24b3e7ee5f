"""What no real input comes near. Past these, a file or option is refused before it costs time or memory."""

from zoo.base.errors import ZooError

IMAGE_PIXELS = 2**27

TEXT_BYTES = 2**22  # of any text file that has no limit of its own
TIMM_CONFIG_BYTES = 2**25  # some list 100,000 labels
KERAS_SPEC_BYTES = 2**26  # of the ModelSpec that a Keras model carries, unpacked
IMAGE_LIST_BYTES = 2**28
CSV_BYTES = 2**30
ANNOTATION_BYTES = 2**31  # of a file that may hold a whole data set's boxes, or a picture
ARCHIVE_FILES = 5 * 10**6  # in a data set's zip
TFRECORD_BYTES = 2**28  # of one record
CIFAR_FILE_BYTES = 2**28  # of one file in the archive
MASK_CLASSES = 255  # so that a pixel is a byte, with one value left for those that are ignored
NUMBERED_CLASSES = 10**5  # where nothing names them
OUTLINE_PIXELS = 2**22  # the length of one polygon's outline
REGRESSION_TARGET = 1e18  # its square must fit float32

YAML_BYTES = 2**20
YAML_DEPTH = 64
YAML_VALUES = 10**6
YAML_WORD = 2**13  # the characters of one value

NUMBERS = 2**31  # of a model's weights together, and of one layer's output for one image
LAYERS = 10_000
SAMPLING_WEIGHTS = 2**26  # the rows before a resize times those after it; and the columns
FOLDED_NUMBERS = 2**24  # of one constant that importing a model computes
FOLDED_PRODUCTS = 2**32  # of one product of two constant matrices
FOLDING_WORK = 2**26  # the numbers that it computes in all, besides 8 for each that the file stores
IMPORTED_STEPS = 100_000  # the ops in an ONNX file or a Paddle program
WINDOW = 4096  # a kernel's side, a stride, a dilation or an upsampling factor

_EXPANSION = 50  # trained weights hardly compress
_ALWAYS_ALLOWED = 2**28


class TooLarge(ZooError):
    """A model is past a limit. Whoever knows its name or file puts that before the message."""


def expansion(size: int) -> int:
    """The most bytes that a file of this size may unpack to."""
    return max(_ALWAYS_ALLOWED, _EXPANSION * size)


def check_layers(count: int) -> None:
    if count > LAYERS:
        raise TooLarge(f"the model has more than the limit of {LAYERS:,} layers. Make it shallower.")


def check_numbers(count: int, what: str) -> None:
    if count > NUMBERS:
        raise TooLarge(
            f"{what} would hold more than the limit of {NUMBERS:,} numbers. Choose a smaller model or input."
        )
