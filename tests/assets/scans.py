"""Tiny scenes in HM3D's layout: a room with a few labelled, coloured boxes."""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from PIL import Image

from tests.assets.navmeshes import write_navmesh
from tests.assets.samples import encoded, write
from tests.assets.test_gltf import Document, pbr


class Box(NamedTuple):
    """In the world frame. `name` is the raw one."""

    name: str
    low: tuple
    high: tuple
    colour: tuple


ROOM = Box("wall", (-4, 0, -4), (4, 2.5, 4), (128, 128, 128))
BOXES = (
    Box("armchair", (-1.5, 0, -1.5), (-1, 1, -0.75), (255, 0, 0)),
    Box("coffee table", (0.5, 0, -1), (1.5, 0.5, -0.5), (0, 255, 0)),
    Box("couch", (-0.5, 0, 1), (1, 0.75, 1.5), (0, 0, 255)),
)
SCREEN = Box("partition", (-2, 0, -2.25), (-0.75, 2, -2), (90, 90, 90))
HEADER = "HM3D Semantic Annotations\n"


def label_colour(number):
    """Unlike for each id, and with no channel at either end of its range."""
    return 20 + number * 53 % 200, 20 + number * 101 % 199, 20 + number * 17 % 197


def label_text(names):
    return HEADER + "".join(
        f'{number},{bytes(label_colour(number)).hex().upper()},"{name}",0\n'
        for number, name in enumerate(names, 1)
    )


def z_up(points):
    return np.float32(points)[:, [0, 2, 1]] * np.float32([1, -1, 1])


def box_triangles(low, high, inward=False):
    """World corners (36, 3)."""
    corners = []
    for axis, side in product(range(3), (0, 1)):
        quad = [np.roll((side, u, v), axis) for u, v in ((0, 0), (1, 0), (1, 1), (0, 1))]
        quad = quad if side != inward else quad[::-1]
        corners += [np.where(quad[at], high, low) for at in (0, 1, 2, 0, 2, 3)]
    return np.array(corners, float)


def textured(document, picture):
    """A material, from an array or from an encoded picture."""
    data = picture if isinstance(picture, bytes) else encoded(Image.fromarray(np.uint8(picture)))
    return pbr(texture=document.texture({"bufferView": document.view(data)}))


def linear(colours):
    values = np.asarray(colours) / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def write_painted(path, corners, colours, in_texture=True):
    """One chunk, in which each (N, 3) of `corners` has its one of `colours`."""
    document, owners = Document(), np.repeat(range(len(corners)), [len(c) for c in corners])
    material, attributes = None, {"COLOR_0": np.float32(linear(colours)[owners])}
    if in_texture:
        material = textured(document, np.uint8(colours)[None].repeat(4, 0).repeat(4, 1))
        across = (owners + 0.5) / len(corners)
        attributes = {"TEXCOORD_0": np.float32([across, np.full(len(owners), 0.5)]).T.copy()}
    points = z_up(np.concatenate(corners))
    document.primitive(material, range(len(owners)), POSITION=points, **attributes)
    return document.save(path)


def walkable(boxes, room, margin=0.25):
    """The floor as a lattice of rectangles, less those within the margin of a box or wall."""
    lines = [
        sorted(
            {
                float(np.clip(edge, room.low[axis] + margin, room.high[axis] - margin))
                for box in (*boxes, room)
                for edge in (box.low[axis] - margin, box.high[axis] + margin)
            }
        )
        for axis in (0, 2)
    ]
    return [
        (x0, z0, x1, z1, room.low[1])
        for (x0, x1), (z0, z1) in product(*map(pairwise, lines))
        if not any(
            box.low[0] - margin < (x0 + x1) / 2 < box.high[0] + margin
            and box.low[2] - margin < (z0 + z1) / 2 < box.high[2] + margin
            for box in boxes
        )
    ]


def write_scan(folder, boxes=BOXES, room=ROOM, label_textures=True):
    """Write a scene into a folder such as val/00800-abc, and return that.

    The boxes have ids from 1, and the room has the next. The navmesh lies on the floor. The mesh
    is a plain .glb.
    """
    name, every = folder.name.split("-")[-1], (*boxes, room)
    corners = [box_triangles(box.low, box.high, inward=box is room) for box in every]
    labels = [label_colour(number) for number in range(1, len(every) + 1)]
    write_painted(folder / f"{name}.glb", corners, [box.colour for box in every])
    write_painted(folder / f"{name}.semantic.glb", corners, labels, label_textures)
    write(folder / f"{name}.semantic.txt", label_text(box.name for box in every))
    write(folder / f"{name}.basis.navmesh", write_navmesh(walkable(boxes, room)))
    return folder
