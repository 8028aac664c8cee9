"""Findings about a cluster, placed at the clause of the contract that they concern."""

from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding, Severity


def at_clause(
    contract: Contract,
    clause: str,
    rule: str,
    severity: Severity,
    message: str,
    consumers: tuple[str, ...] = (),
) -> Finding:
    """`clause` is dotted, as in topics.ingress."""
    line = contract.line_of(*clause.split("."))
    path = ".".join(map(str, contract.keys_in_file(tuple(clause.split(".")))))
    return Finding(rule, severity, str(contract.file), line, path, message, consumers)


def at_cluster(rule: str, severity: Severity, message: str) -> Finding:
    return Finding(rule, severity, None, None, None, message)
