"""A released commit, exported from git and compiled, so that it can run beside today's code."""

import io
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from importlib.metadata import version
from pathlib import Path

from tests.support.archives import unpack
from tests.support.maven import cached
from tests.support.requirements import Missing, require_program

RELEASE = "9d1a284"
BUILD_TIMEOUT_SECONDS = 1200
_GIT = ("git", "-C", str(Path(__file__).resolve().parents[2]))


def _in_history() -> bool:
    """False in a shallow clone, in an unpacked archive, and where git is not installed."""
    ask = [*_GIT, "cat-file", "-e", f"{RELEASE}^{{commit}}"]
    return bool(shutil.which("git")) and not subprocess.run(ask, capture_output=True).returncode


def environment() -> dict[str, str]:
    """Makes `python -m enforcer` the release. The first call on a machine builds it."""
    if not _in_history():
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
    archive = subprocess.check_output([*_GIT, "archive", RELEASE, "enforcer", "deploy"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        unpack(files, folder)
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
