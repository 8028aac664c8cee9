import json
import time

import pytest

from enforcer.judge.validation import load_checked_contract
from enforcer.ops.dlq import render as dlq_showing
from enforcer.registry.client import Registry
from tests.support import kafka, orders
from tests.support.incident import Incident
from tests.support.processes import invoke

MARKER = "marker-7f3a"
HOUR = 3_600_000


@pytest.fixture
def incident(site):
    return Incident(site)


def shown(incident, *flags):
    return incident.report("show", *flags, status=0)["dead_letters"]


def test_list_groups_by_rule_and_hour_and_counts_a_letter_once(incident):
    site = incident.site
    incident.settle(
        incident.franc(b"a"),
        incident.franc(b"b", partition=1, discount_pct=120.0),
        incident.record(b"good"),
    )
    first = kafka.read_all(site.bootstrap, site.dead_letter)[0]
    later = (first.timestamp // HOUR + 1) * HOUR
    kafka.produce(site.bootstrap, site.dead_letter, [first._replace(timestamp=later), b"stranger"])

    report = incident.report("list", status=1)
    groups = [(group["contract"], group["rule"], group["records"]) for group in report["groups"]]
    assert groups == [
        (site.name, "currency:in", 2),
        (site.name, "discount_pct:max", 1),
        (site.name, "currency:in", 1),
    ]
    assert report["records"] == 3

    text = incident.dlq("list", "--by", "rule")
    assert text.stdout.splitlines()[1].split()[:4] == [site.name, "currency:in", "3", "0"]
    assert "skipped 1" in text.stderr
    assert incident.report("list", "--rule", "total:min", status=0)["groups"] == []


def test_an_observed_contract_without_the_topic_does_not_spoil_the_list(incident):
    site = incident.site
    incident.settle(incident.franc(b"a"))
    orders.write_contract(site.directory, f"{site.name}_watched", mode="observe")
    result = invoke("dlq", "list", site.directory, *incident.flags)
    assert (result.exit_code, "1 in all" in result.stdout) == (1, True), result.output


def test_each_filter_chooses_its_letters(incident):
    incident.settle(
        incident.franc(b"a"),
        incident.record(b"b", lines=[]),
        kafka.Record(b"garbage", b"c", partition=0),
        incident.franc(b"d", partition=1),
    )
    cases = {
        ("--rule", "currency:in"): {(0, 0), (1, 0)},
        ("--rule", "wire.framing", "--rule", "lines:min_length"): {(0, 1), (0, 2)},
        ("--partition", "0", "--offset", "1-"): {(0, 1), (0, 2)},
        ("--offset", "0"): {(0, 0), (1, 0)},
        ("--key", "b"): {(0, 1)},
        ("--schema-id", incident.schema_id, "--since", "1h"): {(0, 0), (0, 1), (1, 0)},
        ("--until", "1h"): set(),
        ("--since", "2999-01-01"): set(),
    }
    for flags, expected in cases.items():
        sources = [letter["source"] for letter in shown(incident, *flags)]
        assert {(at["partition"], at["offset"]) for at in sources} == expected, flags
    assert len(shown(incident, "--limit", "3")) == 3
    assert len(shown(incident, "--limit", "9" * 30)) == 4


def test_show_gives_the_record_its_violations_and_who_is_affected(incident):
    line = {"sku": "SKU-00001", "quantity": 0, "unit_cents": 100}
    incident.settle(incident.record(b"a", lines=[line], currency="USD"))

    [letter] = shown(incident)
    [violation] = letter["violations"]
    assert violation | {"expected": ""} == {
        "rule": "lines.*.quantity:min",
        "path": "lines[0].quantity",
        "expected": "",
        "observed": "0",
        "read_by": ["ml_churn"],
    }
    assert (letter["owner"], letter["consumers"]) == ("team-payments", ["finance_mart", "ml_churn"])
    assert letter["record"]["value"]["lines"] == [line]
    assert json.loads(incident.dlq("show", "--format", "jsonl").stdout) == letter
    text = incident.dlq("show").stdout
    for part in ("lines[0].quantity", "finance_mart, ml_churn", 'currency: "USD"'):
        assert part in text


def test_pii_is_in_no_output_even_when_marked_after_the_letter_was_written(incident):
    site, secret = incident.site, MARKER.encode()
    rules = {"has_dot": {"check": 'email.contains(".")'}}
    site.edit(fields={"email": {"format": "email"}}, rules=rules, key={"equals": "email"})
    incident.settle(
        incident.record(secret, email=MARKER + "x", headers=[(MARKER, secret)]),
        kafka.Record(b"\xff" + secret, secret, partition=0),
        kafka.Record(incident.record(None, email=MARKER).value[:-9], secret, partition=0),
    )
    open_text = incident.dlq("show").stdout
    assert MARKER in open_text
    assert (b"\xff" + secret).hex() in open_text

    still_broken = {"fields": {"email": {"format": "email", "pii": True}}}
    mended = {"fields": {"email": {"pii": True}}, "rules": {}, "key": {"format": "any"}}
    for clauses in (still_broken, mended):
        site.edit(**clauses)
        outputs = [incident.dlq("show", "--format", f).output for f in ("text", "json", "jsonl")]
        outputs += [incident.dlq("list").output, incident.dlq("replay", "--dry-run").output]
        assert "email:format" in outputs[0]
        for output in outputs:
            assert MARKER not in output
            assert secret[:5].hex() not in output


def test_record_text_cannot_steer_the_terminal(incident):
    incident.site.edit(fields={"email": {}})
    nasty = "\x1b[2J\nforged\u202e"
    incident.settle(incident.record(nasty.encode(), currency=nasty, headers=[(nasty, b"\x1b")]))
    text = incident.dlq("show").stdout
    assert "forged" in text
    assert not {"\x1b", "\u202e"} & set(text)
    assert "\nforged" not in text


def test_without_a_registry_the_violations_are_still_shown(incident):
    incident.settle(incident.franc(b"a"), incident.franc(b"b"))
    result = invoke("dlq", "show", incident.site.file, *incident.flags[:4])
    assert result.exit_code == 0
    assert result.stdout.count("CHF") == 2
    assert "--registry" in result.stderr


def test_a_shared_topic_gives_each_contract_its_own_letters(incident):
    site = incident.site
    incident.settle(incident.franc(b"a"))
    topics = {"ingress": "other.in", "published": "other", "dead_letter": site.dead_letter}
    orders.write_contract(site.directory, "other", topics=topics)
    result = invoke("dlq", "list", site.directory, *incident.flags, "--format", "json")
    assert [group["contract"] for group in json.loads(result.stdout)["groups"]] == [site.name]


def test_samples_are_recent_and_fall_back_to_the_onset(incident, monkeypatch):
    site = incident.site
    monkeypatch.setattr(dlq_showing, "SAMPLE_OFFSETS", 10)
    onset = int(time.time() * 1000)
    incident.settle(incident.record(b"k", lines=[]), *[incident.franc(b"k")] * 40)

    def offsets(rule):
        contract, registry = load_checked_contract(site.file), Registry(site.registry)
        letters = dlq_showing.sample_dead_letters(
            site.cluster, registry, contract, rule, since=onset
        )
        assert "@example.com" not in json.dumps(letters)
        return [letter["source"]["offset"] for letter in letters]

    assert offsets("currency:in") == [40, 39, 38]
    assert offsets("lines:min_length") == [0]
    assert offsets("total:min") == []


@pytest.mark.parametrize("command", ["list", "show", "replay"])
def test_mistakes_get_a_message(site, command):
    flags = ("--bootstrap", site.bootstrap, "--namespace", site.namespace, "--format", "json")
    for extra, message in (
        ((), "does not exist"),
        (("--offset", "9-3"), "not an offset"),
        (("--since", "1h", "--until", "2h"), "earlier than --until"),
    ):
        result = invoke("dlq", command, site.file, *flags, *extra)
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr
