import base64
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import pytest

import enforcer
from enforcer.formats import format_named
from enforcer.judge.validation import load_checked_contract
from enforcer.wire.base import Frame, Misframed, Rooted
from tests.support.formats import (
    contract_of,
    files_of,
    found,
    judge_of,
    message,
    message_class,
    proto,
)

TREE = proto(
    "enum Colour { RED = 0; BLUE = 1; }\n"
    "message Tree { string name = 1; repeated Tree kids = 2; Colour colour = 3;\n"
    "  map<int32, Tree> by_id = 4; optional int32 n = 5; repeated int32 packed = 6; }"
)
KNOWN = [f"google/protobuf/{one}.proto" for one in ("duration", "wrappers", "struct")]
KNOWN += ["google/type/date.proto", "confluent/type/decimal.proto", "confluent/meta.proto"]
MONEY = 'syntax = "proto3"; package common; message Money { int64 cents = 1; }'
ORDER = proto("message Order { common.Money total = 1; }", "common/money.proto")


def nested(levels):
    body = b""
    for _ in range(levels):
        size = len(body)
        body = (
            b"\x12" + (bytes([size]) if size < 128 else bytes([size % 128 + 128, size >> 7])) + body
        )
    return body


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"", None),
        (
            b"\x30\x01\x30\x02\x28\x80\x00\x0a\x01a\x0a\x01b",
            None,
        ),  # valid, if not as libraries write
        (b"\x0a\x05ab", ("malformed", "")),
        (b"\x0a\x01\xff", ("malformed", "")),
        (b"\0\0\0\0\1\0", ("malformed", "")),
        (b"\x78\x01", ("unknown_field", "")),
        (b"\x08\x01", ("unknown_field", "name")),
        (b"\x12\x00\x12\x02\x78\x01", ("unknown_field", "kids[1]")),
        (b"\x22\x06\x08\x07\x12\x02\x78\x01", ("unknown_field", 'by_id["7"]')),
        (b"\x22\x04\x08\x07\x78\x01", ("unknown_field", "by_id")),
        (b"\x12\x02\x18\x09", ("unknown_field", "kids[0].colour")),
        (nested(100), None),
        (nested(101), ("limit", "")),
        (b"\x30\x01" * (2**23 + 1), ("limit", "")),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_record_is_one_message_with_only_its_schema_s_fields(body, expected):
    refusals = [(f"protobuf.{expected[0]}", expected[1])] if expected else []
    assert found(judge_of("protobuf", TREE), body) == refusals


def test_unset_is_null_only_with_presence():
    rules = {"r": {"check": "n == null && name == '' && colour == 'RED' && size(by_id) == 0"}}
    judge = judge_of("protobuf", TREE, rules=rules)
    assert found(judge, b"") == []
    assert found(judge, b"\x28\x00") == [("r", "")]


def test_proto2_s_required_fields_text_and_closed_enums():
    body = "enum E { A = 1; } message M { required int32 a = 1; optional string s = 2;"
    judge = judge_of("protobuf", proto(body + " optional E e = 3; }", syntax="proto2"))
    assert found(judge, b"\x08\x01") == []
    assert found(judge, b"") == [("protobuf.malformed", "")]
    assert found(judge, b"\x08\x01\x12\x01\xff") == [("protobuf.malformed", "s")]
    assert found(judge, b"\x08\x01\x18\x02") == [("protobuf.unknown_field", "e")]


def test_well_known_types_are_what_they_mean():
    schema = proto(
        "message M { google.protobuf.Duration took = 1; google.protobuf.StringValue note = 2 "
        '[(confluent.field_meta).tags = "PII"]; google.protobuf.Struct meta = 3;'
        "google.type.Date day = 4; confluent.type.Decimal total = 5; "
        "google.protobuf.Value v = 6; }",
        *KNOWN,
    )
    checks = {
        "took": "took == duration('-1.5s')",
        "note": "note == 'a'",
        "meta": "meta.a[1] == 0.1 && meta.b == null",
        "day": "day == timestamp('2026-01-31T00:00:00Z')",
        "total": "total == 19.99",
        "v": "v == true",
    }
    rules = {name: {"check": check} for name, check in checks.items()}
    contract = contract_of("protobuf", schema, rules=rules, fields={"note": {"mask": "hash"}})
    value = {"took": timedelta(seconds=-1.5), "note": "a", "meta": {"a": ["x", 0.1], "b": None}}
    value |= {"day": date(2026, 1, 31), "total": Decimal("19.990"), "v": True}
    judge = enforcer.Judge(contract)
    assert judge.check_record(value).violations == ()
    assert {one.rule for one in judge.check_record({}).violations} == set(checks)
    assert contract.schema.parsed.fields[1].tags == ("PII",)


