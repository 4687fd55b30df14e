"""A few loaded meshes without labels. Only the views that are visited are drawn and encoded."""

from collections.abc import Sequence

import numpy as np

from activeview.assets.catalogue import UNKNOWN
from activeview.assets.mesh import Mesh
from activeview.envs.grid_moves import GridMoves
from activeview.envs.settings import EnvSettings
from activeview.envs.world import Starts
from activeview.perception.outlines import OUTLINE_SIZE, outlines
from activeview.perception.source import Source
from activeview.render.views import render_views


class MeshWorld(GridMoves):
    """A place is a mesh and a view."""

    def __init__(
        self, settings: EnvSettings, source: Source, names: Sequence[str], meshes: Sequence[Mesh]
    ) -> None:
        super().__init__(settings)
        self.source, self.dim, self._meshes = source, source.encoder.dim, meshes
        self.vocabulary, self.base_count = tuple(names), 0
        self.labels = np.full(len(meshes), UNKNOWN)
        self.optional_sizes = {"outline": OUTLINE_SIZE}
        self._texts = source.text_features(names)
        self._drawn: dict[tuple[int, int], np.ndarray] = {}

    @property
    def texts(self) -> np.ndarray:
        return self._texts

    def start(self, rng: np.random.Generator, count: int, starts: Starts) -> np.ndarray:
        """One episode for each mesh, all from the view that `starts` names."""
        return np.column_stack([np.arange(count), np.full(count, starts["view"])])

    def features(self, places: np.ndarray) -> np.ndarray:
        if not len(places):
            return np.zeros((0, self.dim), np.float16)
        return self.source.image_features(self.images(places)).astype(np.float16)

    def images(self, places: np.ndarray) -> np.ndarray:
        look = (self.settings.size, self.settings.renderer, self.settings.background)
        for at, view in {*map(tuple, places.tolist())} - self._drawn.keys():
            (self._drawn[at, view],) = render_views(self._meshes[at], [view], *look)
        return np.stack([self._drawn[at, view] for at, view in places.tolist()])

    def optional(self, name: str, places: np.ndarray) -> np.ndarray:
        return outlines(self.images(places), self.source.look["background"])
