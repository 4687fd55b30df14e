import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from activeview.cli import main
from tests import toys

ROOT = Path(__file__).parents[2]
ENCODER = ["--encoder", toys.ENCODER]
QUICK = ["--updates", 3, "--batch", 4, "--hidden", 8]


def activeview(*arguments):
    main([str(argument) for argument in arguments])


def read(path):
    return json.loads(path.read_text())


@pytest.fixture
def options(cubes):
    return ["--data", cubes["data"], *ENCODER, "--size", 40, "--base-classes", "red,green,blue"]


def test_prepare_lists_broken_meshes_and_encodes_once(options, cubes, capsys):
    Path(cubes["data"], "red/train/empty.obj").write_text("")
    activeview("prepare", *options)
    first = capsys.readouterr()
    assert "will take about" in first.err
    assert "16 objects are ready" in first.out
    assert f"{16 * 144:,} views were encoded" in first.out
    assert "empty.obj" in first.out
    activeview("prepare", *options)
    assert "\n0 views were encoded" in capsys.readouterr().out


def test_evaluate_takes_the_runs_settings_under_those_typed(options, tmp_path, capsys):
    run, report = tmp_path / "run", tmp_path / "new/report.json"
    more = ["--base-classes", 2, "--views", 4, "--occlusion", 0.2, "--up", "z", "--front", "-y"]
    activeview("train", *options, *QUICK, *more, "--out", run)
    activeview("evaluate", run, *ENCODER, "--baselines", "--json", report)
    settings = read(report)["settings"]
    assert [settings[key] for key in ("views", "occlusion", "front")] == [4, 0.2, "-y"]
    assert len(settings["base_classes"]) == 2
    assert f"{read(report)['results']['agent']['open']['top1']:.1%}" in capsys.readouterr().out
    activeview("evaluate", *ENCODER, "--occlusion", 0, "--no-baselines", run, "--json", report)
    assert (read(report)["settings"]["occlusion"], list(read(report)["results"])) == (0, ["agent"])
    activeview("rollout", run, *ENCODER, "--object", "red", "--out", tmp_path / "it.gif")
    assert (tmp_path / "it.gif").read_bytes().startswith(b"GIF")
    with pytest.raises(SystemExit, match="give --up"):
        activeview("evaluate", run, *ENCODER, "--data", toys.write_cubes(tmp_path / "other"))


def test_options_override_the_paper_preset(options, tmp_path):
    activeview("train", *options, "--agent", "paper", *QUICK, "--image-size", 36, "--out", tmp_path)
    agent = read(tmp_path / "config.json")["agent"]
    assert (agent["learning_rate"], agent["pose_probe"], agent["batch"]) == (2.5e-5, False, 4)


def test_a_run_cannot_make_evaluate_import_code(options, tmp_path, monkeypatch):
    activeview("train", *options, *QUICK, "--out", tmp_path)
    config = read(tmp_path / "config.json")
    config["env"]["encoder"] = "import:planted:Encoder"
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "planted.py").write_text("from tests.toys import HueEncoder as Encoder")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SystemExit, match="pass --encoder import:planted:Encoder"):
        activeview("evaluate", tmp_path)
    assert "planted" not in sys.modules


def test_a_copied_cache_trains_and_evaluates_without_the_meshes(options, cubes, cache, tmp_path):
    activeview("prepare", *options)
    activeview("evaluate", *options, "--json", tmp_path / "with.json")
    shutil.rmtree(cubes["data"])
    os.environ["ACTIVEVIEW_CACHE"] = str(shutil.move(cache, tmp_path / "laptop"))
    activeview("train", *options, *QUICK, "--out", tmp_path / "run")
    activeview("evaluate", tmp_path / "run", *ENCODER, "--json", tmp_path / "without.json")
    results = [read(tmp_path / name)["results"] for name in ("with.json", "without.json")]
    assert results[0]["random+mean"] == results[1]["random+mean"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate nowhere", "nowhere is not a run"),
        ("evaluate --no-baselines", "nothing to evaluate"),
        ("evaluate --starts 0", "starts must be"),
        ("train --out run --data nowhere", "nowhere does not exist"),
    ],
)
def test_a_mistake_ends_in_one_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message) as raised:
        activeview(*arguments.split())
    assert "\n" not in raised.value.code
    assert list(tmp_path.iterdir()) == []


