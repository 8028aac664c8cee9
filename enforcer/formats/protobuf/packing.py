"""What a `google.protobuf.Any` can hold, and where a contract's masks lie in it.

An Any may hold any message of the writer's files or the contract's. Admission compares only the
types that the root reaches, so here the two sides' messages are paired by their full names.
"""

from collections.abc import Callable, Sequence
from typing import Any

from enforcer.engine.faults import MAX_SHOWN, Undecodable
from enforcer.engine.hooks import PathWatch, Shape
from enforcer.engine.walker import Scanner
from enforcer.formats.base import SchemaError
from enforcer.formats.masks import Masks, Place, Treatment, Unmaskable
from enforcer.formats.protobuf.compatibility import reads_alike
from enforcer.formats.protobuf.library import MAX_DEPTH
from enforcer.formats.protobuf.scanning import lenient_reader
from enforcer.schema.embedding import is_any
from enforcer.schema.kinds import branches_of, holders_within
from enforcer.schema.model import Array, Field, Record, Schema
from enforcer.schema.varint import encode_long


def unpacker(types: Sequence[Record]) -> Callable[[Any], bytes]:
    """Takes a built Any. Gives its message, behind the number of its type if there are several."""
    numbers = {one.full_name: encode_long(i) * (len(types) > 1) for i, one in enumerate(types)}
    expected = f"an Any that holds {' or '.join(numbers)}"

    def unpack(parts: dict[str, Any]) -> bytes:
        name = parts["type_url"].rpartition("/")[2]
        if name not in numbers:
            observed = "another type" if name else "no type"
            raise Undecodable("malformed", expected, observed, (), name[:MAX_SHOWN])
        return numbers[name] + bytes(parts["value"])

    return unpack


class PackedTypes:
    """Empty where the writer's message holds no Any. Raises `Unmaskable`."""

    def __init__(self, writer: Schema, masks: Masks) -> None:
        self.by_name: dict[str, Record] = {}  # the writer's own, where both sides have one
        self.places: dict[Place, Treatment] = {}  # the masks, on the fields of both sides
        self.unlisted: set[Field] = set()  # the writer's fields that the contract doesn't know
        # The writer's messages that have lost a field which could hold a masked value. Any
        # unlisted field of theirs may be that field in another form.
        self.suspect: set[Record] = set()
        self._builders: dict[Record, Scanner] = {}
        if not any(map(is_any, holders_within(writer))):
            return
        contract = masks.origin
        ours, theirs = _messages(contract.reader), _messages(writer)
        self.by_name = ours | theirs
        self.places = dict(contract.places)
        for name, record in theirs.items():
            if (known := ours.get(name)) is not record:
                self._pair(known.fields if known else [], record, contract)

    def named_by(self, type_url: Any) -> Record | None:
        return self.by_name.get(str(type_url).rpartition("/")[2])

    def opened(self, value: Any, depth: int = 0) -> Any:
        """A built value in which each Any of a known type is replaced by its message's values."""
        if type(value) is list:
            return [self.opened(item, depth + 1) for item in value]
        if type(value) is not dict or depth >= MAX_DEPTH:
            return value
        record = value.keys() == {"type_url", "value"} and self.named_by(value["type_url"])
        if record and type(value["value"]) is bytes:
            if record not in self._builders:
                watch = PathWatch()
                watch.capture((), 0, Shape())
                self._builders[record] = Scanner(*lenient_reader(record, watch), 1, 0)
            if self._builders[record].scan(value["value"], 0, 0) >= 0:
                return self.opened(self._builders[record].slots[0], depth + 1)
        return {name: self.opened(part, depth + 1) for name, part in value.items()}

    def _pair(self, known: list[Field], record: Record, contract: Masks) -> None:
        by_name = {field.name: field for field in known}
        by_number = {_number(field): field for field in known}
        lost = set(known)
        for field in record.fields:
            namesake, rival = by_name.get(field.name), by_number.get(_number(field))
            for twin, stars in ((one, n) for one in (rival, namesake) if one for n in (0, 1)):
                if mask := contract.places.get((twin, stars)):
                    self.places[field, stars] = mask
            if namesake and namesake is rival and reads_alike(namesake, field):
                lost.remove(namesake)
            elif rival or not _holds_only_messages(field):
                self.unlisted.add(field)
        masked = {field for field, _ in contract.places}
        for field in lost:
            within = holders_within(field.schema)
            inner = (one for node in within if isinstance(node, Record) for one in node.fields)
            if any(one.opaque or one in masked for one in (field, *inner)):
                self.suspect.add(record)


def _messages(schema: Schema) -> dict[str, Record]:
    try:
        messages: dict[str, Record] = branches_of(schema)[0].native.types.every_message()
    except SchemaError as error:
        expected = "a schema whose every message can be read, as an Any may hold one"
        raise Unmaskable([("", expected, str(error))]) from None
    return messages


def _number(field: Field) -> int:
    return int(field.native.descriptor.number)


def _holds_only_messages(field: Field) -> bool:
    """Such a field has no value of its own, and each message in it is judged by its own type."""
    node = branches_of(field.schema)[-1]
    return isinstance(node.items if isinstance(node, Array) else node, Record)
