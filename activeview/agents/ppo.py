"""PPO on whole episodes, with the evidence integration trained on the same batches."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from activeview.agents.agent import Agent, Sizes, Tensors
from activeview.agents.baselines import random_moves
from activeview.agents.batches import Batches, answer_logits, mean_where
from activeview.agents.belief import RowFilter
from activeview.agents.cuda_graphs import replayed
from activeview.agents.draws import DeviceDraws, Draws
from activeview.agents.episodes import play
from activeview.agents.motion import fit_motion
from activeview.agents.settings import AgentSettings
from activeview.agents.team import Team
from activeview.envs.grid_world import GridWorld
from activeview.envs.walks import Walks
from activeview.envs.world import World
from activeview.perception.devices import choose_device
from activeview.render.camera import GRID_SIDE
from activeview.run_files import restore_state, state_of

MOMENTUM, WEIGHT_DECAY = 0.9, 5e-4
_CALIBRATION_EPISODES = {"grid": 512, "orbit": 512, "navigate": 32}
# The motion model's gradient steps, for each update and at most; and the objects that it sees.
_MOTION_STEPS, _MOST_MOTION_STEPS, _MOTION_OBJECTS = 25, 10_000, 500


@contextmanager
def quick_products() -> Iterator[None]:
    """Let torch multiply matrices with oneDNN, twice MKL's speed on AMD, and with TF32 on a GPU."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


class Trainer:
    """An update draws on nothing but the seed, its number and `state`, so a run can resume.

    One that is not `fresh` skips the work that `restore` would overwrite.
    """

    def __init__(
        self, world: World, settings: AgentSettings, team: Team | None = None, fresh: bool = True
    ) -> None:
        self.world, self.settings, self._team = world, settings, team or Team()
        device = self._device = choose_device(world.settings.device)
        with torch.random.fork_rng([device] * (device.type == "cuda")):
            torch.manual_seed(settings.seed)
            self.agent = Agent(settings, Sizes.of(world)).to(device)
            if fresh and self.agent.filter is not None:
                assert isinstance(world, GridWorld)
                _fit_filter(self.agent.filter, world, settings)
        if fresh:
            calibrate(self.agent, world)
        self._count = len(range(self._team.rank, settings.batch, self._team.size))
        self._batches = Batches(self.agent, world, self._count)
        self.optimisers = _optimisers(self.agent)
        self._learn = replayed(self._gradient, device)
        # Once it has freed a block this large, glibc stops handing each step's memory back.
        np.empty(31 << 20, np.uint8)

        # The gradients are parts of one tensor, which one call averages or clips.
        self._learners = [p for each in self.optimisers for p in each.param_groups[0]["params"]]
        sizes = [parameter.numel() for parameter in self._learners]
        self._gradients = torch.zeros(sum(sizes), device=device)
        for parameter, part in zip(self._learners, self._gradients.split(sizes), strict=True):
            parameter.grad = part.view_as(parameter)
        self._of_policy = self._gradients[: sum(p.numel() for p in self.agent.policy.parameters())]

    @quick_products()
    def update(self, number: int) -> dict[str, float]:
        """Play a batch and learn from it. `number` counts from 0."""
        settings, device = self.settings, self._device
        rng = np.random.default_rng([settings.seed, 1, number, self._team.rank])
        draws = Draws(rng) if device.type == "cpu" else DeviceDraws(rng, device)
        for optimiser in self.optimisers:
            share = 1 - number / settings.updates if settings.anneal else 1
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * share

        batch, rows = self._batches.collect(draws), []
        reward = batch.pop("rewards").mean()
        for _ in range(settings.epochs):
            for chosen in draws.permutation(self._count).tensor_split(settings.minibatches):
                learnt = self._learn({key: batch[key].index_select(0, chosen) for key in batch})
                metrics = {"reward": reward, **learnt}
                self._step(metrics.pop("gradient"))
                rows.append(torch.stack([*metrics.values()]))
        means = torch.stack(rows).mean(dim=0)
        self._team.average(means)
        return dict(zip(metrics, means.tolist(), strict=True))

    def state(self) -> Tensors:
        return state_of(self.agent, self.optimisers)

    def restore(self, tensors: Tensors) -> None:
        restore_state(self.agent, self.optimisers, tensors)

    def _step(self, gradient: Tensor) -> None:
        self._team.average(self._gradients.copy_(gradient))
        limit = self.settings.max_gradient_norm / (self._of_policy.norm() + 1e-6)
        self._of_policy *= limit.clamp(max=1)
        for optimiser in self.optimisers:
            optimiser.step()

    def _gradient(self, batch: Tensors) -> Tensors:
        """A minibatch's `gradient`, flat, and its metrics."""
        settings, metrics = self.settings, self._policy_metrics(batch)
        loss = metrics["policy_loss"] + settings.value_weight * metrics["value_loss"]
        loss = loss - settings.entropy_weight * metrics["entropy"]
        if settings.needs_answers:
            # The parts share no weights, so one backward pass gives each its own gradient.
            top1, losses = self._answer_losses(batch)
            metrics, loss = {"top1": top1} | metrics | losses, sum(losses.values(), loss)
        parts = [part.flatten() for part in torch.autograd.grad(loss, self._learners)]
        return {"gradient": torch.cat(parts)} | {key: metrics[key].detach() for key in metrics}

    def _policy_metrics(self, batch: Tensors) -> Tensors:
        log_probabilities, values, _ = self.agent.decide(batch["cues"], batch)
        taken = log_probabilities.gather(-1, batch["actions"][..., None])[..., 0]
        log_ratio, gain, clip = taken - batch["old"], batch["advantages"], self.settings.clip
        ratio = log_ratio.exp()
        by_step = {
            "policy_loss": -torch.min(ratio * gain, ratio.clamp(1 - clip, 1 + clip) * gain),
            "value_loss": (values - batch["returns"]).square(),
            "entropy": -(log_probabilities.exp() * log_probabilities).sum(-1),
            "kl": ratio - 1 - log_ratio,
        }
        shares = batch["acted"] / batch["acted"].sum()
        return {name: (values * shares).sum() for name, values in by_step.items()}

    def _answer_losses(self, batch: Tensors) -> tuple[Tensor, Tensors]:
        """The fused answer's accuracy, and the losses of the integration and the probe."""
        logits, lasted = answer_logits(self.agent, batch), batch["lasted"]
        surprise = functional.cross_entropy(logits, batch["labels"], reduction="none")
        by_entropy = self.settings.integration_loss == "cross-entropy"
        each = surprise if by_entropy else -(-surprise).exp()
        losses = {"integration_loss": mean_where(lasted, each)}
        if self.agent.probe is not None:
            guesses = self.agent.probe.linear(batch["probed"])
            losses["probe_loss"] = functional.cross_entropy(guesses, batch["poses"])
        return mean_where(lasted, logits.argmax(-1) == batch["labels"]), losses


