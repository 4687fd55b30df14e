"""Train an agent into a run folder, or carry on where that folder stopped."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from activeview import ranks, run_files
from activeview.agents import runs
from activeview.agents.agent import Agent
from activeview.agents.ppo import Trainer
from activeview.agents.runs import RunConfig
from activeview.agents.settings import AgentSettings
from activeview.agents.team import Team, joined
from activeview.envs.data_world import DataWorld
from activeview.envs.settings import EnvSettings
from activeview.errors import RunError, SettingError, is_out_of_memory
from activeview.perception.devices import choose_device

Metrics = dict[str, float]
# Called after each update, with the agent as it stands.
Watcher = Callable[[Agent, Metrics], None]

CHECKPOINT_SECONDS = 10.0


def train(
    world: DataWorld, settings: AgentSettings, out: str | Path, watcher: Watcher | None = None
) -> Agent:
    """A folder that holds this run, finished, is left as it is.

    Under torchrun every process calls this. Only rank 0 touches the folder and calls `watcher`.
    """
    folder, config = Path(out), RunConfig.of(world, settings)
    _require_trainable(world, settings)
    device = choose_device(world.settings.device)
    with joined(device) as team, ExitStack() as held:
        if team.leads:
            _require_room(folder, config)  # before the encoding, which can take hours
        objects = sorted(f"{world.objects.digests[n]} {world.labels[n]}" for n in world.prepare())
        _require_agreement(team, config, objects)
        if team.leads:
            held.enter_context(run_files.lock(folder))
            _claim(folder, config, objects)
        finished = torch.tensor((folder / run_files.WEIGHTS).exists())
        if not team.share({"finished": finished})["finished"]:
            with _enough_memory():
                _run_updates(world, settings, team, folder, watcher if team.leads else None)
        agent = runs.load_agent(folder, world) if team.leads else Agent(settings, config.sizes)
        agent.load_state_dict(team.share(agent.state_dict()))
    return agent.to(device)


def _require_trainable(world: DataWorld, settings: AgentSettings) -> None:
    world.require_two_names()
    if world.labels.min() < 0:
        raise SettingError("an agent cannot be trained on unknown objects: use the train split")
    if settings.objective == "answer" and world.settings.reward != EnvSettings.reward:
        raise SettingError("objective answer does not use the reward: add --objective reward")
    if settings.uses_sb3:
        from activeview.agents.sb3_training import require_trainable  # needs the extra

        require_trainable(world, settings)
    if settings.batch < (least := ranks.size() * max(2, settings.minibatches)):
        raise SettingError(
            f"{ranks.size()} processes share the batch: give --batch {least} or more"
        )


def _require_room(folder: Path, config: RunConfig) -> None:
    if folder.is_file():
        raise RunError(f"{folder} is a file, and a run needs a folder: choose another --out")
    if (folder / runs.CONFIG).exists():
        run_files.require_same_run(folder, RunConfig.read(folder).differences(config))
    else:
        names = (runs.OBJECTS, run_files.METRICS, run_files.CHECKPOINT, run_files.WEIGHTS)
        run_files.require_absent(folder, *names)


def _require_agreement(team: Team, config: RunConfig, objects: list[str]) -> None:
    digest = hashlib.sha256(repr((config.identity(), objects)).encode()).digest()
    if bytes(team.share({"run": torch.tensor([*digest])})["run"].tolist()) != digest:
        raise RunError(
            f"rank {team.rank} has other settings or objects than rank 0: give every machine the "
            "same command and data"
        )


def _claim(folder: Path, config: RunConfig, objects: list[str]) -> None:
    _require_room(folder, config)
    for name, text in (runs.CONFIG, config.to_json()), (runs.OBJECTS, "\n".join(objects) + "\n"):
        if not (folder / name).exists():
            run_files.write(folder / name, text)
    if runs.trained_objects(folder) != objects:
        raise RunError(f"{folder} holds a run on other objects or labels: choose another --out")


@contextmanager
def _enough_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise SettingError(
                "training ran out of memory: free some and repeat the command, or lower --batch, "
                "--hidden or --image-size and choose another --out"
            ) from error
        raise


def _trainer(world: DataWorld, settings: AgentSettings, team: Team, fresh: bool) -> Any:
    if settings.uses_sb3:
        from activeview.agents.sb3_training import Sb3Trainer

        return Sb3Trainer(world, settings)
    return Trainer(world, settings, team, fresh)


def _run_updates(
    world: DataWorld, settings: AgentSettings, team: Team, folder: Path, watcher: Watcher | None
) -> None:
    saved_at, fresh = time.monotonic(), team.leads and not (folder / run_files.CHECKPOINT).exists()
    trainer = _trainer(world, settings, team, fresh)
    history = run_files.resume(folder, trainer.restore) if team.leads else []
    state = team.share(trainer.state() | {"done": torch.tensor(len(history))})
    done = int(state.pop("done"))
    if not team.leads:
        trainer.restore(state)
    numbers, steps = range(done, settings.updates), settings.batch * (world.settings.views - 1)
    quiet = not team.leads
    with tqdm(
        numbers, "Training", settings.updates, initial=done, disable=quiet, unit="update"
    ) as bar:
        for number in bar:
            metrics = {"update": number + 1, "steps": (number + 1) * steps} | trainer.update(number)
            if not all(map(math.isfinite, metrics.values())):
                raise RunError(
                    f"training diverged at update {number + 1}: lower --learning-rate or "
                    "--integration-rate, and choose another --out"
                )
            history.append(metrics)
            bar.set_postfix_str(f"reward {metrics['reward']:.2f}", refresh=False)
            if team.leads and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                run_files.save_checkpoint(folder, trainer.state(), history)
                saved_at = time.monotonic()
            if watcher:
                watcher(trainer.agent, metrics)
    if team.leads:
        run_files.save_checkpoint(folder, trainer.state(), history)
        run_files.finish(folder, trainer.agent.state_dict())
