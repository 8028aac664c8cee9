"""Loading for use: adds what only compiling a contract can find to the loader's own problems."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from enforcer.contract.catalog import Catalog, load_catalog, survey_catalog
from enforcer.contract.contract import Contract
from enforcer.contract.loading import load_contract
from enforcer.contract.model import Constraints
from enforcer.contract.problems import Keys, Problem
from enforcer.contract.validation.mask_reach import unreachable_copies
from enforcer.formats.embedded import mask_misfits, masks_through
from enforcer.formats.masks import Masks, Unmaskable
from enforcer.judge.typed_rules import typed_rules
from enforcer.rules.cel import RuleError
from enforcer.rules.regex.patterns import PatternError, compile_pattern
from enforcer.schema.paths import walk

CONTEXT_CHARACTERS = 30


def compile_problems(contract: Contract) -> list[Problem]:
    spec = contract.spec
    problems = []
    for name, rule in spec.rules.items():
        try:
            typed_rules(rule, contract.schema.parsed)
        except RuleError as error:
            spot = rule.check[error.position :][:CONTEXT_CHARACTERS].partition("\n")[0]
            message = f"{error}, at `{spot}`" if spot else str(error)
            message += _ignored_types(contract, rule.check)
            problems.append(contract.problem(("rules", name, "check"), message))
    clauses: dict[Keys, Constraints] = {("fields", path): one for path, one in spec.fields.items()}
    clauses |= {("headers", name): one for name, one in spec.headers.items()}
    for name, consumer in spec.consumers.items():
        for header, expected in consumer.expects.headers.items():
            clauses["consumers", name, "expects", "headers", header] = expected
        for path, expected in consumer.expects.fields.items():
            clauses["consumers", name, "expects", "fields", path] = expected
    for keys, clause in clauses.items():
        try:
            if clause.pattern is not None:
                compile_pattern(clause.pattern)
        except PatternError as error:
            problems.append(contract.problem((*keys, "pattern"), str(error)))
    own = _mask_problems(contract)
    return problems + (own or [p for view in contract.views.values() for p in _mask_problems(view)])


def _mask_problems(contract: Contract) -> list[Problem]:
    if not contract.masks:
        return []
    try:
        masks = masks_through(contract.schema.parsed, contract.masks, partial(Masks, key=None))
    except Unmaskable as refusal:
        return [contract.problem(("fields",), f"masks need {refusal.faults[0][1]}", "field")]
    misfits = mask_misfits(contract.format, masks)
    misfits += unreachable_copies(contract)
    return [contract.problem(("fields",), why, "field") for why in misfits]


def _ignored_types(contract: Contract, check: str) -> str:
    """The likely cause, where a rule names a field whose logical type has no effect."""
    words = set(re.findall(r"\w+", check))
    for target in walk(contract.schema.parsed):
        if target.ignored and any(field.name in words for field in target.fields):
            return f"; {target.path} is {target.describe()}: {target.ignored}"
    return ""


def load_checked_contract(path: Path | str) -> Contract:
    return load_contract(path, check=compile_problems)


def load_checked(dirs: Iterable[Path | str]) -> Catalog:
    return load_catalog(dirs, check=compile_problems)


def survey_checked(dirs: Iterable[Path | str]) -> tuple[Catalog, list[Problem]]:
    return survey_catalog(dirs, check=compile_problems)
