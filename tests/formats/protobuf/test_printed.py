"""Protobuf as registries print it, and as serializers number its messages.

Confluent's registry can't be installed here, so `printed` follows what its source does.
"""

import base64
import json

import pytest
from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

import enforcer
from enforcer.contract.loading import load_contract
from enforcer.judge.judge import ContractJudge
from enforcer.registry.client import Registry
from enforcer.registry.judging import judge_fetching
from enforcer.schema.varint import encode_long
from enforcer.wire.base import Rooted
from tests.support import formats, orders
from tests.support.formats import contract_of, found, judge_of, message_class, prefix, proto
from tests.support.processes import invoke
from tests.support.stub_registry import StubRegistry, error


def printed(cls):
    """Fields come before nested types. Editions, features and groups are unknown to it."""
    file = FileDescriptorProto.FromString(cls.DESCRIPTOR.file.serialized_pb)

    def field(one):
        label = FieldDescriptorProto.Label.Name(one.label)[6:].lower()
        if file.syntax == "proto3" and label != "repeated" and not one.proto3_optional:
            label = ""
        kind = one.type_name or FieldDescriptorProto.Type.Name(one.type)[5:].lower()
        return f"{label} {kind} {one.name} = {one.number};"

    def types(messages, enums):
        for one in messages:
            yield f"message {one.name} {{"
            yield "option map_entry = true;" * one.options.map_entry
            yield from map(field, one.field)
            yield from types(one.nested_type, one.enum_type)
            yield "}"
        for one in enums:
            yield f"enum {one.name} {{ {' '.join(f'{v.name} = {v.number};' for v in one.value)} }}"

    head = ['syntax = "proto3";' * (file.syntax == "proto3"), f"package {file.package};"]
    head += [f'import "{name}";' for name in file.dependency]
    return "\n".join([*head, *types(file.message_type, file.enum_type)])


def framed(indexes, body):
    return b"\0\0\0\0\1" + b"".join(map(encode_long, (len(indexes), *indexes))) + body


def test_the_reference_orders_are_listed_as_the_registry_prints_them(tmp_path):
    text = printed(message_class(formats.order_schema("protobuf")))
    assert "repeated .shop.Order.TagsEntry tags" in text
    contract = load_contract(formats.write_order_contract(tmp_path, "orders", "protobuf"))
    judge = ContractJudge(contract)
    with StubRegistry() as stub:
        head = prefix("protobuf", stub.add(text, "orders.in-value", schema_type="PROTOBUF"))
        registry = Registry(stub.url)
        for order in orders.orders(20):
            value = head + formats.order_body("protobuf", order)
            key, now = order["order_id"].encode(), order["placed_at"]
            ruling = judge_fetching(judge, registry, value, key, None, now)
            assert (ruling.violations, ruling.listed) == ((), True)
        assert not any("serialized" in path for _, path in stub.requests)
    assert contract_of("protobuf", text).schema.identity == contract.schema.identity


@pytest.mark.parametrize("syntax", ["proto2", "proto3"])
def test_entries_at_any_depth_are_maps_and_lines_keep_their_numbers(syntax):
    label = "optional" * (syntax == "proto2")
    body = f"message M {{ message In {{ map<int64, M> up = 1; }} {label} In in = 1; "
    source = proto(body + "map<bool, In> by = 2; }", syntax=syntax)
    text = printed(message_class(source, "shop.M")).replace("map_entry =", "map_entry\n=")
    remark = "\nmessage Z { // option map_entry = true;\n reserved 1; }"
    ours, theirs = (contract_of("protobuf", one, root="M") for one in (source, text + remark))
    assert theirs.schema.identity == ours.schema.identity
    assert "by = 2" in text.splitlines()[theirs.schema.place_of("by")[1] - 1]
    assert [one.name for one in theirs.format.record_types(theirs.schema)] == ["M", "Z", "In"]


