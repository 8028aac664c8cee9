"""All that the monitor must remember, on the compacted topic `<namespace>.ledger`.

The active monitor writes every key but `ack/`, in transactions that also move `progress`. So
what is stored is always exactly the events before that offset, whatever crashes.
"""

from typing import TYPE_CHECKING, Literal, TypeAlias

from pydantic import ConfigDict, Field

from enforcer.journal.entry import Entry, EntryPart
from enforcer.journal.events import Position, WaitingKeys

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
WEEK_MS = 7 * DAY_MS

MONITOR_SILENT_MS = 2 * MINUTE_MS  # an active monitor stores its progress four times as often

PROGRESS = "progress"
TAKEOVER = "takeover"  # never has a value
PURGE = "purge"
BREACHES = "breach/"
ACKNOWLEDGEMENTS = "ack/"
NOTICES = "notice/"
FLOWS = "flow/"
WEEKS = "week/"
DRIFT = "drift/"
CLEARED = "cleared/"

Severity: TypeAlias = Literal["notify", "alert", "page"]
SEVERITIES: tuple[Severity, ...] = ("notify", "alert", "page")

Kind: TypeAlias = Literal[
    "violation",
    "halt",
    "schema",
    "quality",
    "semantic",
    "ingress",
    "outage",
    "trouble",
    "sunset",
    "letters",
]
ENFORCER_ERROR = "enforcer.error"  # the rule of a record on which a bug of ours struck
PLATFORM_RULES = (ENFORCER_ERROR, "stream.unchecked", "json.unchecked")  # a record got no verdict
# The rules of the kind `letters`.
LETTERS_EXPIRING = "dead_letter.expiring"
LETTERS_LOST = "dead_letter.lost"

What: TypeAlias = Literal[
    "opened",
    "reopened",
    "raised",
    "eased",
    "expiring",  # a halt nears the ingress retention
    "reminder",  # of a sunset
    "waiting",  # keys wait behind its letters
    "acknowledged",
    "overdue",
    "transferred",  # to the team that owned the contract
    "reassigned",  # to the team that owns it instead
    "resolved",
    "firing",  # nothing new; Alertmanager forgets what is not repeated
]
Role: TypeAlias = Literal["owner", "copy", "escalation", "consumer"]
ChannelKind: TypeAlias = Literal["alertmanager", "slack", "webhook", "jira"]
Step: TypeAlias = Literal["minute", "hour"]


def is_ours(kind: Kind, rule: str) -> bool:
    """Whether the platform team answers for it, and not the contract's owner."""
    return kind in ("outage", "trouble") or rule in PLATFORM_RULES


class Kept(Entry):
    """Changed in place by the monitor, which would otherwise copy it for every event."""

    model_config = ConfigDict(frozen=False)
    if not TYPE_CHECKING:
        __setattr__ = object.__setattr__  # pydantic's own costs more than the rest of a fold


class LedgerProgress(Entry):
    offset: int  # of the first event that is not counted
    at: int
    instance: str
    events_id: str | None = None  # the id of the topic to which the offset belongs


class Searched(EntryPart):
    """How far one of our own topics was searched for the values of fields that are now `pii`."""

    topic_id: str | None = None
    offset: int = 0  # of the first record that is not searched
    last_found: int | None = None  # None once they are all deleted
    obstacle: str = ""  # why they stay, and the remedy


class PurgeProgress(Entry):
    marks: tuple[tuple[str, str], ...] = ()  # the contracts and paths that were searched for
    topics: dict[str, Searched] = Field(default_factory=dict)


class Acknowledgement(Entry):
    by: str
    at: int
    note: str = ""


class Example(EntryPart):
    partition: int
    offset: int


class Standing(EntryPart):
    """What a breach's alerts are labelled with."""

    severity: Severity
    stage: str = ""
    overdue: bool = False


class Cleared(Entry):
    """A contract's dead letters of one rule that were replayed or dismissed."""

    by_hour: dict[int, int]  # by the start of the hour in which they were dead-lettered


