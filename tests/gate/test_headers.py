"""`headers` and `type_header` in the gate's commands."""

import io
import json

import fastavro
import pytest

from enforcer.contract.breaks import why_no_break
from enforcer.contract.loading import load_contract
from enforcer.gate.diff import diff_contracts, unapproved_exposures
from enforcer.gate.rules import RULES, Outcome
from enforcer.gate.verify import verify_consumer
from tests.support.formats import contract_of, obj
from tests.support.gate import day, findings
from tests.support.headers import AVRO, TYPE_HEADER, event, event_contract, event_files
from tests.support.judging import logical, record
from tests.support.processes import invoke

FORMATS = ["avro", "json", "protobuf"]
CONSUMERS = {
    "lake": {"team": "team-a"},
    "refunds": {"team": "team-a", "reads": ["Refunded.amount"]},
}
CHECKED = {
    "headers": {"ce_id": {"required": True, "min": 1}},
    "fields": {"Placed.total": {"min": 1}},
}


def changes(old, new) -> set[str]:
    found = diff_contracts(old, new)
    return {one.rule for one in found if RULES[one.rule].outcome is not Outcome.ERROR}


def with_header(clause, **more):
    headers = {} if clause is None else {"h": clause}
    return event_contract("avro", headers=headers, consumers=CONSUMERS, **more)


def write(folder, format, **clauses):
    for name, text in event_files(format, **clauses).items():
        (folder / name).write_text(text)
    (folder / "teams.yaml").write_text("team-a: {}")
    return folder / "contract.yaml"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (None, {"required": True}, "check.tightened"),
        ({"required": True}, None, "constraint.loosened"),
        ({"min": 1}, {"min": 2}, "check.tightened"),
        ({"min": 1}, {"greater_than": 0}, "constraint.loosened"),
        ({"min": 1}, {"in": [1, 2]}, "check.tightened"),
        ({"in": ["a"]}, {"in": ["a", "b"]}, "constraint.loosened"),
        ({"in": ["a", "b"]}, {"in": ["b", "a"]}, "contract.described"),
        ({"in": [True, False]}, {}, "constraint.loosened"),
        ({"pattern": "^1$"}, {"in": [1]}, "constraint.loosened check.tightened"),
        ({"max_age": "1h"}, {"max_age": "2h"}, "constraint.loosened"),
        ({"min": 1}, {"min": 1, "action": "warn"}, "action.weakened"),
        ({"means": "a"}, {"means": "b"}, "meaning.changed"),
        (None, {"pii": True}, "promise.strengthened"),
        ({"pii": True}, None, "pii.dropped"),
        ({"pii": True}, {"mask": "hash"}, "mask.changed"),
        ({"mask": "hash"}, None, "mask.changed pii.dropped"),
    ],
)
def test_a_change_to_a_header_is_classed_by_what_it_lets_through(old, new, expected):
    assert changes(with_header(old), with_header(new)) == set(expected.split())


def test_every_consumer_must_approve_and_relays_refuse_a_lifted_mask():
    masked = with_header({"mask": "redact"})
    waiver = {"rule": "key.exposes", "until": day(1), "by": "team-a", "why": "."}
    for new in (with_header({"mask": "hash"}), with_header({"mask": "redact"}, waivers=[waiver])):
        [refusal] = unapproved_exposures(masked, new)
        assert (refusal.rule, refusal.consumers) == ("mask.changed", ("lake", "refunds"))
    assert unapproved_exposures(masked, with_header({"mask": "remove"})) == []


def retyped(**types):
    return TYPE_HEADER | {"types": TYPE_HEADER["types"] | types}


SWAPPED = retyped(**{"shop.placed": "Refunded", "shop.refunded": "Placed"})


@pytest.mark.parametrize(
    ("format", "wire", "old", "new", "expected"),
    [
        ("avro", "confluent", None, TYPE_HEADER, "check.tightened"),
        ("avro", "confluent", TYPE_HEADER, None, "constraint.loosened"),
        ("avro", "bare", None, TYPE_HEADER, "check.tightened schema.layout"),
        ("avro", "bare", TYPE_HEADER, None, "constraint.loosened schema.layout"),
        ("json", "bare", None, TYPE_HEADER, "check.tightened action.weakened"),
        ("protobuf", "bare", TYPE_HEADER, TYPE_HEADER | {"name": "type"}, "wire.changed"),
        ("protobuf", "bare", TYPE_HEADER, SWAPPED, "wire.changed"),
        ("protobuf", "bare", TYPE_HEADER, retyped(v2="Placed"), "type.added"),
        ("protobuf", "bare", retyped(v2="Placed"), TYPE_HEADER, "check.tightened"),
        (
            "protobuf",
            "bare",
            TYPE_HEADER,
            retyped(**{"shop.placed": "shop.Placed"}),
            "contract.described",
        ),
    ],
)
def test_a_change_to_the_type_header_is_classed(format, wire, old, new, expected):
    sides = (
        event_contract(format, wire=wire, type_header=one, consumers=CONSUMERS)
        for one in (old, new)
    )
    assert changes(*sides) == set(expected.split())


