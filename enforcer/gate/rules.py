"""Every rule id of the gate, declared once. Ids are API: CI scripts and policy.yaml name them.

docs/reference/gate.md lists them, and tests/gate/cases/ has a passing and a failing case for each.
"""

from collections.abc import Iterable
from enum import Enum, StrEnum
from typing import Self

from enforcer.contract.contract import Contract
from enforcer.contract.problems import Keys, Problem
from enforcer.gate.findings import Finding, Severity


class Outcome(StrEnum):
    """What a finding of `lint` or `verify` weighs, or the class of a change."""

    ERROR = "error"
    WARNING = "warning"
    FREE = "safe, no bump"
    PATCH = "safe, patch"
    MINOR = "safe, minor"
    APPROVAL = "needs approval"
    BREAKING = "breaking"
    NOTICE = "notice"


ERROR, WARNING, FREE, PATCH, MINOR, APPROVAL, BREAKING, NOTICE = Outcome


class GateRule(Enum):
    outcome: Outcome
    purpose: str

    def __new__(cls, rule_id: str, outcome: Outcome, purpose: str) -> Self:
        rule = object.__new__(cls)
        rule._value_, rule.outcome, rule.purpose = rule_id, outcome, purpose
        return rule

    @property
    def id(self) -> str:
        return str(self._value_)

    @property
    def severity(self) -> Severity:
        if self.outcome in (FREE, PATCH, MINOR, NOTICE):
            return "notice"
        return "warning" if self.outcome is WARNING else "error"

    def at(
        self,
        contract: Contract,
        keys: Keys,
        message: str,
        path: str | None = None,
        consumers: Iterable[str] = (),
    ) -> Finding:
        """A finding on the line of the contract's file that `keys` lead to."""
        place = str(contract.file), contract.line_of(*keys)
        return Finding(self.id, self.severity, *place, path, message, tuple(sorted(consumers)))

    def of(self, problem: Problem) -> Finding:
        return Finding(
            self.id, self.severity, str(problem.file), problem.line, None, problem.message
        )


class Load(GateRule):
    """The relay would refuse these files. Every command reports them, and no policy tunes them."""

    INVALID = "contract.invalid", ERROR, "A file doesn't load; a missing `owner` is one cause."
    NAME = "identity.name", ERROR, "A name is malformed, or two contracts share one."
    VERSION = "identity.version", ERROR, "A version is not MAJOR.MINOR.PATCH."
    TEAM = "identity.team", ERROR, "A team that teams.yaml doesn't have."


class Lint(GateRule):
    """policy.yaml may set the severity of each."""

    UNENFORCED = "contract.unenforced", WARNING, "A clause loads, but has no effect."
    PURPOSE = "complete.purpose", ERROR, "No `purpose`."
    TIER = "complete.tier", ERROR, "No `tier`."
    LAYER = "complete.layer", ERROR, "No `layer`."
    CONSUMERS = "complete.consumers", ERROR, "No consumer."
    QUALITY = "complete.quality", ERROR, "No constraint, rule or stream rule."
    FRESHNESS = "complete.freshness", ERROR, "No freshness promise."
    GRAIN = "complete.grain", ERROR, "Tier 1 without `grain`."
    MEANS = "complete.means", ERROR, "Tier 1 with a decimal that has no `means`."
    ACCEPTS = "identity.accepts", WARNING, "A consumer accepts a version that doesn't exist yet."
    SUCCESSOR = "identity.successor", WARNING, "The `successor` is in none of the directories."
    LOGICAL_TYPE = "schema.logical_type", WARNING, "A `logicalType` is misplaced or invalid."
    STATED = "schema.unenforced", WARNING, "The schema states a rule that the contract lacks."
    OVERLAP = (
        "types.overlap",
        ERROR,
        "One record can match two event types, and nothing says which.",
    )
    CONTRADICTION = "constraint.contradiction", ERROR, "No value could meet a field's constraints."
    NULLABLE = "rule.nullable", WARNING, "A rule fails where a nullable field is null."
    TAGGED = "pii.tagged", WARNING, "A field tagged as personal in the schema is not `pii`."
    EXPOSES = "key.exposes", ERROR, "The key holds a masked field, and no waiver says so."
    UNTIED = "key.untied", ERROR, "Nothing ties the key to the fields of `unique`."
    VIEW_UNREAD = "view.unread", WARNING, "No consumer names a view."
    REPUBLISHED = (
        "view.republished",
        ERROR,
        "It publishes what only its source's view shows.",
    )
    HISTORY = "history.compatibility", ERROR, "A listed schema breaks with those before it."
    WAIVER_LAPSED = "waiver.lapsed", ERROR, "A waiver's day has ended."
    WAIVER_TOO_LONG = "waiver.too_long", ERROR, "A waiver runs past `max_waiver`."
    SUNSET_PASSED = "sunset.passed", ERROR, "The sunset has passed."
    SUNSET_NOTICE = "sunset.notice", WARNING, "Consumers remain within `min_sunset_notice` of it."
    UPSTREAM = "lineage.unknown", WARNING, "An `upstream` is in none of the directories."
    CYCLE = "lineage.cycle", ERROR, "A contract is derived from itself."
    DEPTH = "lineage.depth", ERROR, "A chain of `upstream` is longer than `max_depth`."
    FAN_OUT = "lineage.fan_out", ERROR, "More than `max_fan_out` contracts derive from one."
    READS_LAYER = "lineage.layer", ERROR, "A contract reads a layer that `may_read` forbids."
    POLICY = "policy.severity", ERROR, "policy.yaml tunes a rule that `lint` doesn't have."


