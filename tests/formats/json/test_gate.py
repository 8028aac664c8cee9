import copy
import json
import random

import jsonschema
import pytest

from enforcer.gate.diff import diff_contracts
from enforcer.gate.rules import RULES, Outcome
from enforcer.judge.validation import load_checked_contract
from tests.support.formats import DRAFT_2020, contract_of, obj
from tests.support.gate import findings, rules
from tests.support.processes import invoke

READERS = {"all": {"team": "team-b"}}
BACKWARD, FORWARD, UNDECIDED = "schema.backward", "schema.forward", "schema.undecided"


def objections(old, new, **clauses):
    sides = (contract_of("json", one, consumers=READERS, **clauses) for one in (old, new))
    grave = (Outcome.APPROVAL, Outcome.BREAKING)
    return {one.rule for one in diff_contracts(*sides) if RULES[one.rule].outcome in grave}


def nullable(schema):
    return {"oneOf": [{"type": "null"}, schema]}


def tagged(tag, **more):
    return obj("kind", kind={"const": tag}, **more)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (obj(a="string"), obj(a="string", b="string"), set()),
        (
            obj(a="string"),
            {"$schema": DRAFT_2020, **obj(a={"type": "string", "title": "A"})},
            set(),
        ),
        (obj(a=nullable(obj(x="string"))), obj(a=nullable(obj(x="string", y="null"))), set()),
        (obj(a=["string", "null"]), obj(a=nullable({"type": "string"})), set()),
        ({"allOf": [obj(a="string")]}, {"allOf": [obj(a="string"), obj(b="string")]}, set()),
        (obj(a={"$ref": "#"}), obj(a={"$ref": "#"}, b="string"), set()),
        (
            obj(a={"oneOf": [tagged("x"), tagged("y")]}),
            obj(a={"oneOf": [tagged("x", n="integer"), tagged("y")]}),
            set(),
        ),
        (obj(closed=True, a="string"), obj(closed=True, a="string", b="string"), {FORWARD}),
        (obj(a="string"), obj(closed=True, a="string"), {BACKWARD}),
        (obj(a="string"), obj("b", a="string", b="string"), {BACKWARD}),
        (obj("a", a="string"), obj(a="string"), {FORWARD}),
        (obj(a="integer"), obj(a="number"), {FORWARD}),
        (obj(a={"enum": ["x"]}), obj(a={"enum": ["x", "y"]}), {FORWARD}),
        (obj(a={"maximum": 5}), obj(a={"maximum": 4}), {BACKWARD}),
        (obj(a="string"), obj(a={"type": "string", "format": "date-time"}), {BACKWARD}),
        (obj(a="string", b="string"), obj(a="string"), {"field.removed"}),
        (obj(a={"pattern": "a+b"}), obj(a={"pattern": "a{1,}b"}), {UNDECIDED}),
        (
            obj(a={"type": "integer", "title": "io.debezium.time.Timestamp"}),
            obj(a={"type": "integer", "title": "io.debezium.time.MicroTimestamp"}),
            {"schema.meaning"},
        ),
    ],
)
def test_the_class_of_a_change(old, new, expected):
    assert objections(old, new) == expected


SEED, ROUNDS = 1, 350
NAMES = "abc"
VALUES = [None, True, 0, 1, 5, 2.5, "", "x", "xy", "y", [], {}]
LIMITS = [
    *({"minimum": 1}, {"maximum": 1}, {"multipleOf": 5}, {"minLength": 1}, {"maxLength": 1}),
    *({"pattern": "^x"}, {"enum": ["x", 1, None]}, {"const": "x"}, {"not": {"const": "x"}}),
    *({"minItems": 1}, {"uniqueItems": True}, {"contains": {"type": "string"}}),
    *({"maxProperties": 1}, {"required": ["a"]}, {"additionalProperties": False}),
    *(
        {"additionalProperties": {"type": "string"}},
        {"patternProperties": {"^b": {"type": "null"}}},
    ),
    *({"dependentRequired": {"a": ["b"]}}, {"unevaluatedProperties": False}),
    *(
        {"if": {"required": ["a"]}, "then": {"required": ["c"]}},
        {"prefixItems": [{"type": "null"}]},
    ),
]


def schema_from(chance, depth=0):
    kind = chance.random() if depth else 0
    if kind < 0.25 and depth < 3:
        names = chance.sample(NAMES, chance.randint(1, 2))
        members = {name: schema_from(chance, depth + 1) for name in names}
        schema = obj(*names[: chance.randrange(2)], **members)
    elif kind < 0.35 and depth < 3:
        schema = {"type": "array", "items": schema_from(chance, depth + 1)}
    elif kind < 0.55 and depth < 3:
        branches = [schema_from(chance, depth + 1) for _ in range(2)]
        schema = {chance.choice(["anyOf", "oneOf", "allOf"]): branches}
    else:
        schema = {
            "type": chance.sample(["null", "string", "integer", "number"], chance.randint(1, 2))
        }
    return schema | (copy.deepcopy(chance.choice(LIMITS)) if chance.random() < 0.3 else {})


