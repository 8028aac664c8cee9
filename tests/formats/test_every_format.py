"""One table of cases, and each feature of a contract, against all three formats."""

import hmac
import json
from decimal import Decimal
from functools import cache

import pytest

import enforcer
from enforcer.contract.loading import load_bundle
from enforcer.gate.diff import diff_contracts
from enforcer.gate.rules import RULES, Outcome
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import compile_problems, load_checked_contract
from tests.support import formats, orders
from tests.support.gate import findings, rules
from tests.support.judging import NOW, record
from tests.support.processes import invoke

pytestmark = pytest.mark.parametrize("format", ["avro", "json", "protobuf"])

ORDER = orders.orders(1, now_ms=NOW)[0] | {"customer_id": "c-1", "tags": {"channel": "web"}}
LINE = {"sku": "SKU-00001", "quantity": 1, "unit_cents": 5}

# A clause, an edit that keeps it, an edit that breaks it, and the violation's path.
FIELDS = [
    ("customer_id", {"required": True}, {}, {"customer_id": None}, "customer_id"),
    ("shipped_at", {"required": True}, {"shipped_at": 0}, {"shipped_at": None}, "shipped_at"),
    ("total", {"min": 0.1}, {"total": Decimal("0.10")}, {"total": Decimal("0.09")}, "total"),
    ("total", {"less_than": 20}, {"total": Decimal("19.99")}, {"total": Decimal(20)}, "total"),
    ("total", {"not_in": [0]}, {}, {"total": Decimal(0)}, "total"),
    ("discount_pct", {"max": 12.5}, {"discount_pct": 12.5}, {"discount_pct": 12.51}, None),
    ("status", {"in": ["PAID"]}, {"status": "PAID"}, {"status": "PLACED"}, "status"),
    ("currency", {"in": ["EUR", "€"]}, {"currency": "€"}, {"currency": ""}, "currency"),
    ("currency", {"max_length": 1}, {"currency": "€"}, {"currency": "ab"}, "currency"),
    ("email", {"format": "email"}, {}, {"email": "nobody"}, "email"),
    ("placed_at", {"max_age": "1h"}, {}, {"placed_at": NOW - 3_600_002}, "placed_at"),
    ("placed_at", {"max_future": "1s"}, {}, {"placed_at": NOW + 1001}, "placed_at"),
    ("lines", {"min_length": 1}, {}, {"lines": []}, "lines"),
    (
        "lines.*.quantity",
        {"min": 1},
        {},
        {"lines": [LINE, LINE | {"quantity": 0}]},
        "lines[1].quantity",
    ),
    ("lines.*.sku", {"pattern": "^SKU-"}, {}, {"lines": [LINE | {"sku": "é"}]}, "lines[0].sku"),
    ("tags.*", {"in": ["web"]}, {}, {"tags": {"via": "fax"}}, 'tags["via"]'),
    ("address.city", {"min_length": 1}, {}, {"address": ORDER["address"] | {"city": ""}}, None),
]
CHECKS = [
    ("shipped_at == null || shipped_at >= placed_at", {"shipped_at": None}, {"shipped_at": 1}),
    ("now() - placed_at < duration('2m')", {}, {"placed_at": NOW - 120_000}),
    (
        "status != 'SHIPPED' || has(message.shipped_at)",
        {},
        {"status": "SHIPPED", "shipped_at": None},
    ),
    ("lines.map(l, l.quantity).sum() < 99", {}, {"lines": [LINE | {"quantity": 99}]}),
    ("string(total) != '19.99'", {}, {"total": Decimal("19.99")}),
    ("'channel' in tags && size(address.country) == 2", {}, {"tags": {}}),
]
EVENTS = {
    "avro": [
        record("Placed", id="string", total="long", email="string"),
        record("Refunded", id="string", amount="long"),
    ],
    "json": {
        "oneOf": [
            {
                "title": "Placed",
                **formats.obj("total", id="string", total="integer", email="string"),
            },
            {"title": "Refunded", **formats.obj("amount", id="string", amount="integer")},
        ]
    },
    "protobuf": formats.proto(
        "message Placed { string id = 1; int64 total = 2; string email = 3; }\n"
        "message Refunded { string id = 1; int64 amount = 2; }"
    ),
}
# The text that adds an optional field to the reference schema, and one that changes a type.
EDITS = {
    "avro": (
        ('{"name": "email"', '{"name": "note", "type": "string", "default": ""}, {"name": "email"'),
        ('"currency", "type": "string"', '"currency", "type": "int"'),
    ),
    "json": (
        ('"email": {', '"note": {"type": "string"}, "email": {'),
        ('"currency": {"type": "string"}', '"currency": {"type": "integer"}'),
    ),
    "protobuf": (
        ("string email", "string note = 13; string email"),
        ("string currency", "int32 currency"),
    ),
}


