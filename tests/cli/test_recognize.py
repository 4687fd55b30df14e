"""With real CLIP and the shipped agent, on starter meshes that it was not trained on."""

import csv

import numpy as np
import pytest
import trimesh
from PIL import Image

from activeview.agents.runs import SHIPPED, RunConfig
from activeview.agents.settings import preset
from activeview.analysis import recognition
from activeview.assets import load_mesh
from activeview.assets.datasets import load_catalogue
from activeview.assets.files import MeshSource
from activeview.assets.loading import read_mesh
from activeview.cli import main
from activeview.cli.recognize import COLUMNS
from activeview.osr.judge import Verdict
from activeview.osr.reasons import Reasons
from activeview.outputs import PREDICTION_TABLE, write_output
from activeview.perception.clip import Clip
from activeview.render import render_grid
from activeview.writing import csv_text


def export(name, path):
    item = next(item for item in load_catalogue().select("test").items if item.class_name == name)
    mesh = read_mesh(MeshSource(item.file))
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path)


def test_the_shipped_agent_is_the_default_one_and_small():
    assert RunConfig.read(SHIPPED).agent == preset("default", "grid")
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 2_000_000


def test_a_folder_goes_into_a_table_with_its_best_views(tmp_path, capsys):
    meshes, out = tmp_path / "meshes", tmp_path / "answers.csv"
    export("chair", meshes / "=first.glb")
    export("bicycle", meshes / "more/second.ply")
    (meshes / "broken.obj").write_text("")
    (meshes / "._first.glb").write_text("")
    (meshes / "vase.fbx").write_text("")
    main(["recognize", str(meshes), "--classes", "A Chair; sofa,, lamp", "--out", str(out)])
    assert "1 named, 1 unknown and 2 unreadable" in capsys.readouterr().out
    chair, broken, bicycle, vase = csv.DictReader(out.read_text().splitlines())
    assert ".fbx files are not supported" in vase["error"]
    assert (chair["mesh"], chair["answer"]) == ("'=first.glb", "chair")
    assert float(chair["confidence"]) > 0.8
    assert "empty" in broken["error"]
    assert bicycle["answer"] == "unknown"
    assert any(part in bicycle["reasons"] for part in ("wheels", "pedals", "handlebars"))
    views = render_grid(load_mesh(meshes / "=first.glb")).reshape(144, 320, 320, 3)
    assert (views == np.asarray(Image.open(chair["best_view"]))).all(axis=(1, 2, 3)).any()

    one = str(meshes / "more/second.ply")
    main(["recognize", one, "--classes", "chair, bicycle", "--out", str(tmp_path / "one.csv")])
    assert "second.ply: bicycle (" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("path", "more", "message"),
    [
        ("nowhere.glb", [], "does not exist"),
        ("empty", [], "holds no file"),
        ("mine.obj", ["--out", "mine.csv"], "would be lost"),
        ("mine.obj", ["--classes", " , "], "classes must be names"),
        ("mine.obj", ["--precision", "fp8"], "precision must be one of"),
    ],
)
def test_a_mistake_ends_in_one_line_and_loses_nothing(tmp_path, monkeypatch, path, more, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    for name in ("mine.obj", "mine.csv"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(SystemExit, match=message):
        main(["recognize", path, "--classes", "chair", *more])
    assert (tmp_path / "mine.csv").read_text() == "mine"
    assert not (tmp_path / "recognized.csv").exists()


def test_recognize_passes_precision_to_the_encoder(monkeypatch):
    def report_precision(clip):
        raise LookupError(clip.asked_precision)

    monkeypatch.setattr(Clip, "_model", report_precision)
    with pytest.raises(LookupError, match="bf16"):
        next(recognition.recognize([], ["chair", "sofa"], precision="bf16"))


def test_recognize_corrected_table_is_kept(tmp_path, monkeypatch):
    def predict_chair(meshes, *_):
        verdict = Verdict(0, 1.0, 0.0, Reasons({}, {}, {}))
        for _mesh in meshes:
            yield recognition.Recognition("chair", 1.0, verdict, 0, np.zeros((2, 2, 3), np.uint8))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(recognition, "recognize", predict_chair)
    export("chair", tmp_path / "meshes/a.ply")
    command = ["recognize", "meshes", "--classes", "chair, sofa"]
    main(command)
    main(command)
    table_path = tmp_path / "recognized.csv"
    expected = table_path.read_bytes().replace(b"a.ply,chair", b"a.ply,sofa")
    table_path.write_bytes(expected)
    with pytest.raises(SystemExit, match=r"recognized\.csv would be lost"):
        main(command)
    assert table_path.read_bytes() == expected


def test_ctrl_c_keeps_the_earlier_table_and_the_answers_so_far(tmp_path, monkeypatch):
    def interrupted(meshes, *_):
        next(meshes)
        verdict = Verdict(0, 1.0, 0.0, Reasons({}, {}, {}))
        yield recognition.Recognition("chair", 1.0, verdict, 0, np.zeros((2, 2, 3), np.uint8))
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(recognition, "recognize", interrupted)
    export("chair", tmp_path / "meshes" / f"{'long' * 61}.ply")
    earlier = csv_text([COLUMNS, ["old.ply", "sofa"]])
    write_output(tmp_path / "recognized.csv", earlier, PREDICTION_TABLE)
    with pytest.raises(SystemExit, match="130"):
        main(["recognize", "meshes", "--classes", "chair, sofa"])
    assert (tmp_path / "recognized.csv").read_bytes() == earlier
    assert "long.ply,chair" in (tmp_path / "recognized.partial.csv").read_text()
