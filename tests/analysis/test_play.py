import io
import os
import pty
import shutil
import subprocess
import sys
import termios
import time
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import ImageGrab
from rich.console import Console

from activeview.analysis.play import terminal
from activeview.analysis.rollouts import record
from activeview.cli.options import parse_with_run
from activeview.cli.play import Play, new_game
from activeview.errors import DataError
from tests import toys
from tests.analysis.pages import QUICK, activeview, options

ROOT = Path(__file__).parents[2]


def game_of(keywords, *more):
    return new_game(parse_with_run(Play, "play", [*options(keywords), *map(str, more)]))


def press(game, keys):
    for key in keys.split():
        assert game.press(key)
    return game.so_far()


def screen(game, width=80, height=24):
    console = Console(file=io.StringIO(), width=width, markup=False)
    console.print(terminal.draw_screen(game, width, height))
    return console.file.getvalue()


def test_the_answer_changes_as_the_painted_top_comes_into_view(cubes):
    game = game_of(cubes, "--object", "green", "--view", 2 * 12)
    episodes, account = press(game, "down left down up")
    assert episodes.info["view"].tolist() == [[24, 36, 47, 59, 47]]
    alone, fused = (
        np.take(account.vocabulary, p.argmax(1)) for p in (account.alone, account.fused)
    )
    assert alone.tolist() == ["red", "red", "red", "green", "red"]
    assert fused.tolist() == ["red", "red", "red", "green", "green"]
    env = gym.make("ActiveView/ViewGrid-v0", split="test", **cubes)
    seen, _ = env.reset(options={"object": episodes.info["object"][0, 0], "view": 47})
    assert (seen["image"] == episodes.observations["image"][0, -1]).all()


def test_every_move_of_the_grid_can_be_aimed(cubes):
    game, reach = game_of(cubes, "--max-move", 3, "--view", 78), range(-3, 4)
    for action, (rows, columns) in enumerate(product(reach, reach)):
        aim = "s " * rows + "w " * -rows + "d " * columns + "a " * -columns
        episodes, _ = press(game, f"r {aim} enter")
        assert episodes.actions.tolist() == [[action]]
        assert episodes.info["view"][0, -1] == 78 + 12 * rows + columns
    assert press(game, "r d d d d d")[1].moves == ["row +0, column +3"]


@pytest.mark.parametrize(
    ("env", "keys"),
    [
        ("orbit", ["a a enter", "left", "enter", "right", "d d enter", "x"]),
        ("navigate", ["up", "left", "right", "w", "s", "x"]),
    ],
)
def test_every_action_indoors_has_its_keys(rooms, env, keys):
    game = game_of(rooms, "--env", env, "--stop")
    for action, typed in enumerate(keys):
        assert press(game, f"r {typed}")[0].actions.tolist() == [[action]]
        assert len(screen(game).splitlines()) <= 24
    assert "over" in game.status


def test_undo_the_end_and_new_objects(cubes):
    game = game_of(cubes, "--views", 3, "--occlusion", 0.5, "--split", "all")
    first = press(game, "up")[0]
    assert press(game, "left left left")[0].lengths.tolist() == [3]
    assert "over" in game.status
    again = press(game, "u")[0]
    assert (again.observations["image"] == first.observations["image"]).all()
    assert press(game, "u u u")[0].lengths.tolist() == [1]
    assert len({press(game, "n")[0].info["object"].item() for _ in range(6)}) > 2
    assert not game.press("z")


def test_following_a_run_plays_its_own_episode_even_after_an_undo(cubes, tmp_path):
    activeview("train", *options(cubes), *QUICK, "--out", tmp_path)
    game = game_of({"encoder": toys.ENCODER, "object": 1, "view": 5}, tmp_path)
    _, account = press(game, "g up left u u g g g g")
    own = record(game.world, game._method, np.random.default_rng(0), {"object": 1, "view": 5})
    assert account.moves == own.moves
    np.testing.assert_allclose(account.fused, own.fused, atol=1e-5)


def test_the_terminal_shows_keys_verdicts_and_names_as_text(cubes):
    game = game_of(cubes, "--extra-classes", "[red]\x1bc:cat:", "--object", "yellow", "--view", 72)
    shown = screen(game)
    assert "[red]?c:cat:" in shown and "\x1b" not in shown
    assert all(f"{keys.label} {keys.does}" in shown for keys in game.keys)
    judged = game_of(cubes, "--unknown-classes", "novel", "--no-heads")
    (verdict,) = judged.so_far()[1].verdicts
    judged._judge = lambda feature, step: verdict._replace(threshold=np.inf)
    assert f"unknown; nearest: {judged.world.vocabulary[verdict.nearest]}" in screen(judged)


def test_a_real_terminal_takes_keys_and_is_left_as_it_was(cubes, monkeypatch):
    game, (keyboard, line) = game_of(cubes, "--view", 0), pty.openpty()
    before, console = termios.tcgetattr(line), Console(file=io.StringIO(), force_terminal=True)
    draw = terminal.draw_screen

    def draw_and_type(*arguments):
        os.write(
            keyboard, b"\x1b[B\x1bOC\x1b[15~D\n" if not game.so_far()[0].actions.size else b"q"
        )
        return draw(*arguments)

    monkeypatch.setattr(terminal, "draw_screen", draw_and_type)
    with open(line) as stdin, open(keyboard):
        monkeypatch.setattr(sys, "stdin", stdin)
        terminal.play_in_terminal(console, game)
        assert termios.tcgetattr(line) == before
    assert game.so_far()[0].info["view"].tolist() == [[0, 12, 13, 14]]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize(("more", "remedy"), [([], "add --terminal"), (["--terminal"], "ssh -t")])
def test_without_a_screen_it_says_so_before_any_work(cubes, cache, monkeypatch, more, remedy):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(SystemExit, match=remedy) as raised:
        activeview("play", *options(cubes), *more)
    assert "\n" not in raised.value.code
    assert not any(cache.iterdir())


def test_a_cache_without_its_meshes_cannot_be_played(cubes):
    activeview("prepare", *options(cubes))
    shutil.rmtree(cubes["data"])
    with pytest.raises(DataError, match="copy the data too"):
        game_of(cubes)


@pytest.fixture
def display(monkeypatch):
    pytest.importorskip("tkinter")
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    # Xvfb picks a free number. Tk keeps its connection, so the window has a process of its own.
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1100x700x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        yield os.environ["DISPLAY"]
        server.terminate()


def test_a_real_window_follows_the_keyboard(cubes, display):
    def xdotool(*words):
        subprocess.run(["xdotool", *words], check=True, timeout=200)

    def green_in_view():
        view = np.asarray(ImageGrab.grab((16, 64, 352, 400), xdisplay=display), int)
        return (view[..., 1] > view[..., 0] + 80).mean()

    arguments = ["play", *options(cubes), "--object", "green", "--view", "36"]
    code = f"from activeview.cli import main; main({arguments!r})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as player:
        try:
            xdotool("search", "--sync", "--onlyvisible", "--name", "activeview play", "windowfocus")
            assert green_in_view() == 0
            xdotool("key", "Down", "s", "s", "Return")
            for _ in range(600):
                if green_in_view() > 0.1:
                    break
                time.sleep(0.1)
            assert green_in_view() > 0.1
            xdotool("key", "Escape")
            assert player.wait(200) == 0
        finally:
            player.kill()
