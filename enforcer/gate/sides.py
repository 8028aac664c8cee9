"""The two sides of a comparison, from directories, contract files, a commit or bare schemas."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from enforcer.contract.catalog import Catalog, catalog_root, survey_catalog
from enforcer.contract.contract import Contract
from enforcer.contract.files.schema_file import load_schema_file
from enforcer.contract.files.text import read_text
from enforcer.contract.loading import load_contract, load_text
from enforcer.contract.model import Compatibility
from enforcer.contract.policy import Policy
from enforcer.contract.problems import ContractError, Problem
from enforcer.errors import EnforcerError
from enforcer.formats import SUFFIXES, format_named, name_for_file
from enforcer.gate.diff import predecessors
from enforcer.gate.findings import Finding
from enforcer.gate.git import Revision
from enforcer.gate.rules import Diff, load_findings
from enforcer.judge.validation import load_checked_contract, survey_checked


@dataclass
class Sides:
    old: dict[str, Contract]
    new: dict[str, Contract]
    policy: Policy  # the old side's, so that no change can relax the policy that judges it
    findings: list[Finding]  # about what doesn't load


def is_schema(path: Path) -> bool:
    return path.suffix.lower() in (*SUFFIXES, ".avdl") and not path.is_dir()


def from_paths(old: Path, new: Path) -> Sides:
    before, problems = _survey_past(old)
    if problems:
        raise ContractError(problems)
    sides = _with_new(before, new)
    if old.is_file() and new.is_file():
        # Two files were named as a pair, whatever they call themselves.
        sides.old = {name: next(iter(before.contracts.values())) for name in sides.new}
    elif old.is_file():
        sides.new = {name: sides.new[name] for name in predecessors(sides.old, sides.new)}
    return sides


def from_git(new: Path, ref: str) -> Sides:
    """A contract file is looked for in its whole catalog, as it may have been moved."""
    directory = new if new.is_dir() else catalog_root(new) or new.parent
    revision = Revision(new if new.is_dir() else new.parent, ref)
    if not directory.resolve().is_relative_to(revision.top):
        directory = new.parent
    with TemporaryDirectory(prefix="enforcer-") as scratch:
        copy = revision.copy(directory, Path(scratch))
        copy.mkdir(parents=True, exist_ok=True)
        before, problems = _survey_past(copy)

    def original(file: Path) -> Path:
        return Path(os.path.normpath(directory / os.path.relpath(file, copy)))

    before.contracts = {n: replace(c, file=original(c.file)) for n, c in before.contracts.items()}
    sides = _with_new(before, new)
    for contract in list(sides.new.values()):
        # A base that is merely broken can be mended by this very change, so that only warns.
        lacking = {p.contract for p in problems if p.kind == "schema" or p.keys == ("extends",)}
        files = [contract.file.parent / name for name in list(contract.bundle)[1:]]
        if contract.name in lacking and (untracked := revision.untracked(files)):
            del sides.new[contract.name]
            problems = [problem for problem in problems if problem.contract != contract.name]
            sides.findings.append(_never_comparable(contract, untracked[0], ref))
    for problem in problems:
        if problem.file != copy and (new.is_dir() or problem.contract in (None, *sides.new)):
            message = f"at {ref} this didn't load, so it isn't compared: {problem.message}"
            sides.findings.append(Diff.NO_BASE.of(Problem(original(problem.file), None, message)))
    if not before.contracts and not sides.findings:
        message = f"{ref} has no contract here. If they were moved, compare with `diff OLD NEW`."
        sides.findings.append(Diff.NO_BASE.of(Problem(directory, None, message)))
    return sides


def _never_comparable(contract: Contract, file: Path, ref: str) -> Finding:
    message = (
        f"{os.path.normpath(file)} is not in git, so {ref} has no schema of {contract.name} to "
        "compare with. Commit it; or, if a build generates it, compare with the last release: "
        "`enforcer diff --against live`."
    )
    return replace(Diff.NO_BASE.at(contract, ("schema",), message), severity="error")


def from_releases(
    live: dict[str, Contract], new: Path, was_here: Callable[[Contract], bool], where: str
) -> Sides:
    """A cluster also holds other repositories' contracts, which must not look deleted."""
    # No release holds a policy, so as in `publish` the present one judges.
    sides = _with_new(Catalog(live), new, present_policy=True)
    continued = set(predecessors(sides.old, sides.new).values())
    sides.old = {n: c for n, c in sides.old.items() if c in continued or was_here(c)}
    if not live:
        message = f"nothing has been published to {where}, so nothing is compared."
        sides.findings.append(Diff.NO_BASE.of(Problem(new, None, message)))
    return sides


def schema_contract(file: Path, compatibility: Compatibility, *, past: bool = False) -> Contract:
    """The least contract around a bare schema."""
    format = format_named(name_for_file(file.name, read_text(file)))
    # Loaded first, so that no error speaks of the made-up contract.
    rivals = format.rival_roots(load_schema_file(file, format=format, past=past))
    document = {
        "enforcer": 1,
        "contract": "schema",
        "version": "0.0.0",
        "owner": "nobody",
        "topics": {"ingress": "in", "published": "out"},
        "format": format.name,
        "schema": file.name,
        **({"root": [one.full_name for one in rivals]} if rivals else {}),
        "compatibility": compatibility,
    }
    return load_text(
        json.dumps(document, ensure_ascii=False), file.with_name("contract"), past=past
    )


def schema_contract_at(file: Path, ref: str, compatibility: Compatibility) -> Contract:
    with TemporaryDirectory(prefix="enforcer-") as scratch:
        copy = Revision(file.parent, ref).copy(file.parent, Path(scratch)) / file.name
        if not copy.exists():
            raise EnforcerError(f"{ref} has no schema {file} to compare with")
        return schema_contract(copy, compatibility, past=True)


def _with_new(before: Catalog, new: Path, *, present_policy: bool = False) -> Sides:
    after, problems = _survey(new, survey_checked, load_checked_contract)
    # A contract that no longer loads is reported as that, and not as deleted too.
    names, files = {p.contract for p in problems}, {os.path.abspath(p.file) for p in problems}
    old = {
        name: contract
        for name, contract in before.contracts.items()
        if name in after.contracts
        or (name not in names and os.path.abspath(contract.file) not in files)
    }
    if not new.is_dir():
        old = {c.name: c for c in predecessors(old, after.contracts).values()}
    policy = after.policy if present_policy else before.policy
    return Sides(old, after.contracts, policy, load_findings(problems))


def _survey_past(path: Path) -> tuple[Catalog, list[Problem]]:
    return _survey(path, partial(survey_catalog, past=True), partial(load_contract, past=True))


def _survey(
    path: Path,
    survey: Callable[[Iterable[Path]], tuple[Catalog, list[Problem]]],
    load: Callable[[Path], Contract],
) -> tuple[Catalog, list[Problem]]:
    """Teams are lint's concern: a contract whose only fault is its team is still compared."""
    catalog, problems = survey([path])
    kinds = defaultdict(set)
    for problem in problems:
        if problem.contract:
            kinds[problem.file].add(problem.kind)
    for file, found in kinds.items():
        if found == {"team"}:
            contract = load(file)
            catalog.contracts[contract.name] = contract
    return catalog, [problem for problem in problems if problem.kind != "team"]