def parts_of(schema):
    yield schema
    branches = (part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ()))
    items = [schema["items"]] if "items" in schema else []
    for part in (*schema.get("properties", {}).values(), *branches, *items):
        yield from parts_of(part)


def edited(chance, schema):
    schema = copy.deepcopy(schema)
    part, kind = chance.choice(list(parts_of(schema))), chance.random()
    if kind < 0.45 and "properties" in part:
        part["properties"][chance.choice(NAMES)] = schema_from(chance, 2)
    elif kind < 0.65:
        part |= copy.deepcopy(chance.choice(LIMITS))
    elif kind < 0.8:
        del part[chance.choice(list(part))]
    else:
        other = schema_from(chance, 2)
        new = other if kind < 0.9 else {chance.choice(["anyOf", "oneOf"]): [dict(part), other]}
        part.clear()
        part |= new
    return schema


def value_from(chance, schema):
    """Of the properties that it declares. Whether it is valid is left to the validator."""
    if branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        own = {key: value for key, value in schema.items() if not key.endswith("Of")}
        chosen = branches if "allOf" in schema else [chance.choice(branches)]
        values = [value_from(chance, one) for one in (*chosen, *[own] * ("properties" in own))]
        objects = [one for one in values if isinstance(one, dict)]
        return {k: v for one in objects for k, v in one.items()} if objects else values[0]
    if "properties" in schema:
        members = schema["properties"].items()
        return {name: value_from(chance, one) for name, one in members if chance.random() < 0.7}
    if "items" in schema:
        return [value_from(chance, schema["items"]) for _ in range(chance.randrange(3))]
    return chance.choice(VALUES)


def test_a_safe_change_lets_each_side_read_the_other_s_records():
    """The judge here is Python's jsonschema, which shares no code with ours."""
    chance, safe, read = random.Random(SEED), 0, 0
    for _ in range(ROUNDS):
        old = schema_from(chance)
        pair = [one | {"$schema": DRAFT_2020} for one in (old, edited(chance, old))]
        if json.dumps(pair[0]) == json.dumps(pair[1]) or objections(*pair):
            continue
        safe += 1
        for writer, reader in (pair, pair[::-1]):
            writes, reads = (jsonschema.Draft202012Validator(one) for one in (writer, reader))
            for value in filter(writes.is_valid, (value_from(chance, writer) for _ in range(40))):
                read += 1
                assert reads.is_valid(value), json.dumps([writer, reader, value])
    assert safe > ROUNDS / 8
    assert read > 10 * safe


def test_a_draft_from_a_sample_accepts_it_and_copies_no_data(tmp_path):
    records = [
        {
            "id": n,
            "email": f"user{n}@example.com",
            "price": n / 4,
            "at": "2026-01-01T00:00:00Z",
            "by_user": {f"user{n}@example.com": n},
            "lines": [{"sku": "a", "note": None}] * (n % 3),
            "log.level": "info",
            **({"coupon": "x"} if n % 2 else {}),
        }
        for n in range(30)
    ]
    sample = tmp_path / "clicks.jsonl"
    sample.write_text("\n".join(map(json.dumps, records)))
    result = invoke("init", "--sample", sample, "--owner", "team-a", "-o", tmp_path)
    assert result.exit_code == 0, result.output
    contract = load_checked_contract(tmp_path / "clicks/contract.yaml")
    assert (contract.spec.format, contract.spec.wire) == ("json", "bare")
    assert contract.is_pii("email")
    assert contract.spec.fields["price"].min == 0
    assert "example.com" not in "".join(contract.bundle.values())
    schema = contract.schema.document
    assert "coupon" not in schema["required"]
    assert schema["properties"]["at"]["format"] == "date-time"
    assert invoke("check", contract.file, sample).exit_code == 0


def test_a_folder_of_files_that_refer_to_each_other(tmp_path):
    for side, minimum in (("a", 0), ("b", 1)):
        folder = tmp_path / side / "schemas"
        (folder / "types").mkdir(parents=True)
        (folder / "types/money.json").write_text(json.dumps({"type": "number", "minimum": minimum}))
        (folder / "order.json").write_text(json.dumps(obj(total={"$ref": "types/money.json"})))
        result = invoke("init", folder, "--owner", "team-a", "-o", tmp_path / side / "contracts")
        assert result.exit_code == 0, result.output
        file = tmp_path / side / "contracts/order/contract.yaml"
        file.write_text(file.read_text().replace("mode: observe", "mode: enforce"))
    assert BACKWARD in rules(findings("diff", *(tmp_path / side / "contracts" for side in "ab")))
