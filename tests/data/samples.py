"""A tiny data set for each parser of labels. Its first text is the one that tests mutate, or save in other ways."""

import base64
import io
import json
import os
from typing import NamedTuple

import numpy as np
from PIL import Image

from tests.data.mask_layouts import save, write
from zoo.data import kinds
from zoo.data.evidence import DataKind
from zoo.data.given import open_splits
from zoo.data.options import BY_EVIDENCE

MASK = np.tile(np.uint8([0, 0, 0, 0, 1, 1, 2, 2]), (8, 1))
FLAT = "é.png b.png c.png"
WITH_MASKS = "images/é.png images/b.png masks/é.png masks/b.png"


class Sample(NamedTuple):
    kind: DataKind
    pictures: str
    texts: dict
    splits: dict  # the labels of each picture, joined

    def write(self, root):
        """Returns the file of the first text."""
        for name in self.pictures.split():
            save(root / name, MASK)
        for name, text in self.texts.items():
            write(root / name, text if isinstance(text, str) else json.dumps(text, indent=1, ensure_ascii=False))
        return root / next(iter(self.texts))

    def read(self, root):
        """Each split's pictures and their labels, and a checksum of its targets."""
        return {
            split: (self._label(dataset), dataset.fingerprint())
            for split, dataset in open_splits(root, self.kind, BY_EVIDENCE).items()
        }

    def _label(self, dataset):
        return {
            os.path.basename(path)[:1]: "+".join(label.text for label in self.kind.labels(target, dataset.classes))
            for path, target in zip(dataset.paths(), dataset.targets(), strict=True)
        }


def coco(outline):
    return {
        "images": [{"id": 1, "file_name": "é.png", "width": 8, "height": 8}, {"id": 2, "file_name": "b.png"}],
        "categories": [{"id": 3, "name": "café", "supercategory": "drink"}, {"id": 4, "name": "tea"}],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 3, "segmentation": outline, "iscrowd": 0},
            {"id": 2, "image_id": 2, "category_id": 4, "segmentation": [], "bbox": [1, 1, 2, 2]},
        ],
    }


def labelme():
    stencil = io.BytesIO()
    Image.new("L", (2, 2), 1).save(stencil, "PNG")
    shapes = [
        {"label": "café", "shape_type": "polygon", "points": [[0, 0], [3.5, 0], [3, 3]], "group_id": 1},
        {"label": "café", "shape_type": "circle", "points": [[2, 5], [3, 5]], "group_id": 1},
        {"label": "tea", "shape_type": "rectangle", "points": [[5, 1], [7, 3]], "group_id": None},
        {"label": "tea", "shape_type": "line", "points": [[13, 0], [13, 7]]},
        {"label": "tea", "shape_type": "mask", "points": [[5, 5], [6, 6]]},
    ]
    shapes[-1]["mask"] = base64.b64encode(stencil.getvalue()).decode()
    return {"é.json": {"shapes": shapes, "imageWidth": 8, "imageHeight": 8}}


def createml(image, label):
    box = {"label": label, "coordinates": {"x": 4, "y": 3.5, "width": 4, "height": 3}}
    return {"image": image, "annotations": [box]}


def voc(label):
    box = "<xmin>1</xmin><ymin>2</ymin><xmax>5</xmax><ymax>6</ymax>"
    return f"<annotation><object><name>{label}</name><bndbox>{box}</bndbox></object></annotation>"


CVAT = """<?xml version="1.0"?>
<annotations>
<image name="é.png" subset="train" width="8" height="8">
<box label="café" xtl="1.5" ytl="2" xbr="5" ybr="6" rotation="30"/><polygon label="tea" points="1,1;5,1;5,4.5"/>
</image>
<image name="b.png" subset="val" width="8" height="8">
<ellipse label="tea" cx="4" cy="4" rx="2" ry="1"/><mask label="café" left="1" top="1" width="2" height="2"/>
</image>
</annotations>
"""
VOC = {"é.xml": voc("café"), "b.xml": voc("tea")}
YOLO = {"é.txt": "0 0.5 0.5 0.25 0.5\n", "b.txt": "1 0.5 0.5 0.5 0.25\n"}
NAMES = "café\ntea\n"
PADDLECLAS = {"train_list.txt": "é.png 0\nb.png 1\n", "val_list.txt": "c.png 1\n", "label_list.txt": NAMES}

