"""What a release must show, and record, when it adds a view or stops writing one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.gate.findings import Finding, Severity
from enforcer.journal.releases import Release, ViewStart
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.topics import is_compacted
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.cluster.views import cleanup_findings, offsets_phrase, written_views
from enforcer.ops.findings import at_clause
from enforcer.ops.publish.checks import reader_findings


class ViewChanges:
    """`previous` is the contract that is live, and `running` the one that relays last accepted."""

    def __init__(
        self,
        cluster: Cluster,
        topics: TopicFacts,
        contract: Contract,
        previous: Contract | None,
        running: Contract | None,
        release: Release | None,
    ) -> None:
        self._cluster, self._topics, self._contract = cluster, topics, contract
        self._previous, self._running = previous, running
        self._views = written_views(contract)
        known = (release.views or {}) if release and not release.retired else {}
        # A topic that was deleted is created empty, and so starts again.
        self._kept = {t: known[t] for t in self._views if t in known and t in topics.counts}
        self._added = {
            topic: self._start(topic) for topic in self._views if topic not in self._kept
        }

    @property
    def starts(self) -> dict[str, ViewStart]:
        return self._kept | self._added

    def findings(self, others: Iterable[Contract]) -> Iterator[Finding]:
        """`others` are the contracts that stay live, which may come from other repositories."""
        for view in self._contract.views.values():
            # A fault of a view that is live already is no reason to hold up other changes.
            is_live = view.spec.topics.published in self._kept
            for fault in cleanup_findings(self._topics, view):
                yield replace(fault, severity="warning") if is_live else fault
        yield from self._shared(others)
        yield from self._occupied()
        yield from self._late_starts()
        yield from self._stopped()

    def _start(self, topic: str) -> ViewStart:
        published = self._contract.spec.topics.published
        marks = self._cluster.watermarks(published) if published in self._topics.counts else {}
        return ViewStart(
            at=now_ms(),
            offsets={partition: end for partition, (_, end) in marks.items() if end},
            written_before=topic in written_views(self._running) and self._holds_records(topic),
        )

    def _holds_records(self, topic: str) -> bool:
        exists = topic in self._topics.counts
        marks = self._cluster.watermarks(topic, committed=False) if exists else {}
        return any(first < end for first, end in marks.values())

    def _shared(self, others: Iterable[Contract]) -> Iterator[Finding]:
        ours = _outputs(self._contract)
        for other in others:
            for topic, clause in _outputs(other).items():
                if topic in ours and "views" in (clause[:5], ours[topic][:5]):
                    message = (
                        f"the live contract {other.name} of {other.spec.owner} writes to {topic} "
                        "too, and a view's topic has one writer. Choose another topic."
                    )
                    yield at_clause(self._contract, ours[topic], "release.taken", "error", message)

    def _occupied(self) -> Iterator[Finding]:
        # By name too, or a topic with one audience's records could be handed to another.
        before = map(written_views, (self._previous, self._running))
        ours = {(topic, view.view) for views in before for topic, view in views.items()}
        for view in self._contract.views.values():
            topic = view.spec.topics.published
            if (topic, view.view) not in ours and self._holds_records(topic):
                message = (
                    f"{topic} holds records already. The view's consumers would read them, though "
                    "they have not passed its masks. Choose another topic, or delete that one. If "
                    "they are this view's own, from before, release with --force."
                )
                yield at_clause(view, "topics.published", "view.occupied", "error", message)

    def _late_starts(self) -> Iterator[Finding]:
        published = self._contract.spec.topics.published
        compacted = is_compacted(self._topics.configs.get(published))
        for topic, start in self._added.items():
            if not start.offsets:
                continue
            where = f"{offsets_phrase(start.offsets)} of {published}"
            message = (
                f"relays write {topic} already. It is only known to start by {where}."
                if start.written_before
                else f"{topic} starts at {where}, or later where a relay has yet to reload."
            )
            message += " Earlier records are not copied"
            message += ", so it lacks each key until that is written again." if compacted else "."
            message += " `enforcer doctor` says from where it is complete."
            severity: Severity = "warning" if compacted else "notice"
            yield at_clause(self._views[topic], "topics.published", "view.start", severity, message)

    def _stopped(self) -> Iterator[Finding]:
        for topic, view in written_views(self._previous).items():
            if topic in self._views or topic not in self._topics.counts:
                continue
            refusal = f"{self._contract.name} can't stop writing its view {view.view}"
            yield from reader_findings(self._cluster, [view], refusal)
            message = (
                f"relays will no longer write {topic}. It keeps its records, and no tombstone or "
                "erasure will reach them. Delete it once every relay has reloaded."
            )
            yield at_clause(self._contract, "views", "view.stopped", "warning", message)


def _outputs(contract: Contract) -> dict[str, str]:
    """The clause of each topic that its relay writes."""
    named = contract.spec.named_topics
    return {topic: clause for clause, topic in named.items() if clause != "topics.ingress"}
