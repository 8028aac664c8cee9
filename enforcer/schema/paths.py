"""Field paths: `address.country`, `lines.*.sku` for an array's items, `tags.*` for a map's values.

A path passes through unions, and names a value in every branch that has it. Where the schema
has event types, a path may start with one: `Placed.total`, or `[shop.Placed].total`.
It also passes through a carrier, into the record that this holds.
"""

from collections import deque
from collections.abc import Iterator
from itertools import filterfalse
from typing import NamedTuple

from enforcer.errors import EnforcerError
from enforcer.schema.debezium import is_envelope
from enforcer.schema.embedding import inner_branches
from enforcer.schema.events import bracketed, type_at, type_steps, types_called
from enforcer.schema.kinds import branches_of, describe, is_null, item_type
from enforcer.schema.model import Array, Embedded, Field, Map, Record, Schema
from enforcer.text.spelling import nearest

MAX_WALKED_PATHS = 20_000


class PathError(EnforcerError):
    """The schema has nothing at that path."""


class Target(NamedTuple):
    """What a path names."""

    path: str
    nodes: tuple[Schema, ...]  # the types that the value can have: never a union or null
    nullable: bool  # the value itself can be null
    optional: bool  # an ancestor can be null, or be a branch that lacks the value
    fields: tuple[Field, ...]  # the last named step, in each record that has it
    stars: int  # how many `*` steps follow that field
    parent: "Target | None"

    @property
    def repeated(self) -> bool:
        return "*" in self.path

    @property
    def embedded(self) -> Embedded | None:
        """What the value holds, if it is a carrier."""
        return next((node.embedded for node in self.nodes if node.embedded), None)

    @property
    def is_embedded(self) -> bool:
        """Whether the value lies inside a carrier."""
        return self.parent is not None and any(one.embedded for one in self.parent.lineage())

    def lineage(self) -> Iterator["Target"]:
        """This target, then each ancestor up to the root."""
        target: Target | None = self
        while target is not None:
            yield target
            target = target.parent

    @property
    def ignored(self) -> str | None:
        """Why the value's type is not what its schema seems to say."""
        return next((node.ignored for node in self.nodes if node.ignored), None)

    @property
    def personal_tag(self) -> str | None:
        """The schema's mark of personal data on the field itself."""
        tags = (field.personal_tag for field in self.fields if not self.stars)
        return next(filter(None, tags), None)

    def describe(self) -> str:
        own = " or ".join(dict.fromkeys(map(describe, self.nodes))) or "null"
        return f"{own} that embeds {describe(self.embedded.schema)}" if self.embedded else own


def join(path: str, step: str) -> str:
    return f"{path}.{step}" if path and step else path or step


def steps_of(path: str) -> list[str]:
    head, bracket, rest = path.partition("]")
    if path.startswith("[") and bracket and rest[:1] in ("", "."):
        return [head + bracket, *rest.split(".")[1:]]
    return path.split(".") if path else []


def split_type(schema: Schema, path: str) -> tuple[Record | None, str]:
    """The event type that the path starts with, if any, and the path within that type."""
    first, *rest = steps_of(path) or [""]
    record = type_at(schema, first)
    return (None, path) if record is None else (record, ".".join(rest))


def typed_paths(schema: Schema, path: str) -> list[str]:
    """The path once for each event type that it reaches, starting with that type's own step.

    Any other path, and any path of a schema without event types, comes back as it is.
    """
    steps = type_steps(schema)
    if not steps or not path:
        return [path]
    record, rest = split_type(schema, path)
    if record is not None:
        return [join(steps[record], rest)]
    return [join(step, path) for one, step in steps.items() if find(one, path)] or [path]


def overlaps(one: str, other: str) -> bool:
    """Whether the paths are equal, or one leads into the other. The root, "", meets all."""
    if not one or not other or one == other:
        return True
    return one.startswith(other + ".") or other.startswith(one + ".")


def resolve(schema: Schema, path: str) -> Target:
    """Raises `PathError`, with the nearest valid path, where the schema has no such value."""
    target, steps = _start(schema, path)
    for index, step in enumerate(steps):
        child = _child(target, step)
        if child is None:
            raise PathError(_explain(schema, target, steps[index:], path))
        target = child
    return target


def find(schema: Schema, path: str) -> Target | None:
    target, steps = _start(schema, path)
    for step in steps:
        if (child := _child(target, step)) is None:
            return None
        target = child
    return target


