"""The harness's own promises: it never hides a missing service, and leaves no process behind."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.support.daemons import Daemon, free_port, listening
from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]

TETHERED_SERVER = """
import pathlib, sys, time
from tests.support.daemons import Daemon
address = ("127.0.0.1", int(sys.argv[1]))
serve = f"import socket, time; s = socket.create_server({address}); time.sleep(600)"
daemon = Daemon([sys.executable, "-c", serve], pathlib.Path(sys.argv[2]))
time.sleep(600)
"""


@pytest.mark.parametrize(
    ("ci", "status", "outcome"), [("", 0, "2 skipped"), ("true", 1, "2 errors")]
)
def test_without_any_kafka_tests_skip_but_not_in_ci(tmp_path, ci, status, outcome):
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text(
        "def test_a(bootstrap): ...\ndef test_b(registry_url): ..."
    )
    bare_machine = {
        "PATH": str(tmp_path),
        "DOCKER_HOST": f"unix://{tmp_path}/none",
        "PYTHONPATH": str(ROOT),
        "CI": ci,
    }
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-ra", "--import-mode=importlib"],
        cwd=tmp_path,
        env=bare_machine,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert outcome in done.stdout
    assert "KAFKA_BOOTSTRAP_SERVERS is not set, no Docker engine answers, and java" in done.stdout


def test_no_two_workers_hand_out_one_port(monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_WORKER_COUNT", "4")
    handed_out = []
    for worker in range(4):
        monkeypatch.setenv("PYTEST_XDIST_WORKER", f"gw{worker}")
        monkeypatch.setattr("tests.support.daemons._handed_out", set())
        handed_out += [free_port() for _ in range(200)]
    assert len(set(handed_out)) == 800


def test_the_shared_registry_takes_registrations_from_all_workers_at_once(registry_url, unique):
    def register(number):
        schema = json.dumps({"type": "fixed", "name": f"{unique}_{number}", "size": 1})
        url = f"{registry_url}/subjects/{unique}-{number}/versions"
        return httpx.post(url, json={"schema": schema}, timeout=60, verify=False).status_code

    with ThreadPoolExecutor(4) as workers:
        assert set(workers.map(register, range(40))) == {200}


def test_a_daemon_ends_when_its_test_run_is_killed(tmp_path):
    port = free_port()
    command = [sys.executable, "-c", TETHERED_SERVER, port, tmp_path / "server.log"]
    with Daemon(command, tmp_path / "run.log", env=os.environ | {"PYTHONPATH": str(ROOT)}) as run:
        run.wait_until(lambda: listening(port), "the server")
        run.process.kill()
        wait_until(lambda: not listening(port), "the server to end")
