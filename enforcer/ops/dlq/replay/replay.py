"""Sends the dead letters that pass today's contract back through ingress, each at most once.

All are judged before any is sent, so no transaction waits on the registry, and an outage there
leaves nothing half done. The letters of keys that wait go last, in rounds: see `queues/release.py`.
"""

import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.model import Order
from enforcer.errors import EnforcerError
from enforcer.journal.audit import AuditRecord
from enforcer.journal.replays import ReplayMark
from enforcer.kafka.cluster import Cluster
from enforcer.ops.dlq.cleared import shares_of
from enforcer.ops.dlq.letters import DeadLetterTopic
from enforcer.ops.dlq.queues.release import Release
from enforcer.ops.dlq.queues.state import KeyQueues
from enforcer.ops.dlq.replay.later import LaterRecords
from enforcer.ops.dlq.replay.marks import Marks
from enforcer.ops.dlq.replay.meaning import Meanings, order_of
from enforcer.ops.dlq.replay.outcome import ReplayOutcome, ReplayRequest
from enforcer.ops.dlq.replay.preparing import Preparer
from enforcer.ops.dlq.replay.queue import Queued, ReplayQueue
from enforcer.ops.dlq.replay.routing import Routing
from enforcer.ops.dlq.replay.sender import ReplaySender, Sent
from enforcer.ops.dlq.replay.staleness import IngressWatch, find_contested, find_later
from enforcer.ops.scratch import scratch_database
from enforcer.registry.client import Registry
from enforcer.rules.values import counted

Progress: TypeAlias = Callable[[str, int], None]

