"""The integration's weights for every prefix of an episode, at the cost of a few attention passes.

Attention within a prefix is bidirectional, and the belief in q_t is smoothed over the prefix, so
exact weights take one pass for each prefix length. Longer prefixes therefore share a pass: see
`list_prefix_blocks`.
"""

import torch
from torch import Tensor

from activeview.agents.belief import Reading
from activeview.agents.networks import EvidenceIntegration

MAX_EXACT_LENGTH = 12  # every prefix of up to this many views has exact weights


def list_prefix_blocks(view_count: int) -> list[range]:
    """Partition the prefix lengths from 2 to `view_count` into ranges that share one pass.

    The weights are exact at the start of each range. From MAX_EXACT_LENGTH on the starts double,
    so the passes cost a constant multiple of the longest one.
    """
    blocks = []
    start = 2
    while start <= view_count:
        stop = start + 1 if start < MAX_EXACT_LENGTH else 2 * start
        blocks.append(range(start, min(stop, view_count + 1)))
        start = stop
    return blocks


def compute_prefix_weights(
    integration: EvidenceIntegration, reading: Reading, doubts: Tensor
) -> Tensor:
    """Return (episodes, prefixes, views) weights, where row t is zero after view t.

    In a block's pass, the first `block.start` views have one another as context. Each later view
    has the views up to itself, so no row depends on a view outside its prefix.

    Args:
        doubts: (episodes, views), subtracted from the views' scores.
    """
    episode_count, view_count = doubts.shape
    lengths = torch.arange(1, view_count + 1, device=doubts.device)
    scores = doubts.new_zeros(view_count, view_count, episode_count)
    for block in list_prefix_blocks(view_count):
        context_lengths = None
        if len(block) > 1:
            context_lengths = lengths[None, : block[-1]].clamp(min=block.start)
        cues = reading.for_answer(block[-1], context_lengths)
        block_scores = integration.score_views(cues, context_lengths)
        scores[block.start - 1 : block[-1], : block[-1]] = block_scores
    future_mask = lengths > lengths[:, None]
    scores = (scores - doubts.T).masked_fill_(future_mask[..., None], -torch.inf)
    return scores.softmax(dim=1).permute(2, 0, 1).contiguous()
