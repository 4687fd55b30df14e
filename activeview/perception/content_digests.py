"""An object's identity, which is independent of its name, its directory and its axes.

Runs store digests that include the axes. So an object is compared with a run through its digests
under all 24 pairs of axes.
"""

import json
from itertools import product

from activeview.assets.axes import AXES
from activeview.assets.files import MeshFile, MeshSource, blamed_on, compute_digest
from activeview.errors import DataError
from activeview.perception.cache import Fingerprint
from activeview.perception.loaders import load
from activeview.perception.pictures import ObjectPictures

_AXIS_PAIRS = [(up, front) for up, front in product(AXES, AXES) if up[-1] != front[-1]]
# The cache's data set name for rows that map a digest to its file hashes, in hexadecimal.
_FILE_HASHES = "file hashes"


def compute_content_digests(objects: ObjectPictures, object_indices: list[int]) -> list[set[str]]:
    """Return each object's digests under any axes. The objects must have been checked."""
    source = objects.source
    digests = [objects.digests[index] for index in object_indices]
    hash_rows = source.cache.fingerprints(digests)
    histories = source.cache.fingerprints(objects.items[index].key for index in object_indices)
    new_rows = {}
    results = []
    for index, digest, row, history in zip(
        object_indices, digests, hash_rows, histories, strict=True
    ):
        file = objects.items[index].file
        if _FILE_HASHES in row:
            file_hashes = bytes.fromhex(row[_FILE_HASHES].digest)
        elif file is not None:
            file_hashes = _hash_files(file, digest, history)
            new_rows[digest] = Fingerprint(digest=file_hashes.hex())
        else:
            results.append({digest} | _get_cached_digests(source.dataset, history))
            continue
        results.append({digest, *(compute_digest(*axes, file_hashes) for axes in _AXIS_PAIRS)})
    source.cache.remember_fingerprints(_FILE_HASHES, new_rows)
    return results


def _hash_files(file: MeshFile, digest: str, history: dict[str, Fingerprint]) -> bytes:
    matches = [fingerprint for fingerprint in history.values() if fingerprint.digest == digest]
    # A read-only cache has no fingerprint of a new file.
    fingerprint = matches[0] if matches else load(file).fingerprint
    with blamed_on(file):
        file_hashes = MeshSource(file).hash_files(fingerprint.references)
    if compute_digest(file.up, file.front, file_hashes) != digest:
        raise DataError(f"{file} changed while it was in use: start again")
    return file_hashes


def _get_cached_digests(dataset: str, history: dict[str, Fingerprint]) -> set[str]:
    """Return an absent mesh's digests under each pair of axes that its data set was cached with."""
    data_path = json.loads(dataset)[0]
    return {
        fingerprint.digest
        for name, fingerprint in history.items()
        if json.loads(name)[0] == data_path
    }
