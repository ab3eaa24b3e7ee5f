"""A step is the same on any number of threads, and in any process."""

import shutil
import subprocess
import threading

import numpy as np
import pytest
from attrs import evolve

import zoo
from tests.training.batching import batches_of, classifier, detector, noisy_pictures, only_batch
from zoo.data.boxes import PLAIN
from zoo.training import loader
from zoo.training.batches import Batches
from zoo.training.defaults import complete_recipe
from zoo.training.preparation import start


def contents(step):
    return [(batch.images, batch.targets, batch.dropout_seed) for batch in step.batches], step.faults


@pytest.mark.parametrize("fields", [{}, {"mixup": 1}, {"mosaic": 0.5, "mixup": 1}])
def test_a_batch_is_the_same_for_any_number_of_threads(fields):
    targets = [np.float32([[0.2, 0.3, 0.7, 0.9, index % 4, PLAIN]]) for index in range(14)]
    batches = batches_of(detector(), noisy_pictures(14), targets, batch_size=7, accumulate=2, **fields)
    alone, *shared = (contents(evolve(batches, threads=threads).of_step(0)) for threads in (1, 2, 3, 16))
    np.testing.assert_equal(shared, [alone] * 3)


def test_the_pictures_of_one_batch_are_read_at_the_same_time():
    meeting = threading.Barrier(4, timeout=20)

    class Pictures(tuple):
        def __getitem__(self, index):
            meeting.wait()
            return super().__getitem__(index)

    batches = batches_of(classifier(), Pictures(noisy_pictures(4)))
    assert len(only_batch(evolve(batches, threads=4)).images) == 4


@pytest.fixture
def processes(monkeypatch):
    """Those that are started, on a machine of three cores whose steps always wait."""
    started = []

    class Watched(subprocess.Popen):
        def __init__(self, command, *arguments, **options):
            super().__init__(command, *arguments, **options)
            if command[-1].endswith(loader._START):
                started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Watched)
    for name, value in {"_FEWEST_PROCESSES": 2, "_LONGEST_WAIT": 0, "_LARGEST_WAITING_SHARE": 0}.items():
        monkeypatch.setattr(loader, name, value)
    for name in ("cpu_count", "count_threads"):
        monkeypatch.setattr(loader, name, lambda: 3)
    return started


def test_processes_read_what_threads_do_and_one_may_die(recipe, colours, processes, tmp_path, caplog):
    data = shutil.copytree(colours, tmp_path / "data")
    plan = start(complete_recipe(recipe | {"data": str(data), "epochs": 4}), 1)
    batches = Batches(plan.train, plan.task, plan.state.progress.recipe, plan.sizes, "NCHW")
    (data / "red/2.png").write_bytes(b"spoilt")
    skipped = frozenset({5})
    reads = loader.read_ahead(batches, plan, range(24), lambda: skipped)
    actual = [next(reads) for _ in range(12)]
    assert [process.poll() for process in processes] == [None, None]
    assert "has stopped" not in caplog.text
    processes[0].kill()
    actual += reads
    assert caplog.text.count("has stopped") == 1
    assert processes[1].poll() is not None
    expected = [batches.of_step(step, skipped) for step in range(24)]
    assert any(step.faults for step in expected)
    np.testing.assert_equal(list(map(contents, actual)), list(map(contents, expected)))


def test_a_run_in_processes_has_the_same_losses_and_leaves_none_behind(
    recipe, processes, tmp_path, caplog, monkeypatch
):
    def stop(event):
        event.stop()

    def run(name):
        return zoo.train(recipe, out=tmp_path / name, backend="paddle", callbacks=[stop]).losses

    losses = run("processes")
    assert [process.returncode is not None for process in processes] == [True, True]
    assert "has stopped" not in caplog.text
    monkeypatch.setattr(loader, "cpu_count", lambda: 1)
    assert run("threads") == losses
    assert len(processes) == 2
