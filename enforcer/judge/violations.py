# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""Turns what the scanner and the rules found into a ruling. Only masks bring good records."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import cython

from enforcer.contract.contract import Contract
from enforcer.engine.faults import starred_path
from enforcer.formats.masks import Hidden, Unmaskable
from enforcer.judge.dispatch import Plan
from enforcer.judge.enforcement import Enforcement
from enforcer.judge.failures import RuleCheck, subscript
from enforcer.judge.keys import KeyCheck
from enforcer.judge.repeats.exposure import Exposure
from enforcer.judge.repeats.header_masks import MOST_SEARCHES, HeaderMasks, TooManySearches
from enforcer.judge.repeats.tombstones import Tombstones
from enforcer.judge.ruling import ruling_of
from enforcer.judge.verdict import Headers, Ruling, Violation
from enforcer.schema.debezium import KEYLESS_OPERATIONS
from enforcer.schema.paths import join, split_type
from enforcer.violation import Action
from enforcer.wire.resemblance import wire_hint

MAX_PATH_STEPS = 20

_TOMBSTONE = Ruling("forward")


@cython.final
@cython.cclass
class Explainer:
    read_by = cython.declare(object, visibility="readonly")
    _operation_slot: int | None
    _contract: Contract
    _enforcement: Enforcement
    _fixed_actions: dict[str, Action]
    _check_key: KeyCheck | None
    _exposure: Exposure
    _header_masks: HeaderMasks
    _tombstones: Tombstones | None
    _private: bool

    def __init__(
        self,
        contract: Contract,
        enforcement: Enforcement,
        check_key: KeyCheck | None,
        operation_slot: int | None = None,
        mask_key: bytes | None = None,
    ) -> None:
        self._operation_slot = operation_slot
        self._contract = contract
        self._enforcement = enforcement
        self._fixed_actions = enforcement.fixed_actions
        self._check_key = check_key
        self._exposure = Exposure(contract)
        self._header_masks = HeaderMasks(contract)
        self._tombstones = Tombstones(contract, mask_key) if contract.masks else None
        self._private = contract.has_pii
        self.read_by = lru_cache(1024)(contract.read_by)

    def conclude(
        self,
        plan: Plan,
        bad_key: Violation | None,
        broken: list[tuple[RuleCheck, str | None]] | None,
        value: bytes,
        start: int,
        key: bytes | None,
        headers: Headers | None,
        now_ms: int,
    ) -> Ruling:
        """For a valid datum that broke something, is masked, or has an unlisted schema."""
        writer, scanner = plan.writer, plan.scanner
        mask, findings = writer.mask, writer.findings
        found: list[Violation] = self.settled(findings, key, now_ms) if findings else []
        if found and found[0].action != "warn":
            return ruling_of(found, plan.ruling, readable=True)
        if key is None and (slot := self._operation_slot) is not None:
            bad_key = None if scanner.slots[slot] in KEYLESS_OPERATIONS else bad_key
        if bad_key is not None:
            found += self.settled([self.typed(plan.ruling, bad_key)], key, now_ms)
        hidden: list[Hidden] = []
        masked, faults = None, None
        if mask is not None:
            try:
                masked = mask(value, start, hidden)
            except Unmaskable as refusal:
                faults = refusal.faults
        if key and hidden and (repeated := self._exposure.find(key, hidden)):
            exposed = self._exposure.violation(repeated, writer, value, start)
            found += self.settled([exposed], key, now_ms)
            if self._tombstones is not None:
                self._tombstones.refused.add(key, exposed.path)
        identity = value if key is None else key
        for failure in scanner.failures:
            check = failure[0]
            found.append(check.violation(failure, self._action(check.rule, identity, now_ms)))
        for rule, error in broken or ():
            if not rule.reads_placeholder(scanner.slots):
                action = self._action(rule.rule, identity, now_ms)
                found.append(rule.violation(scanner.slots, error, action))
        rewritten = None
        if headers and hidden:
            try:
                rewritten = self._header_masks.apply(headers, hidden)
            except TooManySearches:
                found.append(self._unsearched())
        if mask is not None and not found and faults is None and rewritten is None:
            return plan.ruling.masked(masked)
        # This ruling has no `unmasked`, which keeps its record off the relay's fast paths.
        # Those would publish the headers as they came.
        ruling = ruling_of(found, plan.ruling, readable=True)
        if ruling.action not in ("forward", "warn"):
            return ruling
        if faults is not None:
            for path, *terms in faults:
                why = (self.read_by(path), self._enforcement.strictly)
                unlisted = Violation("schema.unlisted", path, terms[0], terms[1], *why)
                found.append(self.typed(plan.ruling, unlisted))
            return ruling_of(found, plan.ruling, readable=True)
        ruling.value, ruling.headers = masked, rewritten
        return ruling

    @cython.cfunc
    def _action(self, rule: str, identity: bytes, now_ms: int) -> Action:
        return self._fixed_actions.get(rule) or self._enforcement.action(rule, identity, now_ms)

    def _unsearched(self) -> Violation:
        expected = f"at most {MOST_SEARCHES:,} pairs of a header and a masked value to compare"
        return self.at([], f"{self._contract.format.name}.limit", expected, "more")

    def unreadable(
        self, plan: Plan, value: bytes, key: bytes | None, headers: Headers | None, now_ms: int
    ) -> Ruling:
        found = self.settled(plan.writer.findings, key, now_ms)
        if not found or found[0].action == "warn":
            why = self._contract.format.describe_fault(plan.scanner.fault, private=self._private)
            wire = self._contract.spec.wire
            hint = wire_hint(wire, value, headers, "value") if wire == "bare" else ""
            fault = self.at(plan.scanner.trail, why.rule, why.expected, why.observed + hint)
            found.append(self.typed(plan.ruling, fault))
        return ruling_of(found, plan.ruling, readable=False)

    def typed(self, ruling: Ruling, violation: Violation) -> Violation:
        """Starts the path with the record's event type, and names the readers within that type."""
        if ruling.type is None:
            return violation
        path = join(ruling.type, split_type(self._contract.schema.parsed, violation.path)[1])
        return violation._replace(path=path, read_by=self.read_by(path))

    def at(self, trail: list[Any], rule: str, expected: str, observed: str) -> Violation:
        """A fault in the bytes, at the steps that the scanner or the encoder took to it."""
        path = ""
        for step in trail[: -MAX_PATH_STEPS - 1 : -1]:
            # Where bytes are out of step, any map's key may be made of another field's.
            path += f".{step}" if isinstance(step, str) else subscript(step, self._private)
        path = path.lstrip(".") + "..." * (len(trail) > MAX_PATH_STEPS)
        read_by = self.read_by(starred_path(trail))
        return Violation(rule, path, expected, observed, read_by, self._enforcement.strictly)

    def tombstone(self, key: bytes | None, headers: Headers | None, now_ms: int) -> Ruling:
        found = []
        if self._contract.spec.tombstones == "quarantine":
            refusal = Violation("wire.tombstone", "", "a value", "a tombstone", self.read_by(""))
            found = self.settled([refusal], key, now_ms)
        stopped = found and found[0].action != "warn"
        if self._check_key and not stopped and (bad_key := self._check_key(key, headers, None)):
            found += self.settled([bad_key], key, now_ms)
        rewritten = None
        if self._tombstones is not None and not stopped:
            if key and (exposed := self._tombstones.exposure(key)):
                found += self.settled([exposed], key, now_ms)
            try:
                rewritten = self._tombstones.masked_headers(headers) if headers else None
            except TooManySearches:
                found.append(self._unsearched())
        if not found and rewritten is None:
            return _TOMBSTONE
        ruling = ruling_of(found, _TOMBSTONE, readable=False)
        ruling.headers = rewritten
        return ruling

    def settled(
        self, violations: Iterable[Violation], key: bytes | None, now_ms: int
    ) -> list[Violation]:
        settle = self._enforcement.settle
        return [Violation(*one[:5], settle(one, key, now_ms)) for one in violations]
