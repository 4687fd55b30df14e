"""The square that can cover part of a view."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from activeview.render.camera import GRID_VIEWS

if TYPE_CHECKING:
    import torch


def draw_occluders(
    images: "np.ndarray | torch.Tensor",
    views: np.ndarray,
    seed: int | Sequence[int | None],
    share: float,
) -> None:
    """Paint over each image (N, S, S, 3) its view's square, `share` of the side wide.

    The seed is the object's, so a view always has the same place and colour for its square. Images
    of several objects take a seed each, and None leaves an image clear.
    """
    size = images.shape[1]
    side = round(size * share)
    seeds = seed if isinstance(seed, Sequence) else [seed] * len(images)
    # PCG64's raw stream is frozen across NumPy versions, unlike a Generator's methods.
    draws = {
        one: np.random.PCG64(one).random_raw(GRID_VIEWS * 5).reshape(-1, 5) / 2.0**64
        for one in set(seeds) - {None}
    }
    covered = [at for at, one in enumerate(seeds) if one is not None]
    chosen = np.reshape([draws[seeds[at]][views[at]] for at in covered], (-1, 5))
    squares = np.c_[covered, chosen * ([size - side + 1] * 2 + [256] * 3)].astype(np.int64)
    if isinstance(images, np.ndarray):
        for at, top, left, *colour in squares.tolist():
            images[at, top : top + side, left : left + side] = colour
    else:
        _paint_tensor(images, squares, side)


def _paint_tensor(images: "torch.Tensor", squares: np.ndarray, side: int) -> None:
    """All at once, from rows of image, top, left, red, green and blue."""
    import torch

    from activeview.render.transfer import to_device

    table = to_device(squares, images.device)[:, None, None]
    steps = torch.arange(side, device=images.device)
    rows, columns = table[..., 1] + steps[:, None], table[..., 2] + steps
    images[table[..., 0], rows, columns] = table[..., 3:].to(images.dtype)
