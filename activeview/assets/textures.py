"""Pictures and Basis files to RGBA texels, and sRGB's transfer curve."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from activeview.assets.files import MeshSource
from activeview.assets.pictures import MAX_PIXELS, OVER_THE_LIMIT, open_picture
from activeview.errors import MeshError, import_extra

MAX_TEXTURE_SIDE = 2048
_VERSION_0_MAX_METADATA_BYTES = 1 << 20  # reader version 0 dropped a PNG with a larger chunk
_BASIS_SIGNATURES = (b"sB", b"\xabKTX 20")


def decode_picture(
    data: bytes | None, convert: Callable[[Image.Image], np.ndarray]
) -> np.ndarray | None:
    """None for what is absent or no picture. The format is told from the bytes, not the name."""
    try:
        return convert(open_picture(io.BytesIO(data or b"")))
    except Image.DecompressionBombError as error:
        raise MeshError(f"a texture is {OVER_THE_LIMIT}") from error
    except (OSError, ValueError, SyntaxError):
        return None


def decode_texture(
    data: bytes | None, source: MeshSource | None = None, opaque: bool = False
) -> np.ndarray | None:
    """Return uint8 RGBA (H, W, 4) texels, or None if `data` is absent or cannot be decoded.

    Args:
        data: An image, .basis or KTX 2 file.
        source: The mesh toward whose memory limit the texels count.
        opaque: Set alpha to 255 before downscaling, which would blacken transparent texels.
    """
    convert = partial(_to_rgba, source=source, opaque=opaque)
    if data and data.startswith(_BASIS_SIGNATURES):
        image = _decode_basis(data)
        texels = None if image is None else convert(image)
        if source and image:
            source.mark_corrected()
    else:
        texels = decode_picture(data, convert)
    if source and texels is not None:
        source.hold(texels.nbytes)
    return texels


def _decode_basis(data: bytes) -> Image.Image | None:
    basisu = import_extra("opengl_basisu", "basis")
    try:
        texture = basisu.open(data)
        if texture.width * texture.height > MAX_PIXELS:
            raise MeshError(f"a texture is {OVER_THE_LIMIT}")
        texels = texture.transcode("rgba8").data
    except basisu.BasisuError:
        return None
    return Image.fromarray(texels[::-1] if texture.y_flipped else texels)


def _to_rgba(image: Image.Image, source: MeshSource | None, opaque: bool) -> np.ndarray:
    """Convert to uint8 (H, W, 4), downscaled to MAX_TEXTURE_SIDE."""
    image.load()
    sizes = (len(value) for value in image.info.values() if isinstance(value, str | bytes))
    if source and image.format == "PNG" and max(sizes, default=0) > _VERSION_0_MAX_METADATA_BYTES:
        source.mark_corrected()
    if image.mode.startswith("I"):  # Pillow would clip 16-bit gray to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGBA")
    if opaque:
        is_downscaled = max(image.size) > MAX_TEXTURE_SIDE
        if source and is_downscaled and image.getchannel("A").getextrema() != (255, 255):
            source.mark_corrected()
        image.putalpha(255)
    image.thumbnail((MAX_TEXTURE_SIDE, MAX_TEXTURE_SIDE))
    return np.array(image)


def srgb_to_linear(values: np.ndarray) -> np.ndarray:
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(values: np.ndarray) -> np.ndarray:
    return np.where(values <= 0.0031308, values * 12.92, 1.055 * values ** (1 / 2.4) - 0.055)
