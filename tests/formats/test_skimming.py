"""What a skimming pass vouches for, the libraries accept, and with the same values."""

import json
import random
from unittest import mock

import pytest

from enforcer.formats.hooks import PathWatch, Shape
from enforcer.formats.json.demands import demands_of
from enforcer.formats.json.scanning import JsonReading
from tests.support import generated
from tests.support.formats import contract_of, judge_of, message, message_class, obj, proto

ROUNDS = 6000

NUMBERS = "int32 int64 uint32 uint64 sint32 sint64 fixed32 sfixed32 fixed64 sfixed64 float double"
PROTO = proto(
    "enum E { A = 0; B = 1; } message M {"
    + "".join(f"{kind} a_{kind} = {n};" for n, kind in enumerate(NUMBERS.split(), 1))
    + "bool ok = 13; string s = 14; bytes b = 15; E e = 16; repeated sint32 many = 17;"
    "repeated M kids = 18; map<string, M> named = 19; map<string, int32> counts = 20;"
    "oneof one { string x = 21; M y = 22; } optional int32 maybe = 23; repeated E es = 24;"
    "google.protobuf.Timestamp at = 25; repeated double reals = 26; }",
    "google/protobuf/timestamp.proto",
)
MESSAGE = {f"a_{kind}": 300 if kind[0] in "uf" else -3 for kind in NUMBERS.split()}
MESSAGE |= {"ok": True, "s": "é", "b": "AP8=", "e": "B", "many": [-1, 200], "kids": [{"x": ""}, {}]}
MESSAGE |= {"named": {"k": {"s": "a"}}, "counts": {"": 0, "a": 1}, "y": {"maybe": 0}, "es": ["B"]}
MESSAGE |= {"at": "2026-01-01T00:00:00.5Z", "reals": [0.5]}
SCHEMA = obj(
    "n",
    "s",
    n="integer",
    x={"type": "number", "minimum": -1},
    s={"type": "string"},
    e={"enum": ["a", 1, None]},
    at={"type": "string", "format": "date-time"},
    ok=["boolean", "null"],
    kids={"type": "array", "items": {"$ref": "#"}, "maxItems": 2},
    to={"oneOf": [{"type": "null"}, obj("a", closed=True, a="integer")]},
    tags={"type": "object", "additionalProperties": {"type": "string"}},
    free={},
)
VALUE = {"n": -10, "x": 0.25, "s": "é", "e": "a", "at": "2026-01-01T00:00:00Z", "ok": True}
VALUE |= {"kids": [{"n": 0, "s": "", "ok": None, "to": None}], "to": {"a": 1}, "m": ["\n", {}]}
VALUE |= {"tags": {"a": "b", "b": "c"}, "free": [1.5, {"a": False}]}
TOKENS = [bytes([one]) for one in b'{}[],:"\\ 01-.eanb\n']


def _damaged(chance, body):
    if chance.random() < 0.3:
        return generated.damaged(chance, body)
    at = chance.randrange(len(body))
    new = chance.choice([b"", chance.choice(TOKENS), bytes([body[at] ^ 1 << chance.randrange(8)])])
    return body[:at] + new + body[at + chance.randrange(2) :]


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("format", ["json", "protobuf"])
def test_damaged_records_get_the_same_scan(format, whole):
    pytest.importorskip(f"enforcer.formats.{format}.skim", reason="it needs a C compiler")
    schema = contract_of(format, SCHEMA if format == "json" else PROTO).schema
    if format == "json":
        body = json.dumps(VALUE, ensure_ascii=False).encode()
    else:
        body = message(message_class(PROTO, "shop.M"), MESSAGE).SerializeToString(
            deterministic=True
        )
    watch = PathWatch()
    watch.capture((), 0, Shape(None if whole else {"s": Shape()}, tagged=True))
    scanning = f"enforcer.formats.{format}.scanning"
    with mock.patch(f"enforcer.formats.{format}.skimming.skim", None):
        plain = schema.format.scanner(schema.parsed, schema.parsed, watch, 1)
    quick = schema.format.scanner(schema.parsed, schema.parsed, watch, 1)
    with mock.patch(f"{scanning}.decoder", return_value=mock.Mock(side_effect=AssertionError)):
        assert schema.format.scanner(schema.parsed, schema.parsed, watch, 1).scan(body, 0, 0) == 0
    chance, valid = random.Random(1), 0
    for data in [body, *(_damaged(chance, body) for _ in range(ROUNDS))]:
        result = plain.scan(data, 0, 0)
        assert quick.scan(data, 0, 0) == result, data
        if result == 0:
            valid += 1
            texts = [json.dumps(one.slots, sort_keys=True, default=repr) for one in (quick, plain)]
            assert texts[0] == texts[1], data
    assert ROUNDS / 10 < valid < ROUNDS * 0.9


def test_constraints_tested_on_the_bytes_give_the_same_violations():
    pytest.importorskip("enforcer.formats.json.skim", reason="it needs a C compiler")
    fields = {
        "n": {"min": -10, "less_than": 0},
        "s": {"pattern": "^[^a1\\n]*$"},
        "x": {"max": 1},
        "kids": {"min_length": 1, "max_length": 1, "required": True},
        "kids.*.n": {"min": 0, "max": 0},
        "kids.*.s": {"pattern": "^(\\\\n)?$"},
        "to": {"required": True},
        "to.a": {"greater_than": 0},
    }
    quick = judge_of("json", SCHEMA, fields=fields)
    with mock.patch("enforcer.formats.json.skimming.skim", None):
        plain = judge_of("json", SCHEMA, fields=fields)
    root = quick.contract.schema.parsed
    assert set(demands_of(root, quick.checks.watch, JsonReading(root))) == {"n", "s", "kids", "to"}

    [kid] = VALUE["kids"]
    changes = [{}, {"to": None}, {"s": "\n"}, {"kids": []}, {"kids": [kid, kid]}]
    changes += [{"kids": [kid | {"s": text}]} for text in ("\n", "\\n")]
    changes += [{"to": {"a": 0}}, {"kids": [kid | {"n": -1}]}, {"x": 2}]
    values = [VALUE | change for change in changes]
    values += [{name: one for name, one in VALUE.items() if name != gone} for gone in VALUE]
    bodies = [json.dumps(value, ensure_ascii=False).encode() for value in values]
    chance, broken = random.Random(1), set()
    for body in [*bodies, *(_damaged(chance, bodies[0]) for _ in range(ROUNDS))]:
        ours, theirs = (one.judge(body, None, None, 0).violations for one in (quick, plain))
        assert ours == theirs, body
        broken |= {violation.rule for violation in ours}
    assert broken >= {f"{path}:{name}" for path, clauses in fields.items() for name in clauses}
