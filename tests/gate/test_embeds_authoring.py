"""`embeds` together with drafts, `bump`, `pull`, ODCS and the rules that a schema states."""

import json

import pytest
import yaml

from enforcer.contract.loading import load_bundle, load_contract
from enforcer.gate.diff import diff_contracts, unapproved_exposures
from enforcer.gate.stated import stated_findings
from enforcer.ops.live_schemas import LiveSchema, Pulled
from enforcer.ops.pull import edits
from enforcer.registry.schemas import RegisteredSchema
from enforcer.relay.reload.validation import _incompatibilities
from tests.support import embeds
from tests.support.contract_files import write
from tests.support.embeds import BUS, OUTER
from tests.support.formats import contract_of, files_of, obj, proto
from tests.support.gate import commit, findings, replace_in, rules
from tests.support.processes import invoke

ANY = "google/protobuf/any.proto"
EMAIL = {"type": "string", "format": "email"}
REFERRED = obj(email={"$ref": "#/definitions/Email"}) | {"definitions": {"Email": EMAIL}}


def unenforced(contract):
    return {one.path: one.message for one in stated_findings(contract)}


@pytest.mark.parametrize("outer", ["avro", "json", "protobuf"])
def test_lint_names_what_an_embedded_schema_states(outer):
    inner = {"payload.json": REFERRED}
    said = unenforced(embeds.contract(outer, embedded=inner))
    assert list(said) == ["payload.email"]
    assert "`payload.email: {format: email}`" in said["payload.email"]
    enforced = {"payload.email": {"format": "email"}}
    assert not unenforced(embeds.contract(outer, enforced, embedded=inner))


def test_embeds_enforces_a_media_type():
    schema = obj(payload={"type": "string", "contentMediaType": "application/json"})
    assert list(unenforced(contract_of("json", schema))) == ["payload"]
    assert not unenforced(
        embeds.contract("json", {"payload": {"embeds": "payload.json"}}, schema=schema)
    )


def test_a_rule_of_one_message_in_an_any_is_not_advised_for_the_others():
    least = "[(buf.validate.field).string.min_len = 2]"
    schema = proto(
        f"message Login {{ string device = 1 {least}; string user = 2 {least}; }}"
        "message Logout { string device = 1; }"
        "message Bus { google.protobuf.Any body = 1; }",
        ANY,
        "buf/validate/validate.proto",
    )
    files = embeds.bus_files({"body": {"embeds": ["Login", "Logout"]}}, schema=schema)
    said = unenforced(load_bundle(files))
    assert "`body.user: {min_length: 2}`" in said["body.user"]
    assert "No clause means the same" in said["body.device"]


def test_pull_carries_new_rules_and_keeps_those_inside_a_carrier():
    old = obj(id={"type": "string", "format": "uuid"}, payload="string")
    fields = {"payload": {"embeds": "payload.json"}, "payload.email": {"format": "email"}}
    readers = {"mail": {"team": "t", "reads": ["payload.email"]}}
    terms = {"schema": old, "embedded": {"payload.json": obj(email=EMAIL)}, "wire": "confluent"}
    new = obj(**old["properties"], cc=EMAIL)
    for more in ({}, {"consumers": readers}):
        contract = embeds.contract("json", fields, **terms, **more)
        registered = RegisteredSchema(json.dumps(new), kind="JSON")
        texts = edits(contract, Pulled(LiveSchema(2, registered, contract.format.parse(new))))
        pulled = load_bundle(contract.bundle | texts).spec.fields
        assert pulled["payload.email"].format == pulled["cc"].format == "email"


def test_a_halt_on_embeds_is_not_dropped_unnoticed():
    old, new = (embeds.contract("avro", {"payload": one}) for one in ({"action": "halt"}, {}))
    plain = (
        contract_of("json", obj(a="integer"), fields={"a": {"min": 0, **one}})
        for one in ({"action": "halt"}, {})
    )
    assert {one.rule for one in diff_contracts(old, new)} == {
        one.rule for one in diff_contracts(*plain)
    }


