"""Photos as cameras and people save them, read into upright RGB."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from stat import S_ISREG

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from tqdm import tqdm

from activeview.assets.catalogue import UNKNOWN
from activeview.assets.pictures import MAX_PNG_METADATA_BYTES, OVER_THE_LIMIT, open_picture
from activeview.errors import DataError
from activeview.perception.cache import FeatureCache, Fingerprint

MAX_PHOTO_BYTES = 1 << 30
PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".bmp", ".gif"}
    | {".tif", ".tiff", ".ppm", ".pgm", ".pnm", ".jp2"}
)
UNREADABLE_SUFFIXES = frozenset(
    {".heic", ".heif", ".hif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf"}
    | {".rw2"}
)
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class PhotoError(DataError):
    """One photo that cannot be read."""


@dataclass(frozen=True, eq=False)
class Photos:
    """`labels` index a PhotoSet's classes, or are -1. The bottom `banner` pixels are cut off."""

    paths: tuple[Path, ...]
    labels: np.ndarray
    banner: int = 0

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, at: int, size: int | None = None) -> Image.Image:
        return read_photo(self.paths[at], size, self.banner)

    def take(self, indices: Sequence[int] | np.ndarray) -> "Photos":
        chosen = np.asarray(indices, np.int64)
        paths = tuple(self.paths[at] for at in chosen)
        return replace(self, paths=paths, labels=self.labels[chosen])


def unlabelled(paths: Sequence[Path]) -> Photos:
    return Photos(tuple(map(Path, paths)), np.full(len(paths), UNKNOWN))


@dataclass(frozen=True, eq=False)
class PhotoSet:
    """`train`, `val` and `test` hold the known `classes`; `unknown` holds test photos of others."""

    name: str  # cub, cars, aircraft, awa2 or lad, or the name of a folder of classes
    classes: tuple[str, ...]
    train: Photos
    val: Photos
    test: Photos
    unknown: Mapping[str, Photos] = field(default_factory=dict)
    root: Path = Path()  # the folder of the label files
    layout: str = "folders"


def read_photo(path: Path | str, size: int | None = None, banner: int = 0) -> Image.Image:
    """Upright RGB, on white where it is transparent. `size` scales the whole frame to a square."""
    with opened_photo(path) as stored:
        if size and not banner:
            stored.draft(None, (size * 3 // 2,) * 2)  # a large JPEG decodes far faster reduced
        photo = _as_rgb(_apply_orientation(stored))
        if banner:
            photo = photo.crop((0, 0, photo.width, max(photo.height - banner, 1)))
    return photo.resize((size, size), Image.Resampling.BICUBIC) if size else photo


@contextmanager
def opened_photo(path: Path | str) -> Iterator[Image.Image]:
    """Only the header is read, so a wrong format or size is refused at once."""
    with _blamed_on(path), open_picture(path) as stored:
        yield stored


def _apply_orientation(photo: Image.Image) -> Image.Image:
    """Return `photo` upright, or as stored if its EXIF block cannot be parsed.

    `ImageOps.exif_transpose` serializes all the other tags again, and fails on any invalid one.
    """
    photo.load()  # errors in the pixel data must propagate
    try:
        method = _TRANSPOSE_BY_ORIENTATION.get(photo.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # the parser raises unrelated exception types
        return photo
    return photo if method is None else photo.transpose(method)


def _as_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode.startswith(("I", "F")):  # Pillow would clip these at 255, to white
        values = np.nan_to_num(np.asarray(photo, np.float32))
        # 32-bit files do not say which value is white.
        whites = {"F": (1, 255), "I": (255,)}.get(photo.mode, ())
        white = next((level for level in whites if values.max() <= level), 65535)
        photo = Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def photo_digests(paths: Sequence[Path]) -> list[str]:
    """A hash of each file's bytes. A file is read again only once it has been touched."""
    cache = FeatureCache({"encoder": "photo digests"}, views=0, dim=0)
    keys = [os.path.abspath(path) for path in paths]
    prints, new = [], {}
    progress = tqdm(keys, "Checking photos", unit="photo", leave=False, delay=2)
    for key, remembered in zip(progress, cache.fingerprints(keys), strict=True):
        found = remembered.get("photos", Fingerprint())
        with _blamed_on(key):
            status = os.stat(key)
            if not S_ISREG(status.st_mode):  # a pipe or a device may never end
                raise PhotoError(f"{key} is not a plain file: remove it")
            stamp = repr((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            if found.stamp != stamp:
                found = new[key] = Fingerprint(stamp=stamp, digest=_digest(key, status.st_size))
        prints.append(found)
    cache.remember_fingerprints("photos", new)
    return [found.digest for found in prints]


def _digest(path: str, size: int) -> str:
    if size > MAX_PHOTO_BYTES:
        raise PhotoError(f"{path} is over the limit of {MAX_PHOTO_BYTES >> 30} GiB: scale it down")
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@contextmanager
def _blamed_on(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (PhotoError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise PhotoError(f"{path} is {OVER_THE_LIMIT}") from error
    except UnidentifiedImageError as error:
        raise PhotoError(
            f"{path} is damaged, or in a format that cannot be read, such as HEIC or camera raw: "
            "export it as JPEG or PNG, or remove it"
        ) from error
    except Exception as error:  # Pillow fails on damaged files with errors of every kind
        if isinstance(error, OSError) and error.strerror:
            raise PhotoError(f"cannot read {path}: {error.strerror}") from error
        if "MAX_TEXT_" in str(error):  # a plain ValueError that names Pillow's limit
            raise PhotoError(
                f"{path} has over {MAX_PNG_METADATA_BYTES >> 20} MiB of metadata: save it without"
            ) from error
        raise PhotoError(
            f"{path} is damaged or cut short ({error}): copy it again or remove it"
        ) from error
