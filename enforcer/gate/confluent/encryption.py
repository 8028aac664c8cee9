"""What Confluent's rules encrypt, and which of a contract's clauses would judge that ciphertext."""

from collections.abc import Callable, Iterable, Iterator

from enforcer.contract.contract import Contract
from enforcer.contract.problems import Keys
from enforcer.gate.confluent.model import ConfluentRule, SubjectMetadata
from enforcer.gate.confluent.tags import tags_of
from enforcer.judge.typed_rules import typed_rules
from enforcer.schema.model import Array, Map, Record, Schema
from enforcer.schema.paths import Target, find, overlaps, typed_paths, walk

FIELDS, PAYLOAD = "ENCRYPT", "ENCRYPT_PAYLOAD"


def encrypting(rules: Iterable[ConfluentRule]) -> list[ConfluentRule]:
    """Those that encrypt as a record is written."""
    active = (rule for rule in rules if not rule.disabled and rule.mode != "READ")
    return [rule for rule in active if rule.type in (FIELDS, PAYLOAD)]


def is_encrypted(rule: ConfluentRule, metadata: SubjectMetadata, target: Target) -> bool:
    """A rule without tags takes every field. A tag on a record doesn't reach its fields."""
    if not target.fields or all(isinstance(one, Record | Array | Map) for one in target.nodes):
        return False
    return not rule.tags or not set(rule.tags).isdisjoint(tags_of(metadata, target))


def ciphertext_read(schema: Schema, reads: list[str], encrypted: list[str]) -> str | None:
    """The first encrypted path that a rule with these reads can see."""
    for read in reads:
        target = find(schema, read)
        is_holder = target is not None and all(isinstance(n, Record) for n in target.nodes)
        # A rule reads a record in order to reach a field, or else it may compare all of it.
        is_whole = is_holder and not any(other.startswith(f"{read}.") for other in reads)
        for path in encrypted:
            is_value = read.rstrip(".*") == path.rstrip(".*") or read.startswith(f"{path}.")
            if is_value or (is_whole and overlaps(read, path)):
                return path
    return None


def clauses_on(contract: Contract, hidden: Callable[[Target], bool]) -> Iterator[tuple[Keys, str]]:
    """Each clause that needs a value for which `hidden` holds, with that value's path."""
    schema, spec = contract.schema.parsed, contract.spec

    def among(paths: Iterable[str]) -> list[str]:
        typed = (one for path in paths for one in typed_paths(schema, path))
        return [path for path in typed if (target := find(schema, path)) and hidden(target)]

    for keys, path in _valued(contract):
        if among([path]):
            yield keys, path
    encrypted = [target.path for target in walk(schema) if hidden(target)]
    for path in encrypted:
        if contract.mask_of(path):
            masks = [written for written, clause in spec.fields.items() if clause.mask]
            written = next((one for one in masks if contract.meets(one, path)), None)
            yield (("fields", written, "mask") if written else ("fields",)), path
    for name, rule in spec.rules.items():
        reads = [path for one in typed_rules(rule, schema) for path in one.reads]
        if seen := ciphertext_read(schema, reads, [*encrypted, *among(reads)]):
            yield ("rules", name), seen


def _valued(contract: Contract) -> Iterator[tuple[Keys, str]]:
    """The clauses that name a path and look at its value.

    Encryption leaves a null as it is, so `required` and `null_rate` still hold. The exception is
    a Protobuf field without presence, whose empty value is encrypted like any other.
    """
    spec = contract.spec
    for path, clause in spec.fields.items():
        target = find(contract.schema.parsed, path)
        has_no_null = spec.format == "protobuf" and target is not None and not target.nullable
        for name in [*clause.constraints(), *["references"] * bool(clause.references)]:
            if name != "required" or has_no_null:
                yield ("fields", path, name), path
    if spec.key.equals:
        yield ("key", "equals"), spec.key.equals
    if spec.stream.unique:
        yield from ((("stream", "unique"), path) for path in spec.stream.unique.fields)
    if spec.stream.transitions:
        yield ("stream", "transitions"), spec.stream.transitions.field
    if spec.service.freshness and spec.service.freshness.field:
        yield ("service", "freshness"), spec.service.freshness.field
    yield from ((("service", "distribution"), path) for path in spec.service.distribution)
    for name, invariant in spec.service.invariants.items():
        yield ("service", "invariants", name), invariant.path
