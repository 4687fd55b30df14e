"""Elevation from motion: how an outline changes under a known move says where the camera is.

That is geometry, not appearance, so it holds for classes that training never saw. It is learnt
from the training objects and from random convex shapes, of which there is no end.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from activeview.agents.cuda_graphs import replayed
from activeview.perception.outlines import DIRECTIONS, OUTLINE_SIZE
from activeview.render.camera import GRID_FOV, GRID_POSES, GRID_SIDE, GRID_TWINS, GRID_VIEWS

_WIDTH, _BATCH, _RATE, _SHAPES, _CORNERS = 128, 512, 0.01, 4000, 8
_COVERED_SHARE, _SQUARE_SIDE, _JITTER = 0.2, 1 / 3, 0.004
_DIRECTIONS = torch.from_numpy(DIRECTIONS)


class MotionModel(nn.Module):
    """From the outlines before and after a move, the logits of the row that it started in."""

    def __init__(self, moves: int) -> None:
        super().__init__()
        # Each move compares other directions, so each has a first layer of its own.
        self.comparisons = nn.Parameter(0.1 * torch.randn(moves, 2 * OUTLINE_SIZE + 1, _WIDTH))
        self.rows = nn.Sequential(
            nn.Linear(_WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, GRID_SIDE)
        )

    def forward(self, before: Tensor, after: Tensor, moves: Tensor) -> Tensor:
        """Outlines (N, 24) and moves (N,)."""
        inputs = _inputs(before, after)
        size = inputs.shape[1]
        chosen = moves[:, None] * size + torch.arange(size, device=moves.device)
        table = self.comparisons.flatten(0, 1)
        mismatches = functional.embedding_bag(chosen, table, mode="sum", per_sample_weights=inputs)
        return self.rows(mismatches.abs())

    def for_every_move(self, before: Tensor, after: Tensor) -> Tensor:
        """The same from (moves, N, 24), which trains several times as fast."""
        return self.rows((_inputs(before, after) @ self.comparisons).abs())


def _inputs(before: Tensor, after: Tensor) -> Tensor:
    scaled = torch.cat([(before + after - 1.2) * 2, (after - before) * 10], dim=-1)
    return functional.pad(scaled, (0, 1), value=1.0)


def fit_motion(model: MotionModel, objects: np.ndarray, next_view: np.ndarray, steps: int) -> None:
    """`objects` holds outlines (objects, 144, 24), and `next_view` is (start views, moves)."""
    real, device = torch.from_numpy(objects), model.comparisons.device
    grids = torch.cat([_shape_outlines(), real[torch.randint(len(real), (_SHAPES // 3,))]])
    grids, reached = grids.to(device), torch.from_numpy(next_view).to(device)
    moves, directions = torch.arange(reached.shape[1], device=device), _DIRECTIONS.to(device)
    size, parameters = (len(moves), math.ceil(_BATCH / len(moves))), dict(model.named_parameters())

    def gradients(_: dict[str, Tensor]) -> dict[str, Tensor]:
        owners, views = (torch.randint(len(each), size, device=device) for each in (grids, reached))
        rows = owners * GRID_VIEWS + torch.stack([views, reached[views, moves[:, None]]])
        pair = _disturbed(functional.embedding(rows, grids.flatten(0, 1)), directions)
        logits = model.for_every_move(*pair).flatten(0, 1)
        loss = functional.cross_entropy(logits, (views // GRID_SIDE).flatten())
        return dict(zip(parameters, torch.autograd.grad(loss, [*parameters.values()]), strict=True))

    optimiser = torch.optim.AdamW(parameters.values(), fused=True)
    of_a_new_batch = replayed(gradients, device)
    for step in trange(steps, desc="Learning motion", unit="step", leave=False, delay=2):
        for name, gradient in of_a_new_batch({}).items():
            parameters[name].grad = gradient.contiguous()
        optimiser.param_groups[0]["lr"] = _RATE * min(10 * (step + 1), steps - step) / steps
        optimiser.step()
    optimiser.zero_grad()


def _shape_outlines() -> Tensor:
    """(shapes, 144, 24), of hulls that range from round to boxy, and from solid to flat or thin."""
    points = torch.rand(_SHAPES, _CORNERS, 3) * 2 - 1
    points = points.sign() * points.abs() ** (1.5 * torch.rand(_SHAPES, 1, 3) ** 2)
    for chances in ([0.85, 0.15, 0.5], [0.6, 0.0, 0.4]):  # made things are often symmetric
        mirrors = torch.where(torch.rand(_SHAPES, 1, 3) < torch.tensor(chances), -1, 1)
        points = torch.cat([points, points * mirrors], dim=1)
    points *= 1 - 0.98 * torch.rand(_SHAPES, 1, 3) ** 2
    points -= (points.amax(dim=1, keepdim=True) + points.amin(dim=1, keepdim=True)) / 2
    return point_outlines(points / points.norm(dim=-1).amax(dim=1)[:, None, None])


def point_outlines(points: Tensor) -> Tensor:
    """From points (shapes, N, 3) in the unit sphere to their outlines (shapes, 144, 24)."""
    traced = torch.empty(GRID_VIEWS, OUTLINE_SIZE, len(points))
    cameras = torch.from_numpy(np.linalg.inv(GRID_POSES)).float()
    columns = functional.pad(points, (0, 1), value=1.0).permute(2, 1, 0).flatten(1)
    for view in np.flatnonzero(np.arange(GRID_VIEWS) < GRID_TWINS):
        seen = cameras[view] @ columns
        flat = seen[:2] / (-seen[2] * math.tan(math.radians(GRID_FOV / 2)))
        traced[view] = (_DIRECTIONS.T @ flat).view(OUTLINE_SIZE, -1, len(points)).amax(dim=1)
        traced[GRID_TWINS[view]] = traced[view].roll(OUTLINE_SIZE // 2, 0)  # turned by 180 degrees
    return traced.permute(2, 0, 1).contiguous()


def _disturbed(outlines: Tensor, directions: Tensor) -> Tensor:
    """Some with an occluding square, so that the model learns when to doubt."""
    draws = torch.rand(*outlines.shape[:-1], 3, device=outlines.device)
    centres = (draws[..., :2] * 2 - 1) * (1 - _SQUARE_SIDE)
    squares = centres @ directions + directions.abs().sum(dim=0) * _SQUARE_SIDE
    covered = torch.where(draws[..., 2:] < _COVERED_SHARE, outlines.maximum(squares), outlines)
    return covered + _JITTER * torch.randn_like(covered)
