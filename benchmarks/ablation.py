"""Train the default agent with one part changed at a time, and score each on the val split."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro

from activeview.agents.runs import load_agent
from activeview.agents.settings import PLAIN, preset
from activeview.agents.training import train
from activeview.analysis.methods import Methods
from activeview.analysis.scoring import score_methods
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world
from activeview.markdown import markdown_table

CHANGES = {
    "default": {},
    "--no-outlines": {"outlines": False},
    "--no-pose-probe": {"pose_probe": False},
    "--no-belief": {"belief": False},
    "--centre 0": {"centre": 0.0},
    "--doubt 0": {"doubt": 0.0},
    "--objective reward": {"objective": "reward"},
    "none of them": PLAIN | {"pose_probe": False, "objective": "reward"},
}


def main(out: Path, seeds: int = 1, changes: str | None = None) -> None:
    """`changes` is JSON that maps a name to settings, in place of the usual list."""
    world = make_world(EnvSettings(), "train")
    vals = [make_world(EnvSettings(occlusion=level), "val") for level in (0.0, 0.35)]
    rows = [["Agent", "Open top-1", "At 35% occlusion"]]
    for name, change in (json.loads(changes) if changes else CHANGES).items():
        found = np.zeros((len(vals), seeds))
        for seed in range(seeds):
            run = out / f"{'-'.join(name.strip('-').split())}-{seed}"
            train(world, replace(preset("default", "grid"), seed=seed, **change), run)
            for at, val in enumerate(vals):
                methods = Methods(val, [load_agent(run, val)]).named("agent")
                (scores,) = score_methods(val, methods, val.prepare())
                found[at, seed] = scores.top1[:, -1].mean()
        rows.append([name, *(", ".join(f"{share:.1%}" for share in shares) for shares in found)])
        print(*rows[-1], flush=True)
    print(markdown_table(rows))


if __name__ == "__main__":
    tyro.cli(main)
