"""The surfaces that a home builds for itself: floors, walls, ceilings and decoration."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from activeview.assets.homes import patterns
from activeview.assets.homes.pieces import CEILING, Dice, Piece, Pose, Room
from activeview.assets.mesh import WHITE, Material

_PAINTS = (
    (0.96, 0.93, 0.86),
    (0.94, 0.94, 0.92),
    (0.80, 0.86, 0.78),
    (0.78, 0.85, 0.91),
    (0.95, 0.87, 0.72),
    (0.91, 0.80, 0.73),
    (0.85, 0.83, 0.79),
)
_WOODS = ((0.86, 0.68, 0.47), (0.70, 0.50, 0.33), (0.56, 0.39, 0.27), (0.85, 0.76, 0.63))
_STONES = ((0.88, 0.85, 0.78), (0.68, 0.70, 0.72), (0.80, 0.56, 0.42), (0.60, 0.66, 0.66))
_CLOTHS = ((0.72, 0.66, 0.56), (0.46, 0.54, 0.64), (0.66, 0.38, 0.33), (0.52, 0.60, 0.50))
_TRIM = Material((0.97, 0.96, 0.94))
_CARDBOARD, _TAPE = Material((0.76, 0.60, 0.42)), Material((0.60, 0.44, 0.28))
_DARK = Material((0.20, 0.17, 0.15))
# Light is baked at vertices, so these spacings are how sharp a shadow can be.
_FLOOR_STEP, _WALL_STEP, _CEILING_STEP = 0.1, 0.16, 0.3
_SKIRTING = 0.1
_CASING = 0.07
Span = tuple[float, float]


class Patch(NamedTuple):
    """Seen only from the side of its normals, unless it is cloth."""

    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    normals: np.ndarray  # (V, 3)
    uvs: np.ndarray  # (V, 2)
    material: Material
    glows: bool = False
    one_sided: bool = True
    casts_shadow: bool = False


def to_world(points: np.ndarray, pose: Pose, y: float = 0.0) -> np.ndarray:
    cos, sin = pose.axes()
    x, up, z = points.T
    return np.stack([pose.x + x * cos + z * sin, up + y, pose.z - x * sin + z * cos], axis=1)


def _moved(patch: Patch, pose: Pose, y: float = 0.0) -> Patch:
    normals = to_world(patch.normals, Pose(yaw=pose.yaw))
    return patch._replace(vertices=to_world(patch.vertices, pose, y), normals=normals)


def _knots(span: Span, step: float, cuts: Sequence[float]) -> np.ndarray:
    even = np.linspace(*span, 2 + int((span[1] - span[0]) / step - 1e-6))
    return np.unique(np.r_[even, np.clip(cuts, *span)].round(4))


def _sheet(
    across: Span,
    up: Span,
    material: Material,
    step: float = _WALL_STEP,
    repeat: float = 1.0,
    holes: Sequence[tuple[Span, Span]] = (),
) -> Patch:
    """A grid in the XY plane, facing +Z. Its texture repeats in metres, or at 0 is stretched."""
    xs = _knots(across, step, [x for hole in holes for x in hole[0]])
    ys = _knots(up, step, [y for hole in holes for y in hole[1]])
    points = np.stack(np.meshgrid(xs, ys, [0.0]), axis=-1).reshape(-1, 3)
    corner = np.arange(len(points)).reshape(len(ys), len(xs))[:-1, :-1].ravel()
    x, y, _ = (points[corner] + points[corner + len(xs) + 1]).T / 2
    solid = np.ones(len(corner), bool)
    for (left, right), (bottom, top) in holes:
        solid &= ~((left < x) & (x < right) & (bottom < y) & (y < top))
    faces = corner[solid, None] + [0, 1, len(xs) + 1, 0, len(xs) + 1, len(xs)]
    flat = points[:, :2]
    uvs = flat / repeat if repeat else (flat - flat[0]) / (flat[-1] - flat[0])
    normals = np.tile([0.0, 0.0, 1.0], (len(points), 1))
    return Patch(points, faces.reshape(-1, 3), normals, uvs, material)


def _level(sheet: Patch, y: float, facing: int = 1) -> Patch:
    """A sheet laid flat, facing up (1) or down (-1)."""
    turn = np.array([[1, 0, 0], [0, 0, -facing], [0, facing, 0]])
    vertices = sheet.vertices @ turn + [0, y, 0]
    return sheet._replace(vertices=vertices, normals=sheet.normals @ turn)


def _about(length: float) -> Span:
    return -length / 2, length / 2


def _block(size: Sequence[float], material: Material, pose: Pose, y: float) -> Iterator[Patch]:
    width, height, depth = size
    for side in range(4):
        length, reach = (depth, width) if side % 2 else (width, depth)
        face = _sheet(_about(length), (0, height), material, 0.25)
        yield _moved(face, pose.then(0, 0, 90 * side).then(0, reach / 2), y)
    lid = _sheet(_about(width), _about(depth), material, 0.25)
    yield _moved(_level(lid, height), pose, y)
    if y:
        yield _moved(_level(lid, 0, -1), pose, y)


def _is_opening(piece: Piece) -> bool:
    return piece.thing.role in ("window", "door") if piece.thing else piece.kind == "doorway"


def room_patches(room: Room) -> Iterator[Patch]:
    dice = Dice(str(room.style))
    paint = Material(dice.one_of(_PAINTS), texture=patterns.mottle(0.012))
    timber = Material(dice.one_of(_WOODS), texture=patterns.wood())
    floor, repeat = replace(timber, texture=patterns.boards()), 2.4
    if room.kind in ("kitchen", "bathroom"):
        floor, repeat = Material(dice.one_of(_STONES), texture=patterns.tiles()), 1.6
    elif room.kind in ("bedroom", "study") and dice.chance(0.4):
        floor, repeat = Material(dice.one_of(_CLOTHS), texture=patterns.mottle(0.07)), 1.2
    x0, z0, x1, z1, _, _ = room.box
    under_sills = (x0 - 0.02, x1 + 0.02), (-z1 - 0.02, 0.02 - z0)
    yield _level(_sheet(*under_sills, floor, _FLOOR_STEP, repeat), 0)
    yield _level(_sheet((x0, x1), (z0, z1), _TRIM, _CEILING_STEP), CEILING, -1)
    feature = dice.below(8)  # half of the rooms have one wall in a deeper colour
    for side in range(4):
        finish = paint
        if room.kind == "bathroom":
            finish = replace(paint, texture=patterns.tiles())
        elif side == feature:
            finish = replace(paint, colour=tuple(value**2.2 * 0.9 for value in paint.colour))
        yield from _wall(room, side, finish)
    for piece in room.pieces:
        if _is_opening(piece):
            parts = _opening(piece, timber)
        elif piece.thing is None:
            solid = piece.kind not in ("rug", "picture", "curtain", "rail")
            parts = (p._replace(casts_shadow=solid) for p in _decoration(piece, paint, timber))
        else:
            continue
        yield from (_moved(part, piece.pose, piece.y) for part in parts)


def _wall(room: Room, side: int, finish: Material) -> Iterator[Patch]:
    pose, length = room.wall(side)
    cos, sin = pose.axes()
    holes = []
    for piece in room.pieces:
        if _is_opening(piece) and piece.pose.yaw == pose.yaw:
            at = (piece.pose.x - pose.x) * cos - (piece.pose.z - pose.z) * sin
            width, height, _ = piece.size
            holes.append(((at - width / 2, at + width / 2), (piece.y, piece.y + height)))
    # A little too long and tall, so that no pixel slips between two walls.
    face = _sheet(_about(length + 0.004), (-0.002, CEILING + 0.002), finish, holes=holes)
    yield _moved(face, pose)
    gaps = sorted(x for across, up in holes if up[0] < _SKIRTING for x in across)
    ends = [-length / 2, *gaps, length / 2]
    for left, right in zip(ends[::2], ends[1::2], strict=True):
        board = pose.then((left + right) / 2, 0.007)
        yield from _block((right - left, _SKIRTING, 0.014), _TRIM, board, 0)
    yield from _block((length, 0.06, 0.04), _TRIM, pose.then(0, 0.02), CEILING - 0.06)


def _opening(piece: Piece, timber: Material) -> Iterator[Patch]:
    """The lining of a hole through the wall, and its casing or the view beyond it."""
    width, height, depth = piece.size
    inner = piece.kind == "doorway"
    # Just inside the hole for a doorway; just outside it, clear of the frame, for an object.
    slack = -0.002 if inner else 0.001
    for hand in (-1, 1):
        jamb = _sheet(_about(depth + 0.002), (-0.002, height + 0.002), _TRIM, 0.5)
        yield _moved(jamb, Pose().then(hand * (width / 2 + slack), 0, -90 * hand))
    lid = _sheet(_about(width + 0.004), _about(depth + 0.002), _TRIM, 0.5)
    yield _level(lid, height + slack, -1)
    yield _level(lid._replace(material=timber), -slack)
    if inner:
        for hand in (-1, 1):
            post = Pose(hand * (width + _CASING - 0.004) / 2, depth / 2 + 0.01)
            yield from _block((_CASING, height, 0.02), _TRIM, post, 0)
        lintel = (width + 2 * _CASING, _CASING, 0.024)
        yield from _block(lintel, _TRIM, Pose(0, depth / 2 + 0.012), height - 0.002)
        return
    view = _sheet(_about(width + 0.02), (-0.01, height + 0.01), _TRIM, 9.0)
    along = view.vertices[:, 0] + piece.pose.x + piece.pose.z
    uvs = np.c_[along / 3, (view.vertices[:, 1] + piece.y + 0.1) / CEILING]
    view = view._replace(uvs=uvs, material=Material(WHITE, texture=patterns.outdoors()), glows=True)
    yield _moved(view, Pose(0, -depth / 2 - 0.001))


def _decoration(piece: Piece, paint: Material, timber: Material) -> Iterator[Patch]:
    width, height, depth = piece.size
    dice, here = Dice(str(piece.style)), Pose()
    if piece.kind == "rug":
        weave = Material(WHITE, texture=patterns.rug(piece.style))
        yield _level(_sheet(_about(width), _about(depth), weave, _FLOOR_STEP, 0), height)
    elif piece.kind == "picture":
        yield from _block(piece.size, dice.one_of((_DARK, timber)), here, 1e-4)
        canvas = Material(WHITE, texture=patterns.painting(piece.style))
        sheet = _sheet(_about(width - 0.06), (0.03, height - 0.03), canvas, 0.4, 0)
        yield _moved(sheet, Pose(0, depth / 2 + 0.002))
    elif piece.kind == "curtain":
        cloth = Material(dice.one_of(_CLOTHS), texture=patterns.mottle(0.03))
        x = np.linspace(*_about(width), 25)
        sheet = _sheet(_about(width), (0, height), cloth, 0.8, holes=[((k, k), (0, 0)) for k in x])
        phase = sheet.vertices[:, 0] * (8 * np.pi / width)
        sheet.vertices[:, 2] = np.sin(phase) * depth * 0.4
        sheet.normals[:, 0], sheet.normals[:, 2] = np.sin(-np.cos(phase)), np.cos(np.cos(phase))
        yield sheet._replace(one_sided=False)
    elif piece.kind == "rail":
        yield from _block((width, height, 0.025), _DARK, Pose(0, 0.015), 1e-4)
        for hand in (-1, 1):
            yield from _block((0.02, height, depth), _DARK, Pose(hand * (width / 2 - 0.01)), 1e-4)
    elif piece.kind == "slats":
        for z in np.linspace(*_about(depth - 0.07), round(depth / 0.15)):
            slat = _block((width - 0.03, height, 0.06), timber, Pose(0, z), 0)
            yield from (side._replace(uvs=side.uvs[:, ::-1]) for side in slat)  # grain upright
        for y in (0, height - 0.06):
            yield from _block((width, 0.06, depth), timber, here, y)
    elif piece.kind == "cartons":
        for at in range(round(height / 0.4)):
            size = (width - 0.07 * at - 0.01, 0.4, depth - 0.06 * at - 0.01)
            pose = Pose(0, 0, dice.between(-6, 6) if at else 0)
            yield from _block(size, _CARDBOARD, pose, 0.4 * at)
            yield from _block((size[0] + 0.004, 0.1, 0.06), _TAPE, pose, 0.4 * at + 0.302)
    elif piece.kind == "books":
        for at in range(round(height / 0.03)):
            cover = Material(dice.one_of(_CLOTHS))
            long, short, y = width - 0.012 * at, depth - 0.01 * at, 0.03 * at
            yield from _block((long, 0.005, short), cover, here, y + 0.025)
            yield from _block((long - 0.01, 0.025, short - 0.01), _TRIM, here, y)
            yield from _block((long, 0.025, 0.006), cover, Pose(0, short / 2 - 0.003), y)
    elif piece.kind == "partition":
        yield from _block((width - 0.02, height, depth), paint, here, 0)
        yield from _block((width, _SKIRTING, depth + 0.02), _TRIM, here, 0)
    else:  # a half wall or a built-in counter, with a wooden top
        body = paint if piece.kind == "half wall" else dice.one_of((_TRIM, timber, timber))
        foot = _TRIM if piece.kind == "half wall" else _DARK
        inset = 0.001 if piece.kind == "half wall" else 0.02
        yield from _block((width - 0.04, height - 0.035, depth - 2 * inset), body, here, 0)
        yield from _block((width - 0.02, 0.08, depth - inset + 0.004), foot, here, 0)
        yield from _block((width, 0.035, depth), timber, here, height - 0.035)
        doors = round(width / 0.5) if piece.kind == "counter" else 0
        for at in range(doors):
            each = (width - 0.06) / doors
            door = Pose((at - (doors - 1) / 2) * each, depth / 2 - 0.014)
            yield from _block((each - 0.015, height - 0.16, 0.012), body, door, 0.1)
            yield from _block((0.12, 0.014, 0.028), _DARK, door, height - 0.14)
