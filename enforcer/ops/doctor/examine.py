"""Runs every check. One that can't run says so, and never passes in silence."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial

from enforcer.clock import now_ms
from enforcer.contract.catalog import Catalog
from enforcer.gate.findings import Finding, in_file_order
from enforcer.journal.releases import read_levels, read_releases
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import DENIED, KafkaTrouble
from enforcer.ops.cluster.contracts import Live
from enforcer.ops.cluster.groups import readings
from enforcer.ops.cluster.rights import may_describe_cluster, may_describe_every_group
from enforcer.ops.cluster.subjects import NO_PAST, Past
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.cluster.views import cleanup_findings, written_views
from enforcer.ops.cluster.waiting import read_waiting
from enforcer.ops.doctor.acls import acl_findings, read_acls, relay_principals
from enforcer.ops.doctor.audiences import audience_acl_findings, group_findings
from enforcer.ops.doctor.direct_writes import DirectWriteWatch
from enforcer.ops.doctor.durability import durability_findings
from enforcer.ops.doctor.references import reference_findings
from enforcer.ops.doctor.repeated_values import repeat_findings
from enforcer.ops.doctor.retention import retention_findings
from enforcer.ops.doctor.subjects import subject_findings
from enforcer.ops.doctor.topics import mask_findings, own_topic_findings, topic_findings
from enforcer.ops.doctor.unserved import unserved_findings
from enforcer.ops.doctor.view_records import ViewRecords
from enforcer.ops.doctor.waiting import waiting_findings
from enforcer.ops.findings import at_clause, at_cluster
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryUnavailable


class Doctor:
    def __init__(self, cluster: Cluster, registry: Registry | None, catalog: Catalog) -> None:
        self._cluster = cluster
        self._registry = registry
        self._contracts = list(catalog.contracts.values())
        self._topics = TopicFacts.read(cluster, self._contracts)
        self._findings: list[Finding] = []

    def examine(
        self,
        since_ms: int,
        watch_seconds: float,
        relays: Collection[str] = (),
        progress: Callable[[int], None] = lambda _done: None,
    ) -> list[Finding]:
        """`watch_seconds` is the least time for which a paused contract's topic is watched."""
        watches: list[DirectWriteWatch] = []
        outputs = [output for contract in self._contracts for output in contract.outputs]
        for output in outputs:
            if output.spec.topics.published in self._topics.counts:
                with self._checking(f"direct writes to {output.spec.topics.published}"):
                    watches.append(DirectWriteWatch(self._cluster, output, self._topics, since_ms))
        watched_until = time.monotonic() + watch_seconds

        self._findings += own_topic_findings(self._topics)
        for contract in self._contracts:
            self._findings += topic_findings(self._topics, contract)
        for output in outputs:
            self._findings += cleanup_findings(self._topics, output)
            self._findings += mask_findings(self._topics, output)
        bootstrap = self._cluster.settings.bootstrap
        self._findings += reference_findings(self._topics, self._contracts, bootstrap)
        for contract in self._contracts:
            with self._checking(f"how long the topics of {contract.name} keep pii"):
                self._findings += retention_findings(self._cluster, self._topics, contract)
        _, replicas = self._cluster.replication()
        self._findings += durability_findings(self._topics, replicas, self._contracts)
        self._findings += list(self._subjects())
        with self._checking("what is released"):
            self._findings += self._releases()
        self._findings += list(self._waiting_keys())
        with self._checking("ACLs"):
            self._findings += self._acls(relays)
        with self._checking("consumer groups"):
            self._findings += self._groups()
        self._findings += list(self._view_records())
        for contract in self._contracts:
            with self._checking(f"whether other fields of {contract.name} repeat a masked value"):
                self._findings += repeat_findings(
                    self._cluster, self._registry, self._topics, contract
                )
        for done, watch in enumerate(watches):
            progress(done)
            if watch.contract.spec.mode == "paused":
                time.sleep(max(watched_until - time.monotonic(), 0))
            with self._checking(f"direct writes to {watch.contract.spec.topics.published}"):
                self._findings += watch.findings()
        return in_file_order(self._findings)

    @contextmanager
    def _checking(self, what: str) -> Iterator[None]:
        try:
            yield
        except KafkaTrouble as trouble:
            if trouble.code not in DENIED:
                raise
            message = f"did not check {what}: {trouble}."
            self._findings.append(at_cluster("doctor.unchecked", "warning", message))

    def _subjects(self) -> Iterator[Finding]:
        pasts = {}
        with self._checking("which compatibility levels `publish` has set"):
            live = Live.read(self._cluster)
            for name, levels in read_levels(self._cluster, live.releases.values()).items():
                pasts[name] = Past(live.contracts.get(name), levels)
        try:
            for contract in self._contracts:
                past = pasts.get(contract.name, NO_PAST)
                yield from subject_findings(self._registry, contract, past)
        except RegistryUnavailable as outage:
            # An error, since relays can't look up new schemas either.
            yield at_cluster("doctor.unchecked", "error", f"did not check subjects: {outage}")

    def _waiting_keys(self) -> Iterator[Finding]:
        waiting = {}
        with self._checking("which keys wait"):
            waiting = read_waiting(self._cluster, self._contracts)
        for contract in self._contracts:
            yield from waiting_findings(
                self._topics, contract, waiting.get(contract.name), now_ms()
            )

    def _view_records(self) -> Iterator[Finding]:
        releases = cache(partial(read_releases, self._cluster))
        for contract in self._contracts:
            for topic, view in written_views(contract).items():
                if {topic, contract.spec.topics.published} <= self._topics.counts.keys():
                    with self._checking(f"which records {topic} lacks"):
                        release = releases().get(contract.name)
                        start = (release.views or {}).get(topic) if release else None
                        yield from ViewRecords(self._cluster, self._topics, view).findings(start)

    def _releases(self) -> Iterator[Finding]:
        live = Live.read(self._cluster)
        yield from unserved_findings(self._contracts, live.contracts.values(), self._topics.counts)
        for contract in self._contracts:
            release = live.releases.get(contract.name)
            if release is not None and not live.is_released(contract):
                state = "retired" if release.retired else f"at {release.version}, and differs"
                message = f"the last release of {contract.name} is {state}. Run `enforcer publish`."
                yield at_clause(contract, "version", "release.differs", "warning", message)
            running = live.running(contract)
            if running is not None and running.spec.mode != contract.spec.mode:
                message = (
                    f"this file says `mode: {contract.spec.mode}`, but the relays last accepted "
                    f"`mode: {running.spec.mode}`. Deploy it to them, or see their log for why "
                    "they refused it."
                )
                # Producers that move to ingress before the pause has arrived lose their order.
                paused = contract.spec.mode == "paused"
                yield at_clause(
                    contract, "mode", "release.mode", "error" if paused else "warning", message
                )

    def _acls(self, relays: Collection[str]) -> Iterator[Finding]:
        acls = read_acls(self._cluster)
        if not acls and not may_describe_cluster(self._cluster):
            message = "did not check ACLs: grant DESCRIBE on the cluster."
            yield at_cluster("doctor.unchecked", "warning", message)
            return
        if not acls:
            message = (
                "the cluster has no ACLs, so unless something else authorizes clients, anyone may "
                "write to a published topic, and read views and dead letters. Set "
                "authorizer.class.name, and grant the ACLs in docs/guarantees.md."
            )
            yield at_cluster("acl.none", "warning", message)
            return
        relays = relays or relay_principals(acls, self._topics.names.relay_group)
        for contract in self._contracts:
            yield from acl_findings(contract, acls, relays)
            yield from audience_acl_findings(contract, acls, relays)

    def _groups(self) -> Iterator[Finding]:
        if not may_describe_every_group(self._cluster):
            message = "did not check all consumer groups: grant DESCRIBE on the group `*`."
            yield at_cluster("doctor.unchecked", "warning", message)
        by_ingress = {contract.spec.topics.ingress: contract for contract in self._contracts}
        ours = (self._topics.names.relay_group, self._topics.names.observer_group)
        outputs = {one.spec.topics.published for c in self._contracts for one in c.outputs}
        found = readings(self._cluster, {*by_ingress, *outputs})
        for contract in self._contracts:
            yield from group_findings(contract, found)
        for reading in found:
            if reading.group in ours or reading.topic not in by_ingress:
                continue
            contract = by_ingress[reading.topic]
            consumers = contract.spec.consumers.items()
            named = tuple(name for name, entry in consumers if entry.group == reading.group)
            theirs = next((o for o in contract.outputs if o.audience.keys() & named), contract)
            how = "reads" if reading.members else "has offsets on"
            message = (
                f"the group {reading.group} {how} {reading.topic}, where records are not yet "
                f"judged or masked. Point it at {theirs.spec.topics.published}"
                f"{'' if reading.members else ', or delete the group if it is gone'}."
            )
            yield at_clause(contract, "topics.ingress", "group.bypass", "error", message, named)
