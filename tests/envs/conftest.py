import gymnasium as gym
import pytest

GRID = "activeview:ActiveView/ViewGrid-v0"


@pytest.fixture
def make(cubes):
    return lambda **changes: gym.make(GRID, **cubes | {"obs": "features"} | changes)


@pytest.fixture
def make_vec(cubes):
    return lambda count, **changes: gym.make_vec(
        GRID, count, **cubes | {"obs": "features"} | changes
    )
