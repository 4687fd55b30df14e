"""CUB, Stanford Cars, FGVC-Aircraft, AWA2 and LAD, as their authors distribute them."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from activeview.assets.catalogue import class_name
from activeview.errors import ActiveViewError, DataError
from activeview.osr.photo_folders import (
    Listed,
    Listing,
    file_names,
    list_class_folders,
    photo_names,
)
from activeview.reading import read_lines

AIRCRAFT_BANNER = 20  # pixels of copyright notice along the bottom
LAD_VEHICLES = "Label_V_"
_FIRST_KNOWN = 40  # of AWA2's 50 animals, as in the paper, and likewise of LAD's 50 vehicles


def list_photos(root: Path) -> Listing:
    """Recognises the layout by a label file anywhere below `root`."""
    names = file_names(root)
    marked = [
        (_READERS[base], root / name)
        for name in names
        if (base := posixpath.basename(name)) in _READERS
    ]
    if not marked:
        return list_class_folders(root, names)
    reader, marker = marked[0]
    if any(other != reader or reader != _cars for other, _ in marked[1:]):
        homes = ", ".join(dict.fromkeys(str(path.parent) for _, path in marked))
        raise DataError(f"{root} holds several data sets: name one of {homes}")
    with label_files(marker.parent):
        return reader(marker.parent, root, names)


@contextmanager
def label_files(folder: Path) -> Iterator[None]:
    """Whatever goes wrong in reading a data set's own files is a `DataError`."""
    try:
        yield
    except (ActiveViewError, FileNotFoundError) as error:
        lost = error.__cause__ or error
        if isinstance(lost, FileNotFoundError):
            raise DataError(f"{lost.filename} is missing: unpack the whole data set") from error
        raise
    except Exception as error:  # scipy fails on damaged files with errors of every kind
        raise DataError(
            f"the label files in {folder} are damaged or do not match one another "
            f"({type(error).__name__}: {error}): unpack the data set again"
        ) from error


def read_keyed(path: Path, separator: str | None = None) -> dict[str, str]:
    """Lines of an id and then the rest."""
    return {key: rest.strip() for key, rest in (x.split(separator, 1) for x in read_lines(path))}


def cub_classes(home: Path) -> dict[str, str]:
    listed = read_keyed(home / "classes.txt")
    return {key: class_name(listed[key].split(".", 1)[-1]) for key in sorted(listed, key=int)}


def awa2_classes(home: Path) -> list[str]:
    return [_awa2_name(name) for name in read_keyed(home / "classes.txt").values()]


def lad_classes(home: Path) -> dict[str, str]:
    """The vehicles. Each line ends with the name in Chinese."""
    listed = read_keyed(home / "label_list.txt", ",")
    vehicles = (key for key in listed if key.startswith(LAD_VEHICLES))
    return {key: class_name(listed[key].split(",")[0]) for key in vehicles}


def _below(folder: Path, listed: str) -> Path:
    name = PureWindowsPath(listed)  # which knows both kinds of slash
    if name.anchor or ".." in name.parts:
        raise DataError(f"a label file lists {listed}, outside {folder}: unpack the data set again")
    return folder / listed


def _awa2_name(written: str) -> str:
    return class_name(written.replace("+", " "))


def _cub(home: Path, root: Path, names: Sequence[str]) -> Listing:
    classes = cub_classes(home)
    labels = read_keyed(home / "image_class_labels.txt")
    trains = read_keyed(home / "train_test_split.txt")
    split_of = {"1": "train", "0": "test"}
    photos = [
        Listed(_below(home / "images", name), classes[labels[key]], split_of[trains[key]])
        for key, name in read_keyed(home / "images.txt").items()
    ]
    if len(photos) != len(labels):
        raise ValueError(f"images.txt has {len(photos)} photos, and there are {len(labels)} labels")
    return Listing("cub", home, list(classes.values()), photos)


def _aircraft(home: Path, root: Path, names: Sequence[str]) -> Listing:
    photos = [
        Listed(_below(home / "images", f"{key}.jpg"), variant, split)
        for split in ("train", "val", "test")
        for key, variant in read_keyed(home / f"images_variant_{split}.txt").items()
    ]
    # The Semantic Shift Benchmark numbers the variants in sorted order.
    classes = sorted(read_lines(home / "variants.txt"))
    return Listing("aircraft", home, classes, photos, banner=AIRCRAFT_BANNER)


