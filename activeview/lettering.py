"""Users' text in matplotlib pictures: never a formula, and in a font that has its letters."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

log = logging.getLogger(__name__)

_USUAL = "DejaVu Sans"  # ships with matplotlib


@contextmanager
def lettering(names: Iterable[str], style: Mapping[str, Any]) -> Iterator[None]:
    """Make and draw, within this, a figure that may show `names`. `style` has more rcParams."""
    letters = frozenset(filter(str.isprintable, "".join(names)))
    plain = {"text.parse_math": False, "text.usetex": False, "font.family": _families(letters)}
    settings: Any = {**plain, **style}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # said once, with the remedy
        yield


def printable(text: str, limit: int = 400) -> str:
    text = "".join(character if character.isprintable() else "?" for character in text)
    half = limit // 2
    return text if len(text) <= limit else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[1 - half :]}"


@cache
def _families(letters: frozenset[str]) -> list[str]:
    """matplotlib takes each letter from the first of these that has it."""
    lacking, families = letters - _letters_of(font_manager.findfont(_USUAL), letters), [_USUAL]
    # Listed anew, since matplotlib's own list does not know of fonts that were installed later.
    for path in sorted(font_manager.findSystemFonts(), key=len) if lacking else ():
        with suppress(RuntimeError, OSError):  # damaged, or only bitmaps
            if found := _letters_of(path, lacking):
                font_manager.fontManager.addfont(path)
                families.append(FT2Font(path).family_name)
                lacking -= found
        if not lacking:
            break
    if lacking:
        log.warning(
            "no font here has the letters %s, so they are drawn as boxes: install one, such as "
            "Noto Sans for that script",
            "".join(sorted(lacking)[:12]),
        )
    return families


def _letters_of(font: str, letters: frozenset[str]) -> frozenset[str]:
    face = FT2Font(font)
    return frozenset(letter for letter in letters if face.get_char_index(ord(letter)))
