"""Notices changes to the contract directories, and keeps the last good version of each file."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from enforcer.contract.catalog import Catalog, catalog_root
from enforcer.contract.contract import Contract
from enforcer.contract.files.discovery import yaml_files
from enforcer.contract.files.yaml_reader import YAML_SUFFIXES
from enforcer.contract.problems import Problem
from enforcer.formats import SUFFIXES
from enforcer.judge.validation import survey_checked

PROBLEMS_SHOWN = 5
CPU_SHARE = 0.003  # so a large catalog is looked at less often
SETTINGS = "teams.yaml, policy.yaml"  # stands for a contract's name where none is at fault


class ContractFiles:
    """An invalid file raises nothing. It is listed in `problems`, and by contract in `invalid`."""

    def __init__(self, dirs: Sequence[Path]) -> None:
        self.catalog = Catalog()
        self.problems: list[Problem] = []
        self.invalid: dict[str, str] = {}
        self.has_settings = False  # whether the teams and the policy have ever loaded whole
        self._dirs = dirs
        self._look_at = 0.0
        self._schemas: set[str] = set()
        self._loaded = self._seen = self._signatures()
        self._load()

    def refresh(self) -> bool:
        """Loads the files again once they have changed and then kept still for one call."""
        if self._seen == self._loaded and time.monotonic() < self._look_at:
            return False
        began = time.thread_time()
        before, self._seen = self._seen, self._signatures()
        self._look_at = time.monotonic() + min((time.thread_time() - began) / CPU_SHARE, 30)
        if self._seen == self._loaded or self._seen != before:
            return False
        self._loaded = self._seen
        self._load()
        return True

    def keep(self, last_good: Iterable[Contract]) -> None:
        """Lets these stand in for invalid files, unless a valid one took their name or ingress."""
        valid = self.catalog.contracts
        taken = {contract.spec.topics.ingress for contract in valid.values()}
        kept = {c.name: c for c in last_good if c.spec.topics.ingress not in taken}
        self.catalog = replace(self.catalog, contracts=kept | valid)
        # Schemas may lie anywhere, and only a loaded contract tells where.
        self._schemas |= {
            str(contract.file.parent / name)
            for contract in self.catalog.contracts.values()
            for name in contract.bundle
        }
        self._schemas |= {str(problem.file) for problem in self.problems}
        # Signatures from before the load stay, so that a change made during it is still noticed.
        self._loaded = {file: _signature(file) for file in self._schemas} | self._loaded

    def empty_files(self) -> dict[str, Path]:
        """Empty YAML files that pass for another tool's, by the contract each may have held."""
        files = (Path(file) for file, seen in self._loaded.items() if seen and not seen[1])
        named = {_likely_name(file): file for file in files if file.suffix in YAML_SUFFIXES}
        known = {*self.catalog.contracts, *self.invalid, SETTINGS}
        return {name: file for name, file in named.items() if name not in known}

    def refuse_emptied(self, last_good: Contract) -> None:
        """Takes an empty file for what it held before this process started."""
        self.keep([last_good])
        self._load()

    def _load(self) -> None:
        before = self.catalog
        fresh, self.problems = survey_checked(self._dirs)
        known = {contract.file: name for name, contract in before.contracts.items()}
        self.problems += _emptied(before, fresh, self.problems)
        found: dict[str, list[str]] = {}
        # A directory that cannot be read, or reads as empty, must not retire its contracts.
        keep_all = False
        for problem in self.problems:
            name = known.get(problem.file) or problem.contract
            keep_all |= name is None
            found.setdefault(name or _likely_name(problem.file), []).append(str(problem))
        self.invalid = {name: "; ".join(lines[:PROBLEMS_SHOWN]) for name, lines in found.items()}
        self.has_settings |= SETTINGS not in found
        settings = before if SETTINGS in found and self.has_settings else fresh
        self.catalog = replace(settings, contracts=fresh.contracts)
        self.keep(c for name, c in before.contracts.items() if keep_all or name in found)

    def _files(self) -> Iterator[str]:
        yield from self._schemas
        for given in self._dirs:
            yield from map(str, yaml_files(given, []) if given.is_dir() else [given])
            if self.invalid and given.is_dir():  # the mend may be in a file that we never loaded
                yield from (str(file) for file in given.rglob("*.*") if file.suffix in SUFFIXES)
            if root := catalog_root(given):
                yield from (str(root / name) for name in ("teams.yaml", "policy.yaml"))

    def _signatures(self) -> dict[str, tuple[int, ...] | None]:
        return {file: _signature(file) for file in self._files()}


def _emptied(before: Catalog, fresh: Catalog, problems: list[Problem]) -> list[Problem]:
    """Files cut so short that they pass for someone else's YAML. Only deleting one retires it."""
    seen = {one.file for one in fresh.contracts.values()} | {one.file for one in problems}
    message = "no longer holds a contract; restore it, or delete the file to retire the contract"
    return [
        Problem(contract.file, None, message)
        for name, contract in before.contracts.items()
        if name not in fresh.contracts and contract.file not in seen and contract.file.is_file()
    ]


def _likely_name(file: Path) -> str:
    """For a file too broken to tell: `orders.yaml` and `orders/contract.yaml` hold `orders`."""
    if file.stem in ("teams", "policy") or os.path.isdir(file):
        return SETTINGS
    return file.absolute().parent.name if file.stem == "contract" else file.stem


def _signature(file: str) -> tuple[int, ...] | None:
    try:
        # Through links, so that a ConfigMap's swap shows as another inode.
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
