"""The commands that come after training, `recognize`, and open-set recognition on photos."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.speed.harness import ACTIVEVIEW, Row, Scope, Timing, command, isolated, repeated
from benchmarks.speed.shapes import write_obj

SMALL = ("--data", "starter:small")
NAMES = "chair, table, sofa, lamp, bed"
BACKBONE = "clip"  # which `prepare` has downloaded
_PHOTO_CLASSES, _KNOWN_CLASSES, _ATTRIBUTES = 12, 10, 40


def rows(scope: Scope) -> Iterator[Row]:
    yield from _after_training(scope)
    yield from _recognize(scope)
    yield from _photos(scope)
    yield from _metrics(scope)


def _timed(work: Callable[[], object], count: float = 1) -> Timing:
    start = time.perf_counter()
    work()
    return Timing(count, time.perf_counter() - start)


def _after_training(scope: Scope) -> Iterator[Row]:
    inputs = {"30 objects": SMALL} | ({} if scope.quick else {"224 objects": ()})
    for at, (size, data) in enumerate(inputs.items()):
        out, common = scope.scratch / f"out{at}", (*data, "--device", scope.device)
        # Untimed: it encodes what `prepare` has not, and Numba compiles.
        command(*ACTIVEVIEW, "evaluate", "shipped", *common, "--starts", 1)
        evaluated = command(*ACTIVEVIEW, "evaluate", "shipped", *common)
        yield Row("Score a run and the baselines", "activeview evaluate", size, evaluated)
        reported = command(*ACTIVEVIEW, "report", "shipped", *common, "--out", f"{out}.html")
        yield Row("Write a report", "activeview report", size, reported, "", "evaluate", evaluated)
        studied = command(*ACTIVEVIEW, "study", "steps", "--runs", "shipped", *common, "--out", out)
        yield Row("Study accuracy by step", "activeview study", size, studied)
    yield Row("Score a run and the baselines", "evaluate", size, isolated(_evaluate, scope))
    for count in (1, 4)[: scope.size(2)]:
        out = ("--episodes", count, "--out", scope.scratch / f"{count}.gif")
        drawn = command(*ACTIVEVIEW, "rollout", "shipped", *SMALL, *out, "--device", scope.device)
        yield Row("Draw a GIF", "activeview rollout", f"{count} episode{'s' * (count > 1)}", drawn)


def _evaluate(scope: Scope) -> Timing:
    from activeview.analysis.evaluation import evaluate
    from activeview.envs.settings import EnvSettings

    settings = EnvSettings(data=SMALL[1] if scope.quick else None, device=scope.device)
    evaluate(settings, ["shipped"], starts=1)
    return _timed(lambda: evaluate(settings, ["shipped"]))


def _recognize(scope: Scope) -> Iterator[Row]:
    folder, count = scope.scratch / "chairs", scope.size(32, 2)
    for seed in range(count):
        write_obj(folder / f"{seed}/chair.obj", 10_000, textured=True, seed=seed)
    out = ("--classes", NAMES, "--out", scope.scratch / "answers.csv", "--device", scope.device)
    for size, path in (("1 mesh", folder / "0/chair.obj"), (f"{count} meshes", folder)):
        timing = command(*ACTIVEVIEW, "recognize", path, *out)
        yield Row("Name meshes", "activeview recognize", f"{size} of 10,000 triangles", timing)


def _photos(scope: Scope) -> Iterator[Row]:
    folder, each = scope.scratch / "photos", scope.size(20, 4)
    size, cache = f"{each * _PHOTO_CLASSES} JPEGs of 500 x 375", scope.scratch / "cache"
    table = _write_photos(folder, each)
    bare, cold, warm = isolated(_extract, folder, cache, scope.device)
    work = "Extract CLIP features of photos"
    yield Row(work, "photo_features", size, cold, "photos", "the bare backbone", bare)
    yield Row(f"{work}, cached", "photo_features", size, warm, "photos")
    known = ",".join(f"class {at}" for at in range(_KNOWN_CLASSES))
    run, device = scope.scratch / "run", ("--device", scope.device)
    train = ("--data", folder, "--known", known, "--attributes", table, "--backbone", BACKBONE)
    for work, words in (("Train", ("train", *train, "--out", run)), ("Score", ("evaluate", run))):
        timing = command(*ACTIVEVIEW, "osr", *words, *device, ACTIVEVIEW_CACHE=cache)
        yield Row(f"{work} an open-set model, cached", f"activeview osr {words[0]}", size, timing)
    count = scope.size(6000, 300)
    size = f"{count:,} features, 100 classes, 300 attributes, 40 epochs"
    yield Row("Train open-set heads", "osr.train_heads", size, isolated(_train_heads, count))


def _write_photos(folder: Path, each: int) -> Path:
    """Blotches with a grain, which decode as slowly as photos do. Gives the attribute table."""
    random, lines = np.random.default_rng(0), [["class", *(f"a{k}" for k in range(_ATTRIBUTES))]]
    for label in range(_PHOTO_CLASSES):
        (folder / f"class {label}").mkdir(parents=True)
        lines.append([f"class {label}", *random.choice(["yes", "no"], _ATTRIBUTES)])
        look = random.integers(160, size=(6, 8, 3))
        for at in range(each):
            blotches = Image.fromarray(np.uint8(look + random.integers(60, size=look.shape)))
            grain = random.integers(30, size=(375, 500, 1), dtype=np.uint8)
            photo = Image.fromarray(np.asarray(blotches.resize((500, 375))) // 8 * 7 + grain)
            photo.save(folder / f"class {label}/{at}.jpg", quality=90)
    (table := folder.with_suffix(".csv")).write_text("\n".join(map(",".join, lines)))
    return table


def _extract(folder: Path, cache: Path, device: str) -> list[Timing]:
    """The bare backbone gets photos that are already decoded, scaled and in memory."""
    os.environ["ACTIVEVIEW_CACHE"] = str(cache)
    from activeview import osr
    from activeview.osr.photo_features import photo_features

    backbone, photos = osr.load_backbone(BACKBONE, device=device), osr.load_ood(folder)
    pixels = np.stack([photos.read(at, backbone.size) for at in range(len(photos))])
    backbone.encode_images(pixels[:48])
    works = (
        lambda: backbone.encode_images(pixels),
        *[lambda: photo_features(backbone, photos)] * 2,
    )
    return [_timed(work, len(photos)) for work in works]


def _train_heads(count: int) -> Timing:
    from activeview.osr import HeadSettings, train_heads

    random = np.random.default_rng(0)
    labels, prototypes = np.arange(count) % 100, random.random((100, 300)) < 0.2
    features = random.normal(size=(100, 384))[labels] + 3 * random.normal(size=(count, 384))
    val = count // 10
    parts = features[val:], labels[val:], features[:val], labels[:val], prototypes
    train_heads(*parts, HeadSettings(epochs=1))
    return _timed(lambda: train_heads(*parts))


def _metrics(scope: Scope) -> Iterator[Row]:
    counts = (1000, 1_000_000)[: scope.size(2)]
    timings = iter(isolated(_time_metrics, counts))
    for count in counts:
        for metric, peers in _PEERS.items():
            ours, *theirs = (next(timings)._replace(peak_mib=None) for _ in range(1 + len(peers)))
            fastest = max(zip(peers, theirs, strict=True), key=lambda pair: pair[1].rate)
            yield Row(metric, "activeview.osr", f"{count:,} scores", ours, "scores", *fastest)


_PEERS = {
    "AUROC": ("pytorch-ood", "scikit-learn"),
    "FPR95": ("pytorch-ood", "scikit-learn"),
    "OSCR": ("pytorch-ood",),
}


def _time_metrics(counts: tuple[int, ...]) -> list[Timing]:
    timings = []
    for count in counts:
        for calls in _metric_calls(count):
            ours, *theirs = (float(call()) for call in calls)
            np.testing.assert_allclose(theirs, ours, atol=1e-6)
            timings += [repeated(call, count, 0.15) for call in calls]
    return timings


def _metric_calls(count: int) -> list[list[Callable[[], object]]]:
    """Ours and then `_PEERS`. Each library gets its inputs ready-made, in the form it takes."""
    import torch
    from pytorch_ood.metrics import functional as pytorch_ood
    from sklearn.metrics import roc_auc_score, roc_curve

    from activeview import osr

    random = np.random.default_rng(0)
    is_known, correct = random.random(count) < 0.5, random.random(count) < 0.8
    scores = (random.normal(size=count) + is_known).astype(np.float32)
    known, unknown, right = scores[is_known], scores[~is_known], correct[is_known]
    inlier, outlier = torch.tensor(scores), torch.tensor(-scores)
    labels, predicted = torch.tensor(is_known - 1), torch.tensor(1 - correct)
    positives = -1 - labels  # FPR95 counts knowns as the positives, which pytorch-ood labels -1

    def fpr_from_curve() -> float:
        false, true, _ = roc_curve(is_known, scores, drop_intermediate=False)
        return false[true.searchsorted(0.95)]

    return [
        [
            lambda: osr.auroc(known, unknown),
            lambda: pytorch_ood.auroc(outlier, labels),
            lambda: roc_auc_score(is_known, scores),
        ],
        [
            lambda: osr.fpr95(known, unknown),
            lambda: pytorch_ood.fpr_at_tpr(inlier, positives),
            fpr_from_curve,
        ],
        [
            lambda: osr.oscr(known, right, unknown),
            lambda: pytorch_ood.oscr_score(outlier, predicted, labels),
        ],
    ]
