"""How many keys and records wait behind dead letters: counted, added up, and put into words."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable

from enforcer.journal.events import Waiting, WaitingKeys
from enforcer.journal.queues import ANY_KEY, Queue, Queues, Runs, first_uncleared
from enforcer.text.times import iso, span

MOST_RULES = 20
OTHER_RULES = ""  # stands for those beyond the most that a position names

_AT_THE_BOUND = (
    "Replayed records would arrive behind the halt, so run `enforcer resume` first. Every later "
    "record of the partition is then held, in order, until `enforcer dlq replay` has sent them all"
)
_UNDER_ANOTHER_KEY = (
    "Restart the relays with the earlier ENFORCER_MASK_KEY, and replay the waiting keys before you "
    "change it. If that key is lost, run `enforcer resume`. Every later record of the partition is "
    "then held, in order, until `enforcer dlq replay` has sent them all"
)


def blames_mask_key(expected: str) -> bool:
    """A halt on `key.waiting` has two causes, and what it expected tells them apart."""
    return "ENFORCER_MASK_KEY" in expected


def way_past_halt(expected: str) -> str:
    return _UNDER_ANOTHER_KEY if blames_mask_key(expected) else _AT_THE_BOUND


def count_waiting(
    queues: Collection[Queue], cleared: Callable[[str], Runs], is_first: Callable[[Queue], bool]
) -> Waiting | None:
    """A key that has moved may have a second queue, so only the one that `is_first` counts it."""
    counts = [
        (q.key != ANY_KEY and is_first(q), _held_in(q, cleared(q.id)), q.since) for q in queues
    ]
    if not counts:
        return None
    named = set(sorted({rule for queue in queues for rule in queue.rules})[:MOST_RULES])
    by_rule = defaultdict(list)
    for queue, count in zip(queues, counts, strict=True):
        for rule in {rule if rule in named else OTHER_RULES for rule in queue.rules}:
            by_rule[rule].append(count)
    total = _sum(counts)
    return Waiting(
        keys=total.keys,
        records=total.records,
        since=total.since,
        rules={rule: _sum(by_rule[rule]) for rule in sorted(by_rule)},
        overflow=any(queue.key == ANY_KEY for queue in queues),
    )


def waiting_in(queues: Queues, only: Container[str] | None = None) -> Waiting | None:
    """Over all the partitions of a topic. `only` has the ids of the queues to count."""
    live = [queue for queue in queues.all_live() if only is None or queue.id in only]
    live.sort(key=lambda queue: queue.precedence)
    firsts = {queue.key: queue for queue in reversed(live)}
    return count_waiting(
        live, lambda name: queues.cleared.get(name, ()), lambda queue: firsts[queue.key] is queue
    )


def added_up(counts: Iterable[WaitingKeys | None]) -> WaitingKeys | None:
    some = [one for one in counts if one is not None]
    if not some:
        return None
    total = _sum([(one.keys, one.records, one.since) for one in some])
    return total.model_copy(update={"overflow": any(one.overflow for one in some)})


def waiting_phrase(waiting: WaitingKeys, now: int) -> str:
    keys = "1 key waits" if waiting.keys == 1 else f"{waiting.keys:,} keys wait"
    records = "1 record" if waiting.records == 1 else f"{waiting.records:,} records"
    phrase = f"{keys}, with {records} held; the longest wait is {span(now - waiting.since)}"
    if waiting.overflow:
        phrase += ". A partition has overflowed, so all of its records are held, whatever their key"
    return phrase


def waiting_document(waiting: WaitingKeys | None) -> dict[str, object] | None:
    if waiting is None:
        return None
    return {
        "keys": waiting.keys,
        "records": waiting.records,
        "since": iso(waiting.since),
        "overflow": waiting.overflow,
    }


def _held_in(queue: Queue, cleared: Runs) -> int:
    gone = sum(max(min(end, queue.end) - max(first, queue.next), 0) for first, end in cleared)
    return queue.end - queue.next - gone - (queue.failed == first_uncleared(queue.next, cleared))


def _sum(counts: Iterable[tuple[int, int, int]]) -> WaitingKeys:
    keys, records, times = zip(*counts, strict=True)
    return WaitingKeys(keys=sum(keys), records=sum(records), since=min(times))
