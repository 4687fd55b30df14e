"""The studies that play episodes, against episodes replayed through `gym.make`."""

import csv
from dataclasses import replace

import gymnasium as gym
import matplotlib
import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from activeview.agents.agent import Actor
from activeview.agents.runs import load_agent
from activeview.agents.settings import AgentSettings
from activeview.agents.training import train
from activeview.analysis.evaluation import evaluate
from activeview.analysis.studies.figures import STYLE
from activeview.analysis.studies.running import STUDIES
from activeview.analysis.studies.scope import Scope
from activeview.analysis.studies.settings import StudySettings
from activeview.cli import main
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world
from activeview.errors import RunError
from tests import toys

QUICK, STARTS = AgentSettings(updates=1, batch=8, hidden=8), 5


@pytest.fixture
def trained(cubes, tmp_path, monkeypatch):
    """Makes a run with weights spread widely, so that its moves and its attention vary.

    One that may stop does so at a view with paint, which gives episodes of many lengths.
    """

    def act(actor, seen, act=Actor.__call__):
        actions, painted = act(actor, seen), np.abs(seen["feature"][:, 1:3]).max(axis=1) > 0.02
        return np.where(painted, 25, actions % 25) if actor._agent.sizes.stops else actions

    monkeypatch.setattr(Actor, "__call__", act)

    def make(name, seed=0, **more):
        run = tmp_path / name
        train(make_world(EnvSettings(**cubes | more), "train"), replace(QUICK, seed=seed), run)
        weights, rng = load_file(run / "weights.safetensors"), np.random.default_rng(seed)
        for key, values in weights.items():
            if key.startswith(("policy", "integration")):
                values += values.new_tensor(rng.normal(0, 0.4, values.shape))
        save_file(weights, run / "weights.safetensors")
        return run

    return make


def study(name, keywords, runs):
    with matplotlib.rc_context(STYLE):
        scope = Scope(EnvSettings(**keywords), StudySettings(starts=STARTS), runs)
        return STUDIES[name].make(scope)


def replay(keywords, run):
    """The evaluator's episodes, one at a time: each one's class, views, and ways to judge it."""
    world = make_world(EnvSettings(**keywords), "test")
    agent, objects = load_agent(run, world), np.arange(4).repeat(STARTS)
    env = gym.make("ActiveView/ViewGrid-v0", split="test", obs=agent.obs, **keywords)
    for at, view, _ in world.start(
        np.random.default_rng([0, 2, 0]), len(objects), {"object": objects}
    ):
        seen, info = env.reset(options={"object": at, "view": view})
        history, views, act, ended = [seen], [view], agent.actor(), False
        while not ended:
            (action,) = act({key: np.array([value]) for key, value in seen.items()})
            seen, _, ended, _, info = env.step(action)
            if action < 25:
                history.append(seen)
                views.append(info["view"])
        stacked = {key: np.array([[step[key] for step in history]]) for key in seen}
        alone = (stacked["feature"][0] @ world.texts.T).argmax(axis=1) == info["label"]

        def judge(count=6, without=(), stacked=stacked, label=info["label"]):
            so_far = {key: values[:, :count] for key, values in stacked.items()}
            weights, logits = agent.fusion(without)(so_far, world.texts)
            return logits.argmax() == label, weights.argmax()

        yield world.vocabulary[info["label"]], views, alone, judge


def test_steps_has_a_panel_for_each_class_split_and_pools_seeds(cubes, trained):
    two = {"base_classes": "green,yellow"}
    runs = [trained("a"), trained("two", **two), trained("b", 1), trained("stop", stop=True)]
    rows, figure, _ = study("steps", cubes, runs)
    assert [(row["base_classes"], row["class"], row["kind"]) for row in rows[3:6]] == [
        (3, "yellow", "novel"),
        (2, "green", "base"),
        (2, "yellow", "base"),
    ]
    splits = [[*replay(cubes, runs[0]), *replay(cubes, runs[2])], [*replay(cubes | two, runs[1])]]
    for at, (axes, episodes) in enumerate(zip(figure.axes, splits, strict=True)):
        for row, *bars in zip(rows[4 * at : 4 * at + 4], *axes.containers, strict=True):
            own = [(a[0], j(1)[0], j()[0]) for name, _, a, j in episodes if name == row["class"]]
            found = [row["single"], row["first_step"], row["last_step"]]
            assert found == pytest.approx(np.mean(own, axis=0))
            assert [bar.get_height() for bar in bars] == found[::2]
    assert any(row["single"] != row["last_step"] for row in rows)
    with pytest.raises(RunError, match="same seed"):
        study("steps", cubes, [runs[0], runs[2], runs[0]])


@pytest.mark.parametrize("more", [{}, {"stop": True}])
def test_visits_count_the_views_that_the_agent_chose(cubes, trained, more):
    run, order = trained("run", **more), ["blue", "green", "red", "yellow"]
    rows, figure, _ = study("visits", cubes | more, [run])
    expected = np.zeros((4, 144), int)
    for name, views, *_ in replay(cubes | more, run):
        for view in views[1:]:
            expected[order.index(name), view] += 1
    assert expected.any() and (expected.sum() < 4 * STARTS * 5) == bool(more)
    assert [row["visits"] for row in rows] == expected.ravel().tolist()
    shares = expected / expected.max(axis=1, keepdims=True).clip(1)
    np.testing.assert_allclose([row["frequency"] for row in rows], shares.ravel())
    drawn = [axes.images[0].get_array().ravel() for axes in figure.axes[2:12:3]]
    np.testing.assert_allclose(drawn, shares)


