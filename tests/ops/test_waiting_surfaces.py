"""What the commands, the metrics and the console show of waiting keys, on the real broker."""

import json
from decimal import Decimal

import pytest

from enforcer.clock import now_ms
from enforcer.contract.loading import load_contract
from enforcer.journal.audit import read_audit
from enforcer.journal.events import Event, WaitingKeys
from enforcer.journal.ledger import DAY_MS
from enforcer.journal.names import Names
from enforcer.journal.samples import TOTAL
from enforcer.ops.cluster.topics import TopicFacts
from enforcer.ops.doctor.waiting import waiting_findings
from enforcer.relay.order.key_order import MOST_KEYS
from tests.support import kafka, orders
from tests.support.advice import follow
from tests.support.browser import parse
from tests.support.processes import invoke
from tests.support.site import found, messages
from tests.support.strict import IN_EUROS, MASK_KEY, STRICT, WHY, StrictLine
from tests.support.waiting import wait_until

EVERY_ROLE = ("--role", "all")
ADDRESS = "ada.lovelace@example.com"
BREAKER = {"violations": "60%", "min_records": 8}  # which held records would trip


def counts(document):
    return document and (document["keys"], document["records"])


def status_of(site):
    return site.report("status")["contracts"][0]


def page(line, path):
    return wait_until(lambda: (got := line.relay.get(path)).is_success and got.text, path)


def test_every_surface_counts_the_same_keys(site, start_relay):
    line = StrictLine(site, start_relay, partitions=2, service={"breaker": BREAKER})
    relay = line.run(*EVERY_ROLE)
    line.write("z1 z2 z3 z4 a1! a2 a3 a4 a5 a6~ b1! b2")
    phrase = "2 keys wait, with 6 records held; the longest wait is "

    def breaches():
        every = site.report("breaches")["breaches"]
        return [counts(one["waiting_keys"]) for one in every] == [(2, 6)] and every

    [breach] = wait_until(breaches, "the breach to count them")
    assert (breach["rule"], breach["count"], breach["pending"]) == ("currency:in", 2, 2)
    status, listed = status_of(site), line.report("list", status=1)
    assert (status["state"], status["halts"]) == ("flowing", [])
    assert (status["last_hour"]["quarantined"], status["last_hour"]["held"]) == (2, 6)
    assert status["waiting_keys"] == breach["waiting_keys"] == listed["waiting_keys"][site.name]
    assert (listed["pending"], listed["held"]) == (8, 6)
    said = site.run("status")
    shown = invoke("breaches", "show", breach["id"], *line.flags)
    for result in (said, *follow(said), shown, site.run("breaches")):
        print(result.output)
        assert phrase in result.stdout
    for path in ("/", f"/contracts/{site.name}", f"/breaches/{breach['id']}"):
        assert phrase in page(line, path)
    assert parse(page(line, f"/contracts/{site.name}")).all("rect", "held")
    assert [relay.metric(f"enforcer_waiting_{name}") for name in ("keys", "records")] == [2, 6]
    assert relay.metric("enforcer_records_total", outcome="held") == 6
    assert relay.metric("enforcer_violations_total") == 2
    wait_until(lambda: relay.metric("enforcer_waiting_seconds") > 0, "the wait to be measured")

    def ledger():
        [week] = site.report("ledger")["weeks"]
        return [week[name] for name in ("records", "quarantined", "held", "replayed")]

    assert ledger() == [6, 2, 6, 0]
    line.report("replay", *IN_EUROS, status=0)
    wait_until(lambda: not status_of(site)["waiting_keys"], "the keys to flow")
    assert ledger() == [14, 2, 6, 8]
    assert len(line.published().split()) == 14 - 2
    assert line.report("list", status=0)["waiting_keys"] == {}
    assert [relay.metric(f"enforcer_waiting_{name}") for name in ("keys", "seconds")] == [0, 0]


