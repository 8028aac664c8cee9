"""`embeds`: checks and rules inside JSON that a string holds, and inside an Any."""

import json

import pytest

from enforcer.api import Judge
from enforcer.contract.loading import load_bundle
from enforcer.contract.problems import ContractError
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import compile_problems
from enforcer.schema.debezium import PLACEHOLDER
from tests.support import embeds
from tests.support.embeds import BUS, ORDER, OUTER, PAYLOAD, bus_judge, packed, write
from tests.support.formats import found, message_class, obj, proto
from tests.support.judging import PREFIX, array, encode, logical, record

every_outer = pytest.mark.parametrize("outer", OUTER)
EMBEDS = {"embeds": "payload.json"}


@every_outer
def test_constraints_and_rules_go_on_inside(outer):
    fields = {
        "payload": {"max_length": 200},
        "payload.total": {"min": 0},
        "payload.email": {"required": True},
        "payload.lines.*.sku": {"pattern": "^S"},
    }
    rules = {"cheap": {"check": "payload == null || payload.total < 100 && id == 'e'"}}
    judge = embeds.judge(
        outer,
        fields,
        rules=rules,
        consumers={
            "a": {"team": "t", "reads": ["payload.total"]},
            "b": {"team": "t", "reads": ["payload.id"]},
        },
    )
    assert found(judge, write(outer, ORDER)) == found(judge, write(outer, None)) == []
    bad = {"id": "o", "total": -1, "lines": [{"sku": "S"}, {"sku": "x"}]}
    assert found(judge, write(outer, bad)) == [
        ("payload.total:min", "payload.total"),
        ("payload.email:required", "payload.email"),
        ("payload.lines.*.sku:pattern", "payload.lines[1].sku"),
    ]
    [dear] = judge.judge(write(outer, ORDER | {"total": 100.5}), None, None, 0).violations
    assert (dear.rule, dear.read_by) == ("cheap", ("a",))
    assert "payload.total = 100.5" in dear.observed
    long = write(outer, ORDER | {"extra": "x" * 200})
    assert found(judge, long) == [("payload:max_length", "payload")]


@every_outer
@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("not json", "payload"),
        ('{"id": "a"} {}', "payload"),
        ('{"id": "a", "id": "b"}', "payload"),
        ("null", "payload"),
        ('{"id": "a", "total": "5"}', "payload.total"),
        ('{"id": "a", "total": 5, "Total": -5}', "payload.total"),
        ('{"id": "a", "at": "noon"}', "payload.at"),
        ("{}", "payload.id"),
        ("[" * 200, "payload"),
    ],
)
def test_text_that_is_not_of_the_schema_is_never_forwarded(outer, text, path):
    judge = embeds.judge(outer, {"payload.total": {"min": 0}}, on_violation="warn")
    ruling = judge.judge(write(outer, text), None, None, 0)
    assert [(one.rule, one.path) for one in ruling.violations] == [("payload:embeds", path)]
    assert (ruling.action, ruling.value) == ("quarantine", None)


def test_the_clause_alone_checks_the_text_and_can_halt():
    judge = embeds.judge("avro", {"payload": {"action": "halt"}})
    assert judge.judge(write("avro", ""), None, None, 0).action == "halt"


@every_outer
def test_under_a_star_and_within_another(outer):
    fields = {
        "more.*": EMBEDS,
        "more.*.total": {"min": 0},
        "payload.extra": {"embeds": "tags.json"},
        "payload.extra.*": {"max_length": 1},
    }
    rules = {
        "sum": {"check": "more.map(one, one.total).sum() < 30"},
        "tags": {"check": "payload.extra == null || 'z' in payload.extra"},
    }
    tags = {"tags.json": {"type": "array", "items": {"type": "string"}}}
    judge = embeds.judge(outer, fields, rules=rules, embedded=tags)
    assert found(judge, write(outer, ORDER | {"extra": '["z"]'}, [ORDER, ORDER])) == []
    assert found(judge, write(outer, ORDER, [ORDER, ORDER | {"total": -1}])) == [
        ("more.*.total:min", "more[1].total")
    ]
    assert [rule for rule, _ in found(judge, write(outer, ORDER, [ORDER] * 3))] == ["sum"]
    assert found(judge, write(outer, ORDER, [ORDER, "x"])) == [("more.*:embeds", "more[1]")]
    assert found(judge, write(outer, ORDER | {"extra": '["a", "bc"]'})) == [
        ("payload.extra.*:max_length", "payload.extra[1]"),
        ("tags", "payload.extra"),
    ]
    assert found(judge, write(outer, ORDER | {"extra": "[1]"})) == [
        ("payload.extra:embeds", "payload.extra[0]")
    ]


