import asyncio
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

import enforcer
from tests.support import orders
from tests.support.judging import NOW, array, contract_file, encode, logical, record, rules

REFERENCE = orders.REFERENCE / "orders" / "contract.yaml"
MONEY = logical("bytes", "decimal", precision=6, scale=2)
MILLIS = logical("long", "timestamp-millis")
CAT, DOG = record("Cat", name="string"), record("Dog", name="string", tricks="int")


@pytest.fixture
def judge_of(tmp_path):
    return lambda schema, **more: enforcer.Judge.from_file(contract_file(tmp_path, schema, **more))


def test_bytes_and_records_get_the_same_verdicts(registry_url, unique):
    judge = enforcer.Judge.from_file(REFERENCE, registry=registry_url)
    schema_id = orders.register(registry_url, f"{unique}-value")
    assert judge.check(orders.framed(orders.order(), schema_id)).conforms
    for rule, change in orders.MISTAKES.items():
        order = orders.order(**change)
        verdict = judge.check(bytearray(orders.framed(order, schema_id)), "key", {"trace": "1"})
        assert (verdict.conforms, verdict.action, rules(verdict)) == (False, "quarantine", [rule])
        assert judge.check_record(order) == verdict
    assert rules(judge.check(orders.framed(orders.order(), 2**31 - 1))) == ["wire.unknown_schema"]


def test_misuse_is_explained(tmp_path):
    judge = enforcer.Judge.from_file(REFERENCE)
    with pytest.raises(enforcer.EnforcerError, match="no schema registry"):
        judge.check(orders.framed(orders.order(), 1))
    with pytest.raises(TypeError, match="check_record"):
        judge.check(orders.order())
    with pytest.raises(TypeError, match="milliseconds"):
        judge.check_record(orders.order(), now=1.79e9)
    with pytest.raises(TypeError, match="from_file"):
        enforcer.Judge(REFERENCE)
    with pytest.raises(enforcer.ContractError):
        enforcer.Judge.from_file(tmp_path / "absent.yaml")


def test_schemas(judge_of):
    judge = judge_of(record(n="int"), unlisted_schemas="warn")
    assert judge.check_schema(record(n="int")).conforms
    assert judge.check_schema(record(n="int", m=("int", {"default": 0}))).action == "warn"
    assert rules(judge.check_schema(record(n="int", m="int"))) == ["schema.backward"]
    assert rules(judge.check_schema({"type": "record"})) == ["schema.invalid"]


def test_a_schema_may_be_text(judge_of):
    judge = judge_of(record(n="int"))
    assert judge.check_schema(json.dumps(record(n="int"))).conforms
    assert rules(judge.check_schema(json.dumps(record(n="int", m="int")))) == ["schema.backward"]
    assert rules(judge.check_schema('{"type": ')) == ["schema.invalid"]
    assert judge_of("string").check_schema("string").conforms


def test_a_comment_that_mentions_the_key_excuses_no_rule(judge_of):
    judge = judge_of(record(n="int"), rules={"some": {"check": "n > 0 // whatever key() is"}})
    verdict = judge.check_record({"n": 0})
    assert (rules(verdict), verdict.unchecked) == (["some"], ())


def test_a_verdict_lists_what_it_could_not_check(judge_of):
    judge = judge_of(
        record(id="string"),
        wire="bare",
        key={"equals": "id"},
        stream={"unique": {"fields": ["id"], "within": "1h"}},
        rules={"traced": {"check": "header('t') != null"}, "plain": {"check": "id != 'key()'"}},
    )
    on_the_wire = judge.check(b"\2a")
    assert rules(on_the_wire) == ["key.missing", "traced"]
    assert on_the_wire.unchecked == ("stream.unique",)
    in_hand = judge.check_record({"id": "a"})
    assert in_hand.conforms
    assert in_hand.unchecked == ("key.missing", "key.equals", "traced", "stream.unique")


