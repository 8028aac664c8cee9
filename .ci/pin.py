"""Rewrites constraints.txt with the newest versions that pyproject.toml allows."""

import json
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
HEADER = "# The versions that `make` and CI install. `make pins` rewrites this file.\n"


def main() -> None:
    settings = tomllib.loads((HERE.parent / "pyproject.toml").read_text())
    wanted = [
        *settings["build-system"]["requires"],
        "editables",
        runpy.run_path(str(HERE.parent / "deploy" / "compile.py"))["ZIG"],
        *settings["project"]["dependencies"],
        *(
            name
            for extra in settings["project"]["optional-dependencies"].values()
            for name in extra
            if not name.startswith("enforcer[")
        ),
    ]
    resolve = ["install", "--quiet", "--dry-run", "--ignore-installed", "--report", "-"]
    report = subprocess.check_output([sys.executable, "-m", "pip", *resolve, *wanted])
    found = [package["metadata"] for package in json.loads(report)["install"]]
    pins = sorted(f"{p['name'].lower().replace('_', '-')}=={p['version']}\n" for p in found)
    (HERE / "constraints.txt").write_text(HEADER + "".join(pins))


if __name__ == "__main__":
    main()
