"""The game in a window, drawn as a rollout is."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from activeview.analysis.play.game import Game
from activeview.analysis.rollout_picture import FAINT, NEXT, PAPER, WIDTH, Map, draw_step
from activeview.analysis.rollouts import illustrated
from activeview.errors import ActiveViewError

if TYPE_CHECKING:
    from tkinter import Event, Tk

_KEY_NAMES = {"return": "enter", "kp_enter": "enter", "escape": "q"}
_SIGNAL_MILLISECONDS = 200


@contextmanager
def open_window() -> Iterator["Tk"]:
    """It stays hidden until there is a game to show."""
    try:
        import tkinter
    except ImportError as error:
        raise ActiveViewError(
            "this Python has no Tk for a window: add --terminal, or install python3-tk"
        ) from error
    try:
        window = tkinter.Tk(className="activeview")
    except tkinter.TclError as error:
        raise ActiveViewError(
            "there is no display for a window: add --terminal, or connect with ssh -X"
        ) from error
    window.withdraw()
    try:
        yield window
    finally:
        with suppress(tkinter.TclError):  # the player closed it
            window.destroy()


def play_in_window(window: "Tk", game: Game) -> None:
    from tkinter import Label

    from PIL import ImageTk

    window.title("activeview play")
    window.configure(background=PAPER)
    window.resizable(False, False)
    picture = Label(window, borderwidth=0)
    look = {"background": PAPER, "anchor": "w", "justify": "left", "font": ("TkDefaultFont", -15)}
    status = Label(window, look, foreground=NEXT)
    # A key stays on one line with its meaning.
    entries = (f"[{k.label}] {k.does}".replace(" ", "\N{NO-BREAK SPACE}") for k in game.keys)
    keys = Label(window, look, foreground=FAINT, wraplength=WIDTH - 32, text="     ".join(entries))
    picture.pack()
    status.pack(fill="x", padx=14, pady=4)
    keys.pack(fill="x", padx=14, pady=(0, 12))
    maps: dict[int, Map] = {}  # of the episode on screen, by its number
    photos: list[object] = []  # Tk shows a picture only while Python holds it

    def show() -> None:
        rollout = illustrated(game.world, *game.so_far(), maps.get(game.number))
        maps.clear()
        maps[game.number] = rollout.map
        photo = ImageTk.PhotoImage(draw_step(rollout, len(rollout.images) - 1), master=window)
        picture.configure(image=photo)
        photos[:] = [photo]
        status.configure(text=game.status)
        window.update_idletasks()

    def on_key(event: "Event") -> None:
        key = event.keysym.lower()
        if game.press(_KEY_NAMES.get(key, key)):
            window.quit() if game.quitting else show()

    def fail(kind: object, error: BaseException, traceback: object) -> None:
        raise error  # Tk would print it and carry on

    def wake() -> None:
        window.after(_SIGNAL_MILLISECONDS, wake)  # or Ctrl-C would wait for the next event

    window.report_callback_exception = fail
    window.bind("<Key>", on_key)
    show()
    window.deiconify()
    window.focus_force()
    wake()
    window.mainloop()
