"""No consumer finds a value in a JSON record that the checks have not seen."""

import json
from itertools import permutations

import pytest

from tests.support.formats import found, judge_of, obj

VOUCHER = {"title": "Voucher", **obj(code="string", more=obj(note="string"))}
CARD = {"title": "Card", **obj(amount="integer", more=obj(fee="number"))}
AT_LEAST_0 = {"min": 0}


def of_payment(branches, **clauses):
    return judge_of("json", obj(payment={"anyOf": list(branches)}), **clauses)


@pytest.mark.parametrize("branches", list(permutations([VOUCHER, CARD, {"type": "object"}])))
def test_a_constraint_holds_in_whichever_branch_the_property_stands(branches):
    judge = of_payment(
        branches, fields=dict.fromkeys(["payment.amount", "payment.more.fee"], AT_LEAST_0)
    )
    assert found(judge, {"payment": {"code": "x", "amount": 5, "more": {"fee": 0.5}}}) == []
    assert found(judge, {"payment": {"code": "x", "amount": None}}) == []
    assert found(judge, {"payment": {"code": "x", "amount": -5}}) == [
        ("payment.amount:min", "payment.amount")
    ]
    assert found(judge, {"payment": {"more": {"fee": -0.5}}}) == [
        ("payment.more.fee:min", "payment.more.fee")
    ]
    assert found(judge, {"payment": {"amount": "-5"}}) == [("json.schema", "payment.amount")]


@pytest.mark.parametrize("branches", list(permutations([VOUCHER, CARD])))
def test_rules_and_stream_rules_see_it_too(branches):
    check = "(!has(payment.amount) || payment.amount >= 0)"
    check += " && (!has(payment.more.fee) || payment.more.fee < 1)"
    unique = {"unique": {"fields": ["payment.amount"], "within": "1h"}}
    judge = of_payment(branches, rules={"sane": {"check": check}}, stream=unique)
    assert found(judge, {"payment": {"code": "x", "amount": 5, "more": {"fee": 0.5}}}) == []
    for payment in ({"amount": -5}, {"more": {"fee": 1.5}}):
        assert [rule for rule, _ in found(judge, {"payment": payment})] == ["sane"]
    read = judge.reader(["payment.amount"])
    assert read(b'{"payment": {"code": "x", "amount": 7}}', None) == (7,)


def test_a_property_that_no_check_reads_may_be_anything_in_another_branch():
    judge = of_payment([VOUCHER, CARD], fields={"payment.code": {"min_length": 1}})
    assert found(judge, {"payment": {"code": "x", "amount": "five"}}) == []


def test_items_and_a_map_s_values_in_a_later_branch():
    lists = [{"type": "array", "items": one} for one in (VOUCHER, CARD)]
    judge = of_payment(lists, fields={"payment.*.amount": AT_LEAST_0})
    assert found(judge, {"payment": [{}, {"amount": -5}]})[0][1] == "payment[1].amount"
    assert judge.reader(["payment.*.amount"])(b'{"payment": [{"amount": 7}]}', None) == ([7],)
    counts = {"type": "object", "additionalProperties": {"type": "integer"}}
    judge = of_payment([VOUCHER, counts], fields={"payment.*": AT_LEAST_0})
    assert found(judge, {"payment": {"code": "x"}}) == []
    assert found(judge, {"payment": {"a": -5}}) == [("payment.*:min", 'payment["a"]')]


@pytest.mark.parametrize("branches", list(permutations([VOUCHER, CARD])))
@pytest.mark.parametrize(
    "clauses",
    [
        {"fields": {"amount": AT_LEAST_0}},
        {"fields": {"Card.amount": AT_LEAST_0}},
        {"rules": {"sane": {"check": "amount == null || amount >= 0", "for": ["Card"]}}},
    ],
    ids=str,
)
def test_a_record_that_fits_several_event_types_meets_the_checks_of_each(branches, clauses):
    judge = judge_of("json", {"anyOf": list(branches)}, **clauses)
    assert found(judge, {"code": "x", "amount": 5}) == found(judge, {"code": "x"}) == []
    assert len(found(judge, {"code": "x", "amount": -5})) == 1


def test_a_path_without_a_type_holds_in_an_event_type_that_does_not_declare_it():
    types = [VOUCHER | {"required": ["code"]}, CARD | {"required": ["number"]}]
    judge = judge_of("json", {"oneOf": types}, fields={"amount": AT_LEAST_0})
    assert found(judge, {"code": "x", "amount": -5}) == [("amount:min", "Voucher.amount")]


ORDER = obj(
    total="integer",
    sku={"type": "string", "pattern": "^S"},
    id="string",
    kind="string",
    note="string",
    email="string",
    lines={"type": "array", "items": obj(n="integer")},
    Note="string",
)
CHECKS = {
    "fields": {"total": AT_LEAST_0, "lines.*.n": AT_LEAST_0},
    "rules": {"kind": {"check": "kind != 'test'"}},
    "stream": {"unique": {"fields": ["id"], "within": "1h"}},
}


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize("policy", ["quarantine", "remove", "forward", None])
def test_a_key_that_differs_only_by_case_never_passes(policy, escaped):
    clauses = CHECKS | {"on_violation": "warn"}
    if policy:
        clauses |= {"unlisted_fields": policy}
        clauses["fields"] = CHECKS["fields"] | {"email": {"mask": "redact"}}
    judge = judge_of("json", ORDER, **clauses)

    def action(value):
        body = json.dumps({"total": 5} | value, ensure_ascii=escaped).encode()
        return judge.judge(body, None, None, 0).action

    kelvin, long_s = "\u212aind", "\u017fku"
    for key in ("Total", "TOTAL", "Id", "Lines", "SKU", kelvin, long_s, *["Email"] * bool(policy)):
        assert action({key: "x"}) == "quarantine", key
    assert action({"lines": [{"n": 1, "N": -1}]}) == "quarantine"
    assert action({"note": "a", "Note": "b"}) == "forward"
    if policy != "quarantine":
        assert action({"NOTE": "b", "totals": -5}) == "forward"


def test_the_message_names_both_spellings():
    judge = judge_of("json", ORDER, **CHECKS)
    [one] = judge.judge(b'{"total": 5, "Total": -5}', None, None, 0).violations
    assert (one.rule, one.path) == ("json.schema", "total")
    assert one.observed.startswith("Total, which a reader that ignores case takes for total")
