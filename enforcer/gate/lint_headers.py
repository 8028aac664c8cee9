"""Constraints in `headers` that no value could meet."""

from collections.abc import Iterator

from enforcer.contract.contract import Contract
from enforcer.contract.headers.values import type_read_by
from enforcer.contract.model import ValueSpec, header_path
from enforcer.gate.findings import Finding
from enforcer.gate.header_facts import PossibleHeader
from enforcer.gate.possible import spelled, written
from enforcer.gate.rules import Lint
from enforcer.rules.header_constraints import compile_header_constraint


def header_contradictions(contract: Contract) -> Iterator[Finding]:
    for name, clause in contract.spec.headers.items():
        if why := _contradiction(name, clause) or _refused_type(contract, name, clause):
            keys, path = ("headers", name), header_path(name)
            yield Lint.CONTRADICTION.at(contract, keys, f"{why}; mend one.", path)


def _contradiction(name: str, clause: ValueSpec) -> str | None:
    given = clause.constraints()
    others = PossibleHeader(item for item in given.items() if item[0] != "in")
    rivals = others.read_as(type_read_by("in", clause.in_)) if clause.in_ else None
    for value in clause.in_ or ():
        if rivals and (rival := rivals.excluded_by(value)):
            allowed = f"the header {name} allows {spelled(value)} with `in`"
            return f"{allowed}, which {written(*rival)} forbids"
    readings = (others.read_as(type_read_by(*item)) for item in given.items())
    if any(one.is_empty() for one in readings if one):
        listed = ", ".join(written(*item) for item in given.items())
        return f"no value of the header {name} meets {{{listed}}}"
    return None


def _refused_type(contract: Contract, name: str, clause: ValueSpec) -> str | None:
    typed = contract.spec.type_header
    if typed is None or typed.name.lower() != name.lower():
        return None
    for key, setting in clause.constraints().items():
        for value in typed.types if key != "required" else ():
            if compile_header_constraint(key, setting).unmet(value.encode(), 0):
                return f"`type_header` lists {value}, which {written(key, setting)} forbids"
    return None
