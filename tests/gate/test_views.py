"""Every route by which an audience comes to see more takes the approval of dropping a mask."""

import pytest

from enforcer import clock
from enforcer.contract.policy import Policy
from enforcer.gate.diff import diff_catalogs, diff_contracts, unapproved_exposures
from enforcer.gate.past import open_file
from tests.support.judging import contract, contract_file, record

TEXT = ["null", "string"]
ROW = record(id="string", email=TEXT, born=TEXT)
RENAMED = record(id="string", email=TEXT, birthday=TEXT)
ALIASED = record(id="string", email=TEXT, birthday=TEXT)
ALIASED["fields"][2]["aliases"] = ["born"]
WIDER = record(id="string", email=TEXT, born=TEXT, ssn=TEXT)
WIDER["fields"][3]["default"] = None
SUPPORT = {"topic": "c.support", "unmask": ["email"]}
PARTNERS = {"topic": "c.partners", "mask": {"born": "remove"}}
FIELDS = {"email": {"mask": "redact"}}
READERS = {"mart": {}, "desk": {"view": "support"}, "shop": {"view": "partners"}}
ONLY_A_VIEW_MASKS = {
    "fields": {},
    "views": {"support": {"topic": "c.support"}, "partners": PARTNERS},
}


def views(**changed):
    return {"views": {"support": SUPPORT, "partners": PARTNERS} | changed}


def readers(**changed):
    return {"consumers": READERS | changed}


def clauses(edit, number="1.0.0", **accepts):
    whole = {"schema": ROW, "fields": FIELDS, "headers": {"user": {"mask": "redact"}}}
    whole |= {**views(), **readers(), **edit, "version": number}
    entries = whole["consumers"].items()
    return whole | {"consumers": {n: {"team": "team-b", **one, **accepts} for n, one in entries}}


def version(edit, number="1.0.0", **accepts):
    return contract(**clauses(edit, number, **accepts))


def published(topic):
    return {"topics": {"ingress": "c.in", "published": topic, "dead_letter": "c.dlq"}}


WAIVED = {"waivers": [{"rule": "key.exposes", "until": "2099-01-01", "by": "team-a", "why": "K."}]}
EXPOSING = {
    "a new view unmasks": views(more={"topic": "c.more", "unmask": ["email"]}),
    "a new view hashes what was redacted": views(more={"topic": "m", "mask": {"email": "hash"}}),
    "unmask added": views(partners=PARTNERS | {"unmask": ["email"]}),
    "a header unmasked": views(partners=PARTNERS | {"unmask": ["headers.user"]}),
    "a view's mask dropped": views(partners={"topic": "c.partners"}),
    "a view's mask eased": views(partners=PARTNERS | {"mask": {"born": "hash"}}),
    "an inherited mask dropped": {"fields": {}, **views(support={"topic": "c.support"})},
    "topics swapped": views(
        support=SUPPORT | {"topic": "c.partners"}, partners=PARTNERS | {"topic": "c.support"}
    ),
    "names swapped": views(support=PARTNERS, partners=SUPPORT),
    "renamed, and its mask dropped": {
        "views": {"support": SUPPORT, "allies": {"topic": "c.partners"}},
        **readers(shop={"view": "allies"}),
    },
    "a clear view on another topic": views(support=SUPPORT | {"topic": "c.other"}),
    "a clear view on the published topic": published("d") | views(support=SUPPORT | {"topic": "c"}),
    "a view's topic is published": published("c.partners")
    | views(partners=PARTNERS | {"topic": "d"}),
    "a field renamed": {"schema": RENAMED, **views(partners={"topic": "c.partners"})},
    "a field aliased": {"schema": ALIASED, **views(partners={"topic": "c.partners"})},
    "a new field unmasked": {
        "schema": WIDER,
        "fields": FIELDS | {"ssn": {"mask": "remove"}},
        **views(support=SUPPORT | {"unmask": ["email", "ssn"]}),
    },
    "a consumer moves to a clear view": readers(mart={"view": "support"}),
    "a consumer leaves a strict view": readers(shop={}),
    "a consumer joins a clear view": readers(spy={"view": "support"}),
    "another team": readers(desk={"view": "support", "team": "team-c"}),
    "another group": readers(desk={"view": "support", "group": "analytics"}),
    "another principal": readers(desk={"view": "support", "principal": "User:analytics"}),
}
HARMLESS = {
    "a new view with the published masks": views(more={"topic": "c.more"}),
    "unmask dropped": views(support={"topic": "c.support"}),
    "renamed": {"views": {"help": SUPPORT, "partners": PARTNERS}, **readers(desk={"view": "help"})},
    "the mask follows an alias": {
        "schema": ALIASED,
        **views(partners=PARTNERS | {"mask": {"birthday": "remove"}}),
    },
    "a new field masked everywhere": {
        "schema": WIDER,
        "fields": FIELDS | {"ssn": {"mask": "hash"}},
    },
    "a consumer joins a strict view": readers(other={"view": "partners"}),
    "a consumer moves to a strict view": readers(desk={"view": "partners"}),
    "a consumer of a clear view lists its reads": readers(
        desk={"view": "support", "reads": ["id"]}
    ),
}
ROUTES = {name: ({}, edit) for name, edit in EXPOSING.items()} | {
    "forward": (ONLY_A_VIEW_MASKS, ONLY_A_VIEW_MASKS | {"unlisted_fields": "forward"}),
    "keys": (ONLY_A_VIEW_MASKS | {"headers": {}}, ONLY_A_VIEW_MASKS | {"headers": {}} | WAIVED),
}


