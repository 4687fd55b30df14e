"""The batched core: many walks through one world, stepped together by array indexing."""

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from activeview.envs.similarities import Similarities
from activeview.envs.world import Starts, World
from activeview.errors import SettingError, require_choice, require_indices, require_range

Observation = dict[str, np.ndarray]
MAX_WALKS = 1 << 20


class Walks:
    """`which` picks walks by index; without it a method acts on all of them."""

    def __init__(self, world: World, count: int, obs: str) -> None:
        require_range("num_envs", count, 1, MAX_WALKS)
        settings = world.settings
        self.world, self.count = world, count
        self.action_space: spaces.Discrete = spaces.Discrete(len(world.moves) + settings.stop)
        kind, *self._optional = str(obs).split("+")
        self.observation_space = _observation_space(world, kind, self._optional)
        self.steps = np.zeros(count, np.int64)
        self.places = np.empty(0)
        self._everyone = np.arange(count)
        self._stopped = np.zeros(count, bool)
        self._labels = np.zeros(count, np.int64)
        self._moves = np.zeros((count, world.moves.shape[1]), np.float32)
        self._similarities = Similarities(
            count, settings.views, world.dim, settings.top_k, settings.padding == "lowest"
        )

    @property
    def ended(self) -> np.ndarray:
        return (self.steps == self.world.settings.views - 1) | self._stopped

    def start(
        self,
        rng: np.random.Generator,
        starts: Starts | None = None,
        which: np.ndarray | None = None,
    ) -> None:
        if which is None:
            which = self._everyone
            self.places = self.world.start(rng, self.count, starts or {})
        else:
            self._require_start()
            self.places[which] = self.world.start(rng, len(which), starts or {})
        self.steps[which], self._stopped[which] = 0, False
        self._labels[which] = self.world.labels[self.world.describe(self.places[which])["object"]]
        self._look(which, None)

    def move(self, actions: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
        """Take one action in each chosen walk, and return their rewards."""
        self._require_start()
        which = self._everyone if which is None else which
        actions = self.checked(actions, len(which))
        if self.ended[which].any():
            raise ResetNeeded("the episode has ended: call reset before step")
        settings, scores = self.world.settings, self._similarities
        worth = scores.correct if settings.reward == "correct" else scores.probability
        if not settings.stop:
            self._step(which, actions)
            return worth[which]
        # Paid in full for every view, no agent would ever stop.
        before, going = worth[which], actions < len(self.world.moves)
        self._stopped[which] = ~going
        self._step(which[going], actions[going])
        return worth[which] - before - settings.view_cost * going

    def checked(self, actions: object, count: int | None = None) -> np.ndarray:
        count = self.count if count is None else count
        return require_indices("action", actions, int(self.action_space.n), count)

    def observe(self, which: np.ndarray | None = None) -> Observation:
        """New arrays, which later steps leave alone."""
        which = self._everyone if which is None else which
        steps, scores = self.steps[which], self._similarities
        observation = {"move": self._moves[which], "step": steps}
        if self.world.extra_spaces:
            observation |= self.world.extras(self.places[which])
        if "feature" in self.observation_space.spaces:
            observation["feature"] = scores.features(which, steps)
            observation["concept"] = scores.concept[which]
            observation["frames"] = scores.frames[which]
        for name in self._optional:
            observation[name] = self.world.optional(name, self.places[which])
        if "image" in self.observation_space.spaces:
            observation["image"] = self.world.images(self.places[which])
        return observation

    def images(self) -> np.ndarray:
        self._require_start()
        return self.world.images(self.places)

    def action_masks(self) -> np.ndarray:
        """bool (walks, actions): the moves that lead somewhere, and any stop."""
        self._require_start()
        allowed = np.ones((self.count, self.action_space.n), bool)
        allowed[:, : len(self.world.moves)] = self.world.extras(self.places).get("action_mask", 1)
        return allowed

    def info(self) -> dict[str, np.ndarray]:
        """This gives the answer away, so no policy may read it."""
        return {"label": self._labels.copy(), **self.world.describe(self.places)}

    def _step(self, which: np.ndarray, actions: np.ndarray) -> None:
        self.places[which] = self.world.move(self.places[which], actions)
        self.steps[which] += 1
        self._look(which, actions)

    def _look(self, which: np.ndarray, actions: np.ndarray | None) -> None:
        places = self.places[which]
        self._moves[which] = self.world.proprioception(places, actions)
        features, labels = self.world.features(places), self._labels[which]
        self._similarities.add(which, self.steps[which], features, self.world.texts, labels)

    def _require_start(self) -> None:
        if not len(self.places):
            raise ResetNeeded("no episode has begun: call reset first, without a reset_mask")


def _observation_space(world: World, obs: str, optional: list[str]) -> spaces.Dict:
    def unit_box(size: int) -> spaces.Box:
        return spaces.Box(-1, 1, (size,), np.float32)

    require_choice("obs", obs, ["pixels", "features", "both"])
    settings = world.settings
    parts: dict[str, spaces.Space] = {
        "move": unit_box(world.moves.shape[1]),
        "step": spaces.Discrete(settings.views),
        **world.extra_spaces,
    }
    if obs != "pixels":
        parts["feature"] = unit_box(world.dim)
        parts["concept"] = unit_box(settings.top_k)
        parts["frames"] = unit_box(settings.views - 1)
    if obs != "features":
        parts["image"] = spaces.Box(0, 255, world.image_shape, np.uint8)
    for name in optional:
        if name not in world.optional_sizes:
            offered = " or ".join(world.optional_sizes) or "nothing"
            raise SettingError(f"in {settings.env}, obs can add {offered}, not {name!r}")
        parts[name] = spaces.Box(-2, 2, (world.optional_sizes[name],), np.float32)
    return spaces.Dict(parts)
