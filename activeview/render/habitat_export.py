"""A generated home as the files of an HM3D scene, for habitat-sim to draw."""

import io
import json
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from PIL import Image

from activeview.assets.axes import axes_rotation
from activeview.assets.mesh import Material, Mesh
from activeview.assets.scene import Labels, Scene
from activeview.errors import CacheError
from activeview.writing import write_whole

VERSION = 1  # of what is written; part of the folder's name
_TO_Z_UP = axes_rotation("z", "-y")
_COMPONENTS = {"uint8": 5121, "uint32": 5125, "float32": 5126}


class SceneFiles(NamedTuple):
    colour: Path
    semantic: Path
    text: Path


class _Chunk(NamedTuple):
    """Arrays are (faces, 3 corners, n)."""

    positions: np.ndarray
    uvs: np.ndarray
    colours: np.ndarray
    one_sided: np.ndarray
    material: Material


def export_scene(scene: Scene, digest: str, exports: Path) -> SceneFiles:
    """Writes only the files that are not there yet."""
    folder = exports / f"{VERSION:05}-{digest}"
    files = SceneFiles(
        *(folder / f"{digest}.{end}" for end in ("glb", "semantic.glb", "semantic.txt"))
    )
    contents = (
        lambda: _glb(_colour_chunks(scene.mesh)),
        lambda: _glb(_label_chunks(scene.labels)),
        lambda: _text(scene),
    )
    if all(path.exists() for path in files):
        return files
    try:
        with FileLock(folder / ".lock"):
            for path, content in zip(files, contents, strict=True):
                if not path.exists():
                    write_whole(path, content())
    except OSError as error:
        raise CacheError(
            f"{folder} cannot be written ({error.strerror}): free some space or point "
            "ACTIVEVIEW_CACHE at a writable folder"
        ) from error
    return files


def _text(scene: Scene) -> bytes:
    """An instance's colour is its id."""
    lines = ["HM3D Semantic Annotations"]
    for number, instance in sorted(scene.instances.items()):
        name = " ".join(instance.name.replace('"', " ").split()) or "unknown"
        lines.append(f'{number},{number:06X},"{name}",0')
    return "\n".join([*lines, ""]).encode()


def _colour_chunks(mesh: Mesh) -> Iterator[_Chunk]:
    for number in np.unique(mesh.face_material):
        own, material = np.flatnonzero(mesh.face_material == number), mesh.materials[number]
        uvs = np.zeros((len(own), 3, 2)) if material.texture is None else mesh.uvs[own]
        colours = mesh.colours[own] if len(mesh.colours) else np.full((len(own), 3, 4), 255)
        yield _Chunk(mesh.vertices[mesh.faces[own]], uvs, colours, mesh.one_sided[own], material)


def _label_chunks(labels: Labels) -> Iterator[_Chunk]:
    """All ids go in textures, which habitat-sim reads exactly. It wants vertex colours too."""
    for number in np.unique(labels.face_texture):
        own = np.flatnonzero(labels.face_texture == number)
        if number >= 0:
            ids, uvs = labels.textures[number], labels.uvs[own]
        else:  # a face takes its middle id, which is the commonest if two corners agree
            ids = np.arange(1 << 16).reshape(256, 256)
            rows, columns = np.divmod(np.sort(labels.corner_ids[own])[:, [1, 1, 1]], 256)
            uvs = (np.stack([columns, 255 - rows], axis=2) + 0.5) / 256
        texels = np.stack([ids * 0, ids >> 8, ids & 255], axis=2).astype(np.uint8)
        positions, black = labels.vertices[labels.faces[own]], np.zeros((len(own), 3, 4))
        material = Material((1.0, 1.0, 1.0), texture=texels)
        yield _Chunk(positions, uvs, black, labels.one_sided[own], material)


def _glb(chunks: Iterable[_Chunk]) -> bytes:
    """Written directly, since trimesh cannot give one part both a texture and vertex colours."""
    binary = io.BytesIO()
    lists: dict[str, list] = {}

    def add(kind: str, **entry: object) -> int:
        lists.setdefault(kind, []).append(entry)
        return len(lists[kind]) - 1

    def view(data: bytes) -> int:
        offset = binary.tell()
        binary.write(data + bytes(-len(data) % 4))
        return add("bufferViews", buffer=0, byteOffset=offset, byteLength=len(data))

    def accessor(rows: np.ndarray, dtype: str, **more: object) -> int:
        kind = f"VEC{rows.shape[1]}" if rows.ndim > 1 else "SCALAR"
        more |= {"componentType": _COMPONENTS[dtype], "count": len(rows), "type": kind}
        return add("accessors", bufferView=view(rows.astype(dtype).tobytes()), **more)

    for chunk in chunks:
        points = (chunk.positions.reshape(-1, 3) @ _TO_Z_UP).astype(np.float32)
        bounds = {"min": points.min(axis=0).tolist(), "max": points.max(axis=0).tolist()}
        attributes = {
            "POSITION": accessor(points, "float32", **bounds),
            "COLOR_0": accessor(chunk.colours.reshape(-1, 4), "uint8", normalized=True),
        }
        finish: dict = {"baseColorFactor": [*map(float, chunk.material.colour[:3]), 1.0]}
        if chunk.material.texture is not None:
            picture = io.BytesIO()
            Image.fromarray(chunk.material.texture[..., :3]).save(picture, "PNG", compress_level=1)
            image = add("images", bufferView=view(picture.getvalue()), mimeType="image/png")
            finish["baseColorTexture"] = {"index": add("textures", source=image)}
            uvs = chunk.uvs.reshape(-1, 2) * [1, -1] + [0, 1]
            attributes["TEXCOORD_0"] = accessor(uvs, "float32")
        # habitat-sim culls every back face, so a face with two sides is written twice.
        faces = np.arange(len(points)).reshape(-1, 3)
        indices = accessor(np.r_[faces, faces[~chunk.one_sided, ::-1]].ravel(), "uint32")
        material = add("materials", pbrMetallicRoughness=finish)
        primitive = {"attributes": attributes, "indices": indices, "material": material}
        add("nodes", mesh=add("meshes", primitives=[primitive]))
    add("scenes", nodes=list(range(len(lists["nodes"]))))
    add("buffers", byteLength=binary.tell())
    text = json.dumps({"asset": {"version": "2.0"}, "scene": 0, **lists}).encode()
    text += b" " * (-len(text) % 4)
    body = struct.pack("<I4s", len(text), b"JSON") + text
    body += struct.pack("<I4s", binary.tell(), b"BIN") + binary.getvalue()
    return struct.pack("<4s2I", b"glTF", 2, 12 + len(body)) + body
