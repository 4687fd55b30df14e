"""Where an episode went: over the grid of views, or over a home seen from above."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle, Wedge
from PIL import Image

from activeview.agents.episodes import Episodes
from activeview.analysis.rollout_picture import INK, NEXT, PANEL, PATH, RIGHT, Map
from activeview.envs.data_world import DataWorld
from activeview.envs.grid_world import GridWorld
from activeview.envs.indoor_world import IndoorWorld
from activeview.render.camera import GRID_SIDE, GRID_VIEWS, Cameras
from activeview.render.scenes import render_scene_frames

# Metres. The plan is a picture from far above, cut open below the lintels.
_PLAN_HEIGHT, _PLAN_CUT, _PLAN_MARGIN = 60.0, 1.6, 0.8
_ARROW = {"length_includes_head": True, "lw": 0}

Arrow = tuple[float, float, float, float]  # where it starts, and how far it goes: across and down


def episode_map(world: DataWorld, episodes: Episodes, earlier: Map | None = None) -> Map:
    """Of a batch of one episode. An `earlier` map of it saves drawing the grid again."""
    if isinstance(world, GridWorld):
        if isinstance(earlier, GridMap):
            return GridMap.of(world, episodes, earlier.mosaic)
        at, solid = episodes.info["object"][0, 0], np.any(episodes.info.get("solid", False))
        mosaic = grid_mosaic(world, at, PANEL // GRID_SIDE, solid=bool(solid))
        return GridMap.of(world, episodes, mosaic)
    assert isinstance(world, IndoorWorld)
    return HomeMap.of(world, episodes)


def grid_mosaic(
    world: GridWorld, at: int, side: int, count: int = GRID_VIEWS, solid: bool = False
) -> np.ndarray:
    """An object's first `count` views, as tiles of `side` pixels."""
    grid = world.objects.images(np.full(count, at), np.arange(count), np.full(count, solid))
    tiles = np.array([Image.fromarray(view).resize((side, side)) for view in grid])
    rows = tiles.reshape(-1, GRID_SIDE, side, side, 3).swapaxes(1, 2)
    return rows.reshape(-1, GRID_SIDE * side, 3)


@dataclass(frozen=True, eq=False)
class GridMap:
    mosaic: np.ndarray  # a tile for every view of the object
    cells: np.ndarray  # (views, 2): rows and columns
    moves: np.ndarray  # (moves, 2): rows and columns, which may run over the edge

    @classmethod
    def of(cls, world: GridWorld, episodes: Episodes, mosaic: np.ndarray) -> "GridMap":
        views, actions = episodes.info["view"][0], episodes.actions[0, : episodes.lengths[0]]
        actions = actions[actions < len(world.moves)]
        starts, moves = views[: len(actions)], world.cells[actions]
        jumps = _cells(world.next[starts, actions]) - _cells(starts)
        # A move that does not wrap is cut short at the edge.
        return cls(mosaic, _cells(views), np.where((jumps - moves) % GRID_SIDE == 0, moves, jumps))

    def arrows(self, step: int) -> list[Arrow]:
        """A move that wraps leaves by one edge and comes in by the other."""
        if step >= len(self.moves) or not self.moves[step].any():
            return []
        start, move = self.cells[step, ::-1], self.moves[step, ::-1]
        laps = (start + move) // GRID_SIDE * GRID_SIDE
        return [(*(start - shift), *move) for shift in product(*({0, lap} for lap in laps))]

    def draw(self, axes: Axes, step: int) -> None:
        edges, cells = (-0.5, GRID_SIDE - 0.5), self.cells
        axes.imshow(self.mosaic, extent=(*edges, *edges[::-1]))
        axes.autoscale(False)
        for at, corner in enumerate(cells[: step + 1, ::-1] - 0.5):
            colour = INK if at == step else PATH
            axes.add_patch(Rectangle(corner, 1, 1, fill=False, ec=colour, lw=1.5))
            for arrow in self.arrows(at):
                colour = NEXT if at == step else PATH
                axes.arrow(*arrow, color=colour, width=0.07, head_width=0.36, **_ARROW)


def _cells(views: np.ndarray) -> np.ndarray:
    return np.column_stack(np.divmod(views, GRID_SIDE))


@dataclass(frozen=True, eq=False)
class HomeMap:
    """Points are world x and z, less those of the target's centre."""

    plan: np.ndarray
    reach: float  # half the plan's side, in metres
    footprint: np.ndarray  # (2,): the target's sides
    points: np.ndarray  # (views, 2)
    yaws: np.ndarray  # (views,)
    viewpoints: np.ndarray  # (count, 2): where the agent could go, if those are few

    @classmethod
    def of(cls, world: IndoorWorld, episodes: Episodes) -> "HomeMap":
        at, poses, targets = episodes.info["object"][0, 0], episodes.info["pose"][0], world.objects
        home = targets.homes[at].item()
        target = world.source.scene(home).instances[targets.instances[at]]
        points = (poses[:, :3] - target.centre)[:, ::2]
        reach = max(np.hypot(*points.T).max(), target.extent.max() / 2) + _PLAN_MARGIN
        above = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
        above[:3, 3] = target.centre[0], poses[0, 1] + _PLAN_HEIGHT, target.centre[2]
        fov = np.degrees(2 * np.arctan(reach / _PLAN_HEIGHT))
        camera = Cameras(above[None], 2 * PANEL, 2 * PANEL, fov, _PLAN_HEIGHT - _PLAN_CUT)
        plan = render_scene_frames(world.source.scene(home), camera).rgb[0]
        ring = np.zeros((0, 3))
        if "view" in episodes.info:
            ring = targets.orbit(at, episodes.info["view"][0, 0]) - target.centre
        return cls(plan, reach, target.extent[::2], points, poses[:, 3], ring[:, ::2])

    def arrows(self, step: int) -> list[Arrow]:
        if step + 1 == len(self.points):
            return []
        (x, z), (across, down) = self.points[step], self.points[step + 1] - self.points[step]
        return [(x, z, across, down)] if np.hypot(across, down) > 0.01 else []

    def draw(self, axes: Axes, step: int) -> None:
        reach, points = self.reach, self.points
        axes.imshow(self.plan, extent=(-reach, reach, reach, -reach), alpha=0.7)
        axes.autoscale(False)
        axes.add_patch(Rectangle(-self.footprint / 2, *self.footprint, fill=False, ec=RIGHT, lw=2))
        axes.plot(*self.viewpoints.T, "o", mfc="none", mec=INK, ms=6)
        axes.plot(*points[: step + 1].T, "o-", color=PATH, ms=5, lw=2)
        size = {"width": reach / 80, "head_width": reach / 16}
        for x, z, across, down in self.arrows(step):
            axes.arrow(x, z, across, down, color=NEXT, zorder=3, **size, **_ARROW)
        facing = 270 - np.degrees(self.yaws[step])
        axes.add_patch(Wedge(points[step], reach / 4, facing - 30, facing + 30, fc=INK, alpha=0.6))
