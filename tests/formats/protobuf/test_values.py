"""Values that the library parses, although their type forbids them."""

import pytest

from enforcer.wire.base import Rooted
from tests.support.formats import found, judge_of, proto

TIMES = proto(
    "message M { google.protobuf.Timestamp at = 1; google.protobuf.Duration took = 2;"
    " google.type.Date day = 3; repeated M kids = 4;"
    " map<string, google.protobuf.Timestamp> named = 5; }",
    "google/protobuf/timestamp.proto",
    "google/protobuf/duration.proto",
    "google/type/date.proto",
)
NUMBERS = {"at": 1, "took": 2, "day": 3}
GOOD = [
    ("at", (-62_135_596_800, 0)),
    ("at", (253_402_300_799, 999_999_999)),
    ("at", (-1, 1)),
    ("took", (315_576_000_000, 999_999_999)),
    ("took", (-315_576_000_000, -999_999_999)),
    ("took", (0, -1)),
    ("took", (-1, 0)),
    ("day", (2024, 2, 29)),
]
BAD = [
    ("at", (-62_135_596_801, 0)),
    ("at", (253_402_300_800, 0)),
    ("at", (1, 10**9)),
    ("at", (-1, -1)),
    ("at", (0, -1)),
    ("took", (315_576_000_001, 0)),
    ("took", (-315_576_000_001, 0)),
    ("took", (0, 10**9)),
    ("took", (0, -(10**9))),
    ("took", (1, -1)),
    ("took", (-1, 1)),
    ("day", (2023, 2, 29)),
    ("day", (10_000, 1, 1)),
    ("day", (-1, 1, 1)),
    ("day", (2024, 13, 0)),
    ("day", (2024, 0, 1)),
    ("day", (0, 2, 30)),
    ("day", (0, 0, 0)),
]


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, data):
    return bytes([number << 3 | 2, len(data)]) + data


def parts(*numbers):
    return b"".join(bytes([index << 3]) + varint(one) for index, one in enumerate(numbers, 1))


@pytest.mark.parametrize("is_read", [False, True])
@pytest.mark.parametrize("path", ["plain", "library", "another writer"])
def test_a_time_out_of_range_never_passes(path, is_read):
    rules = {"r": {"check": "[at, took, day].size() == 3"}} if is_read else {}
    writer = TIMES.replace("= 4;", "= 4; bool b = 9;") if path == "another writer" else TIMES
    judge = judge_of("protobuf", TIMES, wire="confluent", unlisted_schemas="allow", rules=rules)
    assert judge.learn("value", Rooted(1, (0,)), (writer, []))
    frame = b"\0\0\0\0\1\0"
    if path == "library":  # an entry without its message is odd, so the library reads first
        frame += field(5, field(1, b"a"))
    for name, numbers in GOOD:
        assert found(judge, frame + field(NUMBERS[name], parts(*numbers))) == [], numbers
    for name, numbers in BAD:
        body = field(NUMBERS[name], parts(*numbers))
        assert found(judge, frame + body) == [("protobuf.malformed", name)], numbers
        assert found(judge, frame + field(4, body)) == [("protobuf.malformed", f"kids[0].{name}")]
    entry = field(5, field(1, b"k") + field(2, parts(1, -1)))
    assert found(judge, frame + entry) == [("protobuf.malformed", 'named["k"]')]


@pytest.mark.parametrize("numbers", [(2024, 0, 0), (2024, 2, 0), (0, 2, 29)])
def test_a_partial_date_is_valid_but_cannot_be_checked(numbers):
    body = field(3, parts(*numbers))
    assert found(judge_of("protobuf", TIMES), body) == []
    checked = judge_of("protobuf", TIMES, fields={"day": {"max_future": "1d"}})
    assert found(checked, body) == [("protobuf.malformed", "day")]


@pytest.mark.parametrize("fields", [{}, {"t.*": {"min_length": 1}}, {"t.*": {"mask": "redact"}}])
@pytest.mark.parametrize(
    "body",
    [
        "0a060a01ff120176",
        "0a060a01ff12017612020801",  # beside an unknown field
        "0a060a01ff1201767801",
        "0a060a016b1201ff",
        "1a070a01ff12020801",
        "1a050a01ff1200",  # on the way to a missing required field
        "1a090a01ff120408017801",  # on the way to an unknown field
    ],
)
def test_text_that_is_not_utf_8_in_a_proto2_map(body, fields):
    schema = proto(
        "message M { map<string,string> t=1; optional N n=2; map<string,R> r=3; }"
        "message N {} message R { required int32 a=1; }",
        syntax="proto2",
    )
    judge, value = judge_of("protobuf", schema, fields=fields), bytes.fromhex(body)
    assert [rule for rule, _ in found(judge, value)] == ["protobuf.malformed"]
    # Only a bad value can be shown as it stands. A bad key has no name to be shown by.
    assert judge.show(value, None, None)["decoded"] == (body == "0a060a016b1201ff")


