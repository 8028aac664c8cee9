"""Types that belong to no format. Each dialect spells them as its own producers would.

A plain type is one of the names in `PLAIN`. Values are Python's own: a record is a dict, a
timestamp an aware datetime, and an enum its symbol.
"""

import json
from dataclasses import dataclass, replace

PLAIN = (
    *("string", "bytes", "boolean", "enum", "timestamp", "date"),
    *("int", "long", "float", "double", "decimal", "uuid"),
)
# A string whose JSON Schema has a pattern that runs out of steps on STALLING.
BACKTRACKING, STALLING = "backtracking", "a" * 60
SYMBOLS = ("NEW", "PAID", "SENT")
SCALE = 2


@dataclass(frozen=True)
class Maybe:
    of: object


@dataclass(frozen=True)
class List:
    of: object


@dataclass(frozen=True)
class Map:
    of: object


@dataclass(frozen=True)
class Rec:
    name: str
    fields: tuple
    # Only proto2 can say that a field must be there, which the other formats do by default.
    proto2: bool = False
    closed: bool = False  # in JSON Schema, whether it forbids other properties
    dropped: tuple = ()  # Protobuf reserves these

    def but(self, **changes) -> "Rec":
        """None drops a field."""
        fields = dict(self.fields) | changes
        kept = tuple(one for one in fields.items() if one[1] is not None)
        dropped = (*self.dropped, *(name for name in fields if fields[name] is None))
        return replace(self, fields=kept, dropped=dropped)


@dataclass(frozen=True)
class JsonText:
    """A string that holds JSON. Its value is that JSON's own, or else a `str` to send as it is."""

    of: Rec


@dataclass(frozen=True)
class Packed:
    """A Protobuf Any that holds this message. The other formats get a string in its place."""

    of: Rec


def rec(name, /, **fields) -> Rec:
    return Rec(name, tuple(fields.items()))


def records_in(shape) -> list[Rec]:
    """Each once, and after those that it holds."""
    if isinstance(shape, Rec):
        inner = (one for _, field in shape.fields for one in records_in(field))
        return [*dict.fromkeys(inner), shape]
    return records_in(shape.of) if isinstance(shape, Maybe | List | Map | Packed) else []


def converted(shape, value, convert, get=dict.get):
    """The value, with `convert(type, value)` in place of each plain one."""
    if value is None:
        return None
    match shape:
        case Maybe(of):
            return converted(of, value, convert, get)
        case List(of):
            return [converted(of, item, convert, get) for item in value]
        case Map(of):
            return {name: converted(of, value[name], convert, get) for name in value}
        case Rec(_, fields):
            return {name: converted(of, get(value, name), convert, get) for name, of in fields}
    return convert(shape, value)


def to_text(value) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def from_text(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def changed(value, changes):
    """A copy with other values at those paths, whose steps are names and indexes."""
    for path, new in changes.items():
        step, _, rest = path.partition(".")
        value, step = value.copy(), int(step) if step.isdigit() else step
        value[step] = changed(value[step], {rest: new}) if rest else new
    return value
