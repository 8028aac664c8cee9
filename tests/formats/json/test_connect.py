"""Under `wire: connect`, an envelope's schema is the writer's schema."""

import json
import random
from decimal import Decimal
from pathlib import Path

import pytest

import enforcer
from enforcer.contract.breaks import why_no_break
from enforcer.contract.loading import load_bundle, load_contract
from enforcer.formats.json.connect import from_connect
from enforcer.judge.judge import ContractJudge
from enforcer.judge.verdict import SchemaNeeded
from tests.support.envelopes import (
    TABLE,
    altered,
    column,
    decimal,
    enum,
    enveloped,
    event,
    key,
    key_schema,
    payload_of,
    schema_of,
    struct,
)
from tests.support.formats import contract_of, files_of, found, judge_of, obj
from tests.support.processes import invoke

CASES = Path(__file__).parents[2] / "cases" / "cdc"
CDC = {"wire": "connect", "cdc": "debezium", "consumers": {"mart": {"team": "team-b"}}}
DRAFT = from_connect(schema_of(TABLE))
TEXT, WHOLE = column("string", True), column("int32")
MICROS = column("int64", True, name="io.debezium.time.MicroTimestamp")


def released_draft():
    """As the first release drafted it: without widths or defaults, and with decimals in base64."""

    def stripped(part):
        kept = {k: v for k, v in part.items() if k != "default"}
        if kept.get("connect.type") == "bytes":
            return kept | {"type": "string"}
        return {k: v for k, v in kept.items() if k != "connect.type"}

    draft = json.loads(json.dumps(DRAFT), object_hook=stripped)
    draft["definitions"]["shop_orders_Value"]["required"] += ["id", "channel"]
    return draft


def outcome(judge, value, key=b"k"):
    ruling = judge.judge(value, key, None, 0)
    return ruling.action, *sorted({f"{one.rule} {one.path}".strip() for one in ruling.violations})


FORWARD = ("forward",)
# Each migration, what it leads to, and what it does under a released draft where that differs.
MIGRATIONS = {
    "none": ({}, FORWARD, None),
    "add nullable": ({"new": (TEXT, "x")}, FORWARD, None),
    "add with a default": ({"new": (WHOLE | {"default": 1}, 2)}, FORWARD, None),
    "add not null": ({"new": (WHOLE, 2)}, ("halt", "schema.backward after.new"), FORWARD),
    "drop nullable": ({"note": None}, ("warn", "schema.dropped after.note"), None),
    "drop with a default": (
        {"channel": None},
        ("warn", "schema.dropped after.channel"),
        ("halt", "schema.forward after.channel"),
    ),
    "drop not null": ({"line": None}, ("halt", "schema.forward after.line"), None),
    "rename nullable": ({"qty": "amount"}, ("halt", "schema.meaning after.qty"), None),
    "rename not null": (
        {"line": "row"},
        ("halt", "schema.backward after.row", "schema.forward after.line"),
        ("halt", "schema.forward after.line"),
    ),
    "widen": ({"line": (column("int64"), 3)}, ("halt", "schema.forward after.line"), FORWARD),
    "narrow within Avro's int": ({"line": (column("int16"), 3)}, FORWARD, None),
    "drop its not null": (
        {"line": (column("int32", True), 3)},
        ("halt", "schema.forward after.line"),
        FORWARD,
    ),
    "set a default": ({"line": (WHOLE | {"default": 1}, 3)}, FORWARD, None),
    "rescale": ({"total": (decimal(4), "A7Y=")}, ("halt", "schema.meaning after.total"), None),
    "text to decimal": (
        {"note": (decimal(2, True), "A7Y=")},
        ("halt", "schema.meaning after.note"),
        None,
    ),
    "decimal to text": (
        {"total": (column("string"), "1234")},
        ("halt", "schema.meaning after.total"),
        None,
    ),
    "text to bytes": (
        {"note": (column("bytes", True), "1234")},
        ("halt", "schema.meaning after.note"),
        None,
    ),
    "integer to date": (
        {"line": (WHOLE | {"name": "io.debezium.time.Date"}, 3)},
        ("halt", "schema.meaning after.line"),
        None,
    ),
    "integer to text": (
        {"line": (column("string"), "3")},
        ("halt", "schema.backward after.line", "schema.forward after.line"),
        None,
    ),
    "add to an enum": ({"status": (enum("placed,paid,lost"), "lost")}, FORWARD, None),
}


