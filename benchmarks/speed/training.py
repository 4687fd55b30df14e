"""Trained steps a second, and the time to an accuracy, beside sb3-contrib's RecurrentPPO."""

import math
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from activeview.agents.settings import PLAIN, PRESETS, AgentSettings
from activeview.envs.settings import EnvSettings
from benchmarks.speed.harness import (
    ACTIVEVIEW,
    Row,
    Scope,
    Timing,
    command,
    isolated,
    peak_mib,
    repeated,
)

UNIT, MOVES = "trained steps", 5
DEFAULT = AgentSettings()
# All that the peer does: a recurrent policy on the similarities, learning from the reward.
ALONE = replace(DEFAULT, **PLAIN, pose_probe=False, objective="reward", integration_rate=0.0)
# Each side's best recipe for the bars below, of those tried on val.
SHORT = replace(
    DEFAULT,
    updates=40,
    objective="reward",
    learning_rate=0.02,
    integration_rate=0.01,
    entropy_weight=0.05,
)
PEERS = replace(DEFAULT, learning_rate=0.003)
# Val top-1. Always taking the longest move, which needs no learning, gets about 74%.
BARS, FUSION, SEEDS = (0.78, 0.80), "entropy+centred", range(3)


def rows(scope: Scope) -> Iterator[Row]:
    yield from _steps(scope)
    yield from _commands(scope)
    yield from _paper(scope)
    yield from _accuracy(scope)


def _steps(scope: Scope) -> Iterator[Row]:
    searched = [(128, 4), (512, 1), (512, 4), (512, 8), (2048, 1), (2048, 4), (8192, 1)]
    searched = [(64, 1)] if scope.quick else searched + [(8192, 4)] * (scope.device == "cuda")
    peer, timing, its_batch = _best_peer(scope, ALONE, searched)
    batches = sorted({its_batch} | (set() if scope.quick else {DEFAULT.batch, 4096, 8192}))
    for work, settings in ("PPO alone", ALONE), ("Default agent", DEFAULT):
        note = "" if settings is ALONE else "also runs the belief, and trains the integration"
        for batch in batches:
            ours = isolated(_our_rate, scope, replace(settings, batch=batch))
            yield Row(work, "library", f"batch {batch:,}", ours, UNIT, peer, timing, note)


def _paper(scope: Scope) -> Iterator[Row]:
    paper = replace(PRESETS["paper"], batch=scope.size(16, 2))
    batches = [paper.batch, *[256] * (scope.device == "cuda")]
    peer, timing, _ = _best_peer(scope, paper, [(batch, 1) for batch in batches])
    for batch in batches:
        ours = isolated(_our_rate, scope, replace(paper, batch=batch))
        yield Row(
            "Paper's agent, live at 224 px", "library", f"batch {batch}", ours, UNIT, peer, timing
        )


def _commands(scope: Scope) -> Iterator[Row]:
    updates = scope.size(DEFAULT.updates, 2)
    steps = updates * DEFAULT.batch * MOVES
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--no-python")
    torchrun += ("--local-addr", "127.0.0.1", "--nproc-per-node", "2")
    timings = {}
    for name, launcher in ("CLI", ()), ("torchrun, 2 processes", torchrun):
        options = ("--out", scope.scratch / name, "--updates", updates, "--device", scope.device)
        words = (*launcher, *ACTIVEVIEW, "train", *options)
        timings[name] = command(*words, count=steps, GLOO_SOCKET_IFNAME="lo")
    scores = isolated(_scores_of_runs, scope, [scope.scratch / name for name in timings])
    for (name, timing), score in zip(timings.items(), scores, strict=True):
        note = f"{timing.seconds:.0f} s from start to exit; val top-1 {score.count:.1%}"
        yield Row("Default agent", name, f"{steps:,} steps", timing, UNIT, note=note)


def _accuracy(scope: Scope) -> Iterator[Row]:
    peers = _medians(isolated(_peers_times, scope, scope.size(60, 1)))
    short = [replace(SHORT, seed=seed, updates=scope.size(SHORT.updates)) for seed in SEEDS]
    default = replace(DEFAULT, updates=scope.size(DEFAULT.updates))
    for name, recipes in ("short recipe, median of 3 seeds", short), ("default recipe", [default]):
        found = _medians(isolated(_our_times, scope, recipes))
        for bar, ours, peer in zip(BARS, found, peers, strict=True):
            row = Row(f"Time to {bar:.0%} on val", "library", name, ours._replace(count=1))
            if ours.count < bar:
                yield replace(row, note=f"never got there: its best was {ours.count:.1%}")
                continue
            note = f"a lower bound: that seed's best was {peer.count:.1%}" * int(peer.count < bar)
            yield replace(row, peer="RecurrentPPO", peers=peer._replace(count=1), note=note)


