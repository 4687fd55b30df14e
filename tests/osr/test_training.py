import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
import torch
from filelock import FileLock

from activeview.errors import ActiveViewError, RunError, SettingError
from activeview.osr import (
    PRESETS,
    Machine,
    PhotoSource,
    RunSettings,
    load_backbone,
    load_photo_set,
    load_run,
    train,
    training,
)
from activeview.osr.end_to_end import PhotoBatches
from activeview.osr.fitting import Trainer, seeded
from activeview.osr.photos import PhotoError
from tests.osr import flags
from tests.osr.disks import full_disk

QUICK = RunSettings(epochs=4, hidden=16, batch=8, learning_rate=0.02)
TINY = {"backbone": "test_resnet", "pretrained": False, "size": 32, "hidden": 16, "batch": 8}
END_TO_END = replace(PRESETS["resnet18"], **TINY, epochs=4)
CPU = Machine("cpu", "fp32")
# Dies in the middle of writing its third checkpoint.
KILLED = """
import os, signal, sys, pytest
from tests.osr.test_training import *
from pathlib import Path

folder, patch, flush = Path(sys.argv[1]), pytest.MonkeyPatch(), os.fsync
flags.use_stripes(patch)
training.CHECKPOINT_SECONDS = 0

def die_late(file):
    metrics = folder / "cut/metrics.csv"
    if metrics.exists() and len(metrics.read_text().splitlines()) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    flush(file)

os.fsync = die_late
train(PhotoSource(folder / "flags"), folder / "cut", folder / "stripes.csv", QUICK, CPU)
"""


@pytest.fixture
def source(tmp_path):
    return flags.write_flags(tmp_path)


