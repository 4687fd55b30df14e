"""How the work of training and evaluation grows with the views, in operation counts."""

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from activeview.agents.answers import compute_prefix_answers
from activeview.agents.fusions import FUSIONS, centred, turned180
from activeview.agents.ppo import Trainer
from activeview.agents.settings import AgentSettings
from activeview.analysis.scoring import Method, score_methods

SETTINGS = AgentSettings(updates=1, batch=4, hidden=8, outlines=False)


class ElementCounter(TorchDispatchMode):
    """Counts the operations that are not views, and the elements of their outputs."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        outputs = operation(*arguments, **(keywords or {}))
        if not operation.is_view:
            tensors = [leaf for leaf in tree_leaves(outputs) if isinstance(leaf, torch.Tensor)]
            self.sizes.append(sum(tensor.numel() for tensor in tensors))
        return outputs


def count_work(function):
    """Return the counts for one call. The math backend makes the attention matrices visible."""
    with (
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as flops,
        ElementCounter() as elements,
    ):
        function()
    return {
        "flops": flops.get_total_flops(),
        "elements": sum(elements.sizes),
        "largest_tensor": max(elements.sizes),
        "operations": len(elements.sizes),
    }


def count_update(world):
    trainer = Trainer(world, SETTINGS)
    return count_work(lambda: trainer.update(0))


def count_evaluation(world):
    agent = Trainer(world, SETTINGS).agent
    method = Method("agent", agent.actor(), agent.fusion(), agent.obs)
    return count_work(lambda: score_methods(world, [method], world.prepare()[:4], starts=1))


@pytest.mark.parametrize("count", [count_update, count_evaluation])
def test_work_grows_no_faster_than_one_attention_pass(world, count):
    short = count(world(views=36, device="cpu"))
    long = count(world(views=144, device="cpu"))
    for name in ("flops", "elements", "largest_tensor"):
        assert short[name] < long[name] <= 4**2 * short[name], name
    assert long["operations"] <= 4 * short["operations"]


class CountingArray(np.ndarray):
    """Adds the sizes of every ufunc's inputs to `element_count`, for itself and derived arrays."""

    element_count = 0

    def __array_ufunc__(self, ufunc, method, *inputs, out=None, **keywords):
        CountingArray.element_count += sum(np.size(values) for values in inputs)
        if out is not None:
            keywords["out"] = tuple(map(np.asarray, out))
        return getattr(ufunc, method)(*map(np.asarray, inputs), **keywords).view(CountingArray)


@pytest.mark.parametrize("name", FUSIONS)
def test_builtin_fusion_work_is_linear_in_views(name):
    rng = np.random.default_rng(0)
    fusion = centred(turned180(FUSIONS[name]), np.full(8, 0.1))
    counts = []
    for view_count in (36, 144):
        features, turned = rng.normal(size=(2, 3, view_count, 8)).view(CountingArray)
        steps = np.tile(np.arange(view_count), (3, 1))
        observations = {"feature": features, "turned": turned, "step": steps}
        CountingArray.element_count = 0
        compute_prefix_answers(fusion, observations, rng.normal(size=(4, 8)))
        counts.append(CountingArray.element_count)
    assert counts[1] / counts[0] == pytest.approx(4, rel=0.02)
