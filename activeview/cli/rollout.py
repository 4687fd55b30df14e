"""`activeview rollout`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional, UseAppendAction

from activeview.cli.options import Split, parse_with_run
from activeview.envs.settings import EnvSettings
from activeview.osr.judge_settings import JudgeSettings


@dataclass(frozen=True)
class Rollout:
    """Draw episodes: the view, the path, the next move, the views' weights, and the answer beside
    plain CLIP's. The environment is the run's, but for the options that you give."""

    run: Positional[Path | None] = None
    """A run's folder, or shipped. Without it, the best baseline."""
    out: Path = Path("rollout.gif")
    """A .gif or .mp4 file."""
    split: Split = "test"
    """Where the objects come from."""
    episodes: int = 4
    """How many random objects to show."""
    object: UseAppendAction[tuple[str, ...]] = ()
    """Show this one instead: its number in the split, its key, or a class. It may be repeated."""
    view: int | None = None
    """The number of the first view. Without it, a random one. Indoors, each object has
    only some."""
    seed: int = 0
    """Of the episodes."""
    environment: EnvSettings = field(default_factory=EnvSettings)
    """As for train."""
    judging: JudgeSettings = field(default_factory=JudgeSettings)


def main(arguments: Sequence[str]) -> None:
    run(parse_with_run(Rollout, "rollout", arguments))


def run(options: Rollout) -> None:
    from activeview.analysis.rollouts import method_and_judge, write_rollouts
    from activeview.analysis.run_settings import make_run_world
    from activeview.envs.tasks import make_evaluation_world

    world = make_run_world(make_evaluation_world, options.environment, options.split, options.run)
    method, judge = method_and_judge(
        world, options.split, options.run, options.judging, options.seed
    )
    chosen = (options.episodes, options.seed, options.object, options.view)
    write_rollouts(world, method, options.out, *chosen, judge)
    print(f"Wrote {options.out}")
