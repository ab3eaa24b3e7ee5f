from PIL import Image

from tests import support


def test_a_picture_named_from_home_keeps_its_place_in_a_written_data_set(cli, tmp_path, monkeypatch):
    """Windows's shells pass a tilde on."""
    Image.new("RGB", (40, 30)).save(tmp_path / "a.png")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    detector = support.ROOT / "tests/stored/1/detector.safetensors"
    code, _, err = cli("predict", detector, "~/a.png", "--engine", "openvino", "--out", f"{tmp_path}/out/")
    assert code == 0, err
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"a.png", "a.txt", "classes.txt", "data.yaml"}
