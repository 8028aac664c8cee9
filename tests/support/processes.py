"""The `enforcer` command, run as a user runs it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
from click.testing import CliRunner, Result
from prometheus_client.parser import text_string_to_metric_families

from enforcer.cli.main import main
from tests.support.daemons import Daemon, free_port

ENFORCER = (sys.executable, "-m", "enforcer")


def run_cli(*arguments, env=None, cwd=None, input=None, timeout=180) -> subprocess.CompletedProcess:
    """In a process of its own. Fails the test on a traceback."""
    done = subprocess.run(
        [*ENFORCER, *map(str, arguments)],
        capture_output=True,
        text=True,
        input=input or "",
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=timeout,
    )
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


def invoke(*arguments, env=None, input=None) -> Result:
    """In this process, which saves the interpreter's start. Exceptions reach the test."""
    words = list(map(str, arguments))
    return CliRunner().invoke(main, words, env=env, input=input, catch_exceptions=False)


class RelayProcess(Daemon):
    """`enforcer run ARGUMENTS…`. The `start_relay` fixture supplies `namespace` and `log`."""

    def __init__(
        self,
        *arguments,
        bootstrap: str,
        namespace: str,
        log: Path,
        registry: str | None = None,
        instance: str = "relay-1",
        create_topics: bool = True,
        env=None,
    ):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self.namespace = namespace
        self._environment = os.environ | {"PYTHONFAULTHANDLER": "1"} | (env or {})
        self._command = [
            *(*ENFORCER, "run", *arguments),
            *("--bootstrap", bootstrap, "--namespace", namespace),
            *("--instance-id", instance, "--listen", address),
            *(("--registry", registry) if registry else ()),
            *(("--create-topics",) if create_topics else ()),
        ]
        self._http = httpx.Client(base_url=self.url, timeout=30, verify=False)
        super().__init__(self._command, log, env=self._environment)

    def restart(self):
        """SIGKILL, if it still runs, then the same command again. The log goes on."""
        self.kill()
        super().__init__(self._command, self.log, env=self._environment)
        return self

    def gauges(self) -> list[str]:
        """The samples that show a hold or a lag."""
        metrics = self.get("/metrics")
        return [
            line
            for line in (metrics.text if metrics else "").splitlines()
            if line.startswith(("enforcer_paused", "enforcer_lag")) and not line.endswith(" 0.0")
        ]

    def autopsy(self) -> str:
        """Ends it, and tells its state, its last lines and where each of its threads stood."""
        last_lines, told = self.output()[-4000:], len(self.output())
        if not self.running:
            return f"{self.log.name} had ended with {self.process.returncode}\n{last_lines}"
        gauges = self.gauges()
        self.process.send_signal(signal.SIGABRT)
        with suppress(subprocess.TimeoutExpired):  # it may be stopped
            self.process.wait(10)
        self.kill()
        stacks = self.output()[told:]
        return "\n".join([f"{self.log.name} was running", *gauges, stacks, last_lines])

    def get(self, path: str, **options) -> httpx.Response | None:
        """None while nothing listens."""
        with suppress(httpx.TransportError):
            return self._http.get(path, **options)
        return None

    def wait_until_ready(self):
        self.wait_until(lambda: (got := self.get("/readyz")) and got.is_success, "/readyz")
        return self

    def logs(self, containing: str = "") -> list[dict]:
        """The JSON lines so far whose text has `containing`."""
        whole_lines = self.output().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if line[:1] == "{" and containing in line]

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels; 0 if there is none."""
        response = self.get("/metrics")
        return sum(
            sample.value
            for family in text_string_to_metric_families(response.text if response else "")
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )
