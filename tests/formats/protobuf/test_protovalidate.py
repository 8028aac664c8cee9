"""A drafted contract gives the verdicts of the protovalidate library, rule by rule."""

import math
import random
import re
import time
from dataclasses import replace
from functools import cache

import protovalidate
import pytest

from enforcer.contract.files.merging import merge
from enforcer.contract.loading import load_bundle
from enforcer.formats import format_named
from enforcer.gate.draft.drafting import draft, outline
from enforcer.gate.draft.fitting import fitted
from enforcer.gate.draft.sample import Sampled
from enforcer.gate.draft.seed import Seed
from enforcer.gate.stated import stated_findings
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import compile_problems
from enforcer.ops.live_schemas import LiveSchema, Pulled
from enforcer.ops.pull import edits
from enforcer.registry.schemas import Dependency, RegisteredSchema
from tests.support.formats import contract_of, files_of, found, message_class, proto

BUF = "buf/validate/validate.proto"
IMPORTS = [
    f"google/protobuf/{name}.proto"
    for name in ("any", "duration", "field_mask", "timestamp", "wrappers")
]
SHARED = """
enum Colour { option allow_alias = true; NONE = 0; RED = 1; ROUGE = 1; BLUE = 2; }
message Line { int32 n = 1 [F.int32.gt = 0]; optional string note = 2 [F.string.max_len = 2];
  option M.cel_expression = "this.n != 3 || has(this.note)"; }
message Bare { int32 n = 1; optional string note = 2; Colour colour = 3; repeated int32 ns = 4; }
message Box { Line line = 1 [F.required = true]; map<string, Line> by_name = 2; }
"""
TIME, SPAN = "google.protobuf.Timestamp", "google.protobuf.Duration"
STRING_FLAGS = """email hostname ip ipv4 ipv6 uri uri_ref address uuid tuuid ulid protobuf_fqn
protobuf_dot_fqn ip_with_prefixlen ipv4_with_prefixlen ipv6_with_prefixlen"""
SKIP_ZERO, SKIP = "ignore: IGNORE_IF_ZERO_VALUE", "ignore: IGNORE_ALWAYS"