def test_a_producer_s_values():
    judge = enforcer.Judge(contract_of("protobuf", TREE, fields={"kids.*.n": {"max": 1}}))
    tree = message(message_class(TREE, "shop.Tree"), {"kids": [{"n": 2}]})
    assert [one.path for one in judge.check_record(tree).violations] == ["kids[0].n"]
    assert judge.check_record({"byId": {"7": {"colour": "BLUE", "n": "1"}}, "packed": [1.0]})
    for bad, path in [
        ({"n": 2**31}, "n"),
        ({"n": 1.5}, "n"),
        ({"n": True}, "n"),
        ({"name": 1}, "name"),
        ({"kids": [{"colour": "GREEN"}]}, "kids[0].colour"),
        ({"by_id": {"x": {}}}, 'by_id["x"]'),
        ({"packed": "1"}, "packed"),
    ]:
        [one] = judge.check_record(bad).violations
        assert (one.rule, one.path) == ("protobuf.malformed", path)


@pytest.mark.parametrize(
    ("prefix", "indexes"),
    [(b"\0", (0,)), (b"\2\0", (0,)), (b"\4\2\x80\1", (1, 64))]
    + [(bad, None) for bad in (b"", b"\1", b"\2", b"\2\1", b"\x7e" + bytes(63), b"\x80" * 9)],
)
def test_message_indexes(prefix, indexes):
    wire = format_named("protobuf", "confluent").wire
    frame = wire.unframe(b"\0\0\0\0\7" + prefix, None, "value")
    if indexes is None:
        assert isinstance(frame, Misframed)
        return
    assert frame == Frame(Rooted(7, indexes), 5 + len(prefix))
    assert wire.unframe(wire.frame(frame.ref, b"x"), None, "value").ref == frame.ref
    header = [("__value_schema_id", b"\1" + bytes(16) + prefix)]
    assert wire.unframe(b"", header, "value").ref.root == indexes


def test_a_writer_names_its_message_by_index_and_comes_as_source_or_compiled():
    other = ORDER.replace("message Order", "message Other {} message Order")
    files, fields = {"protos/common/money.proto": MONEY}, {"total.cents": {"min": 1}}
    judge = judge_of("protobuf", ORDER, files=files, wire="confluent", fields=fields)
    file = message_class(other, **{"common/money.proto": MONEY}).DESCRIPTOR.file
    order, money = (base64.b64encode(f.serialized_pb).decode() for f in (file, *file.dependencies))
    for number, texts in enumerate([(other, MONEY), (order, money), (other, money)]):
        answer = texts[0], [("common/money.proto", texts[1])]
        admitted = [judge.learn("value", Rooted(number, (index,)), answer) for index in range(3)]
        assert admitted == [False, True, False]
        framed = b"\0\0\0\0" + bytes([number]) + b"\2\2\x0a\x00"
        assert found(judge, framed) == [("total.cents:min", "total.cents")]
        assert judge.judge(framed, None, None, 0).listed


def test_an_import_or_a_reference_s_name_reaches_no_other_file(tmp_path, monkeypatch):
    (tmp_path / "common").mkdir()
    (tmp_path / "common/money.proto").write_text(MONEY)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(enforcer.ContractError, match=r"s\.proto:3: .*nothing is fetched"):
        contract_of("protobuf", ORDER)
    judge = judge_of("protobuf", TREE, wire="confluent")
    for name in (str(tmp_path / "written.proto"), "../written.proto", "-owritten.proto"):
        assert not judge.learn("value", Rooted(1, (0,)), (TREE, [(name, MONEY)]))
    assert [one.name for one in tmp_path.iterdir()] == ["common"]


