"""What a refusal says of the value, and what a waiver lets through, in every format."""

import json

import pytest

from enforcer.contract.rule_ids import waivable_rules
from enforcer.journal.events import Halted
from enforcer.monitor.breaches.scrubbing import scrubbed_halt
from tests.ops.test_mending_unsound import NOON, ORDER, PAYMENT, PRIVATE, STRANGER, sized
from tests.support.formats import contract_of, judge_of, obj, proto

CLOSED = PAYMENT | {"additionalProperties": False}
MASKED = {"email": {"mask": "redact"}}
DAY_MS = 86_400_000


def waivers(*rules):
    return [
        {"rule": rule, "until": "1970-01-01", "by": "team-a", "why": "a test"} for rule in rules
    ]


def refusal(format, schema, value, **clauses):
    body = value if isinstance(value, bytes) else json.dumps({"amount": 1} | value).encode()
    [violation] = judge_of(format, schema, **clauses).judge(body, None, None, 0).violations
    return violation


def scrubbed(violation, format, schema, fields):
    halted = Halted.model_construct(**violation._asdict())
    return scrubbed_halt(halted, contract_of(format, schema, fields=fields)).observed


@pytest.mark.parametrize(
    ("format", "value", "path", "observed"),
    [
        ("json", {"at": NOON}, "at", f'"{NOON}"'),
        ("json", {"amount": "1.50"}, "amount", '"1.50"'),
        ("json", {"payer": {"city": 5}}, "payer.city", "5"),
        ("json", {"lines": [{"n": True}]}, "lines[0].n", "true"),
        ("json", {"nick": "secret"}, "[*]", "`nick` is not in the schema"),
        ("protobuf", b"\x10\7", "status", "7"),
        ("protobuf", sized(4, STRANGER), "lines[0]", "field number 9"),
        ("protobuf", sized(3, b"\x10\xff\xff\xff\xff\7"), "at", "seconds 0 and nanos 2147483647"),
    ],
)
def test_a_value_is_shown_although_another_field_is_pii(format, value, path, observed):
    schema, fields = (CLOSED, PRIVATE) if format == "json" else (ORDER, {"email": {"pii": True}})
    violation = refusal(format, schema, value, fields=fields)
    assert (violation.path, violation.observed) == (path, observed)
    assert scrubbed(violation, format, schema, fields) == observed


@pytest.mark.parametrize(
    "value",
    [
        {"email": 4711},
        {"payer": {"name": 4711}},
        {"payer": "4711"},
        {"lines": "4711"},
        {"lines": ["4711"]},
        {"nick": "4711"},
        {"4711@example.com": 1},
        {"user4711": 1},
    ],
)
def test_a_value_that_may_be_personal_is_withheld(value):
    assert "4711" not in repr(refusal("json", CLOSED, value, fields=PRIVATE))
    earlier = refusal("json", CLOSED, value)  # from before the marking
    assert "4711" in repr(earlier)
    assert "4711" not in scrubbed(earlier, "json", CLOSED, PRIVATE)


def test_masks_name_the_undeclared_property_unless_its_holder_is_pii():
    value = {"payer": {"nick": "secret"}}
    said = "`payer.nick` is not in the schema. Declare it, or set `unlisted_fields`"
    assert refusal("json", PAYMENT, value, fields=MASKED).observed == said
    fields = MASKED | {"payer": {"pii": True}}
    assert "nick" not in repr(refusal("json", PAYMENT, value, fields=fields))


def test_a_waiver_removes_an_undeclared_property_until_it_lapses():
    judge = judge_of("json", PAYMENT, fields=MASKED, waivers=waivers("schema.unlisted"))
    value = b'{"amount":1.50,"mail":"secret","email":"secret","payer":{"nick":"secret"}}'
    ruling = judge.judge(value, None, [("h", b"secret")], 0)
    assert (ruling.action, [one.rule for one in ruling.violations]) == ("warn", ["schema.unlisted"])
    assert ruling.value == b'{"amount":1.50,"email":"[redacted]","payer":{}}'
    assert ruling.headers == [("h", b"[redacted]")]
    assert judge.judge(value, None, None, DAY_MS).action == "quarantine"
    assert judge.judge(value, b"secret", None, 0).action == "quarantine"  # key.exposes
    assert judge.judge(b'{"amount":1,"Email":"secret"}', None, None, 0).action == "quarantine"


def test_a_waiver_empties_an_any_of_an_unknown_type():
    schema = proto(
        "message M { string email = 1; google.protobuf.Any x = 2; }", "google/protobuf/any.proto"
    )
    value = sized(2, sized(1, b"t/Other") + sized(2, sized(1, b"secret")))
    assert refusal("protobuf", schema, value, fields=MASKED).rule == "schema.unlisted"
    judge = judge_of("protobuf", schema, fields=MASKED, waivers=waivers("schema.unlisted"))
    ruling = judge.judge(value, None, None, 0)
    assert (ruling.action, b"secret" in ruling.value) == ("warn", False)


def written(format, *names):
    """A schema of optional texts, and a record that has "secret" in each but the first."""
    values = dict.fromkeys(names, "secret") | {names[0]: "a"}
    if format == "json":
        return json.dumps(obj(**dict.fromkeys(names, "string"))), json.dumps(values).encode()
    if format == "protobuf":
        body = " ".join(f"string {name} = {n};" for n, name in enumerate(names, 1))
        parts = (sized(n, value.encode()) for n, value in enumerate(values.values(), 1))
        return proto(f"message M {{ {body} }}"), b"".join(parts)
    fields = [{"name": name, "type": "string", "default": ""} for name in names]
    body = b"".join(bytes([2 * len(value)]) + value.encode() for value in values.values())
    return json.dumps({"type": "record", "name": "M", "fields": fields}), body


@pytest.mark.parametrize("format", ["avro", "json", "protobuf"])
@pytest.mark.parametrize("policy", ["quarantine", "forward"])
def test_every_rule_that_the_judge_checks_is_really_waived(format, policy):
    schema, _ = written(format, "id", "email")
    clauses = {
        "wire": "confluent",
        "tombstones": "quarantine",
        "unlisted_schemas": "quarantine",
        "unlisted_fields": policy,
        "key": {"format": "string", "equals": "id"},
        "fields": MASKED | {"id": {"min_length": 2}},
        "rules": {"long_id": {"check": "size(id) > 1"}},
    }
    rules = waivable_rules(contract_of(format, schema, **clauses).spec)
    theirs, body = written(format, "id", "email", *["mail"] * (policy == "quarantine"), "n")
    value = b"\0\0\0\0\1" + b"\0" * (format == "protobuf") + body
    records = [(value, key) for key in (None, b"\xff", b"b", b"secret")] + [(None, b"a")]

    def rulings(waived):
        judge = judge_of(format, schema, waivers=waivers(*waived), **clauses)
        reference = judge.writers.framing.wire.unframe(value, None, "value").ref
        judge.learn("value", reference, (judge.contract.format.document(theirs), ()))
        return [judge.judge(*record, None, 0) for record in records]

    assert {ruling.action for ruling in rulings([])} == {"quarantine"}
    passed = rulings(rules)
    assert {ruling.action for ruling in passed} == {"warn"}
    assert {one.rule for ruling in passed for one in ruling.violations} == set(rules)
    assert all(one.value.count(b"secret") == (policy == "forward") for one in passed[:-1])
