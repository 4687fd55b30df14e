"""Single encoded views, stored until `prepare` completes their block.

They have a database of their own, so a reader of complete blocks never sees them. SQLite's
transactions make a write atomic and durable, and serialize concurrent writers.
"""

import logging
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

import numpy as np

from activeview.perception.cache import FeatureCache, compute_checksum
from activeview.perception.index import ReadOnlyError, transaction
from activeview.perception.outlines import OUTLINE_SIZE

log = logging.getLogger(__name__)

# A record contains an outline, so a new outline version needs a new version here too.
_DIRECTORY_NAME = "partial-1"
_SCHEMA = (
    "CREATE TABLE views (digest TEXT, variant TEXT, view INTEGER, precision TEXT, record BLOB,"
    " crc INTEGER, UNIQUE (digest, variant, view, precision))"
)


class ViewKey(NamedTuple):
    digest: str
    variant: str
    view: int


class PartialCache:
    """One float16 record for each view: its `feature_dim` features, then its outline."""

    def __init__(self, block_cache: FeatureCache, feature_dim: int) -> None:
        self.directory = block_cache.folder / _DIRECTORY_NAME
        self.used_precisions: set[str] = set()  # of the records that were read
        self._record_size = feature_dim + OUTLINE_SIZE

    def read_records(
        self, keys: Sequence[ViewKey], precision: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, record size) records and the (N,) mask of the keys that are stored.

        The other records are zeros. Precision `auto` reads the oldest record of any precision.
        A record with an invalid checksum is deleted and reported as not stored.
        """
        records = np.zeros((len(keys), self._record_size), np.float16)
        stored_mask = np.zeros(len(keys), bool)
        if not keys or not self._has_database():
            return records, stored_mask
        query = (
            "SELECT rowid, precision, record, crc FROM views WHERE digest = ? AND variant = ?"
            " AND view = ? AND ? IN (precision, 'auto') ORDER BY rowid"
        )
        damaged_row_ids = set()
        with self._open_transaction() as database:
            for index, key in enumerate(keys):
                rows = database.execute(query, (*key, precision)).fetchall()
                for row_id, row_precision, data, crc in rows:
                    if isinstance(data, bytes) and crc == _compute_crc(key, row_precision, data):
                        records[index] = np.frombuffer(data, "<f2")
                        stored_mask[index] = True
                        self.used_precisions.add(row_precision)
                        break
                    damaged_row_ids.add(row_id)
        if damaged_row_ids:
            self._delete_damaged_rows(damaged_row_ids)
        return records, stored_mask

    def count_views(self, blocks: Iterable[tuple[str, str]], precision: str) -> int:
        """Return the number of stored views in these (digest, variant) blocks."""
        if not self._has_database():
            return 0
        query = "SELECT count(*) FROM views WHERE digest = ? AND variant = ? AND precision = ?"
        with self._open_transaction() as database:
            return sum(database.execute(query, (*key, precision)).fetchone()[0] for key in blocks)

    def add_records(self, keys: Sequence[ViewKey], records: np.ndarray, precision: str) -> None:
        """Commit the records in one transaction. A view that is already stored is unchanged."""
        rows = []
        for key, record in zip(keys, records.astype("<f2"), strict=True):
            data = record.tobytes()
            rows.append((*key, precision, data, _compute_crc(key, precision, data)))
        with self._open_transaction(write=True) as database:
            database.executemany("INSERT OR IGNORE INTO views VALUES (?, ?, ?, ?, ?, ?)", rows)

    def delete_blocks(self, blocks: Iterable[tuple[str, str]], precision: str) -> None:
        """Delete the views of these (digest, variant) blocks, and free their disk space."""
        if not self._has_database():
            return
        query = "DELETE FROM views WHERE digest = ? AND variant = ? AND precision = ?"
        with self._open_transaction(write=True) as database:
            database.executemany(query, [(*key, precision) for key in blocks])

    def _delete_damaged_rows(self, row_ids: set[int]) -> None:
        log.warning("%d view(s) in %s are damaged, and are not used", len(row_ids), self.directory)
        with suppress(ReadOnlyError), self._open_transaction(write=True) as database:
            database.executemany("DELETE FROM views WHERE rowid = ?", zip(row_ids))

    def _has_database(self) -> bool:
        # Only a write creates the database, so a read-only cache without one is still readable.
        return self.directory.exists()

    def _open_transaction(self, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.directory, _create_tables, write)


def _create_tables(database: sqlite3.Connection) -> None:
    database.execute(_SCHEMA)


def _compute_crc(key: ViewKey, precision: str, data: bytes) -> int:
    return compute_checksum(f"{key.digest} {key.variant} {key.view} {precision}", data)
