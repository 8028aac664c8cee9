"""Opens an old version that no longer loads, so that a change is still compared with it.

Only the clauses at fault are set aside. The rest is compared as usual, so a change that does
nothing but mend them passes, and one that does more is judged for it.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.contract.extends import merged
from enforcer.contract.files.schema_set import Listing
from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_reader import read_yaml
from enforcer.contract.loading import Loader, load_bundle
from enforcer.contract.model import FieldSpec, ValueSpec
from enforcer.contract.problems import ContractError, Keys, Problem
from enforcer.contract.views import with_views_pii
from enforcer.schema.paths import find

MAX_ROUNDS = 8

# Setting one of these aside whole would hide every change within it.
_SECTIONS = {("fields",), ("headers",), ("rules",), ("consumers",), ("stream",), ("service",)}
_SECTIONS |= {("views",)}
_MASKS = ("hash", "redact", "remove")
_ABSENT = object()


def open_file(file: Path, like: Contract | None) -> Contract:
    """`like` is its new version, which supplies the clauses at fault. Raises `ContractError`."""
    return _open(file, read_text(file), lambda name: read_text(file.parent / name), None, like)


def open_patched(file: Path, like: Contract, broken: set[Path]) -> Contract:
    """As `open_file`, and the new version also supplies each file that is broken or missing."""
    unusable = {one.resolve() for one in broken}

    def read(name: str) -> str:
        path = file.parent / name
        is_lost = path.resolve() in unusable or not path.exists()
        return like.bundle[name] if is_lost and name in like.bundle else read_text(path)

    text = like.bundle[like.file.name] if file.resolve() in unusable else read_text(file)
    return _open(file, text, read, Listing(Path(), like.bundle), like)


def open_release(bundle: Mapping[str, str]) -> Contract:
    """A stored version, which may have a clause that has been refused since it was stored."""

    def read(name: str) -> str:
        if name not in bundle:
            raise ContractError([Problem(Path(name), None, "no such file")])
        return bundle[name]

    try:
        return load_bundle(bundle)
    except ContractError as error:
        own = next((str(p.file) for p in error.problems if str(p.file) in bundle and p.keys), None)
        if own is None:
            raise
        return _open(Path(own), bundle[own], read, Listing(Path(), bundle), None)


def _open(
    file: Path,
    text: str,
    read: Callable[[str], str],
    listing: Listing | None,
    like: Contract | None,
) -> Contract:
    source, shared = merged(file, read_yaml(text, file), read)
    document, borrowed = copy.deepcopy(source.value), set[Keys]()
    first: ContractError | None = None
    for _ in range(MAX_ROUNDS):
        attempt = replace(source, value=copy.deepcopy(document))
        try:
            contract = Loader(file, text, attempt, read, listing, past=True).load(None)
        except ContractError as error:
            first = first or error
            faulty = {problem.keys for problem in error.problems}
            if () in faulty or faulty & _SECTIONS:
                break
            # Later items of a list go first, so that the places of the others stay right.
            for keys in sorted(faulty, key=_order, reverse=True):
                is_new = like is not None and keys not in borrowed
                _put(document, keys, _at(like.document, keys) if like and is_new else _ABSENT)
                borrowed.add(keys)
        else:
            whole = replace(contract, bundle=contract.bundle | shared, shared_files=tuple(shared))
            return _with_protection(whole, source.value) if first else whole
    assert first is not None
    raise first


def _with_protection(contract: Contract, written: dict[str, Any]) -> Contract:
    """Puts back each `mask` and `pii`, because dropping one is more than a mend."""
    fields, headers = dict(contract.spec.fields), dict(contract.spec.headers)
    for path, kept in _protections(written.get("fields")):
        if find(contract.schema.parsed, path):
            fields[path] = fields.get(path, FieldSpec()).model_copy(update=kept)
    for name, kept in _protections(written.get("headers")):
        headers[name] = headers.get(name, ValueSpec()).model_copy(update=kept)
    spec = contract.spec.model_copy(update={"fields": fields, "headers": headers})
    return _with_audiences(replace(contract, spec=spec), written)


def _with_audiences(contract: Contract, written: dict[str, Any]) -> Contract:
    """Mending a view, or a consumer's `view`, must not show anyone more than was written."""
    spec, views = contract.spec, {}
    masked = set(spec.own_masked_paths)
    for name, view in spec.views.items():
        unmask, masks = (_at(written, ("views", name, key)) for key in ("unmask", "mask"))
        given = masks.items() if isinstance(masks, dict) else ()
        kept = {path: mask for path, mask in view.mask.items() if path not in masked}
        kept |= {
            path: mask
            for path, mask in given
            if mask in _MASKS and (spec.header_at(path) or find(contract.schema.parsed, path))
        }
        clear = [path for path in view.unmask if isinstance(unmask, list) and path in unmask]
        views[name] = view.model_copy(update={"unmask": clear, "mask": kept})
    consumers = {
        name: entry
        if _at(written, ("consumers", name, "view")) == entry.view
        else entry.model_copy(update={"view": None})
        for name, entry in spec.consumers.items()
    }
    spec = spec.model_copy(update={"views": views, "consumers": consumers})
    return replace(contract, spec=with_views_pii(spec))


def _protections(section: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, clause in section.items() if isinstance(section, dict) else ():
        if isinstance(clause, dict):
            kept: dict[str, Any] = {"pii": True} if clause.get("pii") is True else {}
            if clause.get("mask") in _MASKS:
                kept["mask"] = clause["mask"]
            if kept:
                yield str(name), kept


def _order(keys: Keys) -> list[tuple[int, str]]:
    return [(key, "") if isinstance(key, int) else (-1, key) for key in keys]


def _at(document: Any, keys: Keys) -> Any:
    for key in keys:
        is_item = isinstance(document, list) and isinstance(key, int) and key < len(document)
        if not is_item and not (isinstance(document, dict) and key in document):
            return _ABSENT
        document = document[key]
    return document


def _put(document: Any, keys: Keys, value: Any) -> None:
    holder = _at(document, keys[:-1])
    is_there = _at(holder, keys[-1:]) is not _ABSENT
    if value is not _ABSENT and (is_there or isinstance(holder, dict)):
        holder[keys[-1]] = copy.deepcopy(value)
    elif is_there:
        del holder[keys[-1]]
    elif len(keys) > 1:  # a required key is missing, so the clause that lacks it goes
        _put(document, keys[:-1], _ABSENT)
