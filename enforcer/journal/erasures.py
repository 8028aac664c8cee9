"""What `enforcer erase` tells monitors and relays, on `<namespace>.replays`.

These entries hold only offsets, so they tell nothing about the person.
"""

from collections.abc import Iterable

from confluent_kafka import Message

from enforcer.journal.entry import Entry
from enforcer.journal.names import Names
from enforcer.journal.queues import joined
from enforcer.journal.table import read_own
from enforcer.kafka.cluster import Cluster


class Moves(Entry):
    """The stretches of one partition of dead letters that were deleted without losing a letter."""

    topic: str
    topic_id: str | None = None
    partition: int
    runs: list[tuple[int, int]]  # each from its first offset up to its end

    @property
    def key(self) -> str:
        return f"{_moves_of(self.topic)}{self.partition}"


class Forgotten(Entry):
    """Records of a published topic whose values `references` no longer counts."""

    topic: str
    topic_id: str | None = None
    partition: int
    runs: list[tuple[int, int]]
    erasure: str  # the id of the audit record

    @property
    def key(self) -> str:
        return f"{_forgotten_of(self.topic)}{self.partition}/{self.runs[0][0]}/{self.erasure}"


# No topic's name has a colon, so no replay mark's key starts with either of these.
def _moves_of(topic: str) -> str:
    return f"moved:{topic}/"


def _forgotten_of(topic: str) -> str:
    return f"forgotten:{topic}/"


def read_moves(cluster: Cluster, topic: str) -> dict[int, list[tuple[int, int]]]:
    """The runs of today's topic of that name, by partition."""
    prefix, topic_id = _moves_of(topic).encode(), cluster.topic_ids([topic]).get(topic)
    messages = read_own(cluster, Names.of(cluster).replays)
    entries = (Moves.read(one) for one in messages if (one.key() or b"").startswith(prefix))
    return {one.partition: one.runs for one in entries if one and one.topic_id == topic_id}


class ForgottenRecords:
    """The entries about one published topic, added up."""

    def __init__(self, topic: str) -> None:
        self._prefix = _forgotten_of(topic).encode()
        self._runs: dict[tuple[str | None, int], list[tuple[int, int]]] = {}

    def take(self, messages: Iterable[Message]) -> bool:
        """Returns whether they name any record that was not forgotten before."""
        has_news = False
        for message in messages:
            if (message.key() or b"").startswith(self._prefix) and (one := Forgotten.read(message)):
                before = self.runs(one.topic_id, one.partition)
                after = self._runs[one.topic_id, one.partition] = joined([*before, *one.runs])
                has_news |= after != before
        return has_news

    def runs(self, topic_id: str | None, partition: int) -> list[tuple[int, int]]:
        return self._runs.get((topic_id, partition), [])
