"""`activeview recognize`."""

import hashlib
import logging
import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image
from tqdm import tqdm
from tyro.conf import Positional

from activeview.assets.catalogue import split_names, strip_article
from activeview.assets.files import Folder
from activeview.assets.folders import MESH_SUFFIXES
from activeview.assets.loading import load_mesh
from activeview.assets.mesh import Mesh
from activeview.assets.unsupported import describe_unsupported_files, find_unsupported_files
from activeview.cli.options import parse
from activeview.errors import DataError, MeshError, SettingError, require_range
from activeview.osr.judge_settings import TEXT_THRESHOLD
from activeview.outputs import IMAGE, PREDICTION_TABLE, check_overwritable, write_output, write_png
from activeview.writing import csv_text

if TYPE_CHECKING:
    from activeview.analysis.recognition import Recognition

log = logging.getLogger(__name__)

COLUMNS = ("mesh", "answer", "nearest", "confidence", "score", "reasons", "best_view", "error")
_LONGEST_NAME = 240  # bytes; file systems allow 255
Row = dict[str, object]


@dataclass(frozen=True)
class Recognize:
    """Name a mesh, or every mesh in a folder, from your own class names. Nothing is trained."""

    path: Positional[Path]
    """An OBJ, GLB, glTF, OFF, PLY, STL, DAE or 3MF file, or a folder of them."""
    classes: str
    """The names to choose from, with commas between, or a .txt or .csv file that lists them."""
    out: Path | None = None
    """The table of answers; for a folder, recognized.csv without it. The best views go in a folder
    beside it, named after it."""
    up: str | None = None
    """The meshes' up axis, such as z. ShapeNet's and ModelNet's paths set it; otherwise y."""
    front: str | None = None
    """The axis that the meshes face."""
    attributes: Path | None = None
    """The classes' attributes, for the reasons: from `activeview osr attributes`, or a CSV."""
    threshold: float = TEXT_THRESHOLD
    """A lower score is unknown. Raise it to refuse more, or give -100 to refuse nothing."""
    device: str = "auto"
    """Where torch computes: auto, cpu, cuda or cuda:N."""
    precision: str = "auto"
    """Of CLIP's image encoder: fp32, bf16, fp16 or int8. auto is the fastest accurate one."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Recognize, "recognize", arguments)
    require_range("threshold", options.threshold, -1000.0, 1000.0)
    files, skip_reasons = _list_mesh_files(options.path)
    rows: list[Row] = [{"mesh": name, "error": reason} for name, reason in skip_reasons.items()]
    names, out = _names(options.classes), options.out or Path("recognized.csv")
    if tabled := options.out or options.path.is_dir():
        _check_table_path(out)
    for name in files:
        check_overwritable(_best_view_file(name, out), IMAGE)

    from activeview.analysis.recognition import recognize
    from activeview.osr.attribute_set import open_attributes

    loaded: deque[Row] = deque()

    def meshes() -> Iterator[Mesh]:
        for name, path in tqdm(files.items(), "Recognising", unit="mesh", delay=2):
            try:
                mesh = load_mesh(path, options.up, options.front, _root(options.path))
            except MeshError as error:
                if options.path.is_file():
                    raise
                log.warning("left out %s", error)
                rows.append({"mesh": name, "error": str(error)})
            else:
                loaded.append({"mesh": name})
                yield mesh

    attributes = open_attributes(options.attributes) if options.attributes else None
    recognitions = recognize(
        meshes(), names, attributes, options.threshold, options.device, options.precision
    )
    try:
        for found in recognitions:
            rows.append(_record(loaded.popleft(), found, out))
    except KeyboardInterrupt:
        if tabled and rows:  # beside the table, which may be an earlier run's whole one
            _write_table(out.with_suffix(".partial.csv"), rows)
            log.warning("the answers so far are in %s", out.with_suffix(".partial.csv"))
        raise
    if not (answered := [row for row in rows if "answer" in row]):
        raise DataError(f"none of the meshes in {options.path} can be read")
    if tabled:
        _write_table(out, rows)
    unknown = sum(row["answer"] == "unknown" for row in answered)
    print(
        _sentence(answered[0])
        if options.path.is_file()
        else f"{len(answered) - unknown:,} named, {unknown:,} unknown and "
        f"{len(rows) - len(answered):,} unreadable: see {out}"
    )


def _names(typed: str) -> list[str]:
    names = [strip_article(name) for name in split_names(typed)]
    if len(names) == 1:
        log.warning("there is one class, %r: put commas between several", names[0])
    return names


def _write_table(out: Path, rows: list[Row]) -> None:
    ordered = sorted(rows, key=lambda row: str(row["mesh"]))
    cells = ([row.get(column, "") for column in COLUMNS] for row in ordered)
    write_output(out, csv_text([COLUMNS, *cells]), PREDICTION_TABLE)


def _list_mesh_files(path: Path) -> tuple[dict[str, Path], dict[str, str]]:
    """Return the readable files, and the reason why each unsupported one is skipped, by name."""
    if path.is_file():
        return {path.name: path}, {}
    if not path.is_dir():
        raise DataError(f"{path} does not exist: name a mesh or a folder of them")
    file_names = sorted(Folder(path).names())
    names = [name for name in file_names if name.lower().endswith(MESH_SUFFIXES)]
    if skip_reasons := find_unsupported_files(file_names, names):
        log.warning("%s", describe_unsupported_files(skip_reasons))
    if not names:
        raise DataError(f"{path} holds no file that ends in {', '.join(MESH_SUFFIXES)}")
    return {name: path / name for name in names}, skip_reasons


def _root(path: Path) -> Path | None:
    """In a folder, textures may lie anywhere under it."""
    return path if path.is_dir() else None


def _check_table_path(output_path: Path) -> None:
    if output_path.suffix.lower() != ".csv":
        raise SettingError(f"out must be a .csv file, not {output_path}")
    check_overwritable(output_path, PREDICTION_TABLE)


def _best_view_file(mesh: object, out: Path) -> Path:
    picture = out.with_name(f"{out.stem}-views") / f"{mesh}.png"
    if len(name := os.fsencode(picture.name)) > _LONGEST_NAME:
        return picture.with_name(f"{hashlib.sha256(name).hexdigest()[:16]}.png")
    return picture


def _record(row: Row, found: "Recognition", out: Path) -> Row:
    write_png(picture := _best_view_file(row["mesh"], out), Image.fromarray(found.image))
    return row | {
        "answer": found.name,
        "nearest": found.nearest,
        "confidence": round(found.confidence, 4),
        "score": round(found.verdict.score, 2),
        "reasons": "; ".join(f"{kind}: {names}" for kind, names in found.verdict.why().items()),
        "best_view": picture,
    }


def _sentence(row: Row) -> str:
    answer = f"{row['answer']} ({row['confidence']:.0%} among your classes)"
    if row["answer"] == "unknown":
        answer = f"unknown (the nearest class is {row['nearest']})"
    details = [row["reasons"], f"best view: {row['best_view']}"]
    return "\n  ".join([f"{row['mesh']}: {answer}", *map(str, filter(None, details))])
