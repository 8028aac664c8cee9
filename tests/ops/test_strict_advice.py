"""What `dlq` says to do next under `key.order: strict`, run as someone would who pastes it."""

import pytest

from enforcer.clock import now_ms
from enforcer.kafka.partitioners import PARTITIONERS
from tests.ops.test_replay import held
from tests.support.advice import follow, printed_commands
from tests.support.processes import invoke
from tests.support.strict import IN_EUROS, STRICT, WHY, StrictLine


@pytest.fixture
def line(site, start_relay):
    """The third record of `a` will fail once it is judged, and `b` waits for another reason."""
    line = StrictLine(site, start_relay)
    line.run()
    line.arrive(*map(line.event, ("a1!", "a2")), line.event("a3", discount_pct=150))
    line.write("a4 b1! b2")
    return line


def fill_in_and_run(said, expression):
    [words] = printed_commands(said)
    words = [word.replace("YOUR EXPRESSION", expression) for word in words if word != "--dry-run"]
    result = invoke(*words)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("filters", [("--rule", "currency:in", "--key", "a"), ("--offset", "0")])
def test_the_mend_for_a_record_that_fails_in_its_turn_chooses_its_new_letter(line, filters):
    fill_in_and_run(line.dlq("replay", *filters, *IN_EUROS), "15")
    assert line.published() == "a1 a2 a3 a4"
    assert [order["discount_pct"] == 15 for order in line.orders()] == [False, False, True, False]


def test_so_does_the_one_after_a_dismissal(line):
    [said] = follow(line.dlq("dismiss", "--key", "a", *WHY))
    fill_in_and_run(said, "15")
    assert line.published() == "a2 a3 a4"


@pytest.mark.parametrize("filters", [(), ("--rule", "key.held")])
def test_the_mend_that_a_dry_run_names_reaches_a_record_that_is_still_held(line, filters):
    line.report("dismiss", "--key", "a", "--offset", "0-1", *WHY, status=0)
    fill_in_and_run(line.dlq("replay", "--key", "a", *filters, "--dry-run"), "15")
    assert line.published() == "a3 a4"


def test_a_replay_of_held_records_alone_points_to_the_letter_before_them(line):
    [shown] = follow(line.dlq("replay", "--rule", "key.held", "--key", "b"))
    assert "violation   currency:in" in shown.output
    assert "Held records have not been judged" in shown.output


def test_a_dry_run_of_a_dismissal_counts_the_keys_that_would_go_on_waiting(line):
    line.write("c1!")
    assert "would still be held for 2 keys" in line.dlq("dismiss", *WHY, "--dry-run").output
    assert line.report("dismiss", *WHY, "--dry-run", status=0)["keys_waiting"] == 2
    assert line.report("dismiss", *WHY, status=0)["keys_waiting"] == 2


def astray(line, name, timestamp):
    other = 1 - PARTITIONERS["murmur2"](name[0].encode(), 2)
    return line.event(name)._replace(partition=other, timestamp=timestamp)


@pytest.fixture
def two_partitions(site, start_relay):
    line = StrictLine(site, start_relay, partitions=2, key=STRICT | {"partitioner": "murmur2"})
    line.run()
    return line


@pytest.mark.parametrize("stray", ["a2", "a2!"])
def test_a_letter_from_another_partition_is_not_sent_after_a_later_record(two_partitions, stray):
    """The relay reads the key's own partition first, so nothing holds `a3` there."""
    line, now = two_partitions, now_ms()
    line.arrive(
        line.event("a1")._replace(timestamp=now - 30), line.event("a3")._replace(timestamp=now - 10)
    )
    line.judged()
    line.arrive(astray(line, stray, now - 20))
    line.judged()
    assert held(line.report("replay", *IN_EUROS, status=1)) == {"overtaken": [0]}
    assert line.published() == "a1 a3"
    line.report("replay", *IN_EUROS, "--allow-stale", status=0)
    assert line.published() == "a1 a3 a2"


def test_the_same_replay_finishes_a_key_with_two_queues(two_partitions, monkeypatch):
    line = two_partitions
    line.arrive(astray(line, "a1", now_ms() - 1000))
    line.judged()
    line.relay.terminate()
    line.run()  # it begins by reading which keys wait
    line.write("a2")
    line.relay.terminate()
    with monkeypatch.context() as patched:
        patched.setattr("enforcer.ops.dlq.queues.state.STALLED_SECONDS", 0.5)
        assert set(held(line.report("replay", "--rule", "key.partition", status=1))) == {
            "in_flight"
        }
    line.run()
    line.judged()
    assert line.report("replay", "--rule", "key.partition", status=0)["keys_released"] == 1
    assert line.published() == "a1 a2"
