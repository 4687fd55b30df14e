"""A data set's listing in the feature cache."""

import os
from pathlib import Path

import pytest

from activeview.cli.prepare import prepare
from activeview.envs.settings import EnvSettings
from activeview.errors import DataError
from tests import toys
from tests.assets.samples import write


@pytest.mark.parametrize(
    ("name", "cause"), [("notes.txt", "no class subfolders"), ("red/a.fbx", "unsupported formats")]
)
def test_existing_directory_does_not_use_another_listing(world, tmp_path, name, cause):
    world()
    write(tmp_path / "other/cubes" / name, "")
    with pytest.raises(DataError, match=cause):
        world(data=str(tmp_path / "other/cubes"))


def test_prepare_latin1_class_directory(cubes, world, capsys):
    directory = Path(cubes["data"], os.fsdecode(b"Caf\xe9"))
    toys.write_cube(directory / "val/0.ply", (0, 255, 255))
    prepare(EnvSettings(**cubes), "val")
    assert "5 objects are ready" in capsys.readouterr().out
    assert "café" in world("val").vocabulary
