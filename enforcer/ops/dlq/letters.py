"""A contract's dead letters, streamed from their topic, and the filters that choose among them."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from confluent_kafka import Message

from enforcer.contract.contract import Contract
from enforcer.contract.rule_ids import KEY_HELD
from enforcer.journal.erasures import read_moves
from enforcer.judge.dead_letter import NotADeadLetter, Report, parse_dead_letter
from enforcer.judge.letter_parts import joined, letter_id, part_of, parts_after
from enforcer.judge.verdict import Headers
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import place_of, read_topic
from enforcer.ops.dlq.decoding import KeySpeller
from enforcer.ops.dlq.moved import LettersMoved, Moved, readable_headers
from enforcer.ops.dlq.where import Where
from enforcer.registry.client import Registry
from enforcer.text.times import iso


class IngressPosition(NamedTuple):
    """A record's place on ingress."""

    partition: int
    offset: int
    timestamp: int


class DeadLetter(NamedTuple):
    partition: int
    offset: int  # where it was first written, as `at` is when
    at: int
    key: bytes | None
    value: bytes | None
    headers: Headers  # as the record had them on ingress
    report: Report
    source: IngressPosition
    moved_to: int | None = None  # its offset now, if `erase` has written it again

    @property
    def stored_at(self) -> int:
        return self.offset if self.moved_to is None else self.moved_to

    @property
    def source_topic(self) -> str:
        return self.report.source.topic

    @property
    def source_topic_id(self) -> str | None:
        return self.report.source.topic_id

    @property
    def rules(self) -> tuple[str, ...]:
        return self.report.rules

    @property
    def is_held(self) -> bool:
        """Whether it only waits behind another letter, and has not been judged."""
        return self.report.rules == (KEY_HELD,)

    @property
    def truncated(self) -> bool:
        return bool(self.report.truncated)


@dataclass(frozen=True)
class Choice:
    """What is left empty chooses every letter."""

    rules: frozenset[str] = frozenset()
    since: int | None = None  # these two bound when it was dead-lettered
    until: int | None = None
    partitions: frozenset[int] = frozenset()  # these two are its place on ingress
    offsets: range | None = None
    key: bytes | None = None
    schema_id: str | None = None
    spell_key: Callable[[bytes, Headers], Iterable[str]] = lambda _key, _headers: ()
    where: str | None = None  # it chooses nothing until `bound_to` has made its `condition`
    condition: Where | None = None

    def bound_to(self, contract: Contract, registry: Registry | None) -> "Choice":
        """Compiles `where`, and lets `key` match a key that is a number or has a schema."""
        condition = None if self.where is None else Where(self.where, contract, registry)
        return replace(self, spell_key=KeySpeller(contract, registry), condition=condition)

    def takes(self, letter: DeadLetter) -> bool:
        return (
            (not self.rules or not self.rules.isdisjoint(letter.rules))
            and (self.since is None or letter.at >= self.since)
            and (self.until is None or letter.at < self.until)
            and (not self.partitions or letter.source.partition in self.partitions)
            and (self.offsets is None or letter.source.offset in self.offsets)
            and (self.schema_id is None or str(letter.report.schema_id) == self.schema_id)
            and (self.key is None or letter.key == self.key or self._spells(self.key, letter))
            and (self.where is None or self._meets_condition(letter))
        )

    def _meets_condition(self, letter: DeadLetter) -> bool:
        if (condition := self.condition) is None:
            return False
        if letter.truncated:
            condition.undecided = condition.undecided or "the letter is not the whole record"
            return False
        return condition.holds_for(*letter[3:6], letter.source.timestamp)

    def _spells(self, wanted: bytes, letter: DeadLetter) -> bool:
        return letter.key is not None and os.fsdecode(wanted) in self.spell_key(
            letter.key, letter.headers
        )

    def flags(self) -> list[str]:
        """As a command line gives them."""
        offsets = self.offsets
        given = [
            *(("--rule", rule) for rule in sorted(self.rules)),
            ("--since", None if self.since is None else iso(self.since)),
            ("--until", None if self.until is None else iso(self.until)),
            *(("--partition", str(partition)) for partition in sorted(self.partitions)),
            ("--offset", f"{offsets[0]}-{offsets[-1]}" if offsets else None),
            ("--key", None if self.key is None else os.fsdecode(self.key)),
            ("--schema-id", self.schema_id),
            ("--where", self.where),
        ]
        return [word for flag, value in given if value is not None for word in (flag, value)]

    def described(self) -> dict[str, object]:
        """For the audit trail, which lasts for ever and so must learn no key or value."""
        filters = {
            "rules": sorted(self.rules),
            "since": self.since and iso(self.since),
            "until": self.until and iso(self.until),
            "partitions": sorted(self.partitions),
            "offsets": self.offsets and [self.offsets[0], self.offsets[-1]],
            "one_key": self.key is not None,
            "where": self.where is not None,
            "schema_id": self.schema_id,
        }
        return {name: value for name, value in filters.items() if value}


