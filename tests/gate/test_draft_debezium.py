"""What `init` drafts from each of the shapes that Debezium writes."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from enforcer.contract.catalog import load_catalog
from enforcer.contract.loading import load_contract
from tests.support import kafka
from tests.support.drafts import CONTEXT, Drafter, dumps, enveloped, recorded, struct
from tests.support.judging import encode, record
from tests.support.kafka import Record
from tests.support.processes import invoke

CASES = Path(__file__).parents[1] / "cases/cdc"
TABLES = sorted(set(CASES.glob("*/records.jsonl")) - set(CASES.glob("outbox*/*")))
TEXT = {"type": "string", "optional": True}
DECIMAL = {
    "type": "bytes",
    "name": "org.apache.kafka.connect.data.Decimal",
    "parameters": {"scale": "2"},
}
KEY = struct("shop.public.t.Key", id="int32")
ROW = {"total": 10, "email": "kim@example.com", "at": "2027-01-02T09:38:41Z", "tags": ["a"]}
# What PostgreSQL's default replica identity leaves of a deleted row.
STAND_INS = {"id": 1, "total": 0.0, "email": "", "at": None, "tags": None}


@pytest.fixture
def draft(monkeypatch, tmp_path, stub_registry):
    return Drafter(monkeypatch, tmp_path, stub_registry)


def change(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"ts_ms": 1, "txId": None}, "op": op}


def inserts(value=lambda row: change("c", after=row), headers=None):
    rows = (ROW | {"id": n} for n in range(30))
    return [Record(dumps(value(row)), dumps({"id": row["id"]}), headers) for row in rows]


@pytest.mark.parametrize("file", TABLES, ids=lambda file: file.parent.name)
def test_a_real_connectors_records_are_drafted_as_a_table(draft, tmp_path, file):
    spec = draft(recorded(file)).spec
    assert (spec.cdc, spec.format, spec.key.format) == ("debezium", "json", "json")
    assert invoke("init", "--sample", file, "--name", "t", "-o", tmp_path / "f").exit_code == 0
    assert load_contract(tmp_path / "f/t/contract.yaml").spec.key == spec.key


def test_inserts_alone_give_a_draft_that_takes_every_other_change(draft):
    contract, key = draft(inserts()), dumps({"id": 1})
    assert (contract.spec.wire, contract.is_pii("before.email")) == ("bare", True)
    toasted = ROW | {"id": 1, "at": "infinity", "email": "__debezium_unavailable_value"}
    assert not draft.broken_by(
        Record(dumps(change("d", before=STAND_INS)), key),
        Record(dumps(change("d", before={"id": 1})), key),
        Record(dumps(change("u", ROW, toasted) | {"source": {"ts_ms": 1, "txId": 7}}), key),
        Record(dumps(change("t"))),
        Record(None, key),
    )
    assert draft.broken_by(Record(dumps(change("d", before={"id": "1"})), key)) == {"json.schema"}
    assert draft.broken_by(Record(None, dumps({"sku": 1}))) == {"key.format"}


@pytest.mark.parametrize("total", ["A+g=", 10.5], ids=["BASE64", "NUMERIC"])
def test_either_decimal_format_is_accepted(draft, total):
    row = struct("shop.public.t.Value", optional=True, id="int32", total=DECIMAL)
    schema = struct("Envelope", before=row, after=row, source=struct("S", ts_ms="int64"), op=TEXT)

    def event(op, side, total):
        payload = change(op, **{side: {"id": 1, "total": total}}) | {"source": {"ts_ms": 1}}
        return Record(enveloped(schema, payload), enveloped(KEY, {"id": 1}))

    spec = draft([event("c", "after", total)]).spec
    assert (spec.wire, spec.key.format) == ("connect", "json")
    assert not draft.broken_by(event("d", "before", "AA==" if total == "A+g=" else 0))


def test_keys_that_are_framed_unlike_the_values_are_text(draft):
    for key in (enveloped(KEY, {"id": 1}), b"Struct{id=1}"):
        assert draft([inserts()[0]._replace(key=key)]).spec.key.format == "string"


@pytest.mark.parametrize(
    ("added", "headers"),
    [({"__deleted": "false"}, None), ({"__op": "c"}, None), ({}, [("__op", b"c")]), ({}, CONTEXT)],
)
def test_unwrapped_json_takes_a_rewritten_delete(draft, added, headers):
    contract = draft(inserts(lambda row: row | added, headers))
    assert (contract.spec.cdc, contract.spec.key.format) == ("debezium", "json")
    assert contract.document["fields"] == {"email": {"pii": True}}
    assert not draft.broken_by(Record(dumps(STAND_INS | {"__deleted": "true"}), dumps({"id": 1})))


def test_unwrapped_rows_in_an_envelope_are_known_by_their_schemas_name(draft):
    value = enveloped(struct("shop.public.t.Value", id="int32"), {"id": 1})
    assert draft([Record(value, enveloped(KEY, {"id": 1}))]).spec.cdc == "debezium"
    assert draft([Record(enveloped(struct("Click", id="int32"), {"id": 1}))]).spec.cdc is None


def test_unwrapped_avro_takes_a_rewritten_delete(draft, tmp_path):
    schema, key = (json.loads(one.read_text()) for one in sorted(CASES.glob("unwrap/*.avsc")))
    delete = CASES / "unwrap/delete.jsonl"
    row = json.loads(delete.read_text()) | {"ref": "R", "amount": Decimal("1.00"), "ip": "10.0.0.1"}
    value = draft.framing(schema) + encode(schema, row | {"__deleted": "false", "__op": "c"})
    contract = draft([Record(value, draft.framing(key, topic="k") + b"\2")] * 25)
    assert (contract.spec.keeps_subject_level, contract.spec.key.format) == (True, "avro")
    assert invoke("check", contract.file, delete).exit_code == 0


def outbox(value, key=lambda n: b"%d" % n):
    events = [{"orderId": n, "total": 5, "email": "kim@example.com"} for n in range(25)]
    headers = [("id", b"506865d8-6ca2-4438-be17-cb85c400505e"), *CONTEXT]
    return [Record(value(event), key(event["orderId"]), headers) for event in events]


def expanded(event):
    types = {name: "int32" if isinstance(v, int) else "string" for name, v in event.items()}
    fields = {name: {"type": kind, "optional": True} for name, kind in types.items()}
    return enveloped(struct("payload", optional=True, **fields), event)


OUTBOXES = {
    "expanded": (dumps, lambda n: dumps(str(n))),
    "expanded in an envelope": (expanded, lambda n: enveloped(TEXT, str(n))),
    "text": (lambda event: dumps(json.dumps(event)), lambda n: dumps(str(n))),
    "text in an envelope": (
        lambda event: enveloped(TEXT | {"name": "io.debezium.data.Json"}, json.dumps(event)),
        lambda n: enveloped(TEXT, str(n)),
    ),
    "text in a field": (lambda event: dumps({"payload": json.dumps(event)}), lambda n: b"%d" % n),
}


@pytest.mark.parametrize("shape", OUTBOXES)
def test_an_outbox_takes_an_event_of_another_type(draft, shape):
    value, key = OUTBOXES[shape]
    records = outbox(value, key)
    spec = draft(records).spec
    assert (spec.cdc, spec.key.order, spec.key.format != "any") == (None, "any", True)
    shipped = records[1]._replace(value=value({"orderId": 1, "carrier": "dhl"}))
    assert not draft.broken_by(shipped, Record(None, key(1)))
    assert spec.compatibility == "full_transitive"
    assert draft.broken_by(records[1]._replace(value=value({"orderId": 1, "total": -5})))


@pytest.mark.parametrize("schema", ["string", record(payload="string")])
def test_an_outbox_in_avro_leaves_its_subjects_level_alone(draft, schema):
    def value(event):
        text = json.dumps(event)
        return start + encode(schema, text if schema == "string" else {"payload": text})

    start = draft.framing(json.dumps(schema))
    spec = draft(outbox(value)).spec
    assert (spec.keeps_subject_level, spec.key.order, spec.key.format) == (True, "any", "string")


def test_a_pattern_drafts_each_shape_and_all_pass_their_audit(site, tmp_path):
    out, stem = tmp_path / "all", site.name
    topics = {
        f"{stem}.a.in": recorded(CASES / "toast-superseded/records.jsonl"),
        f"{stem}.b": recorded(CASES / "outbox-superseded/records.jsonl"),
        f"{stem}.c": inserts(lambda row: row | {"__deleted": "false"}),
    }
    kafka.create_topics(site.bootstrap, *topics)
    for topic, records in topics.items():
        kafka.produce(site.bootstrap, topic, records)
    assert site.run("init", "--topic", f"{stem}.[ab]*", "-o", out).exit_code == 0
    shared = out / "cdc.yaml"
    shared.write_text(shared.read_text().replace("# service", "service"))
    drafted = site.run("init", "--topic", f"{stem}.*", "-o", out)
    assert drafted.exit_code == 0, drafted.output

    table, events, rows = contracts = list(load_catalog([out]).contracts.values())
    assert (table.name, table.spec.service.freshness.field) == (f"{stem}_a", "source.ts_ms")
    assert (events.spec.key.order, rows.spec.cdc, rows.shared_files) == ("any", "debezium", ())
    for contract, (topic, records) in zip(contracts, topics.items(), strict=True):
        count = len(records)
        assert f"{count} conforming" in site.run("audit", contract.file, "--topic", topic).output