@every_outer
def test_keys_stream_rules_and_measures_read_inside(outer):
    judge = embeds.judge(outer, {"more.*": EMBEDS}, key={"equals": "payload.id"})
    body = write(outer, ORDER, [{"id": "a"}, {"id": "b"}])
    assert judge.judge(body, b"o-1", None, 0).action == "forward"
    assert [one.rule for one in judge.judge(body, b"o-2", None, 0).violations] == ["key.equals"]
    read = judge.reader(["payload.email", "more.*.id", "payload.lines.*.sku"])
    assert read(body, None) == ("ann@example.com", ["a", "b"], None)


def test_a_payload_of_several_types():
    kinds = [obj("kind", kind={"const": name}, **{name: "integer"}) for name in ("paid", "due")]
    rules = {"r": {"check": "payload == null || !has(payload.due) || payload.due < 9"}}
    embedded = {"payload.json": {"oneOf": kinds}}
    judge = embeds.judge("avro", {"payload.paid": {"min": 0}}, embedded=embedded, rules=rules)
    verdicts = [
        [rule for rule, _ in found(judge, write("avro", payload))]
        for payload in (None, {"kind": "paid", "paid": -1}, {"kind": "due", "due": 9}, {"kind": 1})
    ]
    assert verdicts == [[], ["payload.paid:min"], ["r"], ["payload:embeds"]]


def test_under_an_event_type_and_from_another_writer():
    placed, noted = record("Placed", payload="string"), record("Noted", payload="string")
    fields = {"Placed.payload": EMBEDS, "Placed.payload.total": {"min": 0}}
    judge = embeds.judge("avro", fields, schema=[placed, noted], wire="confluent")
    writer = [noted, record("Placed", new=("int", {"default": 0}), payload="bytes")]
    assert judge.learn("value", 1, (writer, []))
    assert found(judge, PREFIX + encode(writer, ("Noted", {"payload": "anything"}))) == []
    body = encode(writer, ("Placed", {"new": 1, "payload": b'{"id": "a", "total": -1}'}))
    assert found(judge, PREFIX + body) == [("Placed.payload.total:min", "Placed.payload.total")]


def test_a_value_that_is_itself_the_text_as_an_outbox_router_writes_it():
    fields = {"": EMBEDS, "total": {"min": 0}, "email": {"mask": "redact"}}
    rules = {"r": {"check": "total < 100"}}
    judge = embeds.judge("json-connect", fields, schema={"type": "string"}, rules=rules)

    def routed(order):
        return json.dumps({"schema": {"type": "string"}, "payload": json.dumps(order)}).encode()

    assert judge.judge(routed(ORDER), None, None, 0).value == routed(
        ORDER | {"email": "[redacted]"}
    )
    assert found(judge, routed(ORDER | {"total": -1})) == [("total:min", "total")]
    assert found(judge, routed(ORDER | {"total": 100})) == [("r", "total")]


def test_debeziums_placeholder_stands_for_the_whole_record():
    rules = {
        "field": {"check": "payload.total > 0"},
        "whole": {"check": "payload == payload && has(payload.email)"},
        "items": {"check": "more.all(one, one.total > 0)"},
    }
    fields = {"payload.email": {"required": True, "mask": "hash"}, "more.*": EMBEDS}
    body = write("avro", PLACEHOLDER, [PLACEHOLDER])
    judge = embeds.judge("avro", fields, rules=rules, cdc="debezium")
    ruling = judge.judge(body, None, None, 0)
    assert (ruling.violations, ruling.value) == ((), None)
    assert judge.reader(["payload.total"])(body, None) == (None,)
    assert found(embeds.judge("avro", fields), body) == [("payload:embeds", "payload")]


