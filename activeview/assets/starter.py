"""The furniture benchmark that ships with the package. Its authors are in CREDITS.md."""

import csv
from collections import Counter
from pathlib import Path

from activeview.assets.catalogue import Catalogue, Item
from activeview.assets.files import MeshFile

STARTER_FOLDER = Path(__file__).with_name("starter_data")
FULL, SMALL = "starter:full", "starter:small"
_SMALL_PER_CLASS = {"train": 3, "val": 0, "test": 1}
_SMALL_NOVEL_CLASSES = 20


def starter_rows() -> list[dict[str, str]]:
    with (STARTER_FOLDER / "objects.csv").open(encoding="utf-8") as table:
        return list(csv.DictReader(table))


def starter_catalogue(source: str) -> Catalogue:
    rows = starter_rows()
    base = tuple(sorted({row["class"] for row in rows if row["group"] == "base"}))
    pack = STARTER_FOLDER / "meshes.zip"
    items = [
        Item(row["key"], row["class"], row["split"], MeshFile(pack, f"{row['key']}.packed"))
        for row in rows
    ]
    return Catalogue(
        source, tuple(_small(items, base) if source == SMALL else items), base, len(base)
    )


def _small(items: list[Item], base: tuple[str, ...]) -> list[Item]:
    """The first few objects of the base classes and of the commonest novel test classes."""
    novel = Counter(i.class_name for i in items if i.split == "test" and i.class_name not in base)
    classes = {*base, *(name for name, _ in novel.most_common(_SMALL_NOVEL_CLASSES))}
    seen: Counter[tuple[str, str]] = Counter()
    chosen = []
    for item in items:
        seen[item.class_name, item.split] += 1
        if (
            item.class_name in classes
            and seen[item.class_name, item.split] <= _SMALL_PER_CLASS[item.split]
        ):
            chosen.append(item)
    return chosen
