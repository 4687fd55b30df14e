"""The keywords of `gym.make`, which are also the options of the command line."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Literal

from activeview.errors import SettingError, require_choice, require_range
from activeview.perception.settings import SceneSettings

MAX_VIEWS = 144
_VIEWS = {"grid": 6, "orbit": 4, "navigate": 10}
# Settings that only some environments have. The others refuse them, rather than ignore them.
_OWN = {
    ("grid",): "up front renderer background occlusion occluder occluder_size wrap upright "
    "proprioception split_version",
    ("grid", "orbit"): "max_move",
    ("navigate",): "box forward_step turn_angle slide",
    ("orbit", "navigate"): "class_table simulator habitat_python width height hfov camera_height "
    "start_distance orbits min_pixels scene_memory homes_per_batch",
}


@dataclass(frozen=True)
class EnvSettings(SceneSettings):
    env: Literal["grid", "orbit", "navigate"] = "grid"
    """The environment."""
    occlusion: float = 0.0
    """The chance that a square covers part of a view, or that an episode has the solid occluder.
    The paper's levels are 0.2, 0.35 and 0.5."""
    base_classes: int | str | Sequence[str] | None = None
    """The classes that training sees: how many of the data set's first, or names with commas
    between. ShapeNet's two splits are 10 and 20."""
    extra_classes: str | Sequence[str] = ""
    """More names for the vocabulary, with commas between."""
    unknown_classes: str | Sequence[str] = ""
    """Classes to leave out of the vocabulary and of training, so that their objects are unknown:
    names with commas between, or novel for all but the base classes."""
    stop: bool = False
    """Add a last action, which ends the episode."""
    view_cost: float = 0.02
    """With stop: what each further view costs."""
    views: int = 0
    """Views in an episode, the first included. 0 gives 6 on the grid, 4 in orbit and 10 to
    navigate."""
    max_move: int = 2
    """The longest move on each axis, in cells or an orbit's places."""
    wrap: bool = True
    """Whether a move past the grid's edge comes back on the other side, or stops at the edge."""
    upright: bool = False
    """Keep to rows 0 to 6, where no view is upside down."""
    reward: str = "probability"
    """From the new view alone: the true class's probability, or correct for 1 or 0."""
    top_k: int = 10
    """How many image-text similarities are observed."""
    padding: str = "lowest"
    """What fills them up in a smaller vocabulary: the lowest similarity, or zero."""
    proprioception: str = "move"
    """What `move` holds: the last move, or the absolute pose, which is privileged."""
    box: str = "true"
    """Navigate: the target's true box, or tracked from the first frame by depth and pose."""
    forward_step: float = 0.25
    """Navigate: in metres."""
    turn_angle: float = 10.0
    """Navigate: of a turn or a tilt, in degrees."""
    slide: bool = True
    """Navigate: whether a step into an obstacle slides along it."""
    homes_per_batch: int = 0
    """Indoors: draw a batch's episodes from this many homes, so that few are loaded. 0 gives all
    of them in orbit, and 4 to navigate."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("env", self.env, _VIEWS)
        for field in fields(self):
            owners = next(
                (envs for envs, names in _OWN.items() if field.name in names.split()), _VIEWS
            )
            if self.env not in owners and getattr(self, field.name) != field.default:
                raise SettingError(f"{field.name} is for {' and '.join(owners)}, not {self.env}")
        if self.views == 0:
            object.__setattr__(self, "views", _VIEWS[self.env])
        require_choice("box", self.box, ["true", "tracked"])
        require_choice("slide", self.slide, [True, False])
        require_range("forward_step", self.forward_step, 0.01, 2.0)
        require_range("turn_angle", self.turn_angle, 0.1, 90.0)
        require_range("homes_per_batch", self.homes_per_batch, 0, 1 << 20)
        require_choice("reward", self.reward, ["probability", "correct"])
        require_choice("padding", self.padding, ["lowest", "zero"])
        require_choice("proprioception", self.proprioception, ["move", "pose"])
        require_choice("wrap", self.wrap, [True, False])
        require_choice("upright", self.upright, [True, False])
        require_choice("stop", self.stop, [True, False])
        require_range("view_cost", self.view_cost, 0.0, 1.0)
        if self.view_cost != EnvSettings.view_cost and not self.stop:
            raise SettingError("view_cost is for an episode that can be stopped: set stop too")
        require_range("occlusion", self.occlusion, 0.0, 1.0)
        require_range("views", self.views, 2, MAX_VIEWS)
        require_range("max_move", self.max_move, 1, 6)
        require_range("top_k", self.top_k, 1, 1000)
        base = self.base_classes
        # A command line gives the number as text.
        if isinstance(base, Integral) or (isinstance(base, str) and base.strip().isdecimal()):
            object.__setattr__(self, "base_classes", int(base))
        elif base is not None and not _are_names(base):
            raise SettingError(
                f"base_classes must be a whole number or a list of names, not {base!r}"
            )
        for name in ("extra_classes", "unknown_classes"):
            if not _are_names(names := getattr(self, name)):
                raise SettingError(f"{name} must be a list of names, not {names!r}")


def _are_names(value: object) -> bool:
    """A set will not do, since the order gives the labels."""
    return isinstance(value, Sequence) and all(isinstance(name, str) for name in value)
