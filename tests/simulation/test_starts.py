"""Where partitions begin, from the evidence alone."""

import pytest

from enforcer.journal.names import Names
from enforcer.journal.progress import Progress
from enforcer.relay.starts import OffsetEvidence, observer_starts, relay_starts


def entry(offset=None, topic_id="new", partitions=2, generation=""):
    return Progress(topic_id=topic_id, partitions=partitions, offset=offset, generation=generation)


def evidence(stable=(), entries=(), started=(), unwritten=(), watermarks=((3, 9), (4, 9))):
    return OffsetEvidence(
        "t",
        "new",
        dict(enumerate(watermarks)),
        dict(stable),
        dict(entries),
        started=lambda: {*started, *dict(stable)},
        unwritten=lambda: set(unwritten),
        stable_ends=lambda: {0: 7, 1: 8},
    )


# The evidence, the partition asked about and --start; then what is known, proposed and undecided.
CASES = {
    "committed": (evidence({0: 5}, {0: entry(4)}), 0, "latest", {0: 5}, {}, []),
    "new": (evidence(unwritten=[0, 1]), 0, None, {}, {0: 3, 1: 4}, []),
    "new, for another relay to start": (evidence(unwritten=[0, 1]), 1, None, {}, {}, []),
    "empty": (evidence(watermarks=[(9, 9), (0, 0)]), 0, None, {}, {0: 9, 1: 0}, []),
    "outputs written": (evidence(unwritten=[0]), 0, None, {}, {}, [0]),
    "told earliest": (evidence(), 0, "earliest", {}, {0: 3, 1: 4}, []),
    "told latest": (evidence(), 0, "latest", {}, {0: 7, 1: 8}, []),
    "expired while quiet": (evidence(entries={0: entry(6)}), 0, "earliest", {0: 6}, {}, []),
    "expired while busy": (evidence(entries={0: entry()}), 0, None, {}, {}, [0]),
    "expired, told latest": (evidence(entries={0: entry()}), 0, "latest", {}, {0: 7}, []),
    "expired, with no entry": (evidence(started=[0]), 1, None, {}, {}, [1]),
    "started meanwhile": (evidence(started=[0, 1]), 1, None, {}, {}, []),
    "added": (evidence(entries={0: entry(partitions=1)}), 1, "latest", {}, {1: 4}, []),
    "replaced": (evidence({0: 5}, {0: entry(5, "old")}), 0, "latest", {}, {0: 3}, []),
    "replaced by a wider one": (evidence(entries={0: entry(5, "old")}), 1, None, {}, {1: 4}, []),
    "no id was known": (evidence({0: 5}, {0: entry(5, None)}), 0, None, {0: 5}, {}, []),
}


@pytest.mark.parametrize("case", CASES)
def test_a_relay_starts_only_on_evidence(case):
    known, asked, choice, *expected = CASES[case]
    starts = relay_starts(known, [asked], choice)
    assert [starts.known, starts.proposed, list(starts.undecided)] == expected


def test_a_replaced_topic_begins_a_generation_and_drops_its_halts():
    starts = relay_starts(evidence(entries={0: entry(5, "old")}), [0], None)
    assert starts.rows(Names("n")) == [
        ("n.progress", "t/0", entry(3, generation="new")),
        ("n.halts", "halt/t/0", None),
        ("n.halts", "resume/t/0", None),
    ]


@pytest.mark.parametrize(
    ("known", "asked", "proposed"),
    [
        (evidence(), 0, {0: 7, 1: 8}),
        (evidence(), 1, {}),
        (evidence(started=[0]), 1, {1: 4}),
        (evidence({0: 5}), 0, {}),
    ],
)
def test_an_observer_begins_a_topic_at_its_end_and_an_added_partition_at_its_start(
    known, asked, proposed
):
    starts = observer_starts(known, [asked])
    assert (starts.proposed, starts.known) == (proposed, known.stable)
    assert starts.rows(Names("n")) == []
