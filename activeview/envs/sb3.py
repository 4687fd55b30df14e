"""Many walks as one Stable-Baselines3 `VecEnv`. SB3 cannot use Gymnasium's vector envs."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from activeview.envs.single import entries
from activeview.errors import SettingError, import_extra

if TYPE_CHECKING:
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices
else:
    vec_env, VecEnvIndices = import_extra("stable_baselines3.common.vec_env", "sb3"), Any

Info = dict[str, Any]


def make_sb3_vec_env(
    id: str,
    num_envs: int,
    seed: int | None = None,
    wrapper: Callable[[VectorEnv], VectorEnv] = lambda envs: envs,
    **keywords: Any,
) -> vec_env.VecEnv:
    """In place of SB3's `make_vec_env`, with the keywords of `gym.make`.

    `wrapper` is a Gymnasium vector wrapper. It sees every episode's last step, then a masked reset.
    """
    envs = gymnasium.make_vec(id, num_envs, autoreset_mode=AutoresetMode.DISABLED, **keywords)
    monitored = vec_env.VecMonitor(WalkVecEnv(wrapper(envs)))
    monitored.reset_infos = monitored.venv.reset_infos  # a wrapper's own list stays empty
    if seed is not None:
        monitored.seed(seed)
    return monitored


class WalkVecEnv(vec_env.VecEnv):
    """SB3's face on a vector env that never resets itself. All envs share its attributes."""

    def __init__(self, envs: VectorEnv) -> None:
        self._envs, self.spec = envs, envs.spec
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = {key: envs.metadata[key] for key in ("render_modes", "render_fps")}

    def reset(self) -> Any:
        seed, options = self._seeds[0], self._options  # all envs draw from one stream
        self._reset_seeds()
        self._reset_options()
        if len(options) != self.num_envs:
            raise SettingError(f"set_options takes one dict or {self.num_envs}, not {len(options)}")
        # One reset fixes the same things in every env that it starts.
        alike = defaultdict(list)
        for at, given in enumerate(options):
            alike[frozenset(key for key in given if given[key] is not None)].append(at)
        if len(alike) > 1:
            self._envs.reset(seed=seed)
            seed = None
        for keys, chosen in alike.items():
            starts: Info = {key: [options[at][key] for at in chosen] for key in keys}
            if len(alike) > 1:
                starts["reset_mask"] = np.isin(np.arange(self.num_envs), chosen)
            observation, info = self._envs.reset(seed=seed, options=starts)
        self.reset_infos[:] = _rows(_lists(info))
        return observation

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[Info]]:
        observation, rewards, terminated, truncated, info = self._envs.step(self._actions)
        dones = terminated | truncated
        infos = _rows(_lists(info | {"TimeLimit.truncated": truncated & ~terminated}))
        if dones.any():
            ended = np.flatnonzero(dones)
            lasts = _rows({key: values[ended] for key, values in observation.items()})
            observation, info = self._envs.reset(options={"reset_mask": dones})
            firsts = _rows(_lists(info, ended))
            for at, last, first in zip(ended.tolist(), lasts, firsts, strict=True):
                infos[at]["terminal_observation"], self.reset_infos[at] = last, first
        return observation, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self._envs.close()

    def get_images(self) -> list[Any]:
        return list(self._envs.render() or [None] * self.num_envs)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        own = attr_name in ("observation_space", "action_space", "metadata")
        value = getattr(self if own else self._envs.unwrapped, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if len({at % self.num_envs for at in self._get_indices(indices)}) < self.num_envs:
            raise SettingError(f"the envs share one {attr_name}: set it for all of them")
        setattr(self._envs.unwrapped, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **keywords: Any
    ) -> list[Any]:
        if method_name not in ("action_masks", "render"):
            raise AttributeError(
                f"the envs step together, so env_method calls action_masks or render, not "
                f"{method_name}: use seed, set_options and reset, or SB3's make_vec_env"
            )
        results = self.get_images() if method_name == "render" else self.action_masks()
        return [results[at] for at in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def action_masks(self) -> np.ndarray:
        return self.get_attr("action_masks", 0)[0]()


def _lists(info: Info, chosen: np.ndarray | slice = slice(None)) -> dict[str, list[Any]]:
    """Less Gymnasium's masks, and the groups that its wrappers add."""
    return {
        key: entries(values[chosen])
        for key, values in info.items()
        if not key.startswith("_") and isinstance(values, np.ndarray)
    }


def _rows(columns: Info) -> list[Info]:
    """A dict for each env."""
    rows: list[Info] = [{} for _ in next(iter(columns.values()))]
    for key, values in columns.items():
        for row, value in zip(rows, values, strict=True):
            row[key] = value
    return rows
