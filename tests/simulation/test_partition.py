"""The state machine alone: events in, commands out."""

import pytest

from enforcer.contract.catalog import Catalog
from enforcer.journal.events import Halted
from enforcer.journal.halts import Resume
from enforcer.journal.progress import Progress
from enforcer.relay.buffer import Delivery
from enforcer.relay.commands import (
    Pause,
    Recovered,
    ReportCommit,
    ReportHold,
    ReportLoss,
    ReportTruncation,
    Seek,
)
from enforcer.relay.partition import REFRESH_OFFSET_MS, Partition, State
from enforcer.relay.pipeline.pipeline import Pipeline
from tests.simulation.world import contract

ROOM = 1000
HALT = Halted(rule="breaker", offset=10, timestamp=1, since=1)


def fresh(name="breaker"):
    return Partition(Pipeline(contract(name), Catalog(), None, observing=name == "observed"), 0)


def commands(partition):
    return [one for one in partition.commands(ROOM) if not isinstance(one, ReportHold)]


def recover(partition, offset, log_start=0, log_end=100, topic_id="first", **more):
    progress = Progress(topic_id=topic_id, partitions=1)
    partition.recovered(Recovered(offset, log_start, log_end, progress, **more))
    partition.review("", None, "")
    return partition


def running(name="breaker"):
    partition = recover(fresh(name), 10)
    assert commands(partition) == [Seek(10)]
    partition.sought()
    return partition


def deliver(partition, first, end, size=100, **more):
    records = list(range(first, end))
    partition.delivered(Delivery(partition.topic, 0, records, size, first, end, **more), ROOM)


def in_doubt(name="breaker", isolate=False):
    partition = running(name)
    deliver(partition, 10, 15)
    partition.judged(5, 15)
    partition.aborted("receipt", isolate=isolate)
    assert (partition.state, commands(partition)) == (State.RECOVERING, [Pause()])
    return partition


def test_nothing_is_fetched_or_committed_before_the_offset_is_known():
    partition = fresh()
    partition.review("", None, "")
    deliver(partition, 0, 5)
    assert (partition.state, partition.buffered_bytes) == (State.RECOVERING, 0)
    assert commands(partition) == []
    assert not partition.needs_commit(10**12)


def test_after_an_interruption_deliveries_are_dropped_until_the_seek():
    partition = running()
    deliver(partition, 10, 12)
    partition.fetch_interrupted()
    deliver(partition, 20, 22)
    partition.passed_markers(22, 0)
    assert list(partition.buffered()) == [10, 11]
    assert commands(partition) == [Seek(12)]


def test_a_full_buffer_pauses_and_fetches_what_did_not_fit_again():
    partition = running()
    deliver(partition, 10, 12, size=900)
    deliver(partition, 12, 14, size=200)
    assert commands(partition) == [Pause()]
    partition.judged(2, 12)
    assert commands(partition) == [Seek(12)]


def test_a_delivery_from_before_its_place_sends_it_back_to_recovery():
    partition = running()
    epoch = partition.epoch
    deliver(partition, 0, 5)
    assert partition.state is State.RECOVERING
    assert partition.epoch > epoch


@pytest.mark.parametrize(("log_start", "told"), [(10, []), (13, [ReportLoss(10, 13)])])
def test_a_gap_is_a_loss_only_before_the_start_of_the_log(log_start, told):
    partition = running()
    deliver(partition, 15, 16, log_start=log_start)
    assert commands(partition) == told


@pytest.mark.parametrize(
    ("log", "expected"),
    [((20, 30), [ReportLoss(10, 20), Seek(20)]), ((0, 5), [ReportTruncation(5, 10), Seek(5)])],
)
def test_an_offset_outside_the_log_is_reported(log, expected):
    assert commands(recover(fresh(), 10, *log)) == expected


@pytest.mark.parametrize(
    ("stable", "expected"),
    [(10, [Seek(10)]), (15, [ReportCommit("receipt"), Seek(15)]), (40, [Seek(40)])],
)
def test_the_stable_offset_decides_a_transaction_in_doubt(stable, expected):
    assert commands(recover(in_doubt(), stable)) == expected


def test_it_stays_isolated_until_it_is_past_the_failed_records():
    partition = recover(in_doubt(isolate=True), 10)
    partition.sought()
    deliver(partition, 10, 15)
    for records, offset in ((4, 14), (1, 15)):
        assert partition.state is State.ISOLATED
        partition.judged(records, offset)
        partition.committed(partition.prepare(0, quiet=False))
    assert partition.state is State.RUNNING


def test_an_observer_is_never_isolated():
    assert recover(in_doubt("observed", isolate=True), 10).state is State.RUNNING


def test_a_new_topic_inherits_nothing():
    partition = in_doubt(isolate=True)
    partition.refused(12, "a refusal")
    recover(partition, 0, topic_id="second")
    assert (partition.state, partition.has_refusals) == (State.RUNNING, False)
    assert commands(partition) == [Seek(0)]


def test_a_quiet_partition_keeps_its_offset_fresh_and_in_its_entry():
    partition = running()
    quiet = partition.prepare(5, quiet=True)
    assert quiet.progress.offset == 10
    partition.committed(quiet)
    assert not partition.needs_commit(4 + REFRESH_OFFSET_MS)
    assert partition.needs_commit(5 + REFRESH_OFFSET_MS)
    assert partition.prepare(6, quiet=False).progress.offset is None


@pytest.mark.parametrize("mended", [False, True])
def test_a_breakers_halt_outlasts_a_restart_but_not_a_mended_contract(mended):
    digest = "another" if mended else contract("breaker").digest
    partition = recover(fresh(), 10, halt=HALT, halt_digest=digest)
    assert partition.state is (State.RUNNING if mended else State.HALTED)


@pytest.mark.parametrize(("offset", "state"), [(9, State.HALTED), (10, State.RUNNING)])
def test_only_an_order_for_its_own_halt_resumes_it(offset, state):
    partition = running()
    partition.halt(HALT)
    partition.ordered(Resume(halt_offset=offset, until_offset=offset + 1, at=1))
    partition.review("", None, "")
    assert partition.state is state


def halted():
    partition = running()
    partition.halt(HALT)
    partition.committed(partition.prepare(0, quiet=True))
    return partition


def test_a_missing_halt_is_stored_again_once():
    partition = halted()
    partition.halt_missing()
    commit = partition.prepare(1, quiet=True)
    assert (commit.halt_changed, commit.halt) == (True, HALT)
    partition.committed(commit)
    assert not partition.needs_commit(2)


@pytest.mark.parametrize("ended_by", ["an order", "retention"])
def test_a_halt_that_seemed_missing_is_deleted_when_it_ends(ended_by):
    partition = halted()
    partition.halt_missing()
    if ended_by == "an order":
        partition.ordered(Resume(halt_offset=10, until_offset=11, at=1))
        assert not partition.prepare(1, quiet=True).halt_changed
        partition.judged(1, 11)
    else:
        partition.probed(20, 30, 30, 1, stood_at=10)
    commit = partition.prepare(2, quiet=False)
    assert (commit.halt_changed, commit.halt) == (True, None)
