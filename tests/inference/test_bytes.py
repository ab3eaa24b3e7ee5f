"""Pictures as a web server has them: bytes and open files."""

import codecs
import gzip
import io
import os
import tempfile

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageSequence

import zoo
from zoo.base import limits
from zoo.data import encoded
from zoo.data.images import read_image
from zoo.inference.drawing import draw
from zoo.quantization.calibration import read_samples


@pytest.fixture(scope="module")
def predictor():
    return zoo.Predictor("resnet_cifar32", backend="paddle", batch_size=2)


@pytest.fixture
def photo(tmp_path):
    """Stored 40 wide and 24 high, and shown on its side."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(noise(0)).save(tmp_path / "photo.jpg", exif=exif)
    return tmp_path / "photo.jpg"


def noise(seed):
    return np.random.default_rng(seed).integers(0, 256, (24, 40, 3), np.uint8)


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def spooled(content):
    file = tempfile.SpooledTemporaryFile(max_size=10)  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


def pipe(content):
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    return open(reading, "rb", buffering=0)


class Trickle:
    """It has nothing but `read`, which gives less than is asked for. Like Flask's request.stream, it refuses 0."""

    def __init__(self, content):
        self._file = io.BytesIO(content)

    def read(self, size):
        assert size
        return self._file.read(min(size, 7))


def unzipping(content):
    return gzip.GzipFile(fileobj=Forward(gzip.compress(content)))


class Forward(io.BytesIO):
    def seek(self, *arguments):
        raise io.UnsupportedOperation


class Upload:
    """Like werkzeug's FileStorage, it iterates, has the name of a form field, and passes all else to its stream."""

    name, filename = "field", "cat.jpg"

    def __init__(self, content):
        self.stream = io.BytesIO(content)

    def __getattr__(self, name):
        return getattr(self.stream, name)

    def __iter__(self):
        return iter(self.stream)


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO, spooled, pipe, Trickle, unzipping, Upload])
def test_bytes_and_files_give_what_the_path_gives(predictor, photo, wrap):
    (expected,) = predictor.predict(photo)
    given = [wrap(photo.read_bytes()) for _ in range(5)]
    for pictures in (given[0], [given[1]]):
        (result,) = predictor.predict(pictures)
        assert (result.predictions, result.size, result.image) == (expected.predictions, (24, 40), None)
    np.testing.assert_array_equal(predictor.preprocess(given[2]), predictor.preprocess(photo))
    (sample,), (expected_sample,) = read_samples(predictor.spec, given[3]), read_samples(predictor.spec, photo)
    np.testing.assert_array_equal(sample.pixels, expected_sample.pixels)
    assert draw(given[4], ()).tobytes() == draw(photo, ()).tobytes()
    for file in given:
        assert not getattr(file, "closed", False)
        if hasattr(file, "close"):
            file.close()


def test_a_file_is_read_from_where_it_stands_and_left_there():
    first, second = png(noise(1)), png(noise(2))
    file = io.BytesIO(first + second)
    file.seek(len(first))
    np.testing.assert_array_equal(read_image(file), noise(2))
    assert file.tell() == len(first)
    file.seek(4)
    with pytest.raises(zoo.ZooError, match=r"from byte 4, where it stood: call seek\(0\)"):
        read_image(file)


def test_a_file_at_its_end_is_read_from_its_start_with_a_warning(caplog):
    file = io.BytesIO()
    Image.fromarray(noise(1)).save(file, "PNG")
    np.testing.assert_array_equal(read_image(file), noise(1))
    assert "stands at its end" in caplog.text


def closing_files(folder):
    for seed in range(6):
        (folder / "frame.png").write_bytes(png(noise(seed)))
        with (folder / "frame.png").open("rb") as file:
            yield file


def closing_images(folder):
    for file in closing_files(folder):
        with Image.open(file) as image:
            yield image


def one_buffer(folder):
    buffer = bytearray()
    for seed in range(6):
        buffer[:] = png(noise(seed))
        yield buffer


def one_array(folder):
    frame = noise(0)
    for seed in range(6):
        frame[:] = noise(seed)
        yield frame


def pages(folder):
    first, *others = (Image.fromarray(noise(seed)) for seed in range(6))
    first.save(folder / "pages.tif", save_all=True, append_images=others)
    with Image.open(folder / "pages.tif") as image:
        yield from ImageSequence.Iterator(image)


@pytest.mark.parametrize("frames", [closing_files, closing_images, one_buffer, one_array, pages])
def test_a_generator_may_close_or_reuse_what_it_yielded(predictor, tmp_path, frames):
    assert list(predictor.stream(frames(tmp_path))) == predictor.predict([noise(seed) for seed in range(6)])


def test_each_fault_is_named_in_its_turn_and_no_bytes_are_shown(predictor, photo):
    class Asynchronous:
        async def read(self, size):
            return b""

    used = Trickle(b"abc")
    used.read(3)
    closed = io.BytesIO(photo.read_bytes())
    closed.close()
    with photo.open() as text:
        faults = [
            (b"secret" * 1000, "the 6,000 bytes given: it is not a picture"),
            (photo.read_bytes()[:-200], "truncated"),
            (b"", "there are none"),
            (io.BytesIO(), "the BytesIO given: it is empty"),
            (Upload(b"secret"), "the open file 'cat.jpg': it is not a picture"),
            (used, "was read to its end already"),
            (text, "photo.jpg': it is open in text mode"),
            (codecs.getreader("utf-8")(io.BytesIO(b"\xff\xd8")), "text mode"),
            (codecs.getreader("latin-1")(io.BytesIO(b"\xff\xd8")), "text mode"),
            (closed, "closed file"),
            (Asynchronous(), "await file.read()"),
        ]
        *results, last = predictor.predict([*(picture for picture, _ in faults), photo], skip_unreadable=True)
        with pytest.raises(zoo.ZooError, match="text mode"):
            predictor.predict(text)
    for result, (_, cause) in zip(results, faults, strict=True):
        assert cause in result.error
        assert "secret" not in result.error
        assert result.size is None
    assert last.predictions


def test_the_limits_hold_for_bytes_and_for_a_stream_that_never_ends(monkeypatch):
    class Endless:
        def read(self, size):
            return bytes(size)

    monkeypatch.setattr(limits, "IMAGE_PIXELS", 24 * 40 - 1)
    monkeypatch.setattr(encoded, "MOST_BYTES", 2**22)
    with pytest.raises(zoo.ZooError, match="bytes given has more than the limit of 959 pixels"):
        read_image(png(noise(0)))
    with pytest.raises(zoo.ZooError, match="more than the limit of 4,194,304 bytes"):
        read_image(Endless())
