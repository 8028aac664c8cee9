"""A loaded contract: its clauses, its schemas, and who and what each field concerns."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from enforcer.contract.files.yaml_reader import YamlDocument
from enforcer.contract.headers.event_types import TypeHeaderValues
from enforcer.contract.model import Consumer, ContractSpec, FieldSpec, Mask, header_path
from enforcer.contract.problems import Keys, Problem
from enforcer.contract.validation.model_errors import Fault
from enforcer.contract.views import keys_in_file, view_spec
from enforcer.formats import format_named
from enforcer.formats.base import Format, SchemaFile
from enforcer.formats.reach import Place, spread, statement_holders, statements, untyped_twins
from enforcer.schema.debezium import is_envelope
from enforcer.schema.events import type_steps
from enforcer.schema.kinds import branches_of, item_type
from enforcer.schema.model import Array, Field, Map, Record, Schema, Union
from enforcer.schema.paths import Target, find, join, overlaps, resolve, split_type, typed_paths

_INDEX = re.compile(r"\[[^\]]*\]")


@dataclass(eq=False)
class Contract:
    spec: ContractSpec = field(repr=False)
    file: Path
    schema: SchemaFile = field(repr=False)
    history: tuple[SchemaFile, ...] = field(repr=False)  # oldest first
    key_schema: SchemaFile | None = field(repr=False)
    readers: dict[str, SchemaFile] = field(repr=False)  # of the consumers that name a schema
    bundle: dict[str, str] = field(repr=False)  # the contract file first
    source: YamlDocument = field(repr=False)
    warnings: list[Problem] = field(default_factory=list, repr=False)
    shared_files: tuple[str, ...] = ()  # those in `bundle` that it extends
    # The earlier schemas of `schema.embedded`, by the same paths and oldest first.
    embedded_history: dict[str, tuple[SchemaFile, ...]] = field(default_factory=dict, repr=False)
    was_enforced: bool = False  # whether an earlier version is known not to have been a draft
    # For one of `views`: its name, and the contract that it is a view of.
    view: str | None = None
    viewed: "Contract | None" = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return self.spec.contract

    @cached_property
    def views(self) -> dict[str, "Contract"]:
        """Each as a contract whose published topic and masks are the view's."""
        return {
            name: replace(self, spec=view_spec(self.spec, name), view=name, viewed=self)
            for name in self.spec.views
        }

    @property
    def outputs(self) -> list["Contract"]:
        """One for each topic that consumers read: itself, and then its views."""
        return [self, *self.views.values()]

    @property
    def audience(self) -> dict[str, Consumer]:
        """The consumers that read its own published topic, and so get its masks."""
        return {name: one for name, one in self.spec.consumers.items() if one.view == self.view}

    def output_for(self, consumer: str) -> "Contract":
        """The one of `outputs` that this consumer reads."""
        view = self.spec.consumers[consumer].view
        return self if view is None else self.views[view]

    @property
    def format(self) -> Format:
        """Of its values, on its wire."""
        return self.schema.format

    @property
    def document(self) -> dict[str, Any]:
        """The file's YAML as plain values, with anchors expanded and `extends` merged in."""
        document: dict[str, Any] = self.source.value
        return document

    @property
    def schema_texts(self) -> dict[str, str]:
        """`bundle` without the files that `document` stands for."""
        _, *others = self.bundle.items()
        return {name: text for name, text in others if name not in self.shared_files}

    @cached_property
    def digest(self) -> str:
        """Changes with the text of any file of the contract, and not with where they are kept."""
        own, *schemas = self.bundle.items()
        return hashlib.sha256(json.dumps([own[1], sorted(schemas)]).encode()).hexdigest()

    @cached_property
    def has_envelope(self) -> bool:
        """Under `cdc`, unless a transform flattens events, and a column may be named `source`."""
        return bool(self.spec.cdc) and is_envelope(self.schema.parsed)

    @cached_property
    def type_header(self) -> TypeHeaderValues | None:
        clause = self.spec.type_header
        return None if clause is None else TypeHeaderValues(clause, self.schema)

    def is_header(self, path: str) -> bool:
        """Whether a violation's path names one of the contract's headers."""
        typed = self.spec.type_header
        return bool(self.spec.header_at(path) or (typed and path == header_path(typed.name)))

    def format_within(self, path: str) -> Format:
        """Of the innermost record that holds this value's parts, which may be an embedded one."""
        holder = find(self.schema.parsed, path)
        held = (one.embedded for one in (holder.lineage() if holder else ()) if one.embedded)
        return format_named(embedded.format) if (embedded := next(held, None)) else self.format

    def line_of(self, *keys: str | int) -> int:
        return self.source.line_of(*self.keys_in_file(keys))

    def keys_in_file(self, keys: Keys) -> Keys:
        if self.viewed is None or self.view is None:
            return keys
        return keys_in_file(self.viewed.spec, self.view, keys)

    def problem(self, keys: Keys, message: str, kind: str = "invalid") -> Problem:
        return Fault(self.keys_in_file(keys), message, kind).at(self.file, self.source, self.name)

    def read_by(self, path: str) -> tuple[str, ...]:
        """The consumers that read this value, a part of it or something that holds it."""
        # `reads` lists only fields, and every consumer gets the headers.
        is_header = self.is_header(path) and not find(self.schema.parsed, path)
        path = "" if is_header else self.starred(path)
        return tuple(
            name
            for name, consumer in sorted(self.spec.consumers.items())
            if consumer.reads is None or any(self.meets(path, read) for read in consumer.reads)
        )

    def meets(self, one: str, other: str) -> bool:
        """Whether two paths overlap in some event type, however each of them is spelled."""
        return any(overlaps(a, b) for a in self._typed(one) for b in self._typed(other))

    def clauses_at(self, path: str) -> dict[str, FieldSpec]:
        """The entries of `fields` that hold wherever the path reaches, such as `id` for `A.id`."""
        first, *others = self._typed(path)
        return {
            written: clause
            for written, clause in self._clauses_by_path.get(first, {}).items()
            if all(written in self._clauses_by_path.get(other, ()) for other in others)
        }

    def clause_at(self, path: str) -> FieldSpec:
        """`clauses_at` as one clause, for display. Where they disagree, the narrower path wins."""
        clauses = self.clauses_at(path)
        widest_first = sorted(clauses, key=lambda written: -len(self._typed(written)))
        merged: dict[str, Any] = {}
        for clause in map(clauses.__getitem__, widest_first):
            merged |= {name: getattr(clause, name) for name in clause.model_fields_set}
        return FieldSpec().model_copy(update=merged)

    @cached_property
    def _clauses_by_path(self) -> dict[str, dict[str, FieldSpec]]:
        found: dict[str, dict[str, FieldSpec]] = {}
        for written, clause in self.spec.fields.items():
            for path in self._typed(written):
                found.setdefault(path, {})[written] = clause
        return found

    def _typed(self, path: str) -> list[str]:
        return typed_paths(self.schema.parsed, path)

    def starred(self, path: str) -> str:
        """A violation's `lines[2].sku` as a contract spells it: `lines.*.sku`."""
        record, rest = split_type(self.schema.parsed, path)
        step = "" if record is None else type_steps(self.schema.parsed)[record]
        return join(step, _INDEX.sub(".*", rest).lstrip("."))

    @cached_property
    def has_pii(self) -> bool:
        return self._has_pii_fields or bool(self.spec.personal_headers)

    @property
    def key_is_private(self) -> bool:
        """A key that no field accounts for is as private as anything in the contract.

        In a key of several fields, `key.equals` may vouch for only one, or name a whole record.
        """
        equals, key = self.spec.key.equals, self.key_schema and self.key_schema.parsed
        if equals is None:
            return self.has_pii
        if not isinstance(key, Record):
            return self.is_pii(equals)
        is_whole = any(isinstance(n, Record) for n in resolve(self.schema.parsed, equals).nodes)
        if is_whole or len(key.fields) == 1:
            return self.holds_pii(equals)
        holder, dot, _ = equals.rpartition(".")
        return any(self.holds_pii(holder + dot + part.name) for part in key.fields)

    @cached_property
    def _has_pii_fields(self) -> bool:
        return any(clause.is_personal for clause in self.spec.fields.values())

    def is_pii(self, path: str) -> bool:
        """Whether the value is, or lies within, one marked `pii` or masked.

        Where a contract has any, a path that its schema lacks counts too. So does every header
        where a field is marked, since producers copy fields into headers.
        """
        if not self.has_pii:
            return False
        target = find(self.schema.parsed, self.starred(path))
        if header := self.spec.header_at(path):
            return header.pii or bool(header.mask) or self._has_pii_fields
        return target is None or any(
            place in self.pii_places for step in target.lineage() for place in places(step)
        )

    def holds_pii(self, path: str) -> bool:
        """Whether showing the whole value could show pii: `is_pii`, or any part of it is."""
        if self.is_pii(path) or not self.has_pii:
            return self.has_pii
        target = find(self.schema.parsed, self.starred(path))
        if target is None:
            return not self.is_header(path)
        # A carrier's text may also hold properties that nobody has declared.
        return bool(target.embedded) or _holds(target, self.pii_places)

    @cached_property
    def pii_places(self) -> frozenset[Place]:
        found: set[Place] = set()
        for path, clause in self.spec.fields.items():
            if clause.is_personal and (target := find(self.schema.parsed, path)):
                found.update(places(target))
                # Marking `billing: Address` also covers `shipping: Address`.
                found.update(
                    (member, 0) for record in _records(target.nodes) for member in record.fields
                )
        if not found:
            return frozenset()
        schema = self.schema.parsed
        found = {*spread(schema, dict.fromkeys(found)), *statements(schema)}
        found |= statement_holders(schema)
        # An encoded record may be of a type that has a marked field.
        found |= {(one, 0) for one in fields_within((schema,)) if one.opaque}
        unmodelled = self.format.unmodelled(schema, found)
        for path, file in self.schema.embedded.items():
            carriers = places(resolve(schema, path))
            for holder, stars in file.format.unmodelled(file.parsed, found):
                unmodelled |= {(holder, stars)} if holder else {(f, n + stars) for f, n in carriers}
        found |= spread(schema, dict.fromkeys(unmodelled)).keys()
        return frozenset(found.union(untyped_twins(schema, found)))

    @cached_property
    def masks(self) -> dict[Place, Mask]:
        """Those that the contract names, and the same on every other place of those values."""
        named = {
            place: clause.mask
            for path, clause in self.spec.fields.items()
            if clause.mask and (target := find(self.schema.parsed, path))
            for place in places(target)
        }
        # A statement's text may hold columns that the contract lacks, which no view may unmask.
        if not named and not (self.viewed and self.viewed.masks):
            return {}
        return statements(self.schema.parsed) | spread(self.schema.parsed, named)

    @cached_property
    def has_masks(self) -> bool:
        """On a field or on a header."""
        return bool(self.masks or self.spec.header_masks)

    def mask_of(self, path: str) -> Mask | None:
        """The mask that rewrites this value, or something that holds it."""
        target = find(self.schema.parsed, path) if self.masks else None
        steps = reversed(list(target.lineage())) if target else ()
        found = (self.masks.get(place) for step in steps for place in places(step))
        return next(filter(None, found), None)

    def holds_mask(self, path: str) -> bool:
        """Whether any part of this value is rewritten."""
        target = find(self.schema.parsed, path) if self.masks else None
        return target is not None and bool(self.mask_of(path) or _holds(target, self.masks))


def places(target: Target) -> list[Place]:
    if target.path and not target.fields and not target.stars:
        return []  # an event type: no field holds it, and it is not the whole value
    return [(holder, target.stars) for holder in target.fields or (None,)]


def _holds(target: Target, marked: Iterable[Place]) -> bool:
    holders = {holder for holder, _ in places(target)} | fields_within(target.nodes)
    return any(holder in holders for holder, _ in marked)


def _records(nodes: tuple[Schema, ...]) -> list[Record]:
    """The records that these types are, or are collections of."""
    found = []
    for node in nodes:
        if node.embedded:
            found += _records((node.embedded.schema,))
        if isinstance(node, Record):
            found.append(node)
        elif isinstance(node, Array | Map):
            found += _records(branches_of(item_type(node)))
        elif isinstance(node, Union):
            found += _records(node.branches)
    return found


def fields_within(nodes: tuple[Schema, ...]) -> set[Field]:
    found: set[Field] = set()
    pending = _records(nodes)
    while pending:
        for member in pending.pop().fields:
            if member not in found:
                found.add(member)
                pending += _records((member.schema,))
    return found
