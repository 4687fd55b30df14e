"""Copies of a mesh stay in one split, and a run keeps the splits that it was trained with."""

import json
from collections import defaultdict

import pytest

from activeview.analysis.evaluation import evaluate
from activeview.assets import load_catalogue
from activeview.assets.catalogue import hashed_split, stable_fraction
from activeview.assets.copies import find_canonical_names
from activeview.assets.files import Folder, MeshFile
from activeview.cli import main
from activeview.envs.settings import EnvSettings
from tests import toys
from tests.assets.samples import write_all


def get_splits(root, **options):
    return {item.key: item.split for item in load_catalogue(root, **options).items}


@pytest.mark.parametrize("root", ["data", "data.zip"])
@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["mug/{}.obj", "mug/{} copy.obj", "cup/{}/model.obj"], {"train", "val", "test"}),
        (["train/mug/{}.obj", "train/mug/{} copy.obj"], {"train", "val"}),
        (["mug/train/{}.obj", "cup/{}.obj"], {"train", "val"}),
        (["mug/test/{}.obj", "cup/{}.obj"], {"test"}),
    ],
)
def test_catalogue_copies_share_a_split(tmp_path, root, patterns, expected):
    files = {pattern.format(index): f"v {index}" for pattern in patterns for index in range(60)}
    splits_by_content = defaultdict(set)
    for key, split in get_splits(write_all(tmp_path / root, files)).items():
        splits_by_content[files[key]].add(split)
    assert [len(splits) for splits in splits_by_content.values()] == [1] * 60
    assert set.union(*splits_by_content.values()) == expected


@pytest.mark.parametrize("pattern", ["{}/{}.obj", "train/{}/{}.obj", "{}/train/{}.obj"])
def test_catalogue_renamed_class_directory_keeps_splits(tmp_path, pattern):
    def list_splits(directory):
        files = {pattern.format(directory, index): f"v {index}" for index in range(60)}
        return list(get_splits(write_all(tmp_path / f"{directory}.data", files)).values())

    assert list_splits("Tea Pot") == list_splits("tea_pot")


def test_catalogue_version_1_hashes_paths_as_spelled(tmp_path):
    files = {f"Mug/{index}.obj": "v 0" for index in range(60)}
    expected = {name: hashed_split(name.removesuffix(".obj")) for name in files}
    assert get_splits(write_all(tmp_path, files), split_version=1) == expected


def test_catalogue_modelnet_val_is_chosen_by_name(tmp_path):
    files = {f"night_stand/train/night_stand_{index:04}.off": "OFF" for index in range(60)}
    expected = {name for name in files if stable_fraction(name.removesuffix(".off")) < 0.1}
    splits = get_splits(write_all(tmp_path, files))
    assert expected
    assert {name for name, split in splits.items() if split == "val"} == expected


def test_find_canonical_names_reads_only_ties(tmp_path, monkeypatch):
    header = "#" * 5000
    contents = {"aa": header + "1", "b": header + "1", "c": header + "2", "d": "1" + header}
    contents |= {"e": header, "empty": "", "empty too": ""}
    write_all(tmp_path, contents)
    read_names = []
    read_file = Folder.read
    monkeypatch.setattr(
        Folder, "read", lambda tree, name: read_names.append(name) or read_file(tree, name)
    )
    names = [*contents, "missing"]
    actual = find_canonical_names([MeshFile(tmp_path, name) for name in names], names)
    assert actual == ["b", *names[1:]]
    assert read_names == ["aa", "b", "c"]


def test_run_without_split_version_resumes_and_evaluates_on_its_splits(tmp_path):
    data = tmp_path / "data"
    run = tmp_path / "run"
    for name in ("red", "green"):
        for index in range(4):
            toys.write_cube(
                data / name.title() / f"{index}.ply", toys.COLOURS[name], 1 + index / 10
            )
    assert get_splits(data) != get_splits(data, split_version=1)
    command = ["train", "--out", str(run), "--data", str(data), "--encoder", toys.ENCODER]
    command += ["--size", "24", "--updates", "1", "--batch", "8", "--hidden", "8"]
    main([*command, "--split-version", "1"])
    config = json.loads((run / "config.json").read_text())
    del config["env"]["split_version"]
    (run / "config.json").write_text(json.dumps(config))

    main(command)  # refuses a run on other objects
    settings = EnvSettings(data=str(data), encoder=toys.ENCODER, size=24)
    report = evaluate(settings, [run], with_baselines=False, starts=1)
    assert report["settings"]["split_version"] == 1
