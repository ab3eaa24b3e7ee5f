import gc
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

import zoo
from zoo import registry

if (worker := os.environ.pop("PYTEST_XDIST_WORKER", None)) and hasattr(os, "sched_setaffinity"):
    # Each takes its own cores, or the frameworks' threads would spin against each other.
    cores, count = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker[2:]) :: count] or cores)
    os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
zoo.tune_cpu()
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The real data, which is not ours to distribute: ZOO_TEST_DATA, or shared/data beside the checkout."""
    folder = Path(os.environ.get("ZOO_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the real test data is not at {folder}")
    return folder


@pytest.fixture(params=["tf", "paddle"])
def backend(request):
    return request.param


@pytest.fixture(params=["NCHW", "NHWC"])
def layout(request):
    return request.param


@pytest.fixture(scope="module", autouse=True)
def _short_collections():
    """Each validation collects garbage, which would take seconds to walk all that earlier tests left."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_registry():
    entries = dict(registry._entries())
    yield
    registry._entries().clear()
    registry._entries().update(entries)


@pytest.fixture
def cli(capfd):
    """Runs a command in this process, and returns its exit code, stdout and stderr."""
    from zoo.cli.main import run

    def call(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            run([str(argument) for argument in arguments])
        return stop.value.code, *capfd.readouterr()

    return call


@pytest.fixture(scope="session")
def cifar10():
    folder = os.environ.get("ZOO_CIFAR10")
    if not folder:
        pytest.skip("ZOO_CIFAR10 does not name the folder of CIFAR-10's binary files")
    return Path(folder)


COLOURS = {"blue": (60, 60, 200), "green": (60, 200, 60), "red": (200, 60, 60)}


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Class folders of 16 noisy pictures each."""
    folder, rng = tmp_path_factory.mktemp("cölours"), np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir()
        for index in range(16):
            Image.fromarray(np.uint8(rng.integers(-50, 50, (12, 14, 3)) + colour)).save(folder / name / f"{index}.png")
    return folder


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    """Ten pictures with a red and a green square, and two of background."""
    folder, rng = tmp_path_factory.mktemp("squares"), np.random.default_rng(0)
    (folder / "classes.txt").write_text("red\ngreen\n")
    for index in range(12):
        pixels, lines = rng.integers(0, 60, (80, 100, 3), np.uint8), []
        for label in range(2 * (index < 10)):
            side = rng.integers(20, 40)
            x, y = 50 * ((label + index) % 2) + rng.integers(50 - side), rng.integers(80 - side)
            pixels[y : y + side, x : x + side, label] = 255
            lines.append(f"{label} {(x + side / 2) / 100} {(y + side / 2) / 80} {side / 100} {side / 80}")
        Image.fromarray(pixels).save(folder / f"{index}.png")
        (folder / f"{index}.txt").write_text("\n".join(lines))
    return folder
