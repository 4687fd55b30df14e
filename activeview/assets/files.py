"""Where meshes live: a folder or an unopened zip, which references inside a mesh cannot leave."""

import hashlib
import lzma
import os
import posixpath
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from urllib.parse import unquote

from activeview.assets.archives import STRAY, Archive
from activeview.errors import ActiveViewError, MeshError

MAX_FILE_BYTES = 1 << 30
MAX_MESH_BYTES = 2 << 30  # of its files and its decoded textures together
GAZEBO_TEXTURE_DIRECTORY = "materials/textures"  # beside `meshes`, as in Google Scanned Objects
READ_ERRORS = (OSError, KeyError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
# Bytes that were not UTF-8 arrive as surrogates; in mesh files they are Latin-1.
SURROGATES_AS_LATIN1 = {0xDC00 + byte: byte for byte in range(128, 256)}


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name.translate(SURROGATES_AS_LATIN1)).casefold()


def model_folder(mesh: Path) -> Path:
    """Return the directory whose files a lone mesh may read.

    ShapeNetCore.v2 keeps textures beside `models`, and Gazebo beside `meshes`.
    """
    parent = mesh.parent
    is_gazebo = parent.name == "meshes" and (parent.parent / GAZEBO_TEXTURE_DIRECTORY).is_dir()
    return parent.parent if is_gazebo or parent.name == "models" else parent


class Folder:
    """Files under a directory, named by POSIX paths relative to it."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self, under: str = "", above: frozenset[str] = frozenset()) -> Iterator[str]:
        real = os.path.realpath(self.root / under)
        if real in above:  # a link back to a parent
            return
        for entry in os.scandir(real):
            if not STRAY.match(entry.name):
                name = posixpath.join(under, entry.name)
                yield from self.names(name, above | {real}) if entry.is_dir() else [name]

    def children(self, folder: str) -> list[str]:
        path = os.path.join(self.root, folder)
        return os.listdir(path) if os.path.isdir(path) else []

    def serves(self, name: str, mesh: str) -> bool:
        """Whether this is a file that the mesh may read. Links count where they lead."""
        real = (self.root / name).resolve()
        homes = (self.root.resolve(), model_folder((self.root / mesh).resolve()))
        return real.is_file() and any(real.is_relative_to(home) for home in homes)

    def size(self, name: str) -> int:
        return os.stat(os.path.join(self.root, name)).st_size

    def stamp(self, name: str) -> tuple[int, ...]:
        status = os.stat(os.path.join(self.root, name))
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def read(self, name: str) -> bytes:
        if not (self.root / name).is_file():  # a pipe or a device may never end
            raise MeshError(f"{name} is not a plain file: remove it")
        return (self.root / name).read_bytes()


@lru_cache(maxsize=128)
def _open_archive(root: Path, process: int, stamp: tuple[int, ...]) -> Archive:
    # Keyed on the process, since forked processes would share one file offset.
    return Archive(root)


def open_tree(root: Path) -> Folder | Archive:
    if root.is_dir():
        return Folder(root)
    return _open_archive(root, os.getpid(), Folder(root.parent).stamp(root.name))


@dataclass(frozen=True)
class MeshFile:
    """The mesh `name` in the folder or zip `root`, and the axes that it was modelled on."""

    root: Path
    name: str
    up: str = "y"
    front: str = "z"

    def __str__(self) -> str:
        return str(self.root / self.name)


@contextmanager
def blamed_on(file: MeshFile) -> Iterator[None]:
    """Whatever goes wrong with a file's bytes is a `MeshError` that names it."""
    try:
        yield
    except MeshError as error:
        raise MeshError(f"{file}: {error}") from error
    except MemoryError as error:
        raise ActiveViewError(
            f"{file}: there is too little memory to load it: decimate it"
        ) from error
    except (ActiveViewError, ImportError):
        raise
    except Exception as error:  # trimesh fails on damaged files with errors of every kind
        cause = f"{type(error).__name__}: {error}"
        raise MeshError(f"{file}: it is damaged or cut short ({cause}): get it again") from error


def compute_digest(up: str, front: str, file_hashes: bytes) -> str:
    """Return a mesh's digest under these axes, from `MeshSource.hash_files`."""
    return hashlib.sha256(f"{up} {front}".encode() + file_hashes).hexdigest()[:32]


