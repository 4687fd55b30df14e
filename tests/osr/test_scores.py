import numpy as np
import pytest
from scipy.spatial.distance import cosine
from scipy.special import logsumexp, softmax

from activeview.errors import DataError
from activeview.osr import AttributeSet, Hierarchy, Outputs, all_scores, mcas, msp
from activeview.osr.reasons import reasons

# Two birds and two fish. Attributes: wings, fins, gills, red, blue, feathers.
ANIMALS = np.array(
    [[1, 0, 0, 1, 0, 1], [1, 0, 0, 0, 1, 1], [0, 1, 1, 1, 0, 0], [0, 1, 1, 0, 1, 0]], bool
)


def test_mcas_worked_on_paper():
    hierarchy = Hierarchy.build(ANIMALS, groups=2)
    assert hierarchy.groups[0] == hierarchy.groups[1] != hierarchy.groups[2] == hierarchy.groups[3]
    # The attributes outvote the fish. Among birds wings and feathers are masked: cos = 0.8 / 1.
    score, label = mcas([0.1, 0.2, 0.4, 0.3], [1, 0, 0, 0.8, 0.6, 1], hierarchy)
    assert (score, label) == (pytest.approx(0.9), 0)


def test_mcas_on_any_leading_axes_agrees_with_a_loop():
    rng = np.random.default_rng(0)
    prototypes, groups = rng.random((12, 30)) < 0.6, np.arange(12) % 3
    p, a = rng.dirichlet(np.ones(12), (5, 7)), rng.random((5, 7, 30))
    scores, labels = mcas(p, a, Hierarchy(prototypes, groups, 0.75))
    for at in np.ndindex(5, 7):
        group = groups[np.argmax(p[at] + [1 - cosine(a[at], 1.0 * row) for row in prototypes])]
        kept, totals = prototypes[groups == group].sum(axis=0) <= 3, p[at].copy()
        for c in np.flatnonzero(groups == group):
            totals[c] += 1 - cosine(a[at][kept], 1.0 * prototypes[c, kept])
        assert (scores[at], labels[at]) == (pytest.approx(totals.max()), totals.argmax())


def test_a_class_alone_in_its_group_can_still_be_known():
    hierarchy = Hierarchy.build(ANIMALS, groups=9)
    assert mcas(np.eye(4), ANIMALS, hierarchy).score == pytest.approx([2] * 4)


def test_empty_prototypes_and_attributes_give_no_nan():
    hierarchy = Hierarchy.build(np.array([[0, 0], [1, 0], [1, 0]]))
    assert mcas([0.5, 0.3, 0.2], [0, 0], hierarchy) == (0.5, 0)


def test_outputs_of_another_model_are_refused():
    with pytest.raises(DataError, match=r"\(4, 6\)"):
        mcas([1.0], np.ones(6), Hierarchy.build(ANIMALS))


def test_the_other_scores_agree_with_scipy():
    rng = np.random.default_rng(0)
    logits, cosines = 1000 + 3 * rng.normal(size=(2, 3, 4)), rng.random((2, 3, 4))
    expected = {
        "msp": softmax(logits, axis=-1).max(axis=-1),
        "mls": logits.max(axis=-1),
        "energy": logsumexp(logits, axis=-1),
        "mcm": softmax(cosines, axis=-1).max(axis=-1),
    }
    scores = all_scores(Outputs(logits), cosines=cosines)
    assert list(scores) == list(expected)
    for name, (score, label) in scores.items():
        assert score == pytest.approx(expected[name])
        assert (label == (cosines if name == "mcm" else logits).argmax(axis=-1)).all()


def test_confident_samples_do_not_tie():
    sure, surer = msp(np.float32([[20, 0], [25, 0]]))
    assert sure < surer


def test_reasons_name_what_departs_from_the_prototype_furthest_first():
    names = ("wings", "fins", "gills", "red", "blue", "feathers")
    attributes = AttributeSet(("cardinal", "jay", "snapper", "tang"), names, ANIMALS)
    found = reasons(np.array([0.9, 0.6, 0.1, 0.4, 0.8, 0.2]), 0, attributes)
    assert list(found.missing.items()) == [("feathers", 0.2), ("red", 0.4)]
    assert list(found.unexpected) == ["blue", "fins"]
    assert list(found.matching) == ["wings"]