# A field's type, and its FieldRules.
FIELDS = [
    *((kind, f"{kind}: {{gt: 1, lte: 3}}") for kind in ("int32", "uint64", "sint64", "fixed32")),
    ("int64", "int64: {gte: 3, lt: 1}"),
    ("int32", "int32: {const: 2, in: [1, 2]}"),
    ("int32", "int32: {not_in: [0, 3], example: 1}"),
    ("uint64", "uint64: {lt: 18446744073709551615}"),
    ("uint64", f"{SKIP_ZERO}, uint64: {{gt: 9223372036854775808}}"),
    ("float", "float: {gte: 0.1, lte: 2}"),
    ("float", "float: {in: [0.1, 2]}"),
    ("float", f"{SKIP_ZERO}, float: {{gt: 0.1}}"),
    ("float", "float: {finite: true}"),
    ("double", "double: {lt: inf}"),
    ("double", "double: {gt: 1, lt: 0.1}"),
    ("double", "double: {not_in: [0]}"),
    ("double", "required: true"),
    ("bool", "bool: {const: false}"),
    ("optional bool", "bool: {const: true}"),
    ("int32", "required: true, int32: {lt: 3}"),
    ("optional int32", "required: true"),
    ("optional int32", f"{SKIP_ZERO}, int32: {{gt: 1}}"),
    ("int32", f"{SKIP_ZERO}, int32: {{gt: 1}}"),
    ("int32", f"{SKIP_ZERO}, required: true, int32: {{gt: 1}}"),
    *(("string", f"string: {{{flag}: true}}") for flag in STRING_FLAGS.split()),
    ("string", f"{SKIP_ZERO}, string: {{uuid: true}}"),
    ("string", "string: {len: 2, min_len: 1}"),
    ("string", "string: {min_len: 2, max_len: 3}"),
    ("string", "string: {min_bytes: 2, max_bytes: 3}"),
    ("optional string", "string: {len_bytes: 2}"),
    ("string", "string: {pattern: '^a\\\\.?', email: true}"),
    ("string", "string: {prefix: 'a', not_contains: '\\''}"),
    ("string", "string: {suffix: 'b', contains: 'a'}"),
    ("string", "string: {in: ['', 'é', '1']}"),
    ("string", "string: {well_known_regex: KNOWN_REGEX_HTTP_HEADER_NAME}"),
    ("string", "string: {well_known_regex: KNOWN_REGEX_HTTP_HEADER_VALUE}"),
    ("string", "string: {well_known_regex: KNOWN_REGEX_HTTP_HEADER_NAME, strict: false}"),
    ("bytes", "bytes: {min_len: 1, max_len: 2}"),
    ("bytes", "bytes: {prefix: 'a\\xff'}"),
    ("bytes", "bytes: {in: ['a', '\\xff']}"),
    ("bytes", "bytes: {pattern: '^a'}"),
    ("bytes", "bytes: {ip: true}"),
    ("bytes", "bytes: {uuid: true}"),
    ("Colour", "enum: {in: [1, 7], defined_only: true}"),
    ("Colour", "enum: {not_in: [0]}"),
    ("optional Colour", "enum: {const: 7}"),
    ("Colour", "required: true"),
    ("google.protobuf.StringValue", "string: {min_len: 1, max_bytes: 2}"),
    ("google.protobuf.Int32Value", "required: true"),
    (SPAN, "duration: {gt: {seconds: 0}, lte: {seconds: 3600}}"),
    (SPAN, "duration: {gt: {seconds: 3600}, lt: {nanos: -1}}"),
    (SPAN, "duration: {in: [{seconds: 3600}]}"),
    (TIME, "timestamp: {gte: {seconds: 1}}"),
    (TIME, "timestamp: {lt_now: true}"),
    (TIME, "timestamp: {gt_now: true, within: {seconds: 7200}}"),
    ("google.protobuf.Any", "any: {in: ['a', 'ab']}"),
    ("google.protobuf.FieldMask", "field_mask: {in: ['a', 'ab']}"),
    ("google.protobuf.FieldMask", "field_mask: {not_in: ['a']}"),
    ("repeated int32", "repeated: {min_items: 1, max_items: 2, items: {int32: {gt: 0}}}"),
    ("repeated int32", f"{SKIP_ZERO}, repeated: {{min_items: 2, items: {{int32: {{lt: 3}}}}}}"),
    ("repeated int32", f"repeated: {{items: {{{SKIP_ZERO}, int32: {{gt: 1}}}}}}"),
    ("repeated int32", "required: true, repeated: {items: {required: true}}"),
    ("repeated double", "repeated: {unique: true}"),
    ("repeated Colour", "repeated: {unique: true}"),
    ("repeated Colour", f"repeated: {{items: {{{SKIP_ZERO}, enum: {{const: 2}}}}}}"),
    ("repeated string", "repeated: {items: {string: {max_bytes: 2}}}"),
    ("repeated Line", ""),
    ("repeated Line", f"repeated: {{max_items: 2, items: {{{SKIP}}}}}"),
    ("repeated Line", f"repeated: {{items: {{{SKIP_ZERO}}}}}"),
    ("repeated Box", f"repeated: {{items: {{{SKIP_ZERO}}}}}"),
    (f"repeated {SPAN}", f"repeated: {{items: {{{SKIP_ZERO}, duration: {{gt: {{}}}}}}}}"),
    ("map<string, int32>", "map: {min_pairs: 1, values: {int32: {gt: 0}}}"),
    (
        "map<string, string>",
        "map: {keys: {string: {max_len: 2}}, values: {string: {max_bytes: 9}}}",
    ),
    ("map<int32, bool>", f"map: {{keys: {{{SKIP_ZERO}, int32: {{gt: 1}}}}}}"),
    ("map<uint64, bool>", "map: {keys: {uint64: {gt: 1}}}"),
    ("map<bool, Line>", "map: {keys: {bool: {const: true}}}"),
    ("Line", ""),
    ("Box", ""),
    ("repeated Box", ""),
    ("optional int32", "cel: {id: 'even', expression: 'this % 2 == 0'}"),
    ("uint32", "cel_expression: 'this % 2u == 0u'"),
    ("float", "cel_expression: 'this <= 0.1 || this.isNan()'"),
    ("double", "cel_expression: '!this.isInf()'"),
    ("Colour", "cel_expression: 'this == 2 || this < 1'"),
    ("repeated Colour", "cel_expression: 'this.all(c, c != 1)'"),
    ("string", "cel_expression: \"this.isEmail() || this.isIp(4) || this == 'this'\""),
    ("int32", "cel_expression: \"this > 1 ? '' : '%d is too few'.format([this])\""),
    ("Bare", "cel_expression: \"this.note != '' || this.colour == 2\""),
    ("repeated Bare", 'cel_expression: "this.all(f, f.n < 3 && size(f.note) < 3)"'),
    ("map<string, Bare>", "cel_expression: 'this.all(k, this[k].n > 0)'"),
    (TIME, "cel_expression: 'this <= now'"),
]
BODIES = [
    *(f"{kind} f = 1 [F = {{{rules}}}];" for kind, rules in FIELDS),
    f"Line f = 1 [F = {{{SKIP}, required: true}}]; int32 g = 2 [F.int32.gt = 0];",
    "oneof o { option (buf.validate.oneof).required = true; int32 a = 1; "
    "string b = 2 [F.string.min_len = 2]; }",
    "option M.oneof = {fields: ['a', 'b']}; int32 a = 1 [F.int32.gt = 1]; repeated bool b = 2;",
    "option M.oneof = {fields: ['a', 'b'], required: true}; Bare a = 1; string b = 2;",
    "option M.cel_expression = 'this.a.n <= this.b && size(this.a.ns) < 2'; Bare a = 1; "
    "optional int32 b = 2;",
    f"option M.cel_expression = 'this.a <= this.b'; {TIME} a = 1; {TIME} b = 2;",
    "option M.cel_expression = 'this.a.all(n, n != this.n)'; repeated int32 a = 1; int32 n = 2;",
    "option M.cel_expression = 'this.message.n > this.now'; Bare message = 1; int32 now = 2;",
    "repeated int32 item = 1 [F.repeated.items.cel_expression = 'this != 2'];",
]
TEXTS = [
    *(
        "",
        "a",
        "b",
        "1",
        "ab",
        "a.b",
        "é",
        "éé",
        "a'b",
        "😀",
        "this",
        "a\nb",
        "a\tb",
        ".a.b",
        "a,b",
    ),
    *(
        "a@b.c",
        "a..b@c",
        "é@b.c",
        "a@-b",
        f"a@{'b' * 64}",
        "a.b.",
        "a.1",
        "-a.b",
        f"{'a.' * 126}a.",
    ),
    *("1.2.3.4", "1.2.3.04", "::1", "fe80::1%eth0", "::1%", "::ffff:1.2.3.4", "1:2:3:4:5:6:7::"),
    *("1.2.3.4/32", "1.2.3.4/33", "1.2.3.4/08", "::1/128", "::1/129", "::1%a/8"),
    *("http://u:p@a.b:80/c?d#e", "a:", "a:b:c", "http://[::1]/", "http://[1::2::3]", "a://b:c"),
    *("http://[fe80::1%25en0]", "a://[v1.x]", "a:/b[", "//a/b", "/a//b", "?a#b#", "a/%2", "1:a"),
    *("8a4b2f0e-1c3d-4e5f-9a6b-7c8d9e0f1a2b", "8a4b2f0e1c3d4e5f9a6b7c8d9e0f1a2b"),
    "::1%\0",
    "01ARZ3NDEKTSV4RRFFQ69G5FAV",
]
BYTES = [b"", b"a", b"ab", b"a\xff", b"a\xff\xff", b"b", b"\xff", "é".encode(), bytes(4), bytes(16)]
REALS = [0.0, -0.0, 0.1, 0.05, 1.0, 2.0, 2.5, math.inf, -math.inf, math.nan]


