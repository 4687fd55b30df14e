import numpy as np
import pytest

from activeview.assets.detour import read_navmesh
from activeview.assets.navmesh import NavMesh
from activeview.errors import MeshError, SettingError
from tests.assets.navmeshes import write_navmesh

# An L of three squares, a table top over the first, and a room behind a wall of no thickness.
L_SHAPE = [(0, 0, 2, 2, 0), (2, 0, 4, 2, 0), (2, 2, 4, 4, 0)]
HOUSE = [*L_SHAPE, (0.5, 0.5, 1, 1, 0.8), (4, 0.5, 6, 1.5, 0)]
ORIGIN, CELL = np.array([-1.0, 2.0]), 0.125


def near(value):
    return pytest.approx(np.array(value, float), abs=1e-3, nan_ok=True)


@pytest.fixture(scope="module")
def house():
    return read_navmesh(write_navmesh(HOUSE))


@pytest.fixture(scope="module")
def cells():
    free = np.random.default_rng(0).random((24, 31)) > 0.3
    return free, NavMesh.from_cells(free, ORIGIN, CELL, height=0.5)


def to_cells(free, points):
    """Each point's distance from above to each free square."""
    centres = ORIGIN + (np.argwhere(free) + 0.5) * CELL
    return np.linalg.norm((np.abs(points[:, None, ::2] - centres) - CELL / 2).clip(0), axis=2)


def moves(navmesh, length):
    rng = np.random.default_rng(1)
    starts, islands = navmesh.snap(rng.uniform((-1, 0.5, 2), (2, 0.5, 5.9), (600, 3)))
    angles = rng.uniform(0, 2 * np.pi, len(starts))
    return starts, starts + length * np.c_[np.cos(angles), 0 * angles, np.sin(angles)], islands


@pytest.mark.parametrize("version", [1, 2])
def test_islands_and_their_areas(version):
    navmesh = read_navmesh(write_navmesh(HOUSE, version))
    assert navmesh.island_areas == near([12, 0.25, 2])
    assert navmesh.triangles.dtype == np.float32
    assert set(navmesh.triangles[navmesh.islands == 1][..., 1].ravel()) == {np.float32(0.8)}


@pytest.mark.parametrize(
    ("point", "expected", "island"),
    [
        ((3, 1.5, 3), (3, 0, 3), 0),
        ((0.7, 0.1, 0.7), (0.7, 0, 0.7), 0),
        ((0.7, 0.7, 0.7), (0.7, 0.8, 0.7), 1),
        ((1.5, 0, 3), (2, 0, 3), 0),
        ((7.9, 3.9, 1), (6, 0, 1), 2),
        ((8.1, 0, 1), (np.nan,) * 3, -1),
        ((3, -4.1, 3), (np.nan,) * 3, -1),
        ((3, np.nan, 3), (np.nan,) * 3, -1),
        ((np.inf, 0, 3), (np.nan,) * 3, -1),
    ],
)
def test_snap(house, point, expected, island):
    snapped, islands = house.snap([point])
    assert snapped[0] == near(expected)
    assert islands[0] == island


def test_a_point_within_a_climb_of_the_floor_prefers_it_to_a_nearer_ledge():
    navmesh = read_navmesh(write_navmesh([(0, 0, 2, 2, 0), (2, 0, 3, 1, 0.19)]))
    assert navmesh.snap([(1.95, 0.19, 0.5)])[0] == near([(1.95, 0, 0.5)])


def test_a_file_s_index_sets_how_far_a_snap_reaches():
    """Detour counts a point above a tile as at its top."""
    navmesh = read_navmesh(write_navmesh([(0, 0, 2, 2, 0), (9, 0, 11, 2, 3)], index=True))
    snapped, _ = navmesh.snap([(10, 50, 1), (1, 50, 1), (4.05, 0, 1), (4.2, 0, 1)])
    assert snapped == near([(10, 3, 1), [np.nan] * 3, (2, 0, 1), [np.nan] * 3])