def bare_avro(*types, **more):
    return contract_of("avro", list(types), type_header={"name": "t"}, consumers=CONSUMERS, **more)


def test_under_bare_avro_each_type_has_a_layout_of_its_own():
    placed, refunded, shipped = *AVRO.values(), record("shop.Shipped", id="string")
    old = bare_avro(placed, refunded)
    assert changes(old, bare_avro(shipped, placed, refunded)) == {
        *("type.added", "schema.changed", "contract.described")
    }
    longer = placed | {"fields": [*placed["fields"], {"name": "n", "type": "int", "default": 0}]}
    assert "schema.layout" in changes(old, bare_avro(longer, refunded))
    timed = record("shop.Placed", id="string", email="string", total=logical("long", "time-micros"))
    assert "misread" in why_no_break(old, bare_avro(timed, refunded, shipped))


def test_bump_raises_the_version_for_a_new_header(tmp_path):
    for side, clauses in (("old", {}), ("new", CHECKED | {"fields": {}})):
        (tmp_path / side).mkdir()
        file = write(tmp_path / side, "protobuf", **clauses)
    result = invoke("bump", file, "--from", tmp_path / "old")
    assert result.exit_code == 0, result.output
    assert load_contract(file).spec.version == "1.0.1"


@pytest.mark.parametrize(
    ("headers", "said"),
    [
        ({"h": {"min": 2, "max": 1}}, "no value of the header h"),
        ({"h": {"in": ["abc"], "max_length": 2}}, "allows abc"),
        ({"ce_type": {"in": ["shop.placed"]}}, "lists shop.refunded"),
        ({"h": {"min": 10, "max_length": 2}, "ce_type": {"pattern": "^shop"}}, None),
    ],
)
def test_lint_finds_contradictions(tmp_path, headers, said):
    found = {one["rule"]: one for one in findings("lint", write(tmp_path, "json", headers=headers))}
    assert "complete.quality" not in found
    contradiction = found.get("constraint.contradiction")
    assert said in contradiction["message"] if said else contradiction is None


@pytest.mark.parametrize(
    ("promised", "expected", "said"),
    [
        ({"required": True, "in": [1, 2]}, {"required": True, "max": 2}, None),
        ({"required": True, "mask": "hash"}, {"required": True}, None),
        ({"min": 0}, {"required": True}, "Promise that in `headers`"),
        ({"in": [1]}, {"max_length": 1}, "Promise that in `headers`"),
        ({"required": True, "action": "warn"}, {"required": True}, "only warns"),
        ({"required": True, "mask": "remove"}, {"required": True}, "is masked"),
        ({"format": "uuid", "mask": "hash"}, {"format": "uuid"}, "is masked"),
    ],
)
def test_verify_proves_what_a_consumer_expects_of_a_header(promised, expected, said):
    consumers = {"app": {"team": "team-a", "expects": {"headers": {"h": expected}}}}
    contract = event_contract("avro", headers={"h": promised}, consumers=consumers)
    found = verify_consumer(contract, "app", None)
    assert [said in one.message for one in found] == ([True] if said else [])


CASES = """
base: {id: a, email: e, total: 5, amount: 5}
headers: {ce_id: 1}
cases:
  - {name: by type, type: Placed, breaks: []}
  - {name: again, headers: {ce_type: shop.placed}, breaks: [stream.unique]}
  - {name: by header, headers: {ce_type: shop.refunded}, breaks: []}
  - {name: free, type: Placed, record: {total: -1}, breaks: ["Placed.total:min"]}
  - {name: no id, type: Refunded, without: [headers.ce_id], breaks: ["headers.ce_id:required"]}
  - {name: null id, type: Refunded, headers: {ce_id: null}, breaks: ["headers.ce_id:required"]}
  - {name: two ids, type: Refunded, headers: {ce_id: [0, 1]}, breaks: ["headers.ce_id:min"]}
  - {name: a tombstone, record: null, headers: {ce_id: 0}, breaks: ["headers.ce_id:min"]}
  - {name: no type, breaks: [type_header.missing]}
  - {name: a new type, headers: {ce_type: shop.sent}, breaks: [type_header.unknown]}
  - {name: both, type: Placed, headers: {ce_type: shop.refunded}, breaks: [type_header.mismatch]}
"""


