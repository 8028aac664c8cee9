"""What later records make of a dead letter, without a broker."""

import base64
import json
import sqlite3
from contextlib import closing
from decimal import Decimal
from types import SimpleNamespace

import pytest

from enforcer.ops.dlq.letters import IngressPosition
from enforcer.ops.dlq.replay.later import LaterRecords, Seen
from enforcer.ops.dlq.replay.meaning import Meanings
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryUnavailable
from enforcer.schema.debezium import PLACEHOLDER
from tests.support import orders
from tests.support.debezium import change, envelope
from tests.support.judging import contract, encode, logical, record

TABLE = envelope(note="string", source={"table": "string"}, more={"ts_ns": "long"})
COPIES = "partition, origin, timestamp, new_offset, new_timestamp, on_ingress, successor"
MOVED = "partition, offset, source_partition, origin, timestamp"


def event(op, *, partition=0, at=5, ns=0, note="short", key=b"k", table="a"):
    """`op` None is a tombstone."""
    body = op and encode(TABLE, change(op, {"table": table}, note=note) | {"ts_ns": ns})
    return partition, at, None if op == "t" else key, body


def verdict(letter, *others, order="latest", moved=()):
    table = contract(TABLE, cdc="debezium", wire="bare")
    records = [Seen(p, n, *rest, []) for n, (p, *rest) in enumerate((letter, *others))]
    first = records[0]
    source = IngressPosition(*first[:3])
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE copies ({COPIES})")
        database.execute(f"CREATE TABLE moved ({MOVED})")
        database.executemany("INSERT INTO moved VALUES (?, ?, ?, ?, ?)", moved)
        later = LaterRecords(database, Meanings(table, None), order)
        later.note_dead(source)
        dead = SimpleNamespace(**first._asdict(), source=source, truncated=False)
        watched = later.watch(dead, 0)
        later.note_ingress(records)
        return later.overtaken(watched)


UPDATE, TOASTED = event("u"), event("u", note=PLACEHOLDER)
CASES = {
    "a whole row": (UPDATE, [UPDATE], "stale"),
    "another row": (UPDATE, [event("u", key=b"other")], None),
    "a placeholder": (UPDATE, [TOASTED], "incomplete"),
    "a whole row, then a placeholder": (UPDATE, [UPDATE, TOASTED], "stale"),
    "an unreadable record": (UPDATE, [(0, 5, b"k", b"\xff")], "incomplete"),
    "a delete with a placeholder": (UPDATE, [event("d", note=PLACEHOLDER)], "stale"),
    "a tombstone": (UPDATE, [event(None)], "stale"),
    "a delete's own tombstone": (event("d"), [event(None)], None),
    "a row that is back": (event("d"), [event(None), event("c")], "stale"),
    "a truncate": (UPDATE, [event("t")], "stale"),
    "a truncate of another table": (UPDATE, [event("t", table="b")], "maybe_stale"),
    "a later truncate elsewhere": (UPDATE, [event("t", partition=1, at=6)], "stale"),
    "an earlier truncate elsewhere": (UPDATE, [event("t", partition=1, at=4)], None),
    "the envelope says after": (
        event("u", ns=1),
        [event("t", partition=1, ns=2)],
        "stale",
    ),
    "the envelope says before": (event("u", ns=2), [event("t", partition=1, ns=1)], None),
    "no clock tells": (UPDATE, [event("t", partition=1)], "maybe_stale"),
    "a key that moved": (UPDATE, [event("u", partition=1, at=6)], "stale"),
    "where a key was before": (UPDATE, [event("u", partition=1, at=4)], None),
    "no primary key": (event("c", key=None), [event("c", key=None)], None),
    "no primary key, and a truncate": (event("c", key=None), [event("t")], "stale"),
    "rows after a truncate": (event("t"), [event("c", partition=1, at=6)], "late_truncate"),
    "rows before a truncate": (event("t"), [event("c", partition=1, at=4)], None),
    "two truncates": (event("t"), [event("c"), event("t")], "stale"),
}


