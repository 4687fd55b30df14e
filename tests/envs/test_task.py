"""Moves, observations and rewards, against plain NumPy on the rendered pictures."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from gymnasium.utils.env_checker import data_equivalence

from activeview.assets import load_mesh
from activeview.errors import DataError, MeshError
from activeview.render import render_grid
from tests import toys

STAY = 12


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def episode(env, seed, actions=(3, 24, 12, 7, 16), **options):
    return [env.reset(seed=seed, options=options), *(env.step(action) for action in actions)]


@pytest.mark.parametrize(
    ("keywords", "next_row", "next_column"),
    [
        ({}, lambda row: row % 12, lambda column: column % 12),
        ({"max_move": 6}, lambda row: row % 12, lambda column: column % 12),
        ({"wrap": False}, lambda row: row.clip(0, 11), lambda column: column.clip(0, 11)),
        ({"upright": True, "max_move": 1}, lambda row: row.clip(0, 6), lambda column: column % 12),
        ({"upright": True, "wrap": False}, lambda row: row.clip(0, 6), lambda c: c.clip(0, 11)),
    ],
)
def test_every_move_from_every_view(make_vec, keywords, next_row, next_column):
    reach, view_count = keywords.get("max_move", 2), 84 if "upright" in keywords else 144
    side = 2 * reach + 1
    views, actions = np.divmod(np.arange(view_count * side**2), side**2)
    envs = make_vec(len(views), **keywords)
    assert envs.single_action_space.n == side**2
    envs.reset(seed=0, options={"view": views})
    obs, *_, info = envs.step(actions)
    rows, columns = actions // side - reach, actions % side - reach
    expected = 12 * next_row(views // 12 + rows) + next_column(views % 12 + columns)
    assert np.array_equal(info["view"], expected)
    # Even at an edge it is the move asked for, or it would tell where the edge is.
    assert np.allclose(obs["move"], np.c_[rows, columns] / reach)


@pytest.mark.parametrize(("upright", "views"), [(False, 144), (True, 84)])
def test_starts_are_uniform(make_vec, upright, views):
    _, info = make_vec(400 * views, upright=upright).reset(seed=0)
    assert np.bincount(info["view"]) == pytest.approx([400] * views, rel=0.25)
    assert np.bincount(info["object"]) == pytest.approx([400 * views / 6] * 6, rel=0.06)


@pytest.mark.parametrize("views", [2, 6, 9])
def test_the_last_view_terminates(make, views):
    first, *steps = episode(make(views=views), 0, [STAY] * (views - 1))
    assert [step[0]["step"] for step in (first, *steps)] == list(range(views))
    assert [step[2:4] for step in steps] == [(False, False)] * (views - 2) + [(True, False)]


@pytest.mark.parametrize(
    "keywords", [{}, {"top_k": 2, "reward": "correct"}, {"padding": "zero", "top_k": 6}]
)
def test_observations_and_rewards_follow_from_the_pictures(make, cubes, keywords):
    env, encoder = make(obs="both", split="test", **keywords), toys.HueEncoder()
    names, rewards = env.unwrapped.vocabulary, []
    texts = unit(encoder.encode_texts([f"a {name}" for name in names]))
    for at, name in enumerate(sorted(names)):
        grid = render_grid(load_mesh(Path(cubes["data"], name, "test/3.ply")), size=40)
        seen = []
        for obs, *outcome, info in episode(env, at, object=at, view=24 * at + 1):
            assert names[info["label"]] == name
            assert np.array_equal(obs["image"], grid[divmod(info["view"], 12)])
            feature = unit(encoder.encode_images(obs["image"][None]))[0].astype(np.float16)
            assert obs["feature"] == pytest.approx(feature, abs=1e-3)
            feature = obs["feature"].astype(float)
            cosines = texts @ feature
            filling = 0 if "padding" in keywords else cosines.min()
            concept = [*sorted(cosines, reverse=True), *[filling] * 6][: keywords.get("top_k", 10)]
            assert obs["concept"] == pytest.approx(concept, abs=1e-6)
            frames = [min(feature @ earlier, 1) for earlier in seen] + [0] * (5 - len(seen))
            assert obs["frames"] == pytest.approx(frames, abs=1e-6)
            seen.append(feature)
            if outcome:
                odds = np.exp(100 * cosines)
                right = float(cosines.argmax() == info["label"])
                expected = right if "reward" in keywords else odds[info["label"]] / odds.sum()
                assert outcome[0] == pytest.approx(expected, abs=1e-5)
                rewards.append(outcome[0])
    assert min(rewards) < 0.3 < 0.7 < max(rewards)


def test_training_sees_no_novel_name(make):
    assert make().unwrapped.vocabulary == ("red", "green", "blue")
    tested = make(split="test", extra_classes=["cyan"]).unwrapped
    assert tested.vocabulary == ("red", "green", "blue", "yellow", "cyan")


def test_no_observation_depends_on_the_label(make, cubes):
    data = Path(cubes["data"])
    shutil.copy(data / "blue/train/0.ply", data / "red/train/0.ply")
    env = make(obs="both", occlusion=0.5)
    blue, red = episode(env, 0, object=0), episode(env, 0, object=4)
    reordered = episode(make(obs="both", occlusion=0.5, base_classes="blue,red,green"), 0, object=0)
    assert [steps[0][1]["label"] for steps in (blue, red, reordered)] == [2, 0, 0]
    for other in (red, reordered):
        assert data_equivalence([s[0] for s in blue], [s[0] for s in other], exact=True)


def test_no_observation_depends_on_the_pose_unless_asked(make_vec):
    class Blind(toys.HueEncoder):
        name = "blind"

        def encode_images(self, images):
            return np.ones((len(images), 6))

    def keys_that_differ(**keywords):
        envs = make_vec(144, encoder=Blind(), **keywords)
        steps = [envs.reset(seed=0, options={"view": np.arange(144)})[0]]
        steps += [envs.step(np.full(144, action))[0] for action in (24, 0, 3, 20, 12)]
        return {key for obs in steps for key, values in obs.items() if (values != values[0]).any()}

    assert keys_that_differ() == keys_that_differ(wrap=False) == set()
    assert keys_that_differ(proprioception="pose") == {"move"}


def test_a_ball_looks_alike_from_every_pose(make_vec, tmp_path):
    (tmp_path / "balls/red").mkdir(parents=True)
    trimesh.creation.icosphere(3).export(tmp_path / "balls/red/ball.ply")
    envs = make_vec(144, data=tmp_path / "balls", base_classes=None, obs="pixels")
    images = envs.reset(seed=0, options={"view": np.arange(144)})[0]["image"].astype(float)
    assert images.mean() > 50
    assert np.abs(images - images[0]).mean(axis=(1, 2, 3)).max() < 2


def test_the_privileged_pose_is_the_scaled_cell(make):
    env = make(proprioception="pose")
    assert env.reset(options={"view": 11})[0]["move"].tolist() == [-1, 1]
    assert env.step(18)[0]["move"] == pytest.approx([-9 / 11, -1])


def test_a_seed_repeats_everything_on_a_cold_or_warm_cache(make, cubes):
    Path(cubes["data"], "green/train/0.ply").write_bytes(b"")

    def play(env, seed):
        return [episode(env, seed), *(episode(env, None) for _ in range(11))]

    cold = play(make(obs="both", occlusion=0.35), 1)
    warm = make(obs="both", occlusion=0.35)
    assert not data_equivalence(play(warm, 2), cold)
    assert data_equivalence(play(warm, 1), cold, exact=True)
    assert 2 in warm.unwrapped.world.objects.failures


def test_a_broken_mesh_is_never_drawn_and_cannot_be_asked_for(make, make_vec, cubes):
    Path(cubes["data"], "green/train/0.ply").write_bytes(b"")
    assert set(make_vec(200).reset(seed=0)[1]["object"]) == {0, 1, 3, 4, 5}
    with pytest.raises(MeshError, match=r"0\.ply: the file is empty"):
        make().reset(options={"object": 2})
    for path in Path(cubes["data"]).rglob("*.ply"):
        path.write_bytes(b"")
    with pytest.raises(DataError, match="no object of this split"):
        make().reset(seed=0)


def test_scribbling_on_results_changes_no_later_step(make_vec):
    tidy, messy = make_vec(3, obs="both"), make_vec(3, obs="both")
    expected, found = tidy.reset(seed=0), messy.reset(seed=0)
    for action in range(8):
        assert data_equivalence(found, expected, exact=True)
        for part in found:
            for array in part.values() if isinstance(part, dict) else [part]:
                array[:] = 1
        expected, found = tidy.step([action] * 3), messy.step([action] * 3)


def test_rgb_array_is_the_current_view(make, make_vec):
    shown, observed = (
        make(render_mode="rgb_array", occlusion=0.5),
        make(obs="pixels", occlusion=0.5),
    )
    for env in (shown, observed):
        env.reset(seed=0)
    for action in (0, 7, 24):
        shown.step(action)
        assert np.array_equal(shown.render(), observed.step(action)[0]["image"])
    assert observed.unwrapped.render() is None
    envs = make_vec(3, obs="pixels", render_mode="rgb_array")
    assert np.array_equal(envs.reset(seed=0)[0]["image"], envs.render())
