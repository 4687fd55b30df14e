"""Views of objects at 320 px, beside pyrender with each mesh uploaded before the clock starts."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from activeview.assets import Mesh, load_catalogue, load_mesh
from activeview.assets.files import MeshFile, MeshSource
from activeview.assets.loading import read_mesh
from activeview.render import GRID_POSES, Cameras, device_views, render_grid, render_views
from activeview.render.camera import GRID_VIEWS
from activeview.render.views import get_renderer
from benchmarks.speed.harness import Row, Scope, Timing, isolated, repeated
from benchmarks.speed.shapes import written_meshes

SIZE, UNIT = 320, "views rendered"
WAYS = {
    "cpu": [("View grid", "render_grid"), ("Arbitrary poses", "Renderer.colour")],
    "cuda": [("View grid", "device_views"), ("View grid, mesh kept", "DeviceMeshes.views")],
}
# pyrender draws an even sample of the views: fewer, the more triangles there are.
_PEER_VIEWS, _PEER_TRIANGLES, _LEAST_PEER_VIEWS = 24, 1_200_000, 4
_COMPARED_VIEWS = 4
Files = list[Path | MeshFile]


def rows(scope: Scope) -> Iterator[Row]:
    for label, files in _inputs(scope).items():
        seconds, pictures = scope.size(1, 0) * (4 if len(files) > 1 else 0.5), scope.scratch
        ours = isolated(time_ours, files, scope.device, seconds, pictures / "ours")
        peers = isolated(time_pyrender, files, scope, pictures / "peer")
        peer = np.load(pictures / "peer.npz")
        agreement = _agreement(np.load(pictures / "ours.npy"), peer["pictures"])
        name = f"pyrender on {peer['driver']}"
        for way, timing, theirs, note in zip(
            WAYS[scope.device], ours, peers, (agreement, ""), strict=True
        ):
            yield Row(*way, label, timing, UNIT, name, theirs, note)


def _inputs(scope: Scope) -> dict[str, Files]:
    selection = load_catalogue().select("val")
    chosen = spread(selection.labels, scope.size(36, 2), np.random.default_rng(0))
    inputs: dict[str, Files] = {
        f"{len(chosen)} starter models": [selection.items[at].file for at in chosen]
    }
    for label, path in written_meshes(scope).items():
        if not path.is_relative_to(scope.scratch):
            inputs.setdefault("your meshes", []).append(path)
        elif label.endswith(("plain GLB", "textured OBJ")):
            inputs[label] = [path]
    return inputs


def spread(labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Objects at even steps through the classes, from a random start."""
    count = min(count, len(labels))
    places = (np.arange(count) + random.random()) * len(labels) / count
    return np.argsort(labels, kind="stable")[places.astype(int)]


def _loaded(files: Files) -> list[Mesh]:
    return [load_mesh(f) if isinstance(f, Path) else read_mesh(MeshSource(f)) for f in files]


def _arbitrary_poses() -> np.ndarray:
    """At the grid's distance, each turned at random about the object."""
    rotations = np.linalg.qr(np.random.default_rng(0).normal(size=(GRID_VIEWS, 3, 3))).Q
    turns = np.tile(np.eye(4), (GRID_VIEWS, 1, 1))
    turns[:, :3, :3] = rotations * np.linalg.det(rotations)[:, None, None]
    return turns @ GRID_POSES


def _sample(count: int, mesh_number: int) -> np.ndarray:
    """The step shares no factor with 144, so rows and columns are both covered evenly."""
    return (np.arange(count) + count * mesh_number) * 89 % GRID_VIEWS


def time_ours(files: Files, device: str, seconds: float, pictures: Path) -> list[Timing]:
    """A copy of a mesh is new to the renderer, so its set-up is timed each time."""
    meshes = _loaded(files)
    if device == "cpu":
        cameras, colour = Cameras(_arbitrary_poses(), SIZE, SIZE), get_renderer("numba").colour
        ways: list[Callable[[int], object]] = [
            lambda at: render_grid(replace(meshes[at]), SIZE),
            lambda at: colour(replace(meshes[at]), cameras),
        ]
        shown, wait = partial(render_views, size=SIZE), None
    else:
        import torch

        from activeview.render.device_meshes import DeviceMeshes

        kept, views = DeviceMeshes(device), np.arange(GRID_VIEWS)
        numbers = [np.full(GRID_VIEWS, kept.add(mesh)) for mesh in meshes]
        ways = [
            lambda at: device_views(replace(meshes[at]), views, SIZE, device=device),
            lambda at: kept.views(numbers[at], views, SIZE),
        ]
        wait = torch.cuda.synchronize

        def shown(mesh: Mesh, views: np.ndarray) -> np.ndarray:
            return device_views(mesh, views, SIZE, device=device).cpu().numpy()

    def every_mesh(way: Callable[[int], object]) -> None:
        for at in range(len(meshes)):
            way(at)
        if wait:
            wait()

    count = len(meshes) * GRID_VIEWS
    timings = [repeated(partial(every_mesh, way), count, seconds) for way in ways]
    np.save(pictures, [shown(m, _sample(_COMPARED_VIEWS, at)) for at, m in enumerate(meshes)])
    return timings


def time_pyrender(files: Files, scope: Scope, pictures: Path) -> list[Timing]:
    """On the grid's poses, and on those of our second way."""
    colour, meshes = get_renderer("pyrender").colour, _loaded(files)
    second = _arbitrary_poses() if scope.device == "cpu" else GRID_POSES
    affordable = int(_PEER_TRIANGLES / np.mean([len(mesh.faces) for mesh in meshes]))
    count = scope.size(np.clip(affordable, _LEAST_PEER_VIEWS, _PEER_VIEWS), 2)
    count = GRID_VIEWS if scope.device == "cuda" else int(count)
    seconds, shown = [0.0, 0.0], []
    for at, mesh in enumerate(meshes):
        # This also uploads the mesh and compiles its shaders.
        shown.append(colour(mesh, Cameras(GRID_POSES[_sample(_COMPARED_VIEWS, at)], SIZE, SIZE)))
        for way, poses in enumerate((GRID_POSES, second)):
            cameras, start = Cameras(poses[_sample(count, at)], SIZE, SIZE), time.perf_counter()
            colour(mesh, cameras)
            seconds[way] += time.perf_counter() - start
    np.savez(pictures, pictures=shown, driver=opengl_driver())
    return [Timing(count * len(meshes), spent) for spent in seconds]


def opengl_driver() -> str:
    from OpenGL import GL

    return GL.glGetString(GL.GL_RENDERER).decode().partition(" (")[0]


def _agreement(ours: np.ndarray, theirs: np.ndarray) -> str:
    """On a black background, where the sheen keeps even a black object visible."""
    first, second = ours.any(axis=-1), theirs.any(axis=-1)
    either = first | second
    error = np.abs(ours[either].astype(np.int16) - theirs[either]).mean()
    overlap = (first & second).sum() / either.sum()
    return f"outlines' IoU {overlap:.4f}; colours differ by {error:.1f} of 255 on the object"
