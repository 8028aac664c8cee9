"""The monitor's round of the dead-letter topics: take their inventories, and trim them.

Trimming goes no further than an inventory that is already stored. Otherwise a crash between the
two would leave a gap that the next monitor must report as a loss.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from functools import cache

import structlog

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.journal.inventory import Inventory, StoredInventories, inventory_key
from enforcer.journal.names import Names
from enforcer.judge.letter_parts import part_of
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import DENIED, UNANSWERED, KafkaTrouble
from enforcer.kafka.reading import place_of, read_topic
from enforcer.kafka.topics import is_trimmed_by_monitor, retention_ms
from enforcer.monitor.breaches.letters import LetterReport
from enforcer.ops.dlq.letters import DeadLetterTopic
from enforcer.ops.dlq.losses import Stocktaking
from enforcer.ops.dlq.moved import readable_headers

log = structlog.get_logger()

TRIM_EVERY_MS = 60_000


class Upkeep:
    """For one monitor's term, and one thread at a time. The caller stores what a round returns."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # By key: a stored inventory, and the offsets at which it was found to be current.
        self._taken: dict[str, tuple[object, Inventory]] = {}
        self._trimmed_at: dict[str, int] = {}
        self._warned: dict[tuple[str, str], str] = {}

    def round(self, contracts: Collection[Contract]) -> dict[str, LetterReport]:
        """Leaves out the contracts whose letters can't be read, and logs why."""
        cluster, replays = self._cluster, Names.of(self._cluster).replays
        counts = cluster.partition_counts()
        sharing: dict[str, list[Contract]] = defaultdict(list)
        for contract in contracts:
            if contract.spec.topics.dead_letter in counts:
                sharing[contract.spec.topics.dead_letter].append(contract)
        if not sharing or replays not in counts:
            return {}
        places = {
            topic: [(topic, p) for p in range(counts[topic])] for topic in (*sharing, replays)
        }
        watermarks = cluster.watermarks_of(place for each in places.values() for place in each)
        ids = cluster.topic_ids(sharing)
        configs = cluster.topic_configs([*sharing, *(c.spec.topics.ingress for c in contracts)])
        stored = cache(lambda: StoredInventories.read(cluster, settled=True))
        reports = {}
        for topic, sharers in sharing.items():
            offsets = [watermarks.get(place) for place in (*places[topic], *places[replays])]
            for contract in sharers:
                try:
                    inventory, changed = self._inventory(
                        contract, (ids.get(topic), offsets), stored
                    )
                except EnforcerError as error:
                    self._warn("cannot watch dead letters for expiry", topic, "READ", error)
                else:
                    kept_ms = retention_ms(configs.get(topic))
                    reports[contract.name] = LetterReport(
                        contract.spec.topics, inventory, changed, kept_ms
                    )
            current = [reports[one.name].inventory for one in sharers if one.name in reports]
            if len(current) == len(sharers) and is_trimmed_by_monitor(configs.get(topic)):
                try:
                    self._trim(topic, sharers, current, configs, stored)
                except EnforcerError as error:
                    self._warn("cannot delete cleared dead letters", topic, "DELETE", error)
        return reports

    def _inventory(
        self, contract: Contract, offsets: object, stored: Callable[[], StoredInventories]
    ) -> tuple[Inventory, bool]:
        """The inventory, and whether it differs from the stored one."""
        key = inventory_key(contract.spec.topics)
        if key in self._taken and self._taken[key][0] == offsets:
            return self._taken[key][1], False
        stocktaking = Stocktaking(self._cluster, contract, stored())
        inventory = stocktaking.take() if stocktaking.has_news else stocktaking.losses()
        changed = inventory != stored().inventories.get(key, Inventory())
        if not changed:
            self._taken[key] = offsets, inventory
        return inventory, changed

    def _trim(
        self,
        topic: str,
        sharers: list[Contract],
        current: list[Inventory],
        configs: Mapping[str, Mapping[str, str]],
        stored: Callable[[], StoredInventories],
    ) -> None:
        cluster, now = self._cluster, now_ms()
        kept = [retention_ms(configs.get(one.spec.topics.ingress)) for one in sharers]
        # A letter that failed again is older than those before it, and a replay needs them to
        # tell whether a later record of its key was published.
        if None in kept or any(inventory.failed_again for inventory in current):
            return
        kept_ms = max(filter(None, kept), default=0)
        if now - self._trimmed_at.get(topic, 0) < min(TRIM_EVERY_MS, kept_ms):
            return
        self._trimmed_at[topic] = now
        starts = {partition: start for partition, (start, _) in cluster.watermarks(topic).items()}
        ends = _cleared_before(cluster.offsets_at(topic, now - kept_ms), current)
        if all(ends[partition] <= start for partition, start in starts.items()):
            return
        keys = [inventory_key(one.spec.topics) for one in sharers]
        saved = [stored().inventories.get(key, Inventory()) for key in keys]
        if any(one.topic_id != current[0].topic_id for one in saved):
            return
        ends = self._before_strangers(topic, sharers, _cleared_before(ends, saved))
        if ends := {partition: end for partition, end in ends.items() if end > starts[partition]}:
            cluster.delete_records(topic, ends)
            log.info("deleted cleared dead letters", topic=topic, before=ends)

    def _before_strangers(
        self, topic: str, sharers: list[Contract], ends: dict[int, int]
    ) -> dict[int, int]:
        """Nobody has counted the letters of a contract that we don't know, so they must stay."""
        readers = [DeadLetterTopic(self._cluster, contract) for contract in sharers]
        ends = dict(ends)
        with closing(read_topic(self._cluster, topic, end=dict(ends), dense=True)) as messages:
            for message in messages:
                partition, offset = place_of(message)
                headers, _ = readable_headers(message)
                if offset >= ends.get(partition, 0) or part_of(headers) is not None:
                    continue
                if not any(reader.letter_in(message, headers) for reader in readers):
                    ends[partition] = offset
        return ends

    def _warn(self, what: str, topic: str, right: str, error: EnforcerError) -> None:
        code = error.code if isinstance(error, KafkaTrouble) else None
        if code in UNANSWERED:
            raise error  # every other topic would wait as long
        why = f"the monitor needs {right} on the topic" if code in DENIED else str(error)
        if self._warned.get((what, topic)) != why:
            self._warned[what, topic] = why
            log.warning(what, topic=topic, why=why)


def _cleared_before(ends: Mapping[int, int], inventories: list[Inventory]) -> dict[int, int]:
    return {p: min(end, *(one.cleared_to(p) for one in inventories)) for p, end in ends.items()}
