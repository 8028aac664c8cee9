"""JSON with a JSON Schema."""

import json
import posixpath
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from enforcer.engine import hooks
from enforcer.engine.faults import Undecodable
from enforcer.engine.json import decode
from enforcer.engine.walker import Scanner
from enforcer.formats.base import (
    Declarations,
    Format,
    Misfit,
    Role,
    SchemaError,
    SchemaFile,
    SchemaFileError,
)
from enforcer.formats.json import (
    compatibility,
    connect,
    encoding,
    inference,
    loose,
    masking,
    overlaps,
    scanning,
    stated,
    uses,
)
from enforcer.formats.json.documents import ScopedSchema
from enforcer.formats.json.editing import JsonEditor
from enforcer.formats.json.joining import Joiner
from enforcer.formats.json.parse import Modeller, is_base64_decimal
from enforcer.formats.json.retyping import conjuncts
from enforcer.formats.json_text import JsonFile
from enforcer.formats.loose import Editor, Typed
from enforcer.formats.masks import Masker, Masks
from enforcer.formats.reach import Place
from enforcer.formats.stated import StatedRule
from enforcer.schema.compatibility import Mismatch, Pair, meaning_changes
from enforcer.schema.events import type_steps
from enforcer.schema.kinds import branches_of, holders_within
from enforcer.schema.model import Field, Primitive, Record, Schema, Union
from enforcer.schema.resolution import pair_branch

_TOO_DEEP = "its subschemas or references are nested too deeply"
_AVRO_TYPES = ("record", "enum", "fixed")


