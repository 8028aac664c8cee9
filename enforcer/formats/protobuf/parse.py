"""The model of a set of descriptors. Each node's `native` leads back to its descriptor."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from google.protobuf import descriptor_pool, empty_pb2, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from enforcer.formats import untyped
from enforcer.formats.base import SchemaError
from enforcer.formats.protobuf.compiler import File, built_in
from enforcer.formats.protobuf.printed import declared_in, has_map_fields
from enforcer.schema.kinds import ANY_DECIMAL, branches_of, holders_within, is_null
from enforcer.schema.model import Array, Enum, Field, Logical, Map, Primitive, Record, Schema, Union

MAX_FIELDS = 50_000

_SCALARS: dict[int, Any] = {
    FieldDescriptor.CPPTYPE_INT32: "int",
    FieldDescriptor.CPPTYPE_UINT32: "long",
    FieldDescriptor.CPPTYPE_INT64: "long",
    FieldDescriptor.CPPTYPE_UINT64: "long",
    FieldDescriptor.CPPTYPE_DOUBLE: "double",
    FieldDescriptor.CPPTYPE_FLOAT: "float",
    FieldDescriptor.CPPTYPE_BOOL: "boolean",
}
_WRAPPERS = "google/protobuf/wrappers.proto"
# The well-known types. The `native` of each is the word that scanning and encoding know it by.
_MEANINGS: dict[str, Schema] = {
    "google.protobuf.Timestamp": Primitive("long", Logical("timestamp-nanos"), native="timestamp"),
    "google.protobuf.Duration": Primitive("long", Logical("time-nanos"), native="duration"),
    "google.protobuf.Struct": Map(untyped.ANY, native="struct"),
    "google.protobuf.ListValue": Array(untyped.ANY, native="list"),
    "google.protobuf.Value": replace(untyped.ANY, native="value"),
    "google.type.Date": Primitive("int", Logical("date"), native="date"),
    "confluent.type.Decimal": Primitive("bytes", ANY_DECIMAL, native="decimal"),
}
# The library gives fields as attributes, so these would hide its own.
_TAKEN = frozenset(dir(empty_pb2.Empty())) | {"Extensions"}


class Native(NamedTuple):
    """Of a message, a field or an enum."""

    types: "Types"
    descriptor: Any
    declared: Any  # its DescriptorProto, FieldDescriptorProto or EnumDescriptorProto
    path: tuple[int, ...]  # as a file's source info has it

    @property
    def message_class(self) -> Any:
        return message_factory.GetMessageClass(self.descriptor)

    @property
    def indexes(self) -> tuple[int, ...]:
        return self.path[1::2]


class Types:
    """The messages of some files, in a pool of their own."""

    def __init__(self, files: dict[str, File]) -> None:
        self.files = files
        self.places: dict[Any, tuple[str, int]] = {}  # of each message and field that has source
        self._pool = descriptor_pool.DescriptorPool()
        self._declared: dict[str, tuple[Any, tuple[int, ...]]] = {}
        self._nodes: dict[str, Any] = {}
        self._unfilled: list[Record] = []
        self._locations: dict[Any, Any] = {}
        self._fields = 0
        for name, file in files.items():
            self._add(name, file.descriptor)

    def _add(self, name: str, file: Any) -> None:
        if missing := [one for one in file.dependency if one not in self.files]:
            raise SchemaError(f"{name} imports {missing[0]!s}, which is not among its files")
        bare = type(file).FromString(file.SerializeToString())
        bare.ClearField("source_code_info")
        _check_texts(bare)
        # No path names an extension, so a record that holds one has an unknown field.
        bare.ClearField("extension")
        bare.ClearField("service")
        for _, message, _ in declared_in(bare):
            if hasattr(message, "extension"):
                message.ClearField("extension")
                _check_entry(message)
        try:
            self._pool.Add(bare)
        except (TypeError, ValueError, KeyError) as error:
            raise SchemaError(str(error).partition(": ")[2][:300] or "bad descriptors") from None
        self._declared |= {full: (one, at) for full, one, at in declared_in(file)}
        self._locations |= {(name, *one.path): one for one in file.source_code_info.location}

    def messages_in(self, name: str, *, nested: bool = False) -> list[Record]:
        file = self.files[name].descriptor
        return [
            self.record(full)
            for full, one, path in declared_in(file)
            if hasattr(one, "field") and not one.options.map_entry and (nested or len(path) == 2)
        ]

    def every_message(self) -> dict[str, Record]:
        """By full name, with those of the built-in files that are imported."""
        records = (one for name in self.files for one in self.messages_in(name, nested=True))
        return {record.full_name: record for record in records}

    def message_named(self, full_name: str) -> Record | None:
        declared: Any = self._declared.get(full_name, (None,))[0]
        is_message = hasattr(declared, "field") and not declared.options.map_entry
        return self.record(full_name) if is_message else None

    def outermost(self, name: str) -> list[Record]:
        """The file's messages that no other of them holds."""
        messages = self.messages_in(name)
        fields = [field.schema for one in messages for field in one.fields]
        holders = holders_within(*fields)
        unheld = [one for one in messages if one not in holders]
        recursive = (one for one in messages if set(messages) <= holders_within(one).keys())
        return unheld or list(islice(recursive, 1)) or messages

    def at_indexes(self, name: str, indexes: Sequence[int], wanted: Collection[str]) -> Record:
        """Where serializers differ on what the indexes mean, one that is `wanted` comes first."""
        file = self.files[name]
        # Only `map<K, V>` in source hides where a map's entry type was among its siblings.
        is_exact = file.source is None or not has_map_fields(file.source)
        found: list[tuple[str, Any]] = [(file.descriptor.package, file.descriptor.message_type)]
        for index in indexes:
            found = [
                (f"{scope}.{one.name}".lstrip("."), one.nested_type)
                for scope, level in found
                for one in _counted(level, index)[: 1 if is_exact else None]
            ]
        if not found:
            raise SchemaError(
                f"a schema that has no message at the indexes {list(indexes)}; if the producer "
                "writes no message indexes after the schema id, these are its message's first bytes"
            )
        return self.record(next((full for full, _ in found if full in wanted), found[0][0]))

    def record(self, full_name: str) -> Record:
        record: Record = self._named(self._pool.FindMessageTypeByName(full_name))
        while self._unfilled:
            self._fill(self._unfilled.pop())
        return record

    def _named(self, descriptor: Any) -> Any:
        name = descriptor.full_name
        if name not in self._nodes:
            native = Native(self, descriptor, *self._declared[name])
            if hasattr(descriptor, "values"):
                first = {value.number: value.name for value in reversed(descriptor.values)}
                symbols = tuple(v.name for v in descriptor.values if first[v.number] == v.name)
                self._nodes[name] = Enum(name, symbols, native=native)
            else:
                self._nodes[name] = record = Record(name, native=native)
                record.doc = self._noted(record, descriptor.file.name, native.path)
                self._unfilled.append(record)
        return self._nodes[name]

    def _fill(self, record: Record) -> None:
        _, message, declared, path = record.native
        self._fields += len(declared.field)
        if self._fields > MAX_FIELDS:
            raise SchemaError(f"it has more than {MAX_FIELDS:,} fields")
        for index, own in enumerate(declared.field):
            descriptor = message.fields_by_name[own.name]
            if own.name in _TAKEN:
                raise SchemaError(f"Python's protobuf can't read a field that is named {own.name}")
            if is_map(descriptor):
                values = self._type(descriptor.message_type.fields_by_name["value"])
                node: Schema = Map(values)
            elif descriptor.is_repeated:
                node = Array(self._type(descriptor))
            else:
                node = self._type(descriptor)
                is_nullable = descriptor.has_presence and not descriptor.is_required
                if is_nullable and not any(map(is_null, branches_of(node))):
                    node = Union((untyped.NULL, node))
            native = Native(self, descriptor, own, (*path, 2, index))
            field = Field(own.name, node, has_default=not descriptor.is_required, native=native)
            field.tags = _tags(own)
            field.implicit_presence = not descriptor.has_presence
            field.opaque = own.name == "value" and _is_any(message)
            field.doc = self._noted(field, message.file.name, native.path)
            record.fields.append(field)

    def _type(self, field: Any) -> Schema:
        message = field.message_type
        if message is not None and built_in(message.file.name) is not None:
            if message.file.name == _WRAPPERS:
                return replace(self._type(message.fields[0]), native="wrapper")
            if message.full_name in _MEANINGS:
                return _MEANINGS[message.full_name]
        if message is not None or field.enum_type is not None:
            named: Schema = self._named(message or field.enum_type)
            return named
        if field.type == FieldDescriptor.TYPE_STRING:
            return Primitive("string")
        return Primitive(_SCALARS.get(field.cpp_type, "bytes"))

    def _noted(self, node: Any, file: str, path: tuple[int, ...]) -> str | None:
        """Notes its line, and gives its comment."""
        if (location := self._locations.get((file, *path))) is None:
            return None
        self.places[node] = file, next(iter(location.span), 0) + 1
        comment = location.leading_comments or location.trailing_comments
        return " ".join(comment.split()) or None if isinstance(comment, str) else None


