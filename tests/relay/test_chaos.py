"""A short schedule of `make chaos`, and proof that its checker can fail."""

import pytest

from benchmarks.chaos.checker import check, check_observed, stream_verdicts
from benchmarks.chaos.schedule import fire
from benchmarks.chaos.wire import STEPS
from benchmarks.chaos.world import World
from tests.support.kafka import Record
from tests.support.streams import step

SHORT = ["kill", "cut-commit", "lose-coordinator", "registry-html", "reload"]


@pytest.mark.timeout(600)
def test_a_short_schedule_passes_and_broken_transactions_do_not(tmp_path):
    with World(tmp_path, seed=1, rate=200) as world:
        assert len(list(fire(world.open(), SHORT, [3]))) == len(SHORT)
        checked, wrongs = world.verify()
        assert checked > 1000
        assert not wrongs

        world.broken = world.main.flowing = world.spare.flowing = world.steps.flowing = True
        for name in list(world.relays):
            world.relays.pop(name).kill()
            world.relays[name] = world.start_relay(name)
        world.recover()
        list(fire(world, ["kill"], [list(STEPS).index("add-offsets")] * 2))
        assert world.verify()[1]["doubled"] > 0


def test_the_checker_finds_each_kind_of_wrong():
    first, second = (Record(b"v", b"%d " % n, [], 0, 5, n) for n in range(2))
    bad = Record(b"v", b"2 total:min", [], 0, 5, 2)
    source = [("enforcer.source.partition", b"0"), ("enforcer.source.offset", b"2")]
    letter = bad._replace(headers=[*source, ("enforcer.rules", b"total:min")])
    ingress = [first, second, bad]
    assert not check(ingress, [first, second], [letter])
    assert check(ingress, [first], [letter]) == {"lost": 1}
    assert check(ingress, [first, second, second], [letter]) == {"doubled": 1}
    assert check(ingress, [second, first], [letter]) == {"reordered": 1}
    assert check(ingress, [first, second, bad], []) == {"misjudged": 1}
    assert check(ingress, [first, second._replace(timestamp=6)], [letter]) == {"altered": 1}
    assert check(ingress[1:], [first, second], [letter]) == {"invented": 1}
    stored_twice = [first, first._replace(offset=1)]
    assert not check(stored_twice, [first, first], [])
    assert check(stored_twice, [first], []) == {"lost": 1}


def test_the_checker_knows_what_stream_rules_must_remember():
    moves = [("PLACED", 1, "ann"), ("SHIPPED", 2, "ann"), ("PAID", 1, "nobody"), ("PAID", 2, "bob")]
    ingress = [
        step("a", *move, headers=[("trace", b"%d" % n)], offset=n) for n, move in enumerate(moves)
    ]
    verdicts = [set(), {"stream.transitions"}, {"stream.unique", "parent:references"}, set()]
    assert list(stream_verdicts(ingress)) == verdicts
    assert check(ingress, ingress, [], stream_verdicts) == {"misjudged": 2}


def test_the_checker_finds_an_observer_that_writes_or_miscounts():
    good, bad = Record(b"v", b"0 ", offset=0), Record(b"v", b"1 total:min", offset=1)
    event = Record(b'{"tallies": [{"contract": "c", "forwarded": 1, "quarantined": 1}]}')
    assert not check_observed("c", [good, bad], [], [event])
    assert check_observed("c", [good, bad], [], [event, event]) == {"miscounted": 2}
    written = {"written by the observer": 1}
    assert check_observed("c", [good, bad], [bad], [event]) == written
    assert check_observed("c", [good, bad._replace(offset=2)], [], [event]) == written
