"""Where a contract's masks meet its key."""

from itertools import islice

from enforcer.contract.contract import Contract
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Record
from enforcer.schema.paths import split_type, steps_of, walk

MAX_MASKED_PATHS = 200


def masked_paths(contract: Contract) -> list[str]:
    """Those that the contract names, and the other uses of their types, such as `before.email`."""
    if not contract.masks:
        return []
    found = (
        target.path
        for target in walk(contract.schema.parsed)
        if any((holder, target.stars) in contract.masks for holder in target.fields)
    )
    named = [path for path, clause in contract.spec.fields.items() if clause.mask]
    return list(islice(found, MAX_MASKED_PATHS)) or named


def masked_key_fields(contract: Contract, *, columns_only: bool = False) -> list[str]:
    """The masked paths that end in the name of a field of the key's schema.

    `columns_only` leaves out nested ones, where a name such as `id` is often a coincidence.
    """
    branches = branches_of(contract.key_schema.parsed) if contract.key_schema else ()
    names = {field.name for one in branches if isinstance(one, Record) for field in one.fields}
    found = []
    for path, clause in contract.spec.fields.items():
        *holders, name = steps_of(split_type(contract.schema.parsed, path)[1]) or [""]
        is_column = holders in ([], ["before"], ["after"])
        if clause.mask and name in names and (is_column or not columns_only):
            found.append(path)
    return found
