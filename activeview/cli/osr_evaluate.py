"""`activeview osr evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, UseAppendAction, arg

from activeview.cli.options import parse
from activeview.errors import SettingError, require_range
from activeview.osr.direct import classify_directly
from activeview.osr.photos import Photos
from activeview.osr.results import Report, table
from activeview.osr.settings import Machine, PhotoSource
from activeview.outputs import JSON_REPORT, check_overwritable, write_json_report


@dataclass(frozen=True)
class Evaluate:
    """Score runs on the test photos of known and unknown classes. Runs that differ only by seed
    are pooled, and the others are set side by side."""

    runs: Positional[tuple[Path, ...]] = ()
    """Run folders, with the same known classes."""
    data: Path | None = None
    """The photo data set. Without it, the first run's."""
    splits: Path | None = None
    """A split file of the Semantic Shift Benchmark. Without it or --known, the first run's."""
    known: str | None = None
    """In place of that: the known classes, with commas between."""
    ood: Annotated[UseAppendAction[tuple[Path, ...]], arg(metavar="FOLDER")] = ()
    """A folder of out-of-distribution photos. Repeat the option for several."""
    mcm: bool = False
    """Add CLIP with no training, scored by MCM."""
    clip: str = "clip"
    """For --mcm: an open_clip model, if not ViT-B/32."""
    direct: str | None = None
    """Add this multimodal model as a classifier, such as Qwen/Qwen3-VL-2B-Instruct."""
    subject: str = "object"
    """For --direct: what the photos show, such as bird."""
    direct_photos: int | None = None
    """For --direct: ask about a sample of this many photos."""
    json: Path | None = None
    """A file for all the figures and settings."""
    machine: Machine = field(default_factory=Machine)

    def __post_init__(self) -> None:
        for name, needed in (("clip", "mcm"), ("subject", "direct"), ("direct_photos", "direct")):
            if getattr(self, name) != getattr(Evaluate, name) and not getattr(self, needed):
                raise SettingError(f"--{name.replace('_', '-')} is for --{needed}: add that")
        if self.direct_photos is not None:
            require_range("direct_photos", self.direct_photos, 1, 1 << 30)

    def source(self) -> PhotoSource | None:
        """The first run's photos, but for the options that were given."""
        from activeview.osr.runs import RunConfig

        if not self.runs or not (self.data or self.splits or self.known):
            return PhotoSource(self.data, self.splits, self.known) if self.data else None
        source = RunConfig.read(self.runs[0]).source
        if self.splits or self.known:
            source = replace(source, splits=self.splits, known=self.known)
        return replace(source, data=self.data or source.data)

    def ask_directly(self, photos: Photos, classes: Sequence[str]) -> Report:
        answers = classify_directly(
            str(self.direct),
            photos,
            classes,
            subject=self.subject,
            limit=self.direct_photos,
            precision=self.machine.precision,
            device=self.machine.device,
        )
        return {"model": self.direct, **answers.figures()}


def main(arguments: Sequence[str]) -> None:
    options = parse(Evaluate, "osr evaluate", arguments)

    from activeview.osr.evaluation import evaluate

    if options.json:
        check_overwritable(options.json, JSON_REPORT)
    report = evaluate(
        options.runs,
        options.source(),
        options.ood,
        mcm=options.clip if options.mcm else None,
        direct=options.ask_directly if options.direct else None,
        machine=options.machine,
    )
    print(table(report))
    if options.json:
        write_json_report(options.json, report)
