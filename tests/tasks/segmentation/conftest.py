import pytest

from tests.tasks.segmentation import scenes


@pytest.fixture(scope="session")
def painted(tmp_path_factory):
    return scenes.write(tmp_path_factory.mktemp("painted"))
