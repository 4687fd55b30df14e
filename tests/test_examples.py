"""Each example runs as it is written, but on the toy data and encoder, and for one update."""

import runpy
from pathlib import Path

import gymnasium as gym
import imageio.v3 as imageio
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3.common import env_util
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from activeview.envs.settings import EnvSettings
from activeview.perception import encoders
from tests import toys

EXAMPLES = Path(__file__).parents[1] / "examples"
PRINTED = {
    "async_vector": "spawn: pictures (2, 40, 40, 3)",
    "own_encoder": "probability",
    "own_fusion": "margin",
    "own_meshes": "largest-step+entropy",
    "own_reward": "Return: ",
    "record": "in 5 steps",
    "sb3_maskable": "MaskablePPO",
    "sb3_ppo": "PPO",
    "sb3_recurrent": "RecurrentPPO",
    "sb3_subprocesses": "Return: ",
}


class ToyClip(toys.HueEncoder):
    def __init__(self, *clip_arguments):
        super().__init__()


@pytest.fixture(autouse=True)
def small(cubes, rooms, tmp_path, monkeypatch):
    def change(owner, name, changes):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: real(*given, **changes(named)))

    def toy(keywords):
        if keywords.get("env") == "orbit":
            return keywords | rooms
        data = {"data": cubes["data"]} if keywords["data"] == "starter:small" else {}
        return {"encoder": toys.ENCODER, "size": 40} | keywords | data

    change(EnvSettings, "__init__", toy)
    # Workers that are not forked have no patches, so they are sent the keywords.
    change(gym, "make_vec", lambda named: toy(named) if "vector_kwargs" in named else named)
    change(env_util, "make_vec_env", lambda named: named | {"env_kwargs": toy(named["env_kwargs"])})
    monkeypatch.setattr(encoders, "Clip", ToyClip)
    for kind in (OnPolicyAlgorithm, MaskablePPO):
        monkeypatch.setattr(kind, "learn", lambda self, *_, real=kind.learn, **__: real(self, 1))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_an_example_is_short_and_runs(name, capsys):
    path = EXAMPLES / f"{name}.py"
    assert len(path.read_text().splitlines()) < 30
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert PRINTED[name] in printed
    if name == "async_vector":
        assert printed.splitlines()[0].replace("fork", "spawn") == printed.splitlines()[1]
    if name == "record":
        videos = [imageio.imread(video, plugin="FFMPEG") for video in Path("videos").iterdir()]
        assert [video.shape for video in videos] == [(6, 40, 40, 3)] * 2
