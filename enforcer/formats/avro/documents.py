"""Edits to a schema's JSON that keep the properties which the parsed model has no place for."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

from enforcer.formats.avro.parse import NAMED, qualified, stated_name


def inlined(document: Any, references: Sequence[Any]) -> Any:
    """`document` with each type that it refers to written out where it is first used."""
    waiting = {stated_name(one, ""): one for one in references if _is_named(one)}

    def write(node: Any, namespace: str) -> Any:
        if isinstance(node, list):
            return [write(branch, namespace) for branch in node]
        if isinstance(node, str):
            name = qualified(node, namespace)
            if (found := waiting.pop(name, None) or waiting.pop(node, None)) is None:
                return node
            # Without a namespace of its own, it would take that of the type around it.
            return write(found if "." in stated_name(found, "") else found | {"namespace": ""}, "")
        if not isinstance(node, dict):
            return node
        if _is_named(node):
            waiting.pop(name := stated_name(node, namespace), None)
            namespace = name.rpartition(".")[0]
        parts = ("fields",) if _is_named(node) else ("type", "items", "values")
        return node | {key: write(node[key], namespace) for key in parts if key in node}

    return write(document, "")


def with_remarks_of(old: Any, new: Any) -> Any:
    """`new`, with the docs and aliases that someone wrote into `old`, where it has none."""
    result, earlier = deepcopy(new), dict(_remarkable(old, ""))
    for name, node in _remarkable(result, ""):
        for key in ("doc", "aliases"):
            if key in earlier.get(name, ()):
                node.setdefault(key, earlier[name][key])
    return result


def _remarkable(node: Any, namespace: str) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    """Each named type by its name, and each field by its record's name and its own."""
    if isinstance(node, list):
        for branch in node:
            yield from _remarkable(branch, namespace)
    elif _is_named(node):
        name = stated_name(node, namespace)
        yield (name,), node
        for field in node.get("fields", ()):
            yield (name, field["name"]), field
            yield from _remarkable(field["type"], name.rpartition(".")[0])
    elif isinstance(node, dict):
        yield from _remarkable([node.get(key) for key in ("type", "items", "values")], namespace)


def _is_named(node: Any) -> bool:
    return isinstance(node, dict) and node.get("type") in NAMED
