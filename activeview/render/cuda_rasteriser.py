"""The rasteriser on a GPU. Memory and the stream are torch's, and nothing waits for the device."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import cuda

from activeview.assets.mesh import Mesh
from activeview.render import cuda_kernels
from activeview.render.camera import GRID_POSES, GRID_SOURCES, GRID_TURNS, GRID_VIEWS, Cameras
from activeview.render.cuda_batch import LISTED, OPAQUE, POINTS, Array, Batch, MeshArrays
from activeview.render.drawable import drawable
from activeview.render.jit import ONE, single
from activeview.render.layers import MAX_LAYERS
from activeview.render.transfer import staging, to_device

WORK_MEMORY = 3 << 29  # for one batch; a view that needs more is drawn alone
BUSY_BLOCKS = 2048  # in a launch: enough to fill any GPU
_MAX_VIEWS = 65535  # CUDA's limit on a grid's height

# The types never change, and working them out again would be a third of a launch's cost.
_compiled: dict[tuple[Any, torch.device], Any] = {}


class PackedMesh(NamedTuple):
    """A mesh's arrays in one buffer. Each starts at a multiple of every array's row size."""

    buffer: torch.Tensor
    spans: np.ndarray  # int64 (fields, 2): each array's first and end byte
    rows: tuple[torch.Tensor, ...]  # a blank row of each array, for its type and shape
    vertices: int
    faces: int
    opaque_faces: int

    @property
    def nbytes(self) -> int:
        return self.buffer.nbytes


class CudaRasteriser:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def hold(self, mesh: Mesh) -> PackedMesh:
        built = drawable(mesh)
        arrays = [getattr(built, name) for name in MeshArrays._fields]
        rows = tuple(torch.from_numpy(np.empty(a.shape[1:], a.dtype)) for a in arrays)
        step, sizes = math.lcm(*(row.nbytes for row in rows)), np.array([a.nbytes for a in arrays])
        room = _spans(-(-sizes // step) * step)
        spans = np.c_[room[:, 0], room[:, 0] + sizes]
        buffer = staging((int(room[-1, 1]),), torch.uint8, self.device)
        for array, (start, end) in zip(arrays, spans, strict=True):
            buffer.numpy()[start:end] = array.reshape(-1).view(np.uint8)
        counts = len(built.vertices), len(built.faces), built.opaque_faces
        return PackedMesh(buffer.to(self.device, non_blocking=True), spans, rows, *counts)

    def views(
        self,
        meshes: Sequence[PackedMesh],
        mesh_of: np.ndarray,
        views: np.ndarray,
        size: int,
        background: str,
    ) -> torch.Tensor:
        """Views that are turns of one another, or the same, are drawn once."""
        cameras, matrices = _grid_cameras(size, background)
        images = torch.empty((len(views), size, size, 3), dtype=torch.uint8, device=self.device)
        drawings = mesh_of * GRID_VIEWS + GRID_SOURCES[views]
        order = np.argsort(drawings)
        drawings, repeats = np.unique(drawings, return_counts=True)
        targets, target_spans = np.c_[order, GRID_TURNS[views[order]]], _spans(repeats)
        owners, sources = np.divmod(drawings, GRID_VIEWS)
        with torch.cuda.device_of(images), cuda.gpus[self.device.index]:
            for part in _parts(meshes, owners, size):
                used, used_by = np.unique(owners[part], return_inverse=True)
                pool, spans = _laid_out([meshes[at] for at in used], used_by, target_spans[part])
                self._draw(pool, spans, matrices[sources[part]], targets, cameras, images)
        return images

    def _draw(
        self,
        pool: MeshArrays,
        spans: np.ndarray,
        matrices: np.ndarray,
        targets: np.ndarray,
        cameras: Cameras,
        images: torch.Tensor,
    ) -> None:
        vertices, faces, opaque = np.diff(spans)[:, [POINTS, LISTED, OPAQUE], 0].T
        views, teams, glass = len(spans), len(cuda_kernels.TEAMS), bool((opaque < faces).any())
        pixels = cameras.width * cameras.height

        def new(make: Any, dtype: torch.dtype, *shape: int) -> Array:
            return _lent(make(shape, dtype=dtype, device=self.device))

        red, green, blue = (single(value / 255) for value in cameras.background_rgb())
        batch = Batch(
            pool=pool,
            spans=_lent(to_device(spans, self.device)),
            cameras=_lent(to_device(matrices, self.device)),
            targets=_lent(to_device(targets, self.device)),
            points=new(torch.empty, torch.float32, vertices.sum(), 3),
            listed=new(torch.empty, torch.int32, teams, faces.sum()),
            counts=new(torch.zeros, torch.int32, views, 2, teams),
            nearness=new(torch.zeros, torch.int32, views * pixels * 4),
            ids=new(torch.zeros, torch.int32, views * pixels * 4),
            layers=new(torch.zeros, torch.int64, MAX_LAYERS, views * pixels * 4 if glass else 1),
            images=_lent(images),
            near=single(cameras.near),
            background=(red, green, blue, ONE),
        )
        stream = cuda.external_stream(torch.cuda.current_stream(self.device).cuda_stream)
        threads = cuda_kernels.TEAMS[-1]

        def launch(kernel: Any, items: int, *stage: int) -> None:
            blocks = max(-(-BUSY_BLOCKS // views), -(-int(items) // (4 * threads)))
            if (key := (kernel, self.device)) not in _compiled:
                _compiled[key] = cuda_kernels.compiled(kernel, batch, *stage)
            _compiled[key][(blocks, views, teams if stage else 1), threads, stream](batch, *stage)

        launch(cuda_kernels.project_vertices, vertices.max())
        launch(cuda_kernels.list_faces, faces.max())
        for stage in range(cuda_kernels.DEPTH, MAX_LAYERS):
            if stage <= cuda_kernels.IDS:
                launch(cuda_kernels.cover_opaque, opaque.max(), stage)
            if glass:
                launch(cuda_kernels.cover_see_through, (faces - opaque).max(), stage)
        launch(cuda_kernels.shade_pixels, pixels)


@lru_cache(maxsize=8, typed=True)
def _grid_cameras(size: int, background: str) -> tuple[Cameras, np.ndarray]:
    cameras = Cameras(GRID_POSES, size, size, background=background)
    return cameras, cameras.matrices()


def _spans(lengths: np.ndarray) -> np.ndarray:
    """The start and end of each length, laid end to end."""
    ends = np.cumsum(lengths)
    return np.stack([ends - lengths, ends], axis=1)


def _lent(tensor: torch.Tensor) -> Array:
    """Torch reuses the memory only for later work on the same stream, so it may go at any time."""
    return cuda.as_cuda_array(tensor, sync=False)


def _parts(meshes: Sequence[PackedMesh], owners: np.ndarray, size: int) -> Iterator[slice]:
    """Runs of views, which are sorted by mesh, that fit in the working memory."""
    glass = any(mesh.opaque_faces < mesh.faces for mesh in meshes)
    samples = size * size * 4 * (8 + 8 * MAX_LAYERS * glass)
    start, total, last = 0, 0, None
    for at, owner in enumerate(owners.tolist()):
        mesh = meshes[owner]
        need = samples + 12 * mesh.vertices + 4 * len(cuda_kernels.TEAMS) * mesh.faces
        total += need + mesh.nbytes * (owner != last)
        if at > start and (total > WORK_MEMORY or at - start == _MAX_VIEWS):
            yield slice(start, at)
            start, total = at, need + mesh.nbytes
        last = owner
    if len(owners):
        yield slice(start, None)


def _laid_out(
    meshes: list[PackedMesh], mesh_of: np.ndarray, target_spans: np.ndarray
) -> tuple[MeshArrays, np.ndarray]:
    """A batch's `pool` and `spans`."""
    buffer = torch.cat([mesh.buffer for mesh in meshes]) if meshes[1:] else meshes[0].buffer
    rows, starts = meshes[0].rows, _spans(np.array([mesh.nbytes for mesh in meshes]))[:, :1, None]
    pool = MeshArrays(*(_lent(buffer.view(row.dtype).view(-1, *row.shape)) for row in rows))
    in_pool = (np.array([mesh.spans for mesh in meshes]) + starts) // [[r.nbytes] for r in rows]
    counts = np.array([(mesh.vertices, mesh.faces, mesh.opaque_faces) for mesh in meshes])
    vertices, faces, opaque = counts[mesh_of].T
    more = (np.c_[0 * opaque, opaque], _spans(vertices), _spans(faces), target_spans)
    return pool, np.concatenate([in_pool[mesh_of], np.stack(more, axis=1)], axis=1)
