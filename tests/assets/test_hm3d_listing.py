"""Which scenes a folder holds, their splits, and their targets."""

import shutil

import pytest

from activeview.assets import load_scene
from activeview.assets.datasets import NoMeshesError
from activeview.assets.hm3d import hm3d_homes
from activeview.assets.hm3d_classes import CLASSES, DEFAULT_CLASS_TABLE
from activeview.assets.hm3d_text import read_annotations
from activeview.errors import DataError, MeshError
from activeview.sheets import read_columns
from tests.assets.samples import write
from tests.assets.scans import HEADER, label_text, write_scan

ENDINGS = (".basis.glb", ".basis.navmesh", ".semantic.glb", ".semantic.txt")
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


def stub(folder, endings=ENDINGS, names=("chair",), name=None):
    """Listing reads no mesh, so each file may hold the labels' text."""
    for ending in endings:
        write(folder / f"{name or folder.name.split('-')[-1]}{ending}", label_text(names))
    return folder


def splits(root):
    return {home.key: home.split for home in hm3d_homes(root, None).homes}


def only_home(root, table=None):
    (home,) = hm3d_homes(root, table).homes
    return home


def test_val_is_test_and_minival_counts_once(tmp_path, caplog):
    for place in ("train/00900-a", "val/00001-b", "val/00002-c", "minival/00001-b"):
        stub(tmp_path / place)
    homes = hm3d_homes(tmp_path, None).homes
    assert [(home.key, home.split, home.folder.parent.name) for home in homes] == [
        ("00001-b", "test", "val"),
        ("00002-c", "test", "val"),
        ("00900-a", "train", "train"),
    ]
    assert not caplog.records


def test_val_is_a_tenth_of_train_whatever_else_is_there(tmp_path):
    for number in range(200):
        stub(tmp_path / f"train/{number:05}-s{number}")
    found = splits(tmp_path)
    carved = [key for key, split in found.items() if split == "val"]
    assert 10 <= len(carved) <= 30
    assert set(found.values()) == {"train", "val"}
    assert splits(tmp_path / "train") == found
    moved = shutil.copytree(tmp_path / "train" / carved[0], tmp_path / "other" / carved[0])
    assert splits(moved) == {carved[0]: "val"}


@pytest.mark.parametrize("folder", ["val", "minival", "hm3d-val-habitat-v0.2", "Test"])
def test_any_root_gives_the_same_split(tmp_path, folder):
    scene = stub(tmp_path / "data/scene_datasets/hm3d" / folder / "00001-a")
    for root in (scene, *scene.parents[:5]):
        assert splits(root) == {"00001-a": "test"}


def test_without_split_folders_the_number_decides(tmp_path):
    root = tmp_path / "val/experiments"  # a name above the root says nothing
    stub(root / "00799-a"), stub(root / "00800-b")
    assert splits(root) == {"00799-a": "train", "00800-b": "test"}


def test_unnumbered_scenes_fall_in_every_split(tmp_path):
    for number in range(60):
        stub(tmp_path / f"flat{number}")
    assert set(splits(tmp_path).values()) == {"train", "val", "test"}


def test_renamed_copies_are_scenes_of_their_own(tmp_path):
    stub(tmp_path / "00001-a"), stub(tmp_path / "00801-copy", name="a")
    assert splits(tmp_path) == {"00001-a": "train", "00801-copy/a": "test"}


def test_links_other_data_sets_and_strays(tmp_path, caplog):
    scene = stub(tmp_path / "versioned_data/hm3d-0.2/hm3d/val/00800-a")
    stub(tmp_path / "scene_datasets/mp3d/b", (".glb", ".navmesh"))
    write(scene / "._a.semantic.txt", "fork")
    (tmp_path / "scene_datasets/hm3d").symlink_to(scene.parents[1])
    (scene.parent / "loop").symlink_to(scene.parent)
    assert splits(tmp_path) == splits(tmp_path / "scene_datasets") == {"00800-a": "test"}
    assert not caplog.records


