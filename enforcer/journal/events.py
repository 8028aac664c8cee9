"""What relays tell the monitor, on `<namespace>.events`.

An event is written in the transaction whose work it counts, so its counts equal the output
topics' after any crash. Times are milliseconds since the epoch.
"""

from typing import Any, Literal, TypeAlias

from pydantic import Field

from enforcer.journal.entry import Entry, EntryPart

HoldReason: TypeAlias = Literal[
    "starting",  # reading its offsets
    "start",  # waits for --start
    "paused",  # mode: paused
    "observe",  # mode: observe, so nothing drains ingress
    "halt",
    "breaker",
    "registry",
    "reference",
    "parent",  # a reference that has outlasted `reference_wait`
    "rebuild",  # of stream-rule state
    "output",  # an output topic or partition is missing or refuses writes
    "broker",
    "transaction",  # one hangs on an output or on the group's offsets
]


class Violated(EntryPart):
    """One rule's violations under one action, with the first as the example."""

    rule: str
    action: Literal["warn", "quarantine"]
    count: int
    path: str
    expected: str
    observed: str  # never a pii value
    partition: int
    offset: int
    timestamp: int


class Written(EntryPart):
    """Records by writer schema."""

    schema_id: str  # the registry's id or GUID, else the fingerprint
    listed: bool
    count: int


class Tally(EntryPart):
    """One contract's share of one transaction."""

    contract: str
    version: str
    owner: str
    observed: bool = False  # mode: observe, so the counts say what would have happened
    forwarded: int = 0
    quarantined: int = 0  # with `held`, it equals the dead letters written
    held: int = Field(0, exclude_if=lambda held: not held)  # behind another letter of their key
    warned: int = 0  # among the forwarded
    replayed: int = 0  # among the forwarded, quarantined and held
    # Records by the minute (since the epoch) of their Kafka timestamp, without replays.
    minutes: dict[int, int] = {}  # noqa: RUF012
    violations: tuple[Violated, ...] = ()
    schemas: tuple[Written, ...] = ()


class Halted(EntryPart):
    rule: str  # `breaker` when that tripped
    offset: int
    timestamp: int  # the record's, which tells when retention will take it
    since: int
    path: str = ""
    expected: str = ""
    observed: str = ""


class WaitingKeys(EntryPart):
    """Keys that wait behind dead letters."""

    keys: int
    records: int  # that are held, not counting the letters that they wait for
    since: int  # when the key that has waited longest began to
    # A partition is past the bound on keys, so all of its records are held.
    overflow: bool = Field(default=False, exclude_if=lambda overflow: not overflow)


class Waiting(WaitingKeys):
    # By each rule that the awaited letters broke.
    rules: dict[str, WaitingKeys] = {}  # noqa: RUF012


class Position(EntryPart):
    """Where one relay stands on one partition that it holds."""

    contract: str
    version: str
    topic: str  # ingress, or the published topic for the observer
    partition: int
    partitions: int  # how many the topic has, so a reader can tell that one is unheld
    lag: int
    through: int | None = None  # all that arrived before this time is judged and counted
    hold: HoldReason | None = None
    why: str = ""
    halted: Halted | None = None
    # Of the contract in service, which an edit changes with or without a bump.
    digest: str = Field("", exclude_if=lambda digest: not digest)
    # Since when a producer's open transaction has hidden the partition's newest records.
    open_transaction_since: int | None = None
    waiting: Waiting | None = None


class Trouble(EntryPart):
    """Something for the platform team."""

    kind: Literal["retention_loss", "reload_refused", "ingress_replaced", "internal_error"]
    contract: str
    detail: str
    # Says that this replica has stopped refusing.
    ended: bool = Field(default=False, exclude_if=lambda ended: not ended)


class Event(Entry):
    at: int
    instance: str
    tallies: tuple[Tally, ...] = ()
    positions: tuple[Position, ...] = ()  # every few seconds, and when a hold starts or ends
    figures: tuple[dict[str, Any], ...] = ()  # journal.samples.Figures, as JSON
    troubles: tuple[Trouble, ...] = ()