@pytest.mark.parametrize("schema_first", [True, False])
@pytest.mark.parametrize("name", MIGRATIONS)
def test_a_migration(name, schema_first):
    changes, expected, when_released = MIGRATIONS[name]
    value = event(altered(**changes), schema_first=schema_first)
    for schema, wanted in ((DRAFT, expected), (released_draft(), when_released or expected)):
        judge = judge_of("json", schema, **CDC)
        for _ in range(2):  # the second time, its bytes are remembered
            assert outcome(judge, event(schema_first=schema_first)) == FORWARD
            assert outcome(judge, value) == wanted


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("customers", "schema.unlisted after.ssn"),
        ("order_items", "schema.meaning after.unit"),
        ("shipments", "schema.meaning after.tracking"),
    ],
)
def test_migrations_that_debezium_wrote(table, expected):
    case = CASES / "json-migrations"
    contract = load_contract(case / "contracts" / f"js_public_{table}" / "contract.yaml")
    record = json.loads((case / f"{table}.jsonl").read_text())
    said = outcome(ContractJudge(contract), record["value"].encode(), record["key"].encode())
    assert said == ("halt", expected)


def test_a_schema_is_listed_where_it_matches_and_has_an_id():
    added = altered(new=(TEXT, "x"))
    for draft in (DRAFT, released_draft()):
        judge = judge_of("json", draft, **CDC, unlisted_schemas="quarantine")
        known, new = (judge.judge(event(one), b"k", None, 0) for one in (TABLE, added))
        assert (known.action, known.listed, len(known.schema_id)) == ("forward", True, 32)
        assert (new.action, new.listed, new.schema_id == known.schema_id) == ("halt", False, False)


def test_an_earlier_schema_is_admitted_but_excuses_no_widening():
    added = altered(new=(WHOLE | {"default": 1}, 2))
    judge = judge_of("json", from_connect(schema_of(added)), history=[released_draft()], **CDC)
    assert judge.judge(event(), b"k", None, 0).listed
    assert outcome(judge, event()) == outcome(judge, event(added)) == FORWARD
    widened = event(altered(line=(column("int64"), 3)))
    assert outcome(judge, widened) == ("halt", "schema.forward after.line")


def test_a_schema_that_was_written_by_hand_keeps_its_own_limits():
    """It may leave out units and columns, and be stricter than Connect can say."""
    row = {"at": MICROS, "code": TEXT, "total": decimal(2), "more": WHOLE}
    own = obj(at="integer", code={"type": "string", "pattern": "^[A-Z]+$"}, total="number")
    judge = judge_of("json", own | {"required": ["at", "code"]}, wire="connect")
    good = {"at": 5, "code": "A", "total": 1.5, "more": 1}
    assert found(judge, enveloped(struct("Row", row), good)) == []
    bad = enveloped(struct("Row", row), good | {"code": "a"})
    assert found(judge, bad) == [("json.schema", "code")]
    closed = judge_of("json", own | {"additionalProperties": False}, wire="connect")
    assert found(closed, enveloped(struct("Row", row), good)) == [("schema.forward", "more")]


@pytest.mark.parametrize("schema", [None, {}, "orders/1", 7, {"type": "struct"}])
@pytest.mark.parametrize("schema_first", [True, False])
def test_without_a_connect_schema_the_contract_s_own_decides(schema, schema_first):
    fields = {"after.line": {"min": 1}, "after.email": {"mask": "redact"}}
    judge = judge_of("json", DRAFT, **CDC, fields=fields)

    def sent(**values):
        return enveloped(schema, payload_of(TABLE, **values), schema_first=schema_first)

    assert judge.judge(sent(), b"k", None, 0).value == sent(email="[redacted]")
    assert found(judge, sent(line=0)) == [("after.line:min", "after.line")]
    assert found(judge, sent(line="3")) == [("json.schema", "after.line")]


def test_what_is_no_envelope_is_malformed_even_behind_a_known_schema():
    judge = judge_of("json", DRAFT, **CDC)
    good, turned = event(), event(schema_first=False)
    assert found(judge, good) == found(judge, turned) == found(judge, good[:-1] + b" }\n") == []
    rescaled = json.dumps(schema_of(altered(total=(decimal(4), "")))).encode()
    for bad in (
        *(good[:cut] for cut in range(0, len(good), 7)),
        *(turned[cut:] for cut in range(1, len(turned), 7)),
        good[:-1],
        good + b"{}",
        good[:-1] + b',"more":1}',
        good[:-1] + b',"schema":' + rescaled + b"}",
        b'{"schema":' + rescaled + b"," + turned[1:],
        b'{"more":1,' + turned[1:],
        json.dumps(payload_of(TABLE)).encode(),
    ):
        assert found(judge, bad) == [("json.malformed", "")], bad


