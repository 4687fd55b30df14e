"""Text and JSON files as people save them, read within one limit."""

import json
import logging
from collections import Counter
from pathlib import Path
from typing import Any

from activeview.errors import DataError

log = logging.getLogger(__name__)

MAX_TEXT_BYTES = 32 << 20  # ShapeNet's all.csv has 3 MB, and 1,000 by 1,000 attributes up to 6
LFS_POINTER = b"version https://git-lfs"  # how a file starts that Git LFS has not fetched
_NOT_TEXT = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a workbook or an archive: save it as CSV, or unpack it",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which could run code when "
    "read: use a JSON or CSV file of the same",
    (LFS_POINTER,): "a Git LFS pointer: run git lfs pull",
}


def read_text(path: Path, error_type: type[DataError] = DataError) -> str:
    """UTF-8, UTF-16 with its mark, or the Western code page of Excel on Windows or a Mac."""
    from ftfy import guess_bytes

    try:
        with path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise error_type(f"{path} cannot be read ({error.strerror}): check the path") from error
    if len(content) > MAX_TEXT_BYTES:
        raise error_type(f"{path} is over {MAX_TEXT_BYTES >> 20} MiB: keep only what you use")
    for starts, what in _NOT_TEXT.items():
        if content.startswith(starts):
            raise error_type(f"{path} is {what}")
    try:
        text, encoding = guess_bytes(content)
    except UnicodeDecodeError as error:
        raise error_type(f"{path} is cut short or not text: save it again as UTF-8") from error
    if "\0" in text:
        raise error_type(f"{path} is not text: save it as UTF-8")
    if not encoding.startswith("utf"):
        log.warning(
            "%s is read as Western European: if its letters look wrong, save as UTF-8", path
        )
    return text.removeprefix("\N{BYTE ORDER MARK}")


def read_lines(path: Path, error_type: type[DataError] = DataError) -> list[str]:
    """Those that are not blank, stripped."""
    return list(filter(None, map(str.strip, read_text(path, error_type).splitlines())))


def read_json(path: Path, remedy: str) -> Any:
    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        for key, count in Counter(key for key, _ in pairs).most_common(1):
            if count > 1:
                raise DataError(f"{path}: {key!r} is listed {count} times: list it once")
        return dict(pairs)

    text = read_text(path)
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except DataError:
        raise
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not JSON ({error}): {remedy}") from error
