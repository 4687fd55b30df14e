import pytest
import torch
from torch import nn
from torch.nn import functional

from activeview.agents.agent import Agent, Sizes
from activeview.agents.batches import answer_logits
from activeview.agents.draws import Draws
from activeview.agents.gru import gru
from activeview.agents.networks import EvidenceIntegration
from activeview.agents.settings import AgentSettings


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_alike(ours, theirs, inputs):
    """In value and in gradient."""
    torch.testing.assert_close(ours, theirs)
    pull = torch.randn_like(ours)
    torch.testing.assert_close(*(torch.autograd.grad(one, inputs, pull) for one in (ours, theirs)))


@pytest.mark.parametrize("steps", [1, 5])
@pytest.mark.parametrize("remembers", [False, True])
def test_the_gru_is_torchs(steps, remembers):
    layer = nn.GRU(3, 4).double()
    inputs = torch.randn(steps, 7, 3, dtype=torch.float64, requires_grad=True)
    state = torch.randn(7, 4, dtype=torch.float64) if remembers else None
    theirs, _ = layer(inputs, None if state is None else state[None])
    assert_alike(gru(layer, inputs, state), theirs, [inputs, *layer.parameters()])


@pytest.mark.parametrize("views", [1, 6, 19])
def test_the_attention_is_torchs(views):
    model = EvidenceIntegration(5).double()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.3)
    cues, doubts = torch.randn(3, views, 5).double(), torch.randn(3, views).double()
    tokens = model.embedding(cues).transpose(0, 1)
    scores = model.score(tokens + model.attention(tokens, tokens, tokens)[0])[..., 0].T
    assert_alike(model(cues, doubts), (scores - doubts).softmax(-1), [*model.parameters()])


def test_cosines_give_the_answer_that_the_fused_feature_does():
    agent = Agent(AgentSettings(), Sizes(4, 2, 2, 9, 16, 12, 0, 0))
    features, texts = torch.randn(5, 4, 16), torch.randn(3, 16)
    features[0], features[1, 2] = 0, 0  # out of sight
    cues, doubts = torch.randn(5, 4, 23), torch.rand(5, 4)
    fused = (agent.integration(cues, doubts)[..., None] * features).sum(dim=1)
    evidence = {"logits": features @ texts.T, "overlaps": features @ features.mT}
    found = answer_logits(agent, evidence | {"answer_cues": cues, "doubts": doubts})
    assert_alike(found, functional.normalize(fused) @ texts.T, [*agent.integration.parameters()])


def test_gumbel_noise_never_outweighs_a_mask():
    class Extremes(Draws):
        def uniform(self, *shape):
            return torch.tensor([0, 1e-30, 1 - 1 / torch.e, 1])

    noise = Extremes(None).gumbel()
    assert noise.max() < 100
    assert noise[2].abs() < 1e-6
