"""Many edits to a contract's mappings at once, leaving the other lines as they are."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import yaml

from enforcer.contract.files.editing import checked, end_of, next_line, read_value
from enforcer.contract.files.yaml_reader import LOADER
from enforcer.contract.files.yaml_writer import inline

Changes: TypeAlias = Mapping[str, Any]  # a mapping merges, None removes, anything else replaces
_Splice: TypeAlias = tuple[int, int, str]


def merge(text: str, changes: Changes) -> str:
    """A mapping that ends up empty is removed. Raises `EditError`."""
    if not changes:
        return text
    text = text if text.endswith("\n") else text + "\n"
    meant = _merged(read_value(text), read_value(inline([changes]))[0])
    root: Any = yaml.compose(text, LOADER)
    edited = text
    # From the end, so that places hold. Of two insertions at one place, the inner comes first.
    splices = sorted(_splices(text, root, changes, meant, 0), key=lambda splice: splice[:2])
    for start, end, written in reversed(splices):
        edited = edited[:start] + written + edited[end:]
    return checked(edited, meant, tuple(changes)[:1], changes)


def _merged(value: Any, change: Any) -> Any:
    if not isinstance(change, Mapping):
        return change
    merged = dict(value) if isinstance(value, Mapping) else {}
    for key, inner in change.items():
        merged[key] = _merged(merged.get(key), inner)
        if merged[key] is None:
            del merged[key]
    return merged or None


def _splices(text: str, node: Any, changes: Changes, meant: Any, depth: int) -> Iterator[_Splice]:
    if not isinstance(node, yaml.MappingNode) or node.flow_style:
        yield node.start_mark.index, end_of(node, text), inline(meant)
        return
    indent = " " * node.start_mark.column
    entries = {name.value: (name, value) for name, value in node.value}
    added = ""
    for key, change in changes.items():
        if key not in entries:
            added += _entry(indent, key, meant[key], depth) if key in meant else ""
            continue
        name, value = entries[key]
        after = next_line(text, max(end_of(value, text), name.end_mark.index))
        if key not in meant:
            yield name.start_mark.index - name.start_mark.column, after, ""
        elif not isinstance(change, Mapping):
            yield name.end_mark.index, end_of(value, text), f": {inline(meant[key])}"
        elif value.value == "":
            yield after, after, _entries(indent + "  ", meant[key])
        else:
            yield from _splices(text, value, change, meant[key], depth + 1)
    if added:
        at = next_line(text, end_of(node, text))
        yield at, at, added


def _entry(indent: str, key: str, value: Any, depth: int) -> str:
    """A top-level clause gets a line for each of its entries."""
    if depth == 0 and isinstance(value, Mapping):
        return f"{indent}{inline(key)}:\n{_entries(indent + '  ', value)}"
    return _entries(indent, {key: value})


def _entries(indent: str, values: Mapping[str, Any]) -> str:
    return "".join(f"{indent}{inline(key)}: {inline(value)}\n" for key, value in values.items())
