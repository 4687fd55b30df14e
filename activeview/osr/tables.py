"""Attributes that people wrote down: a data set's own, or a user's table."""

import logging
import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from activeview.assets.catalogue import class_name
from activeview.errors import DataError
from activeview.osr.attribute_set import AttributeSet
from activeview.osr.experts import PRESENT, expert_attributes
from activeview.sheets import (
    CLASS_HEADINGS,
    COMMENT,
    INDEX_HEADINGS,
    MAX_HEADER_ROWS,
    Row,
    normalize_heading,
    read_sheet,
)

__all__ = ["expert_attributes", "read_attribute_table"]

log = logging.getLogger(__name__)

_TICKS = frozenset("✓✔☑✅√")
_CROSSES = frozenset("x\N{MULTIPLICATION SIGN}")
_YES = {"yes", "y", "true", "t", "+", "ja", "oui", "wahr", "vrai", *_TICKS, *_CROSSES}
_NO = {"", "no", "n", "false", "f", "nein", "non", "falsch", "faux", *"☐❌✗✘"}
_NO |= {"-", "\N{EN DASH}", "\N{EM DASH}"}
_NUMBER = re.compile(r"((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,3})?)\s*(%?)", re.ASCII)
_ALLOWED = "write yes or no, 1 or 0, x or nothing, or a share such as 0.8 or 80%"


def read_attribute_table(path: Path | str) -> AttributeSet:
    """A CSV with attribute names along the top and a row for each class."""
    path = Path(path).expanduser()
    first_row, *later_rows = read_sheet(path)  # NumPy writes its header as a comment
    sheet = [first_row, *(row for row in later_rows if not COMMENT.match(row.cells[0]))]
    try:
        header, rows = _header_and_rows(_move_class_column_first(sheet))
        names = tuple(map(class_name, header.cells[1:]))
        classes = tuple(class_name(row.cells[0]) for row in rows)
        prototypes = _shares(header, rows) >= PRESENT
        table = AttributeSet(classes, names, prototypes, {"source": "table", "file": path.name})
        if not prototypes.any():
            raise DataError(f"no class has any attribute: {_ALLOWED}")
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    if bare := [name for name, row in zip(classes, prototypes, strict=True) if not row.any()]:
        log.warning("%d rows of %s have no attribute, such as %r", len(bare), path, bare[0])
    return table


def _move_class_column_first(rows: list[Row]) -> list[Row]:
    """Return `rows` from a header with a later `class` column on, reordered, or else unchanged."""
    for row_index, (header, next_row) in enumerate(pairwise(rows[: MAX_HEADER_ROWS + 1])):
        for column, heading in enumerate(map(normalize_heading, header.cells)):
            if heading in CLASS_HEADINGS and not _is_value(next_row.cells[column]):
                if column == 0:
                    return rows
                table = rows[row_index:]
                kept_columns = range(1 if _has_index_column(table) else 0, len(header.cells))
                order = [column, *(index for index in kept_columns if index != column)]
                return [Row(line, [cells[index] for index in order]) for line, cells in table]
    return rows


def _has_index_column(table: list[Row]) -> bool:
    """Whether the first column is headed as an index, or has distinct integers beyond 0 and 1."""
    heading, *cells = (row.cells[0] for row in table)
    if normalize_heading(heading) in INDEX_HEADINGS:
        return True
    is_counter = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)
    return is_counter and not set(cells) <= {"0", "1"}


def _header_and_rows(rows: list[Row]) -> tuple[Row, list[Row]]:
    """The header is the fullest row above the first one of values."""
    if len(rows) > 2 and not _holds_values(rows[1]) and _fullness(rows[0]) < _fullness(rows[1]):
        rows = rows[1:]  # a title with a comma, which may end in a year
    if _starts_with_row_numbers(rows):
        rows = [Row(line, cells[1:]) for line, cells in rows]
    above = next((at for at, row in enumerate(rows) if _holds_values(row)), len(rows))
    top = max(range(above), key=lambda at: _fullness(rows[at]), default=None)
    if top is None or top == len(rows) - 1:
        raise DataError("it needs a row of attribute names, and below it a row for each class")
    header = rows[top]
    body = rows[top + 1 :]
    for line, cells in body:
        if not cells[0]:
            raise DataError(f"row {line} has no class name in its first cell: add it")
        if stray := [
            cell
            for name, cell in zip(header.cells[1:], cells[1:], strict=True)
            if cell and not name
        ]:
            raise DataError(
                f"row {line} has {stray[0]!r} in a column that row {header.line} does not name: "
                "name every column, the classes' too, and quote cells that hold a comma"
            )
    named = [0, *(at for at, name in enumerate(header.cells) if at and name)]
    header, *body = (Row(line, [cells[at] for at in named]) for line, cells in (header, *body))
    return header, body


