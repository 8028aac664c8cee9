"""`make quick` leaves out what needs a broker, and lets nothing start one unnoticed."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS = """
import pytest
from tests.support import brokers
from tests.support.brokers import ThreeNodes

@pytest.fixture
def secured(tmp_path):
    return brokers.SecuredBroker(tmp_path)

def test_plain(stub_registry): ...
def test_shared(site): ...
def test_by_fixture(secured): ...
def test_by_name(tmp_path): ThreeNodes(tmp_path)
def test_hidden(tmp_path): getattr(brokers, "Broker")(tmp_path).start()
"""


def test_no_broker_leaves_out_what_it_can_see_and_fails_the_rest(tmp_path):
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "--no-broker", "-o", f"pythonpath={ROOT}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 1 passed, 3 deselected" in done.stdout, done.stdout + done.stderr
    assert "FAILED test_it.py::test_hidden" in done.stdout
    assert "asked for a broker" in done.stdout
    command[3:4] = "--broker-only", "--collect-only"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "3/5 tests collected" in done.stdout, done.stdout + done.stderr
