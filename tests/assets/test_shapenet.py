import json
from collections import Counter

import pytest

from activeview.assets import load_catalogue
from activeview.assets.files import MeshSource
from activeview.assets.loading import read_mesh
from activeview.assets.shapenet import SYNSETS
from activeview.errors import DataError
from tests.assets.samples import BACK, QUADRANTS, encoded, hues, square_files, write, write_all

CHAIR, VESSEL = "03001627", "04530566"
CELLPHONE = "02992529"
TELEPHONE = "04401088"
BENCH = "02828884"
TEN = (
    "table", "chair", "airplane", "car", "sofa", "rifle", "lamp", "watercraft", "bench", "cabinet",
)  # fmt: skip
TEN_MORE = (
    "loudspeaker", "display", "telephone", "bus", "bathtub", "guitar", "faucet", "clock",
    "flowerpot", "jar",
)  # fmt: skip


def model(version, synset, name):
    folder = f"{synset}/{name}/"
    texture = {f"{folder}images/t.jpg": encoded()}
    if version == 1:
        return square_files("map_Kd ./images/t.jpg", folder) | texture
    return square_files("map_Kd ../images/t.jpg", f"{folder}models/", "model_normalized") | texture


def listing(root, pairs, file="models/model_normalized.obj"):
    """Empty models: enough for a catalogue."""
    return write_all(root, {f"{synset}/{name}/{file}": "" for synset, name in pairs})


def splits(root):
    return {item.key.split("/")[1]: item.split for item in load_catalogue(root).items}


def lay_out(layout, root, synsets):
    """Write each synset's files in one of the ways that people keep them; return the data path."""
    everything = {name: data for files in synsets.values() for name, data in files.items()}
    if layout == "one zip":
        return write_all(root / "all.zip", {f"Core/{n}": data for n, data in everything.items()})
    for synset, files in synsets.items():
        places = {
            "folders": [root],
            "zips": [root / f"{synset}.zip"],
            "both": [root, root / f"{synset}.zip"],
            "doubled": [root / synset],
            "wrapped": [root / root.name],
        }
        for place in places[layout]:
            write_all(place, files)
    return root


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("layout", ["folders", "zips", "both", "doubled", "wrapped", "one zip"])
def test_layouts(tmp_path, version, layout):
    root = tmp_path / "ShapeNetCore"
    synsets = {CHAIR: model(version, CHAIR, "a1"), VESSEL: model(version, VESSEL, "b2")}
    data = lay_out(layout, root, synsets)
    write(root / "all.csv", "modelId,split\na1,val\nb2,test\n")
    items = load_catalogue(data).items
    assert [item[:3] for item in items] == [
        (f"{CHAIR}/a1", "chair", "val"),
        (f"{VESSEL}/b2", "watercraft", "test"),
    ]
    # The square faces the file's +Z, which is v2's back and a side in v1.
    assert hues(read_mesh(MeshSource(items[0].file)), {1: 45, 2: BACK}[version]) == QUADRANTS


def test_one_synset_zip(tmp_path):
    (item,) = load_catalogue(write_all(tmp_path / f"{CHAIR}.zip", model(2, CHAIR, "a1"))).items
    assert (item.key, item.class_name) == (f"{CHAIR}/a1", "chair")


def test_the_user_s_axes_win(tmp_path):
    (item,) = load_catalogue(write_all(tmp_path, model(2, CHAIR, "a1")), front="z").items
    assert hues(read_mesh(MeshSource(item.file))) == QUADRANTS


OFFICIAL = (
    "id,synsetId,subSynsetId,modelId,split\n"
    f"000001,{CHAIR},03002096,1a6f615e8b1b5ae4dbbc9440457e303e,train\n"
    f"000002,{CHAIR},03002096,b2c3,val\n"
    f"000003,{CHAIR},03002096,00417,test\n"
    f"000004,{CHAIR},03002096,notdownloaded,test\n"
)
SAVED = {
    "as published": OFFICIAL,
    "zeros stripped": OFFICIAL.replace(",00", ",").replace(",0", ","),
    "bom and crlf": "\ufeff" + OFFICIAL.replace("\n", "\r\n"),
    "old mac": OFFICIAL.replace("\n", "\r"),
    "semicolons": OFFICIAL.replace(",", ";"),
    "tabs": OFFICIAL.replace(",", "\t"),
    "spaces": OFFICIAL.replace(",", ", "),
    "quoted": "".join('"' + row.replace(",", '","') + '"\n' for row in OFFICIAL.splitlines()),
    "title and empty rows": "Split für ShapeNet,,,,\n\n" + OFFICIAL.replace("\n", "\n,,,,\n"),
    "sep line": "sep=;\n" + OFFICIAL.replace(",", ";"),
    "capitals": OFFICIAL.upper(),
    "reordered": "".join(",".join(r.split(",")[::-1]) + "\n" for r in OFFICIAL.splitlines()),
    "windows-1252": ("Modèles\n" + OFFICIAL).encode("cp1252"),
    "unicode text": OFFICIAL.replace(",", "\t").encode("utf-16"),
    "ids kept as text": OFFICIAL.replace(",00417", ",'00417"),
    "two files joined": OFFICIAL * 2,
}


