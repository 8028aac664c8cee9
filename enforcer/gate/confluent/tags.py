"""Which fields a subject's tags mark, as Confluent's serializers match them.

A serializer calls an Avro or Protobuf field by its record's full name and its own, and a JSON
property by its path from `$`, with no step for an array's items or for a `$ref`.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from enforcer.gate.confluent.model import SubjectMetadata
from enforcer.schema.model import Record
from enforcer.schema.paths import Target

_INLINE = "confluent:tags"
_DEFINITIONS = ("definitions", "$defs")
_ON_MESSAGE = re.compile(r"message_meta\)([^;]*);")


class Stray(NamedTuple):
    """Tags that a serializer finds on no field."""

    where: str
    tags: list[str]
    names: list[str]  # patterns for the names of the fields that may be meant


def full_names(target: Target) -> list[str]:
    """Of the field that holds the value, in each record that has it."""
    holder = list(target.lineage())[target.stars + 1]
    records = [one for one in holder.nodes if isinstance(one, Record)]
    if not all(record.nominal for record in records):
        steps = [one.fields[0].name for one in target.lineage() if one.fields and not one.stars]
        return [".".join(["$", *reversed(steps)])]
    return [f"{r.full_name}.{f.name}" for r in records for f in target.fields if f in r.fields]


def tags_of(metadata: SubjectMetadata, target: Target) -> list[str]:
    """Those in the schema, and those in the metadata."""
    given = (tags for glob, tags in metadata.tags.items() if _marks(glob, target))
    inline = (field.tags for field in target.fields)
    return sorted({tag for tags in (*inline, *given) for tag in tags})


def strays(metadata: SubjectMetadata, targets: list[Target], texts: Iterable[str]) -> list[Stray]:
    """`targets` are all of the schema's fields, and `texts` its files."""
    found = []
    for glob, tags in metadata.tags.items():
        if tags and not any(_marks(glob, target) for target in targets):
            *above, last = re.findall(r"[^./\[\]'\"]+", glob) or ["*"]
            # A whole definition may be used under any name.
            last = "*" if above and above[-1] in _DEFINITIONS else last
            found.append(Stray(glob, tags, [last, *(step for step in above if step.strip("*"))]))
    placed = {(field.name, tag) for one in targets for field in one.fields for tag in field.tags}
    for text in texts:
        with suppress(ValueError, RecursionError):
            found += _inline_strays(json.loads(text), placed)
        for option in _ON_MESSAGE.findall(text):
            for listed in re.findall(r'tags\s*[:=]\s*(\[[^\]]*\]|"[^"]*")', option):
                found.append(Stray("a message", re.findall(r'"([^"]*)"', listed), ["*"]))
    return found


def meant_by(stray: Stray, targets: list[Target]) -> list[Target] | None:
    """None where it could be any field."""

    def named(patterns: list[str]) -> list[Target]:
        return [t for t in targets if any(_matches(p, t.fields[0].name) for p in patterns)]

    return named(stray.names) if "*" not in stray.names and named(stray.names[:1]) else None


class _Site(NamedTuple):
    kind: str  # of what encloses the node: "field", "definition" or "root"
    name: str
    is_own: bool  # the node is that very field, and no part of it
    node: dict[str, Any]


def _inline_strays(document: Any, placed: set[tuple[str, str]]) -> Iterator[Stray]:
    sites = list(_sites(document, "root", "", is_own=False))
    for site in sites:
        listed = site.node.get(_INLINE)
        tags = [t for t in (listed if isinstance(listed, list) else [listed]) if isinstance(t, str)]
        if tags := [tag for tag in tags if not (site.is_own and (site.name, tag) in placed)]:
            where = {"field": "a part of ", "definition": "the definition ", "root": "the schema"}
            yield Stray(where[site.kind] + site.name, tags, _users(site, sites))


def _users(site: _Site, sites: list[_Site]) -> list[str]:
    """The names of the fields that have this part of the schema."""
    if site.kind == "field":
        return [site.name]
    users = [one for one in sites if str(one.node.get("$ref")).endswith(f"/{site.name}")]
    return [one.name if one.kind == "field" else "*" for one in users] or ["*"]


def _sites(node: Any, kind: str, name: str, *, is_own: bool) -> Iterator[_Site]:
    """Each object within an Avro or a JSON schema."""
    if isinstance(node, list):
        for item in node:
            yield from _sites(item, kind, name, is_own=False)
    elif isinstance(node, dict):
        yield _Site(kind, name, is_own, node)
        for key, value in node.items():
            if key in ("properties", *_DEFINITIONS) and isinstance(value, dict):
                is_field = key == "properties"
                for own, part in value.items():
                    inner = "field" if is_field else "definition"
                    yield from _sites(part, inner, own, is_own=is_field)
            elif key == "fields" and isinstance(value, list):
                for part in (one for one in value if isinstance(one, dict)):
                    yield from _sites(part, "field", str(part.get("name")), is_own=True)
            else:
                yield from _sites(value, kind, name, is_own=False)


def _marks(glob: str, target: Target) -> bool:
    return any(_matches(glob, name) for name in full_names(target))


def _matches(glob: str, name: str) -> bool:
    """`**` stands for anything, `*` for anything but a dot, and `?` for one character of that."""
    reached = {0}
    for step in _steps(glob):
        if step in ("*", "**"):
            ends = (
                (at, len(name) if step == "**" else f"{name}.".index(".", at)) for at in reached
            )
            reached = {at for start, end in ends for at in range(start, end + 1)}
        else:
            inside = (at for at in reached if at < len(name))
            reached = {
                at + 1 for at in inside if name[at] == step or (step == "?" and name[at] != ".")
            }
    return len(name) in reached


def _steps(glob: str) -> list[str]:
    return [
        "**" if step == "\0" else step for step in glob.replace("**.*", "**").replace("**", "\0")
    ]
