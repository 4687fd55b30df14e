"""OBJ files and their materials."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from activeview.assets.files import MeshSource
from activeview.assets.mesh import (
    LIGHT_GREY,
    WHITE,
    Material,
    Part,
    convert_shininess,
    require_few_parts,
)
from activeview.assets.surface import triangulate
from activeview.assets.surface_kernels import number_keys
from activeview.assets.texture_files import TextureLoader
from activeview.assets.wavefront_scan import ABSENT, NO_COLOR, Geometry, scan_obj
from activeview.errors import MeshError
from activeview.reading import MAX_TEXT_BYTES

_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_MAP_OPTION = re.compile(
    rf"-(s|o|t|mm|bm|boost|texres)((?:\s+{_NUMBER}(?=\s)){{1,3}})\s+"
    r"|-(?:blendu|blendv|cc|clamp|imfchan|type|colorspace)\s+\w+\s+"
)
_COMMENT = re.compile(r"\s#.*")
_MAP_SUFFIX = re.compile(r"\s(?:#|-[a-z]+\s).*")  # options or a comment after the file name
_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@dataclass
class _Definition:
    """One `newmtl` block, by lower-case keyword, and the file that holds it."""

    library: str
    lines: dict[str, str] = field(default_factory=dict)
    added: bool = False  # whether reader version 0 did not use it

    def numbers(self, keyword: str) -> list[float]:
        words = self.lines.get(keyword, "").partition("#")[0].replace(",", ".").split()
        return [float(word) for word in words if re.fullmatch(_NUMBER, word)]


def read_obj(data: bytes, source: MeshSource) -> list[Part]:
    geometry = scan_obj(_bare_lines(data))
    groups = list(_groups(geometry))
    definitions = _read_libraries(list(map(_text, geometry.libraries)), source)
    has_usemtl = len(geometry.materials) > 1
    textures = TextureLoader(source)
    materials = {
        name: _material(_find_definition(name, definitions, has_usemtl, source), textures)
        for name in dict.fromkeys(name for name, _ in groups)
    }
    if geometry.has_partial_colors:
        source.mark_corrected()
    return [_part(geometry.tables, corners, *materials[name]) for name, corners in groups]


def _bare_lines(data: bytes) -> bytes:
    if data.startswith(_UTF16_BOMS):
        data = data.decode("utf-16").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    # One byte is found far faster than two.
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    return data.replace(b"\\\n", b" ") if b"\\" in data else data


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _groups(geometry: Geometry) -> Iterator[tuple[str, np.ndarray]]:
    """Faces of one material and form, in order of first use: its name and corners (P, sides, 3)."""
    if not len(geometry.faces):
        return
    firsts, sides, spellings, statements = geometry.faces.T
    numbers: dict[bytes, int] = {}
    materials = np.array([numbers.setdefault(name, len(numbers)) for name in geometry.materials])
    forms = number_keys(sides.astype(np.int64) << 32 | spellings)[1]
    distinct, groups = number_keys(materials[statements] << 32 | forms)
    require_few_parts(len(distinct))
    for faces in np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1]):
        places = firsts[faces, None] + np.arange(sides[faces[0]])
        yield _text(geometry.materials[statements[faces[0]]]), geometry.corners.take(places, 0)


def _part(
    tables: list[np.ndarray],
    corners: np.ndarray,
    material: Material,
    scale: np.ndarray,
    offset: np.ndarray,
) -> Part:
    def gathered(kind: int) -> np.ndarray | None:
        indices = corners[..., kind].ravel()
        whole = indices.min() > ABSENT and indices.max() < len(tables[kind])
        return tables[kind].take(indices, 0) if whole else None

    vertices, uvs = gathered(0), None if material.texture is None else gathered(1)
    if vertices is None:
        raise MeshError("a face has a vertex that does not exist: the file is damaged or cut short")
    if vertices.shape[1] < 3:
        raise MeshError("a vertex has under three coordinates: the file is cut short")
    normals, colours = gathered(2) if tables[2].shape[1] == 3 else None, None
    if uvs is not None:
        material, uvs = replace(material, colour=WHITE), uvs * scale + offset
    elif vertices.shape[1] == 6 and (color_mask := vertices[:, 5] != NO_COLOR).any():
        colours = vertices[:, 3:] * (1 if vertices[color_mask, 3:].max() > 1 else 255)
        colours[~color_mask] = np.multiply(material.colour, 255)
        material = replace(material, colour=WHITE, texture=None)
        colours = np.c_[colours, np.full(len(colours), 255)].round().clip(0, 255)
    else:
        material = replace(material, texture=None)
    count, sides = corners.shape[:2]
    places = np.arange(count * sides).reshape(count, sides)
    triangles = None if sides == 3 else triangulate(vertices[:, :3], places)[0]

    def by_face(rows: np.ndarray) -> np.ndarray:
        return rows.reshape(count, 3, -1) if triangles is None else rows.take(triangles, 0)

    optional = (None if rows is None else by_face(rows) for rows in (uvs, normals, colours))
    return Part(by_face(vertices[:, :3]), material, *optional)


def _statements(data: bytes) -> Iterator[tuple[str, str]]:
    for line in _text(_bare_lines(data)).split("\n"):
        if words := line.split(None, 1):
            yield words[0], words[1].rstrip() if len(words) > 1 else ""


def _read_libraries(lines: list[str], source: MeshSource) -> dict[str, _Definition]:
    definitions, mesh = {}, source.file.name
    require_few_parts(len(lines))
    for line in dict.fromkeys(lines):
        # One line may name several libraries, or one with spaces in its name.
        for reference in re.split(r"(?i)(?<=\.mtl)\s+", line):
            # Files that were renamed together still name the old library.
            namesake = PurePosixPath(mesh).stem + ".mtl"
            library = source.find(reference, mesh) or source.find(namesake, mesh)
            if library is None:
                if not reference.startswith("#"):
                    source.missing.add(reference)
                continue
            data = source.read(library, MAX_TEXT_BYTES)
            if is_utf16 := data.startswith(_UTF16_BOMS):
                source.mark_corrected()
            definition = _Definition(library)
            for keyword, rest in _statements(data):
                if keyword.lower() == "newmtl":
                    definition = definitions[rest] = _Definition(library, added=is_utf16)
                else:
                    definition.lines[keyword.lower()] = rest
    return definitions


def _find_definition(
    name: str, definitions: dict[str, _Definition], has_usemtl: bool, source: MeshSource
) -> _Definition:
    """Return the definition for `usemtl name`, where an empty `name` means no such statement."""
    if name in definitions:
        return definitions[name]
    if not has_usemtl and len(definitions) == 1:
        (definition,) = definitions.values()
    elif (uncommented_name := _COMMENT.sub("", name)) in definitions:
        definition = definitions[uncommented_name]
    else:
        if definitions and name:
            source.warnings.add(f"no newmtl statement defines the material {name!r}: it is gray")
        elif definitions and not has_usemtl:
            source.warnings.add(
                f"no usemtl statement selects one of its {len(definitions)} materials: it is gray"
            )
        return _Definition("")
    source.mark_corrected()
    return replace(definition, added=True)


def _load_map(
    definition: _Definition, keyword: str, textures: TextureLoader
) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """Return the texture, UV scale and UV offset of a texture statement."""
    line = definition.lines.get(keyword, "")
    reference, scale, offset = _split_options(line)
    added = definition.added
    # A file name may itself contain " #" or " -", so the whole reference is tried first.
    suffix = _MAP_SUFFIX.search(reference)
    if suffix and textures.find(reference, definition.library, added) is None:
        options = f"{line.removesuffix(reference)} {_COMMENT.sub('', suffix[0])} "
        _, scale, offset = _split_options(" ".join(options.split()) + " ")
        reference = reference[: suffix.start()]
        added = True
    return textures.load(reference, definition.library, added), scale, offset


def _material(
    definition: _Definition, textures: TextureLoader
) -> tuple[Material, np.ndarray, np.ndarray]:
    """The material with its flat colour and its texture, and the texture's UV scale and offset."""
    diffuse = definition.numbers("kd")
    colour = np.clip(np.resize(diffuse or LIGHT_GREY, 3), 0, 1)
    opacity = definition.numbers("d") or [1 - clear for clear in definition.numbers("tr")] or [1]
    shininess = max([0.0, *definition.numbers("ns")]) if any(definition.numbers("ks")) else 0.0
    texture, scale, offset = _load_map(definition, "map_kd", textures)
    if texture is None and max(diffuse, default=0) >= 2:
        textures.source.warnings.add(
            f"Kd {definition.lines['kd']} is clipped to the range 0 to 1: divide it by 255"
        )
    if definition.lines.get("map_ka") and "map_kd" not in definition.lines:
        textures.source.warnings.add(
            f"the ambient texture map_Ka {definition.lines['map_ka']} is not drawn: use map_Kd"
        )
    cutout = _load_map(definition, "map_d", textures)[0]
    if cutout is not None and cutout is not texture:
        alpha = cutout[..., 3] if cutout[..., 3].min() < 255 else cutout[..., 0]
        base = np.full((1, 1, 3), colour * 255).astype(np.uint8) if texture is None else texture
        size = np.maximum(alpha.shape, base.shape[:2])[::-1].tolist()
        layers = (base[..., :3], alpha)
        texture = np.dstack([np.asarray(Image.fromarray(layer).resize(size)) for layer in layers])
        textures.source.hold(texture.nbytes)
    roughness = convert_shininess(shininess)
    return Material(tuple(colour), min(max(opacity[0], 0), 1), roughness, texture), scale, offset


def _split_options(line: str) -> tuple[str, np.ndarray, np.ndarray]:
    """A texture statement's file name, UV scale and UV offset."""
    options = {"s": np.ones(2), "o": np.zeros(2)}
    while option := _MAP_OPTION.match(line):
        if option[1] in options:
            values = [float(word) for word in option[2].split()[:2]]
            options[option[1]][: len(values)] = values
        line = line[option.end() :]
    return line, options["s"], options["o"]
