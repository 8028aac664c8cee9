"""Whether a contract's key sends the records that `unique` compares to one partition."""

from enforcer.contract.contract import Contract
from enforcer.schema.model import Record


def why_duplicates_scatter(contract: Contract) -> str | None:
    """None if records that `unique` calls duplicates must have the same key."""
    unique = contract.spec.stream.unique
    if unique is None or _key_follows(contract, unique.fields):
        return None
    if contract.spec.cdc:
        return (
            "stream.unique looks within each partition, and a table's rows are spread by their "
            f"primary key, not by {' and '.join(unique.fields)}: give its topics one partition"
        )
    return (
        "stream.unique looks within each partition, and nothing sends equal "
        f"{' and '.join(unique.fields)} to the same one: key records by one of these fields, "
        "and say so with key.equals"
    )


def is_row_key_private(contract: Contract) -> bool:
    """Whether a table's key may hold pii. One that no column accounts for may hold any."""
    schema = contract.key_schema
    if schema and isinstance(schema.parsed, Record):
        row = "after." if contract.has_envelope else ""
        return any(contract.is_pii(row + column.name) for column in schema.parsed.fields)
    return contract.key_is_private


def _key_follows(contract: Contract, fields: list[str]) -> bool:
    equals, schema = contract.spec.key.equals, contract.key_schema
    columns = schema.parsed.fields if schema and isinstance(schema.parsed, Record) else ()
    if equals and len(columns) <= 1:
        return any(contract.meets(equals, path) for path in fields)
    # Every column of a key decides its partition, so each must be among the fields.
    names = {path.rpartition(".")[2] for path in fields}
    vouched = bool(columns) and bool(equals or contract.spec.cdc)
    return vouched and all(column.name in names for column in columns)
