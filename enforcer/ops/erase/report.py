"""What an erasure did and what it left, with no value of the person's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from enforcer.clock import milliseconds
from enforcer.contract.contract import Contract
from enforcer.journal.names import Names
from enforcer.journal.stream import changelog_topic
from enforcer.kafka.topics import is_compacted
from enforcer.ops.erase.expiry import by_compaction, by_retention
from enforcer.ops.erase.person import Person
from enforcer.ops.erase.survey import Survey
from enforcer.ops.erase.topics import Role, Searched
from enforcer.text.times import span, utc_time

# `replaced` and `tombstone` are records of a compacted topic that are not their key's value.
State: TypeAlias = Literal["stored", "waiting", "replaced", "tombstone", "aborted"]

_COPIES = """
SELECT kind, contract, CASE
        WHEN NOT committed THEN 'aborted'
        WHEN ?2 AND found.is_tombstone THEN 'tombstone'
        WHEN ?2 AND latest.offset > found.offset THEN 'replaced'
        ELSE 'stored' END,
    partition, found.offset, newest
FROM found LEFT JOIN latest USING (topic, partition, key) WHERE topic = ?1 AND kind != 'unchecked'
"""
_UNCHECKED = "SELECT why, count(*) FROM found WHERE topic = ? AND kind = 'unchecked' GROUP BY why"
_AGAIN = "run this command again"


@dataclass
class Copies:
    topic: str
    role: Role
    contract: str | None
    state: State
    # False for others' records, and our own, that hold the person's key or address as text.
    theirs: bool
    records: int = 0
    expires: str = "never"  # a day in UTC, `never`, or `unknown` without the topic's settings
    sooner: str = ""
    last_offsets: dict[int, int] = field(default_factory=dict)  # by partition


@dataclass
class Unchecked:
    topic: str
    records: int | None  # None for the whole topic
    why: str


@dataclass
class Removed:
    dead_letters: int = 0
    tombstones: int = 0  # that were sent
    forgotten: int = 0  # published records whose values `references` no longer counts
    letters_moved: int = 0
    strangers_moved: int = 0


@dataclass
class ErasureReport:
    id: str  # of the audit record
    contract: str
    at: str
    by: str
    why: str
    chosen_by: str
    subject: str | None  # the keyed hash
    dry_run: bool
    removed: Removed = field(default_factory=Removed)
    remaining: list[Copies] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)  # by topic, for how long
    searched: dict[str, str] = field(default_factory=dict)  # by topic, how

    @property
    def is_complete(self) -> bool:
        return not (self.remaining or self.unchecked)


@dataclass
class Circumstances:
    contract: Contract
    dry_run: bool
    now: int
    configs: Mapping[str, Mapping[str, str]]
    judged: Mapping[int, int]  # the relay's offsets on the contract's ingress
    obstacles: Mapping[str, str]  # by topic, what kept this run from removing more


def add_findings(
    report: ErasureReport, survey: Survey, given: Circumstances, person: Person
) -> None:
    for topic in survey.topics:
        report.remaining += _copies(survey, topic, given)
        counts = survey.ask(_UNCHECKED, topic.name)
        report.unchecked += [Unchecked(topic.name, count, why) for why, count in counts]
        methods = [*dict.fromkeys(one.method for one in topic.readings if one.method)]
        if person.texts or (topic.role == "internal" and person.literals):
            methods.append("text")
        if why := survey.unread.get(topic.name):
            report.unchecked.append(Unchecked(topic.name, None, why))
        elif methods:
            report.searched[topic.name] = ", ".join(methods)
        else:
            why = "it can only be searched for a text, and the filter gives none"
            report.unchecked.append(Unchecked(topic.name, None, why))


def hashes_kept(names: Names, contract: Contract) -> Iterator[tuple[str, str]]:
    """These can't be searched, and hold no value."""
    stream = contract.spec.stream
    if windows := [rule.within for rule in (stream.unique, stream.transitions) if rule]:
        kept = f"for {span(milliseconds(max(windows)))} of record time after the last record"
        yield (
            changelog_topic(names, contract),
            f"stream rules' hashes, {kept}, and until compaction",
        )
    if contract.spec.key.order == "strict":
        yield names.waiting, "a hash of a key while it waits, and until compaction"
    yield names.audit, "the keyed hash of this request, for ever"


def _copies(survey: Survey, topic: Searched, given: Circumstances) -> Iterator[Copies]:
    config = given.configs.get(topic.name)
    groups: dict[tuple[str, str, str], Copies] = {}
    newest: dict[tuple[str, str, str], int] = {}
    is_ingress = topic.name == given.contract.spec.topics.ingress
    rows = survey.ask(_COPIES, topic.name, is_compacted(config))
    for kind, contract, stored, partition, offset, at in rows:
        waits = is_ingress and stored == "stored" and offset >= given.judged.get(partition, 0)
        state: State = "waiting" if waits else stored
        name = (kind, contract, state)
        if name not in groups:
            groups[name] = Copies(topic.name, topic.role, contract or None, state, kind == "theirs")
        copies, newest[name] = groups[name], max(at, newest.get(name, 0))
        copies.records += 1
        copies.last_offsets[partition] = max(offset, copies.last_offsets.get(partition, 0))
    for group, copies in groups.items():
        copies.expires = _expiry(copies.state, config, newest[group], given.now)
        copies.sooner = _sooner(copies, config, given)
        yield copies


def _expiry(state: State, config: Mapping[str, str] | None, newest: int, now: int) -> str:
    if config is None:
        return "unknown"
    days = [by_retention(config, newest)]
    if state in ("replaced", "tombstone", "aborted"):
        days.append(by_compaction(config, now, is_tombstone=state == "tombstone"))
    first = min((day for day in days if day is not None), default=None)
    return "never" if first is None else f"{utc_time(max(first, now)):%Y-%m-%d}"


def _sooner(copies: Copies, config: Mapping[str, str] | None, given: Circumstances) -> str:
    is_own = copies.contract == given.contract.name
    erase = f"`enforcer erase {copies.contract}`"
    obstacle = given.obstacles.get(copies.topic)
    if copies.state == "waiting":
        return f"The relay has yet to judge them. Once it has, {_AGAIN}"
    if copies.role == "dead_letter":
        if obstacle:
            return f"They stayed because {obstacle}. Mend that, and {_AGAIN}"
        if is_own and copies.theirs:
            return f"They were written meanwhile, or a replay of them is under way, so {_AGAIN}"
        if copies.contract:
            return f"Run {erase} with a filter that chooses them"
    if config is None:
        return "Grant DESCRIBE_CONFIGS on the topic, to learn that"
    if not is_compacted(config):
        return (
            "Lower the topic's retention.ms and segment.ms. Or, once every reader is past the "
            "last offsets, kafka-delete-records.sh deletes them with all the records before them"
        )
    if copies.state != "stored":
        return "Set or lower the topic's max.compaction.lag.ms, and its delete.retention.ms"
    if copies.role == "internal":
        return "Mark the field `pii`, or write a tombstone for the key of each such entry"
    if not (is_own and copies.theirs):
        return f"Run {erase} with a filter that chooses them"
    if obstacle:
        return f"No tombstone was sent, because {obstacle}. Change that, and {_AGAIN}"
    if given.dry_run:
        return "Without --dry-run, a tombstone replaces each that is the last record of its key"
    return f"No tombstone is published yet. See `enforcer status` and `dlq list`, and {_AGAIN}"
