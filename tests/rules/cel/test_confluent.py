"""Rules as they are written for Confluent's serializers."""

import pytest

import enforcer
from tests.support.judging import NOW, array, contract_file, logical, record

SCHEMA = record(
    s="string", n=["null", "int"], words=array("string"), at=logical("long", "timestamp-millis")
)


@pytest.fixture
def verdict(tmp_path):
    def judged(check, **values):
        file = contract_file(tmp_path, SCHEMA, rules={"r": {"check": check}})
        whole = {"s": "", "words": ["a", "b"], "at": NOW} | values
        return enforcer.Judge.from_file(file).check_record(whole, NOW)

    return judged


@pytest.mark.parametrize(
    ("method", "good", "bad"),
    [
        ("isEmail", "a@example.com", "a@"),
        ("isHostname", "example.com", "-a.com"),
        ("isIpv4", "10.0.0.1", "10.0.0.256"),
        ("isIpv6", "::1", "10.0.0.1"),
        ("isUri", "https://example.com/a", "/a"),
        ("isUriRef", "../a:b?c#d", "1:a"),
        ("isUriRef", "urn:a", "a b"),
        ("isUuid", "00000000-0000-0000-0000-00000000000a", "a"),
    ],
)
def test_validators(verdict, method, good, bad):
    assert [bool(verdict(f"message.s.{method}()", s=s)) for s in (good, bad)] == [True, False]


@pytest.mark.parametrize(
    "check",
    [
        "s.charAt(1) == 'é' && s.charAt(7) == ''",
        "s.indexOf('l', 3) == 3 && s.indexOf('h', 1) == -1",
        "s.lastIndexOf('l') == 6 && s.lastIndexOf('ll', 2) == 2 && s.lastIndexOf('l', 1) == -1",
        "s.lastIndexOf('') == 7",
        "s.replace('l', 'L') == 'héLLo L' && s.replace('l', '', 1) == 'hélo l'",
        "s.split('l', 2) == ['hé', 'lo l'] && s.split('l', 0) == [] && s.split('l', 1) == [s]",
        "s.split('', 2) == ['h', 'éllo l'] && size(s.split('l', -5)) == 4",
        "words.join() == 'ab' && words.join(', ') == 'a, b'",
        "s.reverse() == 'l olléh'",
        "message.at == now && now == now()",
        "; s != ''",
        "s.contains(';') ; false",
    ],
)
def test_holds(verdict, check):
    assert verdict(check, s="héllo l").violations == ()


def test_a_guard_chooses_the_records_and_its_error_is_no_pass(verdict):
    assert [bool(verdict("has(message.n) ; message.n > 0", n=n)) for n in (None, 1, 0)] == [1, 1, 0]
    assert not verdict("n > 0 ; true", n=None)
    with pytest.raises(enforcer.ContractError, match="what follows ';' must be true or false"):
        verdict("true ; s")


@pytest.mark.parametrize(
    ("check", "why"),
    [("s.replace('', s) != ''", "would grow"), ("s.charAt(-1) == ''", "no such index")],
)
def test_errors(verdict, check, why):
    [violation] = verdict(check, s="a" * 5000).violations
    assert why in violation.observed
