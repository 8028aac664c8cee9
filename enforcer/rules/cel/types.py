"""The static types that the checker gives to expressions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from enforcer.rules.cel.values import NUMBERS, Kind
from enforcer.schema.model import Enum, Record


@dataclass(frozen=True)
class Type:
    kind: Kind
    nullable: bool = False
    items: Type | None = None  # of a list, or a map's values; None where it is always empty
    keys: Type | None = None
    record: Record | None = None
    enum: Enum | None = None  # for a string that is one of its symbols
    options: tuple[Type, ...] = ()  # all that a dyn can be, where that is known

    @property
    def alternatives(self) -> tuple[Type, ...]:
        return self.options or (self,)

    def may_be(self, *kinds: Kind) -> bool:
        return any(option.kind in (*kinds, Kind.DYN) for option in self.alternatives)

    def __str__(self) -> str:
        if named := self.record or self.enum:
            return f"{'record' if self.record else 'enum'} {named.name}"
        if self.items is not None:
            return f"{self.kind.value} of {self.items}"
        if self.kind is Kind.NULL:
            return "null"
        return " or ".join(map(str, self.options)) or self.kind.value


BOOL = Type(Kind.BOOL)
STRING = Type(Kind.STRING)
DYN = Type(Kind.DYN, nullable=True)


def common_type(types: Iterable[Type | None]) -> Type | None:
    """The narrowest type that holds values of all these."""
    given = [each for each in types if each is not None]
    if not given:
        return None
    by_kind: dict[tuple[Kind, Record | None], list[Type]] = {}
    for each in given:
        for option in each.alternatives:
            if option.kind is Kind.DYN:
                return DYN
            if option.kind is not Kind.NULL:
                by_kind.setdefault((option.kind, option.record), []).append(option)
    nullable = any(each.nullable for each in given)
    options = tuple(map(_merged, by_kind.values()))
    if len(options) > 1:
        return Type(Kind.DYN, nullable, options=options)
    return replace(options[0], nullable=nullable) if options else given[0]


def _merged(alike: list[Type]) -> Type:
    return Type(
        alike[0].kind,
        items=common_type(each.items for each in alike),
        keys=common_type(each.keys for each in alike),
        record=alike[0].record,
        enum=alike[0].enum if all(each.enum is alike[0].enum for each in alike) else None,
    )


def comparable(left: Type | None, right: Type | None) -> bool:
    """Whether asking if the two are equal makes sense."""
    if left is None or right is None:
        return True
    return any(_alike(a, b) for a in left.alternatives for b in right.alternatives)


def _alike(left: Type, right: Type) -> bool:
    kinds = {left.kind, right.kind}
    if kinds & {Kind.DYN, Kind.NULL} or kinds <= set(NUMBERS):
        return True
    return (
        len(kinds) == 1
        and left.record is right.record
        and comparable(left.items, right.items)
        and comparable(left.keys, right.keys)
    )
