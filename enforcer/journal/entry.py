"""The envelope of everything that we store in Kafka: JSON with a format number."""

import threading
from typing import Self

import structlog
from cachetools import LRUCache
from confluent_kafka import Message
from pydantic import BaseModel, ConfigDict, ValidationError

from enforcer.errors import EnforcerError

log = structlog.get_logger()

MOST_KEY_BYTES_SHOWN = 100

_named_strays: LRUCache[tuple[object, ...], bool] = LRUCache(4096)
_naming = threading.Lock()


class UnreadableEntry(EnforcerError):
    """Written by a later release, or not by enforcer."""


class LaterFormat(UnreadableEntry):
    """Written by a later release. Skipping it would act on a part of what is stored."""


class EntryPart(BaseModel):
    # Unknown keys are ignored, so a release may add optional ones without a new format.
    model_config = ConfigDict(frozen=True, extra="ignore")


class Entry(EntryPart):
    format: int = 1

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()

    @classmethod
    def decode(cls, value: bytes) -> Self:
        try:
            entry = cls.model_validate_json(value)
        except ValidationError as error:
            cls._check_format(_format_of(value))  # a later format may have other fields
            first = error.errors(include_input=False)[0]
            where = ".".join(map(str, first["loc"]))
            raise UnreadableEntry(f"not a {cls.__name__} entry: {where} {first['msg']}") from None
        cls._check_format(entry.format)
        return entry

    @classmethod
    def read(cls, message: Message) -> Self | None:
        """None for a tombstone, and for a stray record, which is named. Raises LaterFormat."""
        value = message.value()
        try:
            return None if value is None else cls.decode(value)
        except LaterFormat:
            raise
        except UnreadableEntry as error:
            name_stray(message, str(error))
            return None

    @classmethod
    def _check_format(cls, number: int) -> None:
        if number > cls.model_fields["format"].default:
            raise LaterFormat(
                f"a {cls.__name__} entry has format {number}; upgrade enforcer to read it"
            )


def _format_of(value: bytes) -> int:
    try:
        return Entry.model_validate_json(value).format
    except ValidationError:
        return 0


def name_stray(message: Message, why: str) -> None:
    """Logs a record that enforcer did not write, once however often its topic is read."""
    key = message.key()
    where = {
        "topic": message.topic(),
        "partition": message.partition(),
        "key": key[:MOST_KEY_BYTES_SHOWN].decode(errors="backslashreplace") if key else None,
        "offset": message.offset(),
    }
    identity = (*where.values(), message.timestamp())
    with _naming:
        if identity in _named_strays:
            return
        _named_strays[identity] = True
    log.warning("skipping a stray record", **where, why=why)
