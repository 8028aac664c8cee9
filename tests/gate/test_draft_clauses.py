"""`init` drafts `headers`, `type_header` and `embeds` where its sample shows them."""

import json
from uuid import UUID

import pytest

from tests.gate.test_draft_debezium import OUTBOXES, change, outbox
from tests.support.drafts import Drafter, dumps
from tests.support.formats import message_class, proto
from tests.support.judging import encode, record
from tests.support.kafka import Record

PLACED = {"orderId": 1, "total": 5, "email": "kim@example.com"}
SHIPPED = {"orderId": 1, "carrier": "dhl"}


@pytest.fixture
def draft(monkeypatch, tmp_path, stub_registry):
    return Drafter(monkeypatch, tmp_path, stub_registry)


def cloud_event(kind, value, **more):
    headers = {"specversion": "1.0", "id": str(UUID(int=7)), "source": "/shop", "type": kind} | more
    return Record(value, None, [(f"ce_{k}", v.encode()) for k, v in headers.items() if v])


def test_cloud_events_get_their_headers_and_a_schema_for_each_type(draft):
    placed = cloud_event("com.shop.placed", dumps(PLACED), subject="kim@example.com")
    shipped = cloud_event("com.shop.shipped", dumps(SHIPPED), time="2027-01-02T09:38:41Z")
    contract = draft([placed, shipped] * 20)
    assert contract.document["type_header"] == {
        "name": "ce_type",
        "types": {"com.shop.placed": "Placed", "com.shop.shipped": "Shipped"},
    }
    assert contract.document["headers"] == {
        "ce_specversion": {"in": ["1.0"]},
        "ce_id": {"format": "uuid"},
        "ce_subject": {"pii": True},
        "ce_time": {"format": "date-time"},
    }
    assert contract.is_pii("Placed.email")
    assert "kim@" not in "".join(contract.bundle.values())
    assert draft.broken_by(placed._replace(value=dumps(SHIPPED))) == {"json.schema"}
    unnumbered = cloud_event("com.shop.placed", dumps(PLACED), id="42")
    assert draft.broken_by(unnumbered) == {"headers.ce_id:format"}
    assert not draft.broken_by(Record(None, b"k"))
    assert "`required: true` to ce_specversion, ce_id, ce_source" in contract.file.read_text()


def test_what_the_sampled_headers_break_is_left_out(draft):
    event = cloud_event("com.shop.placed", dumps(PLACED), id="42")
    spec = draft([event]).spec
    assert (spec.type_header, list(spec.headers)) == (None, ["ce_specversion"])


@pytest.mark.parametrize("classes", [["Placed"], ["Placed", "Events$Shipped"]])
def test_springs_header_names_the_type(draft, classes):
    def typed(name):
        return Record(dumps(PLACED), None, [("__TypeId__", f"com.shop.{name}".encode())])

    assert draft(list(map(typed, classes))).spec.type_header.name == "__TypeId__"
    assert draft.broken_by(typed("Other")) == {"type_header.unknown"}


def test_a_header_is_matched_with_the_registrys_types(draft):
    schemas = {"a.placed": record("Placed", id="int"), "a.paid": record("Paid", id="int")}
    events = [cloud_event(kind, draft.framing(one) + b"\2") for kind, one in schemas.items()]
    assert draft(events * 3).spec.type_header.types == {"a.placed": "Placed", "a.paid": "Paid"}
    crossed = events[0]._replace(value=events[1].value)
    assert draft.broken_by(crossed) == {"type_header.mismatch"}
    assert draft([*events * 3, crossed]).spec.type_header is None


@pytest.mark.parametrize("shape", OUTBOXES)
def test_an_outboxs_events_are_checked_in_each_shape(draft, shape):
    value, key = OUTBOXES[shape]
    placed = [
        r._replace(headers=[*r.headers, ("eventType", b"Placed")]) for r in outbox(value, key)
    ]
    headers = [*placed[1].headers[:-1], ("eventType", b"Shipped")]
    contract = draft([*placed, Record(value(SHIPPED), key(1), headers)])
    spec = contract.spec
    assert spec.headers["id"].constraints() == {"format": "uuid"}
    # Text is no record, so it has no event types.
    assert (spec.type_header is None) == (shape in ("text", "text in an envelope"))
    assert any(one.embeds for one in spec.fields.values()) == shape.startswith("text")
    assert next(path for path, one in spec.fields.items() if one.pii).endswith("email")
    [broken] = draft.broken_by(placed[1]._replace(value=value(PLACED | {"total": -5})))
    assert broken.endswith("total:min")


@pytest.mark.parametrize("kind", ["string", "bytes", ["null", "string"]])
def test_json_in_an_avro_field_gets_a_schema_of_its_own(draft, kind):
    def carrying(text):
        content = text.encode() if kind == "bytes" else text
        return Record(draft.framing(schema) + encode(schema, {"body": content}))

    schema = record(body=kind)
    records = [carrying(json.dumps(PLACED))] * 20
    contract = draft(records)
    assert contract.spec.fields["body"].embeds == ["t.body.json"]
    assert contract.is_pii("body.email")
    assert draft.broken_by(carrying(json.dumps(PLACED | {"total": -5}))) == {"body.total:min"}
    assert "embeds" not in draft([*records, carrying("{oops")]).file.read_text()


def test_a_mongodb_document_is_embedded_and_a_json_column_is_not(draft):
    document = json.dumps({"_id": {"$oid": "596e275826f08b2730779e1f"}, "email": "kim@example.com"})
    contract = draft([Record(dumps(change("c", after=document)), dumps({"id": "1"}))])
    assert contract.document["fields"] == {
        "after": {"embeds": "t.after.json"},
        "after.email": {"pii": True},
    }
    assert contract.is_pii("before.email")
    deletes = (
        Record(dumps(change("d", before)), dumps({"id": "1"})) for before in (None, document)
    )
    assert not draft.broken_by(*deletes)
    assert not draft([Record(dumps(change("c", after={"prefs": "{}"})))]).spec.fields


def test_the_message_in_an_any_is_named_if_the_schema_defines_it(draft):
    schema = proto(
        "message Event { google.protobuf.Any body = 1; }"
        "message Placed { int32 total = 1; string email = 2; }",
        "google/protobuf/any.proto",
    )

    def event(total, name="shop.Placed"):
        body = message_class(schema, "shop.Placed")(total=total).SerializeToString()
        packed = {"type_url": f"type.googleapis.com/{name}", "value": body}
        whole = message_class(schema, "shop.Event")(body=packed)
        return Record(draft.framing(schema, "protobuf") + whole.SerializeToString())

    contract = draft([event(5)] * 20)
    assert contract.spec.fields["body"].embeds == ["shop.Placed"]
    assert contract.spec.fields["body.email"].pii
    assert draft.broken_by(event(-5)) == {"body.total:min"}
    assert "embeds" not in draft([event(5), event(5, "other.Paid")]).file.read_text()
