"""Training as a GPU does it. Without one, a trace stands in for each CUDA graph: like a graph, it
repeats the recorded operations on the recorded tensors, and runs none of the function's Python."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from activeview.agents import batches, motion, ppo
from activeview.agents.cuda_graphs import Replay
from activeview.agents.draws import DeviceDraws, Draws
from activeview.agents.networks import shrink
from activeview.agents.ppo import Trainer
from activeview.agents.settings import PRESETS, AgentSettings
from activeview.agents.thumbnails import rendered_on_device
from activeview.agents.training import train
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world
from tests.agents.devices import CPU, DEVICES, needs_gpu

SMALL = AgentSettings(updates=4, batch=15, hidden=8)
PAPER = replace(PRESETS["paper"], updates=4, batch=4, hidden=8, image_size=36)
CASES = [
    ({}, SMALL),
    ({"stop": True, "occlusion": 0.5}, SMALL),
    ({"stop": True, "views": 20}, SMALL),  # long enough for masked attention and padding
    ({"occlusion": 0.5}, PAPER),
]


class Trace(TorchDispatchMode):
    """Refuses what would make the host wait for a GPU, or copy to it."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {
            *operation.tags
        }
        if operation is torch.ops.aten.index.Tensor:
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        assert not waits, operation
        assert operation is not torch.ops.aten.lift_fresh.default
        results = operation(*arguments, **(keywords or {}))
        self.calls.append((operation, arguments, keywords or {}, results))
        return results


def record(function, inputs):
    with torch.random.fork_rng([]), Trace() as trace:
        results = function(inputs)

    @torch.no_grad()
    def replay():
        made = {}

        def latest(tree):
            return tree_map_only(torch.Tensor, lambda old: made.get(id(old), old), tree)

        for operation, arguments, keywords, recorded in trace.calls:
            new = operation(*latest(arguments), **latest(keywords))
            for old, fresh in zip(tree_leaves(recorded), tree_leaves(new), strict=True):
                if isinstance(old, torch.Tensor):
                    made[id(old)] = fresh
        for key, fresh in latest(results).items():  # a graph overwrites its last results
            kept[key].copy_(fresh)
        return kept

    kept = {key: values.clone() for key, values in results.items()}
    return replay


def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(batches, "has_room", lambda *_: True)
    for module in (batches, motion, ppo):
        monkeypatch.setattr(module, "replayed", lambda function, _: Replay(function, record))


def history(world, settings):
    trainer = Trainer(world, settings)
    return [trainer.update(number) for number in range(settings.updates)]


def assert_alike(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours == pytest.approx(theirs, abs=tolerance)


@pytest.mark.parametrize(("more", "settings"), CASES)
def test_replayed_training_from_tables_is_the_hosts(world, monkeypatch, more, settings):
    settings = replace(settings, updates=3)
    monkeypatch.setattr(ppo, "_MOST_MOTION_STEPS", 5)
    expected = history(world(device="cpu", **more), settings)
    as_on_a_gpu(monkeypatch)
    assert_alike(history(world(device="cpu", **more), settings), expected, 1e-3)


def test_replayed_training_in_orbit_is_the_hosts(rooms, monkeypatch):
    orbit = make_world(EnvSettings(env="orbit", device="cpu", **rooms), "train")
    expected = history(orbit, SMALL)
    as_on_a_gpu(monkeypatch)
    assert_alike(history(orbit, SMALL), expected, 1e-3)


@pytest.mark.parametrize(("more", "settings"), CASES[:3])
def test_no_tensor_of_an_update_is_left_on_the_host(world, monkeypatch, more, settings):
    """The meta device has no data, so an update gets as far as reading its metrics."""

    class OneDevice(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
            tensors = [one for one in tree_leaves(arguments) if isinstance(one, torch.Tensor)]
            assert len({one.device for one in tensors if one.dim()}) < 2, operation
            return operation(*arguments, **(keywords or {}))

    class MetaDraws(Draws):
        def __init__(self, rng, device):
            self.rng = rng
            self.uniform = self.normal = lambda *shape: torch.empty(shape, device=device)
            self.permutation = lambda count: torch.arange(count, device=device)

    monkeypatch.setattr(batches, "has_room", lambda *_: True)
    monkeypatch.setattr(ppo, "choose_device", lambda _: torch.device("meta"))
    monkeypatch.setattr(ppo, "DeviceDraws", MetaDraws)
    monkeypatch.setattr(torch.optim.Adam, "step", lambda _: None)
    trainer = Trainer(world(**more), replace(settings, epochs=1, minibatches=1), fresh=False)
    with pytest.raises(NotImplementedError, match="meta tensor") as caught, OneDevice():
        trainer.update(0)
    assert any("means.tolist()" in str(entry.statement) for entry in caught.traceback)


@pytest.mark.parametrize("device", DEVICES)
def test_a_devices_draws_follow_the_seed_and_sample_the_policy(device):
    first, again, other = (DeviceDraws(np.random.default_rng(seed), device) for seed in (0, 0, 1))
    assert first.normal(9).equal(again.normal(9))
    assert not first.permutation(99).equal(other.permutation(99))
    shares = torch.tensor([0.1, 0.2, 0.7], device=device)
    chosen = (shares.log() + first.gumbel(20_000, 3)).argmax(dim=1)
    torch.testing.assert_close(chosen.bincount() / 20_000, shares, atol=0.015, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
def test_pictures_drawn_on_the_device_are_the_hosts(world, device):
    grid = world(occlusion=0.5)
    places = grid.start(np.random.default_rng(0), 20, {})
    found = rendered_on_device(grid, places, 36, device)
    assert (found.device, found.dtype) == (device, torch.uint8)
    expected = shrink(torch.from_numpy(grid.images(places)), 36)
    assert (found.to(CPU).float() - expected).abs().mean() < 0.5


@needs_gpu
@pytest.mark.parametrize(("more", "settings"), CASES)
def test_cuda_graphs_learn_what_eager_calls_do(world, monkeypatch, more, settings):
    settings = replace(settings, outlines=False)  # warming up draws on the motion model's stream
    found = history(world(device="cuda", **more), settings)
    for module in (batches, ppo):
        monkeypatch.setattr(module, "replayed", lambda function, _: function)
    assert_alike(found, history(world(device="cuda", **more), settings), 1e-3)


@needs_gpu
def test_a_run_on_a_gpu_learns_and_opens_on_the_cpu(world, tmp_path):
    seen, settings = [], AgentSettings(updates=60, batch=256, objective="reward")
    train(world(device="cuda"), settings, tmp_path, lambda _, row: seen.append(row["reward"]))
    assert seen[-1] > seen[0] + 0.05
    assert train(world(device="cpu"), settings, tmp_path).mean_feature.is_cpu