def test_an_any_must_hold_its_type():
    rules = {"r": {"check": "!has(message.body) || body.device != 'bad'"}}
    judge = bus_judge({"body.tries": {"max": 3}}, rules=rules)
    assert found(judge, packed(device="d")) == found(judge, b"") == []
    assert found(judge, packed(tries=4)) == [("body.tries:max", "body.tries")]
    assert found(judge, packed(device="bad")) == [("r", "body.device")]
    [other] = judge.judge(packed("Logout"), None, None, 0).violations
    assert other[:4] == ("body:embeds", "body", "an Any that holds shop.Login", "shop.Logout")
    event = message_class(BUS, "shop.Bus")()
    event.body.type_url, event.body.value = "x/shop.Login", b"\x0a\x09cut"
    assert found(judge, event.SerializeToString()) == [("body:embeds", "body")]
    newer = BUS.replace("int32 tries = 3;", "int32 tries = 3; bool sso = 9;")
    assert found(judge, packed(schema=newer, sso=True)) == []


def test_an_any_of_several_types_and_with_json_inside():
    fields = {
        "body": {"embeds": ["Logout", "shop.Login"]},
        "body.device": {"required": True},
        "body.extra": EMBEDS,
        "body.extra.total": {"min": 0},
    }
    judge = bus_judge(fields, rules={"r": {"check": "body.device != 'bad'"}})
    assert found(judge, packed(device="d")) == found(judge, packed("Logout", device="d")) == []
    assert found(judge, packed("Logout")) == [("body.device:required", "body.device")]
    assert found(judge, packed(device="bad")) == [("r", "body")]
    inner = packed(device="d", extra='{"id": "a", "total": -1}')
    assert found(judge, inner) == [("body.extra.total:min", "body.extra.total")]


@every_outer
def test_the_api_takes_the_payload_as_text_or_as_an_object(outer):
    fields = {"payload.total": {"min": 0}, "payload.extra": {"embeds": "tags.json"}}
    judge = Judge(embeds.contract(outer, fields, embedded={"tags.json": {"type": "array"}}))
    order = ORDER | {"total": -1}
    for payload in (order | {"extra": [1]}, json.dumps(order | {"extra": "[1]"})):
        verdict = judge.check_record({"id": "e", "payload": payload, "more": [], "tail": ""})
        assert [one.rule for one in verdict.violations] == ["payload.total:min"]
    assert judge.check(write(outer, ORDER)).action == "forward"


def test_the_api_takes_an_anys_message_in_each_spelling():
    judge = Judge(bus_judge({"body.tries": {"max": 3}}).contract)
    login = message_class(BUS, "shop.Login")(tries=4)
    raw = {"type_url": "x/shop.Login", "value": login.SerializeToString()}
    for body in ({"tries": 4}, {"@type": "x/shop.Login", "tries": 4}, login, raw):
        assert [one.rule for one in judge.check_record({"body": body}).violations] == [
            "body.tries:max"
        ]
    other = judge.check_record({"body": {"@type": "x/shop.Logout"}})
    assert [one.rule for one in other.violations] == ["body:embeds"]


@every_outer
def test_nothing_shows_a_personal_value_inside(outer):
    fields = {"payload.email": {"pii": True, "max_length": 3}, "payload": {"min_length": 900}}
    if not outer.endswith("bytes"):
        fields["payload"] = {"pattern": "^x"}
    judge = embeds.judge(outer, fields)
    shown = judge.show(write(outer, ORDER), None, None)["value"]["payload"]
    assert (shown["id"], shown["email"]) == ("o-1", "(withheld)")
    for payload in (ORDER, ORDER | {"email": [ORDER["email"]]}, json.dumps(ORDER)[:-1]):
        body = write(outer, payload)
        violations = judge.judge(body, None, None, 0).violations
        assert violations
        assert "ann@" not in repr([violations, judge.show(body, None, None)])


def test_an_any_is_shown_as_its_message():
    judge = bus_judge({"body.email": {"pii": True}})
    shown = judge.show(packed(device="d", email="ann@example.com"), None, None)["value"]["body"]
    assert (shown["device"], shown["email"]) == ("d", "(withheld)")
    assert "phone" not in repr(judge.show(packed("Logout", device="phone"), None, None))


