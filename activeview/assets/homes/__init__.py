"""Seeded homes, furnished from the starter objects."""

import hashlib
from dataclasses import dataclass
from functools import cache

from activeview.assets.homes.building import build_scene, numbered
from activeview.assets.homes.furnishing import layout
from activeview.assets.homes.models import PACK
from activeview.assets.scene import Homes, Scene
from activeview.assets.starter import FULL, SMALL, starter_catalogue
from activeview.errors import require_choice

__all__ = ["StarterHome", "starter_homes"]

# Part of every home's digest. Raise it when shapes, textures, light or the walkable area change.
HOMES_VERSION = 1
_COUNTS = {FULL: {"train": 24, "val": 8, "test": 16}, SMALL: {"train": 2, "val": 1, "test": 1}}


@cache
def _pack_digest() -> str:
    with PACK.open("rb") as pack:
        return hashlib.file_digest(pack, "sha256").hexdigest()


@dataclass(frozen=True)
class StarterHome:
    split: str
    number: int

    @property
    def key(self) -> str:
        return f"starter-{self.split}-{self.number:02}"

    @property
    def targets(self) -> dict[int, str]:
        things = numbered(layout(self.split, self.number))
        return {number: thing.class_name for number, _, _, thing in things if thing.is_target}

    @property
    def models(self) -> dict[int, str]:
        things = numbered(layout(self.split, self.number))
        return {number: thing.key for number, _, _, thing in things}

    def stamp(self) -> str:
        return self.digest()

    def digest(self) -> str:
        recipe = [HOMES_VERSION, _pack_digest()]
        for room in layout(self.split, self.number):
            recipe += [room.kind, tuple(room.box), room.style]
            for kind, size, pose, y, thing, style in room.pieces:
                numbers = [round(value * 10_000) for value in (*size, *pose, y)]
                recipe += [kind, numbers, thing and (thing.key, thing.role), style]
        return hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]

    def load(self) -> Scene:
        return build_scene(self.key, layout(self.split, self.number))


def starter_homes(source: str) -> Homes:
    require_choice("source", source, _COUNTS)
    counts = _COUNTS[source].items()
    homes = tuple(StarterHome(split, number) for split, count in counts for number in range(count))
    catalogue = starter_catalogue(source)
    return Homes(homes, catalogue.ranking, catalogue.base_count)
