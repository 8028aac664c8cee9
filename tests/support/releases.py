"""Earlier releases of enforcer, from this checkout's history."""

import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.archives import unpack
from tests.support.requirements import require_program

_GIT = ("git", "-C", Path(__file__).parents[2])


def in_history(commit: str) -> bool:
    """False in a shallow clone, in an unpacked archive, and where git is not installed."""
    ask = [*_GIT, "cat-file", "-e", f"{commit}^{{commit}}"]
    return bool(shutil.which("git")) and not subprocess.run(ask, capture_output=True).returncode


def check_out(commit: str, folder: Path, *paths: str) -> None:
    archive = subprocess.check_output([*_GIT, "archive", commit, *paths])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        unpack(files, folder)


def release_environment(commit: str, folder: Path) -> dict[str, str]:
    """The environment in which `python -m enforcer` is that release, uncompiled."""
    require_program("git")
    if not in_history(commit):
        pytest.skip(f"this checkout lacks the commit {commit}; fetch the whole history")
    check_out(commit, folder, "enforcer")
    env = {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
    where = [sys.executable, "-c", "import enforcer; print(enforcer.__file__)"]
    assert subprocess.check_output(where, env=env, text=True).startswith(env["PYTHONPATH"])
    return env
