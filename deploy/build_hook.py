"""Hatchling's hook: puts the compiled modules in a wheel, or beside their sources if editable."""

import re
import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CYTHON = "cython>=3.3"  # a checkout compiles again after an edit, or runs as plain Python


class CompileHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        compiler = runpy.run_path(str(root / "deploy" / "compile.py"))
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            compiler["compile_in_place"](root)
            build_data["dependencies"].append(CYTHON)
            return
        build_data["force_include"][str(root / "contracts")] = "enforcer/examples"  # for the demo
        marked = compiler["marked_modules"](root)
        if compiler["can_compile"]():
            extensions = compiler["compile_modules"](root, marked, Path(self._scratch.name))
            for source, built in extensions.items():
                inside = source.relative_to(root).with_name(built.name)
                build_data["force_include"][str(built)] = inside.as_posix()
            build_data.update(pure_python=False, infer_tag=True)
        else:
            build_data["force_include"].update(self._with_shadow(root, marked))

    def _with_shadow(self, root: Path, marked: list[Path]) -> dict[str, str]:
        """As plain Python, the marked modules need only Cython's one file of inert decorators.

        A dependency added here would not do: uv resolves from pyproject.toml, before it builds.
        """
        from Cython import Shadow

        included = {Shadow.__file__: "enforcer/cython_shadow.py"}
        for number, source in enumerate(one for one in marked if one.suffix == ".py"):
            copy = Path(self._scratch.name, f"{number}.py")
            shadowed = b"\nfrom enforcer import cython_shadow as cython\n"
            copy.write_bytes(re.sub(rb"\nimport cython\r?\n", shadowed, source.read_bytes()))
            included[str(copy)] = source.relative_to(root).as_posix()
        return included

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
