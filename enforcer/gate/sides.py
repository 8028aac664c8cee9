"""The two sides of a comparison, from directories, contract files, a commit or bare schemas."""

import json
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from enforcer.contract.catalog import Catalog, catalog_root
from enforcer.contract.contract import Contract
from enforcer.contract.files.schema_file import format_of_files, load_schema_file
from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_schemas import is_yaml, is_yaml_schema
from enforcer.contract.loading import load_text
from enforcer.contract.model import Compatibility
from enforcer.contract.policy import Policy
from enforcer.contract.problems import ContractError, Problem
from enforcer.errors import EnforcerError
from enforcer.formats import DEFAULT, SUFFIXES
from enforcer.gate.diff import predecessors
from enforcer.gate.findings import Finding
from enforcer.gate.git import Revision
from enforcer.gate.mode_history import with_history
from enforcer.gate.old_side import OldSide
from enforcer.gate.rules import Diff, load_findings
from enforcer.judge.validation import load_checked_contract, survey_checked


@dataclass
class Sides:
    old: dict[str, Contract]
    new: dict[str, Contract]
    policy: Policy  # the old side's, so that no change can relax the policy that judges it
    findings: list[Finding]  # about what doesn't load


def is_schema(path: Path) -> bool:
    if is_yaml(path.name):
        try:
            return is_yaml_schema(read_text(path))
        except ContractError:
            return False  # reading it as a contract will say why
    return path.suffix.lower() in (*SUFFIXES, ".avdl") and not path.is_dir()


def from_paths(old: Path, new: Path) -> Sides:
    after, problems = _survey(new)
    is_pair = old.is_file() and new.is_file()
    side = OldSide(after.contracts, whole=new.is_dir())
    side.add_path(old, next(iter(after.contracts.values()), None) if is_pair else None)
    before = side.contracts()
    sides = _with_old(side, before, new, after, problems)
    if is_pair:
        # Two files were named as a pair, whatever they call themselves.
        sides.old = {name: next(iter(before.values())) for name in sides.new}
    elif old.is_file():
        sides.new = {name: sides.new[name] for name in predecessors(sides.old, sides.new)}
    return sides


def from_git(new: Path, ref: str) -> Sides:
    """A contract file is looked for in its whole catalog, as it may have been moved."""
    directory = new if new.is_dir() else catalog_root(new) or new.parent
    revision = Revision(new if new.is_dir() else new.parent, ref)
    if not directory.resolve().is_relative_to(revision.top):
        directory = new.parent
    after, problems = _survey(new)
    side = OldSide(after.contracts, whole=new.is_dir())
    side.add_commit(revision, directory)
    before = with_history(side.contracts(), after.contracts, revision, directory)
    sides = _with_old(side, before, new, after, problems)
    if not before and not sides.findings:
        message = f"{ref} has no contract here, so nothing is compared."
        sides.findings.append(Diff.NO_BASE.of(Problem(directory, None, message)))
    return sides


def _with_old(
    side: OldSide, before: dict[str, Contract], new: Path, after: Catalog, problems: list[Problem]
) -> Sides:
    sides = _paired(before, side.policy, new, after, problems)
    sides.new = {name: c for name, c in sides.new.items() if name not in side.incomparable}
    sides.old = {name: c for name, c in sides.old.items() if c.name not in side.incomparable}
    sides.findings += side.findings
    return sides


def from_releases(
    live: dict[str, Contract], new: Path, was_here: Callable[[Contract], bool], where: str
) -> Sides:
    """A cluster also holds other repositories' contracts, which must not look deleted."""
    # No release holds a policy, so as in `publish` the present one judges.
    after, problems = _survey(new)
    sides = _paired(live, after.policy, new, after, problems)
    continued = set(predecessors(sides.old, sides.new).values())
    sides.old = {n: c for n, c in sides.old.items() if c in continued or was_here(c)}
    if not live:
        message = f"nothing has been published to {where}, so nothing is compared."
        sides.findings.append(Diff.NO_BASE.of(Problem(new, None, message)))
    return sides


def schema_contract(
    file: Path, compatibility: Compatibility, *, past: bool = False, like: Path | str = DEFAULT
) -> Contract:
    """The least contract around a bare schema.

    If it could be of two formats, it is of the format `like`, or of that of the file `like`.
    """
    format = (
        format_of_files([file, like]) if isinstance(like, Path) else format_of_files([file], like)
    )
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
        return schema_contract(copy, compatibility, past=True, like=file)


def _paired(
    before: dict[str, Contract], policy: Policy, new: Path, after: Catalog, problems: list[Problem]
) -> Sides:
    # A contract that no longer loads is reported as that, and not as deleted too.
    names, files = {p.contract for p in problems}, {os.path.abspath(p.file) for p in problems}
    old = {
        name: contract
        for name, contract in before.items()
        if name in after.contracts
        or (name not in names and os.path.abspath(contract.file) not in files)
    }
    if not new.is_dir():
        # A file that now holds quite another contract has lost the one that it held.
        replaced = {n: c for n, c in old.items() if c.file.resolve() == new.resolve()}
        old = predecessors(old, after.contracts) or replaced
    return Sides(old, after.contracts, policy, load_findings(problems))


def _survey(path: Path) -> tuple[Catalog, list[Problem]]:
    """Teams are lint's concern: a contract whose only fault is its team is still compared."""
    catalog, problems = survey_checked([path])
    kinds = defaultdict(set)
    for problem in problems:
        if problem.contract:
            kinds[problem.file].add(problem.kind)
    for file, found in kinds.items():
        if found == {"team"}:
            contract = load_checked_contract(file)
            catalog.contracts[contract.name] = contract
    return catalog, [problem for problem in problems if problem.kind != "team"]
