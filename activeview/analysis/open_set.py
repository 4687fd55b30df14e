"""Episodes in which the object may be of no known class: the judge's training, and its figures."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from activeview.agents.episodes import fuse_prefix_features
from activeview.analysis.sampling import sample_objects
from activeview.analysis.scoring import Method, Played, play_methods
from activeview.assets.catalogue import UNKNOWN
from activeview.envs.data_world import DataWorld
from activeview.envs.tasks import make_evaluation_world
from activeview.errors import DataError
from activeview.osr.attribute_set import open_attributes
from activeview.osr.judge import Judge, Verdict
from activeview.osr.judge_settings import JudgeSettings
from activeview.osr.metrics import accept_threshold, accuracy, auroc, fpr95, oscr
from activeview.osr.scores import Scored

# About as many episodes train the heads, and set the thresholds. Navigate encodes every view.
_EPISODES = {"grid": 1024, "orbit": 1024, "navigate": 128}
# When val is scored, one in this many train objects of each class replaces it.
_VALIDATION_STRIDE = 4
# The same method in another split's world.
MethodIn = Callable[[DataWorld], Method]
# The verdict on a fused feature, after the view of that number.
StepJudge = Callable[[np.ndarray, int], Verdict]


def fused_features(played: Played) -> np.ndarray:
    """(episodes, views, dim): what the views add up to after each one."""
    features = played.episodes.observations["feature"]
    return fuse_prefix_features(features, played.answers.prefixes.get_weights())


class _CalibrationSet(NamedTuple):
    world: DataWorld
    object_indices: np.ndarray
    starts: int  # episodes for each object


class Examples:
    """The train and val objects whose classes are in the vocabulary of `world`.

    `sample_size` is the number of objects in a limited evaluation. Each of the two splits then
    has as many objects, but at least one for each class. No object of `world` is among them.
    """

    def __init__(
        self, world: DataWorld, split: str, settings: JudgeSettings, sample_size: int | None = None
    ) -> None:
        self._world = world
        self._sample_size = sample_size
        self._split = split
        self._opened_sets: list[_CalibrationSet] = []
        self._attributes = open_attributes(settings.attributes) if settings.attributes else None
        # Heads need objects of every class, and are never scored on the objects that they saw.
        only_base = len(world.vocabulary) == world.base_count
        self._learns = settings.heads and only_base and split in ("val", "test")

    def judge(self, method_in: MethodIn, mean_feature: np.ndarray | None, seed: int) -> Judge:
        """Any heads learn from the method's own episodes."""
        world, encode = self._world, self._world.source.prompt_features
        centre = np.zeros(world.dim, np.float32) if mean_feature is None else mean_feature
        judge = Judge(world.vocabulary, world.texts, encode, centre, self._attributes)
        if self._learns and self._train and self._val:
            train = self._episodes(self._train, method_in, seed)
            if len(set(train[1])) == len(world.vocabulary):
                val = self._episodes(self._val, method_in, seed)
                judge.learn(_each_view(*train), _each_view(*val), seed)
        return judge

    def ready_judge(
        self, method_in: MethodIn, mean_feature: np.ndarray | None, seed: int
    ) -> StepJudge:
        judge = self.judge(method_in, mean_feature, seed)
        if not (thresholds := self.thresholds(judge, method_in, seed)):
            raise DataError(
                "the threshold for unknown objects needs known train or val objects outside the "
                f"{self._split} split: add some, or use another split"
            )
        return Judged(judge, thresholds).verdict

    def thresholds(self, judge: Judge, method_in: MethodIn, seed: int) -> dict[str, np.ndarray]:
        """For each score, what accepts 95% of the known val episodes after each view."""
        # Without val objects no heads are trained, so the training objects will do.
        if (examples := self._val or self._train) is None:
            return {}
        scores = judge.scores(self._episodes(examples, method_in, seed)[0])
        return {
            name: np.array([accept_threshold(after) for after in score.T])
            for name, (score, _) in scores.items()
        }

    def count_encoded_views(self) -> int:
        """Return the number of views that were encoded for the train and val episodes."""
        return sum(examples.world.objects.encoded_views for examples in self._opened_sets)

    def get_digests(self) -> set[str]:
        """Return the digests of the objects that trained heads or set thresholds."""
        return {
            examples.world.objects.digests[index]
            for examples in self._opened_sets
            for index in examples.object_indices
        }

    def get_precisions(self) -> set[str]:
        """Return the precisions of the features of the train and val episodes."""
        sources = (examples.world.source for examples in self._opened_sets)
        return {precision for source in sources for precision in source.get_used_precisions()}

    @cached_property
    def _train(self) -> _CalibrationSet | None:
        if self._split == "val" and self._learns:
            return self._known_objects("train", lambda rank: rank % _VALIDATION_STRIDE != 1)
        return self._known_objects("train")

    @cached_property
    def _val(self) -> _CalibrationSet | None:
        if self._split != "val":
            return self._known_objects("val")
        if self._learns:
            return self._known_objects("train", lambda rank: rank % _VALIDATION_STRIDE == 1)
        return None

    def _select_candidates(
        self, world: DataWorld, accept_rank: Callable[[int], bool]
    ) -> np.ndarray:
        """Return the known, unscored objects whose rank within their class is accepted."""
        known_classes = set(self._world.vocabulary)
        scored_keys = {item.key for item in self._world.items}
        class_counts: Counter[str] = Counter()
        candidates = []
        for index, item in enumerate(world.items):
            if item.class_name in known_classes and item.key not in scored_keys:
                if accept_rank(class_counts[item.class_name]):
                    candidates.append(index)
                class_counts[item.class_name] += 1
        return np.array(candidates, int)

    def _known_objects(
        self, split: str, accept_rank: Callable[[int], bool] = lambda rank: True
    ) -> _CalibrationSet | None:
        known = set(self._world.vocabulary)
        with suppress(DataError):  # the split is empty, or was not copied here
            world = make_evaluation_world(self._world.settings, split)
            episode_count = _EPISODES[world.settings.env]
            candidates = self._select_candidates(world, accept_rank)
            object_count = min(episode_count, len(candidates))
            max_count = max(self._sample_size or object_count, len(known))
            if object_count > max_count:  # each object keeps its number of episodes
                episode_count = episode_count * max_count // object_count
                object_count = max_count
            objects = sample_objects(world.items, candidates, object_count, seed=0)
            if len(objects := objects[world.check_objects(objects)]):
                starts = math.ceil(episode_count / len(objects))
                self._opened_sets.append(_CalibrationSet(world, objects, starts))
                return self._opened_sets[-1]
        return None

    def _episodes(
        self, examples: _CalibrationSet, method_in: MethodIn, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fused features (episodes, views, dim), and labels in the vocabulary under test."""
        world, objects, starts = examples
        batches = play_methods(world, [method_in(world)], objects, starts, seed)
        labels = [self._world.vocabulary.index(world.items[at].class_name) for at in objects]
        return np.concatenate([*map(fused_features, batches)]), np.repeat(labels, starts)


def _each_view(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return features.reshape(-1, features.shape[-1]), labels.repeat(features.shape[1])


class Judged:
    """One method's unknown scores under one judge, gathered batch by batch."""

    def __init__(self, judge: Judge, thresholds: dict[str, np.ndarray]) -> None:
        self.judge, self.thresholds = judge, thresholds
        self._batches: dict[str, list[Scored]] = defaultdict(list)
        self._labels: list[np.ndarray] = []

    def add(self, played: Played) -> None:
        self._labels.append(played.episodes.info["label"][:, 0])
        for name, scored in self.judge.scores(fused_features(played)).items():
            self._batches[name].append(scored)

    def verdict(self, feature: np.ndarray, step: int) -> Verdict:
        return self.judge.verdict(feature, next(iter(self.thresholds.values()))[step])

    def latest_answers(self) -> np.ndarray:
        """Of the last batch's episodes: a label, or UNKNOWN. It takes thresholds."""
        name, batches = next(iter(self._batches.items()))
        scores, labels = batches[-1]
        return np.where(scores[:, -1] >= self.thresholds[name][-1], labels[:, -1], UNKNOWN)

    def figures(self) -> dict[str, dict[str, Any]]:
        labels, found = np.concatenate(self._labels), {}
        known = labels >= 0
        for name, batches in self._batches.items():
            scores, answers = map(np.concatenate, zip(*batches, strict=True))
            inside, outside = scores[known, -1], scores[~known, -1]
            found[name] = {
                "auroc": auroc(inside, outside),
                "oscr": oscr(inside, answers[known, -1] == labels[known], outside),
                "fpr95": fpr95(inside, outside),
                "accuracy": accuracy(answers[known, -1], labels[known]),
                "auroc_by_step": [auroc(after[known], after[~known]) for after in scores.T],
            }
            if name in self.thresholds:
                threshold = self.thresholds[name][-1]
                found[name]["known_accepted"] = float((inside >= threshold).mean())
                found[name]["unknown_rejected"] = float((outside < threshold).mean())
        return found


def pooled(seeds: Sequence[Judged]) -> dict[str, dict[str, Any]]:
    """Each score's figures as means over the seeds, with AUROC and OSCR by seed too."""
    found = [judged.figures() for judged in seeds]
    return {
        score: {
            key: np.mean([one[score][key] for one in found], axis=0).tolist() for key in figures
        }
        | {f"{key}_by_seed": [one[score][key] for one in found] for key in ("auroc", "oscr")}
        for score, figures in found[0].items()
    }
