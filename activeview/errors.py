"""Errors that a user can put right. The command line prints them as one line."""

import re
from collections.abc import Collection
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType

import numpy as np

# torch, CUDA, threads and the dynamic loader have no common exception type for a failed allocation.
_OUT_OF_MEMORY = re.compile(
    r"out.of.memory|CPUAllocator|bad_alloc|ALLOC_FAILED|cannot allocate memory"
    r"|can't start new thread|failed to map segment",
    re.IGNORECASE,
)


class ActiveViewError(Exception):
    """Base of every error whose message names a cause and a remedy."""


class SettingError(ActiveViewError, ValueError):
    """A keyword, option or action that is out of range."""


class DataError(ActiveViewError, ValueError):
    """A data set that cannot be used as it is."""


class MeshError(DataError):
    """One mesh that cannot be drawn. Long jobs list it and go on."""


class CacheError(ActiveViewError):
    """A feature cache that cannot be read or written."""


class RunError(ActiveViewError):
    """A run folder that cannot be used."""


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` reports a failed allocation, on the host or on a device."""
    if isinstance(error, MemoryError):
        return True
    return isinstance(error, RuntimeError | ImportError) and bool(_OUT_OF_MEMORY.search(str(error)))


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise SettingError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def require_range(name: str, value: object, low: float, high: float) -> None:
    """Bounds that are integers ask for an integer."""
    kind, called = (Integral, "whole number") if isinstance(low, int) else (Real, "number")
    if not isinstance(value, kind) or not low <= float(value) <= high:
        raise SettingError(f"{name} must be a {called} from {low} to {high}, not {value!r}")


def require_indices(name: str, values: object, limit: int, count: int) -> np.ndarray:
    """`count` indices below `limit`, from that many or from one. Negative ones do not wrap."""
    indices = np.ravel(np.asarray(values))
    if len(indices) not in (1, count):
        raise SettingError(f"{name} needs one value or {count}, not {len(indices)}")
    if indices.dtype.kind not in "iu" or ((indices < 0) | (indices >= limit)).any():
        raise SettingError(f"{name} must be a whole number from 0 to {limit - 1}, not {values!r}")
    return indices if len(indices) == count else indices.repeat(count)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ActiveViewError(
            f"{error.name} is not installed: in activeview's folder, run pip install '.[{extra}]'"
        ) from error
