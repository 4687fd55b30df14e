"""Policies that learn nothing, and one that a user trained elsewhere."""

from inspect import signature
from typing import Any

import numpy as np
from gymnasium import spaces

from activeview.agents.episodes import Policy, Sized
from activeview.envs.grid_world import GridWorld
from activeview.envs.orbit_world import OrbitWorld
from activeview.envs.walks import Observation
from activeview.envs.world import DOWN, FORWARD, LEFT, RIGHT, UP, World
from activeview.errors import SettingError
from activeview.perception.logits import compute_class_probabilities
from activeview.render.camera import GRID_SIDE

# 30 degrees above level: with the level row, the best on the starter data's val split.
_BEST_ROW = 4
# Fixation: within this many turns of the centre, and up to this share of the frame.
_CENTRED, _FILLED = 0.75, 0.8


def stay(world: World) -> Policy:
    still = np.abs(world.moves).sum(axis=1).argmin()
    return lambda observation: np.full(len(observation["step"]), still)


def random_moves(world: World, seed: int) -> Policy:
    """Uniform over the moves that are not masked."""
    rng = np.random.default_rng(seed)

    def act(observation: Observation) -> np.ndarray:
        if (allowed := observation.get("action_mask")) is None:
            return rng.integers(len(world.moves), size=len(observation["step"]))
        return (allowed + rng.random(allowed.shape)).argmax(axis=1)

    return act


def largest_step(world: World) -> Policy:
    """The longest move on every axis. In orbit it goes on the same way until that is blocked."""
    lengths = world.moves.sum(axis=1)

    def act(observation: Observation) -> np.ndarray:
        if (allowed := observation.get("action_mask")) is None:
            return np.full(len(observation["step"]), lengths.argmax())
        onwards = lengths * observation["move"] > 0
        return (allowed * (1 + np.abs(lengths) + onwards + 0.01 * (lengths > 0))).argmax(axis=1)

    return act


def fixation(world: World) -> Policy:
    """Navigate: centre the box, walk up until it nearly fills the frame, and turn back if lost."""
    settings = world.settings
    half_width = np.tan(np.radians(settings.hfov / 2))
    half_frame = half_width * np.array([1, settings.height / settings.width])

    def act(observation: Observation) -> np.ndarray:
        corner, end = observation["box"].reshape(-1, 2, 2).transpose(1, 0, 2)
        across, down = np.degrees(np.arctan((corner + end - 1) * half_frame)).T
        turn, tilt = np.where(across > 0, RIGHT, LEFT), np.where(down > 0, DOWN, UP)
        off_centre = np.maximum(np.abs(across), np.abs(down)) > _CENTRED * settings.turn_angle
        near = (end - corner).max(axis=1) > _FILLED
        actions = np.where(
            off_centre | near, np.where(abs(across) > abs(down), turn, tilt), FORWARD
        )
        _, turned, tilted = observation["move"].T
        back = np.select([turned > 0, tilted > 0, tilted < 0], [RIGHT, DOWN, UP], LEFT)
        return np.where(end.any(axis=1), actions, back)

    return act


def true_pose(world: GridWorld) -> Policy:
    """Privileged: go straight to the best row, and round the object in the longest steps."""
    apart = np.abs(world.next // GRID_SIDE - _BEST_ROW)
    if world.settings.wrap and not world.settings.upright:
        apart = np.minimum(apart, GRID_SIDE - apart)
    actions = (world.cells[:, 1] - GRID_SIDE * apart).argmax(axis=1)
    return lambda observation: actions[observation["view"]]


def best_view(world: GridWorld | OrbitWorld) -> Policy:
    """Privileged: reach the view that gives the true class the most probability, and stay."""
    plan: list[np.ndarray] = []

    def act(observation: Observation) -> np.ndarray:
        if not observation["step"].any():
            starts = zip(observation["place"], observation["label"], strict=True)
            plan[:] = np.transpose([_way_to_best_view(world, *start) for start in starts])
        return plan[observation["step"][0]]

    return act


def _way_to_best_view(world: GridWorld | OrbitWorld, place: np.ndarray, label: int) -> list[int]:
    features = world.features(world.at_every_view(place)).astype(np.float32)
    usable, views = np.flatnonzero(features.any(axis=1)), np.arange(len(features))[:, None]
    reached = np.where(np.isin(world.next, usable), world.next, views)
    # The best that can be reached with no moves left, with one, and so on.
    prospects = [compute_class_probabilities(features, world.texts)[:, label]]
    for _ in range(world.settings.views - 2):
        prospects.append(prospects[-1][reached].max(axis=1))
    view, way = world.describe(place[None])["view"][0], []
    for prospect in reversed(prospects):
        # Among ways that end alike, the one that is at a good view soonest.
        way.append((prospect + 1e-6 * prospects[0])[reached[view]].argmax())
        view = reached[view, way[-1]]
    return way


def sb3_policy(model: Any) -> Policy:
    """A Stable-Baselines3 or sb3-contrib model, with any memory, masks and `VecNormalize`."""
    if not isinstance(getattr(model, "observation_space", None), spaces.Dict):
        raise SettingError(
            f"a {type(model).__name__} is not an SB3 model that reads a Dict of observations: "
            "give Method a policy of your own that calls it"
        )
    takes_masks, state = "action_masks" in signature(model.predict).parameters, None
    normaliser = getattr(model, "get_vec_normalize_env", lambda: None)()  # a bare policy has none

    def act(observation: Observation) -> np.ndarray:
        nonlocal state
        starting, options = observation["step"] == 0, {}
        if takes_masks and (allowed := observation.get("action_mask")) is not None:
            stops = model.action_space.n - allowed.shape[1]
            options["action_masks"] = np.pad(allowed, ((0, 0), (0, stops)), constant_values=1)
        inputs = _inputs(model.observation_space, observation)
        actions, state = model.predict(
            normaliser.normalize_obs(inputs) if normaliser else inputs,
            None if starting.all() else state,
            starting,
            deterministic=True,
            **options,
        )
        return actions

    return Sized(act, int(model.action_space.n))


def _inputs(wanted: spaces.Dict, observation: Observation) -> Observation:
    for key, space in wanted.items():
        if key not in observation:
            raise SettingError(f"the model reads {key}: give Method the obs it trained on")
        values = observation[key]
        if isinstance(space, spaces.Discrete):
            fits = values.max() < space.n
        else:  # SB3 puts a picture's channels first
            fits = sorted(values.shape[1:]) == sorted(space.shape or ())
        if not fits:
            raise SettingError(
                f"the model's {key} is {space}, unlike this environment's: give the encoder, "
                "size, views and top_k that it was trained with"
            )
    return {key: observation[key] for key in wanted}