def test_damaged_envelopes_are_judged_alike_whether_or_not_their_schema_is_remembered():
    chance, schema = random.Random(0), struct("R", {"a": decimal(2)})
    warm, cold = (judge_of("json", from_connect(schema), wire="connect") for _ in range(2))
    goods = [enveloped(schema, {"a": 1}, schema_first=first) for first in (True, False)]
    passed = 0
    for _ in range(1500):
        value = bytearray(good := chance.choice(goods))
        at = chance.randrange(len(value))
        value[at : at + chance.randrange(3)] = chance.choices(
            b'{}[]",: 2\\\xff', k=chance.randrange(3)
        )
        assert found(warm, good) == []
        is_good = not found(warm, bytes(value))
        # A scan from the start reads all of the envelope, and trusts nothing that the framing read.
        plan = cold.writers.framing.find(bytes(value), None)
        assert is_good == (
            cold.dispatcher.judge_datum(plan, bytes(value), 0, None, None, 0).action == "forward"
        )
        if is_good:
            passed += 1
            assert json.loads(value).keys() == {"schema", "payload"}
    assert 50 < passed < 1000


def test_a_map_is_an_object_only_if_its_keys_are_text():
    maps = {kind: column("map", keys=column(kind), values=WHOLE) for kind in ("string", "boolean")}
    schema = struct("Row", maps)
    judge = judge_of("json", from_connect(schema), wire="connect")
    assert found(judge, enveloped(schema, {"string": {"a": 1}, "boolean": [[True, 1]]})) == []


def test_no_spelling_of_an_envelope_hides_its_schema():
    judge = judge_of("json", DRAFT, **CDC)
    value = event(altered(total=(decimal(4), "A7Y=")))
    for spelled in (
        value.replace(b'"schema"', b'"sch\\u0065ma"'),
        json.dumps(json.loads(value), indent=2).encode(),
        b" " + json.dumps(json.loads(value), indent=2, sort_keys=True).encode() + b"\n",
    ):
        assert outcome(judge, spelled) == ("halt", "schema.meaning after.total")


def test_a_decimal_means_the_same_in_either_format():
    rules = {"round": {"check": "after.total != 7.0"}}
    judge = judge_of("json", DRAFT, **CDC, fields={"after.total": {"max": 9.5}}, rules=rules)
    for total in ("A7Y=", 9.5, 9, -1e3):
        assert found(judge, event(total=total)) == []
    for total in ("A7c=", 9.51, 10):
        assert found(judge, event(total=total)) == [("after.total:max", "after.total")]
    assert found(judge, event(total=7)) == found(judge, event(total="Arw=")) != []
    assert found(judge, event(total=1.234)) == [("json.schema", "after.total")]
    masking = judge_of("json", DRAFT, **CDC, fields={"after.total": {"mask": "redact"}})
    for total, zero in (("A7Y=", "AA=="), (9.5, 0)):
        masked = masking.judge(event(total=total), b"k", None, 0).value
        assert json.loads(masked)["payload"]["after"]["total"] == zero


def test_a_decimal_of_any_scale_is_a_number():
    parts = {"scale": WHOLE, "value": column("bytes")}
    weight = struct("io.debezium.data.VariableScaleDecimal", parts, True)
    table = altered(weight=(weight, {"scale": 2, "value": "AH0="}))  # 1.25
    draft = from_connect(schema_of(table))
    clauses = {"fields": {"after.weight": {"min": 0}}}
    clauses["rules"] = {"light": {"check": "after.weight < 2.0"}}
    judge = judge_of("json", draft, **CDC, **clauses)
    assert found(judge, event(table)) == []
    negative = judge.judge(event(table, weight={"scale": 2, "value": "/wY="}), b"k", None, 0)
    assert [(one.rule, one.observed) for one in negative.violations] == [
        ("after.weight:min", "-2.50")
    ]
    assert found(judge, event(table, weight={"scale": 1, "value": "AH0="}))[0][0] == "light"
    assert ("after.weight:min", "after.weight") in found(
        judge, event(table, weight={"scale": 1, "value": "?"})
    )
    masking = judge_of("json", draft, **CDC, fields={"after.weight": {"mask": "redact"}})
    masked = json.loads(masking.judge(event(table), b"k", None, 0).value)
    assert masked["payload"]["after"]["weight"] == {"scale": 0, "value": "AA=="}


