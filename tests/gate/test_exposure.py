"""The gate and the relay agree on which edits publish more of a masked field."""

import pytest

from enforcer import clock
from enforcer.contract.policy import Policy
from enforcer.gate.changes import Comparison, changes_between
from enforcer.gate.diff import diff_contracts, needed_level, unapproved_exposures
from tests.support.judging import contract, record

TEXT = ["null", "string"]
ROW = record(id="string", email=TEXT, phone=TEXT)
SHORT = record(id="string", phone=TEXT)
RENAMED = record(id="string", mail=TEXT, phone=TEXT)
ALIASED = record(id="string", mail=TEXT, phone=TEXT)
ALIASED["fields"][1]["aliases"] = ["email"]
PHONE = {"phone": {"mask": "redact"}}
FORWARD = {"schema": SHORT, "fields": PHONE, "unlisted_fields": "forward"}


def masked(mask, name="email"):
    return {"fields": PHONE | {name: {"mask": mask}}}


def waived(until):
    return {"waivers": [{"rule": "key.exposes", "until": until, "by": "team-a", "why": "Keys."}]}


def version(clauses, number="1.0.0", **accepts):
    consumers = {"mart": {"team": "team-b", **accepts}}
    clauses = {"schema": ROW, **masked("redact"), **clauses}
    return contract(**clauses, version=number, consumers=consumers)


EXPOSING = {
    "every mask deleted": ({}, {"fields": {}}),
    "only pii": ({}, {"fields": PHONE | {"email": {"pii": True}}}),
    "redact to hash": ({}, masked("hash")),
    "remove to redact": (masked("remove"), {}),
    "forward": ({}, {"unlisted_fields": "forward"}),
    "dropped": ({}, {"schema": SHORT, "fields": PHONE}),
    "renamed": ({}, {"schema": RENAMED, "fields": PHONE}),
    "aliased": ({}, {"schema": ALIASED, "fields": PHONE}),
    "waived": ({}, waived("2027-01-20")),
    "waived for longer": (waived("2027-01-20"), waived("2027-01-21")),
    "history cut": (FORWARD | {"history": [ROW]}, FORWARD),
    "key schema dropped": ({"key_schema": record("K", email="string")}, {}),
}
HARMLESS = {
    "unchanged": ({}, {}),
    "a first mask": ({"fields": {}}, {}),
    "hash to redact": (masked("hash"), {}),
    "unlisted fields removed": ({}, {"unlisted_fields": "remove"}),
    "the mask follows an alias": ({}, {"schema": ALIASED, **masked("redact", "mail")}),
    "a waiver shortened": (waived("2027-01-21"), waived("2027-01-20")),
}


@pytest.mark.parametrize("name", EXPOSING)
def test_an_exposure_takes_a_major_bump_and_approval(name):
    before, after = EXPOSING[name]
    old = version(before)
    for new in (version(after), version(after, "2.0.0"), version(after, "1.1.0", accepts="2.0.0")):
        refused = unapproved_exposures(old, new)
        assert refused
        assert set(refused) <= set(diff_contracts(old, new))
        assert (
            needed_level(changes_between(Comparison(old, new, Policy(), clock.today()))) == "major"
        )
    assert unapproved_exposures(old, version(after, "2.0.0", accepts="2.0.0")) == []


@pytest.mark.parametrize("name", HARMLESS)
def test_publishing_no_more_is_no_exposure(name):
    assert unapproved_exposures(*map(version, HARMLESS[name])) == []
