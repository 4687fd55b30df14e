"""Which directory levels of a data set name its classes and splits, decided once for all files."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from activeview.assets.catalogue import SPLIT_NAMES, class_name
from activeview.errors import DataError

Directories = tuple[str, ...]  # the components of a file's parent, relative to the data set's root

_SPLIT_ALIASES = SPLIT_NAMES | {"dev": "val", "eval": "eval", "evaluation": "eval"}
_SPLIT_SUFFIX = re.compile(r"[ -]?(set|data|split|images)$")
_MAX_WRAPPER_DEPTH = 32
_RENAME_SPLITS = "name the split directories train, val and test, and move any other out"


@dataclass(frozen=True)
class Layout:
    """The meaning of a data set's directory levels.

    Attributes:
        wrapper: Leading directories that hold the whole data set.
        split_directories: The top-level directories of a SPLIT/CLASS layout.
        class_level: The level of the class directories inside `split_directories`.
        has_inner_splits: Whether top-level class directories have the form CLASS/SPLIT.
        eval_split: The split that a directory named `eval` stands for.
    """

    wrapper: Directories = ()
    split_directories: frozenset[str] = frozenset()
    class_level: int = 1
    has_inner_splits: bool = False
    eval_split: str = "test"

    def find_class_level(self, directories: Directories) -> int | None:
        """Return the index of the class directory in `directories`, or None if there is none."""
        depth = len(self.wrapper)
        if directories[:depth] != self.wrapper or len(directories) == depth:
            return None
        top = directories[depth]
        if top in self.split_directories:
            level = depth + self.class_level
            return level if level < len(directories) else None
        return depth if _can_be_class(top) else None

    def classify(self, directories: Directories) -> tuple[str, str]:
        """Return the class and the split of a file. Each is empty if the path does not give it."""
        level = self.find_class_level(directories)
        if level is None:
            return "", ""
        split = ""
        if level > len(self.wrapper):
            split = _parse_split(directories[len(self.wrapper)])
        elif self.has_inner_splits and level + 1 < len(directories):
            split = _parse_split(directories[level + 1])
        return class_name(directories[level]), self.eval_split if split == "eval" else split


def detect_layout(root: Path, parents: Sequence[Directories]) -> Layout:
    """Choose among CLASS/, SPLIT/CLASS/ and CLASS/SPLIT/, inside any wrapper directories.

    Args:
        root: The data set's directory or zip.
        parents: One entry for each mesh or photo.

    Raises:
        DataError: If a directory could be either a class or a split.
    """
    return _detect_below(root, Counter(parents), ())


def _detect_below(
    root: Path, file_counts: Mapping[Directories, int], wrapper: Directories
) -> Layout:
    """Detect the layout inside `wrapper`, to which the keys of `file_counts` are relative."""
    children: dict[str, Counter[str]] = defaultdict(Counter)
    for directories, count in file_counts.items():
        if directories:
            children[directories[0]]["".join(directories[1:2])] += count  # "": directly inside
    if len(children) == 1 and len(wrapper) < _MAX_WRAPPER_DEPTH:
        (top,) = children
        if layout := _detect_wrapped(root, file_counts, (*wrapper, top)):
            return layout

    location = root.joinpath(*wrapper)
    split_directories = _find_split_directories(children)
    class_directories = {
        top: counts
        for top, counts in children.items()
        if top not in split_directories and _can_be_class(top)
    }
    if split_directories:
        _check_no_unknown_top_split(location, children, split_directories)
    else:
        _check_train_is_class(location, class_directories)
    inner_splits = _find_inner_splits(location, class_directories)
    is_doubled = len(split_directories) > 1 and all(
        children[top].keys() == {top} for top in split_directories
    )
    return Layout(
        wrapper,
        split_directories,
        class_level=2 if is_doubled else 1,
        has_inner_splits=bool(inner_splits),
        eval_split=_resolve_eval_split(location, {*split_directories, *inner_splits}),
    )


def _detect_wrapped(
    root: Path, file_counts: Mapping[Directories, int], wrapper: Directories
) -> Layout | None:
    """Return the layout inside the only top-level directory, unless that is a class or a split."""
    inner_counts = {parts[1:]: count for parts, count in file_counts.items() if parts}
    if _parse_split(wrapper[-1]) and not all(
        parts and _parse_split(parts[0]) for parts in inner_counts
    ):
        return None
    layout = _detect_below(root, inner_counts, wrapper)
    class_sizes: Counter[str] = Counter()
    for directories, count in inner_counts.items():
        class_sizes[layout.classify((*wrapper, *directories))[0]] += count
    unclassified_count = class_sizes.pop("", 0)
    if class_sizes and wrapper == (root.stem,) and not unclassified_count:
        return layout
    # The subdirectories of a lone class are splits, or hold one model each.
    populated_count = sum(size > 1 for size in class_sizes.values())
    return layout if populated_count > (1 if unclassified_count else 0) else None


def _parse_split(directory: str) -> str:
    """Return train, val, test or eval, or an empty string if `directory` names no split."""
    return _SPLIT_ALIASES.get(_SPLIT_SUFFIX.sub("", class_name(directory)), "")


def _can_be_class(directory: str) -> bool:
    """`train` is the only split name that is also a class: the vehicle."""
    return class_name(directory) == "train" or not _parse_split(directory)


def _find_split_directories(children: Mapping[str, Counter[str]]) -> frozenset[str]:
    """Return the top-level directories that are splits."""
    candidates = frozenset(filter(_parse_split, children))
    if len(candidates) == len(children):
        is_lone_train_class = all(
            _can_be_class(top) and all(map(_parse_split, counts))
            for top, counts in children.items()
        )
        return frozenset() if is_lone_train_class else candidates
    nested = frozenset(top for top in candidates if any(children[top]))
    return frozenset() if all(map(_can_be_class, nested)) else nested


def _check_no_unknown_top_split(
    location: Path, children: Mapping[str, Counter[str]], split_directories: frozenset[str]
) -> None:
    """Refuse a directory beside the splits that repeats their class directories."""
    classes = {class_name(name) for top in split_directories for name in children[top] if name}
    for top in sorted(children.keys() - split_directories):
        repeated = [name for name in children[top] if class_name(name) in classes]
        if repeated and class_name(top) not in {*classes, "unknown"}:
            raise DataError(
                f"{location / top} could be a class or a split: it lies beside the split "
                f"{min(split_directories)}/ and also holds {min(repeated)}/: {_RENAME_SPLITS}"
            )


def _check_train_is_class(location: Path, children: Mapping[str, Counter[str]]) -> None:
    """Refuse a `train` directory beside classes if its own subdirectories resemble classes."""
    for top, counts in children.items():
        others = {class_name(name) for name in children if name != top}
        if class_name(top) != "train" or not others:
            continue
        # Ids have digits, and a model's own directory holds one file.
        class_like = [
            name
            for name, count in counts.items()
            if name and count > 1 and not _parse_split(name) and not re.search(r"\d", name)
        ]
        repeats_sibling = not others.isdisjoint(map(class_name, counts))
        # A data set has at most two splits beside train.
        if repeats_sibling or (len(others) <= 2 and len(class_like) == len(counts) > 1):
            raise DataError(
                f"{location / top} could be a class beside {min(others)}/, or a split that holds "
                f"the class {max(counts)}/: move a class's files directly into it, or "
                f"{_RENAME_SPLITS}"
            )


def _find_inner_splits(location: Path, children: Mapping[str, Counter[str]]) -> set[str]:
    """Return the names of the split directories inside class directories."""
    divided = [counts.keys() for counts in children.values() if any(map(_parse_split, counts))]
    names = {name for child_names in divided for name in child_names if name}
    splits = set(filter(_parse_split, names))
    if len(divided) == 1 and names != splits and all(map(_can_be_class, splits)):
        return set()  # as in vehicle/{car,train}/
    for name in sorted(names - splits):
        if len(divided) > 1 and all(name in child_names for child_names in divided):
            raise DataError(
                f"the class directories of {location} hold {name}/ beside {min(splits)}/, and it "
                f"is not a known split: {_RENAME_SPLITS}"
            )
    return splits


def _resolve_eval_split(location: Path, split_directories: set[str]) -> str:
    """Return whichever held-out split has no directory of its own."""
    splits = set(map(_parse_split, split_directories))
    if splits >= {"val", "test", "eval"}:
        raise DataError(
            f"{location} has eval/ beside both a val and a test split: {_RENAME_SPLITS}"
        )
    return "val" if "test" in splits else "test"
