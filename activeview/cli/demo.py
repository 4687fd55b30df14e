"""`activeview demo`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from activeview.agents.settings import AgentSettings
from activeview.assets.starter import SMALL
from activeview.cli import prepare, report, rollout
from activeview.cli.options import parse
from activeview.envs.settings import EnvSettings

_ENVIRONMENT, _TRAINING = EnvSettings(data=SMALL), AgentSettings(updates=200)


@dataclass(frozen=True)
class Demo:
    """Encode 60 starter objects, train an agent on half, score it on the rest and draw it."""

    out: Path = Path("runs/demo")
    """The folder for the run, its results, its report and its rollout."""


def main(arguments: Sequence[str]) -> None:
    out = parse(Demo, "demo", arguments).out

    from activeview.agents.training import train
    from activeview.envs.tasks import make_world

    prepare.prepare(_ENVIRONMENT, "all")
    train(make_world(_ENVIRONMENT, "train"), _TRAINING, out)
    figures, page = out / "results.json", out / "report.html"
    report.run(report.Report((out,), json=figures, out=page, episodes=24, environment=_ENVIRONMENT))
    rollout.run(rollout.Rollout(out, out / "rollout.gif", environment=_ENVIRONMENT))
