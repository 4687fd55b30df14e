"""Places groups in rooms, with aisles between them so that every doorway can be reached."""

from collections import Counter
from functools import cache

from activeview.assets.homes.floor_plan import empty_rooms
from activeview.assets.homes.groups import Arranger, Group
from activeview.assets.homes.pieces import Box, Dice, Piece, Pose, Room, bounds, piece_of
from activeview.assets.homes.things import Thing, things_of

Layout = tuple[Room, ...]
AISLE = 0.45
MIN_TARGETS, MAX_TARGETS = 25, 35
_SKIRTING_GAP = 0.02
_TRIES = 14
# Each room's first groups, as roles with a class where that matters. The first that exists leads.
_ESSENTIALS = {
    "living": ("sofa", "television"),
    "dining": ("table", "wall"),
    "bedroom": ("bed", "wall:cabinet"),
    "kitchen": ("unit small", "stool table"),
    "study": ("desk table", "wall", "sofa"),
    "bathroom": ("wall:bathtub", "wall:toilet", "wall:sink"),
}
_EXTRAS = ("wall", "floor", "armchair", "side", "desk", "sofa", "small", "stool", "bed")
# How often a group stands free of the walls, by the role of the object that leads it.
_FREE = {
    "table": 1.0,
    "stool": 1.0,
    "armchair": 0.85,
    "side": 0.8,
    "sofa": 0.65,
    "floor": 0.55,
    "desk": 0.55,
    "small": 0.3,
}
_ASKEW = ("floor", "armchair", "side")
_ONE_A_ROOM = ("sofa", "desk", "stool", "side", "bathtub", "toilet", "person", "piano", "fireplace")


