"""Which way a file's object stands and faces."""

import re
from functools import cache

import numpy as np

from activeview.errors import SettingError, require_choice

AXES = ("x", "y", "z", "-x", "-y", "-z")
MODELNET_PATH = re.compile(r"/(train|test)/[^/]+_\d{4}\.off$")
# (path pattern, up, front)
_KNOWN_LAYOUTS = (
    (r"(?i)\.3mf$", "z", "-y"),  # as its specification requires
    (r"(^|/)model_normalized\.obj$", "y", "-z"),  # ShapeNetCore.v2
    (r"(^|/)\d{7,8}(\.zip)?/[^/]+/model\.obj$", "y", "x"),  # ShapeNetCore.v1
    (MODELNET_PATH.pattern, "z", "-y"),
)


def choose_axes(path: str, up: str | None, front: str | None) -> tuple[str, str]:
    """The user's axes, else those of the data set that the POSIX path belongs to, else Y-up."""
    known = [axes for pattern, *axes in _KNOWN_LAYOUTS if re.search(pattern, path)]
    return _axes(up, front, *(known[0] if known else ("y", "z")))


@cache
def _axes(up: str | None, front: str | None, known_up: str, known_front: str) -> tuple[str, str]:
    up = str(up or known_up).lower().removeprefix("+")
    usual_front = known_front if up == known_up else {"z": "-y", "-z": "y"}.get(up, "z")
    front = str(front or usual_front).lower().removeprefix("+")
    require_choice("up", up, AXES)
    require_choice("front", front, AXES)
    if up[-1] == front[-1]:
        raise SettingError(f"up={up} and front={front} lie on one axis: change one of them")
    return up, front


def axes_rotation(up: str, front: str) -> np.ndarray:
    """The rotation (3, 3) that takes `up` to +Y and `front` to +Z."""
    directions = dict(zip(AXES, [*np.eye(3), *-np.eye(3)], strict=True))
    return np.array(
        [np.cross(directions[up], directions[front]), directions[up], directions[front]]
    )
