"""Whether a contract's masks can be written everywhere that their values are repeated."""

from collections.abc import Iterator

from enforcer.contract.contract import Contract, places
from enforcer.contract.validation.field_types import mask_misfit
from enforcer.formats import untyped
from enforcer.formats.reach import untyped_twins
from enforcer.schema.debezium import ROWS, is_envelope
from enforcer.schema.kinds import kind_of
from enforcer.schema.paths import Target, find, walk

MAX_REASONS = 20


def unreachable_copies(contract: Contract) -> list[str]:
    """Why a value would be published in clear, or every record that holds it be refused."""
    schema = contract.schema.parsed
    named = {
        place
        for path, clause in contract.spec.fields.items()
        if clause.mask and (target := find(schema, path))
        for place in places(target)
    }
    implied = contract.masks.keys() - named
    blind = set() if contract.format.keyed_by_name else set(untyped_twins(schema, contract.masks))
    found = list(_rows_as_text(contract))
    for target in walk(schema) if implied or blind else ():
        own = set(places(target))
        if own & blind and not contract.mask_of(target.path):
            found.append(_out_of_reach(target))
        is_covered = target.parent is not None and contract.mask_of(target.parent.path)
        for place in () if is_covered else own & implied:
            if not _is_untyped(contract, target) and (
                why := mask_misfit(target, contract.masks[place])
            ):
                found.append(
                    f"{target.path} repeats a masked value, and its mask doesn't fit: {why}. "
                    f"Give {target.path} a mask of its own, or the same type"
                )
    return list(dict.fromkeys(found))[:MAX_REASONS]


def _rows_as_text(contract: Contract) -> Iterator[str]:
    schema = contract.schema.parsed
    for row, other in (ROWS, ROWS[::-1]) if is_envelope(schema) else ():
        target = find(schema, row)
        if target is None or _is_untyped(contract, target) or contract.mask_of(row):
            continue
        is_text = any(kind_of(node) in ("string", "bytes") for node in target.nodes)
        if is_text and not target.embedded and contract.holds_mask(other):
            yield _out_of_reach(target)


def _is_untyped(contract: Contract, target: Target) -> bool:
    """The masker then goes by each value's own type."""
    return contract.format.keyed_by_name and set(untyped.ANY.branches) <= {
        *target.nodes,
        untyped.NULL,
    }


def _out_of_reach(target: Target) -> str:
    return (
        f"{target.path} repeats a row that has a masked column, but it is {target.describe()}, "
        f"so the mask can't find that column. Give it the row's type, or mask all of {target.path}"
    )
