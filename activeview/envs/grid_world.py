"""Objects on the 12 x 12 view grid."""

import logging
from functools import cached_property

import numpy as np

from activeview.envs.data_world import DataWorld
from activeview.envs.grid_moves import OBJECT, VIEW, GridMoves
from activeview.envs.settings import EnvSettings
from activeview.envs.world import Starts
from activeview.errors import require_indices
from activeview.perception.content_digests import compute_content_digests
from activeview.perception.occluded_views import SolidViews, TurnedSquares
from activeview.perception.outlines import OUTLINE_SIZE, Outlines
from activeview.perception.views import ObjectViews, ViewSource
from activeview.render.camera import GRID_TWINS, GRID_VIEWS

log = logging.getLogger(__name__)

OCCLUSION_SEED = 2
SCRAMBLERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


class GridWorld(GridMoves, DataWorld):
    """A place is an object, a view, and the seed that says which views have an occluder."""

    source: ViewSource

    def __init__(self, settings: EnvSettings, split: str) -> None:
        DataWorld.__init__(self, settings, ViewSource(settings), split)
        GridMoves.__init__(self, settings)
        self._solid = settings.occluder == "solid"
        if self._solid and not settings.occlusion:
            log.warning("occlusion is 0, so no episode has the solid occluder")
        self.optional_sizes = {"outline": OUTLINE_SIZE, "turned": self.dim}

    @cached_property
    def objects(self) -> ObjectViews:
        if self._solid and self.settings.occlusion:
            return SolidViews(self.source, self.items)
        return ObjectViews(self.source, self.items, occluded=self.settings.occlusion > 0)

    @cached_property
    def turned_squares(self) -> TurnedSquares:
        return TurnedSquares(self.source, self.items)

    @cached_property
    def outlines(self) -> Outlines:
        return Outlines(self.objects)

    @property
    def has_pictures(self) -> bool:
        return self.items[0].file is not None

    def compute_content_digests(self, object_indices: list[int]) -> list[set[str]]:
        return compute_content_digests(self.objects, object_indices)

    def start(self, rng: np.random.Generator, count: int, starts: Starts) -> np.ndarray:
        places = rng.integers([len(self.labels), self.view_count, 1 << 62], size=(count, 3))
        if starts.get("view") is not None:
            places[:, VIEW] = require_indices("view", starts["view"], self.view_count, count)
        self._settle_objects(rng, places[:, OBJECT], starts)
        return places

    def at_every_view(self, place: np.ndarray) -> np.ndarray:
        places = np.tile(place, (GRID_VIEWS, 1))
        places[:, VIEW] = np.arange(GRID_VIEWS)
        return places

    def features(self, places: np.ndarray) -> np.ndarray:
        return self.cached_features(places[:, OBJECT], places[:, VIEW], self.has_occluder(places))

    def turned_features(self, places: np.ndarray) -> np.ndarray:
        """float16 (N, dim): of the pictures seen, occluders included, turned by 180 degrees."""
        objects, views, covered = places[:, OBJECT], places[:, VIEW], self.has_occluder(places)
        if self._solid or not covered.any():
            return self.cached_features(objects, GRID_TWINS[views], covered)
        clear = ~covered
        features = np.empty((len(places), self.dim), np.float16)
        features[clear] = self.cached_features(
            objects[clear], GRID_TWINS[views[clear]], covered[clear]
        )
        features[covered] = self._get_turned_squares(objects[covered], views[covered])
        return features

    def prepare_turned(self) -> int:
        """Encode ahead all that `turned_features` can need, and count the views that took."""
        usable, before = self.prepare(), self.turned_squares.encoded_views
        self.prepare_optional("turned", usable)
        return self.turned_squares.encoded_views - before

    def images(self, places: np.ndarray) -> np.ndarray:
        return self.objects.images(places[:, OBJECT], places[:, VIEW], self.has_occluder(places))

    def prepare_optional(self, name: str, objects: np.ndarray) -> None:
        if name == "outline":
            self.outlines.ensure(objects)
        elif self.settings.occlusion and not self._solid:
            self.turned_squares.ensure(objects)

    def optional(self, name: str, places: np.ndarray) -> np.ndarray:
        if name == "turned":
            return self.turned_features(places).astype(np.float32)
        return self._get_outlines(places)

    def describe(self, places: np.ndarray) -> dict[str, np.ndarray]:
        present = self.has_occluder(places)
        info = super().describe(places) | {"occluded": present}
        if isinstance(self.objects, SolidViews):
            hidden = self.objects.hidden[info["object"], info["view"]] * present
            info |= {"occluded": hidden > 0, "hidden": hidden, "solid": present}
        return info

    def cached_features(
        self, objects: np.ndarray, views: np.ndarray, occluder: np.ndarray
    ) -> np.ndarray:
        blocks = self.objects.slots[objects, occluder.view(np.uint8)]
        return self.objects.rows.take(blocks * GRID_VIEWS + views, axis=0)

    def has_occluder(self, places: np.ndarray) -> np.ndarray:
        """A hash of the seed, and for squares the view: a second visit finds what the first did."""
        if not self.settings.occlusion:
            return np.zeros(len(places), bool)
        views = 0 if self._solid else places[:, VIEW]
        mixed = (places[:, OCCLUSION_SEED] + views).astype(np.uint64)
        for multiplier in SCRAMBLERS:
            mixed = (mixed ^ mixed >> 31) * multiplier
        return (mixed >> 11) < self.settings.occlusion * 2**53

    def _get_outlines(self, states: np.ndarray) -> np.ndarray:
        return self.outlines.of(states[:, OBJECT], states[:, VIEW], self.has_occluder(states))

    def _get_turned_squares(self, object_indices: np.ndarray, views: np.ndarray) -> np.ndarray:
        return self.turned_squares.features(object_indices, views)
