import pytest

from tests.assets.test_gltf import Document


@pytest.fixture
def document():
    return Document()


@pytest.fixture
def glb(tmp_path):
    return tmp_path / "a.glb"
