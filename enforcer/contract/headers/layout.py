"""Whether bare records can still be read, where a `type_header` has a say in their layout."""

from dataclasses import replace

from enforcer.contract.contract import Contract
from enforcer.contract.headers.event_types import records_of
from enforcer.formats.base import SchemaFile
from enforcer.schema.model import Union
from enforcer.schema.resolution import namesake


def unnamed_pairs(new: Contract, old: SchemaFile) -> list[tuple[SchemaFile, SchemaFile]]:
    """Each new schema, with the old one whose bare records it would be given to read.

    Under a `type_header` a body is one type's own, so the other types have no bearing on it.
    """
    if new.spec.wire != "bare" or new.spec.type_header is None:
        return [(new.schema, old)]
    kins = ((namesake(new.schema.parsed, one, old.parsed), one) for one in records_of(old.parsed))
    pairs = [(replace(new.schema, parsed=a), replace(old, parsed=b)) for a, b in kins if a]
    return pairs or [(new.schema, old)]


def changes_bare_layout(old: Contract, new: Contract) -> bool:
    """Whether the records that `old` has let through under `wire: bare` would be misread."""
    if old.spec.wire != "bare":
        return False
    if _has_union_index(old) != _has_union_index(new):
        return True
    return not all(new.format.reads_unnamed(*pair) for pair in unnamed_pairs(new, old.schema))


def _has_union_index(contract: Contract) -> bool:
    is_union = contract.format.has_union_index and isinstance(contract.schema.parsed, Union)
    return is_union and contract.spec.type_header is None
