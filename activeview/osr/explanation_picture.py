"""An explanation as a picture: the photo, the verdict, and a bar for each attribute."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image, ImageOps

from activeview.lettering import lettering
from activeview.osr.explanations import HEADINGS, NO_REASONS, Explanation
from activeview.osr.photos import read_photo

# In pixels.
_WIDTH, _MARGIN, _TOP, _PHOTO, _ROW = 1024, 16, 84, 400, 24
_LEFT = _PHOTO + 2 * _MARGIN
_BAR = _WIDTH - _LEFT - _MARGIN
_PAPER, _TRACK, _INK, _FAINT = "#16181d", "#23262e", "#f0f0f0", "#9aa0aa"
_KNOWN, _UNKNOWN = "#3fb27f", "#ffb347"
_COLOURS = {"missing": "#a8403a", "unexpected": "#9a6a1c", "matching": "#2a7555"}


def draw_explanation(explanation: Explanation, most: int = 8) -> Image.Image:
    """With up to `most` attributes of each kind. A bar is an attribute's probability."""
    kinds = explanation.reasons._asdict() if explanation.reasons else {}
    rows = sum(1.5 + min(len(found), most) for found in kinds.values())
    height = _TOP + max(_PHOTO, round(rows * _ROW)) + _MARGIN
    names = [explanation.verdict, *(name for found in kinds.values() for name in found)]
    with lettering(names, {"text.color": _INK, "font.size": 10}):
        figure = Figure((_WIDTH / 100, height / 100), dpi=100, facecolor=_PAPER)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(height, 0))
        axes.set_axis_off()
        colour = _KNOWN if explanation.known else _UNKNOWN
        axes.text(_MARGIN, 36, _cut(explanation.verdict, 76), size=15, weight="bold", color=colour)
        axes.text(_MARGIN, 62, explanation.evidence, color=_FAINT)
        middle = _TOP + _ROW / 2
        if not kinds:
            axes.text(_LEFT, middle, NO_REASONS, va="center", color=_FAINT)
        for kind, found in kinds.items():
            count = f"{most} of {len(found)}" if len(found) > most else len(found)
            axes.text(_LEFT, middle, f"{HEADINGS[kind]} ({count})", va="center", weight="bold")
            for name, probability in list(found.items())[:most]:
                middle += _ROW
                for share, fill in ((1, _TRACK), (probability, _COLOURS[kind])):
                    axes.add_patch(Rectangle((_LEFT, middle - 10), share * _BAR, 20, fc=fill))
                axes.text(_LEFT + 6, middle, _cut(name, 64), va="center")
                axes.text(_LEFT + _BAR - 6, middle, f"{probability:.0%}", va="center", ha="right")
            middle += 1.5 * _ROW
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    photo = read_photo(explanation.photo)
    picture.paste(ImageOps.pad(photo, (_PHOTO, _PHOTO), color=_TRACK), (_MARGIN, _TOP))
    return picture


def _cut(text: str, letters: int) -> str:
    return text if len(text) <= letters else text[: letters - 1] + "…"
