"""Files that list class names. docs/data.md states the rules."""

import re
from pathlib import Path

from activeview.errors import DataError
from activeview.sheets import (
    CLASS_HEADINGS,
    INDEX_HEADINGS,
    MAX_HEADER_ROWS,
    SHEET_SUFFIXES,
    Row,
    get_cell,
    normalize_heading,
    read_rows,
)

_STRUCTURED_SUFFIXES = (".json", ".yaml", ".yml", ".xml", ".pbtxt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")
_TEXT_SUFFIXES = (*SHEET_SUFFIXES, ".names", ".labels", ".classes", ".list", ".lst")
# An argument with one of these is a path, even if the file is absent or will be refused.
LIST_SUFFIXES = (*_TEXT_SUFFIXES, *_STRUCTURED_SUFFIXES, *_WORKBOOK_SUFFIXES)

_NAME_HEADINGS = (*CLASS_HEADINGS, "category", "categories", "name", "names", "label", "labels")
_TITLE = re.compile(r"(?i):$|\b(classes|labels|categories|list of|class (list|names))\b")
_LIST_MARK = re.compile(r"(?:(\d{1,9})|\d+[.):]|[-*•])\s+(.+)")


def read_names(path: Path) -> list[str]:
    """Return the names down a column, along a row, or under a heading such as `class`."""
    if path.suffix.lower() in _STRUCTURED_SUFFIXES:
        raise DataError(f"{path} is not a text list: write one name on each line of a .txt file")
    rows = read_rows(path, skip_comments=True)
    header_index = _find_header(path, rows)
    if header_index is None:
        names = _read_cells(path, rows)
    else:
        names = _read_name_column(path, rows[header_index], rows[header_index + 1 :])
    if not any(names):
        raise DataError(f"{path} lists no classes: write one name on each line")
    return _strip_list_marks(list(filter(None, names)))


def _find_header(path: Path, rows: list[Row]) -> int | None:
    """Return the index of the first row that has a name heading and only titles above it."""
    for row_index, row in enumerate(rows[:MAX_HEADER_ROWS]):
        headings = {normalize_heading(cell) for cell in row.cells if cell}
        if headings.isdisjoint(_NAME_HEADINGS):
            continue
        has_class_heading = not headings.isdisjoint(CLASS_HEADINGS)
        if row is rows[-1] and not has_class_heading:
            # "bottle, label, cap" is a row of names, and "id, label" is a header.
            has_index_heading = not headings.isdisjoint(INDEX_HEADINGS)
            if not (has_index_heading or (len(rows) == 1 and len(headings) == 1)):
                continue
        if _has_only_titles_above(rows, row_index):
            return row_index
        starts_paragraph = _starts_paragraph(rows, row_index)
        if starts_paragraph and (has_class_heading or len(headings) > 1):
            return row_index
        if starts_paragraph or has_class_heading:
            raise DataError(
                f"{path} has {_join_cells(row)!r} on line {row.line}, which could be a heading or "
                "a class: start the titles above it with #, or add a first line `class`"
            )
    return None


def _has_only_titles_above(rows: list[Row], row_index: int) -> bool:
    header, *body = rows[row_index:]
    is_table = all(len(row.cells) > 1 for row in body[:1])
    return all(
        _is_title(row) or (is_table and _count_cells(row) < _count_cells(header))
        for row in rows[:row_index]
    )


def _starts_paragraph(rows: list[Row], row_index: int) -> bool:
    """Whether a blank line precedes this row, and another row follows it directly."""
    previous_row, row, *later_rows = rows[row_index - 1 : row_index + 2]
    follows_blank_line = row.line > previous_row.line + 1
    return follows_blank_line and any(each.line == row.line + 1 for each in later_rows)


def _read_name_column(path: Path, header: Row, body: list[Row]) -> list[str]:
    if not body:
        raise DataError(f"{path} has a header and no classes: add a row for each class")
    headings = list(map(normalize_heading, header.cells))
    columns = [headings.index(heading) for heading in _NAME_HEADINGS if heading in headings]
    text_columns = [column for column in columns if not get_cell(body[0], column).isdecimal()]
    column = (text_columns or columns)[0]
    if len(text_columns) > 1 and headings[column] not in CLASS_HEADINGS:
        choices = " or ".join(header.cells[index] for index in text_columns)
        raise DataError(f"{path} may have its classes under {choices}: head that column `class`")
    for row in body:
        if any(row.cells[len(header.cells) :]):
            raise DataError(
                f"{path} has more cells on line {row.line} than in its header: quote names that "
                "contain a comma, and give every column a heading"
            )
    return [get_cell(row, column) for row in body]


def _read_cells(path: Path, rows: list[Row]) -> list[str]:
    """Return the names of a list without a name heading."""
    if len(rows) > 1 and _is_title(rows[0]):
        first_line = _join_cells(rows[0])
        if not first_line.endswith(":") and rows[1].line == rows[0].line + 1:
            raise DataError(
                f"{path} starts with {first_line!r}, which could be a title or a class: start a "
                "title with #, or put the heading `class` above the names"
            )
        rows = rows[1:]
    if len(rows) > 1 and _is_index_header(rows[0], rows[1:]):
        rows = rows[1:]
        if len(rows) == 1 and len(rows[0].cells) > 1:
            return rows[0].cells[1:]
    filled_rows = [list(filter(None, row.cells)) for row in rows]
    if len(rows) > 1 and all(len(cells) > 1 for cells in filled_rows):
        filled_rows = [[cell for cell in cells if not cell.isdecimal()] for cells in filled_rows]
        if path.suffix.lower() in (".csv", ".tsv") and max(map(len, filled_rows)) > 1:
            raise DataError(f"{path} has several columns: write `class` above the names")
    return [cell for cells in filled_rows for cell in cells]


def _is_index_header(first_row: Row, body: list[Row]) -> bool:
    """Whether `first_row` heads numbered rows, or is the `0` that pandas writes above a series."""
    if first_row.cells == ["0"]:
        return not any(row.cells[0].isdecimal() for row in body)
    is_numbered = all(row.cells[0].isdecimal() and _count_cells(row) > 1 for row in body)
    return is_numbered and not first_row.cells[0].isdecimal()


def _strip_list_marks(names: list[str]) -> list[str]:
    """A bare number is a mark only where it counts the names, unlike that of a "2 seater"."""
    matches = [match for name in names if (match := _LIST_MARK.fullmatch(name))]
    numbers = [int(match[1]) for match in matches if match[1]]
    stripped_names = [match[2] for match in matches]
    is_sequence = numbers in ([*range(len(names))], [*range(1, len(names) + 1)])
    is_numbering = is_sequence and len(set(stripped_names)) > 1
    return stripped_names if len(matches) == len(names) and (is_numbering or not numbers) else names


def _is_title(row: Row) -> bool:
    return bool(_TITLE.search(_join_cells(row)))


def _join_cells(row: Row) -> str:
    return " ".join(row.cells).strip()


def _count_cells(row: Row) -> int:
    return sum(map(bool, row.cells))
