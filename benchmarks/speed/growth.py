"""How training and evaluation time grow with the views, beside one masked attention pass."""

from collections.abc import Callable, Iterator
from functools import partial

from activeview.agents.settings import AgentSettings
from activeview.envs.settings import EnvSettings
from benchmarks.speed.harness import Row, Scope, Timing, isolated, peak_mib, repeated

VIEW_COUNTS = (6, 24, 96)
PEER = "One causal nn.MultiheadAttention pass"


def rows(scope: Scope) -> Iterator[Row]:
    """Yield the seconds for one batch, and their ratio to those at the fewest views."""
    episode_count = scope.size(AgentSettings().batch, 4)
    peer_timings = isolated(_time_attention, scope, episode_count)
    for work, measure in ("Training update", _time_updates), ("Evaluation", _time_evaluations):
        timings = isolated(measure, scope, episode_count)
        for view_count, timing, peer_timing in zip(VIEW_COUNTS, timings, peer_timings, strict=True):
            note = ""
            if view_count > VIEW_COUNTS[0]:
                note = (
                    f"{timing.seconds / timings[0].seconds:.1f}x the time of {VIEW_COUNTS[0]} "
                    f"views; the peer {peer_timing.seconds / peer_timings[0].seconds:.1f}x"
                )
            size = f"{episode_count} episodes of {view_count} views"
            yield Row(work, "library", size, timing, peer=PEER, peers=peer_timing, note=note)


def _time_call(scope: Scope, function: Callable[[], object]) -> Timing:
    """Return the mean seconds of a call, and the process's peak memory so far."""
    timing = repeated(function, 1, scope.size(1, 0))
    return Timing(1, 1 / timing.rate, peak_mib())


def _make_trainer(scope: Scope, view_count: int, episode_count: int):
    from activeview.agents.ppo import Trainer
    from activeview.envs.tasks import make_world

    settings = EnvSettings(data="starter:small", views=view_count, device=scope.device)
    world = make_world(settings, "train")
    # updates=1 keeps the motion model's fit short, and does not change the cost of an update.
    return Trainer(world, AgentSettings(updates=1, batch=episode_count, anneal=False))


def _time_updates(scope: Scope, episode_count: int) -> list[Timing]:
    trainers = (_make_trainer(scope, view_count, episode_count) for view_count in VIEW_COUNTS)
    return [_time_call(scope, partial(trainer.update, 0)) for trainer in trainers]


def _time_evaluations(scope: Scope, episode_count: int) -> list[Timing]:
    import numpy as np

    from activeview.analysis.scoring import Method, score_methods

    timings = []
    for view_count in VIEW_COUNTS:
        trainer = _make_trainer(scope, view_count, episode_count)
        agent = trainer.agent
        method = Method("agent", agent.actor(), agent.fusion(), agent.obs)
        objects = np.resize(trainer.world.prepare(), episode_count)
        evaluate = partial(score_methods, trainer.world, [method], objects, starts=1)
        timings.append(_time_call(scope, evaluate))
    return timings


def _time_attention(scope: Scope, episode_count: int) -> list[Timing]:
    import torch

    from activeview.agents.networks import ATTENTION_HEADS, ATTENTION_WIDTH

    attention = torch.nn.MultiheadAttention(ATTENTION_WIDTH, ATTENTION_HEADS, device=scope.device)

    @torch.no_grad()
    def attend(tokens: torch.Tensor, mask: torch.Tensor) -> float:
        outputs, _ = attention(tokens, tokens, tokens, attn_mask=mask, need_weights=False)
        return outputs[-1, -1, -1].item()  # waits for the device

    timings = []
    for view_count in VIEW_COUNTS:
        tokens = torch.randn(view_count, episode_count, ATTENTION_WIDTH, device=scope.device)
        mask = torch.ones(view_count, view_count, dtype=torch.bool, device=scope.device).triu(1)
        timings.append(_time_call(scope, partial(attend, tokens, mask)))
    return timings
