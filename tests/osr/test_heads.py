import numpy as np
import pytest
import torch
from scipy.special import expit, log_softmax

from activeview.errors import ActiveViewError
from activeview.osr import HeadSettings, Hierarchy, all_scores, auroc, train_heads
from activeview.osr.heads import Heads

PROTOTYPES = np.array([[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1]], bool)
LABELS = np.arange(90) % 3
QUICK = {"epochs": 12, "batch": 32, "hidden": 32, "learning_rate": 1e-2}


def blobs(labels, seed):
    """Each class lights its own four dimensions. Class 3 is unknown."""
    noise = np.random.default_rng(seed).normal(0, 0.2, (len(labels), 16))
    return np.eye(4).repeat(4, axis=1)[labels] + noise


def trained(prototypes=PROTOTYPES, val_labels=LABELS, scale=1, **settings):
    train, val = scale * blobs(LABELS, 0), scale * blobs(LABELS, 1)
    return train_heads(train, LABELS, val, val_labels, prototypes, HeadSettings(**QUICK | settings))


@pytest.mark.parametrize("prototypes", [PROTOTYPES, None], ids=["attributes", "none"])
@pytest.mark.parametrize("classifier", ["softmax", "arpl", "kpf"])
def test_every_classifier_learns_and_every_score_is_higher_for_knowns(classifier, prototypes):
    heads = trained(prototypes, classifier=classifier)
    hierarchy = None if prototypes is None else Hierarchy.build(prototypes)
    outputs = heads.outputs(blobs(LABELS, 2))
    known = all_scores(outputs, hierarchy)
    unknown = all_scores(heads.outputs(blobs([3] * 50, 3)), hierarchy)
    assert ("mcas" in known) == (prototypes is not None)
    for name, (score, label) in known.items():
        assert (label == LABELS).all()
        if (classifier, name) != ("arpl", "energy"):  # which mostly measures the embedding's length
            assert auroc(score, unknown[name].score) > 0.9, name
    if prototypes is not None:
        assert ((outputs.attributes > 0.5) == prototypes[LABELS]).all()


@pytest.mark.parametrize(("classifier", "sign", "margin"), [("arpl", 1, 1), ("kpf", -1, 0)])
def test_the_loss_is_the_papers(classifier, sign, margin):
    heads = Heads(16, 3, 4, HeadSettings(classifier=classifier, hidden=8)).eval()
    heads.classifier.radius.data.fill_(0.1)
    features = torch.tensor(blobs(LABELS, 0), dtype=torch.float32)
    with torch.no_grad():
        loss, _ = heads.loss(features, torch.tensor(LABELS), torch.tensor(PROTOTYPES).float())
        f, a = heads.embedding(features).numpy(), expit(heads.attribute_head(features).numpy())
    points, own = heads.classifier.points.detach().numpy(), (np.arange(90), LABELS)
    squares = np.square(f[:, None] - points).sum(axis=2) / 8
    log_p = log_softmax(sign * (squares - f @ points.T), axis=1)
    expected = (
        -(0.7 * log_p[own] + 0.3 * log_p.mean(axis=1))
        + 0.1 * np.maximum(0, squares[own] - 0.1 + margin)
        - 0.5 * np.log(np.where(PROTOTYPES[LABELS], a, 1 - a)).sum(axis=1)
    )
    assert loss.item() == pytest.approx(expected.mean(), rel=1e-5)


def test_the_seed_alone_decides_and_the_callers_stream_is_left_alone():
    stream = torch.get_rng_state()
    first, again, other = (trained(seed=s).outputs(blobs([0], 5)).logits for s in (1, 1, 2))
    assert (first == again).all() and (first != other).any()
    assert torch.equal(stream, torch.get_rng_state())


def test_the_scale_of_the_features_does_not_matter():
    views = blobs(LABELS, 2).reshape(9, 10, 16)
    small = trained(scale=0.01).outputs(0.01 * views).logits
    assert small.shape == (9, 10, 3)
    assert small == pytest.approx(trained().outputs(views).logits, abs=1e-3)


def test_the_epoch_that_is_best_on_validation_is_kept():
    """Against wrong validation labels every epoch is worse than the first."""
    kept, first = (trained(val_labels=(LABELS + 1) % 3, epochs=epochs) for epochs in (6, 1))
    assert (kept.outputs(blobs([0], 5)).logits == first.outputs(blobs([0], 5)).logits).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"scale": np.nan}, "finite"), ({"val_labels": LABELS - 1}, "val_labels must be")],
)
def test_unusable_data_is_refused(change, message):
    with pytest.raises(ActiveViewError, match=message):
        trained(**change)
