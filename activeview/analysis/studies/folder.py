"""A study's result, and the folder that it goes to."""

import hashlib
import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from activeview.errors import SettingError
from activeview.outputs import OutputKind, check_overwritable, compute_file_digest, write_output
from activeview.writing import csv_text, write_whole

FORMAT_VERSION = 1
RECORD = "study.json"

Row = dict[str, Any]


class Result(NamedTuple):
    rows: list[Row]
    figure: Figure
    summary: str


class StudyFolder:
    """Its record holds each study's settings, and the digests of the files that may be replaced."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def require_room(self, names: Iterable[str]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        for name in names:
            kind = self._get_output_kind(name)
            for file in self.files(name):
                check_overwritable(file, kind)

    def files(self, name: str) -> list[Path]:
        return [self.path / f"{name}.csv", self.path / f"{name}.png"]

    def write(self, name: str, result: Result, about: Mapping[str, Any]) -> None:
        picture = io.BytesIO()
        result.figure.savefig(picture, format="png")
        contents = [_table(result.rows), picture.getvalue()]
        self.require_room([name])
        # If the write is interrupted, the record must not describe the previous result.
        previous_digests = self._studies().get(name, {}).get("sha256", [])
        self._record(name, {"sha256": previous_digests})
        kind = self._get_output_kind(name)
        for file, content in zip(self.files(name), contents, strict=True):
            write_output(file, content, kind)
        digests = [hashlib.sha256(content).hexdigest() for content in contents]
        self._record(name, {**about, "sha256": digests})

    def _get_output_kind(self, name: str) -> OutputKind:
        digests = self._studies().get(name, {}).get("sha256", ())
        return OutputKind("study result", lambda path: compute_file_digest(path) in digests)

    def _record(self, name: str, entry: Mapping[str, Any]) -> None:
        record = {"format": FORMAT_VERSION, "studies": self._studies() | {name: entry}}
        write_whole(self.path / RECORD, json.dumps(record, indent=2, default=str) + "\n")

    def _studies(self) -> dict[str, Any]:
        file = self.path / RECORD
        if not file.exists():
            return {}
        try:
            record = json.loads(file.read_bytes())
            version = record["format"]
            studies = {name: dict(entry) for name, entry in record["studies"].items()}
        except (ValueError, TypeError, KeyError, AttributeError):
            raise _in_the_way(file) from None
        if version != FORMAT_VERSION:
            raise SettingError(f"{file} has format {version}: upgrade, or choose another --out")
        return studies


def _table(rows: list[Row]) -> bytes:
    def cell(value: object) -> object:
        return round(value, 6) if isinstance(value, float) else value

    return csv_text([rows[0], *([cell(row[column]) for column in rows[0]] for row in rows)])


def _in_the_way(file: Path) -> SettingError:
    return SettingError(
        f"{file} was not written by a study, or has been changed since: move it, or choose "
        "another --out"
    )
