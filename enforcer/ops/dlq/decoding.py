"""A letter's key or value as its producer wrote it, whether or not the contract admits it."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

from enforcer.contract.contract import Contract
from enforcer.engine.hooks import whole_record
from enforcer.engine.walker import Scanner
from enforcer.formats.base import SchemaError
from enforcer.formats.loose import Typed
from enforcer.judge.verdict import Headers
from enforcer.registry.client import Registry
from enforcer.registry.judging import fetch_writer
from enforcer.rules.values import plain
from enforcer.schema.events import event_types
from enforcer.schema.kinds import untag
from enforcer.schema.model import Record, Schema
from enforcer.schema.resolution import pair_branch
from enforcer.wire.base import Carried, Frame, Part, Rooted, SchemaId, SchemaRef, id_of

MOST_SCHEMAS = 64
_UNSOUND = object()
_KEY_WIDTHS = {"int": 4, "long": 8}


class Decoded(NamedTuple):
    schema: Schema
    schema_id: SchemaId | None
    body: bytes
    stored: Any  # in the scanner's form, with its unions tagged
    was_compressed: bool


class Decoder:
    def __init__(self, contract: Contract, registry: Registry | None, part: Part) -> None:
        key = contract.key_schema
        self._own = [key] if part == "key" and key else []
        if part == "value":
            self._own = [*contract.history, contract.schema]
        self._format = self._own[-1].format if self._own else contract.format
        self._contract, self._registry, self._part = contract, registry, part
        self._reader = lru_cache(MOST_SCHEMAS)(self._new_reader)
        self._branch_reader = lru_cache(MOST_SCHEMAS)(self._reader_of)

    def decode(self, data: bytes, headers: Headers) -> Decoded | None:
        """None unless it is one datum of a schema that can be found."""
        found = self._scanned(data, headers)
        return None if found is None or found.stored is _UNSOUND else found

    def as_it_stands(self, data: bytes, headers: Headers) -> tuple[Decoded, Typed] | None:
        """For a datum that parses, sound or not. Only the second part has its values."""
        if (found := self._scanned(data, headers)) is None:
            return None
        if found.stored is not _UNSOUND and not self._format.marks_its_fields:
            return found, (found.schema, found.stored)
        written = self._format.as_it_stands(found.schema, found.body)
        return None if written is None else (found, written)

    def _scanned(self, data: bytes, headers: Headers) -> Decoded | None:
        frame = self._format.wire.unframe(data, headers, self._part)
        if not isinstance(frame, Frame) or (reader := self._reader(frame.ref)) is None:
            return None
        if (reader := self._of_named_type(reader, headers)) is None:
            return None
        (schema, scanner), body = reader, frame.body(data)
        stored = _UNSOUND if scanner.scan(body, 0, 0) < 0 else scanner.slots[0]
        schema_id = None if frame.ref is None else id_of(frame.ref)
        return Decoded(schema, schema_id, body, stored, frame.inflated is not None)

    def _of_named_type(
        self, reader: tuple[Schema, Scanner], headers: Headers
    ) -> tuple[Schema, Scanner] | None:
        """Where only a `type_header` tells a body's type, the reader of that type alone."""
        values, ours = self._contract.type_header, self._contract.schema.parsed
        types = event_types(reader[0]) if self._part == "value" else ()
        if not (types and values and values.is_sole_sign):
            return reader
        named = values.type_in(headers)
        if branch := named and next((t for t in types if pair_branch(ours, t) is named), None):
            return self._branch_reader(branch)
        return reader if self._format.keyed_by_name else None

    def _new_reader(self, ref: SchemaRef | None) -> tuple[Schema, Scanner] | None:
        try:
            schema = self._schema(ref)
            return None if schema is None else self._reader_of(schema)
        except SchemaError:
            return None

    def _reader_of(self, schema: Schema) -> tuple[Schema, Scanner]:
        watch = whole_record(tagged=True)
        return schema, self._format.scanner(schema, schema, watch, 1)

    def _schema(self, ref: SchemaRef | None) -> Schema | None:
        format = self._format
        if isinstance(ref, Carried):
            return format.carried(ref.text, [file.parsed for file in self._own])
        if ref is None or not format.wire.uses_registry:
            wholes = [file.parsed for file in reversed(self._own)]
            own = (one for whole in wholes for one in (whole, *event_types(whole)))
            return next((one for one in own if ref in (None, format.fingerprint(one))), None)
        # A key without a schema clause may only look framed, which is no reason to need a registry.
        if self._registry is None and not self._own:
            return None
        found = fetch_writer(self._registry, self._contract, self._part, ref)
        if found is None or isinstance(answer := found.answer_in(format), str):
            return None
        parse = partial(format.parse_like, self._own[-1].parsed) if self._own else format.parse
        return parse(*answer, ref.root if isinstance(ref, Rooted) else None)


class KeySpeller:
    """The texts by which `--key` may name a key that is not text itself."""

    def __init__(self, contract: Contract, registry: Registry | None) -> None:
        self._format = contract.spec.key.format
        self._decoder = Decoder(contract, registry, "key")

    def __call__(self, key: bytes, headers: Headers) -> Iterator[str]:
        if len(key) == _KEY_WIDTHS.get(self._format):
            yield str(int.from_bytes(key, "big", signed=True))
        elif self._format != "string" and (found := self._decoder.decode(key, headers)):
            node, value = untag(found.schema, found.stored)
            if isinstance(node, Record):
                parts = {f.name: _spelled(f.schema, value.get(f.name)) for f in node.fields}
                yield ",".join(parts.values())
                yield ",".join(f"{name}={part}" for name, part in parts.items())
            else:
                yield _spelled(node, value)


def _spelled(schema: Schema, stored: Any) -> str:
    node, value = untag(schema, stored)
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return str(plain(node)(value))
