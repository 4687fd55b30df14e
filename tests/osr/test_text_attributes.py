import numpy as np
from scipy.special import softmax

from activeview.osr.text_attributes import COMMON, LISTED, TextAttributes

DIM = len(COMMON) + 3
AXES = np.eye(DIM, dtype=np.float32)
TEXT = TextAttributes(lambda prompts: AXES[: len(prompts)])  # an axis for each attribute


def test_every_listed_attribute_is_a_common_one():
    assert len(set(COMMON)) == len(COMMON)
    assert {name for names in LISTED.values() for name in names} <= set(COMMON)


def test_a_class_has_its_listed_attributes_or_those_that_its_name_is_made_of():
    texts = np.stack([AXES[3] + AXES[40] + AXES[-1]] * 2) / 3**0.5
    found = TEXT.prototypes(["gadget", "table"], texts)
    assert found.of_class(0) == [COMMON[3], COMMON[40]]
    assert set(found.of_class(1)) == set(LISTED["table"])
    assert np.flatnonzero(TEXT.probabilities(texts[0]) > 0.5).tolist() == [3, 40]


def test_the_score_is_the_odds_of_the_best_name_against_the_attributes():
    features = np.random.default_rng(0).normal(0, 0.02, (5, DIM))
    shares = softmax(100 * features, axis=1)
    score, label = TEXT.score(features, AXES[-3:])
    np.testing.assert_allclose(np.exp(score), shares[:, -3:].max(1) / shares[:, :-3].sum(1), 1e-5)
    assert (label == features[:, -3:].argmax(axis=1)).all()
