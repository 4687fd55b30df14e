"""A batch of episodes, played by the agent and made ready to learn from."""

import gc
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from activeview.agents.agent import Agent, Tensors
from activeview.agents.belief import Belief, Reading
from activeview.agents.cuda_graphs import replayed
from activeview.agents.draws import Draws
from activeview.agents.networks import chances
from activeview.agents.prefix_attention import (
    MAX_EXACT_LENGTH,
    compute_prefix_weights,
    list_prefix_blocks,
)
from activeview.agents.thumbnails import Thumbnails, rendered_on_device
from activeview.envs.grid_world import GridWorld
from activeview.envs.orbit_world import OrbitWorld
from activeview.envs.tensor_walks import DeviceWalks, HostWalks, Tabular
from activeview.envs.world import World
from activeview.perception.logits import get_logit_scale

# What has to be left of a GPU's memory beside the features, without pictures and with them.
_WORKING_BYTES, _DRAWING_BYTES = 3 << 30, 8 << 30


def advantages(rewards: Tensor, values: Tensor, gamma: float, gae_lambda: float) -> Tensor:
    """GAE for (episodes, steps). Every episode terminates after its last step."""
    estimates = rewards + gamma * functional.pad(values[:, 1:], (0, 1)) - values
    for step in reversed(range(estimates.shape[1] - 1)):
        estimates[:, step] += gamma * gae_lambda * estimates[:, step + 1]
    return estimates


def mean_where(chosen: Tensor, values: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)


def answer_logits(agent: Agent, evidence: Tensors) -> Tensor:
    """The fused feature's, from the views' cosines to the texts and to one another.

    Those are a few numbers for each view, where the features are hundreds.
    """
    lengths = evidence.get("answer_lengths")
    weights = agent.integration(evidence["answer_cues"], evidence["doubts"], lengths)[..., None]
    square = (weights * evidence["overlaps"] * weights.mT).sum(dim=(1, 2))
    return (weights * evidence["logits"]).sum(dim=1) * square.clamp(min=1e-24).rsqrt()[:, None]


def has_room(world: Tabular, device: torch.device, draws: bool) -> bool:
    """Whether this is a GPU that can hold the world's features."""
    if device.type != "cuda":
        return False
    gc.collect()  # an earlier run's tables
    torch.cuda.empty_cache()
    needed = DeviceWalks.table_bytes(world) + (_DRAWING_BYTES if draws else _WORKING_BYTES)
    return needed < torch.cuda.mem_get_info(device)[0]


