"""What the encoder makes of each view by itself (Figures 3 to 7). Nothing here is sampled."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from activeview.analysis.rollout_maps import grid_mosaic
from activeview.analysis.studies.figures import Map, class_bars, class_maps
from activeview.analysis.studies.folder import Result, Row
from activeview.analysis.studies.scope import Group, Scope, groups
from activeview.envs.data_world import DataWorld
from activeview.envs.grid_world import GridWorld
from activeview.envs.orbit_world import OrbitWorld
from activeview.perception.homes import ORBIT_PLACES
from activeview.render.camera import GRID_SIDE

OCCLUSION_LEVELS = (0.0, 0.2, 0.35, 0.5)
_TILE = 32


def heatmaps(scope: Scope) -> Result:
    world, accuracy = scope.world(), view_accuracy(scope)
    rows = [
        group.columns() | grid_cell(view) | {"top1": top1}
        for group in groups(world)
        for view, top1 in enumerate(accuracy[group.members].mean(axis=0))
    ]
    by_row = accuracy.mean(axis=0).reshape(-1, GRID_SIDE).mean(axis=1)
    summary = "Top-1 by row, from row 0: " + ", ".join(f"{top1:.1%}" for top1 in by_row)
    title = f"Accuracy from each view{_at_occlusion(scope)}"
    return Result(rows, class_maps(title, groups(world), view_maps(world, accuracy)), summary)


def viewpoints(scope: Scope) -> Result:
    def measure(encoder: str) -> Callable[[Group], list[float]]:
        accuracy = view_accuracy(scope, encoder=encoder)
        return lambda group: [
            statistic(accuracy[group.members].mean(axis=0))
            for statistic in (np.mean, np.median, np.max)
        ]

    series = {"mean": "mean view", "median": "median view", "best": "best view"}
    return _by_encoder(scope, f"Accuracy over the views{_at_occlusion(scope)}", series, measure)


def best_view(scope: Scope) -> Result:
    """A target's best view is the best of the orbit that a random view is on."""

    def measure(encoder: str) -> Callable[[Group], list[float]]:
        world = scope.world(encoder=encoder)
        assert isinstance(world, OrbitWorld)
        usable = world.prepare()
        right = _named_rightly(world).reshape(len(usable), -1, ORBIT_PLACES)
        views = world.objects.valid[usable].reshape(right.shape).sum(axis=2)
        chances = np.stack([right.sum(axis=2), right.any(axis=2) * views]).sum(axis=2)
        return lambda group: (chances / views.sum(axis=1))[:, group.members].mean(axis=1).tolist()

    series = {"random": "random view", "best": "best view"}
    return _by_encoder(scope, "A random view of each target against its best", series, measure)


def occlusion(scope: Scope) -> Result:
    def measure(encoder: str) -> Callable[[Group], list[float]]:
        clear, covered = (view_accuracy(scope, encoder=encoder, occlusion=p) for p in (0.0, 1.0))
        return lambda group: [
            (1 - level) * clear[group.members].mean() + level * covered[group.members].mean()
            for level in OCCLUSION_LEVELS
        ]

    series = {f"occlusion_{100 * p:.0f}": f"{p:.0%} occlusion" for p in OCCLUSION_LEVELS}
    title = f"Accuracy of one view, with the {scope.environment.occluder} occluder"
    return _by_encoder(scope, title, series, measure)


def view_accuracy(scope: Scope, **changes: Any) -> np.ndarray:
    """(usable objects, views) of the grid: the chance of the right name, over the occluders."""
    level = changes.pop("occlusion", scope.environment.occlusion)
    if not level:
        return _named_rightly(scope.world(**changes, occlusion=0.0)) * 1.0
    covered = _named_rightly(scope.world(**changes, occlusion=1.0))
    return level * covered + (1 - level) * view_accuracy(scope, **changes, occlusion=0.0)


def view_maps(world: DataWorld, accuracy: np.ndarray) -> list[Map]:
    """A sample's views, where there are meshes to draw, and the accuracy from each."""
    assert isinstance(world, GridWorld)
    usable = world.prepare()

    def sample(group: Group) -> np.ndarray:
        return grid_mosaic(world, usable[group.members[0]], _TILE, world.view_count)

    def top1(group: Group) -> np.ndarray:
        return accuracy[group.members].mean(axis=0).reshape(-1, GRID_SIDE)

    return [*[Map("", "", sample)] * world.has_pictures, Map("Top-1, %", "viridis", top1)]


def grid_cell(view: int) -> Row:
    return {"row": view // GRID_SIDE, "column": view % GRID_SIDE}


def _named_rightly(world: DataWorld) -> np.ndarray:
    """bool (usable objects, views). A tie is wrong, and so is a view that an orbit lacks."""
    assert isinstance(world, GridWorld | OrbitWorld)
    found, count = [], world.view_count if isinstance(world, GridWorld) else None
    for at in world.prepare():
        (place,) = world.start(np.random.default_rng(0), 1, {"object": at})
        features = world.features(world.at_every_view(place)[:count]).astype(np.float32)
        scores = features @ world.texts.T
        found.append((scores >= scores[:, world.labels[at], None]).sum(axis=1) == 1)
    return np.array(found)


def _by_encoder(
    scope: Scope,
    title: str,
    series: Mapping[str, str],
    measure: Callable[[str], Callable[[Group], list[float]]],
) -> Result:
    panels: dict[str, list[Row]] = {}
    for name, encoder in scope.encoders.items():
        of_class = measure(encoder)
        rows = [
            {"encoder": name} | group.columns() | dict(zip(series, of_class(group), strict=True))
            for group in groups(scope.world(encoder=encoder))
        ]
        panels[f"{name}: {class_means(rows, series)}"] = rows
    every = [row for rows in panels.values() for row in rows]
    return Result(every, class_bars(title, panels, series), "\n".join(panels))


def class_means(rows: list[Row], series: Mapping[str, str]) -> str:
    means = (f"{label} {np.mean([row[key] for row in rows]):.1%}" for key, label in series.items())
    return ", ".join(means) + " (class means)"


def _at_occlusion(scope: Scope) -> str:
    level = scope.environment.occlusion
    return f", at {level:.0%} occlusion" if level else ""
