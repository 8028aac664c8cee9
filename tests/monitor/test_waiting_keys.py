"""What the monitor makes of keys that wait behind dead letters."""

import pytest

from enforcer.journal.events import Halted, Waiting, WaitingKeys
from enforcer.journal.ledger import WEEKS, Week
from enforcer.journal.queues import ANY_KEY, Queue, Queues
from enforcer.journal.waiting import MOST_RULES, waiting_in
from enforcer.monitor.delivery.message import compose
from enforcer.monitor.query.report import breach_document, ledger_rows
from enforcer.settings import Settings
from tests.monitor.test_pending import clear
from tests.support.events import HOUR, MINUTE, tally, violated


def queue(name, key, *rules, since=1, **counters):
    counters = {"end": 3, "failed": 0} | counters
    return Queue(id=name, key=key, rank=since, since=since, first=(0, 0), rules=rules, **counters)


def waiting(*rows, cleared=()):
    queues = Queues()
    for row in rows:
        queues.put(row.partition, row)
    queues.clear_turns(rows[0].id, cleared)
    return waiting_in(queues)


def wait(bench, *rules):
    """One key for each rule, with two held records."""
    rows = [queue(f"0-{n}", f"k{n}", rule, since=bench.now) for n, rule in enumerate(rules)]
    bench.relays["orders"] = {"waiting": waiting(*rows)}


def last_message(bench):
    return compose(bench.deliver()[-1], Settings())


def test_keys_and_records_are_counted_in_all_and_by_rule():
    found = waiting(
        queue("0-1", "a", "x", "y", since=5, end=6),
        queue("1-1", "a", "x", "y", since=7, end=1, failed=None),  # the same key, after a move
        queue("0-2", "b", "y", since=3, end=1),
        queue("0-3", ANY_KEY, "z", since=9, end=4),
        cleared=[(2, 4)],
    )
    assert (found.keys, found.records, found.since, found.overflow) == (2, 7, 3, True)
    assert found.rules == {
        "x": WaitingKeys(keys=1, records=4, since=5),
        "y": WaitingKeys(keys=2, records=4, since=3),
        "z": WaitingKeys(keys=0, records=3, since=9),
    }


def test_a_breach_stays_open_until_its_own_keys_flow(bench):
    bench.step(tally(violated(2), violated(rule="total:min")))
    began = bench.now
    wait(bench, "currency:in", "currency:in")
    bench.step(tally(held=4))
    message = last_message(bench)
    assert message.title == "Keys wait: orders breaks currency:in"
    assert (
        message.facts["Waiting keys"] == "2 keys wait, with 4 records held; the longest wait is 1s"
    )
    breach_id = bench.breach.id

    bench.run(20 * MINUTE, tally(clean=5))
    bench.restart()
    bench.run(HOUR, tally(clean=5))
    assert bench.story[2:] == [
        ("waiting", "currency:in"),
        ("waiting", "currency:in"),
        ("resolved", "total:min"),
    ]
    notice = [one for one in bench.deliver() if one.what == "waiting"][-1]
    message = compose(notice, Settings())
    assert message.title == "The flow is clean, but keys still wait: orders breaks currency:in"
    assert message.command == "enforcer dlq replay orders --rule currency:in --dry-run"

    clear(bench, "a", 2, began)
    dismissed = notice.model_copy(update={"breach": bench.core.breaches.by_id[breach_id]})
    command = "enforcer dlq replay orders --rule key.held --dry-run"
    assert compose(dismissed, Settings()).command == command

    bench.relays["orders"] = {}
    bench.step(tally(clean=4, replayed=4))
    assert bench.story[-1] == ("resolved", "currency:in")
    assert breach_document(bench.breach)["waiting_keys"] is None


def test_the_first_alert_has_the_count_if_it_is_known_by_then(bench):
    wait(bench, "currency:in")
    bench.step(tally(violated()))
    assert bench.story == [("opened", "currency:in")]
    assert last_message(bench).facts["Waiting keys"].startswith("1 key waits, with 2 records held")


def test_a_relay_that_starts_does_not_end_the_wait(bench):
    wait(bench, "currency:in")
    bench.step(tally(violated()))
    bench.run(20 * MINUTE, tally(clean=5))
    bench.relays["orders"] = {"hold": "starting"}
    bench.step()
    assert bench.breach.open
    assert bench.breach.waiting_keys.keys == 1


def test_a_rule_that_a_position_has_no_room_for_stays_open(bench):
    wait(bench, *(f"a{n}:min" for n in range(MOST_RULES)), "currency:in")
    assert "currency:in" not in bench.relays["orders"]["waiting"].rules
    bench.step(tally(violated()))
    bench.run(20 * MINUTE, tally(clean=5))
    assert bench.breach.open


def test_held_records_are_no_violations_and_are_judged_once(bench):
    def row():
        weeks = [Week.decode(bench.saved[key]) for key in bench.saved if key.startswith(WEEKS)]
        [only] = ledger_rows(weeks, [], bench.now)
        return only.records, only.quarantined, only.held, only.violation_rate

    bench.step(tally(held=6))
    assert (bench.story, row()) == ([], (0, 0, 6, None))
    assert bench.core.flows.get("orders").last_record_at == bench.now
    bench.step(tally(violated(1), clean=3))
    assert row() == (4, 1, 6, 0.25)
    bench.step(tally(clean=6, replayed=6))
    assert row() == (10, 1, 6, 0.1)


@pytest.mark.parametrize(
    ("expected", "advice", "command"),
    [
        ("at most 10,000 keys", "run `enforcer resume` first", "resume orders"),
        ("the ENFORCER_MASK_KEY under which", "Restart the relays", "status orders"),
    ],
)
def test_a_halt_on_waiting_keys_lasts_through_the_overflow(bench, expected, advice, command):
    now = bench.now
    halt = Halted(rule="key.waiting", offset=9, timestamp=now, since=now, expected=expected)
    keys = Waiting(keys=10_000, records=5, since=now)
    bench.relays["orders"] = {"hold": "halt", "halted": halt, "waiting": keys}
    bench.step()
    notice = bench.deliver()[-1]
    message = compose(notice, Settings())
    assert advice in message.facts["Way out"]
    assert message.facts["Waiting keys"].startswith("10,000 keys wait")
    assert message.command == f"enforcer {command}"

    bench.relays["orders"] = {"waiting": keys.model_copy(update={"overflow": True})}
    bench.run(20 * MINUTE, tally(clean=5))
    message = compose(notice.model_copy(update={"breach": bench.breach}), Settings())
    assert message.title.endswith("orders holds every record of a partition, after key.waiting")
    assert message.command == "enforcer dlq replay orders --dry-run"

    bench.relays["orders"] = {"waiting": keys}
    bench.run(20 * MINUTE, tally(clean=5))
    assert bench.story[-1] == ("resolved", "key.waiting")
