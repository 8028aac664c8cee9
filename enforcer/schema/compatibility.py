"""Whether one schema can read another's data, and whether it reads the same meaning.

Each pair of types is compared once, at its shortest path, so recursive and widely shared
types cost no more than their size.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from enforcer.schema.debezium import is_envelope
from enforcer.schema.events import type_steps
from enforcer.schema.kinds import branches_of, describe, item_type, logical_of
from enforcer.schema.model import Array, Enum, Map, Primitive, Record, Schema
from enforcer.schema.paths import join
from enforcer.schema.resolution import (
    field_candidates,
    is_loose_alias,
    pair_branch,
    pair_fields,
    pair_symbols,
)
from enforcer.text.phrases import listing

_SYMBOLS_SHOWN = 10


class Mismatch(NamedTuple):
    path: str  # as in a contract; "" is the record itself
    expected: str
    observed: str
    message: str

    def within(self, type_step: str) -> "Mismatch":
        """The same, found in one of a schema's event types."""
        if not type_step:
            return self
        path, message = join(type_step, self.path), f"in {type_step}, {self.message}"
        return self._replace(path=path, message=message)


class Pair(NamedTuple):
    """A writer's non-union type, and what takes it at the reader's `declared` type."""

    path: str
    reader: Schema | None
    writer: Schema
    declared: Schema


@lru_cache(maxsize=2)  # the checks of two schemas walk the same two directions in turn
def pairs(reader: Schema, writer: Schema) -> tuple[Pair, ...]:
    """Every meeting of a writer's type with the reader's, nearest the root first."""
    return tuple(_walk_pairs(reader, writer))


def _walk_pairs(reader: Schema, writer: Schema) -> Iterator[Pair]:
    pending = deque((_type_step(reader, writer, one), reader, one) for one in branches_of(writer))
    seen: set[tuple[Schema, Schema]] = set()
    while pending:
        path, declared, written = pending.popleft()
        for branch in branches_of(written):
            taker = pair_branch(declared, branch)
            if taker is not None:
                if (taker, branch) in seen:
                    continue
                seen.add((taker, branch))
            yield Pair(path, taker, branch, declared)
            if isinstance(taker, Record) and isinstance(branch, Record):
                fed = list(pair_fields(taker, branch).items())
                if not path and is_envelope(taker):
                    # `before` has the same type, and people think of a column as in `after`.
                    fed.sort(key=lambda pair: pair[0].name != "after")
                pending.extend(
                    (join(path, field.name), field.schema, source.schema)
                    for field, source in fed
                    if source is not None
                )
            elif isinstance(taker, Array | Map) and isinstance(branch, Array | Map):
                pending.append((join(path, "*"), item_type(taker), item_type(branch)))


def _type_step(reader: Schema, writer: Schema, branch: Schema) -> str:
    """Where either side has event types, paths start with the type, in the reader's spelling."""
    steps: dict[object, str] = {}
    steps.update([*type_steps(writer).items(), *type_steps(reader).items()])
    return steps.get(pair_branch(reader, branch)) or steps.get(branch, "") if steps else ""


def record_pairs(reader: Schema, writer: Schema) -> Iterator[tuple[str, Record, Record]]:
    for pair in pairs(reader, writer):
        if isinstance(pair.reader, Record) and isinstance(pair.writer, Record):
            yield pair.path, pair.reader, pair.writer


def read_problems(
    reader: Schema,
    writer: Schema,
    *,
    reader_name: str = "the reader",
    writer_name: str = "the writer",
) -> list[Mismatch]:
    """Why `reader` can't read all that `writer` can write. `expected` is the reader's side."""
    found = []
    for path, taker, written, declared in pairs(reader, writer):
        subject = path or "the value"
        if taker is None or is_loose_alias(taker, written):
            expected, observed = describe(declared), describe(written)
            message = f"{subject} is {expected} in {reader_name}, which cannot read "
            found.append(
                Mismatch(path, expected, observed, f"{message}{observed} from {writer_name}")
            )
        elif isinstance(taker, Record) and isinstance(written, Record):
            found += _field_problems(path, taker, written, reader_name, writer_name)
        elif isinstance(taker, Enum) and isinstance(written, Enum):
            seen_as = zip(written.symbols, pair_symbols(taker, written), strict=True)
            unseen = (symbol for symbol, seen in seen_as if seen is None)
            if unknown := listing(unseen, _SYMBOLS_SHOWN):
                message = (
                    f"{subject} can be {unknown} in {writer_name}; "
                    f"{reader_name} has no such symbol, and its enum has no default"
                )
                expected = f"one of {listing(taker.symbols, _SYMBOLS_SHOWN)}"
                found.append(Mismatch(path, expected, unknown, message))
    return found


def _field_problems(
    path: str, reader: Record, writer: Record, reader_name: str, writer_name: str
) -> Iterator[Mismatch]:
    for field, sources in field_candidates(reader, writer).items():
        here = join(path, field.name)
        if not sources and not field.has_default:
            message = f"{here} is missing from {writer_name} and has no default in {reader_name}"
            yield Mismatch(here, "the field in both schemas, or a default", "neither", message)
        elif len(sources) > 1:
            # Java's reader renames each of them to the field's name, then fails on the duplicate.
            names = " and ".join(source.name for source in sources)
            message = f"{here} in {reader_name} answers to both {names} in {writer_name}"
            yield Mismatch(here, "one field with this name or an alias of it", names, message)


def meaning_changes(
    old: Schema, new: Schema, taker: Callable[[Pair], Schema | None] = lambda pair: pair.reader
) -> list[Mismatch]:
    """What one of the two can read from the other, but misreads. `expected` is the old side.

    `taker` gives the reader's type that a written value is really read as.
    """
    found: dict[str, Mismatch] = {}
    met: list[tuple[str, Schema | None, Schema | None]]
    met = [(pair.path, pair.writer, taker(pair)) for pair in pairs(new, old)]
    met += [(pair.path, taker(pair), pair.writer) for pair in pairs(old, new)]
    for path, before, after in met:
        if before is not None and after is not None and _meaning(before) != _meaning(after):
            was, now = describe(before), describe(after)
            message = f"{path or 'the value'} changes from {was} to {now}, so values are misread"
            found.setdefault(path, Mismatch(path, was, now, message))
    for path, after, before in record_pairs(new, old):
        old_view = pair_fields(before, after)
        for field, source in pair_fields(after, before).items():
            if source is not None and source.has_default and old_view[source] is None:
                here = join(path, source.name)
                message = f"{here} is renamed to {field.name}, so old readers see only its default"
                found.setdefault(here, Mismatch(here, source.name, field.name, message))
    return list(found.values())


def unknown_fields(reader: Schema, writer: Schema) -> list[str]:
    """The paths of the writer's fields that the reader skips."""
    found = []
    for path, taker, written in record_pairs(reader, writer):
        read = set(pair_fields(taker, written).values())
        found += [join(path, field.name) for field in written.fields if field not in read]
    return found


def _meaning(node: Schema) -> object:
    """A decimal's precision is left out: it limits values, and changes none."""
    if logical := logical_of(node):
        return logical.name, logical.scale
    return node.connect_name if isinstance(node, Primitive) else None
