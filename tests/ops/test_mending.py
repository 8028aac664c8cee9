"""Rewriting one letter, with no cluster: under `wire: bare` no schema id is needed."""

import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest

from enforcer.contract.loading import load_bundle
from enforcer.errors import EnforcerError
from enforcer.ops.dlq.decoding import KeySpeller
from enforcer.ops.dlq.letters import DeadLetter, IngressPosition
from enforcer.ops.dlq.mend.assignment import Unmendable
from enforcer.ops.dlq.mend.mender import Mender
from enforcer.ops.dlq.mend.preview import Previewer
from tests.support import orders

NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)
MILLIS, MICROS = ({"type": "long", "logicalType": f"timestamp-{u}"} for u in ("millis", "micros"))
ZONED = {"type": "string", "connect.name": "io.debezium.time.ZonedTimestamp"}
VARIABLE = {
    "type": "record",
    "name": "V",
    "connect.name": "io.debezium.data.VariableScaleDecimal",
    "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}],
}
LINES = {
    "type": "array",
    "items": {"type": "record", "name": "Line", "fields": [{"name": "n", "type": "int"}]},
}


def decimal(scale):
    return {"type": "bytes", "logicalType": "decimal", "precision": 18, "scale": scale}


def enum(*symbols, **more):
    return {"type": "enum", "name": "E", "symbols": list(symbols), **more}


def record(name="R", **types):
    fields = [
        {"name": field, **(t[0] if isinstance(t, tuple) else {"type": t})}
        for field, t in types.items()
    ]
    return {"type": "record", "name": name, "fields": fields}


def contract(schema, files=None, **clauses):
    document = {"enforcer": 1, "contract": "c", "version": "1.0.0", "owner": "us", "wire": "bare"}
    document |= {"topics": {"ingress": "c.in", "published": "c"}, "schema": "s.avsc", **clauses}
    texts = {"contract.yaml": document, "s.avsc": schema, **(files or {})}
    return load_bundle({name: json.dumps(text) for name, text in texts.items()})


def letter_of(schema, value):
    return DeadLetter(
        0, 0, 0, b"k", orders.encode(value, schema), [], None, IngressPosition(0, 0, 1)
    )


def mended(old, new, value, *settings, **clauses):
    mender = Mender(None, None, contract(old, **clauses), contract(new, **clauses), settings)
    body = mender.mend(letter_of(old, value)).value
    return fastavro.schemaless_reader(io.BytesIO(body), new)


@pytest.mark.parametrize(
    ("old", "new", "value", "setting", "result"),
    [
        (decimal(2), decimal(2), Decimal("1999.00"), "x / 100", Decimal("19.99")),
        (decimal(4), decimal(2), Decimal("19.9900"), None, Decimal("19.99")),
        (decimal(2), ["null", decimal(4)], Decimal("-0.01"), None, Decimal("-0.0100")),
        (decimal(4), decimal(2), Decimal("1.2345"), "decimal(int(x * 100)) / 100", Decimal("1.23")),
        (VARIABLE, decimal(2), {"scale": 1, "value": b"\xff"}, None, Decimal("-0.10")),
        (decimal(2), VARIABLE, Decimal("1.28"), None, {"scale": 2, "value": b"\0\x80"}),
        (VARIABLE, VARIABLE, {"scale": 0, "value": b"\5"}, "x / 10", {"scale": 1, "value": b"\5"}),
        (MICROS, MILLIS, NOON, None, NOON),
        (ZONED, MILLIS, "2026-01-02T13:00:00+01:00", None, NOON),
        (ZONED, ZONED, "2026-01-02T13:00:00+01:00", None, "2026-01-02T13:00:00+01:00"),
        (MILLIS, ZONED, NOON, None, "2026-01-02T12:00:00Z"),
        (ZONED, ZONED, "2026-01-02T11:00:00Z", "x + duration('1h')", "2026-01-02T12:00:00Z"),
        ("long", MILLIS, int(NOON.timestamp()), "timestamp(x)", NOON),
        ("long", "int", 7, None, 7),
        ("double", decimal(2), 19.99, None, Decimal("19.99")),
        (["null", "string"], "string", None, "has(x) ? x : 'none'", "none"),
        ("string", ["null", "string"], "", "null", None),
        (["int", "string"], ["string", "long", "double"], 5, None, 5),
        (enum("A", "b"), enum("A", "B"), "b", "x.upperAscii()", "B"),
        (LINES, LINES, [{"n": 1}, {"n": 0}], "x.filter(l, l.n > 0)", [{"n": 1}]),
    ],
)
def test_a_value_keeps_its_meaning_or_takes_the_expression(old, new, value, setting, result):
    settings = [f"x={setting}"] if setting else []
    assert mended(record(x=old), record(x=new), {"x": value}, *settings) == {"x": result}


