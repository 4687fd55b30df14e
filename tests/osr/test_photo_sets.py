import pickle
import shutil

import pytest

from activeview.errors import DataError, SettingError
from activeview.osr.photo_sets import load_ood, load_photo_set
from tests.osr import albums
from tests.osr.albums import write_folders, write_lines, write_mat, write_photo, write_splits

CARS = ["AM General Hummer 2000", "Acura RL 2012", "Ram C/V Van 2012"]


def owners(photos):
    return {path.parent.name for path in photos.paths}


def splits_by_name(data):
    parts = {"train": data.train, "val": data.val, "test": data.test, **data.unknown}
    return {path.parts[-2:]: part for part, photos in parts.items() for path in photos.paths}


def classes_by_file(data, photos):
    return {p.name: data.classes[at] for p, at in zip(photos.paths, photos.labels, strict=True)}


@pytest.mark.parametrize("inner", ["", "CUB_200_2011"])
def test_cub_counts_ids_from_zero_and_merges_medium_into_hard(tmp_path, inner, caplog):
    root = albums.write_cub(tmp_path / "birds") / inner
    data = load_photo_set(root, write_splits(tmp_path / "s.json", [1, 5, 0], [2], [3], [4]))
    assert (data.name, data.classes) == ("cub", ("sooty tern", "blue jay"))
    assert "geococcyx" in caplog.text
    assert owners(data.unknown["easy"]) == {"003.Mallard"}
    assert owners(data.unknown["hard"]) == {"004.Ovenbird", "005.Sayornis"}
    assert list(data.unknown["hard"].labels) == [-1] * 4
    assert list(data.test.labels) == [0, 0, 1, 1]
    assert len(data.train) + len(data.val) == 6 and set(data.val.labels) == {0, 1}
    for (_, name), part in splits_by_name(data).items():
        assert (part in ("train", "val")) == (name > "1.jpg")


def test_split_files_that_do_not_fit_are_refused(tmp_path):
    root, path = albums.write_cub(tmp_path / "birds"), tmp_path / "s.json"
    for lists, cause in [(([1, 6],), "0 to 5"), (([0, 1], [1]), "more than once")]:
        with pytest.raises(DataError, match=cause):
            load_photo_set(root, write_splits(path, *lists))
    for content, cause in [
        (pickle.dumps({}), "pickle.*JSON"),
        (b"{", "not JSON"),
        (b"[]", "no SSB"),
    ]:
        path.write_bytes(content)
        with pytest.raises(DataError, match=cause):
            load_photo_set(root, path)
    with pytest.raises(SettingError, match="not both"):
        load_photo_set(root, path, ["mallard"])
    classes = root / "CUB_200_2011/classes.txt"
    write_lines(classes, (f"{at} {at}.bird_{at}" for at in range(1, 201)))
    with pytest.raises(DataError, match="196 classes of Stanford Cars"):
        load_photo_set(root, write_splits(path, range(98), range(98, 196)))


@pytest.mark.parametrize("listed", ["../../../private.jpg", "/private.jpg"])
def test_a_label_file_cannot_name_photos_outside(tmp_path, listed):
    path = albums.write_cub(tmp_path) / "CUB_200_2011/images.txt"
    write_lines(path, [f"1 {listed}", *path.read_text().splitlines()[1:]])
    with pytest.raises(DataError, match="outside"):
        load_photo_set(tmp_path)


def test_benchmark_ids_are_not_guessed_from_folder_names(tmp_path):
    root = write_folders(tmp_path / "planes", [f"plane {at}" for at in range(100)], 1)
    with pytest.raises(DataError, match="label files"):
        load_photo_set(root, write_splits(tmp_path / "s.json", range(50), range(50, 100)))


def test_incomplete_or_several_data_sets_are_named(tmp_path):
    home = albums.write_cub(tmp_path / "a") / "CUB_200_2011"
    albums.write_cub(tmp_path / "b")
    with pytest.raises(DataError, match="several data sets"):
        load_photo_set(tmp_path)
    (home / "images/003.Mallard/4.jpg").unlink()
    with pytest.raises(DataError, match=r"Mallard/4\.jpg"):
        load_photo_set(home)
    write_lines(home / "images.txt", ["1 001.Sooty_Tern/0.jpg"])
    with pytest.raises(DataError, match="do not match"):
        load_photo_set(home)
    (home / "classes.txt").unlink()
    with pytest.raises(DataError, match=r"classes\.txt is missing"):
        load_photo_set(home)


