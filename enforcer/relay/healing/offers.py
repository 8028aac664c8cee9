"""Remembers the offsets that one transactional id has sent, in case they come to hang.

Kafka does not tell how a transaction that hangs on the offsets really ended. That does not matter
if readers can see none of its records: aborting the offsets too then undoes all of it.
"""

from collections import deque
from collections.abc import Sequence
from contextlib import closing

from enforcer.journal.spans import Span
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.follower import Follower
from enforcer.relay.healing.spans import Claim

# Offsets hang together only if the markers of transactions in a row were all skipped.
REMEMBERED = 8


class Offers:
    """Used by one thread at a time, like the id's producer."""

    def __init__(self) -> None:
        self._sent: deque[Sequence[Claim]] = deque(maxlen=REMEMBERED)

    def sending(self, claims: Sequence[Claim]) -> None:
        if any(claim.written for claim in claims):
            self._sent.append(claims)

    def to_abort(self, cluster: Cluster, group: str) -> bool:
        """Whether some never reached the group, and aborting those can double nothing. Blocks."""
        places = {claim.source for claims in self._sent for claim in claims}
        stored = cluster.commits(group, places, stable=False) if places else {}
        undecided: list[Span] = []
        for claims in reversed(self._sent):
            # The marker that stored these offsets has also decided all the earlier ones.
            if any(claim.written and stored.get(claim.source) == claim.commit for claim in claims):
                break
            undecided += [span for claim in claims for span in claim.written]
        else:
            if len(self._sent) == REMEMBERED:
                return False
        return bool(undecided) and all(_aborted(cluster, span) for span in set(undecided))


def _aborted(cluster: Cluster, span: Span) -> bool:
    """Whether readers have got nothing from the span, and never will."""
    first, stable = cluster.watermarks(span.topic).get(span.partition, (0, 0))
    same_topic = cluster.topic_ids([span.topic]).get(span.topic) == span.topic_id
    if not (same_topic and first <= span.start and span.end <= stable):
        return False
    with closing(Follower(cluster, span.topic, {span.partition: span.start})) as reader:
        record = next(reader.read_to({span.partition: span.end}), None)
    return record is None or (record.offset() or 0) >= span.end
