"""Everything that decides what a view of an object looks like to the agent."""

import os
from dataclasses import dataclass
from numbers import Real

from activeview.assets.catalogue import SPLIT_VERSION
from activeview.errors import SettingError, require_choice, require_range
from activeview.perception.clip import VIEW_PRECISIONS
from activeview.perception.encoders import DEFAULT_ENCODER
from activeview.render.camera import MAX_IMAGE_SIDE


@dataclass(frozen=True)
class ViewSettings:
    data: str | None = None
    """ShapeNetCore, ModelNet, a folder or zip of class subfolders, HM3D for indoors, or
    starter:small. Without it, the whole starter data."""
    up: str | None = None
    """The meshes' up axis, such as z. Known layouts set it; otherwise y."""
    front: str | None = None
    """The axis that the meshes face, such as -y. Column 0 of the grid looks at that side."""
    encoder: str = DEFAULT_ENCODER
    """ViT-B/32, ViT-L/14, RN50x64, MetaCLIP, open_clip's ARCHITECTURE:TAG, or
    import:module:Class for your own."""
    precision: str = "auto"
    """fp32, bf16, fp16 or int8. auto takes any cached features, and encodes in the fastest
    sound one."""
    device: str = "auto"
    """Where torch computes: auto, cpu, cuda or cuda:N."""
    renderer: str = "numba"
    """numba or pyrender."""
    size: int = 320
    """The side of a view in pixels; indoors, of the crop that the encoder gets."""
    background: str = "black"
    """A colour's name or hex code."""
    occluder: str = "square"
    """square covers single views. solid stands beside the object, and blocks neighbouring ones."""
    occluder_size: float = 1 / 3
    """The occluding square's side, as a share of the view's; or the share of the circle round
    the object that the solid spans."""
    split_version: int = SPLIT_VERSION
    """The rules that divide your own data or ShapeNetCore. A run keeps the version that it was
    trained with. Version 1 can put copies of one mesh in different splits."""

    def __post_init__(self) -> None:
        require_choice("precision", self.precision, VIEW_PRECISIONS)
        require_choice("occluder", self.occluder, ["square", "solid"])
        require_range("split_version", self.split_version, 1, SPLIT_VERSION)
        require_range("size", self.size, 1, MAX_IMAGE_SIDE)
        if not isinstance(self.occluder_size, Real) or not 0 < self.occluder_size <= 1:
            raise SettingError(f"occluder_size must be in (0, 1], not {self.occluder_size!r}")
        if isinstance(self.data, os.PathLike):  # settings are saved as JSON
            object.__setattr__(self, "data", os.fspath(self.data))
        if not isinstance(self.data, str | None) or self.data == "":
            raise SettingError(f"data must be a path or starter:small, not {self.data!r}")


@dataclass(frozen=True)
class SceneSettings(ViewSettings):
    class_table: str | None = None
    """Indoors: a table of raw_category and mpcat40, in place of HM3D's official one."""
    simulator: str = "numba"
    """Indoors: numba or habitat."""
    habitat_python: str | None = None
    """Indoors: the interpreter that has habitat-sim. Without it, this one."""
    width: int = 800
    """Indoors: of a frame, in pixels."""
    height: int = 640
    """Indoors: of a frame, in pixels."""
    hfov: float = 90.0
    """Indoors: the horizontal field of view, in degrees."""
    camera_height: float = 1.0
    """Indoors: above the navmesh, in metres."""
    start_distance: float = 3.0
    """Indoors: the furthest start from the target's centre, in metres along the floor."""
    orbits: int = 4
    """Indoors: how many seeded orbits each target has."""
    min_pixels: int = 100
    """Indoors: with fewer pixels than this, the target is out of sight."""
    scene_memory: float = 4.0
    """Indoors: GiB of scenes to keep loaded."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("simulator", self.simulator, ["numba", "habitat"])
        if self.habitat_python is not None and self.simulator != "habitat":
            raise SettingError("habitat_python is for simulator habitat: set that too")
        require_range("width", self.width, 1, MAX_IMAGE_SIDE)
        require_range("height", self.height, 1, MAX_IMAGE_SIDE)
        require_range("hfov", self.hfov, 10.0, 160.0)
        require_range("camera_height", self.camera_height, 0.0, 3.0)
        require_range("start_distance", self.start_distance, 1.0, 20.0)
        require_range("orbits", self.orbits, 1, 100)
        require_range("min_pixels", self.min_pixels, 1, self.width * self.height)
        require_range("scene_memory", self.scene_memory, 0.0, 4096.0)
        for name in ("class_table", "habitat_python"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, os.fspath(getattr(self, name)))