class Furnisher:
    def __init__(self, room: Room, arranger: Arranger) -> None:
        self.room, self.arranger, self.dice = room, arranger, arranger.dice
        self.leaders: Counter[str] = Counter()
        self._floor: list[tuple[Box, int]] = []  # what is taken, and the side it is on or -1
        self._views: list[Box] = []  # in front of windows and pictures
        for doorway in room.pieces:
            self._keep_clear(doorway, 0.6)

    def _keep_clear(self, opening: Piece, depth: float) -> None:
        width, height, thickness = opening.size
        front = opening.pose.then(0, (thickness + depth) / 2)
        space = Piece("space", (width + 0.2, height, depth), front)
        self._floor.append((bounds([space]), round(opening.pose.yaw / 90)))

    def lead_with(self, thing: Thing | None, spare: int) -> bool:
        """Add the group that an object leads, if it fits and has at most `spare` targets."""
        if thing is None:
            return False
        group = self.arranger.around(thing)
        if count_targets(group) > spare:
            return False
        share = _FREE.get(thing.role, 0.0)
        placed = self.dice.chance(share) and self._stand_free(group, thing.role in _ASKEW)
        if not placed and share < 1:
            loose = thing.role != "unit" and not thing.lift
            placed = self._stand_at_wall(group, _SKIRTING_GAP if loose else 0.0)
        if placed:
            self.leaders.update({thing.role, thing.class_name})
        return placed

    def add_essential(self, essential: str, spare: int) -> bool:
        roles, _, class_name = essential.partition(":")
        pools = (self.arranger.ranked(role, class_name=class_name) for role in roles.split())
        return any(self.lead_with(thing, spare) for pool in pools for thing in (pool * 4)[:4])

    def add_extra(self, spare: int) -> None:
        for thing in self.arranger.ranked(*_EXTRAS):
            once = thing.role in _ONE_A_ROOM and self.leaders[thing.role]
            once = once or (thing.class_name in _ONE_A_ROOM and self.leaders[thing.class_name])
            if not once and self.leaders[thing.class_name] < 2 and thing.is_target:
                if not self.lead_with(thing, spare):
                    self.arranger.present.add(thing.key)  # no use trying it here again
                return

    def add_built_in(self) -> None:
        self._stand_at_wall(self.arranger.built_in(), _SKIRTING_GAP)

    def add_half_wall(self) -> None:
        self._stand_at_wall(self.arranger.half_wall(), 0.0, inset=1.3)

    def add_divider(self) -> bool:
        """Stand it a step away from some target, broadside on."""
        group, room = self.arranger.divider(), self.room.box
        targets = [p.box() for p in self.room.pieces if p.thing and p.thing.is_target and p.y < 1]
        for _ in range(_TRIES if targets else 0):
            target, side = self.dice.one_of(targets), self.dice.below(4)
            middle = Pose((target.x0 + target.x1) / 2, (target.z0 + target.z1) / 2, 90 * side)
            reach = (target.x1 - target.x0 if side % 2 else target.z1 - target.z0) / 2
            away = reach + group[0].size[0] / 2 + AISLE + self.dice.between(0.01, 0.3)
            frame = middle.then(self.dice.between(-0.6, 0.6), away, 90)
            space = bounds(piece.within(frame) for piece in group)
            gaps = (space.x0 - room.x0, space.z0 - room.z0, room.x1 - space.x1, room.z1 - space.z1)
            if min(gaps) >= AISLE and self._take(space, -1, group, frame):
                return True
        return False

    def _stand_free(self, group: Group, askew: bool) -> bool:
        room, box = self.room.box, bounds(group)
        whole = Piece("space", (box.x1 - box.x0, 1.0, box.z1 - box.z0))
        for _ in range(_TRIES):
            yaw = 15 * self.dice.below(24) if askew else 90 * self.dice.below(4)
            half = whole._replace(pose=Pose(yaw=yaw)).box()
            dx, dz = half.x1 + AISLE, half.z1 + AISLE
            if room.x1 - room.x0 < 2 * dx or room.z1 - room.z0 < 2 * dz:
                continue
            x = self.dice.between(room.x0 + dx, room.x1 - dx)
            z = self.dice.between(room.z0 + dz, room.z1 - dz)
            space = Box(x - half.x1, z - half.z1, x + half.x1, z + half.z1)
            frame = Pose(x, z, yaw).then(-(box.x0 + box.x1) / 2, -(box.z0 + box.z1) / 2)
            if self._take(space, -1, group, frame):
                return True
        return False

    def _stand_at_wall(self, group: Group, gap: float, inset: float = 0.03) -> bool:
        box = bounds(group)
        width, depth = box.x1 - box.x0, box.z1 - box.z0 + gap
        for _ in range(_TRIES):
            side = self.dice.below(4)
            wall, length = self.room.wall(side)
            slack = (length - width) / 2 - inset
            if slack < 0 or depth + 2 * AISLE > self.room.wall((side + 1) % 4)[1]:
                continue
            # Overshooting puts a good share of the furniture in corners.
            spot = wall.then(slack * max(-1.0, min(1.0, self.dice.between(-1.2, 1.2))), 0)
            space = bounds([Piece("space", (width, 1.0, depth), spot.then(0, depth / 2))])
            if self._take(space, side, group, spot.then(-(box.x0 + box.x1) / 2, gap - box.z0)):
                return True
        return False

    def _take(self, space: Box, side: int, group: Group, frame: Pose) -> bool:
        if any(space.meets(box, 0.08 if on == side >= 0 else AISLE) for box, on in self._floor):
            return False
        pieces = [piece.within(frame) for piece in group]
        near = [view for view in self._views if view.meets(space)]
        if any(piece.box().meets(view) for view in near for piece in pieces):
            return False
        self._floor.append((space, side))
        self._add(pieces)
        return True

    def _add(self, pieces: Group) -> None:
        self.room.pieces += pieces
        keys = [piece.thing.key for piece in pieces if piece.thing]
        self.arranger.used.update(keys)
        self.arranger.present.update(keys)

    def _mount(self, group: Group, sides: tuple[int, ...], clear: float) -> Group:
        """Put a group on or in a wall, where nothing stands within `clear` of it."""
        box, low = bounds(group), min(piece.y for piece in group)
        height = max(piece.y + piece.size[1] for piece in group) - low
        width = box.x1 - box.x0 + 0.25
        taken = self._views + [p.box() for p in self.room.pieces if p.kind != "rug"]
        for _ in range(2 * _TRIES):
            wall, length = self.room.wall(self.dice.one_of(sides))
            slack = (length - width) / 2 - 0.15
            spot = wall.then(slack * self.dice.between(-1, 1), 0)
            view = Piece("space", (width, height, clear + 0.1), spot.then(0, clear / 2 - 0.05), low)
            space = view.box()
            if slack > 0 and not any(space.meets(other) for other in taken):
                self._views.append(space)
                self._add(pieces := [piece.within(spot) for piece in group])
                return pieces
        return []

    def add_window(self) -> bool:
        pool = self.arranger.ranked("window")
        if not pool:
            return False
        width, height, depth = (thing := pool[0]).size
        count = 1 if width > 0.7 else self.dice.one_of((2, 2, 3))
        y = round(max(0.0, 2.2 - height), 4)
        group = [
            piece_of(thing, (at - (count - 1) / 2) * (width + 0.06), -depth / 2)._replace(y=y)
            for at in range(count)
        ]
        if self.room.kind not in ("kitchen", "bathroom") and self.dice.chance(0.7):
            x, low = bounds(group).x1 + 0.13, max(0.04, round(y - 0.15, 4))
            size, style = (0.36, round(2.36 - low, 4), 0.08), self.room.style
            group += [Piece("curtain", size, Pose(h * x, 0.06), low, None, style) for h in (-1, 1)]
            group.append(Piece("rail", (round(2 * x + 0.4, 4), 0.025, 0.09), Pose(0, 0.045), 2.36))
        placed = self._mount(group, self.room.outer_sides, 0.45)
        self.arranger.present.discard(thing.key)
        return bool(placed)

    def add_front_door(self) -> bool:
        door = self.arranger.pick("door")
        group = [piece_of(door, 0, -door.size[2] / 2)] if door else []
        return bool(group and self._mount(group, self.room.outer_sides, 0.9))

    def add_picture(self) -> None:
        width, height = self.dice.one_of(((0.9, 0.65), (0.5, 0.65), (0.7, 0.5), (1.1, 0.75)))
        y, style = round(1.6 - height / 2, 4), self.dice.below(1 << 20)
        picture = Piece("picture", (width, height, 0.03), Pose(0, 0.015), y, None, style)
        self._mount([picture], (0, 1, 2, 3), 0.3)