@pytest.mark.parametrize("saved", SAVED)
def test_the_official_split_as_spreadsheets_save_it(tmp_path, caplog, saved):
    expected = {
        "1a6f615e8b1b5ae4dbbc9440457e303e": "train",
        "b2c3": "val",
        "00417": "test",
        "ffff": "unlisted",
    }
    listing(tmp_path, [(CHAIR, name) for name in expected])
    write(tmp_path / "all.csv", SAVED[saved])
    assert splits(tmp_path) == expected
    assert caplog.messages[-1] == "1 of 4 models are not in all.csv: only split=all has them"
    assert len(load_catalogue(tmp_path).select("all").items) == 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,name\n1,chair\n", "needs the columns modelId and split"),
        (OFFICIAL.encode("utf-16-le"), "save it as UTF-8"),
        ("modelId,split\na1,test\n1.23457E+31,val\n", "rounded the id in row 3"),
        ("modelId;split\n1,23457E+31;val\n", "rounded the id in row 2"),
        ("modelId,split\na1,tset\n", "model a1 has split 'tset'"),
        ("modelId,split\n", "lists no models"),
    ],
)
def test_a_split_file_that_cannot_be_used(tmp_path, text, cause):
    write(listing(tmp_path, [(CHAIR, "a1")]) / "all.csv", text)
    with pytest.raises(DataError, match=cause):
        load_catalogue(tmp_path)


def test_without_a_split_file_each_id_has_a_fixed_split(tmp_path, caplog):
    names = [f"{at:x}" for at in range(1, 1001)]
    whole = splits(listing(tmp_path / f"{CHAIR}.zip", [(CHAIR, name) for name in names]))
    assert "not official" in caplog.text
    assert Counter(whole.values()) == pytest.approx({"train": 700, "val": 100, "test": 200}, abs=40)
    # SHA-256 of "1" starts with 6b, and of "2" with d4.
    assert (whole["1"], whole["2"]) == ("train", "test")
    few = splits(listing(tmp_path / "few", [(VESSEL, name) for name in names[::50]]))
    assert few.items() <= whole.items()


def test_taxonomy_names_only_what_the_paper_does_not(tmp_path):
    listing(tmp_path, [(VESSEL, "a"), ("02747177", "b"), ("01234567", "c")])
    with pytest.raises(DataError, match=r"01234567.*taxonomy\.json"):
        load_catalogue(tmp_path)
    write(tmp_path / "taxonomy.json", "{")
    with pytest.raises(DataError, match="ShapeNet's taxonomy"):
        load_catalogue(tmp_path)
    names = {VESSEL: "vessel,watercraft", "02747177": "ashcan,bin", "01234567": "Tea_Pot,pot"}
    nodes = [{"synsetId": key, "name": name, "children": []} for key, name in names.items()]
    write(tmp_path / "taxonomy.json", json.dumps(nodes))
    found = {item.class_name for item in load_catalogue(tmp_path).items}
    assert found == {"watercraft", "trash bin", "tea pot"}


