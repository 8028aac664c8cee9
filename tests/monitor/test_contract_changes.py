"""What happens to breaches and states when a contract is edited, enforced or deleted."""

import json

import pytest

from enforcer.cli.demo.stage import examples
from enforcer.contract.catalog import Catalog
from enforcer.contract.loading import load_contract
from enforcer.journal.events import Trouble
from enforcer.journal.ledger import Flow
from enforcer.monitor.breaches.scrubbing import scrub
from enforcer.monitor.core import MonitorCore
from enforcer.monitor.delivery.channels import alertmanager
from enforcer.monitor.delivery.message import compose
from enforcer.monitor.delivery.routing import Destination
from enforcer.monitor.query.status import Rate, status_of
from enforcer.settings import Settings
from enforcer.text.times import iso
from tests.support import kafka
from tests.support.events import (
    DAY,
    MINUTE,
    SECOND,
    TEAMS,
    Bench,
    breach_of,
    catalog_in,
    event,
    halted,
    position,
    tally,
    violated,
)
from tests.support.waiting import wait_until

MARKED = {"currency": {"pii": True}, "tags": {"pii": True}}
REFUSED = Trouble(kind="reload_refused", contract="orders", detail="why")
MENDED = Trouble(kind="reload_refused", contract="orders", detail="", ended=True)


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    return catalog_in(tmp_path_factory.mktemp("marked"), fields=MARKED)


def holding(bench, text):
    return sorted({key.partition("/")[0] for key, value in bench.saved.items() if text in value})


@pytest.mark.parametrize("restarted", [False, True])
def test_a_value_leaves_the_ledger_and_the_alerts_once_it_is_pii(bench, marked, restarted):
    bench.step(tally(violated(observed='"secret old"')))
    bench.run(10 * MINUTE, tally(clean=1))
    bench.deliver()
    bench.step(after=DAY)
    assert not bench.core.breaches.by_id
    bench.step(tally(violated(observed='"secret new"'), violated(rule="total:min", observed="-5")))
    stop = halted(bench.now, "currency:pattern")
    stop["halted"] = stop["halted"].model_copy(update={"observed": '"secret halt"'})
    bench.relays["orders"] = stop
    bench.step()
    assert holding(bench, b"secret") == ["breach", "flow", "notice"]

    bench.use(marked)
    if restarted:
        bench.restart()
    else:
        assert bench.core.ledger_needs_scrubbing
        bench.core.scrub_ledger(bench.saved)
    # A replica that has yet to reload still reports values.
    bench.step(tally(violated(rule="currency:max_length", observed='"secret late"')))
    assert holding(bench, b"secret") == []
    assert {notice.breach.observed for notice in bench.deliver()} == {"(withheld)", "-5"}


@pytest.mark.parametrize(
    ("rule", "path", "expected", "observed", "leaks"),
    [
        ("tags.*:max_length", 'tags["secret"]', "short", '"secret"', True),
        ("priced", "", "a price", 'total = 5, currency = "secret"', True),
        ("priced", "", "a price", 'an error: no key; currency = "secret"', True),
        ("priced", "", "a price", "total = 5, currency = (withheld)", False),
        ("priced", "total", "a price", "total = 5", False),
        ("stream.unique", "total", "no other", 'total=5, currency="secret" again, 1s apart', True),
        ("stream.transitions", "currency", 'after "secret"', '"secret"', True),
        ("stream.transitions", "status", 'after "PAID"', '"PLACED"', False),
        ("key.equals", "currency", 'a key equal to currency, "secret"', '"secret"', True),
        ("key.equals", "order_id", 'a key equal to order_id, "7"', "(9 bytes)", False),
        ("json.schema", "currency", "a string", "4711", True),
        ("json.schema", "currency", "a string", "a number", False),
        ("key.format", "", "a uuid", '"secret"', True),
        ("currency:distribution", "currency", '"secret" in about 9%', '"secret" in 50%', True),
        ("currency:null_rate", "currency", "at most 1% null", "9% null", False),
        ("currency:required", "currency", "a value", "null", False),
        ("schema.forward", "currency", "a string", "an int", False),
    ],
)
def test_only_what_a_marking_covers_is_withheld(marked, rule, path, expected, observed, leaks):
    breach = breach_of(rule=rule, path=path, expected=expected, observed=observed)
    assert scrub(breach, marked.contracts["orders"]) == leaks
    assert b"secret" not in breach.encode()
    assert not scrub(breach, marked.contracts["orders"])