class Diff(GateRule):
    CONTRACT_ADDED = "contract.added", FREE, "A new contract."
    CONTRACT_RETIRED = "contract.retired", FREE, "Deleted after its sunset, or with nobody staying."
    WAIVER_ADDED = "waiver.added", FREE, "A waiver within policy is added, moved or reworded."
    WAIVER_REMOVED = "waiver.removed", FREE, "A waiver is removed."
    PAUSED = "mode.paused", FREE, "The contract is paused, or enforced again after a pause."
    HALT_SOFTENED = "halt.softened", FREE, "`halt` becomes `quarantine`, or the `breaker` eases."
    ACCEPTED = "consumer.accepted", FREE, "A consumer's `accepts` changes."
    DESCRIBED = "contract.described", PATCH, "Owner, purpose or the like, or a clause restated."
    TOPICS = (
        "topics.changed",
        PATCH,
        "Other ingress, dead letters, `partitions`, subjects, or topic of an unread view.",
    )
    TIGHTENED = "check.tightened", PATCH, "A new or stricter check; it may reject today's traffic."
    STRENGTHENED = "promise.strengthened", PATCH, "A new or stronger promise that rejects nothing."
    CONSUMER = "consumer.changed", PATCH, "A consumer joins, edits its entry, or has left."
    SUNSET = "sunset.changed", PATCH, "A sunset is set with notice, put off or withdrawn."
    VIEW_RETIRED = "view.retired", PATCH, "A view is removed, with nobody staying."
    CORRECTED = "draft.corrected", PATCH, "A break or a weakening, where it was only ever observed."
    SCHEMA = "schema.changed", MINOR, "A compatible change of the schema."
    VIEW_ADDED = "view.added", MINOR, "A new view. What it unmasks is `mask.changed`."
    FIELD_REMOVED = "field.removed", APPROVAL, "A field that someone reads is removed or renamed."
    FIELD_WIDENED = "field.widened", APPROVAL, "A field can hold what its old readers can't read."
    TYPE_ADDED = "type.added", APPROVAL, "A new event type, where a consumer reads everything."
    UNDECIDED = "schema.undecided", APPROVAL, "A JSON Schema change that can't be proved safe."
    DEFAULT = "field.default", APPROVAL, "A default changes or is dropped."
    LOOSENED = "constraint.loosened", APPROVAL, "A constraint is dropped, or lets more through."
    RULE = "rule.weakened", APPROVAL, "A rule is dropped, rewritten or rolled back."
    STREAM = "stream.weakened", APPROVAL, "A stream rule is dropped, or lets more through."
    KEY_LOOSENED = (
        "key.loosened",
        APPROVAL,
        "A term of `key` is dropped or `custom`, or `order` changes to anything but `strict`.",
    )
    MEANING = "meaning.changed", APPROVAL, "`means` or `grain` is reworded or dropped."
    PII = "pii.dropped", APPROVAL, "A field is no longer `pii`."
    MASK = (
        "mask.changed",
        APPROVAL,
        "A mask is added, changed, dropped or bypassed, for any audience.",
    )
    FRESHNESS = "freshness.relaxed", APPROVAL, "Freshness is relaxed, dropped or measured anew."
    SERVICE = "service.weakened", APPROVAL, "Another service promise, tier, layer or retention."
    COMPATIBILITY = "compatibility.weakened", APPROVAL, "Also `history` or `retired` cut short."
    ACTION = "action.weakened", APPROVAL, "Something that was kept out is now forwarded."
    OBSERVE = "mode.observe", APPROVAL, "The contract is only observed."
    CONSUMER_DELETED = "consumer.deleted", APPROVAL, "A consumer is deleted before `leaving`."
    WAIVER_BEYOND_POLICY = "waiver.beyond_policy", APPROVAL, "A new waiver runs past `max_waiver`."
    SUNSET_HASTENED = "sunset.hastened", APPROVAL, "A sunset comes sooner, or at short notice."
    AGREED_BREAK = "schema.agreed_break", APPROVAL, "A schema break that `breaking` declares."
    REVERTED = "schema.reverted", APPROVAL, "A return to a narrower schema of `history`."
    BACKWARD = "schema.backward", BREAKING, "The new schema can't read earlier data."
    FORWARD = "schema.forward", BREAKING, "An earlier schema can't read the new data."
    MISREAD = "schema.meaning", BREAKING, "Readable, but misread: a unit, a scale, a rename."
    REUSED = "schema.retired", BREAKING, "A removed field's name or number is reused."
    UNRESERVED = "field.unreserved", BREAKING, "A removed Protobuf number or name isn't `reserved`."
    LAYOUT = "schema.layout", BREAKING, "The binary layout changes under `wire: bare`."
    WIRE = "wire.changed", BREAKING, "Another format, framing or registry context."
    KEY = "key.changed", BREAKING, "Another key: its field, format, schema or partitioner."
    PUBLISHED = "topics.published", BREAKING, "Another published topic."
    VIEW_TOPIC = "view.topic", BREAKING, "Another topic for a view that has consumers."
    VIEW_REMOVED = "view.removed", BREAKING, "A view is removed while consumers rely on it."
    CONTRACT_REMOVED = "contract.removed", BREAKING, "Deleted while consumers rely on it."
    BUMP = "version.bump", ERROR, "The version isn't raised as far as the changes need."
    HISTORY = "version.history", ERROR, "The replaced schema isn't in `history`."
    NO_BASE = (
        "diff.no_base",
        WARNING,
        "The old side doesn't load. An error if nothing can be compared in its place.",
    )


