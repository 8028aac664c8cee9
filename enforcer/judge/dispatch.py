# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator"
"""The path of a conforming record: framing, the writer's plan, the scan and the rules.

It is compiled, and makes no Python object for a good record beyond the values that rules read.
Whatever has failed is handed to Python to be explained.
"""

from typing import Any

import cython

from enforcer.judge.verdict import SEVERITY, SchemaNeeded
from enforcer.wire.base import Misframed

COMPILED = cython.compiled
MAX_REMEMBERED_FRAMES = 2_000
MAX_REMEMBERED_BYTES = 64  # of each

_UNSEEN = cython.declare(object, object())


@cython.final
@cython.cclass
class Plan:
    """How to treat the records of one writer schema, or of one fault in the framing.

    `ruling` is for a record that shows nothing else. Without a scanner, that is every record.
    Where the writer has event types, the scan leaves a key of `by_type` in its first slot. That
    type's plan shares the scanner, and has its own `calls`. Where a record can fit several types,
    `alone` has a plan for each that a scan of the union would pass over.
    """

    ruling = cython.declare(object, visibility="readonly")
    scanner = cython.declare(object, visibility="readonly")
    writer = cython.declare(object, visibility="readonly")
    scan: Any
    slots: list[Any]
    plain: cython.bint
    calls: list[Any] | None
    by_type: dict[Any, Any] | None
    alone: dict[Any, Any] | None

    def __init__(
        self,
        ruling: Any,
        scanner: Any = None,
        writer: Any = None,
        plain: bool = True,
        calls: list[Any] | None = None,
        by_type: dict[Any, Any] | None = None,
        alone: dict[Any, Any] | None = None,
    ) -> None:
        self.alone = alone
        self.calls = calls
        self.by_type = by_type
        self.ruling = ruling
        self.scanner = scanner
        self.writer = writer
        self.plain = plain
        self.scan = None if scanner is None else scanner.scan
        self.slots = [] if scanner is None else scanner.slots


