"""The numbers of an OBJ file, read by compiled code. Other statements are only located."""

from typing import NamedTuple

import numpy as np

from activeview.assets.jit import compiled, inner
from activeview.assets.mesh import require_few_triangles, require_few_vertices
from activeview.errors import MeshError

ABSENT = -1  # in place of an index that a corner does not give
NO_COLOR = -np.inf  # in the last column of a vertex that has no color
_V, _VT, _VN, _F, _USEMTL, _MTLLIB, _OTHER = range(7)
_KEYWORDS = tuple(map(int.from_bytes, (b"v", b"vt", b"vn", b"f", b"usemtl", b"mtllib")))
_WIDTHS = (6, 2, 4)  # a vertex may have a colour, and four numbers are no normal
_NEWLINE, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _SLASH, _ZERO, _NINE, _E = b"\n #+-./09e"
_COMMA = ord(",")
# These and whole numbers below 2 ** 53 are exact, so one product or quotient rounds as strtod does.
_POWERS = np.array([float(10**power) for power in range(23)])
_EXACT = 1 << 53
_FAR = (1 << 31) - 1
_SOUND, _DAMAGED, _BEFORE_START = range(3)


class Geometry(NamedTuple):
    tables: list[np.ndarray]  # of v, vt and vn, each as wide as its shortest row
    corners: np.ndarray  # (C, 3): indices into the tables, from 0
    faces: np.ndarray  # (F, 4): first corner, sides, how they are spelt, index into `materials`
    materials: list[bytes]  # an empty name, then each `usemtl` line's
    libraries: list[bytes]
    has_partial_colors: bool  # some vertices have a color, so the v table keeps 6 columns


def scan_obj(data: bytes) -> Geometry:
    """`data` has one statement on each line, and bare newlines between them."""
    # The last newline stops every loop below, so none has to look for the end.
    text = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    counts, corner_count = _count(text)
    require_few_triangles(max(counts[_F], corner_count - 2 * counts[_F], *counts[_USEMTL:_OTHER]))
    require_few_vertices(counts[:_F].max())
    tables = tuple(np.zeros((counts[kind], width)) for kind, width in enumerate(_WIDTHS))
    widths, corners = np.array(_WIDTHS), np.full((corner_count, 3), ABSENT, np.int32)
    faces = np.empty((counts[_F], 4), np.int32)
    names = np.empty((counts[_USEMTL] + counts[_MTLLIB], 3), np.int64)
    fault, at, face_count = _fill(text, tables, widths, corners, faces, names)
    last = data[data.rfind(b"\n") + 1 :].partition(b"#")[0].split(None, 4)
    if last[:1] == [b"f"] and len(last) < 4:
        raise MeshError("it ends in the middle of a face: the file is cut short")
    if fault:
        cause = "points before the start of the file" if fault == _BEFORE_START else "is damaged"
        face = data[at : at + 80].partition(b"\n")[0].decode(errors="replace").strip()
        raise MeshError(f"the face {face!r} {cause}: export it again")
    for kind, table in enumerate(tables):
        if (gaps := np.isnan(table)).any():
            words = _awkward_words(text, kind, table.shape[1])
            if (words == _COMMA).any():
                raise MeshError("a coordinate contains a comma: export it with decimal points")
            table[gaps] = np.fromstring(words.tobytes(), sep=" ")
    has_partial_colors = bool(3 <= widths[_V] < 6 and (tables[_V][:, -1] != NO_COLOR).any())
    if has_partial_colors:
        widths[_V] = 6
    materials, libraries = (
        [data[start:end].strip() for start, end in names[names[:, 0] == kind, 1:].tolist()]
        for kind in (_USEMTL, _MTLLIB)
    )
    cut = [table[:, :width].copy() for table, width in zip(tables, widths, strict=True)]
    return Geometry(
        cut, corners, faces[:face_count], [b"", *materials], libraries, has_partial_colors
    )


@inner
def _next_word(text: np.ndarray, at: int) -> int:
    while text[at] <= _SPACE and text[at] != _NEWLINE:
        at += 1
    return at


@inner
def _in_word(byte: int) -> bool:
    return byte > _SPACE and byte != _HASH


@inner
def _word_end(text: np.ndarray, at: int) -> int:
    while _in_word(text[at]):
        at += 1
    return at


@inner
def _line_end(text: np.ndarray, at: int) -> int:
    while text[at] != _NEWLINE:
        at += 1
    return at


@inner
def _keyword(text: np.ndarray, at: int) -> tuple[int, int]:
    """The line's kind, and where its next word starts."""
    at, letters = _next_word(text, at), 0
    while text[at] > _SPACE:
        letters = letters << 8 | text[at]
        at += 1
    kind = 0
    while kind < _OTHER and _KEYWORDS[kind] != letters:
        kind += 1
    return kind, _next_word(text, at)


@inner
def _sign(text: np.ndarray, at: int) -> tuple[int, int]:
    return -1 if text[at] == _MINUS else 1, at + (text[at] == _MINUS or text[at] == _PLUS)


