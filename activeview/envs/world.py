"""What the batched core needs of an environment."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from activeview.envs.settings import EnvSettings

# What `reset` may fix, for one walk or for each.
Starts = dict[str, Any]
# The actions of a world with free movement.
FORWARD, LEFT, RIGHT, UP, DOWN = range(5)


class World(Protocol):
    """Objects, the places from which they can be seen, and the moves between those.

    A place is a row of numbers that only its world understands, so a world keeps no episode state.
    """

    settings: EnvSettings
    vocabulary: tuple[str, ...]  # the base classes come first
    base_count: int
    labels: np.ndarray  # (objects,), into the vocabulary; -1 for an unknown class
    moves: np.ndarray  # (actions, axes): each action's move, in -1 to 1
    image_shape: tuple[int, int, int]
    extra_spaces: dict[str, spaces.Space]  # observations of its own, such as the box
    optional_sizes: Mapping[str, int] = MappingProxyType({})  # observations that `obs` may add
    dim: int
    pose_count: int
    first_rows: int = 0  # the grid's rows that an episode can start in, unless the pose is given

    @property
    def texts(self) -> np.ndarray:
        """float32 (classes, dim): the prompts' features."""

    def check_objects(self, object_indices: np.ndarray) -> np.ndarray:
        """Load what episodes of these objects need to start, and return the usable ones' mask."""
        return np.ones(len(object_indices), bool)

    def start(self, rng: np.random.Generator, count: int, starts: Starts) -> np.ndarray:
        """`count` first places, random but for what `starts` fixes."""

    def move(self, places: np.ndarray, actions: np.ndarray) -> np.ndarray: ...

    def proprioception(self, places: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
        """(N, axes), in -1 to 1, on arriving at `places`. A start has no actions."""

    def features(self, places: np.ndarray) -> np.ndarray:
        """float16 (N, dim), at unit length; zeros where the object is out of sight."""

    def images(self, places: np.ndarray) -> np.ndarray: ...

    def extras(self, places: np.ndarray) -> dict[str, np.ndarray]:
        """The observations of `extra_spaces`."""

    def prepare_optional(self, name: str, objects: np.ndarray) -> None:
        """Do ahead, under one progress bar, what `optional` would do for these as they come."""
        return

    def optional(self, name: str, places: np.ndarray) -> np.ndarray:
        """float32 (N, size), within -2 to 2: one of `optional_sizes`."""
        raise KeyError(name)

    def describe(self, places: np.ndarray) -> dict[str, np.ndarray]:
        """The entries of `info`, `object` among them."""

    def poses(self, info: dict[str, np.ndarray]) -> np.ndarray:
        """Each view's class of pose, below `pose_count`: a free target to train on."""