class Breach(Kept):
    id: str
    contract: str  # empty for an outage, which names its contracts in `observed`
    rule: str
    kind: Kind
    severity: Severity
    team: str  # who must mend it
    copied: tuple[str, ...] = ()
    tier: int | None = None
    version: str | None = None
    last_good_version: str | None = None
    consumers: tuple[str, ...] = ()
    read_by: tuple[str, ...] = ()
    downstream: tuple[str, ...] = ()

    path: str = ""
    expected: str = ""
    observed: str = ""
    example: Example | None = None
    count: int = 0
    quarantined: int = 0
    # Of those, how many were replayed or dismissed. None if an earlier release opened the breach.
    cleared: int | None = None
    waiting: int = 0  # records behind a halt; its own counts once it is quarantined
    waiting_keys: WaitingKeys | None = None  # behind its dead letters
    # What its teams have heard of those: that they wait, or that nothing else keeps it open.
    told_of_keys: Literal["wait", "remain"] | None = None
    observing: bool = False
    stage: str = ""  # how near the sunset or the retention is

    onset: int  # when the first bad record was written
    opened_at: int
    last_seen: int
    due: int | None = None  # None for a notice, which asks for no repair
    repaired_at: int | None = None  # since when all has been well, perhaps not yet for long
    resolved_at: int | None = None

    held: bool = False  # by a condition that still stands
    severe_at: int = 0  # when it last deserved its severity
    longest_lull_ms: int = 0
    overdue: bool = False
    escalated_to: str | None = None
    transferred_to: str | None = None  # only in the former owner's last notice
    refusing: dict[str, int] | None = None  # when each replica last said that it refuses a change
    acknowledged: Acknowledgement | None = None
    ticket: str | None = None
    ticket_asked_at: int | None = None  # stored before Jira is asked, so no one asks twice

    @property
    def open(self) -> bool:
        return self.resolved_at is None

    @property
    def ours(self) -> bool:
        return is_ours(self.kind, self.rule)

    @property
    def standing(self) -> Standing:
        return Standing(severity=self.severity, stage=self.stage, overdue=self.overdue)

    @property
    def pending(self) -> int | None:
        """Its dead letters that are neither replayed nor dismissed, where that is known."""
        return None if self.cleared is None else max(self.quarantined - self.cleared, 0)

    @property
    def only_keys_remain(self) -> bool:
        """Whether it would have been resolved, if no key waited behind its letters."""
        return self.told_of_keys == "remain" and self.waiting_keys is not None

    def note_cleared(self, cleared: Cleared) -> None:
        """Two breaches of one rule are over six hours apart, so no hour counts for both."""
        if self.cleared is not None:
            first, last = self.opened_at - 3 * HOUR_MS, self.last_seen + 2 * HOUR_MS
            self.cleared = sum(n for hour, n in cleared.by_hour.items() if first <= hour <= last)

    def missed_deadline(self, now: int) -> bool:
        return self.due is not None and (self.repaired_at or now) > self.due


class Notice(Entry):
    """One message owed to one channel. It names the channel, whose address may be a secret."""

    id: str
    at: int
    sequence: int
    what: What
    breach: Breach
    was: Standing | None = None  # before the change
    team: str
    role: Role
    channel: ChannelKind
    nth: int = 0  # among the team's channels of that kind


class ReportedPosition(EntryPart):
    position: Position
    heard_at: int
    instance: str = ""


class SchemaUse(EntryPart):
    schema_id: str
    listed: bool
    count: int
    first_at: int
    last_at: int


class Flow(Kept):
    """A contract as the relays last reported it."""

    contract: str
    version: str
    owner: str = ""
    observing: bool = False
    clock: int = 0  # never runs backwards, although the relays' clocks differ
    heard_at: int = 0
    listed: bool = False  # in the files of the active monitor
    deleted_at: int | None = None  # from those files
    retired: bool = False  # no relay serves it, on purpose
    last_record_at: int | None = None
    last_good_version: str | None = None
    positions: dict[str, ReportedPosition] = Field(default_factory=dict)  # by topic/partition
    schemas: dict[str, SchemaUse] = Field(default_factory=dict)


class Series(Kept):
    """A page of a rate chart: forwarded, quarantined and warned by the step's number."""

    start: int
    counts: dict[int, tuple[int, int, int]] = Field(default_factory=dict)
    # Those among the quarantined that were only observed, and reached the consumers.
    would_quarantine: dict[int, int] = Field(default_factory=dict)
    held: dict[int, int] = Field(default_factory=dict, exclude_if=lambda held: not held)


class StoredCounts(Kept):
    forwarded: int = 0
    quarantined: int = 0  # with `held`, it equals the dead letters written
    held: int = Field(default=0, exclude_if=lambda held: not held)
    warned: int = 0
    replayed: int = 0
    observed: int = 0
    would_quarantine: int = 0
    enforcer_errors: int = 0  # among the quarantined and warned, and not the team's fault


class Week(Kept):
    contract: str
    start: int
    by_team: dict[str, StoredCounts] = Field(default_factory=dict)


# The length of a step and of a page, and how many pages are kept.
PAGING: dict[Step, tuple[int, int, int]] = {
    "minute": (MINUTE_MS, HOUR_MS, 48),
    "hour": (HOUR_MS, DAY_MS, 35),
}


# What the ledger holds, by the start of the key. Drift checks pass over what they can't read.
KINDS: dict[str, type[Entry]] = {
    PROGRESS: LedgerProgress,
    PURGE: PurgeProgress,
    BREACHES: Breach,
    ACKNOWLEDGEMENTS: Acknowledgement,
    NOTICES: Notice,
    FLOWS: Flow,
    WEEKS: Week,
    CLEARED: Cleared,
    **{f"{step}s/": Series for step in PAGING},
}


def cleared_key(contract: str, rule: str) -> str:
    return f"{CLEARED}{contract}/{rule}"


def series_key(contract: str, step: Step, at: int) -> str:
    """The keys form a ring, so a new page replaces the oldest and nothing needs deleting."""
    _, page_ms, pages = PAGING[step]
    return f"{step}s/{contract}/{at // page_ms % pages}"


def week_start(at: int) -> int:
    """Monday 00:00 UTC. The epoch was a Thursday."""
    return at - (at + 3 * DAY_MS) % WEEK_MS


def week_key(contract: str, at: int) -> str:
    return f"{WEEKS}{contract}/{week_start(at)}"
