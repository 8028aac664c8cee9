"""A draft that was only ever observed may be corrected freely, and nothing else passes for one."""

import json
import shutil

import pytest

from enforcer.contract.loading import load_contract
from enforcer.registry.client import LEVEL, Registry
from enforcer.relay.reload import validation
from tests.support import kafka, orders
from tests.support.gate import commit, errors, findings, git, replace_in, rules, write_catalog
from tests.support.processes import invoke
from tests.support.site import found

OBSERVED = {"mode": "observe"}
# A break, a weakening and another key.
CORRECTION = {"avro/order_id": {"type": "boolean"}, "fields/total/min": None, "key": None}
REFUSED = {"schema.backward", "constraint.loosened", "key.loosened"}


def merge(folder, *edits):
    write_catalog(folder, *edits)
    commit(folder.parent)


def verdict(folder):
    return errors(findings("diff", folder, "--against", "HEAD"))


@pytest.mark.parametrize("mode", ["observe", "paused", "enforce"])
def test_a_draft_is_corrected_with_a_patch(tmp_path, mode):
    folder = tmp_path / "contracts"
    merge(folder, OBSERVED)
    merge(folder, OBSERVED, {"purpose": "Orders."})
    write_catalog(folder, CORRECTION, {"mode": mode})
    assert verdict(folder) == {"version.bump"}
    assert invoke("bump", folder).exit_code == 0
    spec = load_contract(folder / "orders/contract.yaml").spec
    assert (spec.version, spec.history, spec.breaking) == ("1.2.4", [], None)
    said = findings("diff", folder, "--against", "HEAD")
    assert (errors(said), "draft.corrected" in rules(said)) == (set(), True)


@pytest.mark.parametrize("earlier", [{}, {"mode": "enforce"}, {"mode": "paused"}])
def test_a_spell_of_observing_makes_no_draft(tmp_path, earlier):
    folder = tmp_path / "contracts"
    merge(folder, OBSERVED)
    merge(folder, earlier)
    merge(folder, OBSERVED)
    merge(folder, OBSERVED, {"purpose": "Orders."})
    write_catalog(folder, OBSERVED, CORRECTION)
    assert verdict(folder) >= REFUSED
    assert invoke("bump", folder).exit_code == 1


def test_nor_does_moving_and_renaming_it(tmp_path):
    folder = tmp_path / "contracts"
    merge(folder)
    merge(folder, OBSERVED)
    shutil.rmtree(folder)
    folder, renamed = tmp_path / "elsewhere", OBSERVED | {"contract": "sales"}
    merge(folder, renamed)
    write_catalog(folder, renamed, CORRECTION)
    assert verdict(folder) >= REFUSED


def test_nor_does_a_shared_file(tmp_path):
    folder, shared = tmp_path / "contracts", {"extends": "../../shared.yaml"}
    for mode in ("enforce", "observe"):
        (tmp_path / "shared.yaml").write_text(f"mode: {mode}\n")
        merge(folder, shared)
    write_catalog(folder, shared, CORRECTION)
    assert verdict(folder) >= REFUSED


def test_in_a_shallow_clone_the_version_tells(tmp_path):
    folder = tmp_path / "origin/contracts"
    folder.parent.mkdir()
    draft, accepts = {"customers": OBSERVED}, {"team": "team-ml", "accepts": "2.0.0"}
    terms = {"version": "0.3.0", "consumers": {"ml_churn": accepts}}
    merge(folder, draft, terms)
    write_catalog(folder, draft, terms, OBSERVED, {"version": "1.0.0"})
    assert "mode.observe" in verdict(folder)
    assert invoke("bump", folder).exit_code == 0
    assert (load_contract(folder / "orders/contract.yaml").spec.version) == "2.0.0"
    assert not verdict(folder)
    commit(folder.parent)

    git(tmp_path, "clone", "--depth=1", folder.parent.as_uri(), "clone")
    folder = tmp_path / "clone/contracts"
    corrected = {"customers": {"wire": "glue", "version": "9.0.0"}}
    write_catalog(folder, draft, terms, OBSERVED, CORRECTION, corrected, {"version": "2.0.1"})
    said = findings("diff", folder, "--against", "HEAD")
    assert "schema.backward" in errors(said)
    assert rules([one for one in said if "customers" in one["file"]]) == {"draft.corrected"}


def retype(site, kind):
    schema = orders.schema()
    schema["fields"].append({"name": "guess", "type": kind})
    (site.file.parent / "orders.avsc").write_text(json.dumps(schema))


def offer(site):
    contracts = [load_contract(site.file)]
    review = validation.review(site.cluster, contracts, has_registry=True)
    validation.store(site.cluster, review, contracts)
    return review.refusals.get(site.name)


def test_a_relay_takes_corrections_until_it_has_enforced(site):
    kafka.create_topics(site.bootstrap, site.ingress, site.published, site.dead_letter)
    site.edit(version="1.0.0", mode="observe", fields={"email": {"mask": "redact"}})
    retype(site, "boolean")
    assert offer(site) is None
    replace_in(site.file, "mask: redact", "pii: true")
    for kind, mode in (("int", "observe"), ("string", "enforce"), ("string", "observe")):
        site.edit(mode=mode)
        retype(site, kind)
        assert offer(site) is None
    site.edit(purpose="Orders.")
    assert offer(site) is None
    retype(site, "boolean")  # nor is the first guess a schema to revert to
    assert "schema.backward" in offer(site)


def test_publish_takes_corrections_until_it_has_released_more_than_a_draft(site):
    for patch, (kind, mode) in enumerate([("boolean", "observe"), ("int", "observe")]):
        site.edit(version=f"1.0.{patch}", mode=mode)
        retype(site, kind)
        site.publish()
    site.edit(version="1.0.2", mode="paused")
    retype(site, "string")
    site.publish()
    site.edit(version="1.0.3", mode="observe")
    site.publish("--force", "To dodge the approvals.")
    site.edit(version="1.0.4")
    retype(site, "boolean")
    assert "schema.backward" in found(site.publish("--dry-run", status=1))


def test_publish_knows_what_relays_have_enforced(site):
    site.edit(version="1.0.0", mode="observe")
    retype(site, "boolean")
    site.publish()
    for mode in ("enforce", "observe"):
        site.edit(mode=mode)
        assert offer(site) is None
    site.edit(version="1.0.1")
    retype(site, "int")
    assert "schema.backward" in found(site.publish("--dry-run", status=1))


@pytest.mark.parametrize("level", ["set", "keep"])
def test_a_correction_must_still_fit_what_producers_registered(site, level):
    orders.register(site.registry, f"{site.published}-value")
    Registry(site.registry).configure(f"{site.published}-value", {LEVEL: "BACKWARD"})
    site.edit(version="1.0.0", mode="observe", tier=2, layer="silver")
    site.edit(registry={"compatibility": level})
    site.publish()
    schema = orders.schema()
    schema["fields"].append({"name": "guess", "type": "string"})
    (site.file.parent / "orders.avsc").write_text(json.dumps(schema))
    site.edit(version="1.0.1", mode="paused")
    assert "release.subject" in found(site.publish("--dry-run", status=1))
