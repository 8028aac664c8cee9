"""What a test needs from its machine: skipped where it is missing, but failed under CI=true."""

import os
import shutil
from typing import NoReturn

import pytest

NO_BROKER = "TEST_NO_BROKER"
INSTALL_HINTS = {
    "java": "install a JDK, 17 or later",
    "javac": "install a JDK, 17 or later",
    "mvn": "install Maven",
    "promtool": "it comes with Prometheus",
    "buf": "conda-forge has it",
    "go": "install Go, 1.26 or later",
    "npm": "install Node.js",
    "helm": "conda-forge calls it kubernetes-helm",
}


class Missing(Exception):
    """The machine lacks something. Raised by helpers that benchmarks use too, outside pytest."""


def skip_or_fail(reason: str) -> NoReturn:
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"{reason} (CI is set, so this is not skipped)", pytrace=False)
    pytest.skip(reason)


def require_broker_allowed() -> None:
    if os.environ.get(NO_BROKER):
        pytest.fail(
            "this test asked for a broker or a registry under --no-broker. Have it take the "
            "`bootstrap` fixture, or import `Broker` at the top of its module, so it is left out"
        )


def require_program(name: str, *other_names: str) -> str:
    """The program's path. conftest.py turns `Missing` into a skip or a failure."""
    for candidate in (name, *other_names):
        if path := shutil.which(candidate):
            return path
    hint = f": {INSTALL_HINTS[name]}" if name in INSTALL_HINTS else ""
    raise Missing(f"{name} is not on PATH{hint}")
