"""Masks inside an embedded record, compared with what json and the libraries make of it."""

import hashlib
import hmac
import json
import random

import pytest

from enforcer.contract.problems import ContractError
from enforcer.judge.repeats.other_fields import OtherFields
from tests.support import embeds
from tests.support.embeds import BUS, ORDER, OUTER, bus_judge, packed, read, unpacked, write
from tests.support.formats import found, message_class, obj, proto
from tests.support.judging import PREFIX, decode, encode, record

every_outer = pytest.mark.parametrize("outer", OUTER)
EMBEDS = {"embeds": "payload.json"}
EMAIL = ORDER["email"]
HASHED = {"payload.email": {"mask": "hash"}}


def hashed(text):
    return hmac.new(b"k", text.encode(), hashlib.sha256).hexdigest()


def some_text(chance):
    return "".join(chance.choices('ab"\\/\n\0é€😀{},', k=chance.choice([0, 1, 9, 130, 17_000])))


def some_order(chance):
    lines = [
        {"sku": some_text(chance), "note": some_text(chance)} for _ in range(chance.randrange(3))
    ]
    order = {"email": chance.choice([None, some_text(chance)]), "total": 9.25, "lines": lines}
    kept = [*chance.sample([*order.items()], chance.randrange(4)), ("id", some_text(chance))]
    return dict(chance.sample(kept, len(kept)))


def masked(order):
    lines = [{"sku": line["sku"]} for line in order.get("lines", ())]
    email = None if order.get("email") is None else hashed(order["email"])
    return {key: {"email": email, "total": 0, "lines": lines}.get(key, order[key]) for key in order}


@every_outer
def test_seeded_records_are_masked_as_the_libraries_would(outer):
    fields = HASHED | {"payload.total": {"mask": "redact"}, "more.*": EMBEDS}
    judge = embeds.judge(outer, fields | {"payload.lines.*.note": {"mask": "remove"}})
    chance = random.Random(outer)
    for _ in range(60):
        orders = [some_order(chance) for _ in range(chance.randrange(1, 4))]
        style = {"ensure_ascii": chance.random() < 0.5, "indent": chance.choice([None, 1])}
        first, *more = (json.dumps(order, **style) for order in orders)
        body = write(outer, first, more)
        ruling = judge.judge(body, None, None, 0)
        assert ruling.action == "forward"
        event = read(outer, ruling.value or body)
        assert [*map(json.loads, [event["payload"], *event["more"]])] == [*map(masked, orders)]
        assert (event["id"], event["tail"]) == ("e", "end")


@every_outer
def test_a_mask_rewrites_only_its_value(outer):
    text = '{ "total" : 1.50e1,\n"id":"\\u00e9é" , "email":"%s"}'
    ruling = embeds.judge(outer, HASHED).judge(write(outer, text % EMAIL), None, None, 0)
    assert read(outer, ruling.value) == read(outer, write(outer, text % hashed(EMAIL)))


def test_seeded_anys_are_masked_as_the_library_would():
    fields = {"body.email": {"mask": "hash"}, "body.extra": EMBEDS}
    fields |= {"body.extra.email": {"mask": "hash"}, "body.extra.total": {"mask": "redact"}}
    judge = bus_judge(fields | {"body.extra.lines.*.note": {"mask": "remove"}})
    chance = random.Random(1)
    for _ in range(60):
        order, email, device = some_order(chance), "a" + some_text(chance), some_text(chance)
        body = packed(email=email, device=device, extra=json.dumps(order))
        login = unpacked(judge.judge(body, None, None, 0).value)
        assert (login.email, login.device) == (hashed(email), device)
        assert json.loads(login.extra) == masked(order)


@pytest.mark.parametrize("outer", ["avro", "json", "protobuf"])
def test_another_writers_carrier_is_masked_too(outer):
    judge = embeds.judge(outer, HASHED, wire="confluent")
    own = OUTER[outer]
    assert judge.learn("value", 1, (own, []))
    prefix = PREFIX + b"\0" * (outer == "protobuf")
    if outer == "protobuf":
        [needed] = judge.schemas_needed(prefix, None, None)
        judge.learn(*needed, (own, []))
    value = judge.judge(prefix + write(outer, ORDER), None, None, 0).value
    assert json.loads(read(outer, value[len(prefix) :])["payload"])["email"] == hashed(EMAIL)


