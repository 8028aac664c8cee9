"""The `headers` clause, and the rules that read headers."""

import json

import pytest

from enforcer.contract.problems import ContractError
from enforcer.judge.repeats.other_fields import OtherFields
from enforcer.relay.reload.mask_key import why_key_is_needed
from tests.support.headers import KEY
from tests.support.judging import NOW, Court, contract, decode, record, rules

SCHEMA = record(id="string", email="string")
GOOD = {"id": "a1", "email": "ada@example.com"}
UUID = b"0e2b3f5c-1111-4222-8333-944455556666"


@pytest.fixture(params=["record", "tombstone"])
def judged(request):
    """Headers mean the same on a tombstone."""

    def judge(clauses, headers, key=None, **more):
        judge.court = court = Court(SCHEMA, mask_key=KEY, headers=clauses, **more)
        value = court.framed(GOOD) if request.param == "record" else None
        return court.judge.judge(value, key, headers, NOW)

    return judge


@pytest.mark.parametrize(
    ("constraint", "setting", "passing", "failing"),
    [
        ("min", 1, ["1", "1.5", "1e2"], ["0", "0.999", "-1", "", "one", "+1", "01", " 1", "1\n"]),
        ("max", 1.5, ["1.50", "-3"], ["1.51", "NaN", "1e999", "1e-999", "१"]),
        ("greater_than", 0, ["0.001"], ["0", "-0"]),
        ("less_than", 0, ["-0.001"], ["0"]),
        ("in", ["1.0", "é"], ["1.0", "é"], ["1", "1.00", "e"]),
        ("in", [1, 2], ["1", "2.0"], ["3", "a"]),
        ("in", [True], ["true"], ["false", "True", "1"]),
        ("not_in", ["test"], ["prod", ""], ["test"]),
        ("not_in", [0], ["1"], ["0", "0.0", "00", "zero"]),
        ("pattern", "^/shop", ["/shop/é"], ["shop"]),
        ("format", "uuid", [UUID.decode()], ["abc"]),
        ("format", "date-time", ["2026-01-31T12:00:00+01:00"], ["2026-01-31T12:00:00"]),
        ("min_length", 2, ["ab"], ["é", ""]),
        ("max_length", 2, ["éé"], ["abc"]),
        ("max_age", "1h", ["2026-09-21T13:13:20Z"], ["2026-09-21T13:13:19.9Z", "1790000000000"]),
        ("max_future", "1m", ["2026-09-21T16:14:20+02:00"], ["2026-09-21T14:14:21Z", "now"]),
    ],
)
def test_each_constraint_reads_the_bytes_in_its_own_way(constraint, setting, passing, failing):
    court = Court(SCHEMA, headers={"h": {constraint: setting}})
    for content in [*map(str.encode, passing), None]:
        assert rules(court(GOOD, headers=[("h", content)])) == [], content
    for content in [*map(str.encode, failing), b"\xff\xfe"]:
        assert rules(court(GOOD, headers=[("h", content)])) == [f"headers.h:{constraint}"], content
    assert rules(court(GOOD)) == []


@pytest.mark.parametrize(
    ("headers", "observed"),
    [
        (None, "no header"),
        ([("other", b"1")], "no header"),
        ([("ce_id", None)], "null"),
        ([("ce_id", None), ("ce_id", b"1")], "null"),
        ([("ce_id", b"1"), ("CE_ID", None)], "null"),
        ([("CE_ID", b"1")], "only a header with its name in another case"),
    ],
)
def test_required_means_that_every_consumer_finds_a_value(judged, headers, observed):
    consumers = {"app": {"team": "team-b", "reads": ["id"]}}
    [violation] = judged({"ce_id": {"required": True}}, headers, consumers=consumers).violations
    expected = ("headers.ce_id:required", "headers.ce_id", "a value", observed, ("app",))
    assert violation == (*expected, "quarantine")
    assert judged.court(GOOD, headers=[("ce_id", b"")]).action == "forward"


