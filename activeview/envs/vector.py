"""Many walks as a `gymnasium.vector.VectorEnv`, in any of its three autoreset modes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from activeview.envs.single import METADATA
from activeview.envs.walks import Observation, Walks
from activeview.envs.world import World
from activeview.errors import SettingError, require_choice, require_range

Info = dict[str, Any]


class WalkVectorEnv(VectorEnv):
    metadata = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        world: World,
        num_envs: int,
        obs: str,
        render_mode: str | None,
        autoreset_mode: AutoresetMode | str,
        max_episode_steps: int | None,
    ) -> None:
        require_choice("render_mode", render_mode, [None, *METADATA["render_modes"]])
        if not isinstance(autoreset_mode, AutoresetMode):
            require_choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.world, self.vocabulary, self.render_mode = world, world.vocabulary, render_mode
        self.num_envs, self.autoreset_mode = num_envs, AutoresetMode(autoreset_mode)
        self.metadata = {**METADATA, "autoreset_mode": self.autoreset_mode}
        self._walks = Walks(world, num_envs, obs)
        self._step_limit = np.inf
        if max_episode_steps is not None and max_episode_steps != -1:  # as gym.make reads it
            require_range("max_episode_steps", max_episode_steps, 1, 1 << 31)
            self._step_limit = max_episode_steps
        self._waiting = np.zeros(num_envs, bool)
        self.single_observation_space = self._walks.observation_space
        self.single_action_space = self._walks.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """`object` and `view` may be one number, or one for each env that is reset."""
        if not isinstance(seed, Sequence):
            super().reset(seed=seed)
        elif given := [one for one in seed if one is not None]:  # all envs draw from one stream
            self.np_random = np.random.default_rng(given)
        starts = dict(options or {})
        mask = starts.pop("reset_mask", None)
        if mask is not None and np.shape(mask) != (self.num_envs,):
            raise SettingError(f"reset_mask must hold {self.num_envs} booleans")
        which = None if mask is None else np.flatnonzero(mask)
        self._walks.start(self.np_random, starts, which)
        started = np.ones(self.num_envs, bool) if mask is None else np.asarray(mask, bool)
        self._waiting[started] = False
        return self._walks.observe(), self._info(started)

    def step(self, actions: Any) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, Info]:
        walks, rewards, final = self._walks, np.zeros(self.num_envs), {}
        if np.shape(actions) != (self.num_envs,):
            raise SettingError(f"step takes {self.num_envs} actions, not shape {np.shape(actions)}")
        actions = walks.checked(actions)
        moving = np.flatnonzero(~self._waiting)
        rewards[moving] = walks.move(actions[moving], moving)
        self._restart(self._waiting)
        terminated, truncated = walks.ended, walks.steps >= self._step_limit
        done = terminated | truncated
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            self._waiting = done
        elif self.autoreset_mode is AutoresetMode.SAME_STEP and done.any():
            final = self._final(done)
            self._restart(done)
        info = self._info(np.ones(self.num_envs, bool)) | final
        return walks.observe(), rewards, terminated, truncated, info

    def render(self) -> tuple[np.ndarray, ...] | None:
        return tuple(self._walks.images()) if self.render_mode else None

    def action_masks(self) -> np.ndarray:
        return self._walks.action_masks()

    def _restart(self, chosen: np.ndarray) -> None:
        if chosen.any():
            self._walks.start(self.np_random, None, np.flatnonzero(chosen))

    def _info(self, valid: np.ndarray) -> Info:
        info = self._walks.info()
        return info | {f"_{key}": valid.copy() for key in info}

    def _final(self, done: np.ndarray) -> Info:
        last = self._walks.observe(np.flatnonzero(done))
        observations = np.full(self.num_envs, None)
        observations[done] = [
            dict(zip(last, values, strict=True)) for values in zip(*last.values(), strict=True)
        ]
        return {
            "final_obs": observations,
            "_final_obs": done.copy(),
            "final_info": self._info(done),
            "_final_info": done.copy(),
        }