def _counted(level: Sequence[Any], index: int) -> list[Any]:
    """The messages that an index can name, the likeliest first.

    Go and Python count the entry types of maps. Java counts the messages of the registered text,
    which once normalized has none. And a printed text moves its maps before its nested messages.
    """
    plain = [one for one in level if not one.options.map_entry]
    entries = len(level) - len(plain)
    direct = [one for one in level[index : index + 1] if not one.options.map_entry]
    others = reversed(plain[max(index - entries, 0) : index + 1])
    return [*direct, *(one for one in others if one not in direct)]


def _check_texts(file: Any) -> None:
    """Descriptors are proto2, so the library loads names that it then fails to give back."""
    pending = [file]
    for message in pending:
        for field, value in message.ListFields():
            values = list(value) if field.is_repeated else [value]
            if field.message_type is not None:
                pending += values
            elif field.type == field.TYPE_STRING and bytes in map(type, values):
                raise SchemaError("a descriptor holds a name that is not UTF-8")


def _check_entry(message: Any) -> None:
    """protoc never writes another kind of entry, but the library would load one."""
    parts = [(one.name, one.number, one.label == one.LABEL_REPEATED) for one in message.field]
    if message.options.map_entry and parts != [("key", 1, False), ("value", 2, False)]:
        raise SchemaError("a map's entry must have a key and a value, and nothing else")


def _tags(field: Any) -> tuple[str, ...]:
    """From `(confluent.field_meta).tags`, read by number since no pool here has the extension."""
    if not field.HasField("options"):
        return ()
    with suppress(DecodeError):
        metas = numbered(field.options.SerializeToString(), 1088)
        return tuple(tag.decode(errors="replace") for meta in metas for tag in numbered(meta, 3))
    return ()


def numbered(message: bytes, number: int) -> list[bytes]:
    fields: Any = UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [one.data for one in fields if one.field_number == number and type(one.data) is bytes]


def _is_any(message: Any) -> bool:
    """By its name and fields, since a project may keep its own copy of the file."""
    if message.full_name != "google.protobuf.Any":
        return False
    fields = {one.name: one.type for one in message.fields if not one.is_repeated}
    return fields == {"type_url": FieldDescriptor.TYPE_STRING, "value": FieldDescriptor.TYPE_BYTES}


def is_map(field: Any) -> bool:
    entry = field.message_type
    return bool(field.is_repeated and entry is not None and entry.GetOptions().map_entry)
