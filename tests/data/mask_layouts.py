"""Writers of one small set of masks in each layout that we read, as the tools of that layout spell it."""

import base64
import io
import json
from typing import NamedTuple

import numpy as np
from PIL import Image
from pycocotools import mask as coco_masks

WIDTH, HEIGHT = 48, 32
CLASSES = ("background", "ant", "big bee", "cat")
COLOURS = ((0, 0, 0), (250, 20, 5), (128, 128, 128), (10, 30, 200))
VOC_COLOURS = ((0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0))


class Example(NamedTuple):
    split: str
    name: str
    boxes: list  # of a class and x1, y1, x2, y2, where the last pixel is x2 - 1

    @property
    def mask(self):
        mask = np.zeros((HEIGHT, WIDTH), np.uint8)
        for index, x1, y1, x2, y2 in self.boxes:
            mask[y1:y2, x1:x2] = index
        return mask


# The val split lacks a class, and a picture has only background.
EXAMPLES = [
    Example("train", "p0", [(1, 2, 3, 20, 15), (2, 12, 10, 40, 30)]),
    Example("train", "p 1", [(3, 0, 0, 10, 32), (1, 30, 5, 48, 12)]),
    Example("train", "P2", []),
    Example("val", "p3", [(3, 5, 6, 25, 20)]),
    Example("val", "p4", [(1, 8, 8, 16, 28), (3, 20, 2, 44, 9)]),
]


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")


def picture(example):
    return np.random.default_rng(EXAMPLES.index(example)).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)


def with_palette(mask, colours=VOC_COLOURS):
    image = Image.fromarray(mask)
    image.putpalette(
        np.resize(np.uint8(colours), (256, 3)).tobytes() if mask.max() > 3 else np.uint8(colours).tobytes()
    )
    return image


def in_colours(mask, colours=COLOURS):
    return np.uint8(colours)[mask]


def as_files(
    root, pictures="images/{split}/{name}.jpg", masks="masks/{split}/{name}.png", encode=np.asarray, **options
):
    for example in EXAMPLES:
        fields = example._asdict() | {"Split": example.split.title(), "number": EXAMPLES.index(example)}
        save(root / pictures.format(**fields), picture(example))
        save(root / masks.format(**fields), encode(example.mask), **options)
    return root


def by_split():
    return {split: [example for example in EXAMPLES if example.split == split] for split in ("train", "val")}


def as_folders(root):
    as_files(root)
    write(root / "classes.txt", "\n".join(CLASSES))


def as_colours(root):
    as_files(root, "{split}/{name}.png", "{split}_labels/{name}_L.png", in_colours)
    rows = [f"{name},{red}, {green}, {blue}" for name, (red, green, blue) in zip(CLASSES, COLOURS, strict=True)]
    write(root / "class_dict.csv", "\n".join(["name,r,g,b", *rows]))


def as_voc(root):
    top = root / "VOCdevkit/VOC2012"
    as_files(top, "JPEGImages/{name}.jpg", "SegmentationClass/{name}.png", with_palette)
    for example in EXAMPLES:
        save(top / f"SegmentationObject/{example.name}.png", with_palette(np.uint8(example.mask > 0)))
    for split, examples in by_split().items():
        write(top / f"ImageSets/Segmentation/{split}.txt", "\n".join(example.name for example in examples))
    write(top / "ImageSets/Segmentation/trainval.txt", "\n".join(example.name for example in EXAMPLES))
    write(top / "ImageSets/Main/train.txt", "p3")
    write(top / "class_names.txt", "\n".join(CLASSES))


def as_cvat(root):
    as_files(root, "JPEGImages/{name}.jpg", "SegmentationClass/{name}.png", in_colours)
    for split, examples in by_split().items():
        write(root / f"ImageSets/Segmentation/{split.title()}.txt", "\n".join(example.name for example in examples))
    rows = [f"{name}:{red},{green},{blue}::" for name, (red, green, blue) in zip(CLASSES, COLOURS, strict=True)]
    write(root / "labelmap.txt", "\n".join(["# label:color_rgb:parts:actions", *rows]))


def as_paddleseg(root):
    as_files(root, "a/{name}.jpg", "b/{number}.png", with_palette)
    for split, examples in by_split().items():
        lines = [f"a/{example.name}.jpg b/{EXAMPLES.index(example)}.png" for example in examples]
        write(root / f"{split}_list.txt", "\n".join(lines))
    write(root / "labels.txt", "\n".join(CLASSES))


