"""The YAML files of a contracts directory, and the repository that holds it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from enforcer.contract.files.yaml_reader import YAML_SUFFIXES
from enforcer.contract.problems import Problem

_SNIFFED_BYTES = 8 * 1024 * 1024
_CONTRACT_KEY = re.compile(
    rb"""(?im)^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[ \t{]*["']?enforcer["']?[ \t]*:"""
)


def repository_of(place: Path) -> Path | None:
    """The root of the git checkout that holds this absolute path."""
    return next((up for up in (place, *place.parents) if (up / ".git").exists()), None)


def yaml_files(directory: Path, problems: list[Problem]) -> Iterator[Path]:
    """In name order, at any depth, each once however many links lead to it.

    Hidden entries are skipped. That leaves out `.git`, and the `..data` folders through which a
    Kubernetes ConfigMap's visible links point.
    """
    seen = {file_identity(directory)}
    pending = [directory]
    while pending:
        folder = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            problems.append(Problem(folder, None, f"cannot be listed: {error.strerror}"))
            continue
        folders = []
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "node_modules":
                continue
            if os.path.isdir(entry):
                if (real := file_identity(entry)) not in seen:
                    seen.add(real)
                    folders.append(folder / entry.name)
            elif entry.name.lower().endswith(YAML_SUFFIXES):
                yield folder / entry.name
        pending += reversed(folders)


def file_identity(path: os.PathLike[str]) -> object:
    """Equal for every path to one file or folder."""
    try:
        status = os.stat(path)
    except OSError:
        return os.fspath(path)
    # Some network file systems number no inodes.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def may_be_contract(file: Path) -> bool:
    """For a file that could not be parsed: is it ours to complain about?

    Helm templates and multi-document manifests often lie beside contracts.
    """
    if file.stem.lower() == "contract":
        return True
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:
            content = stream.read(_SNIFFED_BYTES)
    except OSError:
        return True
    return _CONTRACT_KEY.search(content.replace(b"\0", b"").replace(b"\r", b"\n")) is not None
