"""A ViT forward pass that merges similar background tokens, which are half of a rendered view.

A background patch is one that equals the image's first patch, so a photo has none to merge. Merged
tokens are averaged, and attention weighs each by the number of patches that it stands for, as in
ToMe. Each image is treated separately, so its feature does not depend on the batch.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from activeview.perception.int8_kernels import inlined_function, kernel

# (fraction of the blocks before a merge, fraction of the background patches that remain as tokens).
# Merging earlier saves more time but moves the features further.
MERGE_SCHEDULE = ((0.4, 0.5), (0.55, 0.25), (0.75, 0.1))
_NO_PAIR = np.finfo(np.float32).max


class MergingViT(nn.Module):
    """Wraps a `ClassTokenViT` whose patch embedding reads uint8 pixels."""

    def __init__(self, vit: Any) -> None:
        super().__init__()
        self.vit = vit
        block_count = len(vit.blocks)
        self._schedule = {math.ceil(depth * block_count): kept for depth, kept in MERGE_SCHEDULE}

    def forward(self, pixels: Tensor) -> Tensor:
        vit = self.vit
        patches = vit.extract_patches(pixels)
        is_background = np.pad(find_background_patches(patches.numpy()), ((0, 0), (1, 0)))
        background_counts = is_background.sum(axis=1)
        # The images' tokens are concatenated. `sizes` counts the patches merged into each token.
        tokens = vit.embed_patches(patches).flatten(0, 1)
        offsets = np.arange(len(patches) + 1) * is_background.shape[1]
        is_background = is_background.ravel()
        sizes = np.ones(len(tokens), np.float32)
        for block_index, block in enumerate(vit.blocks):
            if block_index in self._schedule:
                target_counts = np.ceil(background_counts * self._schedule[block_index])
                merge_tokens(tokens.numpy(), sizes, is_background, offsets, target_counts)
                remaining = np.flatnonzero(sizes)
                tokens = tokens[remaining]
                sizes = sizes[remaining]
                is_background = is_background[remaining]
                offsets = np.searchsorted(remaining, offsets)
            query_count = 1 if block is vit.blocks[-1] else None
            attended = _attend_per_image(block, tokens, sizes, offsets, query_count)
            tokens = block.update_tokens(tokens[offsets[:-1]] if query_count else tokens, attended)
        return vit.project(vit.norm_after(tokens))


def find_background_patches(patches: np.ndarray) -> np.ndarray:
    """Return which of `patches` (..., patches, values) equal their image's first patch."""
    return (patches == patches[..., :1, :]).all(axis=-1)


def _attend_per_image(
    block: Any, tokens: Tensor, sizes: np.ndarray, offsets: np.ndarray, query_count: int | None
) -> Tensor:
    token_counts = np.diff(offsets).tolist()
    heads = block.project_heads(tokens[None]).split(token_counts, dim=3)
    log_sizes = torch.from_numpy(np.log(sizes))[None].split(token_counts, dim=1)
    attended = [
        functional.scaled_dot_product_attention(queries[:, :, :query_count], keys, values, bias)
        for (queries, keys, values), bias in zip(heads, log_sizes, strict=True)
    ]
    return torch.cat([image[0].transpose(0, 1).flatten(1) for image in attended])


@kernel
def merge_tokens(
    tokens: np.ndarray,
    sizes: np.ndarray,
    is_background: np.ndarray,
    offsets: np.ndarray,
    target_counts: np.ndarray,
) -> None:
    """Cluster each image's background tokens in place, by Ward's method.

    Args:
        tokens: (tokens, width). A cluster's first token becomes its weighted mean.
        sizes: (tokens,). A cluster's first entry becomes its total, and the others 0.
        offsets: (images + 1,) each image's first token, then the token count.
        target_counts: (images,) the number of clusters to leave.
    """
    for image in range(len(target_counts)):
        start = offsets[image]
        indices = start + np.flatnonzero(is_background[start : offsets[image + 1]])
        count = len(indices)
        costs = np.full((count, count), _NO_PAIR)
        for first in range(count):
            for second in range(first + 1, count):
                costs[first, second] = _get_ward_cost(
                    tokens, sizes, indices[first], indices[second]
                )
        for _ in range(count - int(target_counts[image])):
            first, second = divmod(int(costs.argmin()), count)
            kept, removed = indices[first], indices[second]
            sizes[kept] += sizes[removed]
            weight = sizes[removed] / sizes[kept]
            sizes[removed] = 0
            for channel in range(tokens.shape[1]):
                tokens[kept, channel] += weight * (tokens[removed, channel] - tokens[kept, channel])
            for other in range(count):
                costs[min(other, second), max(other, second)] = _NO_PAIR
                if other != first and sizes[indices[other]]:
                    cost = _get_ward_cost(tokens, sizes, kept, indices[other])
                    costs[min(other, first), max(other, first)] = cost


@inlined_function
def _get_ward_cost(tokens: np.ndarray, sizes: np.ndarray, first: int, second: int) -> np.float32:
    """Return the increase in the within-cluster sum of squares from merging two tokens."""
    square_distance = np.float32(0)
    for channel in range(tokens.shape[1]):
        difference = tokens[first, channel] - tokens[second, channel]
        square_distance += difference * difference
    return square_distance * sizes[first] * sizes[second] / (sizes[first] + sizes[second])
