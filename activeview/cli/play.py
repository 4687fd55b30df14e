"""`activeview play`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from activeview.cli.options import Split, parse_with_run
from activeview.envs.settings import EnvSettings
from activeview.errors import require_range
from activeview.osr.judge_settings import JudgeSettings

if TYPE_CHECKING:
    from activeview.analysis.play.game import Game


@dataclass(frozen=True)
class Play:
    """Steer an environment from the keyboard, and watch CLIP's answer change. The keys are shown
    on screen. The environment is the run's, but for the options that you give."""

    run: Positional[Path | None] = None
    """A run's folder, or shipped, to weigh your views and offer moves. Without it, the best
    baseline does."""
    terminal: bool = False
    """Play in this terminal, which needs no display, instead of a window."""
    split: Split = "test"
    """Where the objects come from."""
    object: str | None = None
    """The first object: its number in the split, its key, or a class."""
    view: int | None = None
    """The number of its first view. Without it, a random one."""
    seed: int = 0
    """Of the episodes."""
    environment: EnvSettings = field(default_factory=EnvSettings)
    """As for train."""
    judging: JudgeSettings = field(default_factory=JudgeSettings)


def main(arguments: Sequence[str]) -> None:
    options = parse_with_run(Play, "play", arguments)
    require_range("seed", options.seed, 0, 2**32 - 1)

    from activeview.analysis.play.terminal import open_terminal, play_in_terminal
    from activeview.analysis.play.window import open_window, play_in_window

    # The screen comes first, so that the lack of one is told before anything is encoded.
    if options.terminal:
        play_in_terminal(open_terminal(), new_game(options))
    else:
        with open_window() as window:
            play_in_window(window, new_game(options))


def new_game(options: Play) -> "Game":
    import numpy as np

    from activeview.analysis.play.game import Game
    from activeview.analysis.rollouts import find_object, method_and_judge
    from activeview.analysis.run_settings import make_run_world
    from activeview.envs.tasks import make_world

    world = make_run_world(make_world, options.environment, options.split, options.run)
    rng = np.random.default_rng(options.seed)
    first = None if options.object is None else find_object(world, options.object, rng)
    method, judge = method_and_judge(
        world, options.split, options.run, options.judging, options.seed
    )
    return Game(world, method, judge, options.seed, {"object": first, "view": options.view})
