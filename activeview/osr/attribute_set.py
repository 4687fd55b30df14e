"""Named attributes and the binary prototype that each class has over them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from activeview.assets.catalogue import class_name
from activeview.errors import DataError
from activeview.reading import read_json
from activeview.sheets import SHEET_SUFFIXES
from activeview.writing import write_whole

FORMAT = "activeview attributes"
VERSION = 1
MAX_PAIRS = 100_000_000  # of a class and an attribute


@dataclass(frozen=True, eq=False)
class AttributeSet:
    """`prototypes[c, k]` says whether class c has attribute k. `origin` says how it was made."""

    classes: tuple[str, ...]
    names: tuple[str, ...]
    prototypes: np.ndarray  # bool (C, K)
    origin: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shape = (len(self.classes), len(self.names))
        if self.prototypes.dtype != bool or self.prototypes.shape != shape or 0 in shape:
            raise DataError(
                f"an attribute set needs classes, attributes and a boolean for each pair, not "
                f"{self.prototypes.dtype} {self.prototypes.shape} for {shape[0]} classes and "
                f"{shape[1]} attributes"
            )
        for kind, names in (("class", map(class_name, self.classes)), ("attribute", self.names)):
            name, count = Counter(names).most_common(1)[0]
            if count > 1:
                raise DataError(f"the {kind} {name!r} is listed {count} times: list it once")

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, AttributeSet)
            and (self.classes, self.names) == (other.classes, other.names)
            and np.array_equal(self.prototypes, other.prototypes)
        )

    def of_class(self, at: int) -> list[str]:
        """The names of the attributes that class `at` has."""
        return [self.names[k] for k in np.flatnonzero(self.prototypes[at])]

    def select(self, classes: Sequence[str]) -> "AttributeSet":
        """The prototypes of these classes, in this order and spelling."""
        rows = {class_name(name): row for row, name in enumerate(self.classes)}
        if missing := [name for name in classes if class_name(name) not in rows]:
            raise DataError(
                f"the attributes lack {len(missing)} of {len(classes)} classes "
                f"({_some(missing)}); they describe {_some(self.classes)}. Add the missing ones, "
                "or run `activeview osr attributes` on this data"
            )
        chosen = [rows[class_name(name)] for name in classes]
        return replace(self, classes=tuple(classes), prototypes=self.prototypes[chosen])

    def save(self, path: str | Path) -> None:
        write_whole(Path(path), self.to_json())

    def to_json(self) -> str:
        stored = {
            "format": FORMAT,
            "version": VERSION,
            "origin": self.origin,
            "attributes": self.names,
            "classes": {name: self.of_class(at) for at, name in enumerate(self.classes)},
        }
        return json.dumps(stored, indent=1, ensure_ascii=False) + "\n"

    @classmethod
    def load(cls, path: str | Path) -> "AttributeSet":
        remedy = "name a CSV table or a file from `activeview osr attributes`"
        stored = read_json(Path(path).expanduser(), remedy)
        try:
            return _from_stored(stored)
        except DataError as error:
            raise DataError(f"{path}: {error}") from error


def open_attributes(path: str | Path) -> AttributeSet:
    """A saved set, or a table with a row for each class and a column for each attribute."""
    if Path(path).suffix.lower() not in SHEET_SUFFIXES:
        return AttributeSet.load(path)
    # Imported here because the tables are themselves read into attribute sets.
    table: AttributeSet = import_module("activeview.osr.tables").read_attribute_table(Path(path))
    return table


def _from_stored(stored: object) -> AttributeSet:
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise DataError("not an attribute set: make one with `activeview osr attributes`")
    if stored.get("version") != VERSION:
        raise DataError(
            f"its format is version {stored.get('version')} and this activeview reads {VERSION}: "
            "upgrade activeview"
        )
    names, classes = stored.get("attributes"), stored.get("classes")
    if not (isinstance(names, list) and isinstance(classes, dict)) or not all(
        isinstance(listed, list) and all(isinstance(name, str) for name in listed)
        for listed in (names, *classes.values())
    ):
        raise DataError('"attributes" and each entry of "classes" must be a list of names')
    if len(classes) * len(names) > MAX_PAIRS:
        raise DataError(f"classes times attributes is over {MAX_PAIRS:,}: keep those that you use")
    columns = {name: column for column, name in enumerate(names)}
    prototypes = np.zeros((len(classes), len(names)), bool)
    for row, (owner, owned) in enumerate(classes.items()):
        if unlisted := [name for name in owned if name not in columns]:
            raise DataError(f'{owner} has {unlisted[0]!r}: add that to "attributes" as well')
        prototypes[row, [columns[name] for name in owned]] = True
    return AttributeSet(tuple(classes), tuple(names), prototypes, stored.get("origin", {}))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
