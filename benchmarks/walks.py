"""Replay the walks and snap queries that habitat-sim recorded, and print the errors.

python benchmarks/walks.py FOLDER    # which holds walks.json and the navmesh that it names
"""

import json
import sys
from pathlib import Path

import numpy as np
import tyro

from activeview.assets.detour import read_navmesh
from activeview.assets.navmesh import NavMesh

TOLERANCE = 0.02


def replay(navmesh: NavMesh, walk: dict, key: str, stride: float) -> list[tuple[float, bool]]:
    """Each step's error, and whether we agree that it collided. Errors carry over.

    Without sliding the last bit decides between sticking and slipping, so this rounds as
    habitat-sim's agent does, whose turns are moves of no length.
    """
    place, results = np.float32([walk["start"]["position"]]), []
    for step in walk[key]:
        collided = False
        if not step["action"].startswith("look"):
            _, y, _, w = np.float32(step["rotation_xyzw"])
            length = np.float32(stride if step["action"] == "move_forward" else 0)
            goal = place - np.float32([2 * y * w, 0, 1 - 2 * y * y]) * length
            end = navmesh.step(place, goal, slide=key == "steps")
            collided = np.square(end - place).sum() + 1e-5 < np.square(goal - place).sum()
            place = goal + (end - goal)
        error = np.linalg.norm(place - np.float32(step["position"]))
        results.append((error, collided == step["collided"]))
    return results


def main(folder: Path, /) -> None:
    """Exits with 1 if a position is over 2 cm out, or an island differs."""
    record = json.loads((folder / "walks.json").read_text())
    navmesh = read_navmesh((folder / record["navmesh"]["file"]).read_bytes())
    stride, passed = record["actions"]["move_forward"], True
    for key in ("steps", "steps_without_sliding"):
        steps = [step for walk in record["walks"] for step in replay(navmesh, walk, key, stride)]
        errors, agreed = np.transpose(steps)
        passed &= errors.max() <= TOLERANCE
        print(
            f"{key}: worst error {errors.max() * 1000:.3f} mm; "
            f"collisions agree on {agreed.sum():.0f} of {len(steps)} steps"
        )

    queries = record["points"]
    snapped, islands = navmesh.snap([query["point"] for query in queries])
    expected = np.array([query["snap_point"] or [np.nan] * 3 for query in queries])
    same = islands == [-1 if query["snap_point"] is None else query["island"] for query in queries]
    worst = np.nanmax(np.linalg.norm(snapped - expected, axis=1))
    print(
        f"snap: worst error {worst * 1000:.3f} mm; islands agree on {same.sum()} of {len(same)} "
        f"queries, {np.isnan(expected[:, 0]).sum()} of them out of reach"
    )
    areas = record["navmesh"]["island_areas"]
    print(f"island areas: {navmesh.island_areas.round(4).tolist()} m², recorded {areas}")
    passed &= len(areas) == len(navmesh.island_areas) and np.allclose(navmesh.island_areas, areas)
    sys.exit(0 if passed and worst <= TOLERANCE and same.all() else 1)


if __name__ == "__main__":
    tyro.cli(main)
