import os
import shutil
from random import Random

import pytest

import zoo
from tests.data.layouts import CLASSES, HEIGHT, LAYOUTS, OF_BOXES, WIDTH, Writer, make_examples
from zoo.data.options import ReadOptions
from zoo.tasks import lookup as tasks


def read_back(path, **options):
    """(split, file name, class, box) for each example, from the task and the layout that the evidence gives."""
    task = tasks.named(zoo.inspect_data(path, **options).task)
    examples = set()
    for split, dataset in task.open_splits(path, ReadOptions(**options)).items():
        for file, target in zip(dataset.paths(), dataset.targets(), strict=True):
            assert os.path.isfile(file)
            (label,) = task.DATA.labels(target, dataset.classes)
            box = label.box and tuple(
                round(share * side) for share, side in zip(label.box, (WIDTH, HEIGHT) * 2, strict=True)
            )
            examples.add((split, os.path.basename(file), label.text, box))
    return examples


def expected(examples, layout):
    return {tuple(example if layout in OF_BOXES else example._replace(box=None)) for example in examples}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_examples_back(layout, tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    for seed in range(int(os.environ.get("ZOO_FUZZ_EXAMPLES", 12))):
        rng = Random(seed)
        examples = make_examples(rng)
        writer = Writer(tmp_path / f"{seed}/my data", examples, rng)
        getattr(writer, layout)()
        if seed % 4 == 0:
            archive = shutil.make_archive(tmp_path / f"{seed}", "zip", tmp_path / f"{seed}")
            assert read_back(archive) == expected(examples, layout), seed
        writer.add_strays()
        assert read_back(writer.root) == expected(examples, layout), seed
        monkeypatch.chdir(writer.root)
        assert read_back(".") == expected(examples, layout), seed
        task = "detection" if layout == "as_labelme" else None  # its polygons are for segmentation too
        assert all("left out" in problem for problem in zoo.inspect_data(".", task).problems), seed


def two_layouts(root, change):
    examples = make_examples(Random(0))
    Writer(root, examples, Random(1)).as_voc_in_folders()
    Writer(root, change(examples), Random(1)).as_coco()
    return examples


def test_of_two_layouts_that_agree_the_first_is_read_without_a_word(tmp_path):
    two_layouts(tmp_path, list)
    inspection = zoo.inspect_data(tmp_path)
    assert (inspection.format, inspection.problems) == ("voc", ())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": CLASSES[2]}, "is 'ant' in one, and 'cat' in the other"),
        ({"box": (0, 0, 3, 3)}, "has other boxes in each"),
    ],
)
def test_two_layouts_that_disagree_are_refused_until_one_is_chosen(change, cause, tmp_path):
    examples = two_layouts(tmp_path, lambda examples: [examples[0]._replace(**change), *examples[1:]])
    with pytest.raises(zoo.ZooError, match=f"{cause}. Choose with --reader voc or --reader coco"):
        zoo.inspect_data(tmp_path)
    assert read_back(tmp_path, reader="voc") == set(examples)
    assert read_back(tmp_path, reader="COCO") == {examples[0]._replace(**change), *examples[1:]}


def test_the_layout_that_explains_more_wins_and_the_other_is_named(tmp_path):
    two_layouts(tmp_path, list)
    next(tmp_path.rglob("p0.xml")).unlink()
    inspection = zoo.inspect_data(tmp_path)
    assert inspection.format == "coco"
    assert "give --reader voc" in "".join(inspection.problems)


@pytest.mark.parametrize(
    ("layout", "seed", "fingerprints"),
    [
        ("as_coco", 0, {"test": 1103260832, "train": 3813063695}),
        ("as_folders", 0, {"test": 3810460559, "train": 2638776332}),
        ("as_table_a_split", 0, {"test": 11653280, "train": 555081355}),
        ("as_voc_in_folders", 0, {"test": 1103260832, "train": 3813063695}),
        ("as_yolo", 0, {"test": 1103260832, "train": 3813063695}),
    ],
)
def test_examples_come_as_in_the_first_release(layout, seed, fingerprints, tmp_path):
    """The fingerprints are those that it gave, and that its runs store."""
    rng = Random(seed)
    getattr(Writer(tmp_path, make_examples(rng), rng), layout)()
    splits = tasks.named(zoo.inspect_data(tmp_path).task).open_splits(tmp_path)
    assert {name: split.fingerprint() for name, split in splits.items()} == fingerprints
