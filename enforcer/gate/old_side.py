"""The old side of a comparison. No contract drops out of it unnoticed, to pass for a new one."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from enforcer.contract.catalog import survey_catalog
from enforcer.contract.contract import Contract
from enforcer.contract.files.discovery import may_be_contract, yaml_files
from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_reader import read_yaml
from enforcer.contract.loading import load_contract
from enforcer.contract.policy import Policy
from enforcer.contract.problems import ContractError, Problem
from enforcer.gate.diff import predecessors
from enforcer.gate.findings import Finding, Severity
from enforcer.gate.git import Revision
from enforcer.gate.past import open_file, open_patched
from enforcer.gate.rules import Diff

MAX_EARLIER_COMMITS = 20


class OldSide:
    """Collects the old versions of `new`. With `whole`, also the contracts that are gone."""

    def __init__(self, new: Mapping[str, Contract], *, whole: bool) -> None:
        self._new, self._whole = new, whole
        self._by_file = {contract.file.resolve(): contract for contract in new.values()}
        self._found: list[Contract] = []
        self.policy = Policy()
        self.findings: list[Finding] = []
        self.incomparable: set[str] = set()  # names in `new`, each with an error in `findings`

    def add_path(self, old: Path, paired: Contract | None) -> None:
        """`paired` is the new version, where two files were named. Raises `ContractError`."""
        catalog, problems = survey_catalog([old], past=True)
        self.policy = catalog.policy
        self._found += catalog.contracts.values()
        files = _left_out([old], catalog.contracts.values(), problems)
        faults = [problem for problem in problems if problem.kind != "team"]
        if any(p.file.stem == "policy" for p in faults) or not (files or self._found):
            raise ContractError(faults)
        for file in files:
            name, own = _faults(file)
            self._found.append(open_file(file, paired or self._new.get(name or "")))
            if own:
                self._note(file, f"this doesn't load, so the rest is compared: {own[0].message}")

    def add_commit(self, revision: Revision, directory: Path) -> None:
        """Also looks in the rest of the repository, for contracts that were moved from there."""
        self.policy = self._add(revision, directory, None)
        matched = predecessors({contract.name: contract for contract in self._found}, self._new)
        if not self._new.keys() - matched.keys() - self.incomparable:
            return
        inside = directory.resolve()
        if gone := [file for file in revision.deleted_yaml() if not file.is_relative_to(inside)]:
            was_empty, common = not self._found, os.path.commonpath([f.parent for f in gone])
            policy = self._add(revision, Path(os.path.relpath(common)), gone)
            self.policy = policy if was_empty and self._found else self.policy

    def contracts(self) -> dict[str, Contract]:
        """By name. Namesakes, such as one for each environment, are told apart by their files."""
        by_name = defaultdict(list)
        for contract in self._found:
            by_name[contract.name].append(contract)
        old = {name: group[0] for name, group in by_name.items() if len(group) == 1}
        served = {contract.spec.topics.published for contract in self._new.values()}
        for name, group in by_name.items():
            if len(group) == 1:
                continue
            rest = []
            for one in group:
                if (heir := self._by_file.get(one.file.resolve())) and heir.name not in old:
                    old[heir.name] = one
                elif self._whole or not one.file.exists():
                    rest.append(one)
            if name in self._new and name not in old:
                self._choose(self._new[name], rest or group, old)
            for one in rest:
                is_copy = name in old and one.spec.topics.published in served
                if one not in old.values() and not is_copy:
                    old[f"{name} in {one.file}"] = one
        return old

    def _choose(self, new: Contract, namesakes: list[Contract], old: dict[str, Contract]) -> None:
        alike = [one for one in namesakes if one.spec.topics == new.spec.topics] or namesakes
        # Content can't decide: an edit may well make production's contract equal to staging's.
        closest = max(_common_end(one.file, new.file) for one in alike)
        alike = [one for one in alike if _common_end(one.file, new.file) == closest]
        if len({one.digest for one in alike}) == 1:
            old[new.name] = alike[0]
            return
        files = " or ".join(str(one.file) for one in alike)
        self._refuse(
            new,
            f"the old version of {new.name} could be {files}. Move one of them at a "
            "time, or name the old one: `enforcer diff OLD NEW`.",
        )

    def _add(self, revision: Revision, directory: Path, only: list[Path] | None) -> Policy:
        with TemporaryDirectory(prefix="enforcer-") as scratch:
            copy = revision.copy(directory, Path(scratch))
            copy.mkdir(parents=True, exist_ok=True)

            def original(file: Path) -> Path:
                return Path(os.path.normpath(directory / os.path.relpath(file, copy)))

            paths = [copy]
            if only is not None:
                copies = (Path(scratch) / file.relative_to(revision.top) for file in only)
                paths = [file for file in copies if file.exists() and may_be_contract(file)]
            catalog, problems = survey_catalog(paths, past=True)
            found = [replace(c, file=original(c.file)) for c in catalog.contracts.values()]
            for file in _left_out(paths, catalog.contracts.values(), problems):
                deletable = self._whole and only is None
                if contract := self._recover(revision, directory, file, original(file), deletable):
                    found.append(replace(contract, file=original(file)))
        if only is not None:
            names = {c.name for c in predecessors({c.name: c for c in found}, self._new).values()}
            found = [contract for contract in found if contract.name in names]
        self._found += found
        for problem in problems:
            if problem.file.stem == "policy" and problem.contract is None and found:
                self._note_policy(original(problem.file), problem, revision.ref)
        return catalog.policy

    def _note_policy(self, file: Path, problem: Problem, ref: str) -> None:
        digests = {contract.digest for contract in self._found}
        edited = any(contract.digest not in digests for contract in self._new.values())
        message = f"at {ref} this policy didn't load, so it can't judge: {problem.message}"
        way = ". Mend it in a change that edits no contract."
        self._note(file, message + way * edited, "error" if edited else "warning")

    def _recover(
        self, revision: Revision, directory: Path, file: Path, place: Path, deletable: bool
    ) -> Contract | None:
        """For a contract that its catalog refused. `file` is the copy of `place`."""
        name, faults = _faults(file)
        if not faults:
            return load_contract(file, past=True)
        like = self._by_file.get(place.resolve())
        if like is None and (self._whole or not place.exists()):
            like = self._new.get(name or "")
        said = f"at {revision.ref} this didn't load ({faults[0].message})"
        with suppress(ContractError):
            contract = open_file(file, like)
            if like or deletable:
                self._note(place, f"{said}, so all but the clauses at fault are compared.")
            return contract
        if like is None and not deletable:
            # A file too broken to give its name may be the old version of any moved contract.
            if name is not None or place.exists():
                return None
            known = {contract.name for contract in self._found}
            like = next((c for c in self._new.values() if c.name not in known), None)
            if like is None:
                return None
        files = [like.file.parent / one for one in list(like.bundle)[1:]] if like else []
        lacking = any(p.kind == "schema" or p.keys == ("extends",) for p in faults)
        if like and lacking and (untracked := revision.untracked(files)):
            self._refuse(like, _never_comparable(like, untracked[0], revision.ref), "schema")
            return None
        earlier, is_all = revision.before_changes([place.parent, *files], MAX_EARLIER_COMMITS)
        for one in earlier:
            if last := _loaded_at(one, directory, place, name or (like.name if like else "")):
                self._note(place, f"{said}, so it is compared with {one.ref}, where it last did.")
                return last
        if is_all and like is None:
            self._note(place, f"{said}, nor ever before, so nothing relied on it.")
            return None
        if is_all and like:
            with suppress(ContractError):
                contract = open_patched(file, like, {p.file for p in faults if not p.keys})
                self._note(place, f"{said}, nor ever before, so its other files are compared.")
                return contract
        deepen = "" if is_all else "Fetch more history (`git fetch --deepen=100`). Or: "
        message = (
            f"{said}, so the change can't be judged. {deepen}Compare with a commit where it "
            "loads, or with the last release: `enforcer diff --against live`."
        )
        self._note(place, message, "error")
        self.incomparable.update([like.name] if like else [])
        return None

    def _note(self, file: Path, message: str, severity: Severity = "warning") -> None:
        finding = Diff.NO_BASE.of(Problem(file, None, message))
        self.findings.append(replace(finding, severity=severity))

    def _refuse(self, contract: Contract, message: str, clause: str = "contract") -> None:
        finding = Diff.NO_BASE.at(contract, (clause,), message)
        self.findings.append(replace(finding, severity="error"))
        self.incomparable.add(contract.name)


def _common_end(one: Path, other: Path) -> int:
    """How many last parts the two paths share."""
    pairs = zip(reversed(one.resolve().parts), reversed(other.resolve().parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _left_out(paths: list[Path], valid: Iterable[Contract], problems: list[Problem]) -> list[Path]:
    """The contracts' files that a survey refused, even for a fault in some other file."""
    if not problems:
        return []
    loaded = {contract.file for contract in valid}
    blamed = {problem.file for problem in problems}
    files = (file for path in paths for file in (yaml_files(path, []) if path.is_dir() else [path]))
    return [file for file in files if file not in loaded and _is_contract(file, file in blamed)]


