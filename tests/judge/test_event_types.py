"""Several event types on one topic, written as the union or each under its own schema id."""

import json

import pytest

from enforcer.contract.problems import ContractError
from enforcer.journal import samples
from enforcer.judge.dead_letter import DeadLetters, parse_dead_letter
from enforcer.judge.judge import ContractJudge
from enforcer.judge.unframed import UnframedJudge
from enforcer.relay.telemetry.sampler import sampler_for
from tests.support.judging import (
    NOW,
    Court,
    array,
    contract,
    decode,
    encode,
    logical,
    record,
    rules,
)

NOTE = ("string", {"default": ""})
PLACED = record("shop.Placed", id="string", total="long", email="string", note=NOTE)
REFUNDED = record("shop.Refunded", id="string", amount="long", email="string")
SHIPPED = record("shop.Shipped", id="string")
EVENTS = [PLACED, REFUNDED]
CLAUSES = {
    "fields": {"id": {"min_length": 2}, "Placed.total": {"min": 0}},
    "rules": {"positive": {"for": "Refunded", "check": "amount > 0"}},
    "consumers": {
        "ledger": {"team": "team-b", "reads": ["Placed.total", "Refunded"]},
        "mailer": {"team": "team-b", "reads": ["id"]},
        "lake": {"team": "team-b"},
    },
}
GOOD = {"id": "a1", "total": 5, "amount": 5, "email": "a@b.example", "note": ""}


@pytest.fixture(params=["own id", "union"])
def judged(request):
    def judge(written, changes=(), schema=EVENTS, key=None, **clauses):
        writer, value = written, GOOD | dict(changes)
        if request.param == "union":
            others = [one for one in reversed(schema) if one["name"] != written["name"]]
            writer, value = [*others, written], (written["name"], value)
        judge.court = Court(schema, writer=writer, **(clauses or CLAUSES))
        judge.value = judge.court.framed(value)
        return judge.court(value, key)

    return judge


def found(ruling):
    return [(one.rule, one.path, one.read_by) for one in ruling.violations]


@pytest.mark.parametrize("written", EVENTS)
def test_each_type_is_forwarded_as_listed(judged, written):
    ruling = judged(written, unlisted_schemas="quarantine", **CLAUSES)
    assert (ruling.action, ruling.listed) == ("forward", True)
    assert f"shop.{ruling.type}" == written["name"]


def test_violations_start_with_the_type_and_name_its_readers(judged):
    assert found(judged(PLACED, {"id": "", "total": -1, "amount": -1})) == [
        ("id:min_length", "Placed.id", ("lake", "mailer")),
        ("Placed.total:min", "Placed.total", ("lake", "ledger")),
    ]
    ruling = judged(REFUNDED, {"id": "", "amount": -1})
    assert found(ruling) == [
        ("id:min_length", "Refunded.id", ("lake", "ledger", "mailer")),
        ("positive", "Refunded.amount", ("lake", "ledger")),
    ]
    assert ruling.violations[1].observed == "amount = -1"


def test_the_report_names_the_type(judged):
    ruling = judged(REFUNDED, {"amount": 0})
    letters = DeadLetters(judged.court.judge.contract)
    *_, headers = letters.write(ruling, None, b"", None, "c.in", 0, 0, NOW, lambda *_: True)
    assert parse_dead_letter(headers)[0].type == "Refunded"
    assert json.loads(dict(headers)["enforcer.report"])["type"] == "Refunded"


def test_faults_of_the_bytes_the_key_and_the_stream_name_the_type(judged):
    good = judged(PLACED)
    judge = judged.court.judge
    ruling = judge.judge(judged.value[:-3], None, None, NOW)
    assert found(ruling) == [("avro.malformed", "Placed.email", ("lake",))]
    again = judge.violation("stream.unique", "id", "once", "twice")
    assert found(judge.amend(good, [again], None, NOW)) == [
        ("stream.unique", "Placed.id", ("lake", "mailer"))
    ]
    keyed = Court(EVENTS, key={"equals": "id"})
    assert found(keyed(("shop.Refunded", GOOD), b"zz")) == [("key.equals", "Refunded.id", ())]
    assert keyed(("shop.Refunded", GOOD), b"a1").action == "forward"


def test_a_type_that_the_contract_lacks_is_never_forwarded(judged):
    waiver = {"rule": "schema.unlisted", "until": "2099-01-01", "by": "team-a", "why": "a test"}
    lenient = {"unlisted_schemas": "warn", "on_violation": "warn", "waivers": [waiver]}
    ruling = judged(SHIPPED, **CLAUSES, **lenient)
    assert (ruling.action, ruling.readable) == ("quarantine", False)
    assert found(ruling) == [("schema.unlisted", "[shop.Shipped]", ("lake",))]


def test_a_union_that_gained_a_type_still_carries_the_others():
    court = Court(EVENTS, writer=[SHIPPED, *EVENTS], **CLAUSES)
    sent = ["Placed", "Shipped", "Refunded", "Shipped", "Placed"]
    actions = [court((f"shop.{name}", GOOD)).action for name in sent]
    assert actions == ["forward", "quarantine", "forward", "quarantine", "forward"]


