"""Incidents taken to zero pending letters on the real broker."""

import io
import json
import shlex
import subprocess
import sys
from decimal import Decimal

import fastavro
import pytest
import yaml
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from enforcer.journal.audit import actor, read_audit
from enforcer.registry.client import Registry
from enforcer.registry.schemas import RegisteredSchema
from tests.ops.test_replay import KILLED_REPLAY, held
from tests.support import kafka, orders
from tests.support.channels import Loopback
from tests.support.events import write_teams
from tests.support.incident import Incident
from tests.support.processes import invoke


def with_scale(scale):
    schema = orders.schema()
    [total] = (field for field in schema["fields"] if field["name"] == "total")
    total["type"]["scale"] = scale
    return schema


def paste(command):
    return invoke(*shlex.split(command)[1:])


def offered(result, purpose):
    """The command that a `dlq` command printed under that heading."""
    lines = result.output.splitlines()
    [at] = (number for number, line in enumerate(lines) if line.startswith(purpose))
    return lines[at + 1]


def totals(site, at_least, topic=None):
    """By key, as a stock consumer reads them."""
    read = AvroDeserializer(SchemaRegistryClient({"url": site.registry}))
    topic = topic or site.published
    records = kafka.read_all(site.bootstrap, topic, at_least=at_least)
    context = SerializationContext(topic, MessageField.VALUE)
    return sorted((record.key, read(record.value, context)["total"]) for record in records)


@pytest.fixture
def webhook():
    with Loopback() as server:
        yield server


def test_from_the_alert_to_zero_pending_letters(site, start_relay, webhook):
    site.edit(fields={"total": {"min": 0, "max": 1000, "means": "gross, in whole units"}})
    site.edit(key={"order": "latest"})
    teams = {"team-payments": {"notify": [{"webhook": webhook.url}]}}
    write_teams(site.directory, teams, quiet_time="1s")
    kafka.create_topics(site.bootstrap, site.ingress, site.published, site.dead_letter)
    ids = {s: orders.register(site.registry, f"{site.name}-{s}", with_scale(s)) for s in (2, 4)}
    orders.register(site.registry, f"{site.ingress}-value", with_scale(2))
    relay = start_relay(
        site.directory, bootstrap=site.bootstrap, registry=site.registry, namespace=site.namespace
    )

    def ship(keys, total, scale=2):
        value = orders.framed(orders.order(total=Decimal(total)), ids[scale], with_scale(scale))
        kafka.produce(site.bootstrap, site.ingress, [kafka.Record(value, key) for key in keys])

    def alert(what, rule):
        def found():
            sent = (got.json for got in webhook.accepted)
            return [m for m in sent if (m["type"], m["breach"]["rule"]) == (f"breach.{what}", rule)]

        relay.wait_until(found, f"{what} {rule}")
        return found()[0]

    cents, rescaled = [b"c%02d" % n for n in range(35)], [b"s%02d" % n for n in range(5)]
    ship([*cents, b"again"], "1999")
    ship(rescaled, "12.5", scale=4)
    ship([b"fine"], "1.2345", scale=4)
    kafka.read_all(site.bootstrap, site.dead_letter, at_least=42)
    ship([b"again"], "20")  # the producer is mended
    recovered = alert("resolved", "total:max")
    assert recovered["title"].endswith("but 36 records are not delivered")

    # The wrong unit. The engineer supplies only the expression.
    shown = paste(alert("opened", "total:max")["command"])
    assert (shown.stdout.count("1999.00"), shown.stdout.count("superseded")) == (72, 1)
    mend = offered(paste(recovered["command"]), "To mend them")
    assert mend == offered(shown, "To mend them")
    tried = paste(mend.replace("YOUR EXPRESSION", "total / 100"))
    assert 'total: "1999.00" -> "19.99"' in tried.stdout
    send = offered(tried, "To send them")
    dying = [sys.executable, "-c", KILLED_REPLAY, "before", *shlex.split(send)[1:]]
    assert subprocess.run(dying, timeout=120).returncode == -9
    rest = paste(send)
    assert ("Sent 25 of the 36" in rest.stdout, "10 replayed before" in rest.stdout) == (True, True)
    assert paste(offered(rest, "To clear the superseded")).stdout.startswith("Dismissed 1 of")

    # The scale change. One amount has no equal at the contract's scale.
    tried = paste(alert("opened", "schema.meaning")["command"])
    rest = paste(offered(tried, "To send them"))
    assert "total does not fit decimal" in rest.stdout
    assert ("`dlq dismiss`" in rest.stdout, "enforcer dlq dismiss" in rest.stdout) == (True, False)
    give_up = ("dlq", "dismiss", site.name, "--why", "asked for a correction")
    assert invoke(*give_up, *shlex.split(send)[-6:]).stdout.startswith("Dismissed 1 of")

    expected = {key: Decimal("19.99") for key in cents} | dict.fromkeys(rescaled, Decimal("12.50"))
    assert totals(site, 41) == sorted((expected | {b"again": Decimal(20)}).items())
    listed = invoke("dlq", "list", site.name, *shlex.split(send)[-6:])
    assert (listed.exit_code, "40 replayed, 2 dismissed, 0 pending" in listed.stdout) == (0, True)
    relay.wait_until(
        lambda: [b["pending"] for b in site.report("breaches", "--all")["breaches"]] == [0, 0],
        "the monitor's count",
    )
    trail = [record for record in read_audit(site.cluster) if record.details.get("set")]
    assert [(r.details["set"], r.details["sent"]) for r in trail] == [
        (["total=total / 100"], sent) for sent in (10, 25)
    ]
    assert {record.by for record in trail} == {actor()}


