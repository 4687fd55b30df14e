"""`activeview train`."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from activeview import ranks
from activeview.agents.settings import AgentSettings, preset
from activeview.cli.options import parse
from activeview.envs.settings import EnvSettings


@dataclass(frozen=True)
class Train:
    """Train an agent on the base classes of the train split. Repeat the command to resume."""

    out: Path
    """The run's folder."""
    wandb: bool = False
    """Log curves and rollouts to Weights & Biases; offline unless you are logged in."""
    environment: EnvSettings = field(default_factory=EnvSettings)
    training: AgentSettings = field(default_factory=AgentSettings)


def main(arguments: Sequence[str]) -> None:
    typed = parse(Train, "train", arguments)
    defaults = replace(typed, training=preset(typed.training.agent, typed.environment.env))
    options = parse(Train, "train", arguments, defaults)

    from activeview.agents.runs import inherit_split_version
    from activeview.agents.training import train
    from activeview.analysis.tracking import wandb_watcher
    from activeview.envs.tasks import make_world

    settings = options.training
    out = options.out
    world = make_world(inherit_split_version(options.environment, out), "train")
    with wandb_watcher(world, settings, out) if options.wandb else nullcontext() as watcher:
        train(world, settings, out, watcher)
    if ranks.rank() == 0:
        print(f"The run in {out} is complete. Next: activeview evaluate {out}")
