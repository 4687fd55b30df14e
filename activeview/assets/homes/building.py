"""From a layout to a scene."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from activeview.assets.homes.furnishing import Layout
from activeview.assets.homes.lighting import RoomLight
from activeview.assets.homes.models import model
from activeview.assets.homes.pieces import Piece, Pose, Room
from activeview.assets.homes.shell import Patch, room_patches, to_world
from activeview.assets.homes.things import Thing
from activeview.assets.homes.walkable import walkable_area
from activeview.assets.mesh import Material, Mesh
from activeview.assets.scene import Instance, Labels, Scene


class _Surface(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    one_sided: np.ndarray
    instance: int


class _Finish(NamedTuple):
    uvs: np.ndarray
    colours: np.ndarray
    face_material: np.ndarray
    materials: tuple[Material, ...]


def numbered(rooms: Layout) -> Iterator[tuple[int, Room, Piece, Thing]]:
    """Each starter object with its instance id. All that the home builds for itself is 0."""
    placed = [(room, piece, piece.thing) for room in rooms for piece in room.pieces if piece.thing]
    return ((number, *rest) for number, rest in enumerate(placed, 1))


def build_scene(name: str, rooms: Layout) -> Scene:
    surfaces, instances = [], {}
    for room in rooms:
        for patch in room_patches(room):
            one_sided = np.full(len(patch.faces), patch.one_sided)
            surfaces.append(_Surface(patch.vertices, patch.faces, one_sided, 0))
        for number, piece, thing in _objects(rooms, room):
            mesh = model(thing)
            vertices = to_world(mesh.vertices, piece.pose, piece.y)
            low, high = vertices.min(axis=0), vertices.max(axis=0)
            instances[number] = Instance(thing.class_name, (low + high) / 2, high - low)
            surfaces.append(_Surface(vertices, mesh.faces, mesh.one_sided, number))
    starts = np.cumsum([0, *(len(surface.vertices) for surface in surfaces[:-1])])
    faces = [surface.faces + start for surface, start in zip(surfaces, starts, strict=True)]
    ids = np.repeat([surface.instance for surface in surfaces], [part.size for part in faces])
    labels = Labels(
        vertices=np.concatenate([surface.vertices for surface in surfaces], dtype=np.float32),
        faces=np.concatenate(faces, dtype=np.int32),
        one_sided=np.concatenate([surface.one_sided for surface in surfaces]),
        corner_ids=ids.astype(np.uint16).reshape(-1, 3),
        face_texture=np.full(len(ids) // 3, -1, np.int32),
        uvs=np.zeros((0, 3, 2), np.float32),
        textures=(),
    )
    return Scene(name, labels, instances, walkable_area(rooms), partial(_bake, rooms, labels))


def _objects(rooms: Layout, room: Room) -> list[tuple[int, Piece, Thing]]:
    return [(at, piece, thing) for at, where, piece, thing in numbered(rooms) if where is room]


def _bake(rooms: Layout, labels: Labels) -> Mesh:
    finishes = [finish for room in rooms for finish in _finishes(room)]
    starts = np.cumsum([0, *(len(finish.materials) for finish in finishes[:-1])])
    indices = [finish.face_material + at for finish, at in zip(finishes, starts, strict=True)]
    return Mesh(
        vertices=labels.vertices,
        faces=labels.faces,
        normals=np.zeros((0, 3, 3), np.float32),
        uvs=np.concatenate([finish.uvs for finish in finishes], dtype=np.float32),
        colours=np.concatenate([finish.colours for finish in finishes]),
        face_material=np.concatenate(indices, dtype=np.int32),
        one_sided=labels.one_sided,
        materials=tuple(material for finish in finishes for material in finish.materials),
    )


def _finishes(room: Room) -> Iterator[_Finish]:
    """In the order of `build_scene`'s surfaces."""
    objects = [(piece, piece.thing, model(piece.thing)) for piece in room.pieces if piece.thing]
    corners = [to_world(mesh.vertices, p.pose, p.y)[mesh.faces] for p, _, mesh in objects]
    patches = list(room_patches(room))
    built = [patch.vertices[patch.faces] for patch in patches if patch.casts_shadow]
    standing = [
        triangles
        for triangles, (_, thing, _) in zip(corners, objects, strict=True)
        if thing.role not in ("ceiling", "window", "door")
    ]
    light = RoomLight(room, built + standing)
    for patch in patches:
        yield _patch_finish(patch, light)
    for triangles, (piece, thing, mesh) in zip(corners, objects, strict=True):
        normals = to_world(mesh.normals.reshape(-1, 3), Pose(yaw=piece.pose.yaw))
        materials = mesh.materials
        if thing.role == "window":
            materials = tuple(replace(m, opacity=0.15) if m.opacity < 1 else m for m in materials)
        yield _Finish(mesh.uvs, light.on_object(triangles, normals), mesh.face_material, materials)


def _patch_finish(patch: Patch, light: RoomLight) -> _Finish:
    colours = light.on_shell(patch.vertices, patch.normals)
    if patch.glows:
        colours[:] = 255
    first = np.zeros(len(patch.faces), np.int32)
    return _Finish(patch.uvs[patch.faces], colours[patch.faces], first, (patch.material,))
