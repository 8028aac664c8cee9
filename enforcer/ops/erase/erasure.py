"""The steps of an erasure. Each finds its work on the topics, so another run ends a killed one.

1. The person's letters are marked as erased, so that nothing can replay them. Their turns are
   cleared, so that their keys, and the tombstones, don't wait for them.
2. `references` is told to forget the published records, and tombstones are sent.
3. The marked letters are taken off their topic. This comes last, since a letter may be all that
   ties a masked record to the person.
4. The topics are read on to their new ends, and the report says only what is found there.
"""

import sqlite3
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from itertools import groupby, islice
from typing import TypeVar

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.journal.audit import AuditRecord
from enforcer.journal.erasures import Forgotten, ForgottenRecords
from enforcer.journal.mask_key import read_fingerprint
from enforcer.journal.names import Names
from enforcer.journal.queues import first_uncleared, joined
from enforcer.journal.replays import Attempt, Dismissal, Erased, read_marks
from enforcer.journal.table import read_own
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.topics import is_compacted, message_limit
from enforcer.ops.cluster.contracts import Live
from enforcer.ops.dlq.cleared import Share, cleared_details, shares_of
from enforcer.ops.dlq.dismiss import BATCH_LETTERS, reason_of
from enforcer.ops.dlq.letters import DeadLetter, DeadLetterTopic
from enforcer.ops.dlq.queues.clearing import Clearing
from enforcer.ops.dlq.queues.state import (
    MOST_WAIT_SECONDS,
    POLL_SECONDS,
    STALLED_SECONDS,
    KeyQueues,
)
from enforcer.ops.dlq.replay.marks import Marks
from enforcer.ops.dlq.replay.sender import ReplaySender
from enforcer.ops.erase.person import Person
from enforcer.ops.erase.report import Circumstances, ErasureReport, add_findings, hashes_kept
from enforcer.ops.erase.rewriting import Rewriter
from enforcer.ops.erase.survey import Survey
from enforcer.ops.erase.tombstones import Tombstones
from enforcer.ops.erase.topics import topics_to_search
from enforcer.ops.scratch import scratch_database
from enforcer.registry.client import Registry
from enforcer.rules.values import counted
from enforcer.settings import MASK_KEY_ADVICE
from enforcer.text.times import iso

Item = TypeVar("Item")

_THEIRS = "FROM found WHERE topic = ? AND kind = 'theirs' AND contract = ?"
# No letter needs these, so they can go whoever's they are.
_ABORTED = "SELECT DISTINCT partition FROM found WHERE topic = ? AND NOT committed"


