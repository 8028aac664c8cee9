"""The build, on a package of three tiny modules. `make installs` tries the real ziglang."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support.archives import unpack
from tests.support.requirements import require_program

ROOT = Path(__file__).resolve().parents[2]
FILES = {
    "fast.pyx": "from enforcer.inner.middle cimport twice\nANSWER = twice()\n",
    "fast.pyi": "ANSWER: int\n",
    "inner/__init__.py": "",
    "inner/apart.pyx": "",
    "inner/middle.pyx": "cdef int twice():\n    return 2 * BASE\n",
    "inner/middle.pxd": "from enforcer.base cimport (\n    BASE,\n)\ncdef int twice()\n",
    "base.pxd": "cdef enum:\n    BASE = 1\n",
}
IN_PLACE = ("deploy/compile.py",)
ANSWER = ("-c", "from enforcer.fast import ANSWER; print(ANSWER)")
# Stands in for pip. Its `zig` passes everything but one flag of zig's own on to the system's cc.
INSTALLER = """
mkdir -p site/ziglang && cd site/ziglang && touch __init__.py && echo "$1" >asked
echo '#!/bin/bash
shift; exec cc ${@/-mcpu=baseline}' >zig && chmod +x zig
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    require_program("cc")
    folder = tmp_path_factory.mktemp("built")
    for name in ("deploy", "enforcer/inner"):
        (folder / name).mkdir(parents=True)
    shutil.copytree(ROOT / "contracts", folder / "contracts")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "enforcer/__init__.py"):
        shutil.copy(ROOT / name, folder / name)
    for script in ROOT.glob("deploy/*.py"):
        shutil.copy(script, folder / "deploy")
    for name, text in FILES.items():
        (folder / "enforcer" / name).write_text(text)
    assert "compiled 4 of 4" in python(folder, *IN_PLACE).stderr
    return folder


@pytest.fixture
def project(built, tmp_path):
    return shutil.copytree(built, tmp_path / "project")


def python(project, *arguments, **variables):
    env = os.environ | {"ENFORCER_CFLAGS": "-O0 -g0", "PYTHONDONTWRITEBYTECODE": "1", **variables}
    return subprocess.run(
        [sys.executable, *arguments], cwd=project, env=env, capture_output=True, text=True
    )


def backend(project, call, **variables):
    return python(project, "-c", f"import hatchling.build as b; print(b.{call})", **variables)


def compiled(done):
    assert done.returncode == 0, done.stderr
    return sorted(re.findall(r"compiled \d+ of \d+: enforcer\.(\S+)", done.stderr))


def edit(project, name, old, new):
    source = project / "enforcer" / name
    source.write_text(source.read_text().replace(old, new))
    os.utime(source, (0, 0))


def test_a_module_is_stale_when_a_pxd_that_it_reaches_changes_and_only_then(project):
    assert compiled(python(project, *IN_PLACE)) == []
    edit(project, "base.pxd", "1", "21")
    assert compiled(python(project, *IN_PLACE)) == ["fast", "inner.middle"]
    assert python(project, *ANSWER).stdout == "42\n"
    edit(project, "inner/middle.pyx", "2 *", "3 *")
    assert compiled(python(project, *IN_PLACE)) == ["inner.middle"]
    assert python(project, *ANSWER).stdout == "63\n"


def test_a_fault_in_the_source_fails_the_build_and_leaves_no_old_extension(project):
    edit(project, "fast.pyx", "twice()", "undefined_name")
    (project / "enforcer" / "inner" / "apart.pyx").unlink()
    done = python(project, *IN_PLACE)
    assert done.returncode != 0
    assert "could not translate enforcer/fast.pyx" in done.stderr
    left = {one.name.partition(".")[0] for one in project.glob("enforcer/**/*.so")}
    assert left == {"_cython", "middle"}


def test_a_checkout_that_is_not_built_says_how_to_build_it(project):
    for extension in project.glob("enforcer/**/*.so"):
        extension.unlink()
    assert "make compiled" in python(project, *ANSWER).stderr


def test_a_wheel_built_from_the_sdist_runs_without_cython(project):
    sdist = backend(project, "build_sdist('dist')").stdout.strip()
    with tarfile.open(project / "dist" / sdist) as archive:
        assert not [name for name in archive.getnames() if name.endswith(".so")]
        unpack(archive, project / "unpacked")
    [unpacked] = (project / "unpacked").iterdir()
    (unpacked / "enforcer" / "fast.abi3.so").write_text("left from an earlier build")
    wheel = backend(unpacked, "build_wheel('dist')").stdout.strip()
    assert "none-any" not in wheel
    site = project / "site"
    zipfile.ZipFile(unpacked / "dist" / wheel).extractall(site)
    assert sorted(one.suffix for one in site.glob("enforcer/fast.*")) == [".pyi", ".pyx", ".so"]
    assert python(site, "-S", *ANSWER).stdout == "2\n"


@pytest.mark.parametrize("kind", ["wheel", "editable"])
def test_the_build_asks_for_ziglang_only_without_a_compiler(project, kind):
    call = f"get_requires_for_build_{kind}()"
    assert "ziglang" in backend(project, call, CC="false").stdout
    with_compiler = backend(project, call)
    assert (with_compiler.returncode, "ziglang" in with_compiler.stdout) == (0, False)


def test_a_checkout_installs_ziglang_only_without_a_compiler(project):
    if importlib.util.find_spec("ziglang"):
        pytest.skip("ziglang is installed already")
    (project / "install.sh").write_text(INSTALLER)
    command = (*IN_PLACE, "--installer", "sh install.sh")
    edit(project, "fast.pyx", "twice()", "twice() + 1")
    assert compiled(python(project, *command)) == ["fast"]
    assert not (project / "site").exists()

    edit(project, "fast.pyx", "+ 1", "+ 2")
    (project / "site").mkdir()
    without = {"CC": "false", "PYTHONPATH": str(project / "site")}
    assert "pip install ziglang" in python(project, *IN_PLACE, **without).stderr
    assert compiled(python(project, *command, **without)) == ["fast"]
    assert (project / "site" / "ziglang" / "asked").read_text().startswith("ziglang")
    assert python(project, *ANSWER).stdout == "4\n"


def test_missing_headers_are_named_with_their_package(project):
    edit(project, "fast.pyx", "twice()", "0")
    elsewhere = "import sysconfig; sysconfig.get_config_vars()['installed_base'] = '/nowhere'"
    (project / "sitecustomize.py").write_text(elsewhere)
    for done in (
        python(project, *IN_PLACE, PYTHONPATH=str(project)),
        backend(project, "get_requires_for_build_wheel()", PYTHONPATH=str(project)),
    ):
        assert done.returncode != 0
        assert f"Install python3.{sys.version_info.minor}-dev" in done.stderr
