"""Compiles every `.pyx` module of the package with Cython, and puts each beside its source.

Only stale modules are built again. Where no C compiler works, the one in the `ziglang` package is
used. ENFORCER_CFLAGS replaces the C compiler's flags.
"""

import argparse
import hashlib
import importlib.util
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from os.path import abspath
from pathlib import Path

PACKAGE = Path("enforcer")
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
# gcc's own limit leaves the readers' steps as calls, which slows the judge by a tenth.
FAST = "" if os.name == "nt" else "-O3 -g0 --param=max-inline-insns-single=1000"
FLAGS = shlex.split(os.environ.get("ENFORCER_CFLAGS", FAST))
ZIG = "ziglang>=0.17,<0.18"
# Cython's support code, which every module would otherwise repeat. It has no source file.
SHARED = PACKAGE / "_cython"


def sources() -> list[Path]:
    return sorted(PACKAGE.rglob("*.pyx"))


def compile_stale(installer: str | None) -> None:
    """An extension that is out of date is removed first, so a failed build never leaves one."""
    stamps = {source: _stamp(source) for source in [*sources(), SHARED]}
    current = {source.with_suffix(SUFFIX) for source, stamp in stamps.items() if stamp.exists()}
    for extension in PACKAGE.rglob(f"*{SUFFIX}"):
        if extension not in current:
            extension.unlink()
    stale = [source for source in stamps if not source.with_suffix(SUFFIX).exists()]
    if not stale:
        return
    zig = None if has_compiler() else _find_zig(installer)
    # The largest go first, so that none is left to compile alone at the end.
    stale.sort(key=lambda source: -source.stat().st_size if source != SHARED else -sys.maxsize)
    # Processes, because Cython is not thread-safe.
    with ProcessPoolExecutor(min(len(stale), _cores())) as pool:
        builds = {pool.submit(_build, source, stamps[source], zig): source for source in stale}
        try:
            for number, build in enumerate(as_completed(builds), 1):
                build.result()
                print(f"compiled {number} of {len(stale)}: {_name(builds[build])}", file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)


def has_compiler() -> bool:
    """Tries a trivial extension, so that a fault in our own code is never taken for no compiler."""
    from setuptools.errors import BaseError, CCompilerError

    _require_headers()
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe.c")
        probe.write_text("#include <Python.h>\nPyMODINIT_FUNC PyInit_probe(void) { return 0; }\n")
        try:
            _link("probe", probe, [])
        except (BaseError, CCompilerError, OSError):
            return False
    return True


def _require_headers() -> None:
    include = Path(sysconfig.get_path("include"))
    if not (include / "Python.h").exists():
        version = sysconfig.get_python_version()
        raise SystemExit(
            f"enforcer: compiling needs Python's headers, and {include} has no Python.h. Install "
            f"python{version}-dev (Debian, Ubuntu), python{version}-devel (Fedora, RHEL) or "
            "python3-dev (Alpine), and try again."
        )


def _find_zig(installer: str | None) -> Path:
    if installer and not importlib.util.find_spec("ziglang"):
        print("No C compiler works here. Installing ziglang (400 MB) instead ...", file=sys.stderr)
        subprocess.run([*shlex.split(installer), ZIG], check=False)
        importlib.invalidate_caches()
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise SystemExit(
            "enforcer: no C compiler works here. Install gcc or clang, or run "
            f"`{sys.executable} -m pip install ziglang`, and try again."
        )
    return Path(spec.origin).with_name("zig")


def _cores() -> int:
    """At most eight, since a container may see far more cores than it has memory for."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(allowed or 1, 8)


def _name(source: Path) -> str:
    return ".".join(source.with_suffix("").parts)


def _stamp(source: Path) -> Path:
    """Named for the contents: a checkout or a copy may give an older file a newer time."""
    import Cython
    from Cython.Build.Dependencies import create_dependency_tree

    digest = hashlib.sha256(repr((Cython.__version__, FLAGS, os.getenv("LDFLAGS"))).encode())
    if source != SHARED:
        inputs = create_dependency_tree(quiet=True).all_dependencies(str(source))
        for contents in sorted(Path(one).read_bytes() for one in inputs):
            digest.update(contents)
    return "build" / source.with_suffix(SUFFIX) / f"{digest.hexdigest()}.stamp"


def _build(source: Path, stamp: Path, zig: Path | None) -> None:
    from setuptools.errors import CCompilerError

    stamp.parent.mkdir(parents=True, exist_ok=True)
    for earlier in stamp.parent.glob("*.stamp"):
        earlier.unlink()
    # On the same file system, so the extension appears whole or not at all.
    with tempfile.TemporaryDirectory(dir="build") as scratch:
        c_file = Path(scratch, f"{source.stem}.c")
        _translate(source, c_file)
        try:
            built = _link_with_zig(zig, c_file) if zig else _link(_name(source), c_file, FLAGS)
        except (CCompilerError, subprocess.CalledProcessError):
            raise SystemExit(f"enforcer: the C compiler failed on {source}") from None
        built.replace(source.with_suffix(SUFFIX))
    stamp.touch()


def _translate(source: Path, c_file: Path) -> None:
    from Cython.Build.SharedModule import generate_shared_module
    from Cython.Compiler.Main import CompilationOptions, compile_single, default_options

    options = CompilationOptions(default_options, language_level=3, include_path=["."])
    if source == SHARED:
        options.shared_c_file_path, options.module_name = str(c_file), _name(SHARED)
        failed = generate_shared_module(options)[0]
    else:
        options.output_file, options.shared_utility_qualified_name = str(c_file), _name(SHARED)
        failed = compile_single(str(source), options, _name(source)).num_errors
    if failed:
        raise SystemExit(f"enforcer: Cython could not translate {source}")


def _link(name: str, c_file: Path, flags: list[str]) -> Path:
    from setuptools import Distribution, Extension

    extension = Extension(name, [str(c_file)], extra_compile_args=flags)
    command = Distribution({"ext_modules": [extension]}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = str(c_file.parent)
    command.ensure_finalized()
    command.run()
    return Path(command.get_ext_fullpath(name))


def _link_with_zig(zig: Path, c_file: Path) -> Path:
    """Not through setuptools, which adds the flags of the compiler that built Python."""
    built = c_file.with_suffix(SUFFIX)
    command = [str(zig), "cc", "-shared", "-fPIC", "-fwrapv", "-DNDEBUG", "-w"]
    # By default zig builds for this machine's processor alone, and aborts on undefined behaviour.
    command += ["-mcpu=baseline", "-fno-sanitize=undefined"]
    command += {f"-I{sysconfig.get_path(name)}" for name in ("include", "platinclude")}
    if sys.platform == "darwin":
        command += ["-undefined", "dynamic_lookup"]
    # Its cache would otherwise stay in the home folder, which may not even be writable.
    cache = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), abspath("build/zig"))
    command += [*FLAGS, str(c_file), "-o", str(built)]
    subprocess.run(command, env=cache | os.environ, check=True)
    return built


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    checkout = Path(__file__).resolve().parents[1]
    parser.add_argument("root", nargs="?", default=checkout, help="the folder that holds enforcer/")
    parser.add_argument("--installer", help="a `pip install` command, should ziglang be needed")
    arguments = parser.parse_args()
    os.chdir(arguments.root)
    compile_stale(arguments.installer)
