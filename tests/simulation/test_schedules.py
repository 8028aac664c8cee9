"""The promises hold in every schedule, and the schedules find the bugs that are planted."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest

from enforcer.registry.errors import RegistryUnavailable
from enforcer.relay import recovery
from enforcer.relay.checkpoint import Checkpoint
from enforcer.relay.fetcher import Fetcher, Interruption
from enforcer.relay.healing import audit
from enforcer.relay.lookups import Lookups
from enforcer.relay.partition import Partition
from enforcer.relay.pipeline.sink import Sink
from enforcer.relay.state import PartitionState
from enforcer.relay.telemetry.reporter import Reporter
from tests.simulation.clients import FakeCluster
from tests.simulation.faults import CALLS, EVENTS
from tests.simulation.schedule import first_to_notice, run
from tests.simulation.world import around, plant_in_stream_state

pytestmark = pytest.mark.usefixtures("simulated")

SEEDS = range(0, 2001, 500)


@pytest.mark.timeout(600)  # three minutes when it shares two slow cores with brokers
@pytest.mark.parametrize(("first", "end"), list(pairwise(SEEDS)))
def test_the_promises_hold(first, end, monkeypatch):
    struck = Counter()

    def count_moves(move, *given, bulk):
        struck["to bulk" if bulk else "from bulk"] += 1
        move(*given, bulk=bulk)

    around(monkeypatch, Fetcher, "_move", count_moves)
    for seed in range(first, end):
        struck += run(seed).struck
    assert struck.keys() == {*CALLS, *EVENTS, "to bulk", "from bulk"}


def test_a_seed_always_gives_the_same_trace():
    for seed in range(16):
        assert run(seed).scheduler.trace() == run(seed).scheduler.trace()


def observer_writes_when_it_retries(patch):
    def isolate(partition, until):
        partition._isolated_until = max(partition._isolated_until, until)

    def process(original, checkpoint, *given):
        with pytest.MonkeyPatch.context() as retrying:
            if checkpoint._isolated:
                retrying.setattr(Sink, "producer", lambda _, transaction: transaction)
            return original(checkpoint, *given)

    patch.setattr(Partition, "isolate", isolate)
    around(patch, Checkpoint, "process", process)


def gap_after_consume_raises_is_taken_for_markers(patch):
    def poll(original, *given, **named):
        return [event for event in original(*given, **named) if event != Interruption(None)]

    around(patch, Fetcher, "poll", poll)


def topic_id_is_not_checked(patch):
    patch.setattr(Checkpoint, "_check_topics", lambda *_: {})


def recovery_reads_offsets_that_are_still_in_doubt(patch):
    around(patch, FakeCluster, "commits", lambda read, *given, **_: read(*given, stable=False))


def missing_offset_means_a_new_partition(patch):
    def starts(original, evidence, asked, choice):
        everything = lambda: set(evidence.watermarks)  # noqa: E731
        return original(replace(evidence, entries={}, unwritten=everything), asked, choice)

    around(patch, recovery, "relay_starts", starts)


def stream_state_survives_an_abort(patch):
    plant_in_stream_state(patch, rollback=PartitionState.commit)


def registry_outage_means_no_such_schema(patch):
    def fetch(original, *given):
        try:
            return original(*given)
        except RegistryUnavailable:
            return None

    around(patch, Lookups, "_fetch", fetch)


def failing_contract_stays_in_the_shared_transaction(patch):
    patch.setattr(Partition, "isolate", lambda *_: None)


def counts_are_left_out_of_retries(patch):
    def seal(original, checkpoint, *given):
        if checkpoint._isolated:
            checkpoint.open().receipt.counts.clear()
        return original(checkpoint, *given)

    around(patch, Checkpoint, "seal", seal)


def retention_loss_is_not_reported(patch):
    patch.setattr(Reporter, "lost", lambda *_: None)


def orphans_are_not_looked_for(patch):
    patch.setattr(audit, "find_open", lambda *_: {})


def aborted_commits_are_not_restored(patch):
    patch.setattr(audit, "_dropped", lambda *_: {})


# Where the search for a rare bug starts. It still covers every seed if the schedules change.
RARE = {
    observer_writes_when_it_retries: 259,
    topic_id_is_not_checked: 1804,
    recovery_reads_offsets_that_are_still_in_doubt: 1333,
    missing_offset_means_a_new_partition: 178,
    orphans_are_not_looked_for: 488,
    aborted_commits_are_not_restored: 370,
}


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (observer_writes_when_it_retries, "an observer wrote"),
        (gap_after_consume_raises_is_taken_for_markers, "lost"),
        (topic_id_is_not_checked, "doubled"),
        (recovery_reads_offsets_that_are_still_in_doubt, "doubled"),
        (missing_offset_means_a_new_partition, "doubled"),
        (stream_state_survives_an_abort, "misjudged"),
        (registry_outage_means_no_such_schema, "misjudged"),
        (failing_contract_stays_in_the_shared_transaction, "lost or stuck"),
        (counts_are_left_out_of_retries, "miscounted"),
        (retention_loss_is_not_reported, "lost in silence"),
        (orphans_are_not_looked_for, "doubled"),
        (aborted_commits_are_not_restored, "lost"),
    ],
)
def test_a_planted_bug_is_caught(plant, symptom, monkeypatch):
    plant(monkeypatch)
    seed, report = first_to_notice(symptom, (RARE.get(plant, 0), *range(SEEDS[-1])))
    assert "START a#" in report
    assert report.endswith(f"`python -m tests.simulation {seed}`")
