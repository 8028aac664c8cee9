"""Judges a topic's retained records as the relay would have, and writes nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field

from confluent_kafka import Message

from enforcer.contract.contract import Contract
from enforcer.contract.model import header_path
from enforcer.judge.repeats.other_fields import OtherFields
from enforcer.judge.verdict import SEVERITY, Action, Headers, Violation
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.kafka.reading import place_of
from enforcer.ops.cluster.recent import recent_records
from enforcer.ops.offline import REJECTING, OfflineJudge
from enforcer.registry.client import Registry
from enforcer.rules.values import QUOTING_RULES, WITHHELD

EXAMPLES = 3
PROGRESS_STEP = 1000


@dataclass(frozen=True)
class ExampleRecord:
    partition: int
    offset: int
    timestamp: int
    path: str
    expected: str
    observed: str  # never a pii value


@dataclass
class RuleSummary:
    rule: str
    action: Action  # the gravest that it led to
    records: int = 0
    read_by: list[str] = field(default_factory=list)
    examples: list[ExampleRecord] = field(default_factory=list)


@dataclass
class RepeatedValue:
    """A field that would publish another's masked value. The value itself is never kept."""

    path: str
    masked: str
    partition: int  # of the first record that was seen to do so
    offset: int
    records: int = 0
    view: str | None = None  # where the published topic doesn't have the same fault

    def spoken(self, total: int) -> str:
        where = f"in the view {self.view}, " if self.view else ""
        return (
            f"{where}{self.path} repeats the masked value of {self.masked} in {self.records:,} of "
            f"{total:,} records, such as partition {self.partition} offset {self.offset}. "
            f"Mask {self.path} too, or have the producer leave the value out."
        )


@dataclass
class Audit:
    contract: str
    version: str
    topic: str
    records: int = 0
    warned: int = 0
    rejected: int = 0
    # These two, and the baseline's version, only when compared with a baseline.
    newly_rejected: int | None = None
    newly_passed: int | None = None
    baseline: str | None = None
    rules: list[RuleSummary] = field(default_factory=list)  # if compared, of the newly rejected
    unchecked: tuple[str, ...] = ()
    repeats: list[RepeatedValue] = field(default_factory=list)  # only without a baseline
    unsearched: int = 0  # records that were too large to search for repeats


class _RepeatSearch:
    """Each topic has masks of its own, so one may publish a repeat that another hides."""

    def __init__(self, own: OfflineJudge, registry: Registry | None) -> None:
        judges = (
            OfflineJudge(output, registry) if output.view else own
            for output in own.judge.contract.outputs
            if output.has_masks
        )
        self._searches = [(one, OtherFields(one.judge)) for one in judges]
        self._found: dict[tuple[str, str, str], RepeatedValue] = {}

    def look(self, message: Message, headers: Headers) -> bool:
        """False if the record is too large to search."""
        searched = True
        for offline, others in self._searches:
            view = offline.judge.contract.view
            if view and not offline.rule_message(message, headers).readable:
                continue
            pairs = others.find(message.value() or b"", headers)
            searched &= pairs is not None
            for pair in pairs or ():
                first = RepeatedValue(*pair, *place_of(message), view=view)
                self._found.setdefault((*pair, view or ""), first).records += 1
        return searched

    @property
    def repeats(self) -> list[RepeatedValue]:
        return [
            one
            for (path, masked, view), one in sorted(self._found.items())
            if not view or (path, masked, "") not in self._found
        ]


def audited_topic(cluster: Cluster, contract: Contract) -> str:
    """Ingress shows what producers really write. Before the cut-over, the published topic does."""
    topics = contract.spec.topics
    counts = cluster.partition_counts()
    if topics.ingress not in counts:
        return topics.published
    if topics.published not in counts:
        return topics.ingress
    filled = any(first < end for first, end in cluster.watermarks(topics.ingress).values())
    return topics.ingress if filled and contract.spec.mode != "observe" else topics.published


def audit(
    cluster: Cluster,
    registry: Registry | None,
    contract: Contract,
    *,
    topic: str,
    baseline: Contract | None = None,
    discreet: bool = False,
    since_ms: int | None = None,
    limit: int | None = None,
    progress: Callable[[int], None] = lambda _done: None,
) -> Audit:
    """With a `baseline`, the rules cover only what `contract` rejects and that one lets through.

    `discreet` withholds every value of a record.
    """
    offline = OfflineJudge(contract, registry)
    earlier = None if baseline is None else OfflineJudge(baseline, registry)
    result = Audit(contract.name, contract.spec.version, topic, unchecked=offline.judge.unchecked)
    summaries: dict[str, RuleSummary] = {}
    search = _RepeatSearch(offline, registry) if baseline is None else None
    newly_rejected = newly_passed = 0
    for message in recent_records(cluster, topic, since_ms=since_ms, limit=limit):
        try:
            headers: Headers | UnreadableHeaders = headers_of(message)
        except UnreadableHeaders as why:
            headers = why
        ruling = offline.rule_message(message, headers)
        rejected = ruling.action in REJECTING
        result.records += 1
        result.rejected += rejected
        result.warned += ruling.action == "warn"
        if search and ruling.readable and not isinstance(headers, UnreadableHeaders):
            result.unsearched += not search.look(message, headers)
        if earlier is None:
            _note(summaries, ruling.violations, message, discreet=False)
        elif rejected != (earlier.rule_message(message, headers).action in REJECTING):
            newly_rejected += rejected
            newly_passed += not rejected
            causes = tuple(found for found in ruling.violations if found.action in REJECTING)
            _note(summaries, causes, message, discreet=discreet)
        if result.records % PROGRESS_STEP == 0:
            progress(result.records)
    if baseline is not None:
        result.baseline = baseline.spec.version
        result.newly_rejected, result.newly_passed = newly_rejected, newly_passed
    result.rules = sorted(summaries.values(), key=lambda found: (-found.records, found.rule))
    result.repeats = search.repeats if search else []
    return result


def drops_pii(live: Contract, proposed: Contract) -> bool:
    """Whether the proposal's verdicts could show a value that the live contract withholds."""
    marked = live.spec.pii_paths
    still = {header_path(name) for name in proposed.spec.personal_headers}
    return not all(p in still if live.spec.header_at(p) else proposed.is_pii(p) for p in marked)


def _note(
    summaries: dict[str, RuleSummary],
    violations: tuple[Violation, ...],
    message: Message,
    *,
    discreet: bool,
) -> None:
    for found in {found.rule: found for found in reversed(violations)}.values():
        summary = summaries.setdefault(found.rule, RuleSummary(found.rule, found.action))
        summary.records += 1
        summary.action = max(summary.action, found.action, key=SEVERITY.__getitem__)
        summary.read_by = sorted({*summary.read_by, *found.read_by})
        if len(summary.examples) < EXAMPLES:
            summary.examples.append(_example(found, message, discreet=discreet))


def _example(found: Violation, message: Message, *, discreet: bool) -> ExampleRecord:
    place = (*place_of(message), message.timestamp()[1])
    if not discreet:
        return ExampleRecord(*place, found.path, found.expected, found.observed)
    expected = WITHHELD if found.rule in QUOTING_RULES else found.expected
    return ExampleRecord(*place, "", expected, WITHHELD)  # a path may hold a map's key
