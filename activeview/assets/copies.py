"""Find the mesh files of a data set that have identical bytes, reading as few as possible."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial

from activeview.assets.archives import Archive
from activeview.assets.files import MAX_FILE_BYTES, READ_ERRORS, MeshFile, open_tree
from activeview.errors import MeshError

_PREFIX_BYTES = 4096


def find_canonical_names(files: Sequence[MeshFile], names: Sequence[str]) -> list[str]:
    """Return one name for each file, shared by all its copies: the shortest of their `names`.

    Files are connected by identical bytes or by an equal name, transitively.
    """
    parents: dict[str, str] = {}

    def find_root(name: str) -> str:
        while name in parents:
            name = parents[name]
        return name

    for indices in _group_identical_files(files):
        roots = {find_root(names[index]) for index in indices}
        canonical = min(roots, key=lambda name: (len(name), name))
        parents.update(dict.fromkeys(roots - {canonical}, canonical))
    return [find_root(name) for name in names]


def _group_identical_files(files: Sequence[MeshFile]) -> list[list[int]]:
    """Return groups of two or more indices. Each comparison sees only the ties of the previous."""
    get_tree = cache(open_tree)

    def get_size(file: MeshFile) -> int | None:
        size = get_tree(file.root).size(file.name)
        return size if 0 < size <= MAX_FILE_BYTES else None

    def get_quick_signature(file: MeshFile) -> Hashable:
        tree = get_tree(file.root)
        if isinstance(tree, Archive):
            return tree.stamp(file.name)  # the size and the CRC-32 from the zip's directory
        with open(f"{file.root}/{file.name}", "rb", buffering=0) as stream:
            return hashlib.sha256(stream.read(_PREFIX_BYTES)).digest()

    def compute_digest(file: MeshFile) -> bytes:
        return hashlib.sha256(get_tree(file.root).read(file.name)).digest()

    groups = [list(range(len(files)))]
    for get_key in (get_size, get_quick_signature, compute_digest):
        find_ties = partial(_find_ties, files, get_key)
        groups = [ties for group in groups for ties in find_ties(group)]
    return groups


def _find_ties(
    files: Sequence[MeshFile], get_key: Callable[[MeshFile], Hashable], indices: Iterable[int]
) -> list[list[int]]:
    indices_by_key = defaultdict(list)
    for index in indices:
        with suppress(MeshError, *READ_ERRORS):  # loading the file reports the error
            if (key := get_key(files[index])) is not None:
                indices_by_key[key].append(index)
    return [group for group in indices_by_key.values() if len(group) > 1]
