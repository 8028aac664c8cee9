"""Earlier releases of enforcer, from this checkout's history."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.archives import unpack
from tests.support.requirements import require_program


def release_environment(commit: str, folder: Path) -> dict[str, str]:
    """The environment in which `python -m enforcer` is that release, uncompiled."""
    git = [require_program("git"), "-C", Path(__file__).parents[2]]
    if subprocess.run([*git, "cat-file", "-e", commit], capture_output=True).returncode:
        pytest.skip(f"this checkout lacks the commit {commit}; fetch the whole history")
    archive = subprocess.check_output([*git, "archive", commit, "enforcer"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        unpack(files, folder)
    env = {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
    where = [sys.executable, "-c", "import enforcer; print(enforcer.__file__)"]
    assert subprocess.check_output(where, env=env, text=True).startswith(env["PYTHONPATH"])
    return env