@every_outer
def test_unlisted_fields_holds_inside(outer):
    body = write(outer, ORDER | {"phone": "555-0100"})

    def ruling(policy, fields=HASHED):
        return embeds.judge(outer, fields, unlisted_fields=policy).judge(body, None, None, 0)

    for fields in (HASHED, {"id": {"mask": "hash"}}):
        refused = ruling("quarantine", fields)
        assert [(one.rule, one.path) for one in refused.violations] == [
            ("schema.unlisted", "payload")
        ]
        assert (refused.action, refused.value) == ("quarantine", None)
    assert json.loads(read(outer, ruling("remove").value)["payload"]) == ORDER | {
        "email": hashed(EMAIL)
    }
    assert b"555-0100" in ruling("forward").value


@every_outer
@pytest.mark.parametrize("policy", ["quarantine", "remove", "forward"])
def test_no_action_or_waiver_publishes_the_value(outer, policy):
    waiver = {"rule": "schema.unlisted", "until": "2030-01-01", "by": "t", "why": "w"}
    clauses = {"on_violation": "warn", "waivers": [waiver], "unlisted_fields": policy}
    judge = embeds.judge(outer, HASHED | {"payload.total": {"max": 1}}, **clauses)
    text = json.dumps(ORDER)
    lookalike = text.replace('"email"', '"Email"')
    twice = text.replace("{", '{"email": null,')
    for payload in (text, text[:-1], text + "x", json.dumps(text), [ORDER], lookalike, twice):
        body = write(outer, payload)
        ruling = judge.judge(body, None, None, 0)
        assert ruling.action == "quarantine" or b"ann@" not in (ruling.value or body)
        assert (ruling.action == "warn") >= (payload is text)


@every_outer
def test_keys_headers_and_other_fields_are_searched(outer):
    judge = embeds.judge(outer, HASHED)
    body = write(outer, ORDER)
    [exposed] = judge.judge(body, EMAIL.encode(), None, 0).violations
    assert (exposed.rule, exposed.path) == ("key.exposes", "payload.email")
    headers = judge.judge(body, None, [("actor", EMAIL.encode())], 0).headers
    assert headers == [("actor", hashed(EMAIL).encode())]
    repeats = OtherFields(judge).find(write(outer, ORDER, [f"to {EMAIL}"]), None)
    assert repeats == {("more.*", "payload.email")}


def test_protobufs_other_places_for_a_carrier():
    schema = proto(
        """
        message Login { string email = 1; }
        message Event {
          map<string, string> docs = 1; google.protobuf.StringValue wrapped = 2;
          oneof either { string text = 3; int32 number = 4; }
          map<int32, google.protobuf.Any> logins = 5;
        }
        """,
        "google/protobuf/any.proto",
        "google/protobuf/wrappers.proto",
    )
    fields = dict.fromkeys(["docs.*", "wrapped", "text"], EMBEDS) | {"text.email": {"mask": "hash"}}
    fields |= {"logins.*": {"embeds": "Login"}, "logins.*.email": {"mask": "hash", "min_length": 2}}
    judge = embeds.judge("protobuf", fields, schema=schema, root="Event")

    def event(email):
        text = json.dumps(ORDER | {"email": email})
        made = message_class(schema, "shop.Event")(docs={"a": text}, text=text)
        made.wrapped.value = text
        made.logins[7].Pack(message_class(schema, "shop.Login")(email=email))
        return made

    masked = judge.judge(event(EMAIL).SerializeToString(), None, None, 0).value
    assert type(event("")).FromString(masked) == event(hashed(EMAIL))
    assert found(judge, event("a").SerializeToString()) == [
        ("logins.*.email:min_length", 'logins["7"].email')
    ]


def test_the_items_of_an_embedded_list():
    embedded = {"payload.json": {"type": "array", "items": {"type": "string"}}}
    judge = embeds.judge("avro", {"payload.*": {"mask": "hash"}}, embedded=embedded)
    value = judge.judge(write("avro", [EMAIL]), None, None, 0).value
    assert value == write("avro", [hashed(EMAIL)])
    assert "ann@" not in repr(judge.show(write("avro", [EMAIL]), None, None))


TEXT = ["null", "string"]
MONGO = {
    "avro": record("Envelope", before=TEXT, after=TEXT, source="string", op="string"),
    "json": obj(before=TEXT, after=TEXT, source="string", op="string"),
}
DOCUMENT = {"after": EMBEDS, "after.email": {"mask": "hash"}, "after.total": {"min": 0}}


def change(format, before, after):
    rows = {"before": before and json.dumps(before), "after": after and json.dumps(after)}
    event = rows | {"source": "s", "op": "u"}
    return encode(MONGO[format], event) if format == "avro" else json.dumps(event).encode()


