"""Evaluate runs, baselines and a user's own methods on one split."""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from activeview.agents.runs import RunConfig, load_agent, run_folder, trained_objects
from activeview.analysis.coverage import MIN_COMPLETE_GRID_COVERAGE, estimate_coverage
from activeview.analysis.exclusions import CALIBRATION, Exclusions
from activeview.analysis.methods import Methods, best_baseline_name, sb3_method
from activeview.analysis.open_set import Examples, Judged, MethodIn, pooled
from activeview.analysis.results import FORMAT_VERSION, Report, summarise
from activeview.analysis.run_settings import (
    find_changed_settings,
    make_run_world,
    read_base_classes,
)
from activeview.analysis.sampling import sample_objects
from activeview.analysis.scoring import Method, Played, Scores, Tally, play_methods
from activeview.envs.data_world import DataWorld
from activeview.envs.grid_world import GridWorld
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_evaluation_world
from activeview.errors import DataError, RunError, SettingError, require_range
from activeview.osr.judge_settings import JudgeSettings

log = logging.getLogger(__name__)

_MAX_LIMIT = 10**9


class Watched(NamedTuple):
    """A batch that was scored, as an onlooker is shown it."""

    world: DataWorld
    name: str  # of its method
    is_subject: bool
    played: Played
    judges: list[Judged]  # none unless there are unknown objects


def evaluate(
    settings: EnvSettings,
    runs: Sequence[str | Path] = (),
    split: str = "test",
    with_baselines: bool = True,
    starts: int | None = None,
    seed: int = 0,
    methods: Sequence[str | Method | Any] = (),
    judging: JudgeSettings | None = None,
    onlooker: Callable[[Watched], None] | None = None,
    limit: int | None = None,
) -> Report:
    """Play `starts` episodes of each object with every method. Runs are pooled as seeds.

    `methods` adds baselines by name, `all` of them, or a user's own: each a `Method` or an SB3
    model. The last of a user's own, or else the agent, is what the others are compared with.
    `limit` scores only that many objects: a sample that `seed` draws evenly over the classes.
    Outside the train split, objects that a run was trained on are excluded for every method.
    """
    if starts is None:
        starts = 1 if settings.env == "navigate" else 24  # it has to encode every view live
    require_range("starts", starts, 1, 10_000)
    require_range("seed", seed, 0, 2**32 - 1)
    if limit is not None:
        require_range("limit", limit, 1, _MAX_LIMIT)
        limit = int(limit)
    if not (runs or with_baselines or methods):
        raise SettingError("nothing to evaluate: name a run, or keep the baselines")
    methods = [one if isinstance(one, str | Method) else sb3_method(one) for one in methods]
    folders = [*map(run_folder, runs)]
    world = make_run_world(make_evaluation_world, settings, split, next(iter(folders), None))
    world.require_two_names()
    sample_size = None
    if limit is not None:
        world.restrict_objects(
            sample_objects(world.items, np.arange(len(world.items)), limit, seed)
        )
        sample_size = len(world.items)
    _require_known_and_unknown(world, world.labels, split, limit)
    _require_seeds_of_one_experiment(folders)
    agents = [load_agent(folder, world) for folder in folders]
    judging = judging or JudgeSettings()
    if judging != JudgeSettings() and not settings.unknown_classes:
        raise SettingError("attributes and heads are for unknown objects: give unknown_classes")
    examples = Examples(world, split, judging, sample_size)
    by_name = Methods(world, agents, seed, sample_size)
    groups, subject = _choose(by_name, world, methods, with_baselines, bool(agents))
    flat = [method for group in groups.values() for method in group]
    exclusions = Exclusions(world, split, folders)
    if not _is_on_demand_faster(world, flat, starts):
        exclusions.check_objects(world.prepare())
        remaining = exclusions.get_remaining_objects()
        _require_known_and_unknown(world, world.labels[remaining], split, limit)

    seeds = [agent.settings.seed for agent in agents] or [seed]
    judged = []
    if settings.unknown_classes:
        judged = _judged(examples, by_name, groups, methods, subject, seeds)
        exclusions.add_digests(examples.get_digests(), CALIBRATION)
    precisions = by_name.precisions | examples.get_precisions()
    calibration_view_count = by_name.encoded_view_count + examples.count_encoded_views()
    del examples  # frees the meshes of the train and val objects

    objects = np.arange(len(world.items))
    tally = Tally(world, flat, len(objects), starts)
    for played in play_methods(world, flat, objects, starts, seed, exclusions.check_objects):
        tally.add(played)
        name = flat[played.method].name
        judges = [one for method, one in judged if method is flat[played.method]]
        for one in judges:
            one.add(played)
        if onlooker:
            onlooker(Watched(world, name, name == subject, played, judges))

    _print_encoded_counts(world.objects.encoded_views, calibration_view_count)
    usable = exclusions.get_remaining_objects()
    _require_known_and_unknown(world, world.labels[usable], split, limit)
    known = usable[world.labels[usable] >= 0]
    named = [
        (method.name, Scores(*(part[known] for part in scores)))
        for method, scores in zip(flat, tally.scores(), strict=True)
    ]
    models = np.array(world.models())[known]
    sampling = {"split": split, "starts": starts, "seed": seed, "limit": limit}
    report = _heading(world, folders, sampling)
    report |= summarise(named, world.labels[known], world.base_count, models, subject)
    report["excluded"] = exclusions.count_reasons()
    report["precisions"] = sorted(precisions | world.source.get_used_precisions())
    report["changed_settings"] = find_changed_settings(settings, folders[0]) if folders else {}
    report["cautions"] = warn_of_misleading_groups(folders[0], world) if folders else []
    report["notes"] = by_name.notes
    report["privileged"] = [name for name, group in groups.items() if group[0].privileged]
    if judged:
        if not judged[0][1].thresholds:
            report["notes"].append(
                "The figures at a threshold are omitted, since train and val have no known "
                "object besides the scored ones."
            )
        report["objects"]["unknown"] = len(usable) - len(known)
        report["settings"] |= asdict(judging) | {
            "attributes": str(judging.attributes or "") or None
        }
        report["unknown"] = {
            name: pooled([one for method, one in judged if method.name == name]) for name in groups
        }
    return report


