"""Masks and `pii` reach a message that is packed in a `google.protobuf.Any`."""

import json

import pytest

import enforcer
from enforcer.judge.unlisted_fields import UnlistedFields
from enforcer.wire.base import Rooted
from tests.support.formats import contract_of, found, judge_of, proto

SECRET = b"ann@example.com"
CUSTOMER = "message Customer { string email = 1; string city = 2; }"
SCHEMA = proto(
    "message Event { Customer customer = 1; google.protobuf.Any one = 2;"
    " repeated google.protobuf.Any many = 3; map<string, google.protobuf.Any> named = 4; }"
    f"{CUSTOMER} message Team {{ repeated Customer members = 1; google.protobuf.Any more = 2; }}",
    "google/protobuf/any.proto",
)
MASKED = {"root": "Event", "fields": {"customer.email": {"mask": "redact"}}}
FRAME = b"\0\0\0\0\1\0"


def field(number, data):
    size = len(data)
    length = bytes([size]) if size < 128 else bytes([size % 128 + 128, size >> 7])
    return bytes([number << 3 | 2]) + length + data


def pack(name, body, prefix="type.googleapis.com/"):
    return field(1, f"{prefix}{name}".encode()) + field(2, body)


def customer(email=SECRET):
    return field(1, email) + field(2, b"Oslo")


def packed(email=SECRET, **more):
    return pack("shop.Customer", customer(email), **more)


def ruling(body, writer=None, schema=SCHEMA, **clauses):
    clauses = MASKED | clauses
    if writer is None:
        return judge_of("protobuf", schema, **clauses).judge(body, None, None, 0)
    judge = judge_of("protobuf", schema, wire="confluent", unlisted_schemas="allow", **clauses)
    judge.learn("value", Rooted(1, (0,)), (writer, []))
    return judge.judge(FRAME + body, None, None, 0)


def refusals(ruled):
    return [(one.rule, one.path) for one in ruled.violations]


