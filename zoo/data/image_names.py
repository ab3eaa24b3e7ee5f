"""Which files are pictures, by their names."""

import re
from functools import cache

from PIL import Image

# Pillow knows many more, among them EPS, which it would hand to Ghostscript to run.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "HEIF")
# Listed even where Pillow cannot read them, so that they are reported and not passed over.
_OTHER_EXTENSIONS = {".mpo", ".heic", ".heif", ".hif", ".avif", ".jxl"}


@cache
def extensions() -> tuple[str, ...]:
    readable = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}
    return tuple(sorted(readable | _OTHER_EXTENSIONS))


@cache
def extension_pattern() -> str:
    """A regular expression for any of the extensions, with its dot."""
    return f"(?:{'|'.join(map(re.escape, extensions()))})"


def is_image_name(name: str) -> bool:
    return name.lower().endswith(extensions()) and not name.startswith(".")


def mentions_images(text: str) -> bool:
    return bool(re.search(rf"\w{extension_pattern()}\b", text, re.I))


def stem_of(name: str) -> str:
    """A file's name without its extension."""
    return name.rpartition(".")[0] or name
