"""The game in a terminal, as over SSH: a character is two pixels."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from rich.color import Color
from rich.columns import Columns
from rich.console import Console, Group, RenderableType
from rich.style import Style
from rich.table import Table
from rich.text import Text

from activeview.analysis.accounts import Account
from activeview.analysis.play.game import Game
from activeview.errors import ActiveViewError
from activeview.lettering import printable
from activeview.render.camera import GRID_SIDE

_SHOWN_CLASSES, _SHOWN_WEIGHTS, _BAR, _NAME = 4, 6, 10, 18
_ANSWERS_WIDTH, _OTHER_LINES = 40, 6
_ARROWS = {"A": "up", "B": "down", "C": "right", "D": "left"}
_KEY_NAMES = {
    "\r": "enter",
    "\n": "enter",
    **{f"\x1b{mode}{code}": name for mode in "[O" for code, name in _ARROWS.items()},
}
_ONE_KEY = re.compile(r"\x1b[\[O][\d;]*.|.", re.DOTALL)


def open_terminal() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)  # names are the user's text
    if os.name != "posix":
        raise ActiveViewError("--terminal is for Linux and macOS: leave it out, to get a window")
    if console.is_dumb_terminal or not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ActiveViewError("--terminal needs a full terminal, not a pipe: over SSH, use ssh -t")
    if console.options.ascii_only:
        raise ActiveViewError("--terminal draws with Unicode blocks: set LC_ALL=C.UTF-8")
    return console


def play_in_terminal(console: Console, game: Game) -> None:
    with _unbuffered_input(), console.screen() as screen:
        screen.update(draw_screen(game, *console.size))
        for keys in _keys():
            for key in keys:
                game.press(key)
            if game.quitting:
                break
            screen.update(draw_screen(game, *console.size))


def draw_screen(game: Game, width: int, height: int) -> RenderableType:
    episodes, account = game.so_far()
    count, title = len(account.weights), Text(f"Truth: {printable(account.truth, 60)}", "bold")
    title.append(f"  View {count} of {account.length}", "not bold")
    if game.world.settings.env == "grid":
        row, column = divmod(int(episodes.info["view"][0, -1]), GRID_SIDE)
        title.append(f", row {row}, column {column}", "not bold")
    view = Image.fromarray(episodes.observations["image"][0, -1])
    if account.boxes is not None and account.boxes[-1].any():
        ImageDraw.Draw(view).rectangle(account.boxes[-1].tolist(), None, "yellow", view.width // 80)
    room = max(width - _ANSWERS_WIDTH - 2, 8), 2 * max(height - _OTHER_LINES, 4)
    middle = Table.grid(padding=(0, 2))
    middle.add_row(_blocks(ImageOps.contain(view, room)), Group(*_answers(account)))
    keys = [Text.assemble((keys.label, "bold"), " ", keys.does) for keys in game.keys]
    return Group(title, middle, Text(game.status, "yellow"), Columns(keys, padding=(0, 3)))


@contextmanager
def _unbuffered_input() -> Iterator[None]:
    """Keys come as they are pressed and are not echoed. Ctrl-C still interrupts."""
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def _keys() -> Iterator[list[str]]:
    """All that were pressed since the last time, so that a slow link is not drawn on for each."""
    while typed := os.read(sys.stdin.fileno(), 1024).decode(errors="ignore"):
        yield [_KEY_NAMES.get(key, key.lower()) for key in _ONE_KEY.findall(typed)]


def _blocks(picture: Image.Image) -> Text:
    pixels, text = np.asarray(picture).tolist(), Text(no_wrap=True)
    for upper, lower in zip(pixels[::2], pixels[1::2], strict=False):
        for above, below in zip(upper, lower, strict=True):
            text.append("▀", Style(color=Color.from_rgb(*above), bgcolor=Color.from_rgb(*below)))
        text.append("\n")
    text.rstrip()
    return text


def _answers(account: Account) -> Iterator[RenderableType]:
    count = len(account.weights)
    yield Text(f"{account.method}, from {count} view{'s' * (count > 1)}", "underline")
    if account.verdicts:
        verdict = account.verdicts[-1]
        nearest = printable(account.vocabulary[verdict.nearest], _NAME)
        yield Text(nearest if verdict.known else f"unknown; nearest: {nearest}", "bold")
        for kind, names in verdict.why().items():
            yield Text(printable(f"{kind.title()}: {names}", 2 * _ANSWERS_WIDTH))
    else:
        yield _classes(account, account.fused[-1])
    yield Text("\nPlain CLIP, from this view", "underline")
    yield _classes(account, account.alone[-1])
    yield Text("\nWeights of the latest views", "underline")
    yield Text(" ".join(f"{weight:.2f}" for weight in account.weights[-1][-_SHOWN_WEIGHTS:]))


def _classes(account: Account, probabilities: np.ndarray) -> RenderableType:
    if not probabilities.any():
        return Text("out of sight")
    table = Table.grid(padding=(0, 1))
    for width in (1, _NAME, 4, _BAR):
        table.add_column(width=width, no_wrap=True)
    for label in np.argsort(-probabilities, kind="stable")[:_SHOWN_CLASSES]:
        share, true = probabilities[label], label == account.label
        name = printable(account.vocabulary[label])
        cells = ("✓" * int(true), name, f"{share:4.0%}", "█" * round(share * _BAR))
        table.add_row(*map(Text, cells), style="bold cyan" if true else None)
    return table
