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
from enforcer.relay.state.placement import PlacementWatch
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


@cython.cclass
class PartitionState:
    """No method blocks. `check` proposes, `accept` stages, and `commit` or `rollback` decides."""

    why = cython.declare(str, visibility="readonly")  # while it is not ready, or a reference waits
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
    _placement: PlacementWatch | None
    _until_placement: cython.int  # how many keys to let by before it sees another
    _read: Callable[..., tuple[Any, ...]] | None
    _witness: int | None  # a value that is None only if the reader gave up
    # Of the record last checked: what it changes, its own time and the wall clock.
    _changes: list[Change]
    _record_time: int | None
    _now_ms: int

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
        self._until_placement = 0
        self._record_time, self._now_ms = None, 0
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
        if self._read is not None:
            return True
        if _remembers(self._contract) and self._rebuilt is None and not self._rebuild():
            return False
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
    ) -> list[Violation] | None:
        """None means that a reference must wait: ask again later, with the same record."""
        assert self._read is not None, "not ready"
        self._changes, self._record_time, self._now_ms = [], record_time, now_ms
        values: tuple[Any, ...] | None = None if value is None else self._read(value, headers)
        start: cython.Py_ssize_t
        end: cython.Py_ssize_t
        if values is not None and self._witness is not None and values[self._witness] is None:
            return [self._explained(_TOO_LARGE)]
        violations: list[Violation] = []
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
            if self._placement is not None and key is not None:
                self._until_placement -= 1
                if self._until_placement <= 0:
                    self._until_placement = self._placement.see(key)
        if not violations:
            return violations
        return [self._explained(violation) for violation in violations[:MAX_VIOLATIONS]]

    def accept(self, produce: Callable[..., None]) -> None:
        """The record last checked is being forwarded, in the transaction of `produce`."""
        if (rebuilt := self._rebuilt) is not None:
            changes, self._changes = self._changes, []
            time_ms = self._time.advance(self._record_time, self._now_ms)
            rebuilt.memory.accept(changes, time_ms, produce, rebuilt.topic, self._partition)

    def commit(self) -> None:
        self._time.commit()
        if self._rebuilt is not None:
            self._rebuilt.memory.commit()

    def rollback(self) -> None:
        self._time.rollback()
        for reference in self._references:
            reference.move_on()
        if self._rebuilt is not None:
            if self._rebuilt.memory.changed and self._rebuilt.topic is not None:
                self._changelogs.repair(self._contract)
            self._rebuilt.memory.rollback()

    def close(self) -> None:
        self._closed.set()
        for reference in self._references:
            reference.close()
        self._rebuilding, self._rebuilt, self._references = None, None, []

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
        if self._rebuilt.partitions > 1:
            self._placement = PlacementWatch(name, self._partition, self._rebuilt.partitions)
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

    def _explained(self, violation: Violation) -> Violation:
        if violation.rule == UNCHECKED:
            log.warning(
                "forwarding unchecked", contract=self._contract.name, why=violation.observed
            )
        return self._judge.violation(*violation[:4])


def stream_paths(contract: Contract) -> list[str]:
    """The fields that its stream rules read, in the order in which `check` takes them."""
    paths = [path for path, clause in contract.spec.fields.items() if clause.referenced]
    rules = remembering_rules(contract, Secrets(b""))
    return paths + [field.path for rule in rules for field in rule.fields]


def _remembers(contract: Contract) -> bool:
    return bool(contract.spec.stream.unique or contract.spec.stream.transitions)


def _storage(contract: Contract) -> tuple[object, ...]:
    """What decides whether there is a memory, which topic fills it, and where it is stored.

    A rule that comes to cover pii needs a rebuild too, which deletes its guessable entries.
    """
    private = [rule.rule for rule in remembering_rules(contract, Secrets(b"")) if rule.private]
    observing, topics = contract.spec.mode == "observe", contract.spec.topics
    source = topics.published if observing else topics.ingress
    return _remembers(contract), observing, source, private