class MeshSource:
    """Reads a mesh and the files that it refers to, and records each reference.

    `digest(references)` identifies the object in runs, so `references` must stay those that reader
    version 0 made. References that only a later version makes are in `added_references`.
    """

    def __init__(self, file: MeshFile) -> None:
        self.file = file
        self.references: list[tuple[str, str]] = []
        self.added_references: list[tuple[str, str]] = []
        self.is_corrected = False
        self.missing: set[str] = set()
        self.warnings: set[str] = set()
        self._tree = open_tree(file.root)
        # Each is taken once, so that an edit during loading cannot pass for what was loaded.
        self._stamp_of = cache(self._tree.stamp)
        self._hashes: dict[str, bytes] = {}
        self._held = 0

    def mark_corrected(self) -> None:
        """Record that reader version 0 loaded this mesh differently, so its features are stale."""
        self.is_corrected = True

    def hold(self, size: int) -> None:
        """Count bytes that loading keeps in memory."""
        self._held += size
        if self._held > MAX_MESH_BYTES:
            raise MeshError(
                f"its files and textures fill over {MAX_MESH_BYTES >> 30} GiB: shrink them"
            )

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> bytes:
        try:
            if (size := self._tree.size(name)) > limit:
                raise MeshError(f"{name} is over the limit of {limit >> 20:,} MiB: simplify it")
            self.hold(size)
            self._stamp_of(name)
            data = self._tree.read(name)
        except READ_ERRORS as error:
            raise MeshError(f"cannot read {name}: {error}") from error
        self._hashes.setdefault(name, hashlib.sha256(data).digest())
        return data

    def find(self, reference: str, beside: str, added: bool = False) -> str | None:
        """Return the file that `reference` means when it is written in the file `beside`.

        `added` says that reader version 0 did not make this reference. If the file exists, the
        mesh is marked as corrected.
        """
        (self.added_references if added else self.references).append((reference, beside))
        name = self._resolve(reference, beside)
        if added and name is not None:
            self.mark_corrected()
        return name

    def _resolve(self, reference: str, beside: str) -> str | None:
        written = reference.strip('"').replace("\\", "/")
        # Exporters often write a path from the author's machine, so its tail is tried too.
        tails = ["/".join(written.split("/")[-count:]) for count in (2, 1)]
        for path in (written, unquote(written), *tails):
            name = self._match(posixpath.normpath(posixpath.join(posixpath.dirname(beside), path)))
            if name is not None and self._tree.serves(name, self.file.name):
                return name
        return None

    def _match(self, path: str) -> str | None:
        """Follow a path in any letter case. No listing holds `..` or `/`, so it cannot escape."""
        known = posixpath.commonpath([path.lstrip("/"), posixpath.dirname(self.file.name)])
        found = "" if path.startswith("/") else known
        for part in path.removeprefix(found + "/" if found else "").split("/"):
            matches = [name for name in self._tree.children(found) if _fold(name) == _fold(part)]
            if not matches:
                return None
            found = posixpath.join(found, part if part in matches else min(matches))
        return found

    def fetch(self, reference: str, beside: str, added: bool = False) -> bytes | None:
        name = self.find(reference, beside, added)
        if name is None:
            self.missing.add(reference)
            return None
        return self.read(name)

    def stamp(self, references: Iterable[tuple[str, str]]) -> str:
        """Changes whenever `digest` might, without reading any file."""
        return self._stamp(self._names(references))

    def literal_stamp(self, references: Iterable[tuple[str, str]]) -> str | None:
        """`stamp` if every file lies just where it is written, without the cost of searching."""
        names = [
            posixpath.normpath(posixpath.join(posixpath.dirname(beside), reference))
            for reference, beside in sorted(set(references))
        ]
        if any(name.startswith(("/", "..")) or "\\" in name or ":" in name for name in names):
            return None
        try:
            return self._stamp([self.file.name, *names])
        except (OSError, KeyError, ValueError):
            return None

    def _stamp(self, names: Iterable[str | None]) -> str:
        stamps = [name and self._stamp_of(name) for name in names]
        return repr((str(self.file.root), self.file.up, self.file.front, stamps))

    def digest(self, references: Iterable[tuple[str, str]]) -> str:
        """A hash of the axes, the mesh and all that it refers to; the same on every machine."""
        return compute_digest(self.file.up, self.file.front, self.hash_files(references))

    def hash_files(self, references: Iterable[tuple[str, str]]) -> bytes:
        """Return the concatenated SHA-256 hashes of the mesh and the files that it refers to."""
        names = self._names(references)
        for name in names:
            if name and name not in self._hashes:
                self.read(name)
        return b"".join(self._hashes[name] if name else b"missing" for name in names)

    def _names(self, references: Iterable[tuple[str, str]]) -> list[str | None]:
        return [self.file.name, *(self._resolve(*pair) for pair in sorted(set(references)))]
