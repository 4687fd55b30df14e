"""Time every feature through each interface, beside its peer, and print a table for each."""

import json
import os
import platform
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, get_args

import tyro
from llvmlite.binding import get_host_cpu_features

from activeview.markdown import markdown_table
from benchmarks.speed.harness import Scope, in_new_process
from benchmarks.speed.tables import HEADINGS, cells, run_section

Section = Literal[
    "start",
    "meshes",
    "rendering",
    "encoding",
    "stepping",
    "training",
    "growth",
    "scale",
    "indoors",
    "tools",
]
SECTIONS = get_args(Section)


@dataclass(frozen=True)
class Options:
    """Run this on a quiet Linux machine, after `activeview prepare`."""

    sections: tyro.conf.Positional[tuple[Section, ...]] = SECTIONS
    device: Literal["cpu", "cuda"] = "cpu"
    quick: bool = False
    """Tiny inputs, to check that everything runs."""
    meshes: Path | None = None
    """A folder of your own meshes, to load and render as well."""
    json: Path | None = None
    """Also write the rows here."""


def get_instruction_set() -> str:
    features = get_host_cpu_features()
    names = {"avx2": "AVX2", "avx512f": "AVX-512", "avxvnni": "AVX-VNNI", "avx512vnni": "VNNI"}
    return ", ".join(names[key] for key in names if features.get(key)) or platform.machine()


def hardware(device: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    found = f"{len(os.sched_getaffinity(0))} cores of {names[0] if names else platform.machine()}"
    found += f" ({get_instruction_set()})"
    if device == "cuda":
        found += ", " + subprocess.check_output(["nvidia-smi", "-L"], text=True).partition(" (")[0]
    return found


def main() -> None:
    options = tyro.cli(Options, prog="python -m benchmarks.speed")
    results = {"hardware": hardware(options.device), "sections": {}}
    print(results["hardware"])
    for name in options.sections:
        with tempfile.TemporaryDirectory() as scratch:
            scope = Scope(Path(scratch), options.device, options.quick, options.meshes)
            # A command's peak memory starts from its parent's, so no section may raise another's.
            rows = in_new_process(run_section, name, scope)
        table = markdown_table([HEADINGS, *map(cells, rows)])
        print(f"\n## {name.capitalize()}\n\n{table}", flush=True)
        results["sections"][name] = [asdict(row) for row in rows]
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
