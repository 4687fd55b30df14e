"""One walk as a `gymnasium.Env`."""

from typing import Any

import gymnasium
import numpy as np

from activeview.envs.walks import Observation, Walks
from activeview.envs.world import World
from activeview.errors import require_choice

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 2}


def entries(values: np.ndarray) -> list[Any]:
    """Each env's value in `info`: a Python number, or an array, since Minari stores no lists."""
    return values.tolist() if values.ndim == 1 else list(values)


class WalkEnv(gymnasium.Env):
    metadata = METADATA

    def __init__(self, world: World, obs: str, render_mode: str | None) -> None:
        require_choice("render_mode", render_mode, [None, *METADATA["render_modes"]])
        self.world, self.vocabulary, self.render_mode = world, world.vocabulary, render_mode
        self._walk = Walks(world, 1, obs)
        self.observation_space = self._walk.observation_space
        self.action_space = self._walk.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._walk.start(self.np_random, options)
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        reward = self._walk.move(action).item()
        return self._observation(), reward, self._walk.ended.item(), False, self._info()

    def render(self) -> np.ndarray | None:
        return self._walk.images()[0] if self.render_mode else None

    def action_masks(self) -> np.ndarray:
        return self._walk.action_masks()[0]

    def _observation(self) -> Observation:
        return {key: values[0] for key, values in self._walk.observe().items()}

    def _info(self) -> dict[str, Any]:
        return {key: entries(values)[0] for key, values in self._walk.info().items()}
