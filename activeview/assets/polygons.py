"""PLY, OFF and STL files, through trimesh."""

import io
import re
import struct

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from trimesh.exchange.ply import load_ply
from trimesh.exchange.stl import load_stl

from activeview.assets.files import MeshSource
from activeview.assets.mesh import (
    LIGHT_GREY,
    WHITE,
    Material,
    Part,
    require_few_parts,
    require_few_triangles,
    require_few_vertices,
)
from activeview.assets.surface import triangulate
from activeview.assets.texture_files import TextureLoader
from activeview.errors import MeshError

_CHANNELS = ("red", "green", "blue", "alpha")
_COLOR_NAMES = (
    _CHANNELS,
    ("diffuse_red", "diffuse_green", "diffuse_blue", "diffuse_alpha"),
    ("r", "g", "b", "a"),
)
_UV_NAMES = ("s", "t", "u", "v", "texture_u", "texture_v")
_CUT_SHORT = "it holds less than its header says: the file is cut short"
_STRUCT_CODES = {
    "char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I",
    "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I",
    "float": "f", "float32": "f", "double": "d", "float64": "d",
}  # fmt: skip


def read_stl(data: bytes, source: MeshSource) -> list[Part]:
    triangle_count = int.from_bytes(data[80:84], "little")
    binary_size = 84 + 50 * triangle_count
    if triangle_count and len(data) >= binary_size:
        require_few_triangles(triangle_count)
        data = data[:binary_size]  # some exporters append padding
    elif b"endsolid" in (text := data.lower()):
        require_few_triangles(text.count(b"endfacet"))
    elif b"endfacet" in text:
        raise MeshError("the ASCII STL file has no endsolid line: it is truncated")
    elif len(data) != binary_size:
        raise MeshError(
            f"its STL header declares {triangle_count:,} triangles ({binary_size:,} bytes), but it "
            f"has {len(data):,} bytes: it is truncated or damaged"
        )
    loaded = load_stl(io.BytesIO(data))
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    return [Part(solid["vertices"][solid["faces"]], Material()) for solid in solids]


def read_ply(data: bytes, source: MeshSource) -> list[Part]:
    end = re.search(rb"end_header[ \t]*\r?\n?", data)
    if end is None:
        raise MeshError("it has no whole PLY header")
    header = data[: end.start()]
    for name, count in re.findall(rb"(?m)^element +(\S+) +(\d+)", header):
        (require_few_triangles if name == b"face" else require_few_vertices)(int(count))
    elements = _read_elements(header, data[end.end() :])
    vertex, face, strips = (elements.get(name, {}) for name in ("vertex", "polygon", "tristrips"))
    has_strips = not face.get("length")
    if has_strips:
        face = strips
    if not vertex.get("length") or not face.get("length"):
        return []
    vertices = _columns(vertex, ("x", "y", "z"))
    polygons = _lists(face, "vertex_ind")
    if vertices is None or polygons is None:
        raise MeshError("its vertices have no x, y and z, or its faces no vertex_indices")
    if len(polygons) < face["length"] or len(polygons[-1]) < 3:
        raise MeshError(_CUT_SHORT)
    if has_strips:
        polygons = _triangulate_strips(polygons)
        face = {"properties": {}}  # a strip's properties do not index its triangles
    normals = _columns(vertex, ("nx", "ny", "nz"))
    vertex_colours, face_colours = _read_colors(vertex, source), _read_colors(face, source)
    vertex_uvs, corner_uvs = _columns(vertex, _UV_NAMES, least=2), _lists(face, "texcoord")
    has_uvs = vertex_uvs is not None or corner_uvs is not None
    textures = _load_textures(header, source) if has_uvs else {}
    texture_indices = np.zeros(len(polygons), np.int64)
    if len(textures) > 1 and (numbers := _columns(face, ("texnumber",), least=1)) is not None:
        texture_indices = numbers[:, 0].astype(np.int64).clip(-1, len(textures))
    sides = np.array([len(polygon) for polygon in polygons])
    require_few_triangles((sides - 2).clip(0).sum())
    group_keys = sides.astype(np.int64) << 32 | (texture_indices + 1)
    distinct_keys = np.unique(group_keys[sides >= 3])
    require_few_parts(len(distinct_keys))
    parts = []
    for key in distinct_keys:
        chosen = np.flatnonzero(group_keys == key)
        texture = textures.get(texture_indices[chosen[0]])
        indices = np.array(polygons[chosen].tolist(), np.int64)
        if indices.min() < 0:
            raise MeshError("a face has a negative vertex index")
        # trimesh's own triangles would cover the notches of concave polygons.
        places = np.arange(indices.size).reshape(indices.shape)
        corners, origin = triangulate(vertices[indices.ravel()], places)
        faces, uvs, colours = indices.ravel()[corners], None, None
        if texture is not None and corner_uvs is not None:
            uvs = np.array(corner_uvs[chosen].tolist(), np.float64).reshape(-1, 2)[corners]
        elif texture is not None and vertex_uvs is not None:
            uvs = vertex_uvs[faces]
        elif face_colours is not None:
            colours = face_colours[chosen[origin], None].repeat(3, axis=1)
        elif vertex_colours is not None:
            colours = vertex_colours[faces]
        plain = uvs is None and colours is None
        material = Material(LIGHT_GREY if plain else WHITE, texture=texture)
        face_normals = None if normals is None else normals[faces]
        parts.append(Part(vertices[faces], material, uvs, face_normals, colours))
    return parts


