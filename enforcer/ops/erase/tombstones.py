"""Deletes the person's keys from the compacted outputs, by way of ingress.

Only the relay may write to a published topic. It puts a tombstone behind the key's waiting records,
on every view at once, and never publishes a key that a mask keeps back.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.judge.verdict import Headers
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import read_topic
from enforcer.ops.dlq.replay.routing import Routing
from enforcer.ops.erase.stored import Stored
from enforcer.ops.erase.survey import Survey
from enforcer.ops.offline import REJECTING, OfflineJudge
from enforcer.registry.client import Registry

# A key whose last record is somebody else's now is not deleted. Compaction takes the earlier ones.
_LIVE = """
SELECT partition, key, offset FROM found JOIN latest USING (topic, partition, key, offset)
WHERE topic = ? AND kind = 'theirs' AND NOT found.is_tombstone
"""
_TABLES = (
    "CREATE TABLE tombstoned (partition, key, PRIMARY KEY (partition, key))",
    "CREATE TABLE unjudged (partition, key, offset, PRIMARY KEY (partition, key))",
)
_UNJUDGED = "SELECT offset FROM unjudged WHERE (partition, key) = (?, ?)"


class Tombstones:
    def __init__(self, cluster: Cluster, registry: Registry | None, contract: Contract) -> None:
        self.obstacle: str | None = None  # why a key that needs one gets none
        self._cluster, self._contract = cluster, contract
        self._judge = OfflineJudge(contract, registry)

    def needed(
        self, survey: Survey, compacted: Collection[str], judged: Mapping[int, int]
    ) -> Iterator[tuple[bytes, int, Headers]]:
        """Each one's key, partition and headers. `judged` has the relay's offsets."""
        if not compacted:
            return
        spec = self._contract.spec
        if spec.mode == "observe":
            self.obstacle = "no relay writes to it under `mode: observe`"
            return
        ingress = spec.topics.ingress
        routing = Routing(
            self._cluster, self._contract, self._cluster.topic_ids([ingress]).get(ingress)
        )
        for topic, partition, key, offset in self._live(survey, compacted, judged):
            if routing.partition_of(key, partition) != partition:
                self.obstacle = "the key has since moved, so the relay takes none on this partition"
            elif (headers := self._headers(topic, partition, key, offset)) is not None:
                yield key, partition, headers

    def _live(
        self, survey: Survey, compacted: Collection[str], judged: Mapping[int, int]
    ) -> Iterator[tuple[str, int, bytes, int]]:
        """The last record of each key that is, or is about to be, the person's on those topics."""
        ingress = self._contract.spec.topics.ingress
        for table in _TABLES:
            survey.ask(table)
        start = {number: judged.get(number, 0) for number in self._cluster.partitions(ingress)}
        for message in read_topic(self._cluster, ingress, start=start, settled=True):
            row = (message.partition(), message.key() or b"", message.offset())
            survey.ask("INSERT OR REPLACE INTO unjudged VALUES (?, ?, ?)", *row)
        for topic in (ingress, *compacted):
            for partition, key, offset in survey.ask(_LIVE, topic):
                (last,) = next(survey.ask(_UNJUDGED, partition, key), (None,))
                # A record that waits on ingress will replace the published one.
                if last == (offset if topic == ingress else None):
                    note = "INSERT OR IGNORE INTO tombstoned VALUES (?, ?) RETURNING 1"
                    if list(survey.ask(note, partition, key)):
                        yield topic, partition, key, offset

    def _headers(self, topic: str, partition: int, key: bytes, offset: int) -> Headers | None:
        """None if the relay would reject the tombstone, which could even halt its partition."""
        headers: Headers = []
        ruling = self._judge.rule(None, key, headers, now_ms())
        if ruling.action in REJECTING and (headers := self._borrowed(topic, partition, offset)):
            ruling = self._judge.rule(None, key, headers, now_ms())
        if ruling.action not in REJECTING:
            return headers
        rules = ", ".join(sorted({one.rule for one in ruling.violations}))
        self.obstacle = f"the contract rejects a tombstone of this key as {rules}"
        return None

    def _borrowed(self, topic: str, partition: int, offset: int) -> Headers:
        """The record's headers that name the key's schema, or are declared and not personal."""
        spec, schema = self._contract.spec, self._contract.key_schema
        declared = {*spec.headers} - {*spec.personal_headers}
        naming = schema.format.wire.id_headers("key") if schema else ()
        wanted = {name.lower() for name in (*declared, *naming)}
        if not wanted:
            return []
        start, end = {partition: offset}, {partition: offset + 1}
        with closing(read_topic(self._cluster, topic, start=start, end=end)) as messages:
            headers = [one for message in messages for one in Stored.of(message).headers or ()]
        return [header for header in headers if header[0].lower() in wanted]
