"""A Maven-shaped repository, whose schemas are in several files or are generated."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import enforcer
from enforcer.contract.loading import load_contract
from tests.support.gate import commit, errors, findings, git, replace_in
from tests.support.judging import record
from tests.support.processes import invoke

SOURCES, GENERATED = Path("src/main/avro"), Path("target/generated-sources/avro")
CONTRACT = Path("contracts/order/contract.yaml")
PACKER = Path(__file__).parents[2] / "deploy/helm/contract_values.py"
SHOP = {"namespace": "shop"}
TYPES = {
    "Address": record("Address", city="string", zip="string"),
    "Order": record(
        "Order", id="string", to="Address", ref=("string", {"confluent:tags": ["PII"]})
    ),
    "Refund": record("Refund", id="string"),
    "Unused": {"type": "enum", "name": "Unused", "symbols": ["A"]},
}


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".gitignore").write_text("target/\n")
    Path("pom.xml").write_text("<project/>")
    commit(tmp_path)


def build(folder, **changed):
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "shop").mkdir(parents=True)
    for name, schema in (TYPES | changed).items():
        (folder / "shop" / f"{name}.avsc").write_text(json.dumps(schema | SHOP, indent=1))


def init(*arguments):
    result = invoke("init", *arguments)
    assert result.exit_code == 0, result.output


def test_from_init_through_a_refused_change_to_a_release(site):
    def live(command, *arguments):
        return site.report(command, *arguments, "--against", "live")["findings"]

    def publish(status):
        return site.report("publish", "contracts", status=status)

    shutil.rmtree(site.file.parent)
    (site.directory / "teams.yaml").unlink()
    build(GENERATED)
    init(GENERATED, "--root", "Order", "--name", "order", "--topic", site.name, "--owner", "shop")
    assert not errors(findings("lint", "contracts"))
    commit(Path())
    assert {f["rule"] for f in live("diff", "contracts")} == {"contract.added", "diff.no_base"}
    publish(0)
    assert live("diff", "contracts") == []

    build(GENERATED, Address=record("Address", city="string", zip="string", floor="int"))
    [blind] = findings("diff", "contracts", "--against", "HEAD")
    assert (blind["rule"], blind["severity"]) == ("diff.no_base", "error")
    assert "--against live" in blind["message"]
    assert "--against live" in invoke("bump", CONTRACT).stderr
    [refused] = live("diff", "contracts")
    assert (refused["rule"], refused["path"]) == ("schema.backward", "to.floor")
    assert Path(refused["file"]).resolve() == (GENERATED / "shop/Address.avsc").resolve()
    assert 'Give it a `"default"`' in refused["message"]
    assert "--against live --break" in refused["message"]
    publish(1)

    floor = ("Floor", {"default": {"n": 0}})
    address = record("Address", city="string", zip="string", floor=floor)
    build(GENERATED, Address=address, Floor=record("Floor", n="int"))
    assert errors(live("diff", "contracts")) == {"version.bump", "version.history"}
    assert "1.0.0 -> 1.1.0" in site.run("bump", CONTRACT, "--against", "live").stdout
    assert not errors(live("diff", "contracts"))
    commit(Path())
    publish(0)
    assert live("diff", "contracts") == []
    assert len(site.releases()) == 2

    # Another repository's contracts are not missing from this one, but its own are.
    build(SOURCES)
    init(SOURCES, "--root", "Refund", "-o", "elsewhere")
    assert [f["rule"] for f in live("diff", "elsewhere")] == ["contract.added"]
    init(SOURCES, "--root", "Refund")
    shutil.rmtree(CONTRACT.parent)
    assert {f["rule"] for f in live("diff", "contracts")} == {"contract.added", "contract.retired"}


def test_the_gate_guards_the_original_and_points_at_the_edited_file():
    build(SOURCES)
    init(SOURCES / "shop/Order.avsc", SOURCES / "shop/Address.avsc")
    assert not list(Path("contracts").rglob("*.avsc"))
    commit(Path())
    build(SOURCES, Address=record("Address", zip="string"))
    [found] = findings("diff", "contracts", "--against", "HEAD")
    assert (found["rule"], found["file"]) == ("schema.forward", f"{SOURCES}/shop/Address.avsc")
    packed = subprocess.run([sys.executable, PACKER, "contracts"], capture_output=True, text=True)
    assert (packed.returncode, "Address.avsc, which is outside" in packed.stderr) == (1, True)


def test_avro_idl_is_told_how_to_come_in():
    Path("order.avdl").write_text("protocol Shop {}")
    for command in (["init"], ["diff", "order.avdl"]):
        assert "idl2schemata" in invoke(*command, "order.avdl").stderr


def test_a_schema_that_is_committed_late_only_warns():
    build(SOURCES)
    init(SOURCES, "--root", "Order")
    git(Path(), "add", "contracts")
    git(Path(), "commit", "--message=Forget the schemas")
    assert errors(findings("diff", "contracts", "--against", "HEAD")) == {"diff.no_base"}
    git(Path(), "add", "src")
    assert errors(findings("diff", "contracts", "--against", "HEAD")) == set()


def test_a_branch_called_live_is_still_a_commit():
    build(SOURCES)
    init(SOURCES)
    commit(Path())
    git(Path(), "branch", "live")
    replace_in(SOURCES / "shop/Refund.avsc", '"string"', '"int"')
    assert "schema.forward" in errors(findings("diff", "contracts", "--against", "live"))


def test_unrelated_schemas_each_get_a_draft_or_are_one_topics_types():
    build(SOURCES)
    refused = invoke("init", SOURCES, "--topic", "orders")
    assert (refused.exit_code, "(Order.avsc, Refund.avsc)" in refused.stderr) == (2, True)
    init(*SOURCES.rglob("*.avsc"), "--copy")
    assert {
        file.relative_to("contracts").as_posix() for file in Path("contracts").rglob("*.avsc")
    } == {
        "order/Order.avsc",
        "order/Address.avsc",
        "refund/Refund.avsc",
    }
    init(SOURCES, "--topic", "events", "--root", "Order", "--root", "Refund")
    written = yaml.safe_load(Path("contracts/events/contract.yaml").read_text())
    assert (written["schema"], written["root"]) == ("../../src/main/avro/", ["Order", "Refund"])


def test_a_tagged_field_is_never_printed():
    build(SOURCES)
    init(SOURCES, "--root", "Order")
    order = {"id": "a", "to": {"city": "", "zip": ""}, "ref": 4111111111111111}
    [violation] = enforcer.Judge.from_file(CONTRACT).check_record(order).violations
    assert (violation.path, "4111" in violation.observed) == ("ref", False)


@pytest.mark.parametrize("inside", [True, False])
def test_a_folder_of_schemas_survives_odcs(inside):
    build(CONTRACT.parent / "schemas" if inside else SOURCES)
    init(CONTRACT.parent / "schemas" if inside else SOURCES, "--root", "Order")
    assert invoke("export", CONTRACT, "--format", "odcs", "-o", "order.odcs").exit_code == 0
    assert invoke("import", "order.odcs", "-o", "back").exit_code == 0
    before, after = load_contract(CONTRACT), load_contract("back/order/contract.yaml")
    assert after.schema.identity == before.schema.identity
    assert (after.spec == before.spec) == inside
