"""The pages as someone on call meets them: crowded, mistyped, on a phone, and left open."""

import json
import uuid
from types import SimpleNamespace

import httpx
import pytest

from enforcer.clock import now_ms
from enforcer.console.pages import pages_app
from enforcer.contract.catalog import load_catalog
from enforcer.journal.ledger import Flow
from enforcer.journal.names import Names, ensure_own_topics
from enforcer.kafka.cluster import Cluster
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.browser import Browser, parse
from tests.support.events import DAY, HOUR, breach_of, event, position, tally, violated, write_teams
from tests.support.orders import write_contract
from tests.support.showcase import serving
from tests.support.waiting import wait_until

PHONE = (375, 740)
LONG = [f"warehouse_inventory_{region}_movements_by_storage_location" for region in ("eu", "us")]
CODES = [f"C{number:02}" for number in range(40)]
FIELDS = {"currency": {"in": CODES, "means": "The currency in which the buyer was charged."}}


def write_contracts(folder, **fields):
    write_contract(folder, "orders", service=None, fields=FIELDS | fields)
    for name in LONG:
        write_contract(folder, name, service=None, upstream=["orders"], consumers=None)
    write_contract(folder, "trial", service=None, mode="observe", consumers=None)
    write_teams(folder)
    return load_catalog([folder])


@pytest.fixture(scope="module")
def console(bootstrap, tmp_path_factory):
    cluster = Cluster(Settings(bootstrap=bootstrap, namespace=f"call-{uuid.uuid4().hex[:6]}"))
    ensure_own_topics(cluster)
    names, now = Names.of(cluster), now_ms()
    late = {"rule": "customer_id:pattern", "severity": "notify", "observed": '"secret"'}
    breaches = [
        breach_of(id="late", opened_at=now - 9 * DAY, due=now - DAY, count=3, **late),
        breach_of(id="paging", rule="total:min", severity="page", opened_at=now, due=now + DAY),
        *(
            breach_of(id=f"b{n}", rule=f"r{n}", opened_at=now, due=now + n * HOUR)
            for n in range(1, 12)
        ),
    ]
    entries = {f"breach/{breach.id}": breach for breach in breaches}
    entries["flow/gone"] = Flow(contract="gone", version="1.0.0", retired=True)
    records = [kafka.Record(entry.encode(), key.encode()) for key, entry in entries.items()]
    kafka.produce(bootstrap, names.ledger, records)
    observed = tally(violated(40), clean=60, contract="trial", observed=True)
    # Dated ahead, so that the relay seems alive however long a test takes.
    report = event(
        now + HOUR, observed, tally(clean=9), positions=[position(now, "trial", hold="observe")]
    )
    kafka.produce(bootstrap, names.events, [report.encode()])

    console = SimpleNamespace(catalog=write_contracts(tmp_path_factory.mktemp("contracts")))
    console.pages = pages_app(cluster, lambda: console.catalog)
    with serving(lambda *request: console.pages(*request)) as console.url:
        console.get = lambda path: httpx.get(console.url + path, timeout=60, verify=False)
        wait_until(lambda: console.get("/").status_code == 200, "the first page")
        yield console


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("profile")).tab() as tab:
        yield tab


def test_a_value_leaves_every_page_once_it_is_pii(console, tmp_path, monkeypatch):
    paths = ("/", "/breaches", "/breaches/late", "/contracts/orders")
    assert all("secret" in console.get(path).text for path in paths)
    monkeypatch.setattr(console, "catalog", write_contracts(tmp_path, customer_id={"pii": True}))
    for path in paths:
        assert "secret" not in (page := console.get(path).text)
        assert "(withheld)" in page


def test_a_header_is_listed_as_a_field_is(console, tmp_path, monkeypatch):
    headers = {"<b>": {"pattern": "^a", "mask": "hash", "means": "Who."}}
    write_contract(tmp_path, "orders", headers=headers, type_header={"name": "ce_type"})
    write_teams(tmp_path)
    monkeypatch.setattr(console, "catalog", load_catalog([tmp_path]))
    page = parse(console.get("/contracts/orders").text)
    [row] = page.one("section", id="headers").one("tbody").all("tr")
    assert [cell.text for cell in row.all("td")][::3] == ["<b> pii mask: hash", "Who."]
    assert "→ Order" in page.one("section", id="rules").text