@pytest.mark.parametrize("name", ROUTES)
def test_seeing_more_takes_a_major_bump_and_every_readers_approval(name):
    before, after = ROUTES[name]
    old = version(before)
    for new in (version(after), version(after, "2.0.0"), version(after, "1.1.0", accepts="2.0.0")):
        refused = unapproved_exposures(old, new)
        assert {finding.consumers for finding in refused} == {("desk", "mart", "shop")}
        assert set(refused) <= set(diff_contracts(old, new))
    assert unapproved_exposures(old, version(after, "2.0.0", accepts="2.0.0")) == []


@pytest.mark.parametrize("name", HARMLESS)
def test_seeing_no_more_is_no_exposure(name):
    assert unapproved_exposures(version({}), version(HARMLESS[name])) == []


def test_a_change_that_audiences_share_is_told_once():
    [found] = unapproved_exposures(version({}), version(EXPOSING["an inherited mask dropped"]))
    assert "on the published topic and in the view partners, the mask of email" in found.message


@pytest.mark.parametrize(
    ("edit", "affected"),
    [
        ({"fields": {"email": {"mask": "remove"}}}, ("mart", "shop")),
        (HARMLESS["unmask dropped"], ("desk",)),
        (
            views(partners=PARTNERS | {"mask": {"born": "remove", "headers.user": "remove"}}),
            ("shop",),
        ),
        (published("d"), ("mart",)),
    ],
)
def test_only_the_consumers_of_the_topics_that_change_are_affected(edit, affected):
    found = diff_contracts(version({}), version(edit, "2.0.0"))
    assert [one.consumers for one in found if one.severity == "error"] == [affected]


def test_a_new_consumer_is_told_with_the_pii_that_it_sees():
    [found] = diff_contracts(version({}), version(readers(other={}), "1.0.1"))
    assert "of the published topic, which has [born] in clear" in found.message


def test_a_contract_that_keeps_only_a_views_topic_is_not_new():
    edit = {"contract": "d", "topics": {"ingress": "d.in", "published": "d"}}
    new = version(edit | EXPOSING["unmask added"])
    found = diff_catalogs({"c": version({})}, {"d": new}, Policy(), clock.today())
    assert "mask.changed" in {finding.rule for finding in found}


@pytest.mark.parametrize(
    ("broken", "exposes"),
    [
        (views(support=SUPPORT | {"unmask": ["emial"]}), True),
        (readers(desk={"view": "suport"}), True),
        (views(partners=PARTNERS | {"mask": {"born": "remove", "id": "remove"}}), True),
        (views(partners=PARTNERS | {"mask": {"born": "remove", "nothing": "hash"}}), False),
        (views(partners=PARTNERS | {"retention": "soon"}), False),
    ],
)
def test_mending_an_old_side_shows_nobody_more_unasked(tmp_path, broken, exposes):
    new = version({})
    old = open_file(contract_file(tmp_path, **clauses(broken)), new)
    assert bool(unapproved_exposures(old, new)) == exposes
