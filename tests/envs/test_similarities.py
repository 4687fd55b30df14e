import numba
import numpy as np
import pytest
from scipy.special import softmax

from activeview.envs.similarities import Similarities


def unit_rows(rng, *shape):
    rows = rng.normal(size=shape)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


@pytest.mark.parametrize("count", [1, 7, 2501])
def test_scores_equal_numpys_however_the_walks_are_shared_out(count, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    rng = np.random.default_rng(count)
    views, texts = unit_rows(rng, 3, count, 19).astype(np.float16), unit_rows(rng, 13, 19)
    walks, labels = rng.permutation(count), rng.integers(13, size=count)
    scores = Similarities(count, 4, 19, 10, pad_lowest=True)
    for step, features in enumerate(views):
        scores.add(walks, np.full(count, step), features, texts.astype(np.float32), labels)

    cosines = views[-1].astype(float) @ texts.T
    assert scores.concept[walks] == pytest.approx(-np.sort(-cosines)[:, :10], abs=1e-6)
    earlier = np.einsum("vnd,nd->nv", views[:2].astype(float), views[-1].astype(float))
    assert scores.frames[walks] == pytest.approx(np.pad(earlier, ((0, 0), (0, 1))), abs=1e-6)
    true = softmax(100 * cosines, axis=1)[np.arange(count), labels]
    assert scores.probability[walks] == pytest.approx(true, abs=1e-4)
    assert np.array_equal(scores.correct[walks], cosines.argmax(axis=1) == labels)
    assert np.array_equal(scores.features(walks, np.ones(count, int)), views[1])


def test_every_finite_float16_comes_back_exactly():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)][None]
    scores, first = Similarities(1, 2, halves.size, 1, pad_lowest=True), np.zeros(1, int)
    scores.add(first, first, halves, np.ones(halves.shape, np.float32), first)
    assert np.array_equal(scores.features(first, first), halves)
