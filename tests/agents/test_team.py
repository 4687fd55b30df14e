"""Two local processes, which meet on loopback."""

import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from activeview.agents.ppo import Trainer
from activeview.agents.settings import AgentSettings
from activeview.agents.team import Team
from activeview.agents.training import train
from activeview.errors import SettingError

SETTINGS = AgentSettings(updates=6, batch=16, hidden=8, outlines=False)
# Each rank trains a whole run, then one that rank 1 leaves and, started again, finishes.
SCRIPT = f"""
import sys
from safetensors.torch import save_file
from activeview import ranks
from activeview.agents import ppo, training
from activeview.agents.settings import AgentSettings
from activeview.envs.grid_world import GridWorld
from activeview.envs.settings import EnvSettings

world, update = GridWorld(EnvSettings(**eval(sys.argv[1])), "train"), ppo.Trainer.update
training.CHECKPOINT_SECONDS = 0
for name in sys.argv[3:]:
    def watched(trainer, number):
        if (name, number, ranks.rank()) == ("cut", 3, 1):
            raise ValueError("only rank 1 fails")
        metrics = update(trainer, number)
        save_file(trainer.agent.state_dict(), f"{{sys.argv[2]}}/last{{ranks.rank()}}")
        return metrics

    ppo.Trainer.update = watched
    out = f"{{sys.argv[2]}}/rank{{ranks.rank()}}/{{name.lower()}}"
    training.train(world, {SETTINGS!r}, out, lambda _, row: print(name, row["update"]))
"""


def two_ranks(*arguments):
    """Without torchrun's agent, which would kill a rank that hangs. Each one's exit and output."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    variables = os.environ | meeting | {"WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    words = [sys.executable, "-c", SCRIPT, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    both = [subprocess.Popen(words, env=variables | {"RANK": rank}, **pipes) for rank in "01"]
    try:
        return [(*process.communicate(timeout=300), process.returncode) for process in both]
    finally:
        for process in both:
            process.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface has another name")
def test_two_ranks_train_one_agent_fail_together_and_resume(world, cubes, tmp_path):
    cubes |= {"device": "cpu"}
    (out, errors, status), (other_out, other_errors, _) = two_ranks(cubes, tmp_path, "whole", "cut")
    assert status == 1
    assert "rank 0 lost the other processes" in errors.splitlines()[-1]
    assert "only rank 1 fails" in other_errors
    assert out.splitlines()[-2:] == ["cut 2", "cut 3"]
    assert ("Training" in errors, "Training" in other_errors, other_out) == (True, False, "")
    alone, updates = shutil.copytree(tmp_path / "rank0/cut", tmp_path / "alone"), []
    train(world(), SETTINGS, alone, lambda _, row: updates.append(row["update"]))
    assert updates == [4, 5, 6]

    (out, errors, status), (_, _, other_status) = two_ranks(cubes, tmp_path, "CUT", "whole")
    assert (status, other_status) == (0, 0), errors
    assert out.splitlines() == ["CUT 4", "CUT 5", "CUT 6"]
    assert not (tmp_path / "rank1").exists()
    for name in ("weights.safetensors", "metrics.csv"):
        whole, cut = (tmp_path / "rank0" / run / name for run in ("whole", "cut"))
        assert whole.read_bytes() == cut.read_bytes()
    weights = load_file(whole.with_name("weights.safetensors"))
    torch.testing.assert_close(load_file(tmp_path / "last1"), weights, atol=0, rtol=0)
    assert whole.read_text().splitlines()[-1].startswith("6,480,")


def test_ranks_play_their_own_shares_of_the_batch(world):
    class Member(Team):
        size = 2

    rewards = []
    for Member.rank in range(2):
        trainer = Trainer(world(), replace(SETTINGS, batch=17), Member())
        rewards.append(trainer.update(0)["reward"])
        assert trainer._count == 9 - Member.rank
    assert rewards[0] != rewards[1]


def test_a_batch_too_small_to_share_is_refused(world, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "12")
    with pytest.raises(SettingError, match="give --batch 24 or more"):
        train(world(), SETTINGS, tmp_path)
