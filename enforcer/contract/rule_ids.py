"""The ids of the rules that a contract can be broken by, and which of them may be waived."""

from enforcer.contract.model import ContractSpec, header_path
from enforcer.text.spelling import suggestion

# Under `key.order: strict`: the rule of a record that waits, and that of the halt at the bound.
KEY_HELD = "key.held"
TOO_MANY_WAITING = "key.waiting"

TYPE_MISSING = "type_header.missing"
TYPE_UNKNOWN = "type_header.unknown"
TYPE_MISMATCH = "type_header.mismatch"
TYPE_RULES = (TYPE_MISSING, TYPE_UNKNOWN, TYPE_MISMATCH)

# Forwarding these would hand consumers bytes that they can't read, or would misread.
NEVER_FORWARDED = frozenset(
    {
        "wire.framing",
        "wire.unknown_schema",
        "wire.headers",
        "schema.backward",
        "schema.forward",
        "schema.meaning",
        "schema.invalid",
        "schema.retired",
        "publish.refused",
        *TYPE_RULES,
    }
)


def header_rules(spec: ContractSpec) -> dict[str, str]:
    """The ids of the constraints in `headers`, each with its header's name."""
    return {
        f"{header_path(name)}:{constraint}": name
        for name, clause in spec.headers.items()
        for constraint in clause.constraints()
    }


def waivable_rules(spec: ContractSpec) -> list[str]:
    found = [
        f"{path}:{constraint}"
        for path, clause in spec.fields.items()
        for constraint in [*clause.constraints(), *["references"] * bool(clause.references)]
    ]
    found += header_rules(spec)
    masked = spec.masked_paths & spec.fields.keys()
    applies = {
        "wire.tombstone": spec.tombstones == "quarantine",
        "schema.unlisted": spec.unlisted_schemas != "allow" or masked,
        "key.missing": spec.key.format != "any" or spec.key.equals or spec.has_changelog,
        "key.format": spec.key.format != "any",
        "key.equals": spec.key.equals,
        "key.partition": spec.keeps_state_by_key and spec.key.partitioner != "custom",
        "key.exposes": spec.masked_paths,
        "stream.unique": spec.stream.unique,
        "stream.transitions": spec.stream.transitions,
    }
    return [*found, *spec.rules, *(rule for rule, applied in applies.items() if applied)]


def embeds_rules(spec: ContractSpec) -> list[str]:
    """None can be waived: no check or mask could be applied to what such a field holds."""
    return [f"{path}:embeds" for path, clause in spec.fields.items() if clause.embeds]


def why_not_waivable(spec: ContractSpec, rule: str) -> str | None:
    if rule in NEVER_FORWARDED or rule.startswith(f"{spec.format}.") or rule in embeds_rules(spec):
        return f"{rule} cannot be waived: consumers could not read such a record"
    if rule == KEY_HELD:
        return f"{rule} is no violation; replay or dismiss the dead letter that these wait behind"
    if rule == "schema.dropped":
        return f"{rule} only warns; `enforcer pull` brings the schema into the contract and ends it"
    known = waivable_rules(spec)
    if rule in known:
        return None
    return f"{spec.contract} has no rule {rule} to waive{suggestion(rule, known)}"