def count_targets(pieces: Group) -> int:
    return sum(piece.thing.is_target for piece in pieces if piece.thing)


def _furnish(split: str, dice: Dice, used: Counter[str]) -> Layout | None:
    """None if a room has no space for what makes it that kind of room."""
    rooms = empty_rooms(dice, any(thing.class_name == "toilet" for thing in things_of(split)))
    furnishers = [Furnisher(room, Arranger(split, room.kind, dice, used)) for room in rooms]

    def spare() -> int:
        return MAX_TARGETS - sum(count_targets(room.pieces) for room in rooms)

    for turn in range(3):
        for each in furnishers:
            for essential in _ESSENTIALS[each.room.kind][turn : turn + 1]:
                vital = turn == 0 or each.room.kind == "bathroom"
                if not each.add_essential(essential, spare()) and vital:
                    return None
            if turn == 0 and not any(each.add_window() for _ in range(6)):
                return None
            if turn == 2 and dice.chance(0.8):
                each.add_half_wall()
    any(each.add_front_door() for each in furnishers)
    for _ in range(8):
        for each in sorted(furnishers, key=lambda each: count_targets(each.room.pieces)):
            if left := spare():
                each.add_extra(left)
    for each in furnishers:
        if each.room.kind != "bathroom":
            each.add_window()
            if count_targets(each.room.pieces) < 7:
                each.add_built_in()
            for _ in range(2):
                any(each.add_divider() for _ in range(2))
        for _ in range(1 if each.room.kind in ("kitchen", "bathroom") else 3):
            each.add_picture()
    return tuple(rooms) if spare() <= MAX_TARGETS - MIN_TARGETS else None


@cache
def _laid_out(split: str, number: int) -> tuple[Layout, Counter[str]]:
    dice = Dice(f"{split} {number}")
    while True:
        used = Counter(_laid_out(split, number - 1)[1] if number else ())
        if rooms := _furnish(split, dice, used):
            return rooms, used


def layout(split: str, number: int) -> Layout:
    """A home favours the objects that the earlier homes of its split have used least."""
    return _laid_out(split, number)[0]
