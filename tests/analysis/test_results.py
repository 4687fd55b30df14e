import numpy as np
import pytest

from activeview.analysis.results import summarise
from activeview.analysis.scoring import Scores


def scores(top1):
    top1 = np.array(top1, float)
    return Scores(np.column_stack([top1 / 2, top1]), np.ones(len(top1)), top1 / 4, top1 * 0 + 2)


def test_groups_weigh_objects_and_pool_seeds():
    seeds = [("agent", scores([1, 1, 0, 0.5])), ("agent", scores([1, 0, 0, 0.5]))]
    results = summarise(seeds, np.array([0, 0, 1, 2]), 2, np.arange(4), "agent")["results"]["agent"]
    assert [results[group]["top1"] for group in results] == [0.5, 0.5, 0.5]
    assert results["base"]["class_mean_top1"] == (0.75 + 0) / 2
    assert results["open"]["top1_by_seed"] == [0.625, 0.375]
    assert results["open"]["top1_by_step"] == [0.25, 0.5]
    assert (results["open"]["top3"], results["open"]["hit_rate"]) == (1, 0.125)


def test_a_group_without_objects_has_no_figures():
    report = summarise(
        [("a", scores([0, 1])), ("b", scores([1, 1]))], np.array([0, 1]), 2, np.arange(2), "b"
    )
    assert report["results"]["b"]["novel"] is None
    assert report["differences"]["b - a"]["novel"] is None
    assert report["differences"]["b - a"]["open"]["top1"] == 0.5


@pytest.mark.parametrize("copies", [1, 4])
def test_intervals_are_paired_normal_and_no_narrower_for_copies_of_a_model(copies):
    rng = np.random.default_rng(0)
    peer, gain = rng.uniform(0, 0.9, 400), rng.uniform(0, 0.1, 400)
    named = [("peer", scores(peer.repeat(copies))), ("it", scores((peer + gain).repeat(copies)))]
    report = summarise(named, np.zeros(400 * copies, int), 1, np.arange(400).repeat(copies), "it")
    for values, figures in [
        (peer, report["results"]["peer"]),
        (gain, report["differences"]["it - peer"]),
    ]:
        half = 1.96 * values.std() / 20
        expected = [values.mean() - half, values.mean() + half]
        assert figures["open"]["interval"] == pytest.approx(expected, abs=half / 8)
