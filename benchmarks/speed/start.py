"""Start-up: whole processes, from a warm cache."""

import sys
from collections.abc import Iterator

from activeview.cli import COMMANDS
from benchmarks.speed.harness import ACTIVEVIEW, Row, Scope, Timing, command

_FIRST_STEP = (
    "import gymnasium as gym; env = gym.make('activeview:ActiveView/{}-v0', obs='{}'); "
    "env.reset(seed=0); env.step(1)"
)


def rows(scope: Scope) -> Iterator[Row]:
    def median(*words: str) -> Timing:
        timings = sorted(command(*words) for _ in range(scope.size(3)))
        return timings[len(timings) // 2]

    def python(code: str) -> Timing:
        return median(sys.executable, "-c", code)

    peer = ("import gymnasium", python("import gymnasium"))
    yield Row("import activeview", "library", "", python("import activeview"), "", *peer)
    yield Row("--help", "CLI", "", median(*ACTIVEVIEW, "--help"))
    subcommands = [name for name in COMMANDS if name != "osr"]
    subcommands += [f"osr {name}" for name in ("attributes", "train", "evaluate", "explain")]
    helps = {name: median(*ACTIVEVIEW, *name.split(), "--help") for name in subcommands}
    slowest = max(helps, key=helps.get)
    yield Row("--help", "CLI", f"the slowest command, {slowest}", helps[slowest])
    for env, obs in [("ViewGrid", "features"), ("ViewGrid", "pixels"), ("Orbit", "features")]:
        yield Row("First step", "gym.make", f"{env}, {obs}", python(_FIRST_STEP.format(env, obs)))
