"""The registry's subjects, held against a contract."""

from collections.abc import Iterator
from functools import partial

from enforcer.contract.contract import Contract
from enforcer.contract.evolution import schema_findings
from enforcer.gate.findings import Finding, Severity
from enforcer.ops.cluster.levels import registries_agree
from enforcer.ops.cluster.subjects import NO_PAST, Past, SubjectPlan, parsed, subject_plans
from enforcer.ops.doctor.encryption import encryption_findings
from enforcer.ops.findings import at_clause, at_cluster
from enforcer.ops.publish.acceptance import SET_ADVICE
from enforcer.registry.client import NO_LEVEL, Registry
from enforcer.registry.data_rules import lacks, lost_tags, rules_of
from enforcer.registry.schemas import RegisteredSchema


def subject_findings(
    registry: Registry | None, contract: Contract, past: Past = NO_PAST
) -> Iterator[Finding]:
    if not contract.format.wire.has_subjects:
        return
    finding = partial(at_clause, contract)
    if registry is None:
        message = "did not check subjects: pass --registry URL."
        yield at_cluster("doctor.unchecked", "warning", message)
        return
    # Nothing depends on the ingress subjects until producers move.
    grave: Severity = "warning" if contract.spec.mode == "observe" else "error"
    yield from encryption_findings(registry, contract)
    for plan in subject_plans(registry, contract, past):
        clause = "schema" if plan.part == "value" else "key"
        if plan.additions:
            message = (
                f"{plan.subject} lacks {plan.additions[-1].file.name}, so clients that look "
                "it up there fail. Run `enforcer publish`."
            )
            yield finding(clause, "subject.missing", grave, message)
        if plan.copies:
            harm = (
                "a consumer that looks it up there fails"
                if plan.is_view
                else "a producer that may not register can't move to ingress with it"
            )
            message = (
                f"{plan.subject} lacks version {', '.join(map(str, plan.copies))} of "
                f"{plan.source}, so {harm}. Run `enforcer publish`."
            )
            yield finding(clause, "subject.missing", "warning", message)
        if fault := _level_fault(registry, contract, plan, grave):
            yield finding("compatibility", "subject.compatibility", *fault)
        yield from _rule_findings(contract, plan, clause, grave)
        for number, theirs, ours in plan.other_ids():
            message = (
                f"version {number} of {plan.source} has the id {theirs}, and its copy under "
                f"{plan.subject} has {ours}. Give that one to producers with `use.schema.id`."
            )
            yield finding(clause, "subject.ids", "warning", message)
        if plan.part == "value" and plan.versions:
            number = max(plan.versions)
            if why := _refusal(contract, plan.versions[number]):
                message = (
                    f"the contract refuses version {number} of {plan.subject}, its latest: "
                    f"{why}. Delete that version before a producer uses it."
                )
                yield finding(clause, "subject.refused", "warning", message)


def _level_fault(
    registry: Registry, contract: Contract, plan: SubjectPlan, grave: Severity
) -> tuple[Severity, str] | None:
    if not plan.versions:
        return None
    has = f"{plan.subject} has compatibility {plan.level or 'by default'}"
    wanted = plan.wanted_level or "the registry's default"
    own = contract.key_schema if plan.part == "key" else contract.schema
    is_avro = own is None or registries_agree(own)
    binds = plan.level not in (None, NO_LEVEL)
    if binds and is_avro and plan.has_references and not registry.checks_references:
        remedy = "Run `enforcer publish`" if plan.sets_level else "Set it to NONE in the registry"
        return "error", (
            f"{plan.subject} has versions with references, and under {plan.level} Apicurio 2.3 "
            f"refuses every new version. {remedy}."
        )
    if plan.sets_level and not plan.is_ours:
        return "warning", (
            f"{has}, which an earlier `publish` set and the contract no longer asks for. "
            f"Run `enforcer publish`, which returns it to {wanted}."
        )
    if plan.sets_level and plan.has_our_level and binds:
        return grave, (
            f"{has}, which an earlier `publish` set. The contract now needs {wanted}, or the "
            "registry and the gate disagree on what may change. Run `enforcer publish`."
        )
    if plan.sets_level:
        return grave, (
            f"{has}, not {wanted}, so the registry and the relay disagree on what may be "
            "written. Run `enforcer publish`."
        )
    if binds and not is_avro and not contract.spec.keeps_subject_level:
        return "warning", (
            f"{has}, which `publish` did not set and leaves alone. Under it, the registry can "
            f"refuse changes that the gate allows, such as a new field. {SET_ADVICE}; to go on "
            "as it is, set `keep`."
        )
    return None


def _rule_findings(
    contract: Contract, plan: SubjectPlan, clause: str, grave: Severity
) -> Iterator[Finding]:
    """Holds the latest version of an ingress or view's subject against the published one's."""
    if not (plan.versions and plan.originals):
        return
    ours, theirs = (versions[max(versions)] for versions in (plan.versions, plan.originals))
    remedy = (
        "Run `enforcer publish`"
        if plan.restated or plan.additions or max(plan.originals) in plan.copies
        else "Register the same on both"
    )
    severity: Severity = "warning"
    if missing := sorted(rules_of(theirs).keys() - rules_of(ours).keys()):
        severity = grave
        fault = f"lacks the data rules {', '.join(missing)} of {plan.source}, so " + (
            "a deserializer with `use.latest.version` doesn't run them"
            if plan.is_view
            else "a serializer with `use.latest.version` writes what they would have masked or "
            "refused"
        )
    elif tags := lost_tags(ours, theirs):
        severity = grave
        fault = f"lacks the tags {', '.join(tags)} that the data rules of {plan.source} act on"
    elif any(rules_of(ours)[name] != rule for name, rule in rules_of(theirs).items()):
        fault = f"has other data rules than that of {plan.source}"
    elif lacks(ours, theirs) or plan.settings:
        fault = f"lacks the {', '.join(plan.settings) or 'metadata'} of {plan.source}"
        remedy = "Run `enforcer publish`"
    else:
        return
    message = f"the latest version of {plan.subject} {fault}. {remedy}."
    yield at_clause(contract, clause, "subject.rules", severity, message)


def _refusal(contract: Contract, schema: RegisteredSchema) -> str | None:
    writer = parsed(schema, contract.format, contract.schema.parsed)
    if writer is None:
        return f"it is not {contract.format.noun} schema"
    return next((mismatch.message for _, mismatch in schema_findings(contract, writer)), None)
