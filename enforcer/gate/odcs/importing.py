"""Contracts from an ODCS document, with an account of every clause that they cannot enforce."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from enforcer.contract.files.schema_set import Listing
from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_reader import read_yaml
from enforcer.contract.files.yaml_schemas import is_yaml, is_yaml_schema
from enforcer.contract.files.yaml_writer import write_yaml
from enforcer.contract.loading import load_bundle
from enforcer.contract.model import FORMAT, ContractSpec
from enforcer.contract.problems import ContractError, Keys, Problem, in_file_order
from enforcer.contract.validation.model_errors import Fault, prune, validate
from enforcer.formats import DEFAULT, SUFFIXES
from enforcer.gate.draft.names import CONTRACT_FILE, NO_OWNER
from enforcer.gate.odcs.clauses import Clauses
from enforcer.gate.odcs.model import CLAUSES_PROPERTY, SCHEMAS_PROPERTY, Document
from enforcer.gate.odcs.patch import patched
from enforcer.gate.odcs.schemas import (
    DERIVED,
    ImportedSchema,
    chosen_format,
    derived_schema,
    real_schema,
    server_formats,
)
from enforcer.judge.validation import compile_problems

_PLAIN_PATH = re.compile(r"(\w[\w.+ -]*/)*\w[\w.+ -]*")
_RESERVED_STEMS = ("contract", "cases", "teams", "policy")
_LEAST = {
    "enforcer": FORMAT,
    "contract": "imported",
    "version": "1.0.0",
    "owner": NO_OWNER,
    "topics": {"ingress": "in", "published": "out"},
}
_SHAPING = ("format", "wire", "schema", "root", "type_header")
_KEY_ORDER = [info.alias or name for name, info in ContractSpec.model_fields.items()]


@dataclass
class Import:
    bundles: dict[str, dict[str, str]]  # by contract name: relative file names and their text
    left_out: list[Problem]  # located in the ODCS file


def from_odcs(file: Path, schema_file: Path | None = None) -> Import:
    """One contract for each schema object. `schema_file` is the real schema of the only one."""
    return _Importer(file).run(schema_file)


class _Importer:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._source = read_yaml(read_text(file), file)
        self._left_out: list[tuple[Keys, str]] = []
        value = self._source.value
        if not isinstance(value, dict) or not str(value.get("apiVersion")).startswith("v3."):
            raise self._refusal((), "not ODCS 3: the file needs an apiVersion such as v3.1.0")
        odcs, faults = validate(Document, _without_nulls(value))
        problems = [*self._source.problems, *(f.at(file, self._source) for f in faults)]
        if odcs is None or problems:
            raise ContractError(problems)
        self._odcs = odcs

    def _refusal(self, keys: Keys, message: str) -> ContractError:
        return ContractError([Fault(keys, message).at(self._file, self._source)])

    def run(self, schema_file: Path | None) -> Import:
        count = len(self._odcs.objects)
        ours = self._odcs.custom(CLAUSES_PROPERTY) is not None
        if count == 0:
            raise self._refusal(("schema",), "there is no object to make a contract of")
        if count > 1 and (schema_file or ours):
            cause = "--schema" if schema_file else CLAUSES_PROPERTY
            raise self._refusal(("schema",), f"{cause} fits one object, and there are {count}")
        if schema_file and ours:
            raise self._refusal((), "the file carries its own schemas; leave out --schema")
        drafts = [self._own()] if ours else [self._foreign(i, schema_file) for i in range(count)]
        names = [document["contract"] for document, _, _ in drafts]
        bundles: dict[str, dict[str, str]] = {}
        for index, (document, files, origins) in enumerate(drafts):
            if not ours:
                self._drop_references(document, origins, names)
            bundle = self._loadable(document, files, origins)
            if bundles.setdefault(document["contract"], bundle) is not bundle:
                raise self._refusal(("schema", index), f"two objects are named {names[index]}")
        notes = (Fault(keys, why).at(self._file, self._source) for keys, why in self._left_out)
        return Import(bundles, in_file_order(notes))

    def _foreign(
        self, index: int, schema_file: Path | None
    ) -> tuple[dict[str, Any], dict[str, str], dict[Keys, Keys]]:
        schema = self._schema(index, schema_file)
        clauses = Clauses(self._odcs, index, schema.file.parsed)
        self._left_out += clauses.left_out
        name, format = clauses.document["contract"], schema.file.format.name
        # Nothing here was ever held against the traffic, so it must not divert any yet.
        document = clauses.document | {"mode": "observe", "schema": name + schema.suffix}
        if is_yaml(schema.suffix):  # a name such as contract.yaml or cases.yaml means another thing
            document["schema"] = f"{name}.schema{schema.suffix}"
        document |= {"format": format} if format != DEFAULT else {}
        document |= {"root": schema.root.full_name} if schema.root else {}
        return document, {document["schema"]: schema.text}, clauses.origins

    def _schema(self, index: int, schema_file: Path | None) -> ImportedSchema:
        element, named = self._odcs.objects[index], server_formats(self._odcs)
        format = chosen_format(named)
        if schema_file is not None:
            schema = real_schema(schema_file, element, format)
        elif format not in DERIVED:
            why = (
                f"ODCS has no field numbers, so {format} needs the topic's schema as --schema FILE"
            )
            raise self._refusal(named[format], why)
        else:
            if not element.properties:
                why = "has no properties, so its schema is empty; import again with --schema FILE"
                self._left_out.append((("schema", index), why))
            try:
                schema = derived_schema(element, format, self._file)
            except ContractError as error:
                raise self._refusal(("schema", index), error.problems[0].message) from None
        format = schema.file.format.name
        why = f"the contract has format: {format}; for another, give its schema as --schema FILE"
        self._left_out += ((keys, why) for name, keys in named.items() if name != format)
        return schema

    def _own(self) -> tuple[dict[str, Any], dict[str, str], dict[Keys, Keys]]:
        patch, files = self._odcs.custom(CLAUSES_PROPERTY), self._odcs.custom(SCHEMAS_PROPERTY)
        damaged = self._refusal(
            ("customProperties",),
            f"{CLAUSES_PROPERTY} and {SCHEMAS_PROPERTY} do not give the contract's schema files",
        )
        if not isinstance(patch, dict) or not isinstance(files, dict) or not files:
            raise damaged
        if not patch.get("schema") or not all(isinstance(text, str) for text in files.values()):
            raise damaged
        # These clauses decide what the files mean, and the native fields are read against that.
        shaping = {key: patch[key] for key in _SHAPING if key in patch}
        shaping["fields"] = {path: {"embeds": one["embeds"]} for path, one in _embedding(patch)}
        least = {name: text for name, text in files.items() if _is_harmless(name, text)}
        try:
            schema = load_bundle(
                {CONTRACT_FILE: write_yaml(_LEAST | shaping)} | least
            ).schema.parsed
        except ContractError as error:
            if all(problem.file.name == CONTRACT_FILE for problem in error.problems):
                raise damaged from None
            raise
        clauses = Clauses(self._odcs, 0, schema)
        self._left_out += (note for note in clauses.left_out if note[0] != ("roles",))
        document = patched(clauses.document, patch)
        document.setdefault("contract", clauses.document["contract"])
        return document, _confined(document, files), clauses.origins

    def _drop_references(
        self, document: dict[str, Any], origins: dict[Keys, Keys], names: list[str]
    ) -> None:
        """A table's foreign key says nothing of the order in which two topics are written."""
        for path, clause in list(document.get("fields", {}).items()):
            if parent := clause.pop("references", None):
                why = f"if it has a contract, add `references: {parent}` to {path}"
                if parent.partition(".")[0] in names:
                    why = f"if parents are published first, add `references: {parent}` to {path}"
                self._left_out.append((origins["fields", path, "references"], why))
                if not clause:
                    del document["fields"][path]

    def _loadable(
        self, document: dict[str, Any], files: dict[str, str], origins: dict[Keys, Keys]
    ) -> dict[str, str]:
        """Drops each native clause that the loader refuses, and says so."""
        while True:
            ordered = {key: document[key] for key in _KEY_ORDER if key in document} | document
            bundle = {CONTRACT_FILE: write_yaml(ordered), **files}
            try:
                load_bundle(bundle, check=compile_problems)
            except ContractError as error:
                doomed = []
                for problem in error.problems:
                    clauses = [keys for keys in origins if _meet(keys, problem.keys)]
                    if not clauses:
                        cause = f"the contract would not load: {problem.message}"
                        raise self._refusal((), cause) from None
                    why = problem.message.partition(": ")[2]
                    self._left_out += ((origins[keys], why) for keys in clauses)
                    doomed += clauses
                for keys in dict.fromkeys(doomed):
                    del origins[keys]
                    _remove(document, keys)
            else:
                return bundle


