"""Runs habitat-sim for `HabitatSimulator`, as a script under the user's interpreter.

That may be Python 3.9 without activeview. A request is JSON. Its reply is JSON with an error or
the number of arrays, and then their raw bytes. The script ends when the other end closes.
"""

import json
import os
import sys
import traceback
from functools import lru_cache
from multiprocessing.connection import Connection
from typing import Any

SENSORS = ("COLOR", "SEMANTIC", "DEPTH")


class Worker:
    def __init__(self) -> None:
        import habitat_sim
        import magnum
        import numpy

        self.habitat, self.magnum, self.numpy = habitat_sim, magnum, numpy
        self.simulator: Any = None
        self.pathfinder = lru_cache(64)(self.read_pathfinder)

    def load(
        self,
        config: str,
        scene: str,
        size: list,
        hfov: float,
        near: float,
        sensors: tuple = SENSORS,
    ) -> list:
        habitat = self.habitat
        if self.simulator is not None:  # two at once can abort the process
            self.simulator.close()
            self.simulator = None
        settings = habitat.SimulatorConfiguration()
        settings.scene_dataset_config_file, settings.scene_id = config, scene
        settings.gpu_device_id = -1  # EGL's first device; any other number needs an NVIDIA card
        settings.enable_physics = False
        agent = habitat.agent.AgentConfiguration()
        agent.sensor_specifications = []
        for kind in sensors:
            sensor = habitat.CameraSensorSpec()
            sensor.uuid, sensor.sensor_type = kind, getattr(habitat.SensorType, kind)
            sensor.resolution, sensor.position = size, [0.0, 0.0, 0.0]
            sensor.hfov, sensor.near, sensor.far = hfov, near, 1000.0
            agent.sensor_specifications.append(sensor)
        os.chdir(os.path.dirname(config))  # habitat-sim reads its defaults from ./data
        self.simulator = habitat.Simulator(habitat.Configuration(settings, [agent]))
        os.chdir("/")
        return []

    def observe(self, pose: list) -> dict:
        # The whole pose goes on the body, since an agent's state cannot keep a pitch.
        columns = [self.magnum.Vector4(*column) for column in zip(*pose)]  # noqa: B905
        self.simulator.get_agent(0).scene_node.transformation = self.magnum.Matrix4(*columns)
        return self.simulator.get_sensor_observations()

    def frame(self, pose: list) -> list:
        seen = self.observe(pose)
        return [seen["COLOR"], seen["SEMANTIC"].astype("uint32"), seen["DEPTH"].astype("float32")]

    def read_pathfinder(self, navmesh: str, stamp: str) -> Any:
        pathfinder = self.habitat.PathFinder()
        pathfinder.load_nav_mesh(navmesh)
        if not pathfinder.is_loaded:  # a query would now crash
            raise OSError(f"the navmesh {navmesh} did not load")
        return pathfinder

    def step(self, navmesh: str, stamp: str, starts: list, goals: list, slide: bool) -> list:
        pathfinder, vector = self.pathfinder(navmesh, stamp), self.magnum.Vector3
        move = pathfinder.try_step if slide else pathfinder.try_step_no_sliding
        ends = [list(move(vector(*a), vector(*b))) for a, b in zip(starts, goals)]  # noqa: B905
        return [self.numpy.array(ends, "float32")]


def serve(connection: Connection) -> None:
    worker = None
    while True:
        request = json.loads(connection.recv_bytes())
        try:
            worker = worker or Worker()
            arrays = getattr(worker, request.pop("call"))(**request)
            reply: dict = {"arrays": len(arrays)}
        except Exception as error:
            traceback.print_exc()
            arrays, reply = (
                [],
                {"error": f"{type(error).__name__}: {error}", "started": bool(worker)},
            )
        connection.send_bytes(json.dumps(reply).encode())
        for array in arrays:
            connection.send_bytes(array.tobytes())


if __name__ == "__main__":
    # The modules beside this one must not hide any that habitat-sim imports.
    sys.path = [path for path in sys.path if path != os.path.dirname(os.path.realpath(__file__))]
    try:
        serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        os._exit(0)  # habitat-sim's destructors can crash or hang
