"""The learned agent: q_t, a recurrent policy that moves, and an integration that answers."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from activeview.agents.answers import PrefixAnswers, PrefixFusion
from activeview.agents.belief import Belief, Reading, RowFilter
from activeview.agents.episodes import (
    Answer,
    Fusion,
    Policy,
    compute_class_logits,
    in_sight_only,
    weighted,
)
from activeview.agents.fusions import centred
from activeview.agents.networks import EvidenceIntegration, PoseProbe, RecurrentPolicy, Standardise
from activeview.agents.prefix_attention import compute_prefix_weights
from activeview.agents.settings import AgentSettings
from activeview.envs.walks import Observation
from activeview.envs.world import World
from activeview.errors import require_choice
from activeview.perception.encoders import less_centre
from activeview.perception.logits import get_logit_scale

Tensors = dict[str, Tensor]
_MASKED = -1e4  # finite, so that the entropy is too


class Sizes(NamedTuple):
    """All that an agent's weights depend on in a world. The vocabulary is not among them."""

    views: int
    top_k: int
    axes: int
    actions: int
    dim: int
    poses: int
    box: int  # numbers in the box, and in the action mask: 0 where there is none
    mask: int
    stops: int = 0  # 1 if there is an action to stop, after the moves
    first_rows: int = 0  # where an episode can start; 0 if there is no elevation to keep track of

    @classmethod
    def of(cls, world: World) -> "Sizes":
        (actions, axes), settings = world.moves.shape, world.settings
        box = 4 * ("box" in world.extra_spaces)
        mask = actions * ("action_mask" in world.extra_spaces)
        shared = (settings.views, settings.top_k, axes, actions, world.dim, world.pose_count)
        return cls(*shared, box, mask, int(settings.stop), world.first_rows)


