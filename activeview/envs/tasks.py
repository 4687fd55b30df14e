"""The registered environments."""

from functools import partial
from pkgutil import resolve_name
from typing import Any

from gymnasium.vector import AutoresetMode

from activeview.envs.data_world import DataWorld
from activeview.envs.settings import EnvSettings
from activeview.envs.single import WalkEnv
from activeview.envs.vector import WalkVectorEnv
from activeview.errors import require_choice

# By name, so that the grid does not pay for importing what homes need.
_WORLDS = {
    "grid": "activeview.envs.grid_world:GridWorld",
    "orbit": "activeview.envs.orbit_world:OrbitWorld",
    "navigate": "activeview.envs.navigate_world:NavigateWorld",
}


def _task_world(task: str, split: str, keywords: dict[str, Any]) -> DataWorld:
    require_choice("env", keywords.setdefault("env", task), [task])
    return make_world(EnvSettings(**keywords), split)


def make_world(settings: EnvSettings, split: str) -> DataWorld:
    return resolve_name(_WORLDS[settings.env])(settings, split)


def make_evaluation_world(settings: EnvSettings, split: str) -> DataWorld:
    """Return a world like `make_world`'s that, on the grid, encodes only the visited views."""
    if settings.env != "grid":
        return make_world(settings, split)
    from activeview.envs.on_demand_world import OnDemandGridWorld

    return OnDemandGridWorld(settings, split)


class TaskEnv(WalkEnv):
    """Arguments: `split` (train, val, test, all), `obs` (pixels, features, both), `render_mode`,
    and the fields of `EnvSettings`."""

    task: str

    def __init__(
        self,
        split: str = "train",
        obs: str = "pixels",
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(_task_world(self.task, split, settings), obs, render_mode)


class ViewGridEnv(TaskEnv):
    """Walk over a 12 x 12 grid of views around one object.

    Actions: 25 moves. Action `5 * (rows + 2) + (columns + 2)` moves -2 to 2 cells on each axis.
    Observations: `move` and `step`; `image` for pixels; `feature`, `concept` and `frames` for
        features.
    Reward: the probability that CLIP gives the true class in the new view.
    Start: a random object of the split at a random view, or `options={"object": 3, "view": 40}`.
    End: `terminated` on the sixth view.
    """

    task = "grid"


class OrbitEnv(TaskEnv):
    """Circle a target in a furnished home, on up to 12 viewpoints 30 degrees apart.

    Actions: 5 moves. Action `places + 2` goes -2 to 2 places; a masked one stays put.
    Observations: as on the grid, with the target's `box` and the `action_mask`.
    Reward: the probability that CLIP gives the true class in the new view's box.
    Start: a random target at one of its viewpoints, within 3 m of it.
    End: `terminated` on the fourth view.
    """

    task = "orbit"


class NavigateEnv(TaskEnv):
    """Walk freely near a target in a furnished home.

    Actions: forward 0.25 m, turn left or right, and look up or down, by 10 degrees.
    Observations: as on the grid, with the target's `box`. Out of sight, it and the features are 0.
    Reward: the probability that CLIP gives the true class in the new view's box, or 0 without one.
    Start: as for Orbit, turned a little away from the target.
    End: `terminated` on the tenth view.
    """

    task = "navigate"


def make_vector_env(
    task: str,
    /,
    num_envs: int = 1,
    split: str = "train",
    obs: str = "pixels",
    render_mode: str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    max_episode_steps: int | None = None,
    **settings: Any,
) -> WalkVectorEnv:
    """`num_envs` environments in one process, on one copy of the features."""
    world = _task_world(task, split, settings)
    return WalkVectorEnv(world, num_envs, obs, render_mode, autoreset_mode, max_episode_steps)


grid_vector, orbit_vector, navigate_vector = (partial(make_vector_env, name) for name in _WORLDS)
