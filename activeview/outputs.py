"""Output files at paths that the user chooses.

An output replaces only an empty file, or an unmodified output of the same kind. Each output
directory has a manifest with the SHA-256 of the outputs that were written to it.
"""

import hashlib
import io
import json
import mmap
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from activeview.errors import SettingError
from activeview.reading import MAX_TEXT_BYTES
from activeview.writing import encode_text, write_whole

MANIFEST_NAME = ".activeview-outputs"

# Outputs that predate the manifest are identified by content that newer outputs do not have.
_LEGACY_IMAGE_COMMENT = b"drawn by activeview"
_LEGACY_PAGE_TAG = b'<meta name="generator" content="activeview report, format 1">'
_LEGACY_AGENT_KEYS = (
    *("format", "settings", "runs", "vocabulary", "left_out", "objects", "subject", "results"),
    *("differences", "cautions", "privileged"),
)
_LEGACY_REPORT_KEYS = (
    _LEGACY_AGENT_KEYS,
    (*_LEGACY_AGENT_KEYS, "unknown"),
    ("format", "source", "classes", "photos", "runs", "results", "direct"),
)


class OutputKind(NamedTuple):
    """`is_unmodified` identifies an output that is not in the manifest, from a non-empty file."""

    name: str
    is_unmodified: Callable[[Path], bool] = lambda path: False


def _contains_bytes(path: Path, pattern: bytes) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(pattern) >= 0


def _is_legacy_report(path: Path) -> bool:
    if path.stat().st_size > MAX_TEXT_BYTES:
        return False
    try:
        text = path.read_bytes().decode()
        report = json.loads(text)
    except (ValueError, RecursionError):
        return False
    if not isinstance(report, dict) or tuple(report) not in _LEGACY_REPORT_KEYS:
        return False
    return text == _serialize_report(report)


JSON_REPORT = OutputKind("JSON report", _is_legacy_report)
HTML_REPORT = OutputKind("HTML report", lambda path: _contains_bytes(path, _LEGACY_PAGE_TAG))
IMAGE = OutputKind("image or video", lambda path: _contains_bytes(path, _LEGACY_IMAGE_COMMENT))
PREDICTION_TABLE = OutputKind("prediction table")
ATTRIBUTE_SET = OutputKind("attribute set")


def check_overwritable(path: Path, kind: OutputKind) -> None:
    """Raise `SettingError` if writing an output of `kind` to `path` would lose data."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return
    if not stat.S_ISREG(status.st_mode):
        raise SettingError(f"{path} is not a regular file: choose another output path")
    if not status.st_size or _is_in_manifest(path, kind, compute_file_digest(path)):
        return
    if not kind.is_unmodified(path):
        raise SettingError(
            f"{path} would be lost, since it is not an unmodified {kind.name} that activeview "
            "wrote there: move it, or choose another output path"
        )


def write_output(path: Path, content: bytes | str, kind: OutputKind) -> None:
    """Write `content` atomically, through any symbolic link, if `check_overwritable` allows it."""
    check_overwritable(path, kind)
    data = encode_text(content)
    digest = hashlib.sha256(data).hexdigest()
    # The entry is appended first, so an interrupted write leaves no unlisted output.
    if not _is_in_manifest(path, kind, digest):
        manifest_path = _get_manifest_path(path)
        manifest_path.parent.mkdir(parents=True, exist_ok=True)
        with manifest_path.open("ab") as manifest:
            manifest.write(_format_entry(kind, digest))
    write_whole(path, data)


def write_json_report(path: Path, report: Mapping[str, Any]) -> None:
    """Write `report` with `write_output`."""
    write_output(path, _serialize_report(report), JSON_REPORT)


def write_png(path: Path, image: Image.Image) -> None:
    """Write `image` with `write_output`."""
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    write_output(path, buffer.getvalue(), IMAGE)


def compute_file_digest(path: Path) -> str:
    """Return the file's SHA-256 in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _serialize_report(report: Mapping[str, Any]) -> str:
    return json.dumps(report, indent=2) + "\n"


def _get_manifest_path(path: Path) -> Path:
    return Path(os.path.realpath(path)).with_name(MANIFEST_NAME)


def _format_entry(kind: OutputKind, digest: str) -> bytes:
    return f"{digest} {kind.name}\n".encode()


def _is_in_manifest(path: Path, kind: OutputKind, digest: str) -> bool:
    manifest_path = _get_manifest_path(path)
    return manifest_path.exists() and _format_entry(kind, digest) in manifest_path.read_bytes()
