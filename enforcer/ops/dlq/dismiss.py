"""Marks dead letters as dealt with. They stay on their topic.

It takes the replay's transactional id, so no letter is counted by both, or by two dismissals.
"""

import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.contract.rule_ids import KEY_HELD
from enforcer.errors import EnforcerError
from enforcer.journal.audit import AuditRecord, actor
from enforcer.journal.names import Names
from enforcer.journal.replays import Dismissal, Reason
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.topics import message_limit
from enforcer.ops.dlq.cleared import Share, cleared_details, shares_of
from enforcer.ops.dlq.letters import Choice, DeadLetterTopic
from enforcer.ops.dlq.queues.clearing import Clearing
from enforcer.ops.dlq.queues.state import KeyQueues
from enforcer.ops.dlq.replay.sender import ReplaySender
from enforcer.ops.dlq.states import States
from enforcer.ops.scratch import scratch_database
from enforcer.rules.values import counted

BATCH_LETTERS = 5000
WHY_LIMIT = 500


@dataclass
class Dismissed:
    chosen: int = 0
    dismissed: int = 0
    already_cleared: int = 0  # replayed, or dismissed before
    held: int = 0  # left alone, since they only wait behind another letter
    in_flight: int = 0  # left alone, until the relay has judged a replay of their key
    keys_waiting: int = 0  # whose other letters are for a replay to send


def reason_of(why: str) -> Reason:
    if not 0 < len(why := why.strip()) <= WHY_LIMIT:
        raise EnforcerError(f"--why takes the reason, in up to {WHY_LIMIT} characters")
    return Reason(why=why, by=actor(), at=now_ms())


def dismiss(
    cluster: Cluster,
    contract: Contract,
    choice: Choice,
    why: str,
    *,
    only_superseded: bool = False,
    dry_run: bool = False,
    progress: Callable[[int], None] = lambda _done: None,
) -> Dismissed:
    reason = reason_of(why)
    why = reason.why
    topics, record_id = contract.spec.topics, uuid.uuid4().hex
    outcome, cleared = Dismissed(), Counter[Share]()
    batch: list[tuple[int, int, int]] = []
    # Connecting shuts out other replays, so it must come before the marks are read.
    sender = None if dry_run else ReplaySender(cluster, topics.ingress, message_limit(None))

    def store() -> None:
        if sender and batch:
            rules = f" of {', '.join(sorted(choice.rules))}" if choice.rules else ""
            filters = choice.described() | ({"superseded": True} if only_superseded else {})
            record = AuditRecord(
                id=record_id,
                kind="dismissal",
                contract=contract.name,
                version=contract.spec.version,
                summary=f"dismissed {counted(outcome.dismissed, 'dead letter')}{rules}: {why}",
                details={"dismissed": outcome.dismissed, "why": why, "filters": filters}
                | cleared_details(cleared),
            )
            entry = Dismissal(topic=topics.dead_letter, id=record_id, reason=reason, letters=batch)
            with sender.transaction():
                sender.commit_entry(entry.key, entry, record)
        batch.clear()

    # A held record has not been judged, so a wide filter must not give it up by the way.
    takes_held = only_superseded or KEY_HELD in choice.rules or choice.offsets is not None
    with scratch_database() as database, closing(KeyQueues(cluster, contract)) as queues:
        queues.open(waits=not dry_run)
        clearing = Clearing(queues)
        states = States(database, cluster, contract, settled=True)
        if only_superseded:
            states.find_superseded(choice)
        since = {} if choice.since is None else cluster.offsets_at(topics.dead_letter, choice.since)
        letters = DeadLetterTopic(cluster, contract).between(since, queues.look())
        for letter in filter(choice.takes, letters):
            state = states.of(letter)
            if only_superseded and not state.superseded:
                continue
            outcome.chosen += 1
            progress(outcome.chosen)
            if not state.pending:
                outcome.already_cleared += 1
                if state.dismissed:  # that dismissal may have been killed before it told the relay
                    clearing.add(letter)
                continue
            if letter.is_held and not takes_held:
                outcome.held += 1
                continue
            if letter.report.queue in queues.in_flight:
                outcome.in_flight += 1
                continue
            clearing.add(letter)
            outcome.dismissed += 1
            cleared.update(shares_of(letter))
            batch.append((letter.partition, letter.offset, letter.at))
            if len(batch) == BATCH_LETTERS:
                store()
        store()
        if sender:
            clearing.store(sender)
        outcome.keys_waiting = clearing.keys_left()
    return outcome


def dismiss_lost_turns(cluster: Cluster, contract: Contract, why: str, *, dry_run: bool) -> int:
    """Ends the wait for letters that are gone from their topic. Returns how many there were."""
    with closing(KeyQueues(cluster, contract)) as queues:
        queues.read()
        if not queues.live():
            return 0
        ingress = contract.spec.topics.ingress
        sender = None if dry_run else ReplaySender(cluster, ingress, message_limit(None))
        queues.open(waits=not dry_run)
        clearing = Clearing(queues)
        lost = clearing.add_lost(DeadLetterTopic(cluster, contract))
        if sender and lost:
            why = reason_of(why).why
            record = AuditRecord(
                kind="dismissal",
                contract=contract.name,
                version=contract.spec.version,
                summary=f"ended the wait for {counted(lost, 'lost dead letter')}: {why}",
                details={"lost_turns": lost, "why": why},
            )
            sender.write([record.row(Names.of(cluster))])
            clearing.store(sender)
        return lost
