"""The `embeds` clause: marks the carriers in a contract's schema with what they hold.

Like a mask, the clause belongs to a field. It holds wherever that field's record type is used, and
for the field's twin in the other row of a change event.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

from enforcer.contract.contract import Contract, places
from enforcer.contract.model import ContractSpec
from enforcer.contract.problems import Keys
from enforcer.contract.roots import RootError, rooted, rooted_like
from enforcer.contract.validation.model_errors import Fault
from enforcer.formats import SELF_DESCRIBING, SUFFIXES, MissingExtra, format_named
from enforcer.formats.base import Format, SchemaFile
from enforcer.formats.reach import Place, spread
from enforcer.schema.debezium import PLACEHOLDER
from enforcer.schema.embedding import carriers_in, carrying, inner_branches, is_any
from enforcer.schema.kinds import branches_of, is_null, item_type, kind_of, logical_of
from enforcer.schema.model import Array, Embedded, Map, Schema
from enforcer.schema.paths import PathError, Target, find, resolve, split_type, steps_of
from enforcer.schema.spelled import spelled_kind

MAX_DEPTH = 4  # of records within records

# Gives a schema from its files, or None once it has noted why not.
Load: TypeAlias = Callable[[Format, Keys, list[str]], SchemaFile | None]

_TYPE_NAME = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*")


class _Refusal(Exception):
    """Without a message, the loader has noted the cause."""


def message_types(spec: ContractSpec) -> list[str]:
    """The types that `embeds` seems to name. A folder of schemas must give their files too."""
    names = (name for clause in spec.fields.values() for name in clause.embeds or ())
    return [name for name in names if spec.format == "protobuf" and is_type_name(name)]


def is_type_name(name: str) -> bool:
    """Whether it looks like a message's name, and not like a file's."""
    return bool(_TYPE_NAME.fullmatch(name)) and not name.endswith((*SUFFIXES, ".yaml", ".yml"))


class Embedder:
    """Edits the fields of a contract's freshly parsed schema, in place."""

    def __init__(self, contract: Contract, load: Load) -> None:
        self.faults: list[Fault] = []
        self._contract, self._spec, self._load = contract, contract.spec, load
        self._root = contract.schema.parsed
        self._files: dict[str, SchemaFile] = {}
        # Clauses that name the same schema share its types, so that a mask covers all its uses.
        self._by_names: dict[tuple[str, ...], SchemaFile] = {}
        self._named: dict[Place, Embedded] = {}

    def run(self) -> Contract | None:
        clauses = {path: one.embeds for path, one in self._spec.fields.items() if one.embeds}
        # A path leads inside a carrier only once that has been marked.
        for path in sorted(clauses, key=lambda one: len(steps_of(split_type(self._root, one)[1]))):
            try:
                self._embed(path, clauses[path])
            except (_Refusal, PathError, RootError, MissingExtra) as error:
                if error.args:
                    self.faults.append(Fault(("fields", path, "embeds"), str(error), "field"))
                return None
        history = self._history()
        self.faults += self._ambiguities() if clauses else ()
        if self.faults:
            return None
        if not clauses:
            return self._contract
        schema = replace(self._contract.schema, parsed=self._root, embedded=self._files)
        return replace(self._contract, schema=schema, embedded_history=history)

    def _embed(self, path: str, names: list[str]) -> None:
        target = resolve(self._root, path)
        if self._spec.fields[path].action == "warn" and not self._spec.fields[path].constraints():
            raise _Refusal(
                "`action: warn` can't apply, since consumers could not read what breaks `embeds`; "
                "to try the clause out, run `enforcer audit`"
            )
        self._files[path] = file = self._schema_of(target, names)
        blanks = (PLACEHOLDER.encode(),) * bool(self._spec.cdc)
        embedded = Embedded(file.parsed, file.format.name, path, blanks)
        own = dict.fromkeys(places(target), embedded)
        for rival in filter(None, map(self._named.get, own)):
            if rival.schema is not file.parsed:
                raise _Refusal(f"{rival.path} is the same field, and embeds another schema")
        self._named |= own
        for place in spread(self._root, own):
            if place in own or (place not in self._named and self._is_alike(place, embedded)):
                self._mark(place, embedded)
        if _is_too_deep(self._root, 0):
            raise _Refusal(f"a record would hold itself, or lie over {MAX_DEPTH} embeddings deep")

    def _schema_of(self, target: Target, names: list[str]) -> SchemaFile:
        if target.path and target.nodes and all(map(is_any, target.nodes)):
            if not all(map(is_type_name, names)):
                raise _Refusal(
                    "an Any embeds a message; name its type, and list its file in `schema`"
                )
            # An Any's bytes name no version of their schema, whichever wire the record is on.
            bare = replace(self._contract.schema, format=format_named(self._spec.format))
            return self._by_names.setdefault(tuple(names), rooted(bare, names))
        self._check_text(target, names)
        keys, format = ("fields", target.path, "embeds"), format_named(SELF_DESCRIBING)
        file = self._by_names.get(tuple(names)) or self._load(format, keys, names)
        if file is None:
            raise _Refusal
        return self._by_names.setdefault(tuple(names), file)

    def _check_text(self, target: Target, names: list[str]) -> None:
        # Every branch must fit: a producer could otherwise dodge the checks by choosing another.
        if len({kind_of(node) for node in target.nodes}) != 1 or not all(
            map(_is_text, target.nodes)
        ):
            is_collection = any(isinstance(node, Array | Map) for node in target.nodes)
            hint = f"; its items are {target.path}.*" * (is_collection and len(target.nodes) == 1)
            raise _Refusal(
                f"needs a plain string, bytes or an Any, but {target.path or 'the value'} is "
                f"{target.describe()}{hint}"
            )
        if names[-1] in message_types(self._spec):
            raise _Refusal(
                f"{target.path} is {target.describe()}, which can embed only JSON; name a JSON "
                "Schema's file, or hold the message in a google.protobuf.Any"
            )

    def _is_alike(self, place: Place, embedded: Embedded) -> bool:
        """For a twin. A mask finds its own way into one that is a record, or has no type."""
        field, stars = place
        types = [field.schema if field else self._root]
        for _ in range(stars):
            holders = (node for one in types for node in inner_branches(one))
            types = [item_type(node) for node in holders if isinstance(node, Array | Map)]
        nodes = [node for one in types for node in branches_of(one) if not is_null(node)]
        fits = _is_text if embedded.format == SELF_DESCRIBING else is_any
        if len(nodes) > 1 and any(map(fits, nodes)) and Map not in map(type, nodes):
            raise _Refusal(
                "the other row of a change event repeats this field with several types, so what "
                "it holds could not be checked or masked; give both the same type"
            )
        return len(nodes) == 1 and fits(nodes[0])

    def _mark(self, place: Place, embedded: Embedded) -> None:
        field, stars = place
        if field is None:
            self._root = carrying(self._root, stars, embedded)
            return
        if field.implicit_presence and not stars:  # Protobuf's empty text is a field that is unset
            embedded = embedded._replace(blanks=(*embedded.blanks, b""))
        field.schema = carrying(field.schema, stars, embedded)

    def _history(self) -> dict[str, tuple[SchemaFile, ...]]:
        found: dict[str, tuple[SchemaFile, ...]] = {}
        for index, entry in enumerate(self._spec.history):
            for path, names in entry.items() if isinstance(entry, dict) else ():
                keys = ("history", index, path)
                if path not in self._files:
                    why = f"{path} has no `embeds` in `fields`; delete this entry, or mend its path"
                    self.faults.append(Fault(keys, why, "field"))
                elif past := self._load(self._files[path].format, keys, names):
                    if past.format.name != SELF_DESCRIBING:
                        past = rooted_like(past, self._spec.fields[path].embeds or ())
                    found[path] = (*found.get(path, ()), past)
        return found

    def _ambiguities(self) -> Iterator[Fault]:
        """A JSON record that can fit several event types must be masked alike in all of them."""
        masked = (path for path in self._spec.masked_paths if not self._spec.header_at(path))
        if not list(masked) or not self._contract.format.other_types(self._root):
            return
        for path, file in self._files.items():
            anywhere = find(self._root, split_type(self._root, path)[1])
            nodes = anywhere.nodes if anywhere else ()
            if any(not one.embedded or one.embedded.schema is not file.parsed for one in nodes):
                why = (
                    "a record may fit several event types, which differ in what this field holds, "
                    "so its masks are unclear; list the types under `oneOf`"
                )
                yield Fault(("fields", path, "embeds"), why, "field")


def _is_text(node: Schema) -> bool:
    return kind_of(node) in ("string", "bytes") and not (logical_of(node) or spelled_kind(node))


def _is_too_deep(schema: Schema, depth: int) -> bool:
    held = {embedded.schema for _, _, embedded in carriers_in(schema)}
    return any(depth == MAX_DEPTH or _is_too_deep(one, depth + 1) for one in held)
