"""Decides what a `publish` would do, and whether it may. It only reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from enforcer import clock
from enforcer.contract.breaks import is_agreed_break, schema_digest
from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.contract.drafts import is_draft
from enforcer.errors import EnforcerError
from enforcer.gate.diff import (
    AGREEABLE,
    diff_contracts,
    predecessors,
    removal,
    unapproved_exposures,
)
from enforcer.gate.findings import Finding, has_errors
from enforcer.gate.lint import lint
from enforcer.gate.rules import RULES, Diff, Outcome
from enforcer.journal.mask_key import read_fingerprint
from enforcer.journal.releases import SubjectLevel, ViewStart, read_levels
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.topics import TopicPlan
from enforcer.ops.audit import audit, audited_topic, drops_pii
from enforcer.ops.cluster.contracts import Live
from enforcer.ops.cluster.subjects import Past, SubjectPlan, subject_plans
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.doctor.encryption import encryption_findings
from enforcer.ops.findings import at_clause
from enforcer.ops.publish import checks, waiting
from enforcer.ops.publish.acceptance import Acceptance
from enforcer.ops.publish.origin import Origins, is_within
from enforcer.ops.publish.views import ViewChanges
from enforcer.registry.client import Registry
from enforcer.text.spelling import suggestion

# The relay or the registry would refuse these whatever the reason given.
_UNFORCEABLE = frozenset(
    {"release.subject", "release.backlog", "topic.partitions", "topic.compacted"}
    | {rule.id for rule in RULES.values() if rule.outcome is Outcome.BREAKING}
) - {Diff.CONTRACT_REMOVED.id}


@dataclass(frozen=True)
class ReleaseRequest:
    directories: Sequence[Path]
    audit_since_ms: int
    audit_limit: int
    retire: Sequence[str] = ()
    force: str | None = None  # the reason
    rotate_mask_key: bool = False


@dataclass
class ReleaseStep:
    """One contract's release or retirement."""

    contract: Contract
    origin: str
    previous: Contract | None = None
    retiring: bool = False
    unreleased: bool = False  # differs from its last release
    draft: bool = False  # it is one, and so was every version before it
    commit: str | None = None
    changes: list[Finding] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # of the checks, without the changes
    exposures: list[Finding] = field(default_factory=list)  # relays refuse these, forced or not
    checks: list[str] = field(default_factory=list)
    topics: list[TopicPlan] = field(default_factory=list)
    subjects: list[SubjectPlan] = field(default_factory=list)
    earlier_levels: dict[str, SubjectLevel] = field(default_factory=dict)
    view_starts: dict[str, ViewStart] = field(default_factory=dict)

    def check(self, name: str, findings: Iterable[Finding]) -> None:
        self.checks.append(name)
        self.findings += findings

    @property
    def levels(self) -> dict[str, SubjectLevel]:
        """Those that `publish` has set, once this step is done."""
        levels = self.earlier_levels | {plan.subject: plan.to_remember for plan in self.subjects}
        return {subject: level for subject, level in levels.items() if level is not None}

    @property
    def actions(self) -> list[str]:
        """All that `apply` will do, in its order."""
        said = [f"create topic {t.name} (partitions: {t.partitions})" for t in self.topics]
        for plan in self.subjects:
            said += (f"copy version {n} of {plan.source} to {plan.subject}" for n in plan.copies)
            if plan.settings:
                said.append(f"copy {', '.join(plan.settings)} of {plan.source} to {plan.subject}")
            said += (f"register {file.file.name} under {plan.subject}" for file in plan.additions)
            if plan.restated:
                said.append(f"put the data rules on the latest version of {plan.subject}")
        said += (
            f"set {plan.subject} to {plan.wanted_level or 'the default level'}"
            for plan in self.subjects
            if plan.sets_level
        )
        if self.retiring:
            said.append("record the retirement; its topics and subjects stay")
        elif self.unreleased:
            said.append("record the release")
        return said


@dataclass
class ReleasePlan:
    steps: list[ReleaseStep]
    lint: list[Finding]
    force: str | None
    new_mask_key: bytes | None = field(default=None, repr=False)
    rotation: list[Finding] = field(default_factory=list)  # what speaks against that key

    @property
    def overridden(self) -> list[Finding]:
        errors = (finding for finding in self._found if finding.severity == "error")
        exposures = {finding for step in self.steps for finding in step.exposures}
        forceable = (e for e in errors if e.rule not in _UNFORCEABLE and e not in exposures)
        return list(forceable) if self.force else []

    @property
    def findings(self) -> list[Finding]:
        """With the errors that were forced turned into warnings."""
        overridden = set(self.overridden)
        return [
            replace(finding, severity="warning", message=f"Forced: {finding.message}")
            if finding in overridden
            else finding
            for finding in self._found
        ]

    @property
    def refused(self) -> bool:
        return has_errors(self.findings)

    @property
    def _found(self) -> list[Finding]:
        ours = (finding for step in self.steps for finding in (*step.changes, *step.findings))
        return list(dict.fromkeys([*self.lint, *ours, *self.rotation]))


