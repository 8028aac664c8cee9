"""A draft accepts its own sample, whatever that holds, and the record that is likely next."""

import json
import random
from pathlib import Path

import pytest

from tests.support import generated, generated_json, generated_protobuf
from tests.support.drafts import Drafter, dumps, enveloped
from tests.support.formats import found, judge_of, message_class
from tests.support.judging import encode, record
from tests.support.kafka import Record
from tests.support.processes import invoke

EVENTS = Path(__file__).parents[1] / "cases/cdc/outbox-draft/events.jsonl"
TEXTS = ["", "a", "new", "kim@example.com", "2027-01-02T09:38:41Z", "0001-01-01T00:00:00Z", "é"]
TEXTS += ['{"n": 1, "to": {"mail": "a"}}', '{"n": null}', "{}"]


@pytest.fixture
def draft(monkeypatch, tmp_path, stub_registry):
    return Drafter(monkeypatch, tmp_path, stub_registry)


def avro_values(chance, draft, count):
    schema = record(id="long", status=["null", "string"], part=generated.schema(chance))
    start = draft.framing(schema)
    rows = (generated.value(chance, schema) | {"id": n} for n in range(count))
    return [start + encode(schema, row) for row in rows]


def protobuf_values(chance, draft, count):
    schema = generated_protobuf.schema(chance)
    start, cls = draft.framing(schema, "protobuf"), message_class(schema, "shop.M")
    messages = (generated_protobuf.fill(chance, cls(), 2) for _ in range(count))
    bodies = (one.SerializePartialToString() for one in messages)
    # The generator also makes what no contract could accept, such as a time out of range.
    unchecked = judge_of("protobuf", schema, root="M")
    return [start + body for body in bodies if not found(unchecked, body)]


def documents(chance, count):
    """Of one shape, from which each may stray: a property is absent, null or of another type."""

    def leaf():
        texts, numbers = chance.sample(TEXTS, chance.choice([1, 2])), [0, 7, -1, 2.5, 10**30]
        return chance.choice([texts, numbers[: chance.randint(1, 5)], [True], [[], ["a"]], [{}]])

    def shape(depth):
        names = chance.sample(["id", "status", "at", "total", "a.b", "2024", "Total", "é", "*"], 4)
        members = {
            n: shape(depth - 1) if depth and chance.random() < 0.3 else leaf() for n in names
        }
        return members, chance.choice([0, 0.05, 0.3])

    def value(node):
        if isinstance(node, list):
            return chance.choice(node)
        members, odds = node
        strays = {name: chance.random() < odds for name in members}
        return {
            name: chance.choice([None, "x", 1.5, [1]]) if strays[name] else value(member)
            for name, member in members.items()
            if not strays[name] or chance.random() < 0.5
        }

    top = shape(2)
    return [value(top) | {"id": n} for n in range(count)]


def bare_values(chance, _draft, count):
    return [generated_json.spelled(chance, one) for one in documents(chance, count)]


def connect_values(chance, _draft, count):
    return [enveloped(None, one) for one in documents(chance, count)]


def json_values(chance, draft, count):
    rows = documents(chance, count)
    properties = {name: {} for row in rows for name in row} | {"id": {"type": "integer"}}
    start = draft.framing({"type": "object", "properties": properties}, "json")
    return [start + dumps(row) for row in rows]


KEYS = (
    lambda n: None,
    lambda n: b"%d" % n,
    lambda n: n.to_bytes(8),
    lambda n: dumps({"id": n}),
    lambda n: enveloped({"type": "string", "optional": False}, str(n)),
)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "values", [avro_values, protobuf_values, json_values, bare_values, connect_values]
)
def test_a_draft_accepts_its_sample(draft, values, seed):
    chance = random.Random(seed)
    key = chance.choice(KEYS)
    written = values(chance, draft, chance.choice([3, 45, 45]))
    kinds = chance.choice([[], [b"a.placed"], [b"a.placed", b"a.Paid"]])
    records = [
        Record(value, key(n), [("ce_type", chance.choice(kinds))] if kinds else None)
        for n, value in enumerate(written)
    ]
    records += [Record(None, chance.choice([key, *KEYS])(1))] * bool(records)
    draft(records)
    assert "could not be read" not in draft.said
    assert not draft.broken_by(*(Record(None, key(1000), one.headers) for one in records[:1]))


def test_a_property_that_some_records_lack_is_not_required(tmp_path):
    assert invoke("init", "--sample", EVENTS, "-o", tmp_path).exit_code == 0
    checked = invoke("check", tmp_path / "events/contract.yaml", EVENTS)
    assert checked.exit_code == 0, checked.output


@pytest.mark.parametrize("count", [1, 3, 19])
def test_a_few_records_promise_only_their_types(draft, count):
    order = {"orderId": 1, "total": 10, "note": "a", "lines": [{"qty": 1}], "to": {"zip": "1"}}
    draft([Record(dumps(order))] * count)
    for change in ({"total": 19.99}, {"note": None}, {"lines": []}, {"to": {}}, {"gift": True}):
        assert not draft.broken_by(Record(dumps(order | change)))
    assert not draft.broken_by(Record(dumps({"orderId": 2})))
    for change in ({"total": "10"}, {"orderId": 1.5}, {"lines": {}}):
        assert draft.broken_by(Record(dumps(order | change))) == {"json.schema"}


def test_many_records_promise_what_all_of_them_keep(draft):
    draft([Record(dumps({"id": n, "total": 10 * n})) for n in range(20)])
    assert not draft.broken_by(Record(dumps({"id": 20, "total": 19.99})))
    assert draft.broken_by(Record(dumps({"id": 20}))) == {"json.schema"}
    assert draft.broken_by(Record(dumps({"id": 20, "total": -1}))) == {"total:min"}


@pytest.mark.parametrize(
    ("key", "format"),
    [(KEYS[1], "string"), (KEYS[2], "long"), (KEYS[3], "json"), (lambda n: dumps(str(n)), "json")],
)
def test_the_key_is_drafted_with_the_field_that_it_equals(draft, key, format):
    records = [Record(dumps({"total": 5, "id": n}), key(n)) for n in range(20)]
    spec = draft(records).spec
    assert (spec.key.format, spec.key.equals) == (format, "id")
    assert draft.broken_by(records[1]._replace(key=key(2))) == {"key.equals"}
    assert draft([*records, Record(None)]).spec.key.format == "any"
    assert "some keys are missing" in draft.said


def test_an_older_schema_of_the_sample_goes_into_history(draft):
    old, new = record(id="int", gone="string"), record(id="long")
    records = [
        Record(draft.framing(schema) + encode(schema, {"id": 1, "gone": "a"}))
        for schema in (old, new)
    ]
    contract = draft(records)
    assert [json.loads(one.text) for one in contract.history] == [old]
    assert contract.spec.compatibility == "backward_transitive"
