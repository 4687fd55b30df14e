"""Frames of a starter home with colour and instance ids, beside pyrender and habitat-sim.

habitat-sim is timed if ACTIVEVIEW_HABITAT_PYTHON names an interpreter that has it.
"""

import json
import math
import os
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from activeview.assets.scene import Home, Scene
from activeview.render import habitat_worker
from activeview.render.scenes import NEAR, render_scene, render_scene_frames, scene_cameras
from benchmarks.speed.harness import Row, Scope, Timing, isolated, repeated

SIZE, UNIT = (800, 640), "views rendered"
_POSES, _EYE_HEIGHT, _FINE = 12, 1.0, 1_000_000

# Under habitat-sim's interpreter, so that no frame crosses a pipe. It draws no depth.
_HABITAT = """
import json, os, runpy, sys, time
job = json.loads(sys.argv[1])
worker = runpy.run_path(job["worker"])["Worker"]()
worker.load(**job["load"], sensors=("COLOR", "SEMANTIC"))
def draw():
    return [worker.observe(pose) for pose in job["poses"]][-1]["SEMANTIC"]
worker.numpy.save(job["pictures"], draw())
count, start = 0, time.perf_counter()
while not count or time.perf_counter() - start < job["seconds"]:
    draw()
    count += len(job["poses"])
seconds = time.perf_counter() - start
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) / 1024
print(json.dumps([count, seconds, peak]), flush=True)
os._exit(0)
"""


def rows(scope: Scope) -> Iterator[Row]:
    seconds, poses = scope.size(3, 0), scope.scratch / "poses.npz"
    mine, theirs = scope.scratch / "ours.npy", scope.scratch / "peer.npy"
    singly, batched = isolated(time_ours, poses, scope.size(_POSES, 2), 0, seconds, mine)
    size = f"starter home, {SIZE[0]} x {SIZE[1]}"
    peers = {"pyrender": time_pyrender}
    if os.environ.get("ACTIVEVIEW_HABITAT_PYTHON"):
        peers["habitat-sim"] = time_habitat
    for name, measure in peers.items():
        peer = isolated(measure, poses, seconds, theirs)
        note = f"ids agree on {(np.load(mine) == np.load(theirs)).mean():.2%} of a frame"
        yield Row("Room frames", "render_scene", size, singly, UNIT, name, peer, note)
        yield Row("Room frames", "render_scene_frames", size, batched, UNIT, name, peer)
    if scope.quick:
        return
    timings = isolated(time_ours, poses, _POSES, _FINE, seconds, mine)
    for interface, timing in zip(("render_scene", "render_scene_frames"), timings, strict=True):
        yield Row("Room frames", interface, f"the same, cut into {_FINE:,} triangles", timing, UNIT)


def _home() -> Home:
    from activeview.assets.homes import starter_homes

    return next(home for home in starter_homes("starter:full").homes if home.split == "test")


def time_ours(
    poses: Path, count: int, triangles: int, seconds: float, pictures: Path
) -> list[Timing]:
    """A frame at a time, and all in one call. It picks the poses, which the peers then read."""
    scene, random = _home().load(), np.random.default_rng(0)
    floor = scene.navmesh.triangles
    places = floor[random.integers(len(floor), size=count)].mean(axis=1) + np.array(
        [0, _EYE_HEIGHT, 0]
    )
    halves = random.uniform(0, np.pi, count)
    turns = np.c_[0 * halves, np.sin(halves), 0 * halves, np.cos(halves)]
    np.savez(poses, places, turns)
    scene = subdivided(scene, triangles) if triangles else scene
    cameras = scene_cameras(places, turns, *SIZE)

    def singly() -> None:
        for place, turn in zip(places, turns, strict=True):
            render_scene(scene, place, turn, *SIZE)

    np.save(pictures, render_scene(scene, places[-1], turns[-1], *SIZE).instance)
    ways = (singly, lambda: render_scene_frames(scene, cameras))
    return [repeated(way, count, seconds) for way in ways]


