"""The gate in a real repository: diff --against, bump, the Action's script and the hooks."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.gate import BASE, commit, errors, findings, git, replace_in, rules
from tests.support.processes import invoke

ROOT = Path(__file__).parents[2]
CONTRACT = Path("contracts/orders/contract.yaml")
SCHEMA = Path("contracts/orders/orders.avsc")
COUPON = '    {"name": "coupon", "type": ["null", "string"], "default": null},\n'
WITH_ENFORCER = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    top = tmp_path / "shop"
    shutil.copytree(BASE, top / "contracts")
    commit(top)
    git(top, "switch", "--create", "change")
    monkeypatch.chdir(top)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    return top


def gate(path="contracts"):
    return findings("diff", path, "--against", "main")


def loosen():
    replace_in(CONTRACT, "[USD, EUR]", "[USD, EUR, CHF]")


def test_from_a_refused_change_to_an_approved_one(repository):
    assert gate() == []

    replace_in(SCHEMA, '"PAID"]', '"PAID", "LOST"]')
    commit(repository)
    [broken] = gate()
    assert (broken["rule"], broken["file"], broken["line"]) == ("schema.forward", str(SCHEMA), 7)
    assert (broken["path"], broken["consumers"]) == ("status", ["ml_churn"])
    assert "successor" in broken["message"]
    assert "sunset" in broken["message"]
    assert invoke("bump", CONTRACT, "--against", "main").exit_code == 1
    assert git(repository, "status", "--porcelain") == ""

    git(repository, "revert", "--no-edit", "HEAD")
    loosen()
    replace_in(SCHEMA, COUPON, "")
    commit(repository)
    found = gate()
    assert errors(found) == {"constraint.loosened", "version.bump", "version.history"}

    [remedy] = [f["message"].split("`")[1] for f in found if f["rule"] == "version.bump"]
    bumped = invoke(*shlex.split(remedy)[1:])
    assert bumped.exit_code == 0
    assert "`accepts: 2.0.0` from finance_mart" in bumped.output
    assert "version: 2.0.0 # raised by `enforcer bump`" in CONTRACT.read_text()
    kept = CONTRACT.parent / "history" / "1.2.3.avsc"
    assert kept.read_text() == (BASE / "orders" / "orders.avsc").read_text()
    commit(repository)
    assert errors(gate()) == {"constraint.loosened"}

    replace_in(CONTRACT, "ml_churn: {", "ml_churn: {accepts: 2.0.0, ")
    replace_in(CONTRACT, "finance_mart: {", "finance_mart: {accepts: 9.0.0, ")
    assert errors(gate()) == {"constraint.loosened"}
    replace_in(CONTRACT, "9.0.0", "2.0.0")
    commit(repository)
    assert not errors(gate())
    assert findings("lint", "contracts") == findings("verify", "contracts") == []

    git(repository, "switch", "main")
    git(repository, "merge", "change")
    replace_in(CONTRACT, "min: 0", "min: -1")
    assert errors(gate()) == {"constraint.loosened", "version.bump"}  # 2.0.0's approval is spent


def test_bump_goes_as_far_as_needed_and_no_further():
    def bumped(*options):
        assert invoke("bump", CONTRACT, *options).exit_code == 0
        return yaml.safe_load(CONTRACT.read_text())["version"]

    assert bumped() == "1.2.3"
    replace_in(CONTRACT, "min: 0", "min: 1")
    assert bumped() == bumped() == "1.2.4"
    replace_in(SCHEMA, COUPON, "")
    assert bumped() == bumped("--from", BASE) == bumped("--level", "patch") == "1.3.0"
    assert yaml.safe_load(CONTRACT.read_text())["history"] == ["history/1.2.3.avsc"]
    assert bumped("--level", "major") == "2.0.0"


def test_bump_keeps_windows_files_and_overwrites_no_history():
    CONTRACT.write_bytes(b"\xef\xbb\xbf" + CONTRACT.read_bytes().replace(b"\n", b"\r\n"))
    before = CONTRACT.read_bytes()
    assert gate() == []
    replace_in(SCHEMA, COUPON, "")
    taken = CONTRACT.parent / "history" / "1.2.3.avsc"
    taken.parent.mkdir()
    taken.write_text('"string"')
    refused = invoke("bump", CONTRACT)
    assert (refused.exit_code, taken.read_text(), CONTRACT.read_bytes()) == (2, '"string"', before)
    taken.unlink()
    invoke("bump", CONTRACT)
    assert CONTRACT.read_bytes().startswith(before.replace(b"1.2.3", b"1.3.0"))


def test_bump_lists_an_old_schema_that_kept_its_own_file():
    SCHEMA.with_name("v2.avsc").write_text(SCHEMA.read_text().replace(COUPON, ""))
    replace_in(CONTRACT, "orders.avsc", "v2.avsc")
    invoke("bump", CONTRACT)
    assert yaml.safe_load(CONTRACT.read_text())["history"] == ["orders.avsc"]


def test_a_changed_shared_type_outside_the_directory_is_seen_and_kept(repository):
    shared = repository / "src" / "status.json"
    shared.parent.mkdir()
    status = {"type": "enum", "name": "Status", "symbols": ["PLACED", "PAID"]}
    replace_in(SCHEMA, json.dumps(status), '"Status"')
    shared.write_text(json.dumps(status | {"default": "PLACED"}))
    replace_in(CONTRACT, "schema: orders.avsc", "schema: [../../src/status.json, orders.avsc]")
    commit(repository)
    replace_in(shared, '"PAID"]', '"PAID", "LOST"]')
    assert "version.history" in errors(findings("diff", "contracts", "--against", "HEAD"))
    invoke("bump", CONTRACT)
    assert not errors(findings("diff", "contracts", "--against", "HEAD"))
    assert "LOST" not in (CONTRACT.parent / "history" / "1.2.3.avsc").read_text()


def test_links_are_followed_at_the_commit_too(repository):
    git(repository, "switch", "main")
    shutil.move("contracts/orders", "élsewhere")
    Path("contracts/orders").symlink_to("../élsewhere")
    Path("contracts/loop").symlink_to(".")
    commit(repository)
    loosen()
    assert errors(gate()) == {"constraint.loosened", "version.bump"}


def test_a_moved_contract_is_still_compared(repository, monkeypatch):
    loosen()
    shutil.move("contracts/orders", "contracts/sales")
    assert "constraint.loosened" in errors(gate())
    monkeypatch.chdir("contracts/sales")
    assert rules(gate("contract.yaml")) == {"constraint.loosened", "version.bump"}


def test_a_deleted_contract_is_named_by_its_path_in_the_repository():
    shutil.rmtree("contracts/orders")
    [removed] = gate()
    assert (removed["rule"], removed["file"]) == ("contract.removed", str(CONTRACT))


def test_a_contract_that_stops_loading_is_not_taken_for_deleted():
    replace_in(CONTRACT, "tier: 1", "tier: [")
    assert rules(gate()) == {"contract.invalid"}


def test_a_directory_that_the_commit_lacks_is_pointed_out():
    shutil.copytree("contracts", "data")
    assert rules(gate("data")) == {"contract.added", "diff.no_base"}


def test_contracts_in_a_submodule_are_never_taken_for_new(repository):
    git(repository, "switch", "main")
    git(repository, "rm", "-r", "--cached", "contracts/orders")
    commit(repository / "contracts" / "orders")
    commit(repository)
    loosen()
    refused = invoke("diff", "contracts", "--against", "main")
    assert (refused.exit_code, "contracts/orders is a submodule" in refused.stderr) == (2, True)
    assert "constraint.loosened" in errors(gate("contracts/orders"))


def test_two_files_are_a_pair_whatever_they_are_called():
    found = findings("diff", "contracts/customers/contract.yaml", CONTRACT)
    assert {"topics.published", "schema.backward"} <= errors(found)


def test_bare_schemas():
    replace_in(SCHEMA, '"PAID"]', '"PAID", "LOST"]')
    assert rules(gate(SCHEMA)) == {"schema.forward"}
    old = BASE / "orders" / "orders.avsc"
    assert errors(findings("diff", old, SCHEMA)) == {"schema.forward"}
    assert not errors(findings("diff", old, SCHEMA, "--compatibility", "backward"))
    assert findings("diff", old, old) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["diff", "contracts", "--against", "origin/main"], "no commit origin/main"),
        (["diff", "contracts", "--against=--help"], "no commit --help"),
        (["diff", "contracts", "--against", "mian"], "did you mean main?"),
        (["diff", "contracts", "main"], "goes after --against"),
        (["bump", CONTRACT.parent, "--from", "contracts/customers"], "of any contract in"),
        (["waive", CONTRACT.parent, "total:min", "--why", "x"], f"did you mean {CONTRACT}?"),
        (["check", CONTRACT.parent, "-"], f"did you mean {CONTRACT}?"),
        (["check", CONTRACT, SCHEMA], "is a schema"),
        (["check", SCHEMA, CONTRACT], "the contract first"),
        (["diff", "..", "--against", "main"], "in no git work tree"),
        (["diff", "contracts"], "give OLD and NEW"),
        (["diff", SCHEMA, CONTRACT], "only with another"),
        (["diff", "contracts/teams.yaml", CONTRACT], "not a contract"),
        (["bump", CONTRACT, "--from", "contracts/customers"], "no valid version of orders"),
        (["verify", "contracts", "--consumer", "ml_chrun"], "did you mean ml_churn?"),
    ],
)
def test_what_cannot_run_says_why(arguments, cause):
    result = invoke(*arguments)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.output


def test_a_repository_without_commits_is_told_to_commit(repository):
    shutil.rmtree(repository / ".git")
    git(repository, "init")
    assert "Commit the old version first" in invoke("bump", CONTRACT).stderr


def test_a_consumer_verifies_its_own_reader_from_its_own_repository(tmp_path):
    reader = tmp_path / "mine.avsc"
    fields = [{"name": "currency", "type": "string"}, {"name": "vat", "type": "int"}]
    reader.write_text(json.dumps({"type": "record", "name": "Order", "fields": fields}))
    [found] = findings("verify", "contracts", "--consumer", "finance_mart", "--schema", reader)
    assert (found["rule"], found["file"], found["path"]) == ("verify.reader", str(reader), "vat")


def test_the_action_fetches_its_base_into_a_shallow_clone(repository, tmp_path):
    loosen()
    commit(repository)
    git(tmp_path, "clone", "--depth=1", repository.as_uri(), "checkout")
    summary = tmp_path / "summary.md"
    variables = {"CONTRACTS": "contracts\n", "AGAINST": "main", "RUNNER_TEMP": str(tmp_path)}
    done = subprocess.run(
        [ROOT / "deploy" / "action" / "gate.sh"],
        cwd=tmp_path / "checkout",
        env=os.environ | WITH_ENFORCER | variables | {"GITHUB_STEP_SUMMARY": str(summary)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    assert f"::error file={CONTRACT},line=18,title=constraint.loosened::" in done.stdout
    assert "enforcer lint: no findings" in summary.read_text()
    assert "| error | constraint.loosened |" in summary.read_text()


def test_the_hooks_refuse_a_commit(repository):
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    script = repository / ".git" / "hooks" / "pre-commit"
    lines = [f"{hook['entry']} {shlex.join(hook['args'])}" for hook in hooks]
    script.parent.mkdir(exist_ok=True)
    script.write_text(
        "\n".join(["#!/bin/sh -e", f"PATH={shlex.quote(WITH_ENFORCER['PATH'])}", *lines])
    )
    script.chmod(0o755)
    git(repository, "update-ref", "refs/remotes/origin/main", "main")
    loosen()
    with pytest.raises(subprocess.CalledProcessError) as refused:
        commit(repository)
    assert "constraint.loosened" in refused.value.stderr
