"""Meshes built directly, and a float64 ray caster that shares no code with the rasteriser."""

from dataclasses import replace

import numpy as np

from activeview.assets import Material, Mesh
from activeview.assets.scene import Labels, Scene

SQUARE = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], float)[[[0, 1, 2], [0, 2, 3]]]
SQUARE_UVS = (SQUARE[..., :2] + 1) / 2


def mesh_of(triangles, materials=None, face_material=None, **corner_arrays):
    """Triangles (F, 3, 3) just as given: not centred, scaled or smoothed."""
    triangles = np.asarray(triangles, np.float32)
    count = len(triangles)
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    arrays = {
        "normals": normals[:, None].repeat(3, axis=1),
        "uvs": np.zeros((count, 3, 2)),
        "colours": np.full((count, 3, 4), 255, np.uint8),
        **corner_arrays,
    }
    return Mesh(
        vertices=triangles.reshape(-1, 3),
        faces=np.arange(3 * count).reshape(-1, 3),
        face_material=np.zeros(count, int) if face_material is None else np.array(face_material),
        one_sided=np.zeros(count, bool),
        materials=tuple(materials or [Material()]),
        **arrays,
    )


def panes(*layers):
    """Squares that face +Z, from (z, material) pairs."""
    return mesh_of(
        np.concatenate([SQUARE + np.array([0, 0, z]) for z, _ in layers]),
        [material for _, material in layers],
        np.arange(len(layers)).repeat(2),
        uvs=np.tile(SQUARE_UVS, (len(layers), 1, 1)),
    )


def soup(seed, count=30):
    """Triangles of several colours that cut through each other."""
    random = np.random.default_rng(seed)
    materials = [Material(tuple(random.uniform(0.1, 0.7, 3))) for _ in range(count)]
    triangles = random.uniform(-0.4, 0.4, (count, 1, 3)) + random.normal(0, 0.2, (count, 3, 3))
    return mesh_of(triangles, materials, range(count))


def labels_of(mesh, ids=None, **changes):
    """Each face is an instance of its own, unless `ids` says otherwise."""
    count = len(mesh.faces)
    ids = np.arange(1, count + 1) if ids is None else np.array(ids)
    corner_ids = np.broadcast_to(ids.reshape(count, -1), (count, 3)).astype(np.uint16)
    plain = (np.full(count, -1, np.int32), np.zeros((0, 3, 2), np.float32), ())
    return replace(Labels(mesh.vertices, mesh.faces, mesh.one_sided, corner_ids, *plain), **changes)


def scene_of(mesh, labels=None):
    unlit = replace(mesh, normals=np.zeros((0, 3, 3), np.float32))
    return Scene("test", labels or labels_of(mesh), {}, None, lambda: unlit)


def opaque(rgb):
    return np.dstack([rgb, np.full(rgb.shape[:2], 255)]).astype(np.uint8)


def look_at(eye, target=(0, 0, 0), up=(0, 1, 0)):
    """Poses (1, 4, 4) of one camera."""
    back = np.subtract(eye, target) / np.linalg.norm(np.subtract(eye, target))
    right = np.cross(up, back) / np.linalg.norm(np.cross(up, back))
    pose = np.eye(4)
    pose[:3] = np.c_[right, np.cross(back, right), back, eye]
    return pose[None]


def random_pose(seed, distance):
    eye, up = np.random.default_rng(seed).normal(size=(2, 3))
    return look_at(eye / np.linalg.norm(eye) * distance, up=up)


def rays(cameras, within=(0.5, 0.5)):
    """World directions (H, W, 3) through the same place in every pixel, one unit deep."""
    x, y = np.meshgrid(np.arange(cameras.width) + within[0], np.arange(cameras.height) + within[1])
    step = 2 * np.tan(np.radians(cameras.fov / 2)) / cameras.height
    local = np.dstack([(x - cameras.width / 2) * step, (cameras.height / 2 - y) * step, x * 0 - 1])
    return local @ cameras.poses[0, :3, :3].T


def cast(mesh, cameras, within=(0.5, 0.5)):
    """For each pixel the depth (0 for a miss), the face hit, and its corners' weights."""
    directions, eye = rays(cameras, within), cameras.poses[0, :3, 3]
    depth = np.full(directions.shape[:2], np.inf)
    faces, weights = np.zeros(depth.shape, int), np.zeros(directions.shape)
    for face, corners in enumerate(mesh.vertices[mesh.faces].astype(float)):
        # direction = sum of share * (corner - eye), so the shares sum to 1 / depth.
        shares = directions @ np.linalg.inv(corners - eye)
        distance = 1 / shares.sum(axis=2)
        hit = (shares >= 0).all(axis=2) & (distance >= cameras.near) & (distance < depth)
        depth[hit], faces[hit], weights[hit] = (
            distance[hit],
            face,
            shares[hit] * distance[hit, None],
        )
    return np.where(np.isinf(depth), 0, depth), faces, weights


def interpolate(corner_values, faces, weights):
    return np.einsum("hwc,hwcn->hwn", weights, corner_values[faces])


def lit(colour, normals, cameras, depth):
    """The documented light on a rough surface, in 0-255."""
    directions = rays(cameras)
    length = np.linalg.norm(directions, axis=2)
    with np.errstate(all="ignore"):
        cosine = (
            np.abs((normals * directions).sum(axis=2)) / np.linalg.norm(normals, axis=2) / length
        )
        lamp = 4.7 / (depth * length) ** 2
        linear = np.square(colour) * (0.2 + lamp * cosine)[..., None] + 0.01 * lamp[..., None]
    return np.where(depth[..., None] > 0, 255 * np.sqrt(linear.clip(0, 1)), 0)


def interior(mesh, cameras):
    """The pixels whose four corners all see one face."""
    hits = [cast(mesh, cameras, corner) for corner in ((0, 0), (0, 1), (1, 0), (1, 1))]
    return np.all([(depth > 0) & (faces == hits[0][1]) for depth, faces, _ in hits], axis=0)