class Planner:
    def __init__(
        self,
        cluster: Cluster,
        registry: Registry | None,
        catalog: Catalog,
        request: ReleaseRequest,
        progress: Callable[[int], None] = lambda _done: None,
    ) -> None:
        self._cluster = cluster
        self._registry = registry
        self._catalog = catalog
        self._request = request
        self._progress = progress
        self._today = clock.today()
        self._origins = Origins()
        self._live = Live.read(cluster)
        self._levels = read_levels(cluster, self._live.releases.values())
        self._topics = TopicFacts.read(cluster, catalog.contracts.values())

    def plan(self) -> ReleasePlan:
        ours = self._catalog.contracts
        leaving = {*ours, *self._request.retire, *self._deleted}
        # A contract that stays is no predecessor of one that only names its view's topic.
        earlier = {
            name: previous
            for name, previous in predecessors(self._live.contracts, ours).items()
            if previous.name in leaving or _shares_own_topic(previous, ours[name])
        }
        steps = [self._release(contract, earlier.get(name)) for name, contract in ours.items()]
        renamed = {contract.name for contract in earlier.values()} - ours.keys()
        retiring = sorted({*self._request.retire, *self._deleted} - renamed)
        steps += self._retirements(retiring)
        findings = lint(self._catalog, self._today)
        plan = ReleasePlan(steps, findings, self._request.force, self._new_mask_key())
        if plan.new_mask_key:
            live = self._live.contracts.values()
            plan.rotation += waiting.rotation_findings(self._cluster, live, plan.new_mask_key)
        return plan

    def _new_mask_key(self) -> bytes | None:
        if not self._request.rotate_mask_key:
            return None
        if (key := self._cluster.settings.mask_key) is None:
            raise EnforcerError("--rotate-mask-key needs the new key in ENFORCER_MASK_KEY")
        current = read_fingerprint(self._cluster)
        return None if current and current.matches(key) else key

    def _release(self, contract: Contract, previous: Contract | None) -> ReleaseStep:
        step = ReleaseStep(contract, self._origins.of(contract.file), previous, checks=["lint"])
        # A retired contract is no predecessor, but its subjects still have the levels that it set.
        step.earlier_levels = levels = self._levels.get((previous or contract).name, {})
        released = self._live.releases.get(contract.name)
        moved = released is not None and released.origin != step.origin
        step.unreleased = moved or not self._live.is_released(contract)
        changed = not self._live.is_released(contract)
        versions = filter(None, (contract, previous))
        step.draft = all(map(is_draft, versions)) and not self._live.was_enforced(contract)

        step.topics = [p for p in self._topics.plans(contract) if p.name not in self._topics.counts]
        # Existing topics are never altered, so only what would stop the relay stops a release.
        step.check(
            "topics",
            (
                fault if fault.rule in _UNFORCEABLE else replace(fault, severity="warning")
                for fault in self._topics.faults(contract)
            ),
        )
        self._check_views(step)
        if contract.format.wire.has_subjects and self._registry is not None:
            step.subjects = subject_plans(self._registry, contract, Past(previous, levels))
            acceptance = Acceptance(self._registry, contract, previous)
            step.check("subjects", (f for plan in step.subjects for f in acceptance.findings(plan)))
            for plan in step.subjects:
                step.findings += checks.harm_findings(contract, plan, changed)
            step.findings += encryption_findings(self._registry, contract)
        if changed:
            self._check_change(step)
        upstream = (self._catalog.contracts.get(name) for name in contract.spec.upstream)
        upstream_changed = any(c is not None and not self._live.is_released(c) for c in upstream)
        if checks.is_critical(contract) and (changed or upstream_changed):
            known = self._live.contracts | self._catalog.contracts
            step.check("freshness", checks.freshness_findings(contract, known))
        if step.actions:
            files = [contract.file.parent / name for name in contract.bundle]
            step.commit = self._origins.commit(files)
        return step

    def _check_views(self, step: ReleaseStep) -> None:
        contract, previous, live = step.contract, step.previous, self._live
        running, release = live.running(contract), live.releases.get((previous or contract).name)
        views = ViewChanges(self._cluster, self._topics, contract, previous, running, release)
        step.view_starts = views.starts
        leaving = {*self._catalog.contracts, *self._deleted, *self._request.retire}
        others = [
            c for name, c in live.contracts.items() if name not in leaving and c is not previous
        ]
        step.findings += views.findings(others)
        step.checks += ["views"] * any(one and one.views for one in (contract, previous))

    def _check_change(self, step: ReleaseStep) -> None:
        contract, previous = step.contract, step.previous
        step.checks.append("diff")
        if previous is not None:
            step.changes = self._diff(previous, contract)
            if previous.name not in (contract.name, *self._deleted, *self._request.retire):
                step.findings.append(_taken(contract, previous))
        # A change may have reached the relays unpublished, and they compare with that one.
        running = self._live.running(contract)
        if running:
            step.exposures = unapproved_exposures(running, contract)
            step.changes += (found for found in step.exposures if found not in step.changes)
        if running and previous and running.digest not in (previous.digest, contract.digest):
            refused = set(_UNFORCEABLE)
            ran = self._live.accepted[contract.spec.topics.ingress].earlier_schemas or ()
            if schema_digest(contract) in ran:  # a revert, which they take
                refused -= {rule.id for rule in AGREEABLE}
            step.changes += (f for f in self._diff(running, contract) if f.rule in refused)
        if any(old and old.spec.key.order == "strict" for old in (previous, running)):
            self._check_waiting_keys(step)
        if contract.spec.mode == "observe":
            drained = previous is not None and previous.spec.mode != "observe"
            if drained and contract.spec.topics.ingress in self._topics.counts:
                step.check("backlog", checks.backlog_findings(self._cluster, contract))
        elif checks.is_critical(contract) or (previous and checks.is_critical(previous)):
            step.check("audit", self._audit(contract, previous))

    def _check_waiting_keys(self, step: ReleaseStep) -> None:
        cluster, contract = self._cluster, step.contract
        if step.retiring or contract.spec.mode == "observe":
            change = "Once it is retired" if step.retiring else "Under `observe`"
            step.check("waiting", waiting.abandonment_findings(cluster, contract, change))
        elif contract.spec.key.order != "strict":
            step.check("waiting", waiting.relaxation_findings(cluster, contract))

    def _diff(self, old: Contract, new: Contract) -> list[Finding]:
        policy, options = self._catalog.policy, ["--against", "live"]
        return diff_contracts(old, new, policy, self._today, bump_options=options)

    def _audit(self, contract: Contract, previous: Contract | None) -> Iterator[Finding]:
        topic = audited_topic(self._cluster, previous or contract)
        if topic not in self._topics.counts:
            return iter(())
        # An observed contract rejects nothing, so all that its successor rejects is new.
        enforced = previous is not None and previous.spec.mode != "observe"
        result = audit(
            self._cluster,
            self._registry,
            contract,
            topic=topic,
            baseline=previous if enforced else None,
            discreet=previous is not None and drops_pii(previous, contract),
            since_ms=self._request.audit_since_ms,
            limit=self._request.audit_limit,
            progress=self._progress,
        )
        broken = previous is not None and is_agreed_break(previous, contract)
        return checks.audit_findings(contract, result, after_break=broken)

    @cached_property
    def _deleted(self) -> set[str]:
        """Released from these directories and gone from them. Others' contracts are left alone."""
        folders = [self._origins.of(directory) for directory in self._request.directories]
        return {
            name
            for name, release in self._live.releases.items()
            if not release.retired
            and name not in self._catalog.contracts
            and any(is_within(release.origin, folder) for folder in folders)
        }

    def _retirements(self, names: list[str]) -> list[ReleaseStep]:
        steps = []
        for name in names:
            release = self._live.releases.get(name)
            if name in self._catalog.contracts:
                raise EnforcerError(f"to retire {name}, delete its file from these directories")
            if name in self._live.contracts:
                origin = release.origin if release else ""
                steps.append(ReleaseStep(self._live.contracts[name], origin, retiring=True))
            elif release is None:
                hint = suggestion(name, self._live.contracts)
                raise EnforcerError(f"no contract named {name} is live{hint}")
        if steps:
            staying = self._live.contracts | self._catalog.contracts
            staying = {name: contract for name, contract in staying.items() if name not in names}
            for step in steps:
                contract, step.draft = step.contract, is_draft(step.contract)
                step.changes = [replace(removal(contract, self._today), file=None, line=None)]
                step.earlier_levels = self._levels.get(contract.name, {})
                refusal = f"{contract.name} can't be retired"
                step.check(
                    "readers", checks.reader_findings(self._cluster, contract.outputs, refusal)
                )
                step.check("downstream", checks.downstream_findings(contract, staying))
                if contract.spec.key.order == "strict":
                    self._check_waiting_keys(step)
                if self._request.directories:
                    step.commit = self._origins.commit(list(self._request.directories[:1]))
        return steps


def _shares_own_topic(old: Contract, new: Contract) -> bool:
    was, now = old.spec.topics, new.spec.topics
    return was.published == now.published or was.ingress == now.ingress


def _taken(contract: Contract, holder: Contract) -> Finding:
    message = (
        f"these topics belong to the live contract {holder.name} of {holder.spec.owner}. "
        f"Choose others, or pass `--retire {holder.name}` if this one replaces it."
    )
    return at_clause(contract, "topics", "release.taken", "error", message)
