"""Environment steps through `gym.make`, `gym.make_vec` and the SB3 face, from a warm cache."""

from collections.abc import Callable, Iterator
from itertools import cycle

import gymnasium as gym
import numpy as np

from benchmarks.speed.encoding import load_open_clip
from benchmarks.speed.harness import Row, Scope, Timing, isolated, repeated

GRID, ORBIT, NAVIGATE = (f"activeview:ActiveView/{n}-v0" for n in ("ViewGrid", "Orbit", "Navigate"))
UNIT, CARTPOLE, PLAIN_LOOP = "env steps", "CartPole-v1", "pyrender + open_clip loop"
_EPISODE = 6


def rows(scope: Scope) -> Iterator[Row]:
    seconds, many = scope.size(2, 0), scope.size(4096, 8)
    plain = isolated(plain_loop, 3 * seconds, scope.device)
    for obs in ("features", "pixels"):
        ours = isolated(one_env, GRID, {"obs": obs, "split": "test"}, 2 * seconds)
        yield Row(f"Grid, {obs}", "gym.make", "1 env, test", ours, UNIT, PLAIN_LOOP, plain)

    for count in (16, many):
        peer = ("sync CartPole-v1", isolated(vector_env, CARTPOLE, count, {}, seconds))
        cases = {
            "train": {},
            "test": {"split": "test"},
            "test, same-step reset": {"split": "test", "autoreset_mode": "SameStep"},
        }
        for case, keywords in cases.items():
            ours = isolated(vector_env, GRID, count, {"obs": "features", **keywords}, seconds)
            yield Row("Grid, features", "make_vec", f"{count:,} envs, {case}", ours, UNIT, *peer)
        ours = isolated(vector_env, ORBIT, count, {"obs": "features"}, seconds)
        yield Row("Orbit, features", "make_vec", f"{count:,} envs, train", ours, UNIT, *peer)
        peer = ("DummyVecEnv of CartPole-v1", isolated(sb3_env, CARTPOLE, count, seconds))
        ours = isolated(sb3_env, GRID, count, seconds)
        yield Row("Grid, features", "SB3 VecEnv", f"{count:,} envs, train", ours, UNIT, *peer)

    ours = isolated(vector_env, GRID, 16, {"split": "test"}, seconds)
    yield Row("Grid, pixels", "make_vec", "16 envs, test", ours, UNIT, PLAIN_LOOP, plain)
    for name, id, obs in [("Orbit", ORBIT, "pixels"), ("Navigate", NAVIGATE, "both")]:
        ours = isolated(one_env, id, {"obs": obs}, 2 * seconds, scope.size(60))
        yield Row(f"{name}, {obs}", "gym.make", "1 env, train, homes loaded", ours, UNIT)


def one_env(id: str, keywords: dict, seconds: float, first_resets: int = 1) -> Timing:
    """Whole episodes on random objects. Resets take time, and do not count as steps."""
    env = gym.make(id, **keywords)
    actions, steps = _actions(env.action_space.n, ()), env.unwrapped.world.settings.views - 1
    for seed in range(first_resets):
        env.reset(seed=seed)

    def episode() -> None:
        env.reset()
        for _ in range(steps):
            env.step(next(actions))

    return repeated(episode, steps, seconds)


def vector_env(id: str, count: int, keywords: dict, seconds: float) -> Timing:
    mode = "sync" if id == CARTPOLE else None
    envs = gym.make_vec(id, count, vectorization_mode=mode, **keywords)
    envs.reset(seed=0)
    return _stepped(envs.step, envs.single_action_space.n, count, seconds)


def sb3_env(id: str, count: int, seconds: float) -> Timing:
    from stable_baselines3.common.vec_env import DummyVecEnv

    from activeview.envs.sb3 import make_sb3_vec_env

    if id == CARTPOLE:
        envs = DummyVecEnv([lambda: gym.make(id)] * count)
    else:
        envs = make_sb3_vec_env(id, count, seed=0, obs="features")
    envs.reset()
    return _stepped(envs.step, envs.action_space.n, count, seconds)


def plain_loop(seconds: float, device: str) -> Timing:
    """What one would write without this suite: draw a view, encode it, and score the names.

    The meshes are loaded beforehand, and its first views count as steps.
    """
    import open_clip
    import torch
    from PIL import Image

    from activeview.assets import load_catalogue
    from activeview.assets.files import MeshSource
    from activeview.assets.loading import read_mesh
    from activeview.render import render_views

    model, preprocess = load_open_clip(device)
    split, rng = load_catalogue(None).select("test"), np.random.default_rng(0)
    chosen = rng.permutation(len(split.items))[:16]
    meshes = cycle([read_mesh(MeshSource(split.items[at].file)) for at in chosen])
    with torch.inference_mode():
        texts = model.encode_text(open_clip.tokenize(split.vocabulary).to(device), True)

    @torch.inference_mode()
    def episode() -> None:
        mesh = next(meshes)
        for view in rng.integers(144, size=_EPISODE):
            picture = Image.fromarray(render_views(mesh, [view], renderer="pyrender")[0])
            feature = model.encode_image(preprocess(picture)[None].to(device), normalize=True)
            (100 * feature @ texts.T).softmax(-1).cpu()

    return repeated(episode, _EPISODE, seconds)


def _stepped(step: Callable, choices: int, count: int, seconds: float) -> Timing:
    actions = _actions(choices, (count,))
    calls = _EPISODE * (_EPISODE - 1)  # whole episodes, whichever way they are reset

    def run() -> None:
        for _ in range(calls):
            step(next(actions))

    return repeated(run, calls * count, seconds)


def _actions(choices: int, shape: tuple[int, ...]) -> Iterator:
    return cycle(np.random.default_rng(0).integers(choices, size=(101, *shape)))
