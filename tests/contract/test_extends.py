import json
import shutil
import subprocess
from datetime import date, timedelta

import pytest
from click.testing import CliRunner

from enforcer.cli.main import main
from enforcer.contract.catalog import load_catalog, survey_catalog
from enforcer.contract.loading import load_bundle, load_contract
from enforcer.contract.problems import ContractError
from enforcer.relay.reload.file_watcher import ContractFiles

SCHEMA = {
    "type": "record",
    "name": "Row",
    "fields": [{"name": "qty", "type": "int"}, {"name": "email", "type": "string"}],
}
SHARED = """\
owner: shop
tier: 2
fields:
  qty: {min: 1, max: 9}
  email: {mask: redact}
consumers:
  mart: {team: shop, schema: readers/mart.avsc}
"""
OWN = """\
enforcer: 1
extends: ../../shared.yaml
contract: orders
version: 1.0.0
topics: {ingress: orders.in, published: orders}
schema: row.avsc
"""


@pytest.fixture
def file(tmp_path):
    """The shared file lies outside the contracts' directory."""
    for name, text in {
        "shared.yaml": SHARED,
        "readers/mart.avsc": json.dumps(SCHEMA),
        "contracts/teams.yaml": "shop: {}\n",
        "contracts/orders/contract.yaml": OWN,
        "contracts/orders/row.avsc": json.dumps(SCHEMA),
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path / "contracts/orders/contract.yaml"


def run(*arguments):
    return CliRunner().invoke(main, [str(one) for one in arguments])


def commit(folder):
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.com commit -qmx"):
        subprocess.run(["git", "-C", folder, *command.split()], check=True)


def test_the_contract_wins_and_mappings_merge(file):
    file.write_text(OWN + "tier: 1\nfields:\n  qty: {max: 5}\nconsumers:\n")
    contract = load_contract(file)
    assert (contract.spec.owner, contract.spec.tier) == ("shop", 1)
    assert contract.spec.fields["qty"].constraints() == {"min": 1, "max": 5}
    assert contract.mask_of("email") == "redact"
    assert contract.spec.consumers["mart"].schema_ == ["../../readers/mart.avsc"]


def test_a_bundle_carries_the_shared_files_in_any_order(file, tmp_path):
    contract = load_contract(file)
    again = load_bundle(dict(sorted(contract.bundle.items())))
    assert (again.spec, again.digest) == (contract.spec, contract.digest)
    (tmp_path / "shared.yaml").write_text(SHARED.replace("9", "8"))
    assert load_contract(file).digest != contract.digest


@pytest.mark.parametrize(
    ("shared", "said"),
    [
        (None, "contract.yaml:2: extends: ../../shared.yaml: no such file"),
        ("extends: shared.yaml", "leads back to a file that extends it"),
        ("extends: [a.yaml]", "expected one YAML file"),
        ("version: 1.0.0", "shared.yaml:1: version: belongs to one contract"),
        ("- owner", "shared.yaml:1: a shared file is a YAML mapping"),
        ("owner: shop\nowner: b", "shared.yaml:2: duplicate key"),
        ("owner: shop\nfields:\n  qyt: {min: 1}", "did you mean qty? (from ../../shared.yaml:3)"),
    ],
)
def test_a_fault_names_the_file_that_has_it(file, tmp_path, shared, said):
    (tmp_path / "shared.yaml").unlink()
    if shared:
        (tmp_path / "shared.yaml").write_text(shared)
    with pytest.raises(ContractError) as refused:
        load_contract(file)
    [problem] = refused.value.problems
    assert said in str(problem)
    assert problem.contract == "orders"


def test_a_shared_file_in_the_catalog_is_no_contract_while_one_extends_it(file, tmp_path):
    (tmp_path / "contracts/base.yaml").write_text("enforcer: 1\nextends: ../shared.yaml\n")
    assert survey_catalog([tmp_path / "contracts"])[1]
    file.write_text(OWN.replace("../../shared", "../base").replace("enforcer: 1\n", ""))
    assert load_catalog([tmp_path / "contracts"]).contracts["orders"].spec.tier == 2


def test_the_gate_compares_merged_contracts_and_bump_edits_the_contract(file, tmp_path):
    (tmp_path / "shared.yaml").write_text("extends: far/base.yaml\n")
    (tmp_path / "far").mkdir()
    (tmp_path / "far/base.yaml").write_text(SHARED.replace("readers/", "../readers/"))
    commit(tmp_path)
    (tmp_path / "shared.yaml").write_text(SHARED)
    assert run("diff", tmp_path / "contracts", "--against", "HEAD").exit_code == 0
    (tmp_path / "shared.yaml").write_text(SHARED.replace("9", "8"))
    compared = run("diff", tmp_path / "contracts", "--against", "HEAD")
    assert compared.exit_code == 1
    assert "qty:max changes from 9 to 8" in compared.output
    assert run("bump", file, "--against", "HEAD").exit_code == 0
    assert file.read_text() == OWN.replace("1.0.0", "1.0.1")


def another_table(file, name):
    other = file.parent.with_name(name) / file.name
    shutil.copytree(file.parent, other.parent)
    other.write_text(OWN.replace("orders", name))
    return other


@pytest.mark.parametrize("given", [[""], ["orders/contract.yaml", "items/contract.yaml", "items"]])
def test_one_bump_serves_all_that_share_a_file(file, tmp_path, given):
    items = another_table(file, "items")
    commit(tmp_path)
    added = another_table(file, "refunds")
    (tmp_path / "shared.yaml").write_text(SHARED.replace("9", "8"))
    bumped = run("bump", *(tmp_path / "contracts" / path for path in given))
    assert (bumped.exit_code, bumped.output.count("1.0.0 -> 1.0.1")) == (0, 2)
    versions = [load_contract(one).spec.version for one in (file, items, added)]
    assert list(map(str, versions)) == ["1.0.1", "1.0.1", "1.0.0"]
    assert run("diff", tmp_path / "contracts", "--against", "HEAD").exit_code == 0


def test_one_breaking_change_stops_the_bump_of_all(file, tmp_path):
    items = another_table(file, "items")
    commit(tmp_path)
    (tmp_path / "shared.yaml").write_text(SHARED.replace("9", "8"))
    (file.parent / "row.avsc").write_text(json.dumps(SCHEMA).replace('"int"', '"double"'))
    assert run("bump", items, file).exit_code == 1
    assert "one contract at a time" in run("bump", items, file, "--break", "why").output
    assert "must be a directory" in run("bump", items, file, "--from", file).output
    assert (file.read_text(), items.read_text()) == (OWN, OWN.replace("orders", "items"))


def test_waive_keeps_inherited_waivers(file, tmp_path):
    until = date.today() + timedelta(days=3)
    waiver = f"waivers: [{{rule: 'qty:min', until: {until}, by: shop, why: returns}}]\n"
    (tmp_path / "shared.yaml").write_text(SHARED + waiver)
    assert run("waive", file, "qty:max", "--why", "bulk").exit_code == 0
    assert [one.rule for one in load_contract(file).spec.waivers] == ["qty:min", "qty:max"]


def test_the_relay_notices_an_edit_to_a_shared_file(file, tmp_path, monkeypatch):
    monkeypatch.setattr("enforcer.relay.reload.file_watcher.CPU_SHARE", 1e9)
    files = ContractFiles([tmp_path / "contracts"])
    (tmp_path / "shared.yaml").write_text(SHARED.replace("tier: 2", "tier: 3 "))
    assert any(files.refresh() for _ in range(3))
    assert files.catalog.contracts["orders"].spec.tier == 3


def test_odcs_carries_the_merged_contract(file, tmp_path):
    file.write_text(OWN + "cdc: debezium\nunlisted_fields: remove\n")
    assert run("export", file, "--format", "odcs", "-o", tmp_path / "o.yaml").exit_code == 0
    assert run("import", tmp_path / "o.yaml", "-o", tmp_path / "back").exit_code == 0
    [back] = (tmp_path / "back").rglob("contract.yaml")
    elsewhere = {"consumers": {}}  # its reader schema moves into the contract's folder
    ours, theirs = (load_contract(one).spec.model_copy(update=elsewhere) for one in (file, back))
    assert ours == theirs
    assert not load_contract(back).shared_files
