"""`activeview evaluate`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tyro.conf import Positional

from activeview.cli.options import Split, parse_with_run
from activeview.envs.settings import EnvSettings
from activeview.osr.judge_settings import JudgeSettings
from activeview.outputs import JSON_REPORT, check_overwritable, write_json_report


@dataclass(frozen=True)
class Evaluate:
    """Score runs beside the baselines, on the same episodes. The environment is the first run's,
    but for the options that you give."""

    runs: Positional[tuple[Path, ...]] = ()
    """Run folders, pooled as seeds, or shipped. Without any, the baselines alone."""
    split: Split = "test"
    """Tune on val, and report on test."""
    baselines: bool = True
    """Score the baselines too."""
    methods: str = ""
    """More baselines, with commas between, such as stay+vote or random+mean+centred; or all."""
    starts: int | None = None
    """Episodes for each object. Without it 24, or 1 to navigate."""
    limit: int | None = None
    """Score only this many objects: a seeded sample, drawn evenly over the classes."""
    seed: int = 0
    """Seeds the episodes, and the sample of --limit."""
    json: Path | None = None
    """A file for all the figures and settings."""
    environment: EnvSettings = field(default_factory=EnvSettings)
    """As for train."""
    judging: JudgeSettings = field(default_factory=JudgeSettings)


def main(arguments: Sequence[str]) -> None:
    run(parse_with_run(Evaluate, "evaluate", arguments))


def run(options: Evaluate, onlooker: Callable[[Any], None] | None = None) -> dict[str, Any]:
    from activeview.analysis.evaluation import evaluate
    from activeview.analysis.results import table

    if options.json:
        check_overwritable(options.json, JSON_REPORT)
    report = evaluate(
        options.environment,
        options.runs,
        options.split,
        options.baselines,
        options.starts,
        options.seed,
        options.methods.replace(",", " ").split(),
        options.judging,
        onlooker,
        options.limit,
    )
    print(table(report))
    if options.json:
        write_json_report(options.json, report)
    return report