@pytest.mark.parametrize("format", MONGO)
@pytest.mark.parametrize("before", [{}, {"before": EMBEDS}, {"before": {"embeds": "old.json"}}])
def test_before_mirrors_after(format, before):
    embedded = {"old.json": embeds.PAYLOAD}
    fields = DOCUMENT | before
    judge = embeds.judge(format, fields, schema=MONGO[format], cdc="debezium", embedded=embedded)
    old, safe = ORDER | {"total": -1}, {"email": hashed(EMAIL)}
    ruling = judge.judge(change(format, old, ORDER), None, None, 0)
    assert ruling.value == change(format, old | safe, ORDER | safe)
    assert "ann@" not in repr(judge.show(change(format, old, None), None, None))
    [exposed] = judge.judge(change(format, old, None), EMAIL.encode(), None, 0).violations
    assert (exposed.rule, exposed.path) == ("key.exposes", "before.email")


@pytest.mark.parametrize("format", MONGO)
def test_a_value_in_a_record_that_is_removed_whole_is_still_searched_for(format):
    fields = DOCUMENT | {"before": {"mask": "remove"}}
    judge = embeds.judge(format, fields, schema=MONGO[format], cdc="debezium")
    deleted = change(format, ORDER, None)
    assert b"ann@" not in judge.judge(deleted, b"o-1", None, 0).value
    assert [one.rule for one in judge.judge(deleted, EMAIL.encode(), None, 0).violations] == [
        "key.exposes"
    ]


def test_a_column_is_masked_in_both_rows_whatever_their_types():
    def envelope(before):
        after = record("After", doc="string")
        return record("E", before=["null", before], after=["null", after], source="int", op="int")

    schema = envelope(record("Before", doc="bytes"))
    fields = {"after.doc": EMBEDS, "after.doc.email": {"mask": "hash"}}
    row = {"before": {"doc": json.dumps(ORDER).encode()}, "after": None, "source": 0, "op": 0}
    value = (
        embeds.judge("avro", fields, schema=schema).judge(encode(schema, row), None, None, 0).value
    )
    assert json.loads(decode(schema, value)["before"]["doc"])["email"] == hashed(EMAIL)
    with pytest.raises(ContractError, match="give both the same type"):
        embeds.contract("avro", fields, schema=envelope(record("Before", doc=["int", "string"])))


def test_json_event_types_each_mask_their_own_payload():
    def typed(name):
        return obj("kind", kind={"const": name}, payload="string") | {"title": name}

    types = [typed("Placed"), typed("Called"), typed("Noted")]
    fields = {"Placed.payload": EMBEDS, "Placed.payload.email": {"mask": "hash"}}
    fields |= {"Called.payload": {"embeds": "call.json"}, "Called.payload.to": {"mask": "hash"}}
    embedded = {"call.json": obj(to="string")}
    judge = embeds.judge("json", fields, schema={"oneOf": types}, embedded=embedded)

    def published(kind, payload):
        body = json.dumps({"kind": kind, "payload": json.dumps(payload)}).encode()
        assert found(judge, body) == []
        return json.loads(json.loads(judge.judge(body, None, None, 0).value or body)["payload"])

    assert published("Placed", ORDER) == ORDER | {"email": hashed(EMAIL)}
    assert published("Called", {"to": "555"}) == {"to": hashed("555")}
    assert published("Noted", "anything") == "anything"
    plain = obj("kind", kind={"const": "Plain"}) | {"title": "Plain"}
    own = {path: clause for path, clause in fields.items() if path.startswith("Placed")}
    judge = embeds.judge("json", own, schema={"oneOf": [types[0], plain]})
    assert published("Plain", ORDER) == ORDER | {"email": hashed(EMAIL)}
    with pytest.raises(ContractError, match="list the types under `oneOf`"):
        embeds.contract("json", fields, schema={"anyOf": types}, embedded=embedded)


def test_an_any_of_a_newer_producer_is_masked_and_its_new_field_is_unlisted():
    newer = BUS.replace("int32 tries = 3;", "int32 tries = 3; string phone = 9;")
    body = packed(schema=newer, email=EMAIL, phone="555-0100")
    fields = {"body.email": {"mask": "hash"}}
    assert found(bus_judge(fields), body) == [("schema.unlisted", "body")]
    value = bus_judge(fields, unlisted_fields="remove").judge(body, None, None, 0).value
    assert value == packed(email=hashed(EMAIL))