def spelled(body):
    return body.replace("[F", "[(buf.validate.field)").replace(" M.", " (buf.validate.message).")


def schema_of(body):
    return proto(spelled(SHARED + body), BUF, *IMPORTS)


def drafted(text, *roots, bodies=()):
    wire = "confluent" if roots[1:] else "bare"
    files = {"s.proto": text}
    seed = Seed("c", "team-a", "c", files, roots=roots, wire=wire, format="protobuf")
    if bodies:
        seed = replace(seed, sample=[Sampled(body) for body in bodies])
        seed = fitted(seed, outline(seed).schema.parsed, None).seed
    return load_bundle(draft(seed), check=compile_problems)


@cache
def every_case():
    return schema_of("\n".join(f"message Case{n} {{ {one} }}" for n, one in enumerate(BODIES)))


def scalar(rng, field):
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    if field.type == field.TYPE_STRING:
        text = rng.choice(TEXTS[:10] if rng.random() < 0.3 else TEXTS)
        if text and rng.random() < 0.2:
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", *".:/@[]%0a-"]) + text[at + rng.randrange(2) :]
        return text
    pools = {field.TYPE_BYTES: BYTES, field.TYPE_BOOL: [False, True]}
    pools |= {field.TYPE_FLOAT: REALS, field.TYPE_DOUBLE: REALS}
    pools[field.TYPE_UINT64] = [0, 1, 2, 3, 4, 2**63, 2**63 + 1, 2**64 - 1]
    return rng.choice(pools.get(field.type, range(5)))


