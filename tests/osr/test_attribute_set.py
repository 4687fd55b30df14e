import json

import numpy as np
import pytest

from activeview.errors import DataError
from activeview.osr.attribute_set import AttributeSet, open_attributes

PETS = AttributeSet(
    ("tabby cat", "dog", "émeu"), ("purrs", "has fur"), np.array([[1, 1], [0, 1], [0, 0]], bool)
)


def test_selection_reorders_and_forgives_spelling():
    chosen = PETS.select(["Dog", "Tabby_Cat"])
    assert chosen.classes == ("Dog", "Tabby_Cat")
    assert chosen.prototypes.tolist() == [[False, True], [True, True]]
    with pytest.raises(DataError, match=r"lack 1 of 2 classes \(fox\)"):
        PETS.select(["dog", "fox"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_set_opens_as_any_editor_saves_it(tmp_path, encoding):
    PETS.save(path := tmp_path / "new" / "pets.json")
    path.write_text(path.read_text("utf-8"), encoding)
    assert open_attributes(path) == PETS
    assert open_attributes(path) != PETS.select(["dog", "tabby cat", "émeu"])


def test_a_table_opens_too(tmp_path):
    (tmp_path / "pets.CSV").write_text("class,purrs,has fur\ntabby cat,1,1\ndog,0,1\n")
    assert open_attributes(tmp_path / "pets.CSV") == PETS.select(["tabby cat", "dog"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade activeview"),
        ({"format": "other"}, "not an attribute set"),
        ({"classes": {"dog": ["barks"]}}, "dog has 'barks'"),
        ({"classes": {"dog": "has fur"}}, "list of names"),
        ({"classes": {"dog": [], "Dog": []}}, "'dog' is listed 2 times"),
        ({"classes": {}}, "needs classes"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, change, message):
    PETS.save(path := tmp_path / "pets.json")
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(DataError, match=rf"pets\.json.*{message}"):
        AttributeSet.load(path)


def test_a_class_pasted_twice_is_not_overwritten_silently(tmp_path):
    PETS.save(path := tmp_path / "pets.json")
    path.write_bytes(path.read_bytes().replace(b'"tabby cat"', b'"dog"'))
    with pytest.raises(DataError, match="'dog' is listed 2 times"):
        AttributeSet.load(path)
