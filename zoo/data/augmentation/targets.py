"""The geometry of each kind of target."""

from zoo.data.augmentation.box_geometry import BoxGeometry
from zoo.data.augmentation.geometry import Geometry
from zoo.data.augmentation.mask_geometry import MaskGeometry
from zoo.data.evidence import DataKind


def geometry_of(kind: DataKind, num_classes: int) -> Geometry:
    if kind.has_masks:
        return MaskGeometry()
    return BoxGeometry(num_classes) if kind.has_boxes else Geometry()
