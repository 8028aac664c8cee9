"""A copy of the package under AddressSanitizer and UBSan, so that the installed one stays fast."""

import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
ASAN_OPTIONS = "detect_leaks=0:quarantine_size_mb=32:malloc_context_size=0"
# The modules that read memory unchecked. In the copy, all others run as plain Python.
JUDGE = (
    "formats/avro/scanner.py",
    "formats/decoded.py",
    "formats/json_values.py",
    "formats/json/skim.pyx",
    "formats/protobuf/skim.pyx",
    "judge/dispatch.py",
)
RELAY = (
    *JUDGE,
    *("kafka/interceptor.pyx", "kafka/native.pyx"),
    *("rules/stream/table.py", "rules/stream/memory.py", "rules/stream/hashing.py"),
)


def sanitized_copy(copy: Path, modules: Iterable[str]) -> Path:
    unbuilt = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "enforcer", copy / "enforcer", ignore=unbuilt, dirs_exist_ok=True)
    for module in modules:
        source = copy / "enforcer" / module
        c_file, compiled, extension = map(source.with_suffix, (".c", ".o", ".so"))
        if extension.exists() and extension.stat().st_mtime > source.stat().st_mtime:
            continue
        headers = f"-I{sysconfig.get_path('include')}"
        for command in (
            [sys.executable, "-m", "cython", source, "-o", c_file],
            ["gcc", "-c", "-fPIC", "-g1", *SANITIZERS, headers, c_file, "-o", compiled],
            # Linked without gcc's runtime, whose stubs would swallow atheris's coverage.
            ["gcc", "-shared", compiled, "-o", extension],
        ):
            subprocess.run(command, check=True)
    return copy


def relay_environment(reports: Path) -> dict[str, str]:
    """For a process that runs the sanitized relay. A finding ends it, and goes to `reports`.PID."""
    runtimes = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libubsan.so")
    ]
    return {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": f"{ASAN_OPTIONS}:log_path={reports}",
        "UBSAN_OPTIONS": f"log_path={reports}",
        "PYTHONMALLOC": "malloc",  # Python's own pools would hide an overrun
        "PYTHONPATH": str(sanitized_copy(ROOT / "build" / "sanitized", RELAY)),
        "PYTHONSAFEPATH": "1",  # or the working directory's package would come first
    }
