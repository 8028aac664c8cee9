import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from enforcer.formats.avro.parse import SchemaError, parse_schema
from enforcer.schema.compatibility import meaning_changes, read_problems, unknown_fields
from tests.support import maven
from tests.support.requirements import require_program
from tests.support.schema_pairs import schema_pairs

HERE = Path(__file__).parent
CASES = [
    json.loads(line) for line in (HERE / "../../cases/evolution.jsonl").read_text().splitlines()
]
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}


def record(*fields, name="R"):
    return {"type": "record", "name": name, "fields": list(fields)}


def field(name, kind, **more):
    return {"name": name, "type": kind, **more}


def holding(kind):
    return parse_schema(record(field("v", kind)))


def decimal(precision, scale):
    return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_labelled_pairs(case):
    old, new = parse_schema(case["old"]), parse_schema(case["new"])
    assert (not read_problems(new, old)) == case["backward"]
    assert (not read_problems(old, new)) == case["forward"]
    assert bool(meaning_changes(old, new)) == case["meaning_changed"]


def test_agrees_with_java_avro_on_ten_thousand_pairs():
    pairs, ours = [], []
    for reader, writer in schema_pairs(20_000, seed=1):
        try:
            problems = read_problems(parse_schema(reader), parse_schema(writer))
        except SchemaError:
            continue
        pairs.append(f"{json.dumps(reader)}\t{json.dumps(writer)}")
        ours.append("INCOMPATIBLE" if problems else "COMPATIBLE")
        if len(pairs) == 10_000:
            break
    classpath = maven.compiled([HERE / "CanRead.java"], maven.AVRO)
    java = subprocess.run(
        [require_program("java"), "-XX:TieredStopAtLevel=1", "-cp", classpath, "CanRead"],
        input="\n".join(pairs),
        capture_output=True,
        text=True,
        check=True,
        timeout=240,
    ).stdout.split()
    assert len(java) == 10_000
    assert [(a, b, pair) for a, b, pair in zip(ours, java, pairs, strict=True) if a != b] == []
    counts = Counter(java)
    assert min(counts["COMPATIBLE"], counts["INCOMPATIBLE"]) > 10_000 / 3


def test_every_problem_names_its_field():
    def order(quantity, symbols, *more):
        line = record(field("quantity", quantity), *more, name="Line")
        status = {"type": "enum", "name": "Status", "symbols": symbols}
        lines = {"type": "array", "items": ["null", line]}
        return parse_schema(record(field("status", status), field("lines", lines)))

    problems = read_problems(order("int", ["A"], field("sku", "string")), order("long", ["A", "B"]))
    assert {(p.path, p.observed) for p in problems} == {
        ("status", "B"),
        ("lines.*.sku", "neither"),
        ("lines.*.quantity", "long"),
    }
    assert all(problem.path in problem.message for problem in problems)


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("long", MILLIS, True),
        (MILLIS, "long", True),
        (MILLIS, {"type": "long", "logicalType": "local-timestamp-millis"}, True),
        (MILLIS, {"type": "long", "connect.name": "io.debezium.time.Timestamp"}, False),
        (MILLIS, ["int", MILLIS], True),
        (decimal(9, 2), decimal(12, 2), False),
        ("int", "double", False),
    ],
)
def test_meaning(old, new, changed):
    assert [m.path for m in meaning_changes(holding(old), holding(new))] == ["v"] * changed


def test_a_rename_leaves_old_readers_with_the_default():
    old = parse_schema(record(field("total", "int", default=0)))
    new = parse_schema(record(field("gross", "int", default=0, aliases=["total"])))
    assert read_problems(old, new) == read_problems(new, old) == []
    assert [change.path for change in meaning_changes(old, new)] == ["total"]


def test_a_writer_with_both_a_name_and_its_alias_is_unreadable():
    reader = parse_schema(record(field("key", "int", aliases=["id"])))
    writer = parse_schema(record(field("key", "int"), field("id", "int")))
    assert [problem.path for problem in read_problems(reader, writer)] == ["key"]


def test_a_schema_reads_itself_though_an_alias_is_another_fields_name():
    schema = parse_schema(record(field("key", "int", aliases=["id"]), field("id", "string")))
    assert read_problems(schema, schema) == []


def test_unknown_fields_are_found_at_any_depth():
    inner = [record(field("a", "int"), *more, name="P") for more in ([], [field("b", "int")])]
    reader, writer = (holding({"type": "map", "values": kind}) for kind in inner)
    assert unknown_fields(reader, writer) == ["v.*.b"]
    assert unknown_fields(writer, reader) == []


def test_a_type_with_a_trillion_uses_is_compared_once():
    def doubling(leaf):
        schema = record(field("v", leaf), name="T0")
        for n in range(1, 41):
            schema = record(field("a", schema), field("b", f"T{n - 1}"), name=f"T{n}")
        return parse_schema(schema)

    assert [p.path for p in read_problems(doubling("int"), doubling("long"))] == ["a." * 40 + "v"]
