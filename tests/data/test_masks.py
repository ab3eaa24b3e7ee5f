"""Segmentation data: its layouts, the values of its masks, and what is said of those that do not fit."""

import json
import re

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from pycocotools.coco import COCO

from tests.data import mask_layouts as layouts
from tests.data.mask_layouts import CLASSES, COLOURS, EXAMPLES, HEIGHT, WIDTH, as_files, in_colours, save, write
from zoo import ZooError
from zoo.data import kinds
from zoo.data.given import GivenData, open_splits
from zoo.data.images import UnreadableImage
from zoo.data.options import ReadOptions

NUMBERS = ("0", "1", "2", "3")
TRUTH = {split: [example.mask for example in examples] for split, examples in layouts.by_split().items()}


def read(data, kind=kinds.MASKS, **options):
    return open_splits(data, kind, ReadOptions(**options))


def problems(splits):
    return "\n".join(splits.find_problems(splits.summarize(splits)))


def assert_truth(splits, classes, convert=np.asarray):
    """The pictures are noise, each its own, so the nearest tells which example one is."""
    assert set(splits) == set(TRUTH)
    for split, examples in layouts.by_split().items():
        dataset = splits[split]
        assert (dataset.classes, len(dataset)) == (classes, len(examples))
        for found in map(dataset.__getitem__, range(len(dataset))):
            pixels = np.asarray(Image.open(found.picture) if isinstance(found.picture, str) else found.picture, int)
            example = min(EXAMPLES, key=lambda each: np.abs(layouts.picture(each) - pixels).sum())
            assert (example.split, found.target.dtype) == (split, np.uint8)
            np.testing.assert_array_equal(found.target, convert(example.mask))
        counted = np.bincount(np.ravel([convert(mask) for mask in TRUTH[split]]), minlength=256)
        np.testing.assert_array_equal(dataset.pixels.total(dataset.indices), counted)


def table(*values, dtype=np.uint8):
    return np.array(values, dtype).__getitem__


# Layouts


@pytest.mark.parametrize(
    ("writer", "layout"),
    [
        (layouts.as_folders, "folders"), (layouts.as_colours, "folders"), (layouts.as_roboflow, "folders"),
        (layouts.as_voc, "voc"), (layouts.as_cvat, "voc"), (layouts.as_paddleseg, "lists"), (layouts.as_table, "lists"),
        (layouts.as_coco, "coco"), (layouts.as_coco_compressed, "coco"), (layouts.as_coco_crowds, "coco"),
        (layouts.as_labelme, "labelme"), (layouts.as_labelme_rectangles, "labelme"), (layouts.as_yolo, "yolo"),
    ],
)  # fmt: skip
def test_every_layout_gives_the_same_examples(writer, layout, tmp_path):
    writer(tmp_path)
    splits = read(tmp_path)
    assert_truth(splits, CLASSES)
    assert_truth(read(tmp_path, reader=layout), CLASSES)
    assert (splits.format, problems(splits), splits["val"].is_by_index) == (layout, "", False)


