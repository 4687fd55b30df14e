"""The feature cache on disk: one file of float16 blocks, and an SQLite index into it.

A block is flushed to disk before the row that points to it is committed, and both happen under
SQLite's write lock. So a crash or a full disk leaves at worst some bytes that nothing points to,
which the next writer overwrites.
"""

import hashlib
import json
import logging
import os
import re
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from tqdm import tqdm

from activeview.errors import CacheError
from activeview.perception.index import (
    OPTIONAL_TABLES,
    ReadOnlyError,
    create_block_tables,
    has_table,
    stored_checksums,
    transaction,
    unusable,
)

log = logging.getLogger(__name__)


class Block(NamedTuple):
    digest: str
    variant: str
    values: np.ndarray  # (views, dim)


class Fingerprint(NamedTuple):
    """What a mesh was when last read. It spares reading it again, and stands in for it."""

    references: Sequence[tuple[str, str]] = ()
    stamp: str = ""
    digest: str = ""
    error: str = ""
    reader_version: int = 0
    added_references: Sequence[tuple[str, str]] = ()
    is_corrected: bool = False
    full_digest: str = ""  # of `all_references`

    @property
    def all_references(self) -> list[tuple[str, str]]:
        """The references that `stamp` covers."""
        return [*self.references, *self.added_references]

    @property
    def feature_key(self) -> str:
        """The key of the mesh's blocks: `digest`, unless reader version 0 loaded it wrongly."""
        return f"{self.full_digest}-{self.reader_version}" if self.is_corrected else self.digest

    def to_json(self) -> tuple[str, str]:
        """Return the texts for the `objects` table and for the `readers` table."""
        boundary = self._fields.index("reader_version")
        return json.dumps(self[:boundary]), json.dumps(self[boundary:])

    @classmethod
    def from_json(cls, object_json: str, reader_json: str | None) -> "Fingerprint":
        stored = cls(*json.loads(object_json), *json.loads(reader_json or "[]"))
        return stored._replace(
            references=[(reference, beside) for reference, beside in stored.references],
            added_references=[(reference, beside) for reference, beside in stored.added_references],
        )


def cache_folder() -> Path:
    return Path(os.environ.get("ACTIVEVIEW_CACHE") or user_cache_path("activeview")).expanduser()


