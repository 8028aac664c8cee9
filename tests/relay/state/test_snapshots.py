"""When a child stops waiting for a table's rows. Times are in seconds."""

from concurrent.futures import Future
from datetime import timedelta
from types import SimpleNamespace

import pytest

from enforcer.relay.state.snapshots import Look, Seen, SnapshotWait, outlook
from enforcer.rules.stream.events import Event


def seen(at, marker=None, transaction=1, connector="shop"):
    return Seen(at * 1000, Event("r" if marker else "c", marker, connector, transaction))


def look(at, **tables):
    return Look(at * 1000, {"child": [], "parent": []} | tables)


READ, STREAMED, BACKFILLED = seen(10, "true"), seen(10), seen(10, "incremental")


@pytest.mark.parametrize(
    ("row", "found", "decided_at"),
    [
        (READ, look(99), None),
        (READ, look(99, child=[seen(11, "last_in_data_collection")]), None),
        (READ, look(99, parent=[seen(20, "true")]), None),
        (READ, look(99, parent=[seen(20, "last_in_data_collection")]), 20),
        (READ, look(99, other=[seen(30, "last")]), 30),
        (READ, look(99, other=[seen(30, None, 2)]), 30),
        (READ, look(99, other=[seen(30, "last", connector="another")]), None),
        # The parent was read first, in this snapshot or in an earlier one.
        (READ, look(99, parent=[seen(5, "last_in_data_collection")]), 10),
        (READ, look(99, parent=[seen(5, "last", transaction=2)]), None),
        (STREAMED, look(99, parent=[seen(20, "true", connector="another")]), None),
        (STREAMED, look(14), None),
        (STREAMED, look(15), 15),
        (STREAMED, look(12, child=[seen(11, None, 2)]), 11),
        (STREAMED, look(16, parent=[seen(13)]), None),
        (BACKFILLED, look(99, other=[seen(50, "incremental")]), None),
        (BACKFILLED, look(110, parent=[seen(50, "incremental")]), 50),
    ],
)
def test_the_time_up_to_which_the_parent_decides(row, found, decided_at):
    answer = outlook("child", row, "parent", found, 1000)
    assert (None if answer.why else answer.through_ms / 1000) == decided_at


def test_a_snapshot_is_given_up_on_only_after_a_long_silence():
    def ask():
        answer = Future()
        answer.set_result(newest)
        return answer

    spec = SimpleNamespace(stream=SimpleNamespace(reference_wait=timedelta(minutes=1)))
    wait = SnapshotWait(SimpleNamespace(name="child", spec=spec), "parent", ask)
    given_up = []
    # The first look is a day after the row, as in a backlog. The silence counts from that look.
    for minutes, progress in [(1440, 11), (1469, 11), (1471, 12), (1500, 12), (1501, 12)]:
        newest = look(minutes * 60, other=[seen(progress, "true")])
        answer = wait.outlook(READ)
        assert answer.why
        given_up.append(answer.given_up)
    assert given_up == [False, False, False, False, True]