def test_a_branch_index_that_the_union_lacks_is_malformed():
    assert rules(Court(EVENTS, **CLAUSES).body(b"\x08")) == ["avro.malformed"]


def test_a_writer_is_compared_with_its_namesake_in_the_schema_and_history(judged):
    wider = record("shop.Refunded", id="string", amount="long", email="string", note=NOTE)
    ruling = judged(wider)
    assert (ruling.action, ruling.listed) == ("forward", False)
    retyped = record("shop.Refunded", id="string", amount="string", email="string")
    assert {path for _, path, _ in found(judged(retyped, {"amount": "5"}))} == {"Refunded.amount"}
    history = [wider, record("shop.Placed", id="string", total="long", email="string")]
    revived = record("shop.Refunded", id="string", amount="long", email="string", note=NOTE)
    revived["fields"].append({"name": "why", "type": "string", "default": ""})
    assert found(judged(revived, history=history)) == [("schema.retired", "Refunded.note", ())]
    assert judged(wider, history=history).listed
    assert rules(judged(wider, retired=["Placed.why", "Refunded.note"])) == ["schema.retired"]
    assert rules(judged(wider, retired=["Placed.note"])) == []


def test_a_field_that_vanishes_concerns_only_its_type():
    short = record("shop.Placed", id="string", total="long", email="string")
    court = Court(EVENTS, writer=[short, REFUNDED], **CLAUSES)
    assert found(court(("shop.Placed", GOOD))) == [("schema.dropped", "Placed.note", ("lake",))]
    assert court(("shop.Refunded", GOOD)).action == "forward"


@pytest.mark.parametrize(("path", "masked"), [("email", True), ("Placed.email", False)])
def test_a_mask_covers_the_types_that_its_path_names(judged, path, masked):
    for written, hidden in ((PLACED, True), (REFUNDED, masked)):
        ruling = judged(written, fields={path: {"mask": "redact"}})
        value = decode(judged.court.writer, (ruling.value or judged.value)[5:])
        assert value["email"] == ("[redacted]" if hidden else GOOD["email"])


def test_pii_on_a_type_covers_that_type_alone(judged):
    clauses = {"fields": {"Placed": {"pii": True}, "id": {"min_length": 5}}}
    assert judged(PLACED, **clauses).violations[0].observed == "(withheld)"
    assert judged(REFUNDED, **clauses).violations[0].observed == "2 characters"


@pytest.mark.parametrize(
    ("rule", "broken"),
    [
        ({"check": "id == 'x'"}, [True, True]),
        ({"check": "id == 'x'", "for": ["shop.Placed", "Refunded"]}, [True, True]),
        ({"check": "total > 9", "for": "Placed"}, [True, False]),
        ({"check": "!has(message.amount) || message.amount > 9"}, [False, True]),
    ],
)
def test_a_rule_holds_for_its_types(judged, rule, broken):
    assert [bool(judged(one, rules={"r": rule}).violations) for one in EVENTS] == broken


def test_names_that_clash_are_given_in_full(judged):
    theirs = record("bank.Refunded", id="string", lines=array("long"))
    schema = [*EVENTS, theirs]
    clauses = {"fields": {"[bank.Refunded].lines.*": {"min": 0}, "[shop.Placed].total": {"min": 9}}}
    clauses["consumers"] = {"bank": {"team": "team-b", "reads": ["[bank.Refunded].lines"]}}
    assert found(judged(theirs, {"lines": [1, -1]}, schema, **clauses)) == [
        ("[bank.Refunded].lines.*:min", "[bank.Refunded].lines[1]", ("bank",))
    ]
    assert found(judged(PLACED, (), schema, **clauses))[0][1] == "Placed.total"
    assert judged(REFUNDED, (), schema, **clauses).action == "forward"
    with pytest.raises(ContractError, match=r"\[shop.Refunded\].id or \[bank.Refunded\].id"):
        contract(schema, fields={"Refunded.id": {"min_length": 1}})


def test_a_field_outranks_a_type_of_the_same_name():
    schema = [record("A", B="long"), record("B", n="long")]
    court = Court(schema, fields={"B": {"min": 0}, "[B].n": {"min": 0}})
    assert found(court(("A", {"B": -1}))) == [("B:min", "A.B", ())]
    assert found(court(("B", {"n": -1}))) == [("[B].n:min", "[B].n", ())]


@pytest.mark.parametrize(
    ("schema", "clauses", "message"),
    [
        (EVENTS, {"fields": {"Plaecd.total": {"min": 0}}}, "did you mean Placed.total"),
        (EVENTS, {"fields": {"Placed.amount": {"min": 0}}}, "did you mean Refunded.amount"),
        (EVENTS, {"rules": {"r": {"check": "total > 0"}}}, r"add `for: \[Placed\]`"),
        (EVENTS, {"rules": {"r": {"check": "true", "for": "Refund"}}}, "did you mean Refunded"),
        (EVENTS, {"rules": {"r": {"check": "total > 0", "for": "Refunded"}}}, "has no field"),
        (PLACED, {"rules": {"r": {"check": "total > 0", "for": "Placed"}}}, "needs event types"),
    ],
)
def test_mistakes_are_named_at_load(schema, clauses, message):
    with pytest.raises(ContractError, match=message):
        contract(schema, **clauses)


