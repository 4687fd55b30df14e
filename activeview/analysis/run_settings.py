"""How an evaluation's settings relate to those that a run was trained with."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import ImageColor

from activeview.agents.runs import RunConfig, inherit_split_version, run_folder, trained_objects
from activeview.assets.catalogue import Catalogue, class_names
from activeview.envs.data_world import DataWorld
from activeview.envs.settings import EnvSettings

_RENDER_SETTINGS = (
    *("background", "size", "renderer"),
    *("simulator", "width", "height", "hfov", "camera_height"),
)


def make_run_world(
    make_world: Callable[[EnvSettings, str], DataWorld],
    settings: EnvSettings,
    split: str,
    run: str | Path | None,
) -> DataWorld:
    """Return `make_world(settings, split)`, with any run's split version and base classes."""
    if run is None:
        return make_world(settings, split)
    settings = inherit_split_version(settings, run_folder(run))
    world = make_world(settings, split)
    pinned_settings = pin_base_classes(settings, run_folder(run), world.source.catalogue)
    return world if pinned_settings is settings else make_world(pinned_settings, split)


def pin_base_classes(settings: EnvSettings, run: Path, catalogue: Catalogue) -> EnvSettings:
    """Replace the run's own `base_classes` count with the names that it selected in training.

    The count selects from `catalogue.ranking`, which changes with the data. `settings` is returned
    as it is if it has other base classes, or if `catalogue` has none of the stored names. Without
    a count, another data set keeps its own default.
    """
    config = RunConfig.read(run)
    count = settings.base_classes
    if not isinstance(count, int | None) or count != config.env.base_classes:
        return settings
    if count is None and catalogue.source != config.env.data:
        return settings
    classes = {*catalogue.ranking, *(item.class_name for item in catalogue.items)}
    names = tuple(name for name in read_base_classes(run)[:count] if name in classes)
    if not names or names == catalogue.ranking[: count or catalogue.base_count]:
        return settings
    return replace(settings, base_classes=names)


def find_changed_settings(settings: EnvSettings, run: Path) -> dict[str, dict[str, Any]]:
    """Return the render settings that differ from the run's, each with both values."""
    trained = RunConfig.read(run).env
    return {
        name: {"training": getattr(trained, name), "evaluation": getattr(settings, name)}
        for name in _RENDER_SETTINGS
        if _normalize_setting(trained, name) != _normalize_setting(settings, name)
    }


def read_base_classes(run: Path) -> tuple[str, ...]:
    """Return the run's vocabulary, without the `extra_classes` that no training object has."""
    config = RunConfig.read(run)
    extra_classes = class_names(config.env.extra_classes)
    labels = {int(line.split()[1]) for line in trained_objects(run)}
    return tuple(
        name
        for label, name in enumerate(config.vocabulary)
        if label in labels or name not in extra_classes
    )


def _normalize_setting(settings: EnvSettings, name: str) -> Any:
    value = getattr(settings, name)
    return ImageColor.getrgb(value)[:3] if name == "background" else value
