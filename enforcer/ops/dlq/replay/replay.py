"""Sends the dead letters that pass today's contract back through ingress, each at most once.

All are judged before any is sent, so no transaction waits on the registry, and an outage there
leaves nothing half done.
"""

import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.model import Order
from enforcer.errors import EnforcerError
from enforcer.journal.audit import AuditRecord
from enforcer.journal.replays import ReplayMark
from enforcer.kafka.cluster import Cluster
from enforcer.ops.dlq.cleared import shares_of
from enforcer.ops.dlq.letters import Choice, DeadLetter, DeadLetterTopic, IngressPosition
from enforcer.ops.dlq.mend.assignment import Unmendable
from enforcer.ops.dlq.mend.headers import HeaderMender, refuse_leaks_into_fields
from enforcer.ops.dlq.mend.mender import Mender
from enforcer.ops.dlq.mend.preview import Preview, Previewer
from enforcer.ops.dlq.remedies import Adviser, Remedy
from enforcer.ops.dlq.replay.later import LaterRecords, Overtaken
from enforcer.ops.dlq.replay.marks import Marks
from enforcer.ops.dlq.replay.meaning import Meanings, order_of
from enforcer.ops.dlq.replay.queue import Queued, ReplayQueue
from enforcer.ops.dlq.replay.review import Objection, Review
from enforcer.ops.dlq.replay.routing import Routing
from enforcer.ops.dlq.replay.sender import ReplaySender, Sent
from enforcer.ops.dlq.replay.staleness import IngressWatch, find_contested, find_later
from enforcer.ops.scratch import scratch_database
from enforcer.registry.client import Registry
from enforcer.rules.values import counted

Reason: TypeAlias = Objection | Overtaken
Progress: TypeAlias = Callable[[str, int], None]

BATCH_RECORDS = 2000
BATCH_BYTES = 4_000_000
EXAMPLES = 3


@dataclass(frozen=True)
class ReplayRequest:
    choice: Choice = field(default_factory=Choice)
    dry_run: bool = False
    allow_stale: bool = False
    limit: int | None = None
    settings: tuple[str, ...] = ()  # each PATH=CEL
    reencode: bool = False
    successor: Contract | None = None
    dismissed: bool = False  # also send those
    mend_again: bool = False  # also change fields that an earlier mend changed
    header_settings: tuple[str, ...] = ()  # each NAME=CEL


@dataclass
class Held:
    records: int = 0
    rules: Counter[str] = field(default_factory=Counter)  # for `unmendable`, what went wrong
    examples: list[IngressPosition] = field(default_factory=list)


@dataclass
class ReplayOutcome:
    """Every chosen letter is sent, already replayed, dismissed, held, or beyond the limit."""

    chosen: int = 0
    sent: int = 0
    already_replayed: int = 0
    dismissed: int = 0
    held: dict[Reason, Held] = field(default_factory=dict)
    overtaken: bool = False  # a held letter's key has a later record that doesn't supersede it
    mended_before: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    dropped: list[str] = field(default_factory=list)  # what is left out, and nobody has agreed to
    previews: list[Preview] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)  # for the letters that are held

    @property
    def beyond_limit(self) -> int:
        held = sum(each.records for each in self.held.values())
        return self.chosen - self.sent - self.already_replayed - self.dismissed - held

    def hold(self, source: IngressPosition, reason: Reason, rules: tuple[str, ...] = ()) -> None:
        held = self.held.setdefault(reason, Held())
        held.records += 1
        held.rules.update(rules)
        if len(held.examples) < EXAMPLES:
            held.examples.append(source)


