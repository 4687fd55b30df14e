"""`activeview osr train`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from activeview.cli.options import parse
from activeview.osr.settings import PRESETS, Machine, PhotoSource, RunSettings


@dataclass(frozen=True)
class Train:
    """Train a class head and an attribute head on the known classes' photos, and set the
    thresholds on their validation photos. Repeat the command to resume."""

    out: Path
    """The run's folder."""
    photos: PhotoSource
    attributes: str | None = None
    """A file from `activeview osr attributes`, a CSV table, expert or none. Without it, expert
    for CUB, AWA2 and LAD, and none for other data."""
    training: RunSettings = field(default_factory=RunSettings)
    machine: Machine = field(default_factory=Machine)


def main(arguments: Sequence[str]) -> None:
    typed = parse(Train, "osr train", arguments)
    defaults = replace(typed, training=PRESETS[typed.training.preset])
    options = parse(Train, "osr train", arguments, defaults)

    from activeview.osr.training import train

    train(options.photos, options.out, options.attributes, options.training, options.machine)
    print(f"The run in {options.out} is complete. Next: activeview osr evaluate {options.out}")
