"""What a trained agent gains, where it goes and what it relies on (Figures 8 and 9, Table 1)."""

import numpy as np

from activeview.analysis.results import GROUPS, summarise
from activeview.analysis.scoring import Method
from activeview.analysis.studies.figures import (
    BLUE,
    Map,
    class_bars,
    class_maps,
    new_figure,
)
from activeview.analysis.studies.folder import Result, Row
from activeview.analysis.studies.scope import Group, Scope, groups
from activeview.analysis.studies.single_views import (
    class_means,
    grid_cell,
    view_accuracy,
    view_maps,
)
from activeview.envs.grid_moves import UPRIGHT_ROWS
from activeview.markdown import markdown_table
from activeview.render.camera import GRID_SIDE


def steps(scope: Scope) -> Result:
    """A panel for each experiment that stops, or does not, as the first."""
    series, panels, lines = {"single": "first view, plain", "last_step": "agent, last step"}, {}, []
    first = scope.comparable()[0].config.env
    for experiment in scope.comparable():
        trained = experiment.config.env
        if (trained.stop, trained.view_cost) != (first.stop, first.view_cost):
            continue
        world = scope.world_of(experiment)
        methods = scope.methods(world, ["single", "agent"], scope.agents(experiment))
        single, agent = (scores.top1 for scores in scope.scores(world, methods).values())
        curves = {"single": single[:, 0], "first_step": agent[:, 0], "last_step": agent[:, -1]}
        rows: list[Row] = [
            {"runs": experiment.name, "base_classes": world.base_count}
            | group.columns()
            | {column: top1[group.members].mean() for column, top1 in curves.items()}
            for group in groups(world)
        ]
        name = f"{world.base_count} base classes ({experiment.name})"
        gaining = sum(row["last_step"] > row["single"] + 1e-9 for row in rows)
        lines.append(f"{name}: {class_means(rows, series)}; {gaining} of {len(rows)} classes gain")
        panels[name] = rows
    figure = class_bars("The first view against the agent's last step", panels, series)
    return Result([row for rows in panels.values() for row in rows], figure, "\n".join(lines))


def visits(scope: Scope) -> Result:
    """The first view of an episode is not the agent's choice, so it is not counted."""
    experiment = scope.comparable()[0]
    world, accuracy = scope.world_of(experiment), view_accuracy(scope)
    visited = np.zeros(accuracy.shape, int)
    for played in scope.play(world, scope.methods(world, ["agent"], scope.agents(experiment))):
        views, lengths = played.episodes.info["view"], played.episodes.lengths
        episodes, moves = np.nonzero(np.arange(1, views.shape[1]) < lengths[:, None])
        np.add.at(visited, (played.owners[episodes], views[episodes, moves + 1]), 1)

    def frequency(group: Group) -> np.ndarray:
        totals = visited[group.members].sum(axis=0)
        return (totals / max(totals.max(), 1)).reshape(-1, GRID_SIDE)

    rows = [
        group.columns()
        | grid_cell(view)
        | {
            "top1": accuracy[group.members, view].mean(),
            "visits": visited[group.members, view].sum(),
        }
        | {"frequency": share}
        for group in groups(world)
        for view, share in enumerate(frequency(group).ravel())
    ]
    summary = "The agent never moves"
    if total := visited.sum():
        by_row = visited.sum(axis=0).reshape(-1, GRID_SIDE).sum(axis=1) / total
        summary = (
            f"Visits by row, from row 0: {', '.join(f'{share:.0%}' for share in by_row)}; "
            f"{by_row[:UPRIGHT_ROWS].sum():.1%} are upright\n"
            f"Top-1 of the views visited {(visited * accuracy).sum() / total:.1%}, "
            f"of all views {accuracy.mean():.1%}"
        )
    maps = [*view_maps(world, accuracy), Map("Visits, % of the class's most", "magma", frequency)]
    return Result(rows, class_maps(f"Where {experiment.name} went", groups(world), maps), summary)


def ablation(scope: Scope) -> Result:
    """Every row has the same moves: only the integration loses a part of q_t."""
    experiment = scope.comparable()[0]
    world, agents = scope.world_of(experiment), scope.agents(experiment)
    has_pose = agents[0].probe is not None or agents[0].filter is not None
    parts = ["concept", "frames", "move", *["belief"] * has_pose]
    masks = {"nothing": [], **{part: [part] for part in parts}, "all": parts}
    methods = [
        Method(name, actor, agent.fusion(without=mask), agent.obs)
        for agent, actor in ((agent, agent.actor()) for agent in agents)
        for name, mask in masks.items()
    ]
    scores, usable = scope.scores(world, methods), world.prepare()
    models = np.array(world.models())[usable]
    report = summarise(scores.items(), world.labels[usable], world.base_count, models, "nothing")
    rows: list[Row] = []
    for name, figures in report["results"].items():
        lead = report["differences"].get(f"nothing - {name}", {}).get("open")
        low, high = lead["interval"] if lead else (0.0, 0.0)
        accuracies = {
            f"{group}_{top}": figures[group] and figures[group][top]
            for group in GROUPS
            for top in ("top1", "top3")
        }
        loss = {"loss": lead["top1"] if lead else 0.0, "loss_low": low, "loss_high": high}
        rows.append({"masked": name, **accuracies, "hit_rate": figures["open"]["hit_rate"], **loss})

    figure = new_figure(f"Parts of q_t masked in the integration of {experiment.name}", 8, 2.8)
    titles = {"open_top1": "Open top-1", "hit_rate": "Hit rate"}
    for axes, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        bars = axes.barh(list(masks), [100 * row[column] for row in rows], color=BLUE)
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set(xlim=(0, 112), xlabel=f"{title}, %", ylabel="Masked")
        axes.invert_yaxis()
    return Result(rows, figure, _ablation_table(rows))


def _ablation_table(rows: list[Row]) -> str:
    header = [*(f"{group.title()} top-1 / top-3" for group in GROUPS), "Hit rate"]
    lines = [["Masked", *header, "Open top-1 lost [95% interval]"]]
    for row in rows:
        pairs = ((row[f"{group}_top1"], row[f"{group}_top3"]) for group in GROUPS)
        shown = ("-" if top1 is None else f"{top1:.1%} / {top3:.1%}" for top1, top3 in pairs)
        loss, low, high = (100 * row[column] for column in ("loss", "loss_low", "loss_high"))
        lost = "-" if row is rows[0] else f"{loss:+.1f} [{low:+.1f}, {high:+.1f}]"
        lines.append([row["masked"], *shown, f"{row['hit_rate']:.1%}", lost])
    return markdown_table(lines)
