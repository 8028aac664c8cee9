import contextlib
import json
import random
import re

import fastavro
import pytest

from enforcer.formats.avro.canonical import canonical_form, fingerprint, identity, to_json
from enforcer.formats.avro.documents import inlined
from enforcer.formats.avro.parse import SchemaError, parse_schema
from enforcer.schema.paths import MAX_WALKED_PATHS, PathError, resolve, walk
from tests.support import orders
from tests.support.schema_pairs import schema_pairs

WIDE = {
    "type": "record",
    "name": "Wide",
    "fields": [{"name": f"f{n}", "type": "int", "default": 0} for n in range(2000)],
}


def record(kind, name="R", **more):
    return {"type": "record", "name": name, "fields": [{"name": "v", "type": kind, **more}]}


def nested(depth):
    schema = "int"
    for _ in range(depth):
        schema = {"type": "array", "items": schema}
    return schema


def test_apaches_canonical_forms_and_fingerprints(public):
    text = (public / "avro/schema-tests.txt").read_text()
    pattern = r"\n<<INPUT(.*?)(?:\nINPUT)?\n<<canonical ([^\n]*)(?:\n<<fingerprint (\S+))?"
    cases = re.findall(pattern, text, re.DOTALL)
    assert len(cases) == text.count("<<canonical") > 30
    for source, canonical, signed in cases:
        schema = parse_schema(json.loads(source))
        assert canonical_form(schema) == canonical
        assert not signed or fingerprint(schema) == int(signed) % 2**64


def test_generated_schemas_match_fastavro_and_survive_being_written_out():
    compared = 0
    for document, _ in schema_pairs(400, seed=2):
        with contextlib.suppress(SchemaError):
            schema = parse_schema(document)
            compared += 1
            assert canonical_form(schema) == fastavro.schema.to_parsing_canonical_form(document)
            assert identity(parse_schema(to_json(schema))) == identity(schema)
    assert compared > 250


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (record("strng"), "did you mean string"),
        (record([None, "int"]), '"null" in quotes'),
        (record("array"), "written as an object"),
        (["int", "int"], "twice"),
        (["int", ["long"]], "another union"),
        (record("int", name="my-record"), "cannot be a type's name"),
        (record(record("int")), "defined twice"),
        (record("int", default="1"), "default of v"),
        (record("int", default=2**31), "default of v"),
        (record("int", default=True), "default of v"),
        (record("bytes", default="€"), "default of v"),
        (record("R", default={}), "default of v"),
        ({"type": "enum", "name": "E", "symbols": ["A", "A"]}, "twice"),
        ({"type": "enum", "name": "E", "symbols": ["A"], "default": "B"}, "default"),
        ({"type": "fixed", "name": "F", "size": -1}, "size"),
        ({"type": "record", "name": "R"}, "fields"),
        (record("int", name="n" * 600 + ".R"), "namespace is longer"),
        (record({"type": "array", "items": WIDE}, default=[{}] * 2000), "too large to check"),
        (nested(5000), "nested more than"),
        ({"type": "enum", "name": "E", "symbols": ["A"] * 200_000}, "more than 100,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(document, cause):
    with pytest.raises(SchemaError, match=cause):
        parse_schema(document)


def test_any_json_gives_a_schema_or_a_schema_error():
    chance = random.Random(3)
    junk = [None, True, -1, 1.5, "", "x.", [], [[]], {}, {"type": {}}, {"type": "map"}, "\ud800"]

    def damaged(value):
        if chance.random() < 0.02:
            return chance.choice(junk)
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    outcomes, original = set(), orders.schema()
    for _ in range(1000):
        try:
            schema = parse_schema(damaged(original), strict_defaults=False)
            outcomes.add(bool(identity(schema) and fingerprint(schema)))
        except SchemaError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_a_writers_unfit_default_is_tolerated_and_kept_from_fastavro():
    schema = parse_schema(record("int", default="none"), strict_defaults=False)
    assert "default" not in to_json(schema)["fields"][0]


def test_two_references_may_carry_the_same_type():
    money = record("long", name="Money")
    references = [record(money, name="A"), record(money, name="B")]
    a, b = parse_schema(["A", "B"], references=references).branches
    assert a.fields[0].schema is b.fields[0].schema
    with pytest.raises(SchemaError, match="defined twice"):
        parse_schema("Money", references=[money, record("int", name="Money")])


@pytest.mark.parametrize(
    "annotated",
    [
        {"type": "int", "logicalType": "timestamp-millis"},
        {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 3},
        {"type": "fixed", "name": "F", "size": 1, "logicalType": "decimal", "precision": 3},
        {"type": "string", "logicalType": "colour"},
    ],
)
def test_an_invalid_logical_type_is_ignored(annotated):
    assert parse_schema(annotated).logical is None


def test_a_null_namespace_is_the_enclosing_one_where_references_are_written_out():
    money = {"type": "fixed", "name": "shop.Money", "size": 8}
    line = record("Money", name="Line") | {"namespace": None}
    order = record(line, name="shop.Order")
    whole = parse_schema(inlined(order, [money]))
    assert identity(whole) == identity(parse_schema(order, references=[money]))


def test_identity_sees_what_the_fingerprint_misses():
    kinds = ["long", {"type": "long", "logicalType": "time-micros"}]
    documents = [record(kind) for kind in [*kinds, {"type": "long", "connect.name": "x"}]]
    schemas = [parse_schema(d) for d in [*documents, record("long", default=0)]]
    assert len(set(map(fingerprint, schemas))) == 1
    assert len(set(map(identity, schemas))) == 4
    as_written, by_java = record("double", default=0), record("double", default=0.0, doc="x")
    assert identity(parse_schema(as_written)) == identity(parse_schema(by_java))


@pytest.mark.parametrize(
    ("path", "hint"),
    [
        ("totl", "did you mean total?"),
        ("lines.sku", "did you mean lines.*.sku?"),
        ("country", "did you mean address.country?"),
        ("adress.city", "did you mean address.city?"),
        ("email.domain", "email is string"),
    ],
)
def test_a_wrong_path_gets_the_nearest_right_one(path, hint):
    with pytest.raises(PathError, match=re.escape(hint)):
        resolve(parse_schema(orders.schema()), path)


def test_paths_tell_a_null_value_from_a_null_ancestor():
    schema = parse_schema(record(["null", record("int", name="Row")]))
    row, value = resolve(schema, "v"), resolve(schema, "v.v")
    assert (row.nullable, row.optional) == (True, False)
    assert (value.nullable, value.optional) == (False, True)


def test_a_walk_ends_on_recursive_and_exponential_schemas():
    assert [target.path for target in walk(parse_schema(record(["null", "R"])))] == ["v"]
    schema = record("int", name="T0")
    for n in range(1, 20):
        schema = record(schema, name=f"T{n}")
        schema["fields"].append({"name": "w", "type": f"T{n - 1}"})
    assert len(list(walk(parse_schema(schema)))) == MAX_WALKED_PATHS - 1
