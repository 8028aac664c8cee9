"""What the gate says of JSON Schemas: changed types, event types, stated rules and imports."""

import json
from pathlib import Path

import pytest
import yaml

from enforcer.contract.files.yaml_writer import write_yaml
from enforcer.contract.loading import load_bundle
from enforcer.formats import format_named, name_for_file
from enforcer.gate.diff import diff_contracts
from enforcer.judge.validation import load_checked_contract
from enforcer.ops.live_schemas import LiveSchema, Pulled
from enforcer.ops.pull import edits
from enforcer.registry.schemas import RegisteredSchema
from tests.formats.json.test_drafts import DOTNET, FOUR
from tests.formats.json.test_gate import BACKWARD, nullable, objections, tagged
from tests.formats.json.test_records import CENTS, TIME
from tests.formats.json.test_yaml_schemas import run, write
from tests.support.formats import DRAFT_2020, contract_of, files_of, obj, proto
from tests.support.gate import findings, rules
from tests.support.processes import invoke

EMAIL = {"type": "string", "format": "email"}


@pytest.mark.parametrize(
    ("schema", "format"),
    [
        *((one, "json") for one in ({"type": "integer"}, {"type": ["string", "null"]}, True, {})),
        ({"type": "string", "format": "uuid"}, "json"),
        ({"type": "array", "items": {"$ref": "a.json"}}, "json"),
        ({"type": "array", "items": [{"type": "number"}]}, "json"),
        ({"type": "array", "items": {"type": "string", "maxLength": 1}}, "json"),
        *((one, "avro") for one in ("string", ["null", "long"], {"type": "long"})),
        ({"type": "array", "items": "string"}, "avro"),
        ({"type": "array", "items": {"type": "record", "name": "A", "fields": []}}, "avro"),
        ({"type": "string", "logicalType": "uuid"}, "avro"),
        ({"type": "string"}, None),
    ],
)
def test_the_format_of_a_json_file(schema, format):
    assert name_for_file("a.json", json.dumps(schema)) == format


def test_a_file_that_could_be_either_is_of_the_other_s_format(tmp_path):
    write(tmp_path, {"a.json": '{"type": "string"}', "b.json": '{"type": "string", "enum": ["a"]}'})
    assert BACKWARD in rules(findings("diff", tmp_path / "a.json", tmp_path / "b.json"))
    assert "schema.forward" in rules(findings("diff", tmp_path / "b.json", tmp_path / "a.json"))


@pytest.mark.parametrize(
    "around",
    [
        lambda own: own | {"patternProperties": {"^x-": {"type": "string"}}},
        lambda own: own | {"unevaluatedProperties": False},
        lambda own: own | {"if": {"required": ["a"]}, "then": {"required": ["b"]}},
        lambda own: own | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        lambda own: {"allOf": [own, obj(qty={"not": {"const": 0}})]},
        lambda own: {"allOf": [own, {"additionalProperties": {"minLength": 1}}]},
    ],
)
@pytest.mark.parametrize("path", ["qty", "lines.*.qty"])
def test_a_retyped_property_is_breaking_whatever_stands_beside_it(around, path):
    def contract(kind):
        schema = around(obj(qty=kind))
        if "*" in path:
            schema = around(obj(lines={"type": "array", "items": nullable(schema)}))
        return contract_of("json", {"$schema": DRAFT_2020, **schema})

    changes = diff_contracts(contract("integer"), contract("string"))
    assert (BACKWARD, path) in [(one.rule, one.path) for one in changes]


def test_an_undecided_change_is_not_called_compatible():
    old, new = (contract_of("json", obj(a={"pattern": one})) for one in ("a+b", "a{1,}b"))
    assert "compatibly" not in str(diff_contracts(old, new))


@pytest.mark.parametrize(
    ("old", "new", "is_misread"),
    [
        ({"type": "string"}, {"type": ["string", "number"]}, False),
        ({"type": "number"}, {"type": ["string", "number"]}, False),
        ({"type": "string"}, {}, False),
        ({"type": "integer"}, {"anyOf": [TIME, {"type": "integer"}]}, False),
        (CENTS, {"anyOf": [{"type": "number"}, CENTS]}, False),
        (CENTS, {"type": "string"}, True),
        (CENTS, nullable(CENTS | {"connect.parameters": {"scale": "3"}}), True),
    ],
)
def test_only_the_same_json_type_can_be_misread(old, new, is_misread):
    found = objections(obj(a=old), obj(a=new), compatibility="backward")
    assert ("schema.meaning" in found) == is_misread