@pytest.mark.parametrize("draft", [DRAFT, released_draft()], ids=["drafted", "released"])
def test_a_new_column_under_a_mask_follows_unlisted_fields(draft):
    value = event(altered(ssn=(column("string", default="none"), "secret")))
    rulings = {
        policy: judge_of(
            "json", draft, **CDC, fields={"after.email": {"mask": "hash"}}, unlisted_fields=policy
        ).judge(value, b"k", None, 0)
        for policy in ("quarantine", "remove", "forward")
    }
    assert [one.action for one in rulings.values()] == ["halt", "forward", "forward"]
    assert b"secret" not in rulings["remove"].value
    assert b"secret" in rulings["forward"].value
    assert all(b"ada@" not in one.value for one in (rulings["remove"], rulings["forward"]))


def test_a_renamed_masked_column_is_never_published():
    fields = {"after.note": {"mask": "redact"}}
    clauses = CDC | {"consumers": {}, "fields": fields, "unlisted_fields": "forward"}
    judge = judge_of("json", DRAFT, **clauses)
    assert outcome(judge, event(altered(note="remark")))[0] == "halt"


@pytest.mark.parametrize("policy", ["quarantine", "remove"])
@pytest.mark.parametrize("more", [{}, {"new": TEXT}], ids=["known", "unknown"])
@pytest.mark.parametrize(
    "stated",
    [column("map", keys=TEXT, values=TEXT), column("any"), struct("payload", {"ssn": TEXT})],
)
def test_an_envelope_cannot_declare_a_field_behind_the_contract_s_back(stated, more, policy):
    own = obj(email="string", payload=obj(city="string"))
    clauses = {"fields": {"email": {"mask": "redact"}}, "unlisted_fields": policy}
    judge = judge_of("json", own, wire="connect", **clauses)
    schema = struct("Row", {"email": TEXT, "payload": stated, **more})
    ruling = judge.judge(enveloped(schema, {"payload": {"ssn": "secret"}}), None, None, 0)
    if policy == "remove":
        assert (ruling.action, json.loads(ruling.value)["payload"]) == ("forward", {"payload": {}})
    else:
        assert (ruling.action, ruling.violations[0].rule) == ("quarantine", "schema.unlisted")


def test_event_types_are_told_by_the_payload_as_before():
    types = [
        obj(kind={"const": name}, email="string", n="integer") | {"title": name} for name in "AB"
    ]
    fields = {"A.n": {"min": 1}, "email": {"mask": "redact"}}
    judge = judge_of("json", {"oneOf": types}, wire="connect", fields=fields)
    columns = {"kind": TEXT, "email": TEXT, "n": WHOLE}
    for name in ("A", "Other"):
        schema, more = struct(name, columns), struct(name, columns | {"ssn": TEXT})
        assert found(judge, enveloped(schema, {"kind": "A", "n": 1})) == []
        assert found(judge, enveloped(schema, {"kind": "A", "n": 0})) == [("A.n:min", "A.n")]
        [(rule, _)] = found(judge, enveloped(more, {"kind": "A", "n": 1, "ssn": "secret"}))
        assert rule == "schema.unlisted"


def test_an_outbox_s_events_may_each_have_other_fields():
    """The router infers the schema of an expanded payload from that one event."""
    placed, shipped = struct("payload", {"city": TEXT}), struct("payload", {"carrier": TEXT})
    clauses = {"wire": "connect", "consumers": CDC["consumers"]}
    alone = judge_of("json", from_connect(placed), **clauses)
    assert found(alone, enveloped(shipped, {"carrier": "ups"})) == []
    assert found(alone, enveloped(shipped, {"city": 1})) == [("json.schema", "city")]
    first, second = (struct("Value", {"payload": one, "id": WHOLE}) for one in (placed, shipped))
    nested = judge_of("json", from_connect(first), **clauses)
    assert found(nested, enveloped(second, {"payload": {"carrier": "ups"}, "id": 1})) == []


def test_a_key_s_schema_is_admitted_too():
    keys = {"key.json": from_connect(key_schema())}
    clauses = {"key": {"format": "json", "schema": "key.json", "equals": "after.id"}}
    files = files_of("json", DRAFT, **CDC, **clauses) | {k: json.dumps(v) for k, v in keys.items()}
    judge = ContractJudge(load_bundle(files))
    assert outcome(judge, event(), key()) == FORWARD
    assert outcome(judge, event(), enveloped(None, {"id": 1})) == FORWARD
    assert outcome(judge, event(), key(2)) == ("quarantine", "key.equals after.id")
    for columns in ({"id": WHOLE, "line": WHOLE}, {"id": column("int64")}, {"id": decimal(0)}):
        changed = enveloped(key_schema(**columns), dict.fromkeys(columns, 1))
        assert outcome(judge, event(), changed) == ("halt", "key.format")
        assert outcome(judge, None, changed) == ("halt", "key.format")


