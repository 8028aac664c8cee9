"""When a child stops waiting for a table's rows. Times are in seconds."""

from concurrent.futures import Future
from datetime import timedelta
from types import SimpleNamespace

import pytest

from enforcer.contract.loading import load_contract
from enforcer.relay.state.references import Child, ReferenceCheck
from enforcer.relay.state.snapshots import Look, Seen, SnapshotWait, outlook
from enforcer.rules.stream.events import Event
from tests.support.streams import write_contract
from tests.support.tables import write_table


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


@pytest.mark.parametrize(
    ("row", "marker", "overtaker"),
    [
        (READ, "true", {"other": [seen(30, "last")]}),
        (STREAMED, None, {"child": [seen(30, None, 2)]}),
    ],
)
def test_a_child_waits_while_older_rows_of_its_parent_still_arrive(row, marker, overtaker):
    def ask():
        answer = Future()
        answer.set_result(newest)
        return answer

    spec = SimpleNamespace(stream=SimpleNamespace(reference_wait=timedelta(minutes=1)))
    wait = SnapshotWait(SimpleNamespace(name="child", spec=spec), "parent", ask)
    decided = []
    for at, progress in [(31, 5), (34, 7), (37, 9), (38, 9), (39, 9)]:
        newest = look(at, parent=[seen(progress, marker)], **overtaker)
        decided.append(not wait.outlook(row).why)
    assert decided == [False, False, False, False, True]


def test_a_snapshot_is_given_up_on_only_after_a_long_silence(tmp_path):
    def ask():
        answer = Future()
        answer.set_result(newest)
        return answer

    fields = {"after.boss": {"references": "parent.after.id"}}
    write_table(file := write_contract(tmp_path, "child", fields=fields))
    child = load_contract(file)
    empty = SimpleNamespace(field=SimpleNamespace(private=False), has=lambda _: False)
    empty.through_ms, empty.stopped, empty.overflow = READ.time_ms, False, None
    check = ReferenceCheck(child, "after.boss", empty, SnapshotWait(child, "parent", ask))
    answers = []
    # The first look is a day after the row, as in a backlog. The silence counts from that look.
    for minutes, progress in [(1440, 11), (1469, 11), (1471, 12), (1500, 12), (1501, 12)]:
        newest = look(minutes * 60, other=[seen(progress, "true")])
        answers.append(check.check(7, READ.time_ms, lambda: Child(READ.event)))
    *waiting, [violation] = answers
    assert waiting == [None] * 4
    assert violation.rule == "stream.unchecked"
    assert violation.observed.endswith("has not ended, and has sent nothing for 30m")
