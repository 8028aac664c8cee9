"""The life of a breach: one per contract and rule, from first evidence to recovery.

Evidence comes as sightings, which happen once (a violation), or as conditions, which hold until
they stop (a halt). Silence alone is no recovery, since the silence may be our own outage. Nor is a
clean flow, while keys wait behind the breach's dead letters.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass

from enforcer.contract.rule_ids import TOO_MANY_WAITING
from enforcer.journal.events import Tally, Trouble, Waiting, WaitingKeys
from enforcer.journal.ledger import (
    BREACHES,
    DAY_MS,
    HOUR_MS,
    MINUTE_MS,
    PLATFORM_RULES,
    SEVERITIES,
    Acknowledgement,
    Breach,
    Standing,
    What,
    is_ours,
)
from enforcer.journal.waiting import OTHER_RULES, added_up
from enforcer.monitor.breaches import signals
from enforcer.monitor.breaches.directory import Directory
from enforcer.monitor.breaches.scrubbing import scrub
from enforcer.monitor.breaches.signals import Signal

REOPEN_MS = 6 * HOUR_MS  # a relapse this soon is the same breach, and the same ticket
IDLE_RECOVERY_MS = 7 * DAY_MS  # when no record comes to show either way
RELOAD_REFUSED = "trouble.reload_refused"
TROUBLE_MS = {RELOAD_REFUSED: 5 * MINUTE_MS}
REFUSAL_MS = 90_000  # a relay repeats a refusal every minute while it stands
DEFAULT_TROUBLE_MS = HOUR_MS
TEXT_LIMIT = 1000

_JUDGED_BY_RECORDS = ("violation", "halt", "schema")


@dataclass(frozen=True)
class BreachChange:
    what: What
    breach: Breach  # as it stood at that moment
    was: Standing | None = None


class Breaches:
    """Holds those that are open or may yet reopen. Older ones live only in the ledger."""

    def __init__(
        self,
        directory: Directory,
        saved: Mapping[str, bytes],
        last_good_version: Callable[[str], str | None],
        still_needed: Container[str] = (),
    ) -> None:
        self.directory = directory
        self.by_id: dict[str, Breach] = {}
        self._changes: list[BreachChange] = []
        self.changed: dict[str, Breach] = {}
        self._last_good_version = last_good_version
        # Each by contract and rule.
        self._latest: dict[str, dict[str, Breach]] = {}
        self._unrepaired: dict[str, dict[str, Breach]] = defaultdict(dict)
        for key in saved:
            if key.startswith(BREACHES):
                self._load(Breach.decode(saved[key]), still_needed)

    def open(self) -> Iterator[Breach]:
        return (breach for breach in self.by_id.values() if breach.resolved_at is None)

    def count(self, tally: Tally, at: int, now: int) -> None:
        """Runs for every contract of every event, so the usual cases build nothing."""
        if tally.forwarded and (unrepaired := self._unrepaired.get(tally.contract)):
            self._note_clean(unrepaired, tally, at)
        known = self._latest.get(tally.contract)
        for violated in tally.violations:
            breach = known.get(violated.rule) if known else None
            severity = signals.severity_of(tally, violated)
            if (
                breach is not None
                and breach.severity == severity
                and breach.resolved_at is None
                and breach.kind == "violation"
                and breach.observing == tally.observed
            ):
                breach.severe_at = at
                self._add(breach, violated.count, violated.count * (severity == "alert"), at)
            else:
                self.sight(signals.violation(tally, violated), at, now)
                known = self._latest[tally.contract]
        for written in tally.schemas:
            if not written.listed:
                if signal := signals.schema_drift(tally, at):
                    self.sight(signal, at, now)
                break

    def sight(self, signal: Signal, at: int, now: int) -> None:
        breach, change = self._admit(signal, at, now)
        self._add(breach, signal.count, signal.quarantined, at)
        if change:
            self._announce(breach, *change)

    def note_refusal(self, trouble: Trouble, instance: str, at: int, now: int) -> None:
        """The breach closes when the last replica that refused the change says that it ended."""
        if not trouble.ended:
            self.sight(signals.relay_trouble(trouble, at), at, now)
        breach = self._latest.get(trouble.contract, {}).get(RELOAD_REFUSED)
        if breach is None or not breach.open:
            return
        said = (breach.refusing or {}) | {instance: 0 if trouble.ended else at}
        breach.refusing = {name: then for name, then in said.items() if at - then < REFUSAL_MS}
        self.touch(breach)
        if not breach.refusing:
            breach.repaired_at = at
            self._resolve(breach, now)

    def follow(self, directory: Directory) -> None:
        """Brings the breaches into line with contracts that may have changed."""
        self.directory = directory
        for breach in self.by_id.values():
            if scrub(breach, directory.contracts.get(breach.contract)):
                self.touch(breach)
        for change in self._changes:
            scrub(change.breach, directory.contracts.get(change.breach.contract))
        for breach in self.open():
            if directory.name_affected(breach):
                self.touch(breach)
            if owner := directory.new_owner(breach):
                farewell = breach.model_copy(update={"transferred_to": owner})
                self._changes.append(BreachChange("transferred", farewell))
                self._assign(breach, owner)
                self._announce(breach, "reassigned", None)

    def hold(self, conditions: Iterable[Signal], now: int) -> None:
        """Takes all the conditions that hold now. Those left out have ended."""
        holding = set()
        for signal in conditions:
            breach, change = self._admit(signal, now, now)
            holding.add(breach.id)
            if change is None and signal.stage != breach.stage:
                change = _stage_change(signal), breach.standing
                breach.stage = signal.stage
            # A condition moves on, as when a resumed partition halts at another record.
            before = _evidence(breach)
            self._copy_evidence(signal, breach)
            breach.held, breach.waiting = True, signal.waiting
            breach.count = max(breach.count, signal.count)
            if _evidence(breach) != before:
                self.touch(breach)
            breach.last_seen, breach.repaired_at = now, None
            if change:
                self._announce(breach, *change)
        for breach in list(self.open()):
            if breach.held and breach.id not in holding:
                breach.held, breach.waiting = False, 0
                breach.repaired_at = breach.last_seen = now
                self.touch(breach)
                # A resumed partition may halt at its next record, so a halt waits like a violation.
                if breach.kind not in _JUDGED_BY_RECORDS:
                    self._resolve(breach, now)

    def count_waiting_keys(self, waiting_of: Callable[[str], list[Waiting]]) -> None:
        untold = {change.breach.id: change.breach for change in self._changes}
        for breach in self.open():
            if not (breach.quarantined or breach.rule == TOO_MANY_WAITING):
                continue
            waiting = _waiting_behind(breach, waiting_of(breach.contract))
            if waiting != breach.waiting_keys:
                breach.waiting_keys = waiting
                self.touch(breach)
            if waiting and breach.id in untold:
                untold[breach.id].waiting_keys = waiting
            # The relay counts keys a moment after their letters, which may have been announced.
            if waiting and breach.told_of_keys is None:
                breach.told_of_keys = "wait"
                if breach.id not in untold:
                    self._announce(breach, "waiting", None)

    def review(self, judged_through: Callable[[str], int], now: int) -> None:
        """Resolves those that have recovered, and escalates those that are overdue."""
        for breach in list(self.open()):
            recovered = not breach.held and self._recovered(breach, judged_through, now)
            # The halt is over once its partition flows, and those keys have their own breaches.
            if recovered and (breach.waiting_keys is None or breach.rule == TOO_MANY_WAITING):
                self._resolve(breach, now)
            elif recovered and breach.told_of_keys != "remain":
                breach.told_of_keys = "remain"
                self._announce(breach, "waiting", None)
            elif not breach.overdue and breach.missed_deadline(now):
                self._escalate(breach, now)

    def acknowledge(self, breach_id: str, acknowledgement: Acknowledgement) -> None:
        breach = self.by_id.get(breach_id)
        if breach is not None and breach.open and breach.acknowledged != acknowledgement:
            breach.acknowledged = acknowledgement
            self._announce(breach, "acknowledged", None)

    def forget_old(self, still_needed: Container[str], now: int) -> None:
        for breach in list(self.by_id.values()):
            if now - (breach.resolved_at or now) > REOPEN_MS and breach.id not in still_needed:
                del self.by_id[breach.id]
                if self._latest[breach.contract].get(breach.rule) is breach:
                    del self._latest[breach.contract][breach.rule]

    def take_changes(self) -> list[BreachChange]:
        changes, self._changes = self._changes, []
        return changes

    def touch(self, breach: Breach) -> None:
        self.changed[breach.id] = breach

    def _load(self, breach: Breach, still_needed: Container[str]) -> None:
        platform, copied = self.directory.responsible_for_ours
        if breach.rule in PLATFORM_RULES and breach.team != platform:
            # An earlier release blamed the owner, in whose project the ticket stays.
            breach.team, breach.copied, breach.escalated_to = platform, copied, None
            breach.ticket = breach.ticket_asked_at = None
            self.touch(breach)
        rules = self._latest.setdefault(breach.contract, {})
        older, newer = rules.get(breach.rule), breach
        if older is not None and older.opened_at > breach.opened_at:
            older, newer = breach, older
        rules[breach.rule] = newer
        if breach.repaired_at is None:
            self._unrepaired[breach.contract][breach.rule] = breach
        self.by_id[breach.id] = breach
        if older is not None and older.id not in still_needed:
            del self.by_id[older.id]

    def _admit(
        self, signal: Signal, at: int, now: int
    ) -> tuple[Breach, tuple[What, Standing | None] | None]:
        """The breach that this evidence belongs to, and what to tell people of it."""
        breach = self._latest.get(signal.contract, {}).get(signal.rule)
        if breach is None or at - (breach.resolved_at or at) > REOPEN_MS:
            return self._open(signal, at, now), ("opened", None)
        if not breach.open:
            if breach.due is None and _needs_repair(signal):
                # What came before was only a notice, as under `observe`, so this is no relapse.
                return self._open(signal, at, now), ("opened", None)
            breach.resolved_at = None
            if owner := self.directory.new_owner(breach):
                self._assign(breach, owner)
            self._restate(breach, signal, at, now)
            return breach, ("reopened", None)
        rise = SEVERITIES.index(signal.severity) - SEVERITIES.index(breach.severity)
        what: What
        if rise > 0 or (breach.due is None and _needs_repair(signal)):
            what = "raised"
        elif rise == 0:
            breach.severe_at = at
            return breach, None
        elif not breach.held and at - breach.severe_at >= self.directory.quiet_ms:
            what = "eased"
        else:
            return breach, None
        was = breach.standing
        self._restate(breach, signal, at, now)
        return breach, (what, was)

    def _open(self, signal: Signal, at: int, now: int) -> Breach:
        identity = f"{self.directory.namespace}/{signal.contract}/{signal.rule}/{at}"
        team, copied = self.directory.responsible(signal)
        contract = self.directory.contracts.get(signal.contract)
        breach = Breach(
            id=hashlib.sha256(identity.encode()).hexdigest()[:12],
            contract=signal.contract,
            rule=signal.rule,
            kind=signal.kind,
            severity=signal.severity,
            team=team,
            copied=copied,
            tier=contract.spec.tier if contract else None,
            last_good_version=self._last_good_version(signal.contract) or signal.good_version,
            onset=signal.onset if 0 < signal.onset < at else at,
            opened_at=at,
            last_seen=at,
            cleared=0,
        )
        self._restate(breach, signal, at, now)
        self.by_id[breach.id] = self._latest.setdefault(breach.contract, {})[breach.rule] = breach
        return breach

    def _restate(self, breach: Breach, signal: Signal, at: int, now: int) -> None:
        breach.kind, breach.severity, breach.severe_at = signal.kind, signal.severity, at
        self._copy_evidence(signal, breach)
        breach.observing, breach.stage = signal.observing, signal.stage
        self.directory.describe(breach)
        # The time to repair runs from when the team can know, which our backlog may delay.
        if breach.due is None and _needs_repair(signal):
            breach.due = now + self.directory.repair_ms(breach)

    def _copy_evidence(self, signal: Signal, breach: Breach) -> None:
        breach.path, breach.example = signal.path[:TEXT_LIMIT], signal.example
        breach.expected = signal.expected[:TEXT_LIMIT]
        breach.observed = signal.observed[:TEXT_LIMIT]
        # The event may be older than a marking, or come from a replica that lacks it.
        scrub(breach, self.directory.contracts.get(breach.contract))

    def _assign(self, breach: Breach, owner: str) -> None:
        """The deadline stands. The ticket stays in the former owner's project."""
        breach.team, breach.copied = owner, self.directory.copied_with(owner)
        breach.escalated_to = self.directory.escalation(owner) if breach.overdue else None
        breach.ticket = breach.ticket_asked_at = None

    def _add(self, breach: Breach, count: int, quarantined: int, at: int) -> None:
        if breach.repaired_at is not None:
            breach.longest_lull_ms = max(breach.longest_lull_ms, at - breach.repaired_at)
            breach.repaired_at = None
        if breach.told_of_keys == "remain":
            breach.told_of_keys = "wait"
        self._unrepaired[breach.contract][breach.rule] = breach
        breach.count += count
        if quarantined:
            breach.quarantined += quarantined
        if at > breach.last_seen:
            breach.last_seen = at
        self.changed[breach.id] = breach

    def _note_clean(self, unrepaired: dict[str, Breach], tally: Tally, at: int) -> None:
        broken = [violated.rule for violated in tally.violations]
        for rule in [rule for rule in unrepaired if rule not in broken]:
            breach = unrepaired.pop(rule)
            if breach.repaired_at is None and not breach.held and breach.kind in _JUDGED_BY_RECORDS:
                breach.repaired_at = max(at, breach.last_seen)
                self.changed[breach.id] = breach

    def _recovered(self, breach: Breach, judged_through: Callable[[str], int], now: int) -> bool:
        if breach.rule == RELOAD_REFUSED:
            # A relay that was restarted with the mended file reports, and names no refusal.
            reported = min(judged_through(breach.contract), now)
            if reported - breach.last_seen >= REFUSAL_MS:
                return True
        if breach.kind == "trouble":
            return now - breach.last_seen >= TROUBLE_MS.get(breach.rule, DEFAULT_TROUBLE_MS)
        if breach.repaired_at is None:
            needed = IDLE_RECOVERY_MS
        else:
            # A fault that strikes every ten minutes has not gone after five.
            needed = max(self.directory.quiet_ms, min(2 * breach.longest_lull_ms, REOPEN_MS))
        if now - breach.last_seen < self.directory.quiet_ms:
            return False
        return judged_through(breach.contract) - breach.last_seen >= needed

    def _resolve(self, breach: Breach, now: int) -> None:
        breach.resolved_at = now
        breach.waiting_keys = breach.told_of_keys = None
        breach.repaired_at = breach.repaired_at or breach.last_seen
        self._announce(breach, "resolved", None)

    def _escalate(self, breach: Breach, now: int) -> None:
        waived_until = self.directory.waived_until(breach)
        if waived_until > now:
            breach.due = waived_until
            self.touch(breach)
            return
        was = breach.standing
        breach.overdue, breach.escalated_to = True, self.directory.escalation(breach.team)
        self._announce(breach, "overdue", was)

    def _announce(self, breach: Breach, what: What, was: Standing | None) -> None:
        self.touch(breach)
        self._changes.append(BreachChange(what, breach.model_copy(), was))


def _waiting_behind(breach: Breach, partitions: list[Waiting]) -> WaitingKeys | None:
    if breach.rule == TOO_MANY_WAITING:
        return added_up(partitions)
    return added_up(p.rules.get(breach.rule) or p.rules.get(OTHER_RULES) for p in partitions)


def _evidence(breach: Breach) -> tuple[object, ...]:
    described = (breach.path, breach.expected, breach.observed, breach.example)
    return (*described, breach.held, breach.count, breach.waiting)


def _stage_change(signal: Signal) -> What:
    if signal.kind == "sunset":
        return "reminder"
    return "expiring" if signal.stage else "eased"


def _needs_repair(signal: Signal) -> bool:
    if is_ours(signal.kind, signal.rule):
        return True
    return signal.kind not in ("schema", "sunset") and not signal.observing
