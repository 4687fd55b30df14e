import subprocess
import sys

import numpy as np
import pytest
import torch
from pytorch_ood.metrics.functional import fpr_at_tpr, oscr_score
from sklearn.metrics import accuracy_score, roc_auc_score, roc_curve

from activeview.errors import DataError
from activeview.osr import accept_threshold, accuracy, auroc, fpr95, oscr


@pytest.mark.parametrize("levels", [1, 3, 10**9], ids=["constant", "ties", "distinct"])
@pytest.mark.parametrize("count", [1, 19, 20, 60, 501])
def test_metrics_agree_with_scikit_learn_and_pytorch_ood(levels, count):
    rng = np.random.default_rng(count)
    known = np.floor(rng.random(count) ** 0.5 * levels)
    unknown, correct = np.floor(rng.random(77) * levels), rng.random(count) < 0.7
    scores, is_known = np.r_[known, unknown], np.arange(count + 77) < count
    assert auroc(known, unknown) == pytest.approx(roc_auc_score(is_known, scores), abs=1e-12)
    false, true, _ = roc_curve(is_known, scores, drop_intermediate=False)
    assert fpr95(known, unknown) == pytest.approx(false[np.argmax(true >= 0.95)])
    # pytorch-ood's positives are the samples labelled -1, which for FPR95 are our knowns.
    positives = torch.tensor(-is_known.astype(int))
    assert fpr95(known, unknown) == pytest.approx(fpr_at_tpr(torch.tensor(scores), positives))
    labels, predicted = np.where(is_known, 0, -1), np.r_[~correct, np.zeros(77, int)]
    expected = oscr_score(*map(torch.tensor, (-scores, predicted, labels)))
    assert oscr(known, correct, unknown) == pytest.approx(expected, abs=1e-12)
    assert accuracy(predicted, labels) == accuracy_score(labels, predicted)


def test_cases_worked_on_paper():
    assert oscr([0.9, 0.8], [True, True], [0.2, 0.1]) == 1
    assert oscr([0.9, 0.8], [0, 0], [0.2, 0.1]) == 0
    assert oscr([1, 1], [1, 0], [1]) == 0.25
    assert auroc([np.inf, 0], [-np.inf, np.inf]) == 0.625
    assert auroc([1 + 1e-12], np.float32([1])) == 1
    assert fpr95([1 + 1e-12], np.float32([1])) == 0
    assert auroc(torch.tensor([[2.0], [3.0]]), [[1], [2]]) == 0.875


@pytest.mark.parametrize(("share", "expected"), [(0.95, 5), (0.55, 45), (0.951, 4), (1.0, 0)])
def test_the_threshold_is_the_highest_that_accepts_enough(share, expected):
    scores = np.random.default_rng(0).permutation(100)
    before = scores.copy()
    assert accept_threshold(scores, share) == expected
    assert (scores == before).all()


@pytest.mark.parametrize(
    ("bad", "message"),
    [([1, np.nan], "NaN"), ([], "empty"), ([[1, 2], [3, 4]], "shape"), (["1", "2"], "numbers")],
)
def test_scores_without_an_order_are_refused(bad, message):
    for metric in (auroc, fpr95, lambda known, unknown: oscr(known, [True, True], unknown)):
        with pytest.raises(DataError, match=f"^known_scores.*{message}"):
            metric(bad, [1, 2])
        with pytest.raises(DataError, match=f"^unknown_scores.*{message}"):
            metric([1, 2], bad)


@pytest.mark.parametrize(("marks", "message"), [([True], "has 1 values"), ([0, 3], "or false")])
def test_oscr_needs_a_truth_value_for_each_known_sample(marks, message):
    with pytest.raises(DataError, match=message):
        oscr([1, 2], marks, [0])


def test_metrics_scores_and_options_need_no_torch():
    code = (
        "from activeview.osr import auroc, mcas; import sys;"
        "from activeview.cli import osr_evaluate, osr_explain, osr_train;"
        "assert not {'torch', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
