"""From descriptors to attributes: cluster them, drop the poor clusters, and form prototypes."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from activeview.errors import DataError, require_range
from activeview.osr.attribute_set import AttributeSet

log = logging.getLogger(__name__)

LOOSE, COMMON, RARE = "too loose", "too common", "too rare"
# For a handful of classes, 2C clusters mix meanings: a potted plant gets "has short hair".
FEWEST_CLUSTERS = 64
_TEXTS_PER_CLUSTER = 3
_RESTARTS = 4


@dataclass(frozen=True)
class ClusterSettings:
    clusters: int = 0
    """How many clusters to start from. 0 gives twice the classes, and at least 64."""
    drop_loose: float = 0.2
    """The share of clusters to drop for the highest WCSS."""
    drop_shared: float = 0.1
    """The share of the rest to drop as most shared among classes, and again as least shared."""
    min_descriptors: int = 1
    """How many of a class's descriptors a cluster needs for the class to have that attribute."""

    def __post_init__(self) -> None:
        require_range("clusters", self.clusters, 0, 20_000)
        require_range("drop_loose", self.drop_loose, 0.0, 0.9)
        require_range("drop_shared", self.drop_shared, 0.0, 0.45)
        require_range("min_descriptors", self.min_descriptors, 1, 100)


@dataclass(frozen=True, eq=False)
class Cluster:
    name: str  # the descriptor nearest its centre
    texts: Counter[str]
    wcss: float  # the mean squared distance of its descriptors to its centre
    owners: np.ndarray  # bool (classes,)
    counts: np.ndarray  # (classes,): how many descriptors each class has in it
    dropped: str = ""  # why, or empty if it is an attribute


def find_attributes(
    descriptors: Mapping[str, Sequence[str]],
    embed: Callable[[Sequence[str]], np.ndarray],
    settings: ClusterSettings,
    seed: int = 0,
) -> tuple[AttributeSet, list[Cluster]]:
    """The attributes, and every cluster from the tightest to the loosest."""
    classes = tuple(descriptors)
    clusters = sorted(_cluster(descriptors, embed, settings, seed), key=lambda c: (c.wcss, c.name))
    clusters = _restore_for_bare_classes(_filter(clusters, settings), classes)
    kept = [cluster for cluster in clusters if not cluster.dropped]
    prototypes = np.stack([cluster.owners for cluster in kept], axis=1)
    _warn_of_twins(classes, prototypes)
    return AttributeSet(classes, tuple(cluster.name for cluster in kept), prototypes), clusters


def _cluster(
    descriptors: Mapping[str, Sequence[str]],
    embed: Callable[[Sequence[str]], np.ndarray],
    settings: ClusterSettings,
    seed: int,
) -> list[Cluster]:
    """Each distinct text is embedded once, and weighs as much as it was written."""
    from sklearn.cluster import KMeans

    written = Counter(text for texts in descriptors.values() for text in texts)
    texts = sorted(written)
    weights, points = np.array([written[text] for text in texts]), embed(texts)
    distinct = len(np.unique(points, axis=0))
    count = settings.clusters or max(
        2 * len(descriptors), min(FEWEST_CLUSTERS, distinct // _TEXTS_PER_CLUSTER)
    )
    if count > distinct:
        raise DataError(
            f"{distinct} different descriptors cannot fill {count} clusters: ask for more "
            "descriptors or fewer clusters"
        )
    kmeans = KMeans(count, n_init=_RESTARTS, random_state=seed)
    assigned = kmeans.fit_predict(points, sample_weight=weights)
    cluster_of = dict(zip(texts, assigned, strict=True))
    counts = np.zeros((count, len(descriptors)), int)
    for label, own in enumerate(descriptors.values()):
        np.add.at(counts[:, label], [cluster_of[text] for text in own], 1)
    clusters = []
    for at in np.unique(assigned):
        members = np.flatnonzero(assigned == at)
        centre = np.average(points[members], axis=0, weights=weights[members])
        squares = ((points[members] - centre) ** 2).sum(axis=1)
        clusters.append(
            Cluster(
                name=texts[members[squares.argmin()]],
                texts=Counter({texts[member]: int(weights[member]) for member in members}),
                wcss=float(np.average(squares, weights=weights[members])),
                owners=counts[at] >= settings.min_descriptors,
                counts=counts[at],
            )
        )
    return clusters


def _filter(clusters: list[Cluster], settings: ClusterSettings) -> list[Cluster]:
    """`clusters` run from tight to loose. Of equally shared ones, the looser is dropped first."""
    tight = len(clusters) - min(round(settings.drop_loose * len(clusters)), len(clusters) - 1)
    reasons = dict.fromkeys(range(tight, len(clusters)), LOOSE)
    shared = [int(cluster.owners.sum()) for cluster in clusters]
    for reason, sign in ((COMMON, -1), (RARE, 1)):
        left = [at for at in reversed(range(tight)) if at not in reasons]
        left.sort(key=lambda at: sign * shared[at])
        reasons |= dict.fromkeys(left[: round(settings.drop_shared * tight)], reason)
    return [
        replace(cluster, dropped=reasons.get(at, "" if shared[at] else RARE))
        for at, cluster in enumerate(clusters)
    ]


def _restore_for_bare_classes(clusters: list[Cluster], classes: Sequence[str]) -> list[Cluster]:
    """An empty prototype would match no picture, so such a class keeps its fullest cluster."""
    for label, name in enumerate(classes):
        if not any(cluster.owners[label] for cluster in clusters if not cluster.dropped):
            at = int(np.argmax([cluster.counts[label] for cluster in clusters]))
            owners = clusters[at].owners | (np.arange(len(classes)) == label)
            clusters[at] = replace(clusters[at], owners=owners, dropped="")
            log.warning(
                "%s was left without attributes, so it keeps %r; more descriptors would help",
                *(name, clusters[at].name),
            )
    return clusters


def _warn_of_twins(classes: Sequence[str], prototypes: np.ndarray) -> None:
    alike = defaultdict(list)
    for name, prototype in zip(classes, prototypes, strict=True):
        alike[prototype.tobytes()].append(name)
    for names in alike.values():
        if len(names) > 1:
            log.warning("%s have the same attributes; more clusters would help", ", ".join(names))