@pytest.mark.parametrize(
    "body",
    [
        "repeated E e = 1; message E { OPTION string key = 1; }",
        "repeated E e = 1; message E { OPTION M key = 1; int32 value = 2; }",
        "repeated E e = 1; message E { OPTION double key = 1; int32 value = 2; }",
        "E e = 1; message E { OPTION string key = 1; int32 value = 2; }",
        "OPTION string key = 1; int32 value = 2;",
    ],
)
def test_an_entry_that_no_map_could_have_is_refused(body):
    text = proto(f"message M {{ {body.replace('OPTION', 'option map_entry = true;')} }}")
    with pytest.raises(enforcer.ContractError, match="not a Protobuf schema"):
        contract_of("protobuf", text)


NESTED = "message A { int32 a = 1; } message B { int32 b = 2; }"
MAP_FIRST = proto(f"message Top {{ map<string, int32> m = 1; {NESTED} }}")
MAP_LAST = proto(f"message Top {{ {NESTED} map<string, int32> m = 1; }}")


@pytest.mark.parametrize(
    ("source", "form", "a", "b"),
    [
        (MAP_FIRST, "printed", 1, 2),  # Java and Python
        (MAP_LAST, "printed", 0, 1),
        (MAP_FIRST, "compiled", 1, 2),  # Python, where the registry keeps what it is given
        (MAP_FIRST, "with map", 0, 1),  # Java, normalized
        (MAP_FIRST, "with map", 1, 2),  # Go, and Python normalized
        (MAP_LAST, "with map", 0, 1),
    ],
)
def test_indexes_with_and_without_a_map_s_entry(source, form, a, b):
    cls = message_class(source, "shop.Top")
    compiled = base64.b64encode(cls.DESCRIPTOR.file.serialized_pb).decode()
    text = {"printed": printed(cls), "compiled": compiled, "with map": MAP_FIRST}[form]
    for root, index, other, body in (("A", a, b, b"\x08\x01"), ("B", b, a, b"\x10\x01")):
        field = root.lower()
        judge = judge_of(
            "protobuf", source, wire="confluent", root=root, fields={field: {"min": 2}}
        )
        assert judge.learn("value", Rooted(1, (0, index)), (text, ()))
        assert found(judge, framed((0, index), body)) == [(f"{field}:min", field)]
        if form != "with map":  # then nothing is in doubt
            assert not judge.learn("value", Rooted(1, (0, other)), (text, ()))


GROUPS = proto(
    "message M { optional int32 n = 1; repeated group Part = 2 { optional int32 k = 3; } MORE }",
    syntax="proto2",
)
EDITION = """edition = "2023"; package shop; option features.field_presence = IMPLICIT;
enum E { E_ZERO = 0; } message Part { int32 k = 3; }
message M { int32 n = 1 [features.field_presence = LEGACY_REQUIRED]; E e = 4;
  repeated Part part = 2 [features.message_encoding = DELIMITED]; map<string, E> by = 5; MORE }"""


@pytest.mark.parametrize("source", [GROUPS, EDITION], ids=["group", "edition"])
def test_what_printing_loses_comes_from_the_contract(source):
    more = "optional " * (source is GROUPS) + "int32 more = 9;"
    own, later = source.replace("MORE", ""), source.replace("MORE", more)
    for text in (own, later):
        judge = judge_of("protobuf", own, wire="confluent", fields={"part.*.k": {"min": 2}})
        cls = message_class(text, "shop.M")
        indexes = (int(source is EDITION),)
        assert judge.learn("value", Rooted(1, indexes), (printed(cls), ()))
        value = framed(indexes, cls(n=0, part=[{"k": 2}, {"k": 1}]).SerializeToString())
        assert found(judge, value) == [("part.*.k:min", "part[1].k")]
        assert judge.judge(value, None, None, 0).listed == (text is own)
        # A producer whose field really is a plain message is still kept out.
        plain = framed(indexes, b"\x08\x00\x12\x02\x18\x02")
        assert found(judge, plain) == [("protobuf.unknown_field", "part")]


