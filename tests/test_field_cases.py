"""Situations after public bug reports on other products, in tests/cases/field.

The expected results are model-labelled. In `case.json`, `registry` holds a registry's answers by
path, and `records` the values in hex.
"""

import json
import shutil
from pathlib import Path

import pytest

from enforcer.contract.problems import ContractError
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import load_checked_contract
from enforcer.rules.values import plain
from enforcer.schema.model import Primitive
from tests.support.gate import findings, replace_in
from tests.support.judging import NOW, Court, contract, logical, record, rules
from tests.support.processes import invoke

CASES = Path(__file__).parent / "cases" / "field"


def rulings(name):
    case = json.loads((CASES / name / "case.json").read_text())
    judge = ContractJudge(load_checked_contract(CASES / name / "contract.yaml"))
    for path, answer in case["registry"].items():
        judge.learn("value", int(path.rpartition("/")[2]), (json.loads(answer["schema"]), []))
    return [judge.judge(bytes.fromhex(one["value"]), None, None, NOW) for one in case["records"]]


def checked(name):
    return invoke("check", CASES / name / "contract.yaml", CASES / name / "records.jsonl")


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("wide-decimal", [["avro.logical_type"], ["avro.logical_type"]]),
        ("case-rename", [["schema.meaning", "schema.meaning"]]),
        ("union-branch-id", [[], []]),
        ("dollar-namespace", [[]]),
    ],
)
def test_verdicts(name, broken):
    assert [rules(ruling) for ruling in rulings(name)] == broken


@pytest.mark.parametrize(("ours", "theirs"), [(6, 64), (64, 6), (30, 64), (6, 6)])
def test_a_decimal_must_fit_both_precisions(ours, theirs):
    schemas = [record(x=logical("bytes", "decimal", precision=p, scale=0)) for p in (ours, theirs)]
    court, most = Court(schemas[0], writer=schemas[1]), 10 ** min(ours, theirs) - 1
    for number, broken in ((most, []), (-most, []), (most + 1, ["avro.logical_type"])):
        data = number.to_bytes(number.bit_length() // 8 + 1, "big", signed=True)
        assert rules(court.body(bytes([2 * len(data)]) + data)) == broken


def test_other_logical_types_of_the_contract_bind_a_writer_that_spells_them_more_loosely():
    span = record(x={"type": "long", "connect.name": "io.debezium.time.MicroTime"})
    court = Court(record(x=logical("long", "time-micros")), writer=span)
    assert [rules(court({"x": hours * 3600 * 10**6})) for hours in (23, 30)] == [
        [],
        ["avro.logical_type"],
    ]
    text = record(x="string")
    court = Court(record(x=logical("string", "uuid")), writer=text, history=[text])
    assert rules(court({"x": "no uuid"})) == ["avro.logical_type"]


def test_a_nested_java_class_may_name_a_type():
    schema = record("com.acme.Outer$.Outer$Inner", id="long")
    assert Court(schema)({"id": 1}).action == "forward"


def test_a_time_beyond_a_day_is_not_wrapped():
    [ruling] = rulings("time-shown-wrapped")
    assert ruling.violations[0].observed == "took = 30:00:00.000000"
    show = plain(Primitive("int", None, "io.debezium.time.Time"))
    assert [show(-90_001), show(3_020_399_000)] == ["-00:01:30.001", "838:59:59.000"]


def test_a_past_schema_may_have_a_mistyped_default(tmp_path):
    assert checked("old-bad-default").exit_code == 0
    new = shutil.copytree(CASES / "old-bad-default", tmp_path / "new")
    old = shutil.copytree(new, tmp_path / "old")
    for folder in (old, new):
        replace_in(folder / "contract.yaml", "history: [old.avsc]", "")
    shutil.copy(old / "old.avsc", old / "value.avsc")
    with pytest.raises(ContractError, match="the default of note does not fit"):
        load_checked_contract(old / "contract.yaml")
    for name in ("value.avsc", "contract.yaml"):
        assert "field.default" in {one["rule"] for one in findings("diff", old / name, new / name)}
    assert invoke("bump", new / "contract.yaml", "--from", old / "contract.yaml").exit_code == 0
    assert len(load_checked_contract(new / "contract.yaml").history) == 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("misplaced-logical-type", "it belongs inside `type`"),
        ("invalid-decimal", "its scale, 127, is above its precision, 64"),
    ],
)
def test_an_ignored_logical_type_is_named_as_the_cause(name, cause):
    result = checked(name)
    assert result.exit_code == 2
    assert cause in result.output
    assert "did you mean" not in result.output


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ((["null", "long"], {"logicalType": "timestamp-millis"}), "belongs inside `type`"),
        (logical("int", "timestamp-millis"), "it needs long"),
        (logical("long", "timestamp_millis"), "Avro spells it timestamp-millis"),
        (logical("bytes", "decimal", precision="9"), "without quotes"),
        (logical("fixed", "decimal", precision=9, size=2) | {"name": "F"}, "2 bytes hold 4 digits"),
    ],
)
@pytest.mark.parametrize(
    "clauses",
    [
        {"fields": {"x": {"max_age": "1d"}}},
        {"rules": {"recent": {"check": "x > timestamp('2020-01-01T00:00:00Z')"}}},
    ],
)
def test_constraints_and_rules_both_name_it(field, cause, clauses):
    with pytest.raises(ContractError, match=cause):
        contract(record(x=field), **clauses)
