"""How much of a method's gain over one view is only turning the picture upright."""

import numpy as np
from matplotlib.figure import Figure

from activeview.analysis.methods import best_baseline_name
from activeview.analysis.studies.experiments import Experiment
from activeview.analysis.studies.figures import BLUE, GREY, RED, new_figure, percent_axis
from activeview.analysis.studies.folder import Result, Row
from activeview.analysis.studies.scope import Scope
from activeview.envs.data_world import DataWorld
from activeview.markdown import markdown_table

# With +turned180, single takes the mean of the two pictures of its view, and this the surer one.
_STILL = "stay+entropy"
_SETTINGS = {
    "top1": "Whole grid",
    "top1_turned": "With +turned180",
    "top1_upright": "Upright grid",
}
_SHARES = {"share_by_turning": "Gain had by turning", "share_lost_upright": "Gain lost upright"}


def upright(scope: Scope) -> Result:
    whole, half = scope.world(upright=False), scope.world(upright=True)
    names = ["single", _STILL, "random+mean", best_baseline_name(whole)]
    on_whole = _top1(scope, whole, [*names, *(f"{name}+turned180" for name in names)])
    on_half, note = _top1(scope, half, names), ""
    fixed = [experiment for experiment in scope.experiments if not experiment.config.env.stop]
    if main := next((e for e in fixed if not e.config.env.upright), None):
        on_whole |= _top1(scope, scope.world_of(main), ["agent"], main)
        fixed = [experiment for experiment in fixed if experiment.has_base_classes_of(main)]
    if twin := next((e for e in fixed if e.config.env.upright), None):
        on_half |= _top1(scope, scope.world_of(twin), ["agent"], twin)
    if main and twin:
        note = f"\nThe agent is {main.name} on the whole grid, and {twin.name} on the upright one."
    elif main or twin:
        note = "\nThe agent needs runs with and without --upright, on the same base classes."

    rows: list[Row] = []
    turning = on_whole[f"{_STILL}+turned180"] - on_whole["single"]
    for name in [*names, *["agent"] * bool(main or twin)]:
        found = (on_whole.get(name), on_whole.get(f"{name}+turned180"), on_half.get(name))
        row: Row = {"method": name, **dict(zip(_SETTINGS, found, strict=True))}
        gain = on_whole[name] - on_whole["single"] if name in on_whole else None
        left = on_half[name] - on_half["single"] if name in on_half else None
        row |= {"gain": gain, "gain_upright": left, **dict.fromkeys(_SHARES)}
        if gain is not None and gain > 0 and name != _STILL:
            row["share_by_turning"] = turning / gain
            row["share_lost_upright"] = None if left is None else 1 - left / gain
        rows.append(row)
    columns = _SETTINGS | _SHARES
    lines = [["Method", *columns.values()]] + [
        [row["method"], *("-" if row[key] is None else f"{row[key]:.1%}" for key in columns)]
        for row in rows
    ]
    return Result(rows, _figure(rows), markdown_table(lines) + note)


def _top1(
    scope: Scope, world: DataWorld, names: list[str], experiment: Experiment | None = None
) -> dict[str, float]:
    methods = scope.methods(world, names, scope.agents(experiment) if experiment else [])
    return {name: s.top1[:, -1].mean() for name, s in scope.scores(world, methods).items()}


def _figure(rows: list[Row]) -> Figure:
    figure = new_figure("Moving, against turning the picture upright", 8, 3.8)
    axes, places = figure.subplots(), np.arange(len(rows))
    for at, ((column, label), ink) in enumerate(
        zip(_SETTINGS.items(), [GREY, BLUE, RED], strict=True)
    ):
        known = [place for place in places if rows[place][column] is not None]
        values = [rows[place][column] for place in known]
        bars = axes.bar(np.add(known, 0.28 * (at - 1)), values, 0.28, color=ink, label=label)
        axes.bar_label(bars, [f"{100 * value:.1f}" for value in values], size=8)
    axes.set_xticks(places, [row["method"] for row in rows])
    axes.set(xlim=(-0.6, len(rows) - 0.4), ylim=(0, 1.06))
    percent_axis(axes, "Open top-1")
    figure.legend(loc="outside lower center", ncols=len(_SETTINGS))
    return figure
