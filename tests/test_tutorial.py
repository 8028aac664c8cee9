"""docs/tutorial.md, typed into one shell, against the cluster that `make cluster` starts."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.support import kafka, local_cluster
from tests.support.daemons import Daemon, free_port, listening
from tests.support.requirements import require_program

ROOT = Path(__file__).parents[1]
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
SHELL = """
trap 'echo "exited with $?"' ERR
for step in "$0"/{0..99}; do
  until [ -e "$step.sh" ]; do sleep 0.05; done
  . "$step.sh" >"$step.out" 2>&1
  touch "$step.done"
done
"""


class Terminal(Daemon):
    """One bash, so that a step's variables, directory and jobs last into the next."""

    def __init__(self, folder: Path, environment):
        self._folder, self._typed = folder, 0
        super().__init__(["bash", "-c", SHELL, folder], folder / "log", cwd=folder, env=environment)

    def type(self, commands: str) -> str:
        step = self._folder / str(self._typed)
        self._typed += 1
        step.write_text(commands)
        step.rename(step.with_suffix(".sh"))
        self.wait_until(step.with_suffix(".done").exists, commands)
        return step.with_suffix(".out").read_text()


@pytest.fixture
def ports():
    """A free port for each that the tutorial names."""
    return {printed: free_port() for printed in ("9092", "8081", "9464", "9500")}


@pytest.fixture
def cluster(tmp_path, ports):
    require_program("java")
    require_program("mvn")
    command = [sys.executable, "-m", local_cluster.__name__]
    command += ["--kafka-port", ports["9092"], "--registry-port", ports["8081"]]
    with Daemon(command, tmp_path / "cluster.log", cwd=ROOT) as daemon:
        daemon.wait_until(lambda: "Ready" in daemon.output(), "the cluster", timeout=240)
        yield daemon


def test_the_tutorial_runs_as_printed(cluster, ports, tmp_path):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    page = re.sub(rf"\b({'|'.join(ports)})\b", lambda port: str(ports[port[0]]), page)
    assert re.search(r"^export .*", cluster.output(), re.M)[0] in page.splitlines()
    activate = tmp_path / ".venv" / "bin" / "activate"
    activate.parent.mkdir(parents=True)
    activate.write_text(f'PATH="{Path(sys.executable).parent}:$PATH"')
    environment = {"ENFORCER_LISTEN": f"127.0.0.1:{ports['9464']}", "TMPDIR": str(tmp_path)}
    bootstrap = f"127.0.0.1:{ports['9092']}"

    with Terminal(tmp_path, os.environ | environment) as terminal:
        for commands, shown in STEP.findall(page):
            output = terminal.type(commands)
            statuses = set(re.findall(r"exited with (\d+)", output))
            assert statuses == set(re.findall(r"# exits with (\d+)", commands)), output
            assert re.search(".*".join(map(re.escape, shown.split("…"))), output, re.S), output
            if "dlq replay" in commands:  # a reader is slower than the relay, but this test is not
                published = kafka.read_all(bootstrap, "trips", at_least=2)
        assert len(published) == 2
        assert listening(ports["9464"])
        assert "exited with" not in terminal.type("kill %1 && wait $!")

    cluster.process.send_signal(signal.SIGINT)
    assert cluster.wait() == 0, cluster.output()
    assert not any(map(listening, ports.values()))
