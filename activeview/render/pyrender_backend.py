"""pyrender on EGL, with the rasteriser's cameras, light and materials: the reference."""

import math
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from activeview.assets.mesh import Material, Mesh
from activeview.errors import ActiveViewError
from activeview.render.camera import GRID_POSES, Cameras
from activeview.render.drawable import MIN_ROUGHNESS
from activeview.render.shading import AMBIENT, LAMP

_GAMMA = 2.2  # pyrender's own
_INSTALL_COMMAND = "pip install '.[pyrender]' && pip install --no-deps pyrender==0.1.45"

_opengl_process_id: int | None = None


def is_opengl_inherited() -> bool:
    """Return whether this process is a fork of one in which pyrender had initialized OpenGL."""
    return _opengl_process_id not in (None, os.getpid())


@dataclass
class _Loaded:
    mesh: Mesh
    scene: Any
    rig: Any


class PyrenderBase(ABC):
    """The `Renderer` methods, in terms of `_render`."""

    def colour(self, mesh: Mesh, cameras: Cameras) -> np.ndarray:
        return self._render(mesh, cameras, depth=False)

    def depth(self, mesh: Mesh, cameras: Cameras) -> np.ndarray:
        return self._render(mesh, cameras, depth=True)

    def grid_views(self, mesh: Mesh, views: np.ndarray, size: int, background: str) -> np.ndarray:
        return self.colour(mesh, Cameras(GRID_POSES[views], size, size, background=background))

    @abstractmethod
    def _render(self, mesh: Mesh, cameras: Cameras, depth: bool) -> np.ndarray:
        """Return float32 (N, H, W) depth if `depth` is set, otherwise uint8 (N, H, W, 3) RGB."""


class Pyrender(PyrenderBase):
    """Renders in the calling process."""

    def __init__(self) -> None:
        global _opengl_process_id
        os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
        # torch's triton has its own LLVM, and crashes if it is imported after Mesa's is loaded.
        with suppress(ImportError):
            import_module("triton")
        try:
            self._pyrender = import_module("pyrender")
            _opengl_process_id = os.getpid()
            self._window = self._pyrender.OffscreenRenderer(1, 1)
        except ModuleNotFoundError as error:
            raise ActiveViewError(
                f"{error.name} is not installed: in activeview's directory, run {_INSTALL_COMMAND}"
            ) from error
        except Exception as error:  # PyOpenGL fails in many ways without a driver
            raise ActiveViewError(
                f"pyrender cannot start OpenGL ({error}): install EGL and a driver, such as "
                "Debian's libegl1 and libgl1-mesa-dri, or use the default renderer"
            ) from error
        self._loaded: _Loaded | None = None

    def _render(self, mesh: Mesh, cameras: Cameras, depth: bool) -> np.ndarray:
        if self._loaded is None or self._loaded.mesh is not mesh:
            self._loaded = self._load(mesh)
        scene, rig = self._loaded.scene, self._loaded.rig
        scene.bg_color = np.divide(cameras.background_rgb(), 255)
        rig.camera.yfov, rig.camera.znear = math.radians(cameras.fov), cameras.near
        self._window.viewport_width, self._window.viewport_height = cameras.width, cameras.height
        # Only the segmentation pass samples at pixel centres.
        flags = self._pyrender.RenderFlags.SEG if depth else self._pyrender.RenderFlags.NONE
        segments = dict.fromkeys(scene.mesh_nodes, 255)
        frames = []
        for pose in cameras.poses:
            scene.set_pose(rig, pose)
            frames.append(self._window.render(scene, flags, segments)[int(depth)])
        return np.stack(frames)

    def _load(self, mesh: Mesh) -> _Loaded:
        pyrender = self._pyrender
        scene = pyrender.Scene(ambient_light=np.full(3, float(AMBIENT)))
        # Glass goes last, so that it is blended over the rest.
        order = sorted(np.unique(mesh.face_material), key=lambda at: _is_clear(mesh.materials[at]))
        drawn = pyrender.Mesh([self._primitive(mesh, material) for material in order])
        drawn._bounds = np.array([[-1.0] * 3, [1.0] * 3])  # pyrender would use np.infty
        scene.add(drawn)
        rig = pyrender.Node(
            camera=pyrender.PerspectiveCamera(1.0, zfar=100.0),
            light=pyrender.PointLight(intensity=float(LAMP) * math.pi),
        )
        scene.add_node(rig)
        return _Loaded(mesh, scene, rig)

    def _primitive(self, mesh: Mesh, index: int) -> Any:
        material, faces = mesh.materials[index], np.flatnonzero(mesh.face_material == index)
        corners = np.concatenate(
            [
                mesh.vertices[mesh.faces[faces]],
                mesh.normals[faces],
                mesh.uvs[faces],
                mesh.colours[faces],
            ],
            axis=2,
            dtype=np.float32,
        ).reshape(-1, 12)
        _, first, indices = np.unique(corners.view("V48"), return_index=True, return_inverse=True)
        front, indices = corners[first], indices.reshape(-1, 3)
        # pyrender lights only the front of a face, so a face without a twin is given one.
        back = front * np.repeat([1, -1, 1], [3, 3, 6])
        behind = indices[~mesh.one_sided[faces], ::-1] + len(front)
        positions, normals, uvs, colours = np.split(np.r_[front, back], [3, 6, 8], axis=1)
        texture = None
        if material.texture is not None:
            texture = self._pyrender.Texture(source=material.texture, source_channels="RGBA")
        return self._pyrender.Primitive(
            positions=positions,
            normals=normals,
            texcoord_0=None if texture is None else uvs,
            color_0=None if colours.min() == 255 else (colours / 255) ** [*[_GAMMA] * 3, 1],
            indices=np.r_[indices, behind],
            material=self._pyrender.MetallicRoughnessMaterial(
                baseColorFactor=np.array([*np.power(material.colour, _GAMMA), material.opacity]),
                baseColorTexture=texture,
                metallicFactor=0.0,
                roughnessFactor=float(np.clip(material.roughness, MIN_ROUGHNESS, 1)),
                alphaMode="BLEND" if _is_clear(material) else "OPAQUE",
            ),
        )


def _is_clear(material: Material) -> bool:
    has_holes = material.texture is not None and material.texture[..., 3].min() < 255
    return material.opacity < 1 or has_holes