def event_types(folder, one, other, **clauses):
    clauses |= {"files": {"a.json": one | {"title": "A"}}, "root": ["A", "B"]}
    write(
        folder, files_of("json", other | {"title": "B"}, **clauses) | {"teams.yaml": "team-a: {}"}
    )
    return folder / "contract.yaml"


@pytest.mark.parametrize(
    ("one", "other", "clauses", "overlap"),
    [
        (obj("id", id="string", a="string"), obj("id", id="string"), {}, True),
        (obj("a", a="string", b="string"), obj("b", b="string"), {}, True),
        (obj(kind={"const": "a"}), obj(kind={"const": "b"}), {}, True),
        (obj(a="string"), obj(b="string"), {"wire": "connect"}, True),
        (tagged("a"), tagged("b"), {}, False),
        (obj("a", a="string"), obj("b", b="string"), {}, False),
        (obj("a", a="string"), obj("a", a="integer"), {}, False),
        (obj(a="string"), obj(b="string"), {"wire": "confluent"}, False),
        (obj(a="string"), obj(b="string"), {"type_header": {"name": "type"}}, False),
    ],
)
def test_event_types_that_overlap(tmp_path, one, other, clauses, overlap):
    every = findings("lint", event_types(tmp_path, one, other, **clauses))
    assert "complete.purpose" in rules(every)  # so it has loaded
    said = [one["message"] for one in every if one["rule"] == "types.overlap"]
    assert ["both A and B" in one and "`type_header`" in one for one in said] == [True] * overlap


def test_a_case_is_of_the_type_that_it_names_though_it_fits_another(tmp_path):
    one, other = obj("id", id="string", n="integer"), obj("id", id="string", n="number")
    clauses = {"wire": "confluent", "fields": {"A.n": {"min": 1}}}
    clauses |= {"stream": {"unique": {"fields": ["id"], "within": "1h"}}}
    cases = [
        {"name": "a", "type": "A", "record": {"id": "1", "n": 0}, "breaks": ["A.n:min"]},
        {"name": "b", "type": "B", "record": {"id": "2", "n": 0}, "breaks": []},
        {"name": "c", "type": "A", "record": {"id": "3", "n": 1.5}, "breaks": ["json.schema"]},
        {"name": "d", "type": "B", "record": {"id": "2", "n": 5}, "breaks": ["stream.unique"]},
    ]
    write(tmp_path, {"cases.yaml": write_yaml({"cases": cases})})
    result = invoke("test", event_types(tmp_path, one, other, **clauses))
    assert "4 of 4" in result.output, result.output


def stated(schema):
    format = format_named("json")
    return {one.path: dict(one.constraints) for one in format.stated_rules(format.parse(schema))}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (obj(a=nullable(EMAIL)), {"a": {"format": "email"}}),
        (obj(a={"type": "array", "items": EMAIL}), {"a.*": {"format": "email"}}),
        (obj(a={"type": "object", "additionalProperties": EMAIL}), {"a.*": {"format": "email"}}),
        (obj(a={"type": "integer", "format": "uint8"}), {"a": {"min": 0, "max": 255}}),
        (obj(a=TIME, b={"type": "number", "format": "double"}), {}),
        (obj(a={"type": "string", "format": "cuid", "pattern": "^c"}), {}),
        # No constraint means the same as these, or it would refuse what the schema allows.
        (obj(a={"type": "string", "format": "duration"}), {"a": {}}),
        (obj(a={"anyOf": [EMAIL, {"type": "string"}]}), {"a": {}}),
        (obj(a={"anyOf": [TIME, {"type": "string"}]}), {"a": {}}),
        (obj(a={"anyOf": [obj(b=EMAIL), obj(b="string")]}), {"a.b": {}}),
        (obj(a={"anyOf": [obj(b=EMAIL), obj(c="string")]}), {"a.b": {}}),
        (obj(a="string") | {"patternProperties": {"^at_": TIME}}, {"": {}}),
        (obj(a={"type": "string", "contentMediaType": "application/json"}), {"a": {}}),
        (FOUR | obj(a={"const": 1}), {"a": {}}),
        (obj(a={"$ref": "#/properties/b", "maxLength": 1}, b="string"), {"a": {}}),
    ],
)
def test_what_a_schema_states_and_no_validator_enforces(schema, expected):
    assert stated(schema) == expected


