"""`enforcer test`. The cases in these files assert the verdicts."""

import json
from pathlib import Path

import pytest

from enforcer.gate.formats import FORMATS
from tests.support.gate import findings, rules
from tests.support.judging import array, contract_file, record
from tests.support.processes import invoke
from tests.support.streams import write_contract
from tests.support.tables import change, story_clauses, story_steps, write_table

ROOT = Path(__file__).parents[2]
SCHEMA = record(id="string", state="string", users=(array("long"), {"default": []}))


@pytest.fixture
def run(tmp_path):
    def said(cases, schema=SCHEMA, **clauses):
        (tmp_path / "cases.yaml").write_text(cases)
        found = findings("test", contract_file(tmp_path, schema, **clauses))
        return [(one["rule"], one["line"], one["message"]) for one in found]

    return said


def test_every_example_has_cases_that_pass_and_break_each_rule():
    folders = {
        file.parent
        for top in ("contracts", "examples")
        for file in (ROOT / top).rglob("teams.yaml")
    }
    assert {rule for folder in folders for rule in rules(findings("test", folder))} == {
        "test.passed"
    }


def test_cases_share_the_memory_of_stream_rules(run):
    stream = {
        "unique": {"fields": ["id", "state"], "within": "1h"},
        "transitions": {"field": "state", "within": "1d", "allow": {"new": ["paid"]}},
    }
    cases = """
        base: {id: a, state: new}
        references: {users.*: [7]}
        cases:
          - {name: first, record: {users: [7]}, breaks: []}
          - {name: again, at: +59m, breaks: [stream.unique]}
          - {name: an hour after the first, at: +1m, breaks: []}
          - {name: refused and so forgotten, record: {state: paid, users: [8]}, breaks: ["users.*:references"]}
          - {name: skips a state, record: {state: sent}, breaks: [stream.transitions]}
          - {name: paid, record: {state: paid}, breaks: []}
          - {name: deleted, record: null, key: a, breaks: []}
          - {name: anew, record: {state: sent}, breaks: []}
          - {name: another key, key: b, breaks: [key.equals]}
          - {name: no key, key: null, breaks: [key.missing]}
          - {name: incomplete, without: [state], breaks: [avro.malformed]}
    """  # noqa: E501
    fields = {"users.*": {"references": "users.id"}}
    said = run(cases, stream=stream, key={"equals": "id"}, fields=fields)
    assert said == [("test.passed", 4, "c passes 11 of 11 cases.")]


def judge_table(folder, steps, **clauses):
    file = write_contract(folder, "rows", **story_clauses("rows"), **clauses)
    write_table(file)
    cases = [
        {
            "name": name,
            "key": record.key and record.key.decode(),
            "record": record.value and json.loads(record.value),
            "breaks": breaks,
        }
        for name, record, breaks in steps
    ]
    document = {"references": {"after.boss": []}, "cases": cases}
    (file.parent / "cases.yaml").write_text(json.dumps(document))
    return [one["message"] for one in findings("test", file) if one["rule"] != "test.uncovered"]


def test_the_stories_of_a_table_end_as_they_do_in_the_relay(tmp_path):
    steps = list(story_steps())
    assert judge_table(tmp_path, steps) == [f"rows passes {len(steps)} of {len(steps)} cases."]


def test_under_strict_order_a_refused_case_leaves_no_state(tmp_path):
    steps = [
        ("placed", change("c", 1, status="placed"), []),
        ("refused", change("u", 1, status="paid", n=-1), ["after.n:min"]),
        ("as if that were dismissed", change("u", 1, status="shipped"), ["stream.transitions"]),
        ("mended", change("u", 1, status="paid"), []),
    ]
    assert judge_table(tmp_path, steps, key={"order": "strict"}) == ["rows passes 4 of 4 cases."]


def test_a_failure_says_what_differed(run):
    cases = """base: {id: a, state: new}
cases:
  - {name: one, record: {id: ""}, breaks: []}
  - {name: two, breaks: ["id:min_lenght"]}
  - {name: three, breaks: [traced]}
  - {name: four, headers: {t: 1}, breaks: [traced]}
  - {name: five, headers: {}, breaks: [traced]}
"""
    traced = {"traced": {"check": "header('t') == '1'"}}
    said = run(cases, fields={"id": {"min_length": 1}}, rules=traced)
    assert [(line, message) for _, line, message in said] == [
        (2, "c passes 1 of 5 cases."),
        (2, "no case breaks id:min_length."),
        (3, "one: it breaks id:min_length: expected at least 1 character; observed 0 characters"),
        (4, "two: the contract has no rule id:min_lenght; did you mean id:min_length?"),
        (5, "three: traced can't be checked without `key` or `headers`"),
        (6, "four: it should break traced, but doesn't"),
    ]


def test_a_case_names_its_event_type(run):
    schema = [record("Placed", id="string", n="int"), record("Closed", id="string")]
    cases = """
        base: {id: a, n: 0}
        cases:
          - {name: placed, type: Placed, breaks: ["n:min"]}
          - {name: closed, type: Closed, breaks: []}
    """
    assert [rule for rule, *_ in run(cases, schema, fields={"n": {"min": 1}})] == ["test.passed"]


def test_cases_are_never_silently_left_out(tmp_path):
    first = contract_file(tmp_path, SCHEMA)
    other = {"contract": "d", "topics": {"ingress": "d.in", "published": "d"}}
    (tmp_path / "d.yaml").write_text(json.dumps(json.loads(first.read_text()) | other))
    (tmp_path / "teams.yaml").write_text("team-a: {}")
    (tmp_path / "moved").mkdir()
    for name in ("cases.yaml", "d.cases.yml", "moved/cases.yaml"):
        (tmp_path / name).write_text("cases: [{name: n, record: {id: a, state: b}, breaks: []}]")
    found = {
        (Path(f["file"]).relative_to(tmp_path).as_posix(), f["rule"])
        for f in findings("test", tmp_path)
    }
    assert found == {
        ("cases.yaml", "test.invalid"),
        ("contract.yaml", "test.missing"),
        ("d.cases.yml", "test.passed"),
        ("moved/cases.yaml", "test.invalid"),
    }


@pytest.mark.parametrize("output_format", FORMATS)
def test_every_format_reports_a_failure(run, tmp_path, output_format):
    run("cases: [{name: the empty one, breaks: []}]")
    result = invoke("test", tmp_path / "contract.yaml", "--format", output_format)
    assert (result.exit_code, "the empty one" in result.stdout) == (1, True)


def test_no_case_is_asked_to_be_on_another_partition(run):
    cases = """base: {id: a, state: new}
cases:
  - {name: first, breaks: []}
  - {name: again, breaks: [stream.unique]}
"""
    clauses = {"stream": {"unique": {"fields": ["id"], "within": "1h"}}}
    clauses["key"] = {"partitioner": "crc32"}
    assert [rule for rule, _, _ in run(cases, **clauses)] == ["test.passed"]
    astray = cases + "  - {name: astray, record: {id: b}, breaks: [key.partition]}\n"
    assert "records of one partition" in str(run(astray, **clauses))