def test_a_keys_story_is_told_in_the_order_of_its_records(site, start_relay):
    line = StrictLine(site, start_relay)
    line.run()
    empty = line.event("a3", lines=[])
    line.arrive(*map(line.event, ["a1!", "b1!", "a2"]), empty, *map(line.event, ["a4", "a5"]))
    line.judged()
    line.report("dismiss", "--offset", "4", *WHY, status=0)
    line.report("replay", "--key", "a", *IN_EUROS, status=1)

    def told(letter):
        fate = "dismissed" if letter["dismissed"] else letter["replayed_as"] or "pending"
        return letter["source"]["offset"], letter["copy_of"], letter["held"], fate, letter["mended"]

    story = line.report("show", "--key", "a", status=0)["dead_letters"]
    said = line.dlq("show", "--key", "a")
    assert list(map(told, story)) == [
        (0, None, False, 6, ["currency"]),
        (2, None, True, 7, []),
        (3, None, True, 8, []),  # the mend does not help it, so it is sent as it was
        (8, 3, False, "pending", []),
        (4, None, True, "dismissed", []),
        (5, None, True, "pending", []),
    ]
    assert (story[1]["violations"], story[1]["waits_for"]) == ([], {"partition": 0, "offset": 0})
    first, second, *_, last = said.stdout.split("\n\n")
    assert "  mended      currency" in first
    assert "  behind      partition 0 offset 0" in second
    assert "  state       pending" in last
    assert not any(word in second + last for word in ("violation", "rejected", "key.held"))

    line.report("dismiss", "--offset", "8", *WHY, status=0)
    follow(line.dlq("show", "--key", "a"))
    assert line.published() == "a1 a2 a5"


def test_a_held_record_shows_no_more_than_a_rejected_one(site, start_relay):
    line = StrictLine(site, start_relay, fields={"email": {"pii": True, "mask": "hash"}})
    relay = line.run(*EVERY_ROLE)
    exposing = line.event("a2", email=ADDRESS)._replace(headers=[("to", ADDRESS.encode())])
    records = [line.event("a1")._replace(value=b"?"), exposing, line.event("a3~")]
    line.arrive(*(record._replace(key=ADDRESS.encode()) for record in records))
    line.judged()
    [breach] = wait_until(lambda: site.report("breaches")["breaches"], "the breach")
    said = [
        line.dlq(command, *flags, "--format", kind).stdout
        for command, *flags in (["show"], ["show", "--key", ADDRESS], ["list"])
        for kind in ("text", "json")
    ]
    assert "(withheld)" in said[2]
    said += [site.run("status").output, json.dumps(breach), relay.output()]
    said += [page(line, path) for path in ("/metrics", f"/breaches/{breach['id']}")]
    for topic in ("events", "ledger", "waiting"):
        said.append(repr(kafka.read_all(site.bootstrap, f"{site.namespace}.{topic}")))
    assert not [text for text in said if "lovelace" in text]

    # The record that shows what the key holds is never judged, yet the tombstone must not pass.
    line.report("dismiss", "--offset", "0-1", *WHY, status=0)
    line.dlq("replay")
    assert kafka.read_all(site.bootstrap, site.published) == []
    assert line.letters()[-1][1]["violations"][0]["rule"] == "key.exposes"


def test_service_levels_count_a_held_record_once(site, start_relay):
    invariants = {"revenue": {"sum": "total", "window": "1h", "min": 0}}
    line = StrictLine(site, start_relay, service={"invariants": invariants})
    line.run()
    line.arrive(line.event("a1!", total=Decimal(1)), line.event("a2", total=Decimal(20)))
    line.judged()
    line.report("replay", *IN_EUROS, status=0)
    line.arrive(line.event("a3", total=Decimal(300)))
    line.judged()
    line.relay.terminate()
    stored = kafka.read_all(site.bootstrap, f"{site.namespace}.events")
    events = [Event.decode(record.value) for record in stored]
    assert sum(n for e in events for tally in e.tallies for n in tally.minutes.values()) == 3
    sums = [figures["measures"]["total:total"] for e in events for figures in e.figures]
    assert sum(one[TOTAL] for one in sums) == pytest.approx(321)


