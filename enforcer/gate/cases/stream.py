"""The cases of one file as the records of one partition."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.contract.headers.event_types import records_of
from enforcer.errors import EnforcerError
from enforcer.formats.base import MISSING
from enforcer.gate.cases.headers import case_headers, without_headers
from enforcer.gate.cases.model import Case, CaseList
from enforcer.judge.unframed import UnframedJudge, Unwritable
from enforcer.judge.verdict import Headers, Ruling, Violation
from enforcer.rules.stream.events import Event, Events
from enforcer.rules.stream.memory import Change, Memory
from enforcer.rules.stream.rows import RowRule, RowTransitions
from enforcer.rules.stream.rules import Secrets, remembering_rules
from enforcer.rules.stream.values import FieldValues
from enforcer.rules.values import plain
from enforcer.schema.debezium import is_placeholder
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Record
from enforcer.schema.paths import find
from enforcer.text.spelling import suggestion

_PASSING = ("forward", "warn")


class BadCase(EnforcerError):
    """The case doesn't describe a record of this contract."""


class StreamOutcome(NamedTuple):
    violations: tuple[Violation, ...]
    unchecked: frozenset[str]


class CaseStream:
    def __init__(self, contract: Contract, cases: CaseList, now_ms: int) -> None:
        self._contract, self._cases = contract, cases
        self._unframed = UnframedJudge.of(contract)
        self._judge = self._unframed.judge
        self._rules = remembering_rules(contract, Secrets(b""))
        self._memory = Memory({tag: rule.window_ms for rule in self._rules for tag in rule.tags})
        self._events = Events(contract)
        self._read_event = self._judge.reader(self._events.paths)
        self._known = {path: set(map(str, known)) for path, known in cases.references.items()}
        # Where the contract refers to itself, the records of earlier cases are parents too.
        self._own_targets = {
            path: clause.referenced[1]
            for path, clause in contract.spec.fields.items()
            if path in self._known and clause.referenced and clause.referenced[0] == contract.name
        }
        self._readers = [self._judge.reader([one.path for one in r.fields]) for r in self._rules]
        self._time_ms = now_ms
        self._type_header: Headers | None = None  # of the case at hand, to read its record again
        self._advance(cases.at)
        self._never_checked = set(self._judge.unchecked) - {
            *(rule.rule for rule in self._rules),
            *(f"{path}:references" for path in cases.references),
        }

    def judge(self, case: Case) -> StreamOutcome:
        """Raises `BadCase`. A record that would be forwarded is remembered, as in the relay."""
        self._advance(case.at)
        headers, case = case_headers(self._cases, case), without_headers(self._cases, case)
        self._unframed.unknown_fields.clear()
        try:
            case, headers, named = self._typed(case, headers)
            value = None
            if case.record is not None:
                value = self._unframed.value_bytes(self._record(case), named)
            self._refuse_unknown_fields()
            given = case.key if "key" in case.model_fields_set else self._implied_key(value)
            key = self._unframed.key_bytes(given)
        except Unwritable as refused:
            with suppress(Unwritable):
                if "key" in case.model_fields_set:
                    self._follow_letter(None, self._unframed.key_bytes(case.key))
            return StreamOutcome(refused.ruling.violations, frozenset())
        ruling = self._unframed.written(value, self._time_ms, key, headers, named)
        if ruling.action in _PASSING:
            ruling = self._in_stream(ruling, value, None if key is MISSING else key)
        if ruling.action not in _PASSING:
            self._follow_letter(value if ruling.readable else None, None if key is MISSING else key)
        skipped = set(self._unframed.unchecked_with(key, headers)) - set(self._judge.unchecked)
        return StreamOutcome(ruling.violations, frozenset(skipped | self._never_checked))

    def _typed(
        self, case: Case, headers: Headers | None
    ) -> tuple[Case, Headers | None, Record | None]:
        """Under a `type_header`, a case may name its type in `type` or in that header."""
        values, types = self._contract.type_header, records_of(self._contract.schema.parsed)
        if values is None:
            return case, headers, None
        named = None if case.type is None else self._event_type(case.type)
        if named and headers is not None and not values.contents_in(headers):
            headers = [*headers, values.header_for(named)]
        if case.record is None:
            return case, headers, None
        if headers is not None:
            named = self._unframed.type_named(named and (named.full_name, {}), headers)
        if named is None and len(types) > 1:
            raise BadCase(f"give its `type`, or the header {values.name}")
        named = named or types[0]
        self._type_header = [values.header_for(named)]
        return case.model_copy(update={"type": named.full_name}), headers, named

    def _advance(self, at: datetime | timedelta | None) -> None:
        if isinstance(at, timedelta):
            self._time_ms += clock.milliseconds(at)
        elif at is not None:
            self._time_ms = round(at.timestamp() * 1000)

    def _record(self, case: Case) -> Any:
        base, named = self._cases.base, None
        if case.type is not None:
            named = self._event_type(case.type)
            # One base serves every type, so each takes only its own fields from it.
            base = {one.name: base[one.name] for one in named.fields if one.name in base}
        record = copy.deepcopy(_merged(base, case.record))
        for path in case.without:
            *above, last = path.split(".")
            holder = record
            for step in above:
                holder = holder.get(step) if isinstance(holder, dict) else None
            if not isinstance(holder, dict) or holder.pop(last, MISSING) is MISSING:
                raise BadCase(f"`without` names {path}, which the record doesn't have")
        whole = self._contract.schema.parsed
        if self._contract.format.keyed_by_name:
            # Such a body has no place for its type's name, so the writer's schema gives it.
            self._unframed.written_with(named or whole)
            return record
        return record if named is None or named is whole else (named.full_name, record)

    def _event_type(self, name: str) -> Record:
        types = [
            one for one in branches_of(self._contract.schema.parsed) if isinstance(one, Record)
        ]
        found = [one for one in types if name in (one.full_name, one.name)]
        if len(found) != 1:
            hint = suggestion(name, (one.name for one in types))
            raise BadCase(f"{name} is not the name of one of the contract's types{hint}")
        return found[0]

    def _refuse_unknown_fields(self) -> None:
        """A serializer would drop a misspelt field, and the case would test `base` again."""
        if unknown := sorted(self._unframed.unknown_fields):
            hint = suggestion(unknown[0], self._unframed.field_names)
            raise BadCase(f"the schema has no field {', '.join(unknown)}{hint}")

    def _implied_key(self, value: bytes | None) -> Any:
        path = self._contract.spec.key.equals
        if path is None or value is None or self._contract.key_schema is not None:
            return MISSING
        return next(self._values(path, value), MISSING)

    def _values(self, path: str, value: bytes) -> Iterator[Any]:
        """As a person writes them: a decimal with its point, and not as its unscaled integer."""
        target = find(self._contract.schema.parsed, path)
        [read] = self._judge.reader([path])(value, self._type_header)
        for _, one in FieldValues(self._contract, path).each(read):
            yield plain(target.nodes[0])(one) if target and len(target.nodes) == 1 else one

    def _in_stream(self, ruling: Ruling, value: bytes | None, key: bytes | None) -> Ruling:
        found: list[Violation] = []
        changes: list[Change] = []
        event = self._event(value)
        own = {
            path: set() if value is None else set(map(str, self._values(target, value)))
            for path, target in self._own_targets.items()
        }
        if value is not None and event.operation != "d":
            for path, known in self._known.items():
                expected = f"a value of {self._contract.spec.fields[path].references}"
                found += (
                    Violation(f"{path}:references", path, expected, str(one))
                    for one in self._values(path, value)
                    if str(one) not in known and str(one) not in own.get(path, ())
                    if not (self._contract.spec.cdc and is_placeholder(one))
                )
        for rule, read in zip(self._rules, self._readers, strict=True):
            values = None if value is None else read(value, self._type_header)
            if isinstance(rule, RowRule):
                violation, proposed = rule.propose(self._memory, values, key, self._time_ms, event)
                changes += proposed
            else:
                violation, change = rule.check(self._memory, values, key, self._time_ms)
                changes += [change] if change else []
            found += [violation] if violation else []
        explained = [self._judge.violation(*one[:4]) for one in found]
        ruling = self._judge.amend(ruling, explained, key, self._time_ms)
        if ruling.action in _PASSING:
            self._remember(changes)
            for path, values_of_row in own.items():
                self._known[path] |= values_of_row
        return ruling

    def _follow_letter(self, value: bytes | None, key: bytes | None) -> None:
        if self._contract.spec.key.order == "strict":
            return
        for rule, read in zip(self._rules, self._readers, strict=True):
            if isinstance(rule, RowTransitions):
                values = None if value is None else read(value, self._type_header)
                event = self._event(value)
                self._remember(rule.follow(self._memory, values, key, self._time_ms, event))

    def _event(self, value: bytes | None) -> Event:
        if value is None:
            return self._events.of(None)
        return self._events.of(
            self._read_event(value, self._type_header) if self._events.paths else ()
        )

    def _remember(self, changes: list[Change]) -> None:
        self._memory.accept(changes, self._time_ms, produce=None, topic=None, partition=None)
        self._memory.commit()


def _merged(base: Any, own: Any) -> Any:
    """Mappings merge at every depth. Anything else is replaced."""
    if not isinstance(base, dict) or not isinstance(own, dict):
        return own
    return base | {key: _merged(base.get(key), value) for key, value in own.items()}
