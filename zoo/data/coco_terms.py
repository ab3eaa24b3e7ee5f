"""How a COCO file names its pictures and classes and measures its boxes. Results for its tools must do the same."""

from collections.abc import Sequence

from attrs import frozen

from zoo.data.box_frames import BoxFrame

Id = int | float | str  # as the file has it


@frozen
class CocoImage:
    id: Id
    file_name: str
    frame: BoxFrame


@frozen(eq=False)
class CocoTerms:
    images: Sequence[CocoImage]  # in the order of the examples
    category_ids: Sequence[Id]  # in the order of the classes
    differences: Sequence[str]  # each a way in which pycocotools takes the file otherwise than we do
