"""Avro: its schemas, and a scanner that judges a datum without decoding it."""

import io
import json
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from enforcer.engine import hooks
from enforcer.engine.walker import Scanner
from enforcer.formats.avro import canonical, containers, documents, loose
from enforcer.formats.avro.declarations import declarations_of
from enforcer.formats.avro.edits import edit_at
from enforcer.formats.avro.encoding import AVRO_JSON, Encoder
from enforcer.formats.avro.faults import MALFORMED
from enforcer.formats.avro.masking import masker
from enforcer.formats.avro.parse import Parser, parse_schema
from enforcer.formats.avro.scanning import build_scanner
from enforcer.formats.base import (
    Container,
    Declarations,
    Edit,
    Format,
    Misfit,
    SchemaError,
    SchemaFile,
    SchemaFileError,
)
from enforcer.formats.json_text import JsonFile, parse_json
from enforcer.formats.loose import Typed
from enforcer.formats.masks import Masker, Masks
from enforcer.schema.model import Field, Primitive, Record, Schema

_FROM_IDL = (
    "Avro IDL is not read: generate .avsc files with `avro-tools idl2schemata FILE.avdl FOLDER`, "
    "and name that folder. Unless they are committed, compare with `enforcer diff --against live`"
)


class Avro(Format):
    name, noun, suffix = "avro", "an Avro", ".avsc"
    marks_its_fields = False
    has_union_index = True

    def load(self, texts: Sequence[tuple[Path, str]]) -> SchemaFile:
        return self._load(texts, Parser())

    def load_past(self, texts: Sequence[tuple[Path, str]]) -> SchemaFile:
        return self._load(texts, Parser(strict_defaults=False))

    def _load(self, texts: Sequence[tuple[Path, str]], parser: Parser) -> SchemaFile:
        loaded: list[SchemaFile] = []
        for file, written in texts:
            source = self._source(file, written)
            try:
                document = source.parse()
                parsed = parser.parse(document)
                if loaded:
                    self.identity(parsed)  # refuses references too deep to be written as one
            except SchemaError as error:
                line = source.line_of(error.source) or 1
                raise SchemaFileError(file, line, f"not an Avro schema: {error}") from None
            locate = partial(_line, source, document, parser.sources)
            loaded.append(SchemaFile(self, file, source.text, document, parsed, (*loaded,), locate))
        return loaded[-1]

    def declarations(self, name: str, text: str) -> Declarations:
        return declarations_of(self._source(Path(name), text).parse())

    def advice_on(self, name: str) -> str | None:
        return _FROM_IDL if name.lower().endswith(".avdl") else None

    def rooted(self, file: SchemaFile, types: Sequence[Record]) -> SchemaFile:
        found = super().rooted(file, types)
        if found not in (file, *file.references):
            # An Avro schema's text has one top level, so no file's own text stands for this.
            found.text = self.standalone(found.parsed)
            found.document = self.document(found.text)
        return found

    def document(self, text: str) -> Any:
        return parse_json(text)

    def parse(self, document: Any, references: Sequence[Any] = (), root: Hashable = None) -> Schema:
        return parse_schema(document, references=references, strict_defaults=False)

    def standalone(self, schema: Schema, indent: int | None = None) -> str:
        return json.dumps(canonical.to_json(schema), indent=indent, ensure_ascii=indent is None)

    def file_text(
        self, text: str, references: Sequence[tuple[str, str]], replaced: str | None = None
    ) -> str:
        document = documents.inlined(parse_json(text), [parse_json(one) for _, one in references])
        if replaced is not None:
            document = documents.with_remarks_of(parse_json(replaced), document)
        return json.dumps(document, indent=2) + "\n"

    def identity(self, schema: Schema) -> str:
        return canonical.identity(schema)

    def canonical_form(self, schema: Schema) -> str:
        return canonical.canonical_form(schema)

    def fingerprint(self, schema: Schema) -> str:
        return f"{canonical.fingerprint(schema):016x}"

    def edit_at(self, old: Schema, new: Schema, path: str, compatibility: str) -> Edit | None:
        return edit_at(old, new, path, compatibility)

    def scanner(
        self, writer: Schema, reader: Schema, watch: hooks.Watch | None = None, slots: int = 0
    ) -> Scanner:
        return build_scanner(writer, reader, watch, slots, raw_bytes=self._is_raw(writer))

    def masker(self, writer: Schema, masks: Masks) -> Masker:
        return masker(writer, masks.of(writer), raw=self._is_raw(writer))

    def encode(self, schema: Schema, value: Any, unknown: set[str]) -> bytes:
        return Encoder(unknown=unknown).encode(schema, value)

    def encoder(self, encoding: str) -> Callable[[Schema, Any, set[str]], bytes]:
        def unwrapping(schema: Schema, value: Any, unknown: set[str]) -> bytes:
            return Encoder(unknown=unknown, wrapped=True).encode(schema, value)

        return unwrapping if encoding == AVRO_JSON else super().encoder(encoding)

    def body_start(self, writer: Schema, datum: bytes) -> int:
        length = (i + 1 for i, byte in enumerate(datum) if byte < 0x80)
        return next(length, 0) if self._is_raw(writer) else 0

    def as_it_stands(self, writer: Schema, body: bytes) -> Typed | None:
        return loose.read(writer, body, raw_bytes=self._is_raw(writer))

    def sample_reader(self, writer: Schema, reader: Schema) -> Callable[[bytes], Any]:
        import fastavro  # slow to import, and only `init` comes here

        scan = build_scanner(writer, writer).scan
        written = fastavro.parse_schema(canonical.to_json(writer))
        seen = None if reader is writer else fastavro.parse_schema(canonical.to_json(reader))

        def read(body: bytes) -> Any:
            # fastavro can hang or crash on bytes that the scanner has not passed.
            if scan(body, 0, 0) < 0:
                raise Misfit("one datum", body, MALFORMED)
            try:
                return fastavro.schemaless_reader(io.BytesIO(body), written, seen)
            except (ValueError, OverflowError, fastavro.read.SchemaResolutionError):
                # Legal Avro that Python can't hold, such as Debezium's infinite dates.
                raise Misfit("a value that Python can hold", body, MALFORMED) from None

        return read

    def container(self, stream: io.BufferedReader) -> Container | None:
        is_one = stream.peek(len(containers.MAGIC)).startswith(containers.MAGIC)
        return containers.AvroContainer(stream) if is_one else None

    def _source(self, file: Path, text: str) -> JsonFile:
        if not text.lstrip().startswith(("{", "[")) and (advice := self.advice_on(file.name)):
            raise SchemaFileError(file, 1, advice)
        return JsonFile(file, text)

    def _is_raw(self, writer: Schema) -> bool:
        """Confluent's serializers write a schema that is just "bytes" without its length."""
        is_bytes = isinstance(writer, Primitive) and writer.type == "bytes"
        return is_bytes and self.wire.name == "confluent"


def _line(
    source: JsonFile, document: Any, fields: dict[Field, Any], field: Field | None
) -> int | None:
    return source.line_of(document if field is None else fields.get(field))


FORMAT = Avro
