"""Our framings, and what the judge does for framings that inflate, use headers or name a type."""

import zlib
from uuid import UUID

import pytest

from enforcer.formats.avro import Avro
from enforcer.judge import framing
from enforcer.judge.judge import ContractJudge
from enforcer.wire import wire_named
from enforcer.wire.base import Frame, Misframed, Rooted, Wire
from enforcer.wire.confluent import Confluent
from tests.support.judging import NOW, contract, decode, encode, record, rules

SCHEMA = record(n="int", name="string")
FIELDS = {"n": {"min": 1}}
GOOD, BAD = (encode(SCHEMA, {"n": n, "name": "Ada"}) for n in (1, 0))
GUID = str(UUID(int=7))


@pytest.mark.parametrize(
    ("name", "ref"),
    [
        ("confluent", 7),
        ("confluent", -2),
        ("confluent", GUID),
        ("single_object", "0123456789abcdef"),
        ("bare", None),
    ],
)
def test_a_framed_body_unframes(name, ref):
    wire = wire_named(name)
    data = wire.frame(ref, b"body")
    frame = wire.unframe(data, None, "value")
    assert (frame.ref, frame.body(data)) == (ref, b"body")


def judge_on(wire, **clauses):
    loaded = contract(SCHEMA, **clauses)
    loaded.schema.format = Avro("confluent")
    loaded.format.wire = wire
    return ContractJudge(loaded)


def test_remembered_frames_never_stand_for_another_record(monkeypatch):
    monkeypatch.setattr(framing, "MAX_REMEMBERED_FRAMES", 3)
    wire, refs = Confluent(), (1, 2, 256, GUID)
    judge = judge_on(wire)
    for ref in refs:
        judge.learn("value", ref, (SCHEMA, []))
    for first in refs:
        for ref in (first, *refs):
            header = [("__value_schema_id", wire.frame(ref, b""))]
            for value, headers in ((wire.frame(ref, GOOD), None), (GOOD, header)):
                ruling = judge.judge(value, None, headers, NOW)
                assert (ruling.schema_id, rules(ruling)) == (ref, [])
            assert rules(judge.judge(wire.frame(ref, b"")[:-1], None, None, NOW)) == [
                "wire.framing"
            ]


class Zipped(Wire):
    """An id of one byte, or in either of two headers; then a body that may be compressed."""

    name = "zipped"

    def id_headers(self, part):
        return ("first", "second")

    def unframe(self, data, headers, part):
        named = dict(headers or ())
        if found := named.get("first") or named.get("second"):
            return Frame(found[0])
        if data.startswith(b"z"):
            return Frame(data[1], 0, zlib.decompress(data[2:]))
        return Frame(data[1], 2) if data.startswith(b"p") else Misframed("z or p")

    def frame(self, ref, body):
        return b"p%c" % ref + body


def test_an_inflated_body_is_judged_read_shown_and_masked():
    judge = judge_on(Zipped(), fields=FIELDS | {"name": {"mask": "redact"}})
    judge.learn("value", 1, (SCHEMA, []))
    assert rules(judge.judge(b"z\1" + zlib.compress(BAD), None, None, NOW)) == ["n:min"]
    for value in (b"z\1" + zlib.compress(GOOD), b"p\1" + GOOD) * 2:
        masked = judge.judge(value, None, None, NOW).value
        assert (masked[:2], decode(SCHEMA, masked[2:])["name"]) == (b"p\1", "[redacted]")
        assert judge.reader(["n"])(value, None) == (1,)
        assert judge.show(value, None, None)["value"]["n"] == 1
    assert judge.schemas_needed(b"p\1" + GOOD, None, [("second", b"\2")]) == [("value", 2)]


class Indexed(Confluent):
    def read_prefix(self, data):
        frame = super().read_prefix(data)
        return Frame(Rooted(frame.ref, data[frame.start]), frame.start + 1)


def test_each_type_of_one_registered_schema_has_its_own_plan(monkeypatch):
    parse = Avro.parse
    monkeypatch.setattr(Avro, "parse", lambda self, types, refs, root: parse(self, types[root]))
    judge = judge_on(Indexed())
    for root, expected in ((0, []), (1, ["schema.backward", "schema.forward"]), (0, [])):
        value = b"\0\0\0\0\7%c" % root + GOOD
        for part, ref in judge.schemas_needed(value, None, None):
            judge.learn(part, ref, ([SCHEMA, "int"], []))
        ruling = judge.judge(value, None, None, NOW)
        assert (ruling.schema_id, rules(ruling)) == (7, expected)
