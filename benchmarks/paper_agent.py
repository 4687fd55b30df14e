"""Train the paper's agent on small pictures, and record its val curve to see it flatten."""

import csv
from dataclasses import replace
from pathlib import Path

import tyro

from activeview.agents.settings import preset
from activeview.agents.training import train
from activeview.analysis.methods import Methods
from activeview.analysis.scoring import score_methods
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world

CURVES = ("agent", "agent+mean", "random+attention")


def main(
    out: Path,
    seed: int = 0,
    updates: int = 2000,
    image_size: int = 64,
    learning_rate: float = 1e-4,
    integration_rate: float = 1e-2,
    every: int = 500,
    starts: int = 12,
) -> None:
    """The curve goes to val.csv in the run's folder."""
    rates = {"learning_rate": learning_rate, "integration_rate": integration_rate}
    settings = replace(
        preset("paper", "grid"), seed=seed, updates=updates, image_size=image_size, **rates
    )
    val = make_world(EnvSettings(), "val")

    def watch(agent, metrics):
        if metrics["update"] % every == 0:
            methods = Methods(val, [agent])
            chosen = [methods.named(name)[0] for name in CURVES]
            scores = score_methods(val, chosen, val.prepare(), starts)
            row = [metrics["update"], *(f"{one.top1[:, -1].mean():.4f}" for one in scores)]
            with (out / "val.csv").open("a") as file:
                csv.writer(file).writerows([("update", *CURVES)] * (not file.tell()) + [row])

    train(make_world(EnvSettings(), "train"), settings, out, watch)


if __name__ == "__main__":
    tyro.cli(main)
