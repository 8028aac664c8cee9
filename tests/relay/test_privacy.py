"""A pii value leaves the relay in a dead letter's own record, and nowhere else."""

import hmac
import io
import json
import re
from hashlib import sha256

import fastavro

from tests.support import kafka, orders
from tests.support.channels import Loopback
from tests.support.kafka import Record
from tests.support.processes import invoke

MARKER = "zq7marker"
BROKEN = {
    *("email:pattern", "email:format", "email:in", "email:max_length", "tags.*:max_length"),
    *("key.equals", "names_the_shop", "cannot_be_evaluated", "avro.trailing_bytes"),
    *("avro.malformed", "wire.framing", "wire.unknown_schema", "stream.unique"),
    *("stream.transitions", "address.street:references"),
}


def test_the_marker_is_in_no_report_log_metric_alert_page_or_output(
    bootstrap, new_line, directory, unique, start_relay, stub_registry, tmp_path
):
    parent = new_line("parent")
    soft = {"action": "warn"}
    line = new_line(
        key={"format": "string", "equals": "email"},
        fields={
            "email": {"pii": True, "pattern": "^x", "format": "uuid", "in": ["x"], "max_length": 3}
            | soft,
            "tags": {"pii": True},
            "tags.*": {"max_length": 1},
            "address": {"pii": True},
            "address.street": {"references": f"{parent.name}.order_id"} | soft,
        },
        rules={
            "names_the_shop": {"check": 'email.endsWith("shop") && address.city == ""'} | soft,
            "cannot_be_evaluated": {"check": "int(email) > 0 || tags[email] == ''"} | soft,
        },
        stream={
            "unique": {"fields": ["email"], "within": "1h"},
            "transitions": {"field": "address.city", "within": "1h", "allow": {"a": ["b"]}},
        },
    )
    address = {"street": MARKER, "city": MARKER, "country": MARKER}
    plain = orders.order(email=MARKER, address=address, tags={})
    moved = plain | {"address": address | {"city": f"{MARKER}2"}}
    value = orders.framed(plain, line.schema_id)
    values = [
        *(value, value, orders.framed(moved, line.schema_id)),
        orders.framed(plain | {"email": f"{MARKER}2", "tags": {MARKER: MARKER}}, line.schema_id),
        *(value + MARKER.encode(), value[:-12], MARKER.encode(), b"\0\0\0\7\7" + MARKER.encode()),
    ]
    line.send(*(Record(v, MARKER.encode(), [(MARKER, MARKER.encode())]) for v in values))
    lines = tmp_path / "orders.jsonl"
    unreadable = plain | {"email": [MARKER], MARKER: 1}
    lines.write_text("".join(json.dumps(o, default=float) + "\n" for o in (plain, unreadable)))

    with Loopback() as hook:
        teams = (directory / "teams.yaml").read_text()
        notify = f"team-payments: {{notify: [{{webhook: '{hook.url}'}}]}}"
        (directory / "teams.yaml").write_text(teams.replace("team-payments: {}", notify))
        relay = start_relay(
            directory,
            "--log-level",
            "debug",
            bootstrap=bootstrap,
            registry=stub_registry.url,
            env={"ENFORCER_MASK_KEY": "k" * 32},
        )

        def alerts():
            return "".join(request.body.decode() for request in hook.requests)

        relay.wait_until(lambda: all(rule in alerts() for rule in BROKEN), "an alert for each rule")

    cluster = ("--bootstrap", bootstrap, "--namespace", unique, "--registry", stub_registry.url)
    commands = [
        *(("dlq", "list", line.file), ("dlq", "show", line.file), ("audit", line.file)),
        *(("dlq", "replay", line.file, "--dry-run"), ("status",), ("breaches",), ("ledger",)),
    ]
    seen = {"alerts": alerts(), "metrics": relay.get("/metrics").text}
    for form in ("text", "json"):
        for words in [*((*c, *cluster) for c in commands), ("check", line.file, lines)]:
            result = invoke(*words, "--format", form)
            assert result.exit_code in (0, 1), result.output
            seen[f"{words[:2]} {form}"] = result.output
    breaches = re.findall(r'href="[^"]*(breaches/[^"]+)"', relay.get("/breaches").text)
    assert len(set(breaches)) >= len(BROKEN)
    for path in {"/", f"/contracts/{line.name}", *(f"/{link}" for link in breaches)}:
        seen[path] = relay.get(path).raise_for_status().text
    for topic in kafka.partition_counts(bootstrap):
        if topic.startswith(f"{unique}.") and topic not in (line.ingress, line.dead_letter):
            seen[topic] = repr(kafka.read_all(bootstrap, topic))
    letters = line.read(line.dead_letter)
    assert [letter.value for letter in letters] == values[1:]
    seen["reports"] = repr([letter.headers[1:] for letter in letters])
    seen["log"] = relay.output()

    spellings = (MARKER, MARKER.encode().hex())
    assert [where for where, text in seen.items() if any(s in text for s in spellings)] == []


def test_a_mask_rewrites_only_its_field(new_line, run):
    line = new_line(fields={"email": {"mask": "hash"}, "currency": {"in": ["USD"]}})
    good, bad = (orders.order(email=MARKER, currency=currency) for currency in ("USD", "CHF"))
    line.send(
        line.good(value=orders.framed(good, line.schema_id)),
        line.bad(value=orders.framed(bad, line.schema_id)),
    )
    without_key = run()
    assert without_key.wait() == 2
    assert "ENFORCER_MASK_KEY" in without_key.output()

    run(env={"ENFORCER_MASK_KEY": "a secret of some length"})
    [published], [letter] = line.assert_exactly_once()
    digest = hmac.new(b"a secret of some length", MARKER.encode(), sha256).hexdigest()
    assert published.value == orders.framed(good | {"email": digest}, line.schema_id)
    assert (
        fastavro.schemaless_reader(io.BytesIO(letter.value[5:]), orders.schema())["email"] == MARKER
    )
