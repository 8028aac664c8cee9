"""Holds the outputs against the ingress topic. It shares no code with the relay.

The producer plants each order's verdict in its key, so the right answer is known beforehand. A
stream rule's verdict depends on all that came before, so it is worked out here from ingress.
"""

import io
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import fastavro

from enforcer.judge.letter_parts import joined, letter_id, part_of, parts_after
from tests.support import streams
from tests.support.kafka import Record

NEXT_STATE = {"PLACED": "PAID", "PAID": "SHIPPED", "SHIPPED": "PLACED"}
PARENTS = ("ann", "bob")


def planted(ingress: Sequence[Record]) -> Iterator[set[str]]:
    """The rules that each record breaks."""
    return (set(record.key.decode().split()[1:]) for record in ingress)


def stream_verdicts(ingress: Sequence[Record]) -> Iterator[set[str]]:
    """The same for steps. No window ends within a run."""
    schema = fastavro.parse_schema(streams.SCHEMA)
    amounts, states = set(), {}
    for record in ingress:
        step = fastavro.schemaless_reader(io.BytesIO(record.value), schema)
        amount, key = (record.partition, step["amount"]), (record.partition, record.key)
        last = states.get(key, step["state"])
        broken = {
            "stream.unique": amount in amounts,
            "stream.transitions": step["state"] not in (last, NEXT_STATE[last]),
            "parent:references": step["parent"] not in PARENTS,
        }
        if not any(broken.values()):
            amounts.add(amount)
            states[key] = step["state"]
        yield {rule for rule, is_broken in broken.items() if is_broken}


def check(
    ingress: Sequence[Record],
    published: Iterable[Record],
    dead: Iterable[Record],
    verdicts: Callable[[Sequence[Record]], Iterable[set[str]]] = planted,
) -> Counter[str]:
    """Counts each kind of wrong. Records come in the order of their topic's partitions."""
    # In an outage the producer may store a record twice, and then both copies must come out.
    unmatched: dict[tuple, list[tuple[Record, set[str]]]] = defaultdict(list)
    for record, rules in zip(ingress, verdicts(ingress), strict=True):
        unmatched[_identity(record)].append((record, rules))
    wrongs: Counter[str] = Counter()
    for outputs, are_dead in ((published, False), (whole_letters(dead), True)):
        newest: dict[int, int] = defaultdict(lambda: -1)
        for output in outputs:
            copies, verdict = unmatched.get(_identity(output)), _verdict(output, are_dead)
            if not copies:
                wrongs["invented" if copies is None else "doubled"] += 1
                continue
            fitting = next((at for at, copy in enumerate(copies) if copy[1] == verdict), 0)
            source, rules = copies.pop(fitting)
            wrongs["reordered"] += source.offset < newest[source.partition]
            newest[source.partition] = source.offset
            wrongs["misjudged"] += verdict != rules
            wrongs["altered"] += not _is_untouched(source, output, are_dead)
    wrongs["lost"] = sum(map(len, unmatched.values()))
    return +wrongs


def whole_letters(records: Iterable[Record]) -> list[Record]:
    """A letter and its parts become one record. One that lacks a part stays as it was cut."""
    letters: list[Record] = []
    parts: dict[bytes, list[bytes]] = defaultdict(list)
    for record in records:
        if (whose := part_of(record.headers or [])) is None:
            letters.append(record)
        else:
            parts[whose].append(record.value)
    for index, letter in enumerate(letters):
        count = parts_after(letter.headers or [])
        if count and len(its := parts[letter_id(letter.headers)]) == count:
            key, value, headers = joined(its)
            ours = [header for header in letter.headers if header[0].startswith("enforcer.")]
            letters[index] = letter._replace(key=key, value=value, headers=headers + ours)
    return letters


def check_observed(
    name: str, topic: Sequence[Record], others: Sequence[Record], events: Iterable[Record]
) -> Counter[str]:
    """An observer writes to none of the contract's topics, and counts each record once."""
    # A relay writes in transactions, whose markers leave gaps in a partition's offsets.
    ends = {record.partition: record.offset + 1 for record in topic}
    wrongs = Counter({"written by the observer": len(others) + sum(ends.values()) - len(topic)})
    tallies = [
        tally
        for event in events
        for tally in json.loads(event.value).get("tallies", ())
        if tally["contract"] == name
    ]
    bad = sum(map(bool, planted(topic)))
    for count, expected in (("forwarded", len(topic) - bad), ("quarantined", bad)):
        wrongs["miscounted"] += abs(sum(tally.get(count, 0) for tally in tallies) - expected)
    return +wrongs


def _identity(record: Record) -> tuple:
    return record.key, record.header("trace")


def _verdict(output: Record, is_dead: bool) -> set[str]:
    return set((output.header("enforcer.rules") or "none").split(",")) if is_dead else set()


def _is_untouched(source: Record, output: Record, is_dead: bool) -> bool:
    if not is_dead:
        return output._replace(offset=source.offset) == source
    origin = (output.header("enforcer.source.partition"), output.header("enforcer.source.offset"))
    return (
        output.value == source.value
        and output.headers[: len(source.headers)] == source.headers
        and origin == (str(source.partition), str(source.offset))
    )
