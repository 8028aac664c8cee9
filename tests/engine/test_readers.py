"""On generated schemas and damaged records, each reader agrees with its format's own library."""

import random
from collections import Counter
from decimal import Decimal

import jsonschema_rs
from google.protobuf.message import DecodeError

from enforcer.engine.hooks import PathWatch, Shape
from enforcer.engine.json import decode
from tests.support import generated, generated_json, generated_protobuf
from tests.support.formats import contract_of, message_class


def scanner_of(format, schema, **clauses):
    own, watch = contract_of(format, schema, **clauses).schema, PathWatch()
    watch.capture((), 0, Shape())
    return own.format.scanner(own.parsed, own.parsed, watch, 1)


def exact(datum):
    if isinstance(datum, dict):
        return {name: exact(part) for name, part in datum.items()}
    if isinstance(datum, list):
        return list(map(exact, datum))
    return Decimal(repr(datum)) if isinstance(datum, float) else datum


def test_json_is_valid_where_the_standard_library_and_the_validator_say_so():
    chance, seen = random.Random(1), Counter()
    for _ in range(120):
        schema = generated_json.schema(chance)
        scanner, library = (
            scanner_of("json", schema),
            jsonschema_rs.Draft7Validator(schema, validate_formats=False),
        )
        for _ in range(15):
            whole = generated_json.spelled(chance, generated_json.value(chance, schema))
            for body in (whole, generated_json.damaged(chance, whole)):
                datum = generated_json.parsed(body)
                is_valid = scanner.scan(generated.unterminated(body), 0, 0) == 0
                rule = "valid" if is_valid else scanner.fault.rule
                seen[rule] += 1
                # The reader also bounds numbers, and parses times.
                if rule == "limit" or (
                    not is_valid and scanner.fault.expected.startswith("a time")
                ):
                    continue
                assert (rule == "malformed") == (datum is generated_json.NO_JSON), body
                if rule != "malformed":
                    assert exact(decode(body, 0)) == datum, body
                    assert is_valid == library.is_valid(datum), (schema, body)
    assert min(seen["valid"], seen["malformed"], seen["schema"]) > 400


def assert_same(built, message):
    for field in message.DESCRIPTOR.fields:
        ours, theirs = built[field.name], getattr(message, field.name)
        if field.has_presence and not message.HasField(field.name):
            assert ours is None
        elif field.message_type and field.message_type.GetOptions().map_entry:
            entries = {key if type(key) is str else str(key).lower(): theirs[key] for key in theirs}
            assert ours.keys() == entries.keys()
            for key, part in entries.items():
                assert_same_value(ours[key], part, field.message_type.fields[1])
        else:
            pairs = zip(ours, theirs, strict=True) if field.is_repeated else [(ours, theirs)]
            for one, other in pairs:
                assert_same_value(one, other, field)


def assert_same_value(ours, theirs, field):
    name = field.message_type and field.message_type.name
    if field.enum_type:
        assert ours == field.enum_type.values_by_number[theirs].name
    elif name in ("Timestamp", "Duration"):
        assert ours == theirs.seconds * 10**9 + theirs.nanos
    elif name in ("StringValue", "Int64Value"):
        assert ours == theirs.value
    elif name == "Struct":
        assert ours.keys() == set(theirs.fields)
    elif name:
        assert_same(ours, theirs)
    else:
        assert repr(ours) == repr(theirs)


def is_plain(message):
    size = len(message.SerializePartialToString())
    message.DiscardUnknownFields()
    return message.IsInitialized() and message.ByteSize() == size


def test_protobuf_is_read_as_the_library_reads_it():
    chance, seen = random.Random(1), Counter()
    for _ in range(25):
        schema = generated_protobuf.schema(chance)
        scanner, made = scanner_of("protobuf", schema, root="M"), message_class(schema, "shop.M")
        bodies = [generated_protobuf.fill(chance, made()).SerializeToString() for _ in range(20)]
        bodies += [chance.choice(bodies) + chance.choice(bodies) for _ in range(10)]
        for body in bodies + [generated.damaged(chance, one) for one in bodies * 3]:
            is_valid = scanner.scan(generated.unterminated(body), 0, 0) == 0
            seen[is_valid] += 1
            try:
                message = made.FromString(body)
            except DecodeError:
                assert not is_valid, (schema, body)
                continue
            if is_valid:
                assert is_plain(message), (schema, body)
                assert_same(scanner.slots[0], message)
            elif is_plain(message):  # the library leaves these to a consumer's own code
                reasons = ("a Timestamp", "a Duration", "UTF-8", "a number that")
                assert scanner.fault.expected.startswith(reasons), (schema, body)
    assert min(seen.values()) > 600
