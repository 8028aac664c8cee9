from collections.abc import Sequence

from enforcer.kafka.record import Record
from enforcer.kafka.transactions import Produce
from enforcer.relay.partition import Partition
from enforcer.relay.telemetry.counts import Counts

class ForwardingLoop:
    def __init__(
        self, partition: Partition, transaction: Produce, counts: Counts, now_ms: int
    ) -> None: ...
    def run(
        self, source: Sequence[Record], start: int, stop: int, deadline: float
    ) -> tuple[int, int]: ...
