"""Accuracy against the views used, for agents that may stop and methods that may not."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from activeview.analysis.methods import best_baseline_name
from activeview.analysis.studies.figures import BLUE, GREY, RED, new_figure, percent_axis
from activeview.analysis.studies.folder import Result, Row
from activeview.analysis.studies.scope import Scope
from activeview.markdown import markdown_table

_STOPPING, _REFERENCE = "agent that stops", "random+mean"


def stopping(scope: Scope) -> Result:
    world, experiments = scope.world(), scope.comparable()
    baselines = scope.methods(world, [_REFERENCE, best_baseline_name(world)])
    curves = [(name, "", scores) for name, scores in scope.scores(world, baselines).items()]
    stoppers: list[Row] = []
    fixed = next((e for e in experiments if not e.config.env.stop), None)
    for experiment in sorted(experiments, key=lambda e: -e.config.env.view_cost):
        trained, world = experiment.config.env, scope.world_of(experiment)
        if not (trained.stop or experiment is fixed):
            continue
        methods = scope.methods(world, ["agent"], scope.agents(experiment))
        scores = scope.scores(world, methods)["agent"]
        if trained.stop:
            views, top1 = scores.views.mean(), scores.top1[:, -1].mean()
            stoppers.append(_row(_STOPPING, experiment.name, trained.view_cost, views, top1))
        else:
            curves.append(("agent", experiment.name, scores))
    rows = [
        _row(name, runs, None, views, top1)
        for name, runs, scores in curves
        for views, top1 in enumerate(scores.top1.mean(axis=0), 1)
    ]
    ends = [row for row in rows if row["views"] == scope.environment.views]
    lines = [["Method", "View cost", "Views", "Open top-1"]]
    for row in [*stoppers, *ends]:
        cost = "-" if row["view_cost"] is None else f"{row['view_cost']:g}"
        lines.append([row["method"], cost, f"{row['views']:.2f}", f"{row['top1']:.1%}"])
    return Result(rows + stoppers, _figure(rows, stoppers), markdown_table(lines))


def _row(method: str, runs: str, cost: float | None, views: float, top1: float) -> Row:
    return {"method": method, "runs": runs, "view_cost": cost, "views": views, "top1": top1}


def _figure(fixed: list[Row], stoppers: list[Row]) -> Figure:
    figure = new_figure("Accuracy against views used", 7, 4.2)
    axes, names = figure.subplots(), dict.fromkeys(row["method"] for row in fixed)
    for name, colour in zip(names, ["#999999", GREY, BLUE], strict=False):
        views, top1 = zip(
            *((r["views"], r["top1"]) for r in fixed if r["method"] == name), strict=True
        )
        axes.plot(views, top1, "o-", color=colour, ms=4, label=f"{name}, fixed length")
        if name == _REFERENCE:
            axes.axhline(top1[-1], color=colour, ls=":", label=f"{name} with all its views")
    points = [(row["views"], row["top1"]) for row in stoppers]
    axes.plot(*zip(*points, strict=True), "D", color=RED, label=f"{_STOPPING}, with its view cost")
    for row, point in zip(stoppers, points, strict=True):
        cost = f"{row['view_cost']:g}"
        axes.annotate(cost, point, (-5, 5), textcoords="offset points", ha="right", color=RED)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("Views used, on average")
    axes.margins(0.08)
    percent_axis(axes, "Open top-1")
    axes.legend()
    return figure
