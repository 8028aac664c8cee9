import pytest

from enforcer.monitor.breaches.lifecycle import BreachChange
from enforcer.monitor.delivery import outbox
from tests.support.events import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    TEAMS,
    Bench,
    catalog_in,
    event,
    halted,
    tally,
    violated,
)

BAD = tally(violated())


def addressed(notices):
    return sorted((notice.team, notice.role, notice.channel) for notice in notices)


def only(tmp_path, **payments):
    teams = {"team-payments": payments, "team-platform": {"platform": True}}
    return Bench(catalog_in(tmp_path, teams))


@pytest.fixture
def chat(tmp_path):
    return only(tmp_path, notify=[{"slack": "${PAY}"}])


@pytest.fixture
def desk(tmp_path):
    """With a ticket that is about to be asked for."""
    bench = only(tmp_path, tickets=TEAMS["team-payments"]["tickets"])
    bench.step(BAD)
    assert bench.deliveries() == [], "the mark must be stored first"
    assert bench.deliveries() == []
    bench.save()
    return bench


def test_the_owner_is_assigned_and_the_platform_team_copied(bench):
    bench.step(BAD)
    assert addressed(bench.deliver()) == [
        ("team-payments", "owner", "alertmanager"),
        ("team-payments", "owner", "jira"),
        ("team-payments", "owner", "slack"),
        ("team-platform", "copy", "slack"),
    ]


def test_the_escalation_team_hears_from_the_deadline_until_recovery(bench):
    bench.step(BAD)
    bench.deliver()
    bench.step(BAD, after=9 * HOUR)
    bench.run(6 * MINUTE, tally(clean=1))
    leads = [(n.channel, n.what) for n in bench.deliver() if n.team == "team-leads"]
    assert sorted(leads) == [
        (c, w) for c in ("alertmanager", "slack") for w in ("overdue", "resolved")
    ]


def test_nothing_is_sent_before_it_is_stored(chat):
    chat.core.feed(event(chat.now, BAD), chat.now)
    chat.core.tick(chat.now)
    assert chat.deliveries() == []
    chat.save()
    assert len(chat.deliveries()) == 1


def test_a_takeover_sends_what_was_not_confirmed_and_nothing_else(chat):
    chat.step(BAD)
    [unconfirmed] = chat.deliveries()
    chat.restart()
    assert chat.deliver() == [unconfirmed.notice]
    chat.restart()
    assert chat.deliver() == []


