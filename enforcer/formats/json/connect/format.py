"""JSON under `wire: connect`, where each record carries its writer's schema."""

import copy
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from enforcer.errors import EnforcerError
from enforcer.formats.base import SchemaFile
from enforcer.formats.json import Json, encoding
from enforcer.formats.json.connect import carried, comparison, conversion, masking
from enforcer.formats.json.connect.demands import demanded_by
from enforcer.formats.json.connect.merging import keep_remarks
from enforcer.formats.json.connect.parts import Part
from enforcer.formats.json.connect.widening import add_properties
from enforcer.formats.json.connect.wire import NO_SCHEMA, Connect
from enforcer.formats.masks import Masker, Masks
from enforcer.schema.compatibility import Mismatch
from enforcer.schema.events import event_types
from enforcer.schema.model import Schema, Union
from enforcer.schema.resolution import pair_branch

_EXPANDED = "payload"  # the name of the struct that `table.expand.json.payload` makes


class ConnectJson(Json):
    def __init__(self, wire: str) -> None:
        super().__init__(wire)
        self.wire = Connect()

    def carried(self, text: bytes, listed: Sequence[Schema] = ()) -> Schema:
        stated = _declared(json.loads(text))
        mark = partial(carried.marked, text=text, demands=self.parse(demanded_by(stated)))
        converted = mark(self.parse(conversion.json_schema_of(stated)), is_converted=True)
        if not listed:
            return converted
        current = listed[-1]
        # Where the envelope tells no type, or none of the event types, the payload decides alone.
        is_told = not event_types(current) or pair_branch(current, converted)
        if not Part.of(converted).nodes or not is_told:
            return mark(current, is_converted=False)
        # An earlier schema may not state its widths, and must not excuse what the current refuses.
        if _can_read(current, converted):
            for whole in reversed(listed):
                # A struct's name says which event type it is, as a schema id does.
                schema = pair_branch(whole, converted) if event_types(whole) else whole
                if schema is not None and _matches(schema, converted):
                    return mark(schema, is_converted=False)
        return converted

    def identity(self, schema: Schema) -> str:
        stated = comparison.annotations(schema) if comparison.is_struct(schema) else []
        return super().identity(schema) + " ".join(stated)

    def reads_unnamed(self, new: SchemaFile, old: SchemaFile) -> bool:
        """A schema that was not made from an envelope's may be for records that carry none."""
        return not comparison.is_struct(new.parsed)

    def read_problems(self, reader: Schema, writer: Schema, **names: str) -> list[Mismatch]:
        found = comparison.read_problems(reader, writer, **names)
        if carried.is_converted(reader) or carried.is_converted(writer):
            return found
        return super().read_problems(reader, writer, **names) + found

    def meaning_changes(self, old: Schema, new: Schema) -> list[Mismatch]:
        if carried.is_converted(new):
            return comparison.meaning_changes(old, new)
        return super().meaning_changes(old, new)

    def masker(self, writer: Schema, masks: Masks) -> Masker:
        if (text := carried.text_of(writer)) == NO_SCHEMA:
            return super().masker(writer, masks)
        stated = writer if carried.is_converted(writer) else self.carried(text)
        planned = masking.planned(masks, stated)
        return masking.amending(super().masker(writer, planned), text, planned)

    def reencode(self, schema: Schema, value: Any, body: bytes) -> bytes:
        """The record keeps its envelope's schema, unless that no longer describes its payload."""
        mended = super().reencode(schema, value, body)
        ref = Connect().locate(mended).ref
        if ref is None or ref.text == carried.text_of(schema):
            return mended
        if not carried.is_converted(self.carried(ref.text, [schema])):
            return mended
        payload = self._opened(mended)[1]
        return encoding.encode({"schema": conversion.to_connect(schema), "payload": payload})

    def pulled_text(
        self, texts: Sequence[bytes], replaced: SchemaFile, *, is_event_type: bool = False
    ) -> str:
        stated = json.loads(texts[0])
        document = conversion.json_schema_of(stated)
        if "type" not in document:
            raise EnforcerError("the record's envelope holds no schema of Kafka Connect's")
        written, own = self.parse(document), replaced.parsed
        # A header chose this file for a struct of another name, which `root` could not find.
        is_renaming = is_event_type and not pair_branch(Union((own,)), written)
        if is_renaming or _declared(stated) != stated:
            widened = copy.deepcopy(replaced.document)
            for text in reversed(texts):
                add_properties(widened, json.loads(text))
            return replaced.text if widened == replaced.document else self.text_of(widened)
        if "properties" not in document and not carried.is_converted(self.carried(texts[0], [own])):
            return replaced.text  # it has no field to gain, and a new title would be a new meaning
        if event_types(own) or self.declarations(replaced.file.name, replaced.text).uses:
            raise EnforcerError(
                f"{replaced.file.name} holds several event types or uses other files, so one "
                "envelope's schema can't replace it. Make the change there by hand"
            )
        keep_remarks(document, Part.of(replaced.parsed))
        is_same = document == replaced.document
        return replaced.text if is_same else self.text_of(document)


def _declared(stated: Any) -> Any:
    """A Connect schema without the part that Debezium's outbox router infers from each event.

    That part lacks whatever this one event lacks, which is no sign of a migration.
    """
    if type(stated) is not dict or stated.get("type") != "struct":
        return stated
    if stated.get("name") == _EXPANDED:
        return None
    if conversion.fields_of(stated).get(_EXPANDED, {}).get("name") != _EXPANDED:
        return stated
    fields = conversion.fields_of(stated) | {_EXPANDED: {"field": _EXPANDED, "optional": True}}
    return stated | {"fields": list(fields.values())}


def _can_read(listed: Schema, converted: Schema) -> bool:
    return not (
        comparison.read_problems(listed, converted) or comparison.meaning_changes(listed, converted)
    )


def _matches(listed: Schema, converted: Schema) -> bool:
    """Whether the two agree in all that the listed schema states."""
    return (
        comparison.has_same_fields(listed, converted)
        and _can_read(listed, converted)
        and not comparison.read_problems(converted, listed)
    )


FORMAT = ConnectJson
