"""The two kinds of figure that go class by class: bars, and maps of the view grid."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from activeview.analysis.studies.folder import Row
from activeview.analysis.studies.scope import Group
from activeview.lettering import printable
from activeview.render.camera import GRID_SIDE

STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "savefig.dpi": 100,
}
BLUE, RED, GREY = "#1f5fa8", "#c0392b", "#444444"
_KIND_COLOURS = {"base": BLUE, "novel": RED}
# Past these a figure shows the commonest classes. Its table still has them all.
MAX_BARS, MAX_MAPS = 120, 60
_FEWEST_SLOTS, _MAP_INCHES, _MAPS_ACROSS = 6, 2.0, 6


class Map(NamedTuple):
    title: str
    colours: str
    # Of a class: a picture, or (rows, 12) values from 0 to 1.
    of: Callable[[Group], np.ndarray]


def new_figure(title: str, width: float, height: float) -> Figure:
    """`height` leaves out the title."""
    lines = textwrap.wrap(printable(title), int(width * 11))
    figure = Figure((width, height + 0.2 * len(lines)), layout="constrained")
    figure.suptitle("\n".join(lines), size=11)
    return figure


def percent_axis(axes: Axes, label: str = "Top-1") -> None:
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel(label)
    axes.grid(axis="y")


def class_bars(
    title: str, panels: Mapping[str, list[Row]], series: Mapping[str, str], counts: bool = False
) -> Figure:
    """Rows have `class`, `kind`, `objects`, and the columns that `series` gives labels to.

    Accuracies stand side by side, and `counts` are stacked.
    """
    classes = max(map(len, panels.values()))
    slots = max(min(classes, MAX_BARS), _FEWEST_SLOTS)
    width = max(8.5, 1 + slots * max(0.2, 0.075 * len(series) * (not counts)))
    longest = max(len(printable(row["class"], 24)) for rows in panels.values() for row in rows)
    height = len(panels) * (2.5 + 0.06 * longest) + 0.3
    figure = new_figure(_with_limit(title, classes, MAX_BARS), width, height)
    tints = np.linspace(1, 0.3, len(series))[:: 1 if counts else -1]
    all_axes = figure.subplots(len(panels), squeeze=False)[:, 0]
    for axes, (name, every) in zip(all_axes, panels.items(), strict=True):
        rows = [every[at] for at in _commonest([row["objects"] for row in every], MAX_BARS)]
        inks, places = [_KIND_COLOURS[row["kind"]] for row in rows], np.arange(len(rows))
        values = np.array([[row[column] for row in rows] for column in series])
        for at, tint in enumerate(tints):
            colours = [_tinted(ink, tint) for ink in inks]
            if counts:
                axes.bar(places, values[at], 0.8, values[:at].sum(axis=0), color=colours)
            else:
                bar = 0.84 / len(series)
                axes.bar(places - 0.42 + (at + 0.5) * bar, values[at], bar, color=colours)
        names = [printable(row["class"], 24) for row in rows]
        axes.set_xticks(places, names, rotation=60, ha="right", rotation_mode="anchor")
        margin = 0.7 + max(_FEWEST_SLOTS - len(rows), 0) / 2
        axes.set_xlim(-margin, len(rows) - 1 + margin)
        axes.set_title(textwrap.fill(printable(name), int(width * 11)), loc="left")
        if counts:
            axes.yaxis.set_major_locator(MaxNLocator(integer=True))
            axes.set_ylabel("Objects")
            axes.grid(axis="y")
        else:
            axes.set_ylim(0, 1)
            percent_axis(axes)
    keys = [
        Patch(color=_tinted(GREY, tint), label=label)
        for label, tint in zip(series.values(), tints, strict=True)
    ]
    keys += [Patch(color=ink, label=f"{kind} class") for kind, ink in _KIND_COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), columnspacing=1.2)
    return figure


def class_maps(title: str, groups: Sequence[Group], maps: Sequence[Map]) -> Figure:
    """Each class's maps side by side. A map without colours is a picture."""
    shown = [groups[at] for at in _commonest([len(g.members) for g in groups], MAX_MAPS)]
    across = min(len(shown), _MAPS_ACROSS // len(maps))
    down = ceil(len(shown) / across)
    side = max(_MAP_INCHES, min(9 / (across * len(maps)), 3.2))
    class_width, class_height = len(maps) * side + 0.3, side + 0.25  # in inches, as all below
    width, height = max(across * class_width, 5), down * class_height + 0.9
    title = f"{title}. Rows of the grid run down, and columns across"
    figure = new_figure(_with_limit(title, len(groups), MAX_MAPS), width, height)
    figure.set_layout_engine("none")  # solving for 180 axes takes many seconds
    inch = 1 / np.tile(figure.get_size_inches(), 2)
    figure.texts[0].set_y(1 - 0.06 * inch[1])
    indent = (width - across * class_width) / 2 + 0.3
    for at, group in enumerate(shown):
        row, column = divmod(at, across)
        left, bottom = indent + column * class_width, height - (row + 1) * class_height
        for place, one in enumerate(maps):
            corner = (left + place * side, bottom)
            axes = figure.add_axes(tuple(inch * [*corner, side - 0.06, side - 0.06]))
            _draw_map(axes, one.of(group), one.colours, place == 0, row == down - 1)
            if not place:
                name = printable(group.name, int(9 * side * len(maps)) - 5)
                ink = _KIND_COLOURS[group.kind]
                axes.set_title(f"{name} ({len(group.members):,})", loc="left", color=ink, pad=3)
    scales = [one for one in maps if one.colours]
    for place, one in enumerate(scales):
        left = width / 2 + (place - len(scales) / 2) * 3 + 0.25
        figure.colorbar(
            ScalarMappable(Normalize(0, 100), one.colours),
            figure.add_axes(tuple(inch * [left, 0.42, 2.5, 0.1])),
            orientation="horizontal",
            label=one.title,
        )
    return figure


def _draw_map(axes: Axes, values: np.ndarray, colours: str, first: bool, lowest: bool) -> None:
    rows = GRID_SIDE * values.shape[0] // values.shape[1]
    extent = (-0.5, GRID_SIDE - 0.5, rows - 0.5, -0.5)
    if colours:
        axes.imshow(values, colours, vmin=0, vmax=1, extent=extent, interpolation="nearest")
    else:
        axes.imshow(values, extent=extent)
    axes.set_xticks(range(0, GRID_SIDE, 3) if lowest else [])
    axes.set_yticks(range(0, rows, 3) if first else [])
    axes.tick_params(labelsize=7, length=2, pad=1)


def _commonest(sizes: Sequence[int], limit: int) -> list[int]:
    """Places, in their own order."""
    return sorted(sorted(range(len(sizes)), key=lambda at: -sizes[at])[:limit])


def _with_limit(title: str, classes: int, limit: int) -> str:
    return title + f" (the commonest {limit} of {classes:,} classes)" * (classes > limit)


def _tinted(ink: str, strength: float) -> tuple[float, float, float]:
    red, green, blue = 1 - strength * (1 - np.array(to_rgb(ink)))
    return red, green, blue