class DeadLetterTopic:
    def __init__(self, cluster: Cluster, contract: Contract) -> None:
        self.name = contract.spec.topics.dead_letter
        self.unreadable = 0  # records so far that are no dead letters of ours
        self._cluster = cluster
        self._contract = contract

    def read(self, choice: Choice | None = None) -> Generator[DeadLetter, None, None]:
        """Up to the present end, in order within each partition."""
        since = choice.since if choice else None
        start = None if since is None else self._cluster.offsets_at(self.name, since)
        with closing(read_topic(self._cluster, self.name, start=start, dense=True)) as messages:
            yield from filter(choice.takes if choice else None, self.letters(messages))

    def between(
        self, start: Mapping[int, int], end: Mapping[int, int]
    ) -> Generator[DeadLetter, None, None]:
        """It waits for the transactions that are open before `end`."""
        first = {partition: start.get(partition, 0) for partition in end}
        stored = read_topic(
            self._cluster, self.name, start=first, end=end, settled=True, dense=True
        )
        with closing(stored) as messages:
            yield from self.letters(messages)

    def letters(self, messages: Iterable[Message]) -> Generator[DeadLetter, None, None]:
        """Each letter once, with its whole record, even where `messages` end among its parts."""
        waiting: dict[tuple[int, bytes], _Unfinished] = {}
        starts = self._starts()
        for message in messages:
            headers, moved = readable_headers(message)
            if moved and moved.cut > starts.get(place_of(message)[0], 0):
                continue
            if (whose := part_of(headers)) is not None:
                # Without its letter, a part belongs to one that lies before these messages.
                name = (place_of(message)[0], whose)
                if name in waiting and waiting[name].add(message):
                    yield waiting.pop(name).whole()
            elif letter := self.letter_in(message, headers, moved):
                if count := parts_after(headers):
                    unfinished = _Unfinished(letter, count, letter.stored_at)
                    waiting[letter.partition, letter_id(headers)] = unfinished
                else:
                    yield letter
        for (partition, whose), unfinished in waiting.items():
            start = {partition: unfinished.last_offset + 1}
            rest = read_topic(self._cluster, self.name, start=start, settled=True, dense=True)
            with closing(rest):
                for message in rest:
                    if part_of(readable_headers(message)[0]) == whose and unfinished.add(message):
                        break
            yield unfinished.whole()
        self._check_unmoved(starts)

    def _starts(self) -> dict[int, int]:
        return {p: start for p, (start, _) in self._cluster.watermarks(self.name).items()}

    def _check_unmoved(self, before: Mapping[int, int]) -> None:
        """A reader that a move overtakes misses the deleted originals and skips their copies."""
        if (now := self._starts()) != before:
            for partition, runs in read_moves(self._cluster, self.name).items():
                if any(before.get(partition, 0) < cut <= now[partition] for _, cut in runs):
                    raise LettersMoved(self.name)

    def letter_in(
        self, message: Message, headers: Headers, moved: Moved | None = None
    ) -> DeadLetter | None:
        """Contracts may share the topic, and one may have been renamed or moved since."""
        try:
            report, own = parse_dead_letter(headers)
        except NotADeadLetter:
            self.unreadable += 1
            return None
        source, contract = report.source, self._contract
        position = IngressPosition(source.partition, source.offset, source.timestamp)
        if not all(-1 <= number < 2**63 for number in position):
            self.unreadable += 1
        elif source.topic == contract.spec.topics.ingress or report.contract == contract.name:
            (partition, offset), at = place_of(message), message.timestamp()[1]
            key, value = message.key(), message.value()
            if moved:
                return DeadLetter(partition, *moved[:2], key, value, own, report, position, offset)
            return DeadLetter(partition, offset, at, key, value, own, report, position)
        return None


@dataclass
class _Unfinished:
    """A letter whose parts are still being read."""

    letter: DeadLetter
    count: int
    last_offset: int
    parts: list[bytes] = field(default_factory=list)

    def add(self, part: Message) -> bool:
        """Returns whether that was the last one."""
        self.parts.append(part.value() or b"")
        self.last_offset = place_of(part)[1]
        return len(self.parts) == self.count

    def whole(self) -> DeadLetter:
        """With a part missing, the letter stays marked as truncated."""
        record = joined(self.parts) if len(self.parts) == self.count else None
        if record is None:
            return self.letter
        report = self.letter.report.model_copy(update={"truncated": ()})
        return self.letter._replace(
            key=record[0], value=record[1], headers=record[2], report=report
        )