def _awa2(home: Path, root: Path, names: Sequence[str]) -> Listing:
    images = home / "JPEGImages"
    photos = [
        Listed(images / name, _awa2_name(name.partition("/")[0]))
        for name in photo_names(images, file_names(images))
        if "/" in name
    ]
    return Listing("awa2", home, awa2_classes(home), photos, _FIRST_KNOWN)


def _lad(home: Path, root: Path, names: Sequence[str]) -> Listing:
    """A line of images.txt holds an id, a label, a box and a path."""
    classes = lad_classes(home)
    rows = [[cell.strip() for cell in x.split(",", 6)] for x in read_lines(home / "images.txt")]
    vehicles = [(row[-1], classes[row[1]]) for row in rows if row[1] in classes]
    beside = home.resolve().parent
    places = (beside / "LAD_images", beside, home)
    images = next((place for place in places if (place / vehicles[0][0]).exists()), places[0])
    photos = [Listed(_below(images, name), owner) for name, owner in vehicles]
    return Listing("lad", home, list(classes.values()), photos, _FIRST_KNOWN)


def _cars(home: Path, root: Path, names: Sequence[str]) -> Listing:
    """The devkit, the later cars_annos.mat, or the class folders that the benchmark fetches."""
    files = {posixpath.basename(name): root / name for name in names if name[-4:] != ".jpg"}
    # Mirrors nest the folders of photos to different depths.
    images = {"/".join(name.split("/")[-2:]): root / name for name in names}
    if "cars_annos.mat" in files and any(name.startswith("car_ims/") for name in images):
        stored = _read_mat(files["cars_annos.mat"])
        classes = list(stored["class_names"])
        rows = [
            (row["relative_im_path"], row["class"], "test" if row["test"] else "train")
            for row in stored["annotations"]
        ]
    elif "cars_meta.mat" in files:
        devkit = files["cars_meta.mat"].parent
        classes = list(_read_mat(devkit / "cars_meta.mat")["class_names"])
        train = _read_mat(devkit / "cars_train_annos.mat")["annotations"]
        rows = [
            (f"cars_{split}/{row['fname']}", row["class"], split)
            for split, listed in (("train", train), ("test", _labelled_test(files, root)))
            for row in listed
        ]
    elif "names.csv" in files:
        return _cars_in_folders(files["names.csv"], root, names)
    else:
        raise DataError(f"{root} lacks the photos in car_ims or the devkit: unpack one there")
    name_of = dict(enumerate(classes, 1))
    photos = [
        Listed(images.get(name) or _below(root, name), name_of[at], split)
        for name, at, split in rows
    ]
    return Listing("cars", root, classes, photos)


def _labelled_test(files: dict[str, Path], root: Path) -> list[dict[str, Any]]:
    for name in sorted(files, reverse=True):
        if name.startswith("cars_test_annos") and name.endswith(".mat"):
            rows = _read_mat(files[name])["annotations"]
            if "class" in rows[0]:
                return rows
    raise DataError(
        "the devkit's cars_test_annos.mat gives the test photos no classes: put "
        f"cars_test_annos_withlabels.mat in {root}"
    )


def _cars_in_folders(class_list: Path, root: Path, names: Sequence[str]) -> Listing:
    classes = read_lines(class_list)
    name_of = {class_name(name.replace("/", "-")): name for name in classes}
    found = list_class_folders(root, names).photos
    photos = [photo._replace(class_name=name_of[photo.class_name]) for photo in found]
    return Listing("cars", root, classes, photos)


def _read_mat(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    with path.open("rb") as file:
        return loadmat(file, simplify_cells=True)


_READERS: dict[str, Callable[[Path, Path, Sequence[str]], Listing]] = {
    "image_class_labels.txt": _cub,
    "cars_meta.mat": _cars,
    "cars_annos.mat": _cars,
    "anno_train.csv": _cars,
    "images_variant_test.txt": _aircraft,
    "predicate-matrix-binary.txt": _awa2,
    "attributes_per_class.txt": _lad,
}
