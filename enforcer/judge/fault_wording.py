"""What a refusal may say about a value that breaks its schema.

Dead letters, alerts, logs and the console all repeat these words, so this is where pii is kept out.
"""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.contract.inner import format_within
from enforcer.engine.faults import UNDECLARED, Fault, starred_path
from enforcer.formats.base import Format
from enforcer.schema.model import Array, Map, Record
from enforcer.schema.paths import find, join
from enforcer.violation import Violation

# A word that a programmer would choose, and not an address, a number or an id used as a key.
_NAME = re.compile(r"(?!.*\d{3})[A-Za-z_$][A-Za-z0-9_$-]{0,63}")
_FIELD_NUMBER = re.compile(r"\d{1,9}")


def may_be_personal(contract: Contract, path: str) -> bool:
    """For a value that is not of its type. In place of a record or a list, it could be anything."""
    if not contract.has_pii:
        return False
    target = find(contract.schema.parsed, contract.starred(path))
    if target is None or contract.holds_pii(path):
        return True
    return any(isinstance(node, Record | Array | Map) for node in target.nodes)


def undeclared_path(contract: Contract, holder: str, key: str) -> str:
    """The path of an undeclared key. It ends in `*` unless the key is safe to show and to type."""
    is_safe = is_name(format_within(contract, holder), key) and not contract.is_pii(holder)
    return join(holder, key if is_safe else "*")


def is_name(format: Format, key: str) -> bool:
    """`format` is that of the innermost record that holds the key."""
    return bool((_NAME if format.keyed_by_name else _FIELD_NUMBER).fullmatch(key))


class FaultWording:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._may_be_personal = lru_cache(1024)(partial(may_be_personal, contract))

    def describe(self, fault: Fault, trail: Sequence[Any]) -> Violation:
        """The caller adds the path."""
        contract = self._contract
        private = contract.has_pii and (
            not contract.format.marks_its_fields or self._may_be_personal(starred_path(trail))
        )
        violation = contract.format.describe_fault(fault, private=private)
        if fault.observed != UNDECLARED:
            return violation
        value = "" if contract.has_pii or not fault.detail else f", and holds {fault.detail}"
        return violation._replace(observed=self._undeclared(trail) + value)

    def unmasked(self, trail: Sequence[Any]) -> str:
        """For an undeclared property under masks."""
        return f"{self._undeclared(trail)}. Declare it, or set `unlisted_fields`"

    def _undeclared(self, trail: Sequence[Any]) -> str:
        # The contract may declare a property that the writer's schema lacks, and the other way.
        key = trail[0][0] if isinstance(trail[0], tuple) else str(trail[0])
        path = undeclared_path(self._contract, starred_path(trail[1:]), key)
        if not path.endswith("*"):
            return f"`{path}` is not in the schema"
        return f"a property of `{path[:-2]}` is not in the schema" if path[:-2] else UNDECLARED
