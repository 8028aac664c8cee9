"""The values that a contract's clauses look at."""

from collections.abc import Iterable, Iterator

from enforcer.contract.contract import Contract, fields_within
from enforcer.schema.model import Field
from enforcer.schema.paths import find


def checked_paths(contract: Contract) -> Iterator[tuple[str, str]]:
    """Each clause but the CEL rules, by its name, with each path that it looks at."""
    spec = contract.spec
    for path, clause in spec.fields.items():
        kinds = [*clause.constraints(), *["references"] * bool(clause.references)]
        kinds += ["embeds"] * bool(clause.embeds)
        yield from ((f"{path}:{kind}", path) for kind in kinds + ["mask"] * bool(clause.mask))
    stream, service = spec.stream, spec.service
    named: dict[str, Iterable[str | None]] = {
        "key.equals": [spec.key.equals],
        "stream.unique": stream.unique.fields if stream.unique else (),
        "stream.transitions": [stream.transitions.field] if stream.transitions else (),
        "service.freshness": [service.freshness.field] if service.freshness else (),
        "service.null_rate": service.null_rate,
        "service.distribution": service.distribution,
        "service.invariants": [one.path for one in service.invariants.values()],
    }
    yield from ((name, path) for name, paths in named.items() for path in paths if path)


def checked_fields(contract: Contract, rule_reads: Iterable[str]) -> frozenset[Field]:
    """The fields on the way to those values, and all within a value that a rule reads whole."""
    schema = contract.schema.parsed
    named = [find(schema, path) for _, path in checked_paths(contract)]
    read = list(filter(None, (find(schema, path) for path in rule_reads)))
    targets = [step for target in (*named, *read) if target for step in target.lineage()]
    within = fields_within(tuple(node for target in read for node in target.nodes))
    return frozenset(within.union(*(target.fields for target in targets)))