class Compiling(StubRegistry):
    """It also has each schema as descriptors, or fails on that."""

    compiled: dict[str, str] | None = None

    def answer(self, method, path, body, query):
        status, document = super().answer(method, path, body, query)
        if query.get("format") != "serialized" or status != 200:
            return status, document
        if self.compiled is None:
            return error(500, 50001, "Error")
        return status, document | {
            "schema": self.compiled.get(document["schema"], document["schema"])
        }


@pytest.mark.parametrize("habit", ["compiles", "ignores", "fails"])
def test_text_that_protoc_refuses_is_fetched_compiled(habit):
    money = proto("message Money { int32 cents = 1; }")
    order = proto("message Order { Money total = 1; }", "money.proto")
    file = message_class(order, **{"money.proto": money}).DESCRIPTOR.file
    # The registry's parser doesn't ask where an option is declared.
    lax = [one.replace("= 1;", "= 1 [(acme.audit) = true];") for one in (order, money)]
    compiled = [base64.b64encode(one.serialized_pb).decode() for one in (file, *file.dependencies)]
    judge = judge_of("protobuf", order, files={"money.proto": money}, wire="confluent")
    with Compiling() as stub:
        stub.compiled = {"compiles": dict(zip(lax, compiled, strict=True)), "ignores": {}}.get(
            habit
        )
        stub.add(lax[1], "money.proto", schema_type="PROTOBUF")
        reference = {"name": "money.proto", "subject": "money.proto", "version": 1}
        number = stub.add(lax[0], "c.in-value", references=[reference], schema_type="PROTOBUF")
        registry = Registry(stub.url)
        ruling = judge_fetching(judge, registry, prefix("protobuf", number), None, None, 0)
        if habit == "compiles":
            assert (ruling.violations, ruling.listed) == ((), True)
        else:
            assert "acme.audit" in ruling.violations[0].observed
        # Only the registry's own text keeps its id when it is copied to the published subject.
        assert registry.register("c-value", registry.fetch(number, "c.in-value")) == number


def test_every_built_in_import_needs_no_reference():
    names = ["buf/validate/validate.proto", "confluent/meta.proto", "confluent/type/variant.proto"]
    names += ["confluent/type/decimal.proto", "confluent/types/decimal.proto"]
    names += [f"google/protobuf/{one}_features.proto" for one in ("go", "java", "cpp")]
    names += ["google/protobuf/compiler/plugin.proto", "google/type/localized_text.proto"]
    text = 'edition = "2023";' + "".join(f'import "{name}";' for name in names)
    text += """option features.(pb.go).api_level = API_OPAQUE;
    message M { confluent.type.Variant v = 1 [(confluent.field_meta).rules = {expr: "true"}];
      confluent.type.Decimal d = 2 [(buf.validate.field).required = true]; }"""
    contract = contract_of("protobuf", text, wire="confluent", fields={"d": {"min": 0}})
    judge = ContractJudge(contract)
    for references in ((), [(names[0], "a print that protoc refuses;")]):
        assert judge.learn("value", Rooted(1, (0,)), (text, references))
        assert found(judge, framed((0,), b"\x12\x03\x0a\x01\xff")) == [("d:min", "d")]
        assert contract.format.file_text(text, references) == text + "\n"
    # Confluent's registry lacks this one, so `publish` must register it.
    *imported, own = contract.format.parts(contract.schema)
    assert [one.name for one in imported] == list(own.references) == names[:1]