@pytest.mark.parametrize(
    ("pictures", "masks"),
    [
        ("{split}/images/{name}.JPG", "{split}/masks/{name}.PNG"),
        ("img_dir/{split}/{name}.jpg", "ann_dir/{split}/{name}.png"),
        ("{split}/img/{name}.png", "{split}/ann/{name}.bmp"),
        ("{split}/{name}.jpg", "{split}annot/{name}.png"),
        ("{split}_images/{name}.jpg", "{split}_masks/{name}_mask.gif"),
        ("{Split}Images/{name}.jpg", "{Split}GT/{name}.tif"),
        ("{split}_images/img/{name}.jpg", "{split}_masks/img/{name}.png"),
        ("face_masks/IMAGES/{split}/{name}.jpg", "face_masks/LABELS/{split}/{name}.png"),
        ("seg_data/{split}/{name}.jpg", "seg_data/annotations/trimaps/{name}.png"),
        ("images/{name}.jpg", "gt/{split}/{name}_gt.png"),
        ("leftImg8bit/{split}/ulm/{name}_leftImg8bit.png", "gtFine/{split}/ulm/{name}_gtFine_labelIds.png"),
        ("ISIC_Task1-2_{Split}_Input/{name}.jpg", "ISIC_Task1_{Split}_GroundTruth/{name}_segmentation.png"),
        ("{split}/images/image_{number}.png", "{split}/masks/mask_{number}.png"),
        ("{split}/images/{number}_training.tif", "{split}/1st_manual/{number}_manual1.gif"),
        ("{split}/images/{name}.jpg", "{split}/masks/{name}.jpg.png"),
        ("{split}/images/{name}.jpg", "{split}/masks/{name}_1stHO.png"),
        ("{split}/scans/{name}.jpg", "{split}/Ground Truth/{name}.png"),
        ("{split}/{number}_sat.jpg", "{split}/{number}_mask.png"),
        ("{split}/{name}.jpg", "{split}/{name}.png"),
        ("{split}/{name}.jpg", "{split}/masks/{name}.png"),
        ("{split}/case{number}/image.png", "{split}/case{number}/mask.png"),
        ("{split}/seq{number}/Images/0.jpg", "{split}/seq{number}/Labels/0.png"),
        ("images/{split}/day/{number}/a.jpg", "masks/{split}/day/{number}/a.png"),
    ],
)
def test_folders_as_people_name_them(pictures, masks, tmp_path):
    splits = read(as_files(tmp_path, pictures, masks))
    assert_truth(splits, NUMBERS)
    assert (problems(splits), splits["train"].is_by_index) == ("", True)


def test_of_several_kinds_of_mask_the_ids_for_training_count(tmp_path):
    pictures = "leftImg8bit/{split}/ulm/{name}_leftImg8bit.png"
    for suffix, encode in (
        ("color", in_colours),
        ("instanceIds", table(0, 26000, 26001, 26002, dtype=np.uint16)),
        ("labelIds", table(0, 7, 8, 11)),
        ("labelTrainIds", np.asarray),
    ):
        as_files(tmp_path, pictures, f"gtFine/{{split}}/ulm/{{name}}_gtFine_{suffix}.png", encode)
    splits = read(tmp_path)
    assert_truth(splits, NUMBERS)
    assert re.fullmatch(r".*labelTrainIds.png are read, and not 10 others, .*", problems(splits))


def test_lists_of_names_give_the_splits(tmp_path):
    as_files(tmp_path, "images/{number}.jpg", "annotations/trimaps/{number}.png")
    write(tmp_path / "annotations/train.txt", "0 1 1\n1 1 1\n2 2 1\n")
    write(tmp_path / "annotations/val.txt", "3 1 1\n4 2 1\n9 1 1")
    splits = read(tmp_path)
    assert_truth(splits, NUMBERS)
    assert "val.txt: left out 1 lines without an image and its mask: 9 1 1." in problems(splits)


def test_one_split_can_be_named_and_keeps_its_classes(tmp_path):
    layouts.as_paddleseg(tmp_path / "lists")
    as_files(tmp_path / "folders", "{split}/images/{name}.jpg", "{split}/masks/{name}.png")
    write(tmp_path / "folders/classes.txt", "\n".join(CLASSES))
    for part in ("lists/val_list.txt", "folders/val"):
        (dataset,) = read(tmp_path / part).values()
        assert dataset.classes == CLASSES
        np.testing.assert_array_equal(list(dataset.targets()), TRUTH["val"])


