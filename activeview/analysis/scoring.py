"""Play the same seeded episodes with every method, and score each object."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from activeview.agents.answers import EpisodeAnswers, compute_answers
from activeview.agents.episodes import Episodes, Fusion, Policy, play
from activeview.agents.thumbnails import Thumbnails
from activeview.envs.world import World

# Indoors, a batch has to be of few homes, and its frames are large.
_GRID_BATCH, _INDOOR_BATCH = 512, 48
# From object indices to the mask of the objects to play.
ObjectCheck = Callable[[np.ndarray], np.ndarray]


class Method(NamedTuple):
    """Methods of one name are pooled as seeds. Those that share a policy share its moves too."""

    name: str
    policy: Policy
    fusion: Fusion
    obs: str = "features"
    privileged: bool = False  # its policy is told the truth
    image_size: int = 0  # its policy may be given pictures this small
    one_view: bool = False  # its fusion reads only the first view, wherever its policy goes


class Scores(NamedTuple):
    """Means over each object's episodes."""

    top1: np.ndarray  # (objects, views): after each view
    top3: np.ndarray  # (objects,)
    hit: np.ndarray  # (objects,): the view of the highest weight is right by itself
    views: np.ndarray  # (objects,): how many were used


class Played(NamedTuple):
    """One batch of one method."""

    method: int
    owners: np.ndarray  # for each episode, its object's place in the list
    episodes: Episodes
    answers: EpisodeAnswers


def play_methods(
    world: World,
    methods: Sequence[Method],
    objects: np.ndarray,
    starts: int = 24,
    seed: int = 0,
    check_objects: ObjectCheck | None = None,
) -> Iterator[Played]:
    """`starts` episodes of each usable one of `objects`, in order and the same for every method.

    `check_objects` replaces `world.check_objects`, and so can exclude objects batch by batch.
    """
    check_objects = check_objects or world.check_objects
    batch = _GRID_BATCH if world.settings.env == "grid" else _INDOOR_BATCH
    players: dict[Policy, list[int]] = {}
    for at, method in enumerate(methods):
        players.setdefault(method.policy, []).append(at)
    for name in joint_obs([method.obs for method in methods]).split("+")[1:]:
        if name in world.optional_sizes:
            world.prepare_optional(name, objects)
    total = len(objects) * starts * len(players)
    with tqdm(None, "Evaluating", total, leave=False, unit="episode", delay=2, smoothing=0) as bar:
        for first, owners in _iterate_batches(check_objects, objects, starts, batch):
            thumbnails = Thumbnails(world)  # the next batch has other objects
            for policy, sharing in players.items():
                obs = joint_obs([methods[at].obs for at in sharing])
                walks = thumbnails.walks(len(owners), obs, methods[sharing[0]].image_size)
                walks.start(np.random.default_rng([seed, 2, first]), {"object": objects[owners]})
                privileged = all(methods[at].privileged for at in sharing)
                episodes = play(walks, policy, keep_images=False, privileged=privileged)
                for at in sharing:
                    answers = compute_answers(methods[at].fusion, episodes, world.texts)
                    yield Played(at, owners, episodes, answers)
                bar.update(len(owners))


def _iterate_batches(
    check_objects: ObjectCheck, objects: np.ndarray, starts: int, batch_size: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each batch's first episode number, and each episode's index into `objects`.

    Episodes are numbered over the usable objects. An object is checked just before its first
    batch, so that the mesh that was parsed for the check is still in memory for the episodes.
    """
    usable_indices: list[int] = []
    checked_count = 0
    for first in itertools.count(0, batch_size):
        required_count = math.ceil((first + batch_size) / starts)
        while len(usable_indices) < required_count and checked_count < len(objects):
            end = min(checked_count + required_count - len(usable_indices), len(objects))
            candidates = np.array([*usable_indices[first // starts :], *range(checked_count, end)])
            usable_mask = check_objects(objects[candidates])
            usable_indices[first // starts :] = candidates[usable_mask].tolist()
            checked_count = end
        episodes = np.arange(first, min(first + batch_size, len(usable_indices) * starts))
        if not len(episodes):
            return
        yield first, np.array(usable_indices)[episodes // starts]


def joint_obs(wanted: Sequence[str]) -> str:
    """What gives all of these, and the features that answers are made from."""
    parts = {part for obs in wanted for part in obs.split("+")}
    kind = "both" if parts & {"pixels", "both"} else "features"
    return "+".join([kind, *sorted(parts - {"pixels", "features", "both"})])


def score_methods(
    world: World, methods: Sequence[Method], objects: np.ndarray, starts: int = 24, seed: int = 0
) -> list[Scores]:
    """Each method's scores on `starts` episodes of each of `objects`."""
    tally = Tally(world, methods, len(objects), starts)
    for played in play_methods(world, methods, objects, starts, seed):
        tally.add(played)
    return tally.scores()


class Tally:
    def __init__(self, world: World, methods: Sequence[Method], objects: int, starts: int) -> None:
        self._texts, self._methods, self._starts = world.texts, methods, starts
        self._totals = np.zeros((len(methods), objects, world.settings.views + 3))

    def add(self, played: Played) -> None:
        labels, features = played.episodes.info["label"], played.episodes.observations["feature"]
        ranks = _ranks(played.answers.prefixes.logits, labels)
        right_alone = _ranks(np.tensordot(features, self._texts.T, 1), labels) == 1
        weights = played.answers.final.weights
        heaviest = weights == weights.max(axis=1, keepdims=True)
        hit = (right_alone & heaviest).sum(axis=1) / heaviest.sum(axis=1)
        views = np.where(self._methods[played.method].one_view, 1, played.episodes.lengths)
        outcomes = [ranks == 1, ranks[:, -1] <= 3, hit, views]
        np.add.at(self._totals[played.method], played.owners, np.column_stack(outcomes))

    def scores(self) -> list[Scores]:
        return [Scores(mean[:, :-3], *mean[:, -3:].T) for mean in self._totals / self._starts]


def _ranks(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The true class's place, from 1. A tie or a NaN counts against it."""
    true_scores = np.take_along_axis(scores, labels[..., None], axis=-1)
    return scores.shape[-1] - (scores < true_scores).sum(axis=-1)
