"""Furniture that goes together. A group faces +Z, and is moved into a room as a whole."""

import math
from collections import Counter
from functools import cache

from activeview.assets.homes.pieces import CEILING, Dice, Piece, Pose, bounds, piece_of
from activeview.assets.homes.things import Thing, things_of

Group = list[Piece]
_UPPER_CABINETS = 1.48
_TABLES = ("table", "coffee", "side", "desk")


@cache
def _pool(split: str, room: str, roles: tuple[str, ...]) -> tuple[Thing, ...]:
    return tuple(t for t in things_of(split) if t.role in roles and room in t.rooms.split())


class Arranger:
    """Makes groups for one room, from the objects that its split has used least."""

    def __init__(self, split: str, room: str, dice: Dice, used: Counter[str]) -> None:
        self.split, self.room, self.dice, self.used = split, room, dice, used
        self.present: set[str] = set()  # keys that are in the room already
        counts = [used[thing.key] for thing in things_of(split) if thing.is_target]
        self._fair_share = 1.25 * sum(counts) / len(counts) + 1

    def ranked(self, *roles: str, class_name: str = "") -> list[Thing]:
        pool = [
            thing
            for thing in _pool(self.split, self.room, roles)
            if class_name in ("", thing.class_name) and thing.key not in self.present
        ]
        return sorted(pool, key=lambda thing: self.used[thing.key] + 2.5 * self.dice.unit())

    def pick(self, *roles: str, class_name: str = "") -> Thing | None:
        return next(iter(self.ranked(*roles, class_name=class_name)), None)

    def _spare(self, *roles: str, class_name: str = "") -> list[Thing]:
        """For places that may stay empty, so that a split's few lamps do not fill every one."""
        pool = self.ranked(*roles, class_name=class_name)
        return [thing for thing in pool if self.used[thing.key] <= self._fair_share]

    def around(self, thing: Thing) -> Group:
        """The group that this object leads."""
        makers = {
            "sofa": self._lounge,
            "armchair": self._reading_place,
            "table": self._dining_set,
            "side": self._cafe_set,
            "desk": self._work_place,
            "bed": self._sleeping_place,
            "unit": self._kitchen_run,
            "stool": self._bar,
            "small": self._sideboard,
            "television": self._sideboard,
        }
        if thing.role in makers:
            return makers[thing.role](thing)
        group = self._laid(piece_of(thing), 1)
        # People leave things beside other things, where each hides the other.
        other = next((t for t in self._spare("floor") if t != thing and t.size[0] < 0.9), None)
        if other and not thing.lift and self.dice.chance(0.5):
            z = (other.size[2] - thing.size[2]) / 2 + self.dice.between(0, 0.25)
            group += self._beside(group, [piece_of(other)], self.dice.one_of((-1, 1)), 0.06, z)
        return group

    def half_wall(self) -> Group:
        """Juts out from a wall, and may end in a post."""
        # Below the eye, so that it hides things in part more often than whole.
        length, height = self.dice.between(1.3, 2.0), self.dice.between(0.85, 1.1)
        if self.dice.chance(0.3):
            return [Piece("slats", (0.08, CEILING, round(length * 0.8, 2)))]
        group = [Piece("half wall", (0.18, height, length))]
        if self.dice.chance(0.5):
            group.append(Piece("partition", (0.22, CEILING, 0.22), Pose(0, length / 2 + 0.11)))
        return group

    def divider(self) -> Group:
        """Stands free, and is there to get in the way of the view."""
        length = self.dice.between(0.9, 1.4)
        kind = self.dice.one_of(("slats", "half wall", "half wall", "partition", "cartons"))
        if kind == "cartons":
            return [self._built(kind, 0.62, 0.4 * (2 + self.dice.below(2)), 0.5)]
        sizes = {
            "slats": (0.08, CEILING, length),
            "half wall": (0.24, self.dice.between(0.8, 1.05), length),
            "partition": (0.34, CEILING, 0.34),
        }
        return [Piece(kind, sizes[kind])]

    def built_in(self) -> Group:
        size = self.dice.between(1.3, 2.2), self.dice.between(0.6, 1.0), 0.45
        return self._laid(self._built("counter", *size), 0)

    def _built(self, kind: str, width: float, height: float, depth: float) -> Piece:
        size = (round(width, 3), round(height, 3), round(depth, 3))
        return Piece(kind, size, style=self.dice.below(1 << 20))

    def _laid(self, base: Piece, count: int, first: Thing | None = None) -> Group:
        """A piece with up to `count` small things and some books on it."""
        top = base.thing.top if base.thing else base.size[1]
        if not top:
            return [base]
        # A table may be round, so only the middle of its box is sure to be there.
        share = 0.34 if base.thing and base.thing.role in _TABLES else 0.47
        reach_x, reach_z = base.size[0] * share, base.size[2] * share
        for_meals = base.thing and base.thing.role in ("table", "unit")
        others = [t for t in self._spare("small") if not (for_meals and t.class_name == "lamp")]
        things = ([first] if first else []) + [thing for thing in others if thing != first][:6]
        items = [piece_of(thing) for thing in things]
        books = self._built("books", 0.24, 0.03 * (2 + self.dice.below(4)), 0.18)
        laid: Group = []
        for item in [*items, books]:
            if item.thing and (len(laid) >= count or top + item.size[1] > self._headroom(base)):
                continue
            if item is books and self.room in ("kitchen", "bathroom"):
                continue
            leads = first is not None and item.thing == first
            item = item._replace(pose=Pose(yaw=0 if leads else self.dice.between(-25, 25)))
            box = item.box()
            spare_x, spare_z = reach_x - box.x1, reach_z - box.z1
            for _ in range(3 if min(spare_x, spare_z) >= 0 else 0):
                x, z = spare_x * self.dice.between(-1, 1), spare_z * self.dice.between(-0.7, 0.2)
                moved = item._replace(pose=Pose(x, z, item.pose.yaw), y=top)
                if not any(moved.box().meets(other.box(), 0.04) for other in laid):
                    laid.append(moved)
                    break
        return [base, *(item.within(base.pose) for item in laid)]

    def _headroom(self, base: Piece) -> float:
        return _UPPER_CABINETS if base.thing and base.thing.role == "unit" else 1.7

    def _pendant(self, over: Piece, share: float) -> Group:
        lamp = next(iter(self._spare("ceiling")), None)
        if lamp is None or not self.dice.chance(share):
            return []
        return [piece_of(lamp, *over.pose)._replace(y=round(CEILING - lamp.size[1], 4))]

    def _rug(self, width: float, depth: float, z: float) -> Piece:
        return self._built("rug", width, 0.004, depth)._replace(pose=Pose(0, round(z, 3)))

    def _beside(self, group: Group, more: Group, hand: int, gap: float, z: float = 0.0) -> Group:
        """`more`, moved to the left (-1) or right (1) of `group`."""
        here, there = bounds(group), bounds(more)
        x = here.x1 + gap - there.x0 if hand > 0 else here.x0 - gap - there.x1
        return [piece.within(Pose(x, z)) for piece in more]

    def _seat(self, chair: Thing, table: Piece, yaw: float, along: float) -> Piece:
        """A chair that faces the table, at its side `yaw`, a little askew."""
        seat = piece_of(chair, yaw=180 + self.dice.between(-14, 14))
        away = table.size[0 if yaw % 180 else 2] / 2 + seat.box().z1 + self.dice.between(0.01, 0.08)
        return seat.within(table.pose.then(0, 0, yaw).then(along, away))

    def _lounge(self, sofa: Thing) -> Group:
        width, _, depth = sofa.size
        group, front = [piece_of(sofa)], depth / 2
        if self.room != "living" and self.dice.chance(0.6):
            return group
        table = self.pick("coffee")
        reach = table.size[2] if table else 0.5
        middle = front + 0.4 + reach / 2
        centre = self._laid(piece_of(table, 0, middle), 1) if table else []
        group += centre + (self._pendant(centre[0], 0.25) if centre else [])
        hands = self.dice.shuffled((-1, 1))[: self.dice.one_of((1, 1, 2))]
        for hand, chair in zip(hands, self.ranked("armchair") if centre else [], strict=False):
            seat = piece_of(chair, yaw=-hand * self.dice.between(85, 115))
            z = max(middle, front + seat.box().z1 + 0.1)
            group += self._beside(centre, [seat], hand, 0.35, z)
        return [*group, self._rug(max(width, 1.9), reach + 0.8, middle - 0.05)]

    def _reading_place(self, chair: Thing) -> Group:
        group = [piece_of(chair, yaw=self.dice.between(-20, 20))]
        other = self.pick("side", "floor", "coffee")
        if other and max(other.size[0], other.size[2]) < 1.25 and self.dice.chance(0.7):
            hand = self.dice.one_of((-1, 1))
            group += self._beside(group, self._laid(piece_of(other), 1), hand, 0.1)
        return group

    def _dining_set(self, thing: Thing) -> Group:
        table = piece_of(thing)
        group = self._laid(table, 2) + self._pendant(table, 0.7)
        kinds = self.ranked("chair")[:2]
        if not kinds:
            return group
        step = max(chair.size[0] for chair in kinds) / 2 + 0.11
        pairs = thing.size[0] > 4 * step - 0.1
        places = [(yaw, x) for yaw in (0, 180) for x in ((-step, step) if pairs else (0,))]
        places += [] if pairs else [(90, 0), (270, 0)]
        count = self.dice.one_of((3, 4, 4) if self.room == "dining" else (2, 2, 3))
        for at, (yaw, along) in enumerate(self.dice.shuffled(places)[:count]):
            group.append(self._seat(kinds[at // 2 % len(kinds)], table, yaw, along))
        box = bounds(group)
        if self.room == "dining" and self.dice.chance(0.5):
            group.append(self._rug(box.x1 - box.x0, box.z1 - box.z0, (box.z0 + box.z1) / 2))
        return group

    def _cafe_set(self, thing: Thing) -> Group:
        table = piece_of(thing)
        chairs = self.ranked("chair")[: self.dice.below(3) if thing.size[1] < 0.95 else 0]
        seats = [self._seat(chair, table, 90 + 180 * at, 0) for at, chair in enumerate(chairs)]
        return self._laid(table, 1) + seats

    def _work_place(self, thing: Thing) -> Group:
        desk, chair = piece_of(thing), self.pick("office") or self.pick("chair")
        return self._laid(desk, 2) + ([self._seat(chair, desk, 0, 0)] if chair else [])

    def _sleeping_place(self, thing: Thing) -> Group:
        width, _, depth = thing.size
        group = [piece_of(thing)]
        for at, hand in enumerate(self.dice.shuffled((-1, 1))[: 1 + (width > 1.3)]):
            lamp = None if at else next(iter(self._spare("small", class_name="lamp")), None)
            stand = self._laid(self._built("counter", 0.5, 0.5, 0.46), 1 - at, lamp)
            group += self._beside(group, stand, hand, 0.06, 0.23 - depth / 2)
        return [*group, self._rug(width + 0.8, depth * 0.7, depth * 0.25)]

    def _kitchen_run(self, first: Thing) -> Group:
        units = {first.class_name: first}
        cabinets = self.ranked("unit", class_name="cabinet")
        for thing in self.ranked("unit"):
            units.setdefault(thing.class_name, thing)
        row = list(units.values())
        row += [cabinets[at % len(cabinets)] for at in range(1, 5 - len(row))]
        row.sort(key=lambda thing: thing.size[1] > 1.2)
        uppers = self.ranked("upper")
        group: Group = []
        x, hung_to = 0.0, 0.0
        low_end = math.fsum(thing.size[0] + 0.005 for thing in row if thing.size[1] <= 1.2)
        for thing in row:
            width, _, depth = thing.size
            unit = piece_of(thing, x + width / 2, depth / 2 + 0.02)
            base, *items = self._laid(unit, int(self.dice.chance(0.6)))
            group += [base, *(i for i in items if all(i.thing != p.thing for p in group))]
            x += width + 0.005
        for at in range(max(2, min(3, len(uppers))) if uppers else 0):
            width, _, depth = (upper := uppers[at % len(uppers)]).size
            if hung_to + width <= low_end:
                hung = piece_of(upper, hung_to + width / 2, depth / 2)
                group.append(hung._replace(y=_UPPER_CABINETS))
                hung_to += width + 0.005
        return group

    def _bar(self, stool: Thing) -> Group:
        counter = self._built("counter", self.dice.between(1.4, 1.8), 0.98, 0.65)
        stools = [stool, self.pick("stool") or stool]
        seats = [self._seat(s, counter, 0, x) for s, x in zip(stools, (-0.38, 0.38), strict=True)]
        return self._laid(counter, 2) + seats

    def _sideboard(self, thing: Thing) -> Group:
        height = 0.55 if thing.role == "television" else self.dice.between(0.75, 0.95)
        width = max(thing.size[0] + 0.4, self.dice.between(1.0, 1.6))
        board = self._built("counter", width, height, max(0.45, thing.size[2] + 0.08))
        return self._laid(board, 2, thing)
