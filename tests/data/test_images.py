import cv2
import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.oracle import noise
from zoo.data.images import expand_folders, read_image
from zoo.data.preprocessing import normalize, preprocess, resize


def pixels(picture):
    return np.asarray(read_image(picture)).astype(int)


def test_every_sample_reads_as_rgb(data):
    files = list(expand_folders([data / "formats"]))
    assert len(files) == 42
    for file in files:
        image = read_image(file)
        assert image.mode == "RGB", file
        assert np.asarray(image).std() > 0, file


def test_samples_equal_opencv(data):
    names = [
        *(f"exif/Landscape_{index}.jpg" for index in range(9)),
        "exif/Portrait_6.jpg",
        "pillow/pil_sample_cmyk.jpg",
    ]
    names += [
        f"pillow/hopper{end}" for end in ("_orientation_6.jpg", "_gray.jpg", "_16bit.pgm", ".gif", ".webp", ".bmp")
    ]
    for name in [*names, "pillow/tiff_16bit_RGB.tiff", "pillow/16bit.cropped.tif"]:
        expected = cv2.imread(str(data / "formats" / name))[..., ::-1]
        assert np.abs(pixels(data / "formats" / name) - expected).mean() < 1.5, name


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
def test_sixteen_bits_are_scaled_and_not_clipped(suffix, tmp_path):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), np.uint16([[0, 257, 257 * 100, 65535]]))
    assert pixels(tmp_path / f"a{suffix}")[0, :, 0].tolist() == [0, 1, 100, 255]


def test_transparency_lies_over_white(tmp_path):
    rgba = Image.fromarray(np.uint8([[[200, 0, 0, 255], [0, 0, 0, 0], [0, 0, 0, 51]]]))
    assert pixels(rgba).tolist() == [[[200, 0, 0], [255] * 3, [204] * 3]]
    assert pixels(rgba.convert("LA"))[0, 1:].tolist() == [[255] * 3, [204] * 3]
    palette = Image.fromarray(np.uint8([[0, 1]])).convert("P")
    palette.save(tmp_path / "a.png", transparency=0)
    assert pixels(tmp_path / "a.png").tolist() == [[[255] * 3, [1] * 3]]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_orientation_is_applied_once(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.uint8([[0] * 32 + [255] * 32] * 16)).save(tmp_path / f"a{suffix}", exif=exif)
    with (tmp_path / f"a{suffix}").open("rb") as file, Image.open(file) as opened:
        for upright in (pixels(tmp_path / f"a{suffix}"), pixels(opened)):
            assert upright.shape == (64, 16, 3)
            assert upright[0].max() < 9 < 246 < upright[-1].min()


def test_folders_skip_hidden_files_and_survive_a_loop(tmp_path):
    for name in ("b.JPG", "a.png", "._a.png", "notes.txt", "sub/c.jpeg", ".cache/d.png", "__MACOSX/e.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert [path.name for path in expand_folders([tmp_path])] == ["a.png", "b.JPG", "c.jpeg"]


@pytest.mark.parametrize("shape", [(50, 37), (37, 50), (9, 11)])
@pytest.mark.parametrize("size", [(16, 16), (16, 24)])
def test_cropping_equals_timm(shape, size):
    how = zoo.Preprocessing(crop_fraction=0.9, interpolation="bicubic")
    picture = Image.fromarray(noise.uniform("picture", (*shape, 3), 0, 255).astype(np.uint8))
    actual = normalize(np.asarray(resize(picture, size, how)), how).transpose(2, 0, 1)
    support.assert_parity(actual, support.oracle()[" ".join(map(str, ["crop", *shape, *size]))])


def test_a_sliver_is_cropped_without_being_enlarged_whole():
    sliver = np.zeros((1, 2_000_000, 3), np.uint8)
    sliver[:, 999_990:1_000_010] = 255
    assert preprocess(sliver, zoo.describe("darknet53")).min() == pytest.approx(1)


@pytest.mark.parametrize(
    ("channels", "picture"), [(1, (9, 9)), (1, (9, 9, 3)), (3, (9, 9)), (3, (9, 9, 4)), (5, (9, 9, 5))]
)
def test_arrays_get_the_models_channels(channels, picture):
    spec = zoo.describe("darknet53", in_channels=channels, input_size=32)
    np.testing.assert_allclose(preprocess(np.full(picture, 255, np.uint8), spec), np.ones((32, 32, channels)))
