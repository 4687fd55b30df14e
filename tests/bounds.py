"""Runs a test's function where Numba checks every index."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

_ROOT = Path(__file__).parents[1]
# Numba's own cache does not record the checks, so checked code is kept apart from it.
_CACHE = _ROOT / ".pytest_cache" / "numba-checked"
_SCRIPT = """
import runpy, sys, numba
assert numba.config.BOUNDSCHECK
runpy.run_path(sys.argv[1])[sys.argv[2]](*sys.argv[3:])
"""


def run_with_bounds_checks(function: Callable[..., None], *arguments: object) -> None:
    """`function` is at the top of its module. It gets `arguments` as strings, in a new process."""
    checks = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(_CACHE)}
    where = (function.__code__.co_filename, function.__name__)
    command = [sys.executable, "-c", _SCRIPT, *where, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=_ROOT, env=os.environ | checks, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
