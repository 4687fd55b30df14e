"""The agent's networks. Tensors are (episodes, views, ...) throughout."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from activeview.agents.gru import gru

ATTENTION_WIDTH, ATTENTION_HEADS = 32, 2
_MAX_BROADCAST_VIEWS = 12  # above this, torch's fused attention kernel is faster


def chances(logits: Tensor) -> Tensor:
    """The softmax over a short last axis, which a CPU does far sooner over a first one."""
    return logits.movedim(-1, 0).softmax(0).movedim(0, -1)


class Standardise(nn.Module):
    """Cosines differ by hundredths, so inputs are scaled by the spread in one first batch."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def fit(self, values: Tensor) -> None:
        spread, mean = torch.std_mean(values, dim=0)
        self.mean.copy_(mean)
        self.spread.copy_(torch.where(spread > 1e-6, spread, 1))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread


class PoseProbe(nn.Module):
    """A linear guess at a view's pose. The true pose trains it, and is never its input."""

    def __init__(self, dim: int, poses: int) -> None:
        super().__init__()
        self.standardise, self.linear = Standardise(dim), nn.Linear(dim, poses)

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(self.standardise(features))


class ImageEncoder(nn.Module):
    """Three convolutions and a linear layer."""

    def __init__(self, side: int, size: int) -> None:
        super().__init__()
        self.side = side
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 32, 8, stride=4), nn.ReLU()),
            *(nn.Conv2d(32, 64, 4, stride=2), nn.ReLU()),
            *(nn.Conv2d(64, 32, 3), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(self.flat_size(side), size), nn.ReLU()),
        )

    @staticmethod
    def flat_size(side: int) -> int:
        return 32 * (((side - 8) // 4 + 1 - 4) // 2 + 1 - 2) ** 2

    def forward(self, images: Tensor) -> Tensor:
        """From uint8 (episodes, views, H, W, 3)."""
        pixels = shrink(images.flatten(0, 1), self.side).permute(0, 3, 1, 2)
        return self.layers(pixels / 255).unflatten(0, images.shape[:2])


def shrink(images: Tensor, side: int) -> Tensor:
    """From uint8 (N, H, W, 3) to uint8 (N, side, side, 3)."""
    if images.shape[1:3] == (side, side):
        return images
    pixels = images.permute(0, 3, 1, 2)
    pixels = pixels if pixels.is_cpu else pixels.float()  # only the CPU resizes bytes
    small = functional.interpolate(pixels, side, mode="bilinear", antialias=True)
    return small.round().byte().permute(0, 2, 3, 1)


class RecurrentPolicy(nn.Module):
    """One GRU layer under a linear actor and a linear critic."""

    def __init__(self, cue_size: int, image_size: int, hidden: int, actions: int) -> None:
        super().__init__()
        self.cue_encoder = nn.Sequential(nn.Linear(cue_size, hidden), nn.ReLU())
        self.image_encoder = ImageEncoder(image_size, hidden) if image_size else None
        self.memory = nn.GRU(hidden * (2 if image_size else 1), hidden)
        self.actor, self.critic = nn.Linear(hidden, actions), nn.Linear(hidden, 1)
        nn.init.orthogonal_(self.actor.weight, gain=0.01)
        nn.init.zeros_(self.actor.bias)

    def forward(
        self, cues: Tensor, images: Tensor | None, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The actions' logits, the values, and the GRU's last state."""
        inputs = self.cue_encoder(cues.transpose(0, 1).contiguous())
        if self.image_encoder is not None:
            inputs = torch.cat([inputs, self.image_encoder(images).transpose(0, 1)], dim=-1)
        states = gru(self.memory, inputs, state)
        return self.actor(states).transpose(0, 1), self.critic(states)[..., 0].T, states[-1]


class EvidenceIntegration(nn.Module):
    """Self-attention over an episode's q_t, giving each view its weight alpha."""

    def __init__(self, cue_size: int) -> None:
        super().__init__()
        width = ATTENTION_WIDTH
        self.embedding = nn.Sequential(nn.Linear(cue_size, width), nn.ReLU())
        self.attention = nn.MultiheadAttention(width, ATTENTION_HEADS)
        self.score = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, cues: Tensor, doubts: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Return the views' weights (episodes, views).

        Args:
            cues: (episodes, views, size), the q_t.
            doubts: (episodes, views), subtracted from the views' scores.
            lengths: (episodes, 1). If given, each episode's views after so many are padding.
        """
        scores = self.score_views(cues, lengths) - doubts.T
        if lengths is not None:
            view_indices = torch.arange(len(scores), device=scores.device)
            scores = scores.masked_fill(view_indices[:, None] >= lengths.T, -torch.inf)
        return scores.softmax(dim=0).T

    def score_views(self, cues: Tensor, context_lengths: Tensor | None = None) -> Tensor:
        """Return (views, episodes) scores. Episodes are last, as the longer axis to vectorize over.

        Args:
            context_lengths: (episodes or 1, views or 1), how many of the first views each view
                attends to. By default, all of them.
        """
        attention = self.attention
        episode_count, view_count, _ = cues.shape
        tokens = _by_column(self.embedding[0], cues.transpose(0, 1).flatten(0, 1).T).relu()
        projected = attention.in_proj_bias[:, None].addmm(attention.in_proj_weight, tokens)
        projected = projected.view(3, ATTENTION_HEADS, -1, view_count, episode_count)
        attended = _attend(projected, context_lengths).reshape_as(tokens)
        tokens = tokens + _by_column(attention.out_proj, attended)
        scores = _by_column(self.score[2], _by_column(self.score[0], tokens).relu())
        return scores.view(view_count, episode_count)


def _attend(projected: Tensor, context_lengths: Tensor | None) -> Tensor:
    """Apply attention to queries, keys and values stacked as (3, heads, width, views, episodes)."""
    _, _, head_width, view_count, _ = projected.shape
    if context_lengths is None and view_count <= _MAX_BROADCAST_VIEWS:
        # Each is (heads, width, queries or 1, keys or 1, episodes).
        queries, keys, values = projected.unsqueeze(3)
        queries = queries.transpose(2, 3) * head_width**-0.5
        return ((queries * keys).sum(dim=1, keepdim=True).softmax(dim=3) * values).sum(dim=3)
    mask = None
    if context_lengths is not None:
        mask = torch.arange(view_count, device=projected.device) < context_lengths[:, None, :, None]
    queries, keys, values = projected.permute(0, 4, 1, 3, 2).contiguous()
    return functional.scaled_dot_product_attention(queries, keys, values, mask).permute(1, 3, 2, 0)


def _by_column(layer: Any, columns: Tensor) -> Tensor:
    """A linear layer's outputs, with a column for each input."""
    return layer.bias[:, None].addmm(layer.weight, columns)