def test_at_the_bound_the_advice_leads_out_and_skip_loses_nothing(site, start_relay):
    line = StrictLine(site, start_relay)
    relay = line.run(*EVERY_ROLE)
    bad = line.event("a1!")
    line.arrive(*(bad._replace(key=b"%d" % n) for n in range(MOST_KEYS)))
    line.arrive(line.event("c1!"), line.event("c2"), line.event("b1"))
    wait_until(lambda: site.run("status").exit_code == 1 and status_of(site)["halts"], "the halt")
    advice = "run `enforcer resume` first"
    assert advice in site.run("status").stdout
    assert advice in page(line, f"/contracts/{site.name}")
    assert advice in relay.logs("key.waiting")[0]["remedy"]

    refused = site.run("resume", site.name, "--skip", "--partition", "0")
    assert (refused.exit_code, advice in refused.output) == (2, True)
    assert not [record for record in read_audit(site.cluster) if record.kind == "resume"]

    resumed = site.run("resume", site.name)
    assert "every later record there is now held" in resumed.stderr
    wait_until(lambda: status_of(site)["state"] == "waiting", "the overflow")
    assert status_of(site)["waiting_keys"]["overflow"]
    assert relay.metric("enforcer_waiting_overflow") == 1
    assert line.published() == ""


def test_a_record_that_is_skipped_at_the_bound_keeps_its_turn(site, start_relay, stub_registry):
    line = StrictLine(site, start_relay)
    stub_registry.answer = lambda *_: (503, {})
    relay = line.run(registry=stub_registry.url)
    unframed = line.event("a1")._replace(value=b"\7")
    line.arrive(*(unframed._replace(key=b"%d" % n) for n in range(MOST_KEYS)))
    line.arrive(line.event("c1"), line.event("c2"))
    relay.wait_until(lambda: relay.metric("enforcer_paused", reason="registry"), "the wait")
    assert (
        site.run("resume", site.name, "--skip", "--partition", "0", "--wait", "0s").exit_code == 1
    )
    relay.wait_until(lambda: "key.waiting" in site.run("status").stdout, "the halt")
    assert site.run("resume", site.name).exit_code == 0
    line.judged()
    assert line.published() == ""
    (_, skipped), (_, held) = line.letters()[-2:]
    assert (held["queue"], held["turn"]) == (skipped["queue"], skipped["turn"] + 1)


def test_publish_and_doctor_mind_the_keys_that_wait(site, start_relay):
    line = StrictLine(site, start_relay, key=STRICT | {"format": "string"})
    site.publish()
    line.run()
    line.write("a1! a2")

    def rotate(key, *flags):
        words = ("publish", "--rotate-mask-key", *line.flags, *flags, "--format", "json")
        return json.loads(invoke(*words, env={"ENFORCER_MASK_KEY": key}).stdout)

    refused = rotate("another secret, just as long")
    assert (refused["outcome"], found(refused)) == ("refused", {"release.waiting"})
    assert "1 key waits, with 1 record held" in messages(refused, "release.waiting")
    assert rotate("another secret, just as long", "--force", "it leaked")["outcome"] == "published"
    assert read_audit(site.cluster)[-1].details == {"forced": "it leaked"}
    assert rotate(MASK_KEY)["outcome"] == "published"  # back to the one under which they wait

    assert "1 key waits" in messages(site.doctor(), "topic.waiting")
    retired = site.report("publish", "--retire", site.name, "--dry-run", status=1)
    assert "release.waiting" in found(retired)
    site.edit(version="2.0.0", key={"order": "any"})
    dropped = site.publish("--force", "agreed", "--dry-run")
    assert "these keys keep waiting" in messages(dropped, "release.waiting")


@pytest.mark.parametrize(
    ("key", "config", "days", "severities"),
    [
        (STRICT, {"retention.ms": "-1"}, 30, []),
        ({}, {"retention.ms": str(4 * DAY_MS)}, None, []),
        (STRICT, {"retention.ms": str(4 * DAY_MS)}, None, ["warning"]),
        (STRICT, {"retention.bytes": "1000"}, 30, ["warning"]),
        (STRICT, {"retention.ms": str(4 * DAY_MS)}, 2, ["warning"]),
        ({}, {"retention.ms": str(4 * DAY_MS)}, 3, ["error"]),
    ],
)
def test_doctor_weighs_the_retention_against_the_wait(tmp_path, key, config, days, severities):
    contract, now = load_contract(orders.write_contract(tmp_path, "orders", key=key)), now_ms()
    topics = TopicFacts(Names("enforcer"), {}, {"orders.dlq": config})
    waiting = days and WaitingKeys(keys=1, records=2, since=now - days * DAY_MS)
    assert [f.severity for f in waiting_findings(topics, contract, waiting, now)] == severities
