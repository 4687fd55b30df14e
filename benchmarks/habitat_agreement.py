"""Compare habitat-sim, in its worker, with its own records and with the built-in simulator.

python benchmarks/habitat_agreement.py FOLDER --habitat-python PATH

FOLDER holds a scene, and frames/poses.json with the frames that habitat-sim recorded there.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from PIL import Image

from activeview.assets.hm3d import hm3d_homes
from activeview.assets.homes import starter_homes
from activeview.assets.navmesh import NavMesh
from activeview.render.habitat import HabitatSimulator
from activeview.render.scenes import SceneFrame, render_scene_frames, scene_cameras


def report(name: str, theirs: SceneFrame, expected: SceneFrame) -> None:
    print(
        f"{name}: ids agree on {(theirs.instance == expected.instance).mean():.3%}, "
        f"depth within 1 cm on {(np.abs(theirs.depth - expected.depth) < 0.01).mean():.3%}, "
        f"mean colour error {np.abs(theirs.rgb.astype(np.int16) - expected.rgb).mean():.2f}"
    )


def places(navmesh: NavMesh, rng: np.random.Generator, count: int) -> np.ndarray:
    triangles = navmesh.triangles[rng.integers(len(navmesh.triangles), size=count)]
    return np.einsum("nc,ncx->nx", rng.dirichlet([1, 1, 1], count), triangles)


def main(folder: Path, /, habitat_python: str | None = None, homes: int = 3) -> None:
    simulator, rng = HabitatSimulator(habitat_python), np.random.default_rng(0)
    record = json.loads((folder / "frames/poses.json").read_text())
    frames, size = record["frames"], (record["width"], record["height"])
    poses = (
        [frame[key] for frame in frames] for key in ("camera_position", "camera_rotation_xyzw")
    )
    cameras = scene_cameras(*poses, *size, record["hfov_degrees"])

    def recorded(kind: str) -> np.ndarray:
        return np.stack([Image.open(folder / f"frames/{f['id']}_{kind}.png") for f in frames])

    home = hm3d_homes(folder).homes[0]
    scene, plain = home.load(), folder / record["scene"]
    for kind, path in (("rgb", plain), ("rgb_basis", plain.with_suffix(".basis.glb"))):
        expected = SceneFrame(recorded(kind), recorded("instance"), recorded("depth") / 1000)
        theirs = simulator.frames(replace(home, colour_file=path), scene, cameras)
        report(f"{path.name}, against the record", theirs, expected)

    for slide in (True, False):
        starts, errors = places(scene.navmesh, rng, 5000), []
        for angles in rng.uniform(0, 2 * np.pi, (10, len(starts))):
            goals = starts + 0.25 * np.c_[np.cos(angles), 0 * angles, np.sin(angles)]
            ends = simulator.step(home, scene, starts, goals, slide)
            errors += [np.linalg.norm(ends - scene.navmesh.step(starts, goals, slide), axis=1)]
            starts = ends
        print(
            f"random steps, slide={slide}: {np.less(errors, 0.001).sum()} of {np.size(errors)} "
            f"end within 1 mm of ours; worst {np.max(errors) * 1000:.3f} mm"
        )

    for made in starter_homes("starter:full").homes[:homes]:
        scene, halves = made.load(), rng.uniform(0, np.pi, 8)
        turns = np.c_[0 * halves, np.sin(halves), 0 * halves, np.cos(halves)]
        cameras = scene_cameras(places(scene.navmesh, rng, 8) + np.array([0, 1, 0]), turns, *size)
        theirs = simulator.frames(made, scene, cameras)
        report(f"{made.key}, against ours", theirs, render_scene_frames(scene, cameras))


if __name__ == "__main__":
    tyro.cli(main)
