"""What a contract's dead-letter topic held when it was last read, on `<namespace>.replays`.

A letter that expires leaves no trace on its own topic, so this is how its loss is known. Only the
active monitor writes an inventory, and only `dlq dismiss --lost` writes an acknowledgement.
"""

from dataclasses import dataclass, field

from pydantic import Field

from enforcer.contract.model import Topics
from enforcer.journal.entry import Entry, EntryPart
from enforcer.journal.names import Names
from enforcer.journal.replays import Reason
from enforcer.journal.table import read_own
from enforcer.kafka.cluster import Cluster

# No topic's name has a colon, so no replay mark's key starts with either.
_INVENTORIES = "inventory:"
_ACKNOWLEDGEMENTS = "lost:"


class Loss(EntryPart):
    letters: int = 0  # that were pending when they were deleted
    unread_offsets: int = 0  # deleted before a monitor read them, so any may have held one
    log_starts: dict[int, int]  # by partition, when it was noticed


class Inventory(Entry):
    topic_id: str | None = None
    # By partition: how far it was read, and its oldest pending letter's offset and time.
    read_to: dict[int, int] = Field(default_factory=dict)
    oldest: dict[int, tuple[int, int]] = Field(default_factory=dict)
    pending: int = 0
    marks: int = 0  # how many replays and dismissals of single letters there had been
    # Whether a pending letter is of a replayed copy, and so older than its place suggests.
    failed_again: bool = False
    losses: tuple[Loss, ...] = ()  # not yet acknowledged

    def cleared_to(self, partition: int) -> int:
        """No letter before this offset is pending."""
        oldest = self.oldest.get(partition)
        return oldest[0] if oldest else self.read_to.get(partition, 0)

    @property
    def lost(self) -> int:
        return sum(loss.letters for loss in self.losses)

    @property
    def unread_offsets(self) -> int:
        return sum(loss.unread_offsets for loss in self.losses)


class LossAcknowledgement(Entry):
    topic_id: str | None = None
    log_starts: dict[int, int]  # it covers whatever was deleted before these
    reason: Reason

    def covers(self, loss: Loss) -> bool:
        return all(start <= self.log_starts.get(p, 0) for p, start in loss.log_starts.items())


def inventory_key(topics: Topics) -> str:
    return f"{_INVENTORIES}{topics.dead_letter}/{topics.ingress}"


def acknowledgement_key(topics: Topics) -> str:
    return f"{_ACKNOWLEDGEMENTS}{topics.dead_letter}/{topics.ingress}"


@dataclass
class StoredInventories:
    """Each by its key."""

    inventories: dict[str, Inventory] = field(default_factory=dict)
    acknowledgements: dict[str, LossAcknowledgement] = field(default_factory=dict)

    @classmethod
    def read(cls, cluster: Cluster, *, settled: bool) -> "StoredInventories":
        stored = cls()
        for message in read_own(cluster, Names.of(cluster).replays, settled=settled):
            key = (message.key() or b"").decode(errors="replace")
            if key.startswith(_INVENTORIES) and (inventory := Inventory.read(message)):
                stored.inventories[key] = inventory
            elif key.startswith(_ACKNOWLEDGEMENTS) and (said := LossAcknowledgement.read(message)):
                stored.acknowledgements[key] = said
        return stored

    def of_topic(self, dead_letter: str) -> list[Inventory]:
        """Those of every contract that has written to this topic."""
        prefix = f"{_INVENTORIES}{dead_letter}/"
        return [one for key, one in self.inventories.items() if key.startswith(prefix)]


def loss_phrase(topic: str, inventory: Inventory) -> str:
    lost, unread = inventory.lost, inventory.unread_offsets
    phrases = []
    if lost:
        letters = "dead letter was" if lost == 1 else "dead letters were"
        phrases.append(f"{lost:,} pending {letters} deleted from {topic}")
    if unread:
        offsets = "offset was" if unread == 1 else "offsets were"
        phrases.append(
            f"{unread:,} {offsets} deleted from {topic} before a monitor could tell whether a "
            "pending letter was among them"
        )
    return ", and ".join(phrases)
