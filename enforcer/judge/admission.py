"""Decides on a writer schema for a contract's values, and prepares what its records need."""

from functools import partial
from itertools import islice

from enforcer.contract.contract import Contract
from enforcer.contract.evolution import is_listed, schema_findings, unlisted_types
from enforcer.formats.masks import Unmaskable
from enforcer.judge.checks import Checks
from enforcer.judge.enforcement import Enforcement
from enforcer.judge.unlisted_fields import UnlistedFields
from enforcer.judge.vanished import DROPPED, VanishedFields
from enforcer.judge.verdict import Violation
from enforcer.judge.writers import Writer
from enforcer.rules.values import shortened
from enforcer.schema.compatibility import Mismatch
from enforcer.schema.debezium import is_metadata
from enforcer.schema.events import bracketed, event_types, type_steps
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Record, Schema, Union
from enforcer.schema.paths import find
from enforcer.schema.resolution import pair_branch

MAX_FINDINGS = 200

_KNOWN_FIELDS = (
    "only fields that the contract knows, as it has masks "
    "(`enforcer pull` adds this one, and `unlisted_fields` lets new ones pass)"
)
_WANTED = {
    "schema.backward": "a schema that can read older schemas' records",
    "schema.forward": "a schema whose records older schemas can read",
}


class Admission:
    def __init__(
        self, contract: Contract, checks: Checks, enforcement: Enforcement, mask_key: bytes | None
    ) -> None:
        self._contract, self._checks, self._enforcement = contract, checks, enforcement
        self._vanished = VanishedFields(contract, checks.rule_reads)
        masking = partial(UnlistedFields, contract, mask_key)
        # A view that unmasks every field must still lack the unknown ones that are removed.
        is_masked = contract.masks or (contract.viewed and contract.viewed.masks)
        self._masked = masking() if is_masked else None
        # Under a waiver the action is settled for each record, since the waiver can lapse.
        self._waived = any(waiver.rule == "schema.unlisted" for waiver in contract.spec.waivers)
        self._removing = masking("remove") if is_masked and self._waived else None

    def __call__(self, schema: Schema) -> Writer:
        contract = self._contract
        writer = Writer(schema, listed=is_listed(contract, schema))
        findings = schema_findings(contract, schema)
        if contract.has_envelope:
            findings = [one for one in findings if not self._is_new_metadata(one[1].path)]
        if self._masked and not findings and (self._waived or self._masked.may_change(schema)):
            try:
                writer.mask = self._masked.masker(schema)
                writer.waived_mask = self._removing.masker(schema) if self._removing else None
            except Unmaskable as refusal:
                findings = [("schema.unlisted", Mismatch(*fault, "")) for fault in refusal.faults]
        ours = contract.schema.parsed
        if step := _type_step(ours, schema):
            writer.type, writer.calls = step, self._checks.calls_by_type[step]
        elif event_types(ours) and isinstance(schema, Record):
            writer.type = bracketed(schema)
        if findings:
            writer.findings = tuple(self._violation(*one) for one in findings[:MAX_FINDINGS])
            return writer
        is_union = bool(event_types(ours)) and isinstance(schema, Union)
        if is_union or self._admits(writer):
            checks = self._checks
            writer.scanner = contract.format.guarding_scanner(
                schema, ours, checks.watch, checks.slots, checks.fields
            )
        if is_union:
            self._admit_branches(writer)
        return writer

    def _admits(self, writer: Writer) -> bool:
        """Sets the findings on a compatible schema. False where they refuse all of its records."""
        contract, spec, step = self._contract, self._contract.spec, writer.type or ""
        vanished = [] if writer.listed else [*islice(self._vanished(writer.schema), MAX_FINDINGS)]
        action = spec.on_refused_schema
        if renamed := [one for one in vanished if one.rule != DROPPED]:
            writer.findings = tuple(one._replace(action=action) for one in renamed)
            return False
        if self._masked and (unknown := self._masked.refused(writer.schema)[:MAX_FINDINGS]):
            faults = (Mismatch(path, _KNOWN_FIELDS, "an unknown field", "") for path in unknown)
            writer.findings = (*(self._violation("schema.unlisted", f) for f in faults), *vanished)
            return self._waived
        writer.findings = tuple(vanished)
        if writer.listed or spec.unlisted_schemas == "allow":
            return True
        expected = "the contract's schema, or one in its history"
        observed = "a compatible schema that is not listed"
        unlisted = Violation("schema.unlisted", step, expected, observed, contract.read_by(step))
        if spec.unlisted_schemas == "warn" or spec.cdc:
            unlisted = unlisted._replace(
                action="warn" if spec.unlisted_schemas == "warn" else action
            )
        writer.findings = (unlisted, *vanished)
        return spec.unlisted_schemas == "warn" or self._waived

    def _is_new_metadata(self, path: str) -> bool:
        """An upgrade of Debezium adds to its envelope, and does not always give a default."""
        listed = (self._contract.schema, *self._contract.history)
        return is_metadata(path) and not any(find(one.parsed, path) for one in listed)

    def _admit_branches(self, union: Writer) -> None:
        """A producer's union gains a type before the contract does, and its others must flow."""
        ours = self._contract.schema.parsed
        shared = partial(
            Writer, scanner=union.scanner, mask=union.mask, waived_mask=union.waived_mask
        )
        unknown = []
        union.other_types = self._contract.format.other_types(union.schema)
        # In JSON, only a record's type says which schema one of its properties embeds.
        by_name = self._contract.schema.embedded and self._contract.format.keyed_by_name
        for branch in branches_of(union.schema):
            step = _type_step(ours, branch)
            if step is None:
                unknown.append(branch)
                continue
            listed = is_listed(self._contract, branch)
            one = shared(branch, listed=listed, type=step, calls=self._checks.calls_by_type[step])
            if self._masked and union.mask and by_name and union.other_types is None:
                one.mask = self._masked.masker(union.schema, branch)
                if self._removing:
                    one.waived_mask = self._removing.masker(union.schema, branch)
            if not self._admits(one):
                one.scanner = None
            # Two branches may answer to one type. The scan can't tell them apart, so the worse
            # verdict stands for both.
            rival = union.branches.get(step, one)
            union.branches[step] = min(one, rival, key=_leniency)
        # The scan marks no type for an unknown branch, nor where the branch's index is bad.
        union.branches[None] = rest = shared(union.schema, calls=[])
        if unknown:
            mismatch = unlisted_types(ours, unknown)
            rest.scanner, rest.type = None, mismatch.path or None
            rest.findings = (self._violation("schema.unlisted", mismatch),)
        if union.other_types is not None:
            union.alone = {branch: self(branch) for branch in branches_of(union.schema)[1:]}
        if (header := self._contract.type_header) and header.is_sole_sign:
            self._admit_each_alone(union)
        union.findings = tuple(found for one in union.branches.values() for found in one.findings)

    def _admit_each_alone(self, union: Writer) -> None:
        """A `type_header` chooses one of these, so the record never meets the other types."""
        for step, branch in list(union.branches.items()):
            if step is not None and branch.scanner is not None:
                alone = union.alone.get(branch.schema) or self(branch.schema)
                union.alone[branch.schema] = alone
                if alone.scanner is None:
                    union.branches[step] = alone

    def _violation(self, rule: str, mismatch: Mismatch) -> Violation:
        # In these two, either side of the mismatch may be the producer's; its message says which.
        if rule in _WANTED:
            mismatch = mismatch._replace(expected=_WANTED[rule], observed=mismatch.message)
        return Violation(
            rule,
            shortened(mismatch.path, 300),
            shortened(mismatch.expected, 300),
            shortened(mismatch.observed, 300),
            self._contract.read_by(mismatch.path),
            self._contract.spec.on_refused_schema,
        )


def _type_step(ours: Schema, theirs: Schema) -> str | None:
    taker = pair_branch(ours, theirs)
    return type_steps(ours).get(taker) if isinstance(taker, Record) else None


def _leniency(writer: Writer) -> tuple[bool, int]:
    return writer.scanner is not None, -len(writer.findings)
