"""What a caller can ask a scanner to do on its way through a datum."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from enforcer.schema.events import event_types, type_at
from enforcer.schema.model import Array, Embedded, Map, Record, Schema
from enforcer.schema.paths import steps_of

MAX_FAILURES_PER_CHECK = 10
UNBOUNDED = 2**63  # the open side of a shortcut's range
# In a built record, the key of the fields that only another branch of its union declares. Its value
# gives each one's type and value by name. JSON can't spell this key, so no field has it.
STRAYS = "\ud800"


class Holds(Protocol):
    def holds(self, value: Any, now_ms: int) -> bool: ...


class Shortcut(NamedTuple):
    """A test that the scanner runs without Python. It may refuse too much, never too little.

    `low` and `high` are inclusive bounds for "integer", "real" and "length", and
    exclusive ones for "number", which is a JSON number in its own digits. "automaton" has
    its table in `low`. "recent" and "not_future" have a span in milliseconds in `low`, and the
    value's units per millisecond in `high`. "ask" never says yes. Nor does "whole", which has
    a record or a collection built for the check, where others give it only a length.
    """

    kind: Literal[
        "integer", "real", "number", "length", "automaton", "recent", "not_future", "ask", "whole"
    ] = "ask"
    low: Any = 0
    high: Any = 0


class Test(NamedTuple):
    check: Holds
    shortcut: Shortcut


class Capture(NamedTuple):
    slot: int
    shape: Shape


class Span(NamedTuple):
    """Replaces the value's bytes."""

    rewrite: Any  # a `Rewrite`, or a function as `rewrite.Splicer` describes it


class Mark(NamedTuple):
    """Puts a constant in a slot on entering a record, to tell which event type was met."""

    slot: int
    value: Any


Hook: TypeAlias = Test | Capture | Span | Mark
HookFactory: TypeAlias = Callable[[Schema], Hook | None]


class Watch(Protocol):
    """The hooks at one place in the reader's schema. Nodes given to it are never unions."""

    def hooks(self, reader: Schema, declared: Schema) -> Sequence[Hook]:
        """`declared` is `reader`, or the union that holds it."""

    def child(self, reader: Schema, step: str) -> Watch | None: ...


# Gives the scanner, with one slot, of the record that a carrier holds. Unless that record is the
# carrier's own bytes, a function comes with it that takes the built carrier and gives them.
Opener: TypeAlias = Callable[[Embedded, Watch], tuple[Any, Callable[[Any], bytes] | None]]


@dataclass(eq=False)
class Shape:
    """Which parts of a value to build."""

    # By field name or "*". None is everything; a record leaves out the fields that aren't named.
    parts: dict[str, Shape] | None = None
    # A record stands for its one part, and a map for the list of its values.
    picks: bool = False
    # Where a union has several types besides null, its value is (branch index, value).
    tagged: bool = False

    @classmethod
    def along(cls, steps: Iterable[str]) -> Shape:
        """Only the values at the end of a path, in one list for each "*"."""
        shape = cls()
        for step in reversed(list(steps)):
            shape = cls({step: shape}, picks=True)
        return shape

    def child(self, reader: Schema, step: str) -> Shape | None:
        if self.parts is None:
            return self
        # Items that nobody reads are still built, as little as can be, since they are counted.
        return self.parts.get(step, _BARE if step == "*" else None)

    def misses(self, node: Schema) -> bool:
        """Whether this branch of a union lacks the part that is to be picked."""
        kinds = (Array, Map) if self.parts and "*" in self.parts else (Record,)
        return self.picks and not isinstance(node, kinds)


_BARE = Shape({}, tagged=True)


@dataclass(eq=False)
class PathWatch:
    """A tree of paths. Each factory is asked about each type that its path's value can have."""

    factories: list[HookFactory] = field(default_factory=list)
    children: dict[str, PathWatch] = field(default_factory=dict)
    # Of the root. With it, the scan checks every embedded record, and the paths go on inside.
    opener: Opener | None = None

    def add(self, steps: Iterable[str], factory: HookFactory) -> None:
        watch = self
        for step in steps:
            watch = watch.children.setdefault(step, PathWatch())
        watch.factories.append(factory)

    def capture(self, steps: Iterable[str], slot: int, shape: Shape) -> None:
        self.add(steps, lambda reader: Capture(slot, shape))

    def mark(self, type_step: str, mark: Mark) -> None:
        self.add([type_step], lambda reader: mark)

    def capture_path(self, path: str, slot: int) -> None:
        """Captures the value at a contract path, in one list for each "*"."""
        steps = steps_of(path)
        split = steps.index("*") if "*" in steps else len(steps)
        self.capture(steps[:split], slot, Shape.along(steps[split:]))

    def hooks(self, reader: Schema, declared: Schema) -> Sequence[Hook]:
        return [hook for factory in self.factories if (hook := factory(reader)) is not None]

    def child(self, reader: Schema, step: str) -> PathWatch | None:
        return self.children.get(step)


class EventWatch(PathWatch):
    """The root of a schema with event types. A path that names no type is watched in each."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self._schema = schema
        self._types: dict[Schema, PathWatch] = {one: PathWatch() for one in event_types(schema)}

    def add(self, steps: Iterable[str], factory: HookFactory) -> None:
        steps = list(steps)
        if steps and (record := type_at(self._schema, steps[0])):
            self._types[record].add(steps[1:], factory)
        else:
            for watch in self._types.values():
                watch.add(steps, factory)

    def hooks(self, reader: Schema, declared: Schema) -> Sequence[Hook]:
        return self._types[reader].hooks(reader, declared) if reader in self._types else ()

    def child(self, reader: Schema, step: str) -> PathWatch | None:
        return self._types[reader].child(reader, step)


@dataclass(eq=False)
class InnerWatch:
    """The root of an embedded record. It takes over its carrier's captures, and the paths below."""

    opener: Opener
    captures: Sequence[Capture]
    carrier: Watch | None = None

    def hooks(self, reader: Schema, declared: Schema) -> Sequence[Hook]:
        return self.captures

    def child(self, reader: Schema, step: str) -> Watch | None:
        return self.carrier and self.carrier.child(reader, step)


def watch_for(schema: Schema, opener: Opener | None = None) -> PathWatch:
    """An empty watch that takes the contract paths of this schema."""
    watch = EventWatch(schema) if event_types(schema) else PathWatch()
    watch.opener = opener
    return watch


def whole_record(*, tagged: bool) -> PathWatch:
    """For a scanner with one slot, in which it builds all of the record."""
    watch = PathWatch()
    watch.capture((), 0, Shape(tagged=tagged))
    return watch