def test_a_reader_tells_another_type_from_a_null(judged):
    judged(REFUNDED)
    paths = ["id", "Placed.total", "amount"]
    assert judged.court.judge.reader(paths)(judged.value, None) == ("a1", None, 5)
    assert judged.court.judge.reader(paths, absent=())(judged.value, None) == ("a1", (), 5)


@pytest.mark.parametrize("mode", ["full_transitive", "backward", "forward_transitive"])
@pytest.mark.parametrize("name", ["record", "io.confluent.ksql.avro_schemas.KsqlDataSourceSchema"])
@pytest.mark.parametrize("others", [None, [REFUNDED]])
def test_an_alias_admits_a_generated_name(mode, name, others):
    ours = PLACED | {"aliases": ["record", "KsqlDataSourceSchema"]}
    clauses = {"compatibility": mode, "history": [PLACED], "fields": {"total": {"min": 0}}}
    writer = PLACED | {"name": name}
    court = Court([ours, *others] if others else ours, writer=writer, **clauses)
    assert rules(court(GOOD)) == []
    assert rules(court(GOOD | {"total": -1})) == ["total:min"]
    assert not Court([PLACED, *others] if others else PLACED, writer=writer).admitted


def test_a_single_object_may_carry_one_types_fingerprint():
    judge = ContractJudge(contract(EVENTS, wire="single_object", **CLAUSES))
    format = judge.contract.format
    mark = format.fingerprint(format.parse(REFUNDED))
    value = format.wire.frame(mark, encode(REFUNDED, GOOD | {"amount": 0}))
    assert rules(judge.judge(value, None, None, NOW)) == ["positive"]


def test_an_object_is_judged_as_the_type_that_it_names_or_fits():
    twins = [record("Captured", amount="long"), record("Refunded", amount="long"), SHIPPED]
    judge = UnframedJudge.of(contract(twins, fields={"Refunded.amount": {"max": 5}}))
    assert found(judge.record({"amount": 9}, NOW)) == []
    assert rules(judge.record({"-type": "Refunded", "amount": 9}, NOW)) == ["Refunded.amount:max"]
    assert found(judge.record({"id": 7}, NOW)) == [("avro.malformed", "Shipped.id", ())]
    assert rules(judge.record({"-type": "Voided", "amount": 1}, NOW)) == ["avro.malformed"]


def test_service_levels_skip_other_types_and_take_each_types_own_unit():
    schema = [
        record("A", at=logical("long", "timestamp-micros"), coupon=["null", "string"]),
        record("B", at=logical("long", "timestamp-millis")),
    ]
    service = {"freshness": {"field": "at", "within": "1m"}, "null_rate": {"coupon": "1%"}}
    court = Court(schema, service=service)
    sampler = sampler_for(court.judge.contract, court.judge)
    for event in (("A", {"at": NOW * 1000, "coupon": "x"}), ("B", {"at": NOW})):
        sampler.take(court.framed(event), None, NOW)
    sampler.commit()
    [entry] = sampler.drain(NOW)
    sums = entry["measures"]
    weights = {name: (one[samples.WEIGHT], one.get(samples.HITS, 0)) for name, one in sums.items()}
    assert weights == {
        samples.late_measure("at", 60_000): (2, 0),
        samples.null_measure("coupon"): (1, 0),
    }


@pytest.mark.parametrize("wire", ["bare", "confluent"])
def test_json_has_event_types_too(wire):
    def event(title, number):
        properties = {"type": {"const": title}, number: {"type": "integer"}}
        return {"title": title, "type": "object", "properties": properties, "required": ["type"]}

    types = [event("Placed", "total"), event("Refunded", "amount")]
    clauses = {"format": "json", "wire": wire, "fields": {"Placed.total": {"min": 0}}}
    judge = ContractJudge(contract({"oneOf": types}, rules=CLAUSES["rules"], **clauses))
    for number, schema in enumerate(types) if wire == "confluent" else ():
        assert judge.learn("value", number, (schema, []))

    def judged(number, **value):
        prefix = bytes([0, 0, 0, 0, number]) if wire == "confluent" else b""
        ruling = judge.judge(prefix + json.dumps(value).encode(), None, None, NOW)
        return ruling.type, [(one.rule, one.path) for one in ruling.violations]

    assert judged(0, type="Placed", total=1) == ("Placed", [])
    assert judged(0, type="Placed", total=-1) == ("Placed", [("Placed.total:min", "Placed.total")])
    assert judged(1, type="Refunded", amount=0) == ("Refunded", [("positive", "Refunded.amount")])
    assert judged(1, type="Shipped")[1][0][0] == "json.schema"
