"""Letters that break their own schema: whatever parses can be shown and mended."""

import json
from decimal import Decimal

import pytest

from enforcer.errors import EnforcerError
from enforcer.formats.avro.encoding import encode_bytes
from enforcer.ops.dlq.mend.assignment import Unmendable
from enforcer.ops.dlq.mend.mender import Mender
from enforcer.ops.dlq.mend.preview import Previewer
from enforcer.ops.offline import OfflineJudge
from enforcer.schema.varint import encode_long, varint
from tests.ops.test_mending_formats import letter_of
from tests.support.formats import contract_of, obj, proto

TIME = {"type": "string", "format": "date-time"}
LINE = obj(n="integer", at=TIME)
PAYMENT = obj(
    "amount",
    amount={"type": "number", "minimum": 0},
    at=TIME,
    note="string",
    maybe=["string", "null"],
    email="string",
    status={"enum": ["new", "paid"]},
    payer=obj(name="string", city="string"),
    tags={"type": "object", "additionalProperties": {"type": "string"}},
    lines={"type": "array", "items": LINE},
)
PRIVATE = {"email": {"pii": True}, "payer.name": {"pii": True}}
ORDER = proto(
    """message Order {
      int64 cents = 1; Status status = 2; google.protobuf.Timestamp at = 3; repeated Line lines = 4;
      repeated Status past = 5; oneof payer { string card = 6; int32 account = 7; }
      map<int32, Line> by_id = 8; google.protobuf.Struct meta = 10; string email = 11;
      message Line { uint32 n = 1; }
      enum Status { NEW = 0; PAID = 1; }
    }""",
    "google/protobuf/timestamp.proto",
    "google/protobuf/struct.proto",
)
LOGICAL = {
    "type": "record",
    "name": "R",
    "fields": [
        {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "sum", "type": {"type": "bytes", "logicalType": "decimal", "precision": 3}},
        {"name": "at", "type": ["null", {"type": "int", "logicalType": "time-millis"}]},
        {"name": "name", "type": "string"},
    ],
}
UUID = "123e4567-e89b-12d3-a456-426614174000"
NOON = "2026-01-02T12:00:00"


