"""A breach's count of pending letters, and the command that its messages print."""

import pytest

from enforcer.journal.audit import AuditRecord
from enforcer.journal.ledger import BREACHES, Breach
from enforcer.monitor.delivery.message import compose
from enforcer.monitor.next_step import next_command
from enforcer.monitor.query.report import breach_document, ledger_rows
from enforcer.settings import Settings
from tests.support.events import HOUR, MINUTE, halted, tally, violated


def clear(bench, record_id, count, at, rule="currency:in"):
    details = {"cleared": [["orders", rule, at - at % HOUR, count]]}
    record = AuditRecord(
        id=record_id, kind="replay", contract="orders", summary="", details=details
    )
    bench.core.cleared.note(record)
    bench.core.cleared.add_up()
    bench.step()


def recover(bench):
    bench.run(20 * MINUTE, tally(clean=5))
    return compose([n for n in bench.deliver() if n.what == "resolved"][-1], Settings())


def test_recovery_says_what_is_not_delivered(bench):
    bench.step(tally(violated(20)))
    began = bench.now
    clear(bench, "a", 3, began)
    clear(bench, "a", 5, began)  # the same replay, a transaction later
    clear(bench, "b", 2, began)
    clear(bench, "c", 9, began, rule="total:min")
    bench.restart()
    message = recover(bench)
    assert message.title == "Recovered: orders breaks currency:in, but 13 records are not delivered"
    assert message.facts["Pending"].startswith("The flow is clean, but 13 of 20")
    assert "dismiss" not in message.facts["Pending"]
    assert message.command == "enforcer dlq replay orders --rule currency:in --dry-run"
    assert breach_document(bench.breach)["pending"] == 13
    assert [row.pending for row in ledger_rows([], [bench.breach], bench.now)] == [13]


def test_an_open_breach_tells_what_is_pending_and_the_way_out(bench):
    bench.step(tally(violated(20, rule="schema.meaning")))
    facts = compose(bench.deliver()[0], Settings()).facts
    assert facts["Pending"].startswith("20 of 20 dead letters")
    assert "`enforcer pull`" in facts["Way out"]


def test_letters_count_for_their_own_breach(bench):
    bench.step(tally(violated(4)))
    first = bench.now
    recover(bench)
    bench.step(tally(violated(6)), after=7 * HOUR)
    clear(bench, "a", 4, first)
    assert bench.breach.pending == 6
    clear(bench, "b", 6, bench.now)
    message = recover(bench)
    assert message.title == "Recovered: orders breaks currency:in"
    assert message.facts["Pending"].startswith("none")


def test_a_breach_of_an_earlier_release_makes_no_claim(bench):
    bench.step(tally(violated(4)))
    stored = bench.breach.model_copy(update={"cleared": None}).encode()
    bench.saved[BREACHES + bench.breach.id] = stored
    bench.restart()
    clear(bench, "a", 1, bench.now)
    assert (Breach.decode(stored).pending, bench.breach.pending) == (None, None)


@pytest.mark.parametrize(
    ("rule", "halts", "command"),
    [
        ("total:min", True, "resume orders"),
        ("schema.meaning", True, "pull orders"),
        ("schema.meaning", False, "dlq replay orders --rule schema.meaning --reencode --dry-run"),
    ],
)
def test_a_refused_schema_points_to_the_mend(bench, rule, halts, command):
    if halts:
        bench.relays["orders"] = halted(bench.now, rule)
    bench.step(*[tally(violated(rule=rule))] * (not halts))
    settings = Settings(bootstrap="kafka:9093", registry="https://me:p@ss@registry/api")
    where = "--bootstrap kafka:9093 --registry https://registry/api"
    assert next_command(bench.breach, settings) == f"enforcer {command} {where}"
