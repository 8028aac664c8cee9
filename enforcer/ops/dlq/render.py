"""Dead letters as people may see them: decoded, ready for JSON, and with pii withheld."""

from contextlib import closing
from heapq import nlargest
from operator import attrgetter
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.contract.rule_ids import TYPE_RULES
from enforcer.errors import EnforcerError
from enforcer.judge.dead_letter import ReportedViolation
from enforcer.judge.render import MAX_RAW_BYTES_SHOWN
from enforcer.judge.verdict import Violation
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import read_topic
from enforcer.ops.dlq.letters import Choice, DeadLetter, DeadLetterTopic
from enforcer.ops.dlq.states import History, LetterState
from enforcer.ops.offline import OfflineJudge
from enforcer.registry.client import Registry
from enforcer.rules.values import QUOTING_RULES, WITHHELD
from enforcer.text.times import iso

SAMPLE_OFFSETS = 4000  # read for one look at a topic, over all its partitions
# Their reports tell of schemas, sizes and times, never of a record's values.
_IMPERSONAL = ("schema.", "publish.refused", "wire.tombstone", "wire.headers", "key.missing")


class LetterShower:
    def __init__(self, contract: Contract, registry: Registry | None) -> None:
        self.trouble: str | None = None  # why records are not being decoded
        self._contract = contract
        self._judge = OfflineJudge(contract, registry)

    def show(
        self, letter: DeadLetter, state: LetterState | None = None, history: History | None = None
    ) -> dict[str, Any]:
        state, history = state or LetterState(), history or History()
        reason = state.dismissed
        report, value = letter.report, letter.value
        today = {(found.rule, found.path): found for found in self._judged_today(letter)}
        violations = () if letter.is_held else report.violations
        record = self._judge.judge.show(value, letter.key, letter.headers)
        if value and not record["decoded"] and not self._contract.has_pii:
            record["hex"] = value[:MAX_RAW_BYTES_SHOWN].hex()
        return {
            **report.model_dump(
                mode="json",
                include={"contract", "version", "owner", "tier", "consumers", "downstream"},
            ),
            "at": iso(letter.at),
            "partition": letter.partition,
            "offset": letter.offset,
            "source": report.source.model_dump(exclude_none=True),
            "schema_id": report.schema_id,
            **({} if report.type is None else {"type": report.type}),
            "rules": list(letter.rules),
            "violations": [self._violation(found, today) for found in violations],
            "held": letter.is_held,
            "waits_for": report.waits_for and report.waits_for.model_dump(),
            "copy_of": history.copy_of,
            "omitted": report.omitted,
            "truncated": list(report.truncated),
            "replayed_as": state.replayed_as,
            "replayed_to": state.replayed_to,
            "mended": list(history.mended),
            "dismissed": reason and reason.model_dump() | {"at": iso(reason.at)},
            "superseded": state.superseded,
            "record": record,
        }

    def _judged_today(self, letter: DeadLetter) -> tuple[Violation, ...]:
        """Judging also fetches the schemas that decoding needs."""
        record = (letter.value, letter.key, letter.headers)
        # One wait for an absent registry is enough.
        if letter.truncated or (self.trouble and self._judge.judge.schemas_needed(*record)):
            return ()
        try:
            return self._judge.rule(*record, letter.source.timestamp).violations
        except EnforcerError as error:
            self.trouble = str(error)
            return ()

    def _violation(
        self, found: ReportedViolation, today: dict[tuple[str, str], Violation]
    ) -> dict[str, Any]:
        """The report may be older than a field's `pii` marking, and then holds its value."""
        shown = found.model_dump(mode="json")
        if not self._contract.has_pii or found.rule.startswith((*_IMPERSONAL, *TYPE_RULES)):
            return shown
        field, constraint, _ = found.rule.rpartition(":")
        if found.rule == "stream.transitions":
            field, constraint = found.path, ":"
        if constraint and not self._contract.holds_pii(field):
            return shown
        quotes = found.rule in QUOTING_RULES
        if again := today.get((found.rule, found.path)):
            expected = again.expected if quotes else found.expected
            return shown | {"expected": expected, "observed": again.observed}
        expected = WITHHELD if quotes else found.expected
        return shown | {"path": field, "expected": expected, "observed": WITHHELD}


def sample_dead_letters(
    cluster: Cluster,
    registry: Registry | None,
    contract: Contract,
    rule: str | None = None,
    *,
    since: int | None = None,
    until: int | None = None,
    count: int = 3,
) -> list[dict[str, Any]]:
    """A few recent letters, newest first, as `dlq show --format json` gives them.

    It reads a bounded stretch at the period's end, and another at its start if that had too few.
    """
    topic = DeadLetterTopic(cluster, contract)
    choice = Choice(frozenset([rule] if rule else []), since, until)
    marks = cluster.watermarks(topic.name)
    floors = (
        {p: marks[p][0] for p in marks} if since is None else cluster.offsets_at(topic.name, since)
    )
    ends = (
        {p: marks[p][1] for p in marks} if until is None else cluster.offsets_at(topic.name, until)
    )
    filled = [partition for partition in marks if floors[partition] < ends[partition]]
    reach = max(SAMPLE_OFFSETS // max(len(filled), 1), 10)
    tails = {p: max(floors[p], ends[p] - reach) for p in filled}
    heads = {p: min(floors[p] + reach, tails[p]) for p in filled if floors[p] < tails[p]}

    letters: list[DeadLetter] = []
    for start, end in ((tails, ends), ({p: floors[p] for p in heads}, heads)):
        if start and len(letters) < count:
            with closing(read_topic(cluster, topic.name, start=start, end=end)) as messages:
                chosen = filter(choice.takes, topic.letters(messages))
                letters += nlargest(count - len(letters), chosen, key=attrgetter("at", "offset"))
    shower = LetterShower(contract, registry)
    return [shower.show(letter) for letter in letters]
