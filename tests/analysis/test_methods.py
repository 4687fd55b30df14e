import gymnasium as gym
import numpy as np
import pytest
from scipy.special import softmax
from stable_baselines3 import PPO

from activeview.agents.answers import compute_final_answer
from activeview.agents.baselines import sb3_policy
from activeview.agents.episodes import play
from activeview.agents.fusions import CENTRE_SHARE, FUSIONS
from activeview.agents.settings import PLAIN, AgentSettings
from activeview.agents.training import train
from activeview.analysis.evaluation import evaluate
from activeview.analysis.methods import Methods
from activeview.analysis.results import table
from activeview.analysis.scoring import Method, play_methods, score_methods
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world
from activeview.envs.walks import Walks
from activeview.errors import SettingError

# Cosines to three names, in hundredths. The views prefer 0, 0, 1 and 2, and the third is surest.
COSINES = np.array([[3.0, 2.5, 0], [3, 0, 2.9], [0, 6, 0], [0, 0, 4.5]])
ANSWERS = {"first": 0, "last": 2, "mean": 1, "mean-probability": 2, "most-confident": 1, "vote": 0}


@pytest.mark.parametrize("name", ANSWERS)
def test_fusions_disagree_as_worked_out_by_hand(name):
    seen = {"feature": COSINES[None] / 100, "step": np.arange(4)[None]}
    answer = FUSIONS[name](seen, np.eye(3))
    assert answer.logits.argmax() == ANSWERS[name]
    assert answer.weights.sum() == pytest.approx(1)
    if name == "mean-probability":
        np.testing.assert_allclose(softmax(answer.logits[0]), softmax(COSINES, axis=1).mean(axis=0))


def first_batch(world, name, starts=6):
    return next(play_methods(world, Methods(world).named(name), world.prepare(), starts))


def test_tricks_match_features_made_from_the_pictures(world):
    grid, encoder = world("test", occlusion=0.5), world().source.encoder
    (method,) = Methods(grid).named("stay+mean+centred+turned180")
    walks = Walks(grid, 20, "both+turned")
    walks.start(np.random.default_rng(0))
    episodes = play(walks, method.policy)
    assert (episodes.info["view"] == episodes.info["view"][:, :1]).all()
    images = episodes.observations["image"][:, 0]
    mean = Methods(grid).mean_feature
    total = 0
    for pictures in (images, images[:, ::-1, ::-1]):
        features = encoder.encode_images(pictures)
        features = features / np.linalg.norm(features, axis=1, keepdims=True) - CENTRE_SHARE * mean
        total += features / np.linalg.norm(features, axis=1, keepdims=True)
    expected = 100 * total @ grid.texts.T / np.linalg.norm(total, axis=1, keepdims=True)
    answer = compute_final_answer(method.fusion, episodes, grid.texts)
    np.testing.assert_allclose(answer.logits, expected, atol=0.1)
    training = world()
    training.prepare()
    every = training.objects.rows.reshape(-1, 144, 6)[training.objects.slots]
    np.testing.assert_allclose(mean, every.mean(axis=(0, 1, 2), dtype=float), atol=0.01)


def test_true_pose_reaches_its_row_within_three_moves(world):
    rows = first_batch(world("test"), "true-pose+last", 40).episodes.info["view"] // 12
    assert len(set(rows[:, 0])) == 12
    assert (rows[:, 3:] == 4).all()


@pytest.mark.parametrize("env", ["grid", "orbit"])
def test_best_view_is_the_best_of_every_way_there_is(cubes, rooms, env):
    keywords = cubes | {"occlusion": 0.3} if env == "grid" else rooms
    world = make_world(EnvSettings(env=env, views=3, **keywords), "test")
    (method,) = Methods(world).named("best-view+last")
    count = len(world.moves)
    for seed in range(4):
        one, every = Walks(world, 1, "features"), Walks(world, count**2, "features")
        one.start(np.random.default_rng(seed))
        every.start(np.random.default_rng(0), {"object": one.info()["object"]})
        every.places[:] = one.places
        rewards = [every.move(actions) for actions in np.divmod(np.arange(count**2), count)]
        reached = play(one, method.policy, privileged=True).rewards[0, -1]
        assert reached == pytest.approx(rewards[-1].max(), abs=1e-4)


def test_all_methods_run_and_the_privileged_are_marked(cubes):
    report = evaluate(EnvSettings(**cubes), starts=2, methods=["all"])
    assert {"stay+vote", "random+last+centred+turned180"} < {*report["results"]}
    assert {name.partition("+")[0] for name in report["privileged"]} == {"true-pose", "best-view"}
    assert "best-view+last (privileged)" in table(report)
    assert "largest-step+entropy - single" in report["differences"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("fixation+mean", "no method"), ("stay", "no method"), ("random+attention", "name a run")],
)
def test_a_method_that_cannot_be_had_is_refused(cubes, name, message):
    with pytest.raises(SettingError, match=message):
        evaluate(EnvSettings(**cubes), methods=[name])


def test_an_sb3_model_is_scored_as_it_plays_in_its_own_env(cubes, world):
    env = gym.make("ActiveView/ViewGrid-v0", obs="features", split="test", **cubes)
    model = PPO("MultiInputPolicy", env, n_steps=8, batch_size=8, seed=0)
    mine = Method("mine", sb3_policy(model), FUSIONS["mean"])
    grid = world("test")
    episodes = next(play_methods(grid, [mine], grid.prepare(), 2)).episodes
    for objects, views in zip(episodes.info["object"], episodes.info["view"], strict=True):
        seen, _ = env.reset(options={"object": objects[0], "view": views[0]})
        for view in views[1:]:
            seen, *_, info = env.step(model.predict(seen, deterministic=True)[0])
            assert info["view"] == view
    report = evaluate(EnvSettings(**cubes), starts=2, methods=[mine])
    assert "mine - random+mean" in report["differences"]
    with pytest.raises(SettingError, match="25 actions and this environment 49"):
        evaluate(EnvSettings(**cubes, max_move=3), methods=[mine])


def test_a_stopped_episode_keeps_its_answer_and_counts_its_views(world):
    grid = world("test", stop=True)
    methods = [
        Method("two", lambda seen: np.where(seen["step"] == 1, 25, 24), FUSIONS["last"]),
        Method("six", lambda seen: np.full(len(seen["step"]), 24), FUSIONS["last"]),
    ]
    two, six = score_methods(grid, methods, grid.prepare(), starts=20)
    assert ({*two.views}, {*six.views}) == ({2}, {6})
    assert (two.top1 == six.top1[:, [0, 1, 1, 1, 1, 1]]).all()
    assert (six.top1[:, 1] != six.top1[:, -1]).any()


def test_an_agent_uses_fewer_views_when_they_cost_more(world, tmp_path):
    used = []
    for cost in (0.0, 0.5):
        grid = world(stop=True, view_cost=cost, views=4)
        settings = AgentSettings(updates=40, batch=64, hidden=16, learning_rate=0.01, **PLAIN)
        train(grid, settings, tmp_path / str(cost))
        report = evaluate(grid.settings, [tmp_path / str(cost)], with_baselines=False, starts=20)
        used.append(report["results"]["agent"]["open"]["views"])
    assert used[0] > 2 > used[1]