ONE_EACH = {"é": "café", "b": "tea"}
IN_SPLITS = {"train": {"é": "café"}, "val": {"b": "tea"}}
SETS = {"all": {"é": "café+tea", "b": "tea", "c": "café"}}
MASKS = {"all": dict.fromkeys("bé", "sky+café+tea")}
OUTLINES = {"all": {"é": "background+café", "b": "background"}}


def table(kind, text, splits):
    return Sample(kind, FLAT, {"labels.csv": text}, splits)


def class_table(name, text):
    return Sample(kinds.MASKS, WITH_MASKS, {name: text}, MASKS)


def outlines(outline):
    return Sample(kinds.MASKS, "é.png b.png", {"a.json": coco(outline)}, OUTLINES)


SAMPLES = {
    "table of ids": table(kinds.CLASSES, "id,label,is_val\né,café,0\nb,tea,1\n", IN_SPLITS),
    "table of one mark": table(kinds.CLASSES, "file,café,tea\né.png,1,0\nb.png,0,1\n", {"all": ONE_EACH}),
    "table of lists": table(kinds.LABEL_SETS, "file,labels\né.png,café;tea\nb.png,tea\nc.png,café\n", SETS),
    "table of marks": table(kinds.LABEL_SETS, "file,café,tea\né.png,1,1\nb.png,0,1\nc.png,1,0\n", SETS),
    "table of label rows": table(
        kinds.LABEL_SETS,
        "file,label,confidence\né.png,café,1\né.png,tea,1\nb.png,tea,1\nc.png,café,1\nc.png,tea,0\n",
        SETS,
    ),
    "table of boxes": table(
        kinds.BOXES,
        "filename,width,height,class,xmin,ymin,xmax,ymax\né.png,8,8,café,1.5,2,5,6\nb.png,8,8,tea,0,1,4,7.25\n",
        {"all": ONE_EACH},
    ),
    "table of bboxes": table(
        kinds.BOXES, 'image,label,bbox\né,café,"[1.5, 2, 3, 4]"\nb,tea,"[0, 1, 4, 6]"\n', {"all": ONE_EACH}
    ),
    "lists of classes": Sample(kinds.CLASSES, FLAT, PADDLECLAS, {"train": ONE_EACH, "val": {"c": "tea"}}),
    "list of labels": Sample(
        kinds.CLASSES, FLAT, {"label_list.txt": NAMES} | PADDLECLAS, {"train": ONE_EACH, "val": {"c": "tea"}}
    ),
    "lists of marks": Sample(
        kinds.LABEL_SETS,
        FLAT,
        {"train.txt": "é.png\t1,1\nb.png\t0,1\nc.png\t1,0\n", "labels.txt": NAMES},
        {"train": SETS["all"]},
    ),
    "lists of names": Sample(
        kinds.CLASSES,
        "café/é.png tea/b.png tea/c.png",
        {"meta/train.txt": "café/é\ntea/b\n", "meta/test.txt": "tea/c\n"},
        {"train": ONE_EACH, "test": {"c": "tea"}},
    ),
    "VOC's names": Sample(kinds.BOXES, "é.png b.png", {"train.txt": "é\n", "val.txt": "b\n"} | VOC, IN_SPLITS),
    "PaddleDetection's lists": Sample(
        kinds.BOXES, "é.png b.png", {"train.txt": "é.png é.xml\n", "val.txt": "b.png b.xml\n"} | VOC, IN_SPLITS
    ),
    "LabelMe's boxes": Sample(kinds.BOXES, "é.png", labelme(), {"all": {"é": "café+tea+tea"}}),
    "CVAT": Sample(
        kinds.BOXES, "é.png b.png", {"annotations.xml": CVAT}, {"train": {"é": "café+tea"}, "val": {"b": "tea+café"}}
    ),
    "CreateML": Sample(
        kinds.BOXES, "é.png b.png", {"a.json": [createml("é.png", "café"), createml("b.png", "tea")]}, {"all": ONE_EACH}
    ),
    "Darknet's data": Sample(
        kinds.BOXES,
        "é.png b.png",
        {"obj.data": "classes = 2\ntrain = data/one.txt\nvalid = data/two.txt\nnames = data/obj.names\n"}
        | {"one.txt": "é.png", "two.txt": "b.png", "obj.names": NAMES}
        | YOLO,
        IN_SPLITS,
    ),
    "YOLO's lists": Sample(
        kinds.BOXES, "é.png b.png", {"train.txt": "é.png\n", "val.txt": "b.png", "classes.txt": NAMES} | YOLO, IN_SPLITS
    ),
    "YOLO's YAML": Sample(
        kinds.BOXES,
        "é.png b.png",
        {"data.yaml": "train: one.txt\nval: two.txt\nnc: 2\nnames:\n  0: café\n  1: tea\n"}
        | {"one.txt": "é.png", "two.txt": "b.png"}
        | YOLO,
        IN_SPLITS,
    ),
    "YOLO's polygons": Sample(
        kinds.MASKS,
        "é.png b.png",
        {"é.txt": "0 0.1 0.1 0.9 0.1 0.9 0.8 0.1 0.8\n1 0.5 0.9 0.2 0.1\n", "classes.txt": NAMES},
        OUTLINES,
    ),
    "COCO's polygons": outlines([[1, 1, 6.5, 1, 6, 6], [0, 6, 2, 6, 2, 8]]),
    "COCO's runs": outlines({"size": [8, 8], "counts": [10, 4, 4, 4, 42]}),
    "COCO's compressed runs": outlines({"size": [8, 8], "counts": ":440V1"}),
    "LabelMe's masks": Sample(kinds.MASKS, "é.png", labelme(), {"all": {"é": "background+café+tea"}}),
    "lists of masks": Sample(
        kinds.MASKS,
        "x/é.png x/b.png y/é.png y/b.png",
        {"train.txt": "x/é.png y/é.png\nx/b.png y/b.png\n", "labels.txt": f"sky\n{NAMES}"},
        {"train": MASKS["all"]},
    ),
    "table of masks": Sample(
        kinds.MASKS,
        WITH_MASKS,
        {
            "train.csv": "image,mask\nimages/é.png,masks/é.png\nimages/b.png,masks/b.png\n",
            "labels.txt": f"sky\n{NAMES}",
        },
        {"train": MASKS["all"]},
    ),
    "masks' names": Sample(
        kinds.MASKS, WITH_MASKS, {"train.txt": "é\n", "labels.txt": f"sky\n{NAMES}"}, {"train": {"é": "sky+café+tea"}}
    ),
    "class names": class_table("classes.txt", f"sky\n{NAMES}"),
    "class ids": class_table("_classes.csv", "Pixel Value,Class\n0,sky\n1,café\n2,tea\n"),
    "class colours": class_table("class_dict.csv", "name,r,g,b\nsky,0,0,0\ntea,2,2,2\ncafé,1,1,1\n")._replace(
        splits={"all": dict.fromkeys("bé", "sky+tea+café")}
    ),
    "class lines": class_table(
        "labelmap.txt", "# label:color_rgb:parts:actions\nsky:0,0,0::\ncafé:1,1,1::\ntea:2,2,2::\n"
    ),
    "class objects": class_table(
        "classes.json",
        {"classes": [{"id": n, "name": name, "color": [n] * 3} for n, name in enumerate(["sky", "café", "tea"])]},
    ),
    "class mapping": class_table("data.yaml", "names:\n  0: sky\n  1: café\n  2: tea\n"),
}
