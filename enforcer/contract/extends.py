"""`extends`: a contract's clauses laid over those of the files that it shares with others."""

import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from enforcer.contract.embeds import is_type_name
from enforcer.contract.files.yaml_reader import YAML_SUFFIXES, YamlDocument, read_yaml
from enforcer.contract.problems import ContractError, Keys, Problem
from enforcer.contract.validation.model_errors import Fault
from enforcer.contract.values import shown

MAX_SHARED_FILES = 8

# `bump` edits these in the contract's own file, and no two contracts could agree on them.
_NEVER_SHARED = ("contract", "version", "history", "breaking")


def merged(
    file: Path, own: YamlDocument, read: Callable[[str], str]
) -> tuple[YamlDocument, dict[str, str]]:
    """The whole contract, and each shared file's text by its name from the contract's folder.

    Raises `ContractError`: with a shared file missing, every later complaint would be noise.
    """
    if not isinstance(own.value, dict) or "extends" not in own.value:
        return own, {}
    whole = YamlDocument(dict(own.value), dict(own.lines), list(own.problems))
    texts: dict[str, str] = {}
    name = ""

    def refusal(message: str) -> ContractError:
        within = f"in {name}, " if name else ""
        return ContractError([Fault(("extends",), within + message).at(file, own)])

    while "extends" in whole.value:
        given = whole.value.pop("extends")
        if not isinstance(given, str) or not given.lower().endswith(YAML_SUFFIXES):
            raise refusal(f"expected one YAML file, such as ../shared.yaml, not {shown(given)}")
        following = _beside(name, given)
        if following in texts or following == file.name:
            raise refusal(f"{given} leads back to a file that extends it")
        if len(texts) == MAX_SHARED_FILES:
            raise refusal(f"the chain is longer than the limit of {MAX_SHARED_FILES} files")
        try:
            texts[following] = read(following)
        except ContractError as error:
            [problem] = error.problems
            hint = "; separate folders with /" if "\\" in given else ""
            raise error if problem.line else refusal(f"{given}: {problem.message}{hint}") from None
        name = following
        shared = _shared(texts[name], file.parent / name)
        _rebase(shared.value, name)
        for keys in _inherit(whole.value, shared.value, ()):
            whole.lines[keys] = own.line_of("extends")
            whole.inherited[keys] = (name, shared)
    return whole, texts


def _shared(text: str, file: Path) -> YamlDocument:
    shared = read_yaml(text, file)
    if shared.value is None:
        shared.value = {}
    if not isinstance(shared.value, dict):
        raise ContractError([Problem(file, 1, "a shared file is a YAML mapping of clauses")])
    why = "belongs to one contract, so a file that is extended cannot hold it"
    own = [Fault((key,), why).at(file, shared) for key in _NEVER_SHARED if key in shared.value]
    if own or shared.problems:
        raise ContractError([*shared.problems, *own])
    return shared


def _inherit(ours: dict[str, Any], theirs: dict[str, Any], keys: Keys) -> Iterator[Keys]:
    """Adds to `ours` what only `theirs` has, and yields the keys of each addition."""
    for key, value in theirs.items():
        # A section that was left empty must not drop the masks or consumers that it inherits.
        if key not in ours or (ours[key] is None and isinstance(value, dict)):
            ours[key] = value
            yield (*keys, key)
        elif isinstance(ours[key], dict) and isinstance(value, dict):
            yield from _inherit(ours[key], value, (*keys, key))


def _rebase(clauses: dict[str, Any], name: str) -> None:
    """A shared file names schemas from its own folder, and a contract from the contract's."""
    consumers = clauses.get("consumers")
    entries = consumers.values() if isinstance(consumers, dict) else ()
    fields = clauses.get("fields")
    holders = [(one, "schema") for one in (clauses, clauses.get("key"), *entries)]
    holders += [(one, "embeds") for one in fields.values()] if isinstance(fields, dict) else []

    def rebased(given: Any, key: str) -> Any:
        if isinstance(given, list):
            return [rebased(one, key) for one in given]
        is_file = isinstance(given, str) and not (key == "embeds" and is_type_name(given))
        return _beside(name, given) if is_file else given

    for holder, key in holders:
        if isinstance(holder, dict) and key in holder:
            holder[key] = rebased(holder[key], key)


def _beside(name: str, given: str) -> str:
    joined = posixpath.normpath(posixpath.join(posixpath.dirname(name), given))
    return joined + "/" * given.endswith("/")