@pytest.mark.parametrize(
    ("old", "new", "value", "setting", "said"),
    [
        (decimal(4), decimal(2), Decimal("7.7777"), None, "does not fit"),
        (MICROS, MILLIS, 7777, None, "would be rounded"),
        ("double", "float", 0.7777, None, "would be rounded"),
        ("long", MILLIS, 7777, None, "convert it with --set"),
        ("long", "int", 7777 << 40, None, "does not fit"),
        (["null", "string"], "string", None, None, "is null"),
        (enum("A", "B"), enum("A", default="A"), "B", None, "does not fit"),
        ("int", "int", 7777, "x / (x - x)", "divides by zero"),
    ],
)
def test_nothing_is_rounded_or_guessed(old, new, value, setting, said):
    with pytest.raises(Unmendable, match=said) as raised:
        mended(record(x=old), record(x=new), {"x": value}, *[f"x={setting}"] * bool(setting))
    assert "7777" not in str(raised.value)


def test_every_reference_order_is_written_back_byte_for_byte():
    same = contract(orders.schema())
    for order in orders.orders(30):
        letter = letter_of(orders.schema(), order)
        assert Mender(None, None, same, same, ()).mend(letter).value == letter.value


def test_expressions_read_the_record_as_it_was_and_this_is_each_item():
    schema = record(a="int", b="int", lines=LINES)
    value = {"a": 1, "b": 2, "lines": [{"n": 10}, {"n": 20}]}
    result = mended(schema, schema, value, "a=b", "b=a", "lines.*.n=this / 10 + a")
    assert result == {"a": 2, "b": 1, "lines": [{"n": 2}, {"n": 3}]}


def test_a_path_reaches_the_event_types_that_have_it():
    placed, refunded = record("Placed", n="int"), record("Refunded", n="int", why="string")
    both = [placed, refunded]
    settings = ["Placed.n=n * 2", "why=why + '!'"]
    assert mended(both, both, ("Placed", {"n": 4}), *settings) == {"n": 8}
    assert mended(both, both, ("Refunded", {"n": 4, "why": ""}), *settings) == {"n": 4, "why": "!"}
    with pytest.raises(Unmendable, match="record Refunded"):
        mended(both, [placed], ("Refunded", {"n": 4, "why": ""}))


def test_a_renamed_field_is_never_replaced_by_a_default():
    old, new = (
        record(id="int", adress="string"),
        record(id="int", address=({"type": "string", "default": ""},)),
    )
    value = {"id": 1, "adress": "Mill Road"}
    with pytest.raises(Unmendable, match="--set 'address=adress'"):
        mended(old, new, value)
    assert mended(old, new, value, "address=adress")["address"] == "Mill Road"
    mender = Mender(None, None, contract(old), contract(record(id="int")), ())
    mender.mend(letter_of(old, value))
    assert mender.left_out == {"adress": 1}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (["total"], "PATH=EXPRESSION"),
        (["totl=1"], "did you mean total"),
        (["total=totl"], "total"),
        (["total=1 +"], "ends too early"),
        (["total='a'"], "gives string"),
        (["total=null"], "gives null"),
        (["lines.*.quantity=total"], r"int\(...\)"),
        (["status='PAYED'"], "PAYED"),
        (["address=address", "address.city='x'"], "overlap"),
        (["currency=email"], "email, which is pii"),
        (["currency=email.startsWith('a') ? 'USD' : 'EUR'"], "email, which is pii"),
        (["email=customer_id"], "customer_id, which is masked"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(settings, said):
    fields = {"email": {"pii": True}, "customer_id": {"mask": "redact"}}
    with pytest.raises(EnforcerError, match=said):
        mended(orders.schema(), orders.schema(), orders.order(), *settings, fields=fields)


def test_neither_the_preview_nor_the_audit_trail_learns_pii():
    schema = record(email="string", note="string", total=decimal(2), kept="int")
    source, open_successor = contract(schema, fields={"email": {"pii": True}}), contract(schema)
    letter = letter_of(schema, {"email": "Secret", "note": "", "total": Decimal(100), "kept": 1})
    settings = ["email=this == 'Secret' ? 'secret2' : this", "note=key()", "total=total / 100"]
    for target, given in ((source, settings), (open_successor, settings[2:])):
        mender = Mender(None, None, source, target, given)
        after = mender.mend(letter)
        preview = Previewer(source, target, None, mender.assignments).compare(letter, after)
        assert preview.changes[-1] == ("total", "100.00", "1.00")
        assert all(change.after == "(withheld)" for change in preview.changes[:-1])
        trail = list(map(str, mender.assignments))
        assert "secret" not in repr((preview, trail)).lower()
        assert trail[-1] == "total=total / 100"


def test_a_key_is_named_by_its_decoded_value():
    def spellings(schema, value):
        keyed = contract("int", {"k.avsc": schema}, key={"format": "avro", "schema": "k.avsc"})
        return list(KeySpeller(keyed, None)(orders.encode(value, schema), []))

    assert spellings("long", 701) == ["701"]
    assert spellings(record(id="int"), {"id": 701}) == ["701", "id=701"]
    assert "shop=a,id=7" in spellings(record(shop="string", id="int"), {"shop": "a", "id": 7})
