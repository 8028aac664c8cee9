"""Where a contract's masks meet its key."""

from itertools import islice

from enforcer.contract.contract import Contract
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Record
from enforcer.schema.paths import split_type, steps_of, walk

MAX_MASKED_PATHS = 200


def masked_paths(contract: Contract, name: str, stars: int) -> list[str]:
    """The masked paths that end in this field and so many `*`, with those the contract names first.

    The others are further uses of the same types, such as `before.email`.
    """
    masks, ending = contract.masks, [name] * bool(name) + ["*"] * stars
    found = (
        target.path
        for target in walk(contract.schema.parsed)
        if target.stars == stars
        and any(one.name == name and (one, stars) in masks for one in target.fields)
    )
    named = [
        path
        for path, clause in contract.spec.fields.items()
        if clause.mask and _steps(contract, path)[-len(ending) :] == ending
    ]
    return list(dict.fromkeys([*named, *islice(found, MAX_MASKED_PATHS)]))


def masked_columns(contract: Contract) -> dict[str, str]:
    """The name of each masked field of the record or the row itself, by its path."""
    found = {}
    for path, clause in contract.spec.fields.items():
        *holders, name = _steps(contract, path) or [""]
        if clause.mask and name and holders in ([], ["before"], ["after"]):
            found[path] = name
    return found


def masked_key_fields(contract: Contract, *, columns_only: bool = False) -> list[str]:
    """The masked paths that end in the name of a field of the key's schema.

    `columns_only` leaves out nested ones, where a name such as `id` is often a coincidence.
    """
    branches = branches_of(contract.key_schema.parsed) if contract.key_schema else ()
    names = {field.name for one in branches if isinstance(one, Record) for field in one.fields}
    columns = masked_columns(contract)
    return [
        path
        for path, clause in contract.spec.fields.items()
        if clause.mask
        and not names.isdisjoint(_steps(contract, path)[-1:])
        and (path in columns or not columns_only)
    ]


def _steps(contract: Contract, path: str) -> list[str]:
    return list(steps_of(split_type(contract.schema.parsed, path)[1]))
