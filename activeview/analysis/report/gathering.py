"""What a report shows besides the figures, counted from the very batches that were scored."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from activeview.agents.answers import EpisodeAnswers
from activeview.agents.episodes import Episodes
from activeview.analysis.accounts import Account, account_of, copy_episode
from activeview.analysis.evaluation import Watched
from activeview.analysis.open_set import StepJudge
from activeview.analysis.scoring import Played
from activeview.envs.data_world import DataWorld
from activeview.errors import require_range

NO_ANSWER = -2  # beside the labels and UNKNOWN: the best classes tie
MAX_EPISODES = 500
# Indoors, views are counted by the longer side of their box, as a share of the frame's.
BOX_EDGES = (0.0, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)


class Kept(NamedTuple):
    """One of the subject's episodes, as a batch of one."""

    at: int  # its object
    run: int  # which of the pooled runs played it
    answer: int
    right: bool
    episodes: Episodes
    account: Callable[[], Account]
    lot: float  # decides among episodes that are as telling


class Gatherer:
    """An onlooker of `evaluate`. Its memory does not grow with the number of episodes."""

    world: DataWorld

    def __init__(self, episodes: int = 48) -> None:
        require_range("episodes", episodes, 0, MAX_EPISODES)
        self._wanted, self._rng = episodes, np.random.default_rng(0)
        self._runs: dict[int, int] = {}
        self._pools: dict[bool, list[Kept]] = {False: [], True: []}  # by whether they are right
        # For each method and known class: the episodes that ended right, and all of them.
        self.by_class: dict[str, np.ndarray] = {}
        # The rest is of the subject. For each true class, how often each answer was given.
        self.confusions: dict[str, Counter[int]] = defaultdict(Counter)
        self.failed = self.played = 0
        self.scored_objects: set[int] = set()
        # Of known objects. On the grid: for each class, the moves that led to each view.
        self.visits: dict[int, Counter[int]] = defaultdict(Counter)
        # Indoors, for each (visibility, box size): views, those right alone, and those moved to.
        self.sightings: np.ndarray | None = None

    def __call__(self, watched: Watched) -> None:
        self.world, played = watched.world, watched.played
        labels, given = played.episodes.info["label"][:, 0], named(played.answers.final.logits)
        known, classes = labels >= 0, len(self.world.vocabulary)
        counts = self.by_class.setdefault(watched.name, np.zeros((2, classes), int))
        counts[0] += np.bincount(labels[known & (given == labels)], minlength=classes)
        counts[1] += np.bincount(labels[known], minlength=classes)
        if not watched.is_subject:
            return
        judged = next((one for one in watched.judges if one.thresholds), None)
        if judged:
            given = judged.latest_answers()
        objects = played.episodes.info["object"][:, 0]
        self.scored_objects.update(objects.tolist())
        for at, answer in zip(objects.tolist(), given.tolist(), strict=True):
            self.confusions[self.world.items[at].class_name][answer] += 1
        self.failed += int((given != labels).sum())
        self.played += len(labels)
        self._count_views(played.episodes)
        self._keep_some(watched, given, judged.verdict if judged else None)

    def sample(self) -> list[Kept]:
        """Half are failures, if there are enough of each. In the order of the objects."""
        wrong, right = self._pools[False], self._pools[True]
        failures = max((self._wanted + 1) // 2, self._wanted - len(right))
        return sorted([*wrong[:failures], *right][: self._wanted], key=lambda kept: kept.at)

    def _count_views(self, episodes: Episodes) -> None:
        info, seen, labels = episodes.info, episodes.observations, episodes.info["label"]
        steps = np.arange(labels.shape[1])
        had = (steps < episodes.lengths[:, None]) & (labels >= 0)
        if "box" not in seen:
            chosen = had & (steps > 0)
            for label in np.unique(labels[chosen]).tolist():
                self.visits[label].update(info["view"][chosen & (labels == label)].tolist())
            return
        if self.sightings is None:
            self.sightings = np.zeros((self.world.pose_count, len(BOX_EDGES) - 1, 3), int)
        sides = (seen["box"][..., 2:] - seen["box"][..., :2]).max(axis=-1)
        right = named(seen["feature"] @ self.world.texts.T) == labels
        counts = np.stack(np.broadcast_arrays(True, right, steps > 0), axis=-1)
        chosen, sizes = had & (sides > 0), np.digitize(sides, BOX_EDGES[1:-1])
        np.add.at(self.sightings, (self.world.poses(info)[chosen], sizes[chosen]), counts[chosen])

    def _keep_some(self, watched: Watched, given: np.ndarray, judge: StepJudge | None) -> None:
        played = watched.played
        info, run = played.episodes.info, self._runs.setdefault(played.method, len(self._runs))
        pairs = np.column_stack([info["object"][:, 0], given])
        for row in np.unique(pairs, axis=0, return_index=True)[1]:
            (at, answer), (one, answers) = pairs[row].tolist(), _one(played, row)
            account = partial(account_of, self.world, watched.name, one, answers, judge)
            right = answer == info["label"][row, 0].item()
            # Targets come home by home, and a home is slow to load, so the first ones are favoured.
            lot = self._rng.random() + at * ("box" in one.observations)
            self._pools[right].append(Kept(at, run, answer, right, one, account, lot))
        self._pools = {right: self._most_telling(pool) for right, pool in self._pools.items()}

    def _most_telling(self, pool: list[Kept]) -> list[Kept]:
        """An object for each pair of class and answer, the commonest first; then a second."""
        objects: dict[tuple[str, int], set[int]] = defaultdict(set)
        ranked = []
        for kept in sorted(pool, key=lambda kept: kept.lot):
            name = self.world.items[kept.at].class_name
            if kept.at not in (earlier := objects[name, kept.answer]):
                ranked.append((len(earlier), -self.confusions[name][kept.answer], kept))
                earlier.add(kept.at)
        return [kept for *_, kept in sorted(ranked, key=lambda rank: rank[:2])[: self._wanted]]


def named(scores: np.ndarray) -> np.ndarray:
    """The best class along the last axis. As in the figures, a tie or a NaN names none."""
    alone = (scores == scores.max(axis=-1, keepdims=True)).sum(axis=-1) == 1
    return np.where(alone, scores.argmax(axis=-1), NO_ANSWER)


def _one(played: Played, row: int) -> tuple[Episodes, EpisodeAnswers]:
    """Copied, so that the batch is not kept alive."""
    return copy_episode(played.episodes, row), played.answers.copy_episode(row)
