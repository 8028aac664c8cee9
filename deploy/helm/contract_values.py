#!/usr/bin/env python3
"""Prints a contracts directory as values for the chart: contract_values.py DIR > contracts.json"""

import json
import posixpath
import re
import sys
from pathlib import Path

SUFFIXES = {".yaml", ".yml", ".avsc", ".json", ".proto"}
MAX_CONFIG_MAP_BYTES = 1024 * 1024
UPWARD_PATH = re.compile(r"""(?<![\w./])\.\./[^\s,\[\]{}"']+""")


def main(arguments: list[str]) -> str | None:
    if len(arguments) != 1 or not Path(arguments[0]).is_dir():
        return "usage: contract_values.py CONTRACTS_DIRECTORY"
    root = Path(arguments[0])
    files = {}
    for path in sorted(root.rglob("*")):
        name = path.relative_to(root)
        hidden = any(part.startswith(".") for part in name.parts)
        if path.suffix.lower() in SUFFIXES and path.is_file() and not hidden:
            try:
                files[name.as_posix()] = path.read_text(encoding="utf-8-sig")
            except UnicodeDecodeError:
                return f"{path} is not UTF-8, which a ConfigMap needs"
    for file, text in files.items():
        clauses = re.sub(r"(?m)(^|\s)#.*", "", text) if file.endswith((".yaml", ".yml")) else ""
        for link in UPWARD_PATH.findall(clauses):
            if posixpath.normpath(posixpath.join(file, "..", link)).startswith("../"):
                return f"{file} names {link}, which is outside {root}; pack a folder that has both"
    if sum(len(text.encode()) for text in files.values()) > MAX_CONFIG_MAP_BYTES:
        return f"{root} is over a ConfigMap's 1 MiB; split it and use contracts.configMaps"
    print(json.dumps({"contracts": {"files": files}}, indent=2, ensure_ascii=False))
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
