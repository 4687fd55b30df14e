"""Curves and intervals, laid out for the page's SVG and CSS."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.ticker import EngFormatter, MaxNLocator

from activeview.run_files import METRICS, reading

_MOST_POINTS = 100
_COUNTERS = ("steps", "update")  # what a run's other columns are drawn against

Curve = tuple[np.ndarray, np.ndarray]


class Scale(NamedTuple):
    low: float
    high: float
    ticks: list[float]

    @classmethod
    def over(cls, values: Sequence[float] | np.ndarray, counts: bool = False) -> "Scale":
        """It ends on round numbers, unless it is of `counts`."""
        locator = MaxNLocator(6, steps=[1, 2, 5, 10], integer=counts)
        low, high = locator.nonsingular(np.min(values), np.max(values))
        ticks = [float(tick) for tick in locator.tick_values(low, high)]
        if counts:
            low = ticks[0]
            return cls(low, high, [tick for tick in ticks if tick <= high])
        return cls(ticks[0], ticks[-1], ticks)

    def place(self, values: np.ndarray | float) -> np.ndarray:
        """From 0 to 100."""
        return np.round(100 * (np.asarray(values) - self.low) / (self.high - self.low), 2)


class Line(NamedTuple):
    name: str
    points: str  # in a box of 100 by 100, with y down
    last: float


class Chart(NamedTuple):
    title: str
    across: str
    x_ticks: list[tuple[float, str]]  # a place from 0 to 100, and its label
    y_ticks: list[tuple[float, str]]
    lines: list[Line]


def chart(title: str, across: str, curves: Mapping[str, Curve]) -> Chart:
    xs, ys = (np.concatenate(parts) for parts in zip(*curves.values(), strict=True))
    x_scale, y_scale, lines = Scale.over(xs, counts=True), Scale.over(ys), []
    for name, (x, y) in curves.items():
        places = zip(x_scale.place(x), 100 - y_scale.place(y), strict=True)
        points = [f"{left:g},{top:g}" for left, top in places]
        lines.append(Line(name, " ".join([points[0], *points]), float(y[-1])))  # one makes a dot
    x_ticks = [(float(x_scale.place(tick)), EngFormatter(sep="")(tick)) for tick in x_scale.ticks]
    y_ticks = [(float(y_scale.place(tick)), f"{round(tick, 12) + 0:g}") for tick in y_scale.ticks]
    return Chart(title, across, x_ticks, y_ticks, lines)


def history(run: str | Path) -> dict[str, np.ndarray]:
    """The columns of a run's metrics, if it has any. A blank is NaN."""
    file = Path(run, METRICS)
    if not file.exists():
        return {}
    with reading(file), file.open(encoding="utf-8-sig", newline="") as text:
        names, *rows = filter(any, csv.reader(text))
        values = np.array([[float(cell or "nan") for cell in row] for row in rows])
        if not {*names} & {*_COUNTERS}:
            raise ValueError("it has no column of steps")
        return dict(zip(names, values.reshape(len(rows), len(names)).T, strict=True))


def learning_curves(histories: Mapping[str, Mapping[str, np.ndarray]]) -> list[Chart]:
    """A chart for each metric, with a line for each run."""
    curves: dict[tuple[str, str], dict[str, Curve]] = {}
    for run, columns in histories.items():
        counter = next((name for name in _COUNTERS if name in columns), "")
        for name, values in columns.items():
            finite = np.isfinite(values + columns[counter])
            if name not in _COUNTERS and finite.any():
                curve = _thinned(columns[counter][finite]), _thinned(values[finite])
                curves.setdefault((name, counter), {})[run] = curve
    return [chart(name, counter, lines) for (name, counter), lines in curves.items()]


def heat(share: float, colours: str) -> str:
    """A cell's CSS: its colour, and whichever of black and white reads better on that."""
    rgb = np.array(colormaps[colours](float(share))[:3])
    dark = rgb**2.2 @ [0.2126, 0.7152, 0.0722] < 0.18
    return f"background:{to_hex(tuple(rgb))}" + ";color:#fff" * bool(dark)


def _thinned(values: np.ndarray) -> np.ndarray:
    return np.array(
        [part.mean() for part in np.array_split(values, min(len(values), _MOST_POINTS))]
    )