def fill(rng, message, now):
    message.SetInParent()
    if message.DESCRIPTOR.full_name in (TIME, SPAN):
        base = now * (message.DESCRIPTOR.full_name == TIME)
        message.seconds = rng.choice([0, *(base + hours * 3600 for hours in (-3, -1, 1, 3))])
        return message
    for field in (one for one in message.DESCRIPTOR.fields if rng.random() < 0.75):
        held, inner = getattr(message, field.name), field.message_type
        for _ in range(rng.randrange(4) if field.is_repeated else 1):
            if inner and inner.GetOptions().map_entry:
                key, item = scalar(rng, inner.fields[0]), inner.fields[1]
                if item.message_type:
                    fill(rng, held[key], now)
                else:
                    held[key] = scalar(rng, item)
            elif inner:
                fill(rng, held.add() if field.is_repeated else held, now)
            elif field.is_repeated:
                held.append(scalar(rng, field))
            else:
                setattr(message, field.name, scalar(rng, field))
    return message


def is_valid(validator, message):
    try:
        return not validator.collect_violations(message)
    except protovalidate.EvaluationError:
        return False


@pytest.mark.parametrize("number", range(len(BODIES)), ids=BODIES)
def test_the_verdicts_are_the_library_s(number):
    contract = drafted(every_case(), f"Case{number}")
    assert [one.message for one in stated_findings(contract)] == []
    # The library reads the clock, so every time here is at least an hour from it.
    judge, rng, now = ContractJudge(contract), random.Random(number), int(time.time())
    cls, validator = message_class(every_case(), f"shop.Case{number}"), protovalidate.Validator()
    verdicts = set()
    for _ in range(600 if "string" in BODIES[number] else 150):
        message = fill(rng, cls(), now)
        ruling = judge.judge(message.SerializeToString(), None, None, now * 1000)
        verdicts.add(expected := is_valid(validator, message))
        assert (not ruling.violations) == expected, (message, ruling.violations)
    assert verdicts == {True, False}


def unenforced(contract):
    return [(one.path, one.message) for one in stated_findings(contract)]


@pytest.mark.parametrize(
    ("body", "path", "why"),
    [
        ("string f = 1 [F.string.host_and_port = true];", "f", "no such test"),
        ("bytes f = 1 [F.bytes.suffix = 'a'];", "f", "no such test"),
        ("string f = 1 [F.string.pattern = '('];", "f", "pattern"),
        ("string f = 1 [F.int32.gt = 0];", "f", "needs a number"),
        ("string f = 1 [F.cel_expression = 'this.quote() != this'];", "f", "no function"),
        ("map<int32, bool> f = 1 [F.cel_expression = '1 in this'];", "f", "other types"),
        ("repeated Bare f = 1 [F.cel_expression = 'this[0].colour > 0'];", "f", "computed"),
        ("option M.cel_expression = 'this == this';", None, "as a whole"),
        ("int32 n = 1 [F.int32.gt = 0]; repeated Top kids = 2;", "kids.*", "into itself"),
    ],
)
def test_what_no_clause_can_say_is_named_and_stops_no_draft(body, path, why):
    contract = drafted(schema_of(f"message Top {{ {body} }}"), "Top")
    [(where, message)] = unenforced(contract)
    assert where == path
    assert why in message
    name = re.search(r"named (\w+)", message)[1]
    text = merge(contract.bundle["contract.yaml"], {"rules": {name: {"check": "true"}}})
    assert unenforced(load_bundle(contract.bundle | {"contract.yaml": text})) == []


