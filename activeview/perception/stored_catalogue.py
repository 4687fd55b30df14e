"""A data set's listing inside the cache, so that its features serve without the meshes."""

import json
import logging
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from activeview.assets.catalogue import Catalogue, Item, SkippedFile
from activeview.assets.datasets import NoMeshesError, data_source
from activeview.errors import DataError
from activeview.perception.cache import FeatureCache

log = logging.getLogger(__name__)


def open_catalogue(
    data: str | None, reading: list[str | None], load: Callable[[], Catalogue], cache: FeatureCache
) -> tuple[Catalogue, str]:
    """The catalogue, and the name under which the cache knows its objects.

    `reading` holds the settings that change how the data is read, such as its axes.
    """
    dataset = json.dumps([data_source(data), *reading])
    try:
        catalogue = load()
    except NoMeshesError as error:
        stored = cache.catalogues()
        if dataset not in stored:
            # Only an absent path can be another machine's name for a cached data set.
            if os.path.exists(data_source(data)):
                raise
            alike = [name for name in stored if _last_part(name) == _last_part(dataset)]
            if len(alike) != 1:
                cached = ", ".join(json.loads(name)[0] for name in alike or stored) or "none"
                raise DataError(
                    f"{error}. Data sets cached with these settings: {cached}"
                ) from None
            (dataset,) = alike
        catalogue = _from_json(stored[dataset])
        log.warning("%s, so the cached features of %s stand in", error, catalogue.source)
        return catalogue, dataset
    listing = replace(catalogue, items=tuple(item._replace(file=None) for item in catalogue.items))
    cache.remember_catalogue(dataset, vars(listing))
    return catalogue, dataset


def _last_part(dataset: str) -> list[str]:
    source, *reading = json.loads(dataset)
    return [PureWindowsPath(source).name, *reading]  # splits on either kind of slash


def _from_json(fields: dict[str, Any]) -> Catalogue:
    items = tuple(Item(*item) for item in fields["items"])
    skipped_files = tuple(SkippedFile(*file) for file in fields.get("skipped_files", ()))
    ranking = tuple(fields["ranking"])
    return Catalogue(fields["source"], items, ranking, fields["base_count"], skipped_files)
