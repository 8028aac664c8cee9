"""A copy of the package under AddressSanitizer and UBSan, so that the installed one stays fast."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COVERAGE = Path(__file__).with_name("coverage.c")
# They go to the compiler alone. The linker would add gcc's runtime, which hides atheris's.
FLAGS = (
    "-O0 -g1 -UNDEBUG -fno-wrapv -fsanitize=address,undefined -fno-sanitize-recover=all "
    "-fsanitize-coverage=trace-pc,trace-cmp"
)
ASAN_OPTIONS = "detect_leaks=0:quarantine_size_mb=32:malloc_context_size=0"


def sanitized_copy(folder: Path) -> Path:
    """Brings the copy in `folder` up to date. Only the modules that changed are built again."""
    folder = folder.resolve()
    for copied in (folder / "enforcer").rglob("*"):
        deleted = not (ROOT / copied.relative_to(folder)).exists()
        if deleted and copied.is_file() and copied.suffix != ".so":
            copied.unlink()
    unbuilt = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "enforcer", folder / "enforcer", ignore=unbuilt, dirs_exist_ok=True)
    # Named for its contents, so that a change to it makes every extension stale.
    counters = folder / f"coverage-{hashlib.sha256(COVERAGE.read_bytes()).hexdigest()[:8]}.o"
    subprocess.run(["gcc", "-c", "-fPIC", "-O2", COVERAGE, "-o", counters], check=True)
    settings = {"CC": "gcc", "ENFORCER_CFLAGS": FLAGS, "LDFLAGS": shlex.quote(str(counters))}
    command = [sys.executable, ROOT / "deploy" / "compile.py", folder]
    subprocess.run(command, env=os.environ | settings, check=True)
    return folder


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
        "PYTHONPATH": str(sanitized_copy(ROOT / "build" / "sanitized")),
        "PYTHONSAFEPATH": "1",  # or the working directory's package would come first
    }
