"""ModelNet, folders of one's own, and what a split sees of them."""

from collections import Counter

import pytest

from activeview.assets import load_catalogue
from activeview.errors import DataError, SettingError
from tests.assets.samples import write, write_all


def catalogue_of(root, names, **axes):
    return load_catalogue(write_all(root, dict.fromkeys(names, "")), **axes)


def census(catalogue):
    return Counter((item.class_name, item.split) for item in catalogue.items)


@pytest.mark.parametrize(
    ("root", "prefix"),
    [
        ("ModelNet10", ""),
        ("ModelNet10", "ModelNet10/"),
        ("ModelNet10.zip", "ModelNet10/"),
        ("download (1).zip", "ModelNet10/"),
    ],
)
def test_modelnet(tmp_path, root, prefix):
    names = [
        f"{prefix}{name}/{'train' if at < 100 else 'test'}/{name}_{at:04}.off"
        for name in ("night_stand", "bed")
        for at in range(110)
    ]
    strays = [f"__MACOSX/{prefix}bed/train/._bed_0001.off", f"{prefix}README.txt"]
    catalogue = catalogue_of(tmp_path / root, names + strays)
    counts = census(catalogue)
    for name in ("night stand", "bed"):
        assert counts[name, "test"] == 10
        assert counts[name, "train"] + counts[name, "val"] == 100
        assert 3 <= counts[name, "val"] <= 20
    assert {item.key for item in catalogue.items} == {name.removeprefix(prefix) for name in names}
    assert {(item.file.up, item.file.front) for item in catalogue.items} == {("z", "-y")}


@pytest.mark.parametrize("pattern", ["{name}/{split}/a.obj", "{split}/{name}/a/scene.GLB"])
def test_folders_give_the_split(tmp_path, pattern):
    names = [
        pattern.format(name=name, split=split)
        for name in ("Tea_Cup", "jar")
        for split in ("Train", "validation", "testing")
    ]
    expected = {
        (name, split): 1 for name in ("tea cup", "jar") for split in ("train", "val", "test")
    }
    assert census(catalogue_of(tmp_path, names)) == expected


@pytest.mark.parametrize(
    "names",
    [
        ["cup/a/model.obj", "cup/b/model.obj"],
        ["cup/train/a.obj", "cup/train/b.obj", "cup/test/c.obj"],
        ["test/cup/a.obj", "test/cup/b.obj"],
    ],
)
def test_a_lone_class_is_not_taken_for_a_wrapper(tmp_path, names):
    assert catalogue_of(tmp_path, names).ranking == ("cup",)


def test_a_class_of_two_has_one_to_train_on_and_one_to_test_on(tmp_path):
    names = [f"class{at}/{stem}.stl" for at in range(20) for stem in "ab"]
    expected = {(f"class{at}", split): 1 for at in range(20) for split in ("train", "test")}
    assert census(catalogue_of(tmp_path, names)) == expected


def test_one_model_in_two_formats_stays_in_one_split(tmp_path):
    names = [f"cup/{at}.{suffix}" for at in range(40) for suffix in ("obj", "ply")]
    items = catalogue_of(tmp_path, names).items
    assert len({(item.key[:-4], item.split) for item in items}) == 40
    assert {item.split for item in items} == {"train", "val", "test"}


def test_meshes_in_no_class_are_counted(tmp_path, caplog):
    catalogue = catalogue_of(tmp_path, ["loose.obj", "cup/a.obj", ".cache/b.obj"], up="z")
    assert [(item.key, item.file.up) for item in catalogue.items] == [("cup/a.obj", "z")]
    assert "1 meshes are in no class folder" in caplog.text


def test_paths_that_hold_no_data_set(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        load_catalogue(tmp_path / "lost")
    with pytest.raises(DataError, match="is one file"):
        load_catalogue(write(tmp_path / "a.obj", ""))
    with pytest.raises(DataError, match="no class subfolders"):
        load_catalogue(tmp_path)


@pytest.fixture
def kitchen(tmp_path):
    sizes = {"pan": 4, "cup": 3, "tea_pot": 2}
    names = [f"{name}/test/{at}.obj" for name, size in sizes.items() for at in range(size)]
    names += [f"{name}/train/a.obj" for name in sizes] + ["bowl/val/a.obj"]
    return catalogue_of(tmp_path, names)


def test_every_class_is_base_by_default(kitchen):
    assert kitchen.select("train").vocabulary == ("pan", "cup", "tea pot", "bowl")


def test_training_sees_only_base_classes(kitchen):
    train, test = kitchen.select("train", 2), kitchen.select("test", 2)
    assert train.vocabulary == ("pan", "cup")
    assert sorted(item.class_name for item in train.items) == ["cup", "pan"]
    assert (test.vocabulary, test.base_count) == (("pan", "cup", "tea pot"), 2)
    assert kitchen.select("val", 2).vocabulary == ("pan", "cup", "bowl")


@pytest.mark.parametrize("named", [["Tea_Pot", "cup"], "tea pot, cup"])
def test_named_base_classes_and_extra_names(kitchen, named):
    test = kitchen.select("test", named, extra_classes=["Kettle", "pan"])
    assert (test.vocabulary, test.base_count) == (("tea pot", "cup", "pan", "kettle"), 2)
    assert Counter(test.labels.tolist()) == {0: 2, 1: 3, 2: 4}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("dev",), "split must be one of"),
        (("test", 0), "must be 1 to 4"),
        (("test", 5), "must be 1 to 4"),
        (("test", ["mug"]), "mug.*whose classes are bowl, cup"),
    ],
)
def test_selections_out_of_range(kitchen, arguments, cause):
    with pytest.raises(SettingError, match=cause):
        kitchen.select(*arguments)


def test_an_empty_split_says_what_there_is(kitchen):
    with pytest.raises(DataError, match="no objects for split=train"):
        kitchen.select("train", ["bowl"])
