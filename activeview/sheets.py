"""Tables, however a spreadsheet has saved them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from activeview.errors import DataError
from activeview.reading import read_text

MAX_CELLS = 4_000_000
MAX_HEADER_ROWS = 10  # a class column's heading is searched in this many rows
SHEET_SUFFIXES = (".csv", ".tsv", ".txt")
# Headings, as `normalize_heading` spells them.
CLASS_HEADINGS = ("classname", "classnames", "class", "classes")
INDEX_HEADINGS = ("", "id", "index", "unnamed0", "#")
# A comment or a Markdown fence. "#2 pencil" is a name, and "#" before a delimiter is a heading.
COMMENT = re.compile(r'\s*(?:"?#(?![\d,;\t"])|```)')


class Row(NamedTuple):
    line: int  # as the spreadsheet numbers it
    cells: list[str]


def read_sheet(path: Path) -> list[Row]:
    """Rows of one length, without blank rows, blank columns or the titles above the table."""
    rows = read_rows(path)
    first = next((at for at, row in enumerate(rows) if sum(map(bool, row.cells)) > 1), None)
    if first is None:
        raise DataError(f"{path} holds no table: separate cells with commas, semicolons or tabs")
    rows = rows[first:]
    used = sorted({at for row in rows for at, cell in enumerate(row.cells) if cell})
    _require_few_cells(path, len(rows) * len(used))
    return [Row(row.line, [get_cell(row, at) for at in used]) for row in rows]


def read_columns(path: Path, names: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The cells under these headings, which may be in any order and letter case."""
    rows, wanted = read_rows(path, tabs_quote=False), set(map(normalize_heading, names))
    for top, row in enumerate(rows):
        if wanted <= set(headings := list(map(normalize_heading, row.cells))):
            places = {heading: at for at, heading in reversed(list(enumerate(headings)))}
            columns = [places.get(normalize_heading(name)) for name in (*names, *optional)]
            # Files that were joined repeat their header.
            body = (each for each in rows[top:] if each.cells != row.cells)
            return [Row(each.line, [get_cell(each, at) for at in columns]) for each in body]
    raise DataError(f"{path} needs the columns {' and '.join(names)}: add a row that names them")


def get_cell(row: Row, index: int | None) -> str:
    """Return the cell at `index`, or an empty one if the row has none."""
    return row.cells[index] if index is not None and index < len(row.cells) else ""


def normalize_heading(written: str) -> str:
    """Return the heading in lower case, without spaces or separators."""
    return re.sub(r"[\s_:-]", "", written.lower())


def read_rows(path: Path, tabs_quote: bool = True, skip_comments: bool = False) -> list[Row]:
    """Return the rows that are not blank.

    Args:
        tabs_quote: False for HM3D's tab-separated table, whose stray quotes must not swallow rows.
        skip_comments: Treat lines that match `COMMENT` as blank, also to detect the delimiter.
    """
    text, rows, count = read_text(path), [], 0
    if skip_comments:
        lines = io.StringIO(text, newline=None)
        text = "".join("\n" if COMMENT.match(line) else line for line in lines)
    hint = re.match(r'"?sep=(.)"?\r?\n', text)
    text, delimiter = (text[hint.end() :], hint[1]) if hint else (text, _delimiter(text))
    try:
        for row in _split(text, delimiter, quoted=tabs_quote or delimiter != "\t"):
            _require_few_cells(path, count := count + len(row.cells))
            rows.append(row)
    except csv.Error as error:
        raise DataError(
            f"{path} is no CSV table ({error}): look for a stray quotation mark"
        ) from error
    return rows


def _require_few_cells(path: Path, count: int) -> None:
    if count > MAX_CELLS:
        raise DataError(f"{path} has over {MAX_CELLS:,} cells: keep the classes that you use")


def _delimiter(text: str) -> str:
    """Commas come last, since they are also decimal marks where semicolons separate."""
    lines = [line for line in re.sub(r'"[^"]*"', '""', text[: 1 << 20]).splitlines() if line]
    share = {mark: sum(mark in line for line in lines) / max(len(lines), 1) for mark in "\t;,"}
    return max(share, key=lambda mark: min(share[mark], 0.6))


def _split(text: str, delimiter: str, quoted: bool) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    for line, cells in enumerate(reader, 1):
        cells = [cell.strip(None if quoted else ' "') for cell in cells]
        if any(cells):
            yield Row(line, cells)
