"""A Bayes filter over the grid's rows. The moves are known, so only the first row is in doubt."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from activeview.agents.motion import MotionModel
from activeview.agents.networks import chances
from activeview.render.camera import GRID_SIDE


class Belief(NamedTuple):
    logits: Tensor  # (episodes, views, first rows): from the views up to this one
    rows: Tensor  # the same shape: where this view is, if the episode began in that row
    outline: Tensor | None  # of the last view

    def filtered(self) -> Tensor:
        """(episodes, views, 12): each view's row, as believed when it was seen."""
        return _by_row(chances(self.logits), self.rows)

    def smoothed(self, count: int, context_lengths: Tensor | None = None) -> Tensor:
        """Return the row distributions (episodes, count, 12) of the first `count` views.

        Args:
            context_lengths: (episodes or 1, count or 1), how many of the first views each
                distribution is conditioned on. By default, `count`.
        """
        rows = self.rows[:, :count]
        if context_lengths is None:
            logits = self.logits[:, count - 1, None]
        else:
            logits = self.logits.take_along_dim(context_lengths[..., None] - 1, dim=1)
        return _by_row(chances(logits).expand_as(rows), rows)


class Reading(NamedTuple):
    """What the agent makes of an episode's views."""

    cues: Tensor  # (episodes, views, size): q_t, less any belief
    belief: Belief | None

    def for_policy(self) -> Tensor:
        if self.belief is None:
            return self.cues
        return torch.cat([self.cues, 3 * self.belief.filtered()], dim=-1)

    def for_answer(self, count: int, context_lengths: Tensor | None = None) -> Tensor:
        """Return q_t of the first `count` views, with the belief of `Belief.smoothed`."""
        if self.belief is None:
            return self.cues[:, :count]
        belief = self.belief.smoothed(count, context_lengths)
        return torch.cat([self.cues[:, :count], 3 * belief], dim=-1)


def _by_row(shares: Tensor, rows: Tensor) -> Tensor:
    return shares.new_zeros(*rows.shape[:2], GRID_SIDE).scatter_add_(-1, rows, shares)


class RowFilter(nn.Module):
    next_row: Tensor  # (moves, rows)

    def __init__(self, moves: int, first_rows: int, outlines: bool) -> None:
        super().__init__()
        self._side = math.isqrt(moves)
        self.register_buffer("next_row", torch.zeros(moves, first_rows, dtype=torch.int64))
        self.motion = MotionModel(moves) if outlines else None

    def forward(
        self, seen: dict[str, Tensor], guesses: Tensor | None, earlier: Belief | None = None
    ) -> Belief:
        """`guesses` are each view's logits of its row. `earlier` is of the views before `seen`."""
        cells = ((seen["move"] + 1) * (self._side // 2)).round().long()
        moves, outlines = cells[..., 0] * self._side + cells[..., 1], seen.get("outline")
        logits, rows, before = [], [], None if earlier is None else earlier.outline
        for view, move in enumerate(moves.unbind(1)):
            after = None if outlines is None else outlines[:, view]
            if view == 0 and earlier is None:
                row = torch.arange(self.next_row.shape[1], device=move.device).expand(len(move), -1)
                evidence = torch.zeros(row.shape, device=move.device)
            else:
                if earlier is not None and view == 0:
                    evidence, row = earlier.logits[:, -1], earlier.rows[:, -1]
                if self.motion is not None:
                    evidence = evidence + self.motion(before, after, move).gather(1, row)
                row = self.next_row[move[:, None], row]
            if guesses is not None:
                evidence = evidence + guesses[:, view].gather(1, row)
            logits.append(evidence)
            rows.append(row)
            before = after
        return Belief(torch.stack(logits, dim=1), torch.stack(rows, dim=1), before)
