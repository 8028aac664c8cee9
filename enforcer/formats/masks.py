"""Which values a contract masks, and what takes their place."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

from enforcer.engine.faults import Fault, starred_path
from enforcer.engine.hasher import Hasher
from enforcer.formats.reach import Place as Place
from enforcer.formats.reach import spread, statements
from enforcer.schema.compatibility import record_pairs
from enforcer.schema.debezium import PLACEHOLDERS
from enforcer.schema.kinds import (
    branches_of,
    is_null,
    kind_of,
    logical_of,
    types_holding,
    types_with,
)
from enforcer.schema.model import Array, Enum, Field, Fixed, Map, Primitive, Record, Schema
from enforcer.schema.resolution import pair_fields
from enforcer.schema.spelled import spelled_kind, zero_of

# A value that a masker replaced: its place, the value, and what is published for it (None if it
# is removed). Both are as the format spells them, in Python's scalars, lists and dicts.
Hidden: TypeAlias = tuple[Place, Any, Any]
# Takes a valid value and where its body starts. Gives all of it masked, or None if that is equal,
# and appends what it replaced to the list. It raises `Unmaskable` where only a record, and not
# its schema, shows that.
Masker: TypeAlias = Callable[[bytes, int, list[Hidden]], bytes | None]

REDACTED = b"[redacted]"
# For a field that the contract doesn't know: null where it can be, and else as `redact` writes.
BLANK = "blank"
MAX_BLANK_VALUES = 10_000
WITHIN = "within"  # the rule of a `Within`'s refusals, whose trails hold only declared names
# It ends what is expected of a record that holds more than its schema tells.
AS_IT_HAS_MASKS = "that the contract declares, as it has masks"

_JSON, _XML, _UUID = (f"io.debezium.data.{name}" for name in ("Json", "Xml", "Uuid"))
# A sink writes these into a column of the same type, which refuses any other text.
_WRAPPED = {_JSON: '"{}"', _XML: "<masked>{}</masked>"}
_REDACTED_TEXTS = {
    _UUID: str(UUID(int=0)),
    "io.debezium.time.ZonedTime": "00:00:00Z",
    "io.debezium.time.IsoTime": "00:00:00Z",
    "io.debezium.time.Interval": "P0Y0M0DT0H0M0S",
}
_ZEROS = {"boolean": False, "float": 0.0, "null": None}
# Masking a key or a header asks for one for each value, and making it hashes the key.
_hasher = lru_cache(32)(Hasher)


class Unmaskable(Exception):
    """Records of this writer schema could publish something that a mask should have hidden."""

    def __init__(self, faults: list[tuple[str, str, str]]) -> None:
        self.faults = faults  # each a path, what was expected and what was observed
        self.trail: Sequence[Any] = ()  # to the undeclared property, if that is the fault

    @classmethod
    def at(cls, fault: Fault, trail: Sequence[Any]) -> "Unmaskable":
        """For a fault that the engine met at the end of that trail."""
        return cls([(starred_path(trail), fault.expected, fault.observed)])


class Within(NamedTuple):
    """In place of a mask, for a carrier: it stays, and the record that it holds is masked."""

    masks: "Masks"
    mask: Callable[[Any, list[Hidden]], Any]  # as a `Rewrite`'s `within`


Treatment: TypeAlias = str | Within


def fits(mask: str, node: Schema) -> bool:
    """Whether `redact` or `hash` can write a valid value of this type, which is no union."""
    if mask == "hash":
        return isinstance(node, Primitive) and node.type in ("string", "bytes") and not node.logical
    return mask == BLANK or isinstance(node, Primitive | Fixed) or bool(spelled_kind(node))


def redacted(node: Schema) -> Any:
    """What `redact` writes, as the walker would build it. Raises `Unmaskable`."""
    budget = MAX_BLANK_VALUES

    def of(declared: Schema, depth: int) -> Any:
        nonlocal budget
        if (budget := budget - 1) < 0 or depth > 100:
            raise Unmaskable([("", "a type that can be left blank", "one that is too large")])
        branches = branches_of(declared)
        if not branches or any(map(is_null, branches)):
            return None
        first = branches[0]
        if isinstance(first, Record) and not spelled_kind(first):
            value = {field.name: of(field.schema, depth + 1) for field in first.fields}
        else:
            value = _redacted_leaf(first)
        return (0, value) if len(branches) > 1 else value

    return of(node, 0)


def _redacted_leaf(node: Schema) -> Any:
    kind = kind_of(node)
    if spelled_kind(node):
        return zero_of(node)
    if isinstance(node, Array | Map):
        return [] if kind == "array" else {}
    if isinstance(node, Enum):
        return node.default or next(iter(node.symbols), "")
    if isinstance(node, Primitive) and kind == "string":
        name = _UUID if logical_of(node) else node.connect_name or ""
        return _REDACTED_TEXTS.get(name) or _WRAPPED.get(name, "{}").format(REDACTED.decode())
    if kind == "bytes":
        return bytes(node.size) if isinstance(node, Fixed) else REDACTED
    return _ZEROS.get(kind, 0)


class Masks:
    def __init__(
        self,
        reader: Schema,
        places: Mapping[Place, Treatment],
        key: bytes | None,
        *,
        cdc: bool = False,
        unlisted: str = "quarantine",
    ) -> None:
        """With `cdc`, Debezium's placeholder is kept, and a hash is valid for its column."""
        self.reader = reader
        self.places = places  # each "remove", "redact", "hash", BLANK or a `Within`
        self.cdc = cdc
        # A sink knows the placeholder by its text, and would store anything else as the value.
        self.kept = PLACEHOLDERS if cdc else frozenset()
        self.unlisted = unlisted  # `unlisted_fields`, for a format whose records can hold any field
        self.origin = self  # the contract's own, where these come from `over`
        self._key = key
        self.names = {
            holder: f"{holder.name if holder else ''}{'.*' * stars}".lstrip(".")
            for holder, stars in places
        }
        self._leading = types_with(reader, self.names.keys())
        self._leading |= types_holding(reader, lambda node: node.embedded)

    def concerns(self, field: Field) -> bool:
        """Whether any part of the field's value is masked."""
        return field in self.names or field.schema in self._leading

    def of(self, writer: Schema) -> "Masks":
        """The same masks on the writer's own fields."""
        return self if self.reader is writer else self.over(writer, ())

    def over(self, writer: Schema, blanked: Iterable[Field]) -> "Masks":
        """The same masks with `writer` as their reader, so that its unknown fields are seen."""
        places = {place: mask for place, mask in self.places.items() if place[0] is None}
        for _, ours, theirs in record_pairs(self.reader, writer):
            fed = pair_fields(ours, theirs)
            for (holder, stars), mask in self.places.items():
                if holder is not None and (source := fed.get(holder)):
                    places[source, stars] = mask
        places = {**statements(writer), **spread(writer, places)}
        places |= {(field, 0): BLANK for field in blanked}
        masks = Masks(writer, places, self._key, cdc=self.cdc, unlisted=self.unlisted)
        masks.origin = self
        return masks

    def hasher(
        self, mask: str, node: Schema, template: str | None = None
    ) -> Callable[[Any], Any] | None:
        """None where the mask writes `redacted(node)`, as `hash` does without a key.

        A `template` is the text around the digits, in place of what the node's own type needs.
        """
        key, name = self._key, node.connect_name if isinstance(node, Primitive) else None
        if mask != "hash" or not key:
            return None
        # Without `cdc`, a hashed id must go on matching the same id in a plain string.
        name = name if self.cdc or name == _JSON else None
        if name is not None and name != _UUID and (spelled_kind(node) or name in _REDACTED_TEXTS):
            return None
        return _hasher(key, template or _WRAPPED.get(name or ""), as_uuid=name == _UUID).hashed