def test_a_rule_of_one_event_type_keeps_its_other_values():
    parcels = load_contract(examples() / "parcels" / "contract.yaml")
    about = {"rule": "claim_needs_damage", "path": "Returned"}
    assert not scrub(breach_of(**about, observed="damaged = false, claim_cents = 5"), parcels)
    assert scrub(breach_of(**about, observed='signed_by = "secret"'), parcels)


def test_a_baseline_of_a_field_that_became_pii_is_deleted(marked):
    kept, gone = (f"drift/orders/{path}:distribution/baseline" for path in ("total", "currency"))
    assert MonitorCore(marked, {kept: b"{}", gone: b"{}"}).checkpoint() == {gone: None}


def test_a_running_monitor_scrubs_breaches_that_it_has_forgotten(site, marked):
    old = breach_of(rule="currency:in", observed='"secret"', resolved_at=2)
    with site.monitor():
        kafka.produce(site.bootstrap, site.names.ledger, [kafka.Record(old.encode(), b"breach/a1")])
        assert site.ask("breaches", "show", "a1")["observed"] == '"secret"'
        site.catalog = marked
        wait_until(lambda: site.ask("breaches", "show", "a1")["observed"] == "(withheld)", "it")


def test_the_first_enforced_breach_is_no_relapse_of_an_observed_one(bench):
    bench.step(tally(violated(40), observed=True))
    bench.run(10 * MINUTE, tally(clean=1, observed=True))
    bench.step(tally(violated(2)))
    assert [what for what, _ in bench.story] == ["opened", "resolved", "opened"]
    assert (bench.breach.count, bench.breach.opened_at) == (2, bench.now)
    bench.restart()
    bench.step(tally(violated(1)))
    assert [breach.count for breach in bench.core.breaches.open()] == [3]


def test_status_counts_nothing_observed_as_quarantined(site):
    site.report(tally(violated(40), clean=5, observed=True), tally(violated(2)))
    [status] = site.ask("status")["contracts"]
    counts = {"forwarded": 5, "quarantined": 2, "warned": 0, "would_quarantine": 40, "held": 0}
    assert status["last_hour"] == counts
    assert "40 would have been quarantined" in site.cli("status").stdout


def state(bench, name):
    flow = Flow.decode(bench.saved[f"flow/{name}"])
    return status_of(flow, [Rate(bench.now, 0, 0, 0)], 0, (), bench.now).state


def only(catalog, name):
    return Catalog({name: catalog.contracts[name]}, catalog.teams, catalog.policy)


def fall_silent(bench, *names):
    """The other contracts are reported by a new instance, as after a deployment."""
    alive = [name for name in bench.relays if name not in names]
    for _ in range(12):
        bench.now += 10 * SECOND
        report = event(bench.now, positions=[position(bench.now, name) for name in alive])
        bench.core.feed(report.model_copy(update={"instance": "relay-2"}), bench.now)
        bench.changes += bench.core.tick(bench.now)
        bench.save()


@pytest.mark.parametrize("restarted", [False, True])
def test_a_deleted_contract_is_retired_until_it_comes_back(bench, catalog, restarted):
    bench.step()
    bench.use(only(catalog, "orders"))
    if restarted:
        bench.restart()
    fall_silent(bench, "revenue")
    assert (state(bench, "revenue"), bench.story) == ("retired", [])
    bench.use(catalog)
    fall_silent(bench, "revenue")
    assert state(bench, "revenue") == "unserved"


