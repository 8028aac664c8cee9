"""The state of a contract, or of the monitor, in a word, and why."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from enforcer.contract.rule_ids import TOO_MANY_WAITING
from enforcer.journal.events import Position, WaitingKeys
from enforcer.journal.ledger import (
    MINUTE_MS,
    MONITOR_SILENT_MS,
    Flow,
    LedgerProgress,
    ReportedPosition,
)
from enforcer.journal.waiting import added_up, way_past_halt
from enforcer.monitor.flows import current_positions, unheld_partitions
from enforcer.text.phrases import listing
from enforcer.text.times import span

UNSERVED_MS = MINUTE_MS
IDLE_MS = 5 * MINUTE_MS
RATE_MINUTES = 5
# A transactional producer nearly always has a transaction open, so a short one is no news.
LONG_TRANSACTION_MS = 10_000
STUCK_TRANSACTION_MS = MINUTE_MS  # the default of a producer's transaction.timeout.ms

State: TypeAlias = Literal[
    "flowing", "idle", "halted", "paused", "observing", "waiting", "unserved", "retired"
]


@dataclass(frozen=True)
class Rate:
    at: int
    forwarded: int
    quarantined: int
    warned: int
    would_quarantine: int = 0  # under `observe`, where nothing is quarantined
    held: int = 0

    @property
    def records(self) -> int:
        return self.forwarded + self.quarantined + self.would_quarantine + self.held


class Replica(NamedTuple):
    instance: str
    version: str
    digest: str  # empty from a release that sends none


class OpenTransaction(NamedTuple):
    since: int
    topic: str
    partition: int


@dataclass(frozen=True)
class ContractStatus:
    """The counts are those of the last hour."""

    contract: str
    version: str
    owner: str
    state: State
    why: str
    lag: int
    per_second: float
    forwarded: int
    quarantined: int
    warned: int
    would_quarantine: int
    held: int
    waiting_keys: WaitingKeys | None  # at present
    last_record_at: int | None
    heard_at: int
    halts: list[Position]
    open_breaches: int
    learning: tuple[str, ...]  # the rules that have no baseline yet
    replicas: list[Replica]  # those that hold a partition
    open_transactions: list[OpenTransaction]  # the long ones, oldest first
    warnings: tuple[str, ...]

    @property
    def ways_past_halts(self) -> list[str]:
        """For those on `key.waiting`, which no change to the contract ends."""
        halts = (p.halted for p in self.halts if p.halted and p.halted.rule == TOO_MANY_WAITING)
        return sorted({way_past_halt(halted.expected) for halted in halts})


class MonitorStatus(NamedTuple):
    state: Literal["active", "behind", "silent", "absent"]
    instance: str | None = None
    seen_at: int | None = None
    why: str | None = None


def monitor_status(
    progress: LedgerProgress | None, uncounted_since: int | None, now: int
) -> MonitorStatus:
    """`uncounted_since` is the time of the oldest event that no checkpoint holds."""
    effect = "new breaches are neither found nor sent"
    if progress is None:
        return MonitorStatus("absent", why=f"no monitor is active, so {effect}")
    name, seen_at = progress.instance, progress.at
    if now - seen_at > MONITOR_SILENT_MS:
        why = (
            f"no monitor is active, so {effect}. The last, on {name}, stopped or hung "
            f"{span(now - seen_at)} ago; restart it"
        )
        return MonitorStatus("silent", name, seen_at, why)
    if uncounted_since is not None and seen_at - uncounted_since > MONITOR_SILENT_MS:
        why = f"the monitor on {name} is {span(now - uncounted_since)} behind, so breaches are late"
        return MonitorStatus("behind", name, seen_at, why)
    return MonitorStatus("active", name, seen_at)


def status_of(
    flow: Flow, hour: list[Rate], open_breaches: int, learning: tuple[str, ...], now: int
) -> ContractStatus:
    reported = [] if flow.retired else current_positions(flow)
    positions = [held.position for held in reported]
    fresh = [held for held in reported if now - held.heard_at <= UNSERVED_MS]
    replicas, transactions = _replicas(fresh), _open_transactions(fresh)
    recent = hour[-RATE_MINUTES - 1 :]
    seconds = max(now - recent[0].at, 1000) / 1000
    state, why = _state(flow, positions, transactions, now)
    return ContractStatus(
        contract=flow.contract,
        version=flow.version,
        owner=flow.owner,
        state=state,
        why=why,
        lag=sum(max(position.lag, 0) for position in positions),
        per_second=sum(rate.records for rate in recent) / seconds,
        forwarded=sum(rate.forwarded for rate in hour),
        quarantined=sum(rate.quarantined for rate in hour),
        warned=sum(rate.warned for rate in hour),
        would_quarantine=sum(rate.would_quarantine for rate in hour),
        held=sum(rate.held for rate in hour),
        waiting_keys=added_up(position.waiting for position in positions),
        last_record_at=flow.last_record_at,
        heard_at=flow.heard_at,
        halts=sorted((p for p in positions if p.halted), key=lambda p: p.partition),
        open_breaches=open_breaches,
        learning=learning,
        replicas=replicas,
        open_transactions=transactions,
        warnings=tuple(_warnings(replicas, transactions, now)),
    )


def _replicas(fresh: list[ReportedPosition]) -> list[Replica]:
    latest = {held.instance: held.position for held in sorted(fresh, key=lambda h: h.heard_at)}
    return [Replica(name, p.version, p.digest) for name, p in sorted(latest.items()) if name]


def _open_transactions(fresh: list[ReportedPosition]) -> list[OpenTransaction]:
    # Measured up to the report, since the transaction may have ended right after it.
    return sorted(
        OpenTransaction(since, held.position.topic, held.position.partition)
        for held in fresh
        if (since := held.position.open_transaction_since) is not None
        and held.heard_at - since >= LONG_TRANSACTION_MS
    )


def _warnings(
    replicas: list[Replica], transactions: list[OpenTransaction], now: int
) -> Iterator[str]:
    if transactions:
        (since, topic, partition), more = transactions[0], len(transactions) - 1
        others = f" (and on {more} more)" if more else ""
        yield (
            f"a producer's transaction on {topic}, partition {partition}{others}, has been open "
            f"for {span(now - since)}. Later records can't be read, and are not in the lag, "
            "until it commits, aborts or times out"
        )
    versions = {replica.version for replica in replicas}
    if len(versions) > 1 or len({replica.digest for replica in replicas} - {""}) > 1:
        each = listing(
            f"{name} has {version}" + (f" ({digest[:8]})" if digest else "")
            for name, version, digest in replicas
        )
        yield f"replicas judge by different contracts: {each}. Give them the same files"


def _state(
    flow: Flow, positions: list[Position], transactions: list[OpenTransaction], now: int
) -> tuple[State, str]:
    if flow.retired:
        return "retired", ""
    if rules := sorted({position.halted.rule for position in positions if position.halted}):
        return "halted", f"by {', '.join(rules)}"
    if now - flow.heard_at > UNSERVED_MS:
        return "unserved", "no relay reports on it"
    if unheld := unheld_partitions(current_positions(flow), now - UNSERVED_MS):
        return "unserved", f"no relay reports on {unheld} of its partitions"
    holds = {position.hold: position for position in positions if position.hold}
    for hold, position in holds.items():
        if hold not in ("paused", "observe"):
            return "waiting", position.why or hold
    if "paused" in holds:
        return "paused", ""
    if any(position.waiting and position.waiting.overflow for position in positions):
        return "waiting", "every record of a partition is held until a replay"
    if transactions and now - transactions[0].since >= STUCK_TRANSACTION_MS:
        return "waiting", "behind a producer's open transaction"
    if "observe" in holds:
        stranded = sum(position.lag for position in positions if position.hold == "observe")
        return "observing", f"{stranded:,} records wait on ingress" if stranded > 0 else ""
    if flow.last_record_at is not None and now - flow.last_record_at <= IDLE_MS:
        return "flowing", ""
    return "idle", ""