@cache
def _schema(format):
    return formats.order_schema(format)


def judge(format, **clauses):
    return formats.judge_of(format, _schema(format), **clauses)


def found(judge, format, change, key=None):
    ruling = judge.judge(formats.order_body(format, ORDER | change), key, None, NOW)
    return [(one.rule, one.path) for one in ruling.violations]


def learn(judge, format, text, ref=b"\0\0\0\0\1"):
    prefix = ref + b"\0" * (format == "protobuf" and len(ref) == 5)
    [(part, needed)] = judge.schemas_needed(prefix, None, None)
    judge.learn(part, needed, (judge.contract.format.document(text), ()))
    return prefix


def test_constraints(format):
    for path, clause, good, bad, where in FIELDS:
        one = judge(format, fields={path: clause})
        assert found(one, format, good) == [], (path, clause)
        assert found(one, format, bad) == [(f"{path}:{min(clause)}", where or path)]


def test_rules(format):
    for check, good, bad in CHECKS:
        one = judge(format, rules={"r": {"check": check}})
        assert found(one, format, good) == [], check
        assert [rule for rule, _ in found(one, format, bad)] == ["r"], check


@pytest.mark.parametrize("check", ["totl > 0", "currency > 1", "status == 'LOST'", "placed_at > 1"])
def test_a_rule_is_typed_at_load(format, check):
    with pytest.raises(enforcer.ContractError, match=r"rules\.r\.check"):
        judge(format, rules={"r": {"check": check}})


def test_the_key_and_the_values_that_stream_rules_and_drift_read(format):
    one, key = judge(format, key={"format": "string", "equals": "order_id"}), ORDER["order_id"]
    assert found(one, format, {}, key.encode()) == []
    assert found(one, format, {}, b"other") == [("key.equals", "order_id")]
    read = one.reader(["order_id", "status", "lines.*.quantity", "shipped_at", "tags.*"])
    change = {"status": "PAID", "lines": [LINE, LINE], "shipped_at": None}
    values = read(formats.order_body(format, ORDER | change), None)
    assert values == (key, "PAID", [1, 1], None, ["web"])


def test_nothing_shows_pii(format):
    one = judge(format, fields={"email": {"pii": True, "max_length": 3}, "tags": {"pii": True}})
    body = formats.order_body(format, ORDER | {"email": "secret", "tags": {"secret": "secret"}})
    for value in (body, *(body[:end] for end in range(len(body))), body + b"secret"):
        said = one.judge(value, None, None, NOW).violations, one.show(value, None, None)
        assert "secret" not in repr(said)


def test_masks(format):
    masks = {"email": "hash", "customer_id": "remove", "lines.*.sku": "redact", "tags.*": "redact"}
    masks |= {"placed_at": "redact", "lines.*.unit_cents": "redact"}
    one = judge(format, fields={path: {"mask": mask} for path, mask in masks.items()})
    body = formats.order_body(format, ORDER | {"email": "a@b.c", "lines": [LINE]})
    ruling = one.judge(body, None, None, NOW)
    assert ruling.violations == ()
    before, after = (judge(format).show(one, None, None)["value"] for one in (body, ruling.value))
    assert after.pop("placed_at").startswith("1970-01-01T00:00:00.000")
    assert after | {"placed_at": before["placed_at"]} == before | {
        "email": hmac.digest(b"k", b"a@b.c", "sha256").hex(),
        "customer_id": None,
        "lines": [{"sku": "[redacted]", "quantity": 1, "unit_cents": 0}],
        "tags": {"channel": "[redacted]"},
    }