class Replay:
    def __init__(
        self,
        cluster: Cluster,
        registry: Registry | None,
        contract: Contract,
        request: ReplayRequest,
        progress: Progress = lambda _stage, _done: None,
    ) -> None:
        self._target = target = request.successor or contract
        if target.spec.mode == "observe":
            raise EnforcerError(
                f"{target.name} has mode: observe, so nothing would read the replayed records"
            )
        self._cluster = cluster
        self._contract = contract
        self._ingress = contract.spec.topics.ingress
        self._to = (
            None if target.spec.topics.ingress == self._ingress else target.spec.topics.ingress
        )
        self._request = request
        self._progress = progress
        self._mender = self._previewer = None
        if request.settings or request.reencode or request.successor:
            self._mender = Mender(
                cluster, registry, contract, target, request.settings, reencodes=request.reencode
            )
            if request.dry_run:
                self._previewer = Previewer(contract, target, registry, self._mender.assignments)
        refuse_leaks_into_fields(contract, target, request.settings)
        self._headers = HeaderMender(registry, contract, target, request.header_settings)
        self._review = Review(cluster, registry, target, request.choice.rules)
        self._advisers = Adviser(cluster, registry, contract), Adviser(cluster, registry, target)
        self._repartitioned = self._review.partitions != len(cluster.partitions(self._ingress))
        self._meanings = Meanings(contract, registry)
        self._order: Order | None = order_of(cluster, target)
        if self._order is None and self._to:
            self._order = order_of(cluster, contract)
        self._id = uuid.uuid4().hex
        self._outcome = ReplayOutcome()
        self._topic_ids = cluster.topic_ids({self._ingress, target.spec.topics.ingress})
        self._routing = Routing(cluster, target, self._topic_ids.get(target.spec.topics.ingress))

    def run(self) -> ReplayOutcome:
        request, topics = self._request, self._contract.spec.topics
        # Connecting shuts out other replays, so it must come before the marks are read.
        limit, route = self._review.ingress_limit_bytes, self._routing.partition_of
        sender = (
            None
            if request.dry_run
            else ReplaySender(self._cluster, self._ingress, limit, self._to, route)
        )
        with scratch_database() as database, ExitStack() as stack:
            later = LaterRecords(database, self._meanings, self._order)
            queue = ReplayQueue(
                database,
                later,
                allow_stale=request.allow_stale,
                forwards_tombstones=self._target.spec.tombstones == "forward",
            )
            self._fill(queue, later, Marks(database, self._cluster, topics, settled=True))
            looked = self._look_for_later(later)
            if not request.allow_stale:
                self._routing.find_doubtful(queue)
            for source, objection, details, overtaken in queue.held():
                self._outcome.overtaken |= overtaken not in (None, "stale")
                # Mending would not get these two sent, so their way out is the one to name.
                if overtaken == "stale" or overtaken == "incomplete":
                    self._outcome.hold(source, overtaken)
                else:
                    self._outcome.hold(source, objection, details)
            watches = {
                topic: stack.enter_context(closing(self._watch(later, topic, ends)))
                for topic, ends in looked.items()
                if sender and ends
            }
            try:
                for partition in queue.partitions():
                    self._send_partition(queue, sender, partition, watches)
                if sender:
                    sender.confirm()
            except EnforcerError as error:
                raise EnforcerError(
                    f"{error}. The replay stopped after {self._outcome.sent:,} records; "
                    "run it again for the rest, and none will be sent twice"
                ) from error
        if self._mender:
            self._outcome.left_out = self._mender.left_out
            self._outcome.dropped = self._mender.dropped()
        self._outcome.remedies = [*(self._advisers[0].remedies | self._advisers[1].remedies)]
        return self._outcome

    def _fill(self, queue: ReplayQueue, later: LaterRecords, marks: Marks) -> None:
        outcome = self._outcome
        # Unchosen letters matter too: a later record that is a dead letter overtakes nothing.
        for count, letter in enumerate(DeadLetterTopic(self._cluster, self._contract).read(), 1):
            self._progress("dead letters read", count)
            ours = letter.source_topic == self._ingress
            if ours and not marks.is_earlier(letter.source_topic_id):
                later.note_dead(letter.source)
            if not self._request.choice.takes(letter):
                continue
            outcome.chosen += 1
            dismissed = marks.dismissal(letter) is not None
            if marks.copy_of(letter):
                outcome.already_replayed += 1
            elif dismissed and not self._request.dismissed:
                outcome.dismissed += 1
            elif not ours:
                outcome.hold(letter.source, "other_ingress")
            else:
                origin = marks.origin(letter)
                ready, objection = self._prepared(letter, origin, marks)
                watched = later.watch(letter, origin)
                if objection:
                    queue.hold(letter, watched, objection)
                elif not queue.add(ready, watched, [] if dismissed else shares_of(letter)):
                    outcome.already_replayed += 1

    def _prepared(
        self, letter: DeadLetter, origin: int, marks: Marks
    ) -> tuple[DeadLetter, tuple[Objection, tuple[str, ...]] | None]:
        """The letter as it would be sent, and why it can't be."""
        if self._repartitioned and letter.key is not None:
            return letter, ("other_partitions", ())
        value = letter.value
        if (self._mender or self._headers.settings) and not letter.truncated:
            # Run again after a kill, `total / 100` would divide a copy that failed a second time.
            done = (
                set()
                if self._request.mend_again
                else marks.mended_paths(letter.source.partition, origin)
            )
            self._outcome.mended_before += any(path in done for path in self._paths_set())
            try:
                # Headers go first, since one of them may name the type that the value is read as.
                headed = self._headers.mend(letter, done)
                mended = self._mender.mend(headed, done) if self._mender else headed
            except Unmendable as problem:
                self._advisers[0].note(letter, problem)
                return letter, ("unmendable", (str(problem),))
            if self._request.dry_run and len(self._outcome.previews) < EXAMPLES:
                self._preview(letter, headed, mended)
            letter = mended
        objection = self._review.objection(letter)
        if objection and objection[0] != "refused":
            self._advisers[1].note(letter, changed=letter.value != value)
        return letter, objection

    def _preview(self, letter: DeadLetter, headed: DeadLetter, mended: DeadLetter) -> None:
        changes = list(self._headers.changes(letter, headed))
        if self._previewer and letter.value:
            changes += self._previewer.compare(headed, mended).changes
        elif not changes:
            return
        self._outcome.previews.append(Preview(letter.source, changes))

    def _paths_set(self) -> list[str]:
        fields = [one.path for one in self._mender.assignments] if self._mender else []
        return [*fields, *(one.path for one in self._headers.settings)]

    def _look_for_later(self, later: LaterRecords) -> dict[str, dict[int, int]]:
        """Returns how far each ingress topic has been looked at, by partition."""
        # Even where stale records may go, a delete has to find out whether it had a tombstone,
        # and a truncate whether rows followed it.
        if self._request.allow_stale and not self._contract.has_envelope:
            return {}
        cluster, on_read = self._cluster, partial(self._progress, "ingress read")
        looked = {self._ingress: find_later(cluster, self._contract.spec.topics, later, on_read)}
        if self._to:
            looked[self._to] = find_contested(cluster, self._target.spec.topics, later, on_read)
        return looked

    def _watch(self, later: LaterRecords, topic: str, start: dict[int, int]) -> IngressWatch:
        note = partial(later.note_successor, topic) if topic == self._to else later.note_ingress
        return IngressWatch(self._cluster, topic, self._topic_ids.get(topic), start, note)

    def _send_partition(
        self,
        queue: ReplayQueue,
        sender: ReplaySender | None,
        partition: int,
        watches: dict[str, IngressWatch],
    ) -> None:
        written = watches.get(self._to or self._ingress)
        last: Queued | None = None
        while room := self._room():
            for watch in watches.values():
                watch.catch_up()
            batch = queue.after(partition, last, room, BATCH_BYTES)
            if not batch:
                return
            fresh = [record for record in batch if record.overtaken is None]
            if sender and fresh:
                with sender.transaction():
                    sent = sender.send(fresh)
                    if written:
                        # Only now is it known what got onto ingress ahead of our records.
                        written.read_past(sent.offsets)
                        if queue.after(partition, last, room, BATCH_BYTES) != batch:
                            sender.abort()
                            continue
                    record = self._audit_record(self._outcome.sent + len(fresh))
                    sender.commit(self._mark(fresh[0], sent), fresh, record)
            self._outcome.sent += len(fresh)
            for queued in batch:
                if queued.overtaken:
                    self._outcome.hold(queued.source, queued.overtaken)
                    self._outcome.overtaken |= queued.overtaken != "stale"
            self._progress("records sent", self._outcome.sent)
            last = batch[-1]

    def _room(self) -> int:
        limit = self._request.limit
        return BATCH_RECORDS if limit is None else min(BATCH_RECORDS, limit - self._outcome.sent)

    def _mark(self, first: Queued, sent: Sent) -> ReplayMark:
        moved = set(sent.partitions) != {first.source.partition}
        return ReplayMark(
            ingress=self._ingress,
            partition=first.source.partition,
            replay=self._id,
            copies=sent.copies,
            source_id=first.topic_id or self._topic_ids.get(self._ingress),
            ingress_id=self._topic_ids.get(self._to or self._ingress),
            to=self._to,
            mended=self._paths_set() or None,
            new_partitions=sent.partitions if moved else None,
            tombstones=sent.tombstones or None,
        )

    def _audit_record(self, sent: int) -> AuditRecord:
        """Each transaction rewrites it, so it is right even for a replay that was killed."""
        choice, allow_stale = self._request.choice, self._request.allow_stale
        summary = f"replayed {counted(sent, 'dead letter')}"
        summary += f" of {', '.join(sorted(choice.rules))}" if choice.rules else ""
        details = {"sent": sent, "allow_stale": allow_stale, "filters": choice.described()}
        if self._to:
            summary += f" to {self._target.name}"
            details["to"] = self._target.name
        if self._mender:
            settings = list(map(str, self._mender.assignments))
            summary += f", setting {' and '.join(settings)}" if settings else ", re-encoded"
            details |= {"set": settings, "reencoded": True}
        if headers := list(map(str, self._headers.settings)):
            summary += f", setting {' and '.join(headers)}"
            details["set_headers"] = headers
        return AuditRecord(
            id=self._id,
            kind="replay",
            contract=self._contract.name,
            version=self._contract.spec.version,
            summary=summary + ", stale ones allowed" * allow_stale,
            details=details,
        )
