"""CloudEvents in binary mode, from its own SDK, through a relay on a real broker."""

import hashlib
import hmac
import json
import uuid

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary, to_binary
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent

from tests.support import kafka
from tests.support.advice import printed_commands
from tests.support.headers import KEY, body, event, event_files, typed
from tests.support.processes import invoke

SUBJECT = "ada@example.com"
ENV = {"ENFORCER_MASK_KEY": KEY.decode()}
COMPLETE = {
    "purpose": "What happens to an order.",
    "tier": 3,
    "layer": "bronze",
    "service": {"freshness": {"max_silence": "1d"}},
    "consumers": {"ledger": {"team": "team-a"}},
    "key": {"order": "any"},
}
CLOUD_EVENTS = {
    "headers": {
        "ce_specversion": {"required": True, "in": ["1.0"]},
        "ce_id": {"required": True, "format": "uuid"},
        "ce_time": {"max_future": "5m"},
        "ce_subject": {"mask": "hash"},
        "ce_token": {"mask": "remove"},
    },
    "fields": {"Placed.total": {"min": 1}},
    "stream": {"unique": {"fields": ["Placed.id"], "within": "1h"}},
}


def cloud_event(name, id, number=5, **attributes):
    usual = {
        "type": f"shop.{name.lower()}",
        "source": "/shop",
        "subject": SUBJECT,
        "token": "s3cret",
    }
    usual |= {"datacontenttype": "application/json", "partitionkey": id}
    data = event(name, number, id, "") if name != "Shipped" else {"id": id}
    message = to_binary(CloudEvent(usual | attributes, data), JSONFormat())
    return kafka.Record(message.value, message.key.encode(), list(message.headers.items()))


def write(directory, name, format, **clauses):
    (directory / name).mkdir(parents=True)
    (directory / "teams.yaml").write_text("team-a: {}")
    topics = {"ingress": f"{name}.in", "published": name, "partitions": 1}
    files = event_files(format, contract=name, topics=topics, **COMPLETE, **clauses)
    for file, text in files.items():
        (directory / name / file).write_text(text)
    return directory / name / "contract.yaml"


@pytest.mark.timeout(180)
def test_from_an_incident_to_its_mend(either_path, bootstrap, directory, unique, start_relay):
    flags = ("--bootstrap", bootstrap, "--namespace", unique)
    file, binary = write(directory, unique, "json", **CLOUD_EVENTS), f"{unique}-proto"
    # The native path unpacks a record's headers only if it has one that the contract names.
    write(directory, binary, "protobuf", headers={"attempt": {"min": 1}})
    assert (result := invoke("publish", directory, *flags, env=ENV)).exit_code == 0, result.output
    start_relay(directory, "--role", "relay", bootstrap=bootstrap, env=ENV).wait_until_ready()

    gone = cloud_event("Refunded", "gone")._replace(value=None)
    good = [cloud_event("Placed", "o1"), cloud_event("Refunded", "o1", -5), gone]
    bad = [cloud_event("Placed", "o1"), cloud_event("Shipped", "o3")]
    bad += [cloud_event("Placed", "o4", partitionkey=SUBJECT)]
    misnamed = cloud_event("Placed", "o2")
    bad += [misnamed._replace(headers=[h for h in misnamed.headers if h[0] != "ce_id"])]
    kafka.produce(bootstrap, f"{unique}.in", good + bad)
    value = body("protobuf", "Refunded", event("Refunded"))
    sent = [[("other", b"1")], [("ATTEMPT", b"0"), *typed("Refunded")], typed("Refunded") * 2]
    records = [kafka.Record(value, headers=headers) for headers in sent]
    tombstones = [kafka.Record(None, b"k", [("Attempt", count)]) for count in (b"0", b"1")]
    kafka.produce(bootstrap, f"{binary}.in", records + tombstones)

    def broken(topic, count):
        letters = kafka.read_all(bootstrap, f"{topic}.dlq", at_least=count)
        return [letter.header("enforcer.rules") for letter in letters]

    expected = ["stream.unique", "type_header.unknown", "key.exposes", "headers.ce_id:required"]
    assert broken(unique, 4) == expected
    assert broken(binary, 3) == ["type_header.missing", *["headers.attempt:min"] * 2]
    published = kafka.read_all(bootstrap, binary, at_least=2)
    assert [one.headers for one in published] == [sent[2], tombstones[1].headers]

    shown = invoke("dlq", "show", file, "--rule", expected[-1], *flags)
    assert 'header      ce_type: "shop.placed"' in shown.output
    [advice] = [words for words in printed_commands(shown) if "--set-header" in words]
    new_id = str(uuid.uuid4())
    preview = invoke(*(word.replace("YOUR TEXT", new_id) for word in advice))
    assert f'headers.ce_id: (absent) -> "{new_id}"' in preview.output
    [send] = printed_commands(preview)
    assert "Sent 1 of the 1" in invoke(*send).output
    audit = invoke("audit", file, "--format", "json", *flags)
    assert {one["rule"] for one in json.loads(audit.stdout)["rules"]} == set(expected[1:])
    everything = invoke("dlq", "show", file, *flags).output + preview.output + audit.output
    assert SUBJECT not in everything
    assert "s3cret" not in everything

    published = kafka.read_all(bootstrap, unique, at_least=4)
    messages = (KafkaMessage(dict(one.headers), one.key, one.value or b"") for one in published)
    events = [from_binary(message, JSONFormat()) for message in messages]
    hashed = hmac.new(KEY, SUBJECT.encode(), hashlib.sha256).hexdigest()
    assert [(one.get_subject(), one.get_extension("token")) for one in events] == [
        (hashed, None)
    ] * 4
    assert [one.value for one in published] == [one.value for one in (*good, misnamed)]
    assert (events[-1].get_id(), events[-1].get_data()["id"]) == (new_id, "o2")