@pytest.mark.parametrize("wire", ["bare", "confluent"])
@pytest.mark.parametrize("format", FORMATS)
def test_cases_have_headers(tmp_path, format, wire):
    stream = {"unique": {"fields": ["Placed.id"], "within": "1h"}}
    file = write(tmp_path, format, wire=wire, stream=stream, **CHECKED)
    (tmp_path / "cases.yaml").write_text(CASES)
    assert [one["message"] for one in findings("test", file)] == ["c passes 11 of 11 cases."]


def test_a_case_without_headers_skips_their_rules_and_needs_a_type(tmp_path):
    file = write(tmp_path, "protobuf", **CHECKED)
    cases = [
        {"name": "fine", "type": "Placed", "record": event("Placed"), "breaks": []},
        {"name": "blind", "type": "Refunded", "breaks": ["headers.ce_id:min"]},
        {"name": "untyped", "breaks": []},
    ]
    (tmp_path / "cases.yaml").write_text(json.dumps({"cases": cases}))
    said = " ".join(one["message"] for one in findings("test", file))
    assert "passes 1 of 3" in said
    assert "can't be checked without `key` or `headers`" in said
    assert "give its `type`, or the header ce_type" in said


def checked(file, lines, *flags):
    data = lines if isinstance(lines, bytes) else "\n".join(map(json.dumps, lines))
    result = invoke("check", file, "-", "--format", "json", *flags, input=data)
    assert result.exit_code in (0, 1), result.output
    report = json.loads(result.stdout)
    return [(one["record"], one["rule"]) for one in report["violations"]], report["unchecked"]


@pytest.mark.parametrize("format", FORMATS)
def test_check_takes_headers_from_flags_or_from_each_line(tmp_path, format):
    file, records = write(tmp_path, format, **CHECKED), [event("Refunded"), event("Placed", -1)]
    found, unchecked = checked(file, records)
    assert found == [(2, "Placed.total:min")]
    assert {"headers.ce_id:min", "type_header.unknown"} < set(unchecked)
    flags = ["--header", "ce_id=0", "--header", "ce_type=shop.refunded"]
    assert checked(file, records[:1], *flags) == ([(1, "headers.ce_id:min")], [])
    kcat = {"topic": "t", "partition": 0, "offset": 1, "payload": json.dumps(records[1])}
    lines = [
        {"headers": {"ce_id": 1}, "value": records[0]},
        kcat | {"headers": ["ce_id", "1", "ce_type", "shop.placed"]},
        {"headers": {"ce_id": [1, None]}, "value": None},
        {"headers": {"ce_id": 1, "ce_type": "x"}, "value": records[0]},
    ]
    assert checked(file, lines, "--with-headers", *flags)[0] == [
        (2, "Placed.total:min"),
        (3, "headers.ce_id:required"),
        (4, "type_header.unknown"),
    ]


@pytest.mark.parametrize(
    "line",
    [
        [],
        {"headers": {}},
        {"value": {}, "headers": ["a"]},
        {"payload": "{"},
        {"value": {}, "headers": {"a": {}}},
    ],
)
def test_check_says_what_a_line_with_headers_lacks(tmp_path, line):
    text = json.dumps([line])
    result = invoke("check", write(tmp_path, "json"), "-", "--with-headers", input=text)
    assert (result.exit_code, "line 1 has" in result.output) == (2, True)


def test_a_container_names_its_own_types(tmp_path):
    file, container = write(tmp_path, "avro"), io.BytesIO()
    events = [(f"shop.{name}", event(name)) for name in AVRO]
    fastavro.writer(container, list(AVRO.values()), events)
    assert checked(file, container.getvalue())[0] == []
    found, _ = checked(file, container.getvalue(), "--header", "ce_type=shop.placed")
    assert found == [(2, "type_header.mismatch")]


def test_the_page_lists_headers_and_types(tmp_path):
    file = write(tmp_path, "avro", headers={"who": {"mask": "hash", "means": "The buyer."}})
    page = invoke("export", file, "--format", "markdown").stdout
    assert "| who | mask: hash; pii | The buyer. |" in page
    assert "| shop.refunded | shop.Refunded |" in page


def test_dropping_a_rule_that_reads_a_header_concerns_every_consumer():
    readers = {"sums": {"team": "t", "reads": ["total"]}}
    check = "header('ce_id') != null && (note == null || size(note) > 0)"
    old, new = (
        contract_of("json", obj(total="integer", note="string"), consumers=readers, rules=rules)
        for rules in ({"named": {"check": check}}, {})
    )
    assert ("sums",) in [one.consumers for one in diff_contracts(old, new)]
