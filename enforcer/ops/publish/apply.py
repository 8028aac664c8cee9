"""Carries out a plan. Every write can be repeated, and the record comes last, so a `publish`
that was cut short is finished by the next.
"""

from contextlib import nullcontext

from enforcer.clock import now_ms
from enforcer.journal.audit import AuditRecord
from enforcer.journal.mask_key import mask_key_topic, rotation
from enforcer.journal.names import Names
from enforcer.journal.releases import Release
from enforcer.journal.table import Row, write_rows
from enforcer.kafka.cluster import Cluster
from enforcer.ops.publish.plan import ReleasePlan, ReleaseStep
from enforcer.ops.publish.subjects import SubjectWriter
from enforcer.registry.client import Registry


def apply(cluster: Cluster, registry: Registry | None, plan: ReleasePlan) -> None:
    steps = [step for step in plan.steps if step.actions]
    if not steps and not plan.new_mask_key:
        return
    names = Names.of(cluster)
    cluster.create_topics([*names.topics(), *(topic for step in steps for topic in step.topics)])
    rows = [row for step in steps for row in _rows(names, plan, step)]
    if plan.new_mask_key:
        cluster.create_topics([mask_key_topic(names)])
        record = AuditRecord(
            kind="mask_key",
            contract="",
            summary="rotated the mask key",
            details={"forced": plan.force} if plan.rotation else {},
        )
        rows += [record.row(names), rotation(names, plan.new_mask_key)]
    subjects = [subject for step in steps for subject in step.subjects]
    writer = registry and SubjectWriter(registry, forced=bool(plan.force))
    with writer.supplying(subjects) if writer else nullcontext():
        write_rows(cluster, rows, "publish")


def _rows(names: Names, plan: ReleasePlan, step: ReleaseStep) -> list[Row]:
    contract, previous = step.contract, step.previous
    version = contract.spec.version
    # A lint finding in a schema that contracts share concerns each of them.
    files = {str(contract.file.parent / name) for name in contract.bundle}
    own = {*step.changes, *step.findings, *(f for f in plan.lint if f.file in files)}
    overridden = [finding for finding in plan.overridden if finding in own]
    verb = "retired" if step.retiring else "released" if step.unreleased else "restored"
    record = AuditRecord(
        kind="release",
        contract=contract.name,
        version=version,
        summary=f"{verb} {contract.name} {version}",
        details={
            "commit": step.commit,
            "origin": step.origin,
            "digest": contract.digest,
            "previous": previous and previous.spec.version,
            "changes": [
                {"rule": f.rule, "path": f.path, "message": f.message} for f in step.changes
            ],
            "checks": step.checks,
            "actions": step.actions,
            "forced": plan.force if overridden else None,
            "overridden": [{"rule": f.rule, "message": f.message} for f in overridden],
        },
    )
    release = Release(
        contract=contract.name,
        version=version,
        digest=contract.digest,
        at=now_ms(),
        origin=step.origin,
        bundle=contract.bundle,
        retired=step.retiring,
        draft=step.draft or None,
        levels=step.levels,
        views=step.view_starts or None,
    )
    rows: list[Row] = [record.row(names), (names.releases, contract.name, release)]
    if previous is not None and previous.name != contract.name:
        rows.append((names.releases, previous.name, None))
    return rows
