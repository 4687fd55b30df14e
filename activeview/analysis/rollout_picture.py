"""One step of an episode as a picture."""

import textwrap
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from activeview.analysis.accounts import Account
from activeview.assets.catalogue import UNKNOWN
from activeview.lettering import lettering, printable
from activeview.osr.judge import Verdict
from activeview.perception.sightings import crops

WIDTH, HEIGHT = 1024, 528
PANEL, _TOP, _SHOWN_CLASSES, _SHOWN_VIEWS = 336, 64, 4, 10
PAPER, INK, FAINT = "#16181d", "#f0f0f0", "#9aa0aa"
RIGHT, _WRONG, PATH, NEXT = "#3fb27f", "#5b6270", "#58a6ff", "#ffb347"


class Map(Protocol):
    def draw(self, axes: Axes, step: int) -> None:
        """The path so far, and the next move."""


@dataclass(frozen=True, eq=False)
class Rollout(Account):
    map: Map
    images: np.ndarray  # (views, H, W, 3)


def draw_step(rollout: Rollout, step: int) -> Image.Image:
    reasons = (names for verdict in rollout.verdicts for names in verdict.why().values())
    names = [rollout.method, rollout.truth, *rollout.vocabulary, *reasons]
    with lettering(names, {"text.color": INK, "font.size": 10}):
        figure = Figure((WIDTH / 100, HEIGHT / 100), dpi=100, facecolor=PAPER)
        title = f"Truth: {printable(rollout.truth, 80)}"
        figure.text(16 / WIDTH, 1 - 28 / HEIGHT, title, size=13, weight="bold")

        title = f"View {step + 1} of {rollout.length}"
        _draw_view(_panel(figure, 16, _TOP, PANEL, PANEL, title), rollout, step)
        title = f"Path, next move: {rollout.moves[step]}" if step < len(rollout.moves) else "Path"
        rollout.map.draw(_panel(figure, 368, _TOP, PANEL, PANEL, title), step)
        title = f"{rollout.method}, from {step + 1} view{'s' * bool(step)}"
        answer = _panel(figure, 720, _TOP, 288, 144, title)
        if rollout.verdicts:
            _draw_verdict(answer, rollout, rollout.verdicts[step])
        else:
            _draw_classes(answer, rollout, rollout.fused[step])
        plain = _panel(figure, 720, _TOP + 192, 288, 144, "plain CLIP, from this view")
        _draw_classes(plain, rollout, rollout.alone[step])
        _draw_weights(figure, rollout, step)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _panel(figure: Figure, left: int, top: int, width: int, height: int, title: str = "") -> Axes:
    """Placed in pixels from the top left."""
    figure.text(left / WIDTH, 1 - (top - 8) / HEIGHT, printable(title), color=FAINT)
    axes = figure.add_axes(
        (left / WIDTH, 1 - (top + height) / HEIGHT, width / WIDTH, height / HEIGHT)
    )
    axes.set_axis_off()
    return axes


def _draw_view(axes: Axes, rollout: Rollout, step: int) -> None:
    axes.imshow(rollout.images[step])
    axes.set_anchor("N")
    if rollout.boxes is not None and rollout.boxes[step].any():
        corner, end = rollout.boxes[step].reshape(2, 2) - 0.5
        axes.add_patch(Rectangle(corner, *end - corner, fill=False, ec=RIGHT, lw=2))


def _draw_classes(axes: Axes, rollout: Rollout, probabilities: np.ndarray) -> None:
    axes.set(xlim=(0, 1), ylim=(_SHOWN_CLASSES - 0.5, -0.5))
    if not probabilities.any():
        axes.text(0.02, 0, "out of sight", va="center")
        return
    for place, label in enumerate(np.argsort(-probabilities, kind="stable")[:_SHOWN_CLASSES]):
        colour = RIGHT if label == rollout.label else _WRONG
        axes.barh(place, probabilities[label], 0.8, color=colour)
        weight = "bold" if label == rollout.label else "normal"
        axes.text(0.02, place, printable(rollout.vocabulary[label], 28), va="center", weight=weight)
        axes.text(0.98, place, f"{probabilities[label]:.0%}", va="center", ha="right")


def _draw_verdict(axes: Axes, rollout: Rollout, verdict: Verdict) -> None:
    nearest = printable(rollout.vocabulary[verdict.nearest], 24)
    right = rollout.label == (verdict.nearest if verdict.known else UNKNOWN)
    axes.set(xlim=(0, 1), ylim=(_SHOWN_CLASSES - 0.5, -0.5))
    axes.barh(0, 1, 0.8, color=RIGHT if right else _WRONG)
    axes.text(0.02, 0, nearest if verdict.known else "unknown", va="center", weight="bold")
    sign = "\N{GREATER-THAN OR EQUAL TO}" if verdict.known else "<"
    margin = f"{verdict.score:.2f} {sign} {verdict.threshold:.2f}"
    axes.text(0.98, 0, margin, va="center", ha="right")
    lines = [] if verdict.known else [f"Nearest: {nearest}"]
    for kind, names in verdict.why().items():
        lines += textwrap.wrap(f"{kind.title()}: {names}", 42, max_lines=3, subsequent_indent="  ")
    axes.text(0.02, 0.55, "\n".join(lines), va="top", size=9, linespacing=1.35)


def _draw_weights(figure: Figure, rollout: Rollout, step: int) -> None:
    """The latest views, each with its weight and plain CLIP's name for it."""
    pitch = (WIDTH - 16) // min(rollout.length, _SHOWN_VIEWS)
    side = min(88, pitch - 26)
    for place, at in enumerate(range(max(0, step + 1 - _SHOWN_VIEWS), step + 1)):
        left, weight = 16 + place * pitch, rollout.weights[step][at]
        guess = rollout.vocabulary[rollout.alone[at].argmax()] if rollout.alone[at].any() else "-"
        image = rollout.images[at]
        if rollout.boxes is not None:
            (image,) = crops(image[None], rollout.boxes[at, None], side)
        letters = (pitch - 64) // 8 if pitch > 120 else 0
        title = f"\N{GREEK SMALL LETTER ALPHA} {weight:.2f}  {guess[:letters]}"
        _panel(figure, left, 430, side, side, title).imshow(image)
        bar = _panel(figure, left + side + 4, 430, 12, side)
        bar.set(ylim=(0, 1))
        bar.bar([0, 0], [1, weight], color=["#2a2e37", NEXT])
