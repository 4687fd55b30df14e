import csv
import zipfile
from pathlib import Path

import numpy as np
import pytest

from activeview.assets import load_catalogue, load_mesh
from activeview.assets.files import MeshSource
from activeview.assets.loading import read_mesh
from activeview.assets.packed import write_packed
from activeview.assets.starter import STARTER_FOLDER
from activeview.errors import SettingError
from tests.assets.samples import encoded, picture, write, write_square

CATALOGUE = load_catalogue()


def test_the_benchmark_s_splits():
    train, val, test = (CATALOGUE.select(split) for split in ("train", "val", "test"))
    assert len({item.key for item in CATALOGUE.items}) == 429
    assert [len(split.items) for split in (train, val, test)] == [126, 79, 224]
    assert [len(split.vocabulary) for split in (train, val, test)] == [10, 50, 44]
    assert set(val.vocabulary) & set(test.vocabulary) == set(train.vocabulary)


def test_the_pack_matches_the_list_that_it_is_built_from():
    with (Path(__file__).parents[2] / "scripts/furniture.csv").open(encoding="utf-8") as table:
        chosen = [
            (f"{row['library']}/{Path(row['model']).stem}", row["class"], row["split"])
            for row in csv.DictReader(table)
        ]
    assert [item[:3] for item in CATALOGUE.items] == chosen
    with zipfile.ZipFile(STARTER_FOLDER / "meshes.zip") as pack:
        packed = {name for name in pack.namelist() if name.endswith(".packed")}
    assert packed == {item.file.name for item in CATALOGUE.items}


def test_the_pack_is_at_most_25_mb():
    assert sum(path.stat().st_size for path in STARTER_FOLDER.iterdir()) <= 25e6


def test_every_object_has_an_author_and_a_licence():
    credited = set()
    for section in (STARTER_FOLDER / "CREDITS.md").read_text(encoding="utf-8").split("\n## ")[1:]:
        assert "Licence: [CC" in section
        table = [line.split("|")[1:4] for line in section.splitlines() if line.startswith("| ")]
        credited |= {key.strip() for key, _, author in table[1:] if author.strip()}
    assert credited == {item.key for item in CATALOGUE.items}


def test_the_small_set_is_a_part_with_base_and_novel_classes():
    small = load_catalogue("starter:small")
    assert set(small.items) < set(CATALOGUE.items)
    assert set(small.select("train").labels) == set(range(10))
    assert set(small.select("test").labels) == set(range(30))


def test_the_starter_data_takes_no_axes():
    with pytest.raises(SettingError, match="upright"):
        load_catalogue(up="z")


def test_objects_have_the_proportions_in_their_catalogue():
    with (STARTER_FOLDER / "objects.csv").open(encoding="utf-8") as table:
        pairs = list(zip(CATALOGUE.items, csv.DictReader(table), strict=True))
    for item, row in pairs[::40]:
        mesh = read_mesh(MeshSource(item.file))
        size = np.array([float(row[f"{side}_cm"]) for side in ("width", "height", "depth")])
        extent = np.ptp(mesh.vertices, axis=0)
        assert extent / extent.max() == pytest.approx(size / size.max(), abs=0.01), item.key
        assert not mesh.missing


def test_digests_stay_as_cached_features_know_them():
    source = MeshSource(CATALOGUE.items[0].file)
    read_mesh(source)
    assert source.digest(source.references) == "96c926bb3f2cb74d260052e27c438218"


def test_packing_keeps_the_look(tmp_path):
    mesh = load_mesh(write_square(tmp_path, "map_Kd t.png\nd 0.6", {"t.png": encoded()}))
    packed = write(tmp_path / "a.packed", write_packed(mesh, lambda texels: "t.png"))
    assert np.abs(picture(packed, 49) - picture(mesh, 49)).mean() < 0.1
