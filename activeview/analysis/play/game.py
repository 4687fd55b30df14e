"""What each key does to the episode. It knows nothing of the screen."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from activeview.agents.answers import compute_answers
from activeview.agents.episodes import Episodes, stacked
from activeview.analysis.accounts import Account, account_of
from activeview.analysis.open_set import StepJudge
from activeview.analysis.scoring import Method, joint_obs
from activeview.envs import world as free
from activeview.envs.data_world import DataWorld
from activeview.envs.walks import Observation, Walks

# Rows and columns. An orbit has only the second.
_WAYS = [(-1, 0), (0, -1), (1, 0), (0, 1)]
_ARROWS, _AIMS = ("up", "left", "down", "right"), ("w", "a", "s", "d")
_WALKING = {
    "up": free.FORWARD,
    "left": free.LEFT,
    "right": free.RIGHT,
    "w": free.UP,
    "s": free.DOWN,
}
_KEY_LABELS = {"up": "↑", "left": "←", "down": "↓", "right": "→"}


class Keys(NamedTuple):
    """Those that share a line of help. Names are lower case: a letter, `left`, `enter`."""

    does: str
    bound: dict[str, Callable[[], None]]

    @property
    def label(self) -> str:
        return " ".join(_KEY_LABELS.get(key, key.title()) for key in self.bound)


class _View(NamedTuple):
    observation: Observation
    info: dict[str, np.ndarray]
    places: np.ndarray
    advice: int | None  # what the method's own policy would do next


class Game:
    """The player's moves, answered by the method's fusion."""

    def __init__(
        self,
        world: DataWorld,
        method: Method,
        judge: StepJudge | None = None,
        seed: int = 0,
        first: dict[str, int | None] | None = None,
    ) -> None:
        self.world, self._method, self._judge = world, method, judge
        self._walks = Walks(world, 1, joint_obs(["both", method.obs]))
        self._seed, self._starts, self.number = seed, first or {}, 0
        self.quitting, self._note = False, ""
        self._aim = np.zeros(world.moves.shape[1], int)
        self._reach = world.settings.max_move
        self.keys = self._moving_keys() + self._other_keys()
        self._replay([])

    def press(self, key: str) -> bool:
        """Whether the key means anything."""
        for keys in self.keys:
            if key in keys.bound:
                self._note = ""
                keys.bound[key]()
                return True
        return False

    @property
    def status(self) -> str:
        if self._note:
            return self._note
        if self._walks.ended.item():
            return "The episode is over. Undo a move, start again, or go on to a new object."
        left = self.world.settings.views - len(self._views)
        aimed = self._aim.any() and f" Enter takes {self.world.move_names[self._aimed()]}."
        return f"{left} move{'s' * (left > 1)} left.{aimed or ''}"

    def so_far(self) -> tuple[Episodes, Account]:
        """A move that is being aimed stands as the next one."""
        observations, infos, places, _ = zip(*self._views, strict=True)
        actions, count = np.array([self._actions], int), len(self._views)
        episodes = Episodes(
            stacked([*observations]),
            actions[:, : count - 1],
            np.zeros((1, count - 1)),
            stacked([*infos]),
            np.array([count]),
            np.stack(places, axis=1),
        )
        answers = compute_answers(self._method.fusion, episodes, self.world.texts)
        if self._aim.any():
            actions = np.append(actions, [[self._aimed()]], axis=1)
        episodes = episodes._replace(actions=actions)
        account = account_of(self.world, "Fused", episodes, answers, self._judge)
        return episodes, replace(account, length=self.world.settings.views)

    def _moving_keys(self) -> list[Keys]:
        if self.world.settings.env == "navigate":
            names = self.world.move_names
            return [Keys(names[a], {key: partial(self._take, a)}) for key, a in _WALKING.items()]
        axes = len(self._aim)
        ways = {at: np.array(way[-axes:]) for at, way in enumerate(_WAYS) if any(way[-axes:])}
        return [
            Keys(
                "move by one", {_ARROWS[at]: partial(self._step, way) for at, way in ways.items()}
            ),
            Keys(
                "aim any move", {_AIMS[at]: partial(self._point, way) for at, way in ways.items()}
            ),
            Keys("take it, or stay", {"enter": lambda: self._take(self._aimed())}),
        ]

    def _other_keys(self) -> list[Keys]:
        stop = Keys("stop", {"x": partial(self._take, len(self.world.moves))})
        return [
            *[stop] * self.world.settings.stop,
            Keys(f"move as {self._method.name.partition('+')[0]} would", {"g": self._follow}),
            Keys("undo", {"u": lambda: self._replay(self._actions[:-1])}),
            Keys("start again", {"r": lambda: self._replay([])}),
            Keys("new object", {"n": self._next_object}),
            Keys("quit", {"q": self._quit}),
        ]

    def _action(self, move: np.ndarray) -> int:
        return int(np.abs(self.world.moves * self._reach - move).sum(axis=1).argmin())

    def _aimed(self) -> int:
        return self._action(self._aim)

    def _point(self, way: np.ndarray) -> None:
        if not self._walks.ended.item():
            self._aim = (self._aim + way).clip(-self._reach, self._reach)

    def _step(self, way: np.ndarray) -> None:
        self._take(self._action(way))

    def _follow(self) -> None:
        if (advice := self._views[-1].advice) is not None:
            self._take(advice)

    def _take(self, action: int) -> None:
        if self._walks.ended.item():
            return
        if not self._walks.action_masks()[0, action]:
            self._note = "There is no viewpoint there, so that move stayed put."
        self._walks.move(np.array([action]))
        self._actions.append(action)
        self._aim[:] = 0
        if action < len(self.world.moves):
            self._look()

    def _look(self) -> None:
        """The policy is shown every view, since it may have a memory."""
        walks, observation = self._walks, self._walks.observe()
        advice = None if walks.ended.item() else int(self._method.policy(observation)[0])
        self._views.append(_View(observation, walks.info(), walks.places.copy(), advice))

    def _replay(self, actions: list[int]) -> None:
        self._walks.start(np.random.default_rng([self._seed, self.number]), self._starts)
        self._views: list[_View] = []
        self._actions: list[int] = []
        self._aim[:] = 0
        self._look()
        for action in actions:
            self._take(action)
        self._note = ""

    def _next_object(self) -> None:
        self._starts, self.number = {}, self.number + 1
        self._replay([])

    def _quit(self) -> None:
        self.quitting = True
