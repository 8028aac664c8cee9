"""A format that decodes to Python values gets the verdicts that Avro's scanner gives."""

import random
from unittest import mock

import pytest
from enforcer.formats.decoded import DecodedScanner, Reading, Undecodable

from enforcer.engine.avro import LIMITS
from enforcer.engine.hooks import MAX_FAILURES_PER_CHECK, PathWatch, Shape
from enforcer.formats.avro import Avro
from enforcer.formats.masks import BLANK, Masks, redacted
from enforcer.schema.kinds import branches_of, is_null, untag
from enforcer.schema.model import Array, Map, Record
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
CLAUSES = {
    "key": {"equals": "id"},
    "fields": {
        "id": {"pattern": "^a"},
        "total": {"min": 0.5},
        "lines": {"max_length": 3},
        "lines.*.n": {"min": 1},
        "lines.*.note": {"required": True},
        "tags.*.*": {"max": 2},
        "paid.last": {"min_length": 2},
    },
    "rules": {
        "sum": {"check": "lines.all(l, l.n < 3) || total > 1"},
        "coded": {"check": "code != 'b'"},
        "whole": {"check": "size(message.tags) < 2"},
    },
}
PATHS = ["id", "total", "lines.*.note", "tags.*.*", "paid.change", "code"]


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


def decoder(writer, reader, scanner=Avro.scanner):
    """Stands in for a library: Avro's scanner, building the whole datum and checking nothing."""
    watch = PathWatch()
    watch.capture((), 0, Shape(tagged=True))
    whole = scanner(Avro("bare"), writer, reader, watch, 1)

    def decode(value, start):
        if whole.scan(value, start, 0) < 0:
            refusal = Undecodable("", "", "", whole.trail)
            refusal.fault = whole.fault
            raise refusal
        return whole.slots[0]

    return decode


def decoded_scanner(_format, writer, reader, watch=None, slots=0):
    return DecodedScanner(decoder(writer, reader), Reading(), reader, watch, slots)


def outcomes(values):
    court = Court(SCHEMA, **CLAUSES)
    judge, read = court.judge, court.judge.reader(PATHS)
    for value in values:
        ruling = judge.judge(value, b"a", None, 0)
        yield ruling.violations, judge.show(value, None, None), read(value, None)


def test_constraints_rules_keys_readers_and_rendering_agree():
    chance, court = random.Random(1), Court(SCHEMA)
    values = [court.framed(order(chance)) for _ in range(300)]
    values += [value[:-2] for value in values[:20]]
    expected = list(outcomes(values))
    with mock.patch.object(Avro, "scanner", decoded_scanner):
        assert list(outcomes(values)) == expected
    broken = {one.rule.split(":")[0] for found, *_ in expected for one in found}
    assert broken == {*CLAUSES["fields"], *CLAUSES["rules"], "key.equals", "avro.malformed"}
    assert LIMITS["failures_per_check"] == MAX_FAILURES_PER_CHECK


def masked(masks, schema, tagged, holder=None, stars=0):
    """The plain way to mask a decoded datum, to which the formats' own ways are held."""
    node, value = untag(schema, tagged)
    mask = masks.places.get((holder, stars))
    if value is None or (mask and masks.keeps(value)):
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
def test_masks_agree(mask):
    fields = {"lines.*.note": {"mask": mask}, "paid.last": {"mask": "hash"}}
    court, chance = Court(SCHEMA, fields=fields, mask_key=b"k"), random.Random(2)
    contract = court.judge.contract
    masks = Masks(contract.schema.parsed, contract.masks, b"k")
    decode, changed = decoder(masks.reader, masks.reader), 0
    for _ in range(100):
        value = court.framed(order(chance))
        ruling = court.judge.judge(value, None, None, 0)
        assert rules(ruling) == []
        expected = masked(masks, masks.reader, decode(value, len(PREFIX)))
        assert expected == decode(ruling.value or value, len(PREFIX))
        changed += ruling.value is not None
    assert changed > 50
