"""The mark of a record that `enforcer erase` has written again on its dead-letter topic.

Kafka deletes only the start of a partition. To remove a letter, `erase` picks the partition's end
as a *cut*, writes all the other records again, and deletes what lies before the cut. A copy names
that cut, and is void until the partition starts there or later. So the deletion replaces all the
originals with their copies in one step, and the copies of a killed `erase` count for nothing. The
next one's cut lies past them.

A letter keeps its first offset and time for ever, since dismissals and inventories know it by them.
"""

import re
from typing import NamedTuple

from confluent_kafka import Message

from enforcer.errors import EnforcerError
from enforcer.judge.headers import MOVED
from enforcer.judge.verdict import Headers
from enforcer.kafka.headers import UnreadableHeaders, headers_of

_MARK = re.compile(rb"([0-9]{1,18}) (-?[0-9]{1,18}) ([0-9]{1,18})")


class LettersMoved(EnforcerError):
    def __init__(self, topic: str) -> None:
        super().__init__(f"`enforcer erase` moved the letters of {topic} meanwhile; run this again")


class Moved(NamedTuple):
    offset: int  # where the record was first written
    at: int  # and when
    cut: int

    def header(self) -> tuple[str, bytes]:
        """It goes first, since a letter's last header tells of its parts."""
        return MOVED, b"%d %d %d" % self


def unmarked(headers: Headers) -> tuple[Headers, Moved | None]:
    """The headers that the record was first written with, and its mark."""
    if headers and headers[0][0] == MOVED and (mark := _MARK.fullmatch(headers[0][1] or b"")):
        return headers[1:], Moved(*map(int, mark.groups()))
    return headers, None


def readable_headers(message: Message) -> tuple[Headers, Moved | None]:
    """We write no headers that can't be read, so a record with those is no letter and no part."""
    try:
        return unmarked(headers_of(message))
    except UnreadableHeaders:
        return [], None
