import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, ward

from activeview.perception.token_merging import MergingViT, merge_tokens
from activeview.perception.vit import ClassTokenViT
from tests.perception import tiny_clip


def test_merge_tokens_matches_scipy_ward():
    rng = np.random.default_rng(0)
    original = rng.standard_normal((60, 8), np.float32)
    is_background = rng.random(60) < 0.6
    offsets = np.array([0, 25, 60])
    target_counts = np.array([4.0, 9.0])
    tokens = original.copy()
    sizes = np.ones(60, np.float32)
    merge_tokens(tokens, sizes, is_background, offsets, target_counts)

    expected_tokens = original.copy()
    expected_sizes = (~is_background).astype(np.float32)
    for start, end, count in zip(offsets, offsets[1:], target_counts, strict=False):
        indices = start + np.flatnonzero(is_background[start:end])
        labels = fcluster(ward(original[indices]), count, "maxclust")
        for members in (indices[labels == label] for label in set(labels)):
            expected_tokens[members[0]] = original[members].mean(axis=0)
            expected_sizes[members[0]] = len(members)
    assert np.array_equal(sizes, expected_sizes)
    assert tokens[sizes > 0] == pytest.approx(expected_tokens[sizes > 0], abs=1e-5)


@torch.no_grad()
def test_merging_vit_with_identical_tokens_is_exact(tmp_path):
    """Without position embeddings the background tokens stay equal, so merging loses nothing."""
    _, model = tiny_clip.write(tmp_path, vision={"layers": 6})
    model.visual.positional_embedding.zero_()
    pixels = torch.randn(3, 3, 32, 32)
    pixels[0, :, :24] = 0.5
    pixels[2, :, :, :8] = -1
    vit = ClassTokenViT(model.visual)
    row_counts = []
    vit.blocks[-1].qkv.register_forward_pre_hook(
        lambda _, inputs: row_counts.append(inputs[0].shape[1])
    )
    torch.testing.assert_close(MergingViT(vit)(pixels), model.visual(pixels), atol=1e-4, rtol=0)
    assert row_counts == [3 * 17 - (12 - 2) - (4 - 1)]