class Erasure:
    def __init__(
        self,
        cluster: Cluster,
        contract: Contract,
        person: Person,
        why: str,
        progress: Callable[[int], None] = lambda _done: None,
    ) -> None:
        self._cluster, self._contract, self._person = cluster, contract, person
        self._topics, self._names = contract.spec.topics, Names.of(cluster)
        self._registry = Registry.if_configured(cluster.settings)
        self._reason, self._progress = reason_of(why), progress
        if person.is_named_in(why):
            raise EnforcerError("--why is kept for ever, so give a ticket there and not the person")
        self._id = uuid.uuid4().hex
        self._cleared = Counter[Share]()
        self._obstacles: dict[str, str] = {}
        self._is_relayed = contract.spec.mode not in ("paused", "observe")
        self._sender: ReplaySender | None = None
        self._rewriter: Rewriter | None = None

    def run(self, *, dry_run: bool) -> ErasureReport:
        cluster, contract, person, reason = (
            self._cluster,
            self._contract,
            self._person,
            self._reason,
        )
        self._check_mask_key(dry_run)
        chosen_by = "key" if person.where is None else "where"
        self._report = report = ErasureReport(
            self._id,
            contract.name,
            iso(reason.at),
            reason.by,
            reason.why,
            chosen_by,
            person.digest,
            dry_run,
        )
        others, existing = Live.read(cluster).contracts.values(), cluster.partition_counts()
        topics = topics_to_search(
            person, contract, others, self._registry, self._names, existing, self._replayed_to()
        )
        own = [topic for topic in topics if topic.is_own]
        configs = cluster.topic_configs(topic.name for topic in topics)
        has_letters = self._topics.dead_letter in existing
        with scratch_database() as database, ExitStack() as stack:
            if not dry_run:
                # Connecting shuts out other commands, so it must come before the marks are read.
                ingress = self._topics.ingress
                self._sender = ReplaySender(cluster, ingress, message_limit(configs.get(ingress)))
                if has_letters:
                    rewriter = Rewriter(cluster, self._topics.dead_letter)
                    self._rewriter = stack.enter_context(closing(rewriter))
                self._write_audit_record()
            self._survey = survey = Survey(database, cluster, person, topics, self._progress)
            # Taken first, so that a record that is judged meanwhile is seen in one of its states.
            judged = self._judged()
            survey.update(own)
            if self._sender and (ends := self._waiting(judged)):
                judged = self._await_relay(ends)
                survey.update(own)
            marks = self._mark_letters(database) if has_letters else None
            self._forget()
            compacted = [topic.name for topic in own if is_compacted(configs.get(topic.name))]
            self._send_tombstones(compacted, judged)
            if marks:
                self._remove_letters(marks)
            judged = self._judged()
            survey.update(topics)
            if dry_run:
                list(survey.ask(f"DELETE {_THEIRS}", self._topics.dead_letter, contract.name))
            given = Circumstances(contract, dry_run, now_ms(), configs, judged, self._obstacles)
            add_findings(report, survey, given, person)
            report.hashes = dict(hashes_kept(self._names, contract))
            self._write_audit_record(finished=True)
        return report

    def _check_mask_key(self, dry_run: bool) -> None:
        """With another key, hashed copies would go unseen, and nobody could check the hash."""
        if key := self._person.mask_key:
            if (known := read_fingerprint(self._cluster)) and not known.matches(key):
                raise EnforcerError("ENFORCER_MASK_KEY is not the key that the relays use")
        elif not dry_run:
            raise EnforcerError(
                "the audit trail gets a keyed hash of who was erased, so set ENFORCER_MASK_KEY to "
                f"the relays' key. If they have none, use {MASK_KEY_ADVICE}, and keep it"
            )

    def _replayed_to(self) -> set[str]:
        """It waits for no open transaction, since a killed replay's is yet to be fenced."""
        topics = self._topics
        entries = read_marks(self._cluster, topics.ingress, topics.dead_letter, settled=False)
        marks = (one.mark if isinstance(one, Attempt) else one for one in entries)
        return {mark.to for mark in marks if not isinstance(mark, Dismissal) and mark.to}

    def _judged(self) -> dict[int, int]:
        """Without the relay's offsets, every record counts as waiting."""
        with suppress(KafkaTrouble):
            return self._cluster.committed(self._names.relay_group, self._topics.ingress)
        return {}

    def _waiting(self, judged: dict[int, int]) -> dict[int, int]:
        """The end of the person's records, on the partitions where some are yet to be judged."""
        query = f"SELECT partition, max(offset) + 1 {_THEIRS} AND committed GROUP BY partition"
        ends = self._survey.ask(query, self._topics.ingress, self._contract.name)
        return {partition: end for partition, end in ends if end > judged.get(partition, 0)}

    def _await_relay(self, ends: dict[int, int]) -> dict[int, int]:
        """Returns the relay's offsets, once they reach `ends` or have stopped getting closer."""
        began = moved_at = time.monotonic()
        judged = self._judged()
        while self._is_relayed and any(judged.get(p, 0) < end for p, end in ends.items()):
            time.sleep(POLL_SECONDS)
            before, judged, now = judged, self._judged(), time.monotonic()
            if any(before.get(p, 0) < min(judged.get(p, 0), end) for p, end in ends.items()):
                moved_at = now
            if now - moved_at >= STALLED_SECONDS or now - began >= MOST_WAIT_SECONDS:
                self._is_relayed = False
        return judged

    def _mark_letters(self, database: sqlite3.Connection) -> Marks:
        cluster, topics, sender = self._cluster, self._topics, self._sender
        with closing(KeyQueues(cluster, self._contract)) as queues:
            queues.open(waits=sender is not None and self._is_relayed)
            marks, clearing = Marks(database, cluster, topics, settled=True), Clearing(queues)
            queues.look()
            ready = (one for one in self._letters() if one.report.queue not in queues.in_flight)
            for batch in _batches(ready, BATCH_LETTERS):
                for letter in batch:
                    clearing.add(letter)
                if sender is None:
                    self._report.removed.dead_letters += len(batch)
                elif fresh := [one for one in batch if not marks.is_erased(*one[:3])]:
                    entry = self._dismissal(fresh, marks)
                    sender.write(
                        [
                            (self._names.replays, entry.key, entry),
                            self._audit_record().row(self._names),
                        ]
                    )
                    marks.add_dismissal(entry)
            if sender:
                clearing.store(sender)
        return marks

    def _letters(self) -> Iterator[DeadLetter]:
        """Without their records, so that a batch of them takes little memory."""
        survey, names = self._survey, (self._topics.dead_letter, self._contract.name)
        query = f"SELECT partition, min(offset), max(offset) + 1 {_THEIRS} GROUP BY partition"
        spans = list(survey.ask(query, *names))
        start, end = ({span[0]: span[side] for span in spans} for side in (1, 2))
        query = f"SELECT 1 {_THEIRS} AND partition = ? AND offset = ?"
        for letter in DeadLetterTopic(self._cluster, self._contract).between(start, end):
            if next(survey.ask(query, *names, letter.partition, letter.stored_at), None):
                yield letter._replace(key=None, value=None, headers=[])

    def _dismissal(self, letters: list[DeadLetter], marks: Marks) -> Dismissal:
        ingress = self._topics.ingress
        for letter in letters:
            if not (marks.copy_of(letter) or marks.dismissal(letter)):
                self._cleared.update(shares_of(letter))
        dead = [one for one in letters if one.source_topic == ingress and marks.is_unpublished(one)]
        return Dismissal(
            topic=self._topics.dead_letter,
            id=self._id,
            reason=self._reason.model_copy(update={"why": f"erased: {self._reason.why}"}),
            letters=[letter[:3] for letter in letters],
            erased=Erased(
                ingress=ingress,
                ingress_id=marks.ingress_id,
                unpublished=[one.source for one in dead],
            ),
        )

    def _forget(self) -> None:
        cluster, topic, replays = self._cluster, self._topics.published, self._names.replays
        topic_id, known = cluster.topic_ids([topic]).get(topic), ForgottenRecords(topic)
        known.take(read_own(cluster, replays))
        query = (
            f"SELECT partition, offset {_THEIRS} AND committed AND NOT is_tombstone ORDER BY 1, 2"
        )
        places = self._survey.ask(query, topic, self._contract.name)
        for partition, rows in groupby(places, key=lambda row: row[0]):
            gone = known.runs(topic_id, partition)
            fresh = (offset for _, offset in rows if first_uncleared(offset, gone) == offset)
            for batch in _batches(fresh, BATCH_LETTERS):
                runs = joined((offset, offset + 1) for offset in batch)
                entry = Forgotten(
                    topic=topic, topic_id=topic_id, partition=partition, runs=runs, erasure=self._id
                )
                if self._sender:
                    self._sender.write([(replays, entry.key, entry)])
                self._report.removed.forgotten += len(batch)

    def _send_tombstones(self, compacted: list[str], judged: dict[int, int]) -> None:
        tombstones, partitions = (
            Tombstones(self._cluster, self._registry, self._contract),
            set[int](),
        )
        for batch in _batches(tombstones.needed(self._survey, compacted, judged), BATCH_LETTERS):
            if self._sender:
                self._sender.send_tombstones(batch)
                partitions.update(partition for _, partition, _ in batch)
            self._report.removed.tombstones += len(batch)
        if tombstones.obstacle:
            self._obstacles |= dict.fromkeys(compacted, tombstones.obstacle)
        if partitions:
            bounds = self._cluster.watermarks(self._topics.ingress, committed=False)
            # The last offset is our transaction's marker, which the relay need not pass.
            self._await_relay({partition: bounds[partition][1] - 1 for partition in partitions})

    def _remove_letters(self, marks: Marks) -> None:
        if (rewriter := self._rewriter) is None:
            return
        topic, removed = self._topics.dead_letter, self._report.removed
        query = f"SELECT partition {_THEIRS} UNION {_ABORTED}"
        for (partition,) in list(self._survey.ask(query, topic, self._contract.name, topic)):
            try:
                rewriter.rewrite(partition, marks)
            except EnforcerError as error:
                self._obstacles.setdefault(topic, str(error))
        removed.dead_letters = rewriter.outcome.removed
        removed.letters_moved = rewriter.outcome.moved
        removed.strangers_moved = rewriter.outcome.strangers

    def _write_audit_record(self, *, finished: bool = False) -> None:
        if self._sender:
            self._sender.write([self._audit_record(finished=finished).row(self._names)])

    def _audit_record(self, *, finished: bool = False) -> AuditRecord:
        """Each write replaces the last, so a killed erasure has one that says it only began."""
        report = self._report
        details = {"subject": report.subject, "chosen_by": report.chosen_by, "why": report.why}
        summary, outcome = "began an erasure", {}
        if finished:
            remaining = sum(copies.records for copies in report.remaining)
            outcome = asdict(report.removed) | {
                "remaining": remaining,
                "complete": report.is_complete,
            }
            letters = counted(report.removed.dead_letters, "dead letter")
            summary = f"erased {letters}, and found {counted(remaining, 'record')} remaining"
        return AuditRecord(
            id=self._id,
            kind="erasure",
            contract=self._contract.name,
            version=self._contract.spec.version,
            summary=f"{summary}: {report.why}",
            details=details | outcome | cleared_details(self._cleared),
        )


def _batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
