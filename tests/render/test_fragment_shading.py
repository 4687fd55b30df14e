"""The CPU's staged shading, compared with the scalar `shade` that the CUDA kernels call."""

import numpy as np
import pytest

from activeview.assets import Material
from activeview.render import GRID_POSES, Cameras
from activeview.render.drawable import drawable
from activeview.render.fragment_shading import (
    CHUNK_SIZE,
    allocate_fragments,
    build_face_records,
    shade_fragments,
)
from activeview.render.lanes import LANES
from activeview.render.shading import shade
from tests.render.scenes import mesh_of

FACE_COUNT = 12
FRAGMENT_COUNT = 3 * CHUNK_SIZE + 5
TEXTURE = np.random.default_rng(1).integers(256, size=(64, 32, 4), dtype=np.uint8)
TEXTURED = Material((1.0, 0.9, 0.8), texture=TEXTURE)
UNTEXTURED = Material((0.2, 0.5, 0.7), roughness=0.7)


@pytest.mark.parametrize(
    "materials",
    [(UNTEXTURED,), (TEXTURED,), (UNTEXTURED, TEXTURED)],
    ids=["untextured", "textured", "mixed"],
)
def test_shade_fragments_matches_scalar_shade(materials):
    random = np.random.default_rng(0)
    mesh = drawable(
        mesh_of(
            random.uniform(-0.5, 0.5, (FACE_COUNT, 3, 3)),
            materials,
            np.arange(FACE_COUNT) * len(materials) // FACE_COUNT,
            uvs=random.uniform(-1, 2, (FACE_COUNT, 3, 2)),
            colours=random.integers(128, 256, (FACE_COUNT, 3, 4)),
        )
    )
    camera = Cameras(GRID_POSES[40:41]).matrices()[0]
    points = mesh.vertices @ camera[:, :3].T + camera[:, 3]
    # Sorted by face, so that "mixed" has chunks with no, some and only textured fragments.
    faces = np.sort(random.integers(FACE_COUNT, size=FRAGMENT_COUNT))
    barycentrics = random.dirichlet(np.ones(3), FRAGMENT_COUNT)
    homogeneous = np.einsum("nc,nck->kn", barycentrics, points[mesh.faces[faces]])
    columns, rows = (homogeneous[:2] / homogeneous[2]).astype(np.int32)
    expected = np.array(
        [
            shade(mesh, camera, points, face, np.float32(column + 0.5), np.float32(row + 0.5))
            for face, column, row in zip(faces, columns, rows, strict=True)
        ]
    )

    fragments = allocate_fragments(FRAGMENT_COUNT + LANES)
    fragments.faces[:FRAGMENT_COUNT] = faces
    fragments.pixels[:FRAGMENT_COUNT] = rows << 16 | columns
    shade_fragments(mesh, camera, build_face_records(mesh), fragments, FRAGMENT_COUNT)

    actual = fragments.colours[:FRAGMENT_COUNT].view(np.uint8).reshape(-1, 4)
    np.testing.assert_allclose(actual, 255 * expected, atol=1)
    np.testing.assert_allclose(fragments.opacities[:FRAGMENT_COUNT], expected[:, 3], atol=2e-3)
