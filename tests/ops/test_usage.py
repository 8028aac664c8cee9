import json

from confluent_kafka import Consumer, Producer

from tests.support import kafka, orders
from tests.support.waiting import wait_until


def test_readers_are_found_whether_registered_or_not(site):
    name, bootstrap = site.name, site.bootstrap
    groups = {role: f"{name}-{role}" for role in ("live", "gone", "batch", "done", "elsewhere")}
    site.edit(
        consumers={
            "live": {"team": "team-finance", "group": groups["live"]},
            "gone": {"team": "team-ml", "group": groups["gone"]},
            "nameless": {"team": "team-ml"},
        }
    )
    kafka.create_topics(bootstrap, site.published, site.ingress)
    writer = Producer({"bootstrap.servers": bootstrap, "transactional.id": name})
    writer.init_transactions(kafka.TIMEOUT)
    writer.begin_transaction()
    for second in range(3):
        writer.produce(site.published, b"record", timestamp=1_790_000_000_000 + second * 1000)
    writer.commit_transaction(kafka.TIMEOUT)
    kafka.read_all(bootstrap, site.published, at_least=3)
    kafka.commit_offsets(bootstrap, groups["batch"], site.published, {0: 1})
    kafka.commit_offsets(bootstrap, groups["done"], site.published, {0: 3})
    kafka.commit_offsets(bootstrap, groups["elsewhere"], site.ingress, {0: 0})
    live = Consumer(
        {"bootstrap.servers": bootstrap, "group.id": groups["live"], "enable.auto.commit": False}
    )
    try:
        live.subscribe([site.published])
        wait_until(lambda: live.poll(0.1) or live.assignment(), "an assignment")
        [found] = site.report("usage", site.file, status=0)["contracts"]
        text = site.run("usage", site.directory).stdout
    finally:
        live.close()

    columns = ("consumer", "registered", "state", "lag", "unread_since")
    assert {r["group"]: tuple(r[column] for column in columns) for r in found["readers"]} == {
        groups["live"]: ("live", True, "reading", None, None),
        groups["batch"]: (None, False, "stopped", 3, "2026-09-21T14:13:21.000Z"),
        groups["done"]: (None, False, "stopped", 0, None),  # only the marker is left
        groups["gone"]: ("gone", True, "not seen", None, None),
        None: ("nameless", True, "unknown", None, None),
    }
    assert text.count("NOT REGISTERED") == 2


def test_hidden_groups_do_not_read_as_no_readers(site, monkeypatch):
    kafka.create_topics(site.bootstrap, site.published)
    assert "hidden" not in site.run("usage", site.file).stderr
    monkeypatch.setattr(
        "enforcer.cli.cluster.usage.may_describe_every_group", lambda _cluster: False
    )
    assert "some readers may be hidden" in site.run("usage", site.file).stderr


def test_writers_are_matched_to_the_contracts_schemas(site, start_relay):
    current, earlier, newer = orders.schema(), orders.schema(), orders.schema()
    earlier["fields"].pop()
    newer["fields"].append({"name": "note", "type": "string", "default": ""})
    (site.file.parent / "earlier.avsc").write_text(json.dumps(earlier))
    site.edit(history=["earlier.avsc"], deprecated={"sunset": "2999-01-01"})
    assert "no contract is in force" in site.run("usage").stderr

    kafka.create_topics(site.bootstrap, site.ingress)
    records = []
    for count, writer in enumerate((current, earlier, newer), 1):
        schema_id = orders.register(site.registry, f"{site.ingress}-value", writer)
        records += [orders.framed(orders.order(), schema_id, writer)] * count
    kafka.produce(site.bootstrap, site.ingress, records)
    start_relay(
        site.directory, bootstrap=site.bootstrap, registry=site.registry, namespace=site.namespace
    )
    kafka.read_all(site.bootstrap, site.published, at_least=6)
    kafka.read_all(site.bootstrap, f"{site.namespace}.events", at_least=1)

    def writers():
        [found] = site.report("usage", status=0)["contracts"]
        assert found["sunset"] == "2999-01-01"
        counts = {(w["standing"], w["file"]): w["records"] for w in found["writers"]}
        return sum(counts.values()) >= 6 and counts

    assert wait_until(writers, "the counts") == {
        ("current", "orders.avsc"): 1,
        ("earlier", "earlier.avsc"): 2,
        ("unlisted", None): 3,
    }
    assert "did you mean" in site.run("usage", "--contract", site.name + "x").stderr
