"""Tables of shares, by class, by answer and by view."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from activeview.analysis.report.gathering import BOX_EDGES, NO_ANSWER, Gatherer, named
from activeview.analysis.studies.scope import kind_of
from activeview.assets.catalogue import UNKNOWN
from activeview.envs.on_demand_world import OnDemandGridWorld
from activeview.render.camera import GRID_SIDE

# A page shows the commonest classes, and a few more of the answers that those got.
MAX_CLASSES, _MORE_ANSWERS = 60, 10
_NOT_CLASSES = {UNKNOWN: "(unknown)", NO_ANSWER: "(no answer)"}


class Heatmap(NamedTuple):
    title: str
    across: str  # what the columns are
    down: str
    columns: Sequence[str]
    rows: Sequence[str]
    values: np.ndarray  # (rows, columns): shares, or NaN where nothing was counted


class TrueClass(NamedTuple):
    name: str
    label: int
    kind: str  # base, novel or unknown
    objects: int
    answers: Counter[int]


class Mistake(NamedTuple):
    truth: str
    answer: str
    episodes: int
    share: float  # of the true class's episodes


def answer_name(vocabulary: Sequence[str], answer: int) -> str:
    return _NOT_CLASSES.get(answer) or vocabulary[answer]


def true_classes(found: Gatherer, most: int | None = None) -> list[TrueClass]:
    """The `most` commonest: base classes first, and within each kind the commonest first."""
    world, classes = found.world, []
    labels = {name: label for label, name in enumerate(world.vocabulary)}
    objects = Counter(world.items[index].class_name for index in sorted(found.scored_objects))
    for name, answers in sorted(found.confusions.items(), key=lambda c: (-c[1].total(), c[0])):
        label = labels.get(name, UNKNOWN)
        kind = "unknown" if label == UNKNOWN else kind_of(world, label)
        classes.append(TrueClass(name, label, kind, objects[name], answers))
    return sorted(classes[:most], key=lambda one: one.kind)


def class_accuracy(found: Gatherer, classes: list[TrueClass]) -> Heatmap:
    known = [one for one in classes if one.label != UNKNOWN]
    right, played = np.stack([*found.by_class.values()], axis=-1)[:, [one.label for one in known]]
    names = [one.name for one in known]
    return Heatmap("Top-1 by class", "Method", "Class", [*found.by_class], names, right / played)


def confusion_matrix(found: Gatherer, classes: list[TrueClass]) -> tuple[Heatmap, np.ndarray]:
    """Each row adds up to 1. With it comes a flag for each cell that is a right answer."""
    shown = list(dict.fromkeys(one.label for one in classes))
    given = sum((one.answers for one in classes), Counter[int]())
    shown += [answer for answer, _ in given.most_common() if answer not in shown][:_MORE_ANSWERS]
    names = [answer_name(found.world.vocabulary, answer) for answer in shown]
    counts = np.array([[one.answers[answer] for answer in shown] for one in classes])
    totals = np.array([[one.answers.total()] for one in classes])
    if (rest := totals - counts.sum(axis=1, keepdims=True)).any():
        counts, names = np.hstack([counts, rest]), [*names, "(another name)"]
    right = np.zeros(counts.shape, bool)
    right[np.arange(len(classes)), [shown.index(one.label) for one in classes]] = True
    shares, rows = np.where(counts, counts / totals, np.nan), [one.name for one in classes]
    return Heatmap("Answers for each true class", "Answer", "Truth", names, rows, shares), right


def mistakes(found: Gatherer) -> list[Mistake]:
    """Of every class, the commonest first."""
    every = (
        Mistake(name, answer_name(found.world.vocabulary, answer), count, count / answers.total())
        for name, label, _, _, answers in true_classes(found)
        for answer, count in answers.items()
        if answer != label
    )
    return sorted(every, key=lambda one: (-one.episodes, one.truth, one.answer))


def view_maps(found: Gatherer) -> dict[str | None, tuple[Heatmap, Heatmap]]:
    """How good each kind of view is, and how often it was chosen: of all classes, then of some."""
    if found.sightings is not None:
        return {None: _indoor_maps(found.sightings)}
    world = found.world
    assert isinstance(world, OnDemandGridWorld)
    counts = _count_cached_views(world, sorted(found.scored_objects))
    all_visits = sum(found.visits.values(), Counter[int]())
    return {None: _grid_maps(world, counts.sum(axis=0), all_visits)} | {
        one.name: _grid_maps(world, counts[one.label], found.visits[one.label])
        for one in true_classes(found, MAX_CLASSES)
        if one.label != UNKNOWN
    }


def _count_cached_views(world: OnDemandGridWorld, object_indices: list[int]) -> np.ndarray:
    """Return (classes, 2, variants, views): the correctly classified and all cached views.

    The variants are clear and, with occlusion, occluded. No view is encoded.
    """
    shape = (2 if world.settings.occlusion else 1, world.view_count)
    variant_indices, views = np.indices(shape).reshape(2, -1)
    counts = np.zeros((len(world.vocabulary), 2, *shape), int)
    for index in object_indices:
        if (label := world.labels[index]) != UNKNOWN:
            features = world.peek_features(np.full(len(views), index), views, variant_indices > 0)
            correct_mask = named(features.astype(np.float32) @ world.texts.T) == label
            counts[label] += np.reshape([correct_mask, features.any(axis=1)], (2, *shape))
    return counts


def _grid_maps(
    world: OnDemandGridWorld, counts: np.ndarray, visits: Counter[int]
) -> tuple[Heatmap, Heatmap]:
    """Weight each variant's accuracy by its probability. A view without any count is NaN."""
    correct_counts, view_counts = counts
    probabilities = np.array([[1 - world.settings.occlusion], [world.settings.occlusion]])
    weights = probabilities[: len(view_counts)] * (view_counts > 0)
    weight_sums = weights.sum(axis=0)
    top1 = (weights * correct_counts / view_counts.clip(1)).sum(axis=0)
    top1 /= np.where(weight_sums, weight_sums, np.nan)
    moves = np.array([visits[view] for view in range(len(top1))]).reshape(-1, GRID_SIDE)
    columns, rows = ([*map(str, range(count))] for count in moves.shape[::-1])
    return _pair(("Column", "Row", columns, rows), top1.reshape(moves.shape), moves)


def _indoor_maps(sightings: np.ndarray) -> tuple[Heatmap, Heatmap]:
    def spans(edges: Sequence[float]) -> list[str]:
        return [f"{100 * low:.0f}\N{EN DASH}{100 * high:.0f}" for low, high in pairwise(edges)]

    views, right, moves = np.moveaxis(sightings, -1, 0)
    rows = spans(np.linspace(0, 1, len(views) + 1).tolist())
    axes = ("Box, % of the frame's side", "Target visible, %", spans(BOX_EDGES), rows)
    return _pair(axes, right / np.where(views, views, np.nan), moves)


def _pair(
    axes: tuple[str, str, list[str], list[str]], top1: np.ndarray, moves: np.ndarray
) -> tuple[Heatmap, Heatmap]:
    return (
        Heatmap("Top-1 of plain CLIP from one view, %", *axes, top1),
        Heatmap("Moves that ended here, % of the most", *axes, moves / max(moves.max(), 1)),
    )
