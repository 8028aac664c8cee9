# cython: language_level=3
"""Turns what the scanner and the rules found into a ruling.

A valid record comes here only to be masked.
"""

cimport cython

from enforcer.judge.failures cimport FieldCheck, RuleCheck, subscript
from enforcer.judge.repeats.screening cimport suspects, suspects_in_headers

from functools import lru_cache

from enforcer.engine.faults import starred_path
from enforcer.formats.masks import Unmaskable
from enforcer.judge.fault_wording import FaultWording
from enforcer.judge.repeats.exposure import Exposure
from enforcer.judge.repeats.header_masks import MOST_SEARCHES, TooManySearches, masked_headers
from enforcer.judge.repeats.spellings import Speller
from enforcer.judge.repeats.tombstones import Tombstones
from enforcer.judge.ruling import ruling_of
from enforcer.judge.verdict import Violation
from enforcer.schema.debezium import KEYLESS_OPERATIONS
from enforcer.schema.paths import join, split_type
from enforcer.wire.resemblance import wire_hint

MAX_PATH_STEPS = 20

cdef object TOMBSTONE = Ruling("forward")


@cython.final
cdef class Explainer:
    def __cinit__(self, contract, enforcement, check_key, header_checks, operation_slot, mask_key):
        self.header_checks, self.operation_slot = header_checks, operation_slot
        self.contract = contract
        self.enforcement = enforcement
        self.fixed_actions = enforcement.fixed_actions
        self.check_key = check_key
        self.speller = Speller(contract.schema.parsed)
        self.units, self.exposure = self.speller.units, Exposure(contract, self.speller)
        self.tombstones = Tombstones(contract, mask_key) if contract.has_masks else None
        self.is_private, self.wording = contract.has_pii, FaultWording(contract)
        self.read_by = lru_cache(1024)(contract.read_by)

    cdef Ruling conclude(
        self, WriterPlan plan, bad_key, list bad_headers, list broken, bytes value,
        Py_ssize_t start, bytes key, headers, now_ms,
    ):
        """For a valid datum that broke something, is masked, or has an unlisted schema."""
        cdef list failure, likely, hidden = []
        writer, scanner, mask = plan.writer, plan.scanner, plan.mask
        cdef list found = self.settled(plan.findings, key, now_ms) if plan.findings else []
        if found and found[0].action != "warn":
            return ruling_of(found, plan.ruling, readable=True)
        if key is None and (slot := self.operation_slot) is not None:
            bad_key = None if scanner.slots[slot] in KEYLESS_OPERATIONS else bad_key
        if bad_key is not None:
            found += self.settled([self.typed(plan.ruling, bad_key)], key, now_ms)
        masked, faults = None, None
        if mask is not None:
            try:
                masked = mask(value, start, hidden)
            except Unmaskable as refusal:
                faults = self.unlisted(plan, refusal)
            if faults is not None and self.action("schema.unlisted", key, now_ms) == "warn":
                try:
                    hidden = []
                    masked = writer.waived_mask(value, start, hidden)
                    found += [one._replace(action="warn") for one in faults]
                    faults = None
                except Unmaskable as refusal:
                    faults = self.unlisted(plan, refusal)
        likely = suspects(self.units, key, hidden) if key else None
        if likely and (exposed := self.exposure.violation(key, likely, writer, value, start)):
            self.add_exposure(exposed, key, now_ms, found)
        identity = value if key is None else key
        for failure in scanner.failures:
            check = <FieldCheck?>failure[0]
            found.append(check.violation(failure, self.action(check.rule, identity, now_ms)))
        if bad_headers or broken:
            slots = scanner.slots
            found += self.explained(bad_headers, broken, slots, identity, key, headers, now_ms)
        rewritten = self.published_headers(headers, hidden, key, now_ms, found) if headers else None
        if mask is not None and not found and faults is None and rewritten is None:
            return plan.ruling.masked(masked)
        ruling = ruling_of(found, plan.ruling, readable=True)
        if ruling.action not in ("forward", "warn"):
            return ruling
        if faults is not None:
            return ruling_of(found + faults, plan.ruling, readable=True)
        ruling.value, ruling.headers = masked, rewritten
        return ruling

    cdef list explained(
        self, list bad_headers, list broken, list slots, bytes identity, bytes key, headers, now_ms
    ):
        """The violations of the headers' constraints and of the rules, with their actions."""
        cdef RuleCheck rule
        cdef list found = self.settled(bad_headers, key, now_ms) if bad_headers else []
        for rule, error in broken or ():
            if not rule.reads_placeholder(slots):
                action = self.action(rule.rule, identity, now_ms)
                lacking = rule.lacking_headers(slots, key, headers, now_ms)
                found.append(rule.violation(slots, error, action, lacking))
        return found

    cdef object published_headers(self, headers, list hidden, bytes key, now_ms, list found):
        """The headers under their own masks, and without the masked values that they repeat.

        None if they stay as they are. `hidden` are the fields' masked values. What stands in the
        way of publishing is added to `found`.
        """
        cdef list likely, own = None, replaced
        if self.header_checks is not None and self.header_checks.has_masks:
            replaced = []
            own = self.header_checks.masked(headers, replaced)
            likely = suspects(self.units, key, replaced) if key else None
            if likely and (exposed := self.exposure.of_headers(key, likely)):
                self.add_exposure(exposed, key, now_ms, found)
            headers, hidden = headers if own is None else own, hidden + replaced
        if not hidden or not (likely := suspects_in_headers(self.units, headers, hidden)):
            return own
        spellings = [spelled for one in likely for spelled in self.speller.of(one)]
        try:
            return masked_headers(headers, spellings, self.is_final) or own
        except TooManySearches:
            found.append(self.unsearched())

    def is_final(self, name, content):
        """Whether a header holds what its mask wrote, or a type's name, and so repeats nothing."""
        if self.header_checks is not None and self.header_checks.is_masked(name):
            return True
        types = self.contract.type_header
        return types is not None and types.names_a_type(name, content)

    cdef int add_exposure(self, exposed, bytes key, now_ms, list found) except -1:
        if exposed.rule not in [one.rule for one in found]:
            found += self.settled([exposed], key, now_ms)
            self.tombstones.refused.add(key, exposed.path)
        return 0

    cdef object action(self, str rule, bytes identity, now_ms):
        return self.fixed_actions.get(rule) or self.enforcement.action(rule, identity, now_ms)

    def unlisted(self, WriterPlan plan, refusal):
        """The violations of a record that can't be masked."""
        found = []
        for path, expected, observed in refusal.faults:
            if refusal.trail:
                observed = self.wording.unmasked(refusal.trail)
            why = (self.read_by(path), self.enforcement.strictly)
            unlisted = Violation("schema.unlisted", path, expected, observed, *why)
            found.append(self.typed(plan.ruling, unlisted))
        return found

    def unsearched(self):
        expected = f"at most {MOST_SEARCHES:,} pairs of a header and a masked value to compare"
        return self.at([], f"{self.contract.format.name}.limit", expected, "more")

    cdef object unreadable(self, WriterPlan plan, bytes value, bytes key, headers, now_ms):
        found = self.settled(plan.findings, key, now_ms)
        if not found or found[0].action == "warn":
            why = self.wording.describe(plan.scanner.fault, plan.scanner.trail)
            wire = self.contract.spec.wire
            hint = wire_hint(wire, value, headers, "value") if wire == "bare" else ""
            fault = self.at(plan.scanner.trail, why.rule, why.expected, why.observed + hint)
            if plan.scanner.fault.rule == "unchecked" and fault.action == "halt":
                fault = fault._replace(action="quarantine")  # a halt answers a producer's fault
            found.append(self.typed(plan.ruling, fault))
        return ruling_of(found, plan.ruling, readable=False)

    def typed(self, ruling, violation):
        """Starts the path with the record's event type, and names the readers within that type."""
        if ruling.type is None:
            return violation
        path = join(ruling.type, split_type(self.contract.schema.parsed, violation.path)[1])
        return violation._replace(path=path, read_by=self.read_by(path))

    def at(self, list trail, rule, expected, observed):
        """A fault in the bytes, at the steps that the scanner or the encoder took to it."""
        path = ""
        for step in trail[: -MAX_PATH_STEPS - 1 : -1]:
            # Where bytes are out of step, any map's key may be made of another field's.
            path += f".{step}" if isinstance(step, str) else subscript(step, self.is_private)
        path = path.lstrip(".") + "..." * (len(trail) > MAX_PATH_STEPS)
        read_by = self.read_by(starred_path(trail))
        action = self.fixed_actions[rule] if rule.endswith(":embeds") else self.enforcement.strictly
        return Violation(rule, path, expected, observed, read_by, action)

    cdef object tombstone(self, list bad_headers, list broken, bytes key, headers, now_ms):
        cdef list found = []
        if self.contract.spec.tombstones == "quarantine":
            refusal = Violation("wire.tombstone", "", "a value", "a tombstone", self.read_by(""))
            found = self.settled([refusal], key, now_ms)
        stopped = bool(found) and found[0].action != "warn"
        if self.check_key and not stopped and (bad_key := self.check_key(key, headers, None)):
            found += self.settled([bad_key], key, now_ms)
        if (bad_headers or broken) and not stopped:
            found += self.explained(bad_headers, broken, [], key, key, headers, now_ms)
        rewritten = None
        if self.tombstones is not None and not stopped:
            if key and (exposed := self.tombstones.exposure(key)):
                found += self.settled([exposed], key, now_ms)
            if headers:
                rewritten = self.published_headers(headers, [], key, now_ms, found)
            try:
                if left := headers if rewritten is None else rewritten:
                    rewritten = self.tombstones.masked_headers(left, self.is_final) or rewritten
            except TooManySearches:
                found.append(self.unsearched())
        if not found and rewritten is None:
            return TOMBSTONE
        ruling = ruling_of(found, TOMBSTONE, readable=False)
        ruling.headers = rewritten
        return ruling

    def settled(self, violations, key, now_ms):
        settle = self.enforcement.settle
        return [Violation(*one[:5], settle(one, key, now_ms)) for one in violations]