@pytest.mark.parametrize("linked", ["s.avsc", "payload.json"])
def test_a_draft_corrects_its_own_schemas_and_not_the_producers(linked):
    def draft(total):
        files = embeds.files("avro", embedded={"payload.json": obj(total=total)}, mode="observe")
        files["contract.yaml"] = files["contract.yaml"].replace(linked, f"../{linked}")
        files[f"../{linked}"] = files.pop(linked)
        return load_bundle(files)

    old, new = draft("string"), draft("integer")
    said, is_guess = {one.rule for one in diff_contracts(old, new)}, linked != "payload.json"
    assert ("draft.corrected" in said, "schema.backward" in said) == (is_guess, not is_guess)
    assert bool(list(_incompatibilities(old, new, ()))) != is_guess


@pytest.mark.parametrize("clause", ["embeds", "root"])
def test_bump_keeps_the_messages_from_before_one_was_added(tmp_path, clause):
    def files(*names):
        if clause == "root":
            return files_of("protobuf", BUS, root=names, wire="confluent")
        return embeds.bus_files({"body": {"embeds": names}})

    file = write(tmp_path, files("Login"))
    commit(tmp_path)
    write(tmp_path, files("Login", "Logout"))
    assert invoke("bump", file).exit_code == 0
    assert "version.history" not in rules(findings("diff", file, "--against", "HEAD"))


def test_a_break_of_bare_json_is_advised_since_it_works(tmp_path):
    file = write(tmp_path, files_of("json", obj(total="string")))
    commit(tmp_path)
    replace_in(tmp_path / "s.json", "string", "integer")
    assert "--break" in invoke("diff", file, "--against", "HEAD").output
    assert invoke("bump", file, "--break", "Whole cents.").exit_code == 0


@pytest.mark.parametrize("outer", ["avro", "protobuf"])
@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_odcs_carries_an_embedded_schema_from_another_folder(tmp_path, outer, suffix):
    dump = json.dumps if suffix == "json" else yaml.safe_dump
    names = [f"../shared/{stem}.{suffix}" for stem in ("email", "order")]
    schemas = (EMAIL, obj(email={"$ref": f"email.{suffix}"}))
    fields = {"payload": {"embeds": names}, "payload.email": {"mask": "hash"}}
    inner = dict(zip(names, map(dump, schemas), strict=True))
    file = write(tmp_path / "c", embeds.files(outer, fields, schema=OUTER[outer], embedded=inner))
    assert invoke("export", file, "-o", tmp_path / "odcs.yaml").exit_code == 0
    result = invoke("import", tmp_path / "odcs.yaml", "-o", tmp_path / "out")
    assert result.exit_code == 0, result.output
    said = diff_contracts(load_contract(file), load_contract(tmp_path / "out/c/contract.yaml"))
    assert {one.rule for one in said} <= {"contract.described", "version.bump"}


def test_the_page_shows_a_value_that_is_a_carrier_itself(tmp_path):
    files = embeds.files("avro", {"": {"embeds": "payload.json"}}, schema='"string"')
    page = invoke("export", write(tmp_path, files), "--format", "markdown").output
    assert "| (the value) | string that embeds record Order | embeds: payload.json |" in page


def test_a_mask_is_not_lifted_by_giving_a_carrier_its_own_copy_of_the_schema():
    old, new = (
        embeds.contract(
            "avro",
            {"payload.email": {"mask": "hash"}, "tail": {"embeds": name}},
            embedded={"copy.json": embeds.PAYLOAD},
        )
        for name in ("payload.json", "copy.json")
    )
    assert [one.path for one in unapproved_exposures(old, new)] == ["tail.email"]


def test_pull_follows_a_message_in_an_any_but_never_back():
    def pulled(contract, text):
        registered = RegisteredSchema(text, kind="PROTOBUF")
        writer = registered.parse_in(contract.format, like=contract.schema.parsed)
        return edits(contract, Pulled(LiveSchema(2, registered, writer)))

    wider = BUS.replace("string extra = 4;", "string extra = 4; string os = 5;")
    contract = load_bundle(embeds.bus_files(wire="confluent"))
    assert (pulled(contract, BUS), list(pulled(contract, wider))) == ({}, ["s.proto"])
    without = proto("message Bus { string id = 1; google.protobuf.Any body = 2; }", ANY)
    assert pulled(contract, without) == {}
    files = embeds.bus_files(schema=wider, wire="confluent")
    document = json.loads(files["contract.yaml"]) | {"history": [{"body": "old.proto"}]}
    files |= {"contract.yaml": json.dumps(document), "old.proto": BUS}
    assert pulled(load_bundle(files), BUS) == {}