def test_the_first_page_goes_by_deadline_and_hides_no_page(console):
    page = parse(console.get("/").text)
    ids = [a.attributes["href"].rpartition("/")[2] for a in page.all("table")[0].all("a")]
    assert ids == ["late", *(f"b{n}" for n in range(1, 8)), "paging"]
    assert "4 more" in page.text


def test_nothing_observed_is_called_quarantined(console):
    page = parse(console.get("/contracts/trial").text)
    assert "Would be quarantined 40 40%" in page.one("dl", "tiles").text
    assert not page.all("rect", "bad")
    assert "Quarantined 0 in the last hour, and 40 only" in parse(console.get("/").text).text


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/breaches?team=team-paymnets", 404, "did you mean team-payments?"),
        ("/ledger?team=team-paymnets", 404, "did you mean team-payments?"),
        ("/breaches?contract=order", 404, "did you mean orders?"),
        ("/contracts/order", 404, "did you mean orders?"),
        ("/contracts/gone", 404, "gone is retired"),
        ("/breaches?team=team-ml", 200, "No breach is on record"),
        ("/breaches?contract=gone", 200, "No breach is on record"),
    ],
)
def test_only_a_known_name_gets_an_all_clear(console, path, status, text):
    response = console.get(path)
    assert response.status_code == status
    assert text in response.text


@pytest.mark.parametrize("wanted", ["ml_churn", "Team-ML"])
def test_search_finds_consumers_above_the_fold(console, tab, wanted):
    tab.visit(f"{console.url}/?q={wanted}", PHONE)
    [found] = tab.evaluate("[...document.querySelectorAll('.lead')].map(c => c.innerText)")
    assert found.startswith("orders")
    assert "Read by ml_churn (team-ml)" in found
    assert tab.evaluate(
        "document.querySelector('.lead').getBoundingClientRect().bottom < innerHeight"
    )


@pytest.mark.parametrize(
    "path",
    ["/", "/breaches", "/breaches/late", "/contracts/orders", f"/contracts/{LONG[0]}", "/ledger"],
)
def test_no_cell_is_off_a_phones_screen(console, tab, path):
    tab.visit(console.url + path, PHONE)
    cells = "[...document.querySelectorAll('td, dd, h1')]"
    outside = f"{cells}.filter(c => c.getBoundingClientRect().right > innerWidth)"
    assert tab.evaluate(f"{outside}.map(c => c.innerText)") == []
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE[0]


def test_long_lists_and_names_can_be_read_in_full(console, tab):
    tab.visit(f"{console.url}/contracts/orders", PHONE)
    tab.evaluate("document.querySelectorAll('#fields summary').forEach(more => more.click())")
    shown = tab.evaluate("document.getElementById('fields').innerText")
    assert all(word in shown for word in (*CODES, "PLACED", "SHIPPED"))
    fitting = """[...document.querySelectorAll('.node .name')].filter(name =>
        name.getBoundingClientRect().right <
        name.previousElementSibling.getBoundingClientRect().right
    ).map(name => name.textContent)"""
    assert set(LONG) <= set(tab.evaluate(fitting))


def test_a_page_stays_current_and_keeps_typing_and_focus(console, tab, monkeypatch):
    def await_refresh():
        tab.evaluate("document.querySelector('main').id = 'stale'")
        tab.let_pass(31)
        wait_until(lambda: tab.evaluate("!document.getElementById('stale')"), "a refresh")

    tab.visit(f"{console.url}/")
    tab.evaluate("document.querySelector('input').focus()")
    tab.call("Input.insertText", text="team-pa")
    await_refresh()
    assert tab.evaluate("document.activeElement.value") == "team-pa"

    link = "./breaches/b2"
    tab.evaluate(f"document.querySelector('a[href={json.dumps(link)}]').focus()")
    await_refresh()
    assert tab.evaluate("document.activeElement.getAttribute('href')") == link

    def gateway_error(_request, respond):
        respond("502 Bad Gateway", [])
        return [b"no upstream"]

    monkeypatch.setattr(console, "pages", gateway_error)
    tab.let_pass(31)
    wait_until(lambda: tab.evaluate("document.body.innerText.includes('does not answer')"), "it")
