"""`activeview prepare`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from activeview import ranks
from activeview.cli.options import Split, parse
from activeview.envs.settings import EnvSettings
from activeview.errors import DataError, SettingError


@dataclass(frozen=True)
class Prepare:
    """Render and encode every view that is not cached yet. Any --occlusion above 0 adds the
    views with that --occluder, which serve every level."""

    split: Split = "all"
    """The objects to encode."""
    turned: bool = False
    """Also the views with a square turned by 180 degrees. Other views' turns need no encoding."""
    environment: EnvSettings = field(default_factory=EnvSettings)


def main(arguments: Sequence[str]) -> None:
    options = parse(Prepare, "prepare", arguments)
    prepare(options.environment, options.split, options.turned)


def prepare(settings: EnvSettings, split: str, turned: bool = False) -> None:
    from activeview.envs.grid_world import GridWorld
    from activeview.envs.tasks import make_world
    from activeview.osr.text_attributes import COMMON, attribute_prompts
    from activeview.perception.targets import Targets

    if turned and settings.env != "grid":
        raise SettingError(f"turned is for grid, not {settings.env}")
    world = make_world(settings, split)
    source, objects = world.source, world.objects
    # With every name's feature too, the cache serves where there are no weights.
    names = (item.class_name for item in source.catalogue.items)
    source.text_features(sorted({*names, *source.catalogue.ranking, *world.vocabulary}))
    source.prompt_features(attribute_prompts(COMMON))
    if isinstance(objects, Targets):  # whole homes, so that each is loaded by one process
        homes = np.unique(objects.homes, return_inverse=True)[1]
        objects.ensure(np.flatnonzero(homes % ranks.size() == ranks.rank()))
    usable = np.flatnonzero(objects.ensure(np.arange(len(world.items))))
    ready, encoded = len(usable), objects.encoded_views
    if ready and isinstance(world, GridWorld):
        if world.has_pictures:
            world.outlines.ensure(usable)
        if turned:
            encoded += world.prepare_turned()
    by_whom = f" by process {ranks.rank()} of {ranks.size()}" if ranks.size() > 1 else ""
    if ranks.rank():
        print(f"{encoded:,} views were encoded now{by_whom}.")
        return
    print(f"{ready:,} objects are ready in {source.cache.folder}")
    print(f"{encoded:,} views were encoded now{by_whom}.")
    if objects.failures:
        print(
            f"Left out: {len(objects.failures):,}",
            *dict.fromkeys(objects.failures.values()),
            sep="\n  ",
        )
    if not ready:
        raise DataError("none of the objects can be drawn")
