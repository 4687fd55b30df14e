"""A scene's .semantic.txt: a header, then `id,HEX,"name",region` for each instance."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

from activeview.errors import MeshError
from activeview.reading import read_lines

log = logging.getLogger(__name__)

MAX_INSTANCE = 65535
_LONGEST_LINE = 1000
# Not the csv module, for which one stray quote swallows the lines after it.
_LINE = re.compile(
    r'(\d+)\s*,[\s"#]*([0-9a-fA-F]{1,6})[\s"]*,\s*'
    r'(?:"(.*?)"\s*(?:,.*)?'  # a quoted name, then any columns
    r"|(.*?)(?:,\s*-?\d+)?[\s,]*)"  # a bare name, then the region and empty columns
)


class Annotation(NamedTuple):
    name: str
    colour: int  # 0xRRGGBB


def read_annotations(path: Path) -> dict[int, Annotation]:
    """The instances that can be seen, by id. Of several with one colour, the highest id has it."""
    lines = read_lines(path, MeshError)
    rows = [_LINE.fullmatch(line[:_LONGEST_LINE]) for line in lines]
    listed = {
        int(row[1]): Annotation((row[3] or row[4] or "").strip(' \t"'), int(row[2], 16))
        for row in rows
        if row
    }
    if not listed:
        raise MeshError(f'{path}: it has no line like 1,97C517,"ceiling",1: download it again')
    if max(listed) > MAX_INSTANCE:
        raise MeshError(f"{path}: it has ids over {MAX_INSTANCE}: number its instances from 1")
    if bad := [line for line, row in zip(lines[1:], rows[1:], strict=True) if not row]:
        log.warning("%s: %d line(s) are left out, such as %.80r", path, len(bad), bad[0])
    owner = {listed[number].colour: number for number in sorted(listed)}
    return {
        number: each
        for number, each in sorted(listed.items())
        if number and each.colour and owner[each.colour] == number
    }
