import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from activeview.cli import osr_attributes
from activeview.errors import ActiveViewError
from activeview.osr.attribute_set import AttributeSet
from tests.osr import painter


@pytest.fixture
def generate(tmp_path, monkeypatch):
    """Runs the command with stand-in models, and gives each class's colours."""

    def embed(texts, name):
        words = [*painter.COLOURS, "plain", *painter.PARTS]
        found = np.array([[word in text.split() for word in words] for text in texts])
        return found * np.where(np.arange(len(words)) < 4, 10.0, 1.0)

    def run(*arguments):
        out = tmp_path / "out" / "set.json"
        osr_attributes.main([*map(str, arguments), "--out", str(out), "--cloud-rows", "1"])
        assert Image.open(out.with_name("set-clouds.png")).format == "PNG"
        saved = AttributeSet.load(out)
        return {
            name: {text.split()[2] for text in saved.of_class(at)}
            for at, name in enumerate(saved.classes)
        }

    painter.install(monkeypatch)
    monkeypatch.setattr(osr_attributes, "embed_sentences", embed)
    return run


def test_only_training_photos_of_known_classes_are_shown(generate, tmp_path, caplog):
    for split in ("train", "val", "test"):
        for name, colour in (("Box", "red"), ("jar", "green"), ("vase", "blue")):
            (folder := tmp_path / "photos" / split / name).mkdir(parents=True)
            for number in range(3):
                size = (9 + number + 3 * len(colour), 9 + len(split))  # no two are copies
                photo = Image.new("RGB", size, colour if split == "train" else "blue")
                photo.save(folder / f"{number}.png")
    (tmp_path / "photos/train/jar/broken.jpg").write_text("no photo")
    arguments = ("--data", tmp_path / "photos", "--known", "box, jar")
    assert generate(*arguments) == {"box": {"red"}, "jar": {"green"}}
    assert "broken.jpg" in caplog.text
    assert generate(*arguments, "--text-only") == {"box": {"plain"}, "jar": {"plain"}}


def test_meshes_are_rendered(generate, cubes):
    found = generate("--data", cubes["data"], "--base-classes", "red,blue", "--descriptors", 24)
    assert list(found) == ["red", "blue"]
    assert not (found["red"] | found["blue"]) & {"plain", "green"}


def test_targets_are_cropped_indoors(generate, rooms):
    found = generate(
        "--data", rooms["data"], "--indoors", "--base-classes", "chair,table", "--descriptors", 24
    )
    assert found == {"chair": {"red"}, "table": {"green"}}


def test_names_alone(generate):
    assert list(generate("--classes", "Night_Stand, mug,, MUG,")) == ["night stand", "mug"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--classes", "mug"], "give 2 to"),
        (["--classes", "a,b", "--data", "starter:small"], "--data does not go with --classes"),
        (["--known", "chair,table"], "--known does not go with meshes"),
        (["--expert"], "--expert needs --data"),
        (["--data", "nowhere"], "nowhere"),
    ],
)
def test_mistakes_are_named(generate, arguments, message):
    with pytest.raises(ActiveViewError, match=message):
        generate(*arguments)


def test_a_table_is_not_overwritten_with_json(capsys):
    with pytest.raises(SystemExit):
        osr_attributes.main(["--out", "mine.csv"])
    assert "ends in .json" in capsys.readouterr().err


def test_other_json_is_not_overwritten(tmp_path):
    (path := tmp_path / "splits.json").write_text('{"known_classes": []}')
    with pytest.raises(ActiveViewError, match="would be lost"):
        osr_attributes.main(["--classes", "mug, bowl", "--out", str(path)])


def test_a_missing_extra_is_named_before_any_work(generate, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ActiveViewError, match=r"transformers .*\[osr\]"):
        generate("--data", "absent")


def test_help_imports_no_torch():
    code = "import sys, activeview.cli.osr_attributes; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
