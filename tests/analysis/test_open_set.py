import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from activeview.agents.settings import AgentSettings
from activeview.agents.training import train
from activeview.analysis.evaluation import evaluate
from activeview.analysis.methods import Methods
from activeview.analysis.open_set import Examples
from activeview.analysis.results import table
from activeview.analysis.rollout_picture import draw_step
from activeview.analysis.rollouts import record
from activeview.analysis.scoring import play_methods
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world
from activeview.errors import DataError, SettingError
from activeview.osr.judge_settings import JudgeSettings
from tests import toys

BEST = "largest-step+entropy"


class Describing(toys.HueEncoder):
    """Reads "an object that is yellow" as yellow, and any other attribute as a random hue."""

    name = "describing"

    def encode_texts(self, texts):
        features = super().encode_texts([f"a {text.split()[-1]}" for text in texts])
        for feature, text in zip(features, texts, strict=True):
            if text.split()[-1] not in toys.COLOURS | toys.FURNITURE:
                feature[:3] = np.random.default_rng(zlib.crc32(text.encode())).normal(size=3)
        return features


@pytest.fixture
def settings(cubes):
    return EnvSettings(**cubes | {"encoder": Describing()}, unknown_classes="novel")


@pytest.fixture
def colours(tmp_path):
    rows = [
        "class,is red,is green,is blue,is yellow",
        "red,1,0,0,0",
        "green,0,1,0,0",
        "blue,0,0,1,0",
    ]
    (tmp_path / "colours.csv").write_text("\n".join(rows))
    return tmp_path / "colours.csv"


def test_mcm_figures_match_scikit_learn_on_the_same_episodes(settings):
    report = evaluate(settings, with_baselines=False, starts=20, methods=["largest-step+mean"])
    world = make_world(settings, "test")
    (played,) = play_methods(world, Methods(world).named("largest-step+mean"), world.prepare(), 20)
    features, known = (
        played.episodes.observations["feature"],
        played.episodes.info["label"][:, 0] >= 0,
    )
    expected = []
    for count in (1, 6):
        fused = features[:, :count].sum(axis=1).astype(float)
        odds = np.exp(fused @ world.texts.T / np.linalg.norm(fused, axis=1, keepdims=True))
        expected.append(roc_auc_score(known, odds.max(axis=1) / odds.sum(axis=1)))
    figures = report["unknown"]["largest-step+mean"]["mcm"]
    assert [figures["auroc_by_step"][0], figures["auroc"]] == pytest.approx(expected, abs=0.02)
    assert report["objects"] == {"base": 3, "novel": 0, "open": 3, "unknown": 1}


def test_more_views_tell_unknown_cubes_apart_and_seeds_are_pooled(settings, colours, tmp_path):
    runs = [tmp_path / "0", tmp_path / "1"]
    for seed, run in enumerate(runs):
        train(make_world(settings, "train"), AgentSettings(seed=seed, updates=2, batch=8), run)
    report = evaluate(
        settings, runs, "test", False, 20, methods=[BEST], judging=JudgeSettings(colours)
    )
    figures = report["unknown"][BEST]["mcas+text"]
    assert figures["auroc"] > max(0.85, figures["auroc_by_step"][0] + 0.1)
    assert len(set(figures["auroc_by_seed"])) == 2 or figures["auroc"] == 1
    assert "agent: mcas+text" in table(report)


def test_thresholds_come_from_the_known_val_objects_alone(settings, cubes):
    def thresholds():
        world = make_world(settings, "test")
        examples = Examples(world, "test", JudgeSettings(heads=False))
        method_in = lambda other: Methods(other).named(BEST)[0]  # noqa: E731
        return examples.thresholds(examples.judge(method_in, None, 0), method_in, 0)["mcm"]

    before = thresholds()
    for name in ("yellow/val/2.ply", "red/test/3.ply", "yellow/test/3.ply"):
        toys.write_cube(Path(cubes["data"], name), (90, 90, 90))
    assert (thresholds() == before).all()
    toys.write_cube(Path(cubes["data"], "red/val/2.ply"), (140, 120, 120))
    assert thresholds()[-1] < before[-1]


@pytest.mark.parametrize(
    ("more", "split", "heads"),
    [({}, "test", False), ({}, "all", True), ({"extra_classes": "cyan"}, "test", True)],
)
def test_without_fair_training_images_the_score_is_from_text(settings, more, split, heads):
    arguments = {"methods": [BEST], "judging": JudgeSettings(heads=heads)}
    report = evaluate(replace(settings, **more), (), split, False, 2, **arguments)
    assert list(report["unknown"][BEST]) == ["text", "mcm"]


def test_a_rollout_says_unknown_and_why(settings, colours):
    world = make_world(settings, "test")
    methods, examples = Methods(world), Examples(world, "test", JudgeSettings(colours))
    judge = examples.ready_judge(
        lambda other: Methods(other).named(BEST)[0], methods.mean_feature, 0
    )
    verdicts = {}
    for at, item in enumerate(world.items):
        starts = {"object": at, "view": 40}
        rollout = record(world, methods.named(BEST)[0], np.random.default_rng(0), starts, judge)
        verdicts[item.class_name] = rollout.verdicts[-1]
    assert rollout.truth == "yellow (an unknown class)"
    assert not verdicts["yellow"].known
    assert "is yellow" in verdicts["yellow"].reasons.unexpected
    assert (verdicts["blue"].nearest, list(verdicts["blue"].reasons.matching)) == (2, ["is blue"])
    silent = rollout.verdicts[-1]._replace(reasons=verdicts["blue"].reasons)
    assert draw_step(rollout, 5) != draw_step(replace(rollout, verdicts=[silent] * 6), 5)


@pytest.mark.parametrize("env", ["orbit", "navigate"])
def test_unknown_targets_are_scored_indoors(rooms, env):
    keywords = rooms | {"encoder": Describing(), "views": 2}
    settings = EnvSettings(env=env, unknown_classes="sofa", **keywords)
    report = evaluate(settings, with_baselines=False, starts=4, methods=["random+mean"])
    assert report["objects"]["unknown"] == 1
    assert report["unknown"]["random+mean"]["mcm"]["accuracy"] == 1


def test_requests_without_meaning_are_refused(settings, cubes, colours, tmp_path):
    with pytest.raises(DataError, match="no object of the train split has an unknown class"):
        evaluate(settings, split="train")
    with pytest.raises(SettingError, match="give unknown_classes"):
        evaluate(EnvSettings(**cubes), judging=JudgeSettings(colours))
    with pytest.raises(SettingError, match="cannot be trained on unknown"):
        train(make_world(settings, "all"), AgentSettings(), tmp_path)
