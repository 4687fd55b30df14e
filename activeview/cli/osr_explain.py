"""`activeview osr explain`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional

from activeview.cli.options import parse
from activeview.errors import SettingError, require_range
from activeview.osr.settings import Machine
from activeview.outputs import IMAGE, check_overwritable, write_png


@dataclass(frozen=True)
class Explain:
    """Say whether a photo is of a known class, which class is nearest, and which of that class's
    attributes are missing or unexpected."""

    run: Positional[Path]
    """A run folder."""
    image: Positional[Path]
    """The photo."""
    out: Path | None = None
    """A PNG file to draw the explanation in."""
    score: str | None = None
    """mcas, msp, mls or energy. Without it mcas, or msp for a run without attributes."""
    most: int = 8
    """How many attributes of each kind to list."""
    machine: Machine = field(default_factory=Machine)

    def __post_init__(self) -> None:
        require_range("most", self.most, 1, 500)
        if self.out and self.out.suffix.lower() != ".png":
            raise SettingError(f"--out must name a .png file, not {self.out}")
        if self.out and self.out.exists() and self.out.samefile(self.image):
            raise SettingError(f"--out would overwrite the photo {self.image}: choose another")


def main(arguments: Sequence[str]) -> None:
    options = parse(Explain, "osr explain", arguments)
    if options.out:
        check_overwritable(options.out, IMAGE)

    from activeview.osr.explanations import explain
    from activeview.osr.recogniser import load_run

    explanation = explain(load_run(options.run, options.machine), options.image, options.score)
    print(explanation.text(options.most))
    if options.out:
        from activeview.osr.explanation_picture import draw_explanation

        write_png(options.out, draw_explanation(explanation, options.most))