def test_predefined_and_older_rules_are_named():
    extended = (
        'syntax = "proto2"; import "buf/validate/validate.proto";'
        'import "google/protobuf/descriptor.proto"; message Old { optional int32 n = 1; }'
        "extend buf.validate.StringRules { optional bool slug = 5000; }"
        "extend google.protobuf.FieldOptions { optional Old rules = 1071; }"
        "message Top { optional string a = 1 [F.string.(slug) = true, F.string.min_len = 1];"
        "optional int32 b = 2 [(rules).n = 1]; }"
    )
    contract = drafted(spelled(extended).replace(" F.", " (buf.validate.field)."), "Top")
    assert contract.spec.fields["a"].min_length == 1
    [(_, predefined), (_, older)] = unenforced(contract)
    assert "predefined" in predefined
    assert "protoc-gen-validate" in older


def test_a_copy_from_before_protovalidate_1_loads_and_is_not_misread():
    copy = (
        'syntax = "proto2"; package buf.validate; import "google/protobuf/descriptor.proto";'
        "extend google.protobuf.FieldOptions { optional Terms field = 1159; }"
        "message Terms { optional bool skipped = 24; optional bool required = 25; }"
    )
    own = proto(spelled("message M { int32 n = 1 [F = {skipped: true, required: true}]; }"), BUF)
    contract = contract_of("protobuf", own, files={BUF: copy})
    [(_, message)] = unenforced(contract)
    assert "this release of protovalidate lacks" in message
    writer = contract.format.parse(own, [(BUF, copy)])
    assert contract.format.identity(writer) == contract.schema.identity


def test_confluent_s_inline_rules_and_an_enum_s_constants():
    body = """enum E { A = 0; B = 1; } message M {
      option (confluent.message_meta) = {rules: [{name: "b", expr: "this.e == shop.E.B"}]};
      E e = 1;
      optional int32 n = 2 [(confluent.field_meta).rules = {name: "big" expr: "this > 1"}]; }"""
    judge = ContractJudge(drafted(proto(body, "confluent/meta.proto"), "M"))
    assert found(judge, b"\x08\x01") == []
    assert [rule for rule, _ in found(judge, b"\x10\x01")] == ["b", "n_big"]


def test_each_event_type_keeps_its_own_rules():
    body = """message A { string id = 1 [F.string = {min_len: 2, prefix: "a"}]; }
    message B { string id = 1 [F.string.prefix = "b"]; }"""
    contract = drafted(schema_of(body), "A", "B")
    assert contract.spec.fields["A.id"].min_length == 2
    assert {name: (rule.check, *rule.for_) for name, rule in contract.spec.rules.items()} == {
        "a_id_prefix": ("id.startsWith('a')", "A"),
        "b_id_prefix": ("id.startsWith('b')", "B"),
    }
    assert unenforced(contract) == []


def test_a_timestamp_from_the_record_s_own_millisecond_is_not_in_the_future():
    body = f"message M {{ {TIME} at = 1 [F.timestamp.lt_now = true, (buf.validate.field)"
    schema = schema_of(body + ".cel_expression = 'this <= now']; }")
    judge, record = ContractJudge(drafted(schema, "M")), message_class(schema, "shop.M")()
    for nanos, broken in ((999_999, 0), (1_000_001, 2)):
        record.at.seconds, record.at.nanos = 5, nanos
        assert len(judge.judge(record.SerializeToString(), None, None, 5000).violations) == broken


def test_a_long_list_is_unique_within_a_rule_s_steps():
    schema = schema_of("message M { repeated int32 ns = 1 [F.repeated.unique = true]; }")
    judge, cls = ContractJudge(drafted(schema, "M")), message_class(schema, "shop.M")
    assert found(judge, cls(ns=range(20_000)).SerializeToString()) == []
    assert found(judge, cls(ns=[*range(20_000), 7]).SerializeToString()) == [("ns_unique", "ns")]


