import pytest

from tests.loading.toy import Toy
from zoo.loading import formats


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Makes `m.toy`, in the working folder, a file of the Toy that it returns."""
    model = Toy()
    monkeypatch.setattr(formats, "FORMATS", [model.as_format(), *formats.FORMATS])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.toy").write_bytes(b"toy")
    return model