def test_a_dead_sidecars_contract_is_not_retired(catalog):
    bench = Bench(only(catalog, "revenue"))
    bench.relays["orders"] = {}
    bench.step()
    bench.catalog = only(catalog, "orders")
    bench.restart()
    fall_silent(bench, "revenue")
    assert state(bench, "revenue") == "unserved"


def test_a_contract_that_a_living_sidecar_drops_is_retired(catalog):
    bench = Bench(only(catalog, "orders"))
    bench.relays["revenue"] = {}
    bench.step()
    del bench.relays["revenue"]
    bench.run(MINUTE)
    assert state(bench, "revenue") == "retired"


def test_a_contract_that_falls_silent_after_its_sunset_is_retired(tmp_path):
    catalog = catalog_in(tmp_path, deprecated={"sunset": "2026-12-26"})
    bench = Bench(only(catalog, "revenue"))
    bench.core.use(bench.catalog, {"orders": catalog.contracts["orders"]})
    bench.relays["orders"] = {}
    bench.step()
    fall_silent(bench, "orders")
    assert state(bench, "orders") == "retired"


def test_a_refusal_closes_when_the_last_replica_takes_the_mend(bench):
    def from_another(trouble):
        report = event(bench.now, troubles=[trouble]).model_copy(update={"instance": "relay-2"})
        bench.core.feed(report, bench.now)
        bench.step()

    bench.step(troubles=[REFUSED])
    from_another(REFUSED)
    bench.restart()
    bench.step(troubles=[MENDED])
    assert bench.breach.open
    from_another(MENDED)
    assert [what for what, _ in bench.story] == ["opened", "resolved"]


def test_a_refusal_closes_soon_after_a_restart_with_the_mend(bench):
    bench.step(troubles=[REFUSED])
    bench.run(90 * SECOND)
    assert not bench.breach.open


def test_an_open_breach_follows_its_contract_to_a_new_owner(bench, tmp_path, monkeypatch):
    bench.step(tally(violated()))
    bench.deliver()
    due, tickets = bench.breach.due, {"jira": "${JIRA}", "project": "FIN"}
    teams = TEAMS | {"team-finance": TEAMS["team-finance"] | {"tickets": tickets}}
    readers = {"tax": {"team": "team-ml", "reads": ["currency"]}}
    bench.use(catalog_in(tmp_path, teams, owner="team-finance", consumers=readers))
    bench.step()
    breach = bench.breach
    assert (breach.team, breach.due, breach.ticket) == ("team-finance", due, None)
    assert breach.consumers == breach.read_by == ("tax",)
    sent = {(n.what, n.team, n.channel): n for n in bench.deliver()}
    assert sent.keys() == {
        *(("transferred", "team-payments", kind) for kind in ("slack", "alertmanager", "jira")),
        *(("reassigned", "team-finance", kind) for kind in ("slack", "jira")),
        *(("reassigned", "team-platform", kind) for kind in ("slack", "alertmanager")),
    }
    assert breach.ticket is not None

    farewell, posted = sent["transferred", "team-payments", "alertmanager"], []
    message = compose(farewell, Settings())
    assert message.facts["Assigned to"] == "team-finance"
    monkeypatch.setattr(alertmanager, "request", lambda _method, _url, body: posted.append(body))
    alertmanager.send(Destination("alertmanager", "http://127.0.0.1"), farewell, message, bench.now)
    [alert] = json.loads(posted[0])
    assert alert["labels"]["team"] == "team-payments"
    assert alert["endsAt"] <= iso(bench.now)


def test_a_rules_breach_names_those_who_read_its_fields(tmp_path):
    readers = {
        name: {"team": "team-ml", "reads": [path]}
        for name, path in (("a", "total"), ("b", "currency"), ("c", "status"))
    }
    rules = {"priced": {"check": "total > 0 || currency == 'EUR'"}}
    bench = Bench(catalog_in(tmp_path, consumers=readers, rules=rules))
    bench.step(tally(violated(rule="priced")))
    assert bench.breach.read_by == ("a", "b")
