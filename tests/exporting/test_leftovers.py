"""What a killed writer leaves is removed by the next write to that folder, and nothing else is."""

import errno
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

import zoo
from tests.support import ROOT
from zoo.files.paths import atomic, scratch

# Each writes its first bytes, says so, and waits for a line.
PAUSE = """
import pathlib, sys
def pause(path):
    path.write_text("begun")
    print("paused", flush=True)
    input()
folder = pathlib.Path(sys.argv[1])
"""
WRITERS = {
    "export": """
import zoo, zoo.onnx.export
zoo.onnx.export.build = lambda artifact: pause(next(folder.glob(".*/files")) / "model.onnx")
zoo.export("resnet_cifar32", folder / "m.onnx")
""",
    "atomic": """
from zoo.files.paths import atomic
with atomic(folder / "theirs.txt") as partial:
    pause(partial)
""",
    "scratch": """
from zoo.files.paths import scratch
with scratch() as room:
    pause(room / "model")
""",
}


@contextmanager
def paused(writer, folder):
    command = [sys.executable, "-c", PAUSE + WRITERS[writer], folder]
    environment = os.environ | ({"TMPDIR": str(folder)} if writer == "scratch" else {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as process:
        try:
            assert process.stdout.readline() == "paused\n"
            yield process
        finally:
            process.kill()


def write(folder):
    """The names in the folder after a write to it."""
    with atomic(folder / "ours.txt") as partial:
        partial.write_text("whole")
    return sorted(os.listdir(folder))


def make_old(folder):
    two_days_ago = time.time() - 2 * 24 * 60 * 60
    for path in folder.rglob("*"):
        os.utime(path, (two_days_ago, two_days_ago))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_killed_writers_files_are_removed_by_the_next(writer, tmp_path):
    with paused(writer, tmp_path):
        pass
    assert os.listdir(tmp_path)
    if writer == "export":
        zoo.export("resnet_cifar32", tmp_path / "m.onnx", backend="paddle")
        assert sorted(os.listdir(tmp_path)) == ["m.onnx", "m.onnx.json"]
    else:
        assert write(tmp_path) == ["ours.txt"]


def test_a_live_writer_is_left_alone_however_long_it_takes(tmp_path):
    with paused("atomic", tmp_path) as process:
        write(tmp_path)
        make_old(tmp_path)
        write(tmp_path)
        process.communicate("\n")
    assert (process.returncode, (tmp_path / "theirs.txt").read_text()) == (0, "begun")
    assert write(tmp_path) == ["ours.txt", "theirs.txt"]


@pytest.mark.parametrize("locks", ["work", "are missing", "are always granted"])
def test_a_writer_of_the_same_process_is_left_alone(locks, tmp_path, monkeypatch):
    def flock(*_):
        if locks == "are missing":
            raise OSError(errno.ENOLCK, "No locks available")

    if locks != "work":
        monkeypatch.setattr("fcntl.flock", flock)
    with scratch(tmp_path) as room:
        (room / "model").touch()
        write(tmp_path)
        assert (room / "model").exists()
    assert os.listdir(tmp_path) == ["ours.txt"]


def test_another_machines_files_stay_for_a_day(tmp_path, monkeypatch):
    """Its lock may not be seen from here."""
    with paused("atomic", tmp_path):
        pass
    monkeypatch.setattr("platform.node", lambda: "another machine")
    assert len(write(tmp_path)) == 2
    make_old(tmp_path)
    assert write(tmp_path) == ["ours.txt"]


def test_the_users_files_stay(tmp_path):
    for name in (".partial-download", ".twinzoo-partial-notes", "kept"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "mine.txt").touch()
    (tmp_path / ".twinzoo-partial-000000000000").symlink_to("kept")
    (tmp_path / ".twinzoo-partial-111111111111").touch()
    make_old(tmp_path)
    before = set(tmp_path.rglob("*"))
    write(tmp_path)
    assert set(tmp_path.rglob("*")) == before | {tmp_path / "ours.txt"}


def test_a_temporary_folder_that_cannot_be_made_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(zoo.ZooError, match="set TMPDIR"), scratch():
        pass