def _triangulate_strips(strips: np.ndarray) -> np.ndarray:
    """Return the (F, 3) triangles of triangle strips, in which the index -1 restarts a strip."""
    indices = np.concatenate([np.append(-1, strip) for strip in strips]).astype(np.int64)
    triangles = sliding_window_view(indices, 3)
    starts = np.flatnonzero((triangles >= 0).all(axis=1))
    require_few_triangles(len(starts))
    restarts = np.flatnonzero(indices < 0)
    odd_mask = (starts - restarts[np.searchsorted(restarts, starts) - 1]) % 2 == 0
    triangles = triangles[starts]
    triangles[odd_mask] = triangles[odd_mask, ::-1]
    return triangles


def _read_elements(header: bytes, body: bytes) -> dict[str, dict]:
    """The file's tables, as trimesh parses them."""
    # trimesh insists on UTF-8 even in comments.
    header = re.sub(rb"(?m)^(comment|obj_info).*\n", b"", header)
    # Under another name it leaves the faces alone: it fails on the UVs of unlike polygons.
    header = header.replace(b"element face", b"element polygon")

    def parse(header: bytes, body: bytes) -> dict[str, dict]:
        stream = io.BytesIO(header + b"end_header\n" + body)
        return load_ply(stream, skip_materials=True)["metadata"]["_ply_raw"]

    if b"format binary" in header:
        try:
            return parse(header, body)
        except ValueError:  # in binary, trimesh needs every polygon to have as many corners
            rows = _spelt_out(header, body)
            header = re.sub(rb"binary_\w+", b"ascii", header)
    else:
        rows = [row for row in body.splitlines() if row.strip()]
    if len(rows) < sum(map(int, re.findall(rb"(?m)^element \S+ +(\d+)", header))):
        raise MeshError(_CUT_SHORT)
    return parse(header, b"\n".join(rows))


def _spelt_out(header: bytes, body: bytes) -> list[bytes]:
    """A binary body as the rows of an ASCII one."""
    order, stream, rows = ">" if b"big_endian" in header else "<", io.BytesIO(body), []

    def take(kind: str, count: int = 1) -> tuple:
        layout = f"{order}{count}{_STRUCT_CODES[kind]}"
        try:
            return struct.unpack(layout, stream.read(struct.calcsize(layout)))
        except struct.error:
            raise MeshError(_CUT_SHORT) from None

    for element in header.decode().split("\nelement ")[1:]:
        (_, length), *properties = (line.split() for line in element.splitlines())
        for _ in range(int(length) if properties else 0):
            row: list[float] = []
            for _, kind, *rest in properties:
                row += take(rest[0] if kind == "list" else kind)
                if kind == "list":
                    row += take(rest[1], int(row[-1]))
            rows.append(" ".join(map(str, row)).encode())
    return rows


def _load_textures(header: bytes, source: MeshSource) -> dict[int, np.ndarray | None]:
    """Return the texture of each `TextureFile` comment, by the faces' `texnumber`."""
    names = re.findall(rb"(?im)^comment +TextureFile +(.*\S)", header)
    require_few_parts(len(names))
    loader = TextureLoader(source)
    references = (name.decode("utf-8", "surrogateescape") for name in names)
    return {
        index: loader.load(reference, source.file.name, added=len(names) > 1)
        for index, reference in enumerate(references)
    }