def _is_contract(file: Path, blamed: bool) -> bool:
    try:
        value = read_yaml(read_text(file), file).value
    except ContractError:
        return may_be_contract(file)
    keys = value.keys() if isinstance(value, dict) else set()
    if "contract" in keys and not keys.isdisjoint({"enforcer", "extends", "topics"}):
        return True
    return blamed and (file.stem == "contract" or keys >= {"enforcer", "version"})


def _faults(file: Path) -> tuple[str | None, list[Problem]]:
    """Its name, and what is wrong with it apart from its catalog."""
    try:
        return load_contract(file, past=True).name, []
    except ContractError as error:
        # Only a survey finds the name in a file that isn't YAML.
        named = (problem.contract for problem in survey_catalog([file], past=True)[1])
        return next(filter(None, named), None), error.problems


def _loaded_at(revision: Revision, directory: Path, place: Path, name: str) -> Contract | None:
    with TemporaryDirectory(prefix="enforcer-") as scratch:
        copy = revision.copy(directory, Path(scratch))
        file = copy / os.path.relpath(place, directory)
        if file.exists():
            with suppress(ContractError):
                return open_file(file, None)
            return None
        return survey_catalog([copy], past=True)[0].contracts.get(name) if copy.exists() else None


def _never_comparable(contract: Contract, file: Path, ref: str) -> str:
    return (
        f"{os.path.normpath(file)} is not in git, so {ref} has no schema of {contract.name} to "
        "compare with. Commit it; or, if a build generates it, compare with the last release: "
        "`enforcer diff --against live`."
    )
