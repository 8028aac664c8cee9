"""The gate treats an embedded schema as it does a contract's own."""

import json

import jsonschema
import pytest
import yaml

from enforcer.console.clauses import field_rows
from enforcer.contract.loading import load_bundle, load_contract
from enforcer.gate.diff import diff_contracts, unapproved_exposures
from enforcer.gate.verify import verify_consumer
from enforcer.relay.reload.validation import _incompatibilities
from tests.support import embeds
from tests.support.contract_files import write
from tests.support.embeds import BUS, ORDER, OUTER
from tests.support.formats import contract_of, obj
from tests.support.gate import commit, errors, findings, replace_in
from tests.support.processes import invoke

BASE = {"id": "string", "total": "integer", "note": "string", "state": {"enum": ["a", "b"]}}
OLD = obj("id", **BASE)
CHANGES = {
    "added": obj("id", **BASE, more="string"),
    "added and required": obj("id", "more", **BASE, more="string"),
    "retyped": obj("id", **BASE | {"total": "string"}),
    "widened": obj("id", **BASE | {"total": "number"}),
    "new symbol": obj("id", **BASE | {"state": {"enum": ["a", "b", "c"]}}),
    "read and removed": obj("id", **{k: v for k, v in BASE.items() if k != "total"}),
    "unread and removed": obj("id", **{k: v for k, v in BASE.items() if k != "note"}),
    "described": OLD | {"description": "An order."},
    "closed": obj("id", closed=True, **BASE),
}


def readers(prefix):
    reads = {"sums": ["total", "state"], "ids": ["id"]}
    return {name: {"team": "t", "reads": [prefix + one for one in reads[name]]} for name in reads}


def classes(old, new, prefix=""):
    found = diff_contracts(old, new)
    return sorted(
        (one.rule, one.severity, (one.path or "").removeprefix(prefix).lstrip("."), one.consumers)
        for one in found
    )


