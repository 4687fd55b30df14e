"""Score runs on a data set's known and unknown test photos, and on photos from elsewhere."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from activeview.errors import DataError, RunError, SettingError
from activeview.osr.backbones import Backbone, load_backbone
from activeview.osr.photo_features import text_features
from activeview.osr.photo_sets import load_ood, load_photo_set
from activeview.osr.photos import Photos, photo_digests
from activeview.osr.recogniser import frozen_features, load_run
from activeview.osr.results import FORMAT_VERSION, Report, figures, pooled
from activeview.osr.runs import RunConfig, trained_photos
from activeview.osr.scores import Scored, all_scores
from activeview.osr.settings import Machine, PhotoSource
from activeview.perception.vocabulary import prompt
from activeview.run_files import require_finished

log = logging.getLogger(__name__)

Scorer = Callable[[Photos], dict[str, Scored]]


def evaluate(
    runs: Sequence[str | Path] = (),
    source: PhotoSource | None = None,
    ood: Sequence[str | Path] = (),
    *,
    mcm: str | None = None,
    direct: Callable[[Photos, Sequence[str]], Report] | None = None,
    machine: Machine | None = None,
) -> Report:
    """Runs that differ only by seed are pooled. The photos are `source`, or the first run's.

    `mcm` names a CLIP to add with no training. `direct` gives the figures of a classifier that
    is shown the known test photos and the classes' names.
    """
    machine = machine or Machine()
    configs = _read_runs(runs)
    if not (configs or (source and (mcm or direct))):
        raise SettingError("name a run, or give --data with --mcm or --direct")
    source = source or _source_of(*next(iter(configs.items())))
    photo_set = load_photo_set(source.data, source.splits, source.known)
    classes = photo_set.classes
    for folder, config in configs.items():
        _require_classes(folder, config, classes, source)
    experiments = _experiments(configs)

    seen = set().union(*map(trained_photos, configs))
    ood_sets = _ood_sets(ood)
    known = _unseen("test", photo_set.test, seen)
    own = seen | set(photo_digests(known.paths))
    others = {
        kind: {name: _unseen(name, photos, own) for name, photos in sets.items()}
        for kind, sets in (("unknown", photo_set.unknown), ("ood", ood_sets))
    }
    other_sets = [*photo_set.unknown.values(), *ood_sets.values()]
    excluded_counts = {
        "trained": _count_matches([photo_set.test, *other_sets], seen),
        "known": _count_matches(other_sets, own - seen),
    }
    if not any(others.values()):
        log.warning("There are no unknown photos, so only accuracy is measured: add --ood")

    def measure(score: Scorer, thresholds: dict[str, float]) -> Report:
        scored = {
            kind: {name: score(photos) for name, photos in sets.items()}
            for kind, sets in others.items()
        }
        return figures(score(known), known.labels, scored, thresholds)

    results = {}
    for title, folders in experiments.items():
        models = (load_run(folder, machine) for folder in folders)
        results[title] = pooled([measure(model.scores, model.thresholds) for model in models])
    if mcm:
        clip = load_backbone(mcm, machine.precision, machine.device)
        results[f"{mcm}, zero-shot"] = pooled([measure(partial(_zero_shot, clip, classes), {})])
    return {
        "format": FORMAT_VERSION,
        "source": {name: value and str(value) for name, value in asdict(source).items()},
        "classes": list(classes),
        "photos": {"known": len(known)}
        | {kind: {name: len(sets[name]) for name in sets} for kind, sets in others.items()},
        "excluded": excluded_counts,
        "runs": {
            title: [{"folder": str(at), "settings": asdict(configs[at].settings)} for at in folders]
            for title, folders in experiments.items()
        },
        "results": results,
        "direct": direct(known, classes) if direct else None,
    }


def _read_runs(runs: Sequence[str | Path]) -> dict[Path, RunConfig]:
    configs: dict[Path, RunConfig] = {}
    for folder in map(Path, runs):
        config = RunConfig.read(folder)
        require_finished(folder)
        for earlier, other in configs.items():
            if other.identity() == config.identity():
                raise RunError(
                    f"{earlier} and {folder} are the same run with the same seed, which would "
                    "understate the spread: name it once"
                )
        configs[folder] = config
    return configs


def _source_of(folder: Path, config: RunConfig) -> PhotoSource:
    for option, path in (("data", config.source.data), ("splits", config.source.splits)):
        if path and not path.exists():
            raise RunError(f"{folder} was trained on {path}, which is gone: give --{option}")
    return config.source


def _require_classes(
    folder: Path, config: RunConfig, classes: tuple[str, ...], source: PhotoSource
) -> None:
    if config.classes != classes:
        odd = sorted(set(config.classes) ^ set(classes))
        raise RunError(
            f"{folder} knows {len(config.classes)} classes and {source.data} has {len(classes)} "
            f"known ones; they differ in {repr(odd[0]) if odd else 'order'}. Give the --data and "
            "the --splits or --known that it was trained with"
        )


def _experiments(configs: dict[Path, RunConfig]) -> dict[str, list[Path]]:
    """Each experiment's title and the folders of its seeds."""
    pools = defaultdict(list)
    for folder, config in configs.items():
        pools[json.dumps(config.identity() | {"seed": None})].append(folder)
    titles = [configs[folders[0]].title() for folders in pools.values()]
    uses = Counter(titles)
    return {
        title if uses[title] == 1 else f"{title} ({folders[0]})": folders
        for title, folders in zip(titles, pools.values(), strict=True)
    }


def _ood_sets(folders: Sequence[str | Path]) -> dict[str, Photos]:
    names = [Path(folder).expanduser().resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = list(map(str, folders))
    return dict(zip(names, map(load_ood, folders), strict=True))


def _unseen(name: str, photos: Photos, seen: set[str]) -> Photos:
    """One of each photo, less those `seen`: in training, or as known where these are not."""
    first = {digest: at for at, digest in reversed([*enumerate(photo_digests(photos.paths))])}
    kept = sorted(at for digest, at in first.items() if digest not in seen)
    if not kept:
        raise DataError(f"every one of the {name} photos was trained on or is known: use others")
    if left_out := len(first) - len(kept):
        log.warning(
            "%d of the %s photos were trained on or are known, and are left out", left_out, name
        )
    return photos.take(kept)


def _count_matches(photo_sets: Sequence[Photos], digests: set[str]) -> int:
    """Return the number of distinct photos of `photo_sets` whose digest is in `digests`."""
    return len(digests & {d for photos in photo_sets for d in photo_digests(photos.paths)})


def _zero_shot(clip: Backbone, classes: Sequence[str], photos: Photos) -> dict[str, Scored]:
    texts = text_features(clip, [f"a photo of {prompt(name)}." for name in classes])
    cosines = frozen_features(clip, photos) @ texts.T / np.linalg.norm(texts, axis=1)
    return all_scores(cosines=cosines)
