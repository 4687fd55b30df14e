"""What the CUDA kernels are given: many views, each of one of many meshes."""

from typing import Any, NamedTuple

from numba import cuda

from activeview.render.shading import Colour

Array = Any  # on the device


class MeshArrays(NamedTuple):
    """The fields of a `Drawable` that the kernels read."""

    vertices: Array
    faces: Array
    normals: Array
    uvs: Array
    colours: Array
    face_material: Array
    one_sided: Array
    materials: Array
    material_mips: Array
    mips: Array
    texels: Array


# A view has a span, its first and end row, in each mesh array and then in each of these.
OPAQUE, POINTS, LISTED, TARGETS = range(len(MeshArrays._fields), len(MeshArrays._fields) + 4)


class Batch(NamedTuple):
    """Samples are counted by view, row and column, and then downwards within a pixel."""

    pool: MeshArrays  # one buffer of whole meshes, seen as each kind of array
    spans: Array  # int64 (views, 15, 2)
    cameras: Array  # float32 (views, 3, 7)
    targets: Array  # int64 (N, 2): the image that shows a view, after how many quarter turns
    points: Array  # float32 (P, 3): each view's projected vertices
    listed: Array  # int32 (teams, L): each view's faces by the team that draws them, or -1
    counts: Array  # int32 (views, 2, teams): the opaque and the see-through faces listed
    nearness: Array  # int32 (samples,): the bits of inverse depth, which sort as it does
    ids: Array  # int32 (samples,): face + 1
    layers: Array  # int64 (MAX_LAYERS, samples): glass, nearest first, as nearness and ~face
    images: Array  # uint8 (N, size, size, 3)
    near: float
    background: Colour


# A function that is compiled by itself may not return a slice.
@cuda.jit(device=True, inline="always")
def own(array: Array, spans: Array, field: int) -> Array:
    return array[spans[field, 0] : spans[field, 1]]


@cuda.jit(device=True, inline="always")
def mesh_of(pool: MeshArrays, spans: Array) -> MeshArrays:
    return MeshArrays(
        own(pool.vertices, spans, 0),
        own(pool.faces, spans, 1),
        own(pool.normals, spans, 2),
        own(pool.uvs, spans, 3),
        own(pool.colours, spans, 4),
        own(pool.face_material, spans, 5),
        own(pool.one_sided, spans, 6),
        own(pool.materials, spans, 7),
        own(pool.material_mips, spans, 8),
        own(pool.mips, spans, 9),
        own(pool.texels, spans, 10),
    )