@pytest.mark.parametrize("place", ["hm3d-val-semantic-annots-v0.2/00800-a", "semantics"])
def test_semantics_unpacked_apart(tmp_path, place):
    scene = write_scan(tmp_path / "hm3d-val-habitat-v0.2/00800-a")
    (tmp_path / place).mkdir(parents=True)
    for path in list(scene.glob("*.semantic.*")):
        shutil.move(path, tmp_path / place)
    home = only_home(tmp_path)
    assert (home.folder, home.semantic_file) == (scene, tmp_path / place / "a.semantic.glb")
    assert home.targets == {1: "chair", 2: "table", 3: "sofa"}
    assert set(home.load().instances) == {1, 2, 3, 4}


def test_of_two_versions_the_later_is_used_with_a_warning(tmp_path, caplog):
    stub(tmp_path / "hm3d-0.1/val/00800-a", names=["bed"])
    stub(tmp_path / "hm3d-0.2/val/00800-a", names=["table"])
    assert only_home(tmp_path).targets == {1: "table"}
    assert "differing copies of 1 scene" in caplog.text


def test_unusable_scenes_are_counted_in_one_warning(tmp_path, caplog):
    stub(tmp_path / "00800-a")
    stub(tmp_path / "00801-b", ENDINGS[:2]), stub(tmp_path / "00802-c", [".glb"])
    write(stub(tmp_path / "00803-d") / "d.basis.glb", POINTER)
    assert list(splits(tmp_path)) == ["00800-a"]
    (warning,) = caplog.messages
    assert "3 of the 4" in warning and "2, such as 00801-b, with no semantics" in warning
    assert "git lfs pull" in warning


@pytest.mark.parametrize(
    ("ending", "remedy"),
    list(
        zip(ENDINGS, ["no mesh", "no navmesh", "semantic-annots", "semantic-annots"], strict=True)
    ),
)
def test_a_file_that_is_absent_or_no_file(tmp_path, ending, remedy):
    path = stub(tmp_path / "00800-a") / f"a{ending}"

    def refused(message):
        with pytest.raises(DataError, match=message) as caught:
            hm3d_homes(tmp_path, None)
        assert type(caught.value) is DataError
        with pytest.raises(MeshError, match=message):
            load_scene(path.parent)

    write(path, POINTER), refused("git lfs pull")
    write(path, ""), refused("is empty")
    path.unlink(), refused(remedy)
    path.symlink_to("gone"), refused("cannot be read")


def test_roots_without_scenes(tmp_path):
    with pytest.raises(NoMeshesError, match="does not exist"):
        hm3d_homes(tmp_path / "absent", None)
    archive = write(tmp_path / "hm3d-val-habitat-v0.2.tar", "x")
    with pytest.raises(NoMeshesError, match="unpack"):
        hm3d_homes(tmp_path, None)
    with pytest.raises(DataError, match="one file"):
        hm3d_homes(archive, None)
    for path in (tmp_path, archive, tmp_path / "absent"):
        with pytest.raises(MeshError, match=r"0 HM3D scenes|no such"):
            load_scene(path)


def test_a_data_set_without_targets(tmp_path):
    stub(tmp_path / "00800-a", names=["wall"])
    with pytest.raises(DataError, match="25 classes"):
        hm3d_homes(tmp_path, None)


@pytest.mark.parametrize("ending", ENDINGS)
def test_digest_follows_content_and_not_place(tmp_path, ending):
    first, second = (only_home(stub(tmp_path / each / "00800-a")) for each in ("x", "y"))
    digest, stamp = first.digest(), first.stamp()
    assert digest == second.digest() and len(digest) == 32 and stamp == first.stamp()
    write(first.folder / f"a{ending}", "changed")
    assert first.digest() != digest and first.stamp() != stamp
    (first.folder / f"a{ending}").unlink()
    with pytest.raises(MeshError, match="cannot be read"):
        first.stamp()