@pytest.mark.parametrize("number", range(0, len(BODIES), 3), ids=BODIES[::3])
def test_a_draft_leaves_out_what_its_sample_breaks(number):
    root, rng = f"Case{number}", random.Random(number)
    whole, cls = drafted(every_case(), root), message_class(every_case(), f"shop.{root}")
    judge = ContractJudge(whole)
    bodies = [fill(rng, cls(), 0).SerializeToString() for _ in range(200)]
    good = [body for body in bodies if not found(judge, body)][:10]
    assert unenforced(drafted(every_case(), root, bodies=good)) == []
    lenient = drafted(every_case(), root, bodies=bodies)
    judge = ContractJudge(lenient)
    assert unenforced(lenient)
    assert [one for body in bodies for one in found(judge, body)] == []


def test_pull_follows_the_rules_that_change_and_keeps_the_owner_s_choices():
    def version(n, id_, more=""):
        fields = f"int32 n = 1 [F.int32.{n}]; string id = 2 [F.string.{id_}];"
        return schema_of(f"message M {{ {fields} int32 k = 3 [F.int32.gt = 0]; {more} }}")

    def pulled(contract, text):
        writer = contract.format.parse_like(contract.schema.parsed, text)
        live = LiveSchema(1, RegisteredSchema(text, "PROTOBUF"), writer)
        return load_bundle(contract.bundle | edits(contract, Pulled(live)), check=compile_problems)

    def limits(contract):
        return {path: one.constraints() for path, one in contract.spec.fields.items()}

    first = drafted(version("gt = 0", "prefix = 'a'"), "M")
    text = merge(first.bundle["contract.yaml"], {"fields": {"k": None, "n": {"max": 9}}})
    first = load_bundle(first.bundle | {"contract.yaml": text})
    # Only the options differ, so it is the same schema to the relay.
    second = pulled(first, version("gte = 0", "prefix = 'b'"))
    assert limits(second) == {"n": {"min": 0, "max": 9}}
    assert second.spec.rules["id_prefix"].check == "id.startsWith('b')"
    third = pulled(second, version("gte = 1", "uuid = true", "int32 new = 4 [F.required = true];"))
    assert limits(third) == {
        "n": {"min": 1, "max": 9},
        "id": {"format": "uuid"},
        "new": {"required": True},
    }
    assert third.spec.rules == {}
    assert [path for path, _ in unenforced(third)] == ["k"]
    stripped = proto("message M { int32 n = 1; string id = 2; int32 k = 3; int32 new = 4; }")
    assert pulled(third, stripped).bundle == third.bundle


def test_a_key_s_rules_are_named():
    key = proto(spelled("message K { string id = 1 [F.string.uuid = true]; }"), BUF)
    clause = {"format": "protobuf", "schema": "k.proto"}
    files = files_of("protobuf", proto("message M { int32 n = 1; }"), key=clause)
    [(_, message)] = unenforced(load_bundle(files | {"k.proto": key}))
    assert "key's schema states (buf.validate.field).string.uuid = true of id" in message


def test_a_descriptor_set_in_json_keeps_its_rules_and_tags():
    """That is how `init` writes a registry's schema that has references."""
    line = proto(spelled("message Line { int32 n = 1 [F.int32.gt = 0]; }"), BUF)
    body = 'message M { Line line = 1; string who = 2 [(confluent.field_meta).tags = "PII"]; }'
    own = proto(body, "line.proto", "confluent/meta.proto")
    text = format_named("protobuf").file_text(own, [("line.proto", line)])
    assert '"[buf.validate.field]"' in text
    seed = Seed("c", "team-a", "c", {"s.json": text}, roots=["M"], format="protobuf")
    fields = load_bundle(draft(seed)).spec.fields
    assert (fields["line.n"].greater_than, fields["who"].pii) == (0, True)


def test_pull_finds_an_import_s_file_and_needs_none_for_a_built_in():
    plain = proto("message Line { int32 n = 1; }")
    ruled = proto(spelled("message Line { int32 n = 1 [F.int32.gt = 0]; }"), BUF)
    own = proto("message M { repeated Line lines = 1; }", "shop/line.proto")
    contract = contract_of("protobuf", own, files={"protos/shop/line.proto": plain})
    used = (Dependency(BUF, "not read"), Dependency("shop/line.proto", ruled))
    registered = RegisteredSchema(own, "PROTOBUF", dependencies=used)
    live = LiveSchema(1, registered, registered.parse_in(contract.format))
    after = load_bundle(contract.bundle | edits(contract, Pulled(live)))
    assert after.bundle["protos/shop/line.proto"] == ruled
    assert after.spec.fields["lines.*.n"].greater_than == 0
