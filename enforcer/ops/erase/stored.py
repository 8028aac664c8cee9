"""The records of a dead-letter topic as they lie there, whoever wrote them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from confluent_kafka import Message

from enforcer.judge.letter_parts import letter_id, part_of, parts_after
from enforcer.judge.verdict import Headers
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.kafka.reading import place_of
from enforcer.ops.dlq.moved import Moved, unmarked


@dataclass(slots=True)
class Stored:
    """One record, or a letter with its parts."""

    message: Message
    headers: Headers | None  # without the mark of a move; None if the client can't read them
    moved: Moved | None
    parts: list["Stored"] = field(default_factory=list)

    @classmethod
    def of(cls, message: Message) -> "Stored":
        try:
            return cls(message, *unmarked(headers_of(message)))
        except UnreadableHeaders:
            return cls(message, None, None)

    @property
    def first_place(self) -> tuple[int, int, int]:
        """The partition, offset and time with which it was first written."""
        partition, offset = place_of(self.message)
        if self.moved:
            return partition, self.moved.offset, self.moved.at
        return partition, offset, self.message.timestamp()[1]

    @property
    def lacks_parts(self) -> bool:
        return len(self.parts) < parts_after(self.headers or [])

    @property
    def is_stray_part(self) -> bool:
        """Its letter has been deleted, so nothing can use it."""
        return part_of(self.headers or []) is not None

    def is_void(self, log_start: int) -> bool:
        return self.moved is not None and self.moved.cut > log_start


def with_parts(messages: Iterable[Message]) -> Iterator[Stored]:
    """A letter comes once its parts have. One whose parts never come is given without them."""
    waiting: dict[tuple[int, bytes], Stored] = {}
    for message in messages:
        stored, partition = Stored.of(message), place_of(message)[0]
        if (whose := part_of(stored.headers or [])) is not None and (partition, whose) in waiting:
            letter = waiting[partition, whose]
            letter.parts.append(stored)
            if not letter.lacks_parts:
                yield waiting.pop((partition, whose))
        elif stored.lacks_parts:
            name = partition, letter_id(stored.headers or [])
            if name in waiting:  # its transaction was aborted among the parts
                yield waiting[name]
            waiting[name] = stored
        else:
            yield stored
    yield from waiting.values()
