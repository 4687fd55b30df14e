"""Choose the studies that apply, make them, and write each as it is done."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from activeview.agents.runs import run_folder
from activeview.analysis.evaluation import warn_of_misleading_groups
from activeview.analysis.exclusions import describe_exclusions
from activeview.analysis.run_settings import find_changed_settings
from activeview.analysis.studies import agent_studies, single_views
from activeview.analysis.studies.counts import counts
from activeview.analysis.studies.figures import STYLE
from activeview.analysis.studies.folder import Result, Row, StudyFolder
from activeview.analysis.studies.scope import Scope
from activeview.analysis.studies.settings import StudySettings
from activeview.analysis.studies.stopping import stopping
from activeview.analysis.studies.upright import upright
from activeview.envs.settings import EnvSettings
from activeview.errors import SettingError, require_choice
from activeview.lettering import lettering

log = logging.getLogger(__name__)


class Study(NamedTuple):
    make: Callable[[Scope], Result]
    env: str | None = None  # the only one that it is for
    runs: str = "unused"  # or optional, needed, stopping


# Occlusion comes last, since it has views of its own to encode.
STUDIES = {
    "counts": Study(counts),
    "heatmaps": Study(single_views.heatmaps, "grid"),
    "viewpoints": Study(single_views.viewpoints, "grid"),
    "best-view": Study(single_views.best_view, "orbit"),
    "steps": Study(agent_studies.steps, runs="needed"),
    "visits": Study(agent_studies.visits, "grid", "needed"),
    "ablation": Study(agent_studies.ablation, runs="needed"),
    "stopping": Study(stopping, runs="stopping"),
    "upright": Study(upright, "grid", "optional"),
    "occlusion": Study(single_views.occlusion, "grid"),
}


def run_studies(
    environment: EnvSettings,
    out: str | Path,
    names: Sequence[str] = (),
    runs: Sequence[str | Path] = (),
    settings: StudySettings | None = None,
) -> dict[str, list[Row]]:
    """Write NAME.png and NAME.csv for these studies, or for all that apply. Gives their rows."""
    for name in names:
        require_choice("a study", name, STUDIES)
    runs = [*map(run_folder, runs)]
    scope, folder = Scope(environment, settings or StudySettings(), runs), StudyFolder(Path(out))
    chosen = []
    for name in filter((names or STUDIES).__contains__, STUDIES):
        if not (lack := _lack(name, scope)):
            chosen.append(name)
        elif names:
            raise SettingError(f"{name} needs {lack}")
        else:
            print(f"Skipped {name}: it needs {lack}.")
    if environment.occluder == "solid" and not environment.occlusion and "occlusion" not in chosen:
        log.warning("occlusion is 0, so no view has the solid occluder")
    experiments = scope.experiments if any(STUDIES[n].runs != "unused" for n in chosen) else []
    for experiment in experiments:  # before any encoding
        scope.agents(experiment)
    folder.require_room(chosen)
    excluded_counts = scope.exclude_trained_objects() if runs else {}

    tables, classes = {}, {item.class_name for item in scope.world().source.catalogue.items}
    for name in chosen:
        with lettering([*classes, *map(str, runs)], STYLE):
            result = STUDIES[name].make(scope)
            folder.write(name, result, _about(scope, STUDIES[name]) | {"excluded": excluded_counts})
        print(
            f"\n{name}: {' and '.join(map(str, folder.files(name)))}\n{result.summary}", flush=True
        )
        tables[name] = result.rows
    for experiment in experiments:
        world = scope.world_of(experiment)
        warn_of_misleading_groups(experiment.runs[0], world)
    world, left_out = scope.world(), len(scope.left_out())
    print(
        f"\nStudied {len(world.items) - left_out:,} object(s) of the {scope.settings.split} split, "
        f"with {len(world.vocabulary):,} names."
        + f" Left out: {left_out:,} that cannot be drawn or seen."
        * bool(left_out)
    )
    if exclusions := describe_exclusions(excluded_counts):
        print(exclusions)
    return tables


def _lack(name: str, scope: Scope) -> str | None:
    """What a study needs and does not have."""
    study, comparable = STUDIES[name], scope.comparable()
    if study.env not in (None, scope.environment.env):
        return f"--env {study.env}"
    if name != "counts" and len(scope.world().vocabulary) < 2:
        return "a second name to choose from: add classes, or --extra-classes"
    grid = " with --upright" if scope.environment.upright else " without --upright"
    if study.runs in ("needed", "stopping") and scope.experiments and not comparable:
        return f"--runs that were trained{grid}, as the environment is"
    if study.runs == "needed" and not comparable:
        return "--runs"
    if study.runs == "stopping" and not any(e.config.env.stop for e in comparable):
        return "--runs that were trained with --stop"
    return None


def _about(scope: Scope, study: Study) -> dict[str, Any]:
    world = scope.world()
    used: dict[str, Any] = {}
    for settings in (scope.environment, scope.settings):
        used |= {field.name: getattr(settings, field.name) for field in fields(settings)}
    used |= {"data": world.source.catalogue.source, "encoder": world.source.encoder.name}
    experiments = scope.experiments if study.runs != "unused" else []
    return {
        "settings": used | {"starts": scope.starts},
        "runs": [experiment.runs for experiment in experiments],
        "precisions": sorted(scope.get_used_precisions()),
        "changed_settings": {
            str(experiment.runs[0]): find_changed_settings(scope.environment, experiment.runs[0])
            for experiment in experiments
        },
        "vocabulary": world.vocabulary,
        "left_out": scope.left_out(),
    }
