"""Remembers the offsets that one transactional id has sent, in case they come to hang.

Kafka does not tell how a transaction that hangs on the offsets really ended. We know it if the
commit was confirmed. It does not matter if readers can see none of its records, since aborting
the offsets too then undoes all of it. Anything else is left to an operator.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from enforcer.journal.spans import Span
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.follower import Follower
from enforcer.kafka.orphans import Place
from enforcer.kafka.transactions import Outcome
from enforcer.relay.healing.spans import Claim

# Offsets hang together only if the markers of transactions in a row were all skipped.
REMEMBERED = 8


@dataclass
class Offer:
    claims: Sequence[Claim]
    confirmed: bool = False

    def reached(self, stored: Mapping[Place, tuple[int, str]]) -> bool:
        """Whether the group has these offsets, or has gone on from them."""
        for claim in self.claims:
            found = stored.get(claim.source, (-1, ""))
            passed = self.confirmed and found[0] > claim.offset.offset
            if passed or (claim.written and found == claim.commit):
                return True
        return False


class Offers:
    """Used by one thread at a time, like the id's producer."""

    def __init__(self) -> None:
        self._sent: deque[Offer] = deque(maxlen=REMEMBERED)

    def sending(self, offer: Offer) -> None:
        if any(claim.written for claim in offer.claims):
            self._sent.append(offer)

    def outcome(self, cluster: Cluster, group: str) -> Outcome | None:
        """How to end those that never reached the group, if there is a safe way. Blocks."""
        sent = list(self._sent)
        places = {claim.source for offer in sent for claim in offer.claims}
        stored = cluster.commits(group, places, stable=False) if places else {}
        # The marker that stored one transaction's offsets has also decided all the earlier ones.
        last = max((n for n, offer in enumerate(sent) if offer.reached(stored)), default=-1)
        undecided = sent[last + 1 :]
        if len(undecided) in (0, REMEMBERED):
            return None
        spans = [span for offer in undecided for claim in offer.claims for span in claim.written]
        # Recovery writes again whatever a committed offset's spans have lost to an abort.
        if any(offer.confirmed for offer in undecided):
            return "commit" if all(_restorable(cluster, span) for span in spans) else None
        return "abort" if all(_aborted(cluster, span) for span in spans) else None


def _restorable(cluster: Cluster, span: Span) -> bool:
    """Retention and compaction take aborted records from the oldest on, so the first one tells."""
    return _kept(cluster, span) and _first(cluster, span, "read_uncommitted") == span.start


def _aborted(cluster: Cluster, span: Span) -> bool:
    """Whether readers have got nothing from the span, and never will."""
    _, stable = cluster.watermarks(span.topic).get(span.partition, (0, 0))
    decided = span.end <= stable and _kept(cluster, span)
    return decided and _first(cluster, span, "read_committed") >= span.end


def _kept(cluster: Cluster, span: Span) -> bool:
    first, end = cluster.watermarks(span.topic, committed=False).get(span.partition, (0, 0))
    same_topic = cluster.topic_ids([span.topic]).get(span.topic) == span.topic_id
    return same_topic and first <= span.start and span.end <= end


def _first(cluster: Cluster, span: Span, isolation: str) -> int:
    """The offset of the first record that a reader gets, or else the span's end."""
    reader = Follower(cluster, span.topic, {span.partition: span.start}, isolation_level=isolation)
    with closing(reader):
        record = next(reader.read_to({span.partition: span.end}), None)
    return span.end if record is None else record.offset() or 0
