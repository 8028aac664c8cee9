"""Works out, just before a commit, which spans of output each of its offsets answers for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from confluent_kafka import Message, TopicPartition

from enforcer.journal.names import Names
from enforcer.journal.spans import Span, encode_spans
from enforcer.journal.stream import changelog_topic
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.orphans import Place
from enforcer.relay.partition import Partition


def outputs_of(
    partition: Partition, names: Names, counts: Mapping[str, int]
) -> tuple[list[Place], list[Place]]:
    """Where its valid records and their stream state go, and where its dead letters go.

    `counts` has the topics' numbers of partitions. What does not exist is left out.
    """
    pipeline, number = partition.pipeline, partition.number
    if pipeline.observing:
        return [], []
    topics = (*pipeline.outputs, changelog_topic(names, pipeline.contract))
    letters = counts.get(pipeline.dead_letter)
    return (
        [(topic, number) for topic in topics if number < counts.get(topic, 0)],
        [(pipeline.dead_letter, number % letters)] if letters else [],
    )


@dataclass
class Claim:
    """One offset of a transaction, and what was written on its behalf."""

    offset: TopicPartition
    spans: dict[Place, Span] = field(default_factory=dict)  # earlier ones stay until replaced
    outputs: Mapping[Place, int | None] = field(default_factory=dict)  # with `Span.records`
    rows: set[tuple[str, bytes]] = field(default_factory=set)  # by topic and key
    written: list[Span] = field(default_factory=list)  # the spans that this transaction adds

    @property
    def source(self) -> Place:
        return self.offset.topic, self.offset.partition

    @property
    def commit(self) -> tuple[int, str]:
        """The offset and its metadata, as the group stores them."""
        return self.offset.offset, encode_spans(self.spans.values())


def locate(
    cluster: Cluster,
    claims: list[Claim],
    topic_ids: Callable[[set[str]], Mapping[str, str]],
    rows: list[Message],
) -> list[TopicPartition]:
    """Call it once all is delivered. Returns the offsets, with their spans as metadata.

    An output's span begins at the last stable offset. It thus needs no delivery reports, and
    includes an earlier commit whose marker is missing. Our own topics have many writers, so
    their spans come from the reports in `rows`.
    """
    places = {place for claim in claims for place in claim.outputs}
    answer = cluster.unstable(places)  # travels while the ids do, so that it costs no round trip
    ids = topic_ids({topic for topic, _ in places} | {str(row.topic()) for row in rows})
    found = answer()
    landed: dict[tuple[str, bytes], list[int]] = {}
    for row in rows:
        landed.setdefault((str(row.topic()), row.key() or b""), []).append(row.offset() or 0)
    for claim in claims:
        for place, records in claim.outputs.items():
            (start, end), topic_id, last = found[place], ids.get(place[0]), claim.spans.get(place)
            own_start = last.end if last and last.topic_id == topic_id else 0
            if start < end:
                claim.written.append(Span(*place, topic_id, start, end, own_start, records))
        # An offset keeps one span for each partition, so it must cover all the rows there.
        by_topic: dict[str, list[int]] = {}
        for topic, key in claim.rows & landed.keys():
            by_topic.setdefault(topic, []).extend(landed[topic, key])
        for topic, at in sorted(by_topic.items()):
            claim.written.append(Span(topic, 0, ids.get(topic), min(at), max(at) + 1, 0, len(at)))
        claim.spans |= {span.place: span for span in claim.written}
    return [TopicPartition(*claim.source, *claim.commit) for claim in claims]
