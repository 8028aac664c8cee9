"""Finds a declared property whose type changes, among keywords that can't be compared otherwise.

Every keyword only narrows what a schema accepts. So a reader that allows none of a property's
types refuses that property, whatever else either schema says.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from enforcer.formats.json.documents import Definitions, ScopedSchema, Subschema
from enforcer.formats.json.parse import possible_types
from enforcer.schema.paths import join

MAX_PAIRS = 20_000

# With one of these, a writer may never write a type that its properties allow.
_CONDITIONS = {"not", "if", "dependencies", "dependentSchemas", "enum", "const", "anyOf", "oneOf"}
_CONDITIONS |= {"unevaluatedProperties", "unevaluatedItems"}


class Retyped(NamedTuple):
    path: str
    read: frozenset[str]
    unread: frozenset[str]  # the writer's types that the reader refuses


def retyped(reader: ScopedSchema, writer: ScopedSchema) -> Iterator[Retyped]:
    ours, theirs = reader.definitions, writer.definitions
    pending = [("", [reader.schema], [writer.schema], True)]
    seen: set[tuple[Any, ...]] = set()
    for path, read, written, is_exact in pending:
        key = (*map(id, read), None, *map(id, written))
        if key in seen or len(seen) > MAX_PAIRS:
            continue
        seen.add(key)
        known = possible_types(ours, {"allOf": read})
        sent = possible_types(theirs, {"allOf": written})
        is_exact = is_exact and _are_plain(theirs, written)
        is_all = bool(sent - {"null"}) and known.isdisjoint(sent - {"null"})
        if path and sent - known and (is_all or is_exact):
            yield Retyped(path, known, sent - known)
        if "object" in known & sent:
            holders = conjuncts(ours, read, "object"), conjuncts(theirs, written, "object")
            for name in dict.fromkeys(n for one in holders[1] for n in one.get("properties", ())):
                parts = _of_member(ours, holders[0], name), _of_member(theirs, holders[1], name)
                pending.append((join(path, name), *parts, is_exact))
        if "array" in known & sent:
            parts = _of_items(ours, read), _of_items(theirs, written)
            pending += [(join(path, "*"), *parts, is_exact)] * bool(parts[1])


def conjuncts(definitions: Definitions, every: list[Subschema], kind: str) -> list[dict[str, Any]]:
    """The subschemas that a value of that type must meet, if it is to meet `every` one."""
    pending, found = list(every), {}
    for part in pending:
        if isinstance(part, dict) and id(part) not in found:
            found[id(part)] = part
            pending += [definitions.target(part)] if "$ref" in part else []
            pending += part.get("allOf", ())
            for branches in (part.get("anyOf", ()), part.get("oneOf", ())):
                able = [one for one in branches if kind in possible_types(definitions, one)]
                pending += able if len(able) == 1 else ()
    return list(found.values())


def _are_plain(definitions: Definitions, every: list[Subschema]) -> bool:
    return all(_CONDITIONS.isdisjoint(part) for part in conjuncts(definitions, every, "object"))


def _of_member(definitions: Definitions, holders: list[dict[str, Any]], name: str) -> list[Any]:
    found = []
    for holder in holders:
        own = [holder["properties"][name]] if name in holder.get("properties", ()) else []
        patterned = holder.get("patternProperties", {})
        own += (part for pattern, part in patterned.items() if definitions.search(pattern)(name))
        found += own or [holder.get("additionalProperties", True)]
    return found


def _of_items(definitions: Definitions, every: list[Subschema]) -> list[Any]:
    holders = conjuncts(definitions, every, "array")
    uniform = (one for one in holders if "prefixItems" not in one)
    return [one["items"] for one in uniform if not isinstance(one.get("items", []), list)]