def test_now_is_a_datetime_or_milliseconds(judge_of):
    judge = judge_of(record(at=MILLIS), fields={"at": {"max_age": "1h"}})
    moment = datetime.fromtimestamp(NOW // 1000, UTC)
    assert judge.check_record({"at": moment}, now=NOW).conforms
    assert judge.check_record({"at": NOW}, now=moment + timedelta(hours=1)).conforms
    assert not judge.check_record({"at": NOW}, now=moment + timedelta(hours=2)).conforms


@pytest.mark.parametrize(
    ("kind", "check", "spellings"),
    [
        (MONEY, "v == -1.28", [Decimal("-1.280"), -1.28, "-1.28", b"\x80"]),
        (MILLIS, "int(v) == 3600", [3_600_000, "1970-01-01T02:00+01:00", datetime(1970, 1, 1, 1)]),
        (logical("int", "date"), "int(v) == 86400", [1, "1970-01-02", date(1970, 1, 2)]),
        (logical("int", "time-millis"), "v == duration('1s')", [1000, "00:00:01", time(0, 0, 1)]),
        (logical("string", "uuid"), "v.endsWith('07')", [UUID(int=7), str(UUID(int=7))]),
        ("double", "v == 2.0", [2, 2.0, Decimal(2)]),
        ("bytes", r"v == b'\xff'", [b"\xff", "\xff"]),
        (array("int"), "v == [1]", [[1], (1,)]),
    ],
)
def test_values_as_python_and_json_hold_them(judge_of, kind, check, spellings):
    judge = judge_of(record(v=["null", kind]), rules={"same": {"check": check}})
    assert [rules(judge.check_record({"v": one})) for one in spellings] == [[]] * len(spellings)
    assert rules(judge.check_record({})) == ["same"]


def test_a_union_takes_the_branch_that_loses_nothing(judge_of):
    judge = judge_of(record(pet=[CAT, DOG]), fields={"pet.tricks": {"min": 1}})
    assert rules(judge.check_record({"pet": {"name": "a", "tricks": 0}})) == ["pet.tricks:min"]
    assert judge.check_record({"pet": ("Cat", {"name": "a", "tricks": 0})}).conforms


@pytest.mark.parametrize(
    ("kind", "value", "rule", "path"),
    [
        ("int", True, "avro.malformed", "v"),
        ("int", "1", "avro.malformed", "v"),
        ("int", 1.5, "avro.malformed", "v"),
        ("int", 2**31, "avro.malformed", "v"),
        ("float", 1e39, "avro.malformed", "v"),
        ("string", None, "avro.malformed", "v"),
        ("string", "\ud800", "avro.malformed", "v"),
        (["null", "string"], {"string": "wrapped"}, "avro.malformed", "v"),
        (["null", array(DOG)], [{"name": "a"}], "avro.malformed", "v[0].tricks"),
        (MILLIS, "20260101", "avro.malformed", "v"),
        (MONEY, "0.001", "avro.logical_type", "v"),
        (MONEY, "10000", "avro.logical_type", "v"),
        (MONEY, "1e999999999", "avro.logical_type", "v"),
        (MONEY, float("nan"), "avro.logical_type", "v"),
    ],
)
def test_a_value_of_the_wrong_type(judge_of, kind, value, rule, path):
    (violation,) = judge_of(record(v=kind)).check_record({"v": value}).violations
    assert (violation.rule, violation.path) == (rule, path)


def test_a_record_that_holds_itself(judge_of):
    loop = {}
    loop["next"] = loop
    assert rules(judge_of(record(next=["null", "R"])).check_record(loop)) == ["avro.limit"]


def test_threads_may_share_a_judge(judge_of):
    judge = judge_of(record(n="int"), wire="bare", rules={"even": {"check": "n % 2 == 0"}})
    values = [encode("int", n) for n in range(4000)]
    with ThreadPoolExecutor(4) as pool:
        assert [verdict.conforms for verdict in pool.map(judge.check, values)] == [
            True,
            False,
        ] * 2000


def test_a_verdict_is_true_only_if_it_conforms(judge_of):
    judge = judge_of(record(n="int"), fields={"n": {"min": 1, "action": "warn"}})
    assert [bool(judge.check_record({"n": n})) for n in (1, 0, "x")] == [True, False, False]


def test_a_mistyped_record_does_not_fall_to_a_smaller_branch(judge_of):
    verdict = judge_of(record(pet=[CAT, DOG])).check_record({"pet": {"name": "a", "tricks": "x"}})
    assert [(one.rule, one.path) for one in verdict.violations] == [
        ("avro.malformed", "pet.tricks")
    ]


def test_a_record_with_no_known_field_never_conforms(judge_of):
    judge = judge_of(record(note=(["null", "string"], {"default": None})))
    assert rules(judge.check_record({"value": {"note": "a"}})) == ["avro.malformed"]
    assert judge.check_record({"note": "a", "extra": 1})


def test_a_record_with_its_key_and_headers(judge_of):
    traced = {"traced": {"check": "header('t') != null"}}
    judge = judge_of(record(id="string"), key={"equals": "id"}, rules=traced)
    assert judge.check_record({"id": "a"}, key="a").unchecked == ("traced",)
    assert judge.check_record({"id": "a"}, key=b"a", headers={"t": "1"}) == enforcer.Verdict(
        "forward"
    )
    assert rules(judge.check_record({"id": "a"}, key="b", headers=[])) == ["key.equals", "traced"]
    assert rules(judge.check_record({"id": "a"}, key=None)) == ["key.missing"]


def test_a_masked_value_is_looked_for_only_in_a_key_that_is_given(judge_of):
    judge = judge_of(record(email="string"), fields={"email": {"mask": "redact"}})
    assert judge.check_record({"email": "ada@x.org"}).unchecked == ("key.exposes",)
    assert rules(judge.check_record({"email": "ada@x.org"}, key="ada@x.org")) == ["key.exposes"]


def test_a_key_with_a_schema_is_given_unserialized(judge_of):
    judge = judge_of(record(id="int"), key_schema=record("K", id="int"), key={"equals": "id"})
    found = [rules(judge.check_record({"id": 1}, key={"id": id})) for id in (1, 2, "x")]
    assert found == [[], ["key.equals"], ["key.format"]]


@pytest.mark.parametrize("id_in_header", [False, True])
def test_a_stock_serializer_fails_at_the_write(registry_url, unique, id_in_header):
    conf = {"schema.id.serializer": _id_in_header} if id_in_header else {}
    client = SchemaRegistryClient({"url": registry_url})
    stock = AvroSerializer(client, json.dumps(orders.schema()), conf=conf)
    serialize = enforcer.Serializer(enforcer.Judge.from_file(REFERENCE, registry_url), stock)

    def context():
        return SerializationContext(unique, MessageField.VALUE, [])

    order = orders.order()
    assert [serialize(order, context()) for _ in range(2)] == [stock(order, context())] * 2
    assert serialize(None, context()) is None
    for rule, change in orders.MISTAKES.items():
        with pytest.raises(enforcer.ContractViolation, match=re.escape(rule)) as refused:
            serialize(orders.order(**change), context())
        assert rules(pickle.loads(pickle.dumps(refused.value)).verdict) == [rule]


def _id_in_header(body, context, schema_id):
    """The stock one writes a GUID, which this registry does not issue."""
    context.headers.append(("__value_schema_id", schema_id.id_to_bytes()))
    return body


def test_a_serializer_stops_only_what_the_relay_is_sure_to_refuse(judge_of):
    judge = judge_of(
        record(n="int"),
        wire="bare",
        key={"equals": "n"},
        fields={"n": {"max": 9, "action": "warn"}},
        rules={"sign": {"check": "n > 0"}, "new": {"check": "n > 99", "rollout": "99%"}},
    )
    serialize = enforcer.Serializer(judge, lambda n: encode("int", n))
    assert [serialize(1), serialize(10)] == [b"\2", b"\x14"]
    with pytest.raises(enforcer.ContractViolation) as refused:
        serialize(0)
    assert refused.value.verdict.unchecked == ("key.missing", "key.equals", "new")

    async def later(n, context):
        return encode("int", n)

    with pytest.raises(enforcer.ContractViolation):
        asyncio.run(enforcer.Serializer(judge, later)(0, None))
    with pytest.raises(enforcer.EnforcerError, match="registry=URL"):
        enforcer.Serializer(enforcer.Judge.from_file(REFERENCE), later)
