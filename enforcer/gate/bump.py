"""Raises a contract's version as far as its changes need, and keeps the schema that it replaced."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from enforcer.contract.breaks import why_no_break
from enforcer.contract.contract import Contract
from enforcer.contract.files.editing import append_item, replace_clause, save, set_value
from enforcer.contract.files.schema_file import load_schema_file
from enforcer.contract.files.yaml_schemas import is_yaml
from enforcer.contract.inner import inner_pairs
from enforcer.contract.loading import load_text
from enforcer.contract.problems import ContractError
from enforcer.contract.roots import rooted_like
from enforcer.errors import EnforcerError
from enforcer.formats import is_binary
from enforcer.gate.changes import Comparison, changes_between
from enforcer.gate.diff import AGREEABLE, LEVELS, Level, lacks_history, needed_level, version_for
from enforcer.gate.rules import Diff


class Bumped(NamedTuple):
    version: str
    history: str | None  # the files that were added to it


def bump(both: Comparison, at_least: Level | None = None) -> Bumped:
    """Edits the new contract's file. A second call changes nothing."""
    old, new = both.old, both.new
    levels = filter(None, [needed_level(changes_between(both)), at_least])
    level = min(levels, key=LEVELS.index, default=None)
    version = version_for(both, level)
    text = original = new.bundle[new.file.name]
    if version != new.spec.version:
        text = set_value(text, ("version",), version)
    kept = []
    for path, was, now in [(None, old, new), *inner_pairs(old, new)]:
        if lacks_history(was, now):
            kept.append(entry := _history_entry(was, now, path))
            text = append_item(text, "history", entry if path is None else {path: entry})
            # The schema first: a relay that watches the contract must find every file it names.
            _keep_schema(was, new.file.parent / entry)
    if text != original:
        save(new.file, text)
    return Bumped(version, " and ".join(kept) or None)


def with_break(both: Comparison, why: str) -> Contract:
    """The new contract with its break declared and its history dropped. Nothing is saved."""
    old, new = both.old, both.new
    if not why.strip():
        raise EnforcerError("--break is empty; say why the schema must break")
    # A draft may declare a break too, as a relay can know of a past that these files don't show.
    changes = changes_between(replace(both, old=replace(old, was_enforced=True)))
    if not any(c.rule in (*AGREEABLE, Diff.AGREED_BREAK, Diff.LAYOUT) for c in changes):
        raise EnforcerError(f"the schema doesn't break with {old.spec.version}; leave --break out")
    if obstacle := why_no_break(old, new):
        raise EnforcerError(f"{obstacle}. Publish it as a successor, on topics of its own")
    version = version_for(both, "major")
    text = new.bundle[new.file.name]
    if version != new.spec.version:
        text = set_value(text, ("version",), version)
    if new.spec.history:
        text = replace_clause(text, "history", None)
    declared = {"version": version, "why": why.strip()}
    if new.document.get("breaking") != declared:
        text = replace_clause(text, "breaking", declared)
    return load_text(text, new.file)


def keep_replaced_schema(contract: Contract) -> Path:
    """Copies its schema to where `bump` would, before that schema's file is overwritten."""
    file = contract.file.parent / _kept_as(contract)[0]
    if not file.exists():  # else it has this version's schema from before an earlier overwrite
        _keep_schema(contract, file)
    return file


def _history_entry(old: Contract, new: Contract, carrier: str | None) -> str:
    """The old schema's own file, if `schema` has moved on to another and left it as it was."""
    name = old.spec.schema_[-1]
    kept = name != new.spec.schema_[-1] and _holds(new.file.parent / name, old)
    return name if kept else _kept_as(old, carrier)[0]


def _kept_as(old: Contract, carrier: str | None = None) -> tuple[str, str]:
    """The name and the text of its schema's file in `history/`."""
    # The types that it refers to are written into it, as their own files may change.
    text = whole = old.format.standalone(old.schema.parsed, indent=2) + "\n"
    suffix = None
    if not old.schema.references and not is_binary(old.spec.schema_[-1]):
        text = old.bundle.get(old.spec.schema_[-1], whole)
        if text is not whole and old.format.in_yaml and is_yaml(old.spec.schema_[-1]):
            suffix = ".yaml"
    label = "" if carrier is None else "-" + "_".join(re.findall(r"\w+", carrier) or ["value"])
    return f"history/{old.spec.version}{label}{suffix or old.format.suffix_of(text)}", text


def _holds(file: Path, old: Contract) -> bool:
    with suppress(ContractError):
        held = load_schema_file(file, format=old.format, past=True)
        return old.schema.identity in (
            held.identity,
            rooted_like(held, old.spec.root or ()).identity,
        )
    return False


def _keep_schema(old: Contract, file: Path) -> None:
    if _holds(file, old):
        return
    if file.exists():
        raise EnforcerError(f"{file} holds another schema than {old.spec.version}'s; move it away")
    file.parent.mkdir(exist_ok=True)
    file.write_text(_kept_as(old)[1], encoding="utf-8")
