"""Real meshes and real CLIP weights, which are downloaded on first use."""

import json
import subprocess
import sys
from pathlib import Path

from PIL import Image

from activeview.assets import starter
from activeview.cli import main


def test_demo_trains_an_agent_that_beats_one_view(tmp_path, monkeypatch, capsys):
    classes = ("bed", "chair", "table")
    firsts = [(name, "train") for name in classes] + [(n, "test") for n in (*classes, "toilet")]

    def seven_objects(items, base):
        return [next(i for i in items if (i.class_name, i.split) == first) for first in firsts]

    monkeypatch.setattr(starter, "_small", seven_objects)
    main(["demo", "--out", str(tmp_path)])
    assert f"{7 * 144:,} views were encoded" in capsys.readouterr().out
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    single, agent = (results[name]["open"]["top1"] for name in ("single", "agent"))
    assert 0.25 < single < agent - 0.1  # chance is 1 in 11
    assert f"{agent:.1%}" in (tmp_path / "report.html").read_text()
    with Image.open(tmp_path / "rollout.gif") as gif:
        assert gif.n_frames == 4 * 6
    main(["demo", "--out", str(tmp_path)])
    assert "\n0 views were encoded" in capsys.readouterr().out


def test_evaluate_py_is_the_evaluate_command():
    script = Path(__file__).parents[1] / "evaluate.py"
    done = subprocess.run([sys.executable, script, "nowhere"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "activeview evaluate: nowhere is not a run: it has no config.json\n"
