from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from activeview.agents.baselines import largest_step
from activeview.agents.fusions import FUSIONS
from activeview.agents.settings import AgentSettings
from activeview.agents.training import train
from activeview.analysis.evaluation import evaluate
from activeview.analysis.results import table
from activeview.analysis.scoring import Method, score_methods
from activeview.envs.settings import EnvSettings
from activeview.errors import DataError, RunError
from tests import toys

QUICK = AgentSettings(updates=2, batch=8, hidden=8)


def test_scores_match_episodes_replayed_through_gym_make(world, cubes):
    settings = cubes | {"extra_classes": "cyan"}
    grid, first_views = world("test", **settings), []

    def noting_starts(seen):
        if not seen["step"].any():
            first_views.extend(seen["feature"])
        return largest_step(grid)(seen)

    methods = [Method("it", noting_starts, FUSIONS["entropy"])]
    (scores,) = score_methods(grid, methods, grid.prepare(), starts=12, seed=3)

    env = gym.make("ActiveView/ViewGrid-v0", split="test", obs="features", **settings)
    starts = grid.start(np.random.default_rng([3, 2, 0]), 48, {"object": np.arange(48) // 12})
    top1, top3, hits = [], [], []
    for (at, view, _), expected_first in zip(starts, first_views, strict=True):
        seen, info = env.reset(options={"object": at, "view": view})
        assert (seen["feature"] == expected_first).all()
        features = np.array([seen["feature"], *(env.step(24)[0]["feature"] for _ in range(5))])
        for count in range(1, 7):
            weights = FUSIONS["entropy"]({"feature": features[None, :count]}, grid.texts).weights[0]
            order = np.argsort(-grid.texts @ (weights @ features[:count])).tolist()
            top1.append(order[0] == info["label"])
        top3.append(info["label"] in order[:3])
        hits.append((grid.texts @ features[weights.argmax()]).argmax() == info["label"])
    np.testing.assert_allclose(scores.top1, np.reshape(top1, (4, 12, 6)).mean(axis=1))
    np.testing.assert_allclose(scores.top3, np.reshape(top3, (4, 12)).mean(axis=1))
    np.testing.assert_allclose(scores.hit, np.reshape(hits, (4, 12)).mean(axis=1))
    assert 0.2 < scores.top1[:, 0].mean() < scores.top1[:, -1].mean()


def test_every_method_starts_from_the_same_views_and_a_report_repeats(world, cubes, tmp_path):
    for seed in range(2):
        train(world(), replace(QUICK, seed=seed), tmp_path / str(seed))
    arguments = EnvSettings(**cubes, occlusion=0.5), [tmp_path / "0", tmp_path / "1"]
    report = evaluate(*arguments, starts=150)
    results = {name: groups["open"] for name, groups in report["results"].items()}
    assert list(results) == [
        *("single", "random+mean", "random+attention", "largest-step+entropy"),
        *("largest-step+entropy+centred", "agent"),
    ]
    first = {name: figures["top1_by_step"][0] for name, figures in results.items()}
    assert first["random+mean"] == first["largest-step+entropy"] == results["single"]["top1"]
    assert first["random+attention"] == first["agent"]
    assert len(results["agent"]["top1_by_seed"]) == 2
    assert report == evaluate(*arguments, starts=150)
    alone = evaluate(arguments[0], starts=150)
    assert alone["results"]["random+mean"] == report["results"]["random+mean"]


def test_broken_meshes_are_left_out_and_counted(cubes):
    Path(cubes["data"], "red/test/broken.obj").write_text("")
    report = evaluate(EnvSettings(**cubes), starts=2)
    assert report["objects"] == {"base": 3, "novel": 1, "open": 4}
    assert ["broken" in key for key in report["left_out"]] == [True]
    assert "Left out: 1 " in table(report)


def test_only_seeds_of_one_experiment_are_pooled(world, cubes, tmp_path):
    train(world(), QUICK, tmp_path / "a")
    train(world(), replace(QUICK, seed=1, hidden=4), tmp_path / "b")
    with pytest.raises(RunError, match="hidden 4, not 8"):
        evaluate(EnvSettings(**cubes), [tmp_path / "a", tmp_path / "b"])
    with pytest.raises(RunError, match="same seed"):
        evaluate(EnvSettings(**cubes), [tmp_path / "a", tmp_path / "a"])


def test_views_are_counted_by_what_a_method_reads_not_by_its_name(world, cubes):
    mine = Method("single", largest_step(world()), FUSIONS["mean"])
    report = evaluate(EnvSettings(**cubes), [], "test", False, 2, methods=["stay+first", mine])
    assert [groups["open"]["views"] for groups in report["results"].values()] == [1, 6]
    assert evaluate(EnvSettings(**cubes), starts=2)["results"]["single"]["open"]["views"] == 1


def test_one_class_and_an_empty_split_are_refused_and_two_classes_are_scored(tmp_path):
    toys.write_cube(tmp_path / "red/test/a.ply", toys.COLOURS["red"])
    settings = EnvSettings(data=str(tmp_path), encoder=toys.ENCODER, size=40)
    with pytest.raises(DataError, match="the only class is red"):
        evaluate(settings)
    toys.write_cube(tmp_path / "green/test/b.ply", toys.COLOURS["green"])
    with pytest.raises(DataError, match="no objects for split=val"):
        evaluate(settings, split="val")
    report = evaluate(settings, methods=["best-view+last"])
    assert report["results"]["best-view+last"]["open"]["top1"] == 1
    assert report["results"]["single"]["novel"] is None
    assert "nan" not in table(report)
