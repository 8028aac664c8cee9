"""A key's order holds in every schedule, and the schedules find the bugs that are planted."""

from collections import Counter
from itertools import pairwise

import pytest

from enforcer.journal.queues import Queues
from enforcer.ops.dlq.queues.release import Release
from enforcer.relay.order.key_order import KeyOrder
from enforcer.relay.order.latecomers import Latecomers
from enforcer.relay.order.queues import PartitionQueues
from enforcer.relay.state import PartitionState
from enforcer.relay.state.references import ReferenceCheck
from tests.simulation.order_schedule import ACTS, EVENTS, OrderSchedule
from tests.simulation.schedule import first_to_notice, run
from tests.simulation.world import around, plant_in_stream_state

pytestmark = pytest.mark.usefixtures("simulated")

SEEDS = range(0, 401, 200)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("first", "end"), list(pairwise(SEEDS)))
def test_each_key_is_published_in_its_order(first, end):
    struck = Counter()
    for seed in range(first, end):
        struck += run(seed, OrderSchedule).struck
    assert struck.keys() >= {*ACTS, *EVENTS, "resume", "kill_command", "freeze_command"}


def test_a_seed_always_gives_the_same_trace():
    for seed in range(6):
        first, second = (run(seed, OrderSchedule).scheduler.trace() for _ in range(2))
        assert first == second


def waiting_keys_are_not_stored(patch):
    around(patch, PartitionQueues, "take_rows", lambda take, queues: take(queues) and {})


def a_recovery_forgets_the_waiting_keys(patch):
    def start(original, queues, *given):
        original(queues, *given)
        queues._own, queues._shared = Queues(), Queues()

    around(patch, PartitionQueues, "__init__", start)


def a_copy_is_judged_before_its_turn(patch):
    patch.setattr(PartitionQueues, "due", lambda *_: True)


def a_key_flows_after_its_first_copy(patch):
    def published(original, order, standing):
        original(order, standing._replace(turn=standing.queue.end - 1))

    around(patch, KeyOrder, "published", published)


def a_copy_that_fails_again_loses_its_turn(patch):
    def enqueue(original, order, key, standing, *given):
        if standing is None or standing.ahead is not None:
            return original(order, key, standing, *given)
        return order.published(standing)

    around(patch, KeyOrder, "enqueue", enqueue)


def the_overflow_holds_nothing(patch):
    patch.setattr(KeyOrder, "_overflows", lambda _: [])


def dropping_the_clause_releases_the_keys(patch):
    def standing(original, order, key, claim):
        return original(order, key, claim) if order.strict or claim else None

    around(patch, KeyOrder, "standing", standing)


def a_moved_key_ignores_its_old_partition(patch):
    def of_keys(original, queues, hashes):
        return [one for one in original(queues, hashes) if one.partition == queues._number]

    def standing(original, order, key, claim):
        with pytest.MonkeyPatch.context() as judging:
            if claim is None:
                around(judging, PartitionQueues, "of_keys", of_keys)
            return original(order, key, claim)

    around(patch, KeyOrder, "standing", standing)


def latecomers_stay_pending_after_they_are_published(patch):
    patch.setattr(Latecomers, "note_published", lambda *_: None)


def replay_clears_a_letter_that_it_cannot_send(patch):
    def plan(original, release, queue, room):
        cleared = original(release, queue, room)
        return [*cleared, (queue.next, queue.next + 1)]

    around(patch, Release, "_plan", plan)


def a_dead_letter_moves_the_state_on(patch):
    def reject(state, produce):
        state.accept(produce)
        PartitionState.reject(state, produce)

    plant_in_stream_state(patch, reject=reject)


def a_missing_parent_passes(patch):
    around(patch, ReferenceCheck, "check", lambda check, *given: check(*given) or [])


# Where the search for a rare bug starts. It still covers every seed if the schedules change.
RARE = {
    dropping_the_clause_releases_the_keys: 48,
    latecomers_stay_pending_after_they_are_published: 221,
}


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (waiting_keys_are_not_stored, "overtaken"),
        (a_recovery_forgets_the_waiting_keys, "overtaken"),
        (a_copy_is_judged_before_its_turn, "overtaken"),
        (a_key_flows_after_its_first_copy, "overtaken"),
        (a_copy_that_fails_again_loses_its_turn, "overtaken"),
        (the_overflow_holds_nothing, "overtaken"),
        (dropping_the_clause_releases_the_keys, "overtaken"),
        (a_moved_key_ignores_its_old_partition, "overtaken"),
        (latecomers_stay_pending_after_they_are_published, "listed as pending"),
        (replay_clears_a_letter_that_it_cannot_send, "overtaken"),
        (a_dead_letter_moves_the_state_on, "forbidden"),
        (a_missing_parent_passes, "an orphan was published"),
    ],
)
def test_a_planted_bug_is_caught(plant, symptom, monkeypatch):
    plant(monkeypatch)
    seeds = (RARE.get(plant, 0), *range(SEEDS[-1]))
    seed, report = first_to_notice(symptom, seeds, OrderSchedule)
    assert report.endswith(f"`python -m tests.simulation --order {seed}`")
