"""Output files that are whole or absent, whatever interrupts them."""

import csv
import io
import os
from collections.abc import Iterable
from pathlib import Path


def encode_text(content: bytes | str) -> bytes:
    """Return `content` as UTF-8, escaping the surrogates that file names can contain."""
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


def write_whole(path: Path, content: bytes | str) -> None:
    """Write atomically. If `path` is a symbolic link, its target is replaced."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(encode_text(content))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def csv_text(rows: Iterable[Iterable[object]]) -> bytes:
    """UTF-8, in which no text can pass for a spreadsheet's formula."""

    def inert(cell: object) -> object:
        text = os.fspath(cell) if isinstance(cell, Path) else cell
        risky = isinstance(text, str) and text.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{text}" if risky else text

    file = io.StringIO()
    csv.writer(file).writerows(map(inert, row) for row in rows)
    return encode_text(file.getvalue())
