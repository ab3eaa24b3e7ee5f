"""Writers of one small data set in each layout that we read, as the tools of that layout spell it."""

import json
from random import Random
from typing import NamedTuple

from PIL import Image

WIDTH, HEIGHT = 40, 20
CLASSES = ("ant", "big bee", "cat")
SPLIT_NAMES = {"train": ["train", "training"], "val": ["val", "valid", "validation"], "test": ["test", "testing"]}


class Example(NamedTuple):
    split: str
    name: str
    label: str
    box: tuple  # x1, y1, x2, y2 in pixels


def make_examples(rng):
    examples = []
    for split in ["train", *rng.choice([["val"], ["test"], ["val", "test"]])]:
        for label in [*CLASSES, rng.choice(CLASSES)]:
            x, y = rng.randrange(1, 20), rng.randrange(1, 10)
            name = f"p{len(examples)}{rng.choice(['.png', '.PNG', '.jpg', '.JPEG'])}"
            examples.append(Example(split, name, label, (x, y, x + rng.randrange(4, 20), y + rng.randrange(4, 10))))
    return examples


class Writer:
    """Chooses the spellings. Each method whose name starts with `as_` writes the examples in one layout."""

    def __init__(self, root, examples, rng: Random):
        self.root, self.examples, self.rng = root, examples, rng
        self.names = {split: self.any_case(rng.choice(names)) for split, names in SPLIT_NAMES.items()}
        self.by_split = {}
        for example in examples:
            self.by_split.setdefault(self.names[example.split], []).append(example)
        self.separator = rng.choice(",;\t")
        self.slash = rng.choice("/\\")

    def any_case(self, word):
        return self.rng.choice([str.lower, str.title, str.upper])(word)

    def picture(self, folder, example):
        """Returns its path as a list would have it."""
        path = self.root / folder / example.name
        path.parent.mkdir(parents=True, exist_ok=True)
        shade = 10 * self.examples.index(example)
        Image.new("RGB", (WIDTH, HEIGHT), (shade, 255 - shade, 0)).save(path)
        return f"{folder}/{example.name}".replace("/", self.slash)

    def text(self, path, lines):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        content = self.rng.choice(["\n", "\r\n"]).join([*lines, *[""] * self.rng.randrange(3)])
        (self.root / path).write_bytes(content.encode(self.rng.choice(["utf-8", "utf-8-sig", "utf-16"])))

    def table(self, path, titles, rows):
        header = [title if title in CLASSES else self.any_case(title) for title in titles]
        self.text(path, [self.separator.join(map(str, row)) for row in (header, *rows)])

    def add_strays(self):
        for folder in [self.root, *(path for path in sorted(self.root.rglob("*")) if path.is_dir())]:
            for name in self.rng.sample(
                ["Thumbs.db", ".DS_Store", "._p0.png", "@eaDir/p0.png/THUMB.jpg", "README.md"], 2
            ):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(b"\0\1")
            if self.rng.random() < 0.2:
                (folder / "up").symlink_to("..")
        self.text("README.roboflow.txt", ["A data set of insects and cats."])

    # Classes

    def as_folders(self):
        for split, examples in self.by_split.items():
            for example in examples:
                self.picture(f"{split}/{example.label}", example)

    def as_splits_in_class_folders(self):
        for split, examples in self.by_split.items():
            for example in examples:
                self.picture(f"{example.label}/{split}", example)

    def as_table_a_split(self):
        for split, examples in self.by_split.items():
            self.table(f"{split}.csv", ["path", "label"], [(self.picture("all", e), e.label) for e in examples])

    def as_table_with_a_split_column(self):
        rows = [(self.picture("all", e), e.label, self.names[e.split]) for e in self.examples]
        self.table("labels.csv", ["file", "class", self.rng.choice(["split", "data set"])], rows)

    def as_kaggle_ids(self):
        for split, examples in self.by_split.items():
            for example in examples:
                self.picture(f"{split}_images", example)
            self.table(f"{split}.csv", ["id", "species"], [(stem(e), e.label) for e in examples])

    def as_roboflow_classes(self):
        for split, examples in self.by_split.items():
            for example in examples:
                self.picture(split, example)
            rows = [(e.name, *(int(e.label == name) for name in CLASSES)) for e in examples]
            self.table(f"{split}/_classes.csv", ["filename", *CLASSES], rows)

    def as_paddleclas_lists(self):
        space = self.rng.choice(" \t")
        for split, examples in self.by_split.items():
            lines = [f"{self.picture('my jpg', e)}{space}{CLASSES.index(e.label)}" for e in examples]
            self.text(f"{split}{self.rng.choice(['', '_list'])}.txt", lines)
        self.text("label_list.txt", [f"{number} {name}" for number, name in enumerate(CLASSES)])

    # Boxes

    def voc_file(self, folder, example):
        x1, y1, x2, y2 = example.box
        box = f"<xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        lines = [
            "<annotation>",
            f"<object><name>{example.label}</name><bndbox>{box}</bndbox></object>",
            "</annotation>",
        ]
        self.text(f"{folder}/{stem(example)}.xml", lines)
        return f"{folder}/{stem(example)}.xml".replace("/", self.slash)

    def yolo_file(self, folder, example):
        x, y, width, height = centre_and_size(example)
        numbers = CLASSES.index(example.label), x / WIDTH, y / HEIGHT, width / WIDTH, height / HEIGHT
        self.text(f"{folder}/{stem(example)}.txt", [" ".join(map(str, numbers))])

    def as_voc(self):
        sets = f"{self.any_case('ImageSets')}/{self.any_case('Main')}"
        for split, examples in self.by_split.items():
            for example in examples:
                self.picture("JPEGImages", example)
                self.picture("AnnotationsVisualization", example)
                self.voc_file("Annotations", example)
            self.text(f"{sets}/{split}.txt", map(stem, examples))

    def as_voc_in_folders(self):
        for split, examples in self.by_split.items():
            for example in examples:
                self.picture(split, example)
                self.voc_file(split, example)

    def as_paddledetection_lists(self):
        for split, examples in self.by_split.items():
            self.text(
                f"{split}.txt", [f"{self.picture('images', e)} {self.voc_file('annotations', e)}" for e in examples]
            )

    def as_coco(self):
        for split, examples in self.by_split.items():
            content = {
                "images": [],
                "annotations": [],
                "categories": [{"id": n, "name": c} for n, c in enumerate(CLASSES)],
            }
            for number, example in enumerate(examples):
                self.picture(split, example)
                x1, y1, x2, y2 = example.box
                content["images"].append({"id": number, "file_name": example.name})
                record = {"image_id": number, "category_id": CLASSES.index(example.label)}
                content["annotations"].append(record | {"bbox": [x1, y1, x2 - x1, y2 - y1]})
            self.text(f"annotations/instances_{split}.json", [json.dumps(content)])

    def as_yolo(self):
        images, labels = self.any_case("images"), self.any_case("labels")
        for split, examples in self.by_split.items():
            for example in examples:
                self.picture(f"{images}/{split}", example)
                self.yolo_file(f"{labels}/{split}", example)
        self.text("data.yaml", [*(f"{split}: {images}/{split}" for split in self.by_split), f"names: {list(CLASSES)}"])

    def as_darknet(self):
        settings = [f"classes = {len(CLASSES)}", "names = data/obj.names"]
        for number, (split, examples) in enumerate(self.by_split.items()):
            self.text(f"list{number}.txt", [f"data/{self.picture('obj', example)}" for example in examples])
            settings.append(f"{split}= data/list{number}.txt")
            for example in examples:
                self.yolo_file("obj", example)
        self.text("obj.data", settings)
        self.text("obj.names", CLASSES)
        self.text("coco.names", ["person", "bicycle", "car"])

    def as_labelme(self):
        for split, examples in self.by_split.items():
            for example in examples:
                self.picture(split, example)
                x1, y1, x2, y2 = example.box
                rectangle = {"shape_type": "rectangle", "points": [[x2, y1], [x1, y2]]}
                polygon = {"shape_type": "polygon", "points": [[x1, y1], [x2, y1], [x1, y2]]}
                shape = self.rng.choice([rectangle, polygon]) | {"label": example.label}
                self.text(f"{split}/{stem(example)}.json", [json.dumps({"shapes": [shape], "imagePath": example.name})])

    def as_cvat(self):
        lines = []
        for split, examples in self.by_split.items():
            for example in examples:
                self.picture(f"images/{split}", example)
                box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(example.label, *example.box)
                lines.append(f'<image name="{example.name}" subset="{split}" width="40" height="20">{box}</image>')
        self.text("annotations.xml", ["<annotations>", *lines, "</annotations>"])

    def as_createml(self):
        for split, examples in self.by_split.items():
            entries = []
            for example in examples:
                self.picture(split, example)
                coordinates = dict(zip(("x", "y", "width", "height"), centre_and_size(example), strict=True))
                entries.append(
                    {"image": example.name, "annotations": [{"label": example.label, "coordinates": coordinates}]}
                )
            self.text(f"{split}/_annotations.createml.json", [json.dumps(entries)])

    def as_table_of_boxes(self):
        titles = ["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"]
        for split, examples in self.by_split.items():
            for example in examples:
                self.picture(split, example)
            self.table(
                f"{split}/_annotations.csv", titles, [(e.name, WIDTH, HEIGHT, e.label, *e.box) for e in examples]
            )


LAYOUTS = [name for name in vars(Writer) if name.startswith("as_")]
OF_BOXES = LAYOUTS[LAYOUTS.index("as_voc") :]


def stem(example):
    return example.name.partition(".")[0]


def centre_and_size(example):
    x1, y1, x2, y2 = example.box
    return (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