@pytest.fixture
def run(source, tmp_path, monkeypatch):
    """Trains into a folder of `tmp_path`."""

    def run(name="run", settings=QUICK, source=source):
        if not settings.end_to_end:
            flags.use_stripes(monkeypatch)
        return train(source, tmp_path / name, tmp_path / "stripes.csv", settings, CPU)

    return run


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.mark.parametrize("settings", [QUICK, END_TO_END], ids=["frozen", "end to end"])
def test_an_interrupted_run_resumes_to_the_same_bytes(run, tmp_path, monkeypatch, settings):
    run("whole", settings)
    run_epoch, started = Trainer._run_epoch, []

    def interrupt_once(self, number):
        started.append(number)
        if len(started) == 3:
            self._run_pass(self._train, learn=True)  # the weights have moved on
            raise KeyboardInterrupt
        run_epoch(self, number)

    monkeypatch.setattr(Trainer, "_run_epoch", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        run("cut", settings)
    with pytest.raises(RunError, match="has not finished"):
        load_run(tmp_path / "cut")
    run("cut", settings)
    run("cut", settings)
    assert started == [0, 1, 2, 2, 3]
    assert files(tmp_path / "cut") == files(tmp_path / "whole")


def test_a_killed_run_resumes_to_the_same_bytes(run, tmp_path):
    run("whole")
    done = subprocess.run([sys.executable, "-c", KILLED, tmp_path])
    assert done.returncode == -signal.SIGKILL
    assert len((tmp_path / "cut/metrics.csv").read_text().splitlines()) == 1 + 2
    run("cut")
    assert files(tmp_path / "cut") == files(tmp_path / "whole")


def test_a_full_disk_costs_no_saved_epoch(run, tmp_path, monkeypatch):
    run("whole")
    run_epoch, started = Trainer._run_epoch, []
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with ExitStack() as stack:

        def fill_once(self, number):
            started.append(number)
            if len(started) == 3:
                stack.enter_context(full_disk())
            run_epoch(self, number)

        monkeypatch.setattr(Trainer, "_run_epoch", fill_once)
        with pytest.raises(RunError, match="make room"):
            run("cut")
    run("cut")
    assert started == [0, 1, 2, 2, 3]
    assert files(tmp_path / "cut") == files(tmp_path / "whole")


def test_a_backbones_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": Trap()}, tmp_path / "weights.pt")
    with pytest.raises(ActiveViewError):
        backbone = load_backbone(f"ViT-S-32-alt:{tmp_path / 'weights.pt'}")
        backbone.encode_images(np.zeros((1, 8, 8, 3), np.uint8))
    assert not (tmp_path / "ran").exists()


def test_a_backbone_learns_end_to_end(run, source):
    model = run(settings=replace(END_TO_END, epochs=10, augment_count=0, learning_rate=0.01))
    test = load_photo_set(source.data).test
    assert (model.scores(test)["mcas"].label == test.labels).all()
    assert model.encode.__self__.body.bn1.weight.ne(1).any()


def test_only_training_photos_are_augmented_and_workers_change_nothing(source):
    photos = load_photo_set(source.data).train.take(range(17))

    def epoch(number, training=True, workers=0):
        with seeded(number):
            return [pixels for pixels, _ in PhotoBatches(photos, END_TO_END, workers, training)]

    clean = np.stack([photos.read(at) for at in range(17)])
    assert (np.concatenate(epoch(0, training=False)) == clean).all()
    assert [len(batch) for batch in epoch(0)] == [8, 9]
    assert len({clean.sum(), *(np.concatenate(epoch(number)).sum() for number in (0, 1))}) == 3
    assert (np.concatenate(epoch(0, workers=1)) == np.concatenate(epoch(0))).all()
    photos.paths[0].write_text("not a photo")
    with pytest.raises(PhotoError, match=r"^\S*flags.* is damaged"):
        epoch(0, workers=1)


def test_thresholds_come_from_validation_photos_and_test_photos_change_nothing(run, source):
    model = run(settings=replace(QUICK, accept=0.75))
    for name, (scores, _) in model.scores(load_photo_set(source.data).val).items():
        assert model.thresholds[name] == np.sort(scores)[3]  # 9 of 12
    for folder in (source.data / "test").iterdir():
        flags.write_photos(folder, "blue over blue", 9, np.random.default_rng(len(folder.name)))
    assert run("again", replace(QUICK, accept=0.75)).thresholds == model.thresholds


def test_another_run_never_overwrites_a_folder(run, source, tmp_path):
    run()
    before, table = files(tmp_path / "run"), tmp_path / "stripes.csv"
    run(source=PhotoSource(shutil.copytree(source.data, tmp_path / "moved")))
    with pytest.raises(RunError, match="seed 0, not 1"):
        run(settings=replace(QUICK, seed=1))
    table.write_text(table.read_text().replace("1", "0", 1))
    with pytest.raises(RunError, match="attributes"):
        run()
    next(source.data.glob("train/*/0.png")).unlink()
    with pytest.raises(RunError, match="photos"):
        run()
    assert files(tmp_path / "run") == before


def test_folders_in_other_use_are_refused(run, tmp_path):
    (tmp_path / "agent").mkdir()
    (tmp_path / "agent/config.json").write_text("{}")
    with pytest.raises(RunError, match="would overwrite"):
        run("agent")
    with pytest.raises(RunError, match="an agent's run"):
        load_run(tmp_path / "agent")
    with FileLock(tmp_path / "busy/.lock"), pytest.raises(RunError, match="another process"):
        run("busy")


def test_damaged_edited_and_newer_runs_are_named(run, tmp_path):
    run()

    def refused(name, content, message):
        path = tmp_path / "run" / name
        whole = path.read_bytes()
        path.write_bytes(content(whole))
        with pytest.raises(RunError, match=message):
            load_run(tmp_path / "run")
        path.write_bytes(whole)

    for name in ("osr.json", "calibration.json", "weights.safetensors"):
        refused(name, lambda whole: whole[:40], f"{name} is damaged")
    refused("attribute_set.json", lambda whole: whole.replace(b"red top", b"x"), "was changed")
    refused("osr.json", lambda w: json.dumps(json.loads(w) | {"format": 2}).encode(), "upgrade")
    refused("osr.json", lambda w: w.replace(b'coder": "stripes', b'coder": "old'), "now means")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"size": 448}, "add --end-to-end"), ({"end_to_end": True}, "only timm's")],
)
def test_settings_that_do_not_go_together_leave_no_folder(run, tmp_path, change, message):
    with pytest.raises(SettingError, match=message):
        run(settings=replace(QUICK, **change))
    assert not (tmp_path / "run").exists()
