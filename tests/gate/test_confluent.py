"""`import --subject`, against a stub: the registry that the tests can run keeps no rules."""

import json

import pytest
import yaml

import enforcer
from enforcer.registry.client import Registry
from enforcer.registry.schemas import RegisteredSchema
from tests.support.gate import errors, findings
from tests.support.judging import array, map_of, record, rules
from tests.support.processes import invoke
from tests.support.stub_registry import StubRegistry

SHOP = {"namespace": "shop"}
LINE = record("Line", sku="string", quantity="int") | SHOP
ORDER = SHOP | record(
    "Order",
    email="string",
    card=("string", {"confluent:tags": ["SECRET"]}),
    note=(["null", "string"], {"default": None, "confluent:tags": ["Short", "Legacy"]}),
    lines=array("shop.Line"),
    counts=(map_of("int"), {"default": {}}),
)
GOOD = {"email": "a@b.c", "card": "x", "lines": [{"sku": "a", "quantity": 1}]}


def condition(name, expr, kind="CEL", **more):
    return {"name": name, "kind": "CONDITION", "mode": "WRITE", "type": kind, "expr": expr, **more}


RULES = [
    condition("checkEmail", "message.email.isEmail()", doc="A real address."),
    condition("fewLines", "has(message.note) ; size(message.lines) < 2", onFailure="NONE,ERROR"),
    condition("positive", "typeName == 'INT' ; value > 0", "CEL_FIELD", onFailure="DLQ"),
    condition("short", "size(value) < 4", "CEL_FIELD", tags=["Short"]),
    condition("bulk", "name == 'sku' && message.quantity > 9 ; value == 'value'", "CEL_FIELD"),
    condition("luhn", "size(message.card) == 16"),
    condition("typo", "message.emial != ''"),
    condition("nobody", "name == 'absent' ; true", "CEL_FIELD"),
    condition("off", "false", disabled=True),
    condition("reading", "false", mode="READ"),
    condition("jsonata", "$exists(email)", "JSONATA"),
    {
        "name": "hide",
        "kind": "TRANSFORM",
        "mode": "WRITEREAD",
        "type": "ENCRYPT",
        "tags": ["SECRET"],
    },
]


@pytest.fixture
def stub():
    with StubRegistry() as registry:
        yield registry


def imported(url, folder, subject, *flags):
    return invoke("import", "--subject", subject, "--registry", url, "-o", folder, *flags)


def test_a_data_contract_gives_the_same_verdicts_and_lists_the_rest(stub, tmp_path):
    stub.add(LINE, "line")
    stub.add({"type": "string"}, "orders-key")
    reference = {"name": "shop.Line", "subject": "line", "version": 1}
    entry = stub.schemas[stub.add(ORDER, "orders-value", references=[reference])]
    properties = {"owner": "Team Payments", "description": "Orders.", "token": "hunter2"}
    entry["metadata"] = {"tags": {"**.em?il": ["PII"], "*.sku": ["PII"]}, "properties": properties}
    entry["ruleSet"] = {
        "domainRules": RULES,
        "migrationRules": [{"name": "up"}],
        "encodingRules": None,
    }
    stub.compatibility["orders-value"] = "BACKWARD"

    result = imported(stub.url, tmp_path, "orders-value", "--format", "json")
    assert result.exit_code == 0, result.output
    assert [note["message"] for note in json.loads(result.stdout)["not_enforced"]] == [
        "the tag PII on *.sku reaches no field in a serializer; `pii` is put on lines.*.sku",
        "the rule luhn reads card, which arrives encrypted",
        "the rule typo doesn't compile: Order has no field 'emial'; did you mean email?",
        "the rule nobody applies to no field",
        "the rule off is disabled",
        "the rule reading runs only when a record is read",
        "the rule jsonata is of the type JSONATA; write it as a CEL rule",
        "the rule hide is a transform (ENCRYPT), which stays the serializers' job",
        "the rule up migrates records between versions, as readers still will",
        "no clause takes these tags: Legacy",
        "no clause takes these properties: token",
    ]
    file = tmp_path / "orders" / "contract.yaml"
    written = yaml.safe_load(file.read_text())
    terms = [written[key] for key in ("owner", "purpose", "mode", "compatibility")]
    assert terms == ["team_payments", "Orders.", "observe", "backward"]
    assert written["fields"] == {path: {"pii": True} for path in ("email", "card", "lines.*.sku")}
    assert written["key"] == {"format": "avro", "schema": "orders.key.avsc"}
    assert not errors(findings("lint", tmp_path))

    judge = enforcer.Judge.from_file(file)
    assert judge.check_record(GOOD)
    assert judge.check_record(GOOD | {"lines": [{"sku": "value", "quantity": 10}]})
    for change, rule, action in [
        ({"email": "a"}, "check_email", "quarantine"),
        ({"note": "a", "lines": GOOD["lines"] * 2}, "few_lines", "warn"),
        ({"lines": [{"sku": "a", "quantity": 0}]}, "positive_lines_quantity", "quarantine"),
        ({"counts": {"a": 0}}, "positive_counts", "quarantine"),
        ({"note": "long"}, "short_note", "quarantine"),
        ({"lines": [{"sku": "a", "quantity": 10}]}, "bulk_lines_sku", "quarantine"),
    ]:
        verdict = judge.check_record(GOOD | change)
        assert (rules(verdict), verdict.action) == ([rule], action)


def test_a_field_rule_holds_for_each_event_type_that_has_the_field(stub, tmp_path):
    events = [record("Placed", n="int"), record("Closed", why="string")]
    entry = stub.schemas[stub.add(events, ":.shop:events-value")]
    entry["ruleSet"] = {"domainRules": [condition("some", "name == 'n' ; value > 0", "CEL_FIELD")]}
    assert imported(stub.url, tmp_path, ":.shop:events-value").exit_code == 0
    file = tmp_path / "events" / "contract.yaml"
    assert yaml.safe_load(file.read_text())["registry"] == {"context": "shop"}
    judge = enforcer.Judge.from_file(file)
    assert [bool(judge.check_record(one)) for one in ({"n": 1}, {"why": ""}, {"n": 0})] == [1, 1, 0]


def test_a_subject_of_a_real_registry(registry_url, unique, tmp_path):
    subject, tagged = f"{unique}.Card", record("Card", pan=("string", {"confluent:tags": ["PII"]}))
    assert "has no subject" in imported(registry_url, tmp_path, subject).stderr
    Registry(registry_url).register(subject, RegisteredSchema(json.dumps(tagged)))
    assert "pass --topic" in imported(registry_url, tmp_path, subject).stderr
    assert imported(registry_url, tmp_path, subject, "--topic", "cards").exit_code == 0
    written = yaml.safe_load((tmp_path / "cards" / "contract.yaml").read_text())
    assert (written["fields"], written["registry"]) == (
        {"pan": {"pii": True}},
        {"subjects": "record"},
    )