def test_each_schema_is_admitted_once_and_a_flood_is_bounded(monkeypatch):
    monkeypatch.setattr("enforcer.judge.writers.MAX_KNOWN_IDS", 40)
    judge = judge_of("json", obj(a="integer"), wire="connect")
    admitted, admit = [], judge.writers._admit
    judge.writers._admit = lambda schema: admitted.append(schema) or admit(schema)
    values = [enveloped(struct(f"Row{n}", {"a": WHOLE}), {"a": n}) for n in range(100)]
    for value in values[:30] * 3:  # more than the framing remembers by their bytes
        assert found(judge, value) == []
    assert len(admitted) == 30
    assert not any(found(judge, value) for value in values + values[:1])
    assert len(judge.writers._plans) == 40
    assert found(judge, enveloped(None, {"a": 1})) == []


def test_the_relay_s_judge_leaves_admission_to_another_thread():
    judge = judge_of("json", DRAFT, **CDC)
    judge.defer_admission()
    with pytest.raises(SchemaNeeded):
        judge.judge(event(), b"k", None, 0)
    [(part, ref)] = judge.schemas_needed(event(), b"k", None)
    assert judge.learn(part, ref, "")
    assert outcome(judge, event()) == FORWARD


def test_check_and_the_api_open_an_envelope_as_the_relay_does(tmp_path):
    for name, text in files_of("json", DRAFT, **CDC, fields={"after.line": {"min": 1}}).items():
        (tmp_path / name).write_text(text)
    lines = [event(), json.dumps(payload_of(TABLE)).encode(), event(line=0)]
    lines.append(event(altered(qty="amount")))
    (tmp_path / "records.jsonl").write_bytes(b"\n".join(lines))
    said = invoke("check", tmp_path / "contract.yaml", tmp_path / "records.jsonl").output
    assert "2 of 4 records conform" in said
    assert ("after.line:min" in said, "amount in its place" in said) == (True, True)
    judge = enforcer.Judge.from_file(tmp_path / "contract.yaml")
    for verdicts in (
        map(judge.check, lines[::3]),
        map(judge.check_record, map(json.loads, lines[::3])),
    ):
        assert [one.action for one in verdicts] == ["forward", "halt"]


def pulled(own, table):
    contract = contract_of("json", own, **CDC)
    text = json.dumps(schema_of(table)).encode()
    return json.loads(contract.format.pulled_text([text], contract.schema))


def test_a_pulled_schema_keeps_what_its_author_wrote():
    own = released_draft()
    columns = own["definitions"]["shop_orders_Value"]["properties"]
    columns["email"] |= {"description": "Theirs.", "pattern": "@", "confluent:tags": ["PII"]}
    columns["note"] |= {"description": "Why.", "maxLength": 9}
    row = pulled(own, altered(note=(WHOLE, 1)))["definitions"]["shop_orders_Value"]
    assert row["properties"]["email"] == columns["email"]
    note = {"type": "integer", "connect.type": "int32", "description": "Why."}
    assert row["properties"]["note"] == note
    assert (row["properties"]["total"]["type"], "id" in row["required"]) == ("string", True)
    assert pulled(DRAFT, TABLE) == DRAFT


def test_a_break_is_allowed_where_records_tell_their_schemas():
    rescaled = from_connect(schema_of(altered(total=(decimal(4), ""))))
    old, new = (contract_of("json", one, **CDC) for one in (DRAFT, rescaled))
    assert why_no_break(old, new) is None
    assert "misread" in why_no_break(new, contract_of("json", released_draft(), **CDC))


def test_a_record_that_is_mended_across_a_break_says_its_new_schema():
    table = altered(total=(decimal(4), "AXMY"))  # 9.5000
    contract = contract_of("json", from_connect(schema_of(table)), **CDC)
    value = payload_of(TABLE, total=Decimal("9.5"))
    mended = contract.format.reencode(contract.schema.parsed, value, event())
    assert json.loads(mended)["payload"] == payload_of(table)
    assert from_connect(json.loads(mended)["schema"]) == from_connect(schema_of(table))
    assert contract.format.reencode(contract.schema.parsed, value, event(table)) == event(table)
