"""Curves, tables and rollout videos for Weights & Biases."""

import io
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from activeview.agents.agent import Agent
from activeview.agents.runs import RunConfig
from activeview.agents.settings import AgentSettings
from activeview.agents.training import Metrics, Watcher
from activeview.analysis.evaluation import Watched
from activeview.analysis.methods import Methods
from activeview.analysis.report.gathering import Gatherer, Kept
from activeview.analysis.report.page import run_names
from activeview.analysis.report.tables import Rows, class_tables, report_tables
from activeview.analysis.results import Report
from activeview.analysis.rollouts import film, illustrated
from activeview.analysis.scoring import play_methods
from activeview.envs.data_world import DataWorld
from activeview.errors import ActiveViewError, import_extra
from activeview.writing import write_whole

_LOOKS = 3  # how often a training run is shown
_FILMED = 2  # episodes in a video
# Training objects that play an episode for the tables. Navigate encodes every view.
_TABLE_OBJECTS = {"grid": 512, "orbit": 96, "navigate": 8}


@contextmanager
def wandb_watcher(world: DataWorld, settings: AgentSettings, folder: Path) -> Iterator[Watcher]:
    """Logging starts with the first update, so a refused or finished run logs nothing."""
    stack, id_file = ExitStack(), folder / "wandb" / "id"
    shown_updates = {settings.updates * share // _LOOKS for share in range(1, _LOOKS + 1)}
    _wandb()

    @cache
    def wandb_run() -> Any:
        if not id_file.exists():  # a resumed run goes on with the same curves
            write_whole(id_file, uuid.uuid4().hex)
        config = json.loads(RunConfig.of(world, settings).to_json())
        started = _start(folder.resolve().name, folder, config, "train", id_file.read_text())
        return stack.enter_context(started)

    def watch(agent: Agent, metrics: Metrics) -> None:
        update, run, shown = int(metrics["update"]), wandb_run(), {}
        if update in shown_updates:
            found = _play_some(world, agent)
            shown = _tables(class_tables(found)) | _videos(found, {"rollout": found.sample()})
        run.log(metrics | shown, step=update)

    with stack:
        yield watch


def log_report(report: Report, found: Gatherer, page: Path) -> None:
    """A wandb run of its own, whose files lie beside the page."""
    name = f"report of {', '.join(run_names(report)) or 'the baselines'}"
    config, sample = report["settings"] | {"runs": report["runs"]}, found.sample()
    figures = {
        f"{group}_top1": of_group["top1"]
        for group, of_group in report["results"][report["subject"]].items()
        if of_group
    }
    outcomes = {
        video: [kept for kept in sample if kept.right == right][:_FILMED]
        for video, right in {"successes": True, "failures": False}.items()
    }
    with _start(name, page.parent, config, "report") as run:
        html = {"page": _wandb().Html(page.read_text("utf-8"), inject=False, data_is_not_path=True)}
        run.log(figures | html | _tables(report_tables(report, found)) | _videos(found, outcomes))


def _wandb() -> Any:
    return import_extra("wandb", "wandb")


def _start(name: str, folder: Path, config: Report, job: str, run_id: str | None = None) -> Any:
    wandb = _wandb()
    try:
        decided = "WANDB_MODE" in os.environ or wandb.login(prompt=False, verify=False)
        return wandb.init(
            project=os.environ.get("WANDB_PROJECT", "activeview"),
            name=name,
            job_type=job,
            id=run_id,
            resume="allow" if decided and run_id else None,
            mode=None if decided else "offline",
            dir=folder,
            config=config,
        )
    except wandb.Error as error:
        raise ActiveViewError(f"wandb fails ({error}): set WANDB_MODE=offline") from error


def _play_some(world: DataWorld, agent: Agent) -> Gatherer:
    """The same episodes each time."""
    found, most = Gatherer(_FILMED), _TABLE_OBJECTS[world.settings.env]
    objects = np.sort(np.random.default_rng(0).permutation(world.prepare())[:most])
    for played in play_methods(world, Methods(world, [agent]).named("agent"), objects, starts=1):
        found(Watched(world, "agent", True, played, []))
    return found


def _tables(tables: dict[str, Rows]) -> dict[str, Any]:
    made = {}
    for name, rows in tables.items():
        columns = list(dict.fromkeys(column for row in rows for column in row))
        made[f"tables/{name}"] = _wandb().Table(columns, [[*map(row.get, columns)] for row in rows])
    return made


def _videos(found: Gatherer, episodes: dict[str, list[Kept]]) -> dict[str, Any]:
    def video(some: Iterable[Kept]) -> Any:
        rollouts = (illustrated(found.world, kept.episodes, kept.account()) for kept in some)
        return _wandb().Video(io.BytesIO(film(rollouts)), format="gif")

    return {
        name: video(tqdm(some, "Drawing", unit="episode", leave=False, delay=2))
        for name, some in episodes.items()
        if some and found.world.has_pictures
    }
