"""`dlq replay --set-header`, and mending under a `type_header`."""

import pytest

from enforcer.cli.dlq.next_steps import NextSteps
from enforcer.errors import EnforcerError
from enforcer.judge.dead_letter import DeadLetters, parse_dead_letter
from enforcer.monitor.breaches.scrubbing import scrub
from enforcer.ops.audit import drops_pii
from enforcer.ops.dlq.letters import Choice, DeadLetter, IngressPosition
from enforcer.ops.dlq.mend.assignment import Unmendable
from enforcer.ops.dlq.mend.headers import HeaderMender, refuse_leaks_into_fields
from enforcer.ops.dlq.mend.mender import Mender
from enforcer.ops.dlq.remedies import Adviser
from enforcer.ops.offline import OfflineJudge
from enforcer.settings import Settings
from tests.support.events import breach_of
from tests.support.headers import Topic, event_contract, typed

PRIVATE = {
    "fields": {"email": {"mask": "redact"}},
    "headers": {"who": {"mask": "hash"}, "nick": {"pii": True}},
}


def letter_of(value, headers):
    return DeadLetter(0, 0, 0, b"k", value, headers, None, IngressPosition(0, 0, 1_000))


def mender_of(contract, *settings):
    return HeaderMender(None, contract, contract, settings)


@pytest.mark.parametrize("format", ["avro", "json", "protobuf"])
@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ('a="x"', [("a", b"x"), ("b", b"3")]),
        ("a=this + header('b') + key()", [("a", b"23k"), ("b", b"3")]),
        ("a=null", [("b", b"3")]),
        ("b=amount * 2", [("a", b"1"), ("b", b"16"), ("A", b"2")]),
        ("c=now()", [("a", b"1"), ("b", b"3"), ("A", b"2"), ("c", b"1970-01-01T00:00:01Z")]),
    ],
)
def test_one_header_replaces_every_occurrence(format, setting, expected):
    topic = Topic(format, "bare")
    headers = [*typed("Refunded"), ("a", b"1"), ("b", b"3"), ("A", b"2")]
    letter = letter_of(topic.value("Refunded", 8), headers)
    mended = mender_of(topic.contract, setting).mend(letter)
    assert (mended.value, mended.headers) == (letter.value, typed("Refunded") + expected)


@pytest.mark.parametrize("format", ["avro", "json", "protobuf"])
def test_a_value_is_mended_as_the_type_that_its_header_names(format):
    topic = Topic(format, "bare")
    letter = letter_of(topic.value("Refunded", 800), [])
    headed = mender_of(topic.contract, 'ce_type="shop.refunded"').mend(letter)
    mender = Mender(None, None, topic.contract, topic.contract, ["Refunded.amount=this / 100"])
    mended = mender.mend(headed)
    assert topic(mended.value, mended.headers).action == "forward"
    assert topic.judge.reader(["amount"])(mended.value, mended.headers) == (8,)


def test_a_tombstone_has_headers_to_set_and_no_field_to_read():
    contract, letter = event_contract("avro"), letter_of(None, [])
    assert mender_of(contract, "a=key()").mend(letter).headers == [("a", b"k")]
    assert mender_of(contract, "a=key()").mend(letter, {"headers.a"}).headers == []
    with pytest.raises(Unmendable, match="needs quotes"):
        mender_of(contract, "a=id").mend(letter)
    with pytest.raises(Unmendable, match="fails"):
        mender_of(contract, "a=this + 'x'").mend(letter)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (["a"], "NAME=EXPRESSION"),
        (["a=("], "--set-header a"),
        (["a=1", "A=2"], "twice"),
        (["enforcer.replay=1"], "the relay drops"),
        (["a=shop"], "needs quotes"),
        (["a=/shop"], "needs quotes"),
        (["a=email"], "email, which is masked"),
        (["nick=email"], "email, which is masked"),
        (["a=header('WHO')"], "which is masked"),
        (["a=header('ni' + 'ck')"], "into a header that is not"),
    ],
)
def test_mistakes_and_leaks_are_refused(settings, said):
    topic = Topic("json", "bare", **PRIVATE)
    with pytest.raises(EnforcerError, match=said):
        mender_of(topic.contract, *settings).mend(letter_of(topic.value("Placed"), typed("Placed")))


