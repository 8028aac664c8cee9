"""A released commit, exported from git and compiled, so that it can run beside today's code."""

import os
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path

from tests.support.maven import cached
from tests.support.releases import check_out, in_history
from tests.support.requirements import Missing, require_program

RELEASE = "9d1a284"
BUILD_TIMEOUT_SECONDS = 1200


def environment() -> dict[str, str]:
    """Makes `python -m enforcer` the release. The first call on a machine builds it."""
    if not in_history(RELEASE):
        raise Missing(f"this checkout lacks the commit {RELEASE}; fetch the whole history with git")
    identity = f"{RELEASE} {sysconfig.get_config_var('EXT_SUFFIX')} {version('cython')}"
    folder = cached(f"release-{RELEASE}", identity, _build)
    changes = {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
    # The checkout is installed too. If it won the import, it would be compared with itself.
    ask = [sys.executable, "-c", "import enforcer.judge.dispatch as one; print(one.__file__)"]
    found = Path(subprocess.check_output(ask, env=os.environ | changes, text=True).strip())
    if not found.is_relative_to(folder) or found.suffix == ".py":
        raise RuntimeError(f"Python imports {found}, which is not compiled from {RELEASE}")
    return changes


def _build(folder: Path) -> None:
    require_program("cc", "gcc", "clang")
    print(f"Building {RELEASE} in {folder.parent}. Later runs reuse it.", file=sys.stderr)
    check_out(RELEASE, folder, "enforcer", "deploy")
    # It gets its own default flags, and may not fall back to plain Python.
    plain = {name: value for name, value in os.environ.items() if not name.startswith("ENFORCER_")}
    subprocess.run(
        [sys.executable, "deploy/compile.py"],
        cwd=folder,
        env=plain | {"ENFORCER_REQUIRE_COMPILED": "1", "PYTHONPATH": str(folder)},
        stdout=sys.stderr,
        check=True,
        timeout=BUILD_TIMEOUT_SECONDS,
    )
