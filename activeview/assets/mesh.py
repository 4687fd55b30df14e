"""The one mesh form that renderers draw, the parts that files give, and their limits."""

from dataclasses import dataclass, field

import numpy as np

from activeview.errors import MeshError

MAX_TRIANGLES = 10_000_000
MAX_VERTICES = 3 * MAX_TRIANGLES
MAX_PARTS = 100_000
LIGHT_GREY = (0.8, 0.8, 0.8)
WHITE = (1.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Material:
    """`colour` is sRGB in 0-1. It multiplies `texture`: uint8 RGBA (H, W, 4), top row first."""

    colour: tuple[float, ...] = LIGHT_GREY
    opacity: float = 1.0
    roughness: float = 1.0
    texture: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Part:
    """Triangles of one material as a file gives them. Arrays are (triangles, 3 corners, n)."""

    positions: np.ndarray
    material: Material
    uvs: np.ndarray | None = None
    normals: np.ndarray | None = None
    colours: np.ndarray | None = None
    one_sided: bool = field(default=False, kw_only=True)  # whether back faces are culled


@dataclass(frozen=True, eq=False)
class Mesh:
    """An object inside the unit sphere, with +Y up and its front towards +Z."""

    vertices: np.ndarray  # float32 (V, 3)
    faces: np.ndarray  # int32 (F, 3)
    normals: np.ndarray  # float32 (F, 3, 3)
    uvs: np.ndarray  # float32 (F, 3, 2); v runs up from the texture's bottom row
    colours: np.ndarray  # uint8 (F, 3, 4), sRGB and alpha; multiplies the material's colour
    face_material: np.ndarray  # int32 (F,), into `materials`
    one_sided: np.ndarray  # bool (F,): the face is culled when seen from behind
    materials: tuple[Material, ...]
    missing: tuple[str, ...] = ()  # textures and material files that could not be read
    warnings: tuple[str, ...] = ()  # invalid or unsupported content that is not drawn


def convert_shininess(shininess: float) -> float:
    """Return the microfacet roughness whose highlight matches a Phong exponent."""
    return (2 / (max(shininess, 0) + 2)) ** 0.25


def require_few_triangles(count: int) -> None:
    if count > MAX_TRIANGLES:
        raise MeshError(f"it has over {MAX_TRIANGLES:,} triangles: decimate it")


def require_few_vertices(count: int) -> None:
    if count > MAX_VERTICES:
        raise MeshError(f"it has over {MAX_VERTICES:,} vertices: decimate it")


def require_few_parts(count: int) -> None:
    if count > MAX_PARTS:
        raise MeshError(f"it has over {MAX_PARTS:,} parts or materials: join them")
