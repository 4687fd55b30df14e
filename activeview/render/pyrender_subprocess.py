"""pyrender in a new interpreter, for a process that was forked after OpenGL was initialized.

The driver's threads do not exist in a forked child, so any OpenGL call there can block forever.
"""

import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import numpy as np

from activeview.assets.mesh import Mesh
from activeview.errors import ActiveViewError
from activeview.render.camera import Cameras
from activeview.render.pyrender_backend import Pyrender, PyrenderBase, is_opengl_inherited


def create_pyrender() -> PyrenderBase:
    """Return a pyrender back end that works in the calling process."""
    return PyrenderSubprocess() if is_opengl_inherited() else Pyrender()


class PyrenderSubprocess(PyrenderBase):
    """Forwards each render call to a subprocess, which is restarted after a failed call."""

    def __init__(self) -> None:
        self._start_process()

    def _start_process(self) -> None:
        self._sent_mesh: Mesh | None = None
        self._connection, child_connection = Pipe()
        # Not multiprocessing.Process, which AsyncVectorEnv's daemonic workers may not start.
        with child_connection:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(child_connection.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[child_connection.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Only the caller receives Ctrl-C.
            )

    def _render(self, mesh: Mesh, cameras: Cameras, depth: bool) -> np.ndarray:
        if self._connection.closed:
            self._start_process()
        try:
            self._connection.send((None if mesh is self._sent_mesh else mesh, cameras, depth))
            frames = self._connection.recv()
        except BaseException as error:
            # After an interrupt, the next request would otherwise receive this request's reply.
            self._connection.close()
            self._process.kill()
            exit_code = self._process.wait()
            if isinstance(error, EOFError | ConnectionError):
                raise ActiveViewError(
                    f"the pyrender subprocess of a forked worker exited with code {exit_code}: "
                    "check the free memory, or use the default renderer"
                ) from error
            raise
        self._sent_mesh = mesh
        return frames


def serve_requests(connection: Connection) -> None:
    """Reply to `(mesh, cameras, depth)` requests until `connection` closes.

    A `mesh` of None repeats the previous mesh, which is already uploaded.
    """
    renderer = Pyrender()
    with suppress(EOFError, ConnectionError):
        while True:
            new_mesh, cameras, depth = connection.recv()
            if new_mesh is not None:
                mesh = new_mesh
            render = renderer.depth if depth else renderer.colour
            connection.send(render(mesh, cameras))


if __name__ == "__main__":
    serve_requests(Connection(int(sys.argv[1])))
