"""The SQLite index of a feature cache: its tables, and what its failures mean."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from activeview.errors import CacheError

FORMAT_VERSION = 1
TableCreator = Callable[[sqlite3.Connection], None]
# Older caches lack these tables, and get them with their next write.
OPTIONAL_TABLES = (
    "CREATE TABLE IF NOT EXISTS checksums (item PRIMARY KEY, crc INTEGER)",
    "CREATE TABLE IF NOT EXISTS readers (key BLOB, dataset TEXT, object_json TEXT, json TEXT,"
    " PRIMARY KEY (key, dataset))",
)
_TABLES = (
    "CREATE TABLE recipe (json TEXT)",
    "CREATE TABLE blocks (slot INTEGER PRIMARY KEY, digest TEXT, variant TEXT, precision TEXT,"
    " UNIQUE (digest, variant, precision))",
    "CREATE TABLE texts (prompt TEXT PRIMARY KEY, feature BLOB)",
    "CREATE TABLE viewpoints (digest TEXT PRIMARY KEY, json TEXT)",
    "CREATE TABLE catalogues (dataset TEXT PRIMARY KEY, json TEXT)",
    "CREATE TABLE objects (key BLOB, dataset TEXT, json TEXT, PRIMARY KEY (key, dataset))",
    *OPTIONAL_TABLES,
)


class ReadOnlyError(CacheError):
    """A write to a cache that can still be read."""


@contextmanager
def transaction(
    folder: Path, create_tables: TableCreator, write: bool = False
) -> Iterator[sqlite3.Connection]:
    """Open one transaction on a new connection, since a connection cannot cross a fork."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / "index.sqlite"
        with closing(sqlite3.connect(path, timeout=600, isolation_level=None)) as index:
            if (version := _version(index) or _create(index, create_tables)) != FORMAT_VERSION:
                raise CacheError(f"{folder} has cache format {version}: upgrade activeview")
            index.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield index
            index.execute("COMMIT")
    except OSError as error:
        raise CacheError(unusable(folder, error)) from error
    except (sqlite3.DatabaseError, json.JSONDecodeError, UnicodeDecodeError) as error:
        name = getattr(error, "sqlite_errorname", "")
        if "READONLY" in name:
            raise ReadOnlyError(unusable(folder, error)) from error
        if isinstance(error, sqlite3.OperationalError) and name not in ("", "SQLITE_ERROR"):
            raise CacheError(unusable(folder, error)) from error
        raise CacheError(
            f"the index in {folder} is damaged ({str(error)[:80]!r}): copy that folder again, or "
            "delete it to encode afresh"
        ) from error


def create_block_tables(index: sqlite3.Connection, recipe: str) -> None:
    """Create the tables of a cache of complete blocks."""
    for table in _TABLES:
        index.execute(table)
    index.execute("INSERT INTO recipe VALUES (?)", (recipe,))


def has_table(index: sqlite3.Connection, name: str) -> bool:
    return bool(index.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone())


def stored_checksums(index: sqlite3.Connection, items: list[int] | list[str]) -> list[int | None]:
    """Of slots or names of vectors. What was written before there were checksums has none."""
    if not has_table(index, "checksums"):
        return [None] * len(items)
    query = "SELECT min(crc) FROM checksums WHERE item = ?"
    return [index.execute(query, (item,)).fetchone()[0] for item in items]


def unusable(folder: Path, error: Exception) -> str:
    return (
        f"cannot use the feature cache {folder}: {error}. What it holds is safe: free "
        "some space or point ACTIVEVIEW_CACHE at a writable folder, then run again"
    )


def _version(index: sqlite3.Connection) -> int:
    return index.execute("PRAGMA user_version").fetchone()[0]


def _create(index: sqlite3.Connection, create_tables: TableCreator) -> int:
    index.execute("PRAGMA auto_vacuum = FULL")  # deleted rows free their disk space
    index.execute("BEGIN IMMEDIATE")
    if not _version(index):  # another process may have got there first
        create_tables(index)
        index.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    index.execute("COMMIT")
    return _version(index)
