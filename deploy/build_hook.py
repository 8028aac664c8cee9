"""Hatchling's hook: puts the compiled modules in a wheel, or beside their sources if editable."""

import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SCRIPT = Path(__file__).with_name("compile.py")


class CompileHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        """A C compiler takes 400 MB, so the build asks for one only where none works."""
        script = runpy.run_path(str(SCRIPT))
        return [] if script["has_compiler"]() else [script["ZIG"]]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            _compile(root)
            return
        copy = Path(self._scratch.name)
        unbuilt = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
        shutil.copytree(root / "enforcer", copy / "enforcer", ignore=unbuilt)
        _compile(copy)
        included = build_data["force_include"]
        for built in (copy / "enforcer").rglob("*"):
            if built.suffix in (".so", ".pyd"):
                included[str(built)] = built.relative_to(copy).as_posix()
        included[str(root / "contracts")] = "enforcer/examples"  # for the demo
        build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _compile(root: Path) -> None:
    if status := subprocess.run([sys.executable, SCRIPT, root]).returncode:
        raise SystemExit(status)  # the script has said why
