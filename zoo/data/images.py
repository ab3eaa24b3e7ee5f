"""Pictures as people have them, read as upright 8-bit RGB."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.errors import ZooError, reason
from zoo.data.encoded import BinaryFile, Buffer, Encoded, is_encoded, take_bytes
from zoo.data.image_names import FORMATS
from zoo.data.listing import Folder
from zoo.files.paths import PathLike, as_path

Picture = PathLike | Image.Image | Array | Buffer | BinaryFile | Encoded
Size = tuple[int, int]  # width and height

UPRIGHT = 1  # the EXIF orientation
_ON_ITS_SIDE = (5, 6, 7, 8)  # those that swap the width and the height
JPEG_FORMATS = ("JPEG", "MPO")  # phones write the second


class UnreadableImage(ZooError):
    """One picture cannot be read. Whoever reads many may skip it."""


class Header(NamedTuple):
    """A picture's width and height before any turn, and its EXIF orientation."""

    width: int
    height: int
    orientation: int

    def size(self, frame: str) -> Size:
        """In the frame "upright" or "stored"."""
        return _turn((self.width, self.height), self.orientation if frame == "upright" else UPRIGHT)


@cache
def _readable_formats() -> list[str]:
    import pillow_heif

    Image.init()  # loads Pillow's own plug-ins
    pillow_heif.register_heif_opener()
    return [name for name in FORMATS if name in Image.OPEN]


def iterate_pictures(images: Picture | Iterable[Picture]) -> Iterator[Picture]:
    """One picture, several, or a batch in one array; with each folder replaced by the pictures under it.

    What is yielded may be read later, and on another thread, whatever becomes of its source meanwhile.
    """
    return expand_folders(take_bytes(picture) if is_encoded(picture) else picture for picture in _as_several(images))


def _as_several(images: Picture | Iterable[Picture]) -> Iterable[Any]:
    if isinstance(images, str | os.PathLike | Image.Image) or is_encoded(images) or not isinstance(images, Iterable):
        return [images]
    if isinstance(images, np.ndarray):
        return [np.asarray(images)] if images.ndim < 4 else images
    return images if isinstance(images, Sequence) else map(_copy_pixels, images)


def _copy_pixels(picture: Picture) -> Picture:
    """Once it has yielded a picture, a generator may close it, seek to its next frame, or fill the same array again."""
    if isinstance(picture, np.ndarray):
        return picture.copy()
    if isinstance(picture, Image.Image):
        try:
            return read_image(picture)
        except UnreadableImage:
            return picture  # it fails again in its turn
    return picture


def expand_folders(pictures: Iterable[Picture]) -> Iterator[Picture]:
    """The pictures as given, with each folder replaced by those under it."""
    for picture in pictures:
        if isinstance(picture, str | os.PathLike) and os.path.isdir(folder := as_path(picture, "an image")):
            files = map(Path, Folder(folder).image_paths())
            first = next(files, None)
            if first is None:
                raise ZooError(f"{picture} holds no images. Give image files, or a folder with some under it.")
            yield first
            yield from files
        else:
            yield picture


def read_image(picture: Picture) -> Image.Image:
    """A file, its bytes or a Pillow image as upright RGB: 16 bits as 8, transparency over white, the first frame."""
    source = take_bytes(picture) if is_encoded(picture) else picture
    if not isinstance(source, str | os.PathLike | Image.Image | Encoded):
        raise ZooError(
            "an image is a path, a file's bytes, a binary file, a Pillow image or a uint8 array, "
            f"not {type(picture).__name__}."
        )
    with open_image(source) as image:
        return _to_rgb(ImageOps.exif_transpose(image))


def read_reduced(path: PathLike, reduce: Callable[[Size], Size | None]) -> Image.Image | None:
    """A JPEG file as `read_image` gives it, but at the size that `reduce` makes of its own, and much sooner.

    None for any other file, and where `reduce` gives None.
    """
    with open_image(path) as image:
        if image.format not in JPEG_FORMATS:
            return None
        orientation = _orientation(image)
        upright = reduce(_turn(image.size, orientation))
        if upright is None:
            return None
        size = _turn(upright, orientation)
        # The decoder scales by a power of two, and pads the last row and column. `whole` leaves that padding out.
        _, whole = image.draft(None, size) or (None, None)
        return _to_rgb(ImageOps.exif_transpose(image.resize(size, Image.Resampling.LANCZOS, whole)))


def jpeg_size(path: PathLike) -> Size | None:
    """Upright, from the header alone. None for any other format."""
    with open_image(path) as image:
        return _turn(image.size, _orientation(image)) if image.format in JPEG_FORMATS else None


def stored_size(path: PathLike) -> Header:
    """No pixel is decoded."""
    with open_image(path) as image:
        # Pillow decodes a whole PNG to look for EXIF data, and has turned a TIFF's size already.
        if image.format == "TIFF" or (image.format == "PNG" and "exif" not in image.info):
            return Header(*image.size, UPRIGHT)
        return Header(*image.size, _orientation(image))


def upright_size(path: PathLike) -> Size:
    return stored_size(path).size("upright")


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else UPRIGHT


def _turn(size: Size, orientation: int) -> Size:
    """From the stored size to the upright one, or back."""
    width, height = size
    return (height, width) if orientation in _ON_ITS_SIDE else (width, height)


@contextmanager
def open_image(picture: PathLike | Image.Image | Encoded) -> Iterator[Image.Image]:
    name = "a Pillow image" if isinstance(picture, Image.Image) else picture
    remedy = "Check the file, or save it again as JPEG or PNG."
    if isinstance(picture, Encoded):
        if picture.fault:
            raise UnreadableImage(f"cannot read {picture.name}: {picture.fault}")
        name, remedy = picture.name, picture.remedy or remedy
    try:
        if isinstance(picture, Image.Image):
            yield picture
            return
        # Given a path, Pillow maps some uncompressed TIFFs into memory, and then garbles the rotated ones.
        file = io.BytesIO(picture.content) if isinstance(picture, Encoded) else as_path(picture).open("rb")
        with file, Image.open(file, formats=_readable_formats()) as image:
            if image.width * image.height > limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            yield image
        return
    except Image.DecompressionBombError:
        subject = f"the picture in {name}" if isinstance(picture, Encoded) else name
        message = f"{subject} has more than the limit of {limits.IMAGE_PIXELS:,} pixels. Scale it down, or cut it up."
        raise UnreadableImage(message) from None
    except UnidentifiedImageError:
        cause = "it is not a picture in a format that we read"
    except Exception as error:  # Pillow's decoders raise many kinds
        cause = reason(error)
    raise UnreadableImage(f"cannot read {name}: {cause}. {remedy}")


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    """The modes I and F have no fixed range. By custom, integers hold 16 bits, and floats run to 1 or to 255."""
    values = np.nan_to_num(np.asarray(image, np.float64))  # [height, width]
    brightest = values.max()
    if image.mode == "F" and brightest <= 1:
        white = 1.0
    elif image.mode == "F" and brightest <= 255:
        white = 255
    else:
        white = max(65535, brightest)
    grey = np.rint(np.clip(values / white, 0, 1) * 255).astype(np.uint8)
    transparent_value = image.info.get("transparency")
    if isinstance(transparent_value, int):
        grey[values == transparent_value] = 255
    return Image.fromarray(grey)
