"""Rendered pictures of a data set's training objects, for a multimodal model to describe."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image

from activeview.assets.catalogue import Item, Selection, stable_fraction
from activeview.assets.files import MeshSource
from activeview.assets.loading import read_mesh
from activeview.errors import DataError, MeshError
from activeview.perception.homes import HomeSource
from activeview.perception.settings import SceneSettings
from activeview.perception.sightings import crops
from activeview.perception.targets import Targets
from activeview.perception.viewpoints import BOX, POSE, VISIBLE
from activeview.render.camera import GRID_SIDE
from activeview.render.views import render_views

# (row, column): upright and from the front half, as a catalogue would show the object.
_TELLING_VIEWS = ((4, 1), (4, 11), (3, 1), (3, 11), (4, 0), (4, 2), (4, 10))
# On black, models describe the darkness.
_BACKGROUND = "white"
_REMEMBERED = 256


class ClassPictures:
    """One picture of each object, drawn when it is read."""

    def __init__(self, chosen: Selection, draw: Callable[[int], np.ndarray]) -> None:
        self.classes, self.labels = chosen.vocabulary, chosen.labels
        self._draw = lru_cache(_REMEMBERED)(draw)

    def read(self, at: int) -> Image.Image:
        return Image.fromarray(self._draw(at))


def object_pictures(chosen: Selection, size: int) -> ClassPictures:
    return ClassPictures(chosen, lambda at: _upright_view(chosen.items[at], size))


def target_pictures(settings: SceneSettings, base_classes: int | str | None) -> ClassPictures:
    """Each target's box, from the viewpoint that shows most of it."""
    source = HomeSource(settings)
    chosen = source.catalogue.select("train", base_classes)
    targets = Targets(source, chosen.items)

    def draw(at: int) -> np.ndarray:
        if not targets.ensure(np.array([at]))[0]:
            raise MeshError(targets.failures[at])
        boxes = targets.viewpoints[at, :, BOX]
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        best = targets.viewpoints[at, [np.argmax(areas * targets.viewpoints[at, :, VISIBLE])]]
        frames = targets.images(np.array([at]), best[:, POSE])
        return crops(frames, best[:, BOX].astype(int), settings.size)[0]

    return ClassPictures(chosen, draw)


def _upright_view(item: Item, size: int) -> np.ndarray:
    if item.file is None:
        raise DataError(f"{item.key} has no mesh here")
    row, column = _TELLING_VIEWS[int(stable_fraction(item.key) * len(_TELLING_VIEWS))]
    mesh = read_mesh(MeshSource(item.file))
    return render_views(mesh, [row * GRID_SIDE + column], size, background=_BACKGROUND)[0]
