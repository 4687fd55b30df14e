"""`activeview report`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from activeview.cli import evaluate
from activeview.cli.options import parse_with_run
from activeview.errors import import_extra


@dataclass(frozen=True)
class Report(evaluate.Evaluate):
    """Evaluate runs beside the baselines, and write one HTML page that needs no other file:
    results, episodes to step through, heatmaps, confusions and learning curves."""

    out: Path = Path("report.html")
    """The page. It replaces an earlier report, and no other file."""
    episodes: int = 48
    """How many episodes the page can step through. Half are failures."""
    wandb: bool = False
    """Also log the page, its tables and videos to Weights & Biases; offline unless you are
    logged in."""


def main(arguments: Sequence[str]) -> None:
    run(parse_with_run(Report, "report", arguments))


def run(options: Report) -> None:
    from activeview.agents.runs import run_folder
    from activeview.analysis.report.charts import history
    from activeview.analysis.report.gathering import Gatherer
    from activeview.analysis.report.page import require_room_for_page, write_page
    from activeview.analysis.tracking import log_report

    # What can be refused is refused before the evaluation, which may be long.
    require_room_for_page(options.out)
    for folder in options.runs:
        history(run_folder(folder))
    if options.wandb:
        import_extra("wandb", "wandb")
    found = Gatherer(options.episodes)
    report = evaluate.run(options, found)
    write_page(report, found, options.out)
    print(f"\nWrote {options.out}. Open it in a browser: {options.out.resolve().as_uri()}")
    if options.wandb:
        log_report(report, found, options.out)