class Json(Format):
    name, noun, suffix = "json", "a JSON", ".json"
    keyed_by_name = in_yaml = True

    def __init__(self, wire: str) -> None:
        # Connect's envelope is itself JSON, so it is decoded with the body and is no prefix.
        self._enveloped = wire == "connect"
        super().__init__("bare" if self._enveloped else wire)

    def load(self, texts: Sequence[tuple[Path, str]]) -> SchemaFile:
        sources = {file: JsonFile(file, written) for file, written in texts}
        documents: dict[Path, Any] = {}
        loaded: list[SchemaFile] = []
        try:
            for file, source in sources.items():
                documents[file] = _checked(source.parse())
            names = {file: posixpath.normpath(f"/{file.as_posix()}") for file in documents}
            joiner = Joiner([(names[file], documents[file]) for file in documents], strict=True)
            modeller = Modeller(joiner.definitions)
            for file, source in sources.items():
                parsed = _modelled(joiner, modeller, names[file], file.name.partition(".")[0])
                locate = partial(_line, source, documents[file], joiner, modeller)
                text = source.text
                if file.suffix.lower() in (".yaml", ".yml"):  # its lines are laid out as the YAML's
                    text = json.dumps(documents[file], indent=2, ensure_ascii=False)
                loaded.append(
                    SchemaFile(self, file, text, documents[file], parsed, (*loaded,), locate)
                )
        except SchemaError as error:
            places = ((f, s.line_of(error.source)) for f, s in sources.items() if error.source)
            at, line = next((place for place in places if place[1]), (file, 1))
            raise SchemaFileError(at, line, f"not a usable JSON Schema: {error}") from None
        return loaded[-1]

    def declarations(self, name: str, text: str) -> Declarations:
        """Files are known by their last step, as a `$ref` may reach one by a path or an `$id`."""
        document = JsonFile(Path(name), text).parse()
        own = document if isinstance(document, dict) else {}
        file = posixpath.basename(name)
        ids = [*_texts(own, "$id"), str(own.get("id", ""))]  # the second is draft 4's spelling
        names = [own.get("title", file.partition(".")[0]), file, *map(_file_in, ids)]
        uses = set(map(_file_in, _texts(own, "$ref"))).difference(names, [""])
        defined = (own.get(keyword) for keyword in ("definitions", "$defs"))
        nested = {key for table in defined if isinstance(table, dict) for key in table}
        types = dict.fromkeys(str(one).replace(" ", "") for one in names if one)
        return Declarations(tuple(types), frozenset(nested), frozenset(uses))

    def rooted(self, file: SchemaFile, types: Sequence[Record]) -> SchemaFile:
        if len(types) == 1 and (own := super().rooted(file, types)) in (file, *file.references):
            return own
        parsed: Schema = types[0]
        if len(types) > 1:
            branches = {"oneOf": [_titled(one) for one in types]}
            parsed = Union(tuple(types), native=ScopedSchema(types[0].native.definitions, branches))
        text = self.standalone(parsed)
        return replace(file, parsed=parsed, text=text, document=self.document(text), unrooted=file)

    def document(self, text: str) -> Any:
        try:
            return _checked(json.loads(text))
        except (ValueError, RecursionError):
            raise SchemaError("text that is not JSON, or is nested too deeply") from None

    def reference(self, name: str, text: str) -> Any:
        return name, self.document(text)

    def parse(self, document: Any, references: Sequence[Any] = (), root: Hashable = None) -> Schema:
        try:
            joiner = Joiner([*references, ("-", _checked(document))], strict=False)
        except RecursionError:
            raise SchemaError(_TOO_DEEP) from None
        return _modelled(joiner, Modeller(joiner.definitions), "-", "Record")

    def standalone(self, schema: Schema, indent: int | None = None) -> str:
        source = schema.native
        if isinstance(schema, Record):
            source = source._replace(schema=_titled(schema))
        return json.dumps(source.whole(), indent=indent, ensure_ascii=indent is None)

    def identity(self, schema: Schema) -> str:
        types = [one.name for one in branches_of(schema) if isinstance(one, Record)]
        return compatibility.meaning(schema.native) + " ".join(types if len(types) > 1 else ())

    def canonical_form(self, schema: Schema) -> str:
        return ""  # a record spells out its own keys

    def read_problems(self, reader: Schema, writer: Schema, **names: str) -> list[Mismatch]:
        return [one.mismatch for one in _compared(reader, writer, **names) if one.is_certain]

    def read_doubts(self, reader: Schema, writer: Schema, **names: str) -> list[Mismatch]:
        return [one.mismatch for one in _compared(reader, writer, **names) if not one.is_certain]

    def meaning_changes(self, old: Schema, new: Schema) -> list[Mismatch]:
        return meaning_changes(old, new, _taker)

    def is_closed(self, schema: Schema) -> bool:
        scopes = (node.native for node in holders_within(schema) if isinstance(node, Record))
        return any(
            part.get(keyword) is False
            for scope in filter(None, scopes)
            for part in conjuncts(scope.definitions, [scope.schema], "object")
            for keyword in ("additionalProperties", "unevaluatedProperties")
        )

    def overlapping_types(self, schema: Schema) -> Iterator[tuple[Record, Record]]:
        return overlaps.overlapping_types(schema)

    def stated_rules(self, schema: Schema) -> list[StatedRule]:
        return stated.stated_rules(schema)

    def scanner(
        self, writer: Schema, reader: Schema, watch: hooks.Watch | None = None, slots: int = 0
    ) -> Scanner:
        return scanning.build_scanner(writer, reader, watch, slots, None, enveloped=self._enveloped)

    def guarding_scanner(
        self,
        writer: Schema,
        reader: Schema,
        watch: hooks.Watch,
        slots: int,
        checked: Collection[Field],
    ) -> Scanner:
        enveloped = self._enveloped
        return scanning.build_scanner(writer, reader, watch, slots, checked, enveloped=enveloped)

    def other_types(self, writer: Schema) -> Callable[[bytes, int], list[Schema]] | None:
        return scanning.other_types(writer, enveloped=self._enveloped)

    def masker(self, writer: Schema, masks: Masks) -> Masker:
        return masking.masker(writer, masks, enveloped=self._enveloped)

    def mask_misfits(self, masks: Masks) -> list[str]:
        return masking.misfits(masks)

    def unmodelled(self, schema: Schema, marked: Collection[Place]) -> set[Place]:
        return uses.unmodelled(schema, marked)

    def encode(self, schema: Schema, value: Any, unknown: set[str]) -> bytes:
        if self._enveloped and connect.is_envelope(value):
            value = value | {"payload": encoding.carried(schema, value["payload"])}
        else:
            value = encoding.carried(schema, value)
        if self._enveloped and not connect.is_envelope(value):
            return b'{"schema":null,"payload":%b}' % encoding.encode(value)
        return encoding.encode(value)

    def reencode(self, schema: Schema, value: Any, body: bytes) -> bytes:
        whole, before = self._opened(body)
        datum = encoding.spelled(schema, value, before)
        is_kept = self._enveloped and whole is not before
        return (
            encoding.encode(whole | {"payload": datum})
            if is_kept
            else self.encode(schema, datum, set())
        )

    def as_it_stands(self, writer: Schema, body: bytes) -> Typed | None:
        datum = self._opened(body)[1]
        return None if datum is None else loose.read(writer, datum)

    def editor(self, writer: Schema, body: bytes) -> Editor:
        whole, datum = self._opened(body)
        if self._enveloped and whole is datum:
            body = b'{"schema":null,"payload":%b}' % body
        return JsonEditor(body, ("payload",) if self._enveloped else ())

    def _opened(self, body: bytes) -> tuple[Any, Any]:
        """All of a body, and its datum. One of another format has neither."""
        try:
            whole = decode(body, 0)
        except Undecodable:
            return None, None
        return whole, whole["payload"] if self._enveloped and connect.is_envelope(whole) else whole

    def infer(
        self, bodies: Sequence[bytes], title: str, role: Role = "records"
    ) -> tuple[str, str] | None:
        found = inference.of_documents([self._opened(body)[0] for body in bodies], title, role)
        return found and (json.dumps(found[0], indent=2, default=float) + "\n", found[1])

    def sample_reader(self, writer: Schema, reader: Schema) -> Callable[[bytes], Any]:
        scanner = self.scanner(writer, reader)

        def read(body: bytes) -> Any:
            if scanner.scan(body, 0, 0) < 0:
                raise Misfit(scanner.fault.expected, body, f"json.{scanner.fault.rule}")
            return self._opened(body)[1]

        return read


