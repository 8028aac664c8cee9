"""Edits to a contract's text that leave its comments and layout alone.

Each edit is read back and compared with what was meant, so a layout that defeats it is
refused, never damaged.
"""

import os
import re
import shutil
import tempfile
from json import detect_encoding
from pathlib import Path
from typing import Any

import yaml

from enforcer.contract.files.text import decode, read_bytes
from enforcer.contract.files.yaml_reader import LOADER, read_yaml
from enforcer.contract.files.yaml_writer import inline
from enforcer.contract.problems import ContractError, Keys, dotted
from enforcer.errors import EnforcerError


class EditError(EnforcerError):
    """The file is laid out in a way that can only be edited by hand."""


def set_value(text: str, keys: Keys, value: Any) -> str:
    """Replaces the scalar at `keys`, which must exist."""
    meant = read_value(text)
    holder, node = meant, yaml.compose(text, LOADER)
    for key in keys[:-1]:
        holder, node = holder[key], _child(node, key)
    holder[keys[-1]] = read_value(inline([value]))[0]
    node = _child(node, keys[-1])
    edited = text
    if node is not None:
        # A block list may be as far left as its key, and a list in brackets may not.
        written = "  " * text.startswith("- ", node.start_mark.index) + inline(value)
        edited = text[: node.start_mark.index] + written + text[end_of(node, text) :]
    return checked(edited, meant, keys, value)


def append_item(text: str, key: str, item: Any) -> str:
    """Adds `item` to the top-level list `key`, which is created if need be."""
    meant = read_value(text)
    meant[key] = [*(meant.get(key) or []), *read_value(inline([item]))]
    text = text if text.endswith("\n") else text + "\n"
    root: Any = yaml.compose(text, LOADER)
    node, written = _child(root, key), inline(item)
    indent = " " * root.start_mark.column
    if node is None and root.flow_style:
        at, addition = end_of(root.value[-1][1], text), f", {key}: [{written}]"
    elif node is None:
        at, addition = root.end_mark.index, f"\n{indent}{key}:\n{indent}  - {written}\n"
    elif isinstance(node, yaml.ScalarNode):
        text = text[: node.start_mark.index] + text[node.end_mark.index :]
        at, addition = next_line(text, node.start_mark.index), f"{indent}  - {written}\n"
    elif node.flow_style and node.value:
        at, addition = end_of(node.value[-1], text), f", {written}"
    elif node.flow_style:
        at, addition = node.end_mark.index - 1, written
    else:
        dash = re.compile(r"(?m)^ *(?=-\s)").search(
            text, node.start_mark.index - node.start_mark.column
        )
        at = next_line(text, end_of(node, text))
        addition = f"{dash[0] if dash else ''}- {written}\n"
    return checked(text[:at] + addition + text[at:], meant, (key,), item)


def replace_clause(text: str, key: str, value: Any) -> str:
    """Sets the top-level `key` on one line, or removes it if `value` is None."""
    meant = {name: kept for name, kept in read_value(text).items() if name != key}
    if value is not None:
        meant[key] = read_value(inline([value]))[0]
    text = text if text.endswith("\n") else text + "\n"
    root: Any = yaml.compose(text, LOADER)
    index = next((i for i, (name, _) in enumerate(root.value) if name.value == key), None)
    written = "" if value is None else f"{key}: {inline(value)}"
    if root.flow_style:
        start = end_of(root.value[(index or 0) - 1][1], text)
        end = start if index is None else end_of(root.value[index][1], text)
        written = written and f", {written}"
    else:
        start = end = root.end_mark.index
        if index is not None:
            name, node = root.value[index]
            start = name.start_mark.index - name.start_mark.column
            end = next_line(text, max(end_of(node, text), name.end_mark.index))
        written = written and f"{' ' * root.start_mark.column}{written}\n"
    return checked(text[:start] + written + text[end:], meant, (key,), value)


def save(file: Path, text: str) -> None:
    """Replaces the file in one step, keeping its encoding, line endings, mode and links.

    A relay may be watching it, and must never see half a contract.
    """
    real = file.resolve()
    before = read_bytes(real)
    if "\r\n" in decode(before, file):
        text = text.replace("\n", "\r\n")
    descriptor, temporary = tempfile.mkstemp(dir=real.parent, prefix=f".{real.name}.")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(text.encode(detect_encoding(before)))
        shutil.copymode(real, temporary)
        os.replace(temporary, real)
    finally:
        Path(temporary).unlink(missing_ok=True)


def read_value(text: str) -> Any:
    return read_yaml(text, Path()).value


def _child(node: Any, key: str | int) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return node.value[key]
    entries = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for name, value in entries if name.value == key), None)


def end_of(node: Any, text: str) -> int:
    """Just after the node's last character. A block's own mark lies beyond trailing comments."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return len(text[: node.end_mark.index].rstrip())


def next_line(text: str, index: int) -> int:
    return text.index("\n", index) + 1


def checked(edited: str, meant: Any, keys: Keys, value: Any) -> str:
    try:
        result = read_yaml(edited, Path())
        if result.value == meant and not result.problems:
            return edited
    except ContractError:
        pass
    raise EditError(
        f"{dotted(keys)} is written in a way that cannot be edited safely, perhaps through an "
        f"anchor; put this there by hand: {inline(value)}"
    )
