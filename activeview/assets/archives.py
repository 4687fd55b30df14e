"""A zip, read unopened and within limits."""

import io
import posixpath
import re
import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

from activeview.errors import DataError, MeshError

MAX_MEMBERS = 3_000_000  # some 50 for each of ShapeNetCore's models
MAX_LISTING_BYTES = 512 << 20
MAX_RATIO = 200  # for members over 32 MiB; text meshes shrink 4 to 10 times
_ALWAYS_UNPACKED = 32 << 20
_CHUNK = 1 << 14  # zipfile unpacks all the LZMA that it reads, whatever size the member states
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA)
STRAY = re.compile(r"(?:^|/)(?:\.|__MACOSX(?:/|$))")


class Archive:
    """Files in a zip, with the methods of `Folder`. `data` is the zip, if it is in memory."""

    def __init__(self, root: Path, data: bytes | None = None) -> None:
        self.root = root
        try:
            with root.open("rb") if data is None else io.BytesIO(data) as file:
                _require_few_members(root, file)
            self._zip = zipfile.ZipFile(root if data is None else io.BytesIO(data))
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
            raise DataError(f"{root} is not a whole zip file: download it again") from error
        self._files = {item.filename: item for item in self._zip.infolist() if not item.is_dir()}

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._files)

    def names(self) -> Iterator[str]:
        return (name for name in self._files if not STRAY.search(name))

    def list_all_names(self) -> list[str]:
        """Return the names of all files, including hidden ones."""
        return list(self._files)

    def children(self, folder: str) -> list[str]:
        names, prefix, found = self._sorted, posixpath.join(folder, ""), []
        at = bisect_left(names, prefix)
        while at < len(names) and names[at].startswith(prefix):
            child, slash, _ = names[at][len(prefix) :].partition("/")
            found.append(child)
            # "0" follows "/", so this passes all that the child holds.
            at = bisect_left(names, f"{prefix}{child}0", at) if slash else at + 1
        return [child for child in found if child not in ("", "..")]

    def serves(self, name: str, mesh: str) -> bool:
        return name in self._files

    def size(self, name: str) -> int:
        return self._files[name].file_size

    def stamp(self, name: str) -> tuple[int, ...]:
        return self._files[name].file_size, self._files[name].CRC

    def read(self, name: str) -> bytes:
        member = self._files[name]
        if member.file_size > max(_ALWAYS_UNPACKED, MAX_RATIO * member.compress_size):
            raise MeshError(f"{name} unpacks to over {MAX_RATIO} times its size: unzip it yourself")
        if member.compress_type not in _METHODS or member.flag_bits & 1:
            raise MeshError(f"{name} is encrypted, or packed in a rare way: unzip it yourself")
        chunk = _CHUNK if member.compress_type == zipfile.ZIP_LZMA else member.file_size + 1
        with self._zip.open(member) as file:
            return b"".join(iter(partial(file.read, chunk), b""))


def _require_few_members(path: Path, file: BinaryIO) -> None:
    """From the zip's last record, since listing them takes half a kilobyte each."""
    record = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    count, size = record[4:6] if record else (0, 0)
    if count > MAX_MEMBERS or size > MAX_LISTING_BYTES:
        raise DataError(f"{path} lists too much (the limit is {MAX_MEMBERS:,} files): split it")