class Agent(nn.Module):
    mean_feature: Tensor  # of the training views

    def __init__(self, settings: AgentSettings, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.sizes = settings, sizes
        believes = settings.belief and sizes.first_rows > 0
        self._own_size = sizes.axes + sizes.views + sizes.mask + sizes.box
        similarity_size = sizes.top_k + sizes.views - 1
        pose_size = sizes.poses * (settings.pose_probe or believes)
        cue_size = self._own_size + similarity_size + pose_size
        self.standardise = Standardise(similarity_size)
        self.probe = PoseProbe(sizes.dim, sizes.poses) if settings.pose_probe else None
        self._policy_size = cue_size if settings.policy_reads_q else self._own_size
        self.policy = RecurrentPolicy(
            self._policy_size, settings.image_size, settings.hidden, sizes.actions + sizes.stops
        )
        self.integration = EvidenceIntegration(cue_size)
        self.filter = (
            RowFilter(sizes.actions, sizes.first_rows, settings.outlines) if believes else None
        )
        self.register_buffer("mean_feature", torch.zeros(sizes.dim), settings.centre > 0)

    @property
    def obs(self) -> str:
        """What it has to observe."""
        moving = self.filter is not None and self.filter.motion is not None
        return ("both" if self.settings.image_size else "features") + "+outline" * moving

    def tensors(self, arrays: Observation) -> Tensors:
        device = self.standardise.mean.device
        # torch has no read-only tensors, so `np.require` copies a read-only array.
        return {
            key: torch.as_tensor(np.require(values, requirements="W"), device=device)
            for key, values in arrays.items()
        }

    def calibrate(self, seen: Tensors) -> None:
        in_sight = _in_sight(seen)
        self.standardise.fit(self._similarities(seen)[in_sight])
        self.mean_feature.copy_(seen["feature"][in_sight].mean(dim=0))
        if self.probe is not None:
            self.probe.standardise.fit(seen["feature"][in_sight])

    @torch.no_grad()
    def read(self, seen: Tensors, earlier: Belief | None = None) -> Reading:
        """q_t is the agent's own state, the similarities, and what it makes of the pose."""
        steps = torch.arange(self.sizes.views, device=seen["step"].device)
        parts = [seen["move"], seen["step"][..., None] == steps]
        if self.sizes.mask:
            parts.append(seen["action_mask"])
        if self.sizes.box:
            corner, end = seen["box"].chunk(2, dim=-1)
            sides = end - corner
            parts += [4 * (corner + end - 1) * (sides > 0), (sides + 0.01).log() * 1.5 + 2]
        in_sight = _in_sight(seen)[..., None]
        parts.append(self.standardise(self._similarities(seen)) * in_sight)
        guesses = None if self.probe is None else self.probe(seen["feature"])
        if self.filter is not None:
            return Reading(torch.cat(parts, dim=-1), self.filter(seen, guesses, earlier))
        if guesses is not None:
            parts.append(guesses.softmax(-1) * 3 * in_sight)
        return Reading(torch.cat(parts, dim=-1), None)

    def decide(
        self, cues: Tensor, seen: Tensors, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The actions' log probabilities, the values, and the policy's last state."""
        logits, values, state = self.policy(
            cues[..., : self._policy_size], seen.get("image"), state
        )
        if self.sizes.mask:
            masked = functional.pad(seen["action_mask"] == 0, (0, self.sizes.stops))
            logits = logits.masked_fill(masked, _MASKED)
        return logits.log_softmax(-1), values, state

    def centred(self, features: Tensor) -> Tensor:
        if not self.settings.centre:
            return features
        moved = features - self.settings.centre * self.mean_feature
        in_sight = features.norm(dim=-1, keepdim=True) > 0
        return moved.mul_(in_sight / moved.norm(dim=-1, keepdim=True).clamp(min=1e-12))

    def doubts(self, logits: Tensor) -> Tensor:
        """What comes off each view's score in the integration, from its own class logits."""
        logs = logits.movedim(-1, 0).log_softmax(0)  # as in `chances`
        return -self.settings.doubt * (logs.exp() * logs).sum(dim=0)

    def actor(self) -> Policy:
        return Actor(self)

    @torch.no_grad()
    def weights(
        self, seen: Observation, texts: np.ndarray, without: Collection[str] = ()
    ) -> np.ndarray:
        """Each view's alpha. `without` masks parts of q_t: concept, frames, move or belief."""
        reading, doubts = self._encode_evidence(seen, texts, without)
        return self.integration(reading.for_answer(doubts.shape[1]), doubts).cpu().numpy()

    def fusion(self, without: Collection[str] = ()) -> Fusion:
        center = self.settings.centre * self.mean_feature.cpu().numpy()

        def fuse(observations: Observation, texts: np.ndarray) -> Answer:
            weights = self.weights(observations, texts, without)
            return centred(weighted(lambda *_: weights), center)(observations, texts)

        @torch.no_grad()
        def fuse_prefixes(observations: Observation, texts: np.ndarray) -> PrefixAnswers:
            evidence = self._encode_evidence(observations, texts, without)
            weights = compute_prefix_weights(self.integration, *evidence).cpu().numpy()
            weights = in_sight_only(weights.swapaxes(0, 1), observations).swapaxes(0, 1)
            features = less_centre(observations["feature"], center)
            return PrefixAnswers(compute_class_logits(weights @ features, texts), lambda: weights)

        return PrefixFusion(fuse, fuse_prefixes)

    def _encode_evidence(
        self, observations: Observation, texts: np.ndarray, without: Collection[str]
    ) -> tuple[Reading, Tensor]:
        """Return the integration's inputs, q_t and the doubts, with the parts `without` masked."""
        tensors = self.tensors(observations | {"texts": texts})
        reading = self.read(tensors)
        if "belief" in without:  # move the belief into `cues`, where it is overwritten
            reading = Reading(reading.for_policy(), None)
        for part in without:
            columns = self._columns(part)
            reading.cues[..., columns] = 3 / self.sizes.poses if part == "belief" else 0
        scaled_features = get_logit_scale(texts) * self.centred(tensors["feature"])
        doubts = self.doubts(scaled_features @ tensors["texts"].T)
        if "concept" in without:
            doubts.zero_()
        return reading, doubts

    def _columns(self, part: str) -> slice:
        frames = self._own_size + self.sizes.top_k
        pose = frames + self.sizes.views - 1
        columns = {
            "move": slice(self.sizes.axes),
            "concept": slice(self._own_size, frames),
            "frames": slice(frames, pose),
            "belief": slice(pose, None),
        }
        require_choice("a part of q_t", part, columns)
        return columns[part]

    def _similarities(self, seen: Tensors) -> Tensor:
        return torch.cat([seen["concept"], seen["frames"]], dim=-1)


def _in_sight(seen: Tensors) -> Tensor:
    return (
        seen["box"].any(dim=-1)
        if "box" in seen
        else torch.ones_like(seen["step"], dtype=torch.bool)
    )


class Actor:
    """An agent's `Policy`: its likeliest action, or a sample if there is a generator."""

    def __init__(self, agent: Agent, rng: np.random.Generator | None = None) -> None:
        self._agent, self._rng = agent, rng
        self._state: Tensor | None = None
        self._belief: Belief | None = None

    @torch.no_grad()
    def __call__(self, observation: Observation) -> np.ndarray:
        if not observation["step"].any():
            self._state, self._belief = None, None
        seen = self._agent.tensors({key: values[:, None] for key, values in observation.items()})
        reading = self._agent.read(seen, self._belief)
        log_probabilities, _, self._state = self._agent.decide(
            reading.for_policy(), seen, self._state
        )
        self._belief = reading.belief
        scores = log_probabilities[:, 0].cpu().numpy()
        if self._rng is not None:
            scores = scores + self._rng.gumbel(size=scores.shape)
        return scores.argmax(axis=1)
