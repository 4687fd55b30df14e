"""A section's rows, and their cells."""

import sys
from importlib import import_module

from benchmarks.speed.harness import Row, Scope, Timing

HEADINGS = [
    "Work",
    "Interface",
    "Input",
    "Ours",
    "MiB",
    "Peer",
    "Its speed",
    "MiB",
    "Ratio",
    "Note",
]


def run_section(name: str, scope: Scope) -> list[Row]:
    rows = []
    for row in import_module(f"benchmarks.speed.{name}").rows(scope):
        print(*filter(None, cells(row)), sep=" | ", file=sys.stderr)
        rows.append(row)
    return rows


def cells(row: Row) -> list[str]:
    def side(timing: Timing | None) -> list[str]:
        if timing is None:
            return ["", ""]
        speed = f"{number(timing.rate)} {row.unit}/s" if row.unit else f"{number(timing.seconds)} s"
        return [speed, f"{timing.peak_mib:,.0f}" if timing.peak_mib else ""]

    ratio = f"{number(row.ours.rate / row.peers.rate)}x" if row.peers else ""
    peer = [row.peer, *side(row.peers), ratio]
    return [row.work, row.interface, row.size, *side(row.ours), *peer, row.note]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
