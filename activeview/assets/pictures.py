"""Opening a picture that anyone may have made."""

from functools import cache
from pathlib import Path
from typing import IO

from PIL import Image, PngImagePlugin

MAX_PIXELS = 170_000_000  # just under the size at which Pillow itself refuses
OVER_THE_LIMIT = f"over the limit of {MAX_PIXELS // 10**6} megapixels: scale it down"
# Listed, since whatever the suffix Pillow would hand PostScript to Ghostscript to run.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM", "JPEG2000")
_TEXTURE_FORMATS = ("DDS", "PSD", "PCX", "SGI", "QOI", "TGA")

# Pillow refuses a PNG whose ICC profile or text chunk decompresses to over 1 MiB, and has no
# setting for one file. This is the limit that it already applies to all text chunks together.
MAX_PNG_METADATA_BYTES = 64 << 20
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, MAX_PNG_METADATA_BYTES)


def open_picture(file: Path | str | IO[bytes]) -> Image.Image:
    """Only the header is read, so a wrong format or size is refused at once."""
    picture = Image.open(file, formats=_readable_formats())
    if picture.width * picture.height > MAX_PIXELS:
        picture.close()
        raise Image.DecompressionBombError
    return picture


@cache
def _readable_formats() -> list[str]:
    Image.init()
    return [name for name in (*_FORMATS, *_TEXTURE_FORMATS) if name in Image.OPEN]
