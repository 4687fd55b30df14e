"""`activeview study`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional

from activeview.analysis.studies.settings import StudySettings
from activeview.cli.options import parse_with_run
from activeview.envs.settings import EnvSettings


@dataclass(frozen=True)
class Study:
    """Make the paper's analyses, each as a figure and a CSV table. The environment is the first
    run's, but for the options that you give."""

    names: Positional[tuple[str, ...]] = ()
    """Of counts, heatmaps, viewpoints, best-view, steps, visits, ablation, stopping, upright and
    occlusion. Without any, all that apply."""
    runs: tuple[Path, ...] = ()
    """Run folders, the main agent's first. Those that differ only in their seed are pooled."""
    out: Path = Path("studies")
    """The folder for NAME.png and NAME.csv. Only a study's own files are ever replaced."""
    study: StudySettings = field(default_factory=StudySettings)
    environment: EnvSettings = field(default_factory=EnvSettings)
    """As for evaluate."""


def main(arguments: Sequence[str]) -> None:
    options = parse_with_run(Study, "study", arguments)

    from activeview.analysis.studies.running import run_studies

    run_studies(options.environment, options.out, options.names, options.runs, options.study)