def _medians(found: list[Timing]) -> list[Timing]:
    """For each bar, the middle seed's. One that never passed it comes last."""
    by_bar = (
        sorted(found[at :: len(BARS)], key=lambda one, bar=bar: (one.count < bar, one.seconds))
        for at, bar in enumerate(BARS)
    )
    return [seeds[len(seeds) // 2] for seeds in by_bar]


def _best_peer(scope: Scope, settings: AgentSettings, searched: list) -> tuple[str, Timing, int]:
    """Its name, its timing, and the episodes in its batch."""
    timings = isolated(_peers_rates, scope, settings, searched)
    (envs, episodes), best = max(zip(searched, timings, strict=True), key=lambda one: one[1].rate)
    return f"RecurrentPPO, {envs:,} envs x {episodes * MOVES} steps", best, envs * episodes


def _world(scope: Scope, split: str):
    from activeview.envs.tasks import make_world

    return make_world(EnvSettings(device=scope.device), split)


def _our_rate(scope: Scope, settings: AgentSettings) -> Timing:
    from activeview.agents.ppo import Trainer

    # With one update planned, the motion model is hardly fitted, which costs the updates the same.
    trainer = Trainer(_world(scope, "train"), replace(settings, updates=1, anneal=False))
    numbers, steps = count(), settings.batch * MOVES
    return repeated(lambda: trainer.update(next(numbers)), steps, scope.size(2, 0))


def _peers_rates(scope: Scope, settings: AgentSettings, searched: list) -> list[Timing]:
    from benchmarks.speed.recurrent_ppo import Peer

    timings = {}
    for envs, episodes in sorted(searched, key=math.prod):  # so that each peak is its own
        peer = Peer(replace(settings, batch=envs), scope.device, episodes)
        timing = repeated(peer.update, peer.steps, scope.size(1, 0))
        timings[envs, episodes] = timing._replace(peak_mib=peak_mib())
    return [timings[shape] for shape in searched]


def _judge(scope: Scope):
    """Val, and what gives a method's top-1 on it."""
    from activeview.analysis.scoring import score_methods

    val = _world(scope, "val")
    objects, starts = val.prepare(), scope.size(16)
    return val, lambda method: score_methods(val, [method], objects, starts)[0].top1[:, -1].mean()


def _scores_of_runs(scope: Scope, runs: list[Path]) -> list[Timing]:
    from activeview.agents.runs import load_agent
    from activeview.analysis.methods import Methods

    val, top1 = _judge(scope)
    methods = Methods(val, [load_agent(run, val) for run in runs]).named("agent")
    return [Timing(top1(method), 0) for method in methods]


def _our_times(scope: Scope, recipes: list[AgentSettings]) -> list[Timing]:
    from activeview.agents.ppo import Trainer

    def start(settings):
        trainer = Trainer(_world(scope, "train"), settings)
        return trainer.update, trainer.agent.actor

    return [one for recipe in recipes for one in _times(scope, start, recipe, math.inf)]


def _peers_times(scope: Scope, allowance: float) -> list[Timing]:
    from benchmarks.speed.recurrent_ppo import EVERYTHING, Peer

    def start(settings):
        peer = Peer(settings, scope.device, keys=EVERYTHING, own_critic=True)
        return peer.update, peer.actor

    recipes = (replace(PEERS, seed=seed, updates=10**9) for seed in SEEDS)
    return [one for recipe in recipes for one in _times(scope, start, recipe, allowance)]


def _times(scope: Scope, start, settings: AgentSettings, allowance: float) -> list[Timing]:
    """For each bar, the best top-1 and the seconds when it first passed, or else when time ran out.

    The clock runs through `start` and the updates. It stops for imports and for the scoring.
    """
    from activeview.analysis.methods import Methods

    val, top1 = _judge(scope)
    (method,) = Methods(val).named(f"largest-step+{FUSION}")
    start(replace(settings, updates=1, batch=8))[0](0)  # torch imports much at first use
    began = time.perf_counter()
    update, actor = start(settings)
    spent, due, curve = time.perf_counter() - began, 1.0, [Timing(0, 0)]
    for number in range(settings.updates):
        began = time.perf_counter()
        update(number)
        spent += time.perf_counter() - began
        if spent >= min(due, allowance) or number == settings.updates - 1:
            found = top1(method._replace(policy=actor(), obs="features+outline"))
            curve.append(Timing(max(found, curve[-1].count), spent))
            due = 1.1 * spent
            if found >= max(BARS) or spent >= allowance:
                break
    return [next((one for one in curve if one.count >= bar), curve[-1]) for bar in BARS]