def as_table(root):
    as_files(root, "a/{name}.jpg", "b/{number}.png")
    for split, examples in by_split().items():
        lines = [f'"b\\{EXAMPLES.index(example)}.png";"a\\{example.name}.jpg"' for example in examples]
        write(root / f"{split}.csv", "\n".join(["mask;image", *lines]))
    write(root / "id2label.json", dict(enumerate(CLASSES)))


def as_roboflow(root):
    as_files(root, "{split}/{name}_jpg.rf.0a{number}f.jpg", "{split}/{name}_jpg.rf.0a{number}f_mask.png")
    rows = [f"{index}, {name}" for index, name in enumerate(CLASSES)]
    for split in by_split():
        write(root / split / "_classes.csv", "\n".join(["Pixel Value, Class", *rows]))
    (root / "val").rename(root / "valid")


def corners(x1, y1, x2, y2):
    return [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]


def _box_mask(box):
    return np.asfortranarray(Example("", "", [(1, *box)]).mask)


def _polygon(box):
    return [np.ravel(corners(*box)).tolist()]


def _compressed(box):
    return {"size": [HEIGHT, WIDTH], "counts": coco_masks.encode(_box_mask(box))["counts"].decode()}


def _uncompressed(box):
    changes = np.flatnonzero(np.diff(_box_mask(box).ravel("F"), prepend=0))
    return {"size": [HEIGHT, WIDTH], "counts": np.diff([0, *changes, WIDTH * HEIGHT]).tolist()}


def as_coco(root, outline=_polygon, has_boxes=True):
    categories = [{"id": 10 * index, "name": name} for index, name in enumerate(CLASSES) if index]
    for split, examples in by_split().items():
        images, records = [], []
        for number, example in enumerate(examples):
            save(root / f"{split}2017/{example.name}.jpg", picture(example))
            images.append({"id": number, "file_name": f"{example.name}.jpg", "width": WIDTH, "height": HEIGHT})
            for index, x1, y1, x2, y2 in example.boxes:
                record = {"image_id": number, "category_id": 10 * index, "segmentation": outline((x1, y1, x2, y2))}
                record["iscrowd"] = int(outline is _uncompressed)
                records.append(record | ({"bbox": [x1, y1, x2 - x1, y2 - y1]} if has_boxes else {}))
        content = {"images": images, "annotations": records, "categories": categories}
        write(root / f"annotations/instances_{split}2017.json", content)


def as_coco_compressed(root):
    as_coco(root, _compressed, has_boxes=False)


def as_coco_crowds(root):
    as_coco(root, _uncompressed)


def labelme_shape(kind, label, x1, y1, x2, y2):
    """LabelMe's shapes include their last pixel."""
    points = corners(x1, y1, x2 - 1, y2 - 1)
    shape = {"label": label, "shape_type": kind, "points": points if kind == "polygon" else points[::2]}
    if kind == "mask":
        file = io.BytesIO()
        Image.new("L", (x2 - x1, y2 - y1), 1).save(file, "PNG")
        shape["mask"] = base64.b64encode(file.getvalue()).decode()
    return shape


def as_labelme(root, kinds=("polygon", "mask")):
    for example in EXAMPLES:
        save(root / example.split / f"{example.name}.jpg", picture(example))
        shapes = [
            labelme_shape(kind, CLASSES[index], *box) for (index, *box), kind in zip(example.boxes, kinds, strict=False)
        ]
        content = {"shapes": shapes, "imageData": None, "imageWidth": WIDTH, "imageHeight": HEIGHT}
        write(root / example.split / f"{example.name}.json", content)


def as_labelme_rectangles(root):
    as_labelme(root, ("rectangle", "rectangle"))


def as_yolo(root):
    for example in EXAMPLES:
        save(root / f"images/{example.split}/{example.name}.jpg", picture(example))
        polygons = [(index - 1, *(np.array(corners(*box)) / (WIDTH, HEIGHT)).ravel()) for index, *box in example.boxes]
        write(
            root / f"labels/{example.split}/{example.name}.txt", "\n".join(" ".join(map(str, row)) for row in polygons)
        )
    write(root / "data.yaml", f"train: images/train\nval: images/val\nnames: {list(CLASSES[1:])}")
