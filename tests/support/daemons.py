"""Background processes that cannot outlive the test run, even when that is killed."""

import os
import random
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.waiting import wait_until

# The command replaces the shell and keeps its pid. A watcher in the same process group waits
# for the end of the lifeline on stdin, which the kernel closes however its holder dies.
TETHER = (
    'exec 3<&0; (trap "" TERM INT; read _ <&3; kill -KILL 0) >/dev/null 2>&1 & '
    'exec "$@" 3<&- </dev/null'
)
# Below the ephemeral range, so no outgoing connection takes the port while its server restarts.
PORTS = range(20_000, 32_000)

_handed_out: set[int] = set()


def free_port() -> int:
    # A JVM binds its port seconds after the probe, so each worker draws from a share of its own.
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    while True:
        port = random.SystemRandom().choice(PORTS[worker % workers :: workers])
        if port in _handed_out:
            continue
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            _handed_out.add(port)
            return port


def listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Daemon:
    """Runs `command` with its output appended to `log`, until killed or this process ends.

    With `lifeline`, a pipe's reading end, it lasts until that pipe's writer is gone instead.
    """

    def __init__(self, command, log: Path, *, cwd=None, env=None, lifeline=subprocess.PIPE):
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                ["sh", "-c", TETHER, "sh", *map(str, command)],
                stdin=lifeline,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=cwd,
                env=env,
                start_new_session=True,
            )
        self._swept = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, condition, what, timeout=120.0):
        """Like `waiting.wait_until`, but gives up when the process ends, and shows its log."""

        def met():
            was_running = self.running
            result = condition()
            assert result or was_running, (
                f"exited with {self.process.returncode} before {what}:\n{self.output()[-4000:]}"
            )
            return result

        return wait_until(met, lambda: f"{what}\n{self.output()[-4000:]}\n", timeout=timeout)

    def wait(self, timeout=90.0) -> int:
        wait_until(
            lambda: not self.running, lambda: f"an exit\n{self.output()[-4000:]}\n", timeout=timeout
        )
        return self.process.returncode

    def terminate(self, timeout=90.0) -> int:
        """Sends SIGTERM and returns the exit status."""
        self.process.terminate()
        try:
            return self.wait(timeout)
        finally:
            self.kill()

    def kill(self) -> None:
        """Sends SIGKILL to the process and all that it started."""
        # Once only: the watcher keeps the group's id ours until then, and no longer.
        if not self._swept:
            self._swept = True
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        if self.process.stdin:
            self.process.stdin.close()
