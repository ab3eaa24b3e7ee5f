"""A pass over a data set reads only the files that are new or changed."""

import os
import shutil
import time

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.tasks.segmentation import scenes
from zoo.data import findings
from zoo.data.dataset import Dataset, ListedExamples, find_unreadable
from zoo.training.defaults import complete_recipe
from zoo.training.preparation import start


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def opened(monkeypatch):
    """The files that Pillow opens."""
    names, open_image = [], Image.open

    def watched(file, **options):
        names.append(file.name)
        return open_image(file, **options)

    monkeypatch.setattr(Image, "open", watched)
    return names


def settle():
    """A file that has only just been written is not remembered."""
    time.sleep(0.05)


@pytest.fixture
def paths(colours, tmp_path):
    folder = shutil.copytree(colours / "red", tmp_path / "red")
    settle()
    return sorted(map(str, folder.iterdir()))


def check(paths):
    return find_unreadable(Dataset("red", ListedExamples(paths, np.zeros(len(paths))), ("red",)))


def test_a_repeated_run_opens_no_picture_before_its_first_step(colours, opened):
    recipe = complete_recipe({"model": "resnet_cifar20", "data": str(colours)})
    settle()
    start(recipe, 1)
    assert len(set(opened)) == 48
    opened.clear()
    start(recipe, 1)
    assert opened == []


def test_a_file_that_changed_under_its_old_size_and_time_is_noticed(paths, opened):
    assert check(paths) == {}
    status = os.stat(paths[3])
    with open(paths[3], "r+b") as file:
        file.write(b"spoilt")
    os.utime(paths[3], ns=(status.st_atime_ns, status.st_mtime_ns))
    settle()
    for _ in range(2):  # a fault is never remembered
        opened.clear()
        assert list(check(paths)) == [3]
        assert opened == [paths[3]]


def test_a_file_that_may_still_change_unseen_is_read_again(paths, opened, monkeypatch):
    now = os.stat(paths[0]).st_ctime_ns
    monkeypatch.setattr(findings.time, "time_ns", lambda: now)
    check(paths[:1])
    check(paths[:1])
    assert opened == [paths[0]] * 2


@pytest.mark.parametrize("content", [b"", b"no gzip", b"\x1f\x8b\x08\x00cut short"])
def test_a_damaged_record_is_made_anew(paths, cache, opened, content):
    check(paths)
    (record,) = cache.glob("findings/*")
    record.write_bytes(content)
    assert check(paths) == check(paths) == {}
    assert len(opened) == 2 * len(paths)


def test_a_cache_that_cannot_be_written_stops_nothing(paths, cache):
    cache.write_text("a file, and no folder")
    assert check([*paths, "missing.png"]).keys() == {len(paths)}


def test_old_records_are_removed(colours, cache, monkeypatch):
    monkeypatch.setattr(findings, "_MOST_RECORDS", 2)
    settle()
    for folder in colours.iterdir():
        check([str(folder / "0.png")])
    assert len(list(cache.glob("findings/*"))) == 2


def test_masks_are_surveyed_once_and_again_when_they_change(tmp_path, opened):
    data = scenes.write(tmp_path / "scenes")
    settle()
    first = zoo.inspect_data(data, task="segmentation")
    opened.clear()
    assert zoo.inspect_data(data, task="segmentation") == first
    assert len(opened) == 1  # by which the reader tells masks from photos
    Image.fromarray(np.full((48, 64), 4, np.uint8)).save(data / "masks/train/1.png")
    assert len(zoo.inspect_data(data, task="segmentation").classes) == len(first.classes) + 1
