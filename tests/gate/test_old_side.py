"""An old side that doesn't load is never a pass, unless the change only mends it."""

import shutil
from pathlib import Path

import pytest

from enforcer.gate.past import open_release
from tests.support.gate import commit, errors, findings, git, replace_in, rules
from tests.support.processes import invoke

TEXT = """enforcer: 1
contract: orders
version: 1.0.0
owner: shop
topics: {ingress: orders.in, published: orders}
schema: orders.avsc
extends: ../../shared.yaml
fields:
  n: {required: true}
"""
AVSC = '{"type": "record", "name": "Order", "fields": [{"name": "n", "type": "long"}]}'
CONTRACT, SCHEMA = Path("all/prod/orders/contract.yaml"), Path("all/prod/orders/orders.avsc")
SHARED, TEAMS = Path("all/shared.yaml"), Path("all/teams.yaml")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    (tmp_path / "shop" / CONTRACT.parent).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "shop")
    CONTRACT.write_text(TEXT)
    SCHEMA.write_text(AVSC)
    SHARED.write_text("consumers: {mart: {team: shop}}\n")
    TEAMS.write_text("shop: {}\n")
    commit(Path())


def gate(path=CONTRACT):
    return findings("diff", path, "--against", "HEAD")


def retype(schema=SCHEMA):
    replace_in(schema, "long", "string")


def test_namesakes_are_told_apart_by_their_files():
    shutil.copytree("all/prod", "all/staging")
    retype(Path("all/staging/orders/orders.avsc"))
    commit(Path())
    assert gate() == []
    shutil.copytree("all", "old")
    retype()
    for path in (CONTRACT, "all/prod"):
        assert "schema.backward" in errors(gate(path))
    assert invoke("bump", CONTRACT).exit_code == 1
    assert errors(findings("diff", "old", CONTRACT))
    shutil.move("all/prod", "all/live")
    assert "schema.backward" in errors(gate("all/live/orders/contract.yaml"))


@pytest.mark.parametrize("path", [CONTRACT, "all"])
@pytest.mark.parametrize(
    ("file", "good", "bad"),
    [
        (CONTRACT, "required: true", "required: true, max_length: 3"),
        (CONTRACT, "1.0.0", "one"),
        (CONTRACT, "fields:", "fields: ["),
        (SCHEMA, "]}", "]"),
        (SHARED, "}}", "}"),
        (SHARED, "team: shop", "team: shop, leaving: 7"),
        (TEAMS, "{}", "{"),
    ],
)
def test_only_a_mend_passes(path, file, good, bad):
    sound = file.read_text()
    replace_in(file, good, bad)
    commit(Path())
    file.write_text(sound)
    assert rules(gate(path)) <= {"diff.no_base"}
    assert not errors(gate(path))
    retype()
    assert "schema.backward" in errors(gate(path))


def test_a_shallow_clone_that_lacks_the_last_sound_version_fails(tmp_path, monkeypatch):
    SCHEMA.write_text("{")
    commit(Path())
    git(tmp_path, "clone", "--depth=1", Path.cwd().as_uri(), "clone")
    monkeypatch.chdir(tmp_path / "clone")
    SCHEMA.write_text(AVSC)
    [refused] = gate()
    assert (refused["severity"], "--deepen" in refused["message"]) == ("error", True)
    assert invoke("bump", CONTRACT).exit_code == 2
    git(Path(), "fetch", "--deepen=100")
    assert not errors(gate())


def test_a_refused_mask_is_not_dropped_as_a_mend():
    replace_in(CONTRACT, "required: true", "required: true, mask: hash")
    commit(Path())
    stored = {"contract.yaml": CONTRACT.read_text(), "orders.avsc": AVSC}
    release = open_release(stored | {"../../shared.yaml": SHARED.read_text()})
    assert (release.spec.fields["n"].mask, list(release.spec.consumers)) == ("hash", ["mart"])
    CONTRACT.write_text(TEXT)
    assert "mask.changed" in errors(gate())


def test_a_moved_catalog_is_compared():
    retype()
    shutil.move("all", "data")
    for path in ("data", "data/prod/orders/contract.yaml"):
        assert "schema.backward" in errors(gate(path))


def test_a_contract_that_is_replaced_in_its_file_or_deleted_while_broken_is_missed():
    CONTRACT.write_text(
        TEXT.replace("orders\n", "sales\n").replace(
            "orders.in, published: orders", "s.in, published: s"
        )
    )
    assert errors(gate()) == {"contract.removed"}
    CONTRACT.write_text(TEXT + "tier: 7\n")
    commit(Path())
    CONTRACT.unlink()
    assert "contract.removed" in errors(gate("all"))


def test_a_broken_policy_is_mended_on_its_own():
    policy = Path("all/policy.yaml")
    policy.write_text("max_waiver: [")
    commit(Path())
    policy.write_text("max_waiver: 7d")
    assert not errors(gate("all"))
    CONTRACT.write_text(TEXT.replace("1.0.0", "1.0.1"))
    assert errors(gate("all")) == {"diff.no_base"}
