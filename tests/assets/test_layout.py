"""The directory layout of meshes and of photos."""

import itertools
import re

import pytest

from activeview.assets import load_catalogue
from activeview.assets.layout import detect_layout
from activeview.errors import DataError
from activeview.osr.photo_sets import load_photo_set
from tests.assets.samples import write_all
from tests.osr.albums import write_folders

CLASSES = ("bus", "car", "train")


def expand_braces(*patterns):
    return [
        "".join(parts)
        for pattern in patterns
        for parts in itertools.product(*(part.split(",") for part in re.split("[{}]", pattern)))
    ]


def classify_paths(root, *patterns):
    parents = {name: tuple(name.split("/")[:-1]) for name in expand_braces(*patterns)}
    layout = detect_layout(root, list(parents.values()))
    return {name: layout.classify(directories) for name, directories in parents.items()}


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}/{name}",
        "{name}/{split}",
        "data/v1/{split}/{name}",
        "data/{name}/{split}",
        "{split}/{split}/{name}",
        "test/{split}/{name}",
    ],
)
@pytest.mark.parametrize(
    "split_directories",
    [
        ("train", "val", "test"),
        ("train", "dev", "eval"),
        ("Training_Set", "eval", "test-data"),
    ],
)
def test_meshes_and_photos_class_named_train(tmp_path, pattern, split_directories):
    expected = {
        pattern.format(split=directory, name=name): (name, split)
        for directory, split in zip(split_directories, ("train", "val", "test"), strict=True)
        for name in CLASSES
    }
    files = {f"{directory}/{index}.obj": "" for directory in expected for index in range(2)}
    items = load_catalogue(write_all(tmp_path / "meshes", files)).items
    actual = {item.file.name.rpartition("/")[0]: (item.class_name, item.split) for item in items}
    assert actual == expected

    root = write_folders(tmp_path / "photos", expected, 2)
    photo_set = load_photo_set(root)
    actual = {}
    for split in ("train", "val", "test"):
        photos = getattr(photo_set, split)
        for path, label in zip(photos.paths, photos.labels, strict=True):
            actual[path.parent.relative_to(root).as_posix()] = (photo_set.classes[label], split)
    assert actual == expected


@pytest.mark.parametrize("wrapper", ["", "data/"])
@pytest.mark.parametrize(
    "pattern",
    [
        "{car,train}/{a,b}.obj",
        "{car,train}/id{0,1}/model.obj",
        "{car,train}/id{0,1}/{front,back}.jpg",
        "{car,train}/{old,new}/model.obj",
        "{boat,bus,car,train}/{red,blue}/{a,b}.obj",
    ],
)
def test_detect_layout_train_beside_classes(tmp_path, wrapper, pattern):
    actual = classify_paths(tmp_path, wrapper + pattern)
    assert actual == {name: (name.removeprefix(wrapper).split("/")[0], "") for name in actual}


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["train/{train,test}/{a,b}.obj"], {("train", "train"), ("train", "test")}),
        (["train/{car,train}/{a,b}.obj"], {("car", "train"), ("train", "train")}),
        (["{train,test}/a.obj"], {("", "")}),
        (["{car,train,test}/a.obj"], {("car", ""), ("train", ""), ("", "")}),
        (["{train,dev}/car/a.obj", "bus/a.obj"], {("car", "train"), ("car", "val"), ("bus", "")}),
        (["vehicle/{car,train}/a.obj", "pet/cat/a.obj"], {("vehicle", ""), ("pet", "")}),
        (["loose.obj", "data/{car,bus}/{a,b}.obj"], {("car", ""), ("bus", ""), ("", "")}),
        (["cup/a.obj", "cup/old/{a,b}.obj"], {("cup", "")}),
    ],
)
def test_detect_layout_irregular(tmp_path, patterns, expected):
    assert set(classify_paths(tmp_path, *patterns).values()) == expected


@pytest.mark.parametrize(
    ("patterns", "cause"),
    [
        (["{train,test,extra}/{car,bus}/a.obj"], "extra could be a class or a split"),
        (["{car,bus}/{train,extra}/a.obj"], "extra/ beside train/, and it is not a known split"),
        (["{train,holdout}/{car,bus}/{a,b}.obj"], "train could be a class beside holdout/"),
        (["train/car/a.obj", "car/b.obj"], "train could be a class beside car/"),
        (["{train,val,test,eval}/car/a.obj"], "eval/ beside both"),
    ],
)
def test_detect_layout_ambiguous(tmp_path, patterns, cause):
    with pytest.raises(DataError, match=cause):
        classify_paths(tmp_path, *patterns)