ROW = record("Row", doc=["null", "string"], n="int", either=["int", "string"], all=array("string"))
ROW["fields"].append({"name": "uuid", "type": logical("string", "uuid")})
WAIVER = {"rule": "doc:embeds", "until": "2030-01-01", "by": "t", "why": "w"}
DEEP = {"doc" + ".extra" * depth: {"embeds": f"{depth}.json"} for depth in range(5)}


@pytest.mark.parametrize(
    ("fields", "clauses", "why"),
    [
        ({"n": EMBEDS}, {}, "needs a plain string, bytes or an Any, but n is int"),
        ({"either": EMBEDS}, {}, "either is int or string"),
        ({"uuid": EMBEDS}, {}, "uuid is uuid"),
        ({"all": EMBEDS}, {}, r"its items are all.\*"),
        ({"dox": EMBEDS}, {}, "did you mean doc"),
        ({"doc": {"embeds": "gone.json"}}, {}, "gone.json: no such file"),
        ({"doc": {"embeds": "s.avsc"}}, {}, "looks like Avro"),
        ({"doc.total": {"min": 0}}, {}, "if it holds JSON, give it `embeds`"),
        ({"doc": EMBEDS, "doc.totl": {"min": 0}}, {}, "did you mean doc.total"),
        ({"doc": EMBEDS, "doc.extra": EMBEDS}, {}, "would hold itself"),
        (DEEP, {}, "over 4 embeddings deep"),
        ({"doc": EMBEDS | {"action": "warn"}}, {}, "`action: warn` can't apply"),
        ({"doc": EMBEDS}, {"waivers": [WAIVER]}, "doc:embeds cannot be waived"),
        ({"doc": EMBEDS}, {"key": {"equals": "doc"}}, "embeds a record; name a field in it"),
        ({"doc": EMBEDS, "doc.id": {"mask": "remove"}}, {}, "never null"),
        ({"doc": {"embeds": "coded.json"}, "doc.id": {"mask": "hash"}}, {}, "refuses what"),
    ],
)
def test_what_cannot_work_is_refused_at_load(fields, clauses, why):
    embedded = {f"{depth}.json": PAYLOAD for depth in range(5)}
    embedded["coded.json"] = obj(id={"type": "string", "maxLength": 3})
    with pytest.raises(ContractError, match=why):
        embeds.contract("avro", fields, schema=ROW, embedded=embedded, **clauses)


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"body": {"embeds": "Loginn"}}, "no record type Loginn; did you mean Login"),
        ({"body": {"embeds": "Bus"}}, "would hold itself"),
        ({"body": EMBEDS}, "an Any embeds a message"),
        ({"id": {"embeds": "Login"}}, "can embed only JSON"),
    ],
)
def test_an_any_is_refused_at_load_too(fields, why):
    with pytest.raises(ContractError, match=why):
        bus_judge(fields)


def test_a_folder_gives_the_file_of_a_message_that_nothing_imports():
    texts = embeds.bus_files()
    del texts["s.proto"]
    texts["contract.yaml"] = texts["contract.yaml"].replace("s.proto", "protos/")
    texts["protos/login.proto"] = proto("message Login { string device = 1; }")
    texts["protos/bus.proto"] = proto(
        "message Bus { string id = 1; google.protobuf.Any body = 2; }", "google/protobuf/any.proto"
    )
    loaded = load_bundle(texts, check=compile_problems)
    assert found(ContractJudge(load_bundle(loaded.bundle)), packed(device="d")) == []


def test_the_embedded_schema_is_in_the_bundle_and_not_in_what_is_registered():
    one = embeds.contract("avro")
    other = embeds.contract("avro", embedded={"payload.json": obj(id="integer")})
    plain = embeds.contract("avro", schema=OUTER["avro"])
    assert one.digest != other.digest == load_bundle(other.bundle).digest
    assert one.schema.identity == plain.schema.identity
    assert one.format.parts(one.schema) == plain.format.parts(plain.schema)


def test_a_shared_file_names_the_schema_from_its_own_folder():
    texts = embeds.files("avro", schema=OUTER["avro"], extends="shared/outbox.yaml")
    texts["shared/payload.json"] = texts.pop("payload.json")
    texts["shared/outbox.yaml"] = "fields: {payload: {embeds: payload.json}}"
    assert "shared/payload.json" in load_bundle(texts).bundle