def _is_on_demand_faster(world: DataWorld, methods: Sequence[Method], starts: int) -> bool:
    if not isinstance(world, GridWorld):
        return False
    return estimate_coverage(world, methods, starts) < MIN_COMPLETE_GRID_COVERAGE


def _require_known_and_unknown(
    world: DataWorld, labels: np.ndarray, split: str, limit: int | None
) -> None:
    known_mask = labels >= 0
    if known_mask.any() and not (world.settings.unknown_classes and known_mask.all()):
        return
    kind = "an unknown" if known_mask.any() else "a known"
    if limit is None:
        raise DataError(f"no object of the {split} split has {kind} class: change unknown_classes")
    raise DataError(
        f"with limit={limit}, no sampled object of the {split} split has {kind} class: "
        "raise limit, or change unknown_classes"
    )


def _print_encoded_counts(scored_view_count: int, calibration_view_count: int) -> None:
    """Print rather than store the counts, so that a report does not depend on the cache."""
    if scored_view_count or calibration_view_count:
        print(
            f"Encoded {scored_view_count:,} views of the scored objects, and "
            f"{calibration_view_count:,} for the mean feature and the judge.",
            file=sys.stderr,
        )


def _choose(
    by_name: Methods, world: DataWorld, asked: Sequence[str | Method], usual: bool, agent: bool
) -> tuple[dict[str, list[Method]], str]:
    """Each name's seeds, and the name that the others are compared with."""
    extra = [name for name in asked if isinstance(name, str)]
    own = [method for method in asked if not isinstance(method, str)]
    groups = {name: by_name.named(name) for name in extra if name != "all"}
    names = [*(by_name.usual() if usual else []), *(by_name.every() if "all" in extra else [])]
    groups = {name: by_name.named(name) for name in names} | groups
    if agent:
        groups = {name: group for name, group in groups.items() if name != "agent"}
        groups["agent"] = by_name.named("agent")
    if taken := {method.name for method in own} & {*groups}:
        raise SettingError(f"{min(taken)} is the name of a built-in method: give yours another")
    for method in own:
        groups.setdefault(method.name, []).append(method)
    best = best_baseline_name(world)
    return groups, best if best in groups and not (agent or own) else list(groups)[-1]


def _judged(
    examples: Examples,
    by_name: Methods,
    groups: dict[str, list[Method]],
    asked: Sequence[str | Method],
    subject: str,
    seeds: list[int],
) -> list[tuple[Method, Judged]]:
    """Each seed has a judge, trained on the subject's episodes, which serves every method."""

    def method_in(name: str, at: int) -> MethodIn:
        method = groups[name][at % len(groups[name])]
        if any(method is own for own in asked):
            return lambda world: method
        return lambda world: by_name.in_world(world).named(name)[at % len(groups[name])]

    found = []
    for at in range(max(len(seeds), *map(len, groups.values()))):
        seed = seeds[at % len(seeds)]
        judge = examples.judge(method_in(subject, at), by_name.mean_feature, seed)
        for name, group in groups.items():
            thresholds = examples.thresholds(judge, method_in(name, at), seed)
            found.append((group[at % len(group)], Judged(judge, thresholds)))
    return found


def _heading(world: DataWorld, folders: list[Path], episodes: Report) -> Report:
    settings = world.settings
    used = {field.name: getattr(settings, field.name) for field in fields(settings)} | {
        "data": world.source.catalogue.source,
        "encoder": world.source.encoder.name,
        "base_classes": world.vocabulary[: world.base_count],
    }
    return {
        "format": FORMAT_VERSION,
        "settings": used | episodes,
        "runs": [str(folder) for folder in folders],
        "vocabulary": world.vocabulary,
        "left_out": {world.items[at].key: why for at, why in sorted(world.objects.failures.items())}
        | world.source.catalogue.get_skip_reasons(episodes["split"]),
    }


def _require_seeds_of_one_experiment(folders: list[Path]) -> None:
    configs = [RunConfig.read(folder) for folder in folders]
    for folder, config in list(zip(folders, configs, strict=True))[1:]:
        differences = config.differences(configs[0])
        differences.pop("seed", None)
        if trained_objects(folder) != trained_objects(folders[0]):
            differences["data"] = "other training objects"
        if differences:
            raise RunError(
                f"runs are pooled as seeds, but beside {folders[0]}, {folder} has "
                f"{'; '.join(differences.values())}: evaluate them one at a time"
            )
    if len({config.agent.seed for config in configs}) < len(configs):
        raise RunError("two of the runs have the same seed, so they are one run: name it once")


def warn_of_misleading_groups(run: Path, world: DataWorld) -> list[str]:
    """The warnings, which also belong with any figures that are kept."""
    cautions = []
    names = set(read_base_classes(run))
    unknown = {item.class_name for item in world.items} - set(world.vocabulary)
    if taught := sorted(names & unknown):
        cautions.append(f"{run} was trained on {', '.join(taught)}, so those are not new to it")
    elif names != set(world.vocabulary[: world.base_count]):
        cautions.append(f"the base classes here are not the classes that {run} was trained on")
    for caution in cautions:
        log.warning("%s", caution)
    return cautions