@pytest.mark.parametrize("other", ["kind", "KIND", "\u212aind"])
def test_every_occurrence_in_any_case_is_judged(judged, other):
    for headers in ([("kind", b"a"), (other, b"x")], [(other, b"x"), ("kind", b"a")]):
        [violation] = judged({"kind": {"in": ["a"]}}, headers).violations
        assert (violation.expected, violation.observed) == ("one of a", '"x"')


def test_a_flood_of_one_header_hides_no_other_rule(judged):
    ruling = judged({"a": {"min": 0}, "b": {"min": 0}}, [("a", b"x")] * 5000 + [("b", b"-1")])
    assert rules(ruling) == ["headers.a:min"] * 10 + ["headers.b:min"]
    assert ruling.violations[0].expected == "at least 0, written as a number such as 42 or -1.5"


def test_actions_and_waivers_are_those_of_fields(judged):
    assert judged({"a:b": {"required": True, "action": "halt"}}, None).action == "halt"
    waiver = {"rule": "headers.a:b:required", "until": "2026-09-21", "by": "team-a", "why": "."}
    ruling = judged({"a:b": {"required": True}}, None, waivers=[waiver])
    assert (ruling.action, ruling.warnings) == ("warn", b"headers.a:b:required")
    assert judged.court(GOOD, now=NOW + 86_400_000).action == "quarantine"


def test_masks_reach_every_occurrence_and_come_after_the_checks(judged):
    clauses = {
        "who": {"mask": "redact", "format": "email"},
        "age": {"mask": "redact", "min": 18},
        "born": {"mask": "redact", "format": "date-time"},
        "token": {"mask": "remove", "required": True},
    }
    headers = [("who", b"a@b.example"), ("WHO", b"c@d.example"), ("who", None), ("age", b"44")]
    headers += [("token", b"secret"), ("x", b"1"), ("born", b"1982-01-01T00:00:00Z")]
    ruling = judged(clauses, headers)
    assert (ruling.action, ruling.value) == ("forward", None)
    assert ruling.headers == [
        *(("who", b"[redacted]"), ("WHO", b"[redacted]"), ("who", None), ("age", b"0")),
        *(("x", b"1"), ("born", b"1970-01-01T00:00:00Z")),
    ]
    assert judged(clauses, [("token", b"secret")]).headers == []


def test_a_header_hashes_as_a_field_does_and_only_once(judged):
    fields, clear = {"email": {"mask": "hash"}}, GOOD["email"].encode()
    ruling = judged({"email": {"mask": "hash"}}, [("email", clear)], fields=fields)
    hashed = decode(SCHEMA, judged.court(GOOD).value[5:])["email"].encode()
    assert len(hashed) == 64
    assert ruling.headers == [("email", hashed)]


def test_hashing_a_header_needs_the_mask_key():
    assert "header" in why_key_is_needed(contract(SCHEMA, headers={"h": {"mask": "hash"}}))


def test_a_masked_header_leaves_in_no_other_header_and_no_key(judged):
    clauses = {"ce_subject": {"mask": "redact"}}
    headers = [("ce_subject", b"user 4711"), ("link", b"/u/user%204711")]
    assert judged(clauses, headers).headers[1] == ("link", b"/u/%5Bredacted%5D")
    [violation] = judged(clauses, headers, b"user 4711", on_violation="warn").violations
    assert violation[:2] == ("key.exposes", "headers.ce_subject")
    assert violation.action == "quarantine"
    assert rules(judged.court.judge.judge(None, b"user 4711", None, NOW)) == ["key.exposes"]


def test_an_audit_finds_a_masked_header_in_a_field():
    court = Court(SCHEMA, headers={"ce_subject": {"mask": "hash"}})
    found = OtherFields(court.judge).find(court.framed(GOOD), [("ce_subject", b"ada@example.com")])
    assert found == {("email", "headers.ce_subject")}