@pytest.mark.parametrize(
    ("start", "goal", "slid", "stopped"),
    [
        ((1.9, 0, 1), (2.1, 0, 1.2), (2.1, 0, 1.2), (2.1, 0, 1.2)),
        ((3, 0, 0.1), (3.2, 0, -0.1), (3.2, 0, 0), (3.1, 0, 0)),
        ((3.9, 0, 3.8), (4.1, 0, 4.1), (4, 0, 4), (4, 0, 3.95)),
        ((3, 0.5, 1), (3.2, 0.5, 1), (3.2, 0, 1), (3.2, 0, 1)),
        ((3.9, 0, 1), (4.1, 0, 1), (3.9, 0, 1), (3.9, 0, 1)),  # another island
        ((20, 0, 1), (3, 0, 1), (20, 0, 1), (20, 0, 1)),
        ((3, 0, 1), (np.nan, 0, 1), (3, 0, 1), (3, 0, 1)),
    ],
)
def test_step(house, start, goal, slid, stopped):
    assert house.step([start], [goal]) == near([slid])
    assert house.step([start], [goal], slide=False) == near([stopped])


def test_without_sliding_a_file_s_walls_hold_on_as_habitat_s_do(house):
    start, goal = [(3, 0, 0)], [(3, 0, 0.25)]
    assert house.step(start, goal, slide=False) == near(start)
    floor = NavMesh.from_cells(np.ones((4, 4), bool), (0, 0), 1)
    assert floor.step(start, goal, slide=False) == near(goal)


def test_a_step_does_not_jump_a_gap_in_its_own_island():
    ring = [(0, 0, 1, 3, 0), (0, 3, 1, 4, 0), (1, 3, 1.1, 4, 0), (1.1, 3, 2, 4, 0)]
    navmesh = read_navmesh(write_navmesh([*ring, (1.1, 0, 2, 3, 0)]))
    assert len(navmesh.island_areas) == 1
    assert navmesh.step([(0.95, 0, 1)], [(1.2, 0, 1)]) == near([(1, 0, 1)])


def test_heights_follow_ramps_and_detail():
    ramp = read_navmesh(write_navmesh([(0, 0, 1, 1, 0), (1, 0, 3, 1, (0, 1))]))
    assert ramp.step([(0.9, 0, 0.5)], [(1.5, 0, 0.5)]) == near([(1.5, 0.25, 0.5)])
    mound = read_navmesh(write_navmesh([(0, 0, 2, 2, 0)], bump=0.4))
    assert mound.snap([(1, 0, 1), (0.5, 0, 1)])[0][:, 1] == near([0.4, 0.2])


def test_tiles_join_where_their_borders_meet_at_one_height():
    shifted = [(0, 0, 2, 1, 0), (2, 0.5, 4, 2, 0), (3, 2, 4, 4, 0.1)]
    navmesh = read_navmesh(write_navmesh([*shifted, (4, 0, 6, 2, 3), (0, 2, 1, 4, 0)], tile=2))
    assert navmesh.island_areas == near([7, 4, 2])
    starts, goals = [(1.9, 0, 0.7), (3.5, 0.1, 2.1)], [(2.1, 0, 0.7), (3.5, 0, 1.9)]
    assert navmesh.step(starts, goals) == near(goals)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "does not start"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (write_navmesh(HOUSE, version=3), "version 3"),
        (write_navmesh([]), "nowhere to stand"),
        (write_navmesh(HOUSE).replace(b"VAND", b"DNAV"), "Detour"),
        (write_navmesh([(0, 0, 1, 1, np.nan)]), "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_fault(data, cause):
    with pytest.raises(MeshError, match=cause):
        read_navmesh(data)


def test_every_truncation_is_refused():
    data = write_navmesh(L_SHAPE[:2], tile=2, index=True)
    for size in range(len(data)):
        with pytest.raises(MeshError):
            read_navmesh(data[:size])


@pytest.mark.filterwarnings("error")
def test_any_damaged_byte_is_refused_or_harmless():
    data = write_navmesh([(0, 0, 1, 2, 0), (1, 0, 2, 2, 0), (2, 0, 4, 2, 0)], tile=2, index=True)
    points, refused = np.random.default_rng(0).uniform(-1, 5, (20, 3)), 0
    for at in range(len(data)):
        try:
            navmesh = read_navmesh(data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :])
        except MeshError:
            refused += 1
        else:
            assert np.isfinite(navmesh.step(points, points[::-1], slide=at % 2)).all()
    assert 0 < refused < len(data)


