import struct
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from activeview.assets.textures import decode_texture
from activeview.osr.photos import PhotoError, read_photo
from tests.osr.albums import write_photo

UPRIGHT = np.zeros((32, 48, 3), np.uint8)
UPRIGHT[:16, :16] = 255


@pytest.mark.parametrize("suffix", ["JPG", "png", "webp", "tif"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, UPRIGHT[:, ::-1]),
        (3, UPRIGHT[::-1, ::-1]),
        (4, UPRIGHT[::-1]),
        (5, UPRIGHT.swapaxes(0, 1)),
        (7, UPRIGHT[::-1, ::-1].swapaxes(0, 1)),
        (6, np.rot90(UPRIGHT)),
        (8, np.rot90(UPRIGHT, -1)),
    ],
)
def test_a_phone_photo_is_turned_upright(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert np.array_equal(np.asarray(read_photo(path)) > 127, UPRIGHT > 127)


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "expected"),
    [
        ("L", 90, "jpg", (90, 90, 90)),
        ("1", 1, "png", (255, 255, 255)),
        ("I;16", 90 * 257, "png", (90, 90, 90)),
        ("I;16B", 90 * 257, "tif", (90, 90, 90)),
        ("I", 90, "tif", (90, 90, 90)),
        ("F", 0.4, "tif", (102, 102, 102)),
        ("P", (200, 30, 10), "gif", (200, 30, 10)),
        ("CMYK", (0, 255, 255, 0), "jpg", (255, 0, 0)),
        ("RGBA", (0, 0, 255, 51), "png", (204, 204, 255)),
        ("LA", (0, 0), "png", (255, 255, 255)),
    ],
)
def test_every_mode_keeps_its_colour(tmp_path, mode, colour, suffix, expected):
    Image.new(mode, (8, 8), colour).save(path := tmp_path / f"a.{suffix}")
    photo = read_photo(path)
    assert photo.mode == "RGB"
    np.testing.assert_allclose(photo.getpixel((4, 4)), expected, atol=2)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_read_photo_exif_tag_of_wrong_type(tmp_path, suffix):
    orientation = struct.pack("<HHII", 0x0112, 3, 1, 6)
    text_resolution = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + text_resolution + bytes(4)
    Image.fromarray(np.rot90(UPRIGHT)).save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert np.array_equal(np.asarray(read_photo(path)) > 127, UPRIGHT > 127)


@pytest.mark.parametrize("metadata", ["exif", "icc_profile", "pnginfo"])
def test_read_photo_and_texture_unusual_png_metadata(tmp_path, metadata):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", " " * (3 << 20), zip=True)
    options = {"exif": b"not a TIFF header", "icc_profile": bytes(3 << 20), "pnginfo": text}
    Image.fromarray(UPRIGHT).save(path := tmp_path / "a.png", **{metadata: options[metadata]})
    assert np.array_equal(read_photo(path), UPRIGHT)
    assert np.array_equal(decode_texture(path.read_bytes())[..., :3], UPRIGHT)


def test_read_photo_png_metadata_over_limit(tmp_path):
    Image.fromarray(UPRIGHT).save(tmp_path / "a.png", icc_profile=bytes(65 << 20))
    with pytest.raises(PhotoError, match="over 64 MiB of metadata"):
        read_photo(tmp_path / "a.png")


def test_a_palettes_transparent_colour_is_white(tmp_path):
    Image.new("P", (8, 8), (9, 9, 9)).save(tmp_path / "a.png", transparency=0)
    assert read_photo(tmp_path / "a.png").getpixel((0, 0)) == (255, 255, 255)


def test_a_large_jpeg_is_scaled_whole(tmp_path):
    Image.fromarray(UPRIGHT.repeat(20, 0).repeat(20, 1)).save(tmp_path / "a.jpg")
    bright = np.asarray(read_photo(tmp_path / "a.jpg", size=24))[..., 0] > 127
    assert bright.shape == (24, 24) and bright[:12, :8].all() and bright.sum() == 96


def test_what_cannot_be_read_is_named(tmp_path):
    whole = write_photo(tmp_path / "whole.jpg", (64, 64)).read_bytes()
    heic = b"\0\0\0\x18ftypheic" + bytes(40)
    for content, cause in [(whole[:-400], "cut short"), (b"", "damaged"), (heic, "HEIC")]:
        (tmp_path / "a.jpg").write_bytes(content)
        with pytest.raises(PhotoError, match=rf"a\.jpg.*{cause}"):
            read_photo(tmp_path / "a.jpg")
    with pytest.raises(PhotoError, match=r"gone\.jpg: No such file"):
        read_photo(tmp_path / "gone.jpg")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_200, 60_000])
def test_an_oversized_photo_is_refused_by_its_header(tmp_path, side):
    small = write_photo(tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    (tmp_path / "a.png").write_bytes(small[:12] + header + checksum + small[33:])
    with pytest.raises(PhotoError, match="170 megapixels"):
        read_photo(tmp_path / "a.png")