# Editions can write any message as a group, which has a last tag in place of a length.
GROUPS = proto(
    "option features.message_encoding = DELIMITED;"
    "message M { google.protobuf.Timestamp at = 1; repeated google.protobuf.StringValue names = 2;"
    " google.protobuf.Struct extra = 3; google.type.Date day = 4; }",
    *(f"google/protobuf/{name}.proto" for name in ("timestamp", "wrappers", "struct")),
    "google/type/date.proto",
).replace('syntax = "proto3"', 'edition = "2023"')


def in_groups(judge, **values):
    data = judge.contract.schema.parsed.native.message_class(**values).SerializeToString()
    assert data[0] & 7 == 3
    return data


@pytest.mark.parametrize(
    ("values", "rule", "path"),
    [
        ({"at": {"nanos": -1}}, "protobuf.malformed", "at"),
        ({"day": {"year": 2023, "month": 2, "day": 29}}, "protobuf.malformed", "day"),
        ({"names": [{"value": "ab"}, {"value": "c"}]}, "names.*:min_length", "names[1]"),
        ({"extra": {"a": 2}}, "r", "extra.*"),
    ],
)
def test_a_well_known_type_is_judged_as_a_group(values, rule, path):
    rules = {"r": {"check": "extra.a == 1"}}
    judge = judge_of("protobuf", GROUPS, fields={"names.*": {"min_length": 2}}, rules=rules)
    good = {
        "at": {"seconds": 5},
        "names": [{"value": "ab"}],
        "extra": {"a": 1},
        "day": {"year": 2024, "month": 2, "day": 29},
    }
    assert found(judge, in_groups(judge, **good)) == []
    assert found(judge, in_groups(judge, **good | values)) == [(rule, path)]


@pytest.mark.parametrize(
    ("clear", "published"),
    [
        ({"extra": {"a": "secret"}}, {}),
        ({"at": {"seconds": 5}}, {"at": {}}),
        ({"names": [{"value": "secret"}] * 2}, {"names": [{"value": "[redacted]"}] * 2}),
    ],
)
def test_a_well_known_type_is_masked_as_a_group(clear, published):
    masks = {"extra": "remove", "at": "redact", "names.*": "redact"}
    judge = judge_of(
        "protobuf", GROUPS, fields={path: {"mask": one} for path, one in masks.items()}
    )
    day = {"year": 2024}
    ruling = judge.judge(in_groups(judge, day=day, **clear), None, None, 0)
    assert (ruling.action, ruling.value) == ("forward", in_groups(judge, day=day, **published))


UNTYPED = proto(
    "message M { google.protobuf.Struct extra = 1; google.protobuf.Value one = 2;"
    " confluent.type.Decimal pay = 3; }",
    "google/protobuf/struct.proto",
    "confluent/type/decimal.proto",
)


def removing_all(headers=None, **values):
    fields = {name: {"mask": "remove"} for name in ("extra", "one", "pay")}
    judge = judge_of("protobuf", UNTYPED, fields=fields)
    data = judge.contract.schema.parsed.native.message_class(**values).SerializeToString()
    return judge.judge(data, None, headers, 0)


@pytest.mark.parametrize(
    "values",
    [{"extra": {"a": 1e-70}}, {"one": {"number_value": 1e-70}}, {"one": {"null_value": 0}}],
)
def test_a_mask_removes_any_untyped_value(values):
    ruling = removing_all(**values)
    assert (ruling.action, ruling.value) == ("forward", b"")


@pytest.mark.parametrize(
    ("values", "repeat"),
    [
        ({"extra": {"phone": 5550123}}, b"5550123"),
        ({"one": {"number_value": 1234.5}}, b"1234.5"),
        ({"extra": {"a": [[[[[["secret"]]]]]]}}, b"secret"),
        ({"extra": {"a": float("nan"), "b": "secret"}}, b"secret"),
        ({"pay": {"value": (123456).to_bytes(3), "scale": 2}}, b"1234.56"),
    ],
)
def test_a_header_cannot_repeat_part_of_a_removed_value(values, repeat):
    assert removing_all([("h", repeat)], **values).headers == [("h", None)]
