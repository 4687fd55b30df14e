"""A scene's .semantic.glb: from the colours of its textures or vertices to instance ids."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from activeview.assets.hm3d_mesh import read_scan
from activeview.assets.hm3d_text import Annotation
from activeview.assets.scene import Labels
from activeview.assets.textures import decode_picture, linear_to_srgb


def read_labels(path: Path, annotations: dict[int, Annotation]) -> Labels:
    ids = np.array(list(annotations), np.uint16)
    listed = np.array([each.colour for each in annotations.values()], np.int64)
    palette = listed[:, None] >> (16, 8, 0) & 255
    texture_ids = partial(_texture_ids, table=_id_table(palette, ids))
    scan = read_scan(path, partial(decode_picture, convert=texture_ids))
    corner_ids = np.zeros((len(scan.faces), 3), np.uint16)
    painted = [(c, c.colours) for c in scan.chunks if c.texture < 0 and c.colours is not None]
    if painted:
        vertex_ids = _vertex_ids(np.concatenate([colours for _, colours in painted]), palette, ids)
        for chunk, colours in painted:
            own, vertex_ids = np.split(vertex_ids, [len(colours)])
            corner_ids[chunk.span] = own[chunk.faces]
    return Labels(
        vertices=scan.vertices,
        faces=scan.faces,
        one_sided=np.ones(len(scan.faces), bool),
        corner_ids=corner_ids,
        face_texture=scan.by_face([chunk.texture for chunk in scan.chunks]),
        uvs=scan.uvs if scan.textures else np.empty((0, 3, 2), np.float32),
        textures=tuple(scan.textures),
    )


def _packed(colours: np.ndarray) -> np.ndarray:
    """Colours in 0-255, as little-endian RGB texels read."""
    return np.rint(colours).astype(np.int32) @ np.array([1, 1 << 8, 1 << 16], np.int32)


def _id_table(palette: np.ndarray, ids: np.ndarray) -> np.ndarray:
    table = np.zeros(1 << 24, np.uint16)
    table[_packed(palette)] = ids
    table[0] = 0
    return table


def _texture_ids(picture: Image.Image, table: np.ndarray) -> np.ndarray:
    """At full size, since scaling would blend colours into ones that mean nothing."""
    texels = picture.convert("RGB").tobytes("raw", "RGBX")
    return table[np.frombuffer(texels, "<u4") & 0xFFFFFF].reshape(picture.height, picture.width)


def _vertex_ids(colours: np.ndarray, palette: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """HM3D's are linear. Other tools round those to 8 bits, or write sRGB: the best fit wins."""
    table, written = _id_table(palette, ids), _packed(colours * 255)
    steps = np.linspace(0, 1, 4096)
    linear_palette = np.interp(palette / 255, linear_to_srgb(steps), steps) * 255
    readings = (
        table[_packed(linear_to_srgb(colours) * 255)],
        _id_table(linear_palette, ids)[written],
        table[written],
    )
    return max(readings, key=np.count_nonzero)