@pytest.mark.parametrize(
    ("policy", "refused", "leaks"), [("quarantine", 1, 0), ("remove", 0, 0), ("forward", 0, 1)]
)
def test_a_new_field_under_a_mask(format, policy, refused, leaks):
    clauses = {
        "wire": "confluent",
        "unlisted_fields": policy,
        "fields": {"email": {"mask": "hash"}},
    }
    one, wider = judge(format, **clauses), _schema(format).replace(*EDITS[format][0])
    value = (ORDER if format == "avro" else formats.plain_order(ORDER)) | {"note": "secret"}
    writer = formats.contract_of(format, wider).schema
    body = learn(one, format, wider) + writer.format.encode(writer.parsed, value, set())
    ruling = one.judge(body, None, None, NOW)
    assert [(v.rule, v.path) for v in ruling.violations] == [("schema.unlisted", "note")] * refused
    assert (b"secret" in (ruling.value or b""), b"buyer" in (ruling.value or b"")) == (leaks, False)


def test_a_compatible_writer_is_admitted_and_another_is_not(format):
    one, body = judge(format, wire="confluent"), formats.order_body(format, ORDER)
    wider, broken = (_schema(format).replace(*edit) for edit in EDITS[format])
    assert one.judge(learn(one, format, _schema(format)) + body, None, None, NOW).listed
    learn(one, format, wider, b"\0\0\0\0\2")
    assert not one.writers.framing.find(formats.prefix(format, 2), None).ruling.violations
    ruling = one.judge(learn(one, format, broken, b"\0\0\0\0\3") + body, None, None, NOW)
    assert {(v.rule, v.path) for v in ruling.violations} == {
        ("schema.backward", "currency"),
        ("schema.forward", "currency"),
    }


def test_event_types(format):
    clauses = {"wire": "confluent", "root": ["Placed", "Refunded"]}
    clauses["fields"] = {"id": {"min_length": 1}, "Placed.total": {"min": 1}}
    clauses["fields"]["Placed.email"] = {"mask": "redact"}
    clauses["rules"] = {"positive": {"for": "Refunded", "check": "amount > 0"}}
    contract = formats.contract_of(format, EVENTS[format], **clauses)
    one, api = ContractJudge(contract), enforcer.Judge(contract)
    cases = [
        (0, {"id": "a", "total": 1, "email": "secret"}, []),
        (0, {"id": "a", "total": 0, "email": ""}, [("Placed.total:min", "Placed.total")]),
        (1, {"id": "", "amount": 1}, [("id:min_length", "Refunded.id")]),
        (1, {"id": "a", "amount": 0}, [("positive", "Refunded.amount")]),
    ]
    for index, value, expected in cases:
        own = contract.schema.parsed.branches[index]
        framed = contract.format.frame(own, index, contract.format.encode(own, value, set()))
        for part, ref in one.schemas_needed(framed, None, None):
            one.learn(part, ref, (contract.format.document(contract.format.standalone(own)), ()))
        ruling = one.judge(framed, None, None, NOW)
        assert (ruling.type, [(v.rule, v.path) for v in ruling.violations]) == (own.name, expected)
        assert b"secret" not in (ruling.value or framed)
        assert [(v.rule, v.path) for v in api.check_record(value).violations] == expected


def test_check_and_test_and_the_api(format, tmp_path):
    file = formats.write_order_contract(tmp_path, "orders", format)
    good = formats.plain_order(ORDER)
    lines = [good, good | {"currency": "CHF"}, good | {"lines": [LINE | {"quantity": "many"}]}]
    (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, lines)))
    result = invoke("check", file, tmp_path / "r.jsonl")
    assert result.exit_code == 1, result.output
    assert "currency:in" in result.output
    assert "lines[0].quantity" in result.output
    cases = [{"name": "plain", "breaks": []}]
    cases.append({"name": "francs", "record": {"currency": "CHF"}, "breaks": ["currency:in"]})
    (file.parent / "cases.yaml").write_text(json.dumps({"base": good, "cases": cases}))
    assert not [one for one in findings("test", file.parent) if one["severity"] == "error"]
    api = enforcer.Judge.from_file(file)
    assert [bool(api.check_record(line)) for line in lines] == [True, False, False]
    assert not api.check_record({"nothing": "known"})
    assert api.check_schema(_schema(format))
    assert not api.check_schema(_schema(format).replace(*EDITS[format][1]))


