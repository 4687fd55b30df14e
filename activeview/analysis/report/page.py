"""Fill the page's template. It needs no other file, and no network."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from activeview.analysis import results
from activeview.analysis.report import charts, heatmaps
from activeview.analysis.report.browser import browser_episodes
from activeview.analysis.report.charts import Chart, Scale
from activeview.analysis.report.gathering import Gatherer
from activeview.analysis.results import Report
from activeview.errors import SettingError
from activeview.outputs import HTML_REPORT, check_overwritable, write_output

_MOST_LINES, _MOST_MISTAKES = 8, 12


class Bar(NamedTuple):
    name: str
    value: float  # in points, as are the ends of its interval
    low: float
    high: float


def require_room_for_page(path: Path) -> None:
    """An earlier page may be replaced, but not a file of the user's."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise SettingError(f"a report is an .html file, not {path}")
    check_overwritable(path, HTML_REPORT)


def write_page(report: Report, found: Gatherer, out: str | Path) -> None:
    """`found` was the onlooker of the `evaluate` that gave `report`."""
    require_room_for_page(Path(out))
    write_output(Path(out), _page(report, found), HTML_REPORT)


def run_names(report: Report) -> list[str]:
    """Their folders' own names, unless two are alike."""
    names = [Path(run).resolve().name for run in report["runs"]]
    return names if len({*names}) == len(names) else report["runs"]


def _page(report: Report, found: Gatherer) -> str:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"heat": charts.heat, "zip": zip, "marked": results.marked}
    runs, classes = run_names(report), heatmaps.true_classes(found, heatmaps.MAX_CLASSES)
    histories = dict(zip(runs, map(charts.history, report["runs"]), strict=True))
    accuracy, leads = _bars(report["results"]), _bars(report["differences"])
    ends = [end for bars in leads.values() for bar in bars for end in (bar.low, bar.high)]
    return templates.get_template("page.html").render(
        report=report,
        runs=runs,
        heading=results.heading(report),
        tables=results.tables(report),
        accuracy=accuracy,
        accuracy_scale=Scale.over([0, 100]),
        leads=leads,
        lead_scale=Scale.over([0, 1, *ends]),
        step_charts=_step_charts(report),
        learning_curves=charts.learning_curves(histories),
        classes=classes,
        class_count=len(found.confusions),
        class_accuracy=heatmaps.class_accuracy(found, classes),
        confusions=heatmaps.confusion_matrix(found, classes),
        mistakes=heatmaps.mistakes(found)[:_MOST_MISTAKES],
        view_maps=heatmaps.view_maps(found),
        episodes=browser_episodes(found, runs),
        played=found.played,
        failed=found.failed,
        has_pictures=found.world.has_pictures,
    )


def _bars(figures: Report) -> dict[str, list[Bar]]:
    """For all the objects, and then for base and novel ones if there are both."""
    both = all(of["base"] and of["novel"] for of in figures.values())
    return {
        group: [
            Bar(name, *(100 * value for value in (of[group]["top1"], *of[group]["interval"])))
            for name, of in figures.items()
        ]
        for group in ["open", *["base", "novel"] * both]
        if figures
    }


def _step_charts(report: Report) -> list[Chart]:
    """Of the subject and the first few other methods. The tables have them all."""
    names = list(dict.fromkeys([report["subject"], *report["results"]]))[:_MOST_LINES]
    views = np.arange(report["settings"]["views"]) + 1
    curves = {
        "Top-1 after each view, %": [report["results"][n]["open"]["top1_by_step"] for n in names]
    }
    if unknown := report.get("unknown"):
        used = [next(iter(unknown[name].values()))["auroc_by_step"] for name in names]
        curves["AUROC of known against unknown after each view, %"] = used
    return [
        charts.chart(
            title,
            "view",
            {n: (views, 100 * np.array(y)) for n, y in zip(names, lines, strict=True)},
        )
        for title, lines in curves.items()
    ]
