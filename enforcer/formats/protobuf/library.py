"""What the library makes of a message that the engine finds odd: a refusal, or its plain form."""

from copy import deepcopy
from typing import Any

from google.protobuf.message import DecodeError, EncodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from enforcer.engine.faults import Undecodable
from enforcer.formats.protobuf.parse import is_map

MAX_DEPTH = 100  # the library's


def parsed(message_class: Any, body: bytes) -> Any:
    try:
        return message_class.FromString(body)
    except DecodeError as error:
        raise _malformed(error, body) from None


def as_written(message_class: Any, body: bytes) -> bytes:
    """Refuses a missing required field, and all that the writer's schema lacks."""
    message = parsed(message_class, body)
    if not message.IsInitialized():
        raise _incomplete(message)
    # The library keeps a number or a wire type that it doesn't know, at any depth.
    whole, known = _serialized(message, body), deepcopy(message)
    known.DiscardUnknownFields()
    if known.ByteSize() != len(whole):
        raise _unknown(message)
    return whole


def as_read(message_class: Any, body: bytes, *, keeps_unknown: bool = False) -> bytes:
    """As a consumer with that class sees it."""
    message = parsed(message_class, body)
    if not keeps_unknown:
        message.DiscardUnknownFields()
    return _serialized(message, body)


def _serialized(message: Any, body: bytes) -> bytes:
    try:
        return bytes(message.SerializePartialToString(deterministic=True))
    except EncodeError as error:
        raise _malformed(error, body) from None


def _malformed(error: Exception, body: bytes) -> Undecodable:
    """The library's messages name types and fields, and never a value."""
    why = str(error)
    if "MaxDepth" in why or "depth" in why.rpartition("'")[2].lower():
        return Undecodable("limit", f"at most {MAX_DEPTH} levels of nesting", "more")
    if body.startswith(b"\0"):
        return Undecodable("malformed", "one message", "byte 0, as a schema id begins")
    observed = "text that is not UTF-8" if "UTF-8" in why else "bytes that are cut short or corrupt"
    return Undecodable("malformed", "one message", observed)


def _incomplete(root: Any) -> Undecodable:
    """The library's own account would quote the keys of maps, which may not even be text."""
    missing = (
        field.name
        for message, _ in _messages_within(root)
        for field in message.DESCRIPTOR.fields
        if field.is_required and not message.HasField(field.name)
    )
    return Undecodable("malformed", "every required field", f"none for {next(missing, 'one')}")


def _unknown(root: Any) -> Undecodable:
    # All are listed first, so that a malformed key outranks an unknown field wherever it is.
    for message, trail in _messages_within(root):
        strangers: Any = UnknownFieldSet(message)
        for unknown in strangers:
            number, wire_type = unknown.field_number, unknown.wire_type
            if (field := message.DESCRIPTOR.fields_by_number.get(number)) is None:
                expected = "only the fields of the writer's schema"
                return Undecodable("unknown_field", expected, f"field number {number}", trail)
            observed = "another wire type, or an unknown enum number"
            detail = observed if field.enum_type or is_map(field) else f"wire type {wire_type}"
            expected = f"a value of the type of field {number}"
            return Undecodable("unknown_field", expected, observed, [field.name, *trail], detail)
    return Undecodable("unknown_field", "only the fields of the writer's schema", "another")


def _messages_within(root: Any) -> list[tuple[Any, list[Any]]]:
    """Each with its trail, the outer ones first. Raises `Undecodable` for a key that is no text."""
    pending: list[tuple[Any, list[Any]]] = [(root, [])]
    for message, trail in pending:
        for field, value in message.ListFields():
            steps = [field.name, *trail]
            if is_map(field):
                parts = [(item, [(key,), *steps]) for key, item in _entries(value, steps)]
            elif field.is_repeated:
                parts = [(item, [index, *steps]) for index, item in enumerate(value)]
            else:
                parts = [(value, steps)]
            pending += (part for part in parts if hasattr(part[0], "ListFields"))
    return pending


def _entries(entries: Any, trail: list[Any]) -> list[tuple[str, Any]]:
    """A map by its keys as text. Outside proto3, the library parses keys that it can't give."""
    try:
        if not any(type(key) is bytes for key in entries):
            spelled = (str(key).lower() if type(key) is bool else str(key) for key in entries)
            return list(zip(spelled, entries.values(), strict=True))
    except (UnicodeError, KeyError):
        pass
    raise Undecodable("malformed", "UTF-8 text", "other bytes", trail)
