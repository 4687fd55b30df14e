import json
import shutil
import statistics

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from activeview.cli import main
from activeview.osr import load_ood, load_photo_set, load_run
from activeview.osr.direct import DirectAnswers
from tests.osr import flags

TRAIN = "train --data flags --epochs 15 --hidden 16 --batch 8 --learning-rate 0.02"
TITLE = "dinov2-small, softmax, {} attributes, epochs 15, batch 8, learning_rate 0.02, hidden 16"


@pytest.fixture
def osr(tmp_path, monkeypatch, capsys):
    """Runs a command beside the flags and a run on them, `a`, and gives what it printed."""
    flags.write_flags(tmp_path)
    flags.use_stripes(monkeypatch)
    monkeypatch.chdir(tmp_path)

    def osr(words, *more):
        main(["osr", *words.split(), *more])
        return capsys.readouterr().out

    osr(f"{TRAIN} --attributes stripes.csv --out a")
    return osr


def test_seeds_are_pooled_and_experiments_set_side_by_side(osr, tmp_path):
    shutil.copy("stripes.csv", "renamed.csv")
    osr(f"{TRAIN} --attributes renamed.csv --out b --seed 1")
    osr(f"{TRAIN} --out bare")
    printed = osr("evaluate --ood plain a bare b --mcm --json out/report.json")
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert report["format"] == 1
    osr("evaluate a --ood flags --json out/own.json")  # of these, only the unknown are foreign
    assert json.loads((tmp_path / "out/own.json").read_text())["photos"]["ood"] == {"flags": 6}
    assert report["photos"] == {"known": 15, "unknown": {"unknown": 6}, "ood": {"plain": 7}}
    assert {title: list(scores) for title, scores in report["results"].items()} == {
        TITLE.format("stripes"): ["mcas", "msp", "mls", "energy"],
        TITLE.format("no"): ["msp", "mls", "energy"],
        "clip, zero-shot": ["mcm"],
    }
    for scores in report["results"].values():
        best = next(iter(scores.values()))
        assert best["accuracy"]["mean"] == best["unknown"]["unknown"]["oscr"]["mean"] == 1

    known, plain = load_photo_set("flags").test, load_ood("plain")
    models, is_known = list(map(load_run, "ab")), np.arange(22) < 15
    for name, found in report["results"][TITLE.format("stripes")].items():
        scores = [np.r_[m.scores(known)[name].score, m.scores(plain)[name].score] for m in models]
        areas = [roc_auc_score(is_known, seed) for seed in scores]
        assert found["ood"]["plain"]["auroc"]["by_seed"] == pytest.approx(areas)
        shares = [
            np.mean(s[:15] >= m.thresholds[name]) for s, m in zip(scores, models, strict=True)
        ]
        assert found["accepted"]["mean"] == pytest.approx(statistics.mean(shares))
        assert found["accepted"]["std"] == pytest.approx(statistics.stdev(shares))
    assert "(2 seeds)" in printed and "100.0 ± 0.0" in printed and "FPR95 plain" in printed


def test_photos_that_were_trained_on_are_not_scored(osr, tmp_path, caplog):
    shutil.move("flags", "moved")
    with pytest.raises(SystemExit, match="is gone: give --data"):
        osr("evaluate a")
    shutil.move("moved/train/red over green/0.png", "moved/test/red over green/leak.png")
    printed = osr("evaluate a --data moved --json moved.json")
    assert "15 known" in printed
    assert "Excluded: 1 photo(s) that a run was trained" in printed
    actual = json.loads((tmp_path / "moved.json").read_text())["excluded"]
    assert actual == {"trained": 1, "known": 0}
    assert "1 of the test photos were trained on" in caplog.text


def test_the_direct_classifier_is_asked_about_known_test_photos(osr, monkeypatch):
    def classify(model, photos, classes, *, subject, limit, **_):
        assert (model, len(photos), classes, subject) == ("vlm", 15, flags.KNOWN, "flag")
        return DirectAnswers(("",) * limit, np.array([0, 1, -1, -1]), np.zeros(limit))

    monkeypatch.setattr("activeview.cli.osr_evaluate.classify_directly", classify)
    printed = osr("evaluate --data flags --direct vlm --subject flag --direct-photos 4")
    assert "50.0% of its answers name one class, and 50.0% of those are right (25.0%" in printed


def test_a_moved_run_explains_without_its_data(osr, tmp_path):
    osr(f"{TRAIN} --out bare")
    shutil.move("a", "moved")
    for name, bottom in (("known.png", "green"), ("odd.png", "blue")):
        Image.fromarray(flags.flag("red", bottom).astype(np.uint8)).save(name)
    shutil.rmtree("flags")
    (tmp_path / "stripes.csv").unlink()

    verdict, missing, unexpected, matching = osr("explain moved known.png").split("\n\n")
    assert verdict.startswith("Known: red over green\nMCAS")
    assert missing.endswith("(0)") and unexpected.endswith("(0)")
    assert "red top" in matching and "green bottom" in matching

    verdict, _, unexpected, _ = osr("explain moved odd.png --out why.png").split("\n\n")
    assert verdict.startswith("Unknown; nearest is red over green")
    assert "blue bottom" in unexpected
    with Image.open("why.png") as picture:
        assert picture.getpixel((200, 150)) == flags.COLOURS["red"]
        assert picture.getpixel((200, 400)) == flags.COLOURS["blue"]
    assert "no attributes" in osr("explain bare odd.png --score energy --out bare.png")


def test_a_preset_gives_the_papers_settings_under_those_that_are_typed(monkeypatch):
    calls = []
    monkeypatch.setattr("activeview.osr.training.train", lambda *given: calls.append(given[3]))
    for words in ("--preset resnet50", "--size 96 --preset resnet18"):
        main(f"osr train --data d --out o {words}".split())
    assert [(s.backbone, s.size, s.batch) for s in calls] == [
        ("resnet50", 448, 32),
        ("resnet18", 96, 128),
    ]
    for s in calls:
        assert (s.end_to_end, s.augment_count, s.augment_magnitude, s.epochs) == (True, 6, 30, 200)
        assert (s.optimiser, s.learning_rate, s.weight_decay) == ("sgd", 5e-4, 1e-4)
        assert (s.groups, s.shared) == (5, 0.75)
        assert (s.dropout, s.label_smoothing, s.attribute_weight) == (0.5, 0.3, 0.5)


def test_a_mistake_is_named(osr, capsys):
    shutil.copytree("a", "copy")
    for words, message in {
        "evaluate": "name a run",
        "evaluate flags": "not an open-set run",
        "evaluate a copy": "same seed",
        "evaluate a --ood flags/train": "every one of the train photos",
        "evaluate a --subject flag": "is for --direct",
        "evaluate a --json a/osr.json": "would be lost",
        "explain a absent.jpg": "cannot read",
        "explain a stripes.csv": "JPEG or PNG",
        "explain a plain/0.png --score mcm": "mcas, msp, mls, energy",
        "explain a plain/0.png --out plain/0.png": "would overwrite",
        f"{TRAIN} --out b --attributes expert": "no expert attributes",
        f"{TRAIN} --out b --dropout 1": "dropout must be",
    }.items():
        with pytest.raises(SystemExit) as refusal:
            osr(words)
        assert message in f"{refusal.value} {capsys.readouterr().err}"
    with pytest.raises(SystemExit, match="differ in 'red over green'"):
        osr("evaluate a --known", ",".join(flags.KNOWN[:2]))
