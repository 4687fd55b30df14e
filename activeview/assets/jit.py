"""How the loops over meshes and navmeshes are compiled."""

from typing import Any

from numba import njit

_INNER: dict[str, Any] = {"forceinline": True, "_nrt": False}  # it allocates nothing

compiled = njit(cache=True, nogil=True, error_model="numpy")
inner = njit(error_model="numpy", **_INNER)
