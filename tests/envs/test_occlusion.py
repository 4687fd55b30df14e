import numpy as np
import pytest

from tests import toys


def occluded_steps(envs, actions):
    flags = [envs.reset(seed=0)[1]["occluded"]]
    flags += [envs.step(np.full(envs.num_envs, action))[-1]["occluded"] for action in actions]
    return np.array(flags)


@pytest.mark.parametrize("level", [0, 0.2, 0.35, 0.5, 1])
def test_each_view_is_covered_independently_at_the_rate(make_vec, level):
    flags = occluded_steps(make_vec(20_000, occlusion=level), [13, 17, 24])
    assert flags.mean(axis=1) == pytest.approx([level] * 4, abs=0.012 * (0 < level < 1))
    assert (flags[1:] & flags[:-1]).mean(axis=1) == pytest.approx([level**2] * 3, abs=0.012)


def test_a_higher_level_only_adds_covered_views(make_vec):
    low, middle, high = (
        occluded_steps(make_vec(500, occlusion=level), [1, 9, 20]) for level in (0.2, 0.35, 0.5)
    )
    assert (low <= middle).all() and (middle <= high).all()
    assert low.sum() < middle.sum() < high.sum()


def test_the_level_does_not_change_the_starts(make_vec):
    clear, covered = (make_vec(50, occlusion=level).reset(seed=0)[1] for level in (0, 0.5))
    assert all(np.array_equal(clear[key], covered[key]) for key in ("object", "view"))


def test_waiting_or_coming_back_does_not_clear_a_view(make_vec):
    first, waited, away, back = occluded_steps(make_vec(200, occlusion=0.5), [12, 24, 0])
    assert np.array_equal(first, waited) and np.array_equal(first, back)
    assert not np.array_equal(first, away)


@pytest.mark.parametrize(("share", "side"), [(1 / 3, 13), (0.5, 20)])
def test_pixels_and_features_show_the_same_square(make_vec, share, side):
    clear, _ = make_vec(60, obs="both").reset(seed=0)
    always, _ = make_vec(60, obs="both", occlusion=1, occluder_size=share).reset(seed=0)
    obs, info = make_vec(60, obs="both", occlusion=0.5, occluder_size=share).reset(seed=0)
    assert 15 < info["occluded"].sum() < 45
    corners = set()
    for at, covered in enumerate(info["occluded"]):
        assert np.array_equal(obs["image"][at], (always if covered else clear)["image"][at])
        changed = np.argwhere((always["image"][at] != clear["image"][at]).any(axis=2))
        assert len(changed) == side**2 and np.ptp(changed, axis=0).tolist() == [side - 1] * 2
        corners.add(tuple(changed[0]))
    assert len(corners) > 40
    raw = toys.HueEncoder().encode_images(obs["image"])
    assert obs["feature"] == pytest.approx(raw / np.linalg.norm(raw, axis=1)[:, None], abs=5e-4)
