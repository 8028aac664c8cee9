"""Takes the inventory of a contract's dead letters, and so finds those that were lost.

A letter that was pending at the last inventory is still pending, or has been replayed or
dismissed since, or is lost. The first two can be counted, and the lost are the rest.
"""

from collections.abc import Mapping
from contextlib import closing, suppress

from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.journal.audit import AuditRecord
from enforcer.journal.erasures import read_moves
from enforcer.journal.inventory import (
    Inventory,
    Loss,
    LossAcknowledgement,
    StoredInventories,
    acknowledgement_key,
    inventory_key,
    loss_phrase,
)
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import read_topic
from enforcer.kafka.topics import is_trimmed_by_monitor, message_limit
from enforcer.ops.dlq.dismiss import reason_of
from enforcer.ops.dlq.letters import DeadLetterTopic
from enforcer.ops.dlq.moved import LettersMoved
from enforcer.ops.dlq.replay.marks import Marks
from enforcer.ops.dlq.replay.sender import ReplaySender
from enforcer.ops.scratch import scratch_database

ATTEMPTS = 3
MOST_LOSSES = 20  # older ones are merged


class Stocktaking:
    def __init__(self, cluster: Cluster, contract: Contract, stored: StoredInventories) -> None:
        self._cluster, self._contract = cluster, contract
        topics = contract.spec.topics
        self._topic = topic = topics.dead_letter
        self._look()
        self.topic_id = cluster.topic_ids([topic]).get(topic)
        said = stored.acknowledgements.get(acknowledgement_key(topics))
        self._acknowledged = said if said and said.topic_id == self.topic_id else None
        self._last = stored.inventories.get(inventory_key(topics)) or self._first(stored)
        self._replaced = None not in (self.topic_id, self._last.topic_id) and (
            self.topic_id != self._last.topic_id
        )
        if self._replaced:  # the old topic's offsets mean nothing on this one
            losses = tuple(one.model_copy(update={"log_starts": {}}) for one in self._last.losses)
            self._last = Inventory(
                pending=self._last.pending, marks=self._last.marks, losses=losses
            )

    @property
    def has_news(self) -> bool:
        """False where nothing is pending and nothing has been written, so no count can differ."""
        last = self._last
        return bool(last.pending) or any(
            end != last.read_to.get(p, 0) for p, end in self._ends.items()
        )

    def losses(self) -> Inventory:
        """An inventory whose losses are current. It reads no letter unless some are gone."""
        return self.take() if self._shrunk else self._with_losses(self._last)

    def take(self) -> Inventory:
        for _ in range(ATTEMPTS):
            inventory, starts = None, self.log_starts
            with suppress(LettersMoved):
                inventory = self._count()
            self._look()
            if inventory and self.log_starts == starts:  # or the reader may have skipped letters
                return inventory
        raise EnforcerError(
            f"cannot count the letters on {self._topic} while they are being deleted"
        )

    def _look(self) -> None:
        watermarks = self._cluster.watermarks(self._topic)
        self.log_starts = {partition: start for partition, (start, _) in watermarks.items()}
        self._ends = {partition: end for partition, (_, end) in watermarks.items()}

    def _first(self, stored: StoredInventories) -> Inventory:
        """A contract that joins a topic has lost nothing in what the monitor trimmed before."""
        others = [one for one in stored.of_topic(self._topic) if one.topic_id == self.topic_id]
        configs = self._cluster.topic_configs([self._topic] if others else [])
        if not is_trimmed_by_monitor(configs.get(self._topic)):
            return Inventory()
        return Inventory(
            read_to={
                partition: min(start, max(one.cleared_to(partition) for one in others))
                for partition, start in self.log_starts.items()
            }
        )

    @property
    def _shrunk(self) -> bool:
        """Whether something is gone that was not known to be cleared."""
        starts = self.log_starts.items()
        return self._replaced or any(start > self._last.cleared_to(p) for p, start in starts)

    def _count(self) -> Inventory:
        last, cluster, shrunk = self._last, self._cluster, self._shrunk
        with scratch_database() as database:
            marks = Marks(database, cluster, self._contract.spec.topics, settled=True)
            total_marks = marks.count()
            # While nothing is cleared or deleted, only the new letters need reading.
            adding = total_marks == last.marks and not shrunk
            oldest = dict(last.oldest) if adding else {}
            failed_again = adding and last.failed_again
            still_pending, new_pending, new_marks = last.pending * adding, 0, 0
            start = {
                p: last.read_to.get(p, 0) if adding else last.cleared_to(p) for p in self._ends
            }
            messages = read_topic(cluster, self._topic, start=start, end=self._ends, dense=True)
            with closing(messages):
                for letter in DeadLetterTopic(cluster, self._contract).letters(messages):
                    is_new = letter.offset >= last.read_to.get(letter.partition, 0)
                    if its_marks := bool(marks.copy_of(letter)) + bool(marks.dismissal(letter)):
                        new_marks += its_marks * is_new
                        continue
                    new_pending += is_new
                    still_pending += not is_new
                    failed_again |= marks.origin(letter) != letter.source.offset
                    offset, at = oldest.get(letter.partition, (letter.stored_at, letter.at))
                    oldest[letter.partition] = min(offset, letter.stored_at), min(at, letter.at)
        cleared = max(total_marks - last.marks - new_marks, 0)
        lost = max(last.pending - still_pending - cleared, 0) if shrunk else 0
        inventory = Inventory(
            topic_id=self.topic_id,
            read_to=self._ends,
            oldest=oldest,
            pending=still_pending + new_pending,
            marks=total_marks,
            failed_again=failed_again,
        )
        loss = Loss(letters=lost, unread_offsets=self._unread(), log_starts=self.log_starts)
        return self._with_losses(inventory, *[loss] * bool(loss.letters or loss.unread_offsets))

    def _unread(self) -> int:
        accepted: Mapping[int, int] = self._acknowledged.log_starts if self._acknowledged else {}
        known = {p: max(self._last.read_to.get(p, 0), accepted.get(p, 0)) for p in self.log_starts}
        gaps = {p: (known[p], start) for p, start in self.log_starts.items() if known[p] < start}
        # A move is stored before its deletion, so this reading has all that explain these gaps.
        moves = read_moves(self._cluster, self._topic) if gaps else {}
        return sum(
            end - first - sum(max(min(end, b) - max(first, a), 0) for a, b in moves.get(p, ()))
            for p, (first, end) in gaps.items()
        )

    def _with_losses(self, inventory: Inventory, *new: Loss) -> Inventory:
        said = self._acknowledged
        losses = [one for one in (*self._last.losses, *new) if not (said and said.covers(one))]
        if len(losses) > MOST_LOSSES:
            first, second = losses[:2]
            losses[:2] = [
                Loss(
                    letters=first.letters + second.letters,
                    unread_offsets=first.unread_offsets + second.unread_offsets,
                    log_starts=second.log_starts,
                )
            ]
        return inventory.model_copy(update={"losses": tuple(losses)})


def acknowledge_losses(
    cluster: Cluster, contract: Contract, why: str, *, dry_run: bool
) -> Inventory:
    """Returns an inventory with the losses that it acknowledged."""
    reason, topics = reason_of(why), contract.spec.topics
    stocktaking = Stocktaking(cluster, contract, StoredInventories.read(cluster, settled=True))
    inventory = stocktaking.losses()
    if inventory.losses and not dry_run:
        entry = LossAcknowledgement(
            topic_id=stocktaking.topic_id, log_starts=stocktaking.log_starts, reason=reason
        )
        record = AuditRecord(
            kind="dismissal",
            contract=contract.name,
            version=contract.spec.version,
            summary=f"acknowledged that {loss_phrase(topics.dead_letter, inventory)}: {reason.why}",
            details={
                "lost": inventory.lost,
                "unread_offsets": inventory.unread_offsets,
                "why": reason.why,
            },
        )
        sender = ReplaySender(cluster, topics.ingress, message_limit(None))
        with sender.transaction():
            sender.commit_entry(acknowledgement_key(topics), entry, record)
    return inventory
