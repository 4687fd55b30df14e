"""Numba's disk cache never serves a stale kernel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import activeview

OUTER = """
import numpy as np
from activeview.render.inner import step
from activeview.render.jit import kernel

@kernel
def outer(values, at):
    return step(values[at])

try:
    print(outer(np.arange(9)[:2], 2))
except IndexError:
    print("refused")
"""
INNER = "from activeview.render.jit import shared\nstep = shared(lambda value: value + {})"


def test_a_kernel_follows_the_files_that_it_imports_and_the_bounds_switch(tmp_path):
    folder = tmp_path / "activeview" / "render"
    folder.mkdir(parents=True)
    shutil.copy(Path(activeview.__file__).parent / "render" / "jit.py", folder)
    for package in (folder, folder.parent):
        (package / "__init__.py").touch()
    (folder / "outer.py").write_text(OUTER)

    def run(added, checked):
        (folder / "inner.py").write_text(INNER.format(added))
        words = [sys.executable, "-B", "-c", "import activeview.render.outer"]
        variables = os.environ | {"NUMBA_BOUNDSCHECK": checked, "NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output(words, cwd=tmp_path, env=variables, text=True).strip()

    assert [run(1, "0"), run(5, "0"), run(5, "1")] == ["3", "7", "refused"]
    assert list(tmp_path.rglob("*.nbc"))
