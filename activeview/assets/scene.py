"""A home, scanned or generated, in Habitat's world frame: metres, right-handed, +Y up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from activeview.assets.mesh import Mesh

if TYPE_CHECKING:
    from activeview.assets.navmesh import NavMesh


class Instance(NamedTuple):
    name: str  # as the data set writes it
    centre: np.ndarray  # (3,), of its box along the world's axes
    extent: np.ndarray  # (3,), that box's whole sides


@dataclass(frozen=True, eq=False)
class Labels:
    """The surface that instance ids are drawn from. Id 0 is no instance.

    Where `vertices` and `faces` equal those of the scene's mesh, one pass draws colour and ids.
    """

    vertices: np.ndarray  # float32 (V, 3)
    faces: np.ndarray  # int32 (F, 3)
    one_sided: np.ndarray  # bool (F,): not drawn from behind
    corner_ids: np.ndarray  # uint16 (F, 3): for a face without a texture; the nearest corner's wins
    face_texture: np.ndarray  # int32 (F,), into `textures`, or -1
    uvs: np.ndarray  # float32 (F, 3, 2), as in `Mesh`; may be empty if there are no textures
    textures: tuple[np.ndarray, ...]  # uint16 (H, W) of ids, top row first; the nearest texel wins


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    labels: Labels
    instances: dict[int, Instance]  # those that have any surface, by id
    navmesh: "NavMesh"
    read_mesh: Callable[[], Mesh]

    @cached_property
    def mesh(self) -> Mesh:
        """Read on first use. It is drawn unlit, so has no normals, and `colours` may be empty."""
        return self.read_mesh()


class Home(Protocol):
    """A scene that is not loaded yet. Listing its targets reads no mesh."""

    @property
    def key(self) -> str:
        """Unique in its data set, and the same wherever that is kept."""

    @property
    def split(self) -> str: ...

    @property
    def targets(self) -> dict[int, str]:
        """The class of each instance that can be a target, by id."""

    @property
    def models(self) -> dict[int, str]:
        """For instances that are copies of a model, its name."""

    def stamp(self) -> str:
        """Quick, and changes whenever `digest` might."""

    def digest(self) -> str:
        """32 hex digits for all that the scene is made from; the same on every machine."""

    def load(self) -> Scene: ...


class Homes(NamedTuple):
    """A data set. The first `base_count` classes of `ranking` are base."""

    homes: tuple[Home, ...]
    ranking: tuple[str, ...]
    base_count: int
