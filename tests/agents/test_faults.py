"""Through the command line: each fault ends in one line, and a run that can go on does."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from activeview.agents.ppo import Trainer
from activeview.cli import main
from tests import toys

QUICK = ["--updates", "4", "--batch", "8", "--hidden", "8", "--no-outlines"]


@pytest.fixture
def train(cubes, tmp_path):
    """The words of a quick run into a folder."""
    options = [f"--{key.replace('_', '-')}={value}" for key, value in cubes.items()]
    return lambda name, *more: ["train", "--out", str(tmp_path / name), *options, *QUICK, *more]


@pytest.fixture
def run(train, tmp_path):
    main(train("run"))
    return tmp_path / "run"


def refusal(*words):
    with pytest.raises(SystemExit) as caught:
        main([*map(str, words)])
    assert len(caught.value.code.splitlines()) == 1
    return caught.value.code


def assert_same_run(one, other):
    for name in ("weights.safetensors", "metrics.csv"):
        assert (one / name).read_bytes() == (other / name).read_bytes()


def flip_a_late_bit(path):
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)


def test_a_run_killed_while_it_writes_a_checkpoint_resumes(train, run, tmp_path):
    script = """
import os, signal, sys
from activeview.agents import training
from activeview.cli import main
from tests import toys
training.CHECKPOINT_SECONDS = 0
def die_in_a_later_write(descriptor):
    if os.path.exists(sys.argv[3] + "/metrics.csv"):
        os.ftruncate(descriptor, 100)
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = die_in_a_later_write
main()
"""
    killed = subprocess.run([sys.executable, "-c", script, *train("cut")], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert "repeat its train command" in refusal("evaluate", tmp_path / "cut", *train("")[3:6])
    main(train("cut"))
    assert_same_run(tmp_path / "cut", run)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no full device")
@pytest.mark.parametrize("name", ["objects.txt", "checkpoint.safetensors", "weights.safetensors"])
def test_a_run_goes_on_after_a_full_disk(train, run, tmp_path, name):
    (tmp_path / "cut").mkdir()
    (tmp_path / f"cut/.{name}.partial").symlink_to("/dev/full")
    assert f"{name} (No space left on device): make room" in refusal(*train("cut"))
    main(train("cut"))
    assert_same_run(tmp_path / "cut", run)


def test_one_changed_bit_in_a_checkpoint_is_noticed(train, tmp_path, monkeypatch):
    monkeypatch.setattr("activeview.run_files.finish", lambda *_: sys.exit("cut"))
    refusal(*train("cut"))
    flip_a_late_bit(tmp_path / "cut/checkpoint.safetensors")
    assert "checkpoint.safetensors is damaged (ValueError: its checksum" in refusal(*train("cut"))


def test_damaged_files_of_a_finished_run_are_named(train, run, tmp_path):
    def without_checksum_and_nan(path):
        save_file(load_file(path) | {"policy.actor.bias": torch.full((25,), torch.nan)}, path)

    def edited(*keys, to):
        def edit(path):
            part = stored = json.loads(path.read_text())
            for key in keys[:-1]:
                part = part[key]
            part[keys[-1]] = to
            path.write_text(json.dumps(stored))

        return edit

    def cut(path):
        path.write_bytes(path.read_bytes()[:-30])

    damages = {
        "weights.safetensors": [cut, flip_a_late_bit, without_checksum_and_nan],
        "objects.txt": [cut, lambda path: path.write_bytes(b"\xff\xfe")],
        "config.json": [
            *(cut, lambda path: path.write_text("[" * 100_000), lambda path: path.write_text("[]")),
            *(edited("sizes", name, to=10**12) for name in ("dim", "actions", "first_rows")),
            *(edited("sizes", "views", to="6"), edited("env", "encoder", to=5)),
            *(edited("agent", "hidden", to=8192), edited("agent", "image_size", to=1024)),
            *(edited("agent", "batch", to=10**12), edited("env", "size", to=10**6)),
            *(edited("env", "data", to=5), edited("vocabulary", to=[1, 2])),
        ],
    }
    for name, ways in damages.items():
        for at, damage in enumerate(ways):
            copy = shutil.copytree(run, tmp_path / f"{name}{at}")
            damage(copy / name)
            assert f"{name} is damaged" in refusal("evaluate", copy, *train("")[3:5]), at


class OtherEncoder(toys.HueEncoder):
    name = "other"


def test_a_run_takes_another_vocabulary_but_no_other_encoder_or_environment(run, rooms, capsys):
    hue, other = f"--encoder={toys.ENCODER}", f"--encoder=import:{__name__}:OtherEncoder"
    assert "trained on hue, not other" in refusal("evaluate", run, other)
    indoors = ("--env=orbit", f"--data={rooms['data']}", "--base-classes=chair,table")
    assert "trained with env grid" in refusal("evaluate", run, hue, *indoors)
    assert "trained with top_k 10" in refusal("evaluate", run, hue, "--top-k=3")
    names = ",".join(f"name {number}" for number in range(30))
    main(["evaluate", str(run), hue, f"--extra-classes={names}", "--no-baselines"])
    assert "agent" in capsys.readouterr().out


def test_what_cannot_be_trained_leaves_no_folder(train, tmp_path):
    (tmp_path / "file").write_text("mine")
    assert "is a file" in refusal(*train("file"))
    assert "not available here" in refusal(*train("new", "--device", "cuda:99"))
    assert "the only class is red" in refusal(*train("new", "--base-classes", "red"))
    for folder in (tmp_path / "cubes").glob("*/train"):
        shutil.rmtree(folder)
    assert "train" in refusal(*train("new"))
    assert not (tmp_path / "new").exists()


def test_divergence_and_lack_of_memory_are_named(train, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "update", lambda *_: {"reward": 0.5, "kl": float("nan")})
    assert "diverged at update 1" in refusal(*train("run"))
    monkeypatch.setattr(Trainer, "update", lambda *_: torch.empty(1 << 60, dtype=torch.uint8))
    assert "ran out of memory" in refusal(*train("run"))
    assert not (tmp_path / "run/weights.safetensors").exists()