@cython.final
@cython.cclass
class Framing:
    """Finds the plan for a key or a value. Its body is then `inflated`, or begins at `start`.

    The wire is asked once about each prefix and each header, which keeps Python off this path.
    """

    start = cython.declare(cython.Py_ssize_t, visibility="readonly")
    inflated = cython.declare(object, visibility="readonly")
    wire = cython.declare(object, visibility="readonly")
    plans: dict[Any, Any]
    part: Any
    header: Any
    other_headers: tuple[Any, ...]
    prefix: bytes  # the latest that was met, and its ref
    prefix_ref: Any
    recent_prefixes: list[bytes]  # by their last byte
    recent_refs: list[Any]
    by_prefix: dict[Any, Any]
    by_header: dict[bytes, Any]
    missing: Any
    misframed: Any

    def __init__(
        self, wire: Any, part: Any, plans: dict[Any, Any], missing: Any, misframed: Any
    ) -> None:
        """`missing` gives a plan or None for a ref not in `plans`; `misframed` a refusal."""
        names = wire.id_headers(part)
        self.wire = wire
        self.part = part
        self.header = names[0] if len(names) == 1 else None
        self.other_headers = names if len(names) > 1 else ()
        self.plans = plans
        self.missing = missing
        self.misframed = misframed
        self.start = 0
        self.inflated = None
        self.prefix = b""
        self.prefix_ref = _UNSEEN
        self.recent_prefixes = [b""] * 256
        self.recent_refs = [_UNSEEN] * 256
        self.by_prefix = {}
        self.by_header = {}

    def buffer(self, data: bytes) -> Any:
        """What to scan from `start`, for the data last given to `find`."""
        return data if self.inflated is None else self.inflated

    @cython.ccall
    def find(self, data: bytes, headers: Any) -> Any:
        ref: Any = _UNSEEN
        header: Any = None
        memorable: cython.bint = True
        self.inflated = None
        if headers is not None and self.header is not None:
            for name, content in headers:
                if name == self.header and content is not None:
                    header = content
        elif headers is not None and self.other_headers:
            for name, _ in headers:
                memorable = memorable and name not in self.other_headers
        if header is not None:
            self.start = 0
            ref = self.by_header.get(header, _UNSEEN)
        elif memorable:
            self.start = len(self.prefix)
            if data.startswith(self.prefix):
                ref = self.prefix_ref
            elif len(data) >= self.start:
                # Event types take turns, and their ids nearly always differ in the last byte.
                last: cython.Py_ssize_t = data[self.start - 1]
                recent: bytes = self.recent_prefixes[last]
                if len(recent) == self.start and data.startswith(recent):
                    ref = self.recent_refs[last]
                else:
                    ref = self.by_prefix.get(self.prefix_key(data), _UNSEEN)
        if ref is _UNSEEN:
            frame = self.wire.unframe(data, headers, self.part)
            if type(frame) is Misframed:
                return self.misframed(frame, data, headers)
            ref, self.start, self.inflated = frame
            if memorable and self.inflated is None:
                self.remember(ref, data, header)
        plan = self.plans.get(ref)
        if plan is None:
            plan = self.missing(ref, data, headers)
        if plan is None:
            raise SchemaNeeded(self.part, ref)
        return plan

    @cython.cfunc
    def prefix_key(self, data: bytes) -> Any:
        """Stands for the bytes before `start`. A number is far cheaper to make and to hash."""
        if self.start > 7 or self.start > len(data):
            return data[: self.start]
        view: cython.p_const_uchar = data
        number: cython.longlong = 1
        i: cython.Py_ssize_t
        for i in range(self.start):
            number = number * 256 + view[i]
        return number

    def remember(self, ref: Any, data: bytes, header: Any) -> None:
        if len(self.by_prefix) + len(self.by_header) >= MAX_REMEMBERED_FRAMES:
            self.by_prefix.clear()
            self.by_header.clear()
        if header is None and self.start <= MAX_REMEMBERED_BYTES:
            self.prefix = data[: self.start]
            self.prefix_ref = self.by_prefix[self.prefix_key(data)] = ref
            if self.prefix:
                self.recent_prefixes[self.prefix[-1]] = self.prefix
                self.recent_refs[self.prefix[-1]] = ref
        elif header is not None and self.start == 0 and len(header) <= MAX_REMEMBERED_BYTES:
            self.by_header[header] = ref


@cython.final
@cython.cclass
class RuleCall:
    """A compiled rule, whose inputs are `count` of the scanner's slots from `first`."""

    rule: Any
    evaluate: Any
    first: cython.Py_ssize_t
    count: cython.Py_ssize_t
    uses_context: cython.bint

    def __init__(self, rule: Any, evaluate: Any, first: int, count: int, context: bool) -> None:
        self.rule = rule
        self.evaluate = evaluate
        self.first = first
        self.count = count
        self.uses_context = context

    @cython.cfunc
    def holds(self, slots: list[Any], context: Any) -> Any:
        first: cython.Py_ssize_t = self.first
        if self.count == 1:
            return self.evaluate(slots[first], context)
        if self.count == 2:
            return self.evaluate(slots[first], slots[first + 1], context)
        if self.count == 3:
            return self.evaluate(slots[first], slots[first + 1], slots[first + 2], context)
        return self.evaluate(*slots[first : first + self.count], context)