@pytest.mark.parametrize(
    "body",
    [b"", b"\x0a\x01a", b"\x0d\0\0\0\0", b"\x0a\x08bdfhbdfh", b"\x08\x02\x10\x02\x18\x02"],
)
def test_a_value_without_message_indexes_is_told_so(body):
    judge = judge_of("protobuf", MAP_LAST, wire="confluent", root="Top")
    with StubRegistry() as stub:
        value = b"\0" + stub.add(MAP_LAST, schema_type="PROTOBUF").to_bytes(4) + body
        [one] = judge_fetching(judge, Registry(stub.url), value, None, None, 0).violations
    assert "message indexes after the schema id" in one.expected + one.observed
    [one] = judge.judge(b"text", None, None, 0).violations
    assert "indexes" not in one.expected


@pytest.mark.parametrize(
    "value",
    [
        {"body": {"@type": "type.googleapis.com/shop.Login", "deviceId": "d"}},
        {"body": {"@type": "x/shop.Login"}},
        {"body": {"@type": "x/shop.M", "many": [{"@type": "x/shop.Login", "device_id": "d"}]}},
        {"body": {"@type": "x/google.protobuf.Duration", "value": "1.5s"}},
        {"body": {"@type": "x/google.protobuf.Int64Value", "value": "7"}},
        {"body": {"@type": "x/google.protobuf.Struct", "value": {"a": [1.5]}}},
        {"body": {"@type": "x/google.protobuf.Empty"}},
        {"body": {"@type": "x/google.protobuf.Any", "value": {"@type": "x/shop.Login"}}},
        {"body": {}, "mask": "a.userName,b", "free": None, "nothing": None},
    ],
    ids=json.dumps,
)
def test_protobuf_s_json_is_read_as_the_library_reads_it(value):
    known = ("any", "duration", "empty", "field_mask", "struct", "wrappers")
    body = """message Login { string device_id = 1; }
    message M { google.protobuf.Any body = 1; repeated google.protobuf.Any many = 2;
      google.protobuf.FieldMask mask = 3; google.protobuf.Value free = 4;
      optional google.protobuf.NullValue nothing = 5; }"""
    source = proto(body, *(f"google/protobuf/{one}.proto" for one in known))
    cls, contract = message_class(source, "shop.M"), contract_of("protobuf", source, root="M")
    expected = json_format.ParseDict(value, cls(), descriptor_pool=cls.DESCRIPTOR.file.pool)
    unknown = set()
    assert (
        cls.FromString(contract.format.encode(contract.schema.parsed, value, unknown)) == expected
    )
    assert not unknown


def test_an_any_in_json_that_can_t_be_written_says_where_and_why():
    body = "message Login { int32 n = 1; } message M { google.protobuf.Any body = 1; }"
    judge = enforcer.Judge(
        contract_of("protobuf", proto(body, "google/protobuf/any.proto"), root="M")
    )
    [one] = judge.check_record({"body": {"@type": "x/shop.Other"}}).violations
    assert (one.path, "@type" in one.expected) == ("body", True)
    [one] = judge.check_record({"body": {"@type": "x/shop.Login", "n": "x"}}).violations
    assert one.path == "body.n"


@pytest.mark.parametrize(
    ("inside", "given"),
    [
        (".", ["acme"]),
        ("acme", ["."]),
        ("acme/shop", [".."]),
        (".", ["acme/common", "acme/shop"]),
        (".", ["acme/common/v1/money.proto", "acme/shop/v1/order.proto"]),
    ],
)
def test_init_copies_a_tree_whose_imports_start_above_it(inside, given, tmp_path, monkeypatch):
    files = {
        "acme/common/v1/money.proto": "package acme.common.v1; message Money { int64 n = 1; }",
        "acme/shop/v1/order.proto": 'package acme.shop.v1; import "acme/common/v1/money.proto";'
        "message Order { acme.common.v1.Money total = 1; }",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f'syntax = "proto3"; {text}')
    monkeypatch.chdir(tmp_path / inside)
    result = invoke("init", *given, "--root", "Order", "--copy", "-o", tmp_path / "out")
    assert result.exit_code == 0, result.output
    contract = load_contract(tmp_path / "out/order/contract.yaml")
    assert contract.format.parts(contract.schema)[0].name == "acme/common/v1/money.proto"
