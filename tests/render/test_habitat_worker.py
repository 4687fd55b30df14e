"""The worker's life and death, with a stand-in for habitat-sim."""

import os
import pickle
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from activeview.assets.hm3d import hm3d_homes
from activeview.errors import ActiveViewError, DataError, SettingError
from activeview.render.camera import Cameras
from activeview.render.habitat import HabitatSimulator
from activeview.render.scenes import scene_cameras
from tests.assets.scans import write_scan

# A step ends at (the worker's process id, the goal's y, 0), after the mishap that its x asks for.
STAND_IN = """
import os, signal, sys, time
from types import SimpleNamespace as Anything
import numpy as np

print("a banner on standard output")
SimulatorConfiguration = CameraSensorSpec = Anything
agent = Anything(AgentConfiguration=Anything)
SensorType = Anything(COLOR=0, SEMANTIC=1, DEPTH=2)
Configuration = Vector3 = Vector4 = Matrix4 = lambda *values: values

class PathFinder:
    def load_nav_mesh(self, path):
        self.is_loaded = open(path, "rb").read(4) == b"TESM"

    def try_step(self, start, goal):
        if goal[0] == 1:
            print("last words", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        if goal[0] == 2:
            raise RuntimeError("no such thing")
        if goal[0] == 3:
            os.kill(os.getppid(), signal.SIGINT)
            time.sleep(5)
        return os.getpid(), goal[1], 0

class Simulator:
    def __init__(self, configuration):
        self.size = configuration[1][0].sensor_specifications[0].resolution

    def get_agent(self, number):
        return Anything(scene_node=Anything())

    def get_sensor_observations(self):
        blank = np.zeros(self.size)
        return {"COLOR": np.zeros((*self.size, 4), "uint8"), "SEMANTIC": blank, "DEPTH": blank}
"""


@pytest.fixture
def modules(tmp_path, monkeypatch):
    (tmp_path / "habitat_sim.py").write_text(STAND_IN)
    (tmp_path / "magnum.py").write_text("from habitat_sim import *")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return tmp_path


@pytest.fixture
def home(tmp_path):
    return hm3d_homes(write_scan(tmp_path / "val" / "00800-a").parents[1]).homes[0]


@pytest.fixture
def simulator(modules):
    simulator = HabitatSimulator(None)
    yield simulator
    simulator.close()


def ask(simulator, home, mishap=0, echo=0):
    process, echoed, _ = simulator.step(home, None, [(0, 0, 0)], [(mishap, echo, 0)], True)[0]
    assert echoed == echo
    return int(process)


def assert_gone(process):
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)


@pytest.mark.parametrize(
    ("mishap", "error", "cause"),
    [
        (1, ActiveViewError, "signal 9.*last words.*starts it again"),
        (2, ActiveViewError, "RuntimeError: no such thing"),
        (3, KeyboardInterrupt, None),
    ],
)
def test_after_a_failure_a_new_worker_starts(simulator, home, mishap, error, cause):
    first = ask(simulator, home)
    assert ask(simulator, home) == first
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(error, match=cause):
        ask(simulator, home, mishap)
    signal.signal(signal.SIGINT, before)
    assert_gone(first)
    assert ask(simulator, home, echo=7) != first


def test_a_worker_killed_while_idle_is_reported(simulator, home):
    os.kill(ask(simulator, home), signal.SIGKILL)
    with pytest.raises(ActiveViewError, match="signal 9"):
        ask(simulator, home)
    ask(simulator, home)


def test_a_missing_simulator_or_interpreter_names_the_setting(simulator, modules, home):
    (modules / "habitat_sim.py").write_text("import absent_module")
    with pytest.raises(ActiveViewError, match=r"absent_module.*habitat_python"):
        ask(simulator, home)
    lazy = HabitatSimulator(str(modules / "no-python"))
    with pytest.raises(SettingError, match=r"no-python cannot be run.*habitat_python"):
        ask(lazy, home)


def test_a_navmesh_that_did_not_load_is_never_queried(simulator, home):
    ask(simulator, home)
    home.navmesh_file.write_bytes(b"damaged")
    with pytest.raises(ActiveViewError, match="did not load"):
        ask(simulator, home)


def test_ids_that_are_all_zero_are_refused(simulator, home):
    scene = home.load()
    outside = scene_cameras([(0, 1, -9)], [(0, 0, 0, 1)], 20, 16)
    assert not simulator.frames(home, scene, outside).instance.any()
    for _ in range(2):
        with pytest.raises(DataError, match="id 0 everywhere"):
            simulator.frames(home, scene, scene_cameras([(0, 1, 0)], [(0, 0, 0, 1)], 20, 16))


def test_a_scaled_pose_is_refused(simulator, home):
    with pytest.raises(SettingError, match="rotation"):
        simulator.frames(home, None, Cameras(np.diag([2.0, 2, 2, 1])[None]))


def test_threads_share_a_worker_and_copies_do_not(simulator, home):
    with ThreadPoolExecutor(4) as pool:
        (process,) = set(pool.map(lambda echo: ask(simulator, home, echo=echo), range(100)))
    copy = pickle.loads(pickle.dumps(simulator))
    other = ask(copy, home)
    assert other != process
    del copy
    assert_gone(other)


PARENT = """
import os, pathlib, sys
from activeview.assets.hm3d import hm3d_homes
from activeview.render.habitat import HabitatSimulator

home, simulator = hm3d_homes(pathlib.Path(sys.argv[1])).homes[0], HabitatSimulator(None)
ask = lambda: simulator.step(home, None, [(0, 0, 0)], [(0, 0, 0)], True)[0, 0]
first = ask()
if not os.fork():
    sys.exit(int(ask() == first))
assert os.wait()[1] == 0 and ask() == first
if not os.fork():
    sys.stdin.read()
    os._exit(0)
print("ready", flush=True)
os.kill(os.getpid(), 9)
"""


def test_a_fork_gets_its_own_worker_and_a_worker_ends_with_its_parent(modules, home):
    """The parent is killed while a child of its lives on. Only the worker holds the FIFO open."""
    os.mkfifo(modules / "fifo")
    with (modules / "habitat_sim.py").open("a") as file:
        file.write(f"held = open({str(modules / 'fifo')!r}, 'w')\n")
    fifo = os.open(modules / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    command = [sys.executable, "-c", PARENT, str(modules)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"ready\n"
        assert select.select([fifo], [], [], 60)[0] and os.read(fifo, 1) == b""
    os.close(fifo)