def test_an_agreed_break_from_the_gate_to_the_replay(site, start_relay, tmp_path):
    old = tmp_path / "old"
    site.publish()
    orders.write_contract(old, site.name)
    relay = start_relay(
        site.directory, bootstrap=site.bootstrap, registry=site.registry, namespace=site.namespace
    ).wait_until_ready()
    context = SerializationContext(site.ingress, MessageField.VALUE)

    def written(key, total, scale):
        client = SchemaRegistryClient({"url": site.registry})
        serialize = AvroSerializer(client, json.dumps(with_scale(scale)))
        return kafka.Record(serialize(orders.order(total=Decimal(total)), context), key)

    first, straggler = written(b"first", "1.50", 2), written(b"straggler", "2.50", 2)
    kafka.produce(site.bootstrap, site.ingress, [first])
    kafka.read_all(site.bootstrap, site.published, at_least=1)

    (site.file.parent / "orders.avsc").write_text(json.dumps(with_scale(4)))
    relay.wait_until(lambda: relay.logs("change refused"), "the refusal")
    assert invoke("bump", site.file, "--from", old, "--break", "four places").exit_code == 0
    site.publish(status=1)
    consumers = yaml.safe_load(site.file.read_text())["consumers"]
    site.edit(consumers={name: one | {"accepts": "2.0.0"} for name, one in consumers.items()})
    site.publish()
    relay.wait_until(lambda: relay.logs('"reloaded"'), "the reload")

    kafka.produce(site.bootstrap, site.ingress, [straggler, written(b"new", "3.1415", 4)])
    kafka.read_all(site.bootstrap, site.dead_letter, at_least=1)
    flags = ("--bootstrap", site.bootstrap, "--registry", site.registry)
    flags += ("--namespace", site.namespace)
    assert invoke("dlq", "replay", site.name, "--reencode", *flags).exit_code == 0
    shown = [(key, str(total)) for key, total in totals(site, 3)]
    assert shown == [(b"first", "1.50"), (b"new", "3.1415"), (b"straggler", "2.5000")]
    assert "break" in {record.kind for record in read_audit(site.cluster)}

    # The subject keeps its old version, and still takes the next compatible one.
    orders.write_contract(old, site.name, **yaml.safe_load(site.file.read_text()))
    (old / site.name / "orders.avsc").write_text(json.dumps(with_scale(4)))
    wider = with_scale(4)
    wider["fields"].append({"name": "note", "type": "string", "default": ""})
    (site.file.parent / "orders.avsc").write_text(json.dumps(wider))
    assert invoke("bump", site.file, "--from", old).exit_code == 0
    site.publish()


@pytest.fixture
def incident(site):
    site.edit(key={"order": "latest"})
    return Incident(site)


def test_superseded_dismissed_and_sent_after_all(incident):
    franc = incident.franc
    incident.settle(franc(b"later"), franc(b"waits"), franc(b"twice"), franc(b"twice"))
    incident.settle(incident.record(b"later"))
    incident.arrive(incident.record(b"waits"))
    letters = incident.report("show", status=0)["dead_letters"]
    assert [letter["superseded"] for letter in letters] == [True, False, False, False]
    report = incident.report("replay", "--dry-run", status=1)
    assert held(report) == {"stale": [0, 1], "still_failing": [2, 3]}

    assert incident.report("dismiss", "--why", "x", "--dry-run", status=0)["dismissed"] == 4
    assert incident.report("dismiss", "--why", "x", "--superseded", status=0)["dismissed"] == 1
    assert incident.report("list", status=1)["pending"] == 3
    assert incident.dlq("dismiss", "--why", " ").exit_code == 2
    assert incident.report("dismiss", "--why", "a test order", status=0)["already_cleared"] == 1
    assert incident.report("list", status=0)["dismissed"] == 4
    assert "a test order" in incident.dlq("show").stdout

    incident.mend()
    assert incident.report("replay", status=0)["sent"] == 0
    assert incident.report("replay", "--dismissed", status=1)["sent"] == 2
    counts = [r.details.get("cleared", []) for r in read_audit(incident.site.cluster)]
    assert sum(count for rows in counts for *_, count in rows) == 4


