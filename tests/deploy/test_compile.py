"""The build, on a package of one tiny module."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.requirements import require_program

ROOT = Path(__file__).resolve().parents[2]
MODULE = "# cython: language_level=3\nimport cython\nANSWER = ({}, cython.compiled)\n"
WHEEL = ("-c", "import hatchling.build as b; b.build_wheel('dist')")
IN_PLACE = ("deploy/compile.py",)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "enforcer").mkdir()
    (tmp_path / "deploy").mkdir()
    shutil.copytree(ROOT / "contracts", tmp_path / "contracts")
    for name in ("pyproject.toml", "README.md", "deploy/compile.py", "deploy/build_hook.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    for licence in ROOT.glob("LICENSE*"):
        shutil.copy(licence, tmp_path)
    (tmp_path / "enforcer" / "__init__.py").touch()
    (tmp_path / "enforcer" / "fast.py").write_text(MODULE.format(1))
    return tmp_path


def python(project, *arguments, **variables):
    env = os.environ | {
        "ENFORCER_REQUIRE_COMPILED": "",
        "PYTHONDONTWRITEBYTECODE": "1",
        **variables,
    }
    return subprocess.run(
        [sys.executable, *arguments], cwd=project, env=env, capture_output=True, text=True
    )


def answer(project):
    return python(project, "-c", "from enforcer.fast import ANSWER; print(ANSWER)").stdout.strip()


def wheel(project):
    [built] = (project / "dist").glob("*.whl")
    archive = zipfile.ZipFile(built)
    [metadata] = (name for name in archive.namelist() if name.endswith("/METADATA"))
    assert "Requires-Dist: cython>=3.3" not in archive.read(metadata).decode().splitlines()
    return built.name, archive.namelist()


def answer_without_cython(project):
    [built] = (project / "dist").glob("*.whl")
    zipfile.ZipFile(built).extractall(project / "site")
    show = "from enforcer.fast import ANSWER; print(ANSWER)"
    return python(project / "site", "-S", "-c", show).stdout.strip()


def test_a_stale_extension_never_hides_its_source(project):
    require_program("cc")
    assert "compiling" in python(project, *IN_PLACE).stderr
    assert answer(project) == "(1, True)"
    assert "compiling" not in python(project, *IN_PLACE).stderr

    source = project / "enforcer" / "fast.py"
    source.write_text(MODULE.format(2))
    os.utime(source, (0, 0))
    done = python(project, *IN_PLACE, CC="false")
    assert (done.returncode, answer(project)) == (0, "(2, False)")
    assert "no working C compiler" in done.stderr


def test_a_wheel_holds_the_extension_and_its_source(project):
    require_program("cc")
    assert python(project, *WHEEL).returncode == 0
    name, files = wheel(project)
    assert "none-any" not in name
    assert sorted(Path(file).suffix for file in files if "fast" in file) == [".py", ".so"]
    assert answer_without_cython(project) == "(1, True)"


def test_without_a_compiler_the_wheel_is_pure_unless_that_is_forbidden(project):
    (project / "enforcer" / "fast.abi3.so").write_text("left from an earlier build")
    assert python(project, *WHEEL, CC="false", ENFORCER_REQUIRE_COMPILED="1").returncode != 0
    assert "no working C compiler" in python(project, *WHEEL, CC="false").stderr
    name, files = wheel(project)
    assert name.endswith("py3-none-any.whl")
    assert [file for file in files if "fast" in file] == ["enforcer/fast.py"]
    assert answer_without_cython(project) == "(1, False)"


def test_a_fault_in_the_source_fails_the_build(project):
    require_program("cc")
    (project / "enforcer" / "fast.py").write_text(MODULE.format("undefined_name"))
    done = python(project, *IN_PLACE)
    assert done.returncode != 0
    assert "could not translate" in done.stderr
