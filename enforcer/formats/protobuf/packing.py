"""What a `google.protobuf.Any` can hold, and where a contract's masks lie in it.

An Any may hold any message of the writer's files or the contract's. Admission compares only the
types that the root reaches, so here the two sides' messages are paired by their full names.
"""

from enforcer.formats.base import SchemaError
from enforcer.formats.masks import Masks, Place, Unmaskable
from enforcer.formats.protobuf.compatibility import reads_alike
from enforcer.schema.kinds import branches_of, holders_within
from enforcer.schema.model import Array, Field, Record, Schema


def is_any(node: Schema) -> bool:
    return isinstance(node, Record) and any(field.opaque for field in node.fields)


class PackedTypes:
    """Empty where the writer's message holds no Any. Raises `Unmaskable`."""

    def __init__(self, writer: Schema, masks: Masks) -> None:
        self.by_name: dict[str, Record] = {}  # the writer's own, where both sides have one
        self.places: dict[Place, str] = {}  # the masks, on the fields of both sides
        self.unlisted: set[Field] = set()  # the writer's fields that the contract doesn't know
        # The writer's messages that have lost a field which could hold a masked value. Any
        # unlisted field of theirs may be that field in another form.
        self.suspect: set[Record] = set()
        if not any(map(is_any, holders_within(writer))):
            return
        contract = masks.origin
        ours, theirs = _messages(contract.reader), _messages(writer)
        self.by_name = ours | theirs
        self.places = dict(contract.places)
        for name, record in theirs.items():
            if (known := ours.get(name)) is not record:
                self._pair(known.fields if known else [], record, contract)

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
