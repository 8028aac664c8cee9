"""Compiles, with Cython, every module under enforcer/ whose first line starts with `# cython:`.

Run as a script, it rebuilds the stale ones beside their sources. Without a C compiler, the `.py`
sources run as they are and the `.pyx` ones are done without, unless ENFORCER_REQUIRE_COMPILED is
set, which makes that an error. ENFORCER_CFLAGS replaces the C compiler's flags, `-O3 -g0`.
"""

import hashlib
import os
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MARK = b"# cython:"
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")


def marked_modules(root: Path) -> list[Path]:
    package = root / "enforcer"
    sources = sorted([*package.rglob("*.py"), *package.rglob("*.pyx")])
    return [source for source in sources if source.read_bytes().startswith(MARK)]


def can_compile() -> bool:
    """Tries a trivial extension, so that a fault in our own code is never taken for no compiler."""
    from setuptools.errors import BaseError, CCompilerError

    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe.c")
        probe.write_text("#include <Python.h>\nPyMODINIT_FUNC PyInit_probe(void) { return 0; }\n")
        try:
            _link("probe", probe, Path(folder))
        except (BaseError, CCompilerError, OSError) as error:
            if os.environ.get("ENFORCER_REQUIRE_COMPILED"):
                raise SystemExit(f"enforcer: no working C compiler: {error}") from None
            print(
                "enforcer: no working C compiler, or no Python headers, so nothing is compiled. "
                f"It will give the same verdicts as plain Python, but far more slowly. ({error})",
                file=sys.stderr,
            )
            return False
    return True


def compile_modules(root: Path, sources: list[Path], scratch: Path) -> dict[Path, Path]:
    """Returns each source's extension, built under `scratch`.

    Cython is not thread-safe, so it translates one at a time while the C compiler has the cores.
    The largest go first, so that none is left to compile alone at the end.
    """
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        linking = {}
        for source in sorted(sources, key=lambda one: -one.stat().st_size):
            print(f"compiling {source.relative_to(root)}", file=sys.stderr)
            name = ".".join(source.relative_to(root).with_suffix("").parts)
            folder = scratch / name
            folder.mkdir()
            linking[source] = pool.submit(
                _link, name, _translate(root, source, name, folder), folder
            )
        return {source: linked.result() for source, linked in linking.items()}


def compile_in_place(root: Path) -> None:
    """An extension hides its source from Python, so one that is out of date is always removed."""
    stamps = {source: _stamp(root, source) for source in marked_modules(root)}
    current = {source.with_suffix(SUFFIX) for source, stamp in stamps.items() if stamp.exists()}
    for extension in (root / "enforcer").rglob(f"*{SUFFIX}"):
        if extension not in current:
            extension.unlink()
    stale = [source for source in stamps if not source.with_suffix(SUFFIX).exists()]
    if not stale or not can_compile():
        return
    (root / "build").mkdir(exist_ok=True)
    # On the same file system, so each extension appears whole or not at all.
    with tempfile.TemporaryDirectory(dir=root / "build") as scratch:
        for source, built in compile_modules(root, stale, Path(scratch)).items():
            built.replace(source.with_suffix(SUFFIX))
            stamp = stamps[source]
            stamp.parent.mkdir(parents=True, exist_ok=True)
            for earlier in stamp.parent.glob("*.stamp"):
                earlier.unlink()
            stamp.touch()


def _stamp(root: Path, source: Path) -> Path:
    """Named for the contents: a checkout or a copy may give an older file a newer time."""
    digest = hashlib.sha256(source.read_bytes())
    for header in sorted(source.parent.glob("*.pxd")):
        digest.update(header.read_bytes())
    folder = root / "build" / source.relative_to(root).with_suffix(SUFFIX)
    return folder / f"{digest.hexdigest()}.stamp"


def _translate(root: Path, source: Path, name: str, scratch: Path) -> Path:
    from Cython.Compiler.Main import CompilationOptions, compile_single, default_options

    translated = scratch / f"{name}.c"
    options = CompilationOptions(
        default_options, output_file=str(translated), language_level=3, include_path=[str(root)]
    )
    if compile_single(str(source), options, name).num_errors:
        raise SystemExit(f"enforcer: Cython could not translate {source}")
    return translated


def _link(name: str, c_file: Path, scratch: Path) -> Path:
    from setuptools import Distribution, Extension

    flags = [] if sys.platform == "win32" else os.environ.get("ENFORCER_CFLAGS", "-O3 -g0").split()
    extension = Extension(name, [str(c_file)], extra_compile_args=flags)
    command = Distribution({"ext_modules": [extension]}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = str(scratch)
    command.ensure_finalized()
    command.run()
    return Path(command.get_ext_fullpath(name))


if __name__ == "__main__":
    compile_in_place(Path(__file__).resolve().parents[1])