def test_init_carries_formats_and_lint_names_the_rest(tmp_path):
    span = {"Span": {"type": "string", "format": "duration"}}
    write(tmp_path, {"o.json": json.dumps(DOTNET | {"properties": DOTNET["properties"] | span})})
    run("init", tmp_path / "o.json", "--owner", "team-a", "-o", tmp_path)
    file = tmp_path / "o" / "contract.yaml"

    def unenforced():
        return [one["path"] for one in findings("lint", file) if one["rule"] == "schema.unenforced"]

    assert load_checked_contract(file).spec.fields["Id"].format == "uuid"
    assert unenforced() == ["Span"]
    file.write_text(file.read_text().replace("format: uuid", "min_length: 1"))
    assert unenforced() == ["Id", "Span"]


def test_pull_carries_a_new_format():
    contract, new = contract_of("json", obj(a="string"), wire="confluent"), obj(a=EMAIL)
    live = LiveSchema(2, RegisteredSchema(json.dumps(new), kind="JSON"), contract.format.parse(new))
    pulled = load_bundle(contract.bundle | edits(contract, Pulled(live)))
    assert pulled.spec.fields["a"].format == "email"


@pytest.mark.parametrize("tags", ["PII", ["PII"]])
def test_a_lone_tag_counts_as_it_does_in_avro(tags):
    field = {"name": "a", "type": "string", "confluent:tags": tags}
    avro = format_named("avro").parse({"type": "record", "name": "R", "fields": [field]})
    ours = format_named("json").parse(obj(a={"type": "string", "confluent:tags": tags}))
    assert ours.fields[0].tags == avro.fields[0].tags == ("PII",)


ODCS = """\
apiVersion: v3.1.0
kind: DataContract
version: 1.0.0
schema:
  - name: orders
    properties:
      - {name: id, logicalType: string, required: true, logicalTypeOptions: {minLength: 2}}
"""
MESSAGES = "message Order { string id = 1; Money m = 2; } message Other { string id = 1; }"
REAL = {
    "a.avsc": '{"type": "record", "name": "O", "fields": [{"name": "id", "type": "string"}]}',
    "j.json": json.dumps(obj(id={"$ref": "y.yaml#/properties/id"})),
    "y.yaml": yaml.safe_dump(obj(id="string")),
    "p.proto": proto(MESSAGES, "money.proto"),
    "money.proto": proto("message Money { int64 cents = 1; }"),
}


def imported(folder, server, *options):
    servers = f"servers: [{{server: s, type: kafka, format: {server}}}]\n" if server else ""
    write(folder, {"odcs.yaml": ODCS + servers, **REAL})
    return invoke("import", folder / "odcs.yaml", "-o", folder / "out", *options)


@pytest.mark.parametrize(
    ("server", "file", "format", "is_noted"),
    [
        (None, "j.json", "json", False),
        (None, "y.yaml", "json", False),
        ("protobuf", "p.proto", "protobuf", False),
        ("json", "a.avsc", "avro", True),
        ("JSON", None, "json", False),
        ("xml", None, "avro", True),
    ],
)
def test_an_import_has_the_topic_s_format(tmp_path, server, file, format, is_noted):
    result = imported(tmp_path, server, *(["--schema", tmp_path / file] if file else []))
    assert result.exit_code == 0, result.output
    spec = load_checked_contract(Path(tmp_path, "out/orders/contract.yaml")).spec
    assert (spec.format, spec.fields["id"].min_length) == (format, 2)
    assert ("the contract has format" in result.output) == is_noted


def test_protobuf_is_not_derived(tmp_path):
    result = imported(tmp_path, "protobuf")
    assert (result.exit_code, "--schema FILE" in result.output) == (2, True)


@pytest.mark.parametrize(("name", "file"), [("A", "a.json"), ("B", "s.json")])
def test_pull_finds_each_event_type_s_own_file(name, file):
    a, b, new = (
        obj(**more) | {"title": t}
        for t, more in (("A", {"a": "string"}), ("B", {"b": "string"}), (name, {"c": "string"}))
    )
    contract = contract_of("json", b, files={"a.json": a}, root=["A", "B"], wire="confluent")
    live = LiveSchema(2, RegisteredSchema(json.dumps(new), kind="JSON"), contract.format.parse(new))
    assert {n: json.loads(text) for n, text in edits(contract, Pulled(live)).items()} == {file: new}