def _embedding(document: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """The entries of its `fields` that have `embeds`."""
    fields = document.get("fields")
    entries = fields.items() if isinstance(fields, dict) else ()
    return [(path, one) for path, one in entries if isinstance(one, dict) and one.get("embeds")]


def _meet(clause: Keys, fault: Keys) -> bool:
    shared = min(len(clause), len(fault))
    return shared > 0 and clause[:shared] == fault[:shared]


def _remove(document: dict[str, Any], keys: Keys) -> None:
    """Also removes the sections that this leaves empty."""
    inner = document.get(str(keys[0]))
    if len(keys) > 1 and isinstance(inner, dict):
        _remove(inner, keys[1:])
    if len(keys) == 1 or inner == {}:
        prune(document, [keys[:1]])


def _without_nulls(value: Any) -> Any:
    """A custom property's `value` is kept whole, as a patch deletes with null."""
    if isinstance(value, dict):
        return {
            key: item if key == "value" else _without_nulls(item)
            for key, item in value.items()
            if item is not None
        }
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _is_harmless(name: str, text: str) -> bool:
    """YAML that is no schema could be taken for a contract, its cases or a catalog's settings."""
    is_reserved = PurePosixPath(name).stem.lower().rpartition(".")[2] in _RESERVED_STEMS
    return not is_yaml(name) or (not is_reserved and is_yaml_schema(text, or_parts=True))


def _within_set(name: str) -> str:
    """What follows a file's number. One that `$ref` knows by its path keeps that path."""
    linked = re.fullmatch(r"schemas/[0-9]+(/.*)", name)
    return linked[1] if linked else f"_{PurePosixPath(name).name}"


def _confined(document: dict[str, Any], files: dict[str, str]) -> dict[str, str]:
    """Renames, here and in `document`, the files that would land outside the contract's folder."""
    renamed = {}
    for index, name in enumerate(files):
        plain = _PLAIN_PATH.fullmatch(name) and _is_harmless(name, files[name])
        stem = re.sub(r"[^\w-]", "_", PurePosixPath(name).stem)[:80]
        suffix = next((one for one in SUFFIXES if name.lower().endswith(one)), SUFFIXES[0])
        renamed[name] = name if plain else f"schemas/{index}_{stem}{suffix}"
        inside = re.sub(r"^(\.\./)+", "", name)
        is_linked = _PLAIN_PATH.fullmatch(inside) and _is_harmless(name, files[name]) and not plain
        is_embedded = _embedding(document) and (is_yaml(name) or suffix == ".json")
        if is_linked and (is_embedded or document.get("format") == "json"):
            renamed[name] = f"schemas/{index}/{inside}"  # `$ref` knows a file by its name

    listing = Listing(Path(), files)

    def rename(value: Any) -> Any:
        if isinstance(value, list):
            return [rename(item) for item in value]
        if isinstance(value, dict):  # an embedded schema in `history`
            return {path: rename(item) for path, item in value.items()}
        if isinstance(value, str) and value not in renamed and listing.is_set(value):
            members = listing.members(value)
            if any(renamed[name] != name for name in members):
                # One folder of its own stands for it, so that its files are still put in order.
                renamed[value] = f"schemas/set{len(renamed)}/"
                for index, name in enumerate(members):
                    renamed[name] = f"{renamed[value]}{index}{_within_set(renamed[name])}"
        return renamed.get(value, value) if isinstance(value, str) else value

    consumers = document.get("consumers")
    entries = consumers.values() if isinstance(consumers, dict) else ()
    for holder in (document, document.get("key"), *entries):
        for key in ("schema", "history"):
            if isinstance(holder, dict) and key in holder:
                holder[key] = rename(holder[key])
    for _, clause in _embedding(document):
        clause["embeds"] = rename(clause["embeds"])
    return {renamed[name]: text for name, text in files.items()}