def sized(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def avro(id=UUID, sum=b"\5", at=1, name=b"n"):
    return (
        encode_bytes(id.encode()) + encode_bytes(sum) + b"\2" + encode_long(at) + encode_bytes(name)
    )


def rules(contract, value):
    return [one.rule for one in OfflineJudge(contract, None).rule(value, b"k", [], 1).violations]


def mended(contract, value, *settings, to=None):
    return Mender(None, None, contract, to or contract, settings).mend(letter_of(value)).value


def shown(contract, value):
    return OfflineJudge(contract, None).judge.show(value, None, None)["value"]


@pytest.mark.parametrize(
    ("before", "settings", "after"),
    [
        (f'"at": "{NOON}.120"', ["at=this + 'Z'"], f'"at": "{NOON}.120Z"'),
        (f'"at": "{NOON}"', ["at=at + '+01:00'"], f'"at": "{NOON}+01:00"'),
        ('"at": 5', ["at=timestamp(int(this))"], '"at": "1970-01-01T00:00:05Z"'),
        (
            f'"lines": [{{"at": "{NOON}"}}, {{"at": "{NOON}+01:00"}}, {{}}]',
            ["lines.*.at=this + 'Z'", "at=at + 'Z'"],
            f'"lines": [{{"at": "{NOON}Z"}}, {{"at": "{NOON}+01:00"}}, {{}}]',
        ),
        (
            '"lines": [{"n": "4"}, {"n": 5.0}]',
            ["lines.*.n=int(this)"],
            '"lines": [{"n": 4}, {"n": 5.0}]',
        ),
        ('"note": 7', ["note=string(this)"], '"note": "7"'),
        ('"note": null, "maybe": null', ["note=null", "maybe=null"], '"maybe": null'),
        ('"status": "PAID"', ["status=this.lowerAscii()"], '"status": "paid"'),
        ('"payer": [{"city": "Oslo"}]', ["payer=this[0]"], '"payer": {"city":"Oslo"}'),
        ('"tags": {"a": 1, "b": "2"}', ["tags.a=string(this)"], '"tags": {"a": "1", "b": "2"}'),
        ('"Amount": -5', ["Amount=null"], None),
    ],
)
def test_json_is_mended_and_all_else_keeps_its_bytes(before, settings, after):
    contract = contract_of("json", PAYMENT)

    def text(middle):
        parts = ['{ "amount" : 1.50', middle, '"x": {"\\u00e9": [1E+2, 0.10, { }]} }\n']
        return ", ".join(filter(None, parts)).encode()

    assert rules(contract, text(before)) == ["json.schema"]
    assert mended(contract, text(before), *settings) == text(after)
    assert rules(contract, text(after)) == []


@pytest.mark.parametrize(
    ("before", "settings", "after", "lost"),
    [
        ("{}", ["amount=has(this) ? this : 0"], '{"amount":0}', {}),
        ('{"AMOUNT": 1.50}', ["amount=this"], '{"amount": 1.50}', {}),
        ('{"Amount": "150"}', ["amount=decimal(this) / 100"], '{"amount": 1.5}', {}),
        ('{"sum": 2}', ["amount=sum", "sum=null"], '{"amount":2}', {}),
        ('{"amount": 1, "nick": "a"}', ["nick=null"], '{"amount": 1}', {"nick": 1}),
        ('{"amount": 1, "a@b.c": 1, "z": 2}', ["*=null"], '{"amount": 1}', {"*": 1, "z": 1}),
    ],
)
def test_missing_undeclared_and_misspelled_properties(before, settings, after, lost):
    contract = contract_of("json", PAYMENT | {"additionalProperties": False})
    mender = Mender(None, None, contract, contract, settings)
    assert rules(contract, before.encode()) == ["json.schema"]
    assert mender.mend(letter_of(before.encode())).value == after.encode()
    assert (rules(contract, after.encode()), mender.left_out) == ([], lost)


def test_an_undeclared_property_is_set_only_where_it_is():
    contract = contract_of("json", PAYMENT)
    assert mended(contract, b'{"amount":1,"nick":"a"}', "nick=this + 'b'").endswith(b'"ab"}')
    with pytest.raises(Unmendable, match="did you mean amount"):
        mended(contract, b'{"amount":1}', "amout=2")
    with pytest.raises(Unmendable, match="has no field 'amout'"):
        mended(contract, b'{"amount":1,"at":"x"}', "at=amout")


def test_connects_envelope_is_kept_or_added():
    contract = contract_of("json", PAYMENT, wire="connect")
    value = '{"schema": null, "payload": {"amount": 1.0, "at": "%s"}}'
    assert (
        mended(contract, (value % NOON).encode(), "at=this + 'Z'") == (value % f"{NOON}Z").encode()
    )
    assert mended(contract, b'{"amount": 1.0}') == b'{"schema":null,"payload":{"amount": 1.0}}'


def test_another_schema_takes_undeclared_properties_and_digits_along():
    old, new = contract_of("json", PAYMENT), contract_of("json", obj(amount="number", at=TIME))
    value = b'{"amount": 1.50, "at": "%b", "x": [1.0]}' % NOON.encode()
    result = mended(old, value, "at=this + 'Z'", to=new)
    assert result == b'{"amount":1.50,"at":"%bZ","x":[1.0]}' % NOON.encode()
    with pytest.raises(Unmendable, match=r"at is string.*convert it with --set"):
        mended(old, value, to=new)


def test_a_key_in_the_wrong_case_is_renamed_within_items_and_for_another_schema():
    old, new = contract_of("json", PAYMENT), contract_of("json", PAYMENT | {"required": []})
    value = b'{"amount":1,"lines":[{"N":1},{"n":2}]}'
    for target in (old, new):
        assert mended(old, value, "lines.*.n=this", to=target) == value.replace(b"N", b"n")


def test_a_mistyped_event_is_mended_as_its_own_type():
    placed = obj("kind", "n", kind={"const": "placed"}, n="integer") | {"title": "Placed"}
    refunded = obj("kind", "n", kind={"const": "refunded"}, n="integer") | {"title": "Refunded"}
    contract = contract_of("json", {"oneOf": [placed, refunded]})
    settings = "Placed.n=1", "Refunded.n=int(this)"
    assert mended(contract, b'{"kind":"refunded","n":"7"}', *settings).endswith(b'"n":7}')


STRANGER = b"\x48\x07"  # field 9


@pytest.mark.parametrize(
    ("before", "settings", "after"),
    [
        (b"\x08\1" + STRANGER, ["9=null"], b"\x08\1"),
        (STRANGER, ["cents=message['9']", "9=null"], b"\x08\7"),
        (sized(4, b"\x08\3" + STRANGER), ["lines.*.*=null"], sized(4, b"\x08\3")),
        (b"\x10\x07", ["status=this == '7' ? 'PAID' : this"], b"\x10\1"),
        (sized(5, b"\0\7"), ["past.*=dyn(this) == '7' ? 'PAID' : this"], sized(5, b"\0\1")),
        (sized(1, b"12"), ["cents=int(string(this))"], b"\x08\x0c"),
        (
            sized(3, b"\x08" + varint(10**12)),
            ["at=timestamp(this.seconds / 1000)"],
            sized(3, b"\x08" + varint(10**9)),
        ),
        (
            sized(8, b"\x08\2" + sized(2, STRANGER)),
            ["by_id.*.9=null", "by_id.*.n=4"],
            sized(8, b"\x08\2" + sized(2, b"\x08\4")),
        ),
    ],
)
def test_protobuf_is_mended(before, settings, after):
    contract = contract_of("protobuf", ORDER)
    assert rules(contract, before)[0].startswith("protobuf.")
    assert (mended(contract, before, *settings), rules(contract, after)) == (after, [])


def test_protobuf_keeps_the_unknown_fields_that_are_not_named():
    contract, others = contract_of("protobuf", ORDER), b"\x65abcd" + b"\x6b\x08\1\x6c"
    value = b"\x08\1" + sized(4, STRANGER) + STRANGER + others
    assert mended(contract, value, "cents=2", "9=null") == b"\x08\2" + sized(4, STRANGER) + others
    with pytest.raises(Unmendable, match="only one field of payer"):
        mended(contract, sized(6, b"c"), "account=1")


def test_an_unknown_field_is_carried_into_a_schema_that_has_it():
    old = contract_of("protobuf", ORDER)
    new = contract_of("protobuf", ORDER.replace("cents = 1;", "cents = 1; int32 tip = 9;"))
    assert shown(new, mended(old, b"\x08\1" + STRANGER, to=new))["tip"] == 7
    with pytest.raises(Unmendable, match="would be lost"):
        mended(old, sized(3, STRANGER), to=new)  # within a Timestamp


def test_a_value_within_a_struct_is_set():
    contract = contract_of("protobuf", ORDER)
    value = sized(10, sized(1, sized(1, b"k") + sized(2, sized(3, b"v"))))
    assert shown(contract, mended(contract, value, "meta.*=this + '!'"))["meta"] == {"k": "v!"}


@pytest.mark.parametrize(
    ("before", "setting", "said"),
    [
        (avro(id=f"{{{UUID}}}"), "id=this.substring(1, 37)", f'"{{{UUID}}}"'),
        (avro(sum=(5000).to_bytes(2)), "sum=this / 1000", "5000"),
        (avro(sum=b""), "sum=5", "no bytes"),
        (avro(at=-1), "at=duration(string(-this) + 'ms')", "-1"),
        (avro(name=b"\xff"), "name='n'", "other bytes"),
    ],
)
def test_avro_is_mended_where_its_bytes_parse(before, setting, said):
    contract = contract_of("avro", LOGICAL)
    [violation] = OfflineJudge(contract, None).rule(before, None, [], 1).violations
    assert (violation.path, violation.observed) == (setting.partition("=")[0], said)
    assert set(shown(contract, before)) == {"id", "sum", "at", "name"}
    assert mended(contract, before, setting) == avro()


@pytest.mark.parametrize(
    ("format", "schema", "value"),
    [
        ("json", PAYMENT, b'{"amount":1,"amount":2}'),
        ("protobuf", ORDER, b"\x22\x05"),
        ("avro", LOGICAL, avro() + b"!"),
    ],
)
def test_what_does_not_parse_is_held_back(format, schema, value):
    with pytest.raises(Unmendable, match="don't parse"):
        mended(contract_of(format, schema), value)


def test_an_unsound_record_is_shown_without_what_may_be_personal():
    contract = contract_of("json", PAYMENT, fields=PRIVATE)
    record = {"amount": "1.50", "at": NOON, "email": 4711, "payer": "secret", "note": ["secret"]}
    record |= {"lines": [{"n": "x"}, "secret"], "nick": "secret", "secret@example.com": 1}
    value = json.dumps(record).encode()
    seen = shown(contract, value)
    assert (seen["amount"], seen["at"], seen["lines"][0]["n"]) == ("1.50", NOON, "x")
    assert seen["nick"] == "(6 characters)"
    mender = Mender(
        None, None, contract, contract, ["amount=decimal(this)", "note=this[0]", "*=null"]
    )
    after = mender.mend(letter_of(value))
    preview = Previewer(contract, contract, None, mender.assignments).compare(
        letter_of(value), after
    )
    assert preview.changes[0] == ("amount", "1.50", "1.5")
    said = repr((seen, preview.changes, mender.left_out))
    assert "secret" not in said
    assert "4711" not in said
    assert json.loads(after.value, parse_float=Decimal)["email"] == 4711


@pytest.mark.parametrize(
    ("value", "setting"),
    [('{"Email": "a"}', "note=Email"), ('{"payer": [{"name": "a"}]}', "note=payer[0].name")],
)
def test_a_damaged_record_is_no_way_around_a_mask(value, setting):
    masks = {"email": {"mask": "redact"}, "payer.name": {"mask": "redact"}}
    with pytest.raises(EnforcerError, match="which is masked, into a field that is not"):
        mended(contract_of("json", PAYMENT, fields=masks), value.encode(), setting)
