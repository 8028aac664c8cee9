"""`pull` where records carry their schemas: an outbox's payloads, and event types."""

import json
from types import SimpleNamespace

import pytest

from enforcer.contract.loading import load_bundle
from enforcer.judge.judge import ContractJudge
from enforcer.ops import live_schemas, pull
from tests.gate.test_draft_debezium import OUTBOXES, expanded, outbox
from tests.support.drafts import Drafter, enveloped, struct
from tests.support.formats import contract_of, obj
from tests.support.kafka import Record
from tests.support.processes import invoke


@pytest.fixture
def draft(monkeypatch, tmp_path, stub_registry):
    return Drafter(monkeypatch, tmp_path, stub_registry)


@pytest.fixture
def pulled(monkeypatch):
    def run(contract, records):
        messages = [
            SimpleNamespace(
                value=lambda one=one: one.value,
                key=lambda one=one: one.key,
                timestamp=lambda at=at: (1, at),
                offset=lambda at=at: at,
                headers=one.headers or [],
            )
            for at, one in enumerate(records)
        ]
        monkeypatch.setattr(live_schemas, "recent_records", lambda *_, **__: messages)
        monkeypatch.setattr(live_schemas, "headers_of", lambda message: message.headers)
        return pull.edits(contract, live_schemas.newest(None, None, contract, "t"))

    return run


def typed(records, name):
    return [one._replace(headers=[*one.headers, ("eventType", name)]) for one in records]


def with_value(record, **event):
    return record._replace(value=expanded(event))


@pytest.mark.parametrize("shape", ["expanded in an envelope", "text in an envelope"])
def test_a_fresh_draft_has_nothing_to_pull(draft, pulled, shape):
    records = outbox(*OUTBOXES[shape])
    assert pulled(draft(records), records) == {}


def test_an_expanded_payload_gains_the_properties_of_recent_events(draft, pulled):
    records = outbox(*OUTBOXES["expanded in an envelope"])
    contract = draft(records)
    later = [with_value(records[1], orderId=1, tip=2), with_value(records[1], orderId=1, by="dhl")]
    before, after = contract.schema.document, json.loads(pulled(contract, later)["t.json"])
    added = {"tip": {"type": ["number", "null"]}, "by": {"type": ["string", "null"]}}
    assert after == before | {"properties": before["properties"] | added}


def test_the_header_says_which_type_gains_them(draft, pulled, tmp_path):
    records = outbox(*OUTBOXES["expanded in an envelope"])
    shipped = typed([with_value(records[1], orderId=1, by="dhl")], b"Shipped")
    sample = typed(records, b"Placed") + shipped
    contract = draft(sample)
    texts = pulled(contract, [*sample, with_value(shipped[0], orderId=1, email="kim@example.com")])
    assert list(texts) == ["Shipped.json"]
    assert list(json.loads(texts["Shipped.json"])["properties"]) == ["orderId", "by", "email"]

    line = {"headers": {"eventType": "Shipped"}, "value": json.loads(shipped[0].value)}
    result = invoke("check", contract.file, "-", "--with-headers", input=json.dumps(line))
    assert result.exit_code == 0, result.output


def test_each_event_type_goes_into_its_own_file(pulled):
    kinds = {"A": "integer", "B": "string"}
    types = {f"{name}.json": obj("id", id=kinds[name]) | {"title": name} for name in kinds}
    own = types.pop("B.json")
    contract = contract_of("json", own, files=types, root=["A", "B"], wire="connect")
    note = {"type": "string", "optional": True}
    record = Record(enveloped(struct("A", id="int32", note=note), {"id": 1, "note": "n"}))
    texts = pulled(contract, [record])
    assert list(texts) == ["A.json"]
    after = load_bundle(contract.bundle | texts)
    assert [field.name for field in after.schema.parsed.branches[0].fields] == ["id", "note"]
    assert not ContractJudge(after).judge(record.value, None, None, 0).violations