def _starts_with_row_numbers(rows: list[Row]) -> bool:
    """As pandas writes them, before the class names."""
    return all(cells[0].isdigit() and not _is_value(cells[1]) for _, cells in rows[1:])


def _fullness(row: Row) -> int:
    return sum(map(bool, row.cells[1:]))


def _holds_values(row: Row) -> bool:
    filled = [cell for cell in row.cells[1:] if cell]
    return 2 * sum(map(_is_value, filled)) > len(filled)


def _plain(cell: str) -> str:
    return " ".join(cell.replace("\N{VARIATION SELECTOR-16}", "").lower().split())


def _is_value(cell: str) -> bool:
    text = _plain(cell)
    return text in _YES or text in _NO or bool(_NUMBER.fullmatch(text))


def _shares(header: Row, rows: list[Row]) -> np.ndarray:
    """Each cell as a number from 0 to 1: (classes, attributes)."""
    spellings: dict[str, int] = {}
    codes = np.array(
        [[spellings.setdefault(cell, len(spellings)) for cell in row.cells[1:]] for row in rows]
    )
    texts = [_plain(cell) for cell in spellings]

    def refuse(wrong: np.ndarray, why: str) -> None:
        for row, column in np.argwhere(wrong)[:1]:
            line, cells = rows[row]
            place = f"row {line} ({cells[0][:60]}), column {header.cells[column + 1][:60]!r}"
            raise DataError(f"{place} holds {cells[column + 1][:60]!r}{why}")

    values, is_bare = (np.array(part)[codes] for part in zip(*map(_value, texts), strict=True))
    blanks = np.array([not text for text in texts])[codes]
    text_columns = (np.isnan(values) | blanks).all(axis=0) & ~blanks.all(axis=0)
    if text_columns.any():
        column = int(text_columns.argmax())
        cell = rows[int(np.isnan(values[:, column]).argmax())].cells[column + 1]
        raise DataError(
            f"the column {header.cells[column + 1][:60]!r} is not an attribute, as it has only "
            f"text such as {cell[:60]!r}: delete the column, or {_ALLOWED}"
        )
    refuse(np.isnan(values), f": {_ALLOWED}")
    if _TICKS.intersection(texts):
        crosses = np.array([text in _CROSSES for text in texts])[codes]
        refuse(crosses, ", which beside ticks could mean yes or no: write yes and no")
    if _are_percentages(np.where(is_bare, values, 0)) and _YES.isdisjoint(texts):
        values = np.where(is_bare, values / 100, values)
    refuse(values > 1, f", which could be a count, a rating or a percentage: {_ALLOWED}")
    if blanks.any() and (values[~blanks] == 0).any():
        line = rows[int(blanks.any(1).argmax())].line
        log.warning("%d empty attribute cells count as no, the first in row %d", blanks.sum(), line)
    return values


def _value(text: str) -> tuple[float, bool]:
    """The cell's number, NaN if it has none, and whether it was written as a bare number."""
    if number := _NUMBER.fullmatch(text):
        return float(number[1].replace(",", ".")) / (100 if number[2] else 1), not number[2]
    return 1.0 if text in _YES else 0.0 if text in _NO else np.nan, False


def _are_percentages(numbers: np.ndarray) -> bool:
    """Not where a column is all ones and zeros: then the larger numbers are something else."""
    flags = np.isin(numbers, (0, 1)).all(0) & numbers.any(0)
    return bool(100 * PRESENT <= numbers.max() <= 100 and not flags.any())