@pytest.mark.parametrize(("letter", "others", "expected"), CASES.values(), ids=CASES)
def test_under_latest(letter, others, expected):
    assert verdict(letter, *others) == expected


@pytest.mark.parametrize(("written_at", "expected"), [(4, None), (6, "stale")])
def test_a_copy_from_another_partition_counts_at_the_time_of_its_original(written_at, expected):
    assert verdict(UPDATE, event("u", at=9), moved=[(0, 1, 2, 7, written_at)]) == expected


@pytest.mark.parametrize(("letter", "others", "under_latest"), CASES.values(), ids=CASES)
def test_no_other_order_supersedes(letter, others, under_latest):
    assert verdict(letter, *others, order="any") is None
    unknown = under_latest if under_latest in (None, "maybe_stale") else "overtaken"
    assert verdict(letter, *others, order=None) == unknown


def test_keys_are_compared_across_schemas(stub_registry):
    meanings = Meanings(contract(TABLE, cdc="debezium"), Registry(stub_registry.url))

    def meaning(kind, value, name="Key", column="id"):
        schema = record(name, **{column: kind})
        return meanings.key(orders.framed({column: value}, stub_registry.add(schema), schema), [])

    numeric = logical("bytes", "decimal", precision=40, scale=2)
    same = [("long", 10), ("int", 10, "Renamed"), (["null", "int"], 10), (numeric, Decimal(10))]
    assert {meaning(*one) for one in same} == {meaning("int", 10)}
    others = [("int", 10), ("int", 1), ("int", 100), ("int", -10), ("int", 10, "Key", "other")]
    others += [(numeric, Decimal(10**35 + n)) for n in (1, 2)]
    assert len({meaning(*one) for one in others}) == len(others)


def test_outside_cdc_the_type_of_a_key_is_part_of_it(stub_registry):
    meanings = Meanings(contract(TABLE), Registry(stub_registry.url))
    schemas = [record(name, id="int") for name in ("UserKey", "OrderKey")]
    keys = [orders.framed({"id": 1}, stub_registry.add(one), one) for one in schemas]
    assert meanings.key(keys[0], []) != meanings.key(keys[1], [])


def test_keys_that_only_look_framed_cost_few_requests(stub_registry):
    meanings = Meanings(contract(TABLE), Registry(stub_registry.url))
    keys = [(n << 24).to_bytes(8) for n in range(1000)]
    assert [meanings.key(key, []) for key in keys] == keys
    assert len(stub_registry.requests) < 200


def test_a_denied_key_id_is_no_outage_and_an_outage_is_no_answer(stub_registry):
    key, answer = (7).to_bytes(8), stub_registry.answer
    stub_registry.answer = lambda method, path, *rest: (
        (403, {})
        if path[0] == "schemas" or path[1].endswith("-key")
        else answer(method, path, *rest)
    )
    assert Meanings(contract(TABLE), Registry(stub_registry.url)).key(key, []) == key
    stub_registry.down = True
    with pytest.raises(RegistryUnavailable):
        Meanings(contract(TABLE), Registry(stub_registry.url)).key(key, [])


def test_keys_without_a_registry():
    def meaning(key, format="any"):
        return Meanings(contract(TABLE, key={"format": format}), None).key(key, [])

    def decimal(unscaled, scale):
        column = {"field": "id", "name": "org.apache.kafka.connect.data.Decimal"}
        schema = {"fields": [column | {"parameters": {"scale": str(scale)}}]}
        payload = {"id": base64.b64encode(bytes([unscaled])).decode()}
        return json.dumps({"schema": schema, "payload": payload}).encode()

    assert meaning((7).to_bytes(4), "long") == meaning((7).to_bytes(8), "long")
    assert meaning(decimal(70, 1)) == meaning(b'{"id": 7}') != meaning(decimal(70, 2))
    assert meaning(b'{"id": 7}', "string") != meaning(b'{"id":7}', "string")
    for odd in (b"{", b"{\xff}", b'{"a":' * 100_000, b"\0\0\0\0\1x", b""):
        assert meaning(odd) == odd