def test_what_has_no_partner_is_named_and_never_paired_across_splits(tmp_path):
    as_files(tmp_path)
    save(tmp_path / "images/train/x.jpg", np.zeros((HEIGHT, WIDTH, 3), np.uint8))
    save(tmp_path / "masks/val/x.png", EXAMPLES[0].mask)
    splits = read(tmp_path)
    assert_truth(splits, NUMBERS)
    assert f"1 images that have no mask: {tmp_path}/images/train/x.jpg" in problems(splits)
    assert f"1 masks that have no image: {tmp_path}/masks/val/x.png" in problems(splits)


def test_a_mask_for_each_class_is_refused(tmp_path):
    for name in ("ant", "cat"):
        as_files(tmp_path, "images/{name}.jpg", f"masks/{name}/{{name}}.png")
    with pytest.raises(ZooError, match=r"has several masks: .*masks/ant/.*masks/cat/"):
        read(tmp_path)


def test_photos_in_a_folder_called_mask_are_no_masks(tmp_path):
    as_files(tmp_path, "face/{name}.jpg", "mask/{name}.jpg", lambda _: layouts.picture(EXAMPLES[0]))
    with pytest.raises(ZooError, match="holds no images with masks"):
        read(tmp_path)
    assert "segmentation" not in problems(read(tmp_path, kinds.CLASSES))


# Values


def shuffled_palette(mask):
    """As a program that makes PNG files smaller leaves it: only the colours in use, in any order."""
    used, indices = np.unique(mask, return_inverse=True)
    return layouts.with_palette(np.uint8(indices.reshape(mask.shape)), np.uint8(layouts.VOC_COLOURS)[used])


@pytest.mark.parametrize(
    ("encode", "classes"),
    [
        (lambda mask: mask.astype(np.uint16), NUMBERS),
        (lambda mask: np.dstack([mask] * 3), NUMBERS),
        (lambda mask: Image.fromarray(mask).convert("RGBA"), NUMBERS),
        (lambda mask: Image.fromarray(mask).convert("LA"), NUMBERS),
        (lambda mask: layouts.with_palette(mask, [(9, 9, 9), (0, 0, 0), (255, 255, 255), (1, 2, 3)]), NUMBERS),
        (lambda mask: in_colours(mask, layouts.VOC_COLOURS), NUMBERS),
        (shuffled_palette, NUMBERS),
        (table(0, 85, 170, 255), ("0", "85", "170", "255")),
        (table(0, 100, 1000, 65535, dtype=np.uint16), ("0", "100", "1000", "65535")),
        (table((0, 0, 0), (0, 0, 255), (0, 255, 0), (255, 0, 0)), ("#000000", "#0000ff", "#00ff00", "#ff0000")),
    ],
)
def test_masks_in_each_mode(encode, classes, tmp_path):
    splits = read(as_files(tmp_path, encode=encode))
    assert_truth(splits, classes)
    assert splits["val"].is_by_index


@pytest.mark.parametrize(
    ("extension", "encode", "classes", "is_noted"),
    [
        ("png", lambda white: white, ("0", "255"), False),
        ("png", lambda white: white > 0, ("0", "1"), False),
        ("png", lambda white: white > 0 if white[0, 0] else white, ("0", "255"), False),
        ("png", lambda white: np.dstack([0 * white] * 3 + [white]), ("0", "255"), False),
        ("jpg", lambda white: white, ("0", "255"), True),
        ("jpg", lambda white: np.dstack([white] * 3), ("0", "255"), True),
        ("png", lambda white: Image.fromarray(white).filter(ImageFilter.SMOOTH), ("0", "255"), True),
    ],
)
def test_black_and_white_masks_are_two_classes(extension, encode, classes, is_noted, tmp_path):
    as_files(
        tmp_path, masks="masks/{split}/{name}." + extension, encode=lambda mask: encode(np.uint8(255 * (mask > 0)))
    )
    splits = read(tmp_path)
    assert_truth(splits, classes, lambda mask: np.uint8(mask > 0))
    assert bool(problems(splits)) == is_noted