class FeatureCache:
    """Blocks of (views, dim) features that were made by one recipe, found by a mesh's digest."""

    # Whether no block has a run of zeros, which then betrays damage even without a checksum.
    dense = False

    def __init__(
        self, recipe: Mapping[str, Any], views: int, dim: int, folder: Path | None = None
    ) -> None:
        self._recipe = json.dumps({**recipe, "views": views, "dim": dim}, sort_keys=True)
        label = re.sub(r"\W+", "-", recipe["encoder"].partition(" (")[0], flags=re.ASCII)[:48]
        key = hashlib.sha256(self._recipe.encode()).hexdigest()[:16]
        self.folder = folder or cache_folder().absolute() / "features" / f"{label}-{key}"
        self._data = self.folder / "features.f16"
        self._dim, self._block_bytes = dim, views * dim * 2

    def rows(self) -> np.ndarray:
        """Every feature, memory-mapped: float16 (blocks * views, dim)."""
        count = self._whole_blocks() * self._block_bytes // 2
        return np.asarray(np.memmap(self._data, "<f2", "r", shape=count)).reshape(-1, self._dim)

    def listed_blocks(self, digests: Iterable[str], variant: str, precision: str) -> list[int]:
        """Each digest's slot, or -1. Precision `auto` takes whatever was computed first."""
        with self._index() as index:
            return self._slots(index, digests, variant, precision)

    def find_blocks(self, digests: Sequence[str], variant: str, precision: str) -> list[int]:
        """As `listed_blocks`, but each block is read, and a damaged one is struck off."""
        with self._index() as index:
            slots = self._slots(index, digests, variant, precision)
            found = {slot: name for slot, name in zip(slots, digests, strict=True) if slot >= 0}
            checksums = dict(zip(found, stored_checksums(index, [*found]), strict=True))
        if damaged := set(self._damaged(found, checksums) if found else ()):
            log.warning("%d block(s) of %s are damaged, and are not used", len(damaged), self._data)
            # Their slots stay taken, as other processes may have them mapped.
            with suppress(ReadOnlyError), self._index(write=True) as index:
                index.executemany("UPDATE blocks SET digest = NULL WHERE slot = ?", zip(damaged))
        return [-1 if slot in damaged else slot for slot in slots]

    def read_precisions(self, slots: Iterable[int]) -> set[str]:
        """Return the precisions of the blocks in these slots."""
        query = "SELECT precision FROM blocks WHERE slot = ?"
        with self._index() as index:
            return {precision for slot in slots for (precision,) in index.execute(query, (slot,))}

    def add_blocks(self, blocks: Sequence[Block], precision: str) -> list[int]:
        """Their slots. One flush to disk serves them all, and one that is here already stays."""
        with self._index(write=True) as index:
            # A copy that was cut short has rows without blocks. They must be gone for good
            # before their slots hold anything else.
            index.execute("DELETE FROM blocks WHERE slot >= ?", (self._whole_blocks(),))
        with self._index(write=True) as index:
            self._data.touch()
            with self._data.open("r+b") as file:
                slots = []
                for digest, variant, values in blocks:
                    (slot,) = self._slots(index, [digest], variant, precision)
                    if slot < 0:
                        query = "SELECT coalesce(max(slot) + 1, 0) FROM blocks"
                        (slot,), data = index.execute(query).fetchone(), values.astype("<f2", "C")
                        file.seek(slot * self._block_bytes)
                        file.write(data.data)
                        file.flush()
                        row = (slot, digest, variant, precision)
                        index.execute("INSERT INTO blocks VALUES (?, ?, ?, ?)", row)
                        checksum = (slot, compute_checksum(digest, data.data))
                        index.execute("INSERT OR REPLACE INTO checksums VALUES (?, ?)", checksum)
                    slots.append(slot)
                os.fsync(file.fileno())
        return slots

    @contextmanager
    def encoding_lock(self, digest: str, patience: float) -> Iterator[None]:
        """Held while a mesh is encoded, so that processes share the work. It dies with them."""
        path = self.folder / "locks" / digest
        lock = FileLock(path, thread_local=False)
        try:
            lock.acquire(patience)
        except Timeout:  # an OSError too, but only another process at work
            raise
        except OSError as error:
            raise CacheError(unusable(self.folder, error)) from error
        try:
            yield
        finally:
            lock.release()
            with suppress(OSError):  # at worst, two processes then encode the mesh
                path.unlink()

    def fingerprints(self, keys: Iterable[str]) -> list[dict[str, Fingerprint]]:
        """For each object's key, its fingerprint in each data set that has it."""
        with self._index() as index:
            query = "SELECT dataset, json, NULL FROM objects WHERE key = ?"
            if has_table(index, "readers"):
                # A `readers` row is ignored once another release has rewritten its `objects` row.
                query = (
                    "SELECT o.dataset, o.json, r.json FROM objects o LEFT JOIN readers r"
                    " ON (r.key, r.dataset, r.object_json) = (o.key, o.dataset, o.json)"
                    " WHERE o.key = ?"
                )
            results = (index.execute(query, (os.fsencode(key),)) for key in keys)
            return [{name: Fingerprint.from_json(*row) for name, *row in rows} for rows in results]

    def remember_fingerprints(self, dataset: str, prints: Mapping[str, Fingerprint]) -> None:
        rows = [(os.fsencode(key), dataset, *prints[key].to_json()) for key in prints]
        object_rows = [row[:3] for row in rows]
        self._remember(
            {"objects VALUES (?, ?, ?)": object_rows, "readers VALUES (?, ?, ?, ?)": rows}
        )

    def vectors(self, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Those that are stored and whole, of any length: mostly the features of prompts."""
        query = "SELECT prompt, feature FROM texts WHERE prompt = ?"
        with self._index() as index:
            rows = dict(row for name in names for row in index.execute(query, (name,)))
            checksums = stored_checksums(index, [*rows])
        return {
            name: np.frombuffer(data, "<f4")
            for (name, data), checksum in zip(rows.items(), checksums, strict=True)
            if isinstance(data, bytes) and checksum in (None, compute_checksum(name, data))
        }

    def remember_vectors(self, features: Mapping[str, np.ndarray]) -> None:
        rows = [(name, feature.astype("<f4").tobytes()) for name, feature in features.items()]
        checksums = [(name, compute_checksum(name, data)) for name, data in rows]
        self._remember({"texts VALUES (?, ?)": rows, "checksums VALUES (?, ?)": checksums})

    def viewpoints(self, digest: str) -> list[list[float]] | None:
        with self._index() as index:
            query = "SELECT coalesce(min(json), 'null') FROM viewpoints WHERE digest = ?"
            return json.loads(index.execute(query, (digest,)).fetchone()[0])

    def remember_viewpoints(self, digest: str, rows: list[list[float]]) -> None:
        self._remember({"viewpoints VALUES (?, ?)": [(digest, json.dumps(rows))]})

    def catalogues(self) -> dict[str, Any]:
        with self._index() as index:
            rows = index.execute("SELECT dataset, json FROM catalogues")
            return {dataset: json.loads(listing) for dataset, listing in rows}

    def remember_catalogue(self, dataset: str, listing: Mapping[str, Any]) -> None:
        row = (dataset, json.dumps(listing))
        query = "SELECT 1 FROM catalogues WHERE dataset = ? AND json = ?"
        with self._index() as index:
            stored = index.execute(query, row).fetchall()
        self._remember({"catalogues VALUES (?, ?)": [] if stored else [row]})

    def _remember(self, targets: Mapping[str, Sequence[tuple[Any, ...]]]) -> None:
        # These rows can be worked out again, so a read-only cache still serves.
        if any(targets.values()):
            with suppress(ReadOnlyError), self._index(write=True) as index:
                for target, rows in targets.items():
                    index.executemany(f"INSERT OR REPLACE INTO {target}", rows)

    def _slots(
        self, index: sqlite3.Connection, digests: Iterable[str], variant: str, precision: str
    ) -> list[int]:
        query = (
            "SELECT coalesce(min(slot), -1) FROM blocks"
            " WHERE digest = ? AND variant = ? AND ? IN (precision, 'auto') AND slot < ?"
        )
        rest = (variant, precision, self._whole_blocks())
        return [index.execute(query, (digest, *rest)).fetchone()[0] for digest in digests]

    def _damaged(self, digests: dict[int, str], checksums: dict[int, int | None]) -> Iterator[int]:
        """Blocks are read, not mapped, so that checking them adds nothing to the memory in use."""
        slots: Iterable[int] = sorted(digests)
        if len(digests) > 1:  # a bar takes longer than one block
            slots = tqdm(slots, "Checking the cache", unit="block", leave=False, delay=2)
        with self._data.open("rb", buffering=0) as file:
            for slot in slots:
                file.seek(slot * self._block_bytes)
                if not self._is_whole(digests[slot], file.read(self._block_bytes), checksums[slot]):
                    yield slot

    def _is_whole(self, name: str, data: bytes, checksum: int | None) -> bool:
        if checksum is None:
            return not self.dense or bool(np.frombuffer(data, np.uint64).all())
        return checksum == compute_checksum(name, data)

    def _whole_blocks(self) -> int:
        return self._data.stat().st_size // self._block_bytes if self._data.exists() else 0

    @contextmanager
    def _index(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        create_tables = partial(create_block_tables, recipe=self._recipe)
        with transaction(self.folder, create_tables, write) as index:
            if write:
                for statement in OPTIONAL_TABLES:
                    index.execute(statement)
            yield index


def compute_checksum(name: str, data: bytes | memoryview) -> int:
    """Return the CRC-32 of `name` followed by `data`."""
    return zlib.crc32(data, zlib.crc32(name.encode()))
