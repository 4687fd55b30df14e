"""Tiny photos, each unlike any other, in the layouts of the real data sets."""

import hashlib
import json

import numpy as np
from PIL import Image
from scipy.io import savemat


def write_photo(path, size=(8, 8), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    seed = int.from_bytes(hashlib.sha256("/".join(path.parts[-3:]).encode()).digest()[:8])
    pixels = np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_folders(root, folders, count=5):
    for folder in folders:
        for at in range(count):
            write_photo(root / folder / f"{at}.jpg")
    return root


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode())


def write_splits(path, known, easy=(), medium=(), hard=()):
    unknown = {"Easy": list(easy), "Medium": list(medium), "Hard": list(hard)}
    path.write_text(json.dumps({"known_classes": list(known), "unknown_classes": unknown}))
    return path


def write_cub(root):
    """Six species, the last without photos. Of each one's five, 0 and 1 are for testing."""
    home = root / "CUB_200_2011"
    birds = ["Sooty_Tern", "Blue_Jay", "Mallard", "Ovenbird", "Sayornis", "Geococcyx"]
    folders = [f"{at:03}.{bird}" for at, bird in enumerate(birds, 1)]
    write_folders(home / "images", folders[:5])
    rows = list(enumerate(((owner, at) for owner in range(5) for at in range(5)), 1))
    write_lines(home / "classes.txt", (f"{at} {name}" for at, name in enumerate(folders, 1)))
    write_lines(home / "images.txt", (f"{key} {folders[c]}/{at}.jpg" for key, (c, at) in rows))
    write_lines(home / "image_class_labels.txt", (f"{key} {c + 1}" for key, (c, _) in rows[::-1]))
    write_lines(home / "train_test_split.txt", (f"{key} {int(at > 1)}" for key, (_, at) in rows))
    names = ["wing_color::blue", "tail_shape::forked_tail", "size::small_(5_-_9_in)", "a::b"]
    write_lines(root / "attributes.txt", (f"{at} has_{name}" for at, name in enumerate(names, 1)))
    shares = ["3.5 80 49.9 0", "97.1 0 50.0 0", *["0 0 0 99"] * 4]
    write_lines(home / "attributes/class_attribute_labels_continuous.txt", shares)
    return root


def write_awa2(root):
    """Fifty animals, listed against the alphabet."""
    animals = [f"beast+{99 - at}" for at in range(50)]
    write_folders(root / "JPEGImages", animals, 3)
    write_lines(root / "classes.txt", (f"{at:6}\t{name}" for at, name in enumerate(animals, 1)))
    write_lines(root / "predicates.txt", ["     1\tlongneck", "     2\tfish"])
    write_lines(root / "predicate-matrix-binary.txt", (f"{at % 2} 1" for at in range(50)))
    return root


def write_lad(root):
    """A dog, and fifty vehicles."""
    labels = {"Label_A_01": "dog"} | {f"Label_V_{at:02}": f"van_{at}" for at in range(1, 51)}
    home = root / "LAD_annotations"
    folders = {key: f"images/{key[6]}_{name}" for key, name in labels.items()}
    write_folders(root / "LAD_images", folders.values(), 3)
    write_lines(home / "label_list.txt", (f"{key}, {name}, 车" for key, name in labels.items()))
    rows = (f"7, {key}, [1, 2, 3, 4], {folders[key]}/{at}.jpg" for key in labels for at in range(3))
    write_lines(home / "images.txt", rows)
    names = ["Attr_A_1, is furry, 毛", "Attr_V_1, is long, or tall, 长", "Attr_V_2, has wheels, 轮"]
    write_lines(home / "attribute_list.txt", names)
    shares = dict.fromkeys(labels, "0.00  0.45  1.00")
    shares |= {"Label_A_01": "1.00  0.00  0.00", "Label_V_02": "0.00  0.55  0.05"}
    write_lines(home / "attributes_per_class.txt", (f"{k}, [  {v}  ]" for k, v in shares.items()))
    return root


def write_mat(path, classes=None, **columns):
    """A MATLAB struct array, with the cell array of class names beside it."""
    stored = {} if classes is None else {"class_names": np.array([classes], object)}
    if columns:
        rows = list(zip(*columns.values(), strict=True))
        stored["annotations"] = np.array([rows], [(name, object) for name in columns])
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, stored)