class Batches:
    """Tensors are (episodes, ...). A batch lasts until the next is collected."""

    def __init__(self, agent: Agent, world: World, count: int) -> None:
        self._agent, self._settings, self._count = agent, world.settings, count
        device, side = agent.mean_feature.device, agent.settings.image_size
        self._texts = agent.tensors({"texts": world.texts})["texts"]
        self._logit_scale = get_logit_scale(world.texts)
        obs, self._play = agent.obs.replace("both", "features"), self._played
        self._walks: HostWalks | DeviceWalks
        self._pictures: Callable[[np.ndarray], Tensor]
        # A subclass may have rules of its own, which the tables know nothing of.
        tabular = type(world) is GridWorld or (type(world) is OrbitWorld and not side)
        if tabular and isinstance(world, Tabular) and has_room(world, device, side > 0):
            self._walks = DeviceWalks(world, count, obs, device)
            if isinstance(world, GridWorld) and side:  # the host has to pick the meshes
                self._pictures = lambda places: rendered_on_device(world, places, side, device)
            else:
                self._play = replayed(self._played, device)  # type: ignore[assignment]
        else:
            self._walks, kept = HostWalks(world, count, obs, device), Thumbnails(world)
            self._pictures = lambda places: torch.from_numpy(kept.of(places, side)).to(device)

    def collect(self, draws: Draws) -> Tensors:
        agent, count, views = self._agent, self._count, self._settings.views
        starts = self._walks.draw(draws.rng)
        starts["gumbel"] = draws.gumbel(views - 1, count, agent.sizes.actions + agent.sizes.stops)
        # A filter multiplies the probe's guesses, so noise keeps them modest.
        if agent.filter is not None:
            starts["noise"] = draws.normal(count, agent.sizes.dim)
        batch = dict(self._play(starts))
        if agent.settings.needs_answers:
            # An agent that can stop has to answer from any number of views.
            used = int(draws.rng.integers(2, views + 1)) if self._settings.stop else views
            evidence = _slice_evidence(batch, used) | {"lasted": batch["moved"][:, used - 2]}
            batch = {key: batch[key] for key in batch if not key.startswith("all_")} | evidence
        return batch

    @torch.no_grad()
    def _played(self, starts: Tensors) -> Tensors:
        agent, settings = self._agent, self._agent.settings
        batch, seen, readings = self._walk(starts)
        # Which actions were really taken, and which of those were moves.
        moved = (batch["actions"] < agent.sizes.actions).cumprod(dim=1).float()
        acted = functional.pad(moved[:, :-1], (1, 0), value=1.0)
        batch |= {"moved": moved, "acted": acted, "labels": starts["labels"]}
        gains, values = batch["rewards"], batch.pop("values") * acted
        if settings.needs_answers:
            features = agent.centred(torch.stack([view["feature"] for view in seen], dim=1))
            batch |= self._all_views(features, readings)
        if agent.probe is not None:
            probed = agent.probe.standardise(seen[0]["feature"]) + starts.get("noise", 0)
            batch |= {"probed": probed, "poses": starts["poses"]}
        if settings.objective == "answer":
            cost = self._settings.view_cost * self._settings.stop
            gains = (self._answer_gains(batch, features) - cost) * moved
        estimates = advantages(gains, values, settings.gamma, settings.gae_lambda)
        centred = estimates - mean_where(acted, estimates)
        spread = ((centred.square() * acted).sum() / (acted.sum() - 1)).sqrt()
        return batch | {"advantages": centred / (spread + 1e-8), "returns": estimates + values}

    def _walk(self, starts: Tensors) -> tuple[Tensors, list[Tensors], list[Reading]]:
        """What the policy read and did at each step; and every view, as seen and as read."""
        agent, state, steps = self._agent, None, []
        seen = [self._walks.start(starts)]
        readings = [agent.read(_one_view(seen[0]))]
        for gumbel in starts["gumbel"]:
            inputs = {"cues": readings[-1].for_policy()[:, 0]}
            if agent.sizes.mask:
                inputs["action_mask"] = seen[-1]["action_mask"]
            if agent.settings.image_size:
                inputs["image"] = self._pictures(self._walks.places)
            now = _one_view(inputs)
            log_probabilities, values, state = agent.decide(now["cues"], now, state)
            actions = (log_probabilities[:, 0] + gumbel).argmax(dim=1)
            old = log_probabilities[:, 0].gather(1, actions[:, None])[:, 0]
            observation, rewards = self._walks.move(actions)
            outcome = {"actions": actions, "old": old, "values": values[:, 0], "rewards": rewards}
            steps.append(inputs | outcome)
            seen.append(observation)
            readings.append(agent.read(_one_view(observation), readings[-1].belief))
        batch = {key: torch.stack([step[key] for step in steps], dim=1) for key in steps[0]}
        return batch, seen, readings

    def _all_views(self, features: Tensor, readings: list[Reading]) -> Tensors:
        agent = self._agent
        logits = self._logit_scale * (features @ self._texts.T)
        views = {
            "all_cues": torch.cat([reading.cues for reading in readings], dim=1),
            "all_logits": logits,
            "all_doubts": agent.doubts(logits),
            "all_overlaps": features @ features.mT,
        }
        if beliefs := [reading.belief for reading in readings if reading.belief is not None]:
            views["all_beliefs"] = torch.cat([belief.logits for belief in beliefs], dim=1)
            views["all_rows"] = torch.cat([belief.rows for belief in beliefs], dim=1)
        return views

    def _answer_gains(self, batch: Tensors, features: Tensor) -> Tensor:
        """How much each move raised the true class's probability in the fused answer."""
        integration = self._agent.integration
        reading = _get_reading(batch)
        doubts = batch["all_doubts"]
        view_count = self._settings.views
        weights = compute_prefix_weights(integration, reading, doubts)
        if view_count > MAX_EXACT_LENGTH:
            # With exact weights at each episode's end, its gains sum to the exact total.
            lengths = 1 + batch["moved"].sum(dim=1, keepdim=True).long()
            final_weights = integration(reading.for_answer(view_count, lengths), doubts, lengths)
            last_indices = (lengths[..., None] - 1).expand(-1, 1, view_count)
            weights.scatter_(1, last_indices, final_weights[:, None])
        norms = (weights @ features).norm(dim=-1, keepdim=True).clamp(min=1e-12)
        probabilities = chances(weights @ batch["all_logits"] / norms)
        return probabilities.take_along_dim(batch["labels"][:, None, None], 2)[..., 0].diff(dim=1)


def _get_reading(batch: Tensors) -> Reading:
    belief = Belief(batch["all_beliefs"], batch["all_rows"], None) if "all_rows" in batch else None
    return Reading(batch["all_cues"], belief)


def _slice_evidence(batch: Tensors, length: int) -> Tensors:
    """Return what `answer_logits` reads of the first `length` views.

    Each shape needs its own CUDA graph, so a long prefix is padded to the end of its block.
    """
    episode_count, view_count = batch["all_doubts"].shape
    block = next(block for block in list_prefix_blocks(view_count) if length in block)
    padded_length = block[-1]
    evidence = {
        "logits": batch["all_logits"][:, :padded_length],
        "doubts": batch["all_doubts"][:, :padded_length],
        "overlaps": batch["all_overlaps"][:, :padded_length, :padded_length],
    }
    lengths = None
    if len(block) > 1:
        lengths = batch["labels"].new_full((episode_count, 1), length)
        evidence["answer_lengths"] = lengths
    return evidence | {"answer_cues": _get_reading(batch).for_answer(padded_length, lengths)}


def _one_view(tensors: Tensors) -> Tensors:
    return {key: values[:, None] for key, values in tensors.items()}