@pytest.mark.parametrize(("base_classes", "base"), [(None, TEN), (10, TEN), (20, TEN + TEN_MORE)])
@pytest.mark.parametrize("version", [1, 2])
def test_the_paper_s_class_splits(tmp_path, version, base_classes, base):
    # v1 has a bicycle and the subclass boat; v2 has neither. Both have the subclass cellphone.
    synsets = {*SYNSETS, CELLPHONE} ^ {"02858304" if version == 1 else "02834778"}
    pairs = [(synset, f"{split}{synset}") for synset in synsets for split in ("train", "test")]
    file = "model.obj" if version == 1 else "models/model_normalized.obj"
    table = "".join(f"{name},{name[:-8]}\n" for _, name in pairs)
    write(tmp_path / "all.csv", "modelId,split\n" + table)
    catalogue = load_catalogue(listing(tmp_path / "core.zip", pairs, file))
    train, test = (catalogue.select(split, base_classes) for split in ("train", "test"))
    assert train.vocabulary == base
    assert {item.class_name for item in train.items} == set(base)
    assert test.vocabulary[: test.base_count] == base
    assert len(test.vocabulary) == len(set(test.labels)) == {1: 55, 2: 54}[version]
    assert [test.vocabulary[at] for at in test.labels] == [item.class_name for item in test.items]


def list_objects(root, **options):
    return [item[:3] for item in load_catalogue(root, **options).items]


def test_catalogue_model_in_two_synsets_has_one_label(tmp_path):
    pairs = [(CELLPHONE, "a"), (TELEPHONE, "a"), (CELLPHONE, "b"), (BENCH, "c"), (CHAIR, "c")]
    write(listing(tmp_path, pairs) / "all.csv", "modelId,split\na,test\nb,val\nc,train\n")
    expected = [
        (f"{CHAIR}/c", "chair", "train"),
        (f"{TELEPHONE}/a", "telephone", "test"),
        (f"{TELEPHONE}/b", "telephone", "val"),
    ]
    assert list_objects(tmp_path) == expected
    assert load_catalogue(tmp_path).items[1].file.name.startswith(TELEPHONE)
    assert list_objects(tmp_path, split_version=1) == [(f"{BENCH}/c", "bench", "train"), *expected]


def test_catalogue_without_split_file_keeps_copies_together(tmp_path):
    files = {f"{CHAIR}/{model_id}/model.obj": "v 0 0 0" for model_id in ("1", "2")}
    assert splits(write_all(tmp_path, files)) == {"1": "train", "2": "train"}


GLB_IDS = [f"{number:x}" * 32 for number in range(10, 14)]
GLB_NAMES = [
    f"chair/{GLB_IDS[0]}.glb",
    f"vessel/{GLB_IDS[1]}.glb",
    f"cellular_telephone/{GLB_IDS[2]}.glb",
    f"telephone/{GLB_IDS[2]}.glb",
    f"Trash_Bin/{GLB_IDS[3]}.glb",
]


@pytest.mark.parametrize(("root", "prefix"), [("", ""), ("", "glb/"), ("core.zip", "glb/")])
def test_glb_release_official_split_and_base_classes(tmp_path, root, prefix):
    data = write_all(tmp_path / root, {prefix + name: "" for name in GLB_NAMES})
    rows = zip(GLB_IDS, ["train", "val", "test", "test"], strict=True)
    write(tmp_path / "all.csv", "modelId,split\n" + "\n".join(map(",".join, rows)))
    assert list_objects(data) == [
        (f"02747177/{GLB_IDS[3]}", "trash bin", "test"),
        (f"{CHAIR}/{GLB_IDS[0]}", "chair", "train"),
        (f"{TELEPHONE}/{GLB_IDS[2]}", "telephone", "test"),
        (f"{VESSEL}/{GLB_IDS[1]}", "watercraft", "val"),
    ]
    selection = load_catalogue(data).select("test")
    assert selection.vocabulary == (*TEN, "telephone", "trash bin")
    assert {(item.file.up, item.file.front) for item in selection.items} == {("y", "-z")}


@pytest.mark.parametrize(
    ("root", "names", "expected_base_count"),
    [
        ("datasets--ShapeNet--shapenetcore-glb/snapshots/0", GLB_NAMES, 10),
        ("data", [f"{name}/{synset * 4}.glb" for synset, name in SYNSETS.items()], 10),
        ("objaverse", GLB_NAMES, 5),
        ("shapenetcore-glb", ["chair/mine.glb", "table/mine.glb"], 2),
    ],
)
def test_detection_without_split_file(tmp_path, root, names, expected_base_count):
    data = write_all(tmp_path / root, dict.fromkeys(names, ""))
    assert load_catalogue(data).base_count == expected_base_count


def test_glb_release_unknown_class_directory(tmp_path):
    names = [*GLB_NAMES, f"kettle/{GLB_IDS[0]}.glb"]
    with pytest.raises(DataError, match="kettle is not one of its classes"):
        load_catalogue(write_all(tmp_path / "shapenetcore-glb", dict.fromkeys(names, "")))
