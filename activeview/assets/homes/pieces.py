"""What a layout is made of. Lengths are rounded to 0.1 mm, so that all machines agree on them."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from activeview.assets.homes.things import Thing

CEILING = 2.6
WALL = 0.14  # thickness between rooms
T = TypeVar("T")


class Dice:
    """Draws only on `random()`, the one stream that Python keeps the same between versions."""

    def __init__(self, seed: str) -> None:
        self.unit = random.Random(seed).random

    def between(self, low: float, high: float) -> float:
        return round(low + (high - low) * self.unit(), 2)

    def below(self, limit: int) -> int:
        return int(self.unit() * limit)

    def chance(self, share: float) -> bool:
        return self.unit() < share

    def one_of(self, choices: Sequence[T]) -> T:
        return choices[self.below(len(choices))]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self.unit())


class Box(NamedTuple):
    x0: float
    z0: float
    x1: float
    z1: float
    y0: float = 0.0
    y1: float = CEILING

    def meets(self, other: "Box", gap: float = 0.0) -> bool:
        """Whether they share some height and are nearer than `gap` on the plan."""
        return (
            self.x0 - gap < other.x1
            and other.x0 - gap < self.x1
            and self.z0 - gap < other.z1
            and other.z0 - gap < self.z1
            and self.y0 < other.y1
            and other.y0 < self.y1
        )


class Pose(NamedTuple):
    """A place on the plan. `yaw` is in degrees: 0 faces +Z, and 90 faces +X."""

    x: float = 0.0
    z: float = 0.0
    yaw: float = 0.0

    def axes(self) -> tuple[float, float]:
        angle = math.radians(self.yaw)
        return round(math.cos(angle), 6), round(math.sin(angle), 6)

    def then(self, x: float, z: float, yaw: float = 0.0) -> "Pose":
        """The pose that lies at (x, z, yaw) in this one's frame."""
        cos, sin = self.axes()
        x, z = self.x + x * cos + z * sin, self.z - x * sin + z * cos
        return Pose(round(x, 4), round(z, 4), (self.yaw + yaw) % 360)


class Piece(NamedTuple):
    """A starter object (kind "thing"), or something that the home builds for itself."""

    kind: str
    size: tuple[float, float, float]
    pose: Pose = Pose()  # of the middle of its footprint
    y: float = 0.0  # of its underside
    thing: Thing | None = None
    style: int = 0

    def within(self, frame: Pose) -> "Piece":
        return self._replace(pose=frame.then(*self.pose))

    def box(self) -> Box:
        (width, height, depth), (x, z, _) = self.size, self.pose
        cos, sin = self.pose.axes()
        dx = (abs(cos) * width + abs(sin) * depth) / 2
        dz = (abs(sin) * width + abs(cos) * depth) / 2
        return Box(x - dx, z - dz, x + dx, z + dz, self.y, self.y + height)


def piece_of(thing: Thing, x: float = 0.0, z: float = 0.0, yaw: float = 0.0) -> Piece:
    return Piece("thing", thing.size, Pose().then(x, z, yaw), thing.lift, thing)


def bounds(pieces: Iterable[Piece]) -> Box:
    """From floor to ceiling."""
    x0, z0, x1, z1, _, _ = zip(*(piece.box() for piece in pieces), strict=True)
    return Box(min(x0), min(z0), max(x1), max(z1))


@dataclass
class Room:
    """`box` is the space between the walls' faces. Side n is the wall that faces yaw 90 n."""

    kind: str
    box: Box
    outer_sides: tuple[int, ...]
    style: int
    pieces: list[Piece] = field(default_factory=list)

    def wall(self, side: int) -> tuple[Pose, float]:
        """The middle of a wall's foot, facing into the room, and the wall's length."""
        x0, z0, x1, z1, _, _ = self.box
        x, z = (x0 + x1) / 2, (z0 + z1) / 2
        place = ((x, z0), (x0, z), (x, z1), (x1, z))[side]
        return Pose().then(*place, 90 * side), round(z1 - z0 if side % 2 else x1 - x0, 4)
