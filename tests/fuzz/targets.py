"""What the fuzzers call. A target takes any bytes, and raises only on a fault of ours."""

import functools
import json
from decimal import Decimal
from pathlib import Path

from enforcer.contract.problems import ContractError
from enforcer.engine.hooks import PathWatch, Shape
from enforcer.formats.avro.parse import SchemaError, parse_schema
from enforcer.formats.avro.scanning import build_scanner
from enforcer.judge.dead_letter import DeadLetters, parse_dead_letter
from enforcer.judge.unframed import UnframedJudge
from enforcer.rules.cel import RuleError, compile_rule
from tests.fuzz import embedded, formats, surroundings
from tests.support import generated
from tests.support.judging import (
    NOW,
    PREFIX,
    Court,
    array,
    encode,
    logical,
    map_of,
    record,
)

CASES = Path(__file__).parents[1] / "cases"
SEPARATOR = b"\xfe\xfe"

MONEY = logical("bytes", "decimal", precision=30, scale=2)
COLOUR = {"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]}
LINE = record("Line", sku="string", n="int", note=["string", "null"])
WRITTEN = {
    "id": logical("string", "uuid"),
    "total": MONEY,
    "small": {"type": "fixed", "name": "F", "size": 8, "logicalType": "decimal", "precision": 18},
    "at": ["null", logical("long", "timestamp-micros")],
    "day": logical("int", "date"),
    "colour": COLOUR,
    "ok": "boolean",
    "any": ["int", "string", "double", array("null")],
    "lines": array(LINE),
    "tags": map_of("string"),
    "next": ["null", "R"],
}
WRITER = record(**WRITTEN, real="long", data="string")
READER = record(**WRITTEN, real="float", data="bytes", added=(array("int"), {"default": [1, 2]}))
LEAF = {
    "id": "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d",
    "total": Decimal("19.99"),
    "small": Decimal(-5),
    "at": NOW * 1000,
    "day": 20_000,
    "colour": "RED",
    "ok": True,
    "any": "é",
    "lines": [{"sku": "SKU-1", "n": 1, "note": "a@b.c"}],
    "tags": {"k": "v"},
    "next": None,
    "real": 3,
    "data": "€",
}
BODIES = [encode(WRITER, LEAF), encode(WRITER, LEAF | {"next": LEAF, "any": [None], "at": None})]
CHECKS = [
    "total >= 0.01 && small < 0 || colour == 'BLUE'",
    "lines.all(l, l.n > 0 && l.sku.matches('^S')) && lines.map(l, l.n).sum() < 9",
    "at == null || now() - at < duration('1h') && at.getHours('+01:00') >= 0",
    "tags['k'].startsWith('v') ? size(data) in [1, 3] : real * 2.0 > 1.0",
    "!has(message.next) || next.lines == lines && added.exists_one(n, n % 2 == 0)",
    "any != null && string(day) != '' && int(id.substring(0, 1)) == 0",
]
CLAUSES = {
    "history": [WRITER],
    "on_violation": "warn",
    "key": {"equals": "id"},
    "rules": {f"r{i}": {"check": check} for i, check in enumerate(CHECKS[:5])},
    "fields": {
        "total": {"min": 0, "less_than": 10**25},
        "small": {"max": 0, "not_in": [-1]},
        "at": {"max_age": "1h", "max_future": "1h"},
        "day": {"max_future": "1d"},
        "colour": {"in": ["RED"]},
        "ok": {"in": [True]},
        "real": {"greater_than": 0},
        "data": {"max_length": 3},
        "added.*": {"max": 2},
        "lines": {"min_length": 1},
        "lines.*.sku": {"pattern": "^SKU-[0-9]+$"},
        "lines.*.note": {"required": True, "format": "email"},
        "tags.*": {"in": ["v", "w"]},
    },
}
MASKS = {"lines.*.note": {"mask": "remove"}, "tags.*": {"mask": "hash"}, "data": {"mask": "redact"}}


@functools.cache
def courts() -> list[Court]:
    keyed = {"key_schema": record("K", total=MONEY), "key": {"equals": "total"}}
    courts = [
        Court(READER, writer=WRITER, **CLAUSES),
        Court(READER, writer=WRITER, history=[WRITER], fields=MASKS, mask_key=b"k"),
        Court(WRITER, **keyed),
        Court(WRITER, wire="single_object", **keyed),
        Court(WRITER, wire="bare", **keyed),
    ]
    courts[2].judge.learn("key", 1, (keyed["key_schema"], []))
    return courts


def _outcome(court: Court, value, key, headers):
    judge = court.judge
    for part, ref in judge.schemas_needed(value, key, headers):
        judge.learn(part, ref, None)
    ruling = judge.judge(value, key, headers, NOW)
    json.dumps(judge.show(value, key, headers), allow_nan=False)
    if ruling.value is not None:
        assert judge.judge(ruling.value, key, headers, NOW).readable
    if ruling.violations:
        source = ("t", 0, 0, 0)
        letter = DeadLetters(judge.contract).write(ruling, key, value, headers, *source, _any_size)
        assert len(parse_dead_letter(letter[2])[0].violations) == len(ruling.violations)


def _any_size(*_) -> bool:
    return True


def scanner(data: bytes) -> None:
    """The last byte chooses between a contract with checks and one with masks."""
    court, value = courts()[sum(data[-1:]) % 2], PREFIX + data[:-1]
    _outcome(court, value, LEAF["id"].encode(), None)
    scan = court.judge.writers.framing.find(value, None).scanner.scan
    assert scan(generated.unterminated(data[:-1]), 0, NOW) == scan(value, len(PREFIX), NOW)


def framing(data: bytes) -> None:
    """A value, a key and their id headers. The last byte chooses the `wire`."""
    value, key, *more = [*data[:-1].split(SEPARATOR, 3), None]
    headers = list(zip(("__value_schema_id", "__key_schema_id"), more, strict=False))
    _outcome(courts()[2 + sum(data[-1:]) % 3], value, key, headers)


def schema(data: bytes) -> None:
    text, _, body = data.partition(SEPARATOR)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return
    stranger = courts()[0]
    stranger.judge.learn("value", 2, (document, []))
    _outcome(stranger, b"\0\0\0\0\2" + body, None, None)
    UnframedJudge(stranger.judge).record(document, NOW)
    try:
        own = parse_schema(document)
    except SchemaError:
        return
    watch = PathWatch()
    watch.capture((), 0, Shape(tagged=True))
    build_scanner(own, own, watch, 1).scan(generated.unterminated(body), 0, NOW)


@functools.cache
def _reader():
    return parse_schema(READER)


def rule(data: bytes) -> None:
    check = data.decode(errors="replace")
    try:
        compile_rule(check, _reader())
        court = Court(READER, writer=WRITER, history=[WRITER], rules={"r": {"check": check}})
    except (RuleError, ContractError):
        return
    for body in BODIES:
        _outcome(court, PREFIX + body, b"k", [("h", None)])


def seeds(target: str) -> list[bytes]:
    if target in formats.TARGETS:
        return formats.seeds(target)
    if target in surroundings.TARGETS:
        return surroundings.seeds(target)
    if target in embedded.TARGETS:
        return embedded.seeds()
    if target == "framing":
        key = encode(MONEY, LEAF["total"])
        records = [
            SEPARATOR.join([PREFIX + BODIES[0], PREFIX + key]),
            SEPARATOR.join([BODIES[0], key, PREFIX, b"\1" + bytes(16)]),
            b"\xc3\1" + bytes(8) + BODIES[0],
            SEPARATOR.join([BODIES[0], key]),
        ]
        return [one + bytes([choice]) for one in records for choice in range(3)]
    if target == "schema":
        cases = map(json.loads, (CASES / "records.jsonl").read_text().splitlines())
        pairs = [(case["schema"], bytes.fromhex(case["hex"])) for case in cases]
        pairs += [(WRITER, BODIES[0]), (READER, b""), (json.dumps(LEAF, default=str), b"")]
        texts = [(one if isinstance(one, str) else json.dumps(one), body) for one, body in pairs]
        return [text.encode() + SEPARATOR + body for text, body in texts]
    if target == "scanner":
        return [body + choice for body in BODIES for choice in (b"\0", b"\1")]
    return [check.encode() for check in CHECKS]


TARGETS = {target.__name__: target for target in (scanner, framing, schema, rule)}
TARGETS |= formats.TARGETS | embedded.TARGETS | surroundings.TARGETS
