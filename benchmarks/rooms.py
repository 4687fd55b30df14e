"""Compare rendered rooms with the frames that habitat-sim recorded in them.

python benchmarks/rooms.py HOUSE
"""

import json
import sys
from pathlib import Path

import numpy as np
import tyro
from PIL import Image

from activeview.assets import load_scene
from activeview.errors import ActiveViewError
from activeview.render import Cameras
from activeview.render.scenes import render_scene_frames, scene_cameras


def recorded(house: Path, names: list[str], kind: str) -> np.ndarray:
    return np.array([Image.open(house / "frames" / f"{name}_{kind}.png") for name in names])


def report_agreement(house: Path, names: list[str], file: Path, cameras: Cameras) -> None:
    frames = render_scene_frames(load_scene(file), cameras)
    colours = recorded(house, names, "rgb_basis" if ".basis" in file.name else "rgb")
    ids = (frames.instance == recorded(house, names, "instance")).mean(axis=(1, 2))
    depth = (abs(frames.depth - recorded(house, names, "depth") / 1000) <= 0.01).mean(axis=(1, 2))
    error = abs(frames.rgb - colours.astype(np.int16)).mean(axis=(1, 2, 3))
    print(
        f"  {file.name:24}ids {ids.mean():.3%} ({ids.min():.3%}), depth within 1 cm "
        f"{depth.mean():.3%} ({depth.min():.3%}), colour error {error.mean():.2f} "
        f"({error.max():.2f})"
    )


def main(house: Path, /) -> None:
    """Check the room renderer.

    Args:
        house: A folder with one scene in HM3D's layout, and recorded `frames`.
    """
    house = house.resolve()
    basis = next(house.glob("*/*.basis.glb"), None)
    if basis is None or not (house / "frames" / "poses.json").exists():
        sys.exit(f"{house} must hold frames/poses.json and a scene's folder")
    plain = basis.with_name(basis.name.replace(".basis", ""))
    record = json.loads((house / "frames" / "poses.json").read_text())
    names, positions, turns = (
        [frame[key] for frame in record["frames"]]
        for key in ("id", "camera_position", "camera_rotation_xyzw")
    )
    size = (record["width"], record["height"])
    cameras = scene_cameras(positions, turns, *size)
    print(
        f"Agreement with habitat-sim: mean (worst) of {len(names)} frames at {size[0]} x {size[1]}"
    )
    for file in (plain, basis):
        report_agreement(house, names, file, cameras)


if __name__ == "__main__":
    try:
        tyro.cli(main)
    except (ActiveViewError, OSError) as error:
        sys.exit(str(error))