class Verify(GateRule):
    READER = "verify.reader", ERROR, "A reader schema can't read, or misreads, a listed schema."
    READS = "verify.reads", ERROR, "`reads` or `expects` names a field that the schema lacks."
    UNDECLARED = "verify.undeclared", WARNING, "A consumer relies on a field not in its `reads`."
    EXPECTS = "verify.expects", ERROR, "An expected constraint doesn't follow from the contract."
    FRESHNESS = "verify.freshness", ERROR, "The expected freshness isn't promised."


class Cases(GateRule):
    INVALID = "test.invalid", ERROR, "The cases don't load, or name an unknown field or type."
    FAILED = "test.failed", ERROR, "A case breaks other rules than it names."
    UNCOVERED = "test.uncovered", WARNING, "Rules that no case breaks."
    MISSING = "test.missing", WARNING, "A contract has no cases."
    PASSED = "test.passed", NOTICE, "How many cases pass."


RULES: dict[str, GateRule] = {
    rule.id: rule for group in (Load, Lint, Diff, Verify, Cases) for rule in group
}


def load_findings(problems: Iterable[Problem]) -> list[Finding]:
    by_kind = {"name": Load.NAME, "version": Load.VERSION, "team": Load.TEAM}
    return [by_kind.get(problem.kind, Load.INVALID).of(problem) for problem in problems]