def _lists(element: dict, prefix: str) -> np.ndarray | None:
    """A list property, with one entry for each row."""
    name = next((name for name in element["properties"] if name.startswith(prefix)), None)
    if name is None:
        return None
    lists = element["data"][name]
    lists = lists["f1"] if lists.dtype.names else lists
    return lists if lists.dtype == object else np.atleast_2d(lists)


def _columns(element: dict, names: tuple[str, ...], least: int = 3) -> np.ndarray | None:
    columns = [element["data"][name] for name in names if name in element["properties"]]
    return np.column_stack(columns).astype(np.float64) if len(columns) >= least else None


def _scale_to_8_bits(values: np.ndarray, dtype: str, source: MeshSource) -> np.ndarray:
    if "f" in dtype and values.max() <= 1:
        return values * 255
    if "u2" in dtype and values.max() > 255:
        source.mark_corrected()
        return values / 257
    return values


def _read_colors(element: dict, source: MeshSource) -> np.ndarray | None:
    """Return the element's (N, 4) RGBA colors in 0-255, or None if it has none."""
    dtypes = element["properties"]
    names = next((names for names in _COLOR_NAMES if dtypes.keys() >= set(names[:3])), None)
    if names is None or (colours := _columns(element, names)) is None:
        return None
    color_dtype = dtypes[names[0]]
    alpha_dtype = dtypes.get(names[3], color_dtype)
    if names != _CHANNELS or alpha_dtype != color_dtype:
        source.mark_corrected()
    if alpha_dtype == color_dtype:
        colours = _scale_to_8_bits(colours, color_dtype, source)
    else:
        colours[:, :3] = _scale_to_8_bits(colours[:, :3], color_dtype, source)
        colours[:, 3] = _scale_to_8_bits(colours[:, 3], alpha_dtype, source)
    # Scanners often fill the alpha column with zeros.
    if colours.shape[1] == 3 or not colours[:, 3].any():
        colours = np.c_[colours[:, :3], np.full(len(colours), 255)]
    return colours.round().clip(0, 255)


def _parse_plain_triangles(vertex_rows: list[bytes], face_rows: list[bytes]) -> Part | None:
    """Parse uncolored triangles as two tables, which is several times faster than trimesh.

    Return None for any other rows, valid or not.
    """
    try:
        vertices = np.loadtxt(vertex_rows, np.float64, ndmin=2)
        faces = np.loadtxt(face_rows, np.int32, ndmin=2)
    except ValueError:
        return None
    if vertices.shape[1] != 3 or faces.shape[1] != 4 or (faces[:, 0] != 3).any():
        return None
    indices = faces[:, 1:]
    if indices.min() < 0 or indices.max() >= len(vertices):
        return None
    return Part(vertices[indices], Material(LIGHT_GREY))


def read_off(data: bytes, source: MeshSource) -> list[Part]:
    """An OFF body is an ASCII PLY body, and trimesh keeps colours only when it reads PLY."""
    text = re.sub(rb"#.*", b"", data)
    # ModelNet runs the counts into the keyword: OFF3514 3546 0
    start = re.search(rb"(N?)OFF\s*(\d+)[ \t]+(\d+).*", text)
    start = start or re.match(rb"()\s*(\d+)[ \t]+(\d+).*", text)  # the keyword is optional
    if start is None:
        raise MeshError("it has no OFF header")
    vertex_count, face_count = int(start[2]), int(start[3])
    require_few_vertices(vertex_count)
    require_few_triangles(face_count)
    rows = [row for row in text[start.end() :].splitlines() if row.strip()]
    if len(rows) < vertex_count + face_count:
        raise MeshError(_CUT_SHORT)
    if not vertex_count or not face_count:
        return []
    face_rows = rows[vertex_count : vertex_count + face_count]
    if not start[1] and (part := _parse_plain_triangles(rows[:vertex_count], face_rows)):
        return [part]
    geometry = ["x", "y", "z", *(["nx", "ny", "nz"] if start[1] else [])]
    vertex_channels = _CHANNELS[: len(rows[0].split()) - len(geometry)]
    # Colours count only if every face has one.
    faces = map(bytes.split, face_rows)
    face_channels = _CHANNELS[: max(0, min(len(face) - 1 - int(face[0]) for face in faces))]
    header = [
        "ply",
        "format ascii 1.0",
        f"element vertex {vertex_count}",
        *(f"property double {name}" for name in (*geometry, *vertex_channels)),
        f"element face {face_count}",
        "property list int int vertex_indices",
        *(f"property double {name}" for name in face_channels),
        "end_header",
    ]
    return read_ply(b"\n".join([*map(str.encode, header), *rows]), source)
