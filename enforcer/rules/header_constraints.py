"""A field's constraints, applied to a header's bytes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from enforcer.contract.headers.values import NUMBER, TEXT, TIME, type_read_by
from enforcer.engine.hooks import Shortcut
from enforcer.rules.constraints import compile_constraint


class HeaderConstraint(NamedTuple):
    # Takes the bytes and the record's time. Gives what was expected, or None if the header passes.
    unmet: Callable[[bytes, int], str | None]
    shortcut: Shortcut
    reads_time: bool  # whether the shortcut is for the time that the text spells
    # Says what was observed of the text, where that is not the text itself.
    measure: Callable[[str], str] | None


def compile_header_constraint(name: str, setting: Any) -> HeaderConstraint:
    """For any constraint but `required`. Bytes that don't spell the value that it needs fail."""
    kind = type_read_by(name, setting)
    constraint = compile_constraint(name, setting, kind.node)
    assert constraint is not None
    misspelt = f"{constraint.expected}, written as {kind.wanted}"

    def unmet(content: bytes, now_ms: int) -> str | None:
        try:
            value = kind.read(content.decode())
        except UnicodeDecodeError:
            value = None
        if value is None:
            return misspelt
        return None if constraint.holds(value, now_ms) else constraint.expected

    shortcut = Shortcut() if kind is NUMBER else constraint.shortcut
    measure = constraint.observed if kind is TEXT and name.endswith("_length") else None
    return HeaderConstraint(unmet, shortcut, kind is TIME, measure)
