"""The class attributes that come with CUB, AWA2 and LAD, as binary prototypes."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from activeview.assets.catalogue import class_name
from activeview.errors import DataError
from activeview.osr.attribute_set import AttributeSet
from activeview.osr.photo_layouts import (
    awa2_classes,
    cub_classes,
    label_files,
    lad_classes,
    read_keyed,
)
from activeview.osr.photos import PhotoSet
from activeview.reading import read_lines

PRESENT = 0.5  # a class has an attribute that was seen in at least this share of its photos

Table = tuple[list[str], list[str], np.ndarray]  # classes, attributes, and shares from 0 to 1

# AWA2's run-together words, its misspellings, and nouns that say little alone.
_AWA2_NAMES = {
    "toughskin": "tough skin",
    "longleg": "long legs",
    "longneck": "long neck",
    "chewteeth": "chewing teeth",
    "meatteeth": "meat teeth",
    "buckteeth": "buck teeth",
    "strainteeth": "straining teeth",
    "flys": "flies",
    "quadrapedal": "quadrupedal",
    "newworld": "new world",
    "oldworld": "old world",
    "nestspot": "nest spot",
    **{food: f"eats {food}" for food in ("fish", "meat", "plankton", "vegetation", "insects")},
}


def expert_attributes(photo_set: PhotoSet, present: float = PRESENT) -> AttributeSet:
    """The known classes' prototypes, over the attributes that at least one of them has."""
    readers = {"cub": _cub, "awa2": _awa2, "lad": _lad}
    if photo_set.layout not in readers:
        raise DataError(
            f"{photo_set.name} has no expert attributes, as CUB, AWA2 and LAD do: give a CSV "
            "table, or generate some with `activeview osr attributes`"
        )
    with label_files(photo_set.root):
        classes, names, shares = readers[photo_set.layout](photo_set.root)
        if shares.shape != (len(classes), len(names)):
            raise ValueError(f"{shares.shape} values, {len(classes)} classes, {len(names)} names")
    prototypes = shares[[classes.index(name) for name in photo_set.classes]] >= present
    used = np.flatnonzero(prototypes.any(0))
    origin = {"source": "expert", "data": photo_set.layout, "present": present}
    kept = _numbered([names[at] for at in used])
    return AttributeSet(photo_set.classes, kept, prototypes[:, used], origin)


def _cub(home: Path) -> Table:
    # The archive unpacks attributes.txt beside its folder, and many people move it inside.
    places = (home / "attributes", home, home.resolve().parent)
    folder = next((place for place in places if (place / "attributes.txt").exists()), places[-1])
    names = [_cub_name(name) for name in read_keyed(folder / "attributes.txt").values()]
    percentages = _matrix(read_lines(home / "attributes/class_attribute_labels_continuous.txt"))
    return list(cub_classes(home).values()), names, percentages / 100


def _cub_name(written: str) -> str:
    """`has_wing_color::blue` is a blue wing, and `has_size::small_(5_-_9_in)` small (5 - 9 in)."""
    part, value = map(class_name, written.removeprefix("has_").split("::"))
    if part == "size":
        return value
    if part == "primary color":
        return f"mainly {value}"
    if part == "bill length":
        return f"bill {value.replace('the same', 'as long')}"
    if part != "head pattern":
        part = re.sub(" (color|shape|pattern)$", "", part)
    value = re.sub(r"[ -](tail|wings|pattern)$| \(.*\)", "", value)
    return f"{'plain' if value == 'solid' else value} {part}"


def _awa2(home: Path) -> Table:
    names = [_AWA2_NAMES.get(name, name) for name in read_keyed(home / "predicates.txt").values()]
    return awa2_classes(home), names, _matrix(read_lines(home / "predicate-matrix-binary.txt"))


def _lad(home: Path) -> Table:
    classes = lad_classes(home)
    listed = read_keyed(home / "attribute_list.txt", ",").values()
    # The English name is followed by the Chinese one, and either may hold commas.
    names = [re.split(r",(?=[^,]*[^\x00-\x7f])", name)[0].strip() for name in listed]
    rows = read_keyed(home / "attributes_per_class.txt", ",")
    return list(classes.values()), names, _matrix([rows[key].strip("[]") for key in classes])


def _matrix(lines: list[str]) -> np.ndarray:
    return np.array([line.split() for line in lines], float)


def _numbered(names: list[str]) -> tuple[str, ...]:
    """A name that comes again gets a number."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(unique)