def test_the_ablation_masks_the_integration_and_keeps_the_moves(cubes, trained):
    run = trained("run")
    rows, figure, _ = study("ablation", cubes, [run])
    parts, episodes = ["concept", "frames", "move", "belief"], list(replay(cubes, run))
    assert [row["masked"] for row in rows] == ["nothing", *parts, "all"]
    for row, mask in zip(rows, [[], *([part] for part in parts), parts], strict=True):
        judged = [(name, alone, *judge(without=mask)) for name, _, alone, judge in episodes]
        assert row["open_top1"] == pytest.approx(np.mean([right for *_, right, _ in judged]))
        novel = [right for name, _, right, _ in judged if name == "yellow"]
        assert row["novel_top1"] == pytest.approx(np.mean(novel))
        hits = [alone[heaviest] for _, alone, _, heaviest in judged]
        assert row["hit_rate"] == pytest.approx(np.mean(hits))
        assert row["loss"] == pytest.approx(rows[0]["open_top1"] - row["open_top1"])
    assert len({row["hit_rate"] for row in rows}) > 1
    for axes, column in zip(figure.axes, ["open_top1", "hit_rate"], strict=True):
        assert [bar.get_width() for bar in axes.patches] == [100 * row[column] for row in rows]


def test_stopping_sets_each_cost_beside_the_fixed_lengths(cubes, trained):
    costs = [{"stop": True, "view_cost": cost} for cost in (0.1, 0.01)]
    runs = [trained("dear", **costs[0]), trained("fixed"), trained("cheap", 1, **costs[1])]
    rows, figure, _ = study("stopping", cubes | costs[0], runs)
    expected = [
        np.mean([(len(views), judge()[0]) for _, views, _, judge in replay(cubes | cost, run)], 0)
        for cost, run in zip(costs, runs[::2], strict=True)
    ]
    assert 1 < expected[0][0] < 6 or 1 < expected[1][0] < 6
    assert [row["view_cost"] for row in rows[-2:]] == [0.1, 0.01]
    np.testing.assert_allclose([(row["views"], row["top1"]) for row in rows[-2:]], expected)
    lines = {line.get_label().split(",")[0]: line.get_xydata() for line in figure.axes[0].lines}
    np.testing.assert_allclose(lines["agent that stops"], expected)
    results = evaluate(EnvSettings(**cubes), [runs[1]], starts=STARTS)["results"]
    for name in ["random+mean", "largest-step+entropy", "agent"]:
        curve = list(enumerate(results[name]["open"]["top1_by_step"], 1))
        found = [(row["views"], row["top1"]) for row in rows if row["method"] == name]
        np.testing.assert_allclose(found, curve)
        np.testing.assert_allclose(lines[name], curve)


class UprightOnly(toys.HueEncoder):
    """It sees only the paint in the upper part of a picture."""

    name = "upright only"

    def encode_images(self, images):
        return super().encode_images(images[:, :14])


def test_upright_shares_follow_from_the_evaluators_figures(cubes, trained):
    cubes |= {"encoder": f"import:{__name__}:UprightOnly"}
    runs = [trained("upright", upright=True), trained("whole")]
    rows, figure, _ = study("upright", cubes, runs)

    def top1(run, names, **more):
        settings = EnvSettings(**cubes | more)
        report = evaluate(settings, [run], with_baselines=False, starts=STARTS, methods=names)
        return {name: groups["open"]["top1"] for name, groups in report["results"].items()}

    names = ["single", "stay+entropy", "random+mean", "largest-step+entropy"]
    whole = top1(runs[1], [*names, *(f"{name}+turned180" for name in names)])
    half = top1(runs[0], names, upright=True)
    turning = whole["stay+entropy+turned180"] - whole["single"]
    assert turning > 0
    assert [row["method"] for row in rows] == [*names, "agent"]
    for row in rows:
        name = row["method"]
        found = [row["top1"], row["top1_turned"], row["top1_upright"]]
        assert found == pytest.approx([whole[name], whole.get(f"{name}+turned180"), half[name]])
    best, gain = rows[3], whole[names[3]] - whole["single"]
    assert best["share_by_turning"] == pytest.approx(turning / gain)
    left = half[names[3]] - half["single"]
    assert best["share_lost_upright"] == pytest.approx((gain - left) / gain)
    assert rows[0]["share_by_turning"] is None
    drawn = [bar.get_height() for bar in figure.axes[0].containers[2]]
    assert drawn == pytest.approx([half[row["method"]] for row in rows])

    rows, _, summary = study("upright", cubes, runs[1:])
    assert rows[-1]["share_lost_upright"] is None and "with and without --upright" in summary


@pytest.mark.parametrize("env", ["orbit", "navigate"])
def test_the_command_takes_an_indoor_runs_environment(rooms, tmp_path, capsys, env):
    settings, run, out = EnvSettings(**rooms, env=env, views=3), tmp_path / "run", tmp_path / "out"
    train(make_world(settings, "train"), QUICK, run)
    names = [] if env == "orbit" else ["steps"]
    capsys.readouterr()
    main(["study", *names, "--runs", str(run), "--encoder", toys.ENCODER, "--out", str(out)])
    said = capsys.readouterr()
    assert ("Skipped visits: it needs --env grid" in said.out) == (env == "orbit")
    assert "will take about" in said.err
    with (out / "steps.csv").open() as file:
        last = [float(row["last_step"]) for row in csv.DictReader(file)]
    expected = evaluate(settings, [run], with_baselines=False)["results"]["agent"]["open"]
    assert np.mean(last) == pytest.approx(expected["class_mean_top1"], abs=1e-5)
    with pytest.raises(SystemExit, match="was trained with views 3"):
        main(["study", "--runs", str(run), "--encoder", toys.ENCODER, "--views", "4"])