def test_retries_back_off_and_honour_retry_after(chat):
    chat.step(BAD)
    waits, deliveries = [], chat.deliveries()
    for outcome in [{}, {}, {}, {"retry_after_ms": 30 * SECOND}]:
        chat.settle(*deliveries, error="HTTP 503", **outcome)
        failed_at = chat.now
        while not (deliveries := chat.deliveries()):
            chat.now += SECOND
        waits.append((chat.now - failed_at) // SECOND)
    assert waits == [1, 2, 4, 30]


def test_slack_gets_one_message_a_second_with_pages_first(chat):
    chat.step(BAD)
    chat.relays["orders"] = halted(chat.now)
    chat.step()
    [first] = chat.deliveries()
    assert chat.deliveries() == []
    chat.settle(first)
    chat.now += SECOND - 1
    assert chat.deliveries() == []
    assert [n.breach.severity for n in (first.notice, *chat.deliver())] == ["page", "alert"]


def test_a_refused_message_holds_up_its_own_breach_only(chat):
    chat.step(BAD)
    chat.run(6 * MINUTE, tally(violated(rule="total:min"), clean=1))
    delivered = []
    for _ in range(10):
        for delivery in chat.deliveries():
            if delivery.notice.breach.rule == "currency:in":
                assert delivery.notice.what == "opened", "its recovery must wait its turn"
                chat.settle(delivery, error="HTTP 400", channel_works=True)
            else:
                delivered.append(delivery.notice.breach.rule)
                chat.settle(delivery)
        chat.now += SECOND
    assert delivered == ["total:min"]


@pytest.mark.parametrize("channel", ["chat", "desk"])
def test_a_message_that_always_fails_does_not_block_its_channel(channel, request):
    bench = request.getfixturevalue(channel)
    bench.step(BAD)
    bench.step(tally(violated(rule="total:min"), violated(rule="total:max", action="warn")))
    delivered = []
    for _ in range(30):
        for delivery in bench.deliveries():
            if delivery.notice.breach.rule == "currency:in":
                bench.settle(delivery, error="HTTP 403 Forbidden")
            else:
                delivered.append(delivery.notice.breach.rule)
                bench.settle(delivery, ticket=f"PAY-{len(delivered)}")
        bench.save()
        bench.now += SECOND
    assert delivered == ["total:min", "total:max"]
    assert len(bench.core.outbox) == 1


def test_the_platform_team_hears_of_a_dead_channel_until_it_is_given_up(chat):
    chat.step(BAD)
    for after in (11 * MINUTE, 3 * DAY):
        chat.now += after
        chat.settle(*chat.deliveries(), error="HTTP 404 Not Found")
        chat.step()
        if after < DAY:
            assert chat.breach.observed == "slack of team-payments: HTTP 404 Not Found"
            assert chat.breach.team == "team-platform"
    assert chat.core.outbox.dropped == 1


def test_the_outbox_is_bounded(chat, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_NOTICES", 5)
    chat.step(tally(*(violated(rule=f"rule_{number}") for number in range(8))))
    assert (len(chat.core.outbox), chat.core.outbox.dropped) == (5, 3)
    assert sum(key.startswith("notice/") for key in chat.saved) == 5


def test_repeats_reach_alertmanager_alone_and_are_not_stored(bench):
    bench.step(BAD)
    bench.deliver()
    for _ in range(2):
        bench.core.outbox.post(BreachChange("firing", bench.breach), bench.core.breaches, bench.now)
    assert not bench.core.outbox.unsaved
    assert addressed(bench.deliver()) == [("team-payments", "owner", "alertmanager")]


def test_later_changes_are_comments_on_the_one_ticket(desk):
    [create] = desk.deliveries()
    desk.settle(create, ticket="PAY-7")
    desk.run(6 * MINUTE, tally(clean=1))
    desk.restart()
    [comment] = desk.deliveries()
    assert (create.task, comment.task, comment.ticket) == ("create_ticket", "send", "PAY-7")


@pytest.mark.parametrize("doubt", ["takeover", "lost answer"])
def test_in_doubt_it_searches_until_jira_has_had_time_to_index(desk, doubt):
    [create] = desk.deliveries()
    if doubt == "takeover":
        desk.restart()
    else:
        desk.settle(create, error="no answer", maybe_arrived=True)
    tasks = []
    while "create_ticket" not in tasks:
        desk.now += SECOND
        for delivery in desk.deliveries():
            tasks.append(delivery.task)
            desk.settle(delivery)
        desk.save()
    assert set(tasks[:-1]) == {"find_ticket"}
    assert desk.now - create.asked_at >= outbox.INDEXING_MS


def test_a_ticket_that_is_found_is_not_opened_again(desk):
    desk.restart()
    desk.settle(*desk.deliveries(), ticket="PAY-7")
    assert (desk.breach.ticket, len(desk.core.outbox)) == ("PAY-7", 0)


def test_a_ticket_that_was_plainly_refused_is_asked_for_again(desk):
    desk.settle(*desk.deliveries(), error="HTTP 429")
    began = desk.now
    desk.deliver()
    assert (desk.breach.ticket, desk.now - began) == ("PAY-1", 2 * SECOND)


def test_a_mark_that_grew_old_in_the_queue_is_stored_afresh(desk):
    desk.now += 5 * MINUTE
    assert desk.deliveries() == []
    desk.save()
    [create] = desk.deliveries()
    assert (create.task, create.asked_at) == ("create_ticket", desk.now)
