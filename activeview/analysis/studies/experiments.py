"""Run folders, sorted into experiments."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from activeview.agents.runs import RunConfig, trained_objects
from activeview.errors import RunError


@dataclass(frozen=True, eq=False)
class Experiment:
    """Runs that differ only in their seed, and so are pooled."""

    config: RunConfig
    runs: list[Path]

    @property
    def name(self) -> str:
        more = len(self.runs) - 1
        return str(self.runs[0]) + f" and {more} more seed{'s' * (more > 1)}" * bool(more)

    def has_base_classes_of(self, other: "Experiment") -> bool:
        return set(self.config.vocabulary) == set(other.config.vocabulary)


def group_runs(runs: Sequence[str | Path]) -> list[Experiment]:
    """In the order of their first runs."""
    experiments: list[Experiment] = []
    for run in map(Path, runs):
        config = RunConfig.read(run)
        for experiment in experiments:
            same_recipe = config.differences(experiment.config).keys() <= {"seed"}
            if same_recipe and trained_objects(run) == trained_objects(experiment.runs[0]):
                _require_new_seed(run, config.agent.seed, experiment)
                experiment.runs.append(run)
                break
        else:
            experiments.append(Experiment(config, [run]))
    return experiments


def _require_new_seed(run: Path, seed: int, experiment: Experiment) -> None:
    for other in experiment.runs:
        if RunConfig.read(other).agent.seed == seed:
            raise RunError(f"{other} and {run} are one run, with the same seed: name it once")