def test_a_pii_header_is_withheld_and_the_others_are_shown(judged):
    clauses = {"who": {"pii": True, "max_length": 2}, "id": {"min": 0}, "link": {"format": "uri"}}
    headers = [("WHO", b"Lovelace"), ("id", b"abc"), ("link", b"to Lovelace"), ("Lovelace", b"1")]
    ruling = judged(clauses, headers)
    assert [one.observed for one in ruling.violations] == ["(withheld)", '"abc"', "(withheld)"]
    shown = judged.court.judge.show(None, b"Lovelace", headers)
    assert shown["headers"][:2] == [["WHO", "(8 bytes)"], ["id", "abc"]]
    assert "Lovelace" not in json.dumps(shown)


def test_a_header_may_be_a_copy_of_a_pii_field(judged):
    headers = [("ce_subject", b"ada@example.com")]
    ruling = judged({"ce_subject": {"format": "uuid"}}, headers, fields={"email": {"pii": True}})
    assert ruling.violations[0].observed == "(withheld)"
    assert judged.court.judge.show(None, None, headers)["headers"] == [["ce_subject", "(15 bytes)"]]


@pytest.mark.parametrize(
    ("check", "headers", "observed"),
    [
        ("header('a') == 'x'", None, "the header a is missing"),
        ("header('a') == 'x'", [("a", None)], "the header a is null"),
        ("header('a') == 'x'", [("a", b"y")], "false"),
        ("header('a').startsWith('x')", None, "; the header a is missing"),
        ("header('a') == 'x' && header('b') == 'x'", [("a", b"y")], "false"),
        ("['a', 'b'].all(h, header(h) != null)", [("a", b"y")], "the header b is missing"),
    ],
)
def test_a_rule_says_which_header_is_missing(judged, check, headers, observed):
    clauses = {"rules": {"r": {"check": check}}, "fields": {"email": {"pii": True}}}
    [violation] = judged({}, headers, **clauses).violations
    assert violation.observed.endswith(observed)


def test_a_header_name_that_comes_from_the_record_is_not_shown():
    clauses = {"rules": {"r": {"check": "header(email) != null"}}}
    [violation] = Court(SCHEMA, fields={"email": {"pii": True}}, **clauses)(GOOD).violations
    assert violation.observed == "email = (withheld)"


def test_only_rules_that_read_no_field_apply_to_a_tombstone():
    checks = {"keyed": "key().startsWith('o-')", "both": "key() == id", "late": "now() < now()"}
    court = Court(SCHEMA, rules={name: {"check": check} for name, check in checks.items()})
    assert rules(court.judge.judge(None, b"x", None, NOW)) == ["keyed"]
    assert rules(court.judge.judge(None, b"o-1", None, NOW)) == []


def test_only_the_headers_that_a_contract_names_need_be_read():
    usual = set(Court(SCHEMA).judge.read_headers)
    assert set(Court(SCHEMA, headers={"Ab": {"min": 0}}).judge.read_headers) - usual == {b"ab"}


@pytest.mark.parametrize(
    ("headers", "said"),
    [
        ({"enforcer.warnings": {"mask": "hash"}}, "the relay drops"),
        ({"__value_schema_id": {"mask": "remove"}}, "to find the record's schema"),
        ({"APICURIO.value.globalId": {"mask": "hash"}}, "to find the record's schema"),
        ({"a,b": {"required": True}}, "comma"),
        ({"id": {}, "ID": {}}, "case is ignored"),
        ({"h": {"in": [1, "auto"]}}, "in quotes"),
        ({"h": {"min": 0, "max_age": "1h"}}, "for a timestamp, but min for a number"),
        ({"h": {"pattern": "("}}, "headers.h.pattern"),
        ({"h": {"references": "a.b"}}, "unknown key"),
    ],
)
def test_mistakes_are_refused_at_load(headers, said):
    with pytest.raises(ContractError, match=said):
        contract(SCHEMA, headers=headers)


def test_a_field_and_a_header_cannot_share_a_rule_id():
    schema, clause = record(headers=record("H", id="string")), {"min_length": 1}
    assert contract(schema, headers={"id": clause}).spec.headers
    with pytest.raises(ContractError, match=r"those of the field headers\.id"):
        contract(schema, headers={"id": clause}, fields={"headers.id": clause})
