"""Python 3.10 gets older packages. This is where those cannot be the oracle that the newest are."""

import json
import zipfile
from importlib.metadata import version

import pytest
from packaging.version import Version


def _installed(package):
    return Version(version(package))


# ONNX Runtime 1.23 lacks some ops, and gets others wrong. Its later versions agree with us.
HAS_OLD_RUNTIME = _installed("onnxruntime") < Version("1.24")

# Of tests.oracle.noise.pictures(). The stored outputs are from Pillow 13, and 12 resizes the two tall ones otherwise.
COMPARABLE_PICTURES = slice(3 if _installed("pillow") < Version("13") else None)


def load_in_keras(path):
    """Skips the test if a later Keras wrote the file, as Keras refuses the options that it does not know yet."""
    import keras

    with zipfile.ZipFile(path) as archive:
        writer = Version(json.loads(archive.read("metadata.json"))["keras_version"])
    if _installed("keras").release[:2] < writer.release[:2]:
        pytest.skip(f"Keras {writer} wrote {path.name}, and this one is older")
    return keras.saving.load_model(path)
