"""Large JPEG files are decoded at a reduced size. What Pillow decodes in full is the reference."""

import shutil

import numpy as np
import pytest
import yaml
from attrs import evolve
from PIL import ExifTags, Image, ImageOps

import zoo
from tests.training.batching import batches_of, classifier, detector, only_batch
from zoo.data import reduction
from zoo.data.images import read_reduced
from zoo.data.reduction import Reducer
from zoo.training.batches import Batches
from zoo.training.defaults import complete_recipe
from zoo.training.preparation import start
from zoo.training.user_fields import gather_fields


def photo(path, size=(643, 481), orientation=1, seed=0, mode="RGB", **options):
    """Smooth, and unlike itself when it is turned or moved."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(coarse).resize(size, Image.BICUBIC).convert(mode).save(path, quality=95, exif=exif, **options)
    return str(path)


def write_photos(folder):
    for index in range(8):
        photo(folder / "ab"[index % 2] / f"{index}.jpg", (323, 241), seed=index)
    return folder


@pytest.fixture(scope="module")
def fields(recipe, tmp_path_factory):
    data = write_photos(tmp_path_factory.mktemp("photos"))
    return recipe | {"data": str(data), "batch_size": 4, "max_steps": 4}


def reducing(batches):
    spec, augmentation = batches.task.spec, batches.recipe.augmentation
    reducer = Reducer(lambda size: augmentation.needed_scale(spec, batches.sizes, size))
    return evolve(batches, dataset=evolve(batches.dataset, reducer=reducer))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("mode", "options"), [("RGB", {}), ("L", {"progressive": True}), ("CMYK", {})])
def test_a_reduced_picture_is_the_upright_one_made_smaller(orientation, mode, options, tmp_path):
    path = photo(tmp_path / "photo.jpg", orientation=orientation, mode=mode, **options)
    full = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    reduced = read_reduced(path, lambda size: (size[0] // 9, size[1] // 9))
    expected = full.resize((full.width // 9, full.height // 9), Image.LANCZOS)
    assert np.abs(np.float32(reduced) - np.float32(expected)).mean() < 1.5


def test_other_pictures_stay_as_they_are(tmp_path):
    reducer = Reducer(lambda size: 100 / min(size))
    for picture in (photo(tmp_path / "photo.png"), photo(tmp_path / "small.jpg", (260, 199)), np.zeros((900, 900, 3))):
        assert reducer.reduce(picture) is picture
    assert reducer.reduce(photo(tmp_path / "turned.jpg", (400, 200), orientation=6)).shape == (200, 100, 3)


@pytest.mark.parametrize("how", [{}, {"min_area": 0.05}, {"crop": "none"}, {"scales": [2]}])
def test_no_crop_is_enlarged_from_a_reduced_picture(how, tmp_path, monkeypatch):
    scales, resize = [], Image.Image.resize
    batches = reducing(batches_of(classifier(size=16), [photo(tmp_path / "photo.jpg")] * 64, **how))
    assert batches.dataset[0].picture.shape[1] < 643 / 2

    def watched(image, size, method, region=None):
        left, top, right, bottom = region or (0, 0, *image.size)
        scales.append(max(size[0] / (right - left), size[1] / (bottom - top)))
        return resize(image, size, method, region)

    monkeypatch.setattr(Image.Image, "resize", watched)
    only_batch(batches)
    assert len(scales) == 64
    assert 0.6 < max(scales) <= 1


@pytest.mark.parametrize("how", [{}, {"mosaic": 1}])
def test_boxes_and_pixels_lie_where_they_do_in_full(how, tmp_path):
    paths = [photo(tmp_path / f"turn{turn}.jpg", (803, 601), orientation=turn, seed=turn) for turn in (1, 3, 6, 8)]
    batches = batches_of(detector(), paths, [np.float32([[0.3, 0.4, 0.7, 0.6, 1, 0]])] * 4, **how)
    full, reduced = only_batch(batches), only_batch(reducing(batches))
    assert 0 < np.abs(full.images - reduced.images).mean() < 1
    np.testing.assert_allclose(reduced.targets["boxes"], full.targets["boxes"], atol=0.5)


def test_the_memory_is_bounded_and_changes_no_pixel(tmp_path, monkeypatch):
    paths = [photo(tmp_path / f"photo{index}.jpg", (400, 200), seed=index) for index in range(3)]
    monkeypatch.setattr(reduction, "_MOST_BYTES", 2 * 100 * 50 * 3)
    reducer = Reducer(lambda size: 0.25)
    first, second = ([reducer.reduce(path) for path in paths] for _ in range(2))
    assert [one is other for one, other in zip(first, second, strict=True)] == [True, True, False]
    np.testing.assert_array_equal(first, second)
    shutil.copy(paths[1], paths[0])
    np.testing.assert_array_equal(reducer.reduce(paths[0]), first[1])


def test_a_new_run_reduces_and_resumes_exactly(fields, tmp_path):
    whole = zoo.train(fields, out=tmp_path / "whole", backend="paddle")
    stored = yaml.safe_load((tmp_path / "whole/recipe.yaml").read_text())
    assert (stored["version"], stored["reduce_jpegs"]) == (2, True)
    part = zoo.train(fields, out=tmp_path / "part", backend="paddle", max_steps=2).losses
    assert part + zoo.train(out=tmp_path / "part", backend="paddle", resume=True, max_steps=4).losses == whole.losses


def test_a_run_and_a_recipe_of_version_1_decode_in_full(fields, tmp_path):
    full = zoo.train(fields, out=tmp_path / "full", backend="paddle", reduce_jpegs=False).losses
    old = zoo.train(fields, out=tmp_path / "old", backend="paddle", version=1, max_steps=2).losses
    assert "reduce_jpegs" not in (tmp_path / "old/recipe.yaml").read_text()
    assert old + zoo.train(out=tmp_path / "old", backend="paddle", resume=True, max_steps=4).losses == full
    for name, stored in (("old", None), ("full", False)):
        repeated = start(complete_recipe(gather_fields(tmp_path / name / "recipe.yaml", {})), 1)
        assert (repeated.state.progress.recipe.data.reduce_jpegs, repeated.train.reducer) == (stored, None)
    reduced = zoo.train(fields, out=tmp_path / "new", backend="paddle").losses
    assert reduced != full
    assert reduced == pytest.approx(full, rel=0.02)


def test_a_transform_gets_the_whole_picture(fields, tmp_path):
    shapes = set()

    def transform(image):
        shapes.add(image.shape)
        return {"image": image}

    zoo.train(fields, out=tmp_path / "a", backend="paddle", transform=transform, max_steps=1)
    assert shapes == {(241, 323, 3)}
    with pytest.raises(zoo.ZooError, match=r"reduce_jpegs .* your transform"):
        zoo.train(fields, out=tmp_path / "b", backend="paddle", transform=transform, reduce_jpegs=True)


def test_a_photo_that_is_cut_short_is_named(fields, tmp_path):
    file = write_photos(tmp_path) / "a/0.jpg"
    file.write_bytes(file.read_bytes()[:-2000])
    with pytest.raises(zoo.ZooError, match=r"1 images .* cannot read .*0\.jpg"):
        start(complete_recipe(fields | {"data": str(tmp_path)}), 1)


def test_a_mask_follows_its_reduced_picture_and_is_scored_in_full(tmp_path):
    mask = np.zeros((480, 640), np.uint8)
    mask[100:300, 250:600] = 1
    for split in ("train", "val"):
        for folder, name, pixels in (("images", "a.jpg", mask * 255), ("masks", "a.png", mask)):
            (tmp_path / split / folder).mkdir(parents=True)
            Image.fromarray(pixels).save(tmp_path / split / folder / name)
    cfg = {"input_size": 64, "preprocessing": {"scale": 1, "mean": [0], "std": [1]}}
    recipe = {"model": "unet_resnet18", "data": str(tmp_path), "cfg": cfg, "color_jitter": 0, "batch_size": 1}
    plan = start(complete_recipe(recipe), 1)
    assert plan.train[0].picture.shape[1] < 320
    assert plan.val[0].picture == str(tmp_path / "val/images/a.jpg")
    batch = only_batch(Batches(plan.train, plan.task, plan.state.progress.recipe, plan.sizes, "NHWC"))
    assert np.mean((batch.images[..., 0] > 127) == batch.targets["mask"]) > 0.995