@pytest.mark.parametrize(("header", "encoding"), [(HEADER, "latin-1"), ("", "utf-8-sig")])
def test_label_text_as_people_have_it(tmp_path, caplog, header, encoding):
    lines = [
        '1,0000A1," Dining  Chair ",0',
        '2,a2,"table, café",-1',
        "",
        '3,0000A3,"40" tv",12',
        "4, 0000A4 ,bed",
        '5,000000,"chair",1',  # black is nothing
        '6,0000A7,"chair",1',  # the next has its colour
        '7,0000A7,"sink",1,',  # a trailing comma, as spreadsheets add
        '0,0000A8,"chair",1',
        '8,1.00E+05,"chair",1',
    ]
    text = header + "\r\n".join(lines)
    write(stub(tmp_path / "00800-a") / "a.semantic.txt", text.encode(encoding))
    home = only_home(tmp_path)
    assert home.targets == {1: "chair", 4: "bed", 7: "sink"}
    assert home.annotations[2] == ("table, café", 0xA2)
    assert home.annotations[7].name == "sink"
    assert home.annotations[3] == ('40" tv', 0xA3)
    (warning,) = [message for message in caplog.messages if "UTF-8" not in message]
    assert "1 line(s)" in warning and "1.00E+05" in warning


@pytest.mark.parametrize(
    ("text", "cause"), [(HEADER, "no line like"), ('65536,010101,"bed",0', "over 65535")]
)
def test_label_text_that_cannot_be_used(tmp_path, text, cause):
    write(stub(tmp_path / "00800-a") / "a.semantic.txt", text)
    with pytest.raises(MeshError, match=rf"a\.semantic\.txt.*{cause}"):
        load_scene(tmp_path / "00800-a")


def test_the_papers_classes(tmp_path):
    _, ranking, base_count = hm3d_homes(stub(tmp_path / "00800-a"), None)
    assert (len(ranking), ranking[0], ranking[-1]) == (25, "cabinet", "fireplace")
    assert ranking[base_count - 1] == "chest of drawers"


def test_default_class_table_official_targets(tmp_path):
    expected = {
        "Kitchen_Cabinet": "cabinet",
        "chest of dreawers": "chest of drawers",
        "tv table": "furniture",
        "sofa chair": "chair",
        "bench": "seating",
    }
    non_targets = ["painting", "hand towel", "sofa seat", "table lamp", "unlisted chair"]
    home = only_home(stub(tmp_path / "00800-a", names=[*expected, *non_targets]))
    actual = {home.annotations[number].name: name for number, name in home.targets.items()}
    assert actual == expected


def test_default_class_table_covers_every_class():
    rows = read_columns(DEFAULT_CLASS_TABLE, ["mpcat40"])
    assert {row.cells[0] for row in rows} == set(CLASSES)


@pytest.mark.parametrize(
    "columns",
    [
        '"chair",1,',
        '"chair",1,,,',
        '"chair","1"',
        '"chair",1,note',
        '"chair",',
        "chair,1,",
        "chair,,",
    ],
)
def test_read_annotations_trailing_columns(tmp_path, columns):
    path = write(tmp_path / "a.semantic.txt", f"{HEADER}1,97C517,{columns}\n")
    assert read_annotations(path) == {1: ("chair", 0x97C517)}


def test_class_table_replaces_default(tmp_path):
    scene = stub(tmp_path / "00800-a", names=["Chair", "telly", "tv set", "bed", "lamp"])
    rows = [
        "raw_category\tcategory\tmpcat40",
        "chair\tchair\tseating",
        '"odd\tunknown',
        "telly\ttv set\ttv_monitor",
        "lamp\tlamp\tlighting",
    ]
    table = write(tmp_path / "map.tsv", "\r\n".join(rows))
    assert only_home(scene, table).targets == {1: "seating", 2: "tv monitor", 3: "tv monitor"}
    resaved = "\ufeffMy classes;;\n\n" + "\n".join(rows).translate({9: ";", 34: ""}).upper()
    assert only_home(scene, write(table, resaved)).targets[3] == "tv monitor"
    with pytest.raises(DataError, match="raw_category and mpcat40"):
        hm3d_homes(scene, write(table, "raw_category,class\nchair,chair"))
    with pytest.raises(DataError, match="cannot be read"):
        hm3d_homes(scene, tmp_path / "absent.tsv")