def walk(schema: Schema) -> Iterator[Target]:
    """Every path, parents first and in schema order, without re-entering a recursive record.

    Shared types can multiply paths exponentially, so it ends at `MAX_WALKED_PATHS`. Nothing
    that must be complete, such as masking, may rest on it: use `Target.fields` for that.
    An event type's fields are given under the type's step, and the type itself is not given.
    """
    pending = deque(_start(schema, step)[0] for step in type_steps(schema).values() or [""])
    for _ in range(MAX_WALKED_PATHS):
        if not pending:
            return
        target = pending.popleft()
        if target.fields or target.stars:
            yield target
        ancestors = list(target.lineage())[1 : -1 if type_steps(schema) else None]
        above = {node for parent in ancestors for node in parent.nodes}
        if not target.nodes or not above.issuperset(target.nodes):
            children = [_child(target, step) for step in _steps(target)]
            pending.extendleft(child for child in reversed(children) if child)


def _start(schema: Schema, path: str) -> tuple[Target, list[str]]:
    """The root, or the event type that the path starts with; and the steps from there."""
    root, steps = _target("", [schema], False, (), 0, None), steps_of(path)
    if steps and (record := type_at(schema, steps[0])):
        return _target(steps[0], [record], len(root.nodes) > 1, (), 0, root), steps[1:]
    return root, steps


def _target(
    path: str,
    types: list[Schema],
    optional: bool,
    fields: tuple[Field, ...],
    stars: int,
    parent: Target | None,
) -> Target:
    branches = branches_of(types[0])
    if len(types) > 1:
        branches = tuple(dict.fromkeys(b for schema in types for b in branches_of(schema)))
    nodes = tuple(filterfalse(is_null, branches))
    return Target(path, nodes, len(nodes) < len(branches), optional, fields, stars, parent)


def _child(parent: Target, step: str) -> Target | None:
    nodes = _holders(parent)
    if step == "*":
        fields, stars = parent.fields, parent.stars + 1
        types = [item_type(node) for node in nodes if isinstance(node, Array | Map)]
    else:
        records = [node for node in nodes if isinstance(node, Record)]
        fields = tuple(field for node in records for field in node.fields if field.name == step)
        types, stars = [field.schema for field in fields], 0
    if not types:
        return None
    optional = parent.optional or parent.nullable or len(types) < len(nodes)
    optional |= any(node.embedded and b"" in node.embedded.blanks for node in parent.nodes)
    return _target(join(parent.path, step), types, optional, fields, stars, parent)


def _holders(target: Target) -> tuple[Schema, ...]:
    """The types that the next step is taken in."""
    if target.embedded is None:
        return target.nodes
    return tuple(dict.fromkeys(inner for node in target.nodes for inner in inner_branches(node)))


def _steps(target: Target) -> list[str]:
    steps: list[str] = []
    for node in _holders(target):
        if isinstance(node, Record):
            steps += [field.name for field in node.fields]
        elif isinstance(node, Array | Map):
            steps.append("*")
    return list(dict.fromkeys(steps))


def _explain(schema: Schema, reached: Target, rest: list[str], path: str) -> str:
    message = f"the schema has no field {path}"
    steps = _steps(reached)
    if not reached.path:
        steps += type_steps(schema).values()
        if namesakes := types_called(schema, rest[0]):
            spellings = (".".join([bracketed(one), *rest[1:]]) for one in namesakes)
            return f"{message}; name the event type in full: {' or '.join(spellings)}"
    if not steps:
        is_text = not reached.embedded and reached.describe() in ("string", "bytes")
        hint = "; if it holds JSON, give it `embeds`" * is_text
        return f"{message}: {reached.path or 'the value'} is {reached.describe()}{hint}"
    if reached.path and "*" not in rest[0] and all(isinstance(n, Map) for n in _holders(reached)):
        return f"{message}: {reached.path}.* names all of a map's values; test one key in a rule"
    if sibling := nearest(rest[0], steps):
        mended = join(reached.path, ".".join([sibling, *rest[1:]]))
        if find(schema, mended):
            return f"{message}; did you mean {mended}?"
    known = [target.path for target in walk(schema)]
    if is_envelope(schema):
        known.sort(key=lambda other: not other.startswith("after."))
    elsewhere = next((other for other in known if other.endswith("." + rest[-1])), None)
    match = elsewhere or nearest(path, known)
    return f"{message}; did you mean {match}?" if match else message