def test_a_mend_is_not_applied_twice_to_a_copy_that_failed_again(incident):
    site, mend = incident.site, ("--set", "total=total / 100")
    lenient = site.file.read_text()
    incident.settle(incident.record(b"k", total=Decimal(1999)), also_broken="stream.unique")
    assert incident.report("replay", *mend, status=0)["sent"] == 1
    site.edit(fields={"total": {"max": 1}})
    incident.settle()
    site.file.write_text(lenient)
    assert incident.report("replay", *mend, status=0)["mended_before"] == 1
    incident.settle()
    assert totals(site, 1) == [(b"k", Decimal("19.99"))]


def test_letters_go_to_a_successor_once_and_never_over_its_own_records(incident):
    site, name = incident.site, f"{incident.site.name}_v2"
    file = orders.write_contract(site.directory, name, fields={"email": {"pii": True}})
    (file.parent / "orders.avsc").write_text(json.dumps(with_scale(4)))
    kafka.create_topics(site.bootstrap, f"{name}.in", name, partitions=2)
    francs = [incident.franc(key, total=Decimal(n)) for n, key in enumerate([b"a", b"a", b"b"])]
    incident.settle(*francs)
    assert "enforcer publish" in incident.dlq("replay", "--to", file).stderr

    theirs = orders.register(site.registry, f"{name}.in-value", with_scale(4))
    twin = orders.framed(orders.order(total=Decimal(9)), theirs, with_scale(4))
    kafka.produce(site.bootstrap, f"{name}.in", [kafka.Record(twin, b"b", partition=0)])
    assert incident.report("replay", "--to", file, "--offset", "1", status=0)["sent"] == 1
    report = incident.report("replay", "--to", file, status=1)
    assert (report["already_replayed"], held(report)) == (1, {"stale": [0], "maybe_stale": [2]})
    assert totals(site, 2, f"{name}.in") == [(b"a", 1), (b"b", 9)]
    assert incident.replayed() == []


def test_an_id_that_cannot_be_looked_up_is_borrowed_with_its_framing(incident, monkeypatch):
    site = incident.site
    site.edit(wire="apicurio")
    schemas = {"content-2": with_scale(2), "content-4": with_scale(4)}
    monkeypatch.setattr(
        Registry, "fetch_apicurio", lambda _, ref: RegisteredSchema(json.dumps(schemas[ref]))
    )

    def written(key, scale):
        body = orders.encode(orders.order(total=Decimal("1.5")), with_scale(scale))
        headers = [("apicurio.value.contentId", scale.to_bytes(8))]
        return kafka.Record(body, key, headers, 0, incident.start)

    incident.settle(written(b"a", 4))
    assert "once a producer has written one" in incident.dlq("replay", "--reencode").stderr
    incident.settle(written(b"b", 2))
    assert incident.report("replay", "--reencode", status=0)["sent"] == 1
    [copy] = incident.replayed()
    assert copy.headers[0] == written(b"a", 2).headers[0]
    assert fastavro.schemaless_reader(io.BytesIO(copy.value), with_scale(2))["total"] == 1.5


def test_a_key_with_a_schema_is_chosen_by_its_value(incident):
    site = incident.site
    schema = {"type": "record", "name": "Key", "fields": [{"name": "id", "type": "int"}]}
    key_id = orders.register(site.registry, f"{site.ingress}-key", schema)
    incident.settle(*(incident.franc(orders.framed({"id": n}, key_id, schema)) for n in (70, 701)))
    [letter] = incident.report("show", "--key", "701", status=0)["dead_letters"]
    assert letter["source"]["offset"] == 1


def test_a_mistyped_name_is_no_clean_contract(incident):
    incident.site.accept()
    result = invoke("dlq", "list", incident.site.name[:-1], *incident.flags)
    assert (result.exit_code, f"did you mean {incident.site.name}" in result.stderr) == (2, True)
