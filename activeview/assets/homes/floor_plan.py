"""Two rows of rooms, and the doorways between them."""

from itertools import pairwise, product

from activeview.assets.homes.pieces import WALL, Box, Dice, Piece, Pose, Room

_WIDTHS = {
    "living": (5.6, 6.6),
    "dining": (4.4, 5.2),
    "bedroom": (4.4, 5.2),
    "kitchen": (4.2, 5.0),
    "study": (4.2, 5.0),
    "bathroom": (3.0, 3.6),
}
_OPEN_PLAN = {"living", "dining", "kitchen"}
_DOOR_HEIGHT = 2.1
_CORNER = 0.3  # of wall left beside a doorway


def empty_rooms(dice: Dice, with_bathroom: bool) -> list[Room]:
    count = dice.one_of((4, 4, 5, 5, 6) if with_bathroom else (4, 4, 5))
    wet = ["bathroom"] if with_bathroom and (count > 4 or dice.chance(0.5)) else []
    others = dice.shuffled(["kitchen", "dining", "study"])[: count - 2 - len(wet)]
    # A bathroom ends its row, since it has only one door.
    kinds = dice.shuffled(["living", "bedroom", *others]) + wet
    rows: list[list[Room]] = []
    z = 0.0
    for number, names in enumerate((kinds[: count // 2], kinds[count // 2 :])):
        x, far = 0.0, round(z + dice.between(4.6, 5.4), 2)
        rows.append([])
        for at, kind in enumerate(names):
            end = round(x + dice.between(*_WIDTHS[kind]), 2)
            outer = (2 * number, *[1] * (at == 0), *[3] * (at == len(names) - 1))
            rows[-1].append(Room(kind, Box(x, z, end, far), outer, dice.below(1 << 20)))
            x = round(end + WALL, 2)
        z = round(far + WALL, 2)
    for row in rows:
        for first, second in pairwise(row):
            _join(dice, first, second, side=3)
    for at, (first, second) in enumerate(product(*rows)):
        if at == 0 or (second.kind != "bathroom" and dice.chance(0.6)):
            _join(dice, first, second, side=2)
    return rows[0] + rows[1]


def _join(dice: Dice, first: Room, second: Room, side: int) -> None:
    """Cut a doorway in that side of the first room, if enough of it is shared."""
    a, b = first.box, second.box
    low, high = (a.z0, a.z1) if side == 3 else (max(a.x0, b.x0), min(a.x1, b.x1))
    wide = {first.kind, second.kind} <= _OPEN_PLAN
    width = dice.between(1.5, 2.1) if wide else dice.between(0.95, 1.15)
    margin = width / 2 + _CORNER
    if high - low < 2 * margin:
        return
    along = dice.between(low + margin, high - margin)
    pose = Pose(a.x1, along, 270) if side == 3 else Pose(along, a.z1, 180)
    # Each room holds its own half of the opening.
    half = Piece("doorway", (width, _DOOR_HEIGHT, WALL / 2), Pose(0, -WALL / 4))
    first.pieces.append(half.within(pose))
    second.pieces.append(half.within(pose.then(0, -WALL, 180)))