BATCH_RECORDS = 2000
BATCH_BYTES = 4_000_000
MOST_ROUNDS = 20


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
        self._request = request
        self._progress = progress
        self._outcome = ReplayOutcome()
        self._preparer = Preparer(cluster, registry, contract, request, self._outcome)
        self._to = self._preparer.to
        self._meanings = Meanings(contract, registry)
        self._order: Order | None = order_of(cluster, target)
        if self._order is None and self._to:
            self._order = order_of(cluster, contract)
        self._id = uuid.uuid4().hex
        self._copies = 0  # a record that is held again may be sent again
        self._topic_ids = cluster.topic_ids({self._ingress, target.spec.topics.ingress})
        self._routing = Routing(cluster, target, self._topic_ids.get(target.spec.topics.ingress))
        self._letters = DeadLetterTopic(cluster, contract)
        self._sender: ReplaySender | None = None
        self._watches: dict[str, IngressWatch] = {}

    def run(self) -> ReplayOutcome:
        request, topics = self._request, self._contract.spec.topics
        # Connecting shuts out other replays, so it must come before the marks are read.
        if not request.dry_run:
            limit, route = self._preparer.review.ingress_limit_bytes, self._routing.partition_of
            self._sender = ReplaySender(self._cluster, self._ingress, limit, self._to, route)
        with scratch_database() as database, ExitStack() as stack:
            queues = stack.enter_context(closing(KeyQueues(self._cluster, self._contract)))
            queues.open(waits=not request.dry_run)
            later = LaterRecords(database, self._meanings, self._order)
            queue = ReplayQueue(
                database,
                later,
                allow_stale=request.allow_stale,
                forwards_tombstones=self._target.spec.tombstones == "forward",
            )
            marks = Marks(database, self._cluster, topics, settled=True)
            release = Release(
                database, request, queues, marks, later, self._preparer, self._routing
            )
            ends = queues.look()
            self._fill(queue, release, queues, later, marks, ends)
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
            release.plan(None if request.limit is None else max(request.limit - len(queue), 0))
            self._watches = {
                topic: stack.enter_context(closing(self._watch(later, topic, start)))
                for topic, start in looked.items()
                if self._sender and start
            }
            try:
                for partition in queue.partitions():
                    self._send_partition(queue, partition)
                self._send_rounds(release, queues, ends)
            except EnforcerError as error:
                raise EnforcerError(
                    f"{error}. The replay stopped after {self._copies:,} records; "
                    "run it again for the rest, and none will be sent twice"
                ) from error
            release.account(self._outcome)
        self._preparer.finish()
        return self._outcome

    def _fill(
        self,
        queue: ReplayQueue,
        release: Release,
        queues: KeyQueues,
        later: LaterRecords,
        marks: Marks,
        ends: dict[int, int],
    ) -> None:
        outcome = self._outcome
        for source in marks.erased_sources():
            later.note_dead(source)
        # Unchosen letters matter too: a later record that is a dead letter overtakes nothing.
        for count, letter in enumerate(self._letters.between({}, ends), 1):
            self._progress("dead letters read", count)
            ours = letter.source_topic == self._ingress
            if ours and marks.is_unpublished(letter):
                later.note_dead(letter.source)
            in_turn = ours and release.takes(letter)
            if in_turn and letter.key is not None and not self._to:
                queue.note_waiting(letter.key)
            if not self._request.choice.takes(letter) or marks.is_erased(*letter[:3]):
                continue
            outcome.chosen += 1
            dismissed = marks.dismissal(letter) is not None
            if marks.copy_of(letter):
                outcome.already_replayed += 1
            elif dismissed and not self._request.dismissed:
                outcome.dismissed += 1
            elif not ours:
                outcome.hold(letter.source, "other_ingress")
            elif in_turn:
                outcome.chosen -= 1  # the release counts it, with those behind it
            elif letter.report.queue in queues.in_flight:
                outcome.hold(letter.source, "in_flight")
            elif letter.report.queue and not (dismissed or self._request.allow_stale):
                outcome.hold(letter.source, "unqueued")
            else:
                origin = marks.origin(letter)
                ready, objection, *_ = self._preparer.prepare(letter, origin, marks)
                watched = later.watch(letter, origin)
                if objection:
                    queue.hold(letter, watched, objection)
                elif not queue.add(ready, watched, [] if dismissed else shares_of(letter)):
                    outcome.already_replayed += 1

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

    def _send_partition(self, queue: ReplayQueue, partition: int) -> None:
        last: Queued | None = None
        while (left := self._room()) != 0:
            room = min(left or BATCH_RECORDS, BATCH_RECORDS)
            for watch in self._watches.values():
                watch.catch_up()
            look = partial(queue.after, partition, last, room, BATCH_BYTES)
            if not (batch := look()):
                return
            fresh = [record for record in batch if record.overtaken is None]
            if fresh and not self._send(fresh, lambda: look() == batch):  # noqa: B023
                continue
            self._outcome.sent += len(fresh)
            for queued in batch:
                if queued.overtaken:
                    self._outcome.hold(queued.source, queued.overtaken)
                    self._outcome.overtaken |= queued.overtaken != "stale"
            last = batch[-1]

    def _send_rounds(self, release: Release, queues: KeyQueues, ends: dict[int, int]) -> None:
        sender = self._sender
        for left in reversed(range(MOST_ROUNDS)):
            if sender:
                queues.store_cleared(sender, release.cleared)
            self._send_round(release)
            if sender is None:
                return
            sender.confirm()
            queues.store_cleared(sender, release.take_forwarded())
            if not release.outbox:
                break
            queues.await_relay()
            start, ends = ends, queues.look()
            for letter in self._letters.between(start, ends):
                release.note_new(letter, self._outcome)
            if self._to or not left:  # the successor's records of these keys were read only once
                break
            release.plan(self._room())
        queues.await_closing(release.cleared)

    def _send_round(self, release: Release) -> None:
        for batch in release.outbox.batches(BATCH_RECORDS, BATCH_BYTES):
            names = [] if self._to else sorted({copy.queue for copy in batch})
            is_fresh = partial(release.is_fresh, batch)
            note = partial(release.note_marked, batch)
            if not self._send(release.records_of(batch), is_fresh, names, note):
                release.replan()
                return
            release.note_sent(batch)

    def _send(
        self,
        records: Sequence[Queued],
        is_fresh: Callable[[], bool],
        queues: Sequence[str] = (),
        note: Callable[[ReplayMark], None] = lambda _mark: None,
    ) -> bool:
        """Returns False, having sent nothing, if a record has got ahead that changes the batch."""
        if sender := self._sender:
            with sender.transaction():
                sent = sender.send(records)
                if written := self._watches.get(self._to or self._ingress):
                    # Only now is it known what got onto ingress ahead of our records.
                    written.read_past(sent.offsets)
                    if not is_fresh():
                        sender.abort()
                        return False
                mark = self._mark(records, sent, queues)
                sender.commit(mark, records, self._audit_record(self._copies + len(records)))
            note(mark)
        self._copies += len(records)
        self._progress("records sent", self._copies)
        return True

    def _room(self) -> int | None:
        limit = self._request.limit
        return None if limit is None else limit - self._copies

    def _mark(self, records: Sequence[Queued], sent: Sent, queues: Sequence[str]) -> ReplayMark:
        first, paths = records[0], self._preparer.paths_set()
        moved = set(sent.partitions) != {first.source.partition}
        return ReplayMark(
            ingress=self._ingress,
            partition=first.source.partition,
            replay=self._id,
            copies=sent.copies,
            source_id=first.topic_id or self._topic_ids.get(self._ingress),
            ingress_id=self._topic_ids.get(self._to or self._ingress),
            to=self._to,
            mended=paths or None,
            unmended=[one.origin for one in records if paths and not one.mended] or None,
            new_partitions=sent.partitions if moved else None,
            tombstones=sent.tombstones or None,
            queues=list(queues) or None,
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
        if mender := self._preparer.mender:
            settings = list(map(str, mender.assignments))
            summary += f", setting {' and '.join(settings)}" if settings else ", re-encoded"
            details |= {"set": settings, "reencoded": True}
        if headers := list(map(str, self._preparer.headers.settings)):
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
