"""Plans `skim`'s pass for a message. A record with a field beyond it goes to the library."""

from collections.abc import Callable, Collection
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto

from enforcer.formats.decoded import Reading
from enforcer.formats.protobuf.parse import is_map
from enforcer.formats.protobuf.scanning import MAX_BYTES, ProtobufReading
from enforcer.schema.kinds import branches_of, holders_within, item_type
from enforcer.schema.model import Array, Enum, Map, Record, Schema

try:
    from enforcer.formats.protobuf import skim
except ImportError:  # installed without a C compiler
    skim = None  # type: ignore[assignment]

MAX_NUMBER = 255


class SkimmedReading(Reading):
    """The pass gives the scanner's own values, except that an enum is still its number."""

    def converter(self, node: Schema) -> Callable[[Any], Any] | None:
        return ProtobufReading().converter(node) if isinstance(node, Enum) else None

    def is_checked(self, node: Schema) -> bool:
        return isinstance(node, Enum)


def skimmer(root: Record, tag: int | None, wanted: Collection[str]) -> Callable[..., Any] | None:
    """`wanted` are the names of the fields to build, wherever they are."""
    records = [node for node in holders_within(root) if isinstance(node, Record)]
    if skim is None or any(not field.has_default for one in records for field in one.fields):
        return None
    messages = {record: skim.Message() for record in records}
    for record, message in messages.items():
        for field in record.fields:
            _add(message, field.native.descriptor, field.schema, field.name in wanted, messages)
    return skim.Skimmer(messages[root], MAX_BYTES, tag).skim


def _add(message: Any, field: Any, declared: Schema, wanted: bool, messages: Any) -> None:
    node: Any = branches_of(declared)[-1]
    is_entry = field.containing_type.GetOptions().map_entry
    if wanted and field.is_repeated:
        message.blank[field.name] = {} if is_map(field) else []
    elif wanted and field.message_type is None and (is_entry or not field.has_presence):
        message.blank[field.name] = field.default_value
    kind, inner = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower(), None
    if is_map(field) and isinstance(node, Map):
        key, value = (field.message_type.fields_by_name[name] for name in ("key", "value"))
        # Every entry is checked by the library where its key is no text, or its value an enum.
        if key.type != key.TYPE_STRING or value.enum_type is not None:
            return
        kind, inner = "entry", skim.Message()
        _add(inner, key, node.values, True, messages)
        _add(inner, value, node.values, True, messages)
    elif kind == "message":
        node = item_type(node) if field.is_repeated and isinstance(node, Array) else node
        inner = messages.get(node)
        if inner is None:
            kind = node.native if node.native in ("timestamp", "duration") else ""
    place = (field.containing_oneof.fields[0] if field.containing_oneof else field).index
    if kind in skim.KINDS and field.number <= MAX_NUMBER and place < skim.MAX_FIELDS:
        message.fields += [None] * (field.number + 1 - len(message.fields))
        own = skim.Field(field.name, skim.KINDS[kind], place, field.is_repeated, wanted, inner)
        message.fields[field.number] = own