def test_aircraft_keeps_its_val_split_and_loses_its_banner(tmp_path):
    home = tmp_path / "fgvc-aircraft-2013b/data"
    variants = ["ATR-72", "An-12", "F/A-18 C"]
    write_lines(home / "variants.txt", variants[::-1])
    for part, split in enumerate(["train", "val", "test"]):
        keys = {f"00{part}{at}": name for at, name in enumerate(variants)}
        write_lines(home / f"images_variant_{split}.txt", map(" ".join, keys.items()))
        for key in keys:
            write_photo(home / f"images/{key}.jpg", (8, 30))
    data = load_photo_set(tmp_path, write_splits(tmp_path / "s.json", [0, 2], hard=[1]))
    assert classes_by_file(data, data.val) == {"0010.jpg": "ATR-72", "0012.jpg": "F/A-18 C"}
    assert [path.name for path in data.unknown["hard"].paths] == ["0021.jpg"]
    assert data.train.read(0).size == data.unknown["hard"].take([0]).read(0).size == (8, 10)


def test_the_cars_devkit_needs_test_labels(tmp_path):
    files, labels = [f"{at}.jpg" for at in range(6)], [3, 3, 1, 1, 2, 2]
    write_folders(tmp_path, ["cars_train/cars_train", "cars_test"], 6)
    write_mat(tmp_path / "devkit/cars_meta.mat", CARS)
    write_mat(tmp_path / "devkit/cars_train_annos.mat", **{"class": labels, "fname": files})
    write_mat(tmp_path / "devkit/cars_test_annos.mat", bbox_x1=labels, fname=files)
    splits = write_splits(tmp_path / "s.json", [0, 2], [1])
    with pytest.raises(DataError, match=r"cars_test_annos_withlabels\.mat"):
        load_photo_set(tmp_path, splits)
    labelled = {"class": [1, 2, 2, 2, 2, 3], "fname": files}
    write_mat(tmp_path / "cars_test_annos_withlabels.mat", **labelled)
    data = load_photo_set(tmp_path, splits)
    assert classes_by_file(data, data.test) == {"0.jpg": CARS[0], "5.jpg": CARS[2]}
    assert (owners(data.test), owners(data.train)) == ({"cars_test"}, {"cars_train"})


def test_cars_in_one_file(tmp_path):
    write_folders(tmp_path, ["car_ims"], 9)
    columns = {"class": [1, 2, 3] * 3, "test": [0] * 6 + [1] * 3}
    files = [f"car_ims/{at}.jpg" for at in range(9)]
    write_mat(tmp_path / "cars_annos.mat", CARS, relative_im_path=files, **columns)
    data = load_photo_set(tmp_path, write_splits(tmp_path / "s.json", [0, 2], [1]))
    assert classes_by_file(data, data.test) == {"6.jpg": CARS[0], "8.jpg": CARS[2]}


def test_cars_in_class_folders_follow_the_official_order(tmp_path):
    folders = [f"{split}/{car.replace('/', '-')}" for split in ("train", "test") for car in CARS]
    write_folders(tmp_path / "car_data/car_data", folders)
    write_lines(tmp_path / "names.csv", CARS)
    (tmp_path / "anno_train.csv").touch()
    data = load_photo_set(tmp_path, write_splits(tmp_path / "s.json", [0, 2], [1]))
    assert data.classes == (CARS[0], CARS[2]) and owners(data.unknown["easy"]) == {CARS[1]}


def test_the_first_forty_listed_animals_and_vehicles_are_known(tmp_path):
    animals = load_photo_set(albums.write_awa2(tmp_path / "a"))
    assert animals.classes == tuple(f"beast {at}" for at in range(99, 59, -1))
    assert owners(animals.unknown["unknown"]) == {f"beast+{at}" for at in range(50, 60)}
    vehicles = load_photo_set(albums.write_lad(tmp_path / "v"))
    assert vehicles.classes == tuple(f"van {at}" for at in range(1, 41))
    assert owners(vehicles.unknown["unknown"]) == {f"V_van_{at}" for at in range(41, 51)}
    for data in (animals, vehicles):
        assert len(data.train) == len(data.val) == len(data.test) == 40


