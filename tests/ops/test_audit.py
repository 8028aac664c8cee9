import shutil
import time

from confluent_kafka import Producer

from enforcer.kafka.headers import UnreadableHeaders
from enforcer.ops.cluster.groups import readings
from enforcer.ops.cluster.recent import recent_records
from tests.support import kafka, orders

HOUR_MS = 3_600_000
MARKER = "pii-marker"
UNIQUE = {"fields": ["order_id"], "within": "1h"}


def counts(report):
    return {found["rule"]: found["records"] for found in report["rules"]}


def proposal(site, **clauses):
    """The contract as it was, once the site's own has been edited."""
    before = shutil.copytree(site.file.parent, site.directory.parent / "before")
    site.edit(**clauses)
    return before / site.file.name


def test_it_sums_up_by_rule_and_leaves_no_trace(site):
    kafka.create_topics(site.bootstrap, site.ingress, site.published, partitions=2)
    two_bad_lines = orders.MISTAKES["lines.*.quantity:min"]["lines"] * 2
    site.write(site.ingress, orders.orders(20))
    site.write(site.ingress, [orders.order(currency="CHF")] * 5, partition=1)
    site.write(site.ingress, [orders.order(email=MARKER, lines=two_bad_lines)])
    kafka.produce(site.bootstrap, site.ingress, [b"{}", b"\0\x7f\xff\xff\xfe"])

    report = site.report("audit", site.file, status=1)

    assert (report["topic"], report["records"], report["rejected"]) == (site.ingress, 28, 8)
    assert counts(report) == {
        "currency:in": 5,
        "email:pattern": 1,
        "lines.*.quantity:min": 1,
        "wire.framing": 1,
        "wire.unknown_schema": 1,
    }
    worst = report["rules"][0]
    assert (worst["rule"], worst["read_by"]) == ("currency:in", ["finance_mart"])
    assert [(e["partition"], "CHF" in e["observed"]) for e in worst["examples"]] == [(1, True)] * 3
    text = site.run("audit", site.file).output
    assert "currency:in: 5 (17.86%)" in text
    assert MARKER not in text + str(report)
    assert readings(site.cluster, {site.ingress}) == []
    ours = {name for name in kafka.partition_counts(site.bootstrap) if name.startswith(site.name)}
    assert ours == {site.ingress, site.published}


def test_since_and_limit_take_the_newest_each_judged_at_its_own_time(site):
    site.edit(fields={"placed_at": {"max_age": "10m"}}, stream={"unique": UNIQUE})
    kafka.create_topics(site.bootstrap, site.published)
    now = int(time.time() * 1000)
    for age, changes in ((5 * HOUR_MS, {"currency": "CHF"}), (HOUR_MS, {})):
        placed = [order | changes for order in orders.orders(6, now_ms=now - age)]
        site.write(site.published, placed, timestamp=now - age)

    assert counts(site.report("audit", site.file, status=1)) == {"currency:in": 6}
    assert site.report("audit", site.file, "--since", "2h", status=0)["records"] == 6
    report = site.report("audit", site.file, "--limit", 8, status=1)
    assert (report["records"], report["rejected"]) == (8, 2)
    assert report["unchecked"] == ["stream.unique"]
    assert "no records to judge" in site.run("audit", site.file, "--since", "1m").output


def test_against_shows_only_what_is_newly_rejected(site):
    kafka.create_topics(site.bootstrap, site.ingress)
    currencies = ["USD"] * 4 + ["INR"] * 3 + ["CHF"] * 2 + ["XXX"]
    site.write(site.ingress, [orders.order(currency=currency) for currency in currencies])
    before = proposal(site, version="2.0.0", fields={"currency": {"in": ["USD", "CHF"]}})

    report = site.report("audit", before, "--against", site.file, status=1)

    assert (report["newly_rejected"], report["newly_passed"], report["rejected"]) == (3, 2, 4)
    assert counts(report) == {"currency:in": 3}
    assert site.report("audit", before, "--against", before, status=0)["newly_rejected"] == 0


def test_a_proposal_that_drops_pii_does_not_reveal_it(site):
    kafka.create_topics(site.bootstrap, site.ingress)
    site.write(site.ingress, [orders.order(email=f"{MARKER}@example.com")])
    before = proposal(site, fields={"email": {"pattern": "[.]org$"}})
    result = site.run("audit", before, "--against", site.file)
    assert "email:pattern: 1" in result.output
    assert MARKER not in result.output


def test_nor_does_it_reveal_it_as_the_key_that_was_expected(site):
    kafka.create_topics(site.bootstrap, site.ingress)
    site.write(site.ingress, [orders.order(email=f"{MARKER}@example.com")], key=b"other")
    before = proposal(site, fields={"email": {"min_length": 1}}, key={"equals": "email"})
    result = site.run("audit", before, "--against", site.file)
    assert "key.equals: 1" in result.output
    assert MARKER not in result.output


def test_a_masked_contract_needs_no_mask_key(site):
    kafka.create_topics(site.bootstrap, site.ingress)
    site.edit(fields={"email": {"pii": True, "mask": "hash"}})
    site.write(site.ingress, orders.orders(3))
    assert site.report("audit", site.file, status=0)["records"] == 3


def test_our_own_trouble_is_no_finding(site, stub_registry):
    missing = site.run("audit", site.file)
    assert (missing.exit_code, "does not exist" in missing.output) == (2, True)
    kafka.create_topics(site.bootstrap, site.ingress)
    site.write(site.ingress, orders.orders(1))
    stub_registry.down = True
    outage = site.run("audit", site.file, "--registry", stub_registry.url)
    assert (outage.exit_code, "schema registry" in outage.output) == (2, True)


def test_a_limit_is_met_despite_markers_aborts_and_uneven_partitions(site):
    kafka.create_topics(site.bootstrap, site.ingress, partitions=3)
    producer = Producer({"bootstrap.servers": site.bootstrap, "transactional.id": site.name})
    producer.init_transactions(60)
    for value, count in ((b"kept", 30), (b"aborted", 200)):
        producer.begin_transaction()
        for _ in range(count):
            producer.produce(site.ingress, value, partition=0)
        producer.flush(60)
        (producer.commit_transaction if value == b"kept" else producer.abort_transaction)(60)
    kafka.produce(site.bootstrap, site.ingress, [kafka.Record(b"kept", partition=1)] * 2)
    kafka.read_all(site.bootstrap, site.ingress, at_least=32)

    for limit, expected in ((20, 20), (1, 1), (500, 32)):
        read = list(recent_records(site.cluster, site.ingress, limit=limit))
        assert len({(message.partition(), message.offset()) for message in read}) == expected
        assert [message.value() for message in read] == [b"kept"] * expected


def test_a_header_name_that_is_not_utf8_is_a_finding(site, monkeypatch):
    def unreadable(_message):
        raise UnreadableHeaders

    # The Python client can't write such a name.
    monkeypatch.setattr("enforcer.ops.audit.headers_of", unreadable)
    kafka.create_topics(site.bootstrap, site.ingress)
    site.write(site.ingress, orders.orders(1))
    assert counts(site.report("audit", site.file, status=1)) == {"wire.headers": 1}
