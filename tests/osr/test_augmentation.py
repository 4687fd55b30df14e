import numpy as np
from PIL import Image

from activeview.osr.augmentation import rand_augment


def test_the_papers_strength_changes_a_photo_but_leaves_something_to_learn():
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(8, 8, 3), dtype=np.uint8).repeat(4, axis=0).repeat(4, axis=1)
    photo = Image.fromarray(pixels)
    changed = np.stack([rand_augment(photo, 6, 30, rng) for _ in range(200)])
    assert (np.asarray(photo) == pixels).all()
    assert (changed != pixels).any(axis=(1, 2, 3)).all()
    assert np.mean(changed[:, 8:24, 8:24].std(axis=(1, 2, 3)) > 20) > 0.9
    assert (np.asarray(rand_augment(photo, 0, 30, rng)) == pixels).all()
