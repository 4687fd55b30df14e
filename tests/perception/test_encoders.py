"""A user's own encoder."""

import numpy as np
import pytest

from activeview.errors import SettingError
from activeview.perception import load_encoder
from tests import toys
from tests.perception.helpers import Counting, features, grids_encoded, prepared


def encoder_with(**attributes):
    encoder = Counting()
    vars(encoder).update(attributes)
    return encoder


def test_an_object_and_an_import_give_the_same_features(cubes, tmp_path, monkeypatch):
    (tmp_path / "my_encoders.py").write_text(
        "from tests.toys import HueEncoder\n"
        "class Module(HueEncoder):\n"
        "    def __call__(self, images): ...\n"
        "ready = Module()\n"
        "def make(): return Module()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    expected = features(prepared(cubes, encoder=encoder_with(dim=np.int64(6))))
    for at, name in enumerate(["Module", "ready", "make"]):
        monkeypatch.setenv("ACTIVEVIEW_CACHE", str(tmp_path / str(at)))
        made = prepared(cubes, encoder=f"import:my_encoders:{name}")
        assert np.array_equal(features(made), expected)


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("import:no_such_module:Encoder", "PYTHONPATH"),
        ("import:tests.toys:Missing", "Missing"),
        ("import:", "fails"),
        ("import:tests.toys", "needs name, dim"),
        (None, "needs name, dim"),
        (toys.HueEncoder, "an instance"),
        (encoder_with(name=3), "name must be"),
        (encoder_with(dim=6.0), "dim must be"),
        (encoder_with(dim=0), "dim must be"),
    ],
)
def test_what_is_no_encoder_is_refused(encoder, message):
    with pytest.raises(SettingError, match=message):
        load_encoder(encoder)


@pytest.mark.parametrize("method", ["encode_images", "encode_texts"])
@pytest.mark.parametrize(
    ("output", "message"),
    [
        (lambda inputs: np.ones((len(inputs), 5)), r", 6\), not \(\d+, 5\)"),
        (lambda inputs: np.ones((1, 6)), r"not \(1, 6\)"),
        (lambda inputs: np.full((len(inputs), 6), np.nan), "NaN"),
        (lambda inputs: {"features": 1}, "dict"),
    ],
)
def test_bad_output_never_reaches_the_cache(cubes, method, output, message):
    with pytest.raises(SettingError, match=f"encoder hue must return.*{message}"):
        prepared(cubes, encoder=encoder_with(**{method: output}))
    if method == "encode_images":
        assert grids_encoded(cubes) == 6
    else:
        assert prepared(cubes).texts[0, :3] == pytest.approx(np.array([2, -1, -1]) / 6**0.5)


def test_an_encoders_name_cannot_lead_out_of_the_cache(cubes, cache):
    made = prepared(cubes, encoder=Counting("../org/model: é" * 40))
    assert made.source.cache.folder.resolve().parent == cache.resolve() / "features"