def calibrate(agent: Agent, world: World) -> None:
    """Fit the scales of its inputs to episodes of random moves."""
    seed = agent.settings.seed
    sample = Walks(world, _CALIBRATION_EPISODES[world.settings.env], "features")
    sample.start(np.random.default_rng(seed))
    agent.calibrate(agent.tensors(play(sample, random_moves(world, seed)).observations))


@quick_products()
def _fit_filter(rows: RowFilter, world: GridWorld, settings: AgentSettings) -> None:
    reached = world.next[: world.view_count]
    rows.next_row.copy_(torch.from_numpy(reached[::GRID_SIDE].T // GRID_SIDE))
    if rows.motion is not None:
        objects = np.random.default_rng(settings.seed).permutation(world.prepare())
        steps = min(_MOTION_STEPS * settings.updates, _MOST_MOTION_STEPS)
        fit_motion(rows.motion, world.outlines.clear(objects[:_MOTION_OBJECTS]), reached, steps)


def _optimisers(agent: Agent) -> list[torch.optim.Optimizer]:
    settings = agent.settings
    policy = torch.optim.Adam(
        agent.policy.parameters(), settings.learning_rate, eps=settings.adam_epsilon, fused=True
    )
    if not settings.needs_answers:
        return [policy]
    rest = [*agent.integration.parameters(), *(agent.probe.parameters() if agent.probe else [])]
    rate = settings.integration_rate
    if settings.integration_optimiser == "sgd":
        return [policy, torch.optim.SGD(rest, rate, MOMENTUM, weight_decay=WEIGHT_DECAY)]
    return [policy, torch.optim.Adam(rest, rate, weight_decay=WEIGHT_DECAY, fused=True)]