def _texts(document: Any, keyword: str) -> list[str]:
    parts, found = [document], []
    for part in parts:
        if isinstance(part, dict) and isinstance(part.get(keyword), str):
            found.append(part[keyword])
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return found


def _file_in(address: str) -> str:
    return posixpath.basename(unquote(address.partition("#")[0]))


def _checked(document: Any) -> Any:
    if isinstance(document, dict) and document.get("type") in _AVRO_TYPES:
        raise SchemaError("this looks like Avro, which is `format: avro`", document)
    try:
        json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, TypeError):
        raise SchemaError("it holds NaN, a vast number or a lone surrogate", document) from None
    return document


def _modelled(joiner: Joiner, modeller: Modeller, name: str, fallback: str) -> Schema:
    try:
        source = joiner.join(name)
        source.validator()
        return modeller.model(source.schema, fallback)
    except RecursionError:
        raise SchemaError(_TOO_DEEP) from None


def _titled(record: Record) -> Any:
    """Its subschema, which then keeps its name outside its own file."""
    schema = record.native.schema
    return schema if "title" in schema else {"title": record.full_name, **schema}


def _taker(pair: Pair) -> Schema | None:
    """A JSON value shows its own type, so text is never read as a number, nor a number as text."""
    written, held = pair.writer, set(scanning.holders(pair.writer))
    if not isinstance(written, Primitive) or pair.reader is None:
        return pair.reader
    alike = [one for one in branches_of(pair.declared) if getattr(one, "type", "") == written.type]
    # Connect's decimal is text or a number. Another decimal takes it first, and it reads a plain
    # number as that same value.
    decimals = filter(is_base64_decimal, alike if is_base64_decimal(written) else ())
    takers = (*decimals, pair.reader, *alike)
    taker = next((one for one in takers if held & set(scanning.holders(one))), None)
    return None if taker and is_base64_decimal(taker) and str not in held else taker


def _compared(
    reader: Schema, writer: Schema, reader_name: str = "the reader", writer_name: str = "the writer"
) -> list[compatibility.Suspicion]:
    """Each event type meets only the reader's of its own name."""
    steps, found = type_steps(reader), []
    takers = [(pair_branch(reader, branch), branch) for branch in branches_of(writer)]
    if not steps or not all(taker for taker, _ in takers):
        return compatibility.findings(reader, writer, reader_name, writer_name)
    for taker, branch in takers:
        assert isinstance(taker, Record)
        for mismatch, is_certain in compatibility.findings(taker, branch, reader_name, writer_name):
            found.append(compatibility.Suspicion(mismatch.within(steps[taker]), is_certain))
    return found


def _line(
    source: JsonFile, document: Any, joiner: Joiner, modeller: Modeller, field: Field | None
) -> int | None:
    if field is None:
        return source.line_of(document)
    return source.line_of(joiner.originals.get(id(modeller.written.get(field))))


FORMAT = Json
