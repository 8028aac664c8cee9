import json
import random
from decimal import Decimal
from pathlib import Path

import jsonschema
import pytest
import yaml

from enforcer.contract.files.yaml_writer import write_yaml
from enforcer.contract.loading import load_bundle, load_contract
from enforcer.contract.problems import ContractError
from enforcer.gate.odcs.exporting import to_odcs
from enforcer.gate.odcs.importing import from_odcs
from enforcer.judge.validation import load_checked
from tests.support.contract_files import EXAMPLES, HEAD, VIEWS, bundle, full_bundle, record, write
from tests.support.headers import event_files
from tests.support.processes import invoke

BUNDLES = {
    "every clause": full_bundle(),
    "bare": bundle(),
    "event types whose names clash": bundle(
        "fields: {v: {min: 1}, '[a.R].v': {max: 5}, '[b.R]': {pii: true}}",
        [record(v="int") | {"name": name} for name in ("a.R", "b.R")],
    ),
    "another registry": bundle(
        "wire: apicurio\nkey: {format: long, order: any}\n"
        "registry: {context: shop, subjects: topic_record, compatibility: keep}"
    ),
    **{
        f"headers in {format}": event_files(format, headers={"ce.id": {"min": 1, "mask": "hash"}})
        for format in ("avro", "json", "protobuf")
    },
    "views": bundle(VIEWS),
    "no record": bundle(schema="string"),
    "recursive": bundle(
        "fields: {next.next.v: {min: 1}}", record(v=["int", "double"], next=["null", "R"])
    ),
    **{f.parent.name: load_contract(f).bundle for f in sorted(EXAMPLES.glob("*/contract.yaml"))},
}
FOREIGN = """\
apiVersion: v3.1.0
version: 2.1
team: {name: Payments EU}
schema:
  - name: Card Payments
    physicalType: topic
    properties:
      - {name: id, logicalType: string, primaryKey: true, required: true, unique: true}
      - {name: amount, physicalType: "decimal(9,2)", logicalTypeOptions: {minimum: 0.10}}
      - {name: holder, logicalType: string, classification: Restricted}
      - {name: code, logicalType: string, logicalTypeOptions: {pattern: "(?=x)", maxLength: 3}}
      - {name: n, logicalType: integer, logicalTypeOptions: {multipleOf: 5, minLength: 1}}
    quality:
      - {type: sql, query: SELECT 1, mustBe: 1}
      - {type: custom, engine: cel, name: odd, implementation: amount > missing}
slaProperties:
  - {property: retention, value: 1, unit: y}
"""


def exported(files):
    return to_odcs(load_bundle(files), "kafka:9092")


def imported(tmp_path, document):
    file = tmp_path / "in.odcs.yaml"
    file.write_text(document if isinstance(document, str) else write_yaml(document))
    result = from_odcs(file)
    return load_bundle(next(iter(result.bundles.values()))), result.left_out


@pytest.mark.parametrize("name", BUNDLES)
def test_a_round_trip_changes_nothing(tmp_path, name):
    before = load_bundle(BUNDLES[name])
    after, left_out = imported(tmp_path, exported(BUNDLES[name]))
    assert (after.spec, after.document, left_out) == (before.spec, before.document, [])
    assert list(after.bundle.items())[1:] == list(before.bundle.items())[1:]


@pytest.mark.parametrize("name", ["every clause", "recursive", "revenue_daily", "views"])
def test_exports_validate(public, name):
    standard = json.loads((public / "odcs/odcs-json-schema-v3.1.0.json").read_text())
    document = yaml.safe_load(write_yaml(exported(BUNDLES[name])))
    jsonschema.Draft201909Validator(standard).validate(document)


def test_the_first_export_format_still_imports():
    result = from_odcs(Path(__file__).parent / "frozen/export-1.odcs.yaml")
    assert load_bundle(result.bundles["orders"]).spec == load_bundle(full_bundle()).spec


def test_native_fields_are_the_only_copy(tmp_path):
    odcs = exported(full_bundle())
    properties = {entry["name"]: entry for entry in odcs["schema"][0]["properties"]}
    properties["total"]["logicalTypeOptions"]["minimum"] = 5
    properties["currency"]["quality"][0]["arguments"]["validValues"] = ["CHF"]
    del properties["lines"]["items"]["properties"][0]["logicalTypeOptions"]
    odcs["schema"][0]["quality"][0]["implementation"] = "total > 1"
    odcs["slaProperties"][0]["value"] = 2
    odcs["team"]["name"], odcs["version"] = "team-new", "3.0.0"
    spec = imported(tmp_path, odcs)[0].spec
    assert (spec.fields["total"].min, spec.fields["currency"].in_) == (5, ["CHF"])
    assert "lines.*.sku" not in spec.fields
    assert spec.rules["shipped_has_time"].check == "total > 1"
    assert spec.service.freshness.within.total_seconds() == 120
    assert (spec.owner, spec.version) == ("team-new", "3.0.0")


