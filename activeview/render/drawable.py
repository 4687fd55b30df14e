"""A mesh as flat arrays that a kernel can index without checks."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from activeview.assets.mesh import MAX_TRIANGLES, Mesh
from activeview.errors import MeshError
from activeview.render.camera import MAX_COORDINATE
from activeview.render.mipmaps import get_mip_sizes, write_mip_chain

# Lower values put a glare over flat faces, since the lamp sits at the camera.
MIN_ROUGHNESS = 0.6
MAX_TEXELS = 2**31 - 1  # lanes index them with int32
_LARGEST = float(np.finfo(np.float32).max)

# An array's shape, and its least and greatest value. Whole limits ask for whole numbers.
Rule = tuple[tuple[int, ...], float, float]


class Drawable(NamedTuple):
    """In an object, opaque faces come first: see-through ones are tested against them."""

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    uvs: np.ndarray
    colours: np.ndarray  # empty where every corner is opaque white
    face_material: np.ndarray
    one_sided: np.ndarray
    opaque_faces: int
    materials: np.ndarray  # float32 (M, 5): red, green, blue, opacity, roughness ** 4
    material_mips: np.ndarray  # int32 (M, 2): first row of `mips`, and how many
    mips: np.ndarray  # int32 (L, 3): first texel, width, height
    texels: np.ndarray  # uint8 (T, 4)


_built: WeakKeyDictionary[Mesh, Drawable] = WeakKeyDictionary()


def drawable(mesh: Mesh) -> Drawable:
    if mesh not in _built:
        _built[mesh] = _build(mesh, lit=True)[0]
    return _built[mesh]


def unlit_drawable(mesh: Mesh) -> tuple[Drawable, np.ndarray]:
    """A scene's mesh, whose faces keep their order, and which of them are see-through."""
    return _build(mesh, lit=False)


def _build(mesh: Mesh, lit: bool) -> tuple[Drawable, np.ndarray]:
    _check(mesh, lit)
    textures = {id(m.texture): m.texture for m in mesh.materials if m.texture is not None}
    sizes = {key: get_mip_sizes(texture) for key, texture in textures.items()}
    texel_count = sum(width * height for chain in sizes.values() for width, height in chain)
    if texel_count > MAX_TEXELS:
        raise MeshError(f"the mesh has over {MAX_TEXELS:,} texels: shrink its textures")
    texels = np.empty((texel_count, 4), np.uint8)
    mips: list[tuple[int, int, int]] = []
    chains = {id(None): (0, 0)}
    has_transparency = {id(None): False}
    end = 0
    for key, texture in textures.items():
        chains[key] = (len(mips), len(sizes[key]))
        start = end
        for width, height in sizes[key]:
            mips.append((end, width, height))
            end += width * height
        has_transparency[key] = write_mip_chain(texture, texels[start:end])
    table = [
        (*m.colour, m.opacity, np.clip(m.roughness, MIN_ROUGHNESS, 1) ** 4) for m in mesh.materials
    ]
    blended = np.array([m.opacity < 1 or has_transparency[id(m.texture)] for m in mesh.materials])
    blended = blended.take(flat(mesh.face_material, np.int32))
    coloured = mesh.colours.min(initial=255) < 255
    if coloured:
        blended |= mesh.colours[..., 3].min(axis=1) < 255
    order = np.argsort(blended, kind="stable") if lit and blended.any() else slice(None)
    arrays = Drawable(
        vertices=flat(mesh.vertices, np.float32),
        faces=flat(mesh.faces[order], np.int32),
        normals=flat(mesh.normals[order] if lit else np.zeros((0, 3, 3)), np.float32),
        uvs=flat(mesh.uvs[order], np.float32),
        colours=flat(mesh.colours[order] if coloured else np.zeros((0, 3, 4)), np.uint8),
        face_material=flat(mesh.face_material[order], np.int32),
        one_sided=flat(mesh.one_sided[order], bool),
        opaque_faces=int((~blended).sum()),
        materials=np.array(table, np.float32).reshape(len(table), 5),
        material_mips=np.array([chains[id(m.texture)] for m in mesh.materials], np.int32),
        mips=np.array(mips, np.int32).reshape(-1, 3),
        texels=texels,
    )
    return arrays, blended


def flat(array: ArrayLike, dtype: type) -> np.ndarray:
    """In the one layout that kernels are compiled for."""
    return np.require(array, dtype, ["C", "A", "W", "E"])


def require_arrays(owner: object, called: str, rules: dict[str, Rule]) -> None:
    for name, (shape, low, high) in rules.items():
        array, whole = getattr(owner, name), isinstance(low, int)
        sound = not array.size or (
            array.dtype.kind in ("biu" if whole else "biuf")
            and low <= float(array.min()) <= float(array.max()) <= high
        )
        if array.shape != shape or not sound:
            raise MeshError(
                f"{called}.{name} must have shape {shape}, and hold "
                f"{'whole' if whole else 'finite'} numbers from {low:.8g} to {high:.8g}"
            )


def _check(mesh: Mesh, lit: bool) -> None:
    count, any_number = len(mesh.faces), (-_LARGEST, _LARGEST)
    if not 0 < count <= MAX_TRIANGLES:
        raise MeshError(f"mesh.faces must hold 1 to {MAX_TRIANGLES:,} triangles, not {count:,}")
    reach = _LARGEST if lit else MAX_COORDINATE
    rules: dict[str, Rule] = {
        "vertices": ((len(mesh.vertices), 3), -reach, reach),
        "faces": ((count, 3), 0, len(mesh.vertices) - 1),
        "uvs": ((count, 3, 2), *any_number),
        "face_material": ((count,), 0, len(mesh.materials) - 1),
        "one_sided": ((count,), 0, 1),
    }
    if lit:
        rules["normals"] = ((count, 3, 3), *any_number)
    if lit or mesh.colours.size:
        rules["colours"] = ((count, 3, 4), 0, 255)
    require_arrays(mesh, "mesh", rules)
    for material in mesh.materials:
        numbers, texture = (
            (*material.colour, material.opacity, material.roughness),
            material.texture,
        )
        if len(numbers) != 5 or not all(abs(float(number)) <= _LARGEST for number in numbers):
            raise MeshError("a material needs a finite RGB colour, opacity and roughness")
        if texture is not None and not (
            texture.size and texture.shape[2:] == (4,) and texture.dtype == np.uint8
        ):
            raise MeshError("a material's texture must be uint8 RGBA, with shape (H, W, 4)")
