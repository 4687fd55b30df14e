"""The worker process that holds habitat-sim: its start, its requests and its end."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from activeview.errors import ActiveViewError, SettingError

SCRIPT = Path(__file__).with_name("habitat_worker.py")
_QUIET = {"MAGNUM_LOG": "quiet", "HABITAT_SIM_LOG": "quiet"}
_NAME_ONE = "set habitat_python to an interpreter that can import habitat_sim"
_DO_WITHOUT = 'or leave out simulator="habitat" to use the built-in renderer'


class WorkerProcess:
    """Serves the process that made it until a request fails or it is closed."""

    def __init__(self, python: str | None) -> None:
        self.python = os.path.expanduser(python) if python else sys.executable
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._connection, theirs = Pipe()
        try:
            with theirs:
                self._process = subprocess.Popen(
                    [self.python, SCRIPT, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=[theirs.fileno()],
                    env=_QUIET | dict(os.environ),
                    start_new_session=True,  # Ctrl-C is for the parent to handle
                )
        except OSError as error:
            self._log.close()
            raise SettingError(
                f"{self.python} cannot be run ({error.strerror}): {_NAME_ONE}"
            ) from error
        self._end = weakref.finalize(self, _end, self._process)

    @property
    def open(self) -> bool:
        return not self._connection.closed

    def ask(self, call: str, **arguments: object) -> list[bytes]:
        try:
            self._connection.send_bytes(json.dumps({"call": call, **arguments}).encode())
            reply = json.loads(self._connection.recv_bytes())
            if "error" in reply:
                raise self._failure(reply["error"], reply["started"])
            return [self._connection.recv_bytes() for _ in range(reply["arrays"])]
        except (EOFError, OSError):
            error = self._failure(self._last_words(), started=True)
            self.close()
            raise error from None
        except BaseException:
            self.close()  # after an interrupt, the next request would get this one's reply
            raise

    def close(self) -> None:
        self._end()
        self.disown()

    def disown(self) -> None:
        """Let go of the worker without ending it, as a forked child must."""
        self._end.detach()
        self._process.poll()  # in a child, this marks it as not ours to wait for
        self._connection.close()
        self._log.close()

    def _last_words(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        code = self._process.returncode or 0
        ending = (
            f"on signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"with code {code}"
        )
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 600))
        printed = " ".join(self._log.read().decode(errors="replace").split())
        return f"its process ended {ending}" + (f' after printing "{printed}"' if printed else "")

    def _failure(self, cause: str, started: bool) -> ActiveViewError:
        if not started:
            return ActiveViewError(
                f"{self.python} cannot import habitat_sim ({cause}): {_NAME_ONE}, {_DO_WITHOUT}"
            )
        return ActiveViewError(
            f"habitat-sim failed under {self.python}: {cause.rstrip('.')}. "
            "The next call starts it again. If this repeats, check free memory, the scene's files "
            f"and that EGL works, {_DO_WITHOUT}"
        )


def _end(process: subprocess.Popen) -> None:
    process.kill()
    process.wait()
