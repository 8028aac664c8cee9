"""A short schedule of `make chaos`, and proof that its checker can fail."""

import json

import pytest

from benchmarks.chaos.checker import check, check_observed, stream_verdicts
from benchmarks.chaos.key_order import check_order, waiting_rows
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
        assert world.fates["mended"]
        assert world.fates["released"]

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


def traced(number, key="a", state="PLACED", amount=1, parent="ann", **place):
    place = {"partition": 0, "offset": number} | place
    return step(key, state, amount, parent, headers=[("trace", b"%d" % number)], **place)


def letter_of(record, rule="key.held"):
    return record._replace(headers=[*record.headers, ("enforcer.rules", rule.encode())])


def dismissal_of(letter):
    row = {"letters": [[letter.partition, letter.offset, 0]]}
    return Record(json.dumps(row).encode(), b"dismissed:ordered.dlq/0/1/id")


A0, BAD, A2, B3 = traced(0), traced(1, amount=-5), traced(2), traced(3, "b")
MENDED, TOMBSTONE = traced(1, amount=5), traced(4)._replace(value=None)
COPY = MENDED._replace(offset=5, headers=[*MENDED.headers, ("enforcer.replay", b"1")])
INGRESS = [A0, BAD, A2, B3, TOMBSTONE, COPY]
LETTERS = [letter_of(BAD, "amount:min"), letter_of(A2), letter_of(TOMBSTONE)]
RELEASED = [A0, B3, MENDED, A2, TOMBSTONE]


@pytest.mark.parametrize(
    ("published", "dismissed", "fates"),
    [
        ([A0, B3], [], {"passed": 2, "pending": 3}),
        (RELEASED, [], {"passed": 2, "mended": 1, "released": 2}),
        ([A0, B3, A2], [0], {"passed": 2, "dismissed": 1, "released": 1, "pending": 1}),
        (
            [A0, B3, MENDED, TOMBSTONE],
            [1],
            {"passed": 2, "mended": 1, "dismissed": 1, "released": 1},
        ),
    ],
)
def test_the_order_checker_leaves_out_the_dismissed_and_the_pending(published, dismissed, fates):
    rows = [dismissal_of(LETTERS[at]) for at in dismissed]
    assert check_order(INGRESS, published, LETTERS, rows) == ({}, fates)


@pytest.mark.parametrize(
    ("published", "wrong"),
    [
        ([A0, B3, A2, MENDED, TOMBSTONE], "reordered"),
        ([A0, B3, MENDED, TOMBSTONE, A2], "reordered"),
        ([A0, B3, MENDED, A2, A2, TOMBSTONE], "doubled"),
        ([A0, MENDED, A2, TOMBSTONE], "lost"),
        ([A0, B3, MENDED, TOMBSTONE], "overtook"),
        ([A0, B3, A2], "overtook"),
        ([A0, B3, MENDED, traced(2, amount=-1)], "altered misjudged"),
        ([A0, B3, traced(1, amount=25)], "altered"),
        ([*RELEASED, traced(9, "c")], "invented"),
    ],
)
def test_the_order_checker_finds_each_kind_of_wrong(published, wrong):
    assert check_order(INGRESS, published, LETTERS, [])[0] == dict.fromkeys(wrong.split(), 1)


def test_the_order_checker_finds_a_dismissed_record_that_was_published():
    wrongs, _ = check_order(INGRESS, RELEASED, LETTERS, [dismissal_of(LETTERS[1])])
    assert wrongs == {"published though dismissed": 1}


def test_the_order_checker_knows_which_moves_are_allowed():
    paid, back = traced(1, state="PAID"), traced(2, state="PLACED")
    moves = [A0, paid, back]
    assert not check_order(moves, [A0, paid], [letter_of(back, "stream.transitions")], [])[0]
    assert check_order(moves, moves, [], [])[0] == {"misjudged": 1}
    blamed = [letter_of(paid, "stream.transitions"), letter_of(back)]
    assert check_order(moves, [A0], blamed, [])[0] == {"misjudged": 1}


def test_the_order_checker_follows_a_key_that_has_moved():
    first, second, third = traced(0, partition=1), traced(1, partition=1), traced(2, offset=0)
    ingress, letters = [third, first, second], [letter_of(second)]
    copy = second._replace(partition=0)
    assert not check_order(ingress, [copy, third, first], letters, [])[0]
    assert check_order(ingress, [third, copy, first], letters, [])[0] == {"reordered": 1}
    assert check_order(ingress, [third, first], letters, [])[0] == {"overtook": 1}


def test_a_deleted_row_of_a_waiting_key_does_not_count():
    assert waiting_rows([Record(b"{}", b"a"), Record(b"{}", b"b"), Record(None, b"a")]) == 1