@pytest.mark.parametrize("encode", [np.asarray, table(0, 85, 170, 255), table(0, 1, 2, 255), in_colours])
def test_lossy_masks_of_several_classes_are_refused(encode, tmp_path):
    with pytest.raises(ZooError, match=r"masks/train/.*jpg is a JPEG, whose compression changes class ids"):
        read(as_files(tmp_path, masks="masks/{split}/{name}.jpg", encode=encode))


@pytest.mark.parametrize("values", [(0, 1, 2, 255), (*range(21), 255), tuple(range(150)), (0, 128, 255)])
def test_noise_is_not_taken_for_soft_edges(values):
    mask = np.random.default_rng(0).choice(np.uint8(values), (64, 64))
    dataset = read(GivenData([(np.zeros((64, 64), np.uint8), mask)]))["all"]
    np.testing.assert_array_equal(dataset[0].target, (mask + 1.0) // 128 if 128 in values[:2] else mask)


@pytest.mark.parametrize(
    ("stored", "ignore", "classes", "expected"),
    [
        ((0, 255, 2, 1), None, NUMBERS[:3], (0, 255, 2, 1)),
        ((0, 1, 2, 3), 3, NUMBERS[:3], (0, 1, 2, 255)),
        ((0, 1, 2, 3), 2, NUMBERS, (0, 1, 255, 3)),
        ((0, 1, 2, 3), 0, NUMBERS, (255, 1, 2, 3)),
        ((0, 1, 255, 250), 250, NUMBERS[:2], (0, 1, 255, 255)),
        ((0, 255, 128, 255), 128, ("0", "255"), (0, 1, 255, 1)),
        ((0, 1, 2, 65535), None, NUMBERS[:3], (0, 1, 2, 255)),
    ],
)
def test_an_ignored_value_is_no_class(stored, ignore, classes, expected, tmp_path):
    splits = read(as_files(tmp_path, encode=table(*stored, dtype=np.uint16)), ignore=ignore)
    assert_truth(splits, classes, table(*expected))
    assert problems(splits) == ""
    assert splits["val"].subset(np.array([0])).with_targets(np.asarray, classes).ignore == ignore


def test_the_border_of_voc_is_ignored_in_colours_too(tmp_path):
    colours = [*layouts.VOC_COLOURS[:3], (224, 224, 192)]
    assert_truth(read(as_files(tmp_path, encode=table(*colours))), NUMBERS[:3], table(0, 1, 2, 255))


def test_ignore_is_noted_where_no_mask_has_it_and_refused_without_masks(tmp_path):
    assert f"no mask of {tmp_path} holds 9" in problems(read(as_files(tmp_path), ignore=9))
    for data in (tmp_path, GivenData([(np.zeros((8, 8), np.uint8), 0)])):
        with pytest.raises(ZooError, match="ignore does nothing for a task without masks"):
            read(data, kinds.CLASSES, ignore=9)


def test_a_void_class_is_read_as_a_class_with_a_note(tmp_path):
    write(as_files(tmp_path) / "classes.txt", "sky\nroad\ncar\nUnlabelled")
    assert "'Unlabelled' is read as a class. Instead, give --ignore 3" in problems(read(tmp_path))
    assert_truth(read(tmp_path, ignore=3), ("sky", "road", "car"), table(0, 1, 2, 255))
    assert problems(read(tmp_path, ignore=3)) == ""


def lines(form, header=""):
    rows = [
        form.format(id=index, name=name, r=red, g=green, b=blue)
        for index, (name, (red, green, blue)) in enumerate(zip(CLASSES, COLOURS, strict=True))
    ]
    return "\n".join([header, *rows]).lstrip("\n")


def reversed_palette(mask):
    return layouts.with_palette(3 - mask, COLOURS[::-1])


TITLED = [{"title": name, "color": "#" + bytes(colour).hex()} for name, colour in zip(CLASSES, COLOURS, strict=True)]
HEX = "{r:02X}{g:02X}{b:02X}"


@pytest.mark.parametrize(
    ("name", "content", "encode"),
    [
        ("labels.txt", lines("{name}", "__ignore__"), np.asarray),
        ("class_names.txt", lines("{id}: {name}"), np.asarray),
        ("classes.txt", ", ".join(CLASSES), np.asarray),
        ("classes.txt", lines("{name}"), table(0, 85, 170, 255)),
        ("classes.txt", "\n".join(CLASSES[1:]), table(0, 85, 170, 255)),
        ("meta/classes.txt", "1 ant\n2 big bee\n3 cat", np.asarray),
        ("masks/labels.csv", lines("{name};{id}"), np.asarray),
        ("classes.csv", lines("{name}", "name"), np.asarray),
        ("classes.csv", "label,value\nbackground,0\ncat,200\nant,50\nbig bee,100", table(0, 50, 100, 200)),
        ("dataset.json", {"name": "x", "labels": {name: index for index, name in enumerate(CLASSES)}}, np.asarray),
        ("data.yaml", f"names: {list(CLASSES)}", np.asarray),
        ("class_dict.csv", lines("{name},{r},{g},{b}", "name,r,g,b"), np.asarray),
        ("class_dict.csv", lines("{name},{r},{g},{b}", "name,r,g,b"), reversed_palette),
        ("class_dict_seg.csv", lines("{id};{b};{g};{r};{name}", "Classes\nID;Blue;Green;Red;Class name"), in_colours),
        ("colors.csv", lines('{name},"({r}, {g}, {b})"', "class,color"), in_colours),
        ("colors.csv", lines("{r},{g},{b},{name}", "R,G,B,Object"), in_colours),
        ("colors.tsv", lines("{name}\t" + HEX, "label\thex"), in_colours),
        ("label_colors.txt", lines("{r} {g} {b}\t{name}"), in_colours),
        ("label_colors.txt", lines("{id} {r} {g} {b} {name}"), in_colours),
        ("label_colors.txt", lines("{name} {r} {g} {b}", "Name R G B"), in_colours),
        ("palette.txt", lines("{name}: #" + HEX), in_colours),
        ("palette.txt", lines("#" + HEX + " {name}").partition("\n")[2], in_colours),
        ("colormap.json", dict(zip(CLASSES, COLOURS, strict=True)), in_colours),
        ("classes.json", {"classes": TITLED}, in_colours),
    ],
)  # fmt: skip
def test_tables_of_classes_as_people_write_them(name, content, encode, tmp_path):
    write(as_files(tmp_path, encode=encode) / name, content)
    assert_truth(read(tmp_path), CLASSES)


def test_names_and_colours_may_be_in_two_files_which_must_agree(tmp_path):
    write(as_files(tmp_path, encode=in_colours) / "classes.txt", lines("{name}"))
    write(tmp_path / "colors.txt", lines("{r} {g} {b}"))
    assert_truth(read(tmp_path), CLASSES)
    write(tmp_path / "labels.txt", "sky\nroad")
    with pytest.raises(ZooError, match=r"classes\.txt and .*labels\.txt give the masks other classes"):
        read(tmp_path)


@pytest.mark.parametrize(
    "classes",
    [(*NUMBERS, "4"), ("0", "85", "170", "255"), ("__background__", "tench, Tinca tinca", "2 cats", "a: 1", "#5")],
)
def test_written_answers_read_back_with_exactly_their_classes(classes, tmp_path):
    write(as_files(tmp_path, encode=layouts.with_palette) / "classes.txt", "\n".join(classes) + "\n")
    assert_truth(read(tmp_path), classes)


# Masks that do not fit


@pytest.mark.parametrize(
    ("mask", "fault"),
    [
        (np.zeros((16, 24), np.uint8), "is 24x16, and its picture .*x.jpg is 48x32"),
        (np.full((HEIGHT, WIDTH), 7, np.uint8), "has the value 7, which is no class of .*classes.txt"),
        (in_colours(EXAMPLES[0].mask % 2), "has the colour #fa1405"),
        (None, "it is not a picture"),
    ],
)
def test_a_mask_that_does_not_fit_is_named_and_left_out(mask, fault, tmp_path):
    layouts.as_folders(tmp_path)
    save(tmp_path / "images/train/x.jpg", np.zeros((HEIGHT, WIDTH, 3), np.uint8))
    write(tmp_path / "masks/train/x.png", "text") if mask is None else save(tmp_path / "masks/train/x.png", mask)
    splits = read(tmp_path)
    assert_truth(splits, CLASSES)
    assert re.search(f"left out an image: .*masks/train/x.png.*{fault}", problems(splits))


def test_many_masks_that_do_not_fit_are_refused(tmp_path):
    as_files(tmp_path / "small", encode=lambda mask: mask[::2, ::2])
    with pytest.raises(ZooError, match=r"png is 24x16, .* Another 4 masks"):
        read(tmp_path / "small")
    write(as_files(tmp_path / "unnamed") / "classes.txt", "sky\nroad\ncar")
    with pytest.raises(ZooError, match=r"has the value 3, .*--ignore 3"):
        read(tmp_path / "unnamed")


@pytest.mark.parametrize(
    ("usual", "odd", "problem"),
    [
        ((0, 1, 2, 3), (0, 1, 200, 0), "the value 200 is unlike the others.*x.png"),
        ((0, 255, 255, 255), (0, 255, 90, 0), "the value 90 is unlike the others.*x.png"),
        ((0, 255, 255, 255), (0, 1, 1, 0), "left out an image: .*x.png has the value 1"),
        ((0, 1, 1, 1), (0, 255, 255, 0), "1 masks hold only 0 and 255, which is ignored: .*x.png"),
        ((0, 0, 0, 0), (0, 0, 0, 0), "all masks have one value"),
    ],
)
def test_an_odd_value_is_named_where_nothing_states_the_classes(usual, odd, problem, tmp_path):
    as_files(tmp_path, encode=table(*usual))
    save(tmp_path / "images/train/x.jpg", np.zeros((HEIGHT, WIDTH, 3), np.uint8))
    save(tmp_path / "masks/train/x.png", table(*odd)(EXAMPLES[0].mask))
    assert re.search(problem, problems(read(tmp_path)))


def test_blends_between_colours_without_a_table_are_ignored(tmp_path):
    mask = np.zeros((200, 200), np.uint8)
    mask[np.hypot(*np.ogrid[-100:100, -100:100]) < 60] = 1
    colours = np.asarray(Image.fromarray(in_colours(mask)).filter(ImageFilter.SMOOTH_MORE))
    save(tmp_path / "a.png", colours)
    save(tmp_path / "a_mask.png", colours)
    splits = read(tmp_path)
    assert splits["all"].classes == ("#000000", "#fa1405")
    is_blend = (colours != in_colours(mask)).any(axis=2)
    np.testing.assert_array_equal(splits["all"][0].target, np.where(is_blend, 255, mask))
    assert f"a_mask.png: {is_blend.sum()} pixels are ignored" in problems(splits)


def test_a_few_pixels_of_an_unknown_colour_are_ignored(tmp_path):
    layouts.as_colours(tmp_path)
    colours, expected = in_colours(EXAMPLES[3].mask), EXAMPLES[3].mask
    colours[6, 5:25], expected[6, 5:25] = (5, 15, 100), 255
    save(tmp_path / "val_labels/p3_L.png", colours)
    splits = read(tmp_path)
    np.testing.assert_array_equal(splits["val"][0].target, expected)
    assert "p3_L.png: 20 pixels are ignored, such as those with the colour #050f64" in problems(splits)


def test_a_mask_that_is_lost_later_is_unreadable_and_summaries_decode_none(tmp_path):
    splits = read(as_files(tmp_path))
    for file in tmp_path.glob("masks/*/*"):
        file.unlink()
    assert splits.summarize(splits)["val"].per_class == {"0": 2, "1": 1, "2": 0, "3": 2}
    merged = splits["val"].with_targets(table(0, 1, 1, 1, *[255] * 252), NUMBERS[:2])
    assert merged.pixels.total(np.array([0]))[:3].tolist() == [WIDTH * HEIGHT - 280, 280, 0]
    assert merged.fingerprint() != splits["val"].fingerprint()
    with pytest.raises(UnreadableImage, match=r"cannot read .*p3\.png"):
        splits["val"][0]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_fits_the_upright_picture(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(EXAMPLES[0].mask)
    stored.info["exif"] = exif.tobytes()
    upright = np.asarray(ImageOps.exif_transpose(stored))
    ways = {"upright": (upright, {}), "tagged": (EXAMPLES[0].mask, {"exif": exif}), "stored": (EXAMPLES[0].mask, {})}
    for way, (mask, options) in ways.items():
        save(tmp_path / way / "images/a.jpg", layouts.picture(EXAMPLES[0]), exif=exif)
        save(tmp_path / way / "masks/a.png", mask, **options)
        splits = read(tmp_path / way)
        is_open = orientation < 5 and way != "tagged"  # the size does not tell
        assert ("fit both ways" in problems(splits)) == is_open
        np.testing.assert_array_equal(splits["all"][0].target, mask if is_open else upright)


# Outlines


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
def test_real_coco_objects_are_drawn_as_pycocotools_draws_them(data):
    coco = COCO(data / "coco/annotations/instances_val2017.json")
    dataset = read(data / "coco")["val"]
    for index, image in enumerate(coco.dataset["images"]):
        records = coco.imgToAnns[image["id"]]
        covered = np.zeros((len(dataset.classes), image["height"], image["width"]), bool)
        for record in records:
            covered[dataset.classes.index(coco.cats[record["category_id"]]["name"])] |= coco.annToMask(record) > 0
        covered[0] = ~covered.any(axis=0)
        mask = dataset[index].target
        assert np.take_along_axis(covered, mask[None], 0).all()
        assert set(np.unique(mask)) == set(np.flatnonzero(covered.any(axis=(1, 2))))  # none is hidden whole


def edit_coco(root, change):
    layouts.as_coco(root)
    file = root / "annotations/instances_val2017.json"
    content = json.loads(file.read_text())
    change(content["annotations"][0])
    write(file, content)
    return read(root)


@pytest.mark.parametrize(
    "outline",
    [
        {"size": [HEIGHT, WIDTH], "counts": [5, 5]},
        {"size": [HEIGHT, WIDTH], "counts": "ooooooo1"},
        {"size": [WIDTH, HEIGHT], "counts": [WIDTH * HEIGHT]},
        {"counts": "~"},
        [[0, 0, 1e12, 0, 5, 5]],
        [[0, 0, 9, 0, 5, 5, 1]],
        "text",
    ],
)
def test_a_broken_outline_is_named(outline, tmp_path):
    splits = edit_coco(tmp_path, lambda record: record.update(segmentation=outline))
    assert re.search("the mask of p3.jpg in .*val2017.json has an outline that cannot be drawn", problems(splits))


def test_an_object_with_only_a_box_is_ignored(tmp_path):
    splits = edit_coco(tmp_path, lambda record: record.update(segmentation=[]))
    np.testing.assert_array_equal(splits["val"][0].target, 255 * (EXAMPLES[3].mask > 0))
    assert "1 annotations have no segmentation" in problems(splits)


def test_labelme_circles_lines_and_ignored_regions(tmp_path):
    shapes = [
        {"label": "ball", "shape_type": "circle", "points": [[30, 30], [30, 50]]},
        {"label": "wire", "shape_type": "line", "points": [[0, 80], [99, 80]]},
        layouts.labelme_shape("rectangle", "__ignore__", 70, 0, 100, 10),
        layouts.labelme_shape("polygon", "_background_", 28, 28, 32, 32),
    ]
    save(tmp_path / "a.png", np.zeros((100, 100), np.uint8))
    write(tmp_path / "a.json", {"shapes": shapes})
    write(tmp_path / "labels.txt", "__ignore__\n_background_\nwire\nball")
    dataset = read(tmp_path)["all"]
    counts = np.bincount(dataset[0].target.ravel())
    assert (dataset.classes, counts[1], counts[255]) == (("background", "wire", "ball"), 100 * 10, 30 * 10)
    assert counts[2] == pytest.approx(np.pi * 20.5**2 - 16, rel=0.02)


# Data in Python


@pytest.mark.parametrize(
    ("make", "classes"),
    [
        (lambda picture, mask: (picture, mask.astype(np.int64)), NUMBERS),
        (lambda picture, mask: (picture, mask[None].astype(np.float32)), NUMBERS),
        (lambda picture, mask: (picture, np.eye(4)[mask]), NUMBERS),
        (lambda picture, mask: (picture, 85 * mask[..., None]), ("0", "85", "170", "255")),
        (lambda picture, mask: {"image": picture, "annotation": layouts.with_palette(mask), "scene": 3}, NUMBERS),
    ],
)
def test_sequences_of_pictures_and_masks(make, classes):
    data = {
        split: [make(layouts.picture(example), example.mask) for example in examples]
        for split, examples in layouts.by_split().items()
    }
    assert_truth(read(GivenData(data)), classes)
    assert_truth(read(GivenData(data, CLASSES)), CLASSES)


def test_a_sequence_of_files_and_its_mistakes(tmp_path):
    as_files(tmp_path)
    pair = (tmp_path / "images/val/p3.jpg", tmp_path / "masks/val/p3.png")
    np.testing.assert_array_equal(read(GivenData([pair]))["all"][0].target, EXAMPLES[3].mask)
    for target, message in (
        (np.zeros((20, 30), int), "its mask is 30x20, and its picture 48x32"),
        (np.full((HEIGHT, WIDTH), 0.5), "its mask holds fractions"),
        ("cat", "its target is no mask"),
    ):
        with pytest.raises(ZooError, match=f"example 1 of data: {message}"):
            read(GivenData([pair, (pair[0], target)]))["all"]
    for kind in (kinds.CLASSES, kinds.LABEL_SETS, kinds.NUMBERS, kinds.BOXES):
        with pytest.raises(ZooError, match="its target is a mask, and the model is no segmenter"):
            read(GivenData([pair]), kind)["all"]


# Other tasks


@pytest.mark.parametrize("second", ["http://example.org/{name}", "photos/{name}", "small/{name}"])
def test_a_table_of_classes_with_two_columns_of_pictures_has_no_masks(second, tmp_path):
    for name in ("photos/a.png", "small/a.png"):
        save(tmp_path / name, layouts.picture(EXAMPLES[0]))
    write(tmp_path / "train.csv", f"name,copy,label\nphotos/a.png,{second.format(name='a.png')},cat")
    with pytest.raises(ZooError, match="holds no images with masks"):
        read(tmp_path)


@pytest.mark.parametrize("writer", [layouts.as_folders, layouts.as_colours, layouts.as_roboflow, layouts.as_paddleseg])
@pytest.mark.parametrize("kind", [kinds.CLASSES, kinds.BOXES])
def test_another_task_is_told_that_this_is_segmentation_data(writer, kind, tmp_path):
    writer(tmp_path)
    try:
        told = problems(read(tmp_path, kind))
    except ZooError as error:
        told = str(error)
    assert "It looks like segmentation data" in told
