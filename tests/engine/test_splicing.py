"""Masks change the masked values, and leave every other byte of a record as it was."""

import random

import pytest

from enforcer.engine.hooks import PathWatch, Shape
from enforcer.formats.avro.encoding import encode_bytes
from enforcer.formats.masks import BLANK, Masks, redacted
from enforcer.schema.kinds import branches_of, is_null, untag
from enforcer.schema.model import Array, Map, Record
from enforcer.schema.varint import encode_long
from tests.support.formats import judge_of, obj, proto
from tests.support.judging import PREFIX, Court, array, logical, map_of, record, rules

MONEY = logical("bytes", "decimal", precision=9, scale=2)
LINE = record("Line", sku="string", n="int", note=["null", "string"])
SCHEMA = record(
    id="string",
    total=MONEY,
    lines=array(LINE),
    tags=map_of(array("int")),
    paid=["null", record("Card", last="string"), record("Cash", change="int")],
    code=["null", "int", "string"],
)


def order(chance):
    def text():
        return chance.choice(["a", "ab", "b"])

    def number():
        return chance.randrange(4)

    lines = [
        {"sku": text(), "n": number(), "note": chance.choice([None, text()])}
        for _ in range(chance.choice([0, 1, 2, 30]))
    ]
    return {
        "id": text(),
        "total": bytes([chance.randrange(128)]),
        "lines": lines,
        "tags": {text(): [number() for _ in range(number())] for _ in range(number())},
        "paid": chance.choice([None, {"last": text()}, {"change": number()}]),
        "code": chance.choice([None, number(), text()]),
    }


def decoder(schema):
    watch = PathWatch()
    watch.capture((), 0, Shape(tagged=True))
    scanner = schema.format.scanner(schema.parsed, schema.parsed, watch, 1)

    def decode(value, start):
        assert scanner.scan(value, start, 0) == 0
        return scanner.slots[0]

    return decode


def masked(masks, schema, tagged, holder=None, stars=0):
    """The plain way to mask a decoded datum, to which splicing is held."""
    node, value = untag(schema, tagged)
    mask = masks.places.get((holder, stars))
    if value is None:
        return tagged
    if mask == "remove" or (mask == BLANK and any(map(is_null, branches_of(schema)))):
        return None
    if mask:
        hashed = masks.hasher(mask, node)
        value = hashed(value) if hashed else redacted(node)
    elif isinstance(node, Record):
        value = value | {
            one.name: masked(masks, one.schema, value[one.name], one, 0)
            for one in node.fields
            if one.name in value and masks.concerns(one)
        }
    elif isinstance(node, Array):
        value = [masked(masks, node.items, item, holder, stars + 1) for item in value]
    elif isinstance(node, Map):
        value = {k: masked(masks, node.values, v, holder, stars + 1) for k, v in value.items()}
    return (tagged[0], value) if type(tagged) is tuple else value


@pytest.mark.parametrize("mask", ["remove", "redact", "hash"])
def test_splicing_gives_what_masking_the_decoded_datum_would(mask):
    fields = {"lines.*.note": {"mask": mask}, "paid.last": {"mask": "hash"}}
    court, chance = Court(SCHEMA, fields=fields, mask_key=b"k"), random.Random(2)
    contract = court.judge.contract
    masks = Masks(contract.schema.parsed, contract.masks, b"k")
    decode, changed = decoder(contract.schema), 0
    for _ in range(100):
        value = court.framed(order(chance))
        ruling = court.judge.judge(value, None, None, 0)
        assert rules(ruling) == []
        expected = masked(masks, masks.reader, decode(value, len(PREFIX)))
        assert expected == decode(ruling.value or value, len(PREFIX))
        changed += ruling.value is not None
    assert changed > 50


def test_avro_keeps_its_blocks_and_their_sizes_are_written_anew():
    def body(note):
        item = b"\x82\0" + encode_bytes(note)  # 1, in more bytes than it needs
        return (encode_long(-1) + encode_bytes(item)) * 2 + b"\0"

    schema = record(lines=array(record("L", n="int", note="string")))
    court = Court(schema, fields={"lines.*.note": {"mask": "redact"}})
    assert court.body(body(b"x" * 70)).value == PREFIX + body(b"[redacted]")


def test_json_keeps_its_spacing_order_escapes_and_digits():
    text = b'{ "n" : 1.50e0,\n\t"\\u0065mail":%s , "name": "Zo\\u00eb"%s }'
    schema = obj(name="string", email="string", n="number", gone="string")
    judge = judge_of(
        "json", schema, fields={"email": {"mask": "redact"}, "gone": {"mask": "remove"}}
    )
    ruling = judge.judge(text % (b'"a\\u0040b"', b', "gone": "x"'), None, None, 0)
    assert ruling.value == text % (b'"[redacted]"', b"")


def test_protobuf_keeps_its_order_and_its_lengths_are_written_anew():
    def body(note):
        inner = b"\x10\x81\0" + b"\x0a%c%s" % (len(note), note)
        return b"\x10\x05" + b"\x0a%c%s" % (len(inner), inner) + b"\x18\x01\x18\x02"

    schema = proto(
        "message M { P p = 1; int32 n = 2; repeated int32 all = 3; }"
        "message P { string note = 1; int32 n = 2; }"
    )
    judge = judge_of("protobuf", schema, fields={"p.note": {"mask": "redact"}})
    assert judge.judge(body(b"x" * 70), None, None, 0).value == body(b"[redacted]")


@pytest.mark.parametrize("format", ["json", "protobuf"])
def test_a_record_whose_masked_field_is_absent_is_not_copied(format):
    schema = obj(a="string") if format == "json" else proto("message M { optional string a = 1; }")
    judge = judge_of(format, schema, fields={"a": {"mask": "hash"}})
    assert judge.judge(b"{}" if format == "json" else b"", None, None, 0).value is None
