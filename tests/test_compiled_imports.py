"""import-linter reads only `.py` files, so here it runs on a copy with Cython's imports in them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
EXCEPTION = 'ignored_imports = ["enforcer.** -> enforcer"]'
IMPORT = re.compile(r"^ *((?:from [\w.]+ )?)c?import (\([^)]*\)|.+)", re.MULTILINE)


@pytest.fixture
def copy(tmp_path):
    unbuilt = shutil.ignore_patterns("*.so", "*.pyi", "__pycache__")
    shutil.copytree(ROOT / "enforcer", tmp_path / "enforcer", ignore=unbuilt)
    settings = (ROOT / "pyproject.toml").read_text()
    assert EXCEPTION in settings
    (tmp_path / "pyproject.toml").write_text(settings.replace(EXCEPTION, ""))
    return tmp_path


def lint_imports(copy):
    for source in [*copy.rglob("*.pyx"), *copy.rglob("*.pxd")]:
        with source.with_suffix(".py").open("a") as module:
            for origin, names in IMPORT.findall(source.read_text()):
                print(f"{origin}import {names}", file=module)
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    return subprocess.run(command, cwd=copy, capture_output=True, text=True)


def test_compiled_modules_keep_to_the_import_contracts(copy):
    done = lint_imports(copy)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_upward_cimport_and_a_forbidden_import_are_found(copy):
    rules = copy / "enforcer" / "rules"
    (rules / "stray.pxd").write_text("from enforcer.kafka.native cimport (\n    Batch,\n)\n")
    (rules / "stray.pyx").write_text("cdef now():\n    import time\n")
    report = lint_imports(copy).stdout
    assert "enforcer.rules.stray -> enforcer.kafka.native" in report
    assert "enforcer.rules.stray -> time" in report