def test_a_reader_sees_a_later_writer_as_its_consumers_do():
    judge = judge_of("protobuf", TREE, wire="confluent", fields={"colour": {"in": ["RED"]}})
    later = TREE.replace("BLUE = 1;", "BLUE = 1; GREEN = 2;").replace("= 6;", "= 6; bool b = 7;")
    assert judge.learn("value", Rooted(1, (0,)), (later, []))
    assert found(judge, b"\0\0\0\0\1\0\x38\x01") == []
    assert found(judge, b"\0\0\0\0\1\0\x18\x02") == [("colour:in", "colour")]
    assert found(judge, b"\0\0\0\0\1\0\x18\x03") == [("protobuf.unknown_field", "colour")]


def test_a_mask_also_drops_an_earlier_copy_of_its_field():
    judge = judge_of("protobuf", TREE, fields={"name": {"mask": "redact"}})
    ruling = judge.judge(b"\x0a\x06secret\x0a\x00\x12\x08\x0a\x06secret", None, None, 0)
    assert (ruling.value.count(b"[redacted]"), b"secret" in ruling.value) == (2, False)


@pytest.mark.parametrize(
    ("schema", "clauses", "why"),
    [
        (proto("message M {\n  strng a = 1; }"), {}, r's\.proto:4: .*"strng" is not defined'),
        (proto("enum E { A = 0; }"), {}, "no message"),
        (proto("message A {} message B {}"), {}, "defines A, B; name .* `root`"),
        (proto("message A {} message B {}"), {"root": ["A", "B"]}, "need `wire: confluent`"),
        (proto("message A { int32 Clear = 1; }"), {}, "named Clear"),
        (TREE, {"wire": "connect"}, "only format: json"),
        (TREE, {"fields": {"name": {"mask": "remove"}}}, "never null"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_refused_at_load_with_the_reason(schema, clauses, why):
    with pytest.raises(enforcer.ContractError, match=why):
        contract_of("protobuf", schema, **clauses)


def test_a_descriptor_set_or_a_folder_stands_for_its_files(tmp_path):
    sources = {"protos/common/money.proto": MONEY, "protos/order.proto": ORDER}
    (tmp_path / "protos/common").mkdir(parents=True)
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-m", "grpc_tools.protoc", "-Iprotos", "--include_imports"]
    subprocess.run([*command, "-oorder.binpb", "order.proto"], cwd=tmp_path, check=True)
    identities = set()
    for schema in (list(sources), "protos/", "order.binpb", "whole.json"):
        text = files_of("protobuf", "", schema=schema)["contract.yaml"]
        (tmp_path / "contract.yaml").write_text(text)
        contract = load_checked_contract(tmp_path / "contract.yaml")
        identities.add(contract.schema.identity)
        (tmp_path / "whole.json").write_text(contract.format.standalone(contract.schema.parsed))
    assert len(identities) == 1


@pytest.mark.parametrize(("format", "module"), [("json", "msgspec"), ("protobuf", "grpc_tools")])
def test_a_missing_extra_is_named(tmp_path, format, module):
    (tmp_path / "contract.yaml").write_text(files_of(format, "")["contract.yaml"])
    program = f"import sys; sys.modules[{module!r}] = None"
    program += "; from enforcer.cli.main import main; main()"
    command = [sys.executable, "-c", program, "lint", tmp_path / "contract.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert f"pip install 'enforcer[{format}]'" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("old", "new"), [(b"\n\x03key", b"\n\x03kez"), (b"\x04kids", b"\x04ki\x8es")]
)
def test_a_descriptor_that_protoc_would_not_write_is_refused(old, new):
    descriptor = message_class(TREE, "shop.Tree").DESCRIPTOR.file.serialized_pb
    assert old in descriptor
    text = base64.b64encode(new.join(descriptor.rsplit(old, 1))).decode()
    judge = judge_of("protobuf", TREE, wire="confluent")
    assert not judge.learn("value", Rooted(1, (0,)), (text, []))
    assert found(judge, b"\0\0\0\0\1\0") == [("schema.invalid", "")]