@inner
def _digits(text: np.ndarray, at: int, value: int) -> tuple[int, int]:
    """`value` with the digits appended, which stops growing at `_EXACT`, and where they end."""
    while _ZERO <= text[at] <= _NINE:
        value = min(value * 10 + (text[at] - _ZERO), _EXACT)
        at += 1
    return value, at


@inner
def _decimal(text: np.ndarray, at: int) -> tuple[float, int]:
    """A word's value, or NaN if that takes more than one exact operation, and the word's end."""
    sign, start = _sign(text, at)
    digits, at = _digits(text, start, 0)
    power, has_digits = 0, at > start
    if text[at] == _POINT:
        digits, end = _digits(text, at + 1, digits)
        power, at = at + 1 - end, end
        has_digits |= power < 0
    if text[at] | _SPACE == _E:  # in either case
        way, start = _sign(text, at + 1)
        exponent, at = _digits(text, start, 0)
        power += way * exponent
        has_digits &= at > start
    if _in_word(text[at]) or not has_digits or digits == _EXACT or abs(power) >= len(_POWERS):
        return np.nan, _word_end(text, at)
    return sign * (digits / _POWERS[-power] if power < 0 else digits * _POWERS[power]), at


@inner
def _corner(
    text: np.ndarray, at: int, seen: np.ndarray, corners: np.ndarray, row: int
) -> tuple[int, int, int]:
    """Reads v/vt/vn into a row. Gives any fault, the word's end, and a code for its slashes."""
    spelling = 0
    for kind in range(3):
        sign, start = _sign(text, at)
        index, at = _digits(text, start, 0)
        if at > start:
            if sign < 0 and index > seen[kind]:
                return _BEFORE_START, at, 0
            corners[row, kind] = seen[kind] - index if sign < 0 else min(max(index - 1, 0), _FAR)
        if text[at] != _SLASH:
            break
        at += 1
        spelling += 2
        spelling |= text[at] == _SLASH
    return _DAMAGED if _in_word(text[at]) or corners[row, 0] == ABSENT else _SOUND, at, spelling


@compiled
def _count(text: np.ndarray) -> tuple[np.ndarray, int]:
    """The lines of each kind, and the corners of all faces."""
    counts, corners, at = np.zeros(_OTHER + 1, np.int64), 0, 0
    while at < len(text):
        kind, at = _keyword(text, at)
        counts[kind] += 1
        while kind == _F and _in_word(text[at]):
            corners += 1
            at = _next_word(text, _word_end(text, at))
        at = _line_end(text, at) + 1
    return counts, corners


@compiled
def _fill(
    text: np.ndarray,
    tables: tuple[np.ndarray, ...],
    widths: np.ndarray,
    corners: np.ndarray,
    faces: np.ndarray,
    names: np.ndarray,
) -> tuple[int, int, int]:
    """Any fault and where it lies, and the number of faces. See `_awkward_words` for NaN."""
    seen, corner, at = np.zeros(_OTHER + 1, np.int64), 0, 0
    while at < len(text):
        line = at
        kind, at = _keyword(text, at)
        if kind < _F:
            table, column = tables[kind], 0
            while column < table.shape[1] and _in_word(text[at]):
                table[seen[kind], column], at = _decimal(text, at)
                at, column = _next_word(text, at), column + 1
            widths[kind] = min(widths[kind], column)
            if kind == _V and column < table.shape[1]:
                table[seen[kind], -1] = NO_COLOR
        elif kind == _F:
            first, slashes, doubled = corner, 0, 0
            while _in_word(text[at]):
                fault, at, spelling = _corner(text, at, seen, corners, corner)
                if fault:
                    return fault, line, 0
                slashes, doubled = slashes + (spelling & ~1), doubled | spelling & 1
                at, corner = _next_word(text, at), corner + 1
            for column, value in enumerate((first, corner - first, slashes | doubled)):
                faces[seen[_F], column] = value
            faces[seen[_F], 3] = seen[_USEMTL]
            seen[_F] -= corner - first < 3  # the next face takes its row
        elif kind != _OTHER:
            for column, value in enumerate((kind, at, _line_end(text, at))):
                names[seen[_USEMTL] + seen[_MTLLIB], column] = value
        seen[kind] += 1
        at = _line_end(text, at) + 1
    return _SOUND, 0, seen[_F]


@compiled
def _awkward_words(text: np.ndarray, wanted: int, width: int) -> np.ndarray:
    """The words of one table that `_decimal` leaves as NaN, with spaces between."""
    words, length, at = np.empty(len(text), np.uint8), 0, 0
    while at < len(text):
        kind, at = _keyword(text, at)
        for _ in range(width if kind == wanted else 0):
            if _in_word(text[at]):
                value, end = _decimal(text, at)
                if np.isnan(value):
                    for place in range(at, end + 1):
                        words[length] = text[place] if place < end else _SPACE
                        length += 1
                at = _next_word(text, end)
        at = _line_end(text, at) + 1
    return words[:length]
