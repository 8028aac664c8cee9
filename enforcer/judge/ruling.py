# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""A verdict with all that the relay needs. Compiled, as a flood of bad records makes one each."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cython

from enforcer.violation import Action, Violation
from enforcer.wire.base import SchemaId

SEVERITY: dict[str, int] = {"forward": 0, "warn": 1, "quarantine": 2, "halt": 3}
MAX_VIOLATIONS = 50


@cython.final
@cython.cclass
@dataclass(eq=False)
class Ruling:
    """Rulings are shared, so never change one."""

    action: Action
    violations: tuple[Violation, ...] = ()
    schema_id: SchemaId | None = None
    listed: cython.bint = False
    readable: cython.bint = False  # the value is one valid datum of an admitted schema
    warnings: bytes | None = None  # the `enforcer.warnings` header
    value: bytes | None = None  # to publish in place of the original, under a mask
    unmasked: Any = None  # the shared ruling, where this one adds only `value`
    type: str | None = None  # the event type, as a path names it
    headers: Any = None  # to publish in place of the original ones, if they repeat a masked value

    def masked(self, value: bytes | None) -> Any:
        """For a ruling without violations. None leaves the record as it is."""
        if value is None:
            return self
        schema_id, listed, readable = self.schema_id, self.listed, self.readable
        return _new(self.action, (), schema_id, listed, readable, None, value, self, self.type)


@cython.cfunc
def _new(
    action: Any,
    violations: tuple[Violation, ...],
    schema_id: Any,
    listed: cython.bint,
    readable: cython.bint,
    warnings: bytes | None,
    value: bytes | None,
    unmasked: Any,
    event_type: str | None,
) -> Ruling:
    """The constructor, without parsing its arguments."""
    ruling: Ruling = Ruling.__new__(Ruling)
    ruling.action, ruling.violations, ruling.schema_id = action, violations, schema_id
    ruling.listed, ruling.readable, ruling.warnings = listed, readable, warnings
    ruling.value, ruling.unmasked, ruling.type = value, unmasked, event_type
    ruling.headers = None
    return ruling


def ruling_of(
    violations: Iterable[Violation], like: Ruling, *, readable: bool, value: bytes | None = None
) -> Ruling:
    """The gravest action wins. `like` gives the type, the schema's id and whether it is listed."""
    found: tuple[Violation, ...] = tuple(violations)
    action: Action = "forward"
    for violation in found:
        if action == "forward" or SEVERITY[violation.action] > SEVERITY[action]:
            action = violation.action
    warnings = None
    if action == "warn":
        warnings = ",".join(sorted({violation.rule for violation in found})).encode()
    if len(found) > MAX_VIOLATIONS:
        found = _foremost(found)
    schema_id, listed = like.schema_id, like.listed
    return _new(action, found, schema_id, listed, readable, warnings, value, None, like.type)


def _foremost(violations: tuple[Violation, ...]) -> tuple[Violation, ...]:
    """Each rule once before any rule twice, and the gravest first; kept in their own order."""
    seen: dict[str, int] = {}
    ranks = []
    for place, violation in enumerate(violations):
        seen[violation.rule] = seen.get(violation.rule, 0) + 1
        ranks.append((seen[violation.rule], -SEVERITY[violation.action], place))
    kept = sorted(place for _, _, place in sorted(ranks)[:MAX_VIOLATIONS])
    return tuple(violations[place] for place in kept)