PLACES = {
    "plain": lambda email: field(2, packed(email)),
    "another prefix": lambda email: field(2, packed(email, prefix="example.com/a/b/")),
    "no prefix": lambda email: field(2, packed(email, prefix="")),
    "repeated": lambda email: field(3, packed(email)) * 2,
    "in a map": lambda email: field(4, field(1, b"k") + field(2, packed(email))),
    "in an Any": lambda email: field(2, pack("google.protobuf.Any", packed(email))),
    "in a holder": lambda email: field(2, pack("shop.Team", field(1, customer(email)))),
    "in a holder's Any": lambda email: field(2, pack("shop.Team", field(2, packed(email)))),
    "in the root's type": lambda email: field(2, pack("shop.Event", field(1, customer(email)))),
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_packed_message_is_masked_and_all_else_is_kept(place):
    ruled = ruling(place(SECRET))
    assert (ruled.action, ruled.value) == ("forward", place(b"[redacted]"))


def test_the_masker_reports_the_packed_value():
    contract, hidden = contract_of("protobuf", SCHEMA, **MASKED), []
    UnlistedFields(contract, None).masker(contract.schema.parsed)(field(2, packed()), 0, hidden)
    [place] = contract.masks
    assert hidden == [(place, SECRET.decode(), "[redacted]")]


def test_a_removed_any_is_reported_by_the_values_that_it_held():
    contract = contract_of("protobuf", SCHEMA, root="Event", fields={"one": {"mask": "remove"}})
    mask, hidden = UnlistedFields(contract, None).masker(contract.schema.parsed), []
    assert mask(field(2, packed()), 0, hidden) == b""
    assert [one[1:] for one in hidden] == [({"email": SECRET.decode(), "city": "Oslo"}, None)]


def test_an_earlier_copy_inside_an_any_is_dropped():
    body = field(2, pack("shop.Customer", field(1, SECRET) + customer(b"x")))
    assert ruling(body).value == field(2, packed(b"[redacted]"))


def test_a_type_may_be_in_only_the_writer_s_files_or_only_the_contract_s():
    writer = SCHEMA.replace("Team", "Crew")
    for name in ("shop.Crew", "shop.Team"):
        ruled = ruling(field(2, pack(name, field(1, customer()))), writer)
        assert ruled.value == FRAME + field(2, pack(name, field(1, customer(b"[redacted]"))))


@pytest.mark.parametrize("value", [pack("shop.Other", customer()), pack("shop.Customer", SECRET)])
def test_an_any_that_cannot_be_read_follows_unlisted_fields(value):
    body = field(3, value)
    refused = ruling(body)
    assert (refused.action, refusals(refused)) == ("quarantine", [("schema.unlisted", "many.*")])
    assert "ann@" not in repr(refused.violations)
    removed = ruling(body, unlisted_fields="remove")
    assert (removed.action, removed.value) == ("forward", field(3, value[: 2 + value[1]]))
    forwarded = ruling(body, unlisted_fields="forward")
    assert (forwarded.action, forwarded.value) == ("forward", None)
    assert ruling(body, fields={"customer.email": {"pii": True}}).action == "forward"


@pytest.mark.parametrize(
    "writer", [None, SCHEMA.replace("more = 2;", "more = 2; string lead = 3;")]
)
def test_a_packed_field_that_the_contract_lacks_follows_unlisted_fields(writer):
    def team(email, rest):
        return field(2, pack("shop.Team", field(1, customer(email)) + rest))

    lead, frame = field(3, b"bob"), FRAME if writer else b""
    body = team(SECRET, lead)
    assert refusals(ruling(body, writer)) == [("schema.unlisted", "one")]
    assert ruling(body, writer, unlisted_fields="remove").value == frame + team(b"[redacted]", b"")
    kept = ruling(body, writer, unlisted_fields="forward")
    assert kept.value == frame + team(b"[redacted]", lead)


@pytest.mark.parametrize("policy", ["quarantine", "remove", "forward"])
@pytest.mark.parametrize("members", ["bytes members = 1;", "string lead = 3;"])
def test_a_writer_s_own_idea_of_a_packed_type_publishes_no_masked_value(policy, members):
    writer = SCHEMA.replace("repeated Customer members = 1;", members)
    body = field(2, pack("shop.Team", field(1, customer())))
    ruled = ruling(body, writer, unlisted_fields=policy)
    if policy == "remove":
        assert ruled.action == "forward"
        assert SECRET not in ruled.value
    else:
        assert refusals(ruled) == [("schema.unlisted", "one")]


def test_nesting_is_bounded_whatever_unlisted_fields_says():
    value = packed()
    for _ in range(120):
        value = pack("google.protobuf.Any", value)
    assert ruling(field(2, value), unlisted_fields="forward").action == "quarantine"


def test_groups_extensions_and_bad_keys_in_proto2():
    schema = proto(
        "message Event { optional Customer customer = 1; optional google.protobuf.Any one = 2;"
        " optional group Extra = 3 { optional Customer c = 1; optional google.protobuf.Any a = 2; }"
        " map<string, Customer> by_name = 4; extensions 9 to 10; }"
        "message Customer { optional string email = 1; optional string city = 2; }"
        "extend Event { optional Customer other = 9; }",
        "google/protobuf/any.proto",
        syntax="proto2",
    )

    def group(email):
        return b"\x1b" + field(1, customer(email)) + field(2, packed(email)) + b"\x1c"

    assert ruling(group(SECRET), schema=schema).value == group(b"[redacted]")
    hashed = {"customer.email": {"mask": "hash"}}
    assert (
        SECRET not in ruling(field(2, packed(SECRET + b"\xff")), None, schema, fields=hashed).value
    )
    extension = field(9, customer())
    assert refusals(ruling(extension, schema=schema)) == [("protobuf.unknown_field", "")]
    for inner in (extension, field(4, field(1, b"\xff") + field(2, customer()))):
        ruled = ruling(field(2, pack("shop.Event", inner)), schema=schema)
        assert refusals(ruled) == [("schema.unlisted", "one")]


@pytest.mark.parametrize("clause", [{"pii": True}, {"mask": "redact"}])
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_packed_bytes_are_not_shown(place, clause):
    fields = {"customer.email": clause}
    rules = {"r": {"check": "size(one.value) + size(many.map(a, a.value)) < 0"}}
    judge = judge_of("protobuf", SCHEMA, root="Event", fields=fields, rules=rules)
    body = place(SECRET)
    assert found(judge, body) == [("r", "")]
    shown = json.dumps([judge.show(body, None, None), judge.judge(body, None, None, 0).violations])
    assert "shop." in shown or "google.protobuf.Any" in shown
    assert SECRET.hex()[:8] not in shown
    assert SECRET.decode() not in shown


@pytest.mark.parametrize("path", ["meta.*", "meta.*.*", "one.email"])
def test_a_mask_inside_an_untyped_value_does_not_load(path):
    schema = proto(
        "message M { google.protobuf.Struct meta = 1; google.protobuf.Any one = 2; }",
        "google/protobuf/struct.proto",
        "google/protobuf/any.proto",
    )
    with pytest.raises(enforcer.ContractError, match=path.partition(".")[0]):
        contract_of("protobuf", schema, fields={path: {"mask": "remove"}})
