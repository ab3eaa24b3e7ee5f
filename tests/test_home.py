"""Jobs that need no cache run where the home folder cannot be written."""

import os

import pytest

from tests.support import python

SCRIPT = """
import os, sys, numpy as np, zoo
from zoo.files import plots
home, (backend, kind, folder) = os.environ["HOME"], sys.argv[1:]
model = zoo.build("resnet_cifar20", backend, depth=8, width=2)
zoo.Predictor(model).predict(np.zeros((32, 32, 3), np.uint8))
zoo.export(model, f"{folder}/export", kind)
plots.curves(f"{folder}/curves.png", [{"step": 1, "loss": 1.0, "learning_rate": 0.1}])
assert os.environ["HOME"] == home
"""


@pytest.mark.parametrize(
    ("backend", "kind"), [("paddle", "paddle"), pytest.param("tf", "savedmodel", marks=pytest.mark.exhaustive)]
)
def test_predicting_exporting_and_plotting_need_no_home(backend, kind, tmp_path, monkeypatch):
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "KERAS_HOME", "MPLCONFIGDIR", "HF_HOME"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "home").touch()  # not even root can make a folder in a file
    python("-c", SCRIPT, backend, kind, tmp_path, env={"HOME": str(tmp_path / "home")})
    assert sorted(os.listdir(tmp_path)) == ["curves.png", "export", "home"]
