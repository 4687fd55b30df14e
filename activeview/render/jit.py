"""How the rasteriser's functions are compiled."""

import hashlib
import inspect
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba import config, njit
from numba.extending import register_jitable

# No reassociation: the two faces on an edge must round it alike, or a crack opens.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "nsz", "afn"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

# Scalar code that allocates nothing, so that a CUDA kernel can call it too.
shared = njit(forceinline=True, **_OPTIONS)


def kernel_helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Inline `function` into CPU kernels.

    It compiles faster than with `shared`, which also builds an entry point for calls from Python.
    """
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled once and kept on disk."""
    return njit(cache=True, nogil=True, **_OPTIONS)(stamped(function))


def stamped(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba would reuse a kernel on disk after a change to a function in another file, or with
    bounds checks switched, so its name in the cache covers both."""
    sources = b"".join(sorted(_sources(Path(inspect.getfile(function)))))
    checked = bool(config.BOUNDSCHECK)  # type: ignore[attr-defined]
    function.__qualname__ += f"_{hashlib.sha256(sources).hexdigest()[:12]}{'_checked' * checked}"
    return function


@cache
def _sources(file: Path) -> frozenset[bytes]:
    """A module's text, and that of all it imports from this folder."""
    text = file.read_bytes()
    names = re.findall(rb"^from activeview\.render\.(\w+) import", text, re.MULTILINE)
    imported = (_sources(Path(__file__).with_name(f"{name.decode()}.py")) for name in names)
    return frozenset([text]).union(*imported)


# A bare literal would widen float32 arithmetic to float64.
single: Callable[[Any], float] = np.float32  # type: ignore[assignment]
ZERO, HALF, ONE = single(0), single(0.5), single(1)
