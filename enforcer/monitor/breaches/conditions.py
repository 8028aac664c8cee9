"""What holds at this moment: halts, overflows, stranded records, sunsets, and our own outages."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, time

from enforcer.clock import milliseconds
from enforcer.contract.contract import Contract
from enforcer.contract.rule_ids import TOO_MANY_WAITING
from enforcer.journal.events import Halted, Position
from enforcer.journal.ledger import DAY_MS, MINUTE_MS, Example, Flow, ReportedPosition, Severity
from enforcer.monitor.breaches.signals import Signal
from enforcer.monitor.flows import unheld_partitions
from enforcer.text.phrases import listing
from enforcer.text.times import span, when

GRACE_MS = 2 * MINUTE_MS  # outlasts a rebalance, and a dead relay's open transaction
BACKLOG_MS = 15 * MINUTE_MS
BROKER_RETENTION_MS = 7 * DAY_MS  # Kafka's default
RETENTION_WARNING_SHARE = 0.75
SUNSET_REMINDER_DAYS = (1, 7, 30, 90)
NO_RELAY = "outage.relay"

# By the reason for a hold: how long it may last, and what follows then.
_HOLDS: dict[str, tuple[int, Severity, str]] = {
    "registry": (GRACE_MS, "page", "the schema registry answers"),
    "broker": (GRACE_MS, "page", "the relays reach Kafka"),
    "output": (GRACE_MS, "page", "the output topics take records"),
    "parent": (GRACE_MS, "page", "referenced contracts keep up with their children"),
    "transaction": (GRACE_MS, "page", "no transaction hangs on the outputs or the offsets"),
    "start": (GRACE_MS, "alert", "every contract has a starting point"),
    "starting": (GRACE_MS, "alert", "the relays can read their offsets"),
    "rebuild": (BACKLOG_MS, "alert", "stream-rule state is rebuilt within minutes"),
}


def day_start(day: date) -> int:
    return int(datetime.combine(day, time(), UTC).timestamp()) * 1000


def halts(
    positions: list[ReportedPosition],
    contract: Contract | None,
    retentions: Mapping[str, int],
    now: int,
) -> Iterator[Signal]:
    by_rule: dict[str, list[tuple[Position, Halted]]] = defaultdict(list)
    for held in positions:
        if halted := held.position.halted:
            by_rule[halted.rule].append((held.position, halted))
    for rule, stopped in by_rule.items():
        position, oldest = min(stopped, key=lambda pair: pair[1].timestamp)
        promised = contract and contract.spec.retention.ingress
        retention = retentions.get(
            position.topic, milliseconds(promised) if promised else BROKER_RETENTION_MS
        )
        written_at = oldest.timestamp if 0 < oldest.timestamp < oldest.since else oldest.since
        expiring = retention > 0 and now - written_at >= retention * RETENTION_WARNING_SHARE
        yield Signal(
            contract=position.contract,
            rule=rule,
            kind="halt",
            severity="page",
            expected=oldest.expected,
            observed=oldest.observed,
            onset=written_at,
            path=oldest.path,
            waiting=sum(max(position.lag, 1) for position, _ in stopped),
            example=Example(partition=position.partition, offset=oldest.offset),
            stage=f"retention deletes from {when(written_at + retention)}" if expiring else "",
        )


def overflows(reported: list[ReportedPosition]) -> Iterator[Signal]:
    """A partition that was resumed past `key.waiting` still publishes nothing until a replay."""
    positions = [held.position for held in reported]
    if any(p.halted and p.halted.rule == TOO_MANY_WAITING for p in positions):
        return  # that halt holds the same breach
    if since := {
        p.partition: p.waiting.since for p in positions if p.waiting and p.waiting.overflow
    }:
        yield Signal(
            contract=positions[0].contract,
            rule=TOO_MANY_WAITING,
            kind="halt",
            severity="page",
            expected="only the keys that have a dead letter wait",
            observed=f"every record is held on partition {listing(map(str, sorted(since)))}",
            onset=min(since.values()),
        )


def stranded(positions: list[ReportedPosition], now: int) -> Iterator[Signal]:
    """Under `observe` nothing drains ingress, so what arrives there reaches no consumer."""
    waiting = [h.position for h in positions if h.position.hold == "observe" and h.position.lag > 0]
    if waiting:
        count, topic = sum(position.lag for position in waiting), waiting[0].topic
        yield Signal(
            contract=waiting[0].contract,
            rule="observe.ingress",
            kind="ingress",
            severity="page",
            expected=f"no records on {topic} while the contract only observes",
            observed=f"records wait on {topic} and reach no consumer",
            onset=now,
            count=count,
        )


def sunset(contract: Contract, now: int) -> Iterator[Signal]:
    deprecated = contract.spec.deprecated
    if deprecated is None or now >= day_start(deprecated.sunset) + DAY_MS:
        return
    days_left = (day_start(deprecated.sunset) - now) / DAY_MS
    mark = next((days for days in SUNSET_REMINDER_DAYS if days_left <= days), None)
    move = f"move to {deprecated.successor}" if deprecated.successor else "stop reading it"
    yield Signal(
        contract=contract.name,
        rule="deprecated.sunset",
        kind="sunset",
        severity="notify",
        expected=f"its consumers {move} by {deprecated.sunset}",
        observed=f"{contract.name} is retired on {deprecated.sunset}",
        onset=now,
        stage=f"{deprecated.sunset}" + (f", within {span(mark * DAY_MS)}" if mark else ""),
    )


class Outages:
    """One signal for each cause, however many contracts it stops."""

    def __init__(self) -> None:
        self._since: dict[tuple[str, str], int] = {}

    def find(
        self,
        served: Iterable[tuple[str, Flow | None, list[ReportedPosition]]],
        already_open: Iterable[str],
        now: int,
    ) -> Iterator[Signal]:
        """A monitor that has just taken over waits again, but not for what is `already_open`."""
        known = set(already_open)
        since: dict[tuple[str, str], int] = {}
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for name, flow, positions in served:
            for rule, why, patience in _causes(flow, positions, now):
                began = since[name, rule] = self._since.get((name, rule), now)
                if now - began >= patience or rule in known:
                    found[rule].setdefault(name, why)
        self._since = since
        for rule, whys in found.items():
            severity, expected = _expectation(rule)
            observed = f"{whys[min(whys)]} (affects {listing(sorted(whys))})"
            onset = min(since[name, rule] for name in whys)
            yield Signal("", rule, "outage", severity, expected, observed, onset)


def _causes(
    flow: Flow | None, positions: list[ReportedPosition], now: int
) -> Iterator[tuple[str, str, int]]:
    heard_since = now - GRACE_MS // 2
    if flow is None or not positions:
        yield NO_RELAY, "no relay has ever reported", GRACE_MS
    elif unheld := unheld_partitions(positions, heard_since):
        yield NO_RELAY, f"no relay reports on {unheld} of the partitions", GRACE_MS // 2
    for held in positions:
        position = held.position
        if held.heard_at < heard_since:
            continue
        if position.hold in _HOLDS:
            why = position.why or f"the relay waits: {position.hold}"
            yield f"outage.{position.hold}", why, _HOLDS[position.hold][0]
        elif (
            position.hold is None and position.lag and now - (position.through or now) > BACKLOG_MS
        ):
            yield "outage.backlog", f"a relay is more than {span(BACKLOG_MS)} behind", GRACE_MS


def _expectation(rule: str) -> tuple[Severity, str]:
    if rule == NO_RELAY:
        return "page", "a relay serves every partition"
    if rule == "outage.backlog":
        return "alert", "the relays keep up with their producers"
    return _HOLDS[rule.removeprefix("outage.")][1:]
