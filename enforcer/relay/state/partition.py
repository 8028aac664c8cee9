# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""The stream rules of one partition, in step with the relay's transactions."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import cython
import structlog

from enforcer.backoff import Backoff
from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.judge.judge import ContractJudge
from enforcer.judge.verdict import MAX_VIOLATIONS, Headers, Violation
from enforcer.relay.state.changelog import Changelogs, Rebuilt
from enforcer.relay.state.placement import MISPLACED, WAIT, Placement
from enforcer.relay.state.references import ReferenceCheck
from enforcer.rules.stream.memory import Change
from enforcer.rules.stream.rules import (
    UNCHECKED,
    Secrets,
    TransitionsRule,
    UniqueRule,
    remembering_rules,
)
from enforcer.rules.stream.time import StreamTime

log = structlog.get_logger()

_TOO_LARGE = Violation(UNCHECKED, "", "stream rules checked", "too many values to read")
_NO_KEY = Violation(
    "key.missing", "", "a key, which stream.unique needs on a topic of several partitions", "no key"
)


@cython.cclass
class PartitionState:
    """No method blocks. `check` proposes, `accept` stages, and `commit` or `rollback` decides."""

    why = cython.declare(str, visibility="readonly")  # while it is not ready, or a record waits
    _contract: Contract
    _judge: ContractJudge
    _partition: int
    _generation: str
    _changelogs: Changelogs
    _open_references: Callable[[Contract, Catalog], list[ReferenceCheck]]
    _references: list[ReferenceCheck]
    _closed: threading.Event
    _backoff: Backoff
    _rebuilding: Future[Rebuilt] | None
    _rebuilt: Rebuilt | None
    _rules: list[tuple[Any, int, int]]  # each rule's `check`, and where its own values lie
    _time: StreamTime
    _placement: Placement | None
    _read: Callable[..., tuple[Any, ...]] | None
    _witness: int | None  # a value that is None only if the reader gave up
    # Of the record last checked: what it changes, its own time, the wall clock, its offset, and
    # whether a rule could not be checked.
    _changes: list[Change]
    _record_time: int | None
    _now_ms: int
    _offset: cython.longlong
    _unchecked: cython.bint

    def __init__(
        self,
        contract: Contract,
        catalog: Catalog,
        judge: ContractJudge,
        partition: int,
        generation: str,
        changelogs: Changelogs,
        open_references: Callable[[Contract, Catalog], list[ReferenceCheck]],
    ) -> None:
        self.why = ""
        self._contract = contract
        self._judge = judge
        self._partition = partition
        self._generation = generation
        self._changelogs = changelogs
        self._open_references = open_references
        self._references = open_references(contract, catalog)
        self._closed = threading.Event()
        self._backoff = Backoff(first=1.0, most=4.0)
        self._rebuilding = self._rebuilt = self._placement = self._read = self._witness = None
        self._rules, self._changes = [], []
        self._time = StreamTime()
        self._unchecked = False
        self._record_time, self._now_ms, self._offset = None, 0, 0
        self.ready()

    def adopt(self, contract: Contract, catalog: Catalog, judge: ContractJudge) -> bool:
        """Goes on under a new version of the contract; ask `ready` again before the next check.

        False means that nothing changed, and that the state must be closed and opened anew.
        """
        if _storage(contract) != _storage(self._contract) or not stream_paths(contract):
            return False
        previous, self._references = self._references, self._open_references(contract, catalog)
        for reference in previous:
            reference.close()
        self._contract, self._judge, self._read = contract, judge, None
        self.ready()
        return True

    def ready(self) -> bool:
        if self._read is None and not self._bind():
            return False
        if self._placement is not None and not self._placement.ready():
            self.why = self._placement.why
            return False
        return True

    def overdue(self) -> str:
        """Why a record has waited for a parent for longer than `reference_wait`, if one has."""
        for reference in self._references:
            if why := reference.overdue():
                return why
        return ""

    def _bind(self) -> bool:
        if self._contract.spec.keeps_state_by_key and self._rebuilt is None and not self._rebuild():
            return False
        if self._placement is not None:
            self._placement.topic.declare(self._contract.spec.key.partitioner)
        for reference in self._references:
            if not reference.ready:
                self.why = f"reading the values of {reference.parent_name}"
                return False
        fields = [reference.field for reference in self._references]
        self._rules = []
        for rule in [] if self._rebuilt is None else self._bound_rules(self._rebuilt):
            self._rules.append((rule.check, len(fields), len(fields) + len(rule.fields)))
            fields += rule.fields
        self._read = self._judge.reader(stream_paths(self._contract))
        self._witness = next((at for at, field in enumerate(fields) if field.always_read), None)
        return True

    def check(
        self,
        value: bytes | None,
        key: bytes | None,
        headers: Headers | None,
        record_time: int | None,
        now_ms: int,
        offset: cython.longlong = 0,
    ) -> list[Violation] | None:
        """None means that the record must wait: ask `ready`, and then again with the same one."""
        assert self._read is not None, "not ready"
        self._changes, self._record_time, self._now_ms = [], record_time, now_ms
        self._unchecked = False
        if offset != self._offset:  # the record that waited may have been skipped, or deleted
            self._offset = offset
            for reference in self._references:
                reference.move_on()
        violations: list[Violation] = []
        placement = self._placement
        if placement is not None and (misplaced := placement.check(key, offset)) is not None:
            if misplaced is WAIT:
                self.why = placement.why
                return None
            violations.append(misplaced)
            # This partition's state is not the key's, so its verdict could be wrong.
            if not self._only_warns(MISPLACED, key):
                return [self._explained(misplaced, key)]
        values: tuple[Any, ...] | None = None if value is None else self._read(value, headers)
        start: cython.Py_ssize_t
        end: cython.Py_ssize_t
        if values is not None and self._witness is not None and values[self._witness] is None:
            return [self._explained(one, key) for one in (*violations, _TOO_LARGE)]
        if values is not None and self._references:
            # A guess that is too early would make an orphan, so here the guess is the clock.
            by_ms = now_ms if record_time is None else min(record_time, now_ms)
            # Every reference is asked each time, so that their waits run side by side.
            answers = [ref.check(values[at], by_ms) for at, ref in enumerate(self._references)]
            for reference, answer in zip(self._references, answers, strict=True):
                if answer is None:
                    self.why = f"waiting for {reference.parent_name} to catch up"
                    return None
                violations += answer
            for reference in self._references:
                reference.move_on()
        if self._rebuilt is not None:
            memory, at_ms = self._rebuilt.memory, self._time.time_of(record_time, now_ms)
            for check, start, end in self._rules:
                own = None if values is None else values[start:end]
                violation, change = check(memory, own, key, at_ms)
                if violation is not None:
                    violations.append(violation)
                if change is not None:
                    self._changes.append(change)
            if key is None and placement is not None and placement.partitions > 1:
                self._need_key(violations)
        if not violations:
            return violations
        return [self._explained(violation, key) for violation in violations[:MAX_VIOLATIONS]]

    def accept(self, produce: Callable[..., None]) -> None:
        """The record last checked is being forwarded, in the transaction of `produce`."""
        if (rebuilt := self._rebuilt) is not None:
            changes, self._changes = self._changes, []
            time_ms = self._time.advance(self._record_time, self._now_ms)
            rebuilt.memory.accept(changes, time_ms, produce, rebuilt.topic, self._partition)

    def reject(self, produce: Callable[..., None]) -> None:
        """A record is being dead-lettered, in the transaction of `produce`."""
        self._changes = []
        for reference in self._references:
            reference.move_on()
        if self._unchecked:  # a full memory gains room only as its time moves on
            self._unchecked = False
            self.accept(produce)

    def commit(self) -> None:
        self._time.commit()
        if self._rebuilt is not None:
            self._rebuilt.memory.commit()

    def rollback(self) -> None:
        self._time.rollback()
        for reference in self._references:
            reference.move_on()
        if self._placement is not None:
            self._placement.rewind()
        if self._rebuilt is not None:
            if self._rebuilt.memory.changed and self._rebuilt.topic is not None:
                self._changelogs.repair(self._contract)
            self._rebuilt.memory.rollback()

    def close(self) -> None:
        self._closed.set()
        for reference in self._references:
            reference.close()
        self._rebuilding, self._rebuilt, self._references = None, None, []
        self._placement = None

    def _rebuild(self) -> bool:
        """Starts an attempt or takes its result, and tells whether the memory is here."""
        name = self._contract.name
        self.why = self.why or "rebuilding the state of its stream rules"
        if self._rebuilding is None and self._backoff.due(time.monotonic()):
            self._rebuilding = self._changelogs.rebuild(
                self._contract, self._partition, self._generation, self._closed
            )
        if self._rebuilding is None or not self._rebuilding.done():
            return False
        attempt, self._rebuilding = self._rebuilding, None
        if (error := attempt.exception()) is not None:
            # A rebuild sees no record, so no error's text can quote one.
            self.why = str(error) if isinstance(error, EnforcerError) else repr(error)
            log.warning("cannot rebuild stream state", contract=name, why=self.why)
            self._backoff.failed(time.monotonic())
            return False
        self._rebuilt = attempt.result()
        self._placement = self._rebuilt.placement
        return True

    def _bound_rules(self, rebuilt: Rebuilt) -> list[UniqueRule | TransitionsRule]:
        """A rule finds its entries by its tag, so the memory serves any version of the rules."""
        memory = rebuilt.memory
        rules = remembering_rules(self._contract, rebuilt.secrets)
        tags = set(memory.windows_ms)
        memory.windows_ms = {rule.tag: rule.window_ms for rule in rules}
        if tags != set(memory.windows_ms) and memory.retired_keys:
            log.warning(
                "some stream state no longer applies: a rule's fields, their pii marks or "
                "ENFORCER_MASK_KEY changed, a rule was removed, or ingress was recreated",
                contract=self._contract.name,
                partition=self._partition,
                keys=memory.retired_keys,
            )
        return rules

    def _need_key(self, violations: list[Violation]) -> None:
        """Without a key, a record's duplicate may be on any partition."""
        if self._changes and _NO_KEY.rule not in [violation.rule for violation in violations]:
            violations.append(_NO_KEY)

    def _explained(self, violation: Violation, key: bytes | None) -> Violation:
        explained = self._judge.violation(*violation[:4])
        if violation.rule != UNCHECKED:
            return explained
        self._unchecked = True
        # Where no verdict could have stopped the record, the lack of one does not either.
        stopping = [rule for rule in self._judge.unchecked if not self._only_warns(rule, key)]
        return explained._replace(action="quarantine" if stopping else "warn")

    def _only_warns(self, rule: str, key: bytes | None) -> bool:
        at_ms = self._now_ms if self._record_time is None else min(self._record_time, self._now_ms)
        return self._judge.enforcement.action(rule, key, at_ms) == "warn"


def stream_paths(contract: Contract) -> list[str]:
    """The fields that its stream rules read, in the order in which `check` takes them."""
    paths = [path for path, clause in contract.spec.fields.items() if clause.referenced]
    rules = remembering_rules(contract, Secrets(b""))
    return paths + [field.path for rule in rules for field in rule.fields]


def _storage(contract: Contract) -> tuple[object, ...]:
    """What decides whether there is a memory, which topic fills it, and where it is stored.

    A rule that comes to cover pii needs a rebuild too, which deletes its guessable entries.
    """
    private = [rule.rule for rule in remembering_rules(contract, Secrets(b"")) if rule.private]
    observing, topics = contract.spec.mode == "observe", contract.spec.topics
    source = topics.published if observing else topics.ingress
    return contract.spec.keeps_state_by_key, observing, source, private
