"""One episode, view by view: what was done, and what was made of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from activeview.agents.answers import EpisodeAnswers
from activeview.agents.episodes import Episodes, fuse_prefix_features
from activeview.analysis.open_set import StepJudge
from activeview.envs.data_world import DataWorld
from activeview.osr.judge import Verdict
from activeview.osr.scores import softmax
from activeview.perception.logits import compute_class_probabilities


@dataclass(frozen=True, eq=False)
class Account:
    method: str
    vocabulary: tuple[str, ...]
    label: int
    truth: str  # the object's class, and what kind of class that is
    length: int  # the views that the episode has when it is over
    boxes: np.ndarray | None  # (views, 4): the part of each image that the encoder got, in pixels
    moves: list[str]  # the one after each view, if there is one
    weights: list[np.ndarray]  # after each view, one for every view so far
    fused: np.ndarray  # (views, classes): probabilities from the views so far
    alone: np.ndarray  # (views, classes): from each view by itself; zeros if it was out of sight
    verdicts: list[Verdict]  # after each view, where objects may be unknown


def copy_episode(episodes: Episodes, index: int) -> Episodes:
    """Return one episode as a batch of one, without a reference to the arrays of `episodes`."""

    def copy_row(field: Any) -> Any:
        if isinstance(field, dict):
            return {key: values[[index]] for key, values in field.items()}
        return field[[index]]

    return Episodes._make(map(copy_row, episodes))


def account_of(
    world: DataWorld,
    method: str,
    episodes: Episodes,
    answers: EpisodeAnswers,
    judge: StepJudge | None = None,
) -> Account:
    """Of a batch of one episode."""
    count, label = int(episodes.lengths[0]), int(episodes.info["label"][0, 0])
    seen = {key: values[0, :count] for key, values in episodes.observations.items()}
    features = seen["feature"]
    in_sight = features.any(axis=1, keepdims=True)
    weights = answers.prefixes.get_weights()[0, :count, :count]
    fused = fuse_prefix_features(features[None], weights[None])[0]
    logits = answers.prefixes.logits[0, :count]
    boxes = None
    if "box" in seen:
        boxes = np.rint(seen["box"] * np.tile(world.image_shape[1::-1], 2)).astype(int)
    group = "an unknown" if label < 0 else "a base" if label < world.base_count else "a novel"
    return Account(
        method=method,
        vocabulary=world.vocabulary,
        label=label,
        truth=f"{world.items[episodes.info['object'][0, 0]].class_name} ({group} class)",
        length=count,
        boxes=boxes,
        moves=[[*world.move_names, "stop"][action] for action in episodes.actions[0, :count]],
        weights=[row[:length] for length, row in enumerate(weights, 1)],
        fused=softmax(logits) * (in_sight.cumsum(axis=0) > 0),
        alone=compute_class_probabilities(features, world.texts) * in_sight,
        verdicts=[judge(feature, step) for step, feature in enumerate(fused)] if judge else [],
    )
