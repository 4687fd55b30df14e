import pytest

from activeview.envs.grid_world import GridWorld
from activeview.envs.settings import EnvSettings
from tests import toys
from tests.assets.scans import BOXES, SCREEN, write_scan


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's feature cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(folder))
    return folder


@pytest.fixture
def cubes(tmp_path):
    """The keywords of a small, quick environment. Yellow is novel."""
    data = str(toys.write_cubes(tmp_path / "cubes"))
    return {"data": data, "encoder": toys.ENCODER, "size": 40, "base_classes": "red,green,blue"}


@pytest.fixture
def world(cubes):
    """Makes the cubes' world for a split, with any other settings."""
    return lambda split="train", **more: GridWorld(EnvSettings(**cubes | more), split)


@pytest.fixture
def rooms(tmp_path):
    """The keywords of a small indoor environment: a red chair, a green table and a blue sofa.

    A grey screen stands beside the chair. The sofa is novel.
    """
    write_scan(tmp_path / "hm3d/train/00001-a", (*BOXES, SCREEN))
    write_scan(tmp_path / "hm3d/val/00800-b", (*BOXES, SCREEN._replace(colour=(60, 60, 60))))
    frame = {"width": 100, "height": 80, "min_pixels": 4, "size": 16, "orbits": 2}
    return {"data": str(tmp_path / "hm3d"), "encoder": toys.ENCODER, **frame}
