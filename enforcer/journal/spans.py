"""Where a transaction's records lie, stored as the metadata of the offsets that it commits.

A committed offset promises that these records can be read. If Kafka skips the commit's marker, a
later abort takes them away again, and the spans tell which records must be written once more.
"""

from collections.abc import Iterable
from typing import NamedTuple

from enforcer.journal.entry import Entry, LaterFormat, UnreadableEntry


class Span(NamedTuple):
    topic: str
    partition: int
    topic_id: str | None  # a recreated topic uses the same offsets for other records
    start: int
    end: int
    # From this offset on, none of the partition's earlier transactions has a record.
    own_start: int = 0
    records: int | None = None  # how many the transaction wrote, where that is known

    @property
    def place(self) -> tuple[str, int]:
        return self.topic, self.partition

    def stands(self, committed: int) -> bool:
        """Whether its transaction was committed here, given the committed records from `own_start`.

        If so, the span's aborted records are another writer's, such as a deposed relay's.
        """
        return committed > 0 if self.records is None else committed == self.records


class _Spans(Entry):
    spans: tuple[Span, ...]


def encode_spans(spans: Iterable[Span]) -> str:
    return _Spans.model_construct(format=1, spans=tuple(spans)).encode().decode()


def decode_spans(metadata: str) -> tuple[Span, ...]:
    """An offset that an operator or an earlier release committed has none."""
    try:
        return _Spans.decode(metadata.encode()).spans
    except LaterFormat:
        raise
    except UnreadableEntry:
        return ()
