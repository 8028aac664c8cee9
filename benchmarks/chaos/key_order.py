"""Holds a contract with `key.order: strict` to its promise. It shares no code with the relay.

For each key, the published records are the ingress records in their order, less those that are
dismissed or pending. A record is known by its `trace` header, which its producer counts up.
"""

import heapq
import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import fastavro

from benchmarks.chaos.checker import NEXT_STATE, PARENTS
from tests.support import streams
from tests.support.kafka import Record

HELD = "key.held"
_SCHEMA = fastavro.parse_schema(streams.SCHEMA)


def check_order(
    ingress: Sequence[Record],
    published: Iterable[Record],
    dead: Sequence[Record],
    replays: Iterable[Record],
) -> tuple[Counter[str], Counter[str]]:
    """Counts each kind of wrong, and what became of the records. `replays` is our own topic."""
    wrongs, fates = Counter[str](), Counter[str]()
    dismissed = _dismissed(dead, replays)
    blamed: dict[int, set[str]] = defaultdict(set)
    copies = {(str(r.partition), str(r.offset)) for r in ingress if r.header("enforcer.replay")}
    for letter in dead:
        rules = set(letter.header("enforcer.rules").split(","))
        # A replay that began before partitions were added sends its copies where the keys were.
        source = tuple(letter.header(f"enforcer.source.{part}") for part in ("partition", "offset"))
        blamed[_number(letter)] |= rules - {"key.partition"} if source in copies else rules
    written = _by_key(record for record in ingress if record.header("enforcer.replay") is None)
    outputs = _by_key(published)
    for key in written.keys() | outputs.keys():
        # In an outage the producer may store a record twice, and then both copies must come out.
        sources, out = written[key], outputs[key]
        stored, left = Counter(map(_number, sources)), Counter(map(_number, out))
        for number, surplus in (left - stored).items():
            wrongs["doubled" if number in stored else "invented"] += surplus
        versions = {_number(output): output for output in out}
        due, state, waits = [], None, False
        for source in sources:
            number, step = _number(source), _step(source)
            wrongs["misjudged"] += not blamed.get(number, set()) <= {HELD, *_broken(step, state)}
            if left[number] > 0:
                left[number] -= 1
                due.append(number)
                result = _step(versions[number])
                wrongs["overtook"] += waits
                wrongs["published though dismissed"] += dismissed[number] >= stored[number]
                wrongs["altered"] += result != _mended(step)
                wrongs["misjudged"] += bool(_broken(result, state))
                fate = "mended" if result != step else "released" if number in blamed else "passed"
                state = result and result["state"]
            elif dismissed[number]:
                fate = "dismissed"
            elif number in blamed:
                # The first to be pending may be held behind a letter that is now dismissed.
                fate, waits = "pending", True
            else:
                fate = "lost"
                wrongs[fate] += 1
            fates[fate] += 1
        firsts = [number for number in dict.fromkeys(map(_number, out)) if number in stored]
        wrongs["reordered"] += firsts != list(dict.fromkeys(due))
    return +wrongs, fates


def waiting_rows(waiting: Iterable[Record]) -> int:
    """How many rows our topic of waiting keys would keep, once it is compacted."""
    return sum(value is not None for value in {row.key: row.value for row in waiting}.values())


def _by_key(records: Iterable[Record]) -> dict[bytes, list[Record]]:
    """Offsets give the order within a partition. Only numbers can, across a key's move."""
    parts: dict[bytes, dict[int, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        parts[record.key][record.partition].append(record)
    merged = {key: list(heapq.merge(*its.values(), key=_number)) for key, its in parts.items()}
    return defaultdict(list, merged)


def _dismissed(dead: Sequence[Record], replays: Iterable[Record]) -> Counter[int]:
    places = {
        (partition, offset)
        for row in replays
        if row.key.startswith(b"dismissed:")
        for partition, offset, _ in json.loads(row.value)["letters"]
    }
    return Counter(_number(one) for one in dead if (one.partition, one.offset) in places)


def _number(record: Record) -> int:
    return int(record.header("trace"))


def _step(record: Record) -> dict | None:
    if record.value is None:
        return None
    return fastavro.schemaless_reader(io.BytesIO(record.value), _SCHEMA)


def _broken(step: dict | None, state: str | None) -> set[str]:
    """The rules that it breaks after its key's last published state. A tombstone breaks none."""
    if step is None:
        return set()
    broken = {
        "amount:min": step["amount"] < 0,
        "parent:references": step["parent"] not in PARENTS,
        "stream.transitions": state is not None and step["state"] not in (state, NEXT_STATE[state]),
    }
    return {rule for rule, is_broken in broken.items() if is_broken}


def _mended(step: dict | None) -> dict | None:
    """What the operator's mends make of it. They must leave a good record as it is."""
    if step is None:
        return None
    parent = step["parent"] if step["parent"] in PARENTS else PARENTS[0]
    return step | {"amount": abs(step["amount"]), "parent": parent}
