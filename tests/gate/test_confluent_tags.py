"""A subject's tags: how `import` carries them, and which clauses its encryption blinds."""

import json

import pytest
import yaml

from enforcer.contract.loading import load_bundle
from enforcer.ops.doctor.encryption import encryption_findings
from enforcer.registry.client import Registry
from tests.gate.test_confluent import condition, imported
from tests.support.judging import array, record
from tests.support.processes import invoke
from tests.support.stub_registry import StubRegistry

TEXT = {"type": "string"}
JSON = {
    "type": "object",
    "properties": {"ref": TEXT, "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}}},
    "$defs": {"Line": {"type": "object", "properties": {"sku": TEXT}}},
}
PROTO = """syntax = "proto3"; package shop;
message Order { string ref = 1; repeated Line lines = 2; message Line { string sku = 1; } }"""
AVRO = record("Order", ref="string", lines=array(record("Line", sku="string")))
SCHEMAS = {"JSON": JSON, "PROTOBUF": PROTO, "AVRO": AVRO}
SECRET = "ann@example.com"
ENCRYPT = {"name": "hide", "kind": "TRANSFORM", "mode": "WRITEREAD", "type": "ENCRYPT"}


@pytest.fixture
def stub():
    with StubRegistry() as registry:
        yield registry


def draft(stub, folder, kind, schema, tags, *rules):
    terms = {"metadata": {"tags": tags}, "ruleSet": {"domainRules": list(rules)}}
    stub.add(schema, "orders-value", schemaType=kind, **terms)
    result = imported(stub.url, folder, "orders-value")
    assert result.exit_code == 0, result.output
    return folder / "orders" / "contract.yaml", result.output


def checked(file):
    records = file.with_name("records.jsonl")
    records.write_text(json.dumps({"ref": SECRET, "lines": [{"sku": SECRET}]}))
    result = invoke("check", file, records)
    assert result.exit_code == 1, result.output
    return result.output


@pytest.mark.parametrize(
    ("kind", "glob", "path"),
    [
        ("JSON", "$.ref", "ref"),
        ("JSON", "$.lines.sku", "lines.*.sku"),
        ("JSON", "$.*.s?u", "lines.*.sku"),
        ("JSON", "**.ref", "ref"),
        ("PROTOBUF", "shop.Order.ref", "ref"),
        ("PROTOBUF", "shop.Order.Line.*", "lines.*.sku"),
        ("AVRO", "Line.sku", "lines.*.sku"),
    ],
)
def test_a_tag_and_its_rule_are_carried(stub, tmp_path, kind, glob, path):
    short = condition("short", "size(value) < 4", "CEL_FIELD", tags=["PII"])
    file, said = draft(stub, tmp_path, kind, SCHEMAS[kind], {glob: ["PII"]}, short)
    assert yaml.safe_load(file.read_text())["fields"] == {path: {"pii": True}}
    assert "no field" not in said
    assert "short_" in checked(file)
    assert SECRET not in checked(file)


def inline(sku, **definitions):
    line = {"type": "object", "properties": {"sku": sku}}
    return JSON | {"$defs": {"Line": line, **definitions}}


@pytest.mark.parametrize(
    ("schema", "glob", "marked"),
    [
        (JSON, "#/$defs/Line/properties/sku", ["lines.*.sku"]),
        (JSON, "$.$defs.Line", ["ref", "lines"]),
        (JSON, "$.misspelt", ["ref", "lines"]),
        (inline({"$ref": "#/$defs/S"}, S=TEXT | {"confluent:tags": ["PII"]}), "", ["lines.*.sku"]),
        (inline({"allOf": [TEXT | {"confluent:tags": ["PII"]}]}), "", ["lines.*.sku"]),
    ],
)
def test_a_personal_tag_that_reaches_no_field_still_hides(stub, tmp_path, schema, glob, marked):
    short = condition("short", "name == 'sku' ; size(value) < 4", "CEL_FIELD")
    file, said = draft(stub, tmp_path, "JSON", schema, {glob: ["PII"]} if glob else {}, short)
    assert "reaches no field" in said
    assert list(yaml.safe_load(file.read_text())["fields"]) == marked
    assert SECRET not in checked(file)


def blinded(stub, kind, rule_set, subject="orders-value", **clauses):
    tags = {"**.ref": ["PII"], "**.sku": ["PII"]}
    stub.add(SCHEMAS[kind], subject, schemaType=kind, metadata={"tags": tags}, ruleSet=rule_set)
    name = {"JSON": "o.json", "PROTOBUF": "o.proto", "AVRO": "o.avsc"}[kind]
    head = {"enforcer": 1, "contract": "orders", "version": "1.0.0", "owner": "shop"}
    head |= {"topics": {"ingress": "in", "published": "orders"}, "format": kind.lower()}
    text = PROTO if kind == "PROTOBUF" else json.dumps(SCHEMAS[kind])
    bundle = {"contract.yaml": json.dumps(head | {"schema": name} | clauses), name: text}
    found = encryption_findings(Registry(stub.url), load_bundle(bundle))
    return {finding.path for finding in found if finding.severity == "error"}


@pytest.mark.parametrize("kind", SCHEMAS)
def test_every_clause_on_an_encrypted_field_is_an_error(stub, kind):
    assert blinded(
        stub,
        kind,
        {"domainRules": [ENCRYPT | {"tags": ["PII"]}]},
        fields={
            "ref": {"pattern": "a"},
            "lines": {"min_length": 1},
            "lines.*.sku": {"mask": "hash"},
        },
        rules={"some": {"check": "size(lines) > 0"}, "sku": {"check": "lines.all(l, l.sku != '')"}},
        key={"format": "string", "equals": "ref"},
        stream={"unique": {"fields": ["ref"], "within": "1h"}},
        service={"distribution": ["ref"]},
    ) == {
        *("topics.ingress", "fields.ref.pattern", "fields.lines.*.sku.mask", "rules.sku"),
        *("key.equals", "stream.unique", "service.distribution"),
    }


def test_an_encrypted_payload_is_an_error_even_when_observed(stub):
    rules = {"encodingRules": [ENCRYPT | {"type": "ENCRYPT_PAYLOAD"}]}
    assert blinded(stub, "AVRO", rules) == {"schema", "topics.ingress"}
    assert blinded(stub, "AVRO", rules, mode="observe") == {"schema"}


def test_encryption_that_the_subject_adds_to_its_next_version_counts(stub):
    stub.settings["orders-value"] = {"overrideRuleSet": {"domainRules": [ENCRYPT]}}
    assert blinded(stub, "AVRO", {}) == {"topics.ingress"}


def test_the_ways_out_of_encryption_errors(stub):
    rules = {"domainRules": [ENCRYPT]}
    assert not blinded(stub, "AVRO", {"domainRules": [ENCRYPT | {"disabled": True}]})
    assert not blinded(stub, "AVRO", rules, mode="observe", fields={"ref": {"required": True}})
    assert not blinded(stub, "AVRO", rules, "Order", registry={"subjects": "record"})