def test_lint_diff_bump_and_verify(format, tmp_path):
    old, new = (formats.write_order_contract(tmp_path / side, "orders", format) for side in "ab")
    # Every JSON number is a decimal, and a Protobuf timestamp can always be unset.
    own = {"avro": set(), "json": {"complete.means"}, "protobuf": {"rule.nullable"}}
    assert rules(findings("lint", tmp_path / "a")) == own[format]
    assert findings("verify", tmp_path / "a") == []
    schema, (wider, broken) = new.with_name(f"orders{formats.SUFFIXES[format]}"), EDITS[format]
    schema.write_text(_schema(format).replace(*wider))
    expected = {"schema.changed", "version.bump", "version.history"}
    assert rules(findings("diff", old, new)) == expected
    assert invoke("bump", new, "--from", old).exit_code == 0
    assert (
        load_checked_contract(new).history[0].identity == load_checked_contract(old).schema.identity
    )
    assert rules(findings("diff", old, new)) == {"schema.changed", "contract.described"}
    schema.write_text(_schema(format).replace(*broken))
    bare = findings("diff", old.with_name(schema.name), schema)
    assert {"schema.backward", "schema.forward"} <= rules(bare)
    assert "currency" in schema.read_text().splitlines()[bare[0]["line"] - 1]
    result = invoke("verify", old, "--consumer", "finance_mart", "--schema", schema)
    assert (result.exit_code, "verify.reader" in result.output) == (1, True), result.output


def test_another_format_is_breaking(format, tmp_path):
    other = "json" if format == "avro" else "avro"
    sides = [formats.write_order_contract(tmp_path / one, "orders", one) for one in (format, other)]
    assert "wire.changed" in rules(findings("diff", *sides))


def test_init_and_the_odcs_round_trip(format, tmp_path):
    source = orders.REFERENCE / "orders" / f"orders{formats.SUFFIXES[format]}"
    result = invoke("init", source, "--owner", "team-a", "-o", tmp_path / "a")
    assert result.exit_code == 0, result.output
    draft = load_checked_contract(tmp_path / "a/orders/contract.yaml")
    assert (draft.spec.format, draft.is_pii("email"), draft.is_pii("total")) == (
        format,
        True,
        False,
    )
    file = formats.write_order_contract(tmp_path / "b", "orders", format)
    (tmp_path / "o.yaml").write_text(invoke("export", file).stdout)
    result = invoke("import", tmp_path / "o.yaml", "-o", tmp_path / "c")
    assert result.exit_code == 0, result.output
    before, after = map(load_checked_contract, (file, tmp_path / "c/orders/contract.yaml"))
    assert (after.spec, after.schema_texts) == (before.spec, before.schema_texts)
    assert load_bundle(before.bundle, check=compile_problems).digest == before.digest


def test_a_new_event_type_needs_approval_and_is_not_breaking(format):
    shipped = {
        "avro": lambda old: [*old, record("Shipped", id="string")],
        "json": lambda old: {"oneOf": [*old["oneOf"], {"title": "Shipped", **formats.obj("van")}]},
        "protobuf": lambda old: old + "message Shipped { string id = 1; }",
    }
    clauses = {"wire": "confluent", "consumers": {"all": {"team": "team-b"}}}
    old = formats.contract_of(format, EVENTS[format], root=["Placed", "Refunded"], **clauses)
    types = ["Placed", "Refunded", "Shipped"]
    new = formats.contract_of(format, shipped[format](EVENTS[format]), root=types, **clauses)
    outcomes = {RULES[one.rule].outcome for one in diff_contracts(old, new)}
    assert outcomes & {Outcome.APPROVAL, Outcome.BREAKING} == {Outcome.APPROVAL}
