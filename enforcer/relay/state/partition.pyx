# cython: language_level=3
"""The stream rules of one partition, in step with the relay's transactions."""

from libc.stdint cimport int64_t

from enforcer.rules.stream.memory cimport Memory
from enforcer.rules.stream.rules cimport RememberingRule
from enforcer.rules.stream.time cimport StreamTime

import threading
import time

import structlog

from enforcer.backoff import Backoff
from enforcer.errors import EnforcerError
from enforcer.judge.headers import REPLAY
from enforcer.judge.verdict import MAX_VIOLATIONS, Violation
from enforcer.relay.state.placement import MISPLACED, WAIT
from enforcer.relay.state.references import Child
from enforcer.rules.stream.events import Event, Events
from enforcer.rules.stream.rows import RowTransitions
from enforcer.rules.stream.rules import UNCHECKED, Secrets, remembering_rules

log = structlog.get_logger()

_TOO_LARGE = Violation(UNCHECKED, "", "stream rules checked", "too many values to read")
_NO_EVENT = Event()
_NO_KEY = Violation(
    "key.missing", "", "a key, which stream.unique needs on a topic of several partitions", "no key"
)


cdef class PartitionState:
    """No method blocks. `check` proposes, `accept` stages, and `commit` or `rollback` decides."""

    cdef readonly str why  # while it is not ready, or a record waits
    cdef object _contract, _judge, _partition, _generation, _changelogs, _open_references
    cdef list _references
    cdef object _closed, _backoff
    cdef object _rebuilding  # the future of a rebuild that is under way
    cdef Memory _memory  # None until it is rebuilt, and where no rule remembers anything
    cdef object _secrets, _placement
    cdef object _changelog  # its topic, or None while observing
    cdef list _rules
    cdef StreamTime _time
    cdef object _read  # gives the values at `stream_paths`; None until it is ready
    cdef object _events  # None unless a rule reads a table
    cdef object _witness  # the position of a value that is None only if the reader gave up
    # Of the record last checked: what it changes, its own time, the wall clock, its offset, and
    # whether a rule could not be checked.
    cdef list _changes
    cdef object _record_time
    cdef int64_t _now_ms, _offset
    cdef bint _unchecked
    cdef object _values, _headers  # for `_child`, which only a missing parent calls for

    def __init__(
        self, contract, catalog, judge, partition, generation, changelogs, open_references
    ):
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
        self._rules, self._changes = [], []
        self._time = StreamTime()
        self.ready()

    def adopt(self, contract, catalog, judge):
        """Goes on under a new version of the contract; ask `ready` again before the next check.

        False means that nothing changed, and that the state must be closed and opened anew.
        """
        if _storage(contract) != _storage(self._contract) or not has_state(contract):
            return False
        previous, self._references = self._references, self._open_references(contract, catalog)
        for reference in previous:
            reference.close()
        self._contract, self._judge, self._read = contract, judge, None
        self.ready()
        return True

    @property
    def placement(self):
        return self._placement

    def ready(self):
        if self._read is None and not self._bind():
            return False
        if self._placement is not None and not self._placement.ready():
            self.why = self._placement.why
            return False
        return True

    def overdue(self):
        """Why a record has waited for a parent for longer than `reference_wait`, if one has."""
        for reference in self._references:
            if why := reference.overdue():
                return why
        return ""

    cdef bint _bind(self) except -1:
        if self._contract.spec.keeps_state_by_key and self._memory is None and not self._rebuild():
            return False
        if self._placement is not None:
            self._placement.topic.declare(self._contract.spec.key.partitioner)
        for reference in self._references:
            if not reference.ready:
                self.why = f"reading the values of {reference.parent_name}"
                return False
        fields = [reference.field for reference in self._references]
        self._rules = [] if self._memory is None else self._bound_rules()
        for rule in self._rules:
            fields += rule.fields
        paths = stream_paths(self._contract)
        self._read = self._judge.reader(paths) if paths else _read_nothing
        witnesses = [at for at, field in enumerate(fields) if field.always_read]
        self._witness = witnesses[0] if witnesses else None
        self._events = Events(self._contract) if paths and self._contract.spec.cdc else None
        return True

    def check(self, value, bytes key, headers, record_time, int64_t now_ms, int64_t offset=0):
        """None means that the record must wait: ask `ready`, and then again with the same one."""
        assert self._read is not None, "not ready"
        self._changes, self._record_time, self._now_ms = [], record_time, now_ms
        self._unchecked = False
        if offset != self._offset:  # the record that waited may have been skipped, or deleted
            self._offset = offset
            for reference in self._references:
                reference.move_on()
        cdef list violations = []
        placement = self._placement
        if placement is not None and (misplaced := placement.check(key, offset)) is not None:
            if misplaced is WAIT:
                self.why = placement.why
                return None
            violations.append(misplaced)
            # This partition's state is not the key's, so its verdict could be wrong.
            if not self._only_warns(MISPLACED, key):
                return [self._explained(misplaced, key)]
        cdef tuple values = None if value is None else self._read(value, headers)
        if values is not None and self._witness is not None and values[self._witness] is None:
            return [self._explained(one, key) for one in (*violations, _TOO_LARGE)]
        if values is not None and self._references:
            # A guess that is too early would make an orphan, so here the guess is the clock.
            by_ms = now_ms if record_time is None else min(record_time, now_ms)
            # Every reference is asked each time, so that their waits run side by side.
            self._values, self._headers, child = values, headers, self._child
            answers = [
                ref.check(values[at], by_ms, child) for at, ref in enumerate(self._references)
            ]
            for reference, answer in zip(self._references, answers, strict=True):
                if answer is None:
                    self.why = reference.why
                    return None
                violations += answer
            for reference in self._references:
                reference.move_on()
        if self._memory is not None:
            event = self._event(values, headers)
            self._check_rules(values, key, event, violations)
            if key is None and placement is not None and placement.partitions > 1:
                if event is _NO_EVENT or event.operation != "t":
                    self._need_key(violations)
        if not violations:
            return violations
        return [self._explained(violation, key) for violation in violations[:MAX_VIOLATIONS]]

    def _child(self):
        return Child(self._event(self._values, self._headers), self._partition, self._offset)

    cdef _event(self, tuple values, headers):
        if self._events is None:
            return _NO_EVENT
        replayed = bool(headers) and REPLAY in [header[0] for header in headers]
        return self._events.of(values, replayed)

    cdef _check_rules(self, tuple values, bytes key, event, list violations):
        cdef int64_t at_ms = self._time.time_of(self._record_time, self._now_ms)
        cdef Py_ssize_t start, end = len(self._references)
        for rule in self._rules:
            start, end = end, end + len(rule.fields)
            own = None if values is None else values[start:end]
            if isinstance(rule, RememberingRule):
                violation, change = (<RememberingRule>rule).check(self._memory, own, key, at_ms)
                if change is not None:
                    self._changes.append(change)
            else:
                violation, changes = rule.propose(self._memory, own, key, at_ms, event)
                self._changes += changes
            if violation is not None:
                violations.append(violation)

    def accept(self, produce):
        """The record last checked is being forwarded, in the transaction of `produce`."""
        cdef Memory memory = self._memory
        if memory is not None:
            changes, self._changes = self._changes, []
            time_ms = self._time.advance(self._record_time, self._now_ms)
            memory.accept(changes, time_ms, produce, self._changelog, self._partition)

    def follow_letter(self, produce, value, bytes key, headers, record_time, now_ms):
        """Goes before `reject`, unless the key waits behind the letter.

        The database has made a change that is dead-lettered, and its next one starts from there.
        `value` is None if it is unreadable.
        """
        if self._read is None or not self._rules or type(self._rules[-1]) is not RowTransitions:
            return
        cdef tuple values = None if value is None else self._read(value, headers)
        if values is not None and values.count(None) == len(values):  # too many values to read
            values = None
        at = len(self._references) + sum([len(rule.fields) for rule in self._rules[:-1]])
        own = None if values is None else values[at : at + 1]
        event, at_ms = self._event(values, headers), self._time.time_of(record_time, now_ms)
        changes = self._rules[-1].follow(self._memory, own, key, at_ms, event)
        if changes:
            time_ms = self._time.latest
            self._memory.accept(changes, time_ms, produce, self._changelog, self._partition)

    def note_letter(self, offset):
        """The record at this offset will not be published, so it is nobody's parent."""
        for reference in self._references:
            reference.note_letter(self._partition, offset)

    def reject(self, produce):
        """A record is being dead-lettered, in the transaction of `produce`."""
        self._changes = []
        for reference in self._references:
            reference.move_on()
        if self._unchecked:  # a full memory gains room only as its time moves on
            self._unchecked = False
            self.accept(produce)

    def commit(self):
        self._time.commit()
        if self._memory is not None:
            self._memory.commit()

    def rollback(self):
        self._time.rollback()
        for reference in self._references:
            reference.move_on()
        if self._placement is not None:
            self._placement.rewind()
        if self._memory is not None:
            if self._memory.changed and self._changelog is not None:
                self._changelogs.repair(self._contract)
            self._memory.rollback()

    def close(self):
        self._closed.set()
        for reference in self._references:
            reference.close()
        self._rebuilding, self._memory, self._references = None, None, []
        self._placement = None

    cdef bint _rebuild(self) except -1:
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
        rebuilt = attempt.result()
        self._memory, self._secrets = rebuilt.memory, rebuilt.secrets
        self._changelog, self._placement = rebuilt.topic, rebuilt.placement
        return True

    cdef list _bound_rules(self):
        """A rule finds its entries by its tag, so the memory serves any version of the rules."""
        memory = self._memory
        rules = remembering_rules(self._contract, self._secrets)
        tags = set(memory.windows_ms)
        memory.windows_ms = {tag: rule.window_ms for rule in rules for tag in rule.tags}
        if tags != set(memory.windows_ms) and memory.retired_keys:
            log.warning(
                "some stream state no longer applies: a rule's fields, their pii marks or "
                "ENFORCER_MASK_KEY changed, a rule was removed, or ingress was recreated",
                contract=self._contract.name,
                partition=self._partition,
                keys=memory.retired_keys,
            )
        return rules

    cdef _need_key(self, list violations):
        """Without a key, a record's duplicate may be on any partition."""
        if self._changes and _NO_KEY.rule not in [violation.rule for violation in violations]:
            violations.append(_NO_KEY)

    cdef _explained(self, violation, bytes key):
        explained = self._judge.violation(*violation[:4])
        if violation.rule != UNCHECKED:
            return explained
        self._unchecked = True
        # Where no verdict could have stopped the record, the lack of one does not either.
        stopping = [rule for rule in self._judge.unchecked if not self._only_warns(rule, key)]
        return explained._replace(action="quarantine" if stopping else "warn")

    cdef bint _only_warns(self, rule, bytes key) except -1:
        at_ms = self._now_ms if self._record_time is None else min(self._record_time, self._now_ms)
        return self._judge.enforcement.action(rule, key, at_ms) == "warn"


def stream_paths(contract):
    """The fields that its stream rules read, in the order in which `check` takes them."""
    paths = [path for path, clause in contract.spec.fields.items() if clause.referenced]
    rules = remembering_rules(contract, Secrets(b""))
    paths += [field.path for rule in rules for field in rule.fields]
    return paths and paths + Events(contract).paths


def _read_nothing(value, headers):
    return ()


def has_state(contract):
    return contract.spec.keeps_state_by_key or bool(stream_paths(contract))


def _storage(contract):
    """What decides whether there is a memory, which topic fills it, and where it is stored.

    A rule that comes to cover pii needs a rebuild too, which deletes its guessable entries.
    """
    private = [rule.rule for rule in remembering_rules(contract, Secrets(b"")) if rule.private]
    observing, topics = contract.spec.mode == "observe", contract.spec.topics
    source = topics.published if observing else topics.ingress
    return contract.spec.keeps_state_by_key, contract.spec.has_changelog, observing, source, private