def subdivided(scene: Scene, count: int) -> Scene:
    """The same surfaces in `count` triangles, by cutting faces in two across their longest side."""
    mesh, labels = scene.mesh, scene.labels
    assert np.array_equal(mesh.faces, labels.faces), "the labels must lie on the mesh's faces"
    label_uvs = labels.uvs if labels.textures else mesh.uvs
    corners = np.concatenate([mesh.vertices[mesh.faces], mesh.uvs, label_uvs], axis=2)
    source = np.arange(len(corners))
    while len(source) < count:
        sides = np.linalg.norm(corners[..., :3] - np.roll(corners[..., :3], -1, axis=1), axis=2)
        cut = np.argsort(-sides.max(axis=1))[: min(len(source) // 4 + 1, count - len(source))]
        a, b, c = (corners[cut, (sides[cut].argmax(axis=1) + turn) % 3] for turn in range(3))
        corners[cut] = np.stack([a, (a + b) / 2, c], axis=1)
        corners = np.r_[corners, np.stack([(a + b) / 2, b, c], axis=1)]
        source = np.r_[source, source[cut]]
    order = np.argsort(source, kind="stable")  # a face's parts keep its place in the file
    corners, source = corners[order], source[order]
    shape = {
        "vertices": corners[..., :3].reshape(-1, 3),
        "faces": np.arange(3 * len(source), dtype=np.int32).reshape(-1, 3),
        "one_sided": mesh.one_sided[source],
    }
    fine = replace(
        mesh,
        **shape,
        uvs=corners[..., 3:5],
        colours=mesh.colours[source] if mesh.colours.size else mesh.colours,
        face_material=mesh.face_material[source],
    )
    ids = {"corner_ids": labels.corner_ids[source], "face_texture": labels.face_texture[source]}
    fine_labels = replace(labels, **shape, **ids, uvs=corners[..., 5:])
    return replace(scene, labels=fine_labels, read_mesh=lambda: fine)


def time_pyrender(poses: Path, seconds: float, pictures: Path) -> Timing:
    """A flat colour pass with a draw call for each texture, and a pass with one for each id.

    The meshes are indexed, and uploaded once.
    """
    from activeview.render.labelling import label_arrays
    from activeview.render.pyrender_backend import Pyrender

    window = Pyrender()._window
    import pyrender

    scene, cameras = _home().load(), scene_cameras(*np.load(poses).values(), *SIZE)
    mesh, flags = scene.mesh, pyrender.RenderFlags
    window.viewport_width, window.viewport_height = SIZE
    tints = np.array([(*material.colour, 1) for material in mesh.materials])[mesh.face_material]
    tints = tints[:, None] * (mesh.colours / 255 if mesh.colours.size else np.ones((3, 1)))
    corners = np.dstack([mesh.vertices[mesh.faces], mesh.uvs, tints]).astype(np.float32)

    def part(faces: np.ndarray, fields: int, **material: object) -> pyrender.Mesh:
        chosen = corners[faces, :, :fields].reshape(-1, fields)
        points, indices = np.unique(chosen, axis=0, return_inverse=True)
        primitive = pyrender.Primitive(
            points[:, :3],
            texcoord_0=points[:, 3:5] if material else None,
            color_0=points[:, 5:] if fields > 3 else None,
            indices=indices.reshape(-1, 3),
            material=pyrender.MetallicRoughnessMaterial(**material),
        )
        drawn = pyrender.Mesh([primitive])
        drawn._bounds = np.zeros((2, 3))  # pyrender would use np.infty
        return drawn

    # One scene, since pyrender frees the meshes of any other.
    world, painted, labelled = pyrender.Scene(bg_color=np.zeros(4)), [], {}
    texture_of = np.array([id(m.texture) for m in mesh.materials])[mesh.face_material]
    for key, texture in {id(m.texture): m.texture for m in mesh.materials}.items():
        if (texture_of == key).any():
            material = {} if texture is None else {"baseColorTexture": texture}
            painted.append(world.add(part(texture_of == key, 9, **material)))
    ids = label_arrays(scene.labels).face_ids[1:].clip(0)
    for instance in np.unique(ids).tolist():
        labelled[world.add(part(ids == instance, 3))] = (instance & 255, instance >> 8, 0)
    camera = world.add(pyrender.PerspectiveCamera(math.radians(cameras.fov), cameras.near, 1000.0))

    def draw(poses: np.ndarray) -> np.ndarray:
        for pose in poses:
            world.set_pose(camera, pose)
            for labelling in (False, True):
                for node in (*painted, *labelled):
                    node.mesh.is_visible = (node in labelled) == labelling
                frame = window.render(world, flags.SEG if labelling else flags.FLAT, labelled)[0]
        return frame

    np.save(pictures, draw(cameras.poses[-1:]) @ [1, 256, 0])
    return repeated(lambda: draw(cameras.poses), len(cameras), seconds)


def time_habitat(poses: Path, seconds: float, pictures: Path) -> Timing:
    from activeview.render.habitat import one_scene_dataset
    from activeview.render.habitat_export import export_scene

    home, folder = _home(), pictures.parent
    dataset = one_scene_dataset(folder, export_scene(home.load(), home.digest(), folder), True)
    job = {
        "worker": habitat_worker.__file__,
        "load": {**dataset, "size": SIZE[::-1], "hfov": 90.0, "near": NEAR},
        "poses": scene_cameras(*np.load(poses).values(), *SIZE).poses.tolist(),
        "seconds": seconds,
        "pictures": str(pictures),
    }
    python = os.path.expanduser(os.environ["ACTIVEVIEW_HABITAT_PYTHON"])
    quiet = os.environ | {"HABITAT_SIM_LOG": "quiet", "MAGNUM_LOG": "quiet"}
    printed = subprocess.check_output([python, "-c", _HABITAT, json.dumps(job)], env=quiet)
    return Timing(*json.loads(printed.splitlines()[-1]))
