"""Where partitions begin. It does no I/O.

A missing offset may mean a new partition, an expired offset or a replaced topic. Taking it for a
new partition would publish every retained record again, so that needs evidence.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from enforcer.journal.halts import halt_key, resume_key
from enforcer.journal.names import Names
from enforcer.journal.progress import Progress, progress_key
from enforcer.journal.table import Row

Start: TypeAlias = Literal["earliest", "latest"]


@dataclass(frozen=True)
class OffsetEvidence:
    """What is known of one source topic, by partition. The callables ask the broker."""

    topic: str
    topic_id: str | None
    watermarks: Mapping[int, tuple[int, int]]
    stable: Mapping[int, int]  # the committed offsets of the partitions that were asked about
    entries: Mapping[int, Progress]
    started: Callable[[], Collection[int]]  # all that have a committed offset
    unwritten: Callable[[], Collection[int]]  # all whose outputs have never held a record
    # Not the very end, which would skip the records of transactions that are still open.
    stable_ends: Callable[[], Mapping[int, int]]


@dataclass
class Starts:
    """A partition that appears nowhere must ask again later."""

    topic: str
    topic_id: str | None
    known: dict[int, int] = field(default_factory=dict)
    proposed: dict[int, int] = field(default_factory=dict)  # to commit before anything flows
    progress: dict[int, Progress] = field(default_factory=dict)  # empty for an observer
    replaced: set[int] = field(default_factory=set)  # were of an earlier topic of this name
    undecided: dict[int, str] = field(default_factory=dict)  # why each needs --start

    def rows(self, names: Names) -> list[Row]:
        """What commits with the proposed offsets."""
        rows: list[Row] = []
        for number in self.proposed.keys() & self.progress.keys():
            rows.append((names.progress, progress_key(self.topic, number), self.progress[number]))
        for number in self.replaced:
            rows += [(names.halts, key(self.topic, number), None) for key in (halt_key, resume_key)]
        return rows


def observer_starts(evidence: OffsetEvidence, asked: Collection[int]) -> Starts:
    """An observer begins at the end, and never waits: it writes nothing that could be doubled."""
    starts = Starts(evidence.topic, None, dict(evidence.stable))
    if missing := [n for n in asked if n in evidence.watermarks and n not in evidence.stable]:
        if started := evidence.started():
            starts.proposed = {n: evidence.watermarks[n][0] for n in missing if n not in started}
        elif 0 in asked:
            starts.proposed = dict(evidence.stable_ends())
    return starts


def relay_starts(evidence: OffsetEvidence, asked: Collection[int], choice: Start | None) -> Starts:
    starts = Starts(evidence.topic, evidence.topic_id)
    entries, watermarks = evidence.entries, evidence.watermarks
    stale = {n for n, entry in entries.items() if _differ(entry.topic_id, evidence.topic_id)}
    current = [entry for n, entry in entries.items() if n not in stale]
    generation = max((entry.generation for entry in current), default="")
    if stale:
        generation = evidence.topic_id or ""
    recorded = min((entry.partitions for entry in current), default=len(watermarks))
    unknown = []
    for number in (n for n in asked if n in watermarks):
        entry = entries.get(number)
        if number in stale or (generation and entry is None and number not in evidence.stable):
            starts.proposed[number] = watermarks[number][0]
        elif number in evidence.stable:
            starts.known[number] = evidence.stable[number]
        elif entry is not None and entry.offset is not None:
            starts.known[number] = entry.offset
        else:
            unknown.append(number)
    starts.replaced = stale & starts.proposed.keys()

    started = evidence.started() if unknown else ()
    if unknown and not started and not entries:
        _start_topic(starts, evidence, unknown, choice)
    else:
        # One that has gained an offset meanwhile asks again.
        for number in (n for n in unknown if n not in started):
            first, end = watermarks[number]
            added = number not in entries and number >= recorded
            if added or first == end or number in evidence.unwritten():
                starts.proposed[number] = first
            elif choice is not None:
                latest = choice == "latest"
                starts.proposed[number] = evidence.stable_ends()[number] if latest else first
            else:
                starts.undecided[number] = (
                    f"the offset of {evidence.topic} partition {number} has expired or was "
                    "deleted, and some of its records may have been relayed already"
                )

    for number in starts.known.keys() | starts.proposed.keys():
        entry = entries.get(number)
        starts.progress[number] = Progress(
            topic_id=evidence.topic_id,
            generation=generation,
            partitions=recorded,
            offset=starts.proposed.get(number, entry.offset if entry else None),
        )
    return starts


def _start_topic(
    starts: Starts, evidence: OffsetEvidence, asked: Collection[int], choice: Start | None
) -> None:
    watermarks = evidence.watermarks
    holds_records = any(first < end for first, end in watermarks.values())
    if choice is None and holds_records and set(evidence.unwritten()) != set(watermarks):
        why = f"{evidence.topic} has records but no offsets, and its outputs have been written to"
        starts.undecided = dict.fromkeys(asked, why)
    # One relay decides for the whole topic. Were each to decide for its own partitions, the
    # first one's output would make the others stop and ask.
    elif 0 in asked and choice == "latest":
        starts.proposed = dict(evidence.stable_ends())
    elif 0 in asked:
        starts.proposed = {number: first for number, (first, _) in watermarks.items()}


def _differ(one: str | None, other: str | None) -> bool:
    return one is not None and other is not None and one != other