def test_a_personal_header_goes_into_no_plain_field():
    contract = event_contract("json", **PRIVATE)
    refuse_leaks_into_fields(contract, contract, ["email=header('who')", "id=header('other')"])
    with pytest.raises(EnforcerError, match="the header nick, which is pii"):
        refuse_leaks_into_fields(contract, contract, ["id=header('nick')"])


def test_a_mend_moves_nothing_past_the_masks_of_a_view():
    def refusals(**view):
        fields = {"email": {"mask": "redact"}, "id": {"mask": "redact"}}
        headers = {"who": {"mask": "redact"}, "nick": {"mask": "redact"}}
        views = {"support": {"topic": "c.support", **view}}
        topic = Topic("json", "bare", fields=fields, headers=headers, views=views)
        contract, letter = topic.contract, letter_of(topic.value("Placed"), typed("Placed"))
        mends = [
            lambda: Mender(None, None, contract, contract, ["id=email"]).mend(letter),
            lambda: mender_of(contract, "nick=email").mend(letter),
            lambda: mender_of(contract, "nick=header('who')").mend(letter),
            lambda: refuse_leaks_into_fields(contract, contract, ["id=header('who')"]),
        ]
        for mend in mends:
            try:
                mend()
            except EnforcerError as error:
                yield str(error)

    leaks = list(refusals(unmask=["id", "headers.nick"]))
    assert ["masked in the view support" in said for said in leaks] == [True] * 4
    assert not list(refusals(unmask=["id", "headers.nick", "email", "headers.who"]))


@pytest.mark.parametrize("setting", ['nick="Ada Lovelace"', "who=email"])
def test_neither_the_preview_nor_the_audit_trail_shows_a_personal_header(setting):
    topic = Topic("json", "bare", **PRIVATE)
    letter = letter_of(topic.value("Placed"), typed("Placed"))
    mender = mender_of(topic.contract, setting)
    [change] = mender.changes(letter, mender.mend(letter))
    assert change[1:] == ("(absent)", "(withheld)")
    assert str(mender.settings[0]).endswith("=(withheld)")


@pytest.mark.parametrize(
    ("headers", "rule", "name"),
    [([("tenant", b"a")], "type_header.missing", "ce_type"), (typed("Placed"), "who", "tenant")],
)
def test_the_advice_sets_a_header_only_on_the_letters_that_it_fails(headers, rule, name):
    topic = Topic("json", "bare", rules={"who": {"check": "header('tenant') != null"}})
    value = topic.value("Placed")
    ruling = OfflineJudge(topic.contract, None).rule(value, b"k", headers, 1)
    written = DeadLetters(topic.contract).write(
        ruling, b"k", value, headers, "c.in", 0, 0, 1, lambda *_: True
    )
    adviser = Adviser(None, None, topic.contract)
    adviser.note(letter_of(value, headers)._replace(report=parse_dead_letter(written[2])[0]))
    first, *_ = NextSteps(Settings(), "c", Choice(), False).for_rejected(adviser.remedies)
    assert f"""--rule {rule} --set-header '{name}="YOUR TEXT"'""" in first


def test_marking_a_header_withholds_it_from_past_breaches_and_from_audits():
    plain, marked = (
        event_contract("json", headers={"h": {"min": 0, "pii": p}}) for p in (False, True)
    )
    breach = breach_of(rule="headers.h:min", path="headers.h", observed='"Ada"')
    assert not scrub(breach, plain)
    assert scrub(breach, marked)
    assert breach.observed == "(withheld)"
    assert drops_pii(marked, plain)
    assert not drops_pii(marked, marked)
