"""What the solid occluder hides, what that costs, and how much of it moving wins back.

python benchmarks/occluder.py --data starter:small --sheet docs/images/occluder.jpg --shown 1
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from PIL import Image

from activeview.envs.grid_world import GridWorld
from activeview.envs.settings import EnvSettings
from activeview.render.camera import GRID_SIDE, GRID_VIEWS

TILE, RANDOM_WALKS = 96, 10


def every_view(world: GridWorld, objects: np.ndarray) -> np.ndarray:
    starts = {
        "object": objects.repeat(GRID_VIEWS),
        "view": np.tile(np.arange(GRID_VIEWS), len(objects)),
    }
    return world.start(np.random.default_rng(0), len(objects) * GRID_VIEWS, starts)


def correct(world: GridWorld, places: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Whether the mean feature names the object, after actions (moves, walks)."""
    total = world.features(places).astype(np.float32)
    for action in actions:
        places = world.move(places, action)
        total += world.features(places)
    return (total @ world.texts.T).argmax(axis=1) == world.labels[world.describe(places)["object"]]


def contact_sheet(world: GridWorld, at: int) -> Image.Image:
    """Rows 6 down to 0, with a red frame round the views that are flagged."""
    places = every_view(world, np.array([at]))
    tiles = np.array([Image.fromarray(view).resize((TILE, TILE)) for view in world.images(places)])
    frame = np.pad(np.zeros((TILE - 4, TILE - 4), bool), 2, constant_values=True)
    tiles[world.describe(places)["occluded"][:, None, None] & frame] = (220, 60, 50)
    rows = tiles.reshape(GRID_SIDE, GRID_SIDE, TILE, TILE, 3)[6::-1]
    return Image.fromarray(np.vstack([np.hstack(row) for row in rows]))


def main(
    data: str | None = None, split: str = "test", sheet: Path | None = None, shown: int = 0
) -> None:
    """`sheet` is where to save a picture of the views of object number `shown`."""
    settings = EnvSettings(data=data)
    clear = GridWorld(settings, split)
    solid = GridWorld(replace(settings, occluder="solid", occlusion=1), split)
    objects = solid.prepare()
    places = every_view(clear, objects)
    hidden = solid.describe(places)["hidden"]
    shape = (settings.views - 1, len(places))
    walks = {
        "stay": np.zeros((1, 0, len(places)), int),
        "random": np.random.default_rng(0).integers(len(clear.moves), size=(RANDOM_WALKS, *shape)),
        "largest step": np.full((1, *shape), len(clear.moves) - 1),
    }
    scores = {
        f"{name}, {kind}": np.mean([correct(world, places, walk) for walk in actions], axis=0)
        for name, actions in walks.items()
        for kind, world in (("clear", clear), ("solid", solid))
    }
    print(f"{len(objects)} objects, {len(solid.vocabulary)} names")
    print("First view", "share", *scores, sep=" | ")
    groups = {"any": hidden >= 0, "free": hidden == 0, "blocked": hidden > 0, "half": hidden > 0.5}
    for name, chosen in groups.items():
        figures = [chosen.mean(), *(score[chosen].mean() for score in scores.values())]
        print(name, *(f"{figure:.1%}" for figure in figures), sep=" | ")
    names, texts = np.array(solid.vocabulary), solid.texts.T
    for group, chosen in {"any": groups["any"], "wholly hidden": hidden == 1}.items():
        for kind, world in (("clear", clear), ("solid", solid)):
            answers = Counter(names[(world.features(places[chosen]) @ texts).argmax(axis=1)])
            common = (f"{name} {n / chosen.sum():.1%}" for name, n in answers.most_common(3))
            print(f"Commonest answers, {group} ({chosen.mean():.1%}), {kind}:", ", ".join(common))
    if sheet:
        contact_sheet(solid, shown).save(sheet, quality=85)


if __name__ == "__main__":
    tyro.cli(main)