def test_an_option_out_of_range_is_a_usage_error(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        activeview("train", "--occlusion", 35, "--out", tmp_path)
    assert "occlusion must be" in capsys.readouterr().err


def test_train_py_logs_curves_and_videos_offline(options, tmp_path):
    env = {key: value for key, value in os.environ.items() if not key.startswith("WANDB")}
    env |= {"HOME": str(tmp_path), "WANDB_ERROR_REPORTING": "false"}
    command = [sys.executable, "train.py", *options, *QUICK, "--views", 2, "--wandb"]
    subprocess.run([*map(str, command), "--out", tmp_path / "run"], cwd=ROOT, env=env, check=True)
    (logged,) = (tmp_path / "run/wandb").glob("offline-run-*")
    assert len(list(logged.glob("files/media/videos/rollout_*.gif"))) == 3
    assert len(list(logged.rglob("confusions_*.table.json"))) == 3
    assert next(logged.glob("*.wandb")).read_bytes().count(b"policy_loss") >= 3


@pytest.mark.parametrize(
    ("env", "more", "peer"),
    [
        ("orbit", [], "largest-step+entropy"),
        ("orbit", ["--agent", "paper", "--image-size", 36], "largest-step+entropy"),
        ("navigate", ["--box", "tracked", "--views", 3], "fixation+entropy"),
    ],
)
def test_every_command_works_indoors(rooms, tmp_path, capsys, env, more, peer):
    options = [word for key, value in rooms.items() for word in (f"--{key}", value)]
    run, report = tmp_path / "run", tmp_path / "report.json"
    activeview("prepare", "--env", env, *options)
    assert "6 objects are ready" in capsys.readouterr().out
    activeview("train", "--env", env, *options, *more, *QUICK, "--out", run)
    activeview("evaluate", run, *ENCODER, "--scene-memory", 1, "--json", report)
    assert read(report)["objects"] == {"base": 2, "novel": 1, "open": 3}
    assert read(report)["results"][peer]["open"]["top1"] > 0.5
    activeview("rollout", run, *ENCODER, "--object", "sofa", "--out", tmp_path / "it.gif")
    assert (tmp_path / "it.gif").read_bytes().startswith(b"GIF")


def test_a_run_cannot_name_a_program_to_start(rooms, tmp_path):
    options = [word for key, value in rooms.items() for word in (f"--{key}", value)]
    activeview("train", "--env", "orbit", *options, *QUICK, "--out", tmp_path)
    config = read(tmp_path / "config.json")
    config["env"] |= {"simulator": "habitat", "habitat_python": "planted"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    report = tmp_path / "report.json"
    activeview("evaluate", tmp_path, *ENCODER, "--simulator", "numba", "--json", report)
    assert read(report)["settings"]["habitat_python"] is None


def test_scenes_given_to_the_grid_are_refused(rooms):
    with pytest.raises(SystemExit, match="--env orbit"):
        activeview("evaluate", "--data", rooms["data"], *ENCODER)


def test_settings_that_would_make_a_run_meaningless_are_refused(options, tmp_path):
    with pytest.raises(SystemExit, match="the only class is red"):
        activeview("train", *options, "--base-classes", "red", "--out", tmp_path)
    with pytest.raises(SystemExit, match="does not use the reward"):
        activeview(
            "train", *options, "--objective", "answer", "--reward", "correct", "--out", tmp_path
        )


def test_a_report_replaces_a_report_but_no_other_file(options, tmp_path):
    for _ in range(2):
        activeview("evaluate", *options, "--stop", "--starts", 1, "--json", tmp_path / "it.json")
    assert read(tmp_path / "it.json")["results"]["single"]["open"]["views"] == 1
    (tmp_path / "config.json").write_text('{"format": 2}')
    with pytest.raises(SystemExit, match="would be lost"):
        activeview("evaluate", *options, "--json", tmp_path / "config.json")
    assert read(tmp_path / "config.json") == {"format": 2}


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_a_rollout_replaces_a_rollout_but_no_other_file(options, tmp_path, name):
    rollout = ["rollout", *options, "--views", 2, "--episodes", 1, "--out", tmp_path / name]
    activeview(*rollout)
    activeview(*rollout)
    (tmp_path / name).write_bytes(b"my own film")
    with pytest.raises(SystemExit, match="would be lost"):
        activeview(*rollout)
    assert (tmp_path / name).read_bytes() == b"my own film"


def test_report_all_split_excludes_training_objects(options, tmp_path):
    run, page, figures = (tmp_path / name for name in ("run", "r.html", "r.json"))
    activeview("train", *options, *QUICK, "--out", run)
    changes = ["--split", "all", "--background", "white", "--starts", 1]
    activeview("report", run, *ENCODER, *changes, "--out", page, "--json", figures)
    assert read(figures)["excluded"] == {"trained": 6, "calibration": 0}
    assert read(figures)["objects"] == {"base": 6, "novel": 4, "open": 10}
    assert "Excluded: 6 object(s) that a run was trained on." in page.read_text()
    assert "Evaluated with background white, but trained with black." in page.read_text()
