import httpx
import pytest

from enforcer.console import sources
from enforcer.console.pages import pages_app
from enforcer.contract.catalog import load_catalog
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.monitor.query.view import View
from enforcer.settings import Settings
from tests.support.browser import parse
from tests.support.contract_files import VIEWS, bundle, write
from tests.support.showcase import serving, showcase, write_shop
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def fetch(bootstrap, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with showcase(bootstrap, folder) as url, httpx.Client(base_url=url, timeout=60) as client:

        def fetch(path, method="GET"):
            def answered():
                response = client.request(method, path)
                return response.status_code != 503 and [response]

            return wait_until(answered, path)[0]

        yield fetch


def cells(table):
    return [[cell.text for cell in row.all("td")] for row in table.one("tbody").all("tr")]


def lit(page, light):
    return sorted(node.one("title").text for node in page.all("g", "node", light))


def incident(fetch):
    links = parse(fetch("/breaches").text).all("a")
    return next(a.attributes["href"][1:] for a in links if a.text == "orders breaks currency:in")


def test_contracts_come_worst_first_with_their_rates(fetch):
    page = parse(fetch("/").text)
    table = page.one("table", id="contracts")
    rows = [(row[0], row[1].split()[0]) for row in cells(table)]
    assert rows[:2] == [("breached", "orders"), ("warning", "shipments")]
    assert len(rows) == 6
    assert "learning" in cells(table)[0][1]
    quarantining = [bool(chart.all("rect", "bad")) for chart in table.all("svg")]
    assert quarantining == [True, False, False, False, False, False]
    assert len(cells(parse(fetch("/?q=Team-ML").text).one("table", id="contracts"))) == 3


def test_a_contract_shows_what_it_promises_and_to_whom(fetch):
    page = parse(fetch("/contracts/orders").text)
    fields = {row[0]: row[1:] for row in cells(page.one("section", id="fields"))}
    meaning = "gross, includes tax, transaction currency"
    assert fields["total"] == ["decimal(18,2)", "min 0", meaning, "finance_mart"]
    assert "email pii" in fields
    assert page.one("a", "chip", "bad").text == "in USD, EUR, GBP, INR"
    assert "shipped_at >= placed_at" in page.one("section", id="rules").text
    promise = ["customer_id:null_rate", "at most 15% null", "learning", "no record yet"]
    assert promise in cells(page.one("section", id="service"))
    consumers = cells(page.one("section", id="consumers"))
    assert consumers[0][:3] == ["finance_mart", "team-finance", "order_id total currency"]


def test_a_breach_lights_all_that_it_reaches_and_nothing_else(fetch):
    page = parse(fetch(f"/lineage?breach={incident(fetch).rpartition('/')[2]}").text)
    assert lit(page, "source") == ["orders"]
    reached = "board_report finance_mart ml_churn revenue_daily shipments tracking"
    assert lit(page, "reached") == reached.split()
    assert len(page.all("g", "node")) == 12


def test_the_ledgers_trend_adds_up_to_its_rows(fetch):
    page = parse(fetch("/ledger?team=team-payments").text)
    rows = cells(page.one("table", id="weeks"))
    assert {row[1] for row in rows} == {"team-payments"}
    assert int(page.all("strong")[0].text) == sum(int(row[5]) for row in rows) > 1
    assert len(page.all("svg")[0].all("g")) == sum(row[5] != "0" for row in rows)


def test_links_stay_inside_and_lead_somewhere(fetch):
    seen = set()
    for path in ("/", "/contracts/orders", "/lineage", "/ledger", incident(fetch)):
        response = fetch(path)
        assert response.headers["content-security-policy"].startswith("default-src 'none'")
        for element in parse(response.text).all():
            assert "style" not in element.attributes
            if target := element.attributes.get("href") or element.attributes.get("src"):
                assert target.startswith((".", "?"))
                seen.add(response.url.join(target).raw_path.decode())
    # One of each kind: the first step of the path, and the names in the query.
    kinds = {(p.split("/")[1].partition("=")[0], p.count("/")): p for p in sorted(seen)}
    assert {path: fetch(path).status_code for path in kinds.values()} == dict.fromkeys(
        kinds.values(), 200
    )


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/contracts/%3Cb%3Enone", 404),
        ("/breaches/%3Cb%3E%ff%00", 404),
        ("/lineage?breach=%3Cb%3E", 404),
        ("/templates/base.html", 404),
        ("/contracts/orders/?range=%3Cb%3E", 200),
        ("/?q=%22%3E%3Cb%3E&page=-1", 200),
        ("/breaches?page=99999999999999999999", 200),
        ("/ledger?team=%3Cb%3E", 404),
        ("/ledger?page=%C2%B2", 200),
    ],
)
def test_odd_addresses_get_a_page(fetch, path, status):
    response = fetch(path)
    assert response.status_code == status
    assert not parse(response.text).all("b")


def test_it_only_reads(fetch):
    assert fetch("/", "POST").status_code == 405
    assert fetch("/", "HEAD").content == b""


def test_contracts_are_shown_while_kafka_is_away(bootstrap, tmp_path, monkeypatch):
    def refuse(_view):
        raise KafkaTrouble("no broker answers", None)

    monkeypatch.setattr(View, "refresh", refuse)
    monkeypatch.setattr(sources, "PATIENCE_SECONDS", 60)
    catalog = write_shop(tmp_path)
    with serving(pages_app(Cluster(Settings(bootstrap=bootstrap)), lambda: catalog)) as url:
        for path in ("/", "/contracts/orders", "/lineage", "/breaches", "/ledger"):
            response = httpx.get(url + path, timeout=60)
            assert response.status_code == 200
            assert "out of date: no broker answers" in response.text


def test_a_contract_shows_who_sees_each_personal_value(bootstrap, unique, tmp_path):
    catalog = load_catalog([write(tmp_path, bundle(VIEWS))])
    with serving(pages_app(Cluster(Settings(bootstrap, unique)), lambda: catalog)) as url:

        def answered():
            response = httpx.get(f"{url}/contracts/orders", timeout=60)
            return response.status_code == 200 and response.text

        page = parse(wait_until(answered, "the page"))
    section = page.one("section", id="personal")
    titles = ["Value", "published", "view support", "view partners", "ingress", "dead letters"]
    assert [cell.text for cell in section.all("th")] == titles
    _, email, header, readers = cells(section)
    assert email == ["email", "hashed", "clear", "redacted", "clear", "clear"]
    assert (header[0], page.all("b")) == ('headers.<b>"user', [])
    assert readers[2:4] == [
        "orders.support helpdesk (team-payments)",
        "orders.partners no consumer",
    ]
    assert cells(page.one("section", id="consumers"))[1][0] == "helpdesk view support"
