import pytest

from enforcer.journal.inventory import Inventory, Loss
from enforcer.monitor.breaches.letters import LetterReport
from enforcer.monitor.delivery.channels import jira as channel
from enforcer.monitor.delivery.channels.http import Undelivered
from enforcer.monitor.delivery.message import Message
from enforcer.monitor.delivery.routing import channels_of
from tests.support.events import catalog_in

HOUR = 3_600_000


def count(bench, catalog, kept=None, **inventory):
    topics = catalog.contracts["orders"].spec.topics
    bench.core.letters = {"orders": LetterReport(topics, Inventory(**inventory), False, kept)}


def standing(bench):
    bench.step()
    return [(b.rule, b.severity) for b in bench.core.breaches.open() if b.kind == "letters"]


@pytest.mark.parametrize(
    ("age", "kept", "pages"), [(74, 100 * HOUR, False), (76, 100 * HOUR, True), (9999, None, False)]
)
def test_the_owner_is_paged_at_three_quarters(bench, catalog, age, kept, pages):
    count(bench, catalog, kept, pending=1, oldest={0: (0, bench.now - age * HOUR)})
    assert standing(bench) == [("dead_letter.expiring", "page")] * pages


def test_a_loss_stands_through_a_takeover_until_it_is_acknowledged(bench, catalog):
    count(bench, catalog, losses=[Loss(unread_offsets=3, log_starts={0: 3})])
    assert standing(bench) == [("dead_letter.lost", "alert")]
    count(bench, catalog, losses=[Loss(letters=2, log_starts={0: 9})])
    assert standing(bench) == [("dead_letter.lost", "page")]
    bench.save()
    bench.restart()
    assert standing(bench) == [("dead_letter.lost", "page")]
    count(bench, catalog)
    assert standing(bench) == []


@pytest.mark.parametrize(
    ("refusals", "delivered"),
    [
        ([(404, {"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"})], False),
        ([(404, {}), (401, {})], False),
        ([(404, {}), (503, {})], False),
        ([(404, {"X-Seraph-LoginReason": "OK"})], True),
        ([], True),
    ],
)
def test_jiras_404_is_a_deleted_ticket_only_if_the_token_works(
    jira, teams, tmp_path, refusals, delivered
):
    [tickets] = channels_of(catalog_in(tmp_path, teams).teams["team-payments"], "jira")
    jira.refusals += refusals
    try:
        channel.comment(tickets, "PAY-7", Message("title", {}, "command", None))
    except Undelivered:
        assert not delivered
    else:
        assert delivered