def test_a_foreign_file_gives_what_can_be_enforced_and_lists_the_rest(tmp_path):
    contract, left_out = imported(tmp_path, FOREIGN)
    spec = contract.spec
    assert (spec.contract, spec.version, spec.owner) == ("card_payments", "2.1.0", "payments_eu")
    assert (spec.mode, spec.key.equals, spec.retention.published.days) == ("observe", "id", 365)
    assert contract.document["fields"] == {
        "amount": {"min": Decimal("0.10")},
        "holder": {"pii": True},
        "code": {"max_length": 3},
    }
    assert [(note.line, note.keys[-1]) for note in left_out] == [
        *((8, "unique"), (11, "pattern"), (12, "multipleOf"), (12, "minLength"), (14, 0), (15, 1))
    ]


def test_names_keep_their_letters_however_accents_are_encoded(tmp_path):
    text = FOREIGN.replace("holder", "pre\u0301nom").replace("name: code", "name: 2nd код")
    assert list(imported(tmp_path, text)[0].spec.fields) == ["amount", "prénom", "_2nd_код"]


def test_the_standards_examples_import_and_load(public, tmp_path):
    notes = {}
    for file in (public / "odcs").glob("*.odcs.yaml"):
        result = invoke("import", file, "-o", tmp_path / file.name, "--format", "json")
        assert result.exit_code == 0, result.output
        assert load_checked([tmp_path / file.name]).contracts
        notes[file.name.split(".")[0]] = str(json.loads(result.stdout)["not_enforced"])
    assert notes["kafka-schema"] == "[]"
    assert "--schema" in notes["kafka-schemaregistry"]
    assert "invalidValues" in notes["column-validity"]
    assert "uniqueItems" in notes["all-data-types"]
    assert all(word in notes["full-example"] for word in ("rowCount", "price", "roles"))


def test_any_damage_gives_contracts_or_a_contract_error(tmp_path):
    chance = random.Random(1)
    junk = [None, True, -1, "", "x", [], [None], [[1]], {}, {"x": None}]

    def damaged(value, rate):
        if chance.random() < rate:
            return chance.choice(junk)
        if isinstance(value, dict):
            return {key: damaged(item, rate) for key, item in value.items()}
        return [damaged(item, rate) for item in value] if isinstance(value, list) else value

    outcomes = set()
    for document, rate in [(exported(full_bundle()), 0.005)] * 20 + [
        (yaml.safe_load(FOREIGN), 0.03)
    ] * 80:
        try:
            outcomes.add(bool(imported(tmp_path, damaged(document, rate))))
        except ContractError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_an_import_writes_only_within_its_folder_and_overwrites_nothing(tmp_path):
    files = bundle(head=HEAD.replace("orders.avsc", "../../shared/orders.avsc"))
    files["../../shared/orders.avsc"] = files.pop("orders.avsc")
    file, output = tmp_path / "o.odcs.yaml", tmp_path / "a/b"
    assert invoke("export", write(tmp_path / "x/y", files), "-o", file).exit_code == 0
    assert invoke("import", file, "-o", output).exit_code == 0
    assert [path.name for path in output.parent.iterdir()] == ["b"]
    assert load_checked([output]).contracts["orders"].spec.schema_ == ["schemas/0_orders.avsc"]
    (output / "orders/contract.yaml").write_text("# mine")
    assert invoke("import", file, "-o", output).exit_code == 2
    assert (output / "orders/contract.yaml").read_text() == "# mine"


def test_a_contract_is_not_odcs():
    result = invoke("import", EXAMPLES / "orders/contract.yaml")
    assert (result.exit_code, "apiVersion" in result.output) == (2, True)


def test_the_partitioner_survives_a_round_trip(tmp_path):
    files = dict(full_bundle())
    name, text = next(iter(files.items()))
    files[name] = text.replace("equals: order_id", "equals: order_id, partitioner: fnv1a")
    after, left_out = imported(tmp_path, exported(files))
    assert (after.spec.key.partitioner, left_out) == ("fnv1a", [])
