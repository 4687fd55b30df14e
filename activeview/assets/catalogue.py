"""A data set's objects with their classes and splits, and the part of it that a split sees."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from activeview.assets.files import SURROGATES_AS_LATIN1, MeshFile
from activeview.errors import DataError, SettingError, require_choice

SPLITS = ("train", "val", "test", "all")
SPLIT_VERSION = 2  # of the rules that divide a data set; a run stores the version that it used
UNKNOWN = -1  # the label of an object whose class is not in the vocabulary
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Item(NamedTuple):
    key: str  # unique in its data set, and the same wherever that is kept
    class_name: str
    split: str  # train, val, test or unlisted
    file: MeshFile | None  # None where only cached features are at hand


class SkippedFile(NamedTuple):
    """A mesh file that is not an object of its data set."""

    key: str
    split: str  # empty unless a directory gives it
    reason: str


@dataclass(frozen=True, eq=False)
class Selection:
    """One split's objects. `labels` index `vocabulary`, which starts with the base classes."""

    items: tuple[Item, ...]
    labels: np.ndarray
    vocabulary: tuple[str, ...]
    base_count: int


@dataclass(frozen=True, eq=False)
class Catalogue:
    """`ranking` orders the classes; the first `base_count` are base unless the user says."""

    source: str
    items: tuple[Item, ...]
    ranking: tuple[str, ...]
    base_count: int
    skipped_files: tuple[SkippedFile, ...] = ()

    def get_skip_reasons(self, split: str) -> dict[str, str]:
        """Return the reason for each skipped file that `split` could have held, by key."""
        return {
            file.key: file.reason
            for file in self.skipped_files
            if not file.split or split in (file.split, "all")
        }

    def select(
        self,
        split: str,
        base_classes: int | Sequence[str] | None = None,
        extra_classes: Sequence[str] = (),
        unknown_classes: Sequence[str] = (),
    ) -> Selection:
        """Training sees only base classes, objects and names alike."""
        require_choice("split", split, SPLITS)
        base = self._base(base_classes)
        unknown = self._unknown(class_names(unknown_classes), base, class_names(extra_classes))
        base = tuple(name for name in base if name not in unknown)
        items = tuple(item for item in self.items if split in (item.split, "all"))
        if split == "train":
            items = tuple(item for item in items if item.class_name in base)
        if not items:
            counts = dict(Counter(item.split for item in self.items))
            raise DataError(
                f"{self.source} has no objects for split={split} (it has {counts}): "
                "add some, or use another split or 'all'"
            )
        novel = sorted({item.class_name for item in items} - {*base, *unknown})
        known = (*base, *novel)
        # "a chair" has the prompt of "chair", so the two would tie in every view.
        extra = [name for name in class_names(extra_classes) if strip_article(name) not in known]
        vocabulary = tuple(dict.fromkeys([*known, *extra]))
        label_of = {name: label for label, name in enumerate(vocabulary)}
        labels = np.array([label_of.get(item.class_name, UNKNOWN) for item in items])
        return Selection(items, labels, vocabulary, len(base))

    def _base(self, chosen: int | Sequence[str] | None) -> tuple[str, ...]:
        if chosen is None or isinstance(chosen, int | np.integer):
            count = self.base_count if chosen is None else chosen
            if not 1 <= count <= len(self.ranking):
                raise SettingError(f"base_classes must be 1 to {len(self.ranking)}, not {count}")
            return self.ranking[:count]
        names = class_names(chosen)
        self._require_classes("base_classes", names)
        return names

    def _unknown(self, names: Sequence[str], base: Sequence[str], extra: Sequence[str]) -> set[str]:
        unknown, classes = set(names), self._classes()
        if "novel" in unknown - classes:
            unknown = unknown - {"novel"} | classes - {*base, *extra}
        if unknown:
            self._require_classes("unknown_classes", sorted(unknown))
        if both := unknown & set(extra):
            raise SettingError(f"{min(both)} is in extra_classes and unknown_classes: choose one")
        if unknown >= set(base):
            raise SettingError("unknown_classes holds every base class: leave some known")
        return unknown

    def _classes(self) -> set[str]:
        return {*self.ranking, *(item.class_name for item in self.items)}

    def _require_classes(self, setting: str, names: Sequence[str]) -> None:
        known = self._classes()
        if not names or not known.issuperset(names):
            raise SettingError(
                f"{setting} {[name for name in names if name not in known]} are not in "
                f"{self.source}, whose classes are {', '.join(sorted(known))}"
            )


def class_name(written: str) -> str:
    """`Night_Stand` is a night stand. Accents, which macOS stores apart, join their letters."""
    decoded = written.translate(SURROGATES_AS_LATIN1)
    return " ".join(unicodedata.normalize("NFC", decoded).replace("_", " ").lower().split())


def strip_article(name: str) -> str:
    """Return `name` without a leading "a" or "an"."""
    return re.sub(r"(?i)^an? (?=\S)", "", name)


def split_names(typed: str) -> list[str]:
    """Split at commas, semicolons and line breaks, except within double quotes as in CSV."""
    fields = re.findall(r'\s*"((?:[^"]|"")*)"[ \t]*(?![^,;\r\n])|([^,;\r\n]+)', typed)
    names = (quoted.replace('""', '"') or unquoted for quoted, unquoted in fields)
    return [name.strip() for name in names if class_name(name)]


def join_names(names: Sequence[str]) -> str:
    """Return the text that `split_names` splits into `names`. Quoted, 2 is not a count."""
    return ",".join(
        '"' + name.replace('"', '""') + '"' if re.search(r'[,;"\r\n]|^\d+$', name) else name
        for name in names
    )


def class_names(written: Sequence[str]) -> tuple[str, ...]:
    names = split_names(written) if isinstance(written, str) else written
    return tuple(dict.fromkeys(filter(None, map(class_name, names))))


def stable_fraction(name: str) -> float:
    """A number in [0, 1) that depends on the name alone."""
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:6]) / 2**48


def hashed_split(name: str) -> str:
    """70% train, 10% val and 20% test, as in ShapeNet's official split."""
    fraction = stable_fraction(name)
    return "train" if fraction < 0.7 else "val" if fraction < 0.8 else "test"
