"""What a release must show beyond `lint` and `diff`. These need the cluster, or other contracts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from enforcer.contract.contract import Contract
from enforcer.contract.values import format_duration
from enforcer.gate.findings import Finding
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import has_records
from enforcer.monitor.next_step import REFUSED_SCHEMA
from enforcer.ops.audit import Audit
from enforcer.ops.cluster.groups import readings
from enforcer.ops.cluster.rights import may_describe_every_group
from enforcer.ops.cluster.subjects import SubjectPlan
from enforcer.ops.findings import at_clause, at_cluster
from enforcer.ops.publish.subjects import other_id
from enforcer.registry.data_rules import lost_tags


def is_critical(contract: Contract) -> bool:
    return contract.spec.tier == 1 or contract.spec.layer == "gold"


def audit_findings(
    contract: Contract, audit: Audit, *, after_break: bool = False
) -> Iterator[Finding]:
    rejecting = [rule for rule in audit.rules if rule.action != "warn"]
    for rule in rejecting:
        if after_break and rule.rule in REFUSED_SCHEMA:
            message = (
                f"{rule.records:,} of {audit.records:,} recent records on {audit.topic} have a "
                f"schema from before the break ({rule.rule}). More such will be refused; "
                f"`enforcer dlq replay {contract.name} --reencode` delivers them."
            )
            yield at_clause(contract, "breaking", "release.audit", "warning", message)
            continue
        first = rule.examples[0]
        message = (
            f"{rule.rule} would newly reject {rule.records:,} of {audit.records:,} recent records "
            f"on {audit.topic} (partition {first.partition} offset {first.offset}: expected "
            f"{first.expected}, observed {first.observed}). Mend the producer first, or start the "
            "rule with `action: warn`; `enforcer audit --against` shows more."
        )
        yield at_clause(contract, "version", "release.audit", "error", message, tuple(rule.read_by))
    if not rejecting:
        message = (
            f"none of {audit.records:,} recent records on {audit.topic} is newly rejected."
            if audit.records
            else f"{audit.topic} has no recent records to audit."
        )
        yield at_clause(contract, "version", "release.audit", "notice", message)


def freshness_findings(contract: Contract, known: Mapping[str, Contract]) -> Iterator[Finding]:
    """Derived data can't be fresher than what it is derived from."""

    def refusal(message: str) -> Finding:
        return at_clause(contract, "service.freshness", "release.freshness", "error", message)

    ours = contract.spec.service.freshness
    if ours is None or ours.within is None:
        yield refusal("a tier-1 or gold contract must promise `freshness: {within: ...}`.")
        return
    promised = f"{contract.name} promises data within {format_duration(ours.within)}"
    for name in contract.spec.upstream:
        if name not in known:
            yield refusal(
                f"{promised}, but its upstream {name} is neither live nor in these directories. "
                f"Publish {name} first."
            )
        elif (theirs := known[name].spec.service.freshness) is None or theirs.within is None:
            yield refusal(
                f"{promised}, but its upstream {name} promises no freshness. "
                f"Ask {known[name].spec.owner} for one."
            )
        elif theirs.within > ours.within:
            yield refusal(
                f"{promised}, but its upstream {name} only within "
                f"{format_duration(theirs.within)}. "
                f"Relax yours, or ask {known[name].spec.owner} to tighten theirs."
            )


def backlog_findings(cluster: Cluster, contract: Contract) -> Iterator[Finding]:
    """Nothing drains ingress under `observe`."""
    ingress = contract.spec.topics.ingress
    done = cluster.committed(Names.of(cluster).relay_group, ingress)
    start = {p: done.get(p, 0) for p in cluster.partitions(ingress)}
    if has_records(cluster, ingress, start):
        message = (
            f"records wait on {ingress}, and under `observe` nothing would forward them. "
            "To stop rejecting records, set `on_violation: warn` instead."
        )
        yield at_clause(contract, "mode", "release.backlog", "error", message)


def harm_findings(contract: Contract, plan: SubjectPlan, changed: bool) -> Iterator[Finding]:
    """What this release would do to producers that work today."""
    finding = partial(at_clause, contract, "schema" if plan.part == "value" else "key")
    newest = plan.registered(plan.additions[-1]) if plan.additions else plan.restated
    if newest and plan.model and (tags := lost_tags(newest, plan.model)):
        message = (
            f"the data rules of {plan.subject} act on the tags {', '.join(tags)}, which its new "
            "latest version lacks, so they would stop protecting those fields. Tag them there."
        )
        yield finding("release.rules", "error", message)
    if changed:
        for ids in plan.other_ids():
            yield finding("release.ids", "error", f"{other_id(plan, *ids)}.")


def reader_findings(
    cluster: Cluster, outputs: Sequence[Contract], refusal: str
) -> Iterator[Finding]:
    """For outputs of one contract that relays would stop writing."""
    if not may_describe_every_group(cluster):
        message = (
            f"{refusal} while its readers may be hidden from us. Grant DESCRIBE on the group `*`."
        )
        yield at_cluster("release.retire", "error", message)
    consumers = {entry.group: name for name, entry in outputs[0].spec.consumers.items()}
    for reading in readings(cluster, {one.spec.topics.published for one in outputs}):
        if reading.group == Names.of(cluster).observer_group:
            continue
        evidence = (
            "has members on it. Move them to its successor first"
            if reading.members
            else "has offsets on it, like a batch job between runs. Delete it if it is gone"
        )
        finding = at_cluster(
            "release.retire",
            "error",
            f"{refusal} while {reading.topic} is read: the group {reading.group} {evidence}.",
        )
        named = (consumers[reading.group],) if reading.group in consumers else ()
        yield replace(finding, consumers=named)


def downstream_findings(contract: Contract, staying: Mapping[str, Contract]) -> Iterator[Finding]:
    for name, other in staying.items():
        parents = (clause.referenced for clause in other.spec.fields.values())
        if contract.name in (*other.spec.upstream, *(parent[0] for parent in parents if parent)):
            message = (
                f"{contract.name} can't be retired while {name} derives from or refers to it. "
                f"Ask {other.spec.owner} to move it first."
            )
            yield at_cluster("release.retire", "error", message)