def test_cells_snap_to_the_nearest_free_square(cells):
    free, navmesh = cells
    points = np.random.default_rng(2).uniform((-2, 0.5, 1), (3, 0.5, 7), (500, 3))
    snapped, _ = navmesh.snap(points)
    assert np.linalg.norm(snapped - points, axis=1) == near(to_cells(free, points).min(axis=1))
    assert to_cells(free, snapped).min(axis=1) == near([0] * 500)


def test_cells_that_share_a_side_share_an_island(cells):
    free, navmesh = cells
    names = np.where(free, np.arange(1, free.size + 1).reshape(free.shape), 0)
    for _ in range(200):
        wide = np.pad(names, 1)
        around = [names, wide[2:, 1:-1], wide[:-2, 1:-1], wide[1:-1, 2:], wide[1:-1, :-2]]
        names = np.max(around, axis=0) * free
    centres = np.insert(ORIGIN + (np.argwhere(free) + 0.5) * CELL, 1, 0.5, axis=1)
    islands = navmesh.snap(centres)[1]
    assert len(set(zip(names[free], islands, strict=True))) == len(set(names[free])) > 3
    assert navmesh.island_areas == near(np.bincount(islands) * CELL**2)


def test_on_cells_a_step_without_sliding_ends_at_the_first_wall(cells):
    free, navmesh = cells
    starts, goals, islands = moves(navmesh, 0.25)
    inside = ((starts[:, ::2] - ORIGIN) % CELL > 0).all(axis=1)
    kept = inside & (navmesh.snap(goals)[1] == islands)
    starts, goals = starts[kept], goals[kept]
    line = starts[:, None] + np.linspace(0, 1, 4001)[:, None] * (goals - starts)[:, None]
    i, k = ((line[..., ::2] - ORIGIN) // CELL).astype(int).transpose(2, 0, 1)
    reached = np.pad(free, 3)[i + 3, k + 3].cumprod(axis=1).sum(axis=1) - 1
    assert 0.2 < (reached < 4000).mean() < 0.8
    assert navmesh.step(starts, goals, slide=False) == near(line[np.arange(len(line)), reached])


def test_on_cells_a_slide_stays_on_its_island_and_beats_a_stop(cells):
    free, navmesh = cells
    starts, goals, islands = moves(navmesh, 0.25)
    slid, stopped = navmesh.step(starts, goals), navmesh.step(starts, goals, slide=False)
    assert to_cells(free, np.r_[slid, stopped]).min(axis=1).max() < 1e-5
    assert (navmesh.snap(slid)[1] == islands).all()
    gains = np.linalg.norm(stopped - goals, axis=1) - np.linalg.norm(slid - goals, axis=1)
    assert gains.min() > -1e-3 and gains.max() > 0.1


def test_an_open_floor_is_merged_and_a_full_one_is_empty():
    assert len(NavMesh.from_cells(np.ones((300, 300), bool), (0, 0), 0.05).triangles) == 2
    full = NavMesh.from_cells(np.zeros((3, 3), bool), (0, 0), 1)
    assert full.snap([(1, 0, 1)])[1] == [-1]


def test_bad_arguments_are_refused(house):
    for call in (
        lambda: house.snap([1, 2, 3]),
        lambda: house.step(np.zeros((2, 3)), np.zeros((1, 3))),
        lambda: NavMesh.from_cells(np.ones(3, bool), (0, 0), 1),
        lambda: NavMesh.from_cells(np.ones((3, 3), bool), (0, 0), 0),
        lambda: NavMesh.from_cells(np.ones((3, 3), bool), (0, np.nan), 1),
    ):
        with pytest.raises(SettingError):
            call()
