"""Moves on the 12 x 12 view grid, whatever it is a grid of."""

from collections.abc import Sequence

import numpy as np

from activeview.envs.settings import EnvSettings
from activeview.envs.world import World
from activeview.render.camera import GRID_SIDE, GRID_VIEWS

UPRIGHT_ROWS = 7
OBJECT, VIEW = 0, 1  # the first two numbers of a place
_CELLS = np.stack(np.divmod(np.arange(GRID_VIEWS), GRID_SIDE), axis=1)


class GridMoves(World):
    """`next[view, action]` is the view that a move leads to."""

    pose_count = GRID_SIDE

    def __init__(self, settings: EnvSettings) -> None:
        self.settings = settings
        self.image_shape, self.extra_spaces = (settings.size, settings.size, 3), {}
        reach = range(-settings.max_move, settings.max_move + 1)
        self.cells = np.array([(rows, columns) for rows in reach for columns in reach])
        self.moves = (self.cells / settings.max_move).astype(np.float32)
        self.move_names: Sequence[str] = [
            f"row {rows:+d}, column {columns:+d}" if rows or columns else "stay"
            for rows, columns in self.cells
        ]
        sides = np.array([UPRIGHT_ROWS if settings.upright else GRID_SIDE, GRID_SIDE])
        wraps = [settings.wrap and not settings.upright, settings.wrap]
        targets = _CELLS[:, None] + self.cells
        targets = np.where(wraps, targets % sides, targets.clip(0, sides - 1))
        self.next = targets @ [GRID_SIDE, 1]
        self.view_count = int(sides.prod())
        self.first_rows = int(sides[0]) if settings.proprioception == "move" else 0

    def move(self, places: np.ndarray, actions: np.ndarray) -> np.ndarray:
        moved = places.copy()
        moved[:, VIEW] = self.next[places[:, VIEW], actions]
        return moved

    def proprioception(self, places: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
        if self.settings.proprioception == "pose":
            return _CELLS[places[:, VIEW]] * 2 / (GRID_SIDE - 1) - 1
        return np.zeros((len(places), 2)) if actions is None else self.moves[actions]

    def extras(self, places: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def describe(self, places: np.ndarray) -> dict[str, np.ndarray]:
        return {"object": places[:, OBJECT].copy(), "view": places[:, VIEW].copy()}

    def poses(self, info: dict[str, np.ndarray]) -> np.ndarray:
        return info["view"] // GRID_SIDE
