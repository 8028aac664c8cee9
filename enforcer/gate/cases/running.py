"""Finds each contract's cases, runs them, and tells which rules they leave untested."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from enforcer.contract.contract import Contract
from enforcer.contract.files.discovery import yaml_files
from enforcer.contract.problems import ContractError, Keys, Problem
from enforcer.contract.rule_ids import TYPE_RULES, embeds_rules, waivable_rules
from enforcer.gate.cases.model import Case, CasesFile, load_cases
from enforcer.gate.cases.stream import BadCase, CaseStream, StreamOutcome
from enforcer.gate.findings import Finding
from enforcer.gate.rules import Cases
from enforcer.judge.verdict import spoken
from enforcer.rules.values import counted
from enforcer.text.spelling import suggestion


def case_findings(
    contracts: Iterable[Contract], given: Iterable[Path], problems: list[Problem], now_ms: int
) -> Iterator[Finding]:
    """`problems` are the catalog's. The cases of a contract that doesn't load are passed over."""
    by_folder = defaultdict(list)
    for contract in contracts:
        by_folder[os.path.abspath(contract.file.parent)].append(contract)
    broken = {os.path.abspath(problem.file.parent) for problem in problems}
    found = {os.path.abspath(file): file for path in given for file in _cases_files(path)}
    untested = {contract for beside in by_folder.values() for contract in beside}
    named = {os.path.abspath(path.parent) for path in given if not path.is_dir()}
    for place, file in found.items():
        folder, stem = os.path.dirname(place), file.stem.rpartition(".")[0]
        beside = [one for one in by_folder[folder] if stem in ("", one.name, one.file.stem)]
        if len(beside) == 1:
            untested.discard(beside[0])
            yield from _run(beside[0], file, now_ms)
        elif beside:
            message = f"several contracts lie beside it; name it like {beside[0].name}.cases.yaml"
            yield Cases.INVALID.of(Problem(file, 1, message))
        elif folder not in broken | named:
            yield Cases.INVALID.of(Problem(file, 1, "its contract is not in this folder"))
    for contract in untested:
        message = f"{contract.name} is untested; put a cases.yaml beside it."
        yield Cases.MISSING.at(contract, ("contract",), message)


def _cases_files(path: Path) -> Iterator[Path]:
    files = yaml_files(path, []) if path.is_dir() else sorted(path.parent.glob("*.y*ml"))
    return (file for file in files if file.stem.lower().rpartition(".")[2] == "cases")


def _run(contract: Contract, file: Path, now_ms: int) -> Iterator[Finding]:
    try:
        cases = load_cases(file)
    except ContractError as error:
        yield from map(Cases.INVALID.of, error.problems)
        return
    referring = [path for path, clause in contract.spec.fields.items() if clause.references]
    if strays := [path for path in cases.spec.references if path not in referring]:
        message = (
            f"{strays[0]} has no `references` in the contract{suggestion(strays[0], referring)}"
        )
        yield _at(Cases.INVALID, cases, ("references", strays[0]), message)
        return
    stream = CaseStream(contract, cases.spec, now_ms)
    passed: list[Case] = []
    for index, case in enumerate(cases.spec.cases):
        try:
            faults = list(_faults(contract, case, stream.judge(case)))
        except BadCase as error:
            yield _at(Cases.INVALID, cases, ("cases", index), f"{case.name}: {error}")
            continue
        if faults:
            yield _at(Cases.FAILED, cases, ("cases", index), f"{case.name}: {'. '.join(faults)}")
        else:
            passed.append(case)
    if passed:
        count = f"{len(passed):,} of {counted(len(cases.spec.cases), 'case')}"
        yield _at(Cases.PASSED, cases, ("cases",), f"{contract.name} passes {count}.")
    tested = {rule for case in cases.spec.cases for rule in case.breaks}
    if untested := [rule for rule in _breakable(contract) if rule not in tested]:
        yield _at(Cases.UNCOVERED, cases, ("cases",), f"no case breaks {', '.join(untested)}.")


def _faults(contract: Contract, case: Case, outcome: StreamOutcome) -> Iterator[str]:
    for violation in outcome.violations:
        if violation.rule not in case.breaks:
            yield f"it breaks {spoken(violation._replace(read_by=(), action='quarantine'))}"
    known = waivable_rules(contract.spec) + embeds_rules(contract.spec)
    known += TYPE_RULES if contract.spec.type_header else ()
    broken = {one.rule for one in outcome.violations}
    for rule in case.breaks:
        if rule == "key.partition" and rule in known:
            yield f"{rule} can't be broken here: the cases are the records of one partition"
        elif rule in outcome.unchecked:
            needs = "`key` or `headers`"
            if rule.endswith(":references"):
                needs = "the parent's values in `references`"
            yield f"{rule} can't be checked without {needs}"
        elif rule not in broken:
            is_ours = rule in known or rule.startswith(f"{contract.format.name}.")
            yield (
                f"it should break {rule}, but doesn't"
                if is_ours
                else f"the contract has no rule {rule}{suggestion(rule, known)}"
            )


def _breakable(contract: Contract) -> list[str]:
    """A case has the contract's own schema, and can't spell a key that is not text."""
    beyond = ["key.format"] * (contract.spec.key.format == "string")
    beyond += ["key.exposes"]  # every mask brings it, and no clause of the author's
    beyond += ["key.partition"]  # the cases are the records of one partition
    spec = contract.spec
    if spec.key.format == "any" and not (spec.key.equals or spec.stream.transitions):
        beyond += ["key.missing"]  # on one partition, `unique` needs no key
    rules = waivable_rules(spec) + embeds_rules(spec)
    return [rule for rule in rules if rule not in beyond and not rule.startswith("schema.")]


def _at(rule: Cases, cases: CasesFile, keys: Keys, message: str) -> Finding:
    return rule.of(Problem(cases.file, cases.source.line_of(*keys), message))
