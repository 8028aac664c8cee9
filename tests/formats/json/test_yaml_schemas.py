import json
import subprocess
from pathlib import Path

import pytest

from enforcer.contract.loading import load_bundle
from enforcer.contract.problems import ContractError
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import load_checked_contract
from enforcer.ops.live_schemas import LiveSchema, Pulled
from enforcer.ops.pull import edits
from enforcer.registry.schemas import RegisteredSchema
from tests.support.formats import contract_of, found, obj
from tests.support.gate import findings, rules
from tests.support.processes import invoke

ORDER = """\
# Kept by the shop.
title: Order
type: object
required: [id]
properties:
  id: {type: string, enum: [NO, "1"]}
  total:
    $ref: types/money.yml
"""
MONEY = "type: number\nminimum: 0.10\n"
FLAT = ORDER.replace("$ref: types/money.yml", "type: number")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(*words):
    result = invoke(*words)
    assert result.exit_code == 0, result.output


def git(*words):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *identity, *words], check=True, capture_output=True)


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A repository whose contract is linked to a folder that holds other YAML too."""
    monkeypatch.chdir(tmp_path)
    git("init")
    others = {"Chart.yaml": "apiVersion: v2\ntype: library\n", "job.yaml": "{{ if }}: [\n"}
    write(tmp_path / "schemas", {"order.yaml": ORDER, "types/money.yml": MONEY, **others})
    run("init", "schemas", "--owner", "team-a", "-o", "contracts")
    git("add", ".")
    git("commit", "-m", "Start")
    return Path("contracts/order/contract.yaml")


def test_a_folder_is_drafted_judged_and_released_as_json(shop):
    contract = load_bundle(load_checked_contract(shop).bundle)
    assert sorted(Path(name).name for name in contract.schema_texts) == ["money.yml", "order.yaml"]
    [part] = contract.format.parts(contract.schema)
    judge = ContractJudge(contract)
    assert judge.learn("value", 1, (json.loads(part.text), []))
    assert found(judge, b'\0\0\0\0\1{"id": "NO", "total": 0.1}') == []
    assert found(judge, b'\0\0\0\0\1{"id": "1", "total": 0.09}') == [("json.schema", "total")]


def test_the_gate_sees_an_edit_and_points_at_its_line(shop):
    write(Path("schemas"), {"order.yaml": ORDER.replace('NO, "1"', "NO")})
    [broken] = [
        one
        for one in findings("diff", "contracts", "--against", "HEAD")
        if one["rule"] == "schema.backward"
    ]
    assert (Path(broken["file"]).name, broken["line"]) == ("order.yaml", 6)


def test_odcs_carries_the_files(shop):
    run("export", shop, "-o", "odcs.yaml")
    run("import", "odcs.yaml", "-o", "again")
    again = load_checked_contract(Path("again/order/contract.yaml"))
    assert again.schema.identity == load_checked_contract(shop).schema.identity


def test_a_lone_file_is_compared_and_kept_in_history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git("init")
    write(tmp_path, {"order.yaml": FLAT, "new.yaml": FLAT.replace("[id]", "[id, total]")})
    assert "schema.backward" in rules(findings("diff", "order.yaml", "new.yaml"))
    run("init", "order.yaml", "--owner", "team-a", "-o", "contracts")
    git("add", ".")
    git("commit", "-m", "Start")
    write(tmp_path, {"order.yaml": FLAT + "  note: {type: string}\n"})
    run("bump", "contracts/order/contract.yaml", "--against", "HEAD")
    [past] = load_checked_contract(Path("contracts/order/contract.yaml")).history
    assert (past.file.suffix, past.file.read_text()) == (".yaml", FLAT)


def test_pull_writes_yaml_into_a_yaml_file():
    contract = contract_of("json", {}, schema="o.yaml", files={"o.yaml": FLAT}, wire="confluent")
    assert json.loads(contract.format.parts(contract.schema)[0].text) == contract.schema.document
    new = json.loads(contract.schema.text)
    new["properties"]["on"] = {"enum": ["no", "1.0", 1.5]}
    live = LiveSchema(2, RegisteredSchema(json.dumps(new), kind="JSON"), contract.format.parse(new))
    texts = edits(contract, Pulled(live))
    assert texts["o.yaml"].startswith("# Kept by the shop.\ntitle: Order\n")
    assert load_bundle(contract.bundle | texts).schema.document == new


def test_json_that_is_generated_from_yaml_beside_it_is_no_rival():
    files = {"s/order.yaml": FLAT, "s/order.json": obj(id="string") | {"title": "Order"}}
    for root in ({}, {"root": "Order"}):
        assert (
            contract_of("json", {}, schema="s/", files=files, **root).schema.file.suffix == ".json"
        )


@pytest.mark.parametrize("schema", ["s/o.yaml", "s/"])
@pytest.mark.parametrize(
    ("text", "why"),
    [
        (FLAT.replace("type: number", "type: numbr"), "o.yaml:7: .*did you mean number"),
        (FLAT + "type: string\n", "o.yaml:9: duplicate key"),
        (FLAT + "maximum: .inf\n", "o.yaml:9: JSON has no number"),
        (FLAT + "a: [\n", "o.yaml:.*not valid YAML"),
        ("openapi: 3.1.0\ncomponents: {}\n", "not a JSON Schema"),
    ],
)
def test_a_fault_has_its_line(schema, text, why):
    with pytest.raises(ContractError, match=why):
        contract_of("json", {}, schema=schema, files={"s/o.yaml": text})


def test_an_empty_file_among_several_is_the_one_that_is_named():
    with pytest.raises(ContractError, match=r"a\.yaml:1: the file is empty"):
        contract_of("json", {"type": "object"}, files={"a.yaml": ""})
