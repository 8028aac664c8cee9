"""Finds the fields whose tests `skim` can make on the bytes, so that they need not be built."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from enforcer.formats import json_values
from enforcer.formats.decoded import Reading
from enforcer.formats.hooks import UNBOUNDED, Hook, Test, Watch
from enforcer.schema.kinds import branches_of, is_null, kind_of
from enforcer.schema.model import Array, Primitive, Record, Schema

MAX_DEPTH = 8

_ABSENT = Primitive("null")
_SHORTCUTS = {"string": "automaton", "integer": "integer", "array": "length", "object": None}


@dataclass(frozen=True)
class Demand:
    """A value that meets it passes every test at and beneath its place."""

    type: str  # JSON Schema's name
    required: bool = False
    low: int = -UNBOUNDED  # of an integer, or of an array's length
    high: int = UNBOUNDED
    automata: Sequence[bytes] = ()
    parts: Mapping[str, "Demand"] = field(default_factory=dict)  # an array's one part is "*"


def demands_of(reader: Record, watch: Watch, reading: Reading) -> dict[str, Demand]:
    found = {}
    for one in reader.fields:
        below = watch.child(reader, one.name)
        if below is not None and (demand := _demand(one.schema, below, reading, 0)):
            found[one.name] = demand
    return found


class Undemanded:
    """A watch on the top level, less the fields that demands have taken over."""

    def __init__(self, watch: Watch, taken: Collection[str]) -> None:
        self._watch, self._taken = watch, taken
        self.sees_defaults = watch.sees_defaults

    def child(self, reader: Schema, step: str) -> Watch | None:
        return None if step in self._taken else self._watch.child(reader, step)

    def hooks(self, writer: Schema, reader: Schema, declared: Schema) -> Sequence[Hook]:
        return self._watch.hooks(writer, reader, declared)


def _demand(declared: Schema, watch: Watch, reading: Reading, depth: int) -> Demand | None:
    """None where any hook needs the value itself."""
    branches = branches_of(declared)
    nodes = [one for one in branches if not is_null(one)]
    if len(nodes) != 1 or depth > MAX_DEPTH or not (type_ := _type_of(nodes[0], reading)):
        return None
    [node], shortcuts = nodes, []
    for hook in watch.hooks(node, node, declared):
        if not isinstance(hook, Test) or hook.shortcut.kind != _SHORTCUTS[type_]:
            return None
        shortcuts.append(hook.shortcut)
    inner = {"*": node.items} if isinstance(node, Array) else {}
    inner |= {one.name: one.schema for one in node.fields} if isinstance(node, Record) else {}
    parts = {}
    for name, schema in inner.items():
        if (below := watch.child(node, name)) is not None:
            if (part := _demand(schema, below, reading, depth + 1)) is None:
                return None
            parts[name] = part
    null = next(filter(is_null, branches), _ABSENT)
    required = bool(watch.hooks(null, null, declared))
    if type_ == "string":
        return Demand(type_, required, automata=[one.low for one in shortcuts])
    low = max([one.low for one in shortcuts], default=-UNBOUNDED)
    high = min([one.high for one in shortcuts], default=UNBOUNDED)
    return Demand(type_, required, low, high, parts=parts)


def _type_of(node: Schema, reading: Reading) -> str | None:
    """Only for the types that tests see just as they are written."""
    if (convert := reading.converter(node)) is not None:
        return "integer" if convert is json_values.whole else None
    return {"string": "string", "array": "array", "record": "object"}.get(kind_of(node))
