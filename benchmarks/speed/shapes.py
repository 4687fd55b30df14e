"""Generated chairs of 500 to 1,000,000 triangles, so that no figure rests on the starter data."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.speed.harness import Scope

TRIANGLES = (500, 10_000, 100_000, 1_000_000)
COLOURS = ((0.55, 0.35, 0.2), (0.7, 0.2, 0.2), (0.3, 0.3, 0.35), (0.8, 0.75, 0.6))
_TEXTURE_SIDE = 512
_SUFFIXES = (".obj", ".glb", ".gltf", ".off", ".ply", ".stl")
# (centre, half sizes, roundness from 0 for a box to 1 for an ellipsoid). Five make a chair.
_LAYOUT = (
    ((0, 0, 0), (0.5, 0.05, 0.5), 0.3),
    ((0, 0.1, 0.02), (0.44, 0.08, 0.42), 0.7),
    ((0, 0.85, -0.46), (0.5, 0.25, 0.05), 0.4),
    ((-0.5, -0.05, 0), (0.04, 0.65, 0.48), 0.3),
    ((0.5, -0.05, 0), (0.04, 0.65, 0.48), 0.3),
    *(((x, 0.35, -0.46), (0.025, 0.35, 0.025), 0.6) for x in np.linspace(-0.4, 0.4, 8)),
    *(((0, -0.45, z), (0.5, 0.025, 0.025), 0.6) for z in np.linspace(-0.4, 0.4, 4)),
    *(
        ((x, y, z), (0.08, 0.08, 0.08), 1.0)
        for x, y, z in itertools.product((-0.5, 0.5), (-0.72, 0.62), (-0.42, 0.42))
    ),
)


class Piece(NamedTuple):
    vertices: np.ndarray
    normals: np.ndarray
    uvs: np.ndarray
    faces: np.ndarray


def written_meshes(scope: Scope) -> dict[str, Path]:
    """Files by labels such as "10,000 triangles, textured OBJ", small first, then the user's."""
    meshes = {}
    for triangles, finish, (suffix, write) in itertools.product(
        TRIANGLES[: scope.size(len(TRIANGLES), 2)],
        ("plain", "textured"),
        {"obj": write_obj, "glb": write_glb}.items(),
    ):
        path = scope.scratch / "shapes" / f"{triangles}-{finish}" / f"chair.{suffix}"
        if not path.exists():
            write(path, triangles, finish == "textured")
        meshes[f"{triangles:,} triangles, {finish} {suffix.upper()}"] = path
    for path in sorted(scope.meshes.rglob("*")) if scope.meshes else ():
        if path.suffix.lower() in _SUFFIXES:
            meshes[str(path.relative_to(scope.meshes))] = path
    return meshes


def write_obj(path: Path, triangles: int, textured: bool, seed: int = 0) -> None:
    """As in ShapeNet, each face is there twice: its back has another winding and material."""
    path.parent.mkdir(parents=True, exist_ok=True)
    library = [f"newmtl m{at}\nKd {r} {g} {b}\n" for at, (r, g, b) in enumerate(COLOURS)]
    for at in range(2 * textured):
        _texture(seed + at).save(path.with_name(f"texture{at}.jpg"))
        library[at] += f"map_Kd texture{at}.jpg\n"
    path.with_suffix(".mtl").write_text("\n".join(library))
    with path.open("w") as file:
        file.write(f"mtllib {path.stem}.mtl\n")
        first = 1
        for at, piece in enumerate(_pieces(triangles // 2, seed)):
            file.write(f"o piece{at}\n" + _lines("v %.6f %.6f %.6f", piece.vertices))
            file.write(_lines("vn %.6f %.6f %.6f", piece.normals))
            if textured:
                file.write(_lines("vt %.6f %.6f", piece.uvs))
            corner = " %d/%d/%d" if textured else " %d//%d"
            for material, faces in ((at % 3, piece.faces), (3, piece.faces[:, ::-1])):
                indices = (faces + first).repeat(corner.count("%"), axis=1)
                file.write(f"usemtl m{material}\n" + _lines("f" + corner * 3, indices))
            first += len(piece.vertices)


def write_glb(path: Path, triangles: int, textured: bool, seed: int = 0) -> None:
    import trimesh  # takes a second, which a process that only reads the files should not pay
    from trimesh.visual.material import PBRMaterial

    materials = [
        PBRMaterial(baseColorTexture=_texture(seed + at), metallicFactor=0)
        if textured and at < 2
        else PBRMaterial(baseColorFactor=(*colour, 1), metallicFactor=0)
        for at, colour in enumerate(COLOURS[:3])
    ]
    scene = trimesh.Scene()
    for at, (vertices, normals, uvs, faces) in enumerate(_pieces(triangles, seed)):
        visual = trimesh.visual.TextureVisuals(uvs if textured else None, materials[at % 3])
        scene.add_geometry(
            trimesh.Trimesh(vertices, faces, vertex_normals=normals, visual=visual, process=False)
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    scene.export(path, include_normals=True)


def _lines(layout: str, rows: np.ndarray) -> str:
    return f"{layout}\n" * len(rows) % tuple(rows.ravel().tolist())


def _texture(seed: int) -> Image.Image:
    random = np.random.default_rng(seed)
    patches = Image.fromarray(random.integers(60, 200, (24, 6, 3), np.uint8))
    grain = random.integers(0, 24, (_TEXTURE_SIDE, _TEXTURE_SIDE, 1), np.uint8)
    return Image.fromarray(np.asarray(patches.resize(grain.shape[:2])) + grain)


def _pieces(triangles: int, seed: int) -> Iterator[Piece]:
    """Superellipsoids that share the triangles equally."""
    random = np.random.default_rng(seed)
    layout = _LAYOUT if triangles > 1000 else _LAYOUT[:5]
    quads = triangles // len(layout) // 2
    bands = max(count for count in range(1, math.isqrt(quads) + 1) if quads % count == 0)
    u, v = np.meshgrid(np.linspace(0, 1, quads // bands + 1), np.linspace(0, 1, bands + 2))
    grid = np.arange(u.size).reshape(u.shape)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    # At each pole, one triangle of every quad has no area.
    faces = np.concatenate([np.dstack([a, b, c])[1:], np.dstack([a, c, d])[:-1]]).reshape(-1, 3)
    turn, rise, ring = 2 * np.pi * u.ravel(), -np.cos(np.pi * v.ravel()), np.sin(np.pi * v.ravel())
    sphere = np.column_stack([ring * np.sin(turn), rise, ring * np.cos(turn)]).round(12)
    for centre, half_sizes, roundness in layout:
        sizes = half_sizes * random.uniform(0.9, 1.1, 3)
        vertices = np.sign(sphere) * np.abs(sphere) ** roundness * sizes + centre
        normals = np.sign(sphere) * np.abs(sphere) ** (2 - roundness) / sizes
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        yield Piece(vertices, normals, np.column_stack([u.ravel(), v.ravel()]) * 2, faces)
