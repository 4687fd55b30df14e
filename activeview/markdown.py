"""Tables that read well both rendered and in a terminal."""


def markdown_table(rows: list[list[str]]) -> str:
    """The first row is the header. The first column is set left, and the others right."""
    first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
    rule = ["-" * first, *(":".rjust(width, "-") for width in rest)]
    return "\n".join(
        f"| {' | '.join([name.ljust(first), *map(str.rjust, cells, rest)])} |"
        for name, *cells in [rows[0], rule, *rows[1:]]
    )
