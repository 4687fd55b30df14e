"""Files of 3D formats that have no reader are counted and named."""

import shutil
from pathlib import Path

import pytest

from activeview.analysis.evaluation import evaluate
from activeview.assets import load_catalogue
from activeview.envs.settings import EnvSettings
from activeview.errors import DataError
from tests.assets.samples import write_all


def test_catalogue_names_class_without_supported_meshes(tmp_path, caplog):
    names = ["cup/a.obj", "cup/a.blend", "cup/a.mtl", "cup/b.FBX", "vase/a.fbx", "vase/b.usdz"]
    catalogue = load_catalogue(write_all(tmp_path, dict.fromkeys(names, "")))
    assert list(catalogue.get_skip_reasons("test")) == names[3:]
    (message,) = caplog.messages
    assert "3 file(s) of unsupported formats (2 .fbx, 1 .usdz)" in message
    assert message.endswith("no other meshes: vase")


def test_catalogue_only_unsupported_files(tmp_path):
    with pytest.raises(DataError, match=r"no objects.*1 \.ply\.gz.*vase/a\.ply\.gz"):
        load_catalogue(write_all(tmp_path, {"vase/a.ply.gz": ""}))


def test_evaluate_lists_unsupported_files_of_its_split(cubes):
    write_all(Path(cubes["data"]), {"vase/test/a.fbx": "", "vase/train/b.fbx": ""})
    expected = {"vase/test/a.fbx": ".fbx files are not supported: convert it to GLB"}
    assert evaluate(EnvSettings(**cubes), starts=24)["left_out"] == expected
    shutil.rmtree(cubes["data"])
    assert evaluate(EnvSettings(**cubes), starts=24)["left_out"] == expected
