"""Whether the registry will take a release's schemas, found out before anything is written.

The registry is asked wherever it already holds the level that decides. No registry answers for a
level that a subject doesn't have yet, so there the gate's own comparison stands in for it.
"""

from collections.abc import Iterator

from enforcer.contract.breaks import is_agreed_break
from enforcer.contract.contract import Contract
from enforcer.contract.drafts import is_draft
from enforcer.contract.evolution import schema_findings
from enforcer.formats.base import SchemaFile
from enforcer.gate.findings import Finding, Severity
from enforcer.ops.cluster.levels import latest_only, registries_agree
from enforcer.ops.cluster.subjects import SubjectPlan, conflicts, imports_of, parsed
from enforcer.ops.findings import at_clause
from enforcer.registry.client import NO_LEVEL, Opinion, Registry
from enforcer.registry.schemas import Reference, RegisteredSchema
from enforcer.schema.compatibility import Mismatch

SET_ADVICE = "To let `publish` choose the level, set `registry: {compatibility: set}`"
_MEND = "Make the schema compatible, or delete that version if no retained record uses it"


class Acceptance:
    """For the subjects of one contract. `previous` is its last release."""

    def __init__(self, registry: Registry, contract: Contract, previous: Contract | None) -> None:
        self._registry, self._contract = registry, contract
        # The gate holds nothing to a draft, so what follows one is checked as a first release.
        self._previous = None if previous and is_draft(previous) else previous

    def findings(self, plan: SubjectPlan) -> Iterator[Finding]:
        """Also lowers `plan.wanted_level`, where the registry proves stricter than the gate."""
        if not plan.additions:
            return
        for file in plan.additions:
            yield from self._of_imports(plan, file)
        yield from self._under_our_level(plan) if plan.is_ours else self._under_their_level(plan)
        if plan.is_ours and plan.part == "value":
            yield from self._of_other_writers(plan)

    def _under_our_level(self, plan: SubjectPlan) -> Iterator[Finding]:
        """Our level is lifted for what the gate has allowed. It has not seen a first release."""
        if self._previous is None and (found := list(conflicts(plan))):
            yield from (_conflict(plan, *one) for one in found)
            return
        opinion = self._ask(plan, plan.subject, plan.additions[-1])
        if opinion is None or opinion.accepts:
            return
        level = plan.coming_level
        if opinion.is_invalid and (self._registry.checks_references or not plan.has_references):
            yield self._refusal(plan, plan.subject, plan.additions[-1], opinion, "Mend the schema")
        elif level is not None and level == plan.level != latest_only(level):
            # The earlier version that it objects to would stop every later change too.
            plan.wanted_level = latest_only(level)

    def _under_their_level(self, plan: SubjectPlan) -> Iterator[Finding]:
        files = plan.additions[plan.crosses_break :]
        if plan.coming_level == NO_LEVEL or not files or not (plan.known or files[1:]):
            return
        # The copies will make this subject hold what the published one holds now.
        asked = plan.source if plan.copies else plan.subject
        level = self._registry.compatibility(asked) or self._registry.default_compatibility()
        can_tell = level == plan.coming_level and not plan.crosses_break
        opinion = self._ask(plan, asked, files[0]) if can_tell else None
        predicted = list(conflicts(plan))
        if opinion is not None and not opinion.accepts:
            if registries_agree(files[0]) and predicted:
                yield from (_conflict(plan, *one) for one in predicted)
            else:
                yield self._refusal(plan, plan.subject, files[0], opinion, SET_ADVICE)
            return
        # A later file follows one that the registry doesn't hold yet.
        unasked = files[1:] if opinion else files
        predicted = [(file, why) for file, why in predicted if any(file is f for f in unasked)]
        yield from (_conflict(plan, *one) for one in predicted)
        if unasked and not predicted and not registries_agree(files[0]):
            yield self._unchecked(plan, plan.subject, unasked[-1].file.name)

    def _of_imports(self, plan: SubjectPlan, file: SchemaFile) -> Iterator[Finding]:
        """Each imported file has a subject of its own."""
        for name, part in self._imports(file)[0].items():
            own_level = self._registry.compatibility(name)
            if plan.is_ours and own_level is None:
                continue  # the registry's default is lifted for it
            if (own_level or self._registry.default_compatibility()) == NO_LEVEL:
                continue
            opinion = part and self._registry.opinion(name, part)
            if not opinion:
                yield self._unchecked(plan, name, name)
            elif not opinion.accepts:
                remedy = f"Set {name} to NONE in the registry" if own_level else SET_ADVICE
                yield self._refusal(plan, name, file, opinion, remedy)

    def _of_other_writers(self, plan: SubjectPlan) -> Iterator[Finding]:
        """A producer may have registered a schema of its own, which the gate never saw."""
        contract, previous = self._contract, self._previous
        if previous is None and plan.coming_level != NO_LEVEL:
            return  # `conflicts` has compared them
        if plan.crosses_break or (previous and is_agreed_break(previous, contract)):
            return
        if previous and previous.format is not contract.format:
            return
        seen = {f.identity for c in (contract, previous) if c for f in (*c.history, c.schema)}
        versions = list(plan.labelled)
        severity: Severity = "warning" if contract.spec.mode == "observe" else "error"
        for label, schema in versions if previous else versions[-1:]:
            writer = parsed(schema, contract.format, contract.schema.parsed)
            if writer is None or contract.format.identity(writer) in seen:
                continue
            if previous and schema_findings(previous, writer):
                continue  # its records are refused already
            for _, why in schema_findings(contract, writer)[:1]:
                message = (
                    f"the relays would refuse records of {label}, which the contract doesn't "
                    f"list: {why.message}. Make the schema compatible, or release with --force "
                    "if no producer uses that version."
                )
                yield at_clause(contract, "schema", "release.writer", severity, message)

    def _ask(self, plan: SubjectPlan, subject: str, file: SchemaFile) -> Opinion | None:
        references = self._imports(file)[1]
        if references is None:
            return None
        return self._registry.opinion(subject, plan.registered(file, references))

    def _imports(
        self, file: SchemaFile
    ) -> tuple[dict[str, RegisteredSchema | None], tuple[Reference, ...] | None]:
        """The imports that the registry lacks, and the file's references if it lacks none.

        An import is None where it imports another that is lacking, and so can't be asked about.
        """
        lacking: dict[str, RegisteredSchema | None] = {}

        def version(name: str, part: RegisteredSchema | None) -> int | None:
            stored = part and self._registry.lookup(name, part)
            if not stored:
                lacking[name] = part
            return stored.version if stored else None

        return lacking, imports_of(file, version)

    def _refusal(
        self, plan: SubjectPlan, subject: str, file: SchemaFile, opinion: Opinion, remedy: str
    ) -> Finding:
        level = f" under {plan.coming_level}" if subject == plan.subject else ""
        why = f" ({opinion.reason})" if opinion.reason else ""
        message = f"the registry says that {subject} would refuse this{level}{why}. {remedy}."
        return Finding("release.subject", "error", str(file.file), 1, "", message)

    def _unchecked(self, plan: SubjectPlan, subject: str, name: str) -> Finding:
        message = (
            f"the registry can't say beforehand whether {subject} takes {name}. If it doesn't, "
            "`publish` stops there and releases nothing."
        )
        clause = "schema" if plan.part == "value" else "key"
        return at_clause(self._contract, clause, "release.unchecked", "warning", message)


def _conflict(plan: SubjectPlan, file: SchemaFile, why: Mismatch) -> Finding:
    message = f"{plan.subject} would refuse this under {plan.coming_level}: {why.message}. {_MEND}."
    where, line = file.place_of(why.path)
    return Finding("release.subject", "error", str(where), line, why.path, message)
