"""Your own fusion: views count by how far their best class is ahead of the second."""

import numpy as np

from activeview.agents.episodes import weighted
from activeview.analysis.evaluation import evaluate
from activeview.analysis.results import table
from activeview.analysis.scoring import Method
from activeview.envs.settings import EnvSettings


def margin_weights(seen, texts):  # the views so far, and the prompts' features (classes, dim)
    cosines = np.sort(seen["feature"] @ texts.T)  # (episodes, views, classes)
    margins = cosines[..., -1] - cosines[..., -2] + 1e-6
    return margins / margins.sum(axis=1, keepdims=True)


def diagonal(seen):  # a policy: two rows and two columns onwards in every episode
    return np.full(len(seen["step"]), 24)


mine = Method("margin", diagonal, weighted(margin_weights))
print(table(evaluate(EnvSettings(data="starter:small"), methods=[mine])))
