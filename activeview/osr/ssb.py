"""The Semantic Shift Benchmark's files of known and unknown classes."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from activeview.errors import DataError
from activeview.reading import read_json

log = logging.getLogger(__name__)

SSB_SIZES = {200: "CUB", 196: "Stanford Cars", 100: "FGVC-Aircraft"}
_GROUPS = {"easy": "easy", "medium": "hard", "hard": "hard"}  # as the benchmark reports them


def read_ssb_splits(path: Path, classes: Sequence[str]) -> dict[str, list[str]]:
    """The `known`, `easy` and `hard` ones of `classes`, which the file's ids count from 0."""
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise DataError(
            f"{path} is a pickle, which could run code when read: use the JSON file of the same "
            "split, from SSB/splits in github.com/sgvaze/SSB"
        )
    stored = read_json(path, "name an SSB split file")
    try:
        groups = {"known": list(stored["known_classes"]), "easy": [], "hard": []}
        for level, ids in stored["unknown_classes"].items():
            groups[_GROUPS[level.lower()]] += ids
    except (KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f'{path} is no SSB split file: it needs "known_classes", a list of ids, and '
            '"unknown_classes", with such a list for any of "Easy", "Medium" and "Hard"'
        ) from error
    listed = [at for ids in groups.values() for at in ids]
    if wrong := [at for at in listed if type(at) is not int or not 0 <= at < len(classes)]:
        raise DataError(
            f"{path} lists the class {wrong[0]!r}, but this data set's ids are 0 to "
            f"{len(classes) - 1}: is it the split file of another data set?"
        )
    if repeated := [at for at, count in Counter(listed).items() if count > 1]:
        raise DataError(f"{path} lists the class {repeated[0]} more than once: list it once")
    # Cars' ids would all fit CUB, and give figures that look right.
    if len(listed) != len(classes):
        if len(listed) in SSB_SIZES and max(listed) == len(listed) - 1:
            raise DataError(
                f"{path} divides the {len(listed)} classes of {SSB_SIZES[len(listed)]}, and this "
                f"data set has {len(classes)}: name its own split file"
            )
        log.warning("%d classes are not in %s and are left out", len(classes) - len(listed), path)
    return {group: [classes[at] for at in sorted(ids)] for group, ids in groups.items()}