@pytest.mark.parametrize("outer", ["avro", "protobuf"])
@pytest.mark.parametrize("mode", ["full_transitive", "backward"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_inside_is_classed_as_it_would_be_at_the_top(outer, mode, change):
    terms = {"compatibility": mode, "wire": "confluent"}
    top, inside = (
        [make(schema) for schema in (OLD, CHANGES[change])]
        for make in (
            lambda one: contract_of("json", one, consumers=readers(""), **terms),
            lambda one: embeds.contract(
                outer, embedded={"payload.json": one}, consumers=readers("payload."), **terms
            ),
        )
    )
    assert classes(*inside, "payload") == classes(*top) != []


@pytest.mark.parametrize(
    ("edit", "rule"),
    [
        (("int32 tries", "string tries"), "schema.backward"),
        (("tries = 3", "tries = 7"), "schema.meaning"),
        (("string extra = 4;", "string extra = 4; bool sso = 5;"), "schema.changed"),
    ],
)
def test_a_change_to_an_anys_message_is_classed_too(edit, rule):
    old, new = (
        load_bundle(embeds.bus_files(schema=one, wire="confluent"))
        for one in (BUS, BUS.replace(*edit))
    )
    top = (
        contract_of("protobuf", one, root="Login", wire="confluent")
        for one in (BUS, BUS.replace(*edit))
    )
    expected = classes(*top)
    assert rule in [one[0] for one in expected]
    assert set(expected) <= set(classes(old, new, "body"))


def test_a_finding_is_located_in_the_embedded_file():
    old, new = (
        embeds.contract("avro", embedded={"payload.json": s}) for s in (OLD, CHANGES["retyped"])
    )
    [found] = (one for one in diff_contracts(old, new) if one.rule == "schema.backward")
    assert (found.file, found.path) == ("payload.json", "payload.total")
    assert '"total"' in new.bundle["payload.json"].splitlines()[found.line - 1]
    assert list(_incompatibilities(old, new, ()))


def test_adding_the_clause_tightens_and_dropping_it_needs_approval():
    consumers = {"a": {"team": "t", "reads": ["payload"]}, "b": {"team": "t", "reads": ["id"]}}
    plain = embeds.contract("avro", schema=OUTER["avro"], consumers=consumers)
    held = embeds.contract("avro", consumers=consumers)
    masked = embeds.contract("avro", {"payload.email": {"mask": "hash"}}, consumers=consumers)
    assert ("check.tightened", "warning", "payload", ("a",)) in classes(plain, held)
    assert ("constraint.loosened", "error", "payload", ("a",)) in classes(held, plain)
    assert ("mask.changed", "error", "payload", ("a",)) in classes(plain, masked)
    assert unapproved_exposures(masked, plain)
    assert unapproved_exposures(masked, held)


def test_consumers_reads_and_expectations_are_verified_inside():
    expects = {"fields": {"payload.total": {"min": 0}, "payload.id": {"max_length": 3}}}
    consumer = {"team": "t", "reads": ["payload", "payload.totl"], "expects": expects}
    contract = embeds.contract("avro", {"payload.total": {"min": 1}}, consumers={"a": consumer})
    found = verify_consumer(contract, "a", None)
    assert [one.path for one in found] == ["payload.totl", "payload.id"]


def test_the_console_lists_the_clause_and_the_fields_inside():
    rows = {row.path: row for row in field_rows(embeds.contract("avro"))}
    assert rows["payload"].constraints["payload:embeds"].text == "embeds payload.json"
    assert rows["payload.total"].type == "number or null"


def catalog(folder, texts):
    (folder / "teams.yaml").write_text("team-a: {}\n")
    write(folder, texts)
    commit(folder)
    return folder / "contract.yaml"


def test_bump_keeps_the_embedded_schema_and_history_then_binds(tmp_path):
    file = catalog(tmp_path, embeds.files("avro", embedded={"payload.json": OLD}, wire="confluent"))
    (tmp_path / "payload.json").write_text(json.dumps(CHANGES["unread and removed"]))
    assert errors(findings("diff", tmp_path, "--against", "main")) == {
        "version.bump",
        "version.history",
    }
    assert "history/1.0.0-payload.json" in invoke("bump", file, "--against", "main").output
    assert load_contract(file).spec.history == [{"payload": ["history/1.0.0-payload.json"]}]
    assert not errors(findings("diff", tmp_path, "--against", "main"))
    commit(tmp_path)
    (tmp_path / "payload.json").write_text(
        json.dumps(OLD | {"properties": obj(**BASE | {"note": "integer"})["properties"]})
    )
    assert "schema.retired" in errors(findings("diff", tmp_path, "--against", "main"))
    assert any(one["path"] == "payload.note" for one in findings("lint", tmp_path))
    assert invoke("bump", file, "--against", "main", "--break", "agreed").exit_code == 0
    assert load_contract(file).spec.history == []


def test_bump_keeps_an_anys_message(tmp_path):
    file = catalog(tmp_path, embeds.bus_files(wire="confluent"))
    replace_in(tmp_path / "s.proto", "string extra = 4;", "string extra = 4; bool sso = 5;")
    assert invoke("bump", file, "--against", "main").exit_code == 0
    [past] = load_contract(file).embedded_history["body"]
    assert [one.name for one in past.parsed.fields] == ["device", "email", "tries", "extra"]
    assert not errors(findings("diff", tmp_path, "--against", "main"))


def test_cases_and_check_take_the_payload_as_text_or_as_an_object(tmp_path):
    file = catalog(tmp_path, embeds.files("avro", {"payload.total": {"min": 0}}))
    base = {"id": "e", "payload": ORDER, "more": [], "tail": ""}
    cases = [
        {"name": "good", "record": {}, "breaks": []},
        {"name": "text", "record": {"payload": json.dumps(ORDER)}, "breaks": []},
        {"name": "refund", "record": {"payload": {"total": -1}}, "breaks": ["payload.total:min"]},
        {"name": "no id", "record": {}, "without": ["payload.id"], "breaks": ["payload:embeds"]},
    ]
    (tmp_path / "cases.yaml").write_text(json.dumps({"base": base, "cases": cases}))
    assert [one["message"] for one in findings("test", tmp_path)] == ["c passes 4 of 4 cases."]
    records = [base | {"payload": one} for one in (ORDER, json.dumps(ORDER), "{")]
    (tmp_path / "records.jsonl").write_text("\n".join(map(json.dumps, records)))
    output = invoke("check", file, tmp_path / "records.jsonl").output
    assert "2 of 3" in output
    assert "payload:embeds" in output


def test_an_odcs_export_describes_the_record_and_is_valid(public, tmp_path):
    file = catalog(tmp_path, embeds.files("avro", {"payload.total": {"min": 0}}))
    document = yaml.safe_load(invoke("export", file, "--format", "odcs").stdout)
    standard = json.loads((public / "odcs/odcs-json-schema-v3.1.0.json").read_text())
    jsonschema.Draft201909Validator(standard).validate(document)
    payload = document["schema"][0]["properties"][1]
    assert payload["properties"][1]["logicalTypeOptions"] == {"minimum": 0}


@pytest.mark.parametrize("kind", ["json", "any"])
def test_an_odcs_export_comes_back_whole(tmp_path, kind):
    fields = {"payload": {"max_length": 900}, "payload.total": {"min": 0}}
    fields |= {"payload.email": {"mask": "hash"}, "payload.lines.*.sku": {"pattern": "^S"}}
    fields["payload"]["embeds"] = "../shared/payload.json"
    texts = embeds.files("avro", fields, embedded={"old.json": OLD})
    texts["../shared/payload.json"] = texts.pop("payload.json")
    texts["contract.yaml"] = texts["contract.yaml"].replace("[]", '[{"payload": "old.json"}]')
    texts = texts if kind == "json" else embeds.bus_files({"body.tries": {"max": 3}})
    write(tmp_path / "c", texts)
    (tmp_path / "teams.yaml").write_text("team-a: {}\n")
    before = load_contract(tmp_path / "c" / "contract.yaml")
    exported = invoke("export", before.file, "--format", "odcs", "-o", tmp_path / "c.odcs.yaml")
    assert exported.exit_code == 0, exported.output
    imported = invoke("import", tmp_path / "c.odcs.yaml", "--output", tmp_path / "out")
    assert imported.exit_code == 0, imported.output
    [after] = map(load_contract, (tmp_path / "out").rglob("contract.yaml"))
    moved = {
        path: one.model_copy(update={"embeds": None}) for path, one in after.spec.fields.items()
    }
    assert moved == {
        p: one.model_copy(update={"embeds": None}) for p, one in before.spec.fields.items()
    }
    assert [one.identity for one in after.schema.embedded.values()] == [
        one.identity for one in before.schema.embedded.values()
    ]
    assert after.embedded_history.keys() == before.embedded_history.keys()
