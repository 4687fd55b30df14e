"""The objects, worlds and runs that every study of one command shares."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from activeview.agents.agent import Agent
from activeview.agents.runs import load_agent
from activeview.analysis.exclusions import Exclusions
from activeview.analysis.methods import Methods
from activeview.analysis.run_settings import make_run_world, pin_base_classes
from activeview.analysis.scoring import Method, Played, Scores, Tally, play_methods
from activeview.analysis.studies.experiments import Experiment, group_runs
from activeview.analysis.studies.settings import StudySettings, listed
from activeview.assets.catalogue import UNKNOWN, class_name, stable_fraction
from activeview.envs.data_world import DataWorld
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_evaluation_world, make_world
from activeview.errors import DataError, SettingError

_CHECK_BATCH_SIZE = 128  # meshes in memory at once


class Group(NamedTuple):
    """The usable objects of one class."""

    name: str
    kind: str  # base or novel
    members: np.ndarray  # places in `world.prepare()`

    def columns(self) -> dict[str, Any]:
        return {"class": self.name, "kind": self.kind, "objects": len(self.members)}


class Scope:
    def __init__(
        self, environment: EnvSettings, settings: StudySettings, runs: Sequence[str | Path] = ()
    ) -> None:
        self.environment = replace(environment, stop=False, view_cost=EnvSettings.view_cost)
        self.settings, self.experiments = settings, group_runs(runs)
        self.starts = settings.starts or (1 if environment.env == "navigate" else 24)
        self._worlds: list[DataWorld] = []
        first_run = self.experiments[0].runs[0] if self.experiments else None
        world = make_run_world(make_world, self._changed(), settings.split, first_run)
        self.environment = replace(
            self.environment,
            base_classes=world.settings.base_classes,
            split_version=world.settings.split_version,
        )
        self._catalogue = world.source.catalogue
        self._keys = _chosen_keys(world, settings)
        own = environment.encoder
        own_name = own if isinstance(own, str) else self.world().source.encoder.name
        self.encoders = {name: name for name in listed(settings.encoders)} or {own_name: own}
        for encoder in self.encoders.values():  # a mistyped one is refused before any work
            self.world(encoder=encoder)

    def world(self, **changes: Any) -> DataWorld:
        """It holds the chosen objects alone, so no others are encoded, but all the names."""
        settings = self._changed(**changes)
        for world in self._worlds:
            if world.settings == settings:
                return world
        world = make_world(settings, self.settings.split)
        kept = [at for at, item in enumerate(world.items) if item.key in self._keys]
        if not kept:
            raise DataError(f"none of the chosen objects is in this {self.settings.split} split")
        world.restrict_objects(kept)
        self._worlds.append(world)
        return world

    def exclude_trained_objects(self) -> dict[str, int]:
        """Remove the objects that any run was trained on from all worlds, and return the counts."""
        runs = [run for experiment in self.experiments for run in experiment.runs]
        world = make_evaluation_world(self._changed(), self.settings.split)
        world.restrict_objects([i for i, item in enumerate(world.items) if item.key in self._keys])
        exclusions = Exclusions(world, self.settings.split, runs)
        object_indices = np.arange(len(world.items))
        for start in range(0, len(object_indices), _CHECK_BATCH_SIZE):
            exclusions.check_objects(object_indices[start : start + _CHECK_BATCH_SIZE])
        exclusions.get_remaining_objects()
        if exclusions.reasons:
            self._keys -= {world.items[index].key for index in exclusions.reasons}
            self._worlds.clear()
        return exclusions.count_reasons()

    def get_used_precisions(self) -> set[str]:
        """Return the precisions of the image features that the studies have used so far."""
        return set().union(*(world.source.get_used_precisions() for world in self._worlds))

    def comparable(self) -> list[Experiment]:
        """Those that were trained on the environment's kind of grid."""
        return [e for e in self.experiments if e.config.env.upright == self.environment.upright]

    def world_of(self, experiment: Experiment) -> DataWorld:
        """The environment, with the settings that tell one experiment from another."""
        own = ["stop", "view_cost", "upright"]
        if not experiment.has_base_classes_of(self.experiments[0]):
            own.append("base_classes")
        trained = pin_base_classes(experiment.config.env, experiment.runs[0], self._catalogue)
        return self.world(**{name: getattr(trained, name) for name in own})

    def agents(self, experiment: Experiment) -> list[Agent]:
        return [load_agent(run, self.world_of(experiment)) for run in experiment.runs]

    def methods(
        self, world: DataWorld, names: Sequence[str], agents: Sequence[Agent] = ()
    ) -> list[Method]:
        by_name = Methods(world, agents, self.settings.seed)
        return [method for name in names for method in by_name.named(name)]

    def play(self, world: DataWorld, methods: Sequence[Method]) -> Iterator[Played]:
        usable = world.prepare()
        if world.settings.env == "navigate":  # which encodes as it goes
            episodes = len({method.policy for method in methods}) * len(usable) * self.starts
            forecast = world.source.forecast(episodes * world.settings.views, len(usable))
            print(f"{forecast} at most, besides drawing them.", file=sys.stderr)
        return play_methods(world, methods, usable, self.starts, self.settings.seed)

    def scores(self, world: DataWorld, methods: Sequence[Method]) -> dict[str, Scores]:
        """By name, averaged over seeds."""
        tally = Tally(world, methods, len(world.prepare()), self.starts)
        seeds: dict[str, list[Scores]] = {}
        for played in self.play(world, methods):
            tally.add(played)
        for method, scores in zip(methods, tally.scores(), strict=True):
            seeds.setdefault(method.name, []).append(scores)
        return {
            name: Scores(*(np.mean(part, axis=0) for part in zip(*found, strict=True)))
            for name, found in seeds.items()
        }

    def left_out(self) -> dict[str, str]:
        return {
            world.items[at].key: why
            for world in self._worlds
            for at, why in world.objects.failures.items()
        }

    def _changed(self, **changes: Any) -> EnvSettings:
        """Without occlusion, the kind of occluder plays no part."""
        settings = replace(self.environment, **changes)
        return settings if settings.occlusion else replace(settings, occluder=EnvSettings.occluder)


def groups(world: DataWorld) -> list[Group]:
    """Base classes first, and within each kind the commonest first."""
    labels = world.labels[world.prepare()]
    found = [
        Group(world.vocabulary[label], kind_of(world, label), np.flatnonzero(labels == label))
        for label in np.unique(labels)
    ]
    return sorted(found, key=lambda group: (group.kind, -len(group.members), group.name))


def kind_of(world: DataWorld, label: int) -> str:
    return "base" if label < world.base_count else "novel"


def _chosen_keys(world: DataWorld, settings: StudySettings) -> set[str]:
    """By a hash of the key, so that a larger subset holds a smaller one."""
    keys = defaultdict(list)
    for item, label in zip(world.items, world.labels, strict=True):
        if label != UNKNOWN:
            keys[item.class_name].append(item.key)
    if not keys:
        raise DataError(
            f"no object of the {settings.split} split has a known class: change unknown_classes"
        )
    names = [class_name(name) for name in listed(settings.classes)] or list(keys)
    if absent := [name for name in names if name not in keys]:
        raise SettingError(
            f"the {settings.split} split has no objects of classes {absent}; "
            f"its classes are {', '.join(sorted(keys))}"
        )
    return {
        key
        for name in names
        for key in sorted(keys[name], key=stable_fraction)[: settings.per_class]
    }
