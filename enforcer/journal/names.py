"""Our own topics, groups and transactional ids. All begin with the namespace and a dot."""

from dataclasses import dataclass

from enforcer.kafka.cluster import Cluster
from enforcer.kafka.topics import PURGEABLE, TopicPlan

EVENTS_RETENTION_MS = 7 * 24 * 3600 * 1000
ENTRY_LIMIT_BYTES = 8_000_000

COMPACTED = {
    "cleanup.policy": "compact",
    # Only closed segments are compacted, and every start reads these topics whole.
    "segment.bytes": str(16 * 1024 * 1024),
    "segment.ms": str(3600 * 1000),
    "max.message.bytes": str(ENTRY_LIMIT_BYTES),
}


@dataclass(frozen=True)
class Names:
    namespace: str

    @classmethod
    def of(cls, cluster: Cluster) -> "Names":
        return cls(cluster.settings.namespace)

    def own(self, *parts: str) -> str:
        """Any other topic, group or transactional id of ours."""
        return ".".join((self.namespace, *parts))

    @property
    def events(self) -> str:
        return self.own("events")

    @property
    def contracts(self) -> str:
        return self.own("contracts")

    @property
    def audit(self) -> str:
        return self.own("audit")

    @property
    def halts(self) -> str:
        return self.own("halts")

    @property
    def progress(self) -> str:
        return self.own("progress")

    @property
    def releases(self) -> str:
        return self.own("releases")

    @property
    def replays(self) -> str:
        return self.own("replays")

    @property
    def waiting(self) -> str:
        return self.own("waiting")

    @property
    def ledger(self) -> str:
        return self.own("ledger")

    @property
    def relay_tables(self) -> tuple[str, ...]:
        """Those that any relay's transaction may write to, whatever its contracts."""
        return self.events, self.progress, self.halts, self.waiting, self.replays

    @property
    def relay_group(self) -> str:
        """One group for every relay, so progress belongs to the ingress topic alone."""
        return self.own("relay")

    @property
    def observer_group(self) -> str:
        return self.own("observer")

    @property
    def monitor_group(self) -> str:
        return self.own("monitor")

    def topics(self) -> list[TopicPlan]:
        """One partition each, so that every reader sees one order."""
        expiring = {
            "cleanup.policy": "delete",
            "retention.ms": str(EVENTS_RETENTION_MS),
            "max.message.bytes": str(ENTRY_LIMIT_BYTES),
        }
        lasting = [self.contracts, self.audit, self.halts, self.releases, self.replays, self.ledger]
        lasting += [self.progress, self.waiting]
        quoting = (self.ledger, self.halts, self.audit)  # values that may later be marked pii
        tables = (TopicPlan(t, 1, COMPACTED | (PURGEABLE if t in quoting else {})) for t in lasting)
        return [TopicPlan(self.events, 1, expiring), *tables]


def ensure_own_topics(cluster: Cluster) -> list[str]:
    return cluster.create_topics(Names.of(cluster).topics())