def test_class_folders_with_stray_files(tmp_path, caplog):
    root = write_folders(tmp_path / "mine", ["all/Night_Stand", "all/train", "all/Cafe\u0301"])
    write_photo(root / "all/train/trip/IMG.JPEG")
    for stray in [".DS_Store", "all/train/._0.jpg", "all/train/Thumbs.db", "__MACOSX/all/a/1.jpg"]:
        write_lines(root / stray, ["junk"])
    data = load_photo_set(root, known=["night stand, Train/"])
    assert (data.name, data.classes) == ("mine", ("night stand", "train"))
    assert len(splits_by_name(data)) == 16 and len(data.unknown["unknown"]) == 5
    assert not caplog.text
    assert not load_photo_set(root).unknown
    assert load_photo_set(root, known=["caf\xe9", "train"]).classes == ("caf\xe9", "train")
    with pytest.raises(SettingError, match="closest classes are night stand"):
        load_photo_set(root, known=["nightstand", "train"])
    with pytest.raises(DataError, match="two known classes"):
        load_photo_set(root, known=["train"])


@pytest.mark.parametrize("pattern", ["{split}/{name}", "{name}/{split}"])
@pytest.mark.parametrize("held_out", ["Test", "val"])
def test_split_levels_are_kept(tmp_path, pattern, held_out):
    pairs = [("train", "a"), ("train", "b"), (held_out, "a"), (held_out, "b"), (held_out, "c")]
    write_folders(tmp_path, [pattern.format(split=split, name=name) for split, name in pairs])
    data = load_photo_set(tmp_path)
    assert data.classes == ("a", "b") and len(data.unknown["unknown"]) == 5
    assert len(data.test) == 10 and all(held_out in path.parts for path in data.test.paths)
    assert len(data.val) >= 2 and all("train" in path.parts for path in data.val.paths)


def test_splits_survive_a_move_and_more_photos(tmp_path):
    root = write_folders(tmp_path / "old", ["a", "b"], 60)
    before = splits_by_name(load_photo_set(root))
    assert 70 <= list(before.values()).count("train") <= 98
    moved = root.rename(tmp_path / "new")
    for at in range(30):
        write_photo(moved / f"a/00{at}.jpg")
    assert before.items() <= splits_by_name(load_photo_set(moved)).items()


def test_copies_count_once(tmp_path):
    write_folders(tmp_path, ["a", "b"], 20)
    for at in range(20):
        shutil.copy(tmp_path / f"a/{at}.jpg", tmp_path / f"a/{at} copy.jpg")
        write_photo(tmp_path / f"a/{at}.png")
    split = splits_by_name(load_photo_set(tmp_path))
    numbers = [int(name.replace(" ", ".").split(".")[0]) for owner, name in split if owner == "a"]
    assert sorted(numbers) == list(range(20))


def test_a_copy_of_a_test_photo_is_not_trained_on(tmp_path, caplog):
    write_folders(tmp_path, ["train/a", "train/b", "test/a", "test/b", "test/c"])
    shutil.copy(tmp_path / "test/a/0.jpg", tmp_path / "train/a/same.jpg")
    shutil.copy(tmp_path / "test/c/0.jpg", tmp_path / "train/b/same.jpg")
    data = load_photo_set(tmp_path)
    assert (len(data.train) + len(data.val), len(data.test)) == (10, 10)
    assert "2 photos are copies" in caplog.text and "same.jpg" in caplog.text


def test_nothing_is_left_out_in_silence(tmp_path, caplog):
    write_folders(tmp_path, ["a", "b"])
    write_photo(tmp_path / "loose.jpg")
    (tmp_path / "a/0.CR2").touch()
    (tmp_path / "a/download").touch()
    load_photo_set(tmp_path)
    assert "loose.jpg" in caplog.text and "a/download" in caplog.text
    (tmp_path / "b/IMG_1.HEIC").touch()
    for load in (load_photo_set, load_ood):
        with pytest.raises(DataError, match=r"holds 1, such as b/IMG_1\.HEIC: export"):
            load(tmp_path)


def test_any_folder_is_out_of_distribution(tmp_path):
    with pytest.raises(DataError, match="holds no photos"):
        load_ood(tmp_path)
    with pytest.raises(DataError, match="not a folder"):
        load_ood(tmp_path / "gone")
    write_folders(tmp_path, ["."], 2)
    with pytest.raises(DataError, match="no class folders"):
        load_photo_set(tmp_path)
    write_folders(tmp_path, ["x/y/z"], 2)
    assert list(load_ood(tmp_path).labels) == [-1] * 4