@cython.final
@cython.cclass
class Dispatcher:
    framing: Framing
    calls: list[Any]
    evaluation_error: Any
    check_key: Any
    explainer: Any

    def __init__(
        self,
        framing: Framing,
        calls: list[Any],
        evaluation_error: Any,
        check_key: Any,
        explainer: Any,
    ) -> None:
        self.framing = framing
        self.calls = calls
        self.evaluation_error = evaluation_error
        self.check_key = check_key
        self.explainer = explainer

    def judge(self, value: Any, key: Any, headers: Any, now_ms: Any) -> Any:
        if value is None:
            return self.explainer.tombstone(key, headers, now_ms)
        plan: Plan = self.framing.find(value, headers)
        if self.framing.inflated is None:
            return self.judge_datum(plan, value, self.framing.start, key, headers, now_ms)
        ruling = self.judge_datum(plan, self.framing.inflated, 0, key, headers, now_ms)
        if ruling.value is not None:  # a masked body, in a ruling that is not shared
            ruling.value = self.framing.wire.frame(ruling.schema_id, ruling.value)
        return ruling

    @cython.ccall
    def judge_datum(
        self, plan: Plan, value: Any, start: Any, key: Any, headers: Any, now_ms: Any
    ) -> Any:
        ruling = self.judge_as(plan, value, start, key, headers, now_ms)
        if plan.alone is None or not ruling.readable:
            return ruling
        # A consumer may take the record for any type that it fits, so the gravest ruling stands.
        for schema in plan.writer.other_types(value, start):
            if schema in plan.alone:
                other = self.judge_as(plan.alone[schema], value, start, key, headers, now_ms)
                ruling = other if SEVERITY[other.action] > SEVERITY[ruling.action] else ruling
        return ruling

    @cython.cfunc
    @cython.inline
    def judge_as(
        self, plan: Plan, value: Any, start: Any, key: Any, headers: Any, now_ms: Any
    ) -> Any:
        call: RuleCall
        if plan.scan is None:
            return plan.ruling
        failed: cython.Py_ssize_t = plan.scan(value, start, now_ms)
        if plan.by_type is not None:
            plan = plan.by_type[plan.slots[0]]
            if plan.scan is None:
                return plan.ruling
        if failed < 0:
            return self.explainer.unreadable(plan, value, key, headers, now_ms)
        bad_key = None if self.check_key is None else self.check_key(key, headers, plan.slots)
        broken: Any = None
        calls: list[Any] = self.calls if plan.calls is None else plan.calls
        for call in calls:
            error = None
            try:
                if call.holds(plan.slots, (now_ms, key, headers) if call.uses_context else None):
                    continue
            except self.evaluation_error as raised:
                error = str(raised)
            if broken is None:
                broken = []
            broken.append((call.rule, error))
        if failed == 0 and broken is None and bad_key is None and plan.plain:
            return plan.ruling
        return self.explainer.conclude(plan, bad_key, broken, value, start, key, headers, now_ms)


@cython.final
@cython.cclass
class Reader:
    """See `ContractJudge.reader`. Each writer keeps the scanner that `build` gives under `name`."""

    framing: Framing
    name: Any
    build: Any
    nested: list[Any]  # the slots whose paths have several `*`, and how many
    nothing: tuple[Any, ...]
    writer: Any  # the latest that was met, and its scanner
    scan: Any
    slots: list[Any]

    def __init__(self, framing: Any, name: Any, build: Any, nested: list[Any], slots: int) -> None:
        self.framing = framing
        self.name = name
        self.build = build
        self.nested = nested
        self.nothing = (None,) * slots
        self.writer = _UNSEEN

    def read(self, value: bytes, headers: Any) -> tuple[Any, ...]:
        plan: Plan = self.framing.find(value, headers)
        if plan.writer is not self.writer:
            reading = plan.writer.readers.get(self.name)
            if reading is None:
                reading = plan.writer.readers[self.name] = self.build(plan.writer.schema)
            self.writer, self.scan, self.slots = plan.writer, reading.scan, reading.slots
        body = value if self.framing.inflated is None else self.framing.inflated
        if self.scan(body, self.framing.start, 0) < 0:
            return self.nothing  # too many values to build
        slots: list[Any] = self.slots
        for slot, stars in self.nested:
            for _ in range(stars - 1 if slots[slot] else 0):
                slots[slot] = [item for items in slots[slot] for item in items or ()]
        return tuple(slots)
